"""A shard's part in a resize. Shards carry it out themselves, and every step can be repeated.

A taker serves a scope only once it has asked the giver for it: when a call first touches it, or
when the giver's sweep tells it to. The giver drops its copy last. Each shard then snapshots and
leaves a mark in the bucket, and whoever sees all the marks ends the resize.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial

from memshard.common.background import Tasks, for_each
from memshard.common.bucket import Bucket
from memshard.common.logs import as_memshard_error
from memshard.common.peers import Peers
from memshard.common.ring import Ring, Rings, WrongShardError
from memshard.protos.errors import FailedPreconditionError, MemshardError, OverloadedError
from memshard.protos.peers_pb2 import Move, ScopesPart
from memshard.shard.storage.storage import Storage

_MOVES_AT_ONCE = 16
_MOST_PULLS = 1024
_NAMES_PER_READ = 500
_MOVE_TIMEOUT_S = 900.0
_MARKS_POLL_S = 0.25
_RETRY_S = 0.5
_CATCH_UP_S = 0.05
_CATCH_UP_TRIES = 100

log = logging.getLogger(__name__)


class Moves:
    def __init__(
        self, shard: str, storage: Storage, bucket: Bucket, rings: Rings, peers: Peers
    ) -> None:
        if storage.ring_version > rings.current.version:
            raise FailedPreconditionError(
                f"this shard has seen ring version {storage.ring_version}, but the bucket's "
                f"latest is {rings.current.version}: restore the bucket's ring/ folder"
            )
        self._shard = shard
        self._storage = storage
        self._bucket = bucket
        self._rings = rings
        self._peers = peers
        self._tasks = Tasks()
        self._pulls: dict[bytes, asyncio.Task[MemshardError | None]] = {}
        self.scopes_to_move = self.given = self.taken = 0
        self.on_given: Callable[[], None] = lambda: None
        storage.owns = self._owns
        self._tasks.start(self._follow_ring())

    async def close(self) -> None:
        await self._tasks.close()

    def arrival(self, key: bytes) -> "asyncio.Task[MemshardError | None] | None":
        """None if the scope can be served now. Otherwise ask again when the task has ended."""
        ring = self._rings.current
        if ring.placement.owner_of_key(key) != self._shard:
            raise self._wrong_shard()
        if not (ring.previous_size or self._pulls):
            return None
        name = self._storage.name_of(key)
        # A pull can outlast its resize, and would wipe a write that had not waited for it.
        if name in self._pulls or not self._owns(name):
            return self._pull(ring, name)
        return None

    async def finish_listed(self, part: bytes) -> bytes:
        """What a giver can no longer list must be at its taker, whom the router asks next."""
        ring = self._rings.current
        if ring.previous_size:
            unlisted = (entry.name for entry in ScopesPart.FromString(part).entries if not entry.id)
            names = [name for name in unlisted if self._gives(ring, name)]
            await for_each(partial(self._deliver, ring), names, _MOVES_AT_ONCE)
        return part

    async def hand_over(self, body: bytes) -> bytes:
        """Answers with the image's path, or with nothing if there is no such scope."""
        move = Move.FromString(body)
        ring = self._resize_of(move)
        if not self._gives(ring, move.name):
            raise self._wrong_shard()
        await self._storage.adopt_ring(ring.version)
        return (await self._storage.hand_over(move.name) or "").encode()

    async def take_over(self, body: bytes) -> bytes:
        """Answers once the scope would outlive this shard's volume."""
        move = Move.FromString(body)
        ring = self._resize_of(move)
        if ring.placement.owner(self._storage.point_of(move.name)) != self._shard:
            raise self._wrong_shard()
        while not self._storage.has_taken(move.name, ring.version):
            if error := await asyncio.shield(self._pull(self._resize_of(move), move.name)):
                raise error
        await self._storage.ship()
        return b""

    def _owns(self, name: bytes) -> bool:
        ring, point = self._rings.current, self._storage.point_of(name)
        return ring.placement.owner(point) == self._shard and (
            not ring.previous_size
            or ring.previous_placement.owner(point) == self._shard
            or self._storage.has_taken(name, ring.version)
        )

    def _gives(self, ring: Ring, name: bytes) -> bool:
        point = self._storage.point_of(name)
        return ring.previous_placement.owner(point) == self._shard != ring.placement.owner(point)

    def _resize_of(self, move: Move) -> Ring:
        if move.ring_version != self._rings.current.version:
            raise self._wrong_shard()
        return self._rings.current

    def _wrong_shard(self) -> WrongShardError:
        self._rings.poller.hurry()
        version = self._rings.current.version
        return WrongShardError(f"{self._shard} does not own the scope in ring version {version}")

    def _pull(self, ring: Ring, name: bytes) -> "asyncio.Task[MemshardError | None]":
        if name not in self._pulls:
            if len(self._pulls) >= _MOST_PULLS:
                raise OverloadedError("too many scopes are on their way here", retry_after_ms=200)
            self._pulls[name] = self._tasks.start(self._fetch(ring, name))
        return self._pulls[name]

    async def _fetch(self, ring: Ring, name: bytes) -> MemshardError | None:
        try:
            giver = ring.previous_placement.owner(self._storage.point_of(name))
            image = await self._ask(giver, "HandOver", ring, name)
            await self._storage.take_over(name, image.decode() or None, ring.version)
            self.taken += bool(image)
        except Exception as error:
            self._rings.poller.hurry()
            if self._rings.current is ring:
                return as_memshard_error(error)
        finally:
            del self._pulls[name]
        return None

    async def _ask(self, shard: str | None, method: str, ring: Ring, name: bytes) -> bytes:
        assert shard is not None
        body = Move(ring_version=ring.version, name=name).SerializeToString()
        for _ in range(_CATCH_UP_TRIES):
            try:
                return await self._peers[shard].call(method, body, _MOVE_TIMEOUT_S)
            except WrongShardError:
                self._rings.poller.hurry()
                if self._rings.current is not ring:
                    break
                await asyncio.sleep(_CATCH_UP_S)
        raise self._wrong_shard()

    async def _follow_ring(self) -> None:
        ring = self._rings.current
        while True:
            await self._insist(ring, partial(self._storage.adopt_ring, ring.version))
            if ring.previous_size and self._shard in ring.members:
                await self._insist(ring, partial(self._resize, ring))
            ring = await self._rings.after(ring)

    async def _insist(self, ring: Ring, step: Callable[[], Awaitable[None]]) -> None:
        last_reason = ""
        while self._rings.current is ring:
            try:
                return await step()
            except Exception as error:
                if (reason := as_memshard_error(error).reason) != last_reason:
                    log.warning("ring version %d is held up: %s", ring.version, reason)
                last_reason = reason
                await asyncio.sleep(_RETRY_S)
        return None

    async def _resize(self, ring: Ring) -> None:
        if self._shard not in await self._marks(ring):
            if self._shard in ring.givers:
                await self._sweep(ring)
                self.on_given()
            else:
                await self._wait_for_marks(ring, ring.givers)
            await self._storage.snapshot()
            await self._bucket.put(f"{_marks_folder(ring)}/{self._shard}", b"")
        await self._wait_for_marks(ring, ring.members)
        await self._rings.end_resize(ring)

    async def _marks(self, ring: Ring) -> set[str]:
        return {path.rpartition("/")[2] for path in await self._bucket.list(_marks_folder(ring))}

    async def _wait_for_marks(self, ring: Ring, shards: list[str]) -> None:
        while not (await self._marks(ring)).issuperset(shards):
            await asyncio.sleep(_MARKS_POLL_S)

    async def _sweep(self, ring: Ring) -> None:
        """Until a whole pass finds nothing, since a call from before the resize may land late."""
        while count := sum([len(names) async for names in self._leaving(ring)]):
            self.scopes_to_move = count
            failure: BaseException | None = None
            async for names in self._leaving(ring):
                moves = (self._give(ring, name) for name in names)
                # A scope that fails holds up no other.
                errors = await asyncio.gather(*moves, return_exceptions=True)
                failure = next(filter(None, errors), failure)
            if failure:
                raise failure
        self.scopes_to_move = 0

    async def _leaving(self, ring: Ring) -> AsyncIterator[list[bytes]]:
        after = b""
        while names := self._storage.all_names(after=after, limit=_NAMES_PER_READ):
            leaving, after = [name for name in names if self._gives(ring, name)], names[-1]
            for start in range(0, len(leaving), _MOVES_AT_ONCE):
                yield leaving[start : start + _MOVES_AT_ONCE]
            await asyncio.sleep(0)

    async def _deliver(self, ring: Ring, name: bytes) -> None:
        await self._ask(ring.placement.owner(self._storage.point_of(name)), "TakeOver", ring, name)

    async def _give(self, ring: Ring, name: bytes) -> None:
        await self._deliver(ring, name)
        await self._storage.drop(name)
        self.scopes_to_move = max(self.scopes_to_move - 1, 0)
        self.given += 1


def _marks_folder(ring: Ring) -> str:
    return f"ring/finished/{ring.version:010}"
