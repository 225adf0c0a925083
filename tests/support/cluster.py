"""Routers and shards as separate processes, the way an operator runs them."""

import base64
import datetime
import ipaddress
import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

import grpc
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from memshard.protos.transport import CHANNEL_OPTIONS, bearer, error_from_rpc
from memshard.router.router import OPERATIONS

MEMSHARD = [sys.executable, "-m", "memshard"]
SECRET = "dummy-cluster-secret"


def clean_environment(**variables):
    return {k: v for k, v in os.environ.items() if not k.startswith("MEMSHARD_")} | variables


def command(*words, **variables):
    """Run `memshard` to its end."""
    return subprocess.run(
        [*MEMSHARD, *map(str, words)],
        env=clean_environment(**variables),
        capture_output=True,
        text=True,
        timeout=120,
    )


def call(address, method, api_key=None, **fields):
    operation = OPERATIONS[method]
    body = operation.request(**fields).SerializeToString()
    with grpc.insecure_channel(address, CHANNEL_OPTIONS) as channel:
        try:
            reply = channel.unary_unary(operation.path)(body, 60, bearer(api_key))
        except grpc.RpcError as error:
            raise error_from_rpc(error) from None
    return operation.response.FromString(reply)


def until(condition, seconds=90):
    give_up = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < give_up, "the condition never held"
        time.sleep(0.05)
    return value


def fetch(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=30) as page:
        return page.read().decode()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def write_certificate(directory, addresses=("127.0.0.1",)):
    """A self-signed certificate for loopback: `tls.crt`, also as `ca.crt`, and `tls.key`."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "memshard test")])
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    hosts = [x509.IPAddress(ipaddress.ip_address(address)) for address in addresses]
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName(hosts), critical=False)
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    directory.mkdir(parents=True, exist_ok=True)
    for file in ("tls.crt", "ca.crt"):
        (directory / file).write_bytes(certificate.public_bytes(pem))
    (directory / "tls.key").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return directory


class Cluster:
    def __init__(self, directory, **variables):
        self.directory = directory
        self.processes = {}
        self._commands = {}
        self._sockets = tempfile.TemporaryDirectory()
        self.environment = (
            clean_environment(
                MEMSHARD_BUCKET=str(directory / "bucket"),
                MEMSHARD_MASTER_KEY=base64.b64encode(bytes(range(32))).decode(),
                MEMSHARD_CLUSTER_SECRET=SECRET,
                MEMSHARD_SHARD_ADDRESS=f"unix:{self._sockets.name}/{{shard}}",
                OMP_NUM_THREADS="1",
            )
            | variables
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes.values():
            process.kill()
            process.wait()
        self._sockets.cleanup()

    def start(self, name, words, environment=None):
        self._commands[name] = words, environment
        with self._log_path(name).open("a") as log:
            self.processes[name] = subprocess.Popen(
                list(map(str, words)), env=environment or self.environment, stdout=log, stderr=log
            )

    def start_shard(self, number, *flags):
        name = f"shard-{number}"
        self.plan(name).touch()
        launcher = [sys.executable, "-P", Path(__file__).with_name("crashing_shard.py")]
        identity = ["--shard-name", name, "--data", self.directory / name]
        self.start(name, [*launcher, self.plan(name), "shard", *identity, *flags])

    def start_router(self, name, shards, *flags):
        self.start(name, [*MEMSHARD, "router", "--port", 0, "--initial-shards", shards, *flags])

    def restart_the_dead(self):
        for name, process in self.processes.items():
            if process.poll() is not None:
                self.start(name, *self._commands[name])

    def address(self, name):
        """Waits until the process has started once."""

        def announced():
            assert self.processes[name].poll() is None, self.log(name)
            return self.log(name).partition(" is serving on ")[2].partition("\n")[0]

        return until(announced)

    def wait_until_up(self, *routers):
        for name in self.processes:
            self.address(name)
        until(lambda: not any(shards_down(self.address(router)) for router in routers))

    def plan(self, shard):
        return self.directory / f"{shard}.plan"

    def log(self, name):
        return self._log_path(name).read_text()

    def _log_path(self, name):
        return self.directory / f"{name}.log"


def shards_down(address):
    return [shard.name for shard in call(address, "GetCluster").shards if shard.error]
