"""Making RocksDB anew from a snapshot and the log after it."""

import asyncio
import logging
import os
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from memshard.common.background import for_each
from memshard.common.disk import Disk
from memshard.protos.errors import DataLossError
from memshard.protos.limits import MIB
from memshard.shard.storage import tables
from memshard.shard.storage.history import History, Snapshot
from memshard.shard.storage.key_backup import bundled_keys
from memshard.shard.storage.key_store import KeyReader, KeyStore, WrappedKey
from memshard.shard.storage.log_format import Entry, Group
from memshard.shard.storage.store import Store

logger = logging.getLogger(__name__)

_REPLAY_BATCH_BYTES = MIB // 4


def replay(store: Store, groups: Iterable[Group]) -> None:
    entries: list[Entry] = []
    size, sequence = 0, store.sequence
    for group in groups:
        entries += group.entries()
        size, sequence = size + len(group.data), group.sequence
        if size >= _REPLAY_BATCH_BYTES:
            store.apply(entries, sequence)
            entries, size = [], 0
    if sequence > store.sequence:
        store.apply(entries, sequence)


async def load_snapshot(
    history: History, snapshots: Sequence[Snapshot], path: Path, cache_mb: int
) -> Store:
    """The newest of `snapshots` that is whole, or else an empty store."""
    for snapshot in reversed(snapshots):
        try:
            await _download(history, snapshot, path)
            return Store(path, cache_mb)
        except DataLossError as error:
            logger.warning("passing over %s: %s", snapshot.path, error)
    _make_empty(path)
    return Store(path, cache_mb, create=True)


async def gather_keys(
    store: Store, keys: KeyStore, history: History, source: KeyReader | None = None
) -> int:
    """Copy the key of each scope in `store`, and no other: the rest may have been destroyed.

    Returns the number of scopes whose key was not found.
    """
    # Read first: a bundle is deleted only once each of its keys has its own object.
    bundled = await bundled_keys(history)

    async def find(row: tuple[bytes, bytes]) -> WrappedKey | None:
        name, head = row[0][1:], tables.decode_head(row[1])
        assert head is not None
        wrapped = source.get(name, head.generation) if source else None
        path = tables.key_path(name, head.generation)
        wrapped = wrapped or await history.bucket.get(path) or bundled.get(path)
        return WrappedKey(name, head.generation, wrapped) if wrapped else None

    missing = 0
    for page in store.pages(tables.HEADS):
        found = await for_each(find, page)
        keys.add(filter(None, found))
        missing += found.count(None)
    return missing


async def _download(history: History, snapshot: Snapshot, path: Path) -> None:
    _make_empty(path)
    # Not the caller's disk: like the rest of RocksDB's files, these bypass a simulated one.
    disk = Disk()
    for file_name, digest in (await history.manifest(snapshot)).files.items():
        if file_name != os.path.basename(file_name):
            raise DataLossError(f"{snapshot.path} names a file outside its directory")
        data = await history.snapshot_file(digest)
        await asyncio.to_thread(disk.write_file, path / file_name, data)
    disk.sync_directory(path)


def _make_empty(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    path.mkdir(parents=True)
