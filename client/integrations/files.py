"""JSON and JSON Lines, read so that every value and every fault has a place in the file."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple, TextIO

from memshard.protos import memory_pb2 as pb
from memshard.protos.errors import InvalidArgumentError

ScopeName = tuple[str, str]
"""Kind and id."""


class Problem(NamedTuple):
    place: str
    cause: str
    is_failure: bool = True
    """False for a warning."""


class Value(NamedTuple):
    place: str
    data: Any


class Row(NamedTuple):
    place: str
    scope: ScopeName
    item: pb.Message | pb.Record


Values = Iterator[Value | Problem]
Entry = Row | Problem

# Not strict: a tab typed into a string can mean only a tab.
_DECODER = json.JSONDecoder(strict=False)
_NOT_SPACE = re.compile(r"\S")
_NOT_JSON = (ValueError, RecursionError)


def json_values(file: TextIO, *, one_a_line: bool) -> Values:
    """A file whose first line is a whole value is streamed; any other is read into memory.

    `one_a_line` says that the file's name promises JSON Lines, so its first line may just be bad.
    """
    blank_lines = 0
    for first in file:
        if first.strip():
            break
        blank_lines += 1
    else:
        raise InvalidArgumentError("the file is empty")
    opens_a_document = first.strip() == "{" or first.lstrip().startswith("[")
    if (one_a_line and not opens_a_document) or isinstance(_line_value(first, 1), Value):
        for number, line in enumerate(itertools.chain([first], file), blank_lines + 1):
            if line.strip():
                yield _line_value(line, number)
    else:
        yield from _document_values("\n" * blank_lines + first + file.read())


def _line_value(line: str, number: int) -> Value | Problem:
    try:
        return Value(f"line {number}", _DECODER.decode(line.rstrip()))
    except _NOT_JSON as error:
        return Problem(f"line {number}", _cause(error))


def _document_values(text: str) -> Values:
    end, line, counted_to = 0, 1, 0
    while start := _NOT_SPACE.search(text, end):
        line += text.count("\n", counted_to, start.start())
        counted_to = start.start()
        is_first = end == 0
        try:
            data, end = _DECODER.raw_decode(text, start.start())
        except _NOT_JSON as error:
            place = f"line {getattr(error, 'lineno', line)}"
            yield Problem(place, f"{_cause(error)}; the file was not read past line {line}")
            return
        yield Value("" if is_first else f"line {line}", data)


def within(place: str, part: str) -> str:
    return f"{place}, {part}" if place else part


def _cause(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"not JSON at column {error.colno} ({error.msg.removesuffix(' at')})"
    return "the JSON is nested too deeply, or holds too long a number"
