from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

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

class ScopesPart(_message.Message):
    __slots__ = ("entries", "has_more", "ring_version")
    class Entry(_message.Message):
        __slots__ = ("name", "kind", "id")
        NAME_FIELD_NUMBER: _ClassVar[int]
        KIND_FIELD_NUMBER: _ClassVar[int]
        ID_FIELD_NUMBER: _ClassVar[int]
        name: bytes
        kind: str
        id: str
        def __init__(self, name: _Optional[bytes] = ..., kind: _Optional[str] = ..., id: _Optional[str] = ...) -> None: ...
    ENTRIES_FIELD_NUMBER: _ClassVar[int]
    HAS_MORE_FIELD_NUMBER: _ClassVar[int]
    RING_VERSION_FIELD_NUMBER: _ClassVar[int]
    entries: _containers.RepeatedCompositeFieldContainer[ScopesPart.Entry]
    has_more: bool
    ring_version: int
    def __init__(self, entries: _Optional[_Iterable[_Union[ScopesPart.Entry, _Mapping]]] = ..., has_more: bool = ..., ring_version: _Optional[int] = ...) -> None: ...
