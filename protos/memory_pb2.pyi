from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Scope(_message.Message):
    __slots__ = ("kind", "id")
    KIND_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    kind: str
    id: str
    def __init__(self, kind: _Optional[str] = ..., id: _Optional[str] = ...) -> None: ...

class Message(_message.Message):
    __slots__ = ("id", "role", "content", "parts_json", "name", "at", "conversation", "author", "agent", "metadata_json", "expires_at", "extra_json", "score")
    ID_FIELD_NUMBER: _ClassVar[int]
    ROLE_FIELD_NUMBER: _ClassVar[int]
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    PARTS_JSON_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    AT_FIELD_NUMBER: _ClassVar[int]
    CONVERSATION_FIELD_NUMBER: _ClassVar[int]
    AUTHOR_FIELD_NUMBER: _ClassVar[int]
    AGENT_FIELD_NUMBER: _ClassVar[int]
    METADATA_JSON_FIELD_NUMBER: _ClassVar[int]
    EXPIRES_AT_FIELD_NUMBER: _ClassVar[int]
    EXTRA_JSON_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    id: str
    role: str
    content: str
    parts_json: str
    name: str
    at: str
    conversation: str
    author: str
    agent: str
    metadata_json: str
    expires_at: str
    extra_json: str
    score: float
    def __init__(self, id: _Optional[str] = ..., role: _Optional[str] = ..., content: _Optional[str] = ..., parts_json: _Optional[str] = ..., name: _Optional[str] = ..., at: _Optional[str] = ..., conversation: _Optional[str] = ..., author: _Optional[str] = ..., agent: _Optional[str] = ..., metadata_json: _Optional[str] = ..., expires_at: _Optional[str] = ..., extra_json: _Optional[str] = ..., score: _Optional[float] = ...) -> None: ...

class Source(_message.Message):
    __slots__ = ("message_id", "quote", "at", "agent")
    MESSAGE_ID_FIELD_NUMBER: _ClassVar[int]
    QUOTE_FIELD_NUMBER: _ClassVar[int]
    AT_FIELD_NUMBER: _ClassVar[int]
    AGENT_FIELD_NUMBER: _ClassVar[int]
    message_id: str
    quote: str
    at: str
    agent: str
    def __init__(self, message_id: _Optional[str] = ..., quote: _Optional[str] = ..., at: _Optional[str] = ..., agent: _Optional[str] = ...) -> None: ...

class Fact(_message.Message):
    __slots__ = ("id", "subject", "predicate", "object", "topic", "confidence", "state", "valid_from", "valid_to", "recorded_at", "superseded_by", "sources", "properties_json", "pinned", "score", "reviewed_at", "endings")
    class State(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        STATE_UNSPECIFIED: _ClassVar[Fact.State]
        CURRENT: _ClassVar[Fact.State]
        SUPERSEDED: _ClassVar[Fact.State]
        ENDED: _ClassVar[Fact.State]
        CORRECTED: _ClassVar[Fact.State]
        PENDING: _ClassVar[Fact.State]
        REJECTED: _ClassVar[Fact.State]
    STATE_UNSPECIFIED: Fact.State
    CURRENT: Fact.State
    SUPERSEDED: Fact.State
    ENDED: Fact.State
    CORRECTED: Fact.State
    PENDING: Fact.State
    REJECTED: Fact.State
    ID_FIELD_NUMBER: _ClassVar[int]
    SUBJECT_FIELD_NUMBER: _ClassVar[int]
    PREDICATE_FIELD_NUMBER: _ClassVar[int]
    OBJECT_FIELD_NUMBER: _ClassVar[int]
    TOPIC_FIELD_NUMBER: _ClassVar[int]
    CONFIDENCE_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    VALID_FROM_FIELD_NUMBER: _ClassVar[int]
    VALID_TO_FIELD_NUMBER: _ClassVar[int]
    RECORDED_AT_FIELD_NUMBER: _ClassVar[int]
    SUPERSEDED_BY_FIELD_NUMBER: _ClassVar[int]
    SOURCES_FIELD_NUMBER: _ClassVar[int]
    PROPERTIES_JSON_FIELD_NUMBER: _ClassVar[int]
    PINNED_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    REVIEWED_AT_FIELD_NUMBER: _ClassVar[int]
    ENDINGS_FIELD_NUMBER: _ClassVar[int]
    id: str
    subject: str
    predicate: str
    object: str
    topic: str
    confidence: float
    state: Fact.State
    valid_from: str
    valid_to: str
    recorded_at: str
    superseded_by: str
    sources: _containers.RepeatedCompositeFieldContainer[Source]
    properties_json: str
    pinned: bool
    score: float
    reviewed_at: str
    endings: _containers.RepeatedCompositeFieldContainer[Source]
    def __init__(self, id: _Optional[str] = ..., subject: _Optional[str] = ..., predicate: _Optional[str] = ..., object: _Optional[str] = ..., topic: _Optional[str] = ..., confidence: _Optional[float] = ..., state: _Optional[_Union[Fact.State, str]] = ..., valid_from: _Optional[str] = ..., valid_to: _Optional[str] = ..., recorded_at: _Optional[str] = ..., superseded_by: _Optional[str] = ..., sources: _Optional[_Iterable[_Union[Source, _Mapping]]] = ..., properties_json: _Optional[str] = ..., pinned: bool = ..., score: _Optional[float] = ..., reviewed_at: _Optional[str] = ..., endings: _Optional[_Iterable[_Union[Source, _Mapping]]] = ...) -> None: ...

class Episode(_message.Message):
    __slots__ = ("id", "summary", "kind", "themes", "at", "resolved_at", "grave", "sources", "recorded_at", "pinned", "resolved_by", "score")
    ID_FIELD_NUMBER: _ClassVar[int]
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    THEMES_FIELD_NUMBER: _ClassVar[int]
    AT_FIELD_NUMBER: _ClassVar[int]
    RESOLVED_AT_FIELD_NUMBER: _ClassVar[int]
    GRAVE_FIELD_NUMBER: _ClassVar[int]
    SOURCES_FIELD_NUMBER: _ClassVar[int]
    RECORDED_AT_FIELD_NUMBER: _ClassVar[int]
    PINNED_FIELD_NUMBER: _ClassVar[int]
    RESOLVED_BY_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    id: str
    summary: str
    kind: str
    themes: _containers.RepeatedScalarFieldContainer[str]
    at: str
    resolved_at: str
    grave: bool
    sources: _containers.RepeatedCompositeFieldContainer[Source]
    recorded_at: str
    pinned: bool
    resolved_by: Source
    score: float
    def __init__(self, id: _Optional[str] = ..., summary: _Optional[str] = ..., kind: _Optional[str] = ..., themes: _Optional[_Iterable[str]] = ..., at: _Optional[str] = ..., resolved_at: _Optional[str] = ..., grave: bool = ..., sources: _Optional[_Iterable[_Union[Source, _Mapping]]] = ..., recorded_at: _Optional[str] = ..., pinned: bool = ..., resolved_by: _Optional[_Union[Source, _Mapping]] = ..., score: _Optional[float] = ...) -> None: ...

class Profile(_message.Message):
    __slots__ = ("version", "name", "time_zone", "summary", "preferences_json", "attributes_json", "narrative", "updated_at", "narrative_fact_ids")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    TIME_ZONE_FIELD_NUMBER: _ClassVar[int]
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    PREFERENCES_JSON_FIELD_NUMBER: _ClassVar[int]
    ATTRIBUTES_JSON_FIELD_NUMBER: _ClassVar[int]
    NARRATIVE_FIELD_NUMBER: _ClassVar[int]
    UPDATED_AT_FIELD_NUMBER: _ClassVar[int]
    NARRATIVE_FACT_IDS_FIELD_NUMBER: _ClassVar[int]
    version: int
    name: str
    time_zone: str
    summary: str
    preferences_json: str
    attributes_json: str
    narrative: str
    updated_at: str
    narrative_fact_ids: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, version: _Optional[int] = ..., name: _Optional[str] = ..., time_zone: _Optional[str] = ..., summary: _Optional[str] = ..., preferences_json: _Optional[str] = ..., attributes_json: _Optional[str] = ..., narrative: _Optional[str] = ..., updated_at: _Optional[str] = ..., narrative_fact_ids: _Optional[_Iterable[str]] = ...) -> None: ...

class Job(_message.Message):
    __slots__ = ("id", "kind", "state", "message_ids", "attempts", "error", "created_at", "run_at", "learned", "rejected", "prompt_tokens", "completion_tokens")
    class State(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        STATE_UNSPECIFIED: _ClassVar[Job.State]
        QUEUED: _ClassVar[Job.State]
        RUNNING: _ClassVar[Job.State]
        DONE: _ClassVar[Job.State]
        FAILED: _ClassVar[Job.State]
    STATE_UNSPECIFIED: Job.State
    QUEUED: Job.State
    RUNNING: Job.State
    DONE: Job.State
    FAILED: Job.State
    ID_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_IDS_FIELD_NUMBER: _ClassVar[int]
    ATTEMPTS_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    CREATED_AT_FIELD_NUMBER: _ClassVar[int]
    RUN_AT_FIELD_NUMBER: _ClassVar[int]
    LEARNED_FIELD_NUMBER: _ClassVar[int]
    REJECTED_FIELD_NUMBER: _ClassVar[int]
    PROMPT_TOKENS_FIELD_NUMBER: _ClassVar[int]
    COMPLETION_TOKENS_FIELD_NUMBER: _ClassVar[int]
    id: str
    kind: str
    state: Job.State
    message_ids: _containers.RepeatedScalarFieldContainer[str]
    attempts: int
    error: str
    created_at: str
    run_at: str
    learned: int
    rejected: int
    prompt_tokens: int
    completion_tokens: int
    def __init__(self, id: _Optional[str] = ..., kind: _Optional[str] = ..., state: _Optional[_Union[Job.State, str]] = ..., message_ids: _Optional[_Iterable[str]] = ..., attempts: _Optional[int] = ..., error: _Optional[str] = ..., created_at: _Optional[str] = ..., run_at: _Optional[str] = ..., learned: _Optional[int] = ..., rejected: _Optional[int] = ..., prompt_tokens: _Optional[int] = ..., completion_tokens: _Optional[int] = ...) -> None: ...

class Rating(_message.Message):
    __slots__ = ("query", "item_id", "helpful", "rated_at")
    QUERY_FIELD_NUMBER: _ClassVar[int]
    ITEM_ID_FIELD_NUMBER: _ClassVar[int]
    HELPFUL_FIELD_NUMBER: _ClassVar[int]
    RATED_AT_FIELD_NUMBER: _ClassVar[int]
    query: str
    item_id: str
    helpful: bool
    rated_at: str
    def __init__(self, query: _Optional[str] = ..., item_id: _Optional[str] = ..., helpful: bool = ..., rated_at: _Optional[str] = ...) -> None: ...

class Filter(_message.Message):
    __slots__ = ("where_json", "conversation", "author", "agent", "role", "since", "until")
    WHERE_JSON_FIELD_NUMBER: _ClassVar[int]
    CONVERSATION_FIELD_NUMBER: _ClassVar[int]
    AUTHOR_FIELD_NUMBER: _ClassVar[int]
    AGENT_FIELD_NUMBER: _ClassVar[int]
    ROLE_FIELD_NUMBER: _ClassVar[int]
    SINCE_FIELD_NUMBER: _ClassVar[int]
    UNTIL_FIELD_NUMBER: _ClassVar[int]
    where_json: str
    conversation: str
    author: str
    agent: str
    role: str
    since: str
    until: str
    def __init__(self, where_json: _Optional[str] = ..., conversation: _Optional[str] = ..., author: _Optional[str] = ..., agent: _Optional[str] = ..., role: _Optional[str] = ..., since: _Optional[str] = ..., until: _Optional[str] = ...) -> None: ...

class RememberRequest(_message.Message):
    __slots__ = ("scope", "request_id", "messages", "learn", "skip_forgotten")
    class Learn(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        BACKGROUND: _ClassVar[RememberRequest.Learn]
        WAIT: _ClassVar[RememberRequest.Learn]
        OFF: _ClassVar[RememberRequest.Learn]
    BACKGROUND: RememberRequest.Learn
    WAIT: RememberRequest.Learn
    OFF: RememberRequest.Learn
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    MESSAGES_FIELD_NUMBER: _ClassVar[int]
    LEARN_FIELD_NUMBER: _ClassVar[int]
    SKIP_FORGOTTEN_FIELD_NUMBER: _ClassVar[int]
    scope: Scope
    request_id: str
    messages: _containers.RepeatedCompositeFieldContainer[Message]
    learn: RememberRequest.Learn
    skip_forgotten: bool
    def __init__(self, scope: _Optional[_Union[Scope, _Mapping]] = ..., request_id: _Optional[str] = ..., messages: _Optional[_Iterable[_Union[Message, _Mapping]]] = ..., learn: _Optional[_Union[RememberRequest.Learn, str]] = ..., skip_forgotten: bool = ...) -> None: ...

class RememberResponse(_message.Message):
    __slots__ = ("message_ids", "stored", "job_id", "forgotten")
    MESSAGE_IDS_FIELD_NUMBER: _ClassVar[int]
    STORED_FIELD_NUMBER: _ClassVar[int]
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    FORGOTTEN_FIELD_NUMBER: _ClassVar[int]
    message_ids: _containers.RepeatedScalarFieldContainer[str]
    stored: int
    job_id: str
    forgotten: int
    def __init__(self, message_ids: _Optional[_Iterable[str]] = ..., stored: _Optional[int] = ..., job_id: _Optional[str] = ..., forgotten: _Optional[int] = ...) -> None: ...

class RecallRequest(_message.Message):
    __slots__ = ("scope", "query", "limit", "max_tokens", "min_score", "filter", "explain", "skip_graph", "strict", "at", "also")
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    QUERY_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    MAX_TOKENS_FIELD_NUMBER: _ClassVar[int]
    MIN_SCORE_FIELD_NUMBER: _ClassVar[int]
    FILTER_FIELD_NUMBER: _ClassVar[int]
    EXPLAIN_FIELD_NUMBER: _ClassVar[int]
    SKIP_GRAPH_FIELD_NUMBER: _ClassVar[int]
    STRICT_FIELD_NUMBER: _ClassVar[int]
    AT_FIELD_NUMBER: _ClassVar[int]
    ALSO_FIELD_NUMBER: _ClassVar[int]
    scope: Scope
    query: str
    limit: int
    max_tokens: int
    min_score: float
    filter: Filter
    explain: bool
    skip_graph: bool
    strict: bool
    at: str
    also: _containers.RepeatedCompositeFieldContainer[Scope]
    def __init__(self, scope: _Optional[_Union[Scope, _Mapping]] = ..., query: _Optional[str] = ..., limit: _Optional[int] = ..., max_tokens: _Optional[int] = ..., min_score: _Optional[float] = ..., filter: _Optional[_Union[Filter, _Mapping]] = ..., explain: bool = ..., skip_graph: bool = ..., strict: bool = ..., at: _Optional[str] = ..., also: _Optional[_Iterable[_Union[Scope, _Mapping]]] = ...) -> None: ...

class RecallResponse(_message.Message):
    __slots__ = ("text", "messages", "facts", "episodes", "profile", "degraded", "explanations", "question", "shared", "tokens")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    MESSAGES_FIELD_NUMBER: _ClassVar[int]
    FACTS_FIELD_NUMBER: _ClassVar[int]
    EPISODES_FIELD_NUMBER: _ClassVar[int]
    PROFILE_FIELD_NUMBER: _ClassVar[int]
    DEGRADED_FIELD_NUMBER: _ClassVar[int]
    EXPLANATIONS_FIELD_NUMBER: _ClassVar[int]
    QUESTION_FIELD_NUMBER: _ClassVar[int]
    SHARED_FIELD_NUMBER: _ClassVar[int]
    TOKENS_FIELD_NUMBER: _ClassVar[int]
    text: str
    messages: _containers.RepeatedCompositeFieldContainer[Message]
    facts: _containers.RepeatedCompositeFieldContainer[Fact]
    episodes: _containers.RepeatedCompositeFieldContainer[Episode]
    profile: Profile
    degraded: _containers.RepeatedScalarFieldContainer[str]
    explanations: _containers.RepeatedCompositeFieldContainer[Explanation]
    question: str
    shared: _containers.RepeatedCompositeFieldContainer[RecallResponse]
    tokens: int
    def __init__(self, text: _Optional[str] = ..., messages: _Optional[_Iterable[_Union[Message, _Mapping]]] = ..., facts: _Optional[_Iterable[_Union[Fact, _Mapping]]] = ..., episodes: _Optional[_Iterable[_Union[Episode, _Mapping]]] = ..., profile: _Optional[_Union[Profile, _Mapping]] = ..., degraded: _Optional[_Iterable[str]] = ..., explanations: _Optional[_Iterable[_Union[Explanation, _Mapping]]] = ..., question: _Optional[str] = ..., shared: _Optional[_Iterable[_Union[RecallResponse, _Mapping]]] = ..., tokens: _Optional[int] = ...) -> None: ...

class Explanation(_message.Message):
    __slots__ = ("item_id", "signals")
    class SignalsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    ITEM_ID_FIELD_NUMBER: _ClassVar[int]
    SIGNALS_FIELD_NUMBER: _ClassVar[int]
    item_id: str
    signals: _containers.ScalarMap[str, float]
    def __init__(self, item_id: _Optional[str] = ..., signals: _Optional[_Mapping[str, float]] = ...) -> None: ...

class GetRequest(_message.Message):
    __slots__ = ("scope", "id")
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    scope: Scope
    id: str
    def __init__(self, scope: _Optional[_Union[Scope, _Mapping]] = ..., id: _Optional[str] = ...) -> None: ...

class ListRequest(_message.Message):
    __slots__ = ("scope", "page_size", "page_token")
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    scope: Scope
    page_size: int
    page_token: str
    def __init__(self, scope: _Optional[_Union[Scope, _Mapping]] = ..., page_size: _Optional[int] = ..., page_token: _Optional[str] = ...) -> None: ...

class ForgetRequest(_message.Message):
    __slots__ = ("scope", "request_id", "id")
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    scope: Scope
    request_id: str
    id: str
    def __init__(self, scope: _Optional[_Union[Scope, _Mapping]] = ..., request_id: _Optional[str] = ..., id: _Optional[str] = ...) -> None: ...

class EraseRequest(_message.Message):
    __slots__ = ("scope", "request_id")
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    scope: Scope
    request_id: str
    def __init__(self, scope: _Optional[_Union[Scope, _Mapping]] = ..., request_id: _Optional[str] = ...) -> None: ...

class Removal(_message.Message):
    __slots__ = ("messages", "facts", "episodes", "profile_versions", "shared_messages", "at")
    MESSAGES_FIELD_NUMBER: _ClassVar[int]
    FACTS_FIELD_NUMBER: _ClassVar[int]
    EPISODES_FIELD_NUMBER: _ClassVar[int]
    PROFILE_VERSIONS_FIELD_NUMBER: _ClassVar[int]
    SHARED_MESSAGES_FIELD_NUMBER: _ClassVar[int]
    AT_FIELD_NUMBER: _ClassVar[int]
    messages: int
    facts: int
    episodes: int
    profile_versions: int
    shared_messages: int
    at: str
    def __init__(self, messages: _Optional[int] = ..., facts: _Optional[int] = ..., episodes: _Optional[int] = ..., profile_versions: _Optional[int] = ..., shared_messages: _Optional[int] = ..., at: _Optional[str] = ...) -> None: ...

class ListMessagesRequest(_message.Message):
    __slots__ = ("scope", "page_size", "page_token", "filter", "newest_first")
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    FILTER_FIELD_NUMBER: _ClassVar[int]
    NEWEST_FIRST_FIELD_NUMBER: _ClassVar[int]
    scope: Scope
    page_size: int
    page_token: str
    filter: Filter
    newest_first: bool
    def __init__(self, scope: _Optional[_Union[Scope, _Mapping]] = ..., page_size: _Optional[int] = ..., page_token: _Optional[str] = ..., filter: _Optional[_Union[Filter, _Mapping]] = ..., newest_first: bool = ...) -> None: ...

class ListMessagesResponse(_message.Message):
    __slots__ = ("messages", "next_page_token")
    MESSAGES_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    messages: _containers.RepeatedCompositeFieldContainer[Message]
    next_page_token: str
    def __init__(self, messages: _Optional[_Iterable[_Union[Message, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class UpdateMessageRequest(_message.Message):
    __slots__ = ("scope", "request_id", "id", "metadata_json", "expires_at")
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    METADATA_JSON_FIELD_NUMBER: _ClassVar[int]
    EXPIRES_AT_FIELD_NUMBER: _ClassVar[int]
    scope: Scope
    request_id: str
    id: str
    metadata_json: str
    expires_at: str
    def __init__(self, scope: _Optional[_Union[Scope, _Mapping]] = ..., request_id: _Optional[str] = ..., id: _Optional[str] = ..., metadata_json: _Optional[str] = ..., expires_at: _Optional[str] = ...) -> None: ...

class GetProfileRequest(_message.Message):
    __slots__ = ("scope",)
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    scope: Scope
    def __init__(self, scope: _Optional[_Union[Scope, _Mapping]] = ...) -> None: ...

class UpdateProfileRequest(_message.Message):
    __slots__ = ("scope", "request_id", "name", "time_zone", "summary", "preferences_json", "attributes_json", "if_version")
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    TIME_ZONE_FIELD_NUMBER: _ClassVar[int]
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    PREFERENCES_JSON_FIELD_NUMBER: _ClassVar[int]
    ATTRIBUTES_JSON_FIELD_NUMBER: _ClassVar[int]
    IF_VERSION_FIELD_NUMBER: _ClassVar[int]
    scope: Scope
    request_id: str
    name: str
    time_zone: str
    summary: str
    preferences_json: str
    attributes_json: str
    if_version: int
    def __init__(self, scope: _Optional[_Union[Scope, _Mapping]] = ..., request_id: _Optional[str] = ..., name: _Optional[str] = ..., time_zone: _Optional[str] = ..., summary: _Optional[str] = ..., preferences_json: _Optional[str] = ..., attributes_json: _Optional[str] = ..., if_version: _Optional[int] = ...) -> None: ...

class ListProfileVersionsResponse(_message.Message):
    __slots__ = ("versions", "next_page_token")
    VERSIONS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    versions: _containers.RepeatedCompositeFieldContainer[Profile]
    next_page_token: str
    def __init__(self, versions: _Optional[_Iterable[_Union[Profile, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class CompileProfileRequest(_message.Message):
    __slots__ = ("scope", "request_id")
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    scope: Scope
    request_id: str
    def __init__(self, scope: _Optional[_Union[Scope, _Mapping]] = ..., request_id: _Optional[str] = ...) -> None: ...

class AddFactRequest(_message.Message):
    __slots__ = ("scope", "request_id", "subject", "predicate", "object", "topic", "at", "until", "confidence", "properties_json", "pinned", "agent", "message_id", "quote")
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    SUBJECT_FIELD_NUMBER: _ClassVar[int]
    PREDICATE_FIELD_NUMBER: _ClassVar[int]
    OBJECT_FIELD_NUMBER: _ClassVar[int]
    TOPIC_FIELD_NUMBER: _ClassVar[int]
    AT_FIELD_NUMBER: _ClassVar[int]
    UNTIL_FIELD_NUMBER: _ClassVar[int]
    CONFIDENCE_FIELD_NUMBER: _ClassVar[int]
    PROPERTIES_JSON_FIELD_NUMBER: _ClassVar[int]
    PINNED_FIELD_NUMBER: _ClassVar[int]
    AGENT_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_ID_FIELD_NUMBER: _ClassVar[int]
    QUOTE_FIELD_NUMBER: _ClassVar[int]
    scope: Scope
    request_id: str
    subject: str
    predicate: str
    object: str
    topic: str
    at: str
    until: str
    confidence: float
    properties_json: str
    pinned: bool
    agent: str
    message_id: str
    quote: str
    def __init__(self, scope: _Optional[_Union[Scope, _Mapping]] = ..., request_id: _Optional[str] = ..., subject: _Optional[str] = ..., predicate: _Optional[str] = ..., object: _Optional[str] = ..., topic: _Optional[str] = ..., at: _Optional[str] = ..., until: _Optional[str] = ..., confidence: _Optional[float] = ..., properties_json: _Optional[str] = ..., pinned: bool = ..., agent: _Optional[str] = ..., message_id: _Optional[str] = ..., quote: _Optional[str] = ...) -> None: ...

class CorrectFactRequest(_message.Message):
    __slots__ = ("scope", "request_id", "id", "subject", "predicate", "object", "at")
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    SUBJECT_FIELD_NUMBER: _ClassVar[int]
    PREDICATE_FIELD_NUMBER: _ClassVar[int]
    OBJECT_FIELD_NUMBER: _ClassVar[int]
    AT_FIELD_NUMBER: _ClassVar[int]
    scope: Scope
    request_id: str
    id: str
    subject: str
    predicate: str
    object: str
    at: str
    def __init__(self, scope: _Optional[_Union[Scope, _Mapping]] = ..., request_id: _Optional[str] = ..., id: _Optional[str] = ..., subject: _Optional[str] = ..., predicate: _Optional[str] = ..., object: _Optional[str] = ..., at: _Optional[str] = ...) -> None: ...

class UpdateFactRequest(_message.Message):
    __slots__ = ("scope", "request_id", "id", "until", "pinned", "properties_json")
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    UNTIL_FIELD_NUMBER: _ClassVar[int]
    PINNED_FIELD_NUMBER: _ClassVar[int]
    PROPERTIES_JSON_FIELD_NUMBER: _ClassVar[int]
    scope: Scope
    request_id: str
    id: str
    until: str
    pinned: bool
    properties_json: str
    def __init__(self, scope: _Optional[_Union[Scope, _Mapping]] = ..., request_id: _Optional[str] = ..., id: _Optional[str] = ..., until: _Optional[str] = ..., pinned: bool = ..., properties_json: _Optional[str] = ...) -> None: ...

class ListFactsRequest(_message.Message):
    __slots__ = ("scope", "page_size", "page_token", "filter", "newest_first", "subject", "predicate", "as_of", "history", "state")
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    FILTER_FIELD_NUMBER: _ClassVar[int]
    NEWEST_FIRST_FIELD_NUMBER: _ClassVar[int]
    SUBJECT_FIELD_NUMBER: _ClassVar[int]
    PREDICATE_FIELD_NUMBER: _ClassVar[int]
    AS_OF_FIELD_NUMBER: _ClassVar[int]
    HISTORY_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    scope: Scope
    page_size: int
    page_token: str
    filter: Filter
    newest_first: bool
    subject: str
    predicate: str
    as_of: str
    history: bool
    state: Fact.State
    def __init__(self, scope: _Optional[_Union[Scope, _Mapping]] = ..., page_size: _Optional[int] = ..., page_token: _Optional[str] = ..., filter: _Optional[_Union[Filter, _Mapping]] = ..., newest_first: bool = ..., subject: _Optional[str] = ..., predicate: _Optional[str] = ..., as_of: _Optional[str] = ..., history: bool = ..., state: _Optional[_Union[Fact.State, str]] = ...) -> None: ...

class ListFactsResponse(_message.Message):
    __slots__ = ("facts", "next_page_token")
    FACTS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    facts: _containers.RepeatedCompositeFieldContainer[Fact]
    next_page_token: str
    def __init__(self, facts: _Optional[_Iterable[_Union[Fact, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class WalkGraphRequest(_message.Message):
    __slots__ = ("scope", "entity", "hops", "limit")
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    ENTITY_FIELD_NUMBER: _ClassVar[int]
    HOPS_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    scope: Scope
    entity: str
    hops: int
    limit: int
    def __init__(self, scope: _Optional[_Union[Scope, _Mapping]] = ..., entity: _Optional[str] = ..., hops: _Optional[int] = ..., limit: _Optional[int] = ...) -> None: ...

class WalkGraphResponse(_message.Message):
    __slots__ = ("facts", "truncated")
    FACTS_FIELD_NUMBER: _ClassVar[int]
    TRUNCATED_FIELD_NUMBER: _ClassVar[int]
    facts: _containers.RepeatedCompositeFieldContainer[Fact]
    truncated: bool
    def __init__(self, facts: _Optional[_Iterable[_Union[Fact, _Mapping]]] = ..., truncated: bool = ...) -> None: ...

class ReviewFactRequest(_message.Message):
    __slots__ = ("scope", "request_id", "id", "decision", "subject", "predicate", "object")
    class Decision(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        DECISION_UNSPECIFIED: _ClassVar[ReviewFactRequest.Decision]
        APPROVE: _ClassVar[ReviewFactRequest.Decision]
        REJECT: _ClassVar[ReviewFactRequest.Decision]
        UNDO: _ClassVar[ReviewFactRequest.Decision]
    DECISION_UNSPECIFIED: ReviewFactRequest.Decision
    APPROVE: ReviewFactRequest.Decision
    REJECT: ReviewFactRequest.Decision
    UNDO: ReviewFactRequest.Decision
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    DECISION_FIELD_NUMBER: _ClassVar[int]
    SUBJECT_FIELD_NUMBER: _ClassVar[int]
    PREDICATE_FIELD_NUMBER: _ClassVar[int]
    OBJECT_FIELD_NUMBER: _ClassVar[int]
    scope: Scope
    request_id: str
    id: str
    decision: ReviewFactRequest.Decision
    subject: str
    predicate: str
    object: str
    def __init__(self, scope: _Optional[_Union[Scope, _Mapping]] = ..., request_id: _Optional[str] = ..., id: _Optional[str] = ..., decision: _Optional[_Union[ReviewFactRequest.Decision, str]] = ..., subject: _Optional[str] = ..., predicate: _Optional[str] = ..., object: _Optional[str] = ...) -> None: ...

class AddEpisodeRequest(_message.Message):
    __slots__ = ("scope", "request_id", "summary", "kind", "themes", "at", "grave", "pinned", "agent")
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    THEMES_FIELD_NUMBER: _ClassVar[int]
    AT_FIELD_NUMBER: _ClassVar[int]
    GRAVE_FIELD_NUMBER: _ClassVar[int]
    PINNED_FIELD_NUMBER: _ClassVar[int]
    AGENT_FIELD_NUMBER: _ClassVar[int]
    scope: Scope
    request_id: str
    summary: str
    kind: str
    themes: _containers.RepeatedScalarFieldContainer[str]
    at: str
    grave: bool
    pinned: bool
    agent: str
    def __init__(self, scope: _Optional[_Union[Scope, _Mapping]] = ..., request_id: _Optional[str] = ..., summary: _Optional[str] = ..., kind: _Optional[str] = ..., themes: _Optional[_Iterable[str]] = ..., at: _Optional[str] = ..., grave: bool = ..., pinned: bool = ..., agent: _Optional[str] = ...) -> None: ...

class UpdateEpisodeRequest(_message.Message):
    __slots__ = ("scope", "request_id", "id", "resolved", "at", "pinned")
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    RESOLVED_FIELD_NUMBER: _ClassVar[int]
    AT_FIELD_NUMBER: _ClassVar[int]
    PINNED_FIELD_NUMBER: _ClassVar[int]
    scope: Scope
    request_id: str
    id: str
    resolved: bool
    at: str
    pinned: bool
    def __init__(self, scope: _Optional[_Union[Scope, _Mapping]] = ..., request_id: _Optional[str] = ..., id: _Optional[str] = ..., resolved: bool = ..., at: _Optional[str] = ..., pinned: bool = ...) -> None: ...

class ListEpisodesResponse(_message.Message):
    __slots__ = ("episodes", "next_page_token")
    EPISODES_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    episodes: _containers.RepeatedCompositeFieldContainer[Episode]
    next_page_token: str
    def __init__(self, episodes: _Optional[_Iterable[_Union[Episode, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class ListJobsResponse(_message.Message):
    __slots__ = ("jobs", "next_page_token")
    JOBS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    jobs: _containers.RepeatedCompositeFieldContainer[Job]
    next_page_token: str
    def __init__(self, jobs: _Optional[_Iterable[_Union[Job, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class RetryJobRequest(_message.Message):
    __slots__ = ("scope", "request_id", "id")
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    scope: Scope
    request_id: str
    id: str
    def __init__(self, scope: _Optional[_Union[Scope, _Mapping]] = ..., request_id: _Optional[str] = ..., id: _Optional[str] = ...) -> None: ...

class RateRecallRequest(_message.Message):
    __slots__ = ("scope", "request_id", "query", "item_id", "helpful")
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    QUERY_FIELD_NUMBER: _ClassVar[int]
    ITEM_ID_FIELD_NUMBER: _ClassVar[int]
    HELPFUL_FIELD_NUMBER: _ClassVar[int]
    scope: Scope
    request_id: str
    query: str
    item_id: str
    helpful: bool
    def __init__(self, scope: _Optional[_Union[Scope, _Mapping]] = ..., request_id: _Optional[str] = ..., query: _Optional[str] = ..., item_id: _Optional[str] = ..., helpful: bool = ...) -> None: ...

class ListRatingsResponse(_message.Message):
    __slots__ = ("ratings", "next_page_token")
    RATINGS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    ratings: _containers.RepeatedCompositeFieldContainer[Rating]
    next_page_token: str
    def __init__(self, ratings: _Optional[_Iterable[_Union[Rating, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class ListScopesRequest(_message.Message):
    __slots__ = ("page_size", "page_token", "awaiting_review")
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    AWAITING_REVIEW_FIELD_NUMBER: _ClassVar[int]
    page_size: int
    page_token: str
    awaiting_review: bool
    def __init__(self, page_size: _Optional[int] = ..., page_token: _Optional[str] = ..., awaiting_review: bool = ...) -> None: ...

class ListScopesResponse(_message.Message):
    __slots__ = ("scopes", "next_page_token")
    SCOPES_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    scopes: _containers.RepeatedCompositeFieldContainer[Scope]
    next_page_token: str
    def __init__(self, scopes: _Optional[_Iterable[_Union[Scope, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class Record(_message.Message):
    __slots__ = ("profile", "message", "fact", "episode", "rating")
    PROFILE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    FACT_FIELD_NUMBER: _ClassVar[int]
    EPISODE_FIELD_NUMBER: _ClassVar[int]
    RATING_FIELD_NUMBER: _ClassVar[int]
    profile: Profile
    message: Message
    fact: Fact
    episode: Episode
    rating: Rating
    def __init__(self, profile: _Optional[_Union[Profile, _Mapping]] = ..., message: _Optional[_Union[Message, _Mapping]] = ..., fact: _Optional[_Union[Fact, _Mapping]] = ..., episode: _Optional[_Union[Episode, _Mapping]] = ..., rating: _Optional[_Union[Rating, _Mapping]] = ...) -> None: ...

class ExportResponse(_message.Message):
    __slots__ = ("records", "next_page_token")
    RECORDS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    records: _containers.RepeatedCompositeFieldContainer[Record]
    next_page_token: str
    def __init__(self, records: _Optional[_Iterable[_Union[Record, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class ImportRequest(_message.Message):
    __slots__ = ("scope", "request_id", "records")
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    RECORDS_FIELD_NUMBER: _ClassVar[int]
    scope: Scope
    request_id: str
    records: _containers.RepeatedCompositeFieldContainer[Record]
    def __init__(self, scope: _Optional[_Union[Scope, _Mapping]] = ..., request_id: _Optional[str] = ..., records: _Optional[_Iterable[_Union[Record, _Mapping]]] = ...) -> None: ...

class ImportResponse(_message.Message):
    __slots__ = ("stored", "skipped", "forgotten")
    STORED_FIELD_NUMBER: _ClassVar[int]
    SKIPPED_FIELD_NUMBER: _ClassVar[int]
    FORGOTTEN_FIELD_NUMBER: _ClassVar[int]
    stored: int
    skipped: int
    forgotten: int
    def __init__(self, stored: _Optional[int] = ..., skipped: _Optional[int] = ..., forgotten: _Optional[int] = ...) -> None: ...
