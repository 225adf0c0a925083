"""Make or rotate the master key. A rotation rewrites one small file in the bucket, and no data.

1. memshard master-key new new.key
2. memshard master-key add new.key --master-key-file old.key --bucket BUCKET
3. Restart each shard with new.key. Until step 4, either key works.
4. memshard master-key retire --master-key-file new.key --bucket BUCKET
"""

import argparse
import asyncio
from pathlib import Path

from memshard.common import settings
from memshard.common.bucket import Bucket, BucketSettings
from memshard.protos.errors import AlreadyExistsError
from memshard.shard.storage import keyring
from memshard.shard.storage.settings import MasterKeySettings


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    new = actions.add_parser("new", help="write a new random key to a file")
    new.add_argument("file", type=Path)
    new.set_defaults(action=_new)
    add = actions.add_parser("add", help="let the key in a file open the cluster too")
    add.add_argument("file", type=Path)
    retire = actions.add_parser("retire", help="refuse every key but the one given")
    for command, action in ((add, _add), (retire, _retire)):
        settings.add_flags(command, MasterKeySettings, "a key that opens the cluster now")
        settings.add_flags(command, BucketSettings, "bucket")
        command.set_defaults(action=action)


def run(args: argparse.Namespace) -> int:
    print(args.action(args))
    return 0


def _new(args: argparse.Namespace) -> str:
    if args.file.exists():
        raise AlreadyExistsError(f"{args.file} exists, and may be the only copy of a key")
    keyring.ensure_master_key(args.file)
    return f"Wrote key {keyring.fingerprint(_key_in(args.file))} to {args.file}."


def _add(args: argparse.Namespace) -> str:
    new = _key_in(args.file)
    asyncio.run(keyring.add_master_key(*_cluster(args), new))
    return f"Key {keyring.fingerprint(new)} now opens the cluster too."


def _retire(args: argparse.Namespace) -> str:
    retired = asyncio.run(keyring.retire_other_master_keys(*_cluster(args)))
    return f"Retired {', '.join(retired)}." if retired else "No other key opens the cluster."


def _cluster(args: argparse.Namespace) -> tuple[Bucket, bytes]:
    bucket = Bucket.open(settings.load(BucketSettings, args))
    return bucket, keyring.read_master_key(settings.load(MasterKeySettings, args))


def _key_in(file: Path) -> bytes:
    return keyring.read_master_key(MasterKeySettings(master_key_file=file))
