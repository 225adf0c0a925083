"""The period that a query names, such as "on 8 May 2023", "in March" or "two weeks ago"."""

from datetime import date

from memshard.common.settings import DAY_S
from memshard.shard.recall.english import COUNTS, MONTHS, WEEKDAYS

_EPOCH = date(1970, 1, 1).toordinal()
# Keeps every year that is worked out from today within what `date` can hold.
_FARTHEST_DAYS = 500_000
_UNIT_DAYS = {"day": 1, "week": 7, "weekend": 7, "month": 30, "year": 365}
# "May" and "march" are also verbs, and "Jan" is a name: alone, a month needs one of these.
_BEFORE_MONTH = frozenset(
    {"in", "of", "during", "since", "last", "this", "early", "mid", "late", "from", "until"}
)
_RELATIVE = frozenset({"ago", "last", "past", "yesterday", "today"})
_DATE_WORDS = _RELATIVE.union(MONTHS, WEEKDAYS, COUNTS, _UNIT_DAYS, (f"{u}s" for u in _UNIT_DAYS))
_LOOKING_BACK = frozenset({"did", "earlier", "had", "happened", "said", "told", "was", "were"})

Period = tuple[int, int]


def is_date_word(word: str) -> bool:
    """Whether a word of a query that names a period is likely to be part of that name."""
    return word in _DATE_WORDS or (word[:1].isdigit() and bool(_year(word) or _day_of_month(word)))


def day_number(at: date) -> int:
    """Of the date as its writer saw it, whatever the offset."""
    return at.toordinal() - _EPOCH


def named_period(words: list[str], now: float) -> Period | None:
    """The first and last day, counted from 1970, of the most exact period in folded `words`."""
    today = min(max(int(now // DAY_S), -_FARTHEST_DAYS), _FARTHEST_DAYS)
    padded = ["", "", "", *words, "", ""]
    vague = None
    for at, word in enumerate(words, start=3):
        if word in MONTHS:
            if period := _around_month(padded, at, today):
                return period
        elif len(word) == 4 and (year := _year(word)):
            if period := _iso_date(year, padded[at + 1], padded[at + 2]):
                return period
            if padded[at - 1] in _BEFORE_MONTH:
                vague = _day(year, 1, 1), _day(year, 12, 31)
        elif word in _RELATIVE:
            vague = vague or _relative(padded, at, today)
    return vague


def _around_month(words: list[str], at: int, today: int) -> Period | None:
    month = MONTHS[words[at]]
    before, after = words[at - 1], words[at + 1]
    day_after = _day_of_month(after)
    day = day_after or _day_of_month(words[at - 2] if before == "of" else before)
    year = _year(words[at + 2] if day_after else after)
    if not (day or year or before in _BEFORE_MONTH):
        return None
    if not year:
        current = date.fromordinal(today + _EPOCH)
        year = current.year - ((month, day) > (current.month, current.day))
    if day:
        return _day(year, month, day), _day(year, month, day)
    return _day(year, month, 1), _day(year + month // 12, month % 12 + 1, 1) - 1


def _iso_date(year: int, month: str, day: str) -> Period | None:
    if 1 <= _number(month, 2) <= 12 and _day_of_month(day):
        named = _day(year, int(month), _day_of_month(day))
        return named, named
    return None


def _relative(words: list[str], at: int, today: int) -> Period | None:
    word, after = words[at], words[at + 1]
    if word == "today":
        # "What should I cook today?" is not about what was said today.
        return None if _LOOKING_BACK.isdisjoint(words) else (today, today)
    if word == "yesterday":
        return today - 1, today - 1
    if word == "ago":
        unit = _unit_days(words[at - 1])
        count = _count(words[at - 3] if words[at - 2] == "of" else words[at - 2])
        middle = today - count * unit
        return (middle - unit // 2, middle + unit // 2) if unit and count else None
    if after in WEEKDAYS:
        weekday = date.fromordinal(today + _EPOCH).weekday()
        named = today - ((weekday - WEEKDAYS[after]) % 7 or 7)
        return named, named
    if unit := _unit_days(after):
        # "Last month" may mean the past 30 days or the calendar month before this one.
        return today - (2 * unit if word == "last" else unit), today
    span = _count(after) * _unit_days(words[at + 2])
    return (today - span, today) if span else None


def _day(year: int, month: int, day: int) -> int:
    return day_number(date(year, month, 1)) + day - 1


def _number(word: str, most_digits: int) -> int:
    return int(word) if len(word) <= most_digits and word.isdecimal() else 0


def _year(word: str) -> int:
    year = _number(word, 4)
    return year if 1900 <= year <= 2200 else 0


def _day_of_month(word: str) -> int:
    day = _number(word[:-2] if word.endswith(("st", "nd", "rd", "th")) else word, 2)
    return day if day <= 31 else 0


def _count(word: str) -> int:
    return COUNTS.get(word) or _number(word, 3)


def _unit_days(word: str) -> int:
    return _UNIT_DAYS.get(word.removesuffix("s"), 0)
