"""A router's process: unary RPCs, the batched stream, health and reflection on one gRPC port."""

import asyncio
import contextlib
import time
from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from memshard.common import listening
from memshard.common.background import Tasks
from memshard.common.bucket import Bucket
from memshard.common.peers import Peers, PeerSettings
from memshard.common.ring import Rings
from memshard.common.telemetry import Stats, Telemetry, TelemetrySettings
from memshard.protos import stream
from memshard.protos.errors import FailedPreconditionError, MemshardError
from memshard.protos.stream import Done, Handler, StreamServer, Turn
from memshard.protos.stream_pb2 import Call
from memshard.protos.transport import SERVER_OPTIONS, abort
from memshard.router.admin import Prepare, describe_cluster
from memshard.router.caller import Caller
from memshard.router.epochs import Epochs
from memshard.router.http import HttpServer
from memshard.router.keys import OPERATOR, Keys, api_key_of
from memshard.router.router import OPERATIONS, Router
from memshard.router.settings import RouterSettings
from memshard.router.shards import Shards
from memshard.router.turns import Turns

# Clients reconnect this often, so that a router added later gets its share of them.
_CONNECTION_AGE_S = 300
_MOST_UNARY_CALLS = 16_384
_STATS_TIMEOUT_S = 4.0
# With this many unary calls in progress, a new one waits a moment to share a frame.
_CROWD = 4
_GATHER_S = 0.001


class RouterServer:
    """`open` takes the port and `start` serves on it. Closing the stack drains it."""

    def __init__(
        self,
        stack: contextlib.AsyncExitStack,
        settings: RouterSettings,
        peers: PeerSettings,
        telemetry: TelemetrySettings,
        bucket: Bucket,
        prepare: Prepare | None = None,
    ) -> None:
        self._stack = stack
        self._settings = settings
        self._telemetry = Telemetry(telemetry, "router", OPERATIONS)
        self._health = health.aio.HealthServicer()
        self._streams = StreamServer(
            self._accept, lifetime_s=_CONNECTION_AGE_S * 1.2, turn_of=self._turn_of
        )
        options = (*SERVER_OPTIONS, ("grpc.max_connection_age_ms", _CONNECTION_AGE_S * 1000))
        self._server = grpc.aio.server(options=options, maximum_concurrent_rpcs=_MOST_UNARY_CALLS)
        self.rings = Rings(bucket)
        self.shards = Shards(self.rings, Peers(peers))
        self._epochs = Epochs(bucket, self.shards)
        self.router = Router(
            settings, Keys(bucket, settings), self.shards, self._telemetry, prepare
        )
        self._turns = Turns(self.router.keys)
        self.http = HttpServer(stack, self.router)
        self.address = ""
        self._unary_calls = 0
        self._gathered: list[tuple[Any, ...]] = []

    async def open(self) -> None:
        settings = self._settings
        await self.router.keys.load()
        await self.rings.load()
        address = listening.join_address(settings.host, settings.port)
        if not listening.is_local(address):
            self._check_exposure()
        port = listening.listen(self._server, address, settings.tls_cert, settings.tls_key)
        self.address = listening.join_address(settings.host, port)
        self.http.open()

    async def start(self, *, has_own_shards: bool = False) -> None:
        """Its own shards have no metrics port, and no process can replace one at its address."""
        stack, tasks = self._stack, Tasks()
        await self._telemetry.export(stack, "", partial(self._stats, has_own_shards))
        stack.push_async_callback(self.shards.peers.close)
        stack.push_async_callback(self.router.close)
        stack.push_async_callback(tasks.close)
        tasks.start(self.rings.poller.run())
        tasks.start(self.router.keys.poller.run())
        if not has_own_shards:
            tasks.start(self._epochs.poller.run())
        services = self._add_services()
        await self._server.start()
        stack.push_async_callback(self._drain)
        await self.http.start()
        for service in ("", *services):
            await self._health.set(service, health_pb2.HealthCheckResponse.SERVING)
        self._telemetry.ready = True

    def _check_exposure(self) -> None:
        settings = self._settings
        if not self.router.keys.required:
            raise FailedPreconditionError(
                f"listening on {settings.host} needs API keys: set MEMSHARD_ADMIN_KEY, or first "
                "run `memshard keys create --role admin` on loopback"
            )
        if settings.tls_cert is None and not settings.allow_plaintext:
            raise FailedPreconditionError(
                f"listening on {settings.host} would send keys and memories in the clear: give "
                "--tls-cert and --tls-key, or --allow-plaintext behind a proxy that does TLS"
            )

    def _add_services(self) -> list[str]:
        methods: dict[str, dict[str, Any]] = defaultdict(dict)
        for name, operation in OPERATIONS.items():
            service = operation.path.split("/")[1]
            methods[service][name] = grpc.unary_unary_rpc_method_handler(partial(self._unary, name))
        self._server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler(*each) for each in methods.items()]
        )
        self._streams.add_to(self._server)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        services = [*methods, stream.SERVICE]
        listed = [*services, health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection.enable_server_reflection(listed, self._server)
        return services

    async def _unary(self, method: str, body: bytes, context: Any) -> bytes:
        metadata = dict(context.invocation_metadata())
        left_s = context.time_remaining()
        self._unary_calls += 1
        try:
            api_key = api_key_of(metadata.get("authorization", ""))
            timeout_s = 0 if left_s is None else max(left_s, 0.001)
            trace = metadata.get("traceparent", "")
            if self._unary_calls < _CROWD:
                return await self.router.call(method, body, api_key, timeout_s, trace)
            return await self._gather(method, body, api_key, timeout_s, trace)
        except MemshardError as error:
            await abort(context, error)
        finally:
            self._unary_calls -= 1

    def _gather(self, *call: Any) -> "asyncio.Future[bytes]":
        """gRPC hands over unary calls one by one, and a frame for each would double their cost."""
        loop = asyncio.get_running_loop()
        if not self._gathered:
            loop.call_later(_GATHER_S, self._send_gathered)
        reply: asyncio.Future[bytes] = loop.create_future()
        self._gathered.append((*call, partial(stream.settle, reply)))
        return reply

    def _send_gathered(self) -> None:
        calls, self._gathered = self._gathered, []
        for call in calls:
            self.router.send(*call)

    def _accept(self, metadata: Mapping[str, Any]) -> Handler:
        api_key, send = api_key_of(metadata.get("authorization", "")), self.router.send

        def handle(call: Call, done: Done) -> None:
            send(call.method, call.body, api_key, call.timeout_ms / 1000, call.trace, done)

        return handle

    def _turn_of(self, metadata: Mapping[str, Any]) -> Turn:
        return partial(self._turns.take, api_key_of(metadata.get("authorization", "")))

    async def _drain(self) -> None:
        self._telemetry.ready = False
        await self._health.enter_graceful_shutdown()
        await asyncio.gather(listening.drain(self._server, self._streams), self.http.drain())

    async def _stats(self, with_shards: bool) -> Stats:
        ring = self.rings.current
        stats: dict[str, dict[str, float]] = {
            "": {"router_ring_version": ring.version, "resizing": int(ring.previous_size > 0)}
        }
        for name in ring.members:
            stats[name] = {"router_calls_waiting": len(self.shards.peers[name])}
        if with_shards:
            caller = Caller(OPERATOR, time.monotonic() + _STATS_TIMEOUT_S, "", self.shards)
            for shard in (await describe_cluster(caller)).shards:
                stats.setdefault(shard.name, {}).update(shard.stats)
        return stats
