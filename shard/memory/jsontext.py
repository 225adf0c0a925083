"""JSON that callers give as text: checked once on the way in, with integers kept exact."""

import json
from typing import Any, NoReturn

from memshard.protos import limits
from memshard.protos.errors import InvalidArgumentError


def parse_json(field: str, text: str, most_bytes: int) -> Any:
    limits.check_size(field, text, most_bytes)
    try:
        value = _DECODER.decode(text)
        _check(value, limits.JSON_DEPTH)
    except RecursionError:
        raise InvalidArgumentError(
            f"{field} is nested more than {limits.JSON_DEPTH} levels deep"
        ) from None
    except ValueError as error:
        raise InvalidArgumentError(f"{field} is not valid JSON: {error}") from None
    return value


def parse_object(field: str, text: str, most_bytes: int = limits.METADATA_BYTES) -> dict[str, Any]:
    value = parse_json(field, text, most_bytes) if text else {}
    if not isinstance(value, dict):
        raise InvalidArgumentError(f"{field} must be a JSON object")
    return value


def stored_object(text: str) -> dict[str, Any]:
    return json.loads(text) if text else {}


def dump_object(value: dict[str, Any]) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")) if value else ""


def patched(field: str, stored: str, patch: str, most_bytes: int = limits.METADATA_BYTES) -> str:
    """Apply a JSON merge patch (RFC 7386)."""
    if not patch:
        return stored
    result = dump_object(_merge(stored_object(stored), parse_object(field, patch, most_bytes)))
    limits.check_size(field, result, most_bytes)
    return result


def _merge(target: Any, patch: Any) -> Any:
    if not isinstance(patch, dict):
        return patch
    merged = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = _merge(merged.get(key), value)
    return merged


def _check(value: Any, levels_left: int) -> None:
    if isinstance(value, str):
        # An escaped lone surrogate is valid JSON, but cannot be stored as UTF-8.
        value.encode()
    elif isinstance(value, float):
        if value in (float("inf"), float("-inf")):
            raise ValueError("a number is too large")
    elif isinstance(value, dict | list):
        if not levels_left:
            raise RecursionError
        for item in (*value, *value.values()) if isinstance(value, dict) else value:
            _check(item, levels_left - 1)


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a number")


_DECODER = json.JSONDecoder(parse_constant=_refuse_constant)
