"""Serving a recall: at once from the cache, or after a bounded wait for what is elsewhere."""

import asyncio

from memshard.protos import limits
from memshard.protos import memory_pb2 as pb
from memshard.protos.errors import UnavailableError
from memshard.shard.calls import Call, Calls, Reply, when_durable
from memshard.shard.memory.items import ArchivedError
from memshard.shard.recall.embedder import Embedder
from memshard.shard.recall.lexicon import Embedding
from memshard.shard.recall.recall import recall
from memshard.shard.working_sets import NotYetError, WorkingSets


class Recalls:
    def __init__(
        self, sets: WorkingSets, calls: Calls, embedder: Embedder | None, archive_timeout_s: float
    ) -> None:
        self._sets = sets
        self._calls = calls
        self._embedder = embedder
        self._archive_timeout_s = archive_timeout_s

    def run(self, call: Call) -> Reply:
        if self._embedder is None:
            try:
                return self._now(call.key, call.request, None, [])
            except (NotYetError, ArchivedError):
                pass
        return self._calls.later(self._patiently(call.key, call.request))

    def _now(
        self,
        key: bytes,
        request: pb.RecallRequest,
        embedding: Embedding | None,
        degraded: list[str],
    ) -> Reply:
        held = self._sets.get(key)
        held.rows.touch()
        scope = held.scope
        shown_bytes = scope.shown_bytes
        data = recall(scope, request, embedding, degraded)
        if (
            scope.shown_bytes != shown_bytes
            or scope.facts.used
            or scope.episodes.used
            or len(scope.ledger.header.asked) != held.asked
        ):
            self._sets.note_growth(held, scope.shown_bytes - shown_bytes)
        return when_durable(held, data)

    async def _patiently(self, key: bytes, request: pb.RecallRequest) -> Reply:
        degraded: list[str] = []
        embedding = None
        if self._embedder:
            limits.check_size("query", request.query, limits.QUERY_BYTES)
            embedding = await self._embedder.for_query(request.query)
            if embedding is None:
                _do_without("embedder", request, degraded)
        while True:
            try:
                return self._now(key, request, embedding, degraded)
            except NotYetError as waiting:
                await waiting.until()
            except ArchivedError as archived:
                if not await self._thawed_in_time(key, archived.packs):
                    _do_without("archive", request, degraded)

    async def _thawed_in_time(self, key: bytes, packs: set[str]) -> bool:
        """The fetch goes on after a timeout, so that the next recall finds the items hot."""

        async def thaw() -> bytes:
            await self._sets.thaw(key, packs)
            return b""

        thawing = self._calls.later(thaw())
        thawing.add_done_callback(lambda done: done.cancelled() or done.exception())
        await asyncio.wait([thawing], timeout=self._archive_timeout_s)
        return thawing.done() and not thawing.exception()


def _do_without(part: str, request: pb.RecallRequest, degraded: list[str]) -> None:
    if request.strict:
        raise UnavailableError(f"the {part} did not answer in time")
    degraded.append(part)
