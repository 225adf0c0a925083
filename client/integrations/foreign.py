"""mem0 exports and chat logs, as messages. A row's id depends on nothing but the file's content,
so reading it again gives the same ids, also after a bad row was mended.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from typing import Any

from memshard.client.encoding import build_message
from memshard.client.integrations.files import Entry, Problem, Row, ScopeName, Values, within
from memshard.client.integrations.times import DateOrder, parse_time
from memshard.client.integrations.turn_ids import TurnIds, digest
from memshard.client.results import Json
from memshard.protos.errors import InvalidArgumentError

_MEM0_DEFAULT_ROWS = 20
# Our name for a field: the names that chat logs give it, in order of preference.
_CHAT_NAMES = {
    "at": ("at", "timestamp", "created_at", "created", "create_time", "datetime", "date", "time"),
    "conversation": ("conversation", "conversation_id", "session_id", "thread_id"),
    "user_id": ("user_id", "user"),
    "agent": ("agent", "agent_id"),
}
_TURN_NAMES = {
    "role": ("role", "sender", "speaker", "from"),
    "content": ("content", "text", "message", "value", "body", "parts"),
}
_ROLES = {
    **dict.fromkeys(("user", "human", "customer"), "user"),
    **dict.fromkeys(("assistant", "ai", "bot", "model", "gpt", "agent"), "assistant"),
    **dict.fromkeys(("tool", "function"), "tool"),
    "system": "system",
    "developer": "developer",
}
# Holds the place and name of the list that a turn is in. No field of a file keeps a capital.
_LIST = "LIST"
_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|[ -]")


@dataclass(frozen=True)
class Defaults:
    """For rows that do not say."""

    scope: ScopeName | None = None
    conversation: str | None = None
    date_order: DateOrder | None = None


def read_mem0(values: Values, defaults: Defaults) -> Iterator[Entry]:
    for value in values:
        if isinstance(value, Problem):
            yield value
            continue
        rows = value.data
        if isinstance(rows, dict):
            rows = rows.get("results", rows.get("memories", rows))
        if not isinstance(rows, list):
            yield _mem0_entry(value.place or "row 1", rows, defaults)
            continue
        for number, row in enumerate(rows, 1):
            yield _mem0_entry(within(value.place, f"row {number}"), row, defaults)
        if len(rows) == _MEM0_DEFAULT_ROWS:
            warning = "mem0 returns 20 rows unless given top_k, so this export may be cut short"
            yield Problem("warning", warning, is_failure=False)


def _mem0_entry(place: str, data: Any, defaults: Defaults) -> Entry:
    try:
        row = _fields(data)
        if "memory" not in row:
            raise InvalidArgumentError('a mem0 row needs "memory"')
        scope = _scope(row.pop("user_id", None), defaults)
        row.pop("hash", None)
        turn = {
            "content": _text(row.pop("memory")),
            "role": _role(row.pop("role", "user")),
            "at": _time(row, "created_at", defaults),
            "expires_at": _end_of(_time(row, "expiration_date", defaults)),
            "conversation": _text(row.pop("run_id", defaults.conversation)),
            "agent": _text(row.pop("agent_id", None)),
            "name": _text(row.pop("actor_id", None)),
            "metadata": row.pop("metadata", None),
        }
        turn["id"] = _text(row.pop("id", None)) or digest(turn)
        return Row(place, scope, build_message({**turn, "mem0": row or None}, {}))
    except InvalidArgumentError as error:
        return Problem(place, str(error))


def _end_of(day: datetime | None) -> datetime | None:
    """mem0 shows a memory all through its expiration date, in UTC."""
    if day is None or day.tzinfo or day.time() != time():
        return day
    return None if day.year == datetime.max.year else day.replace(tzinfo=UTC) + timedelta(days=1)


def read_chat(values: Values, defaults: Defaults) -> Iterator[Entry]:
    ids = TurnIds()
    for value in values:
        if isinstance(value, Problem):
            ids.skip(value.place)
            yield value
            continue
        for place, data, shared in _chat_turns(value.place, value.data):
            try:
                yield _chat_row(place, _merged(shared, _turn_fields(data)), defaults, ids)
            except InvalidArgumentError as error:
                yield Problem(place, str(error))


def _chat_turns(place: str, data: Any) -> Iterator[tuple[str, Any, Json]]:
    """Each message of a value, with the fields that it takes from its conversation."""
    if isinstance(data, dict) and isinstance(data.get("conversations"), list):
        listed = data["conversations"]
        # In ShareGPT's form, that name holds the turns of one conversation.
        are_turns = any(isinstance(item, dict) and "from" in item for item in listed[:1])
        data = {**data, "messages": listed} if are_turns else listed
    for number, item in enumerate(data if isinstance(data, list) else [data], 1):
        here = within(place, f"row {number}") if isinstance(data, list) else place
        outer = {"messages": item} if isinstance(item, list) else item
        if not isinstance(outer, dict) or not isinstance(outer.get("messages"), list):
            yield here or "row 1", item, {}
            continue
        fields = _chat_fields(outer)
        shared = {name: fields[name] for name in (*_CHAT_NAMES, "metadata") if name in fields}
        if "id" in fields:
            shared.setdefault("conversation", fields["id"])
        # Its opening names an unnamed conversation, and stays the same when it grows.
        shared[_LIST] = here, digest(_opening(outer["messages"]))
        for position, message in enumerate(outer["messages"], 1):
            yield within(here, f"message {position}"), message, shared


def _opening(messages: list[Any]) -> list[Any]:
    contents = []
    for message in messages:
        if isinstance(message, dict):
            turn = _turn_fields(message)
            contents.append(turn.get("content"))
            if _role(turn.get("role")) == "user":
                break
    return contents


def _merged(shared: Json, own: Json) -> Json:
    fields = shared | own
    if isinstance(shared.get("metadata"), dict) and isinstance(own.get("metadata"), dict):
        fields["metadata"] = shared["metadata"] | own["metadata"]
    return fields


def _chat_row(place: str, turn: Json, defaults: Defaults, ids: TurnIds) -> Row:
    # Its text may be under a name that is not known here, and would be stored unsearchable.
    if turn.keys().isdisjoint(("content", "tool_calls", "function_call", "refusal", "audio")):
        raise InvalidArgumentError('a message needs its text, under a name such as "content"')
    scope = _scope(turn.pop("user_id", None), defaults)
    list_place, list_name = turn.pop(_LIST, (None, None))
    turn["conversation"] = turn.get("conversation", defaults.conversation or list_name)
    for name in ("conversation", "name", "author", "agent", "content"):
        turn[name] = _text(turn.get(name))
    turn["role"] = _role(turn.get("role", "user"))
    chat = scope, turn["conversation"], list_place
    by_user = _ROLES.get(turn["role"], "user") == "user"
    opening = ids.follow(chat, turn["content"], by_user=by_user, is_listed=list_name is not None)
    turn["at"] = _time(turn, "at", defaults)
    turn["expires_at"] = _time(turn, "expires_at", defaults)
    if "id" not in turn:
        said = [turn[name] for name in ("conversation", "role", "name", "at", "content")]
        words = [scope, said, turn.get("tool_calls")]
        turn["id"] = ids.next_id(words, None if turn["at"] else opening)
    elif str(turn["id"]).isdigit() and turn["conversation"]:
        # Numbers often start again in each conversation.
        turn["id"] = f"{turn['conversation']}/{turn['id']}"
    return Row(place, scope, build_message({**turn, "id": _text(turn["id"])}, {}))


def _chat_fields(data: Any) -> Json:
    fields = _fields(data)
    if "date" in fields and "time" in fields and len(str(fields["time"])) <= len("10:00:00 PM"):
        fields["date"] = f"{fields['date']} {fields.pop('time')}"
    return _renamed(fields, _CHAT_NAMES)


def _turn_fields(data: Any) -> Json:
    """However a log names the speaker, a bot's words must not pass for the user's."""
    fields = _chat_fields(data)
    if "type" in fields and isinstance(fields.get("data"), dict):
        # LangChain's messages_to_dict.
        fields = _chat_fields(fields.pop("data")) | fields
    fields = _renamed(fields, _TURN_NAMES)
    for name in ("type", "author"):
        if "role" not in fields and str(fields.get(name)).strip().lower() in _ROLES:
            fields["role"] = fields.pop(name)
    if isinstance(parts := fields.get("content"), list):
        fields["content"] = [_part(part) for part in parts]
    return fields


def _part(part: Any) -> Any:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    return {"type": "text", **part} if isinstance(part, dict) and "text" in part else part


def _renamed(fields: Json, table: dict[str, tuple[str, ...]]) -> Json:
    for ours, names in table.items():
        if found := next((name for name in names if name in fields), None):
            fields[ours] = fields.pop(found)
    return fields


def _fields(data: Any) -> Json:
    """The fields that are set, under snake_case names."""
    if not isinstance(data, dict):
        raise InvalidArgumentError(f"expected a JSON object, not {json.dumps(data)[:40]}")
    named = ((_WORD_BREAK.sub("_", key.strip()).lower(), value) for key, value in data.items())
    return {key: it for key, it in named if it is not None and (it != "" or key == "content")}


def _scope(user_id: Any, defaults: Defaults) -> ScopeName:
    if user_id is None:
        if defaults.scope is None:
            raise InvalidArgumentError("it names no user: give --user, --group or --org")
        return defaults.scope
    if not isinstance(_text(user_id), str):
        raise InvalidArgumentError("user_id must be text or a number")
    # A padded id would make a second user, whom an erase of the first misses.
    return "user", _text(user_id).strip()


def _time(fields: Json, name: str, defaults: Defaults) -> datetime | None:
    value = fields.pop(name, None)
    return None if value is None else parse_time(value, defaults.date_order)


def _role(value: Any) -> str:
    role = str(value).strip().lower()
    return _ROLES.get(role, role)


def _text(value: Any) -> Any:
    """A number where text belongs is that text. Any other type is left for the SDK to refuse."""
    return str(value) if type(value) in (int, float) else value
