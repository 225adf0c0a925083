"""Giving a working set's items the optional embedder's vectors, in the background."""

import asyncio
import logging
from collections.abc import Callable

from memshard.shard.memory.message_input import text_of
from memshard.shard.memory.scope import Scope
from memshard.shard.recall.context import without_context
from memshard.shard.recall.embedder import Embedder
from memshard.shard.recall.embedder_models import EmbedderError
from memshard.shard.recall.index import Index
from memshard.shard.working_sets import WorkingSet, WorkingSets

_SCOPES_AT_ONCE = 4
_REST_S = 3.0

_log = logging.getLogger(__name__)


class Embedding:
    def __init__(self, embedder: Embedder, sets: WorkingSets) -> None:
        self._embedder = embedder
        self._sets = sets
        self._turns = asyncio.Semaphore(_SCOPES_AT_ONCE)
        self._failing = False

    def is_behind(self, scope: Scope) -> bool:
        return any(self._embedder.is_behind(index) for index, _ in _indexes(scope))

    async def catch_up(self, key: bytes) -> None:
        """A scope that leaves the cache meanwhile goes on when it is next loaded."""
        async with self._turns:
            held = self._sets.cached(key)
            if held is None:
                return
            try:
                await self._embed(held)
                self._failing = False
            except EmbedderError as error:
                if not self._failing:
                    _log.warning("stored texts wait for the embedder: %s", error)
                self._failing = True
                await asyncio.sleep(_REST_S)
            self._sets.note_growth(held)

    async def _embed(self, held: WorkingSet) -> None:
        scope = held.scope
        for index, text_at in _indexes(scope):
            while self._sets.cached(scope.key) is held:
                if not await self._embedder.catch_up(index, text_at):
                    break
                scope.has_unpacked_vectors = True


def _indexes(scope: Scope) -> list[tuple[Index, Callable[[int], str]]]:
    messages, facts, episodes = scope.messages, scope.facts, scope.episodes
    return [
        (messages.index, lambda at: without_context(text_of(messages.read(at)))),
        (facts.index, lambda at: facts.searchable(facts.entries[at].read())),
        (episodes.index, lambda at: episodes.searchable(episodes.entries[at].read())),
    ]
