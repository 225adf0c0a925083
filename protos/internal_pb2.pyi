from memshard.protos import memory_pb2 as _memory_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Nothing(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class JoinSharedRequest(_message.Message):
    __slots__ = ("shared", "has_written")
    SHARED_FIELD_NUMBER: _ClassVar[int]
    HAS_WRITTEN_FIELD_NUMBER: _ClassVar[int]
    shared: _memory_pb2.Scope
    has_written: bool
    def __init__(self, shared: _Optional[_Union[_memory_pb2.Scope, _Mapping]] = ..., has_written: bool = ...) -> None: ...

class EraseUserRequest(_message.Message):
    __slots__ = ("request_id", "cleared", "shared_messages", "watch")
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    CLEARED_FIELD_NUMBER: _ClassVar[int]
    SHARED_MESSAGES_FIELD_NUMBER: _ClassVar[int]
    WATCH_FIELD_NUMBER: _ClassVar[int]
    request_id: str
    cleared: _containers.RepeatedCompositeFieldContainer[_memory_pb2.Scope]
    shared_messages: int
    watch: str
    def __init__(self, request_id: _Optional[str] = ..., cleared: _Optional[_Iterable[_Union[_memory_pb2.Scope, _Mapping]]] = ..., shared_messages: _Optional[int] = ..., watch: _Optional[str] = ...) -> None: ...

class EraseUserResponse(_message.Message):
    __slots__ = ("removal", "uncleared", "watch")
    REMOVAL_FIELD_NUMBER: _ClassVar[int]
    UNCLEARED_FIELD_NUMBER: _ClassVar[int]
    WATCH_FIELD_NUMBER: _ClassVar[int]
    removal: _memory_pb2.Removal
    uncleared: _containers.RepeatedCompositeFieldContainer[_memory_pb2.Scope]
    watch: str
    def __init__(self, removal: _Optional[_Union[_memory_pb2.Removal, _Mapping]] = ..., uncleared: _Optional[_Iterable[_Union[_memory_pb2.Scope, _Mapping]]] = ..., watch: _Optional[str] = ...) -> None: ...

class ForgetAuthorRequest(_message.Message):
    __slots__ = ("request_id", "author")
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    AUTHOR_FIELD_NUMBER: _ClassVar[int]
    request_id: str
    author: str
    def __init__(self, request_id: _Optional[str] = ..., author: _Optional[str] = ...) -> None: ...

class ArchiveReport(_message.Message):
    __slots__ = ("idle_scopes", "facts", "episodes", "purged_scopes")
    IDLE_SCOPES_FIELD_NUMBER: _ClassVar[int]
    FACTS_FIELD_NUMBER: _ClassVar[int]
    EPISODES_FIELD_NUMBER: _ClassVar[int]
    PURGED_SCOPES_FIELD_NUMBER: _ClassVar[int]
    idle_scopes: int
    facts: int
    episodes: int
    purged_scopes: int
    def __init__(self, idle_scopes: _Optional[int] = ..., facts: _Optional[int] = ..., episodes: _Optional[int] = ..., purged_scopes: _Optional[int] = ...) -> None: ...

class SplicedRecall(_message.Message):
    __slots__ = ("text", "messages", "facts", "episodes", "profile", "degraded", "explanations", "question", "tokens")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    MESSAGES_FIELD_NUMBER: _ClassVar[int]
    FACTS_FIELD_NUMBER: _ClassVar[int]
    EPISODES_FIELD_NUMBER: _ClassVar[int]
    PROFILE_FIELD_NUMBER: _ClassVar[int]
    DEGRADED_FIELD_NUMBER: _ClassVar[int]
    EXPLANATIONS_FIELD_NUMBER: _ClassVar[int]
    QUESTION_FIELD_NUMBER: _ClassVar[int]
    TOKENS_FIELD_NUMBER: _ClassVar[int]
    text: bytes
    messages: _containers.RepeatedScalarFieldContainer[bytes]
    facts: _containers.RepeatedScalarFieldContainer[bytes]
    episodes: _containers.RepeatedScalarFieldContainer[bytes]
    profile: bytes
    degraded: _containers.RepeatedScalarFieldContainer[str]
    explanations: _containers.RepeatedCompositeFieldContainer[_memory_pb2.Explanation]
    question: str
    tokens: int
    def __init__(self, text: _Optional[bytes] = ..., messages: _Optional[_Iterable[bytes]] = ..., facts: _Optional[_Iterable[bytes]] = ..., episodes: _Optional[_Iterable[bytes]] = ..., profile: _Optional[bytes] = ..., degraded: _Optional[_Iterable[str]] = ..., explanations: _Optional[_Iterable[_Union[_memory_pb2.Explanation, _Mapping]]] = ..., question: _Optional[str] = ..., tokens: _Optional[int] = ...) -> None: ...
