"""Tables and JSON for the terminal. Stored text never reaches it as a control sequence."""

import itertools
import json
import re
import sys
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, TypeVar

from memshard.client.results import Fact, Message, Removal, Result

T = TypeVar("T")

Columns = Mapping[str, Callable[[T], object]]

FACT_COLUMNS: Columns[Fact] = {
    "id": lambda fact: fact.id,
    "state": lambda fact: fact.state,
    "from": lambda fact: fact.valid_from and fact.valid_from.date(),
    "to": lambda fact: fact.valid_to and fact.valid_to.date(),
    "confidence": lambda fact: fact.confidence,
    "subject": lambda fact: fact.subject,
    "predicate": lambda fact: fact.predicate,
    "object": lambda fact: fact.object,
}
MESSAGE_COLUMNS: Columns[Message] = {
    "id": lambda message: message.id,
    "at": lambda message: message.at,
    "from": lambda message: message.name or message.role,
    "text": lambda message: _shortened(message.text),
}

# Control characters but tab and newline, and those that reorder a line.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_TEXT_CHARACTERS = 100
# Column widths come from this many rows, so that a long list starts to print at once.
_MEASURED_ROWS = 1000


def printable(text: str) -> str:
    return _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def note(text: str) -> None:
    """For the person, not for a pipe."""
    print(printable(text), file=sys.stderr)


def print_json(value: Any) -> None:
    print(_json(value, indent=2))


def print_list(items: Iterable[T], columns: Columns[T], *, as_json: bool, empty: str) -> None:
    if as_json:
        opening = "["
        for item in items:
            print(opening, _json(item), sep="\n  ", end="")
            opening = ","
        print("[]" if opening == "[" else "\n]")
        return
    rows = ([_cell(read(item)) for read in columns.values()] for item in items)
    first = [[title.upper() for title in columns], *itertools.islice(rows, _MEASURED_ROWS)]
    if len(first) == 1:
        note(empty)
        return
    widths = [max(map(_width, column)) for column in zip(*first, strict=True)]
    for row in itertools.chain(first, rows):
        print(_aligned(row, widths))


def print_item(item: T, columns: Columns[T], *, as_json: bool) -> None:
    if as_json:
        print_json(item)
        return
    widths = [max(map(len, columns)), 0]
    for title, read in columns.items():
        if cell := _cell(read(item)):
            print(_aligned([title, cell], widths))


def print_removal(verb: str, removal: Removal, *, as_json: bool) -> None:
    if as_json:
        print_json(removal)
        return
    counts = [
        counted(removal.messages + removal.shared_messages, "message"),
        counted(removal.facts, "fact"),
        counted(removal.episodes, "episode"),
        counted(removal.profile_versions, "profile version"),
    ]
    print(f"{verb} {', '.join(counts)}.")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _json(value: Any, indent: int | None = None) -> str:
    # The escapes that `printable` writes are JSON's own, so the value stays the same.
    return printable(json.dumps(value, ensure_ascii=False, indent=indent, default=Result.to_dict))


def _cell(value: object) -> str:
    if isinstance(value, datetime):
        return value.isoformat(" ", "minutes")
    if isinstance(value, float):
        return f"{value:.2f}"
    if isinstance(value, dict):
        return _json(value) if value else ""
    return "" if value is None else printable(" ".join(str(value).split()))


def _shortened(text: str) -> str:
    return text if len(text) <= _TEXT_CHARACTERS else text[: _TEXT_CHARACTERS - 1] + "…"


def _width(text: str) -> int:
    return len(text) + sum(unicodedata.east_asian_width(char) in "WF" for char in text)


def _aligned(row: Sequence[str], widths: Sequence[int]) -> str:
    padded = (cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True))
    return "  ".join(padded).rstrip()
