"""Choosing a recall's facts and episodes: by words, by the graph, by themes, and by gravity."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from memshard.shard.memory.episodes import EpisodeEntry
from memshard.shard.memory.facts import FactEntry, Facts
from memshard.shard.memory.items import Items
from memshard.shard.memory.scope import Scope
from memshard.shard.recall.lexicon import Query

E = TypeVar("E", FactEntry, EpisodeEntry)
Signals = dict[str, dict[str, float]]

_SEED_FACTS = 3
_NAMED_ENTITY_SCORE = 0.6
_HOP_DECAY = 0.85
_HOPS = 2
_QUERY_WORDS_FOR_NAMES = 64
_NAME_WORDS = 3
_THEME_SCORE = 0.8
_LEAST_THEME_WEIGHT = 0.3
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


def find_facts(scope: Scope, search: Search) -> list[tuple[FactEntry, float]]:
    facts = scope.facts
    allowed = _narrow(facts.holding(search.present_s), facts.entries, search)
    found = _by_words(facts, allowed, search)
    if search.walk and facts.other_subjects:
        _raise_to(found, _walk(facts, found, allowed, search), "graph", search)
    always = [entry for entry in facts.always if allowed[entry.position]]
    return _best(found, always, "always", search)


def find_episodes(scope: Scope, search: Search) -> list[tuple[EpisodeEntry, float]]:
    episodes = scope.episodes
    allowed = None
    if search.passes:
        alive = [entry.id in episodes.by_id for entry in episodes.entries]
        allowed = _narrow(np.array(alive, dtype=np.bool_), episodes.entries, search)
    found = _by_words(episodes, allowed, search)
    words = search.query.words
    # A caller's own theme has no edges, but its name still finds it.
    named = dict.fromkeys(episodes.by_theme.keys() & words, 1.0)
    for theme, weight in (scope.language.themes.spread(words) | named).items():
        if weight < _LEAST_THEME_WEIGHT or theme not in episodes.by_theme:
            continue
        passing = (e for e in reversed(episodes.by_theme[theme]) if _allows(allowed, e))
        scored = [
            (entry, _THEME_SCORE * weight * (_RESOLVED_DISCOUNT if entry.resolved else 1))
            for entry in islice(passing, 2 * search.limit)
        ]
        _raise_to(found, scored, "theme", search)
    grave = [entry for entry in episodes.grave if _allows(allowed, entry)]
    return _best(found, grave, "grave", search)


def _by_words(
    items: Items[E, Any], allowed: NDArray[np.bool_] | None, search: Search
) -> dict[E, float]:
    positions, scores = items.index.search(
        search.query, search.limit, allowed=allowed, min_score=search.min_score
    )
    entries = [items.entries[position] for position in positions]
    if search.signals is not None:
        explained = items.index.explain(search.query, positions)
        search.signals.update(zip((entry.id for entry in entries), explained, strict=True))
    return dict(zip(entries, scores, strict=True))


def _walk(
    facts: Facts, found: dict[FactEntry, float], allowed: NDArray[np.bool_], search: Search
) -> Iterable[tuple[FactEntry, float]]:
    """Start at entities that the query names, or describes: "my sister" finds the fact naming her.

    The walk goes outward only and never through the owner, who is next to everything.
    """
    subjects = facts.other_subjects
    seeds: dict[str, float] = {}
    for entry, score in islice(found.items(), _SEED_FACTS):
        if entry.value[2] in subjects:
            seeds.setdefault(entry.value[2], score)
    words = search.query.words[:_QUERY_WORDS_FOR_NAMES]
    for start, word in enumerate(words):
        if word in facts.subject_openers:
            for end in range(start + 1, start + _NAME_WORDS + 1):
                if (name := " ".join(words[start:end])) in subjects:
                    seeds[name] = max(seeds.get(name, 0), _NAMED_ENTITY_SCORE)
    for entity, score in seeds.items():
        edges = facts.graph.walk(
            [entity], _HOPS, allowed.item, outward_only=True, avoid=facts.owner_key
        )
        for position, hop in islice(edges, 2 * search.limit):
            yield facts.entries[position], score * _HOP_DECAY**hop


def _raise_to(
    found: dict[E, float], scored: Iterable[tuple[E, float]], signal: str, search: Search
) -> None:
    for entry, score in list(scored):
        if score > found.get(entry, 0) and score >= (search.min_score or 0):
            found[entry] = score
            if search.signals is not None:
                search.signals[entry.id] = {signal: score}


def _best(
    found: dict[E, float], standing: list[E], signal: str, search: Search
) -> list[tuple[E, float]]:
    """The best by score, with room kept for the newest items that belong in every context."""
    ranked = sorted(found.items(), key=lambda scored: -scored[1])
    if not standing or search.min_score:
        return ranked[: search.limit]
    room = max(search.limit // 2, search.limit - len(found))
    kept = standing[-room:] if room else []
    others = [scored for scored in ranked if scored[0] not in kept][: search.limit - len(kept)]
    if search.signals is not None:
        for entry in kept:
            search.signals.setdefault(entry.id, {})[signal] = 0
    others += [(entry, found.get(entry, 0.0)) for entry in kept]
    return sorted(others, key=lambda scored: -scored[1])


def _narrow(mask: NDArray[np.bool_], entries: list[E], search: Search) -> NDArray[np.bool_]:
    if search.passes:
        for position in np.flatnonzero(mask).tolist():
            mask[position] = search.passes(entries[position])
    return mask


def _allows(allowed: NDArray[np.bool_] | None, entry: EpisodeEntry) -> bool:
    return allowed is None or bool(allowed[entry.position])
