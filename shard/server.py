"""A shard's process. It speaks the batched stream alone, to holders of the cluster's secret."""

import asyncio
import contextlib
import math
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import grpc

from memshard.common import listening
from memshard.common.background import Tasks, report
from memshard.common.bucket import Bucket
from memshard.common.logs import as_memshard_error
from memshard.common.peers import Peers, PeerSettings
from memshard.common.ring import Rings
from memshard.common.settings import setting
from memshard.common.spare_copies import SpareCopies
from memshard.common.telemetry import Stats, Telemetry, TelemetrySettings
from memshard.protos.cluster_pb2 import Shard
from memshard.protos.errors import (
    InvalidArgumentError,
    MemshardError,
    OverloadedError,
    UnavailableError,
)
from memshard.protos.stream import Done, Handler, Outcome, StreamServer
from memshard.protos.stream_pb2 import Call
from memshard.protos.transport import SERVER_OPTIONS
from memshard.shard.moves import Moves
from memshard.shard.scheduler import Scheduler, Waiting
from memshard.shard.service import OPERATIONS, ShardService
from memshard.shard.settings import EngineSettings

_UNSCOPED = frozenset(("ListScopes", "ArchiveShard"))
_OWN_METHODS = ("GetShard", "GetEpoch", "HandOver", "TakeOver")
_MOST_UNFINISHED = 16_384
_MOST_AWAITING_ARRIVAL = 2048
# The engine's figures that only count up.
_COUNTER = re.compile(
    r"cache_(hits|misses)|jobs_(done|retried|failed)|proposals_rejected|model_\w+_tokens"
    r"|log_bytes_written|scopes_(purged|archived)"
)


@dataclass(frozen=True)
class ShardSettings:
    shard_name: str = setting("", "shard-0, shard-1 and so on. Required.")
    data: Path | None = setting(None, "This shard's own directory, on a local disk. Required.")
    listen: str = setting("", "HOST:PORT or unix:PATH (default: this shard's --shard-address).")
    shard_tls_cert: Path | None = setting(None, "This shard's certificate chain, in PEM.")
    shard_tls_key: Path | None = setting(None, "The certificate's private key, in PEM.")

    def __post_init__(self) -> None:
        if not re.fullmatch(r"shard-(0|[1-9][0-9]*)", self.shard_name):
            raise InvalidArgumentError("--shard-name must be shard-0, shard-1 and so on")
        if self.data is None:
            raise InvalidArgumentError("--data is required: this shard's own directory")


async def serve(
    settings: ShardSettings,
    engine: EngineSettings,
    peer_settings: PeerSettings,
    telemetry_settings: TelemetrySettings,
    bucket: Bucket,
    stop: "asyncio.Future[None]",
    on_ready: Callable[[str], None],
) -> None:
    """Returns after `stop`, once drained. Raises if storage fails: a restart recovers from that."""
    name, peers = settings.shard_name, Peers(peer_settings)
    address = settings.listen or peer_settings.address_of(name)
    if settings.shard_tls_cert is None and not listening.is_local(address):
        raise InvalidArgumentError(
            f"listening on {address} needs TLS: give --shard-tls-cert and --shard-tls-key"
        )
    assert settings.data is not None
    telemetry = Telemetry(telemetry_settings, "shard", [*OPERATIONS, *_OWN_METHODS])
    shard: _Shard | None = None

    async def stats() -> Stats:
        return {name: shard.stats()} if shard else {}

    async with contextlib.AsyncExitStack() as stack:
        # First, so that probes see a live process during a long replay or restore.
        await telemetry.export(stack, name, stats)
        copies = SpareCopies(bucket, settings.data)
        rings, tasks = Rings(copies), Tasks()
        await rings.load()
        service = await ShardService.open(settings.data, name, bucket, engine)
        stack.push_async_callback(service.close)
        stack.push_async_callback(peers.close)
        moves = Moves(name, service.storage, bucket, rings, peers)
        moves.on_given = service.drop_closed
        stack.push_async_callback(moves.close)
        await copies.keep()
        stack.push_async_callback(tasks.close)
        tasks.start(rings.poller.run())
        shard = _Shard(name, service, moves, rings, telemetry, tasks)

        def accept(metadata: Mapping[str, Any]) -> Handler:
            peers.admit(metadata, service.storage.epoch)
            return shard.handle

        server, streams = grpc.aio.server(options=SERVER_OPTIONS), StreamServer(accept)
        streams.add_to(server)
        listening.listen(server, address, settings.shard_tls_cert, settings.shard_tls_key)
        await server.start()
        telemetry.ready = True
        on_ready(address)
        failed: asyncio.Future[Any] = service.storage.failed
        await asyncio.wait([stop, failed], return_when=asyncio.FIRST_COMPLETED)
        telemetry.ready = False
        if failed.done():
            await server.stop(None)
            raise UnavailableError(f"{name} stopped: {failed.exception() or failed.result()}")
        await listening.drain(server, streams)


class _Shard:
    def __init__(
        self,
        name: str,
        service: ShardService,
        moves: Moves,
        rings: Rings,
        telemetry: Telemetry,
        tasks: Tasks,
    ) -> None:
        self._name = name
        self._service = service
        self._moves = moves
        self._rings = rings
        self._telemetry = telemetry
        self._tasks = tasks
        self._scheduler = Scheduler(self._run)
        self._unfinished = self._awaiting_arrival = 0

    def handle(self, call: Call, done: Done) -> None:
        method, now, telemetry = call.method, time.monotonic(), self._telemetry
        if (counts := telemetry.calls.get(method)) is None:
            raise UnavailableError("the shard has no such method; is it older than the router?")
        done = partial(counts.finish, now, done)
        if telemetry.trace is not None:
            _, done = telemetry.trace(method, call.trace, done)
        if method in OPERATIONS:
            if method == "ListScopes":
                done = partial(self._listed, done)
            timeout_s = call.timeout_ms / 1000 or math.inf
            self._scheduler.add((method, call.key, call.body, now, timeout_s, done))
        elif method == "GetEpoch":
            done(Shard(stats=self._service.storage.stats()).SerializeToString())
        elif method == "HandOver":
            self._tasks.answer(self._moves.hand_over(call.body), done)
        elif method == "TakeOver":
            self._tasks.answer(self._moves.take_over(call.body), done)
        else:
            self._tasks.answer(self._describe(), done)

    def stats(self) -> dict[str, float]:
        moves = self._moves
        return {
            **{
                f"{name}_total" if _COUNTER.fullmatch(name) else name: value
                for name, value in self._service.stats().items()
            },
            "calls_queued": len(self._scheduler),
            "cpu_seconds_total": time.process_time(),
            "ring_version": self._rings.current.version,
            "scopes_to_move": moves.scopes_to_move,
            "scopes_given_total": moves.given,
            "scopes_taken_total": moves.taken,
        }

    async def _describe(self) -> bytes:
        return Shard(
            name=self._name,
            ring_version=self._rings.current.version,
            scopes_to_move=self._moves.scopes_to_move,
            stats=self.stats(),
        ).SerializeToString()

    def _listed(self, done: Done, outcome: Outcome) -> None:
        if isinstance(outcome, bytes):
            self._tasks.answer(self._moves.finish_listed(outcome), done)
        else:
            done(outcome)

    def _run(self, call: Waiting) -> None:
        method, key, body, _, _, done = call
        try:
            if method not in _UNSCOPED and (arrival := self._moves.arrival(key)):
                if self._awaiting_arrival >= _MOST_AWAITING_ARRIVAL:
                    raise OverloadedError("the scope is still on its way here", retry_after_ms=200)
                self._awaiting_arrival += 1
                return arrival.add_done_callback(partial(self._arrived, call))
            if self._unfinished >= _MOST_UNFINISHED:
                raise OverloadedError("the shard has too many unfinished calls", retry_after_ms=200)
            reply = self._service.handle(method, key, body)
        except Exception as error:
            return done(as_memshard_error(error))
        if isinstance(reply, bytes):
            return done(reply)
        self._unfinished += 1
        return reply.add_done_callback(partial(self._finished, done))

    def _finished(self, done: Done, reply: "asyncio.Future[bytes]") -> None:
        self._unfinished -= 1
        report(done, reply)

    def _arrived(self, call: Waiting, arrival: "asyncio.Task[MemshardError | None]") -> None:
        self._awaiting_arrival -= 1
        error = (
            UnavailableError("the shard is stopping") if arrival.cancelled() else arrival.result()
        )
        if error:
            call[5](error)
        else:
            self._scheduler.add(call)
