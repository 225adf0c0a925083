"""One scope's rows, sealed with its own key.

A commit shows in this object at once, and `unsynced` says when it is durable. The caller holds
every reply about the scope until then. A closed object is stale: ask storage for a new one.
"""

import asyncio
import heapq
import math
import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from memshard.protos.errors import DataLossError, UnavailableError
from memshard.shard.storage import log_format, receipts, tables
from memshard.shard.storage.key_store import WrappedKey
from memshard.shard.storage.sealing import KEY_BYTES, Sealer
from memshard.shard.storage.store import Row
from memshard.shard.storage.tables import Changes, Head, Range
from memshard.shard.storage.writer import Batch, SharedFuture

if TYPE_CHECKING:
    from memshard.shard.storage.scopes import Scopes

Receipt = tuple[bytes, bytes]
"""A request id, and what to answer when it comes again."""


class Generation(NamedTuple):
    """A data key, and where the rows that it seals are kept."""

    id: bytes
    sealer: Sealer
    prefix: bytes
    rows: bytes
    derived: bytes

    @classmethod
    def of(cls, name: bytes, generation: bytes, key: bytes) -> "Generation":
        prefix = tables.ROWS + name + generation
        derived = tables.DERIVED + name + generation
        return cls(generation, Sealer(key), prefix, prefix + tables.CALLER_SPACE, derived)


class ScopeRows:
    def __init__(self, name: bytes, scopes: "Scopes") -> None:
        self.name = name
        self.closed = False
        self.is_ready = False
        self.unsynced: SharedFuture | None = None
        self._scopes, self._store, self._writer = scopes, scopes.store, scopes.writer
        self._clock = scopes.clock
        self._pending: dict[Batch, Changes] = {}
        self._holds = 0
        self._closing = False
        self._readying: asyncio.Future[None] | None = None
        # The rest is for storage's own modules.
        self.generation: Generation | None = None
        self.changed: set[bytes] | None = None
        """While a purge or the archiver copies the scope: the keys written since it began."""
        self.forgot = False
        self._adopt(self._store.head(name))
        self.refresh()

    async def ready(self) -> None:
        while not (self.is_ready or self.closed):
            if self._readying is None or self._readying.done():
                self._readying = self._scopes.spawn(self._scopes.lifecycle.make_ready(self))
            await asyncio.shield(self._readying)

    def get(self, row: bytes) -> bytes | None:
        if self.generation is None and row == tables.LABEL_ROW and self.head is not None:
            return self._idle_label(self.head)
        generation = self.generation or self._no_generation()
        return generation and self.open(generation, generation.rows + row)

    def scan(self, prefix: bytes, after: bytes = b"") -> Iterator[Row]:
        """The rows under `prefix` and past `after`, in order, as they are at this call."""
        # In a worker thread, a purge can switch generations between these steps.
        while generation := self.generation or self._no_generation():
            first = generation.rows + after + b"\0" if after else b""
            rows = self._scan_sealed(generation.rows + prefix, first)
            if generation is self.generation:
                start, unseal = len(generation.rows), generation.sealer.open
                return ((key[start:], unseal(key, sealed)) for key, sealed in rows)
        return iter(())

    def commit(
        self,
        changes: Changes,
        *,
        receipt: Receipt | None = None,
        wake_at: float | None,
        flagged: bool,
        forgets: bool = False,
    ) -> int:
        """Returns the bytes of the values that were put."""
        if not self.is_ready:
            raise _not_ready()
        self._writer.check_room()
        now, head = self._clock(), self.head
        sealed: Changes = {}
        if head is None and (changes or flagged or wake_at is not None):
            self.generation = self.new_generation(sealed)
            head = Head(self.generation.id, now)
        if head is not None:
            assert self.generation is not None
            rows, seal = self.generation.rows, self.generation.sealer.seal
            for row, value in changes.items():
                key = rows + row
                sealed[key] = None if value is None else seal(key, value)
            if wake_at != head.wake_at or flagged != head.flagged or now > self._fresh_until:
                head = replace(head, wake_at=wake_at, flagged=flagged, used_at=now)
            if forgets:
                self.forgot = True
                if head.purge_at is None:
                    head = replace(head, purge_at=now + self._scopes.purge_delay_s)
            if head is not self.head:
                sealed.update(self.set_head(head))
        if receipt is not None:
            key, value = receipts.encode(self._scopes.keyring, self.name, *receipt, now)
            sealed[key] = value
        written = sum(map(len, filter(None, changes.values())))
        if sealed:
            self.queue(sealed, log_format.FORGET if forgets else log_format.WRITE).size += written
        return written

    def receipt(self, request_id: bytes) -> bytes | None:
        keyring, now = self._scopes.keyring, self._clock()
        suffix = self.name + keyring.hash_request(request_id)
        for day in receipts.live_prefixes(now):
            if sealed := self._read(day + suffix):
                return receipts.decode(keyring, day + suffix, sealed, now)
        return None

    def get_derived(self, row: bytes) -> bytes | None:
        generation = self.generation
        return generation and self.open(generation, generation.derived + row)

    def put_derived(self, row: bytes, value: bytes) -> None:
        generation = self.generation
        if generation is None or not self.is_ready or self._writer.disk_full:
            return
        key = generation.derived + row
        changes: Changes = {key: generation.sealer.seal(key, value)}
        if self._pending:
            # It reflects commits that may yet be lost, so it must not reach RocksDB before them.
            self._join(changes).applied.append((self.name, log_format.WRITE, (), changes))
        else:
            self._store.write_unlogged(changes)

    def touch(self) -> None:
        if self._clock() > self._fresh_until:
            self._note_use()

    async def erase(self, receipt: Receipt | None) -> None:
        self.hold()
        await self._scopes.spawn(self._scopes.lifecycle.erase(self, receipt))

    async def purge(self) -> None:
        await self._scopes.spawn(self._scopes.lifecycle.purge(self))

    async def put_pack(self, data: bytes) -> str:
        """Commit the id, or drop the pack, before the next `await`: then both share one group."""
        return await self._scopes.packs.put(self, data)

    async def get_pack(self, pack_id: str) -> bytes:
        return await self._scopes.packs.get(self, pack_id)

    def drop_pack(self, pack_id: str) -> None:
        """Call it right after the commit that stops naming the pack."""
        self._scopes.packs.drop(self, pack_id)

    # What follows is for storage's own modules.

    def refresh(self) -> None:
        """Work out whether the scope can be used without the bucket."""
        head = self.head
        if self.closed or self._closing:
            return
        if head is None:
            # Until an erase has destroyed its keys, a retry must not be told that it is done.
            usable = self._store.get(tables.DOOMED + self.name) is None
        else:
            if self.generation is None and head.idle_image is None:
                self.generation = self._scopes.local_generation(self.name, head.generation)
            usable = self.generation is not None
        self.is_ready = usable and not self._holds

    def hold(self) -> None:
        self._holds += 1
        self.is_ready = False

    def release(self) -> None:
        self._holds -= 1
        self.refresh()

    def close(self) -> None:
        self.closed, self.is_ready, self.generation = True, False, None
        self._scopes.forget(self)

    def check_open(self) -> None:
        if self.closed or self._closing:
            raise _not_ready()

    def current(self) -> Generation:
        if self.generation is None:
            raise _not_ready()
        return self.generation

    def open(self, generation: Generation, key: bytes) -> bytes | None:
        sealed = self._read(key)
        return None if sealed is None else generation.sealer.open(key, sealed)

    def new_generation(self, changes: Changes) -> Generation:
        """Queue a new data key, and add to `changes` the note that the bucket lacks it."""
        # Random, not counted: after a restore, a count would name a key that already exists.
        generation, key = os.urandom(tables.GENERATION_BYTES), os.urandom(KEY_BYTES)
        wrapped = self._scopes.keyring.data_keys.seal(self.name + generation, key)
        self._writer.batch().keys.append(WrappedKey(self.name, generation, wrapped))
        changes[tables.NEW_KEYS + self.name + generation] = b""
        return Generation.of(self.name, generation, key)

    def set_head(self, head: Head | None) -> Changes:
        """The caller queues the returned changes before its next `await`."""
        batch = self._writer.batch()
        if head is not None and head.wake_at is not None:
            wake = tables.timed_key(tables.WAKES, head.wake_at, self.name)
            batch.lowest_wake = min(wake, batch.lowest_wake or wake)
        changes = tables.head_changes(self.name, self.head, head)
        self._adopt(head)
        return changes

    def queue(
        self, changes: Changes, kind: int = log_format.WRITE, ranges: Sequence[Range] = ()
    ) -> Batch:
        batch = self._join(changes)
        entry = (self.name, kind, ranges, changes)
        batch.logged.append(entry)
        batch.applied.append(entry)
        self.unsynced = batch.done
        if self.changed is not None:
            self.changed.update(changes)
        return batch

    async def finish(
        self, head: Head | None, changes: Changes, kind: int, ranges: Sequence[Range]
    ) -> None:
        """Log this object's last change. It closes in the same step that applies the change."""
        self.check_open()
        batch = self.queue(self.set_head(head) | changes, kind, ranges)
        self._closing, self.is_ready, self.generation = True, False, None
        await batch.done

    async def drain(self) -> None:
        """Wait for what is queued now."""
        for batch in list(self._pending):
            await batch.done

    def settle(self, batch: Batch, *, failed: bool) -> None:
        del self._pending[batch]
        if self.unsynced is batch.done:
            self.unsynced = None
        if failed or (self._closing and not self._pending):
            self.close()

    def _adopt(self, head: Head | None) -> None:
        self.head = head
        self.exists = head is not None
        self.wake_at = None if head is None else head.wake_at
        self.flagged = head is not None and head.flagged
        self._fresh_until = math.inf if head is None else head.used_at + self._scopes.use_grain_s

    def _note_use(self) -> None:
        writer = self._writer
        if (
            self.head is not None
            and self.is_ready
            and not (writer.disk_full or writer.failed.done())
        ):
            unsynced = self.unsynced
            self.queue(self.set_head(replace(self.head, used_at=self._clock())))
            # No answer depends on this, so no reader waits for it.
            self.unsynced = unsynced

    def _join(self, changes: Changes) -> Batch:
        batch = self._writer.batch()
        pending = self._pending.get(batch)
        if pending is None:
            self._pending[batch] = changes.copy()
            batch.members.append(self)
        else:
            pending.update(changes)
        return batch

    def _read(self, key: bytes) -> bytes | None:
        if self._pending:
            # A list, since a worker thread may be here while the loop settles a group.
            for changes in list(self._pending.values())[::-1]:
                if key in changes:
                    return changes[key]
        return self._store.get(key)

    def _scan_sealed(self, prefix: bytes, first: bytes) -> Iterator[Row]:
        # Pending first: whatever leaves it meanwhile is in RocksDB before the scan starts.
        pending: Changes = {}
        for changes in list(self._pending.values()):
            pending.update(changes)
        stored = self._store.scan(prefix, first)
        if not pending:
            return stored
        newer = sorted(
            (k, v) for k, v in pending.items() if v and k.startswith(prefix) and k >= first
        )
        return heapq.merge(newer, (row for row in stored if row[0] not in pending))

    def _idle_label(self, head: Head) -> bytes | None:
        self.check_open()
        generation = self._scopes.local_generation(self.name, head.generation)
        if generation is None and not self._scopes.has_key(self.name):
            is_lost = head.generation in self._scopes.lost_keys
            raise lost_key() if is_lost else UnavailableError("a scope's key is being fetched")
        if generation is None or head.idle_image is None:
            raise _not_ready()
        return head.idle_label and generation.sealer.open(
            generation.rows + tables.LABEL_ROW, head.idle_label
        )

    def _no_generation(self) -> Generation | None:
        """Only a scope that does not exist may read as empty."""
        self.check_open()
        if self.head is not None:
            raise _not_ready()
        return None


def lost_key() -> DataLossError:
    return DataLossError("a scope's data key is missing or damaged, and it was not erased")


def _not_ready() -> UnavailableError:
    return UnavailableError("the scope is being erased, archived or moved; try again")
