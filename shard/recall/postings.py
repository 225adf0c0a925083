"""Which positions hold a word: a hash table from its key to a run of positions.

A run grows in place while it has spare cells, then moves to the end with twice the room.
"""

import secrets

import msgspec
import numpy as np

from memshard.shard.recall.compiled import Floats, Ints, LongRows, Longs, compiled, inner
from memshard.shard.recall.vectors import grown

# A slot is a key, then its run: the start above these bits, and the length in them.
_LENGTH_BITS = 32
_LENGTH = (1 << _LENGTH_BITS) - 1
_SPARE = -1
# The last row of the table is no slot. It holds the multiplier and how much is in use.
_HEAD = -1
# Unknown outside this process, so that nobody can choose words that share a slot.
_MULTIPLIER = secrets.randbits(62) | 1
_DONE, _NEEDS_SLOTS, _NEEDS_CELLS = range(3)


class PackedPostings(msgspec.Struct, array_like=True):
    keys: bytes = b""  # sorted
    lengths: bytes = b""
    positions: bytes = b""


class Postings:
    __slots__ = ("cells", "slots")

    def __init__(self, packed: PackedPostings) -> None:
        self._adopt(
            np.frombuffer(packed.keys, "<i8").copy(),
            np.frombuffer(packed.lengths, "<i4").copy(),
            np.frombuffer(packed.positions, "<i4"),
        )

    def _adopt(self, keys: Longs, lengths: Ints, positions: Ints) -> None:
        self.cells: Ints = grown(positions, len(positions) * 5 // 4 + 16)
        self.slots = _table_of(keys, lengths, _MULTIPLIER, 16 << (len(keys) // 10).bit_length())

    @property
    def nbytes(self) -> int:
        return self.slots.nbytes + self.cells.nbytes

    def add(self, position: int, keys: Longs) -> None:
        """`position` is above every earlier one."""
        while lack := _append(self.slots, self.cells, position, keys):
            if lack == _NEEDS_SLOTS:
                self.slots = _doubled(self.slots)
            else:
                self.cells = grown(self.cells, len(self.cells) * 3 // 2)

    def pack(self, brevity: Floats) -> PackedPostings:
        """Drops the positions whose `brevity` is zero, here too."""
        in_use = self.slots[:_HEAD].take(self.slots[:_HEAD, 1].nonzero()[0], axis=0)
        ordered = in_use.take(in_use[:, 0].argsort(), axis=0)
        keys, lengths, positions = _gather(ordered, self.cells, brevity)
        self._adopt(keys, lengths, positions)
        return PackedPostings(keys.tobytes(), lengths.tobytes(), positions.tobytes())


@inner
def run_of(slots: LongRows, key: int) -> tuple[int, int]:
    """Where the key's positions start and end in `cells`."""
    return _bounds(slots[_slot_of(slots, key), 1])


@inner
def _bounds(run: int) -> tuple[int, int]:
    start = run >> _LENGTH_BITS
    return start, start + (run & _LENGTH)


@inner
def _slot_of(slots: LongRows, key: int) -> int:
    """The slot that has the key, or the empty one where it belongs."""
    mask = len(slots) - 2
    slot: int = key * slots[_HEAD, 0] >> 32 & mask
    while slots[slot, 1] and slots[slot, 0] != key:
        slot = slot + 1 & mask
    return slot


@inner
def _put(slots: LongRows, key: int, run: int) -> None:
    slot = _slot_of(slots, key)
    slots[slot, 0], slots[slot, 1] = key, run


@compiled
def _table_of(keys: Longs, lengths: Ints, multiplier: int, size: int) -> LongRows:
    slots = np.zeros((size + 1, 2), np.int64)
    slots[_HEAD, 0] = multiplier
    start = 0
    for at in range(len(keys)):
        _put(slots, keys[at], start << _LENGTH_BITS | lengths[at])
        start += lengths[at]
    slots[_HEAD, 1] = start << _LENGTH_BITS | len(keys)
    return slots


@compiled
def _doubled(slots: LongRows) -> LongRows:
    larger = np.zeros((2 * len(slots) - 1, 2), np.int64)
    larger[_HEAD, 0], larger[_HEAD, 1] = slots[_HEAD, 0], slots[_HEAD, 1]
    for slot in range(len(slots) - 1):
        if slots[slot, 1]:
            _put(larger, slots[slot, 0], slots[slot, 1])
    return larger


@compiled
def _append(slots: LongRows, cells: Ints, position: int, keys: Longs) -> int:
    """Stops where room runs out. A repeat skips the keys that were done."""
    for key in keys:
        start, end = run_of(slots, key)
        if end and cells[end - 1] == position:
            continue
        length = end - start
        if not length or cells[end] != _SPARE:
            free, words = slots[_HEAD, 1] >> _LENGTH_BITS, slots[_HEAD, 1] & _LENGTH
            room = 2 * length + 1
            if not length and 4 * words >= 3 * len(slots):
                return _NEEDS_SLOTS
            if free + room >= len(cells):
                return _NEEDS_CELLS
            for at in range(room):
                cells[free + at] = cells[start + at] if at < length else _SPARE
            start = free
            slots[_HEAD, 1] += (room << _LENGTH_BITS) + (length == 0)
        cells[start + length] = position
        _put(slots, key, start << _LENGTH_BITS | length + 1)
    return _DONE


@compiled
def _gather(ordered: LongRows, cells: Ints, brevity: Floats) -> tuple[Longs, Ints, Ints]:
    keys, lengths = np.empty(len(ordered), np.int64), np.empty(len(ordered), np.int32)
    positions = np.empty(len(cells), np.int32)
    words = total = 0
    for slot in range(len(ordered)):
        start, end = _bounds(ordered[slot, 1])
        before = total
        for at in range(start, end):
            if brevity[cells[at]]:
                positions[total] = cells[at]
                total += 1
        if total > before:
            keys[words], lengths[words] = ordered[slot, 0], total - before
            words += 1
    return keys[:words], lengths[:words], positions[:total]
