"""Dates in English text, resolved against the message's own date and zone, never the server's."""

import calendar
import re
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import cache

MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_NUMBERS = "one two three four five six seven eight nine ten eleven twelve"
_COUNTS = {word: count for count, word in enumerate(_NUMBERS.split(), 1)}
_COUNTS |= {"a": 1, "an": 1, "a couple of": 2, "a couple": 2, "a few": 3, "several": 3}
_DAYS_AWAY = {"day before yesterday": -2, "yesterday": -1, "last night": -1}
_DAYS_AWAY |= {"today": 0, "tonight": 0, "this morning": 0, "this afternoon": 0, "this evening": 0}
_DAYS_AWAY |= {"day after tomorrow": 2, "tomorrow": 1}
_SEASON_STARTS = {"spring": 3, "summer": 6, "autumn": 9, "fall": 9, "winter": 12}
_SATURDAY = 5

_Reader = Callable[[re.Match[str], datetime], datetime]


def resolve(text: str, at: datetime) -> datetime | None:
    """The first date that `text` names, in the zone of `at`; None if it names no valid one.

    A day counted from `at` ("yesterday") keeps its time of day. A calendar date starts at
    midnight, a month or year on its first day. Without a year, a date is the latest one not
    after `at`, unless the text looks ahead ("will", "next").
    """
    text = text.lower()
    found = [(match, read) for pattern, read in _forms() if (match := pattern.search(text))]
    if not found:
        return None
    match, read = min(found, key=lambda pair: pair[0].start())
    try:
        return read(match, at)
    except (ValueError, OverflowError):
        return None


@cache
def _forms() -> list[tuple[re.Pattern[str], _Reader]]:
    month = "(?P<month>" + "|".join(f"{m[:3]}(?:{m[3:]})?" for m in MONTHS) + r"|sept)\b\.?"
    day = r"(?P<day>\d{1,2})(?:st|nd|rd|th)?\b"
    year = r"(?P<year>(?:19|20)\d\d)"
    span = rf"(?P<count>\d{{1,3}}|{'|'.join(_COUNTS)}) (?P<unit>hour|day|week|month|year)s?"
    forms: list[tuple[str, _Reader]] = [
        (r"(?P<year>\d{4})-(?P<month>\d\d)-(?P<day>\d\d)(?:t[\d:]+)?", _calendar_date),
        (rf"(?:(?:in|on|since) )?{month} (?:the )?{day}(?:,? {year})?", _calendar_date),
        (rf"{day} (?:of )?{month}(?:,? {year})?", _calendar_date),
        (rf"(?:(?:in|since) )?{month}(?: of|,)? {year}", _calendar_date),
        (rf"(?P<side>in|since|last|next) {month}", _calendar_date),
        (rf"(?:in|since) {year}(?!-\d)", _calendar_date),
        ("|".join(_DAYS_AWAY), lambda match, at: at + timedelta(days=_DAYS_AWAY[match[0]])),
        (rf"{span} (?:ago|back)", lambda match, at: _counted(match, at, -1)),
        (rf"in {span}", lambda match, at: _counted(match, at, 1)),
        (r"(?P<side>last|next) (?P<unit>week|month|year)", _one_unit_away),
        (rf"(?P<side>last|next|this|on|since) (?P<day>{'|'.join(WEEKDAYS)}|weekend)", _weekday),
        (rf"last (?P<season>{'|'.join(_SEASON_STARTS)})", _last_season),
    ]
    return [(re.compile(rf"\b(?:{pattern})(?!\w)"), read) for pattern, read in forms]


def _looks_ahead(match: re.Match[str]) -> bool:
    if (side := match.groupdict().get("side")) in ("next", "last", "since"):
        return side == "next"
    ahead = r"\b(?:will|going to|gonna|due|upcoming|(?:am|is|are) \w+ing)\b|['’](?:ll|m \w+ing)\b"
    return re.search(ahead, match.string) is not None


def _calendar_date(match: re.Match[str], at: datetime) -> datetime:
    parts = match.groupdict()
    name = parts.get("month") or "1"
    month = int(name) if name.isdigit() else [m[:3] for m in MONTHS].index(name[:3]) + 1
    day = int(parts.get("day") or 1)
    if parts.get("year"):
        year = int(parts["year"])
    else:
        named, today = (month, day), (at.month, at.day if parts.get("day") else 1)
        other_year = named == today and parts.get("side") in ("last", "next")
        if _looks_ahead(match):
            year = at.year + (named < today or other_year)
        else:
            year = at.year - (named > today or other_year)
    return datetime(year, month, day, tzinfo=at.tzinfo)


def _shifted(at: datetime, count: int, unit: str) -> datetime:
    if unit not in ("month", "year"):
        return at + timedelta(**{f"{unit}s": count})
    year, month = divmod(at.year * 12 + at.month - 1 + count * (12 if unit == "year" else 1), 12)
    last_day = calendar.monthrange(year, month + 1)[1]
    return at.replace(year=year, month=month + 1, day=min(at.day, last_day))


def _counted(match: re.Match[str], at: datetime, sign: int) -> datetime:
    count = _COUNTS.get(match["count"]) or int(match["count"])
    return _shifted(at, sign * count, match["unit"])


def _one_unit_away(match: re.Match[str], at: datetime) -> datetime:
    return _shifted(at, 1 if match["side"] == "next" else -1, match["unit"])


def _weekday(match: re.Match[str], at: datetime) -> datetime:
    weekday = _SATURDAY if match["day"] == "weekend" else WEEKDAYS.index(match["day"])
    if match["side"] == "this":
        return at + timedelta(days=weekday - at.weekday())
    if _looks_ahead(match):
        return at + timedelta(days=(weekday - at.weekday()) % 7 or 7)
    days_back = (at.weekday() - weekday) % 7
    still_in_it = days_back == 0 or (match["day"] == "weekend" and days_back == 1)
    return at - timedelta(days=days_back + 7 * (still_in_it and match["side"] == "last"))


def _last_season(match: re.Match[str], at: datetime) -> datetime:
    """The start of the latest such season that is over, in the northern hemisphere."""
    months_back = (at.month - _SEASON_STARTS[match["season"]] - 3) % 12 + 3
    return _shifted(datetime(at.year, at.month, 1, tzinfo=at.tzinfo), -months_back, "month")
