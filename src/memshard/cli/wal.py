"""Inspect, verify or replay one shard's log. No command changes its source or needs the master key.

memshard wal inspect --directory DIR
memshard wal verify --directory DIR --bucket BUCKET
memshard wal replay --bucket BUCKET --shard NAME --into NEW_DIR --until-time 2026-05-01T12:00Z
"""

import argparse
import asyncio
import math
from collections import Counter
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from pathlib import Path

from tqdm import tqdm

from memshard.client.integrations.times import instant
from memshard.common import settings
from memshard.common.bucket import Bucket, BucketSettings
from memshard.common.disk import Disk
from memshard.protos.errors import InvalidArgumentError
from memshard.shard.storage.history import History
from memshard.shard.storage.log import first_sequence, read_log, segments
from memshard.shard.storage.log_format import KIND_NAMES, Group
from memshard.shard.storage.restore import RestorePoint, restore
from memshard.shard.storage.verify import Findings, verify_backups, verify_log
from memshard.shard.storage.volume import Volume


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    inspect = actions.add_parser("inspect", help="list the log of a directory, or else the bucket")
    inspect.add_argument("--from-sequence", type=int, default=0, help="skip earlier groups")
    inspect.add_argument("--entries", action="store_true", help="list each group's entries too")
    verify = actions.add_parser("verify", help="locate all damage; exit with 1 if there is any")
    replay = actions.add_parser("replay", help="rebuild the shard into a new directory")
    replay.add_argument("--into", type=Path, required=True, help="a new or empty directory")
    replay.add_argument("--until-sequence", type=int, default=math.inf, help="the last to apply")
    replay.add_argument(
        "--until-time", type=_iso_time, default=math.inf, help="ISO 8601; UTC without an offset"
    )
    replay.add_argument(
        "--stop-at-damage",
        action="store_true",
        help="restore what precedes a gap; items forgotten after the gap may come back",
    )
    for command, action in ((inspect, _inspect), (verify, _verify), (replay, _replay)):
        command.add_argument("--directory", type=Path, help="a shard's directory, with shard.json")
        command.add_argument("--shard", help="the shard's name, when no directory is given")
        settings.add_flags(command, BucketSettings, "bucket")
        command.set_defaults(action=action)


def run(args: argparse.Namespace) -> int:
    if args.directory:
        found = Volume(args.directory, Disk()).require_identity().shard
        if args.shard not in (None, found):
            raise InvalidArgumentError(f"{args.directory} holds {found}, not {args.shard}")
        args.shard = found
    elif not args.shard:
        raise InvalidArgumentError("give --directory, or --bucket and --shard")
    status: int = asyncio.run(args.action(args))
    return status


async def _inspect(args: argparse.Namespace) -> int:
    print(f"{'sequence':>10} {'epoch':>5} {'time':<29} {'bytes':>9} entries")
    async for group in _groups(args):
        entries = group.entries()
        kinds = Counter(KIND_NAMES[kind] for _, kind, _, _ in entries)
        time = datetime.fromtimestamp(group.time, UTC).isoformat(timespec="milliseconds")
        summary = ", ".join(f"{count} {kind}" for kind, count in kinds.items())
        print(f"{group.sequence:>10} {group.epoch:>5} {time} {len(group.data):>9} {summary}")
        for name, kind, ranges, changes in entries if args.entries else ():
            deletes = sum(value is None for value in changes.values())
            print(
                f"{'':>16} {KIND_NAMES[kind]:<6} {name.hex() or 'shard'}: "
                f"{len(changes) - deletes} put, {deletes} deleted, {len(ranges)} ranges deleted"
            )
    return 0


async def _groups(args: argparse.Namespace) -> AsyncIterator[Group]:
    after = args.from_sequence - 1
    if args.directory:
        folder = Volume(args.directory, Disk()).log
        for oldest in segments(folder)[:1]:
            for group in read_log(folder, max(after, first_sequence(oldest) - 1)):
                yield group
    else:
        history = await _history(args)
        async for groups in history.groups(max(after, await history.first_restorable())):
            for group in groups:
                yield group


async def _verify(args: argparse.Namespace) -> int:
    checked: dict[str, Findings] = {}
    if args.directory:
        checked["directory"] = verify_log(Volume(args.directory, Disk()).log)
    if settings.load(BucketSettings, args).bucket or not args.directory:
        checked["bucket"] = await verify_backups(await _history(args))
    for place, found in checked.items():
        snapshots = f", {found.snapshots} snapshots" if place == "bucket" else ""
        print(f"{place}: {found.groups} groups{snapshots}, {len(found.problems)} problems")
        for line in (*found.problems, *found.notes):
            print(f"  {line}")
    return int(any(found.problems for found in checked.values()))


async def _replay(args: argparse.Namespace) -> int:
    point = RestorePoint(args.until_sequence, args.until_time, args.stop_at_damage)
    with tqdm(desc="replay", unit=" groups") as bar:

        def progress(sequence: int, last: int) -> None:
            bar.total = min(last, point.sequence)
            bar.update(sequence - bar.n)

        report = await restore(
            _bucket(args),
            args.shard,
            args.into,
            directory=args.directory,
            point=point,
            progress=progress,
        )
    print(f"Restored {args.shard} into {args.into}, up to sequence {report.sequence}.")
    if report.snapshot_sequence:
        print(f"Started from the snapshot at sequence {report.snapshot_sequence}.")
    if report.scopes_rolled_forward:
        print(f"{report.scopes_rolled_forward} scopes went on to their last forget or erase.")
    if report.damage:
        print(f"Stopped reading because {report.damage}")
    if report.scopes_without_key:
        print(
            f"{report.scopes_without_key} scopes have no data key: unless erased, they are lost. "
            "The old volume may hold their keys; give it as --directory."
        )
    print("The first shard to start on it takes over the name from the old volume.")
    return int(report.scopes_without_key > 0)


async def _history(args: argparse.Namespace) -> History:
    return await History.read_existing(_bucket(args), args.shard)


def _bucket(args: argparse.Namespace) -> Bucket:
    return Bucket.open(settings.load(BucketSettings, args))


def _iso_time(text: str) -> float:
    return instant(datetime.fromisoformat(text))
