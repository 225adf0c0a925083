"""Finding all damage in a shard's log and backups, not only the first. Changes nothing."""

import contextlib
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from memshard.common.background import for_each
from memshard.protos.errors import DataLossError
from memshard.shard.storage import images, tables
from memshard.shard.storage.history import History
from memshard.shard.storage.key_backup import bundled_keys
from memshard.shard.storage.log import first_sequence, segments
from memshard.shard.storage.log_format import LogDamageError, decode_groups
from memshard.shard.storage.rebuild import load_snapshot, replay
from memshard.shard.storage.settings import StorageSettings
from memshard.shard.storage.store import Row


@dataclass
class Findings:
    groups: int = 0
    snapshots: int = 0
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def verify_log(folder: Path) -> Findings:
    found, files = Findings(), segments(folder)
    if not files:
        found.problems.append(f"{folder} holds no log")
    expected = None
    for segment in files:
        first = first_sequence(segment)
        if expected not in (None, first):
            found.problems.append(f"the log has a gap: sequence {expected} is not before {segment}")
        expected = first
        try:
            for group in decode_groups(segment.read_bytes(), segment, first):
                found.groups, expected = found.groups + 1, group.sequence + 1
        except LogDamageError as damage:
            expected = None
            if damage.at_tail and segment == files[-1]:
                found.notes.append(f"{segment} ends in a torn write at offset {damage.offset}")
            else:
                found.problems.append(str(damage))
    return found


async def verify_backups(history: History) -> Findings:
    found, snapshots = Findings(), await history.snapshots()
    checked: set[str] = set()
    for snapshot in snapshots:
        found.snapshots += 1
        try:
            for digest in set((await history.manifest(snapshot)).files.values()) - checked:
                await history.snapshot_file(digest)
                checked.add(digest)
        except DataLossError as damage:
            found.problems.append(f"{snapshot.path}: {damage}")

    reached = await history.first_restorable()
    for shipment in await history.shipments():
        last = min(shipment.last, history.end_of(shipment.epoch))
        if shipment.first > last:
            continue
        if shipment.first > reached + 1:
            found.problems.append(_missing(reached, shipment.first - 1))
        reached = max(reached, last)
        try:
            data = await history.fetch(shipment.path)
            count = sum(1 for _ in decode_groups(data, shipment.path, shipment.first))
            found.groups += count
            if shipment.first + count <= shipment.last:
                raise LogDamageError(shipment.path, len(data), "it ends early")
        except DataLossError as damage:
            found.problems.append(str(damage))
    if reached < (last := await history.last_sequence()):
        found.problems.append(_missing(reached, last))
    if not found.problems:
        found.problems += await _missing_objects(history)
    return found


async def _missing_objects(history: History) -> list[str]:
    """Only the log's outcome says which keys, images and packs a restore would need."""
    bucket, bundled = history.bucket, await bundled_keys(history)
    problems = []

    async def check(path: str) -> None:
        if path not in bundled and await bucket.get(path) is None:
            problems.append(f"{path} is missing from the bucket")

    async def check_scope(row: Row) -> None:
        name, head = row[0][1:], tables.decode_head(row[1])
        assert head is not None
        await check(tables.key_path(name, head.generation))
        packs = tables.ROWS + name + head.generation + tables.PACK_SPACE
        keys = [key for key, _ in store.scan(packs)]
        try:
            if head.idle_image is not None:
                image = await images.read_manifest(bucket, name, head.idle_image)
                async for rows in images.read_rows(bucket, head.idle_image, image):
                    keys += [key for key, _ in rows if key.startswith(packs)]
        except DataLossError as damage:
            problems.append(str(damage))
        for key in keys:
            await check(tables.pack_path(name, head.generation, key[len(packs) :].decode()))

    with tempfile.TemporaryDirectory(prefix="memshard-verify-") as scratch:
        snapshots, cache_mb = await history.snapshots(), StorageSettings.rocksdb_cache_mb
        store = await load_snapshot(history, snapshots, Path(scratch, "db"), cache_mb)
        with contextlib.closing(store):
            async for groups in history.groups(store.sequence):
                replay(store, groups)
            for page in store.pages(tables.HEADS):
                await for_each(check_scope, page)
    return sorted(problems)


def _missing(after: int, through: int) -> str:
    return f"the log in the bucket has a gap: sequences {after + 1} to {through} are missing"
