"""What a filter means, in one place, so that recall and lists agree."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from datetime import tzinfo
from functools import lru_cache
from typing import Any

from memshard.protos import limits
from memshard.protos import memory_pb2 as pb
from memshard.protos.errors import InvalidArgumentError
from memshard.shard.memory.jsontext import parse_object
from memshard.shard.memory.times import parse_time

Test = Callable[[Any], bool]
LABELS = ("role", "conversation", "author", "agent")

_ABSENT = object()
_ORDERINGS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}
_OPERATORS = ("eq", "ne", *_ORDERINGS, "in", "nin", "contains", "exists")
_CONNECTIVES = ("$and", "$or", "$not")


@dataclass(frozen=True, slots=True)
class Filter:
    where: Test | None
    labels: dict[str, str]
    since_s: float
    until_s: float


def parse_filter(given: pb.Filter, zone: tzinfo) -> Filter | None:
    if not given.ByteSize():
        return None
    since, until = given.since, given.until
    labels = {label: value for label in LABELS if (value := getattr(given, label))}
    for label, value in labels.items():
        limits.check_size(f"filter.{label}", value, limits.ID_BYTES)
    return Filter(
        where=_parse_where(given.where_json) if given.where_json else None,
        labels=labels,
        since_s=parse_time("filter.since", since, zone).timestamp() if since else -math.inf,
        until_s=parse_time("filter.until", until, zone).timestamp() if until else math.inf,
    )


# The same text gives the same test, which lets a scope keep its verdicts between calls.
@lru_cache(maxsize=64)
def _parse_where(text: str) -> Test:
    return _Compiler().conditions(parse_object("filter.where", text))


class _Compiler:
    def __init__(self) -> None:
        self._count = 0

    def conditions(self, conditions: Any) -> Test:
        if not isinstance(conditions, dict):
            raise InvalidArgumentError("filter.where: a condition must be a JSON object")
        if not conditions:
            self._count_one()
        tests = [self._condition(key, value) for key, value in conditions.items()]
        return lambda metadata: all(test(metadata) for test in tests)

    def _condition(self, key: str, wanted: Any) -> Test:
        if key == "$not":
            inner = self.conditions(wanted)
            return lambda metadata: not inner(metadata)
        if key in _CONNECTIVES:
            if not isinstance(wanted, list):
                raise InvalidArgumentError(f"filter.where: {key} takes a list of conditions")
            if not wanted:
                self._count_one()
            parts = [self.conditions(part) for part in wanted]
            combine = all if key == "$and" else any
            return lambda metadata: combine(part(metadata) for part in parts)
        if key.startswith("$"):
            raise _unknown_operator(key)
        comparisons = wanted if isinstance(wanted, dict) and wanted else {"eq": wanted}
        tests = [self._comparison(name, operand) for name, operand in comparisons.items()]
        return lambda metadata: all(test(_look_up(metadata, key)) for test in tests)

    def _comparison(self, spelled: str, operand: Any) -> Test:
        self._count_one()
        name = spelled.removeprefix("$")
        if name in ("eq", "ne"):
            return lambda value: _equal(value, operand) == (name == "eq")
        if name in _ORDERINGS:
            kind, compare = _kind(operand), _ORDERINGS[name]
            _require(kind in (float, str), name, "a number or a string")
            return lambda value: _kind(value) is kind and compare(value, operand)
        if name in ("in", "nin"):
            _require(
                isinstance(operand, list) and not any(isinstance(x, dict | list) for x in operand),
                name,
                "a list of plain values",
            )
            choices = {(_kind(choice), choice) for choice in operand}
            return lambda value: (
                (not isinstance(value, dict | list) and (_kind(value), value) in choices)
                == (name == "in")
            )
        if name == "contains":
            return lambda value: _contains(value, operand)
        if name == "exists":
            _require(isinstance(operand, bool), name, "true or false")
            return lambda value: (value is not _ABSENT) == operand
        raise _unknown_operator(spelled)

    def _count_one(self) -> None:
        self._count += 1
        if self._count > limits.FILTER_CONDITIONS:
            raise InvalidArgumentError(
                f"filter.where has more than {limits.FILTER_CONDITIONS} conditions"
            )


def _look_up(metadata: dict[str, Any], key: str) -> Any:
    """A key as written, else a dotted path into nested objects."""
    if key in metadata:
        return metadata[key]
    value: Any = metadata
    for step in key.split("."):
        if not isinstance(value, dict) or step not in value:
            return _ABSENT
        value = value[step]
    return value


def _kind(value: Any) -> type:
    """The JSON type: 9 and 9.0 are alike, while 1 and true are not."""
    return float if type(value) is int else type(value)


def _equal(value: Any, operand: Any) -> bool:
    return _kind(value) is _kind(operand) and bool(value == operand)


def _contains(value: Any, operand: Any) -> bool:
    if isinstance(value, list):
        # The first test is many times quicker, but takes 1 for true.
        return operand in value and any(_equal(item, operand) for item in value)
    return isinstance(value, str) and isinstance(operand, str) and operand in value


def _require(holds: bool, name: str, wanted: str) -> None:
    if not holds:
        raise InvalidArgumentError(f"filter.where: {name} takes {wanted}")


def _unknown_operator(name: str) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"filter.where: unknown operator {name[:40]!r}; "
        f"the operators are {', '.join((*_OPERATORS, *_CONNECTIVES))}"
    )
