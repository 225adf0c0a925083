"""A message is checked and completed once, on its way in. What is stored is trusted after."""

import json
import re
from datetime import tzinfo

from memshard.protos import limits
from memshard.protos import memory_pb2 as pb
from memshard.protos.errors import InvalidArgumentError
from memshard.shard.memory.jsontext import parse_json, parse_object
from memshard.shard.memory.times import parse_time

ROLES = ("user", "assistant", "system", "developer", "tool", "function")

_SHORT_FIELDS = ("id", "name", "conversation", "author", "agent")
_TEXT_PARTS = ("text", "input_text", "output_text")
_INLINE_DATA = re.compile(r"data:[\w.+/-]{0,80};base64,[A-Za-z0-9+/=]+")


def complete(message: pb.Message, now: str, zone: tzinfo) -> None:
    """Fill in the defaults, or say what is wrong."""
    if message.role not in ROLES:
        if message.role:
            raise InvalidArgumentError(f"role must be one of {', '.join(ROLES)}")
        message.role = "user"
    if message.ByteSize() > limits.ID_BYTES:
        message.DiscardUnknownFields()
        # Only what never changes counts, so that whatever was stored can be imported again.
        body = message.content + message.parts_json + message.extra_json
        limits.check_size("the whole message", body, limits.MESSAGE_BYTES)
        limits.check_size("content", message.content, limits.CONTENT_BYTES)
        for field in _SHORT_FIELDS:
            limits.check_size(field, getattr(message, field), limits.ID_BYTES)
    if message.parts_json:
        _check_parts(message)
    if message.metadata_json:
        parse_object("metadata", message.metadata_json)
    if message.extra_json:
        parse_object("extra", message.extra_json, limits.CONTENT_BYTES)
    message.at = parse_time("at", message.at, zone).isoformat() if message.at else now
    if message.expires_at:
        message.expires_at = parse_time("expires_at", message.expires_at, zone).isoformat()
    message.score = 0


def text_of(message: pb.Message) -> str:
    """Its words, without images or other inline data."""
    text = message.content
    if not text and message.parts_json:
        text = "\n".join(
            part.get("text", "")
            for part in json.loads(message.parts_json)
            if part["type"] in _TEXT_PARTS
        )
    return _INLINE_DATA.sub("[data]", text) if ";base64," in text else text


def says_the_same(one: pb.Message, other: pb.Message) -> bool:
    return (
        (one.role, one.content, one.author) == (other.role, other.content, other.author)
        and _same_json(one.parts_json, other.parts_json)
        and _same_json(one.extra_json, other.extra_json)
    )


def _same_json(one: str, other: str) -> bool:
    return one == other or bool(one and other and json.loads(one) == json.loads(other))


def _check_parts(message: pb.Message) -> None:
    if message.content:
        raise InvalidArgumentError("give content or parts, not both")
    parts = parse_json("parts", message.parts_json, limits.MESSAGE_BYTES)
    if not isinstance(parts, list) or not all(
        isinstance(part, dict)
        and isinstance(part.get("type"), str)
        and (part["type"] not in _TEXT_PARTS or isinstance(part.get("text"), str))
        for part in parts
    ):
        raise InvalidArgumentError(
            'parts must be a list of objects with a "type", such as {"type": "text", "text": "Hi"}'
        )
    limits.check_size("the text of parts", text_of(message), limits.CONTENT_BYTES)
