"""Which shard owns a scope. Versions of the ring are immutable objects in the bucket.

Placement is part of the stored format: shard names, the hash and the count of virtual nodes never
change. A resize takes two versions, one to start it and one to end it.
"""

import asyncio
import functools
import hashlib
import itertools
from collections import Counter
from dataclasses import dataclass

import msgspec
from uhashring import HashRing

from memshard.common.background import Poller
from memshard.common.bucket import Bucket
from memshard.protos.errors import (
    DataLossError,
    FailedPreconditionError,
    InvalidArgumentError,
    UnavailableError,
)
from memshard.protos.scopes import ring_point

MOST_SHARDS = 256

_VNODES = 1024
_POSITIONS = 2**64
_FORMAT = 1
_FOLDER = "ring/versions"
_POLL_S = 1.0
_REMEMBERED_KEYS = 16_384


class WrongShardError(UnavailableError):
    """The shard does not own the scope in its version of the ring. One of the two is behind."""

    reason = "WRONG_SHARD"


def shard_name(number: int) -> str:
    return f"shard-{number}"


def shard_names(size: int) -> list[str]:
    return [shard_name(number) for number in range(size)]


def check_size(size: int) -> None:
    if not 1 <= size <= MOST_SHARDS:
        raise InvalidArgumentError(f"a cluster has 1 to {MOST_SHARDS} shards, not {size}")


class Placement:
    """The ring of the first `size` shards."""

    def __init__(self, size: int) -> None:
        self._ring = HashRing(shard_names(size), vnodes=_VNODES, hash_fn=_position)
        self.owner_of_key = functools.lru_cache(_REMEMBERED_KEYS)(self._owner_of_key)

    def owner(self, point: bytes) -> str | None:
        name: str | None = self._ring.get_node(point)
        return name

    def _owner_of_key(self, key: bytes) -> str | None:
        return self.owner(ring_point(key))

    @functools.cached_property
    def shares(self) -> dict[str, float]:
        points = self._ring.get_points()
        lengths: Counter[str] = Counter()
        for (start, _), (end, name) in itertools.pairwise(points[-1:] + points):
            lengths[name] += (end - start) % _POSITIONS
        return {name: length / _POSITIONS for name, length in lengths.items()}


@dataclass(frozen=True)
class Ring:
    version: int
    size: int
    previous_size: int = 0
    """Set while scopes move from a ring of that size to this one."""
    format: int = _FORMAT

    @functools.cached_property
    def placement(self) -> Placement:
        return _placement(self.size)

    @functools.cached_property
    def previous_placement(self) -> Placement:
        return _placement(self.previous_size)

    @property
    def members(self) -> list[str]:
        """Every shard that may hold data."""
        return shard_names(max(self.size, self.previous_size))

    @property
    def givers(self) -> list[str]:
        if self.previous_size > self.size:
            return self.members[self.size :]
        return self.members[: self.previous_size]

    @property
    def takers(self) -> list[str]:
        givers = self.givers
        return [name for name in self.members if name not in givers]


class Rings:
    """Keeps the latest version seen. Version 0, with no shards, stands for none yet."""

    def __init__(self, bucket: Bucket) -> None:
        self._bucket = bucket
        self._changed = asyncio.Event()
        self.current = Ring(0, 0)
        self.poller = Poller("the ring", self._read_newer, _POLL_S)

    async def load(self) -> None:
        if paths := await self._bucket.list(_FOLDER):
            await self._read(int(paths[-1].rpartition("/")[2]))

    async def after(self, ring: Ring) -> Ring:
        """Wait for a version later than this one."""
        while self.current.version <= ring.version:
            await self._changed.wait()
        return self.current

    async def start_cluster(self, size: int) -> None:
        """Changes nothing if the bucket already has a ring."""
        check_size(size)
        if not self.current.version:
            await self._propose(Ring(1, size))

    async def start_resize(self, size: int) -> None:
        check_size(size)
        await self._read_newer()
        ring = self.current
        if ring.size != size and not ring.previous_size:
            await self._propose(Ring(ring.version + 1, size, ring.size))
        if self.current.size != size:
            raise FailedPreconditionError(
                f"a resize to {self.current.size} shards is under way; wait for it to end"
            )

    async def end_resize(self, ring: Ring) -> None:
        await self._propose(Ring(ring.version + 1, ring.size))

    async def _propose(self, ring: Ring) -> None:
        await self._bucket.create(_path(ring.version), msgspec.json.encode(ring))
        await self._read_newer()

    async def _read_newer(self) -> None:
        while await self._read(self.current.version + 1):
            pass

    async def _read(self, version: int) -> bool:
        if (data := await self._bucket.get(_path(version))) is None:
            return False
        try:
            ring = msgspec.json.decode(data, type=Ring)
        except msgspec.DecodeError as error:
            raise DataLossError(f"{_path(version)} in the bucket is damaged: {error}") from None
        if ring.format != _FORMAT:
            raise FailedPreconditionError(f"{_path(version)} was written by a later memshard")
        await asyncio.to_thread(lambda: (ring.placement, ring.previous_placement))
        if ring.version > self.current.version:
            self.current = ring
            self._changed.set()
            self._changed.clear()
        return True


@functools.lru_cache(3)
def _placement(size: int) -> Placement:
    return Placement(size)


def _position(item: bytes | str) -> int:
    """A scope's point is a hash already. A virtual node's label, "shard-0-17", is not."""
    if isinstance(item, str):
        item = hashlib.blake2b(item.encode(), digest_size=16).digest()
    return int.from_bytes(item[:8])


def _path(version: int) -> str:
    return f"{_FOLDER}/{version:010}"
