"""A scope notes which ids it has forgotten, so that importing a file again brings none back.

The note is 8 bytes of a hash, inside a sealed row. Only `Import` and `skip_forgotten` read it.
"""

import hashlib
import struct
from collections.abc import Iterable

from memshard.shard.memory.ledger import FORGOTTEN, Ledger

_MARK = struct.Struct("8s")
_MARKS_PER_ROW = 128


def note(ledger: Ledger, item_ids: Iterable[str]) -> None:
    for item_id in sorted(item_ids):
        full_rows, in_last_row = divmod(ledger.header.forgotten, _MARKS_PER_ROW)
        marks = ledger.get(FORGOTTEN, full_rows + 1) if in_last_row else b""
        ledger.put(FORGOTTEN, full_rows + 1, marks + _mark(item_id))
        ledger.header.forgotten += 1


def among(ledger: Ledger, item_ids: Iterable[str]) -> set[str]:
    """Those that were forgotten at some time, even if a later write has used one again."""
    if not ledger.header.forgotten:
        return set()
    wanted = {_mark(item_id): item_id for item_id in item_ids}
    noted = (mark for _, row in ledger.scan(FORGOTTEN) for (mark,) in _MARK.iter_unpack(row))
    return {wanted[mark] for mark in noted if mark in wanted}


def _mark(item_id: str) -> bytes:
    return hashlib.blake2b(item_id.encode(), digest_size=_MARK.size).digest()
