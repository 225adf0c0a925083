"""Receipts of requests, which last 24 hours whatever happens to their scope.

They are filed by day, so that expiry is one range deletion and costs a write nothing.
"""

from collections.abc import Iterator
from functools import lru_cache

from memshard.common.settings import DAY_S
from memshard.shard.storage.keyring import Keyring
from memshard.shard.storage.store import Store
from memshard.shard.storage.tables import NAME_BYTES, RECEIPTS, TIME, Range

LIFETIME_S = DAY_S
# A receipt is filed this much early, so that a shard whose clock is behind still finds it.
SKEW_S = 600.0
_DAY_BYTES = 3


def encode(
    keyring: Keyring, name: bytes, request_id: bytes, payload: bytes, now: float
) -> tuple[bytes, bytes]:
    key = _day_prefix(_day(now - SKEW_S)) + name + keyring.hash_request(request_id)
    return key, keyring.receipts.seal(key, TIME.pack(now) + payload)


def decode(keyring: Keyring, key: bytes, sealed: bytes, now: float) -> bytes | None:
    value = keyring.receipts.open(key, sealed)
    return value[TIME.size :] if now - TIME.unpack_from(value)[0] <= LIFETIME_S else None


def live_prefixes(now: float) -> tuple[bytes, ...]:
    """The days that can hold a receipt which still counts, newest first."""
    return _prefixes(_day(now), _day(now - LIFETIME_S - SKEW_S))


def expired(now: float) -> Range:
    return _day_prefix(0), live_prefixes(now)[-1]


def names(store: Store, day_prefix: bytes, after: bytes) -> Iterator[bytes]:
    """The scopes with a receipt on that day, in order, at one seek each."""
    past_all_receipts = b"\xff" * 17
    start = day_prefix + after + past_all_receipts if after else day_prefix
    while row := next(store.scan(day_prefix, start), None):
        name = row[0][len(day_prefix) :][:NAME_BYTES]
        yield name
        start = day_prefix + name + past_all_receipts


@lru_cache(maxsize=1)
def _prefixes(newest: int, oldest: int) -> tuple[bytes, ...]:
    return tuple(map(_day_prefix, range(newest, oldest - 1, -1)))


def _day(time: float) -> int:
    return int(time // LIFETIME_S) if time > 0 else 0


def _day_prefix(day: int) -> bytes:
    return RECEIPTS + day.to_bytes(_DAY_BYTES, "big")
