"""Group commit: entries gather while the last group syncs, then share one write and one sync.

A group reaches RocksDB only after it is durable, and its future resolves only after that.
"""

import asyncio
import functools
import queue
import threading
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from memshard.common.settings import Clock
from memshard.protos.errors import DiskFullError, MemshardError, OverloadedError, UnavailableError
from memshard.protos.limits import MIB
from memshard.shard.storage import tables
from memshard.shard.storage.key_store import KeyStore, WrappedKey
from memshard.shard.storage.log import Log
from memshard.shard.storage.log_format import WRITE, Entry, encode_group
from memshard.shard.storage.store import Store

_MOST_WAITING_BYTES = 128 * MIB

_Done = Callable[[Exception | None], None]


class SharedFuture(asyncio.Future[None]):
    """Many calls wait on one of these, so none of them may cancel it."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__(loop=loop)
        self._held: list[tuple[asyncio.Future[bytes], bytes]] = []

    def cancel(self, msg: Any = None) -> bool:
        return False

    def then(self, data: bytes) -> asyncio.Future[bytes]:
        """A future of one call's own, which gives `data` or this one's error."""
        reply: asyncio.Future[bytes] = self.get_loop().create_future()
        self._held.append((reply, data))
        return reply

    def settle(self, error: Exception | None) -> None:
        for reply, data in self._held:
            if reply.cancelled():
                continue
            if error is None:
                reply.set_result(data)
            else:
                reply.set_exception(error)
        if error is None:
            self.set_result(None)
        else:
            self.set_exception(error)
            # Marks it as seen: some groups have no waiter.
            self.exception()


class Member(Protocol):
    def settle(self, batch: "Batch", *, failed: bool) -> None: ...


class Batch:
    """A group that is not yet durable."""

    __slots__ = ("applied", "done", "keys", "logged", "lowest_wake", "members", "size")

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.done = SharedFuture(loop)
        self.logged: list[Entry] = []
        self.applied: list[Entry] = []
        self.keys: list[WrappedKey] = []
        self.members: list[Member] = []
        self.lowest_wake: bytes | None = None
        self.size = 0


class Writer:
    def __init__(self, log: Log, keys: KeyStore, store: Store, epoch: int, clock: Clock) -> None:
        self._log, self._keys, self._store = log, keys, store
        self.epoch, self._clock = epoch, clock
        self._loop = asyncio.get_running_loop()
        self._open: Batch | None = None
        self._syncing: Batch | None = None
        self._stopped: MemshardError | None = None
        self.failed: asyncio.Future[Exception] = self._loop.create_future()
        self.disk_full = False
        self.synced_to = log.segment, log.size
        self.written_bytes = 0
        self.wake_floor = tables.WAKES
        """No live key of the wake index is lower. Saves each poll a walk over deleted keys."""
        # Holds one group, and at most one job for each task that waits in `run`.
        self._jobs: queue.SimpleQueue[tuple[Callable[[], None], _Done] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._work, name="memshard-log", daemon=True)
        self._thread.start()

    def check_room(self) -> None:
        if self.disk_full:
            raise DiskFullError("the shard's disk is full, or within --disk-reserve-mb of it")
        if self._open is not None and self._open.size > _MOST_WAITING_BYTES:
            raise OverloadedError("the shard's disk is not keeping up", retry_after_ms=200)

    def batch(self) -> Batch:
        """The group that takes new entries."""
        if self._open is None:
            if self._stopped is not None:
                raise UnavailableError(str(self._stopped))
            self._open = Batch(self._loop)
            if self._syncing is None:
                # Not at once: the other calls of this turn of the loop share the sync.
                self._loop.call_soon(self._start_sync)
        return self._open

    def add(
        self,
        changes: tables.Changes,
        *,
        name: bytes = b"",
        kind: int = WRITE,
        ranges: Sequence[tables.Range] = (),
    ) -> asyncio.Future[None]:
        """Log changes that no reader needs to see before they are durable."""
        batch = self.batch()
        entry = (name, kind, ranges, changes)
        batch.logged.append(entry)
        batch.applied.append(entry)
        return batch.done

    def garbage(self, folder: str) -> tables.Changes:
        """The record that deletes a bucket folder once no backup can need it."""
        # The entry lands in the next group, or in the one after it if one is syncing.
        return {
            tables.GARBAGE + tables.NUMBER.pack(self._store.sequence + 2) + folder.encode(): b""
        }

    async def run(self, work: Callable[[], None]) -> None:
        """Change the key store or the log between two groups. Failure stops the shard."""
        if self._stopped is not None:
            raise UnavailableError(str(self._stopped))
        done = SharedFuture(self._loop)

        def finish(error: Exception | None) -> None:
            done.settle(error and self._explain(error))

        self._jobs.put((work, finish))
        await done

    async def roll(self) -> None:
        def roll() -> None:
            self._log.roll()
            self.synced_to = self._log.segment, self._log.size

        await self.run(roll)

    def stop(self, cause: Exception) -> None:
        """Take no more writes. The process must restart, which replays the log."""
        if self._stopped is None:
            self._stopped = UnavailableError(f"the shard has stopped: {cause}")
            if not self.failed.done():
                self.failed.set_result(cause)

    async def close(self) -> None:
        while batch := self._open or self._syncing:
            await asyncio.wait([batch.done])
        self._stopped = self._stopped or UnavailableError("the shard is shutting down")
        self._jobs.put(None)
        await asyncio.to_thread(self._thread.join)

    def _start_sync(self) -> None:
        batch = self._open
        if batch is None or self._syncing is not None:
            return
        self._open, self._syncing = None, batch
        if self._stopped is not None:
            self._finish(batch, 0, self._stopped)
            return
        data = encode_group(self._store.sequence + 1, self.epoch, self._clock(), batch.logged)
        write = functools.partial(self._write, batch.keys, data)
        self._jobs.put((write, functools.partial(self._finish, batch, len(data))))

    def _write(self, keys: list[WrappedKey], data: bytes) -> None:
        if keys:
            self._keys.add(keys)
        self._log.append(data)
        # Set as one value and before the sequence moves, for the shipper.
        self.synced_to = self._log.segment, self._log.size

    def _finish(self, batch: Batch, size: int, error: Exception | None) -> None:
        if error is None:
            try:
                self._store.apply(batch.applied, self._store.sequence + 1)
            except Exception as failure:
                self.stop(failure)
                error = failure
        self._syncing = None
        if error is None:
            self.written_bytes += size
            if batch.lowest_wake is not None:
                self.wake_floor = min(self.wake_floor, batch.lowest_wake)
            self._settle(batch, None)
            self._start_sync()
            return
        # The waiting group was computed on top of the failed one, so it goes too.
        waiting, self._open = self._open, None
        explained = self._explain(error)
        for lost in (batch, waiting):
            if lost is not None:
                self._settle(lost, explained)

    def _settle(self, batch: Batch, error: Exception | None) -> None:
        for member in batch.members:
            member.settle(batch, failed=error is not None)
        batch.done.settle(error)

    def _explain(self, error: Exception) -> Exception:
        if isinstance(error, DiskFullError):
            self.disk_full = True
            return error
        self.stop(error)
        return UnavailableError(str(self._stopped))

    def _work(self) -> None:
        while job := self._jobs.get():
            work, done = job
            try:
                work()
            except Exception as error:
                self._loop.call_soon_threadsafe(done, error)
            else:
                self._loop.call_soon_threadsafe(done, None)
