"""Collects a batch's proposals. A retraction names a stored fact in the words it was stored in."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

from memshard.shard.learn.proposals import (
    Extraction,
    ProposedEpisode,
    ProposedFact,
    Retraction,
    Triple,
)
from memshard.shard.learn.rule_book import Words
from memshard.shard.memory.schema import Schema, entity_key

_REMEMBERED_PER_PREDICATE = 256
_TASTES = ("likes", "prefers", "favorite", "plays", "practices")
_RENAMED_WITHIN_FACTS = 8
_SURE = 0.7


class _Value:
    __slots__ = ("core", "key", "text")

    def __init__(self, text: str) -> None:
        self.text = text
        self.key = entity_key(text)
        self.core: frozenset[str] | None = None


def _names_in(text: str) -> set[str]:
    names = {
        word.removesuffix("'s").removesuffix("'") for word in text.split() if word[0].isupper()
    }
    return names - {"The"}


class Ledger:
    """What is current, as far as this batch knows, and what it proposes to change."""

    def __init__(self, known: Iterable[Triple], schema: Schema, words: Words) -> None:
        self.extraction = Extraction()
        self._schema = schema
        self._words = words
        self._known: dict[str, list[Triple]] = {}
        for triple in known:
            self._known.setdefault(triple.predicate, []).append(triple)
        self._values: dict[tuple[str, str], deque[_Value]] = {}
        # One turn's proposals, by subject, predicate and object key.
        self._facts: dict[tuple[str, str, str], ProposedFact] = {}
        self._retractions: dict[tuple[str, str, str], Retraction] = {}
        self._episodes: dict[str, ProposedEpisode] = {}

    def values(self, subject: str, predicate: str) -> list[str]:
        return [value.text for value in self._current(subject, predicate)]

    def add(self, fact: ProposedFact) -> None:
        value = _Value(fact.object)
        key = (fact.subject, fact.predicate, value.key)
        earlier = self._facts.get(key)
        if earlier and not earlier.past and (fact.past or earlier.confidence >= fact.confidence):
            return
        self._facts[key] = fact
        if fact.past or fact.confidence < _SURE:
            return
        self._retractions.pop(key, None)
        predicate = self._schema.predicate(fact.predicate)
        if predicate.opposite:
            self._end_opposites(fact, predicate.opposite, value)
        current = self._current(fact.subject, fact.predicate)
        if predicate.one_valued:
            current.clear()
        if all(other.key != value.key for other in current):
            current.append(value)

    def end(self, retraction: Retraction, *, overrides_turn: bool = True) -> bool:
        """Ends the fact under each wording that is known for it. False if none is known."""
        subject, value = retraction.subject, _Value(retraction.object)
        if not overrides_turn and (subject, retraction.predicate, value.key) in self._facts:
            return True
        akin = _TASTES if retraction.predicate in _TASTES[:3] else (retraction.predicate,)
        found = [(name, other) for name in akin for other in self._alike(subject, name, value)]
        for name, other in found:
            key = (subject, name, other.key)
            if key in self._facts and not (overrides_turn and value.key):
                continue
            self._retractions[key] = replace(retraction, predicate=name, object=other.text)
            if retraction.confidence >= _SURE:
                self._facts.pop(key, None)
                self._current(subject, name).remove(other)
        if not found:
            # What is known is only a choice of the stored facts.
            self._retractions[subject, retraction.predicate, value.key] = retraction
        return bool(found)

    def rename(self, old: str, new: str) -> bool:
        """Renames someone whom one of this turn's latest facts introduced. False if none did."""
        latest = list(islice(reversed(self._facts.items()), _RENAMED_WITHIN_FACTS))
        if all(fact.object != old for _, fact in latest):
            return False
        for key, fact in latest:
            if old in (fact.subject, fact.object):
                del self._facts[key]
            if fact.subject == old:
                self.add(replace(fact, subject=new))
            elif fact.object == old:
                for value in self._alike(fact.subject, fact.predicate, _Value(old)):
                    self._current(fact.subject, fact.predicate).remove(value)
        return True

    def add_episode(self, episode: ProposedEpisode) -> None:
        """One episode a sentence: a second rule only adds its themes and gravity."""
        if first := self._episodes.get(episode.quote):
            if first.resolved != episode.resolved:
                first = episode
            episode = replace(
                first,
                themes=tuple(dict.fromkeys(first.themes + episode.themes)),
                grave=first.grave or episode.grave,
            )
        self._episodes[episode.quote] = episode

    def close_turn(self) -> None:
        if not (self._facts or self._retractions or self._episodes):
            return
        if self._retractions:
            stated = {key[:2] for key, fact in self._facts.items() if not fact.past}
            self.extraction.retractions += (
                retraction
                for key, retraction in self._retractions.items()
                if retraction.object or key[:2] not in stated
            )
        self.extraction.facts += self._facts.values()
        self.extraction.episodes += self._episodes.values()
        self._facts, self._retractions, self._episodes = {}, {}, {}

    def _end_opposites(self, fact: ProposedFact, opposite: str, value: _Value) -> None:
        """The memory rules see an opposite only when both facts word the object alike."""
        for name in _TASTES[:3] if opposite == _TASTES[0] else (opposite,):
            for other in self._alike(fact.subject, name, value):
                key = (fact.subject, name, other.key)
                self._current(fact.subject, name).remove(other)
                self._facts.pop(key, None)
                if name != opposite or other.key != value.key:
                    self._retractions[key] = Retraction(
                        fact.subject, name, other.text, fact.confidence, fact.message_id, fact.quote
                    )

    def _current(self, subject: str, predicate: str) -> deque[_Value]:
        current = self._values.get((subject, predicate))
        if current is None:
            key = entity_key(subject)
            current = self._values[subject, predicate] = deque(
                (
                    _Value(triple.object)
                    for triple in reversed(self._known.get(predicate, ()))
                    if triple.subject == subject or entity_key(triple.subject) == key
                ),
                _REMEMBERED_PER_PREDICATE,
            )
        return current

    def _alike(self, subject: str, predicate: str, value: _Value) -> list[_Value]:
        """ "Kurosawa" is like "Akira Kurosawa's films"; "dogs" is not like "hot dogs"."""
        current = self._current(subject, predicate)
        if not value.key or not current:
            return list(current)
        core = self._core(value)
        near = [o for o in current if core <= self._core(o) and not self._differ_in_form(o, value)]
        same = [other for other in near if other.core == core or self._narrows(other, core)]
        if same or not (names := _names_in(value.text)):
            return same
        if about_it := [other for other in near if _names_in(other.text) == names]:
            return about_it
        fuller = [other for other in near if other.text[0].isupper()]
        return fuller if len(fuller) == 1 else []

    def _differ_in_form(self, one: _Value, other: _Value) -> bool:
        """The book is not the film, and cats are not "books about cats"."""
        media = (self._words.watched, self._words.read, self._words.heard)
        forms = [{m for m in media if not m.isdisjoint(v.key.split())} for v in (one, other)]
        if all(forms):
            return forms[0].isdisjoint(forms[1])
        return any(forms) and (" about " in one.key) != (" about " in other.key)

    def _narrows(self, known: _Value, core: frozenset[str]) -> bool:
        """Who no longer likes hiking no longer likes "hiking in the Alps"."""
        words = known.key.split()
        for index, word in enumerate(words):
            if word in self._words.prepositions or word == "that":
                head = frozenset(self._stems(words[:index]))
                return head == core or (not head and word == "that")
        return False

    def _core(self, value: _Value) -> frozenset[str]:
        if value.core is None:
            words = value.key.split()
            value.core = frozenset(self._stems(words)) or frozenset(words)
        return value.core

    def _stems(self, words: list[str]) -> Iterator[str]:
        for word in words:
            word = word.removesuffix("'s").removesuffix("'")
            if word in self._words.works or word in self._words.prepositions or word == "the":
                continue
            if len(word) == 5 and word[:2] in ("19", "20") and word.endswith("0s"):
                word = word[2:]
            if word.isalpha() and len(word) > 3:
                word = word.removesuffix("ing").removesuffix("s").removesuffix("e").rstrip("iy")
                word = word[:-1] if word[-2:-1] == word[-1:] else word
            yield word
