"""The yardstick: an empty `grpc.aio` unary call to another process.

The server runs on uvloop, as the router does. It ends when its standard input closes.
"""

import asyncio
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import grpc
import uvloop
from google.protobuf.empty_pb2 import Empty

from memshard.loadtest.harness import CONCURRENCY, Round, cpu_meter, keep_busy

# All else is gRPC's default. Without this, `http_proxy` diverts even loopback.
PLAIN_OPTIONS = (("grpc.enable_http_proxy", 0),)

_SERVICE, _METHOD = "echo.Echo", "Echo"


class Echo:
    def __init__(self, channel: Any, blocking_channel: Any, pid: int) -> None:
        self._call, self._blocking_call = (
            each.unary_unary(
                f"/{_SERVICE}/{_METHOD}",
                Empty.SerializeToString,
                Empty.FromString,
                _registered_method=True,
            )
            for each in (channel, blocking_channel)
        )
        self._meters = {"server": cpu_meter(pid)}

    async def round(self, seconds: float, in_flight: int = CONCURRENCY) -> Round:
        return await keep_busy(lambda: self._call(Empty()), self._meters, seconds, in_flight)

    async def blocking_round(self, seconds: float) -> Round:
        async def call() -> None:
            self._blocking_call(Empty())

        return await keep_busy(call, self._meters, seconds)


@asynccontextmanager
async def started() -> AsyncIterator[Echo]:
    command = [sys.executable, "-m", "memshard.loadtest.echo"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        address = f"127.0.0.1:{int(process.stdout.readline())}"
        async with grpc.aio.insecure_channel(address, PLAIN_OPTIONS) as channel:
            with grpc.insecure_channel(address, PLAIN_OPTIONS) as blocking_channel:
                yield Echo(channel, blocking_channel, process.pid)


async def _serve() -> None:
    async def echo(request: Empty, context: object) -> Empty:
        return request

    handler: Any = grpc.unary_unary_rpc_method_handler(
        echo, Empty.FromString, Empty.SerializeToString
    )
    server = grpc.aio.server()
    server.add_generic_rpc_handlers(
        [grpc.method_handlers_generic_handler(_SERVICE, {_METHOD: handler})]
    )
    port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    print(port, flush=True)
    await asyncio.to_thread(sys.stdin.read)
    await server.stop(None)


if __name__ == "__main__":
    uvloop.run(_serve())
