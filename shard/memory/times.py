"""Times are ISO 8601 text with an offset when stored, and seconds when compared."""

from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo

from memshard.common.settings import DAY_S
from memshard.protos.errors import InvalidArgumentError

# The first and last years overflow when their offset is applied.
YEARS = range(2, 9999)


def parse_time(field: str, text: str, zone: tzinfo) -> datetime:
    """Read a caller's time. One without an offset is in `zone`."""
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise InvalidArgumentError(
            f"{field} must be an ISO 8601 time such as 2025-03-04T09:30:00+01:00, not {text[:40]!r}"
        ) from None
    if moment.year not in YEARS:
        raise InvalidArgumentError(f"{field} must be in the years 2 to 9998")
    return moment if moment.tzinfo else moment.replace(tzinfo=zone)


def parse_zone(name: str) -> tzinfo:
    try:
        return ZoneInfo(name) if name else UTC
    except (KeyError, ValueError, OSError):
        raise InvalidArgumentError(
            f"time_zone must be an IANA name such as Europe/Lisbon, not {name[:40]!r}"
        ) from None


def seconds(stored: str) -> float:
    return datetime.fromisoformat(stored).timestamp()


def stamp(at_s: float, zone: tzinfo = UTC) -> str:
    return datetime.fromtimestamp(at_s, zone).isoformat()


def day_of(at_s: float) -> int:
    return int(at_s // DAY_S)
