"""Where everything lives, in RocksDB and in the bucket. No key or path holds a user's text.

RocksDB has one column family; a key's first byte is its table. docs/formats.md explains each.
"""

import struct

import msgspec

NAME_BYTES = 24
GENERATION_BYTES = 8
NO_GENERATION = bytes(GENERATION_BYTES)

DERIVED = b"d"  # name, generation, row
FLAGGED = b"f"  # name
GARBAGE = b"g"  # sequence, bucket path: delete once no backup is older than the sequence
HEADS = b"h"  # name
META = b"m"
NEW_KEYS = b"n"  # name, generation: a data key that may not be in the bucket yet
PURGES = b"p"  # time, name
RECEIPTS = b"q"  # day, name, hashed request id
ROWS = b"r"  # name, generation, space, row
TAKEN = b"t"  # ring version, name
WAKES = b"w"  # time, name
DOOMED = b"x"  # name: its old keys await destruction. The value is the erased generation, if any

APPLIED = META + b"applied"
RING_VERSION = META + b"ring"

# The spaces of ROWS.
CALLER_SPACE = b"\x00"
PACK_SPACE = b"\x01"

# The one row of the caller's that stays readable while its scope is idle in the bucket.
LABEL_ROW = b"h"

NUMBER = struct.Struct(">Q")
# Big-endian doubles that are not negative sort as their values do.
TIME = struct.Struct(">d")

Changes = dict[bytes, bytes | None]
Range = tuple[bytes, bytes]


class Head(msgspec.Struct, array_like=True, frozen=True):
    """What storage knows of a scope without its key, and all that stays of an idle one."""

    generation: bytes
    used_at: float
    wake_at: float | None = None
    flagged: bool = False
    purge_at: float | None = None
    idle_image: str | None = None
    idle_label: bytes | None = None
    """While idle: the label row, sealed."""


def decode_head(data: bytes | None) -> Head | None:
    return None if data is None else msgspec.msgpack.decode(data, type=Head)


def head_changes(name: bytes, old: Head | None, new: Head | None) -> Changes:
    """Replace a head, and the index entries that differ."""
    before, after = _index_keys(name, old), _index_keys(name, new)
    changes: Changes = dict.fromkeys(before - after)
    changes.update(dict.fromkeys(after - before, b""))
    changes[HEADS + name] = None if new is None else msgspec.msgpack.encode(new)
    return changes


def _index_keys(name: bytes, head: Head | None) -> set[bytes]:
    keys = set()
    if head is not None:
        if head.flagged:
            keys.add(FLAGGED + name)
        if head.wake_at is not None:
            keys.add(timed_key(WAKES, head.wake_at, name))
        if head.purge_at is not None:
            keys.add(timed_key(PURGES, head.purge_at, name))
    return keys


def timed_key(table: bytes, at: float, name: bytes) -> bytes:
    return table + TIME.pack(at if at > 0 else 0.0) + name


def span(prefix: bytes) -> Range:
    """The range of the keys that start with `prefix`."""
    stem = prefix.rstrip(b"\xff")
    return prefix, stem[:-1] + bytes([stem[-1] + 1])


def scope_spans(name: bytes) -> list[Range]:
    return [span(ROWS + name), span(DERIVED + name)]


def keys_folder(name: bytes) -> str:
    return f"keys/{name.hex()}"


def key_path(name: bytes, generation: bytes) -> str:
    return f"{keys_folder(name)}/{generation.hex()}"


def scope_folder(name: bytes) -> str:
    return f"scopes/{name.hex()}"


def generation_folder(name: bytes, generation: bytes) -> str:
    return f"{scope_folder(name)}/{generation.hex()}"


def pack_path(name: bytes, generation: bytes, pack_id: str) -> str:
    return f"{generation_folder(name, generation)}/pack-{pack_id}/0"
