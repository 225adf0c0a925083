"""`memshard serve` as a process: starting, stopping, crashing and refusing."""

import asyncio
import json
import os
import signal
import subprocess

import grpc
import psutil
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from memshard.testing import Server
from support.checked_load import CheckedLoad
from support.cluster import MEMSHARD, call, clean_environment, command, until

USERS = [f"marigold-{n}" for n in range(18)]


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


async def test_kill_9_of_shards_and_router_keeps_every_acknowledged_write_once_and_unreadable():
    load = CheckedLoad(USERS)
    with Server(shards=2, flags=["--log-level", "debug"]) as server:
        async with load.running([server.address], USERS):
            for shard in psutil.Process(server.pid).children():
                await load.more_calls()
                shard.kill()
            await load.more_calls(60)
            shards = psutil.Process(server.pid).children()
            os.kill(server.pid, signal.SIGKILL)
            await asyncio.to_thread(until, lambda: all(map(has_ended, shards)))
            server.kill()
            await asyncio.to_thread(server.start)
            await load.more_calls()
        await load.check_all(server.address)

        shards = psutil.Process(server.pid).children()
        assert server.stop() == 0
        assert len(shards) == 2 and all(map(has_ended, shards))
        files = [path for path in server.data.rglob("*") if path.is_file()]
        everything = b"".join(bytes(path) + path.read_bytes() for path in files)
        for word in ("marigold", "quillfeather", "lantern"):
            assert word.encode() not in everything and word not in server.log
        assert server.log.count("starting it again") == 2


@pytest.mark.services
def test_another_number_of_shards_reshards_and_no_number_keeps_the_last():
    def has_settled_at(size):
        cluster = call(server.address, "GetCluster")
        running = len(psutil.Process(server.pid).children())
        return (cluster.size, cluster.previous_size, running) == (size, 0, size)

    def all_are_there():
        return all([m.content for m in client.user(user).messages()] == [user] for user in USERS)

    with Server(shards=1) as server, server.client(timeout=60) as client:
        for user in USERS:
            client.user(user).remember(user)
        server.shards = 3
        server.restart()
        assert all_are_there()
        # Killed in the middle of one resize, and asked for another.
        server.kill()
        server.shards = 1
        server.start()
        assert all_are_there()
        until(lambda: has_settled_at(1))
        added = command("cluster", "add", "--json", "--address", server.address)
        assert json.loads(added.stdout)["size"] == 2
        assert all_are_there()
        server.stop()

        words = [*MEMSHARD, "serve", "--data", server.data, "--port", str(server.port)]
        with subprocess.Popen(words, env=clean_environment(), stdout=subprocess.PIPE) as again:
            try:
                assert any(b"is serving on" in line for line in again.stdout)
                assert call(server.address, "GetCluster").size == 2
                assert all_are_there()
            finally:
                again.terminate()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--data", "{data}"], "another memshard server is using"),
        (["--port", "{port}"], "the port is in use"),
        (["--shards", "0"], "1 to 256 shards"),
        (["--tls-cert", "{data}/master.key"], "both a certificate and its key"),
        (["--predicates-file", "{data}/master.key"], "shard-0 could not start"),
    ],
)
def test_a_start_that_cannot_work_is_refused_with_the_cause(server, tmp_path, flags, cause):
    flags = [flag.format(data=server.data, port=server.port) for flag in flags]
    refused = command("serve", "--data", tmp_path, "--port", 0, *flags)
    assert refused.returncode == 1 and cause in refused.stderr
    assert "Traceback" not in refused.stderr and not refused.stdout


def test_health_says_serving(server):
    with grpc.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)]) as channel:
        request = health_pb2.HealthCheckRequest(service="memshard.v1.Memory")
        reply = health_pb2_grpc.HealthStub(channel).Check(request, timeout=30)
    assert reply.status == reply.SERVING


def test_archive_reports_what_moved():
    with Server(flags=["--archive-after-days", "0"]) as server, server.client() as client:
        client.user("ana").remember("The kettle is in the shed.", learn="off")
        done = command("archive", "--address", server.address)
        assert "Archived 1 idle scope," in done.stdout
        assert [m.content for m in client.user("ana").messages()] == ["The kettle is in the shed."]


@pytest.mark.services
def test_grpcurl_remembers_and_recalls_by_reflection_alone(server):
    def grpcurl(method, **request):
        request["scope"] = {"kind": "user", "id": "grpcurl"}
        words = ["grpcurl", "-plaintext", "-d", json.dumps(request), server.address]
        return json.loads(subprocess.check_output([*words, f"memshard.v1.Memory/{method}"]))

    assert grpcurl("Remember", messages=[{"content": "My boat is called Tern."}])["stored"] == 1
    assert "Tern" in grpcurl("Recall", query="what is my boat called?")["text"]
