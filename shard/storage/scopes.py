"""The live ScopeRows objects of a shard, at most one for each name, and what they share."""

import asyncio
import contextlib
import weakref
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any, TypeVar

from memshard.common.background import Tasks
from memshard.common.settings import DAY_S, HOUR_S, Clock
from memshard.protos.errors import DataLossError, UnavailableError
from memshard.shard.storage import tables
from memshard.shard.storage.backup import Backup
from memshard.shard.storage.key_store import WrappedKey
from memshard.shard.storage.lifecycle import Lifecycle
from memshard.shard.storage.packs import Packs
from memshard.shard.storage.recovery import Recovered
from memshard.shard.storage.scope_rows import Generation, ScopeRows, lost_key
from memshard.shard.storage.settings import StorageSettings
from memshard.shard.storage.writer import Writer

T = TypeVar("T")


class Scopes:
    def __init__(
        self,
        parts: Recovered,
        writer: Writer,
        backup: Backup,
        settings: StorageSettings,
        clock: Clock,
    ) -> None:
        self.keyring, self.keys, self.store = parts.keyring, parts.keys, parts.store
        self.history, self.bucket = parts.history, parts.history.bucket
        self.writer, self.backup, self.clock = writer, backup, clock
        self.purge_delay_s = settings.purge_after_hours * HOUR_S
        self.idle_s = settings.archive_after_days * DAY_S
        self.use_grain_s = max(1.0, min(HOUR_S, self.idle_s / 24))
        self.owns: Callable[[bytes], bool] = lambda name: True
        self.lifecycle = Lifecycle(self)
        self.packs = Packs(self)
        self._live: weakref.WeakValueDictionary[bytes, ScopeRows] = weakref.WeakValueDictionary()
        self._locks: weakref.WeakValueDictionary[bytes, asyncio.Lock] = (
            weakref.WeakValueDictionary()
        )
        self._tasks = Tasks()
        self._mending: set[bytes] = set()
        self.lost_keys: set[bytes] = set()
        """The generations whose key was in neither the directory nor the bucket."""

    def get(self, name: bytes) -> ScopeRows:
        scope = self._live.get(name)
        if scope is None:
            scope = self._live[name] = ScopeRows(name, self)
        return scope

    def forget(self, scope: ScopeRows) -> None:
        if self._live.get(scope.name) is scope:
            del self._live[scope.name]

    @contextlib.asynccontextmanager
    async def exclusive(self, name: bytes) -> AsyncIterator[None]:
        """One erase, purge, move or use of the archive at a time. Commits do not wait for it."""
        async with self._locks.setdefault(name, asyncio.Lock()):
            yield

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Future[T]:
        """Run to the end, even if whoever waits for the result is cancelled."""
        return _outcome(self._tasks.start(work))

    async def close(self) -> None:
        await self._tasks.close()
        for scope in list(self._live.values()):
            scope.close()

    def local_generation(self, name: bytes, generation: bytes) -> Generation | None:
        """None if the local copy of the key is missing or damaged: the bucket has another."""
        wrapped = self.keys.get(name, generation)
        return None if wrapped is None else self._unwrap(name, generation, wrapped)

    def _unwrap(self, name: bytes, generation: bytes, wrapped: bytes) -> Generation | None:
        try:
            key = self.keyring.data_keys.open(name + generation, wrapped)
        except DataLossError:
            return None
        return Generation.of(name, generation, key)

    def has_key(self, name: bytes) -> bool:
        """If the local copy is missing or damaged, this starts to fetch the bucket's."""
        head = self.store.head(name)
        if head is None or self.local_generation(name, head.generation):
            return True
        if name not in self._mending and head.generation not in self.lost_keys:
            self._mending.add(name)
            self.spawn(self._mend_key(name))
        return False

    async def _mend_key(self, name: bytes) -> None:
        try:
            async with self.exclusive(name):
                if (head := self.store.head(name)) and self.owns(name):
                    await self.fetch_key(name, head.generation)
                    self.get(name).refresh()
        finally:
            self._mending.discard(name)

    async def fetch_key(self, name: bytes, generation: bytes) -> None:
        if self.local_generation(name, generation) is None:
            await self.backup.join()
            await self.backup.keys.single_out(name)
            wrapped = await self.bucket.get(tables.key_path(name, generation))
            if wrapped is None or not self._unwrap(name, generation, wrapped):
                self.lost_keys.add(generation)
                raise lost_key()
            await self.writer.run(lambda: self.keys.add([WrappedKey(name, generation, wrapped)]))


def _outcome(task: asyncio.Task[T]) -> asyncio.Future[T]:
    """Like `asyncio.shield`, but a task cancelled by shutdown is an error to its waiter."""
    outcome: asyncio.Future[T] = task.get_loop().create_future()

    def report(_: object) -> None:
        stopping = UnavailableError("the shard is shutting down")
        error = stopping if task.cancelled() else task.exception()
        if outcome.cancelled():
            return
        if error is None:
            outcome.set_result(task.result())
        else:
            outcome.set_exception(error)
            outcome.exception()

    task.add_done_callback(report)
    return outcome
