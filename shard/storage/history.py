"""A shard's history in the bucket: claims, shipped log, snapshots and tombstones. Reads only.

Each start of a shard claims the next epoch, and says after which sequence its log takes over.
Whatever an earlier epoch shipped past that point was abandoned, and is never read.
"""

import asyncio
import hashlib
from collections.abc import AsyncIterator
from itertools import islice
from typing import NamedTuple

from memshard.common.background import for_each
from memshard.common.bucket import Bucket
from memshard.protos.errors import DataLossError, FailedPreconditionError
from memshard.shard.storage import documents
from memshard.shard.storage.log_format import Group, decode_groups

# Each can be as large as a log file.
_SHIPMENTS_AT_ONCE = 8
_NO_END = 2**63


class Claim(documents.Document):
    epoch: int
    volume: str
    after_sequence: int
    token: str
    """Tells a retried create of this claim from another process's."""


class Manifest(documents.Document):
    ring_version: int
    files: dict[str, str]
    """RocksDB's file names, and the hash under which each is stored."""


class Snapshot(NamedTuple):
    sequence: int
    epoch: int
    time: int
    path: str


class Shipment(NamedTuple):
    epoch: int
    last: int
    first: int
    path: str


class Tombstone(NamedTuple):
    sequence: int
    name: bytes
    generation: bytes
    path: str


class History:
    def __init__(self, bucket: Bucket, shard: str) -> None:
        self.bucket = bucket
        self.shard = shard
        self.claims: list[Claim] = []
        self._root = f"shards/{shard}"

    @classmethod
    async def read(cls, bucket: Bucket, shard: str) -> "History":
        history = cls(bucket, shard)
        await history.read_claims()
        return history

    @classmethod
    async def read_existing(cls, bucket: Bucket, shard: str) -> "History":
        history = await cls.read(bucket, shard)
        if not history.claims:
            raise FailedPreconditionError(f"the bucket knows no shard named {shard}")
        return history

    @property
    def epoch(self) -> int:
        return self.claims[-1].epoch if self.claims else 0

    async def read_claims(self) -> None:
        paths = await self.bucket.list(self.folder("claims"))
        found = zip(paths, await for_each(self.fetch, paths), strict=True)
        self.claims = [documents.decode(Claim, data, path) for path, data in found]

    def folder(self, kind: str) -> str:
        return f"{self._root}/{kind}"

    def claim_path(self, epoch: int) -> str:
        return f"{self._root}/claims/{epoch:010}"

    def shipment_path(self, epoch: int, last: int, first: int) -> str:
        return f"{self._root}/log/{epoch:010}-{last:020}-{first:020}"

    def snapshot_path(self, sequence: int, epoch: int, time: float) -> str:
        return f"{self._root}/snapshots/{sequence:020}-{epoch:010}-{int(time):012}"

    def file_path(self, digest: str) -> str:
        return f"{self._root}/files/{digest}"

    def tombstone_path(self, sequence: int, name: bytes, generation: bytes) -> str:
        return f"{self._root}/tombstones/{sequence:020}-{name.hex()}-{generation.hex()}"

    async def fetch(self, path: str) -> bytes:
        return await fetch(self.bucket, path)

    def end_of(self, epoch: int) -> int:
        """The last sequence of an epoch that still counts."""
        return min((c.after_sequence for c in self.claims if c.epoch > epoch), default=_NO_END)

    async def all_snapshots(self) -> list[Snapshot]:
        paths = await self.bucket.list(self.folder("snapshots"))
        return [Snapshot(*_numbers(path), path) for path in paths]

    async def snapshots(self) -> list[Snapshot]:
        """Oldest first, without the abandoned."""
        return [s for s in await self.all_snapshots() if s.sequence <= self.end_of(s.epoch)]

    async def manifest(self, snapshot: Snapshot) -> Manifest:
        return documents.decode(Manifest, await self.fetch(snapshot.path), snapshot.path)

    async def snapshot_file(self, digest: str) -> bytes:
        data = await self.fetch(self.file_path(digest))
        if await asyncio.to_thread(digest_of, data) != digest:
            raise DataLossError(f"{self.file_path(digest)} in the bucket is damaged")
        return data

    async def shipments(self, *, epoch: int = 0, after: int = -1) -> list[Shipment]:
        """From the first of `epoch` that ends past `after`, with those of all later epochs."""
        start = self.shipment_path(epoch, after + 1, 0)
        paths = await self.bucket.list(self.folder("log"), after=start)
        # A busy week leaves 300,000 of them.
        return await asyncio.to_thread(lambda: [Shipment(*_numbers(path), path) for path in paths])

    async def tombstones(self) -> list[Tombstone]:
        found = []
        for path in await self.bucket.list(self.folder("tombstones")):
            sequence, name, generation = _parts(path)
            found.append(
                Tombstone(int(sequence), bytes.fromhex(name), bytes.fromhex(generation), path)
            )
        return found

    async def first_restorable(self) -> int:
        """The sequence after which the log should be whole: 0 until it has been pruned."""
        snapshots, shipments = await self.snapshots(), await self.shipments()
        is_pruned = snapshots and not (shipments and shipments[0].first == 1)
        return snapshots[0].sequence if is_pruned else 0

    async def last_sequence(self) -> int:
        """How far the bucket is known to reach."""
        if not self.claims:
            return 0
        known = max([self.claims[-1].after_sequence, *(s.sequence for s in await self.snapshots())])
        newer = await self.shipments(epoch=self.epoch, after=known)
        return max([known, *(shipment.last for shipment in newer)])

    async def groups(self, after: int) -> AsyncIterator[list[Group]]:
        """The shipped log past `after`, an object at a time. A gap is an error."""
        last = await self.last_sequence()
        wanted = (
            shipment
            for shipment in await self.shipments()
            if max(shipment.first, after + 1) <= min(shipment.last, self.end_of(shipment.epoch))
        )
        while some := list(islice(wanted, _SHIPMENTS_AT_ONCE)):
            fetched = await for_each(self.bucket.get, [shipment.path for shipment in some])
            for shipment, data in zip(some, fetched, strict=True):
                if shipment.first > after + 1 or data is None:
                    raise _gap(after)
                end = self.end_of(shipment.epoch)
                groups = decode_groups(data, shipment.path, shipment.first)
                if fresh := [group for group in groups if after < group.sequence <= end]:
                    after = fresh[-1].sequence
                    yield fresh
        if after < last:
            raise _gap(after)


async def fetch(bucket: Bucket, path: str) -> bytes:
    """An object that must be there."""
    data = await bucket.get(path)
    if data is None:
        raise DataLossError(f"{path} is missing from the bucket")
    return data


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _gap(after: int) -> DataLossError:
    return DataLossError(f"the log in the bucket has a gap: sequence {after + 1} is missing")


def _parts(path: str) -> list[str]:
    return path.rpartition("/")[2].split("-")


def _numbers(path: str) -> tuple[int, int, int]:
    first, second, third = map(int, _parts(path))
    return first, second, third
