"""A scope's rows as the memory rules see them: what is stored, plus the change being made."""

import os
from collections.abc import Iterator
from typing import Protocol

from memshard.protos import rows_pb2
from memshard.protos.errors import DataLossError

# protos/rows.proto says what each kind of row holds.
HEADER = b"h"
MESSAGE = b"m"
FACT = b"f"
EPISODE = b"e"
PROFILE = b"p"
JOB = b"j"
RATING = b"r"
SHARED = b"g"
FORGOTTEN = b"t"
INDEXES = b"i"

# The header reserves ordinals in blocks, so that most writes need not store it again.
_ORDINALS_PER_BLOCK = 64


class StoredRows(Protocol):
    def get(self, row: bytes) -> bytes | None: ...

    def scan(self, prefix: bytes, after: bytes = ...) -> Iterator[tuple[bytes, bytes]]: ...


class Ledger:
    __slots__ = (
        "_last_header",
        "_ordinal",
        "_rows",
        "changes",
        "forgets",
        "header",
        "holds_removed",
    )

    def __init__(self, rows: StoredRows, key: bytes) -> None:
        self._rows = rows
        self._last_header = stored = rows.get(HEADER)
        self.header = rows_pb2.Header.FromString(stored) if stored else rows_pb2.Header(key=key)
        self._ordinal = self.header.last_ordinal
        self.changes: dict[bytes, bytes | None] = {}
        self.forgets = False
        """The change removes something that must become unreadable on disk."""
        self.holds_removed = False
        """The indexes in memory have traces of removed items, so they must not be stored."""

    def next_ordinal(self) -> int:
        self._ordinal += 1
        if self._ordinal > self.header.last_ordinal:
            self.header.last_ordinal += _ORDINALS_PER_BLOCK
        return self._ordinal

    def put_header(self) -> None:
        if (data := self.header.SerializeToString()) != self._last_header:
            self.changes[HEADER] = self._last_header = data

    def get(self, kind: bytes, ordinal: int) -> bytes:
        row = kind + ordinal.to_bytes(8)
        data = self.changes[row] if row in self.changes else self._rows.get(row)
        if data is None:
            raise DataLossError(f"stored row {kind.decode()}{ordinal} is missing")
        return data

    def scan(self, kind: bytes, after: int = 0) -> Iterator[tuple[int, bytes]]:
        """The rows of a kind as they were before this change."""
        rows = self._rows.scan(kind, kind + after.to_bytes(8))
        return ((int.from_bytes(row[1:]), data) for row, data in rows)

    def put(self, kind: bytes, ordinal: int, data: bytes) -> None:
        self.changes[kind + ordinal.to_bytes(8)] = data

    def delete(self, kind: bytes, ordinal: int) -> None:
        self.changes[kind + ordinal.to_bytes(8)] = None

    def forget(self, kind: bytes, ordinal: int) -> None:
        self.delete(kind, ordinal)
        self.header.edits += 1
        self.forgets = self.holds_removed = True


def new_id(prefix: str) -> str:
    return f"{prefix}_{os.urandom(10).hex()}"
