"""The manifests: a real API server accepts them, and their own arguments start a working cluster.

No kubelet runs. Each pod is a process on a loopback address of its own.
"""

import base64
import contextlib
import os
import re
import secrets
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from memshard import Client
from support.cluster import (
    MEMSHARD,
    Cluster,
    clean_environment,
    command,
    fetch,
    free_port,
    until,
    write_certificate,
)
from support.minio import running_minio

pytestmark = [pytest.mark.services, pytest.mark.timeout(400)]

OVERLAYS = ["base", "overlays/small", "overlays/32-shards"]


@pytest.fixture(scope="module")
def k8s(tmp_path_factory):
    copy = tmp_path_factory.mktemp("manifests") / "k8s"
    shutil.copytree(
        Path(__file__).parents[2] / "k8s", copy, ignore=shutil.ignore_patterns("secrets")
    )
    (copy / "base" / "secrets").mkdir()
    (copy / "base" / "secrets" / "bucket.env").write_text(
        "MEMSHARD_BUCKET_ACCESS_KEY=dummykey\nMEMSHARD_BUCKET_SECRET_KEY=dummysecret\n"
    )
    subprocess.run(["bash", copy / "make-secrets.sh"], check=True, capture_output=True)
    return copy


def build(k8s, overlay):
    return subprocess.check_output(["kubectl", "kustomize", k8s / overlay], text=True)


class Objects:
    def __init__(self, text):
        self._all = list(yaml.safe_load_all(text))

    def get(self, kind, name):
        (found,) = (o for o in self._all if (o["kind"], o["metadata"]["name"]) == (kind, name))
        return found

    def secret(self, name):
        return {
            k: base64.b64decode(v).decode() for k, v in self.get("Secret", name)["data"].items()
        }

    def environment(self, container, pod_name):
        variables = {}
        for source in container["envFrom"]:
            if "secretRef" in source:
                variables |= self.secret(source["secretRef"]["name"])
            else:
                variables |= self.get("ConfigMap", source["configMapRef"]["name"])["data"]
        fields = {"metadata.name": pod_name, "metadata.namespace": "memshard"}
        for variable in container["env"]:
            variables[variable["name"]] = fields[variable["valueFrom"]["fieldRef"]["fieldPath"]]
        return variables


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    directory = write_certificate(tmp_path_factory.mktemp("apiserver"))
    (directory / "tokens").write_text("dummy-token,tester,1,system:masters\n")
    etcd, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    port, key, certificate = free_port(), directory / "tls.key", directory / "tls.crt"
    servers = [
        f"""etcd --data-dir={directory}/etcd --listen-client-urls={etcd} --listen-peer-urls={peer}
        --advertise-client-urls={etcd} --initial-advertise-peer-urls={peer}
        --initial-cluster=default={peer}""",
        f"""kube-apiserver --etcd-servers={etcd} --secure-port={port} --bind-address=127.0.0.1
        --advertise-address=127.0.0.1 --endpoint-reconciler-type=none
        --disable-admission-plugins=ServiceAccount --token-auth-file={directory}/tokens
        --tls-cert-file={certificate} --tls-private-key-file={key}
        --service-account-key-file={certificate} --service-account-signing-key-file={key}
        --service-account-issuer=test --service-cluster-ip-range=10.0.0.0/24""",
    ]
    environment = {"PATH": os.environ["PATH"], "HOME": str(directory)}
    words = ["kubectl", f"--server=https://127.0.0.1:{port}", "--token=dummy-token"]
    words += [f"--certificate-authority={certificate}", "--warnings-as-errors"]

    def kubectl(*more, manifests=None):
        return subprocess.run(
            [*words, *more], input=manifests, env=environment, capture_output=True, text=True
        )

    with contextlib.ExitStack() as stack:
        log = stack.enter_context((directory / "log").open("w"))
        for server in servers:
            process = subprocess.Popen(server.split(), env=environment, stdout=log, stderr=log)
            stack.enter_context(process)
            stack.callback(process.kill)
        until(lambda: kubectl("get", "--raw=/readyz").returncode == 0)
        yield kubectl


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_a_real_api_server_accepts_the_manifests_at_the_restricted_level(k8s, kubectl, overlay):
    assert kubectl("apply", "-f", k8s / "base" / "namespace.yaml").returncode == 0
    manifests, apply = build(k8s, overlay), ["apply", "--dry-run=server", "-f", "-"]
    accepted = kubectl(*apply, manifests=manifests)
    assert accepted.returncode == 0, accepted.stderr
    privileged = manifests.replace("Escalation: false", "Escalation: true")
    assert "restricted" in kubectl(*apply, manifests=privileged).stderr


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_memory_matches_the_cache_and_replicas_match_the_ring(k8s, overlay):
    objects = Objects(build(k8s, overlay))
    shards = objects.get("StatefulSet", "shard")["spec"]
    (container,) = shards["template"]["spec"]["containers"]
    settings = objects.environment(container, "shard-0")
    amount, unit = re.fullmatch(
        r"(\d+)(Mi|Gi)", container["resources"]["limits"]["memory"]
    ).groups()
    assert (
        int(amount) * {"Mi": 1, "Gi": 1024}[unit] >= 1.5 * int(settings["MEMSHARD_CACHE_MB"]) + 512
    )
    assert shards["replicas"] == int(settings["MEMSHARD_INITIAL_SHARDS"])


def start_pod(cluster, objects, workload, name, address, changes):
    """Returns the URLs of its probes."""
    pod = workload["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    root, variables = cluster.directory / name, objects.environment(container, name)
    mounts = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}
    for volume in pod["volumes"]:
        folder = Path(f"{root}{mounts[volume['name']]}")
        folder.mkdir(parents=True)
        files = objects.secret(volume["secret"]["secretName"]) if "secret" in volume else {}
        for file, text in files.items():
            (folder / file).write_text(text)

    def localized(text):
        text = re.sub(r"\$\((\w+)\)", lambda found: variables[found[1]], text)
        for path in mounts.values():
            text = text.replace(f"={path}/", f"={root}{path}/") if str(root) not in text else text
        for old, new in {"0.0.0.0": address, **changes["text"]}.items():
            text = text.replace(old, new)
        return text

    environment = {key: localized(value) for key, value in variables.items()} | changes["variables"]
    words = [*MEMSHARD, *map(localized, container["args"])]
    cluster.start(name, words, clean_environment(**environment))
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    probes = (container[f"{kind}Probe"]["httpGet"] for kind in ("startup", "readiness", "liveness"))
    return [f"http://{address}:{ports[probe['port']]}{probe['path']}" for probe in probes]


def test_the_manifests_own_arguments_start_a_cluster_that_passes_its_probes(k8s, tmp_path):
    # Without cluster DNS, shards are reached by address, so their certificate must name those.
    network = f"127.{secrets.randbelow(200) + 1}.{secrets.randbelow(256)}"
    shard_addresses = [f"{network}.10", f"{network}.11"]
    made = k8s / "base" / "secrets"
    names = ",".join(f"IP:{address}" for address in shard_addresses)
    subprocess.run(
        f"""openssl req -x509 -key shard.key -out shard.crt -subj /CN=shard -CA ca.crt -CAkey ca.key
        -addext basicConstraints=CA:FALSE -addext subjectAltName={names}""".split(),
        cwd=made,
        check=True,
    )
    objects = Objects(build(k8s, "overlays/small"))
    with running_minio(tmp_path) as (_, bucket), Cluster(tmp_path) as cluster:
        changes = {
            "text": {
                "{shard}.shards.memshard.svc": f"{network}.1{{number}}",
                "s3://your-bucket": bucket.bucket,
                # The router's certificate names 127.0.0.1, where these two ports may be taken.
                "port=7470": "port=0",
                "port=7471": "port=0",
            },
            "variables": {"MEMSHARD_BUCKET_ENDPOINT": bucket.bucket_endpoint},
        }
        shards, router = objects.get("StatefulSet", "shard"), objects.get("Deployment", "router")
        probes = []
        for number, address in enumerate(shard_addresses):
            probes += start_pod(cluster, objects, shards, f"shard-{number}", address, changes)
        changes["text"][f"--host={network}.2"] = "--host=127.0.0.1"
        probes += start_pod(cluster, objects, router, "router", f"{network}.2", changes)
        for name in cluster.processes:
            cluster.address(name)
        assert len([fetch(probe) for probe in probes]) == 9

        address, ca = cluster.address("router"), made / "ca.crt"
        operator = {
            "MEMSHARD_ADDRESS": address,
            "MEMSHARD_TLS_CA": str(ca),
            "MEMSHARD_API_KEY": (made / "admin.env").read_text().strip().partition("=")[2],
        }
        key = command("keys", "create", "--tenant=acme", "--role=write", **operator).stdout
        with Client(address, api_key=key, tls=ca, timeout=60) as client:
            users = [client.user(f"user-{number}") for number in range(10)]
            for user in users:
                user.remember(f"My locker is {user.id}.", learn="off")
            assert command("cluster", "remove", **operator).returncode == 0
            assert all(user.id in user.recall("locker", strict=True).text for user in users)
        assert "memshard_scopes_given_total" in fetch(f"http://{shard_addresses[1]}:9470/metrics")
        for process in cluster.processes.values():
            process.terminate()
        assert [process.wait() for process in cluster.processes.values()] == [0, 0, 0]
