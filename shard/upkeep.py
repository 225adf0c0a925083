"""What a shard does between calls: waking due scopes, packing indexes, archiving unused items."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

from memshard.common.background import Tasks
from memshard.common.settings import Clock
from memshard.protos import internal_pb2
from memshard.protos.errors import UnavailableError
from memshard.shard.embedding import Embedding
from memshard.shard.learn.jobs import JobRunner
from memshard.shard.memory import cold
from memshard.shard.memory.facts import FactEntry
from memshard.shard.memory.scope import Scope
from memshard.shard.storage.storage import Storage
from memshard.shard.working_sets import NotYetError, WorkingSet, WorkingSets

_TICK_S = 1.0
_WAKES_PER_TICK = 1000
_NAMES_PER_READ = 500
_SWEEP_EVERY_FACTS = 1000

_log = logging.getLogger(__name__)


class Upkeep:
    def __init__(
        self,
        storage: Storage,
        sets: WorkingSets,
        jobs: JobRunner,
        embedding: Embedding | None,
        unused_days: float,
        clock: Clock,
    ) -> None:
        self._storage = storage
        self._sets = sets
        self._jobs = jobs
        self._embedding = embedding
        self._unused_days = unused_days
        self._clock = clock
        self._tasks = Tasks()
        self._under_way: set[tuple[str, bytes]] = set()
        self._tasks.start(self._loop())

    async def close(self) -> None:
        await self._tasks.close()
        for held in list(self._sets):
            self._sets.tidy(held, leaving=True)

    async def archive_now(self) -> internal_pb2.ArchiveReport:
        storage = self._storage
        report = internal_pb2.ArchiveReport(purged_scopes=await storage.purge_due())
        report.idle_scopes = (await storage.archive_idle()).archived
        after = b""
        while names := storage.names(after=after, limit=_NAMES_PER_READ):
            for name in names:
                if storage.owns(name) and storage.scope(name).is_ready:
                    await self._sweep(self._sets.key_of(name), report)
                await asyncio.sleep(0)
            after = names[-1]
        return report

    async def _loop(self) -> None:
        while True:
            try:
                await self._tick()
            except Exception as error:
                _log.error("upkeep failed", exc_info=error)
            await asyncio.sleep(_TICK_S)

    async def _tick(self) -> None:
        for name in self._storage.due(self._clock(), _WAKES_PER_TICK):
            if self._storage.owns(name) and (key := self._sets.key_of(name)):
                self._jobs.wake(key)
        for key in list(self._sets.untidy):
            if held := self._sets.untidy.pop(key, None):
                self._sets.tidy(held)
                self._sets.recount(held)
                self._start_long_work(held)
                await asyncio.sleep(0)

    def _start_long_work(self, held: WorkingSet) -> None:
        scope = held.scope
        if ("index", scope.key) not in self._under_way:
            for index in (scope.messages.index, scope.facts.index, scope.episodes.index):
                if build := index.background_work():
                    self._spawn("index", scope.key, partial(self._build_index, held, build))
                    break
        embedding = self._embedding
        if embedding and ("embed", scope.key) not in self._under_way and embedding.is_behind(scope):
            self._spawn("embed", scope.key, partial(embedding.catch_up, scope.key))
        mark = scope.facts.today, len(scope.facts) // _SWEEP_EVERY_FACTS
        if held.swept != mark and ("sweep", scope.key) not in self._under_way:
            held.swept = mark
            if cold.choose(scope, self._unused_days):
                sweep = partial(self._sweep, scope.key, internal_pb2.ArchiveReport())
                self._spawn("sweep", scope.key, sweep)

    async def _build_index(self, held: WorkingSet, build: Callable[[], Callable[[], None]]) -> None:
        swap = await asyncio.to_thread(build)
        swap()
        self._sets.note_growth(held)

    async def _sweep(self, key: bytes | None, report: internal_pb2.ArchiveReport) -> None:
        if key is None:
            return
        rows = self._storage.scope_of(key)
        chosen = await self._sets.run(key, partial(cold.choose, unused_days=self._unused_days))
        for start in range(0, len(chosen), cold.ITEMS_PER_PACK):
            entries = chosen[start : start + cold.ITEMS_PER_PACK]
            packed = {entry.id: entry.data for entry in entries}
            pack_id = await rows.put_pack(cold.pack(entries))
            moved: list[cold.AnyEntry] = []
            try:
                # With no wait in between, the log names the pack and its items in one group.
                with contextlib.suppress(NotYetError):
                    freeze = partial(_freeze, packed=packed, pack_id=pack_id)
                    moved, _ = self._sets.run_now(key, freeze)
            finally:
                if not moved:
                    rows.drop_pack(pack_id)
            facts = sum(isinstance(entry, FactEntry) for entry in moved)
            report.facts += facts
            report.episodes += len(moved) - facts
        await rows.drain()

    def _spawn(self, what: str, key: bytes, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        async def logged() -> None:
            try:
                await work()
            except Exception as error:
                level = logging.WARNING if isinstance(error, UnavailableError) else logging.ERROR
                _log.log(level, "background work (%s) failed", what, exc_info=error)
            finally:
                self._under_way.remove((what, key))

        self._under_way.add((what, key))
        self._tasks.start(logged())


def _freeze(scope: Scope, packed: dict[str, bytes], pack_id: str) -> list[cold.AnyEntry]:
    """All or none: a pack must not keep an item that changed or was forgotten during the upload."""
    entries = []
    for item_id, data in packed.items():
        entry = scope.fact_or_episode(item_id)
        if entry is None or entry.data != data or not cold.may_leave(scope, entry):
            return []
        entries.append(entry)
    cold.freeze(scope, entries, pack_id)
    return entries
