"""An item made ready once for every recall that returns it: its line of text and its reply field.

It is kept as one byte string, and compiled loops lay those out. As objects, the items of a recall
would cost more in cache misses than their search does.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from memshard.shard.recall.compiled import Bits, Longs, compiled, inner, vectorized

FRAME, PROFILE, FACTS, EPISODES, MESSAGES = range(5)
HEADINGS = ("Profile:", "Facts:", "Episodes:", "Messages:")
HEADING_TOKENS = 5
CLOSING = "</memory>"

Shown = bytes
"""A packed `Line`. Several can be joined."""

_HEAD = struct.Struct("=8q")
_TEXT_BYTES, _WIRE_BYTES, _SECTION, _TOKENS, _AT_US, _POSITION = range(6)
_WORD_BYTES = 8
_HEAD_BYTES = _HEAD.size
_SCORE_BYTES = 4
_NEWLINE = ord("\n")
# Each follows its section's number, and the closing tag the last.
_FIXED = ("", *HEADINGS, CLOSING)
_FIXED_TEXT = np.frombuffer("".join(_FIXED).encode(), np.uint8)
_FIXED_STARTS = np.cumsum([0, *map(len, _FIXED)])


class Line(NamedTuple):
    text: bytes
    wire: bytes
    """Its field of the reply, but for the four bytes of its score."""
    section: int
    tokens: int
    """With the line break."""
    # The rest is for messages, which are shown by time and then by arrival.
    at_us: int = 0
    position: int = 0
    lead_bytes: int = 0
    """Of the date and speaker that open the line."""
    lead_tokens: int = 0

    def pack(self) -> Shown:
        text, wire, *numbers = self
        padding = bytes(-(len(text) + len(wire)) % _WORD_BYTES)
        return b"".join((_HEAD.pack(len(text), len(wire), *numbers), text, wire, padding))

    @classmethod
    def unpack(cls, shown: Shown) -> Iterator[Self]:
        start = 0
        while start < len(shown):
            text_bytes, wire_bytes, *numbers = _HEAD.unpack_from(shown, start)
            text = start + _HEAD_BYTES
            wire, end = text + text_bytes, text + text_bytes + wire_bytes
            yield cls(shown[text:wire], shown[wire:end], *numbers)
            start = end + -end % _WORD_BYTES


@compiled
def block_of(shown: Shown) -> tuple[Bits, int]:
    """The text and its tokens, from a frame and then each section's lines. Empty without lines."""
    data, words = np.frombuffer(shown, np.uint8), np.frombuffer(shown, np.int64)
    starts, count = np.empty(len(shown) // _HEAD_BYTES, np.int64), 0
    at = 0
    while at < len(words):
        place = count
        while place and _comes_before(words, at, starts[place - 1]):
            starts[place] = starts[place - 1]
            place -= 1
        starts[place] = at
        count += 1
        at = _next(words, at)

    text = np.empty(len(shown) + 2 * len(_FIXED_TEXT), np.uint8)
    size = tokens = 0
    section = FRAME
    for at in starts[: count if count > 1 else 0]:
        if words[at + _SECTION] != section:
            section = words[at + _SECTION]
            size = _copy(
                text, size, _FIXED_TEXT, _FIXED_STARTS[section], _FIXED_STARTS[section + 1]
            )
            text[size] = _NEWLINE
            size += 1
            tokens += HEADING_TOKENS
        start = at * _WORD_BYTES + _HEAD_BYTES
        size = _copy(text, size, data, start, start + words[at + _TEXT_BYTES])
        text[size] = _NEWLINE
        size += 1
        tokens += words[at + _TOKENS]
    if size:
        size = _copy(text, size, _FIXED_TEXT, _FIXED_STARTS[-2], _FIXED_STARTS[-1])
    return text[:size], tokens


@compiled
def fields_of(shown: Shown, scores: bytes) -> Bits:
    """The items' fields of the reply, each with the next of the float32 `scores`."""
    data, words = np.frombuffer(shown, np.uint8), np.frombuffer(shown, np.int64)
    fields, score_bytes = np.empty(len(shown), np.uint8), np.frombuffer(scores, np.uint8)
    at = size = score = 0
    while at < len(words):
        if words[at + _WIRE_BYTES]:
            start = at * _WORD_BYTES + _HEAD_BYTES + words[at + _TEXT_BYTES]
            size = _copy(fields, size, data, start, start + words[at + _WIRE_BYTES])
            size = _copy(fields, size, score_bytes, score, score + _SCORE_BYTES)
            score += _SCORE_BYTES
        at = _next(words, at)
    return fields[:size]


@inner
def _next(words: Longs, at: int) -> int:
    size: int = _HEAD_BYTES + words[at + _TEXT_BYTES] + words[at + _WIRE_BYTES]
    return at + (size + _WORD_BYTES - 1) // _WORD_BYTES


@inner
def _comes_before(words: Longs, one: int, other: int) -> bool:
    for field in (_SECTION, _AT_US, _POSITION):
        if words[one + field] != words[other + field]:
            return bool(words[one + field] < words[other + field])
    return False


@vectorized
def _copy(target: Bits, size: int, source: Bits, start: int, end: int) -> int:
    """Append to the `size` bytes that `target` has. Returns its new size."""
    free, part = target[size:], source[start:end]
    for at in range(min(len(free), len(part))):
        free[at] = part[at]
    return size + len(part)
