"""What calls return: read-only views of the reply. A field is decoded when first read.

An absent time is None; absent text is empty. docs/api.md and memory.proto explain the fields.
"""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, ClassVar, Generic, Literal, Self, TypeVar, cast, overload

from memshard.protos import memory_pb2 as pb

T = TypeVar("T")

Json = dict[str, Any]
FactState = Literal["current", "superseded", "ended", "corrected", "pending", "rejected"]
JobState = Literal["queued", "running", "done", "failed"]


class Result:
    """Base of the views. Two are equal when they hold the same data."""

    _fields: ClassVar[tuple[str, ...]] = ()

    def __init__(self, proto: Any) -> None:
        self.proto = proto

    def __init_subclass__(cls) -> None:
        cls._fields += tuple(name for name, it in vars(cls).items() if isinstance(it, _Field))

    def to_dict(self) -> Json:
        """Every field, ready for `json.dumps`."""
        return {name: _plain(getattr(self, name)) for name in self._fields}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Result) and self.proto == other.proto

    def __repr__(self) -> str:
        shown = (f"{name}={value!r}" for name, value in self.to_dict().items() if value)
        return f"{type(self).__name__}({', '.join(shown)})"


class _Field(Generic[T]):
    """Decodes the proto field of the same name, or `source`, and keeps the value."""

    def __init__(self, decode: Callable[[Any], T] | None = None, source: str = "") -> None:
        self._decode = decode
        self._source = source

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name
        self._source = self._source or name

    @overload
    def __get__(self, result: None, owner: type) -> Self: ...
    @overload
    def __get__(self, result: Result, owner: type) -> T: ...
    def __get__(self, result: Result | None, owner: type) -> Self | T:
        if result is None:
            return self
        value: T = self._read(result.proto)
        result.__dict__[self._name] = value
        return value

    def _read(self, proto: Any) -> T:
        value: T = getattr(proto, self._source)
        return value if self._decode is None else self._decode(value)


class _Content(_Field[str | list[Json] | None]):
    def _read(self, proto: pb.Message) -> str | list[Json] | None:
        if proto.HasField("content"):
            return proto.content
        return json.loads(proto.parts_json) if proto.parts_json else None


def _plain(value: Any) -> Any:
    if isinstance(value, Result):
        return value.to_dict()
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return value.isoformat() if isinstance(value, datetime) else value


def _time() -> _Field[datetime]:
    # Only the profile of an unknown user lacks its time, and that field is optional.
    return cast(_Field[datetime], _optional_time())


def _optional_time() -> _Field[datetime | None]:
    return _Field(lambda text: datetime.fromisoformat(text) if text else None)


def _object(source: str) -> _Field[Json]:
    return _Field(lambda text: json.loads(text) if text else {}, source)


def _list_of(wrap: Callable[[Any], T]) -> _Field[list[T]]:
    return _Field(lambda items: [wrap(item) for item in items])


def _signals(explanations: Iterable[pb.Explanation]) -> dict[str, dict[str, float]]:
    return {explanation.item_id: dict(explanation.signals) for explanation in explanations}


class Message(Result):
    """One turn of a conversation, word for word."""

    id = _Field[str]()
    role = _Field[str]()
    content = _Content()
    name = _Field[str]()
    at = _time()
    conversation = _Field[str]()
    author = _Field[str]()
    agent = _Field[str]()
    metadata = _object("metadata_json")
    expires_at = _optional_time()
    extra = _object("extra_json")
    score = _Field[float]()

    @property
    def text(self) -> str:
        """The words of the content, whatever its shape."""
        return text_of(self.content)


_TEXT_PARTS = ("text", "input_text", "output_text")


def text_of(content: str | Iterable[Json] | None) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    texts = (part for part in content if isinstance(part, dict) and part.get("type") in _TEXT_PARTS)
    return "\n".join(str(part.get("text", "")) for part in texts)


class Source(Result):
    """Where a fact or episode came from."""

    message_id = _Field[str]()
    quote = _Field[str]()
    at = _optional_time()
    agent = _Field[str]()


class Fact(Result):
    """A statement about an entity, and the period in which it held."""

    id = _Field[str]()
    subject = _Field[str]()
    predicate = _Field[str]()
    object = _Field[str]()
    topic = _Field[str]()
    confidence = _Field[float]()
    state = _Field(lambda state: cast(FactState, pb.Fact.State.Name(state).lower()))
    valid_from = _time()
    valid_to = _optional_time()
    recorded_at = _time()
    reviewed_at = _optional_time()
    superseded_by = _Field[str]()
    sources = _list_of(Source)
    endings = _list_of(Source)
    properties = _object("properties_json")
    pinned = _Field[bool]()
    score = _Field[float]()


class Episode(Result):
    """A significant life event, ongoing situation or recurring pattern."""

    id = _Field[str]()
    summary = _Field[str]()
    kind = _Field[str]()
    themes = _list_of(str)
    at = _time()
    resolved_at = _optional_time()
    resolved_by = _Field(lambda source: Source(source) if source.ListFields() else None)
    grave = _Field[bool]()
    sources = _list_of(Source)
    recorded_at = _time()
    pinned = _Field[bool]()
    score = _Field[float]()


class Profile(Result):
    """Who this is. The version is 0 while nothing is known."""

    version = _Field[int]()
    name = _Field[str]()
    time_zone = _Field[str]()
    summary = _Field[str]()
    preferences = _object("preferences_json")
    attributes = _object("attributes_json")
    narrative = _Field[str]()
    narrative_fact_ids = _list_of(str)
    updated_at = _optional_time()


class Job(Result):
    """Durable background work on a scope."""

    id = _Field[str]()
    kind = _Field[str]()
    state = _Field(lambda state: cast(JobState, pb.Job.State.Name(state).lower()))
    message_ids = _list_of(str)
    attempts = _Field[int]()
    error = _Field[str]()
    created_at = _time()
    run_at = _optional_time()
    learned = _Field[int]()
    rejected = _Field[int]()
    prompt_tokens = _Field[int]()
    completion_tokens = _Field[int]()


class Rating(Result):
    """A judgement of one recalled item."""

    query = _Field[str]()
    item_id = _Field[str]()
    helpful = _Field[bool]()
    rated_at = _time()


class Recall(Result):
    """What an agent should know. `text` is ready for the prompt; each layer is best first."""

    text = _Field[str]()
    tokens = _Field[int]()
    messages = _list_of(Message)
    facts = _list_of(Fact)
    episodes = _list_of(Episode)
    profile = _Field(Profile)
    degraded = _list_of(str)
    explanations = _Field(_signals)
    question = _Field[str]()
    shared: "_Field[list[Recall]]" = _list_of(lambda proto: Recall(proto))


class Remembered(Result):
    """The ids of the messages in the order sent, and how many of them were new."""

    message_ids = _list_of(str)
    stored = _Field[int]()
    forgotten = _Field[int]()
    job_id = _Field[str]()


class Removal(Result):
    """The receipt of a forget or an erase."""

    messages = _Field[int]()
    facts = _Field[int]()
    episodes = _Field[int]()
    profile_versions = _Field[int]()
    shared_messages = _Field[int]()
    at = _time()


class Imported(Result):
    """How many records were new, how many the scope already had, and how many it had forgotten."""

    stored = _Field[int]()
    skipped = _Field[int]()
    forgotten = _Field[int]()


class Walk(list[Fact]):
    """The facts around an entity, nearest first. `truncated` says that the limit cut it short."""

    def __init__(self, facts: Iterable[Fact], truncated: bool) -> None:
        super().__init__(facts)
        self.truncated = truncated


@dataclass(frozen=True)
class Review(Generic[T]):
    """A fact that waits for review, and the scope in which to decide on it."""

    scope: T
    fact: Fact
