"""Which positions hold a word: flat arrays that load without parsing, plus a tail for new items."""

from bisect import bisect_left
from collections.abc import Collection, Iterable

import msgspec
import numpy as np
from numpy.typing import NDArray

from memshard.shard.recall.lexicon import KEY_BITS

POSITION = np.dtype("<i4")
_KEY = np.dtype("<i8")
# A dict slot, its key, an empty bytearray and the allocator's slack.
_TAIL_KEY_BYTES = 160


class PackedPostings(msgspec.Struct, array_like=True):
    keys: bytes = b""  # sorted
    starts: bytes = bytes(POSITION.itemsize)  # where each key's positions begin, then the end
    positions: bytes = b""


class Postings:
    __slots__ = ("_buckets", "_keys", "_packed", "_shift", "_starts", "_tail", "_tail_bytes")

    def __init__(self, packed: PackedPostings) -> None:
        self._adopt(packed)

    def _adopt(self, packed: PackedPostings) -> None:
        self._packed = packed
        self._keys = memoryview(packed.keys).cast("q")
        self._starts = memoryview(packed.starts).cast("i")
        # Keys are even hashes, so their leading bits narrow a search to one or two cache lines.
        bits = (len(self._keys) >> 3).bit_length()
        self._shift = KEY_BITS - bits
        edges = np.arange((1 << bits) + 1, dtype=_KEY) << self._shift
        self._buckets = np.frombuffer(packed.keys, _KEY).searchsorted(edges).astype(np.int32).data
        self._tail: dict[int, bytearray] = {}
        self._tail_bytes = 0

    @property
    def nbytes(self) -> int:
        lookup = self._buckets.nbytes + self._keys.nbytes + self._starts.nbytes
        flat = lookup + len(self._packed.positions)
        return flat + self._tail_bytes + _TAIL_KEY_BYTES * len(self._tail)

    def add(self, position: int, keys: Collection[int]) -> None:
        """`keys` are distinct, and `position` is above every earlier one."""
        entry = position.to_bytes(POSITION.itemsize, "little")
        tail = self._tail
        for key in keys:
            if key in tail:
                tail[key] += entry
            else:
                tail[key] = bytearray(entry)
        self._tail_bytes += POSITION.itemsize * len(keys)

    def find(self, wanted: Iterable[int]) -> list[bytes]:
        """For each key, the positions that hold it, ascending, as POSITION values."""
        keys, starts, positions, tail = self._keys, self._starts, self._packed.positions, self._tail
        if not positions:
            return [bytes(tail[key]) if key in tail else b"" for key in wanted]
        buckets, shift = self._buckets, self._shift
        results = []
        for key in wanted:
            bucket = key >> shift
            end = buckets[bucket + 1]
            at = bisect_left(keys, key, buckets[bucket], end)
            found = b""
            if at < end and keys[at] == key:
                found = positions[4 * starts[at] : 4 * starts[at + 1]]
            results.append(found + tail[key] if tail and key in tail else found)
        return results

    def merge(self, live: NDArray[np.bool_] | None) -> PackedPostings:
        """Fold the tail into the flat arrays, keeping only `live` positions if that is given."""
        keys = np.frombuffer(self._packed.keys, _KEY)
        starts = np.frombuffer(self._packed.starts, POSITION)
        positions = np.frombuffer(self._packed.positions, POSITION)

        ordered = sorted(self._tail)
        entries = [self._tail[key] for key in ordered]
        tail_keys = np.array(ordered, _KEY)
        tail_counts = np.fromiter(map(len, entries), np.intp, len(entries)) // POSITION.itemsize
        before = starts[keys.searchsorted(tail_keys, side="right")].repeat(tail_counts)
        positions = np.insert(positions, before, np.frombuffer(b"".join(entries), POSITION))

        all_keys = np.union1d(keys, tail_keys)
        counts = np.zeros(len(all_keys), np.intp)
        counts[all_keys.searchsorted(keys)] = np.diff(starts)
        counts[all_keys.searchsorted(tail_keys)] += tail_counts
        if live is not None and len(positions):
            kept = live[positions]
            counts = np.add.reduceat(kept, counts.cumsum() - counts, dtype=np.intp)
            positions, all_keys, counts = positions[kept], all_keys[counts > 0], counts[counts > 0]

        starts = np.append(0, counts.cumsum()).astype(POSITION)
        self._adopt(PackedPostings(all_keys.tobytes(), starts.tobytes(), positions.tobytes()))
        return self._packed
