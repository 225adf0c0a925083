"""Choosing a recall's items: by words, by the graph, by themes, and by gravity."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import islice
from operator import itemgetter
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from memshard.shard.memory.episodes import EpisodeEntry
from memshard.shard.memory.facts import FactEntry, Facts
from memshard.shard.memory.filters import Filter
from memshard.shard.memory.items import Items
from memshard.shard.memory.scope import Scope
from memshard.shard.recall.lexicon import Query

E = TypeVar("E", FactEntry, EpisodeEntry)
T = TypeVar("T")
Found = dict[T, float]
"""Items with their scores. What a layer returns is best first."""
Signals = dict[str, dict[str, float]]

_SCORE = itemgetter(1)
_SEED_FACTS = 3
_NAMED_ENTITY_SCORE = 0.6
_HOP_DECAY = 0.85
_HOPS = 2
_MOST_EDGES = 200
_FEW_FACTS = 5
_QUERY_WORDS_FOR_NAMES = 64
_NAME_WORDS = 3
_THEME_SCORE = 0.8
_LEAST_WEIGHT = 0.3
_RESOLVED_DISCOUNT = 0.6


@dataclass(slots=True)
class Search:
    query: Query
    limit: int
    min_score: float | None
    present_s: float
    passes: Callable[[FactEntry | EpisodeEntry], bool] | None
    walk: bool
    signals: Signals | None
    """Filled by item id, if the caller wants explanations."""


def find_facts(scope: Scope, search: Search) -> Found[FactEntry]:
    facts = scope.facts
    present = facts.present(search.present_s)
    if search.passes:
        allowed = _narrow(present.holding.copy(), facts.entries, search.passes)
        always = [entry for entry in present.always if allowed[entry.position]]
        present = replace(present, holding=allowed, always=always, reach={})
    found = _by_words(facts, present.holding, search)
    if search.walk and facts.other_subjects:
        for entity, score in _seeds(facts, found, search.query).items():
            reach = present.reach.get(entity)
            if reach is None:
                reach = present.reach[entity] = _reach(facts, entity, present.holding)
            if reach:
                _raise_to(found, reach, score, "graph", search)
    return _best(found, present.always, "always", search)


def find_episodes(scope: Scope, search: Search) -> Found[EpisodeEntry]:
    episodes = scope.episodes
    allowed = None
    if search.passes:
        alive = [entry.id in episodes.by_id for entry in episodes.entries]
        allowed = _narrow(np.array(alive, dtype=np.bool_), episodes.entries, search.passes)
    found = _by_words(episodes, allowed, search)
    words, by_theme = search.query.words, episodes.by_theme
    weights = scope.language.themes.spread(words) if by_theme else {}
    # A caller's own theme has no edges, but its name still finds it.
    for theme in filter(by_theme.__contains__, words):
        weights[theme] = 1.0
    for theme in filter(by_theme.__contains__, weights):
        if weights[theme] >= _LEAST_WEIGHT:
            scored = [
                (entry, _RESOLVED_DISCOUNT if entry.resolved else 1)
                for entry in islice(_allowed(reversed(by_theme[theme]), allowed), 2 * search.limit)
            ]
            _raise_to(found, scored, _THEME_SCORE * weights[theme], "theme", search)
    grave = list(_allowed(episodes.grave, allowed)) if episodes.grave else []
    return _best(found, grave, "grave", search)


def find_messages(
    scope: Scope,
    search: Search,
    wanted: Filter | None,
    asked_s: float,
    facts: Found[FactEntry],
) -> Found[int]:
    """Positions and scores. Spare places go to the messages that the matching facts came from."""
    index, catalog = scope.messages.index, scope.messages.catalog
    allowed = catalog.passing(wanted) if wanted else None
    positions, scores = index.search(
        search.query, search.limit, now=asked_s, allowed=allowed, min_score=search.min_score
    )
    if search.signals is not None:
        explained = index.explain(search.query, positions, now=asked_s)
        search.signals.update(zip((catalog.ids[p] for p in positions), explained, strict=True))
    found = dict(zip(positions, scores))
    if len(found) == search.limit or not facts:
        return found
    for entry, fact_score in facts.items():
        score = fact_score * _HOP_DECAY
        position = catalog.positions.get(entry.message_ids[-1]) if entry.message_ids else None
        if position is None or position in found or score <= (search.min_score or 0):
            continue
        if len(found) < search.limit and (allowed is None or allowed[position]):
            found[position] = score
            if search.signals is not None:
                search.signals[catalog.ids[position]] = {"fact": score}
    return _best_first(found.items())


def _by_words(items: Items[E, Any], allowed: NDArray[np.bool_] | None, search: Search) -> Found[E]:
    positions, scores = items.index.search(
        search.query, search.limit, allowed=allowed, min_score=search.min_score
    )
    if not positions:
        return {}
    found = dict(zip(map(items.entries.__getitem__, positions), scores))
    if search.signals is not None:
        explained = items.index.explain(search.query, positions)
        search.signals.update(zip((entry.id for entry in found), explained, strict=True))
    return found


def _seeds(facts: Facts, found: Found[FactEntry], query: Query) -> dict[str, float]:
    """The entities that the query names, or describes: "my sister" finds the fact naming her."""
    subjects = facts.other_subjects
    seeds: dict[str, float] = {}
    for entry, score in islice(found.items(), _SEED_FACTS):
        if entry.value[2] in subjects:
            seeds.setdefault(entry.value[2], score)
    words = query.words[:_QUERY_WORDS_FOR_NAMES]
    for opener in filter(facts.subject_openers.__contains__, words):
        start = words.index(opener)
        for end in range(start + 1, start + _NAME_WORDS + 1):
            if (name := " ".join(words[start:end])) in subjects:
                seeds[name] = max(seeds.get(name, 0), _NAMED_ENTITY_SCORE)
    return seeds


def _reach(facts: Facts, entity: str, holding: NDArray[np.bool_]) -> list[tuple[FactEntry, float]]:
    """The facts up to two hops outward, never through the owner, who is next to everything.

    The more is known of an entity, the less its mention says about any one of those facts.
    """
    weights, reached = {entity: 1.0}, []
    edges = facts.graph.walk(
        [entity], _HOPS, holding.item, outward_only=True, avoid=facts.owner_key
    )
    for position, _ in islice(edges, _MOST_EDGES):
        entry = facts.entries[position]
        subject, _, object = entry.value
        weight = weights[subject] * _HOP_DECAY * min(1, _FEW_FACTS / facts.other_subjects[subject])
        weights.setdefault(object, weight)
        if weight >= _LEAST_WEIGHT:
            reached.append((entry, weight))
    return reached


def _raise_to(
    found: Found[E],
    weighted: Iterable[tuple[E, float]],
    source_score: float,
    signal: str,
    search: Search,
) -> None:
    least = search.min_score or 0
    for entry, weight in weighted:
        score = source_score * weight
        if score > found.get(entry, 0) and score >= least:
            found[entry] = score
            if search.signals is not None:
                search.signals[entry.id] = {signal: score}


def _best(found: Found[E], standing: list[E], signal: str, search: Search) -> Found[E]:
    """The best by score, with room kept for the newest items that belong in every context."""
    if not standing or search.min_score:
        return _best_first(found.items(), search.limit) if len(found) > 1 else found
    room = max(search.limit // 2, search.limit - len(found))
    kept = {entry: found.pop(entry, 0.0) for entry in standing[-room:]} if room else {}
    if search.signals is not None:
        for entry in kept:
            search.signals.setdefault(entry.id, {})[signal] = 0
    return _best_first((_best_first(found.items(), search.limit - len(kept)) | kept).items())


def _best_first(scored: Iterable[tuple[T, float]], most: int | None = None) -> Found[T]:
    return dict(sorted(scored, key=_SCORE, reverse=True)[:most])


def _narrow(
    mask: NDArray[np.bool_], entries: list[E], passes: Callable[[E], bool]
) -> NDArray[np.bool_]:
    for position in np.flatnonzero(mask).tolist():
        mask[position] = passes(entries[position])
    return mask


def _allowed(entries: Iterable[E], allowed: NDArray[np.bool_] | None) -> Iterable[E]:
    return entries if allowed is None else (entry for entry in entries if allowed[entry.position])
