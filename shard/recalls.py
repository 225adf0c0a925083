"""Serving a recall: at once from the cache, or after a bounded wait for what is elsewhere."""

import asyncio

from memshard.protos import memory_pb2 as pb
from memshard.protos.errors import UnavailableError
from memshard.shard.calls import Call, Calls, Reply, when_durable
from memshard.shard.memory.items import ArchivedError
from memshard.shard.recall.recall import recall
from memshard.shard.working_sets import NotYetError, WorkingSets


class Recalls:
    def __init__(self, sets: WorkingSets, calls: Calls, archive_timeout_s: float) -> None:
        self._sets = sets
        self._calls = calls
        self._archive_timeout_s = archive_timeout_s

    def run(self, call: Call) -> Reply:
        try:
            return self._now(call.key, call.request, [])
        except (NotYetError, ArchivedError):
            return self._calls.later(self._patiently(call.key, call.request))

    def _now(self, key: bytes, request: pb.RecallRequest, degraded: list[str]) -> Reply:
        held = self._sets.get(key)
        held.rows.touch()
        scope = held.scope
        shown_bytes = scope.shown_bytes
        data = recall(scope, request, degraded)
        if (
            scope.shown_bytes != shown_bytes
            or scope.facts.used
            or scope.episodes.used
            or len(scope.ledger.header.asked) != held.asked
        ):
            self._sets.note_growth(held)
        return when_durable(held, data)

    async def _patiently(self, key: bytes, request: pb.RecallRequest) -> Reply:
        degraded: list[str] = []
        while True:
            try:
                return self._now(key, request, degraded)
            except NotYetError as waiting:
                await waiting.until()
            except ArchivedError as archived:
                if not await self._thawed_in_time(key, archived.packs):
                    if request.strict:
                        raise UnavailableError("the archive did not answer in time") from None
                    degraded.append("archive")

    async def _thawed_in_time(self, key: bytes, packs: set[str]) -> bool:
        """The fetch goes on after a timeout, so that the next recall finds the items hot."""

        async def thaw() -> bytes:
            await self._sets.thaw(key, packs)
            return b""

        thawing = self._calls.later(thaw())
        thawing.add_done_callback(lambda done: done.cancelled() or done.exception())
        await asyncio.wait([thawing], timeout=self._archive_timeout_s)
        return thawing.done() and not thawing.exception()
