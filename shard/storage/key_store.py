"""The local copy of each wrapped data key. A key is written once, never moves, and is zeroed
where it lies, which a log or an LSM tree cannot promise.

The file is a series of hash tables, each four times the last. A scope's name picks one page in
each, so finding a key needs no index and opening the file reads nothing.
"""

import itertools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from memshard.common.disk import Disk, reporting_full_disk
from memshard.shard.storage.tables import GENERATION_BYTES, NAME_BYTES

_PAGE_BYTES = 4096
# A slot never straddles a sector, so writing one cannot tear its neighbour.
_SLOT_BYTES = 128
_FIRST_LEVEL_PAGES = 4
_GROWTH = 4
_WRAPPED_START = NAME_BYTES + GENERATION_BYTES
_WRAPPED_BYTES = 60
WRAPPED_KEY_BYTES = _WRAPPED_START + _WRAPPED_BYTES
_EMPTY_SLOT = bytes(_SLOT_BYTES)


class WrappedKey(NamedTuple):
    name: bytes
    generation: bytes
    wrapped: bytes

    @classmethod
    def of(cls, data: bytes) -> "WrappedKey":
        name, generation = data[:NAME_BYTES], data[NAME_BYTES:_WRAPPED_START]
        return cls(name, generation, data[_WRAPPED_START:WRAPPED_KEY_BYTES])


class KeyReader:
    def __init__(self, file: int) -> None:
        self._file = file

    def get(self, name: bytes, generation: bytes) -> bytes | None:
        for _, slot in self._slots_of(name, generation):
            return slot[_WRAPPED_START:WRAPPED_KEY_BYTES]
        return None

    def has_any(self, name: bytes) -> bool:
        return any(self._slots_of(name))

    def _slots_of(self, name: bytes, generation: bytes = b"") -> Iterator[tuple[int, bytes]]:
        wanted = name + generation
        for offset in _page_offsets(name):
            page = os.pread(self._file, _PAGE_BYTES, offset)
            if not page:
                return
            for start in _find_slots(page, wanted):
                yield offset + start, page[start : start + _SLOT_BYTES]


class KeyStore(KeyReader):
    """Any thread may read. One thread at a time may write."""

    def __init__(self, path: Path, disk: Disk) -> None:
        super().__init__(disk.open(path))
        self._disk = disk
        # A killed process may have left changes that only the page cache holds.
        disk.sync(self._file)
        disk.sync_directory(path.parent)

    def close(self) -> None:
        self._disk.close(self._file)

    def add(self, keys: Iterable[WrappedKey]) -> None:
        for key in keys:
            present = [offset for offset, _ in self._slots_of(key.name, key.generation)]
            offset = present[0] if present else self._free_slot(key.name)
            with reporting_full_disk():
                self._disk.write(self._file, b"".join(key).ljust(_SLOT_BYTES, b"\0"), offset)
        self._disk.sync(self._file)

    def destroy(self, name: bytes, *, keep: bytes | None = None) -> None:
        """Zero every generation but `keep`, also those that a crash left without a record."""
        for offset, slot in list(self._slots_of(name)):
            if slot[NAME_BYTES:_WRAPPED_START] != keep:
                self._disk.write(self._file, _EMPTY_SLOT, offset)
        self._disk.sync(self._file)

    def destroy_all(self) -> None:
        for offset in range(0, os.fstat(self._file).st_size, _PAGE_BYTES):
            if os.pread(self._file, _PAGE_BYTES, offset).strip(b"\0"):
                self._disk.write(self._file, bytes(_PAGE_BYTES), offset)
        self._disk.sync(self._file)

    def _free_slot(self, name: bytes) -> int:
        return next(
            offset + start
            for offset in _page_offsets(name)
            for start in _find_slots(
                os.pread(self._file, _PAGE_BYTES, offset).ljust(_PAGE_BYTES, b"\0"), _EMPTY_SLOT
            )
        )


def _page_offsets(name: bytes) -> Iterator[int]:
    spread, first_page = int.from_bytes(name[-8:], "big"), 0
    for level in itertools.count():
        pages = _FIRST_LEVEL_PAGES * _GROWTH**level
        yield (first_page + spread % pages) * _PAGE_BYTES
        first_page += pages


def _find_slots(page: bytes, prefix: bytes) -> Iterator[int]:
    start = page.find(prefix)
    while start >= 0:
        if start % _SLOT_BYTES == 0:
            yield start
        start = page.find(prefix, start - start % _SLOT_BYTES + _SLOT_BYTES)
