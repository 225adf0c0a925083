"""Rebuilding a shard into a new directory, up to a sequence or a time. The source is only read.

Going back in time undoes writes, never deletions: a scope that forgot, purged or erased something
after the restore point comes back as it was just after the last of those.
"""

import contextlib
import math
import os
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice, takewhile
from pathlib import Path

from memshard.common.bucket import Bucket
from memshard.common.disk import Disk
from memshard.protos.errors import DataLossError, FailedPreconditionError
from memshard.protos.limits import MIB
from memshard.shard.storage import log_format, tables
from memshard.shard.storage.history import History
from memshard.shard.storage.key_store import KeyReader, KeyStore
from memshard.shard.storage.keyring import ClusterFile, read_cluster
from memshard.shard.storage.log import Log, first_sequence, read_log, segments, start_log
from memshard.shard.storage.log_format import Entry, Group, encode_group
from memshard.shard.storage.rebuild import gather_keys, load_snapshot, replay
from memshard.shard.storage.settings import StorageSettings
from memshard.shard.storage.store import Store
from memshard.shard.storage.volume import Volume, new_identity

_LOCAL_GROUPS_AT_ONCE = 256

Progress = Callable[[int, int], None]
"""Called with the sequence reached, and the last one known."""


@dataclass(frozen=True)
class RestorePoint:
    sequence: float = math.inf
    time: float = math.inf
    stop_at_damage: bool = False
    """Take what comes before a gap. What was forgotten after it, though not erased, may return."""

    def includes(self, sequence: int, time: float) -> bool:
        return sequence <= self.sequence and time <= self.time


@dataclass(frozen=True)
class RestoreReport:
    snapshot_sequence: int
    sequence: int
    scopes_rolled_forward: int
    damage: str | None
    scopes_without_key: int


class _Source:
    """The shard's log: the bucket's copy as far as it goes, then the directory's."""

    def __init__(self, history: History, volume: Volume | None, point: RestorePoint) -> None:
        self.history, self.volume, self._point = history, volume, point
        self.damage: DataLossError | None = None
        self.last = 0

    async def groups(self, after: int) -> AsyncIterator[tuple[list[Group], bool]]:
        """Runs of groups, and whether the bucket has them."""
        try:
            try:
                async for groups in self.history.groups(after):
                    after = groups[-1].sequence
                    self.last = max(self.last, after)
                    yield groups, True
            except DataLossError:
                local = segments(self.volume.log) if self.volume else []
                if not local or first_sequence(local[0]) > after + 1:
                    raise
            if self.volume is not None:
                remaining = read_log(self.volume.log, after)
                while groups := list(islice(remaining, _LOCAL_GROUPS_AT_ONCE)):
                    self.last = max(self.last, groups[-1].sequence)
                    yield groups, False
        except DataLossError as damage:
            if not self._point.stop_at_damage:
                raise
            self.damage = damage


async def restore(
    bucket: Bucket,
    shard: str,
    target: Path,
    *,
    directory: Path | None = None,
    point: RestorePoint = RestorePoint(),
    progress: Progress = lambda sequence, last: None,
) -> RestoreReport:
    """The new directory takes over the shard's name when a shard first starts on it."""
    cluster = await read_cluster(bucket)
    history = await History.read_existing(bucket, shard)
    origin = _check_origin(directory, history, cluster) if directory else None
    if target.exists() and any(target.iterdir()):
        raise FailedPreconditionError(f"{target} is not empty")
    if directory and target.resolve().is_relative_to(directory.resolve()):
        raise FailedPreconditionError(f"{target} is inside the directory that it is restored from")
    volume = Volume(target, Disk())
    volume.lock()
    try:
        source = _Source(history, origin, point)
        report = await _build(volume, source, point, progress)
        identity = new_identity(cluster, shard)
        identity.replaces_epoch, identity.replaces_through = history.epoch, source.last
        # Written last: until then a shard refuses the directory.
        volume.save(identity, cluster)
    except BaseException:
        volume.empty()
        raise
    finally:
        volume.unlock()
    return report


def _check_origin(directory: Path, history: History, cluster: ClusterFile) -> Volume:
    volume = Volume(directory, Disk())
    identity = volume.require_identity()
    volume.check_owner(identity, history.shard, cluster)
    if identity.volume != history.claims[-1].volume or identity.epoch < history.epoch:
        raise FailedPreconditionError(
            f"the shard has run elsewhere since it left {directory}: restore from the bucket alone"
        )
    return volume


async def _build(
    volume: Volume, source: _Source, point: RestorePoint, progress: Progress
) -> RestoreReport:
    history, settings = source.history, StorageSettings()
    snapshots = await history.snapshots()
    # A snapshot's time is cut to the second.
    usable = [s for s in snapshots if point.includes(s.sequence, s.time + 1)]
    if not usable and snapshots and await history.first_restorable():
        oldest = snapshots[0]
        raise FailedPreconditionError(
            f"the backups go back only to sequence {oldest.sequence}, at "
            f"{datetime.fromtimestamp(oldest.time + 1, UTC).isoformat()}"
        )
    source.last = await history.last_sequence()
    with contextlib.ExitStack() as cleanup:
        store = await load_snapshot(history, usable, volume.db, settings.rocksdb_cache_mb)
        cleanup.callback(store.close)
        base = store.sequence
        log: Log | None = None

        def own_log() -> Log:
            """What the bucket lacks goes in the new directory's log, for the shard to ship."""
            nonlocal log
            if log is None:
                start_log(volume.log, store.sequence, volume.disk)
                log = Log(volume.log, volume.disk, settings.log_segment_kb * 1024)
                cleanup.callback(log.close)
            return log

        async for groups, is_shipped in source.groups(base):
            wanted = list(takewhile(lambda g: point.includes(g.sequence, g.time), groups))
            if not is_shipped:
                for group in wanted:
                    own_log().append(group.data)
            replay(store, wanted)
            progress(store.sequence, source.last)
            if len(wanted) < len(groups):
                if not store.sequence:
                    began = datetime.fromtimestamp(groups[0].time, UTC).isoformat()
                    raise FailedPreconditionError(f"the log begins with sequence 1, at {began}")
                break
        reached = store.sequence
        if reached < point.sequence < math.inf and point.time == math.inf and not source.damage:
            raise FailedPreconditionError(f"the log ends at sequence {reached}")
        if snapshots and snapshots[-1].sequence > reached:
            # The log says so too, unless it is damaged.
            newest = await history.manifest(snapshots[-1])
            if newest.ring_version > store.number(tables.RING_VERSION):
                raise _before_move(snapshots[-1].sequence)
        rolled = await _roll_forward(source, store, own_log())
        keyless = await _copy_keys(source, store, volume)
        await store.flush()
    damage = str(source.damage) if source.damage else None
    return RestoreReport(base, reached, rolled, damage, keyless)


async def _roll_forward(source: _Source, store: Store, log: Log) -> int:
    """Log again, as the new history, each scope's entries up to its last deletion."""
    point = store.sequence
    last_deletion: dict[bytes, int] = {}
    async for groups, _ in source.groups(point):
        for group in groups:
            for name, kind, _, _ in group.entries():
                if kind == log_format.MOVE:
                    raise _before_move(group.sequence)
                if kind != log_format.WRITE:
                    last_deletion[name] = group.sequence
    if not last_deletion:
        return 0

    def append(entries: list[Entry], origin: Group) -> None:
        log.append(encode_group(log.sequence + 1, origin.epoch, origin.time, entries))
        store.apply(entries, log.sequence)

    async for groups, _ in source.groups(point):
        entries: list[Entry] = []
        size = 0
        for group in groups:
            entries += [e for e in group.entries() if last_deletion.get(e[0], 0) >= group.sequence]
            size += len(group.data)
            if entries and (size >= MIB or group is groups[-1]):
                append(entries, group)
                entries, size = [], 0
    return len(last_deletion)


async def _copy_keys(source: _Source, store: Store, volume: Volume) -> int:
    with contextlib.ExitStack() as cleanup:
        keys = cleanup.enter_context(contextlib.closing(KeyStore(volume.key_file, volume.disk)))
        reader = None
        if source.volume is not None and source.volume.key_file.exists():
            file = os.open(source.volume.key_file, os.O_RDONLY)
            cleanup.callback(os.close, file)
            reader = KeyReader(file)
        return await gather_keys(store, keys, source.history, reader)


def _before_move(sequence: int) -> FailedPreconditionError:
    return FailedPreconditionError(
        f"the shard took part in a change of the ring as late as sequence {sequence}, "
        "and cannot be restored to before that"
    )
