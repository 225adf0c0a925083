"""Times as files spell them. One that could mean two things is refused, never guessed."""

import contextlib
import re
from datetime import UTC, datetime
from typing import Literal

from dateutil import parser

from memshard.protos.errors import InvalidArgumentError

DateOrder = Literal["dmy", "mdy"]

# From 1973 on. Fewer digits are a date such as 20260301, or a spreadsheet's day number.
_EPOCH = re.compile(r"\d{9,19}(\.\d+)?")
_SECONDS_BELOW = 1e11
_YEAR_FIRST = re.compile(r"\D*\d{4}")
_DOTTED = re.compile(r"\D*\d\d?\. ?\d\d?\. ?\d{4}")
# dateutil reads "GMT+0100" by the POSIX rule, as an hour behind. JavaScript means an hour ahead.
_NAMED_OFFSET = re.compile(r"(?:GMT|UTC)\s*([+-][\d:]+)(?: \(.*\))?")
_FILLERS = (datetime(2000, 1, 1), datetime(2004, 3, 3))
_LONGEST = 100


def parse_time(value: object, order: DateOrder | None) -> datetime:
    """The result has an offset only if the value has one."""
    text = str(value).strip()
    if len(text) <= _LONGEST:
        with contextlib.suppress(ValueError, OverflowError, OSError):
            return _parse(text, order)
    raise InvalidArgumentError(
        f"{text[:_LONGEST]!r} is not a whole date: write it as 2026-03-01T10:00:00Z"
    )


def instant(moment: datetime) -> float:
    """The same for every spelling of a time, on every machine. Without an offset it is UTC."""
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _parse(text: str, order: DateOrder | None) -> datetime:
    if _EPOCH.fullmatch(text):
        seconds = float(text)
        while seconds >= _SECONDS_BELOW:
            seconds /= 1000
        return datetime.fromtimestamp(seconds, UTC)
    with contextlib.suppress(ValueError):
        return datetime.fromisoformat(text)
    if _YEAR_FIRST.match(text):
        return _read(text, day_first=False)
    if order is not None or _DOTTED.match(text):
        return _read(text, day_first=order != "mdy")
    moment = _read(text, day_first=True)
    if moment != _read(text, day_first=False):
        raise InvalidArgumentError(f"{text!r} could be two dates: give --date-order dmy or mdy")
    return moment


def _read(text: str, *, day_first: bool) -> datetime:
    text = _NAMED_OFFSET.sub(r"\1", text)
    # dateutil fills in what is missing, so a date is whole only if the filler makes no difference.
    one, other = (
        parser.parse(text, default=filler, dayfirst=day_first, tzinfos=_offset)
        for filler in _FILLERS
    )
    if one != other:
        raise ValueError
    return one


def _offset(name: str | None, seconds: int | None) -> int | None:
    if name and seconds is None:
        raise InvalidArgumentError(f"the time zone {name} is ambiguous: write an offset, as +01:00")
    return seconds
