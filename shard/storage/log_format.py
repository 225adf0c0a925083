"""The bytes of the log: groups of entries, the same on disk and in the bucket.

An entry is an outcome, keys to put and delete, so replay needs no data key, model or clock.
"""

import struct
import zlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec

from memshard.protos.errors import DataLossError
from memshard.shard.storage.documents import FORMAT, check_format
from memshard.shard.storage.tables import Changes, Range

# What an entry means for a restore to a point before it.
WRITE = 0  # undone
FORGET = 1  # this and the next two are never undone: the scope is rolled forward
PURGE = 2
ERASE = 3
MOVE = 4  # the restore is refused
KIND_NAMES = ("write", "forget", "purge", "erase", "move")

# Scope name (empty for the shard's own records), kind, ranges to delete, then keys to change.
Entry = tuple[bytes, int, Sequence[Range], Changes]

_MAGIC = b"MSL"
# Magic, format, payload length, sequence, epoch, time, payload checksum.
_FIELDS = struct.Struct(">3sBIQIdI")
_CHECKSUM = struct.Struct(">I")
HEADER_BYTES = _FIELDS.size + _CHECKSUM.size


class Group(NamedTuple):
    sequence: int
    epoch: int
    time: float
    data: bytes
    """Header and payload, as stored."""

    def entries(self) -> list[Entry]:
        try:
            return msgspec.msgpack.decode(memoryview(self.data)[HEADER_BYTES:], type=list[Entry])
        except msgspec.DecodeError as error:
            raise DataLossError(
                f"sequence {self.sequence} of the log is damaged: {error}"
            ) from None


class LogDamageError(DataLossError):
    def __init__(self, where: object, offset: int, problem: str, *, at_tail: bool = False) -> None:
        super().__init__(f"the log is damaged in {where} at offset {offset}: {problem}")
        self.offset = offset
        self.at_tail = at_tail
        """Nothing was written after it, so an interrupted write would look the same."""


def encode_group(sequence: int, epoch: int, time: float, entries: Sequence[Entry]) -> bytes:
    payload = msgspec.msgpack.encode(entries)
    fields = _FIELDS.pack(_MAGIC, FORMAT, len(payload), sequence, epoch, time, zlib.crc32(payload))
    return b"".join((fields, _CHECKSUM.pack(zlib.crc32(fields)), payload))


def decode_groups(data: bytes, where: object, sequence: int, base: int = 0) -> Iterator[Group]:
    """Check and yield the groups of `data`, which starts with `sequence` at file offset `base`."""
    offset = 0
    while offset < len(data):
        if not _has_header(data, offset):
            at_tail = not _has_later_header(data, offset)
            raise LogDamageError(where, base + offset, "bad header", at_tail=at_tail)
        _, version, length, found, epoch, time, checksum = _FIELDS.unpack_from(data, offset)
        check_format(version, where)
        if found != sequence:
            raise LogDamageError(where, base + offset, f"sequence {found} in place of {sequence}")
        end = offset + HEADER_BYTES + length
        if end > len(data) or zlib.crc32(data[offset + HEADER_BYTES : end]) != checksum:
            raise LogDamageError(where, base + offset, "bad checksum", at_tail=end >= len(data))
        yield Group(sequence, epoch, time, data[offset:end])
        offset, sequence = end, sequence + 1


def _has_header(data: bytes, offset: int) -> bool:
    middle = offset + _FIELDS.size
    checksum = _CHECKSUM.pack(zlib.crc32(data[offset:middle]))
    return data.startswith(_MAGIC, offset) and data.startswith(checksum, middle)


def _has_later_header(data: bytes, offset: int) -> bool:
    while (offset := data.find(_MAGIC, offset + 1)) >= 0:
        if _has_header(data, offset):
            return True
    return False
