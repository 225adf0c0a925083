"""A page token is the sort key of the last item sent, so a write between pages repeats nothing."""

import base64
import struct
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, MutableSequence
from typing import Protocol, TypeVar

import numpy as np
from google.protobuf.message import Message
from numpy.typing import ArrayLike, NDArray

from memshard.protos import limits
from memshard.protos.errors import InvalidArgumentError

T = TypeVar("T")
M = TypeVar("M", bound=Message)
SortKey = tuple[float, int]

_KEY = struct.Struct(">dq")
_ITEM_OVERHEAD_BYTES = 8


class PageRequest(Protocol):
    @property
    def page_size(self) -> int: ...

    @property
    def page_token(self) -> str: ...


def encode_token(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode()


def decode_token(token: str, size: int) -> bytes:
    try:
        data = base64.urlsafe_b64decode(token)
    except ValueError:
        data = b""
    if len(data) != size:
        raise InvalidArgumentError("page_token is not one that this list returned")
    return data


def resume_key(request: PageRequest) -> SortKey | None:
    token = request.page_token
    return _KEY.unpack(decode_token(token, _KEY.size)) if token else None


def in_time_order(
    request: PageRequest,
    times: ArrayLike,
    ordinal_of: Callable[[int], int],
    mask: NDArray[np.bool_],
    *,
    newest_first: bool = False,
) -> Iterator[tuple[SortKey, int]]:
    """The positions after the token, by time and then by arrival."""
    all_times = np.array(times)
    after = resume_key(request)
    if after:
        mask = mask & (all_times <= after[0] if newest_first else all_times >= after[0])
    positions = np.flatnonzero(mask)
    positions = positions[np.argsort(all_times[positions], kind="stable")]
    if newest_first:
        positions = positions[::-1]

    def key_at(index: int) -> SortKey:
        position = int(positions[index])
        return float(all_times[position]), ordinal_of(position)

    def is_new(index: int) -> bool:
        return after is None or (key_at(index) < after if newest_first else key_at(index) > after)

    indexes = range(len(positions))
    for index in indexes[bisect_left(indexes, True, key=is_new) :]:
        yield key_at(index), int(positions[index])


def in_arrival_order(
    request: PageRequest, rows: Iterable[tuple[int, T]], *, newest_first: bool = False
) -> Iterator[tuple[SortKey, T]]:
    after = resume_key(request)
    for ordinal, row in reversed(list(rows)) if newest_first else rows:
        if after is None or (ordinal < after[1] if newest_first else ordinal > after[1]):
            yield (0.0, ordinal), row


def fill_page(
    request: PageRequest,
    page: MutableSequence[M],
    candidates: Iterable[tuple[SortKey, T]],
    read: Callable[[T], M],
) -> str:
    """Returns the token of the next page, or nothing after the last."""
    room, most, last = limits.REPLY_BYTES, limits.page_items(request.page_size), (0.0, 0)
    for key, candidate in candidates:
        if len(page) == most:
            return encode_token(_KEY.pack(*last))
        item = read(candidate)
        room -= item.ByteSize() + _ITEM_OVERHEAD_BYTES
        if room < 0 and page:
            return encode_token(_KEY.pack(*last))
        page.append(item)
        last = key
    return ""
