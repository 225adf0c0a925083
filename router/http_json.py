"""JSON to protobuf and back, for any message, by its descriptor.

It differs from protobuf's own JSON mapping where that is awkward by hand: names stay snake_case,
integers are numbers, enum values are lower case, and `metadata_json` is `metadata`, whose text
passes through unparsed so that no digit changes.
"""

import functools
import operator
from collections.abc import Callable
from typing import Annotated, Any

import msgspec
from google.protobuf.descriptor import FieldDescriptor

from memshard.protos.errors import InvalidArgumentError

Convert = Callable[[Any], Any]

# Above every limit on a list in the API, so that those give their own, exact errors.
LIST_ITEMS = 20_000

SCALARS: dict[int, Any] = {
    FieldDescriptor.TYPE_STRING: str,
    FieldDescriptor.TYPE_BOOL: bool,
    FieldDescriptor.TYPE_FLOAT: float,
    FieldDescriptor.TYPE_DOUBLE: float,
    FieldDescriptor.TYPE_UINT32: Annotated[int, msgspec.Meta(ge=0, le=2**32 - 1)],
    FieldDescriptor.TYPE_UINT64: Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)],
}

_JSON_SUFFIX = "_json"
_NULL = msgspec.Raw(b"null")
_FLOAT_DIGITS = 6


def json_name(field: Any) -> str:
    name: str = field.name
    return name.removesuffix(_JSON_SUFFIX)


def empty_json(field: Any) -> list[Any] | dict[str, Any] | None:
    """What a field of JSON text stands for when empty; None for any other field."""
    if not field.name.endswith(_JSON_SUFFIX):
        return None
    return [] if field.name == "parts_json" else {}


def is_map(field: Any) -> bool:
    return field.message_type is not None and bool(field.message_type.GetOptions().map_entry)


def is_repeated(field: Any) -> bool:
    # protobuf 6 added `is_repeated` and 7 dropped `label`; this holds in all of them.
    return not field.has_presence and field.default_value == []


def enum_names(field: Any) -> dict[int, str]:
    return {value.number: value.name.lower() for value in field.enum_type.values}


def request_reader(kind: type[Any]) -> Callable[[bytes], bytes]:
    """From a JSON body to the serialized request."""
    shape, to_fields = _reader(kind.DESCRIPTOR)
    decode = msgspec.json.Decoder(shape).decode

    def read(body: bytes) -> bytes:
        try:
            data: bytes = kind(**to_fields(decode(body or b"{}"))).SerializeToString()
        except msgspec.ValidationError as error:
            raise InvalidArgumentError(f"{str(error)[:500]}; see /openapi.json") from None
        except (msgspec.DecodeError, UnicodeError) as error:
            raise InvalidArgumentError(f"the body is not valid JSON in UTF-8: {error}") from None
        except RecursionError:
            raise InvalidArgumentError("the body is nested too deeply") from None
        return data

    return read


def reply_writer(kind: type[Any]) -> Callable[[bytes], bytes]:
    """From the serialized reply to a JSON body."""
    to_dict = _writer(kind.DESCRIPTOR)
    return lambda data: msgspec.json.encode(to_dict(kind.FromString(data)))


@functools.cache
def _reader(message: Any) -> tuple[type[msgspec.Struct], Convert]:
    """The shape that msgspec checks, and how it becomes the keywords of the message's class."""
    shape: list[tuple[str, Any, Any]] = []
    plan: list[tuple[str, Convert | None]] = []
    for field in message.fields:
        if (empty := empty_json(field)) is not None:
            shape.append((json_name(field), msgspec.Raw, _NULL))
            plan.append((field.name, functools.partial(_json_text, msgspec.json.encode(empty))))
            continue
        kind, convert = _read_one(field)
        if is_repeated(field):
            kind = Annotated[list[kind], msgspec.Meta(max_length=LIST_ITEMS)]  # type: ignore[valid-type]
            convert = convert and _each(convert)
        shape.append((field.name, operator.or_(kind, None), None))
        plan.append((field.name, convert))
    choices = [[f.name for f in oneof.fields] for oneof in message.oneofs if len(oneof.fields) > 1]

    def to_fields(given: msgspec.Struct) -> dict[str, Any]:
        fields = {
            name: value if convert is None else convert(value)
            for (name, convert), value in zip(plan, msgspec.structs.astuple(given), strict=True)
            if value is not None and value is not _NULL
        }
        for names in choices:
            # Protobuf would keep the last one without a word.
            if len(fields.keys() & names) > 1:
                raise InvalidArgumentError(f"give only one of {', '.join(names)}")
        return fields

    return msgspec.defstruct(message.name, shape, forbid_unknown_fields=True, gc=False), to_fields


def _read_one(field: Any) -> tuple[Any, Convert | None]:
    if field.message_type is not None:
        return _reader(field.message_type)
    if field.enum_type is not None:
        return str, functools.partial(_enum_value, field.name, list(enum_names(field).values()))
    return SCALARS[field.type], None


def _enum_value(field: str, names: list[str], given: str) -> str:
    if not given.isascii() or given.lower() not in names:
        raise InvalidArgumentError(f"{field} must be one of {', '.join(names)}")
    return given.upper()


def _json_text(empty: bytes, raw: msgspec.Raw) -> str:
    text = bytes(raw)
    return "" if text in (empty, b"null") else text.decode()


@functools.cache
def _writer(message: Any) -> Convert:
    """Every field is written, except one that can be unset and is."""
    blank: dict[str, Any] = {}
    plan: dict[Any, tuple[str, Convert | None]] = {}
    for field in message.fields:
        name, convert = plan[field] = json_name(field), _write_field(field)
        if (empty := empty_json(field)) is not None:
            blank[name] = empty
        elif is_map(field):
            blank[name] = {}
        elif not field.has_presence:
            blank[name] = convert(field.default_value) if convert else field.default_value

    def to_dict(item: Any) -> dict[str, Any]:
        written = blank.copy()
        for field, value in item.ListFields():
            name, convert = plan[field]
            written[name] = value if convert is None else convert(value)
        return written

    return to_dict


def _write_field(field: Any) -> Convert | None:
    if empty_json(field) is not None:
        return msgspec.Raw
    if is_map(field):
        value = _write_one(field.message_type.fields_by_name["value"]) or (lambda same: same)
        return lambda pairs: {key: value(pairs[key]) for key in pairs}
    if is_repeated(field):
        convert = _write_one(field)
        return _each(convert) if convert else list
    return _write_one(field)


def _write_one(field: Any) -> Convert | None:
    if field.message_type is field.containing_type:
        return lambda item: _writer(field.message_type)(item)
    if field.message_type is not None:
        return _writer(field.message_type)
    if field.enum_type is not None:
        names = enum_names(field)
        return lambda number: names.get(number, number)
    if field.type == FieldDescriptor.TYPE_FLOAT:
        # Widened from 32 bits, 0.9 would read 0.8999999761581421.
        return lambda number: round(number, _FLOAT_DIGITS)
    return None


def _each(convert: Convert) -> Convert:
    return lambda items: list(map(convert, items))
