"""A scope's key: the bytes that decide its shard and its name in storage. They never change."""

import hashlib
import struct
from typing import NamedTuple

from memshard.protos import limits
from memshard.protos.errors import InvalidArgumentError

KINDS = ("user", "group", "org")
DEFAULT_TENANT = "default"

_LENGTH = struct.Struct(">H")


class ScopeId(NamedTuple):
    tenant: str
    kind: str
    id: str


def scope_key(tenant: str, kind: str, scope_id: str) -> bytes:
    """Tenant, kind and id as exact UTF-8, each after its length, so that no two scopes collide."""
    if kind not in KINDS:
        raise InvalidArgumentError(f"scope.kind must be one of {', '.join(KINDS)}")
    if not scope_id:
        raise InvalidArgumentError("scope.id must not be empty")
    limits.check_size("scope.id", scope_id, limits.ID_BYTES)
    return _join(tenant, kind, scope_id)


def tenant_key(tenant: str) -> bytes:
    """The key of a call that is about a whole tenant."""
    return _join(tenant, "", "")


def tenant_part(key: bytes) -> bytes:
    """Tells tenants apart without parsing. A tenant's length fits the second byte."""
    return key and key[: key[1] + 2]


def parse_key(key: bytes) -> ScopeId:
    parts, offset = [], 0
    for _ in ScopeId._fields:
        start = offset + _LENGTH.size
        offset = start + _LENGTH.unpack_from(key, offset)[0]
        parts.append(key[start:offset].decode())
    return ScopeId(*parts)


def ring_point(key: bytes) -> bytes:
    """What the ring places. Storage can recover it from a scope's name, even after an erase."""
    return hashlib.blake2b(key, digest_size=16).digest()


def _join(*parts: str) -> bytes:
    return b"".join(_LENGTH.pack(len(data)) + data for data in map(str.encode, parts))
