"""Ranks messages as parts of conversations.

    strength = (own match + weighted matches of its context) x factors for what kind it is

Factors only scale, so a message that nothing connects to the query stays near zero whoever said
it. Search, explanation and fitting all read the same matches.
"""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from memshard.shard.recall import dialogue, english, traits
from memshard.shard.recall.corpus import FLOOR, Keywords, PackedCorpus, Probe
from memshard.shard.recall.dialogue import Dialogue, PackedDialogue
from memshard.shard.recall.index import (
    Index,
    Ranked,
    as_score_parts,
    best,
    contenders,
    decode,
    encode,
)
from memshard.shard.recall.lexicon import Lexicon, Query
from memshard.shard.recall.periods import Period, day_number, is_date_word, named_period
from memshard.shard.recall.vectors import Floats, Mask, Rows, highest, pick
from memshard.shard.recall.weights import CONTEXT, FACTORS

# The rows of a table of matches, each with what it counts towards the floor. The first four
# follow the dialogue's links. What lies further off never makes a message relevant by itself.
_MATCHES = {
    "question_before": 0.6,
    "own": 1.0,
    "own_previous_turn": 0.0,
    "reply": 0.4,
    "conversation": 0.0,
    "words_nearby": 0.0,
    "date_match": 1.0,
}
_CONVERSATION, _WORDS_NEARBY, _DATE_MATCH = 4, 5, 6
_MIX = np.array([[CONTEXT.get(name, 1) for name in _MATCHES], [*_MATCHES.values()]], np.float32)
_FLOOR = np.array(FLOOR, np.float32)
# A message under the floor is seen only with `min_score`, and must not pass that on its
# conversation's merit.
_FACTORS = FACTORS | {"unrelated": 0.3}

# People tell of a day shortly before it, or up to a week later.
_DAYS_BEFORE, _DAYS_AFTER = 2, 7
_CONTEXT_TURNS = 2
_DATED_SEEDS = 256


class _Packed(msgspec.Struct, array_like=True):
    corpus: PackedCorpus = msgspec.field(default_factory=PackedCorpus)
    dialogue: PackedDialogue = msgspec.field(default_factory=PackedDialogue)


@dataclass(slots=True)
class _Request:
    probe: Probe
    keywords: Keywords
    cues: int
    speakers: list[int]  # who go by the first name in the query, which is usually its subject
    period: Period | None
    near_period: Mask | None  # for every row


@dataclass(slots=True)
class Signals:
    """Before any weight is applied. Each array has a value for every position."""

    matches: dict[str, Floats]
    factors: dict[str, Mask]


class MessageIndex(Index):
    def __init__(self, lexicon: Lexicon, packed: _Packed | None = None) -> None:
        packed = packed or _Packed()
        super().__init__(lexicon, packed.corpus)
        self._dialogue = Dialogue(lexicon, packed.dialogue, len(self._corpus.live))

    @property
    def nbytes(self) -> int:
        return self._corpus.nbytes + self._dialogue.nbytes

    def add(self, text: str, *, role: str, speaker: str, conversation: str, at: datetime) -> int:
        """Messages of one conversation are neighbours in the order in which they are added."""
        position = self._corpus.items
        words = self._lexicon.analyse(text)
        bits = traits.traits_of(text, role, words, self._corpus.add(words))
        if len(self._corpus.live) > self._dialogue.table.shape[1]:
            self._dialogue.reserve(len(self._corpus.live))
        self._dialogue.add(position, (role, speaker), conversation, bits, day_number(at))
        return position

    def remove(self, position: int) -> None:
        if self._corpus.remove(position):
            self._dialogue.remove(position)

    def search(
        self,
        query: Query,
        limit: int,
        *,
        now: float,
        allowed: Mask | None = None,
        min_score: float | None = None,
    ) -> Ranked:
        """Positions and scores, best first. Without `min_score`, unrelated messages are left out.

        A message outside `allowed` is never returned, but is still context for its neighbours.
        """
        corpus = self._corpus
        if not corpus.items:
            return [], []
        request = self._request(query, now)
        eligible = corpus.eligible(allowed)
        rows = self._candidates(request, limit, eligible) if corpus.is_large else None
        matches = self._matches(request, rows)
        mixed = _MIX.dot(matches)
        related = mixed[1] >= _FLOOR
        if min_score is not None:
            mixed[0, ~related] *= _FACTORS["unrelated"]
            wanted = pick(eligible, rows)
        elif (
            request.probe.holders
            or request.period
            or matches[dialogue.SELF].max() >= corpus.chance_match()
        ):
            wanted = related if allowed is None else related & pick(eligible, rows)
        else:
            return [], []
        strengths = self._factors(request, rows)
        strengths *= mixed[0]
        return best(contenders(strengths, wanted, rows, limit), limit, min_score)

    def explain(
        self, query: Query, positions: Sequence[int], *, now: float
    ) -> list[dict[str, float]]:
        """For each position, the parts that add up to its score. A factor below 1 is negative."""
        signals = self.signals(query, now=now)
        explanations = []
        for position in positions:
            parts = {
                name: match.item(position) * CONTEXT.get(name, 1)
                for name, match in signals.matches.items()
            }
            for name, applies in signals.factors.items():
                if applies[position]:
                    parts[name] = sum(parts.values()) * (_FACTORS[name] - 1)
            explanations.append(as_score_parts(parts))
        return explanations

    def signals(self, query: Query, *, now: float) -> Signals:
        request = self._request(query, now)
        unweighted = self._matches(request, None)
        context = dict(zip(_MATCHES, unweighted, strict=True))
        keywords = self._corpus.by_words(request.keywords, None)
        matches = {"keywords": keywords, "meaning": context.pop("own") - keywords}
        table = self._dialogue.table
        factors = {
            name: table[dialogue.TRAITS] & trait > 0
            for name, trait in traits.signals_for(request.cues).items()
        }
        if request.speakers:
            factors["speaker"] = np.isin(table[dialogue.SPEAKER], request.speakers)
        if request.near_period is not None:
            factors["date"] = request.near_period
        factors["unrelated"] = _MIX.dot(unweighted)[1] < _FLOOR
        return Signals(matches | context, factors)

    def pack(self) -> bytes:
        return encode(self._lexicon, _Packed(self._corpus.pack(), self._dialogue.pack(len(self))))

    @classmethod
    def unpack(cls, lexicon: Lexicon, data: bytes) -> Self | None:
        """None if the index was packed under another `Lexicon.identity` and must be rebuilt."""
        packed = decode(lexicon, data, _Packed)
        return None if packed is None else cls(lexicon, packed)

    def _request(self, query: Query, now: float) -> _Request:
        named = self._dialogue.named
        names = [word.text for word in query.sought if word.text in named] if named else None
        speakers = named[names[0]] if names else []
        muted: Container[str] = named
        period = near = None
        if query.cues & english.CALENDAR and (period := named_period(query.words, now)):
            days = self._dialogue.table[dialogue.DAY]
            near = _within(days, period[0] - _DAYS_BEFORE, period[1] + _DAYS_AFTER)
            if np.count_nonzero(near):
                muted = {*named, *[w.text for w in query.sought if is_date_word(w.text)]}
            else:
                period = near = None
        probe = self._corpus.probe(query, muted)
        cues = query.cues & traits.QUERY_CUES
        return _Request(probe, self._corpus.spread(probe), cues, speakers, period, near)

    def _candidates(self, request: _Request, limit: int, eligible: Mask) -> Rows:
        """The best direct matches, with every message that has one of them as context."""
        corpus, table = self._corpus, self._dialogue.table
        probe, keywords = request.probe, request.keywords
        favour = self._factors(request, keywords.positions.astype(np.intp))
        seeds = corpus.seeds(probe, keywords, limit, eligible, favour)
        if request.near_period is not None:
            dated = (request.near_period & eligible).nonzero()[0]
            strengths = corpus.by_words(keywords, dated) + corpus.by_meaning(probe, dated)
            seeds = np.concatenate([seeds, dated[highest(strengths, _DATED_SEEDS + limit)]])
        chosen = np.zeros(table.shape[1], np.bool_)
        chosen[seeds] = chosen[dialogue.NONE] = True
        for links in (table[dialogue.PREVIOUS], table[dialogue.NEXT]):
            reached = seeds
            for _ in range(_CONTEXT_TURNS):
                reached = links.take(reached)
                chosen[reached] = True
        return chosen.nonzero()[0]

    def _matches(self, request: _Request, rows: Rows | None) -> Floats:
        table, keywords = self._dialogue.table, request.keywords
        links = table if rows is None else self._dialogue.links_among(rows)
        own = self._corpus.by_meaning(request.probe, rows)
        own += self._corpus.by_words(keywords, rows)
        matches = np.zeros((len(_MATCHES), len(own)), np.float32)
        # "wrap" reads NONE as the last column, and spares `take` a buffer.
        own.take(links[: dialogue.HEARD], None, matches[:_CONVERSATION], "wrap")

        conversations = pick(table[dialogue.CONVERSATION], rows)
        best_of = np.zeros(len(self._dialogue.latest) + 1, np.float32)
        np.maximum.at(best_of, conversations, own)
        best_of.take(conversations, None, matches[_CONVERSATION], "wrap")

        window = links[dialogue.SELF : dialogue.CONTEXT_LINKS]
        nearby = np.bitwise_or.reduce(pick(keywords.held, rows).take(window, None, None, "wrap"))
        keywords.worth.take(nearby, None, matches[_WORDS_NEARBY], "wrap")
        if request.period:
            matches[_DATE_MATCH] = _within(pick(table[dialogue.DAY], rows), *request.period)
        return matches

    def _factors(self, request: _Request, rows: Rows | None) -> Floats:
        table = self._dialogue.table
        factors = traits.factor_table(request.cues).take(pick(table[dialogue.TRAITS], rows))
        if request.speakers:
            by_speaker = [1.0] * self._dialogue.speaker_count
            for speaker in request.speakers:
                by_speaker[speaker] = FACTORS["speaker"]
            factors *= np.array(by_speaker, np.float32).take(pick(table[dialogue.SPEAKER], rows))
        if request.near_period is not None:
            factors[pick(request.near_period, rows)] *= FACTORS["date"]
        return factors


def _within(days: NDArray[np.intp], first: int, last: int) -> Mask:
    return (days >= first) & (days <= last)
