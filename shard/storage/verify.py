"""Finding all damage in a shard's log and backups, not only the first. Changes nothing."""

from dataclasses import dataclass, field
from pathlib import Path

from memshard.protos.errors import DataLossError
from memshard.shard.storage.history import History
from memshard.shard.storage.log import first_sequence, segments
from memshard.shard.storage.log_format import LogDamageError, decode_groups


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
    return found


def _missing(after: int, through: int) -> str:
    return f"the log in the bucket has a gap: sequences {after + 1} to {through} are missing"
