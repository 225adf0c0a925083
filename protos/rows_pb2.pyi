from memshard.protos import memory_pb2 as _memory_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Header(_message.Message):
    __slots__ = ("key", "last_ordinal", "edits", "profile_version", "profile_edited_version", "interactions", "asked", "schema", "forgotten")
    KEY_FIELD_NUMBER: _ClassVar[int]
    LAST_ORDINAL_FIELD_NUMBER: _ClassVar[int]
    EDITS_FIELD_NUMBER: _ClassVar[int]
    PROFILE_VERSION_FIELD_NUMBER: _ClassVar[int]
    PROFILE_EDITED_VERSION_FIELD_NUMBER: _ClassVar[int]
    INTERACTIONS_FIELD_NUMBER: _ClassVar[int]
    ASKED_FIELD_NUMBER: _ClassVar[int]
    SCHEMA_FIELD_NUMBER: _ClassVar[int]
    FORGOTTEN_FIELD_NUMBER: _ClassVar[int]
    key: bytes
    last_ordinal: int
    edits: int
    profile_version: int
    profile_edited_version: int
    interactions: int
    asked: _containers.RepeatedScalarFieldContainer[str]
    schema: str
    forgotten: int
    def __init__(self, key: _Optional[bytes] = ..., last_ordinal: _Optional[int] = ..., edits: _Optional[int] = ..., profile_version: _Optional[int] = ..., profile_edited_version: _Optional[int] = ..., interactions: _Optional[int] = ..., asked: _Optional[_Iterable[str]] = ..., schema: _Optional[str] = ..., forgotten: _Optional[int] = ...) -> None: ...

class Usage(_message.Message):
    __slots__ = ("last_day", "days", "pack")
    LAST_DAY_FIELD_NUMBER: _ClassVar[int]
    DAYS_FIELD_NUMBER: _ClassVar[int]
    PACK_FIELD_NUMBER: _ClassVar[int]
    last_day: int
    days: int
    pack: str
    def __init__(self, last_day: _Optional[int] = ..., days: _Optional[int] = ..., pack: _Optional[str] = ...) -> None: ...

class FactRow(_message.Message):
    __slots__ = ("fact", "usage")
    FACT_FIELD_NUMBER: _ClassVar[int]
    USAGE_FIELD_NUMBER: _ClassVar[int]
    fact: _memory_pb2.Fact
    usage: Usage
    def __init__(self, fact: _Optional[_Union[_memory_pb2.Fact, _Mapping]] = ..., usage: _Optional[_Union[Usage, _Mapping]] = ...) -> None: ...

class EpisodeRow(_message.Message):
    __slots__ = ("episode", "usage")
    EPISODE_FIELD_NUMBER: _ClassVar[int]
    USAGE_FIELD_NUMBER: _ClassVar[int]
    episode: _memory_pb2.Episode
    usage: Usage
    def __init__(self, episode: _Optional[_Union[_memory_pb2.Episode, _Mapping]] = ..., usage: _Optional[_Union[Usage, _Mapping]] = ...) -> None: ...

class PackedIndexes(_message.Message):
    __slots__ = ("edits", "catalog", "messages", "facts", "episodes", "schema")
    EDITS_FIELD_NUMBER: _ClassVar[int]
    CATALOG_FIELD_NUMBER: _ClassVar[int]
    MESSAGES_FIELD_NUMBER: _ClassVar[int]
    FACTS_FIELD_NUMBER: _ClassVar[int]
    EPISODES_FIELD_NUMBER: _ClassVar[int]
    SCHEMA_FIELD_NUMBER: _ClassVar[int]
    edits: int
    catalog: bytes
    messages: bytes
    facts: bytes
    episodes: bytes
    schema: str
    def __init__(self, edits: _Optional[int] = ..., catalog: _Optional[bytes] = ..., messages: _Optional[bytes] = ..., facts: _Optional[bytes] = ..., episodes: _Optional[bytes] = ..., schema: _Optional[str] = ...) -> None: ...
