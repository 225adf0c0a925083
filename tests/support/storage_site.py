"""Shards' storage in a temporary directory, and a reader that tries every key on every byte."""

import base64
import contextlib
import json
import shutil
import tempfile
from pathlib import Path

import msgspec
import rocksdict

from memshard.protos.errors import DataLossError
from memshard.protos.scopes import scope_key
from memshard.shard.storage import keyring
from memshard.shard.storage.log_format import decode_groups
from memshard.shard.storage.sealing import Sealer
from memshard.shard.storage.storage import Storage, StorageSettings

MASTER_KEY = base64.b64encode(b"a master key for tests only 0123").decode()
DAY_S = 86_400


class Site:
    """A bucket, a clock that moves when told, and the shards opened on them."""

    def __init__(self, root, bucket, now=1_800_000_000.0):
        self.root, self.bucket, self.now = root, bucket, now
        self._opened = []

    async def open(self, shard="s0", *, directory=None, disk=None, bucket=None, **settings):
        # Nothing ships unless the test says so.
        settings = {"master_key": MASTER_KEY, "log_ship_interval_s": 3600} | settings
        storage = await Storage.open(
            directory or self.root / shard,
            shard,
            bucket or self.bucket,
            StorageSettings(**settings),
            lambda: self.now,
            disk,
        )
        self._opened.append(storage)
        return storage

    async def close(self):
        for storage in self._opened:
            await storage.close()

    async def decryptable(self):
        objects = {path: await self.bucket.get(path) for path in await self.bucket.list("")}
        return decryptable(objects, [file.parent for file in self.root.glob("*/shard.json")])


def name(storage, user, tenant="t"):
    return storage.name_of(scope_key(tenant, "user", user))


async def scope(storage, user):
    rows = storage.scope(name(storage, user))
    await rows.ready()
    return rows


def commit(rows, changes, **options):
    rows.commit(changes, **{"wake_at": None, "flagged": False} | options)
    return rows.unsynced


async def write(storage, user, changes, **options):
    await commit(await scope(storage, user), changes, **options)


async def read(storage, user):
    return dict((await scope(storage, user)).scan(b""))


def files_of(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def flip_byte(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 0xFF
    path.write_bytes(data)


def decryptable(objects, directories, *, with_rocksdb=True):
    """Every value that the master key can open, given these bucket objects and directories."""
    cluster = msgspec.json.decode(objects["cluster.json"], type=keyring.ClusterFile)
    unwrap = keyring.Keyring(cluster.secret(base64.b64decode(MASTER_KEY))).data_keys.open
    sealers = {}
    for owner, wrapped in _wrapped_keys(objects, directories):
        with contextlib.suppress(DataLossError):
            sealers[owner] = Sealer(unwrap(owner, wrapped))
    records = list(_logged_and_archived(objects, directories))
    if with_rocksdb:
        records += _in_rocksdb(objects, directories)
    found = set()
    for place, sealed in records:
        for sealer in sealers.values() if sealed else ():
            with contextlib.suppress(DataLossError):
                found.add(sealer.open(place, sealed))
    return found


def _wrapped_keys(objects, directories):
    for path, data in objects.items():
        if path.startswith("keys/"):
            yield bytes.fromhex(path.removeprefix("keys/").replace("/", "")), data
        elif "/new-keys/" in path:
            for start in range(0, len(data), 92):
                yield data[start : start + 32], data[start + 32 : start + 92]
    for directory in directories:
        slots = (directory / "keys").read_bytes()
        for start in range(0, len(slots), 128):
            if any(slot := slots[start : start + 128]):
                yield slot[:32], slot[32:92]


def _logged_and_archived(objects, directories):
    logs = [(int(path[-20:]), data) for path, data in objects.items() if "/log/" in path]
    for directory in directories:
        for file in (*directory.rglob("*.log"), *directory.rglob("*.torn")):
            if "log" in file.parent.name:
                logs.append((int(file.stem), file.read_bytes()))
    for first, data in logs:
        with contextlib.suppress(DataLossError):
            for group in decode_groups(data, "", first):
                for *_, changes in group.entries():
                    yield from changes.items()
    for path, data in objects.items():
        if "/pack-" in path:
            yield path.encode(), data
        elif "/image-" in path and not path.endswith("manifest"):
            yield from msgspec.msgpack.decode(data)


def _in_rocksdb(objects, directories):
    with tempfile.TemporaryDirectory() as scratch:
        for number, directory in enumerate(directories):
            for db in directory.glob("*db*/CURRENT"):
                copy = Path(scratch, f"{number}-{db.parent.name}")
                shutil.copytree(db.parent, copy)
        for path, data in objects.items():
            if "/snapshots/" in path:
                folder = Path(scratch, path.replace("/", "-"))
                folder.mkdir()
                files = path.partition("/snapshots/")[0] + "/files/"
                for file_name, digest in json.loads(data)["files"].items():
                    (folder / file_name).write_bytes(objects[files + digest])
        for folder in Path(scratch).iterdir():
            db = rocksdict.Rdict(str(folder), rocksdict.Options(raw_mode=True))
            yield from list(db.items())
            db.close()
