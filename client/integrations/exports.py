"""The export file: a header line, one line a record, and a last line that counts the records.

A file without that last line is known to be cut short. docs/cli.md describes the format.
"""

import json
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

from memshard.client.clients import Client, Memory
from memshard.client.integrations.files import Entry, Problem, Row, ScopeName, Value, Values
from memshard.client.records import parse_record
from memshard.client.results import Json
from memshard.protos.errors import FailedPreconditionError, InvalidArgumentError

VERSION = 1

Progress = Callable[[], object]

_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


@dataclass
class _Written:
    """The part of a file that holds whole scopes."""

    scopes: set[ScopeName] = field(default_factory=set)
    records: int = 0
    size: int = 0


def write(client: Client, scope: Memory | None, out: BinaryIO, progress: Progress) -> int:
    """Export the scope, or with None the tenant. Return the number of records."""
    return _write_rest(client, scope, out, progress, _Written())


def save(
    client: Client, scope: Memory | None, path: Path, progress: Progress, *, resume: bool
) -> int:
    """Like `write`. The file appears, or replaces an earlier one, only when it is whole."""
    if path.exists() and not path.is_file():
        raise InvalidArgumentError(f"{path} is not a regular file")
    partial = path.with_name(path.name + ".partial")
    with open(partial, "a+b", opener=lambda name, flags: os.open(name, flags, 0o600)) as out:
        written = _whole_scopes(out, _header(scope)) if resume else _Written()
        out.seek(written.size)
        out.truncate()
        count = _write_rest(client, scope, out, progress, written)
        out.flush()
        os.fsync(out.fileno())
    partial.replace(path)
    return count


def read(values: Values) -> Iterator[Entry]:
    """Several exports, one after the other, are read as one."""
    seen: int | None = None
    is_first = True
    for value in values:
        data = value.data if isinstance(value, Value) and isinstance(value.data, dict) else {}
        if "memshard_export" in data:
            _check_version(data["memshard_export"])
            if seen is not None:
                yield Problem(value.place, "the export before this line is cut short")
            seen = 0
        elif is_first:
            raise InvalidArgumentError(
                "this is not a file from `memshard export`: give --format mem0 or --format chat"
            )
        elif "end" in data:
            if data["end"] != {"records": seen}:
                yield Problem(value.place, f"the file has {seen} records, but ends with {data}")
            seen = None
        else:
            seen = (seen or 0) + 1
            yield value if isinstance(value, Problem) else _entry(value.place, data)
        is_first = False
    if seen is not None:
        yield Problem("end of file", "the export is cut short: it has no last line")


def _write_rest(
    client: Client, only: Memory | None, out: BinaryIO, progress: Progress, written: _Written
) -> int:
    if not written.size:
        out.write(_header(only))
    for scope in [only] if only else client.scopes(page_size=1000):
        if (scope.kind, scope.id) in written.scopes:
            continue
        name = _name(scope)
        for record in scope.export():
            out.write(_line({"scope": name, **record}))
            written.records += 1
            progress()
    out.write(_line({"end": {"records": written.records}}))
    return written.records


def _whole_scopes(file: BinaryIO, header: bytes) -> _Written:
    """A scope is known to be whole once another follows it. The last one is exported again."""
    file.seek(0)
    first = file.readline()
    if not first.endswith(b"\n"):
        return _Written()
    if first != header:
        raise FailedPreconditionError(f"{file.name} is from another export: leave out --resume")
    written, current, size = _Written(size=len(header)), None, len(header)
    for records, line in enumerate(file):
        try:
            scope = _scope_name(json.loads(line))
        except (ValueError, InvalidArgumentError):
            break
        if current is not None and current != scope:
            written.scopes.add(current)
            written.records, written.size = records, size
        current = scope
        size += len(line)
    return written


def _entry(place: str, data: Json) -> Entry:
    try:
        record = parse_record({key: value for key, value in data.items() if key != "scope"})
        return Row(place, _scope_name(data), record)
    except InvalidArgumentError as error:
        return Problem(place, str(error))


def _scope_name(data: Any) -> ScopeName:
    match data:
        case {"scope": {"kind": str(kind), "id": str(id)}}:
            return kind, id
    raise InvalidArgumentError('a record needs "scope", with "kind" and "id"')


def _check_version(version: object) -> None:
    if version not in (VERSION, str(VERSION)):
        raise FailedPreconditionError(
            f"the export has format {version!r} and this memshard reads {VERSION}: upgrade it"
        )


def _header(only: Memory | None) -> bytes:
    return _line({"memshard_export": VERSION, "of": _name(only) if only else "tenant"})


def _name(scope: Memory) -> Json:
    return {"kind": scope.kind, "id": scope.id}


def _line(data: Json) -> bytes:
    return _to_json(data).encode() + b"\n"
