"""Supersession by event time: the result does not depend on the order in which facts arrive.

A timeline holds the facts that cannot be true together, such as one person's cities, sorted by
start. Each holds until it was said to end or the next one starts. A change mends its neighbours
only, so its cost does not grow with the history.
"""

import math
from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Iterable, MutableSequence

from memshard.protos import memory_pb2 as pb
from memshard.shard.memory.facts import ACCEPTED, FactEntry, Facts, Value, timeline_order
from memshard.shard.memory.items import add_source, trim_sources
from memshard.shard.memory.ledger import new_id
from memshard.shard.memory.times import seconds


def state(facts: Facts, fact: pb.Fact) -> FactEntry:
    """Accept a draft, or add its sources to the fact that already says so."""
    value, key = facts.identify(fact)
    timeline = facts.timelines.get(key, [])
    at_s = seconds(fact.valid_from)
    after = bisect_right(timeline, (at_s, math.inf), key=timeline_order)
    repeats = facts.schema.predicate(fact.predicate).repeats
    if after and (known := timeline[after - 1]).value == value and at_s < known.end_s:
        if known.start_s == at_s or not repeats:
            return _restate(facts, known, fact)
    elif not repeats:
        following = timeline[after] if after < len(timeline) else None
        ended = _later_endings(facts, value, at_s)
        fact.endings.extend(e for e in ended if not following or seconds(e.at) <= following.start_s)
        trim_sources(fact.endings)
        if following and following.value == value and not fact.endings:
            return _restate(facts, following, fact)
    fact.state = pb.Fact.CURRENT
    entry = facts.add(fact)
    place(facts, entry)
    return entry


def end(facts: Facts, entry: FactEntry, ending: pb.Source) -> None:
    fact = entry.read()
    if ending not in fact.endings:
        fact.endings.append(ending)
        trim_sources(fact.endings)
        if not fact.valid_from:
            add_source(fact, ending)
        revise(facts, entry, fact)


def revise(facts: Facts, entry: FactEntry, fact: pb.Fact) -> None:
    """Store a fact whose state, sources or endings changed, and mend the timeline around it."""
    gap = _lift(facts, entry)
    if fact.valid_from:
        fact.valid_from = earliest(fact.sources)
        # An ending from before the remaining sources ended what a forgotten one said.
        keep_sources(fact.endings, lambda ending: seconds(ending.at) >= seconds(fact.valid_from))
    elif fact.state in ACCEPTED:
        fact.valid_to = earliest(fact.endings)
    facts.save(entry, fact)
    place(facts, entry)
    if gap:
        _mend(facts, gap)


def remove(facts: Facts, entry: FactEntry) -> None:
    _take_out(facts, entry)
    for replaced in [other for other, by in facts.replaced.items() if by == entry.id]:
        fact = replaced.read()
        fact.superseded_by = ""
        facts.save(replaced, fact)


def replace(facts: Facts, entry: FactEntry, fact: pb.Fact) -> None:
    """Store a fact again under its id, with another statement and so on another timeline."""
    _take_out(facts, entry)
    place(facts, facts.add(fact))


def place(facts: Facts, entry: FactEntry) -> None:
    if not entry.on_timeline:
        return
    timeline = facts.timelines.setdefault(entry.timeline, [])
    insort(timeline, entry, key=timeline_order)
    place_index = _index(timeline, entry)
    if place_index:
        _mend(facts, timeline[place_index - 1])
    _mend(facts, entry)


def mend_all(facts: Facts) -> None:
    """After the schema changed which facts exclude each other."""
    for entry in [entry for entry in facts if entry.on_timeline]:
        _mend(facts, entry)


def set_state(facts: Facts, entry: FactEntry, fact: pb.Fact, to: pb.Fact.State) -> None:
    """Move a fact onto or off its timeline. One with no known start can only be a past one."""
    past = to in ACCEPTED and not fact.valid_from
    fact.state = pb.Fact.ENDED if past else to
    fact.valid_to = earliest(fact.endings) if past else ""
    revise(facts, entry, fact)


def _restate(facts: Facts, entry: FactEntry, draft: pb.Fact) -> FactEntry:
    fact = entry.read()
    for source in draft.sources:
        add_source(fact, source)
    fact.endings.extend(ending for ending in draft.endings if ending not in fact.endings)
    trim_sources(fact.endings)
    fact.confidence = max(fact.confidence, draft.confidence)
    fact.pinned = fact.pinned or draft.pinned
    revise(facts, entry, fact)
    return entry


def _later_endings(facts: Facts, value: Value, start_s: float) -> list[pb.Source]:
    """June's "I used to smoke" also ends what January's turn says, if that arrives after it."""
    return [
        ending
        for entry in facts.by_value.get(value, ())
        if entry.state in ACCEPTED and not entry.on_timeline
        for ending in entry.whole().endings
        if seconds(ending.at) > start_s
    ]


def _take_out(facts: Facts, entry: FactEntry) -> None:
    gap = _lift(facts, entry)
    facts.remove(entry)
    if gap:
        _mend(facts, gap)


def _lift(facts: Facts, entry: FactEntry) -> FactEntry | None:
    """Take a fact off its timeline. Returns the one before it, which now needs mending."""
    if not entry.on_timeline:
        return None
    timeline = facts.timelines[entry.timeline]
    index = _index(timeline, entry)
    del timeline[index]
    if not timeline:
        del facts.timelines[entry.timeline]
    return timeline[index - 1] if index else None


def _mend(facts: Facts, entry: FactEntry) -> None:
    timeline = facts.timelines[entry.timeline]
    after = _index(timeline, entry) + 1
    successor = timeline[after] if after < len(timeline) else None
    fact = entry.read()
    ended = earliest(fact.endings)
    if successor and not (ended and seconds(ended) < successor.start_s):
        fact.state, fact.superseded_by = pb.Fact.SUPERSEDED, successor.id
        fact.valid_to = successor.read().valid_from
    else:
        fact.state, fact.superseded_by = pb.Fact.ENDED if ended else pb.Fact.CURRENT, ""
        fact.valid_to = ended
    resumed = _split_off_later(entry, fact) if fact.valid_to else None
    if fact.SerializeToString() != entry.data:
        facts.save(entry, fact)
    if resumed:
        place(facts, facts.add(resumed))


def _split_off_later(entry: FactEntry, fact: pb.Fact) -> pb.Fact | None:
    """Ghent was said in January and August, then April's Porto arrives: August is a new stay."""
    cut_s = seconds(fact.valid_to)
    if all(seconds(source.at) <= cut_s for source in fact.sources):
        return None
    # An archive pack finds quotes by fact id, so a new fact could not get its own back.
    resumed = entry.whole()
    resumed.id, resumed.state, resumed.reviewed_at = new_id("fact"), pb.Fact.CURRENT, ""
    keep_sources(fact.sources, lambda source: seconds(source.at) <= cut_s)
    keep_sources(resumed.sources, lambda source: seconds(source.at) > cut_s)
    resumed.valid_from = earliest(resumed.sources)
    resumed_s = seconds(resumed.valid_from)
    keep_sources(fact.endings, lambda source: seconds(source.at) < resumed_s)
    keep_sources(resumed.endings, lambda source: seconds(source.at) >= resumed_s)
    return resumed


def keep_sources(sources: MutableSequence[pb.Source], wanted: Callable[[pb.Source], bool]) -> None:
    for index in reversed(range(len(sources))):
        if not wanted(sources[index]):
            del sources[index]


def earliest(sources: Iterable[pb.Source]) -> str:
    return min((source.at for source in sources), key=seconds, default="")


def _index(timeline: list[FactEntry], entry: FactEntry) -> int:
    return bisect_left(timeline, timeline_order(entry), key=timeline_order)
