"""Storage's background work. A chore that fails is logged and tried again at its next turn."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from memshard.common.settings import HOUR_S
from memshard.protos.errors import DataLossError, MemshardError, UnavailableError
from memshard.protos.limits import MIB
from memshard.shard.storage import receipts, tables
from memshard.shard.storage.keyring import read_cluster
from memshard.shard.storage.scopes import Scopes
from memshard.shard.storage.settings import StorageSettings
from memshard.shard.storage.volume import Volume

logger = logging.getLogger(__name__)

_DISK_INTERVAL_S = 0.5
_CLAIM_INTERVAL_S = 10.0
_CHORE_INTERVAL_S = 30.0
_ARCHIVE_INTERVAL_S = 6 * HOUR_S


@dataclass(frozen=True)
class ArchiveReport:
    examined: int
    archived: int


class Upkeep:
    def __init__(self, scopes: Scopes, volume: Volume, settings: StorageSettings) -> None:
        self._scopes, self._volume, self._settings = scopes, volume, settings
        self._store, self._writer, self._backup = scopes.store, scopes.writer, scopes.backup
        self._failing: set[str] = set()
        self._pruned_at = 0.0
        self._snapshot_interval_s = max(1.0, settings.snapshot_interval_hours * HOUR_S)
        self._has_checked_in = False
        # Soon after a start, so that frequent restarts cannot put it off for ever.
        self._archive_at = scopes.clock() + HOUR_S / 4
        self.free_bytes = 0
        self.purged = self.archived = 0

    @property
    def is_bucket_ok(self) -> bool:
        return self._has_checked_in and not self._failing & {"shipping", "claim check"}

    @property
    def is_shipping_failing(self) -> bool:
        return "shipping" in self._failing

    @property
    def failing_chores(self) -> int:
        return len(self._failing)

    def start(self) -> None:
        chore_s = min(_CHORE_INTERVAL_S, self._snapshot_interval_s)
        chores: dict[str, tuple[float, Callable[[], Awaitable[object]]]] = {
            "disk check": (_DISK_INTERVAL_S, self.check_disk),
            "shipping": (self._settings.log_ship_interval_s, self._backup.ship),
            "key unpacking": (self._settings.log_ship_interval_s, self._backup.keys.unpack_all),
            "first contact": (self._settings.log_ship_interval_s, self.check_in),
            "log trimming": (self._settings.log_ship_interval_s, self._backup.trim_log),
            "claim check": (_CLAIM_INTERVAL_S, self._backup.check_claim),
            "key rotation": (chore_s, self._follow_rotation),
            "snapshot": (chore_s, self._snapshot_if_due),
            "pruning": (chore_s, self._prune_if_due),
            "purge": (chore_s, self.purge_due),
            "archive": (_CHORE_INTERVAL_S, self._archive_if_due),
        }
        for title, (interval_s, chore) in chores.items():
            self._scopes.spawn(self._repeat(title, interval_s, chore))

    async def check_disk(self) -> None:
        self.free_bytes = self._volume.disk.free_bytes(self._volume.path)
        self._writer.disk_full = self.free_bytes <= self._settings.disk_reserve_mb * MIB

    async def check_in(self) -> None:
        """Once after a start: finish what the last process left undone."""
        if not self._has_checked_in:
            await self._backup.ship()
            await self._apply_tombstones()
            await self.destroy_old_keys()
            if self._volume.home() != (location := self._scopes.bucket.location):
                self._volume.set_home(location)
            self._has_checked_in = True

    async def _apply_tombstones(self) -> None:
        """Erase again whatever an old volume or a damaged backup has brought back."""
        for stone in await self._scopes.history.tombstones():
            head = self._store.head(stone.name)
            if head is not None and head.generation == stone.generation:
                await self._scopes.get(stone.name).erase(None)

    async def destroy_old_keys(self) -> None:
        for page in self._store.pages(tables.DOOMED):
            for key, _ in page:
                async with self._scopes.exclusive(key[1:]):
                    await self._scopes.lifecycle.destroy_old_keys(key[1:])

    async def purge_due(self) -> int:
        await self.destroy_old_keys()
        end = tables.timed_key(tables.PURGES, self._scopes.clock(), b"\xff" * tables.NAME_BYTES)
        purged, damage = 0, None
        for page in self._store.pages(tables.PURGES):
            for name in [key[-tables.NAME_BYTES :] for key, _ in page if key <= end]:
                try:
                    done = await self._scopes.lifecycle.purge(self._scopes.get(name))
                except DataLossError as error:
                    # One damaged scope must not keep the others' forgotten data alive.
                    damage, done = error, False
                purged += done
                self.purged += done
            if page[-1][0] > end:
                break
        if damage is not None:
            raise damage
        return purged

    async def archive_idle(self, *, compact: bool) -> ArchiveReport:
        lifecycle = self._scopes.lifecycle
        examined = archived = 0
        for page in self._store.pages(tables.HEADS):
            examined += len(page)
            for key, value in page:
                head = tables.decode_head(value)
                if head and lifecycle.is_idle(key[1:], head) and await lifecycle.archive(key[1:]):
                    archived += 1
                    self.archived += 1
            await asyncio.sleep(0)
        if archived and compact:
            await self._expire_receipts()
            await self._writer.roll()
            await self._backup.ship()
            await self._backup.trim_log()
            await self._store.compact()
        return ArchiveReport(examined, archived)

    async def _archive_if_due(self) -> None:
        if self._scopes.clock() >= self._archive_at:
            # RocksDB reclaims the space in its own time, without rewriting every hot scope.
            await self.archive_idle(compact=False)
            self._archive_at = self._scopes.clock() + _ARCHIVE_INTERVAL_S

    async def _follow_rotation(self) -> None:
        """A retired master key must stop opening the volume too."""
        cluster, spare = await read_cluster(self._scopes.bucket), self._volume.spare_cluster()
        if cluster != spare and cluster.cluster_id == spare.cluster_id:
            await asyncio.to_thread(self._volume.keep_spare, cluster)

    async def _snapshot_if_due(self) -> None:
        if self._backup.is_snapshot_due():
            await self._backup.snapshot()

    async def _prune_if_due(self) -> None:
        if self._scopes.clock() >= self._pruned_at + min(HOUR_S, self._snapshot_interval_s):
            await self._expire_receipts()
            await self._backup.prune()
            self._pruned_at = self._scopes.clock()

    async def _expire_receipts(self) -> None:
        start, end = receipts.expired(self._scopes.clock())
        oldest = next(self._store.scan(tables.RECEIPTS), None)
        if oldest is not None and oldest[0] < end:
            await self._writer.add({}, ranges=[(start, end)])

    async def _repeat(
        self, title: str, interval_s: float, chore: Callable[[], Awaitable[object]]
    ) -> None:
        while True:
            await asyncio.sleep(interval_s)
            if self._writer.failed.done():
                return
            try:
                await chore()
            except Exception as error:
                if title not in self._failing:
                    # Storage's own errors name files and hashes, never a user's text.
                    is_ours = isinstance(error, MemshardError | OSError)
                    level = (
                        logging.WARNING if isinstance(error, UnavailableError) else logging.ERROR
                    )
                    logger.log(level, "%s failed: %s", title, error if is_ours else type(error))
                self._failing.add(title)
            else:
                if title in self._failing:
                    logger.info("%s works again", title)
                self._failing.discard(title)
