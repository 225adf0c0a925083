"""Continuous backup: ship the log, upload snapshots, prune what no restore can need.

A data key reaches the bucket before anything that it seals. Nothing is deleted from the bucket
without a fresh look at the claim.
"""

import asyncio
import shutil
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

from memshard.common.background import for_each
from memshard.common.settings import DAY_S, HOUR_S, Clock
from memshard.protos.errors import (
    DataLossError,
    DiskFullError,
    FailedPreconditionError,
    UnavailableError,
)
from memshard.protos.limits import MIB
from memshard.shard.storage import tables
from memshard.shard.storage.history import Manifest, Snapshot, digest_of
from memshard.shard.storage.key_backup import KeyBackup
from memshard.shard.storage.log import LogFollower, removable
from memshard.shard.storage.recovery import Recovered
from memshard.shard.storage.settings import StorageSettings
from memshard.shard.storage.volume import Volume
from memshard.shard.storage.writer import Writer

# Bounds the log that a rebuild must replay, however fast writes come.
_LOG_BYTES_PER_SNAPSHOT = 1024 * MIB


class Backup:
    def __init__(
        self,
        volume: Volume,
        parts: Recovered,
        writer: Writer,
        settings: StorageSettings,
        clock: Clock,
    ) -> None:
        self._volume, self._writer, self._settings, self._clock = volume, writer, settings, clock
        self._store, self._history = parts.store, parts.history
        self._bucket = parts.history.bucket
        self._follower = LogFollower(volume.log)
        self._shipping, self._snapshotting = asyncio.Lock(), asyncio.Lock()
        self._digests: dict[str, str] = {}
        self._bytes_at_snapshot = 0
        self._log_has_gap = False
        self._late_claim = parts.late_claim
        self._joining = asyncio.Lock()
        self._failures, self._outage = 0, ""
        self._has_joined = False
        self.keys = KeyBackup(parts.history, parts.store, parts.keys, self.check_claim)
        self.shipped = parts.shipped
        self.caught_up_at = clock()
        self.snapshot_sequence, self.snapshot_at = 0, clock()

    async def join(self) -> None:
        """Learn what the bucket holds. Comes before any change to it."""
        if not self._has_joined:
            await self._in_turn(self._joining, self._join)

    async def _join(self) -> None:
        if self._has_joined:
            return
        await self._claim_late()
        await self.keys.load()
        if snapshots := await self._history.snapshots():
            self.snapshot_sequence, self.snapshot_at = snapshots[-1].sequence, snapshots[-1].time
        elif self._store.sequence:
            # The first changes' age is unknown, and restarts must not put this off forever.
            self.snapshot_at = 0.0
        self._has_joined = True

    async def _claim_late(self) -> None:
        if self._late_claim is not None:
            try:
                self.shipped = await self._late_claim()
            except (FailedPreconditionError, DataLossError) as misfit:
                self._writer.stop(misfit)
                raise UnavailableError("the shard has stopped") from misfit
            self._writer.epoch, self._late_claim = self._history.epoch, None

    async def _in_turn(self, lock: asyncio.Lock, work: Callable[[], Awaitable[None]]) -> None:
        """Those who waited share a failure, or a silent bucket would cost each its own timeout."""
        known = self._failures
        async with lock:
            if self._failures == known:
                try:
                    return await work()
                except UnavailableError as outage:
                    self._failures, self._outage = self._failures + 1, str(outage)
        # A new error, since the first one's frames hold up to a whole log file.
        raise UnavailableError(self._outage)

    async def check_claim(self) -> None:
        await self.join()
        mine = self._history.claim_path(self._history.epoch)
        if await self._bucket.list(self._history.folder("claims"), after=mine):
            self._writer.stop(
                FailedPreconditionError(f"another process has claimed shard {self._history.shard}")
            )
        if self._writer.failed.done():
            raise UnavailableError("the shard has stopped")

    async def ship(self) -> None:
        """Return once everything that is durable now is in the bucket too."""
        wanted = self._store.sequence
        await self.join()
        if self.shipped >= wanted:
            self.caught_up_at = self._clock()
            return
        await self._in_turn(self._shipping, partial(self._ship_through, wanted))

    async def _ship_through(self, sequence: int) -> None:
        while self.shipped < sequence:
            await self._ship_some()

    async def _ship_some(self) -> None:
        started_at, applied = self._clock(), self._store.sequence
        try:
            groups = await asyncio.to_thread(
                self._follower.read, self.shipped, *self._writer.synced_to
            )
        except DataLossError as damage:
            self._writer.stop(damage)
            raise
        # A group that is synced but not applied has not yet listed its new keys.
        groups = [group for group in groups if group.sequence <= self._store.sequence]
        await self.keys.upload()
        first, last = groups[0].sequence, groups[-1].sequence
        path = self._history.shipment_path(self._history.epoch, last, first)
        await self._bucket.put(path, b"".join(group.data for group in groups))
        # Had another process claimed the name first, it would not count what was just sent.
        await self.check_claim()
        self._log_has_gap |= first > self.shipped + 1
        self.shipped = last
        if last >= applied:
            self.caught_up_at = started_at

    async def trim_log(self) -> None:
        """Delete the local log files that both RocksDB and the bucket hold."""
        # A newer file may be there already, and go again if the disk turns out to be full.
        live, _ = self._writer.synced_to
        files = [file for file in removable(self._volume.log, self.shipped) if file < live]
        if files:
            await self._store.flush()
            for file in files:
                self._volume.disk.remove(file)

    def is_snapshot_due(self) -> bool:
        age_s = self._clock() - self.snapshot_at
        return self._store.sequence > self.snapshot_sequence and (
            self._log_has_gap
            or age_s >= self._settings.snapshot_interval_hours * HOUR_S
            or self._writer.written_bytes - self._bytes_at_snapshot >= _LOG_BYTES_PER_SNAPSHOT
        )

    async def snapshot(self) -> None:
        async with self._snapshotting:
            await self.check_claim()
            self._check_space()
            folder = self._volume.scratch
            await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)
            try:
                sequence = await self._store.checkpoint(folder)
                now, written = self._clock(), self._writer.written_bytes
                ring_version = self._store.number(tables.RING_VERSION)
                await self.ship()
                files = await self._upload_files(folder)
            finally:
                shutil.rmtree(folder, ignore_errors=True)
            path = self._history.snapshot_path(sequence, self._history.epoch, now)
            await self._bucket.put(path, Manifest(ring_version, files).encode())
            self.snapshot_sequence, self.snapshot_at = sequence, now
            self._bytes_at_snapshot, self._log_has_gap = written, False

    def _check_space(self) -> None:
        if self._writer.disk_full:
            raise DiskFullError("no snapshot is taken while the shard's disk is full")

    async def _upload_files(self, folder: Path) -> dict[str, str]:
        stored = set(await self._bucket.list(self._history.folder("files")))
        digests = {}
        for file in sorted(folder.iterdir()):
            # A directory bucket may share the disk, and must not use up its reserve.
            self._check_space()
            # Only table files never change, so only their hashes may be remembered.
            digest = self._digests.get(file.name) if file.suffix == ".sst" else None
            if digest is None or self._history.file_path(digest) not in stored:
                data = await asyncio.to_thread(file.read_bytes)
                digest = await asyncio.to_thread(digest_of, data)
                if self._history.file_path(digest) not in stored:
                    await self._bucket.put(self._history.file_path(digest), data)
            digests[file.name] = digest
        self._digests = digests
        return digests

    async def prune(self) -> None:
        """Keep the last snapshot from before the retention period, and all that follows it."""
        await self.join()
        async with self._snapshotting:
            cutoff = self._clock() - self._settings.backup_keep_days * DAY_S
            snapshots = await self._history.snapshots()
            old = [snapshot for snapshot in snapshots if snapshot.time <= cutoff]
            if old:
                await self.check_claim()
                await self._prune_snapshots(snapshots[snapshots.index(old[-1]) :])
                await self._prune_log(old[-1])
                await self._collect_garbage(old[-1].sequence)

    async def _prune_snapshots(self, kept: list[Snapshot]) -> None:
        history = self._history
        manifests = await for_each(history.manifest, kept)
        needed = {history.file_path(digest) for m in manifests for digest in m.files.values()}
        files = await self._bucket.list(history.folder("files"))
        await self._delete([s.path for s in await history.all_snapshots() if s not in kept])
        await self._delete([path for path in files if path not in needed])

    async def _prune_log(self, oldest: Snapshot) -> None:
        history = self._history
        needless = (
            shipment.path
            for shipment in await history.shipments()
            if min(shipment.last, history.end_of(shipment.epoch))
            < max(shipment.first, oldest.sequence + 1)
        )
        await self._delete(await asyncio.to_thread(lambda: list(needless)))
        await self._delete(
            [stone.path for stone in await history.tombstones() if stone.sequence < oldest.sequence]
        )
        # Last, since these are what marks the abandoned objects as such.
        over = [claim for claim in history.claims if claim.epoch < oldest.epoch]
        await self._delete([history.claim_path(claim.epoch) for claim in over])
        del history.claims[: len(over)]

    async def _collect_garbage(self, oldest_sequence: int) -> None:
        end = tables.GARBAGE + tables.NUMBER.pack(oldest_sequence + 1)
        for page in self._store.pages(tables.GARBAGE):
            records = [record for record, _ in page if record < end]
            if not records:
                return
            for record in records:
                await self._delete(await self._bucket.list(record[len(end) :].decode()))
            await self._writer.add(dict.fromkeys(records))

    async def _delete(self, paths: list[str]) -> None:
        await for_each(self._bucket.delete, paths)
