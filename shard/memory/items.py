"""What facts and episodes share: a row, an id, sources, a place in an index, and a use count."""

import math
from collections.abc import Iterator, MutableSequence
from typing import Any, ClassVar, Generic, TypeVar

from memshard.protos import memory_pb2 as pb
from memshard.protos import rows_pb2
from memshard.protos.errors import NotFoundError
from memshard.shard.memory.ledger import Ledger
from memshard.shard.memory.times import seconds
from memshard.shard.recall.lines import Shown
from memshard.shard.recall.text_index import TextIndex

# The first source and the latest ones are kept, so a fact that is said daily stays small.
MOST_SOURCES = 32

_BYTES_PER_ENTRY = 1200

Origins = tuple[str, list[tuple[str, str, float | None]]]
"""What a filter reads: the properties, and each source's message, agent and time."""
Item = TypeVar("Item", pb.Fact, pb.Episode)


class ArchivedError(Exception):
    """The call needs items that are in these archive packs. Bring them back and run it again."""

    def __init__(self, packs: set[str]) -> None:
        self.packs = packs


class Entry(Generic[Item]):
    """An item as bytes, with the few fields that are read without parsing it."""

    __slots__ = (
        "data",
        "id",
        "last_day",
        "message_ids",
        "ordinal",
        "origins",
        "pack",
        "position",
        "shown",
        "used_days",
    )

    def __init__(self, ordinal: int, position: int, usage: rows_pb2.Usage) -> None:
        self.ordinal = ordinal
        self.position = position
        self.last_day = usage.last_day
        self.used_days = usage.days
        self.pack = usage.pack
        self.id = ""
        self.data = b""
        self.message_ids: tuple[str, ...] = ()
        self.shown: Shown | None = None
        self.origins: Origins | None = None

    def read(self) -> Item:
        """A private copy. While it is archived, the quotes are missing."""
        raise NotImplementedError

    def whole(self) -> Item:
        if self.pack:
            raise ArchivedError({self.pack})
        return self.read()

    def usage(self) -> rows_pb2.Usage:
        return rows_pb2.Usage(last_day=self.last_day, days=self.used_days, pack=self.pack)


E = TypeVar("E", bound=Entry[Any])


class Items(Generic[E, Item]):
    KIND: ClassVar[bytes]
    NOUN: ClassVar[str]

    def __init__(self, ledger: Ledger, index: TextIndex) -> None:
        self._ledger = ledger
        self.index = index
        self.entries: list[E] = []
        """By position in the index, removed ones included."""
        self.by_id: dict[str, E] = {}
        self.by_message: dict[str, list[E]] = {}
        self.used: set[E] = set()
        """Entries whose use is newer than their row."""
        self.today = 0
        self._data_bytes = 0

    def __iter__(self) -> Iterator[E]:
        return iter(self.by_id.values())

    def __len__(self) -> int:
        return len(self.by_id)

    @property
    def nbytes(self) -> int:
        return len(self.entries) * _BYTES_PER_ENTRY + 2 * self._data_bytes + self.index.nbytes

    def get(self, item_id: str) -> E:
        entry = self.by_id.get(item_id)
        if entry is None:
            raise NotFoundError(f"this scope has no {self.NOUN} {item_id[:80]!r}")
        return entry

    def add(self, item: Item) -> E:
        entry = self._admit(self._ledger.next_ordinal(), item, rows_pb2.Usage())
        self.save(entry, item)
        return entry

    def save(self, entry: E, item: Item) -> None:
        entry.last_day = self.today
        self.rewrite(entry, item)

    def rewrite(self, entry: E, item: Item) -> None:
        """Store the row without counting that as a use."""
        self._take_in(entry, item)
        self._ledger.put(self.KIND, entry.ordinal, self._row(item, entry.usage()))

    def remove(self, entry: E) -> None:
        self._ledger.forget(self.KIND, entry.ordinal)
        self.index.remove(entry.position)
        del self.by_id[entry.id]
        self.used.discard(entry)
        self._cite(entry, ())

    def note_use(self, entry: E, today: int) -> None:
        entry.last_day = today
        entry.used_days += 1
        self.used.add(entry)

    def store_use(self) -> None:
        while self.used:
            entry = self.used.pop()
            self._ledger.put(self.KIND, entry.ordinal, self._row(entry.read(), entry.usage()))

    def _admit(self, ordinal: int, item: Item, usage: rows_pb2.Usage) -> E:
        position = len(self.entries)
        entry = self._entry(ordinal, position, item, usage)
        entry.id = item.id
        self.entries.append(entry)
        self.by_id[entry.id] = entry
        if position >= len(self.index):
            self.index.add(self.searchable(item))
        return entry

    def _take_in(self, entry: E, item: Item) -> None:
        data = item.SerializeToString()
        self._data_bytes += len(data) - len(entry.data)
        entry.data, entry.shown, entry.origins = data, None, None
        self._cite(entry, tuple({s.message_id: None for s in sources_of(item) if s.message_id}))

    def _cite(self, entry: E, message_ids: tuple[str, ...]) -> None:
        before, entry.message_ids = entry.message_ids, message_ids
        for message_id in before:
            if message_id not in message_ids:
                citing = self.by_message[message_id]
                citing.remove(entry)
                if not citing:
                    del self.by_message[message_id]
        for message_id in message_ids:
            if message_id not in before:
                self.by_message.setdefault(message_id, []).append(entry)

    def searchable(self, item: Item) -> str:
        raise NotImplementedError

    def _entry(self, ordinal: int, position: int, item: Item, usage: rows_pb2.Usage) -> E:
        raise NotImplementedError

    def _row(self, item: Item, usage: rows_pb2.Usage) -> bytes:
        raise NotImplementedError


def sources_of(item: pb.Fact | pb.Episode) -> list[pb.Source]:
    """Every statement behind an item: that it holds, and that it ended."""
    if isinstance(item, pb.Fact):
        return [*item.sources, *item.endings]
    return [*item.sources, item.resolved_by] if item.HasField("resolved_by") else [*item.sources]


def add_source(item: pb.Fact | pb.Episode, source: pb.Source) -> None:
    if source not in item.sources:
        item.sources.append(source)
        trim_sources(item.sources)


def trim_sources(sources: MutableSequence[pb.Source]) -> None:
    """The first to arrive words an item and the earliest dates it, so both stay."""
    if len(sources) <= MOST_SOURCES:
        return
    times = [seconds(source.at) if source.at else math.inf for source in sources]
    by_time = sorted(range(len(sources)), key=times.__getitem__)
    spare = [index for index in by_time[1:] if index]
    for index in sorted(spare[: len(sources) - MOST_SOURCES], reverse=True):
        del sources[index]
