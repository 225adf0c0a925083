"""What lists and filters need to know of every message, in columns that load without parsing."""

import math
from array import array
from operator import attrgetter
from typing import Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from memshard.protos import memory_pb2 as pb
from memshard.shard.memory.filters import LABELS, Filter, Test
from memshard.shard.memory.jsontext import stored_object
from memshard.shard.memory.times import seconds

_WIDTH = len(LABELS)
_labels_of = attrgetter(*LABELS)
_BYTES_PER_MESSAGE = 200
_BYTES_PER_STRING = 150


class _Packed(msgspec.Struct, array_like=True):
    ids: list[str]
    ordinals: bytes
    times: bytes
    label_codes: bytes
    metadata_codes: bytes
    labels: list[str]
    metadata: list[str]
    expiries: dict[int, float]
    agents: set[str]
    text_bytes: int


class Catalog:
    """A message's position here is its position in the search index."""

    def __init__(self) -> None:
        self.ids: list[str] = []
        self.ordinals = array("q")
        self.times = array("d")
        self.alive = bytearray()
        self.expiries: dict[int, float] = {}
        self.next_expiry_s = math.inf
        self.latest_s = -math.inf
        self.agents: set[str] = set()
        self._label_codes = array("i")
        self._metadata_codes = array("i")
        self._labels: dict[str, int] = {}
        self._metadata: dict[str, int] = {}
        self._text_bytes = 0
        self._positions: dict[str, int] | None = None
        self._judged_by: Test | None = None
        self._verdicts = bytearray()

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def nbytes(self) -> int:
        return len(self.ids) * _BYTES_PER_MESSAGE + self._text_bytes

    @property
    def positions(self) -> dict[str, int]:
        """Live messages by id. Built on first use, since a recall does not need it."""
        if self._positions is None:
            self._positions = dict(zip(self.ids, range(len(self.ids)), strict=True))
        return self._positions

    def add(self, ordinal: int, message: pb.Message, at_s: float) -> None:
        position, message_id = len(self.ids), message.id
        if self._positions is not None:
            self._positions[message_id] = position
        self.ids.append(message_id)
        self.ordinals.append(ordinal)
        self.times.append(at_s)
        self.alive.append(True)
        if at_s > self.latest_s:
            self.latest_s = at_s
        self._text_bytes += len(message_id)
        known = self._labels
        for label in _labels_of(message):
            self._label_codes.append(known[label] if label in known else self._code(known, label))
        if agent := message.agent:
            self.agents.add(agent)
        self._metadata_codes.append(0)
        self.update(position, message)

    def update(self, position: int, message: pb.Message) -> None:
        self._metadata_codes[position] = self._code(self._metadata, message.metadata_json)
        if message.expires_at:
            self.expiries[position] = expires_s = seconds(message.expires_at)
            self.next_expiry_s = min(self.next_expiry_s, expires_s)
        else:
            self.expiries.pop(position, None)

    def remove(self, position: int) -> None:
        del self.positions[self.ids[position]]
        self.alive[position] = False
        self.expiries.pop(position, None)

    def latest_until(self, limit_s: float) -> float:
        """The time of the latest message that is dated no later than this."""
        if self.latest_s <= limit_s:
            return self.latest_s
        times = np.asarray(self.times)
        return float(times.max(where=times <= limit_s, initial=-math.inf))

    def expired(self, now: float) -> list[int]:
        return [position for position, at_s in self.expiries.items() if at_s <= now]

    def find_next_expiry(self) -> None:
        self.next_expiry_s = min(self.expiries.values(), default=math.inf)

    def passing(self, wanted: Filter | None) -> NDArray[np.bool_]:
        mask = np.array(self.alive, dtype=np.bool_)
        if wanted is None:
            return mask
        mask &= self.labelled(wanted.labels)
        times = np.asarray(self.times)
        mask &= (times >= wanted.since_s) & (times < wanted.until_s)
        if wanted.where:
            mask &= self._judge_metadata(wanted.where)[np.asarray(self._metadata_codes)]
        return mask

    def labelled(self, labels: dict[str, str]) -> NDArray[np.bool_]:
        mask = np.ones(len(self), dtype=np.bool_)
        codes = np.asarray(self._label_codes)
        for label, value in labels.items():
            mask &= codes[LABELS.index(label) :: _WIDTH] == self._labels.get(value, -1)
        return mask

    def earlier_in_conversation(self, position: int, most: int, reach: int = 64) -> list[int]:
        column = LABELS.index("conversation")
        codes = self._label_codes
        own = codes[position * _WIDTH + column]
        return [
            other
            for other in range(max(position - reach, 0), position)
            if codes[other * _WIDTH + column] == own and self.alive[other]
        ][-most:]

    def pack(self) -> bytes:
        return msgspec.msgpack.encode(
            _Packed(
                self.ids,
                self.ordinals.tobytes(),
                self.times.tobytes(),
                self._label_codes.tobytes(),
                self._metadata_codes.tobytes(),
                list(self._labels),
                list(self._metadata),
                self.expiries,
                self.agents,
                self._text_bytes,
            )
        )

    @classmethod
    def unpack(cls, data: bytes) -> Self:
        packed = msgspec.msgpack.decode(data, type=_Packed)
        catalog = cls()
        catalog.ids = packed.ids
        catalog.ordinals.frombytes(packed.ordinals)
        catalog.times.frombytes(packed.times)
        catalog.alive = bytearray([True]) * len(packed.ids)
        catalog.expiries = packed.expiries
        catalog.agents = packed.agents
        catalog.find_next_expiry()
        catalog.latest_s = float(np.asarray(catalog.times).max(initial=-math.inf))
        catalog._label_codes.frombytes(packed.label_codes)
        catalog._metadata_codes.frombytes(packed.metadata_codes)
        catalog._labels = {text: code for code, text in enumerate(packed.labels)}
        catalog._metadata = {text: code for code, text in enumerate(packed.metadata)}
        catalog._text_bytes = packed.text_bytes
        return catalog

    def _code(self, codes: dict[str, int], text: str) -> int:
        code = codes.get(text)
        if code is None:
            code = codes[text] = len(codes)
            self._text_bytes += len(text) + _BYTES_PER_STRING
        return code

    def _judge_metadata(self, where: Test) -> NDArray[np.bool_]:
        """Each distinct metadata text is tested once, and a repeated filter tests only new ones."""
        if where is not self._judged_by:
            self._judged_by, self._verdicts = where, bytearray()
        if len(self._verdicts) < len(self._metadata):
            unjudged = list(self._metadata)[len(self._verdicts) :]
            self._verdicts.extend(where(stored_object(text)) for text in unjudged)
        return np.array(self._verdicts, dtype=np.bool_)
