"""Sealed, durable rows for each scope of one shard. It knows nothing of what the rows mean.

One event loop owns all of it. docs/durability.md gives the promises, docs/formats.md the bytes.
"""

import asyncio
import contextlib
import logging
import re
import time
from collections.abc import Callable
from itertools import filterfalse, islice
from pathlib import Path

from memshard.common.bucket import Bucket
from memshard.common.disk import Disk
from memshard.common.settings import Clock
from memshard.protos.errors import InvalidArgumentError, MemshardError, UnavailableError
from memshard.shard.storage import tables
from memshard.shard.storage.backup import Backup
from memshard.shard.storage.recovery import Recovered, recover
from memshard.shard.storage.scope_rows import ScopeRows
from memshard.shard.storage.scopes import Scopes
from memshard.shard.storage.settings import StorageSettings
from memshard.shard.storage.transfer import Transfer
from memshard.shard.storage.upkeep import ArchiveReport, Upkeep
from memshard.shard.storage.volume import Volume
from memshard.shard.storage.writer import Writer

__all__ = ["ArchiveReport", "ScopeRows", "Storage", "StorageSettings"]

logger = logging.getLogger(__name__)

_LAST_SHIPMENT_TIMEOUT_S = 5.0
_DELETION_SHIPMENT_TIMEOUT_S = 3.0


class Storage:
    @classmethod
    async def open(
        cls,
        directory: Path,
        shard: str,
        bucket: Bucket,
        settings: StorageSettings,
        clock: Clock = time.time,
        disk: Disk | None = None,
    ) -> "Storage":
        """Lock and check the directory, replay the log, claim the shard's name, start upkeep."""
        if not re.fullmatch(r"\w[\w.-]*", shard, re.ASCII):
            raise InvalidArgumentError("a shard's name is letters, digits, '_', '-' and '.'")
        volume = Volume(directory, disk or Disk())
        with contextlib.ExitStack() as cleanup:
            parts = await recover(volume, shard, bucket, settings, cleanup)
            storage = cls(volume, parts, settings, clock, cleanup.pop_all())
        try:
            await storage._start(has_bucket=parts.late_claim is None)
        except BaseException:
            await storage.close()
            raise
        return storage

    def __init__(
        self,
        volume: Volume,
        parts: Recovered,
        settings: StorageSettings,
        clock: Clock,
        cleanup: contextlib.ExitStack,
    ) -> None:
        self._volume, self._clock, self._cleanup = volume, clock, cleanup
        self._keyring, self._store = parts.keyring, parts.store
        self._loop = asyncio.get_running_loop()
        self._is_closed = False
        self._writer = Writer(parts.log, parts.keys, parts.store, parts.epoch, clock)
        self._backup = Backup(volume, parts, self._writer, settings, clock)
        self._scopes = Scopes(parts, self._writer, self._backup, settings, clock)
        self._transfer = Transfer(self._scopes)
        self._upkeep = Upkeep(self._scopes, volume, settings)
        self.failed = self._writer.failed
        """Resolves, with the cause, when the process must stop."""
        self._store.on_damage = self._stop_for_rebuild

    @property
    def epoch(self) -> int:
        """Rises with each start or restore of this shard, once the bucket has been reached."""
        return self._writer.epoch

    async def _start(self, *, has_bucket: bool) -> None:
        await self._upkeep.check_disk()
        if has_bucket:
            try:
                await self._upkeep.check_in()
            except UnavailableError:
                # A copy or a restore may still hold what the tombstones erase.
                if self._volume.home() != self._scopes.bucket.location:
                    raise
        self._upkeep.start()

    async def close(self) -> None:
        if self._is_closed:
            return
        self._is_closed = True
        await self._scopes.close()
        await self._writer.close()
        if not self.failed.done():
            try:
                await asyncio.wait_for(self._backup.ship(), _LAST_SHIPMENT_TIMEOUT_S)
            except (MemshardError, TimeoutError):
                logger.warning("the end of the log is not in the bucket; the next start ships it")
        self._cleanup.close()

    @property
    def owns(self) -> Callable[[bytes], bool]:
        """Set this to keep purges, the archiver and `due` away from scopes that are moving."""
        return self._scopes.owns

    @owns.setter
    def owns(self, test: Callable[[bytes], bool]) -> None:
        self._scopes.owns = test

    def name_of(self, key: bytes) -> bytes:
        """What storage calls the scope with this `scope_key`. The same on every shard."""
        return self._keyring.name_of(key)

    def point_of(self, name: bytes) -> bytes:
        """The `ring_point` of the key that gave this name."""
        return self._keyring.point_of(name)

    def scope(self, name: bytes) -> ScopeRows:
        return self._scopes.get(name)

    def scope_of(self, key: bytes) -> ScopeRows:
        return self._scopes.get(self.name_of(key))

    def names(
        self,
        tenant: str | None = None,
        *,
        after: bytes = b"",
        flagged: bool = False,
        handed_over: bool = False,
        limit: int,
    ) -> list[bytes]:
        """The scopes that durably exist, idle ones too, in order. Those handed over on request."""
        table = tables.FLAGGED if flagged else tables.HEADS
        prefix = table if tenant is None else table + self._keyring.tenant_prefix(tenant)
        rows = self._store.scan(prefix, table + after + b"\0")
        names = (key[1:] for key, _ in rows)
        return list(
            islice(names if handed_over else filterfalse(self.was_handed_over, names), limit)
        )

    def was_handed_over(self, name: bytes) -> bool:
        return self._transfer.was_handed_over(name)

    def due(self, now: float, limit: int) -> list[bytes]:
        """The owned scopes whose durable `wake_at` has come, earliest first."""
        end = tables.timed_key(tables.WAKES, now, b"\xff" * tables.NAME_BYTES)
        start, self._writer.wake_floor = self._writer.wake_floor, tables.span(tables.WAKES)[1]
        names: list[bytes] = []
        for key, _ in self._store.scan(tables.WAKES, start):
            self._writer.wake_floor = min(self._writer.wake_floor, key)
            if key > end or len(names) >= limit:
                break
            # A scope that cannot be opened must not hold up the others' work.
            if self.owns(name := key[-tables.NAME_BYTES :]) and self._scopes.has_key(name):
                names.append(name)
        return names

    def stats(self) -> dict[str, float]:
        backup, upkeep, now = self._backup, self._upkeep, self._clock()
        unshipped = self._store.sequence - backup.shipped
        return {
            "epoch": self.epoch,
            "sequence": self._store.sequence,
            "log_bytes_written": self._writer.written_bytes,
            "unshipped_groups": unshipped,
            "shipping_lag_s": max(0.0, now - backup.caught_up_at) if unshipped else 0.0,
            "snapshot_sequence": backup.snapshot_sequence,
            "bucket_ok": float(upkeep.is_bucket_ok),
            "disk_full": float(self._writer.disk_full),
            "disk_free_bytes": upkeep.free_bytes,
            "rocksdb_cache_bytes": 0 if self._is_closed else self._store.cached_bytes(),
            "failing_chores": upkeep.failing_chores,
            "purge_overdue_s": self._purge_overdue_s(now),
            "scopes_purged": upkeep.purged,
            "scopes_archived": upkeep.archived,
        }

    async def ship(self) -> None:
        """Return once everything that is durable now is in the bucket too."""
        await self._scopes.spawn(self._backup.ship())

    async def try_to_ship(self) -> None:
        """`ship` for a deletion, whose caller must learn soon that a restore could undo it."""
        wanted = self._store.sequence
        if not self._upkeep.is_shipping_failing:
            with contextlib.suppress(UnavailableError, TimeoutError):
                await asyncio.wait_for(self.ship(), _DELETION_SHIPMENT_TIMEOUT_S)
        if self._backup.shipped < wanted:
            raise UnavailableError(
                "it is gone from every answer, but the bucket has not recorded that yet, so a "
                "restore could bring it back: repeat the call to be sure"
            )

    async def snapshot(self) -> None:
        """Upload a snapshot, then prune the backups that have aged out."""
        for step in (self._backup.snapshot, self._backup.prune, self._backup.trim_log):
            await self._scopes.spawn(step())

    async def purge_due(self) -> int:
        """Run the purges whose time has come, and count them."""
        return await self._scopes.spawn(self._upkeep.purge_due())

    async def archive_idle(self) -> ArchiveReport:
        """Move idle scopes to the bucket now, and give their space back to the disk."""
        await self.purge_due()
        return await self._scopes.spawn(self._upkeep.archive_idle(compact=True))

    @property
    def ring_version(self) -> int:
        """The last ring version durably adopted, or 0."""
        return self._transfer.ring_version

    async def adopt_ring(self, version: int) -> None:
        """The shard can no longer be restored to before this call. A lower version is ignored."""
        await self._transfer.adopt_ring(version)

    def all_names(self, *, after: bytes = b"", limit: int) -> list[bytes]:
        """Everything that must move with the ring: also scopes of which only receipts remain."""
        return self._transfer.all_names(after, limit)

    async def hand_over(self, name: bytes) -> str | None:
        """Drain and close the scope, and put its image in the bucket. None means absent."""
        return await self._scopes.spawn(self._transfer.hand_over(name))

    async def take_over(self, name: bytes, image: str | None, ring_version: int) -> None:
        """Load what `hand_over` gave, once for each ring version."""
        await self._scopes.spawn(self._transfer.take_over(name, image, ring_version))

    def has_taken(self, name: bytes, ring_version: int) -> bool:
        return self._transfer.has_taken(name, ring_version)

    async def drop(self, name: bytes) -> None:
        """Remove the local copy of a scope that its new owner has taken."""
        await self._scopes.spawn(self._transfer.drop(name))

    def _purge_overdue_s(self, now: float) -> float:
        first = None if self._is_closed else next(self._store.scan(tables.PURGES), None)
        return max(0.0, now - tables.TIME.unpack_from(first[0], 1)[0]) if first else 0.0

    def _stop_for_rebuild(self, damage: Exception) -> None:
        # A scan in a worker thread can be the one to find it.
        with contextlib.suppress(OSError):
            self._volume.disk.replace_file(self._volume.damage_mark, b"")
        self._loop.call_soon_threadsafe(self._writer.stop, damage)
