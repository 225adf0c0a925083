from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Optional as _Optional

DESCRIPTOR: _descriptor.FileDescriptor

class Addressed(_message.Message):
    __slots__ = ("scope", "also")
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    ALSO_FIELD_NUMBER: _ClassVar[int]
    scope: bytes
    also: _containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, scope: _Optional[bytes] = ..., also: _Optional[_Iterable[bytes]] = ...) -> None: ...

class Move(_message.Message):
    __slots__ = ("ring_version", "name")
    RING_VERSION_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    ring_version: int
    name: bytes
    def __init__(self, ring_version: _Optional[int] = ..., name: _Optional[bytes] = ...) -> None: ...

class ScopesPosition(_message.Message):
    __slots__ = ("ring_version", "shard", "shard_token")
    RING_VERSION_FIELD_NUMBER: _ClassVar[int]
    SHARD_FIELD_NUMBER: _ClassVar[int]
    SHARD_TOKEN_FIELD_NUMBER: _ClassVar[int]
    ring_version: int
    shard: int
    shard_token: str
    def __init__(self, ring_version: _Optional[int] = ..., shard: _Optional[int] = ..., shard_token: _Optional[str] = ...) -> None: ...
