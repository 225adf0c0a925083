"""The cache of working sets, and the one way in which they change.

A change is made in memory first, so the next write builds on it at once. No reply leaves before
the scope's commits are durable, and a change that fails is undone by dropping the working set.
"""

import asyncio
import contextlib
import math
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import TypeVar

from memshard.common.settings import Clock
from memshard.protos import rows_pb2
from memshard.protos.errors import DiskFullError, UnavailableError
from memshard.shard.learn.compiler import follow_facts
from memshard.shard.learn.learners import Learners
from memshard.shard.memory import cold, timeline
from memshard.shard.memory.forgetting import forget_expired
from memshard.shard.memory.items import ArchivedError
from memshard.shard.memory.ledger import HEADER, INDEXES
from memshard.shard.memory.scope import Language, Scope
from memshard.shard.storage.storage import ScopeRows, Storage

T = TypeVar("T")

_SLICE_S = 0.004
_MEMORY_PER_ROW_BYTE = 6


class NotYetError(Exception):
    """The call can run once `until()` has finished."""

    def __init__(self, until: Callable[[], Awaitable[object]]) -> None:
        self.until = until


class WorkingSet:
    __slots__ = ("asked", "counted_bytes", "rows", "scope", "swept")

    def __init__(self, scope: Scope, rows: ScopeRows) -> None:
        self.scope = scope
        self.rows = rows
        self.asked = len(scope.ledger.header.asked)
        """How many cold-start questions were stored when it was loaded or last tidied."""
        self.counted_bytes = 0
        self.swept = (0, 0)
        """The day and the number of facts when the archiver last looked at it."""


class WorkingSets:
    def __init__(
        self,
        storage: Storage,
        language: Language,
        learners: Learners,
        most_bytes: int,
        clock: Clock,
    ) -> None:
        self._storage = storage
        self._language = language
        self._learners = learners
        self._most_bytes = most_bytes
        self._clock = clock
        self._cached: OrderedDict[bytes, WorkingSet] = OrderedDict()
        self._loading: dict[bytes, asyncio.Task[None]] = {}
        self.untidy: dict[bytes, WorkingSet] = {}
        """Changed or used since `tidy` last ran."""
        self.on_wake: Callable[[bytes, float], None] = lambda key, at_s: None
        self.cached_bytes = self.hits = self.misses = 0

    def __iter__(self) -> Iterator[WorkingSet]:
        return iter(self._cached.values())

    def __len__(self) -> int:
        return len(self._cached)

    def cached(self, key: bytes) -> WorkingSet | None:
        """Without loading it, and without counting as a use."""
        held = self._cached.get(key)
        return held if held and held.rows.is_ready else None

    def get(self, key: bytes) -> WorkingSet:
        """Raises NotYetError while the scope loads, or is in the bucket, or is being erased."""
        held = self._cached.get(key)
        if held is None or held.rows.closed:
            held = self._open(key)
        elif not held.rows.is_ready:
            raise NotYetError(held.rows.ready)
        else:
            self._cached.move_to_end(key)
            self.hits += 1
        now = self._clock()
        held.scope.set_clock(now)
        if held.scope.messages.catalog.next_expiry_s <= now:
            self._housekeep(held, forget_expired)
        return held

    def change(self, held: WorkingSet, apply: Callable[[Scope], T]) -> T:
        """Run `apply`, which commits if it wants its change kept, and undo it if it fails."""
        try:
            return apply(held.scope)
        except BaseException:
            if held.scope.ledger.changes:
                self.drop(held.scope.key)
            raise

    def commit(self, held: WorkingSet, receipt: tuple[bytes, bytes] | None = None) -> None:
        scope, ledger = held.scope, held.scope.ledger
        follow_facts(scope, self._learners)
        if ledger.changes:
            ledger.put_header()
        elif receipt is None:
            return
        wake_s = scope.wake_s
        written = held.rows.commit(
            ledger.changes,
            receipt=receipt,
            wake_at=wake_s if wake_s < math.inf else None,
            flagged=bool(scope.facts.pending),
            forgets=ledger.forgets,
        )
        ledger.changes, ledger.forgets = {}, False
        self.on_wake(scope.key, wake_s)
        self.note_growth(held, _MEMORY_PER_ROW_BYTE * written)

    def run_now(self, key: bytes, apply: Callable[[Scope], T]) -> tuple[T, ScopeRows]:
        """For background work, which no router has checked the scope's place for."""
        held = self.get(key)
        if not self._storage.owns(held.rows.name):
            raise UnavailableError("the scope is moving to another shard")

        def committed(scope: Scope) -> T:
            result = apply(scope)
            self.commit(held)
            return result

        return self.change(held, committed), held.rows

    async def run(self, key: bytes, apply: Callable[[Scope], T]) -> T:
        """Change a scope as soon as it is at hand, and wait until that is durable."""
        result, rows = await self.retry(key, partial(self.run_now, key, apply))
        if rows.unsynced:
            await rows.unsynced
        return result

    async def retry(self, key: bytes, attempt: Callable[[], T]) -> T:
        """Attempt until nothing is left to wait for."""
        while True:
            try:
                return attempt()
            except NotYetError as waiting:
                await waiting.until()
            except ArchivedError as archived:
                await self.thaw(key, archived.packs)

    async def thaw(self, key: bytes, packs: set[str]) -> None:
        rows = self._storage.scope_of(key)

        def still_needed(scope: Scope, pack_id: str) -> bool:
            return any(entry.pack == pack_id for entry in (*scope.facts, *scope.episodes))

        for pack_id in packs:
            try:
                data = await rows.get_pack(pack_id)
            except Exception:
                # Another call may have brought the items back and dropped the pack.
                if await self.run(key, partial(still_needed, pack_id=pack_id)):
                    raise
                continue
            restore = partial(cold.thaw, pack_id=pack_id, data=data)
            _, rows = await self.retry(key, partial(self.run_now, key, restore))
            if rows.exists:
                rows.drop_pack(pack_id)

    def note_growth(self, held: WorkingSet, about_bytes: int | None = None) -> None:
        """Calls give an estimate, which is quicker than a count. The next tidy corrects it."""
        scope = held.scope
        if self._cached.get(scope.key) is not held:
            return
        self.untidy[scope.key] = held
        self._grow(held, scope.nbytes - held.counted_bytes if about_bytes is None else about_bytes)

    def recount(self, held: WorkingSet) -> None:
        self._grow(held, held.scope.nbytes - held.counted_bytes)

    def _grow(self, held: WorkingSet, by_bytes: int) -> None:
        self.cached_bytes += by_bytes
        held.counted_bytes += by_bytes
        while self.cached_bytes > self._most_bytes and len(self._cached) > 1:
            key, oldest = next(iter(self._cached.items()))
            if oldest is held:
                self._cached.move_to_end(key)
                continue
            self.tidy(oldest, leaving=True)
            self.drop(key)

    def tidy(self, held: WorkingSet, *, leaving: bool = False) -> None:
        """Store what makes the next load quick, and what recalls have used and asked."""
        scope, rows = held.scope, held.rows
        if rows.closed or not (rows.exists and rows.is_ready and self._storage.owns(rows.name)):
            return
        if scope.ledger.changes:
            return
        with contextlib.suppress(DiskFullError):
            if scope.worth_packing(leaving=leaving):
                rows.put_derived(INDEXES, scope.pack())
            scope.facts.store_use()
            scope.episodes.store_use()
            if held.asked != len(scope.ledger.header.asked):
                held.asked = len(scope.ledger.header.asked)
                scope.ledger.put_header()
            if scope.ledger.changes:
                rows.commit(scope.ledger.changes, wake_at=rows.wake_at, flagged=rows.flagged)
                scope.ledger.changes = {}

    def drop(self, key: bytes) -> None:
        self.untidy.pop(key, None)
        if held := self._cached.pop(key, None):
            self.cached_bytes -= held.counted_bytes

    def drop_closed(self) -> None:
        """A scope that has moved away may be erased there, so its text must not linger here."""
        for key in [key for key, held in self._cached.items() if held.rows.closed]:
            self.drop(key)

    def key_of(self, name: bytes) -> bytes | None:
        header = self._storage.scope(name).get(HEADER)
        return rows_pb2.Header.FromString(header).key if header else None

    def _open(self, key: bytes) -> WorkingSet:
        self.drop(key)
        if loading := self._loading.get(key):
            raise NotYetError(partial(asyncio.shield, loading))
        name = self._storage.name_of(key)
        if not self._storage.owns(name):
            raise UnavailableError("the scope is moving to another shard")
        rows = self._storage.scope(name)
        if not rows.is_ready:
            raise NotYetError(rows.ready)
        self.misses += 1
        held = WorkingSet(Scope(key, rows, self._language, rows.get_derived(INDEXES)), rows)
        steps = held.scope.load()
        if not _run_slice(steps):
            self._loading[key] = loading = asyncio.create_task(self._load_rest(held, steps))
            raise NotYetError(partial(asyncio.shield, loading))
        self._admit(held)
        return held

    async def _load_rest(self, held: WorkingSet, steps: Iterator[None]) -> None:
        """A large scope loads in slices, so that the others are served meanwhile."""
        rows = held.rows
        try:
            while not rows.closed:
                if not rows.is_ready:
                    await rows.ready()
                elif _run_slice(steps):
                    self._admit(held)
                    return
                await asyncio.sleep(0)
        finally:
            del self._loading[held.scope.key]

    def _admit(self, held: WorkingSet) -> None:
        scope = held.scope
        self._cached[scope.key] = held
        self.note_growth(held)
        header, schema = scope.ledger.header, self._language.schema.identity
        if header.schema != schema:
            header.schema = schema
            if scope.facts:
                scope.set_clock(self._clock())
                self._housekeep(held, lambda scope: timeline.mend_all(scope.facts))

    def _housekeep(self, held: WorkingSet, apply: Callable[[Scope], object]) -> None:
        """On a full disk the change still holds in memory, and goes with the next commit."""
        self.change(held, apply)
        with contextlib.suppress(DiskFullError):
            self.commit(held)


def _run_slice(steps: Iterator[None]) -> bool:
    """Returns whether the steps are done."""
    until = time.perf_counter() + _SLICE_S
    return all(time.perf_counter() < until for _ in steps)
