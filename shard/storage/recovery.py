"""Starting a shard. Nothing is changed until format, cluster, master key and claim all fit.

| What the start finds                      | What it does                                    |
|-------------------------------------------|-------------------------------------------------|
| A new directory, a new shard name         | Starts empty                                    |
| The name is claimed by another volume     | Refuses, unless this one was restored from it   |
| The bucket is down                        | Refuses, unless vouched for, whole and no copy  |
| An old copy of the volume                 | Sets it aside, and rebuilds from the bucket     |
| RocksDB is damaged or missing             | Sets it aside, rebuilds from snapshot and log   |
| The log's last group is torn              | Cuts it off and keeps it aside                  |
| The log is damaged elsewhere, or has gaps | Refuses, with file and offset                   |
"""

import contextlib
import logging
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from memshard.common.bucket import Bucket
from memshard.protos.errors import DataLossError, FailedPreconditionError, UnavailableError
from memshard.shard.storage import keyring
from memshard.shard.storage.history import Claim, History
from memshard.shard.storage.key_store import KeyStore
from memshard.shard.storage.log import Log, first_sequence, read_log, segments, start_log
from memshard.shard.storage.log_format import LogDamageError
from memshard.shard.storage.rebuild import gather_keys, load_snapshot, replay
from memshard.shard.storage.settings import StorageSettings
from memshard.shard.storage.store import Store, StoreDamageError
from memshard.shard.storage.volume import Identity, Volume, new_identity

logger = logging.getLogger(__name__)


@dataclass
class Recovered:
    keyring: keyring.Keyring
    keys: KeyStore
    log: Log
    store: Store
    history: History
    epoch: int
    shipped: int
    late_claim: Callable[[], Awaitable[int]] | None = None
    """After a start without the bucket: checks and claims, and returns what has been shipped."""


async def recover(
    volume: Volume,
    shard: str,
    bucket: Bucket,
    settings: StorageSettings,
    cleanup: contextlib.ExitStack,
) -> Recovered:
    """Bring the directory up to date and claim the next epoch. `cleanup` closes what is opened."""
    master_key = keyring.read_master_key(settings)
    volume.lock()
    cleanup.callback(volume.unlock)
    try:
        with contextlib.ExitStack() as opened:
            parts = await _recover(volume, History(bucket, shard), master_key, settings, opened)
            cleanup.push(opened.pop_all())
            return parts
    except UnavailableError as outage:
        if not _can_start_alone(volume, bucket):
            raise
        if not settings.start_without_bucket:
            # A disk that was rolled back looks the same, and would serve what was erased since.
            raise UnavailableError(
                f"{outage}. Only the bucket can tell whether {volume.path} is current. If it was "
                "neither rolled back nor replaced, give --start-without-bucket"
            ) from None
        logger.warning("starting without the bucket: %s", outage)
    return _recover_alone(volume, History(bucket, shard), master_key, settings, cleanup)


async def _recover(
    volume: Volume,
    history: History,
    master_key: bytes,
    settings: StorageSettings,
    cleanup: contextlib.ExitStack,
) -> Recovered:
    identity, bucket, shard = volume.identity(), history.bucket, history.shard
    await history.read_claims()
    await bucket.check()
    if identity is None and not history.claims:
        await keyring.found_cluster(bucket, master_key)
    cluster = await keyring.read_cluster(bucket)
    shipped = await history.last_sequence()
    if identity is None:
        identity = new_identity(cluster, shard)
        if settings.restore_if_empty:
            identity.replaces_epoch, identity.replaces_through = history.epoch, shipped
    volume.check_owner(identity, shard, cluster)
    secret = cluster.secret(master_key)
    is_restored = _check_claim(volume, identity, history)

    volume.save(identity, cluster)
    keys = KeyStore(volume.key_file, volume.disk)
    cleanup.callback(keys.close)
    if not is_restored and _is_old_copy(volume, identity, history, shipped):
        logger.warning("%s is behind its own backup; rebuilding it from the bucket", volume.path)
        volume.set_home(None)
        volume.set_aside(volume.db)
        volume.set_aside(volume.log)
    store = await _open_store(volume, history, keys, settings)
    cleanup.callback(store.close)
    log = _catch_up(volume, store, settings, cleanup)
    if not volume.key_file.stat().st_size:
        await gather_keys(store, keys, history)

    if is_restored:
        # Whatever the old process went on to forget would come back.
        if await history.last_sequence() > identity.replaces_through:
            raise FailedPreconditionError(
                f"shard {shard} has taken writes since {volume.path} was restored. Stop it, "
                "empty this directory, and restore again"
            )
        # It abandons the bucket's log from where its own starts.
        shipped = min(shipped, _last_trimmed(volume))
    await _claim(volume, identity, cluster, history, shipped)
    return Recovered(keyring.Keyring(secret), keys, log, store, history, identity.epoch, shipped)


def _can_start_alone(volume: Volume, bucket: Bucket) -> bool:
    is_whole = volume.db.exists() and volume.key_file.exists() and bool(segments(volume.log))
    return is_whole and not volume.damage_mark.exists() and volume.home() == bucket.location


def _recover_alone(
    volume: Volume,
    history: History,
    master_key: bytes,
    settings: StorageSettings,
    cleanup: contextlib.ExitStack,
) -> Recovered:
    """Go on as the last process would have, had it kept running through the outage."""
    identity, spare = volume.require_identity(), volume.spare_cluster()
    volume.check_owner(identity, history.shard, spare)
    secret = spare.secret(master_key)
    keys = KeyStore(volume.key_file, volume.disk)
    cleanup.callback(keys.close)
    store = Store(volume.db, settings.rocksdb_cache_mb)
    cleanup.callback(store.close)
    log = _catch_up(volume, store, settings, cleanup)
    if identity.unchecked_after is None:
        identity.unchecked_after = log.sequence
        volume.save(identity, spare)

    async def late_claim() -> int:
        await history.read_claims()
        cluster = await keyring.read_cluster(history.bucket)
        shipped = await history.last_sequence()
        volume.check_owner(identity, history.shard, cluster)
        cluster.secret(master_key)
        if _check_claim(volume, identity, history) or _is_behind(identity, history, shipped):
            raise FailedPreconditionError(f"{volume.path} turns out to be behind its own backup")
        await _claim(volume, identity, cluster, history, shipped)
        return shipped

    ring, shipped = keyring.Keyring(secret), _last_trimmed(volume)
    return Recovered(ring, keys, log, store, history, identity.epoch, shipped, late_claim)


def _catch_up(
    volume: Volume, store: Store, settings: StorageSettings, cleanup: contextlib.ExitStack
) -> Log:
    log = Log(volume.log, volume.disk, settings.log_segment_kb * 1024)
    cleanup.callback(log.close)
    if store.sequence > log.sequence:
        raise LogDamageError(log.segment, log.size, f"applied sequence {store.sequence} is missing")
    log.repair()
    replay(store, read_log(volume.log, store.sequence))
    return log


def _last_trimmed(volume: Volume) -> int:
    return first_sequence(segments(volume.log)[0]) - 1


def _check_claim(volume: Volume, identity: Identity, history: History) -> bool:
    """Refuse another volume's shard name. True if this volume was restored to take it over."""
    if not history.claims or history.claims[-1].volume == identity.volume:
        return False
    if history.epoch == identity.replaces_epoch:
        return True
    raise FailedPreconditionError(
        f"shard {identity.shard} was last served, in epoch {history.epoch}, from another volume "
        f"than {volume.path}. Start it on that volume, or restore it into an empty directory "
        "with `memshard wal replay` or --restore-if-empty"
    )


def _is_old_copy(volume: Volume, identity: Identity, history: History, shipped: int) -> bool:
    if not segments(volume.log):
        if volume.db.exists():
            raise DataLossError(
                f"{volume.log} is empty or missing. Restore the shard with `memshard wal replay`"
            )
        return False
    with contextlib.closing(Log(volume.log, volume.disk, 0)) as log:
        return _is_behind(identity, history, shipped) or log.sequence < shipped


def _is_behind(identity: Identity, history: History, shipped: int) -> bool:
    has_diverged = identity.unchecked_after is not None and identity.unchecked_after < shipped
    return has_diverged or identity.epoch < history.epoch


async def _open_store(
    volume: Volume, history: History, keys: KeyStore, settings: StorageSettings
) -> Store:
    if volume.db.exists() and not volume.damage_mark.exists():
        try:
            return Store(volume.db, settings.rocksdb_cache_mb)
        except StoreDamageError as error:
            logger.warning("rebuilding from snapshot and log: %s", error)
    await _rebuild(volume, history, keys, settings)
    return Store(volume.db, settings.rocksdb_cache_mb)


async def _rebuild(
    volume: Volume, history: History, keys: KeyStore, settings: StorageSettings
) -> None:
    """The new RocksDB takes its place last, so a crash on the way only repeats the work."""
    local = segments(volume.log)
    snapshots = await history.snapshots()
    store = await load_snapshot(history, snapshots, volume.scratch, settings.rocksdb_cache_mb)
    with contextlib.closing(store):
        if not local or first_sequence(local[0]) > store.sequence + 1:
            async for groups in history.groups(store.sequence):
                replay(store, groups)
        if not local:
            # An old volume may hold keys that have since been destroyed.
            keys.destroy_all()
            await gather_keys(store, keys, history)
            start_log(volume.log, store.sequence, volume.disk)
        await store.flush()
    volume.set_aside(volume.db)
    volume.disk.remove(volume.damage_mark)
    volume.disk.rename(volume.scratch, volume.db)
    volume.disk.sync_directory(volume.path)


async def _claim(
    volume: Volume, identity: Identity, cluster: keyring.ClusterFile, history: History, shipped: int
) -> None:
    identity.epoch, identity.unchecked_after = history.epoch + 1, None
    volume.save(identity, cluster)
    claim = Claim(identity.epoch, identity.volume, shipped, secrets.token_hex(8))
    path, data = history.claim_path(claim.epoch), claim.encode()
    if not await history.bucket.create(path, data) and await history.bucket.get(path) != data:
        raise FailedPreconditionError(f"another process has just claimed shard {history.shard}")
    history.claims.append(claim)
