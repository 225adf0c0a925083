"""Which positions hold a word: flat arrays that load without parsing, plus a tail for new items."""

from bisect import bisect_left
from collections.abc import Iterable

import msgspec
import numpy as np
from numpy.typing import NDArray

POSITION = np.dtype("<i4")
_KEY = np.dtype("<i8")
# A dict slot, its key, an empty bytearray and the allocator's slack.
_TAIL_KEY_BYTES = 160


class PackedPostings(msgspec.Struct, array_like=True):
    keys: bytes = b""  # sorted
    starts: bytes = bytes(POSITION.itemsize)  # where each key's positions begin, then the end
    positions: bytes = b""


class Postings:
    __slots__ = ("_keys", "_packed", "_starts", "_tail", "_tail_bytes")

    def __init__(self, packed: PackedPostings) -> None:
        self._adopt(packed)

    def _adopt(self, packed: PackedPostings) -> None:
        self._packed = packed
        self._keys = memoryview(packed.keys).cast("q")
        self._starts = memoryview(packed.starts).cast("i")
        self._tail: dict[int, bytearray] = {}
        self._tail_bytes = 0

    @property
    def nbytes(self) -> int:
        flat = self._keys.nbytes + self._starts.nbytes + len(self._packed.positions)
        return flat + self._tail_bytes + _TAIL_KEY_BYTES * len(self._tail)

    def add(self, position: int, keys: Iterable[int]) -> None:
        """`keys` are distinct, and `position` is above every earlier one."""
        entry = position.to_bytes(POSITION.itemsize, "little")
        tail = self._tail
        for key in keys:
            if key in tail:
                tail[key] += entry
            else:
                tail[key] = bytearray(entry)
            self._tail_bytes += 4

    def find(self, key: int) -> bytes:
        """The positions that hold `key`, ascending, as POSITION values."""
        keys = self._keys
        at = bisect_left(keys, key)
        found = b""
        if at < len(keys) and keys[at] == key:
            found = self._packed.positions[4 * self._starts[at] : 4 * self._starts[at + 1]]
        recent = self._tail.get(key)
        return found + recent if recent else found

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
