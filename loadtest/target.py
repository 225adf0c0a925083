"""The server under test: its three ways in, its processes and its counters."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

import grpc
import psutil

from memshard.client.clients import AsyncClient, Client
from memshard.loadtest.echo import PLAIN_OPTIONS
from memshard.loadtest.harness import Meters, cpu_meter, require
from memshard.protos import cluster_pb2, memory_pb2_grpc
from memshard.protos.operations import operations_of
from memshard.testing import Server

_PATIENCE_S = 300
_ADMIN = operations_of(cluster_pb2.DESCRIPTOR.services_by_name["Admin"])


class Target:
    def __init__(self, address: str, server: Server | None) -> None:
        self.server = server
        """None if someone else started it."""
        self.sync = Client(address, timeout=_PATIENCE_S)
        self.client = AsyncClient(address, timeout=_PATIENCE_S)
        self.channel = grpc.aio.insecure_channel(address, PLAIN_OPTIONS)
        self.stub: Any = memory_pb2_grpc.MemoryStub(self.channel)  # type: ignore[no-untyped-call]
        self.meters: Meters = {}
        self.shards: list[psutil.Process] = []
        self._watch(server.pid if server else _listener_of(address))

    async def restart(self) -> float:
        """Returns the seconds from launch to the first answer of a shard."""
        server = await self.stop()
        started = time.perf_counter()
        server.start()
        self.sync = server.client(timeout=_PATIENCE_S)
        self.sync.user("nobody").profile()
        seconds = time.perf_counter() - started
        self._watch(server.pid)
        return seconds

    async def stop(self) -> Server:
        assert self.server is not None
        self.sync.close()
        # The server waits for the async client to end its stream, so this loop must keep running.
        await asyncio.to_thread(self.server.stop)
        return self.server

    async def stats(self) -> dict[str, float]:
        """The shards' counters, summed."""
        operation = _ADMIN["GetCluster"]
        call: Any = self.channel.unary_unary(operation.path)
        reply = await call(b"", timeout=_PATIENCE_S, wait_for_ready=True)
        total: dict[str, float] = {}
        for shard in operation.response.FromString(reply).shards:
            require(not shard.error, f"shard {shard.name}: {shard.error}")
            for name, value in shard.stats.items():
                name = name.removesuffix("_total")
                total[name] = total.get(name, 0) + value
        return total

    async def settle(self, *, jobs: bool = True) -> None:
        """Wait until the shards are all but idle and, with `jobs`, until no job is left."""
        give_up = time.monotonic() + _PATIENCE_S
        used = self.meters.get("shard", float)
        while True:
            stats, before = await self.stats(), used()
            require(not stats["jobs_failed"], "a background job failed")
            await asyncio.sleep(0.2)
            waiting = jobs and (stats["jobs_queued"] or stats["jobs_running"])
            if not waiting and used() - before < 0.025:
                return
            require(time.monotonic() < give_up, "the server's background work does not end")

    async def close(self) -> None:
        self.sync.close()
        await self.client.close()
        await self.channel.close()

    def _watch(self, pid: int | None) -> None:
        if pid is not None:
            self.shards = psutil.Process(pid).children(recursive=True)
            shard_pids = (shard.pid for shard in self.shards)
            self.meters = {"router": cpu_meter(pid), "shard": cpu_meter(*shard_pids)}


@asynccontextmanager
async def serving(address: str | None = None, flags: Sequence[str] = ()) -> AsyncIterator[Target]:
    """The server at `address`, or a new `memshard serve` with one shard."""
    async with AsyncExitStack() as stack:
        if address:
            target = Target(address, None)
        else:
            server = stack.enter_context(Server(flags=flags))
            target = Target(server.address, server)
        stack.push_async_callback(target.close)
        yield target


def _listener_of(address: str) -> int | None:
    host, _, port = address.rpartition(":")
    if host in ("127.0.0.1", "localhost"):
        with suppress(psutil.AccessDenied):
            for socket in psutil.net_connections("tcp"):
                listens = socket.status == psutil.CONN_LISTEN
                if listens and socket.laddr and str(socket.laddr.port) == port:
                    return socket.pid
    return None
