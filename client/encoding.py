"""Python values to requests. A value that cannot be sent is refused by its argument's name."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import UTC, date, datetime, timedelta
from typing import Any, Protocol, TypedDict, TypeVar

from google.protobuf.message import Message as Proto

from memshard.protos import limits
from memshard.protos import memory_pb2 as pb
from memshard.protos.errors import InvalidArgumentError

M = TypeVar("M", bound=Proto)

When = datetime | date | str
JsonObject = Mapping[str, Any]


class Model(Protocol):
    """A pydantic model, such as the `openai` package's `ChatCompletionMessage`."""

    def model_dump(self) -> dict[str, Any]: ...


Turn = str | Mapping[str, Any] | Model | pb.Message


class Filters(TypedDict, total=False):
    """An item must pass every one that is given. `since` is inclusive and `until` exclusive."""

    where: JsonObject | None
    conversation: str | None
    author: str | None
    agent: str | None
    role: str | None
    since: When | None
    until: When | None


_TIME_FIELDS = frozenset({"at", "as_of", "expires_at", "since", "until"})
_TURN_FIELDS = frozenset(
    {"id", "role", "name", "at", "conversation", "author", "agent", "expires_at"}
)
# A dict is named before Mapping, which is slow to test for.
_MAPPINGS = (dict, Mapping)
_ONE_TURN = (str, bytes, *_MAPPINGS)
_REFUSED_BY_PROTOBUF = (TypeError, ValueError, OverflowError, SystemError)
# Room for the scope, the request id and each item's framing.
_BATCH_BYTES = limits.REQUEST_BYTES - 64 * limits.KIB
_to_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode


def build(kind: Callable[..., M], fields: dict[str, Any]) -> M:
    """None leaves a field unset. Times and `*_json` fields are given as Python values."""
    given = {}
    for name, value in fields.items():
        if value is None:
            continue
        if name in _TIME_FIELDS:
            value = value.isoformat() if isinstance(value, date) else value
        elif "_json" in name:
            value = _json_text(name.removesuffix("_json"), value)
        given[name] = value
    try:
        return kind(**given)
    except _REFUSED_BY_PROTOBUF:
        for name, value in given.items():
            _check_field(kind, name, value)
        raise


def build_filter(filters: Filters) -> pb.Filter | None:
    if not filters:
        return None
    if unknown := filters.keys() - Filters.__annotations__.keys():
        raise InvalidArgumentError(
            f"unknown argument {min(unknown)!r}; the filters are "
            + ", ".join(Filters.__annotations__)
        )
    fields: dict[str, Any] = dict(filters)
    fields["where_json"] = fields.pop("where", None)
    return build(pb.Filter, fields) if any(it is not None for it in fields.values()) else None


def build_messages(turns: Turn | Iterable[Turn], defaults: dict[str, Any]) -> list[pb.Message]:
    """`defaults` holds the fields for turns that do not set their own."""
    defaults = {name: value for name, value in defaults.items() if value is not None}
    is_one_turn = isinstance(turns, _ONE_TURN) or hasattr(turns, "model_dump")
    if is_one_turn or not isinstance(turns, Iterable):
        return [build_message(turns, defaults)]
    messages = []
    for index, turn in enumerate(turns):
        try:
            messages.append(build_message(turn, defaults))
        except InvalidArgumentError as error:
            raise InvalidArgumentError(f"messages[{index}]: {error}") from None
    return messages


def expiry(expires_at: When | None, ttl: timedelta | float | None) -> When | None:
    if ttl is None:
        return expires_at
    if expires_at is not None:
        raise InvalidArgumentError("give expires_at or ttl, not both")
    try:
        span = ttl if isinstance(ttl, timedelta) else timedelta(seconds=ttl)
        if span > timedelta(0):
            return datetime.now(UTC) + span
    except (TypeError, ValueError, OverflowError):
        pass
    raise InvalidArgumentError("ttl must be a positive timedelta or number of seconds")


def in_batches(items: Iterable[M]) -> Iterator[list[M]]:
    """Split a write into calls that each stay under the count and byte limits."""
    batch: list[M] = []
    batch_bytes = 0
    for item in items:
        size = item.ByteSize()
        if batch and (len(batch) == limits.MESSAGES_PER_CALL or batch_bytes + size > _BATCH_BYTES):
            yield batch
            batch, batch_bytes = [], 0
        batch.append(item)
        batch_bytes += size
    if batch:
        yield batch


def build_message(turn: object, defaults: dict[str, Any]) -> pb.Message:
    if isinstance(turn, str):
        fields = {**defaults, "content": turn}
    elif isinstance(turn, _MAPPINGS):
        fields = _turn_fields(turn, defaults)
    elif isinstance(turn, pb.Message):
        fields = {**defaults}
    elif hasattr(turn, "model_dump"):
        fields = _turn_fields(turn.model_dump(), defaults)
    else:
        raise InvalidArgumentError(
            f"a message is a str, a dict or an OpenAI message, not {type(turn).__name__}"
        )
    message = build(pb.Message, fields)
    if isinstance(turn, pb.Message):
        message.MergeFrom(turn)
    # Checked here too, so that a long list is refused before any of it is stored.
    if (size := message.ByteSize()) > limits.CONTENT_BYTES:
        limits.check_size("content", message.content, limits.CONTENT_BYTES)
        limits.check_count("the message's size in bytes", size, limits.MESSAGE_BYTES)
    return message


def _turn_fields(turn: Mapping[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    fields, extra = dict(defaults), {}
    for key, value in turn.items():
        if value is None:
            continue
        if key in _TURN_FIELDS:
            fields[key] = value
        elif key == "content":
            fields["parts_json" if isinstance(value, (list, tuple)) else "content"] = value
        elif key == "metadata":
            shared: Any = defaults.get("metadata_json")
            mergeable = isinstance(shared, Mapping) and isinstance(value, Mapping)
            fields["metadata_json"] = {**shared, **value} if mergeable else value
        else:
            extra[key] = value
    if extra:
        # {"text": "…"} would be stored, and never found.
        if "role" not in turn and "content" not in turn:
            raise InvalidArgumentError('a message needs "content" or "role"')
        fields["extra_json"] = extra
    return fields


def _json_text(name: str, value: object) -> str:
    if name != "parts" and not isinstance(value, dict):
        if not isinstance(value, Mapping):
            raise InvalidArgumentError(f"{name} must be a dict, not {type(value).__name__}")
        value = dict(value)
    try:
        return _to_json(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidArgumentError(f"{name} cannot be written as JSON: {error}") from None


def _check_field(kind: Callable[..., Proto], name: str, value: object) -> None:
    try:
        kind(**{name: value})
    except _REFUSED_BY_PROTOBUF:
        raise InvalidArgumentError(f"{name.removesuffix('_json')} {_fault(name, value)}") from None


def _fault(name: str, value: object) -> str:
    for text in value if isinstance(value, list) else [value]:
        try:
            if isinstance(text, str):
                text.encode()
        except UnicodeEncodeError as error:
            return f"holds a lone surrogate at character {error.start}, which UTF-8 cannot encode"
    if name in _TIME_FIELDS:
        return f"must be a datetime or an ISO 8601 string, not {type(value).__name__}"
    if isinstance(value, int | float):
        return f"cannot be {value!r}: wrong type or out of range"
    return f"cannot be of type {type(value).__name__}"
