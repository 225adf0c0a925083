"""A scope's facts and the look-ups over them. timeline.py decides their states."""

import math
from array import array
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from memshard.protos import memory_pb2 as pb
from memshard.protos import rows_pb2
from memshard.shard.learn.proposals import Triple
from memshard.shard.memory.graph import Graph
from memshard.shard.memory.items import Entry, Items
from memshard.shard.memory.ledger import FACT, Ledger
from memshard.shard.memory.schema import Schema, entity_key
from memshard.shard.memory.times import seconds
from memshard.shard.recall.text_index import TextIndex

ACCEPTED = (pb.Fact.CURRENT, pb.Fact.SUPERSEDED, pb.Fact.ENDED)

Note = TypeVar("Note")
Value = tuple[str, str, str]
"""Subject key, predicate and object key: equal values say the same thing."""


class FactEntry(Entry[pb.Fact]):
    __slots__ = ("end_s", "start_s", "state", "timeline", "triple", "value")

    value: Value
    timeline: tuple[str, str, str]
    """Facts with the same timeline cannot hold at once."""
    triple: Triple | None
    """As extractors see it, once one has."""
    state: int
    start_s: float
    end_s: float

    def read(self) -> pb.Fact:
        return pb.Fact.FromString(self.data)

    def holds(self, at_s: float) -> bool:
        return self.start_s <= at_s < self.end_s

    @property
    def on_timeline(self) -> bool:
        """A fact with no known start ("I used to smoke") replaces nothing."""
        return self.state in ACCEPTED and self.start_s > -math.inf


def timeline_order(entry: FactEntry) -> tuple[float, int]:
    return entry.start_s, entry.ordinal


@dataclass(slots=True)
class Present:
    """What holds from one time until the next fact starts, ends or changes."""

    holding: NDArray[np.bool_]
    always: list[FactEntry]
    all_hold: bool
    """Then no message is outdated."""
    from_s: float
    until_s: float
    reach: dict[str, list[tuple[FactEntry, float]]] = field(default_factory=dict)
    """The walks from entities that recalls have needed so far."""


class Facts(Items[FactEntry, pb.Fact]):
    KIND, NOUN = FACT, "fact"

    def __init__(self, ledger: Ledger, index: TextIndex, schema: Schema, owner: str) -> None:
        super().__init__(ledger, index)
        self.schema = schema
        self.owner_key = entity_key(owner)
        self.timelines: dict[tuple[str, str, str], list[FactEntry]] = {}
        self.by_value: dict[Value, list[FactEntry]] = {}
        self.pending: dict[FactEntry, None] = {}
        self.reviewed: dict[FactEntry, str] = {}
        self.replaced: dict[FactEntry, str] = {}
        """Corrected and edited facts, with the id of what took their place."""
        self.about_owner: dict[str, dict[FactEntry, None]] = {}
        """The owner's open-ended facts by predicate."""
        self.always: dict[FactEntry, None] = {}
        self.other_subjects: Counter[str] = Counter()
        self.subject_openers: set[str] = set()
        """First words of those subjects, to spot their names in a query cheaply."""
        self.graph = Graph()
        self.changed: set[FactEntry] = set()
        """Entries that began or ceased to be current during this change."""
        self.revision = 0
        self._present: Present | None = None
        self.states = bytearray()
        self.starts = array("d")
        self._ends = array("d")

    def load(self, ordinal: int, data: bytes) -> None:
        row = rows_pb2.FactRow.FromString(data)
        entry = self._admit(ordinal, row.fact, row.usage)
        self._take_in(entry, row.fact)
        if entry.on_timeline:
            self.timelines.setdefault(entry.timeline, []).append(entry)

    def finish_loading(self) -> None:
        self.changed.clear()
        for timeline in self.timelines.values():
            timeline.sort(key=timeline_order)

    def holding(self, at_s: float) -> NDArray[np.bool_]:
        return (np.frombuffer(self.starts) <= at_s) & (np.frombuffer(self._ends) > at_s)

    def present(self, at_s: float) -> Present:
        present = self._present
        if present is None or not present.from_s <= at_s < present.until_s:
            edges = np.concatenate((self.starts, self._ends))
            until_s = float(edges[edges > at_s].min(initial=math.inf))
            always = [entry for entry in self.always if entry.holds(at_s)]
            holding = self.holding(at_s)
            all_hold = np.count_nonzero(holding) + len(self.pending) == len(self)
            present = self._present = Present(holding, always, bool(all_hold), at_s, until_s)
        return present

    def describing_owner(self, at_s: float, most_each: int) -> Iterator[FactEntry]:
        """The latest few of each predicate, so that 500 likes do not crowd out a job."""
        for entries in self.about_owner.values():
            yield from (e for e in islice(reversed(entries), most_each) if e.holds(at_s))

    def naming(self, entity: str) -> list[FactEntry]:
        """The facts in any state with this subject or object, newest first."""
        edges = self.graph.walk([entity], 1, lambda position: bool(self.states[position]))
        return [self.entries[position] for position, _ in edges]

    def identify(self, fact: pb.Fact) -> tuple[Value, tuple[str, str, str]]:
        """A fact's value and timeline."""
        subject, predicate, key = entity_key(fact.subject), fact.predicate, entity_key(fact.object)
        slot = self.schema.slot(predicate, fact.object, fact.topic)
        if slot is not None:
            return (subject, predicate, key), (subject, predicate, "slot " + slot)
        pair = min(predicate, self.schema.predicate(predicate).opposite or predicate)
        return (subject, predicate, key), (subject, pair, "of " + key)

    def searchable(self, item: pb.Fact) -> str:
        predicate = self.schema.predicate(item.predicate)
        # The owner is in most facts, so the name would tell none of them apart.
        subject = "" if entity_key(item.subject) == self.owner_key else item.subject
        return f"{subject} {predicate.phrase} {item.object} {item.topic} {predicate.keywords}"

    def remove(self, entry: FactEntry) -> None:
        super().remove(entry)
        same = self.by_value[entry.value]
        same.remove(entry)
        if not same:
            del self.by_value[entry.value]
        self._take_in_state(entry, pb.Fact())

    def _entry(
        self, ordinal: int, position: int, item: pb.Fact, usage: rows_pb2.Usage
    ) -> FactEntry:
        entry = FactEntry(ordinal, position, usage)
        entry.value, entry.timeline = self.identify(item)
        entry.state, entry.triple = pb.Fact.STATE_UNSPECIFIED, None
        subject, _, key = entry.value
        self.by_value.setdefault(entry.value, []).append(entry)
        self.graph.add(subject, key, archived=bool(entry.pack))
        self.states.append(0)
        self.starts.append(0)
        self._ends.append(0)
        return entry

    def _row(self, item: pb.Fact, usage: rows_pb2.Usage) -> bytes:
        return rows_pb2.FactRow(fact=item, usage=usage).SerializeToString()

    def _take_in(self, entry: FactEntry, item: pb.Fact) -> None:
        super()._take_in(entry, item)
        self._take_in_state(entry, item)

    def _take_in_state(self, entry: FactEntry, fact: pb.Fact) -> None:
        self.revision += 1
        self._present = None
        before, entry.state = entry.state, fact.state
        entry.start_s = seconds(fact.valid_from) if fact.valid_from else -math.inf
        if entry.on_timeline:
            entry.end_s = seconds(fact.valid_to) if fact.valid_to else math.inf
        else:
            entry.end_s = -math.inf
        self.starts[entry.position], self._ends[entry.position] = entry.start_s, entry.end_s
        self.states[entry.position] = entry.state
        _file(self.pending, entry, None, entry.state == pb.Fact.PENDING)
        _file(self.reviewed, entry, fact.reviewed_at, bool(fact.reviewed_at))
        set_aside = bool(fact.superseded_by) and entry.state not in ACCEPTED
        _file(self.replaced, entry, fact.superseded_by, set_aside)
        if (before in ACCEPTED) != (entry.state in ACCEPTED):
            self._note_accepted(entry, entry.state in ACCEPTED)
        if (before == pb.Fact.CURRENT) != (entry.state == pb.Fact.CURRENT):
            self._note_current(entry, entry.state == pb.Fact.CURRENT)

    def _note_accepted(self, entry: FactEntry, accepted: bool) -> None:
        subject, predicate, _ = entry.value
        if subject != self.owner_key:
            self.other_subjects[subject] += 1 if accepted else -1
            self.subject_openers.add(subject.partition(" ")[0])
            if not self.other_subjects[subject]:
                del self.other_subjects[subject]
        elif self.schema.predicate(predicate).always:
            _file(self.always, entry, None, accepted)

    def _note_current(self, entry: FactEntry, current: bool) -> None:
        subject, predicate, _ = entry.value
        if subject == self.owner_key:
            self.changed.add(entry)
            entries = self.about_owner.setdefault(predicate, {})
            _file(entries, entry, None, current)
            if not entries:
                del self.about_owner[predicate]


def _file(entries: dict[FactEntry, Note], entry: FactEntry, note: Note, belongs: bool) -> None:
    if belongs:
        entries[entry] = note
    else:
        entries.pop(entry, None)
