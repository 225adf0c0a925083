"""Ranks messages as parts of conversations.

    strength = (own match + weighted matches of its context) x factors for what kind it is

Factors only scale, so a message that nothing connects to the query stays near zero whoever said
it. Search, explanation and fitting all read the same `Signals`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from memshard.shard.recall import dialogue, english, traits
from memshard.shard.recall.corpus import (
    BASELINE,
    FLOOR,
    Corpus,
    PackedCorpus,
    Probe,
    Ranked,
    best,
    decode,
    encode,
    to_score,
)
from memshard.shard.recall.dialogue import Dialogue, PackedDialogue
from memshard.shard.recall.lexicon import Lexicon, Query
from memshard.shard.recall.periods import Period, day_number, named_period
from memshard.shard.recall.vectors import BackgroundWork, Floats, Mask, Rows, highest
from memshard.shard.recall.weights import CONTEXT, FACTORS

# The rows of `Signals.matches` after the first, each with what it counts towards the floor.
# A speaker's own earlier note and the rest of the conversation never make a message relevant.
MATCHES = {
    "previous_turn": 0.5,
    "own_previous_turn": 0.0,
    "reply": 0.5,
    "question_before": 0.5,
    "conversation": 0.0,
    "words_nearby": 0.0,
    "date_match": 1.0,
}
_CONVERSATION, _WORDS_NEARBY, _DATE_MATCH = 5, 6, 7
_MIX = np.array([[1, *map(CONTEXT.get, MATCHES)], [1, *MATCHES.values()]], np.float32)

# Which of the rarest query words a message holds is one byte, so a window's words are an OR.
_WORD_BITS = 8
_HOLDS = (np.arange(1 << _WORD_BITS) >> np.arange(_WORD_BITS)[:, None] & 1).astype(np.float32)
_BITS = 2.0 ** np.arange(_WORD_BITS)

# People tell of a day shortly before it, or up to a week later.
_DAYS_BEFORE, _DAYS_AFTER = 2, 7
_DATED_SEEDS = 512


class _Packed(msgspec.Struct, array_like=True):
    corpus: PackedCorpus = msgspec.field(default_factory=PackedCorpus)
    dialogue: PackedDialogue = msgspec.field(default_factory=PackedDialogue)


@dataclass(slots=True)
class _Request:
    probe: Probe
    cues: int
    speakers: list[list[int]]  # for each name in the query, in order
    period: Period | None


@dataclass(slots=True)
class Signals:
    """Before any weight is applied. Each array has a column for every position."""

    matches: dict[str, Floats]
    factors: dict[str, Mask]


class MessageIndex:
    __slots__ = ("_corpus", "_dialogue", "_lexicon")

    def __init__(self, lexicon: Lexicon, packed: _Packed | None = None) -> None:
        packed = packed or _Packed()
        self._lexicon = lexicon
        self._corpus = Corpus(lexicon, packed.corpus)
        self._dialogue = Dialogue(lexicon, packed.dialogue, len(self._corpus.live))

    def __len__(self) -> int:
        """Positions ever added, removed ones included."""
        return self._corpus.items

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
        rows = self._candidates(request, limit, eligible) if corpus.vectors.has_graph else None
        table = self._table(rows)
        _, matches = self._matches(request, table, rows)
        strengths, relevance = _MIX.dot(matches)
        if min_score is not None:
            strengths += BASELINE
        elif request.probe.counts or request.period or matches[0].max() >= corpus.chance_match():
            strengths *= relevance >= FLOOR
        else:
            return [], []
        strengths *= self._factors(request, table)
        if allowed is not None:
            strengths *= eligible if rows is None else eligible.take(rows)
        return best(strengths, rows, limit, min_score)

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
                    parts[name] = sum(parts.values()) * (FACTORS[name] - 1)
            strength = sum(parts.values()) + BASELINE
            share = to_score(strength) / strength
            explanations.append({name: part * share for name, part in parts.items()})
        return explanations

    def signals(self, query: Query, *, now: float) -> Signals:
        request = self._request(query, now)
        table = self._dialogue.table
        factors = {
            name: table[dialogue.TRAITS] & trait > 0
            for name, trait in traits.signals_for(request.cues).items()
        }
        for name, speakers in _speaker_signals(request):
            factors[name] = np.isin(table[dialogue.SPEAKER], speakers)
        if request.period:
            factors["date"] = _near(table[dialogue.DAY], request.period)
        keywords, (own, *context) = self._matches(request, table, None)
        matches = {"keywords": keywords, "meaning": own - keywords}
        return Signals(matches | dict(zip(MATCHES, context, strict=True)), factors)

    def pack(self) -> bytes:
        return encode(self._lexicon, _Packed(self._corpus.pack(), self._dialogue.pack(len(self))))

    @classmethod
    def unpack(cls, lexicon: Lexicon, data: bytes) -> Self | None:
        """None if the index was packed under another `Lexicon.identity` and must be rebuilt."""
        packed = decode(lexicon, data, _Packed)
        return None if packed is None else cls(lexicon, packed)

    def background_work(self) -> BackgroundWork | None:
        return self._corpus.vectors.graph_work(len(self))

    def _request(self, query: Query, now: float) -> _Request:
        named = self._dialogue.named
        speakers = [named[word.text] for word in query.sought if word.text in named]
        period = named_period(query.words, now) if query.cues & english.CALENDAR else None
        probe = self._corpus.probe(query, named)
        return _Request(probe, query.cues & traits.QUERY_CUES, speakers, period)

    def _candidates(self, request: _Request, limit: int, eligible: Mask) -> Rows:
        """The best direct matches, with every message that they affect and its own context."""
        table = self._dialogue.table
        probe = request.probe
        seeds = self._corpus.seeds(
            probe, limit, eligible, self._factors(request, table, probe.positions)
        )
        if request.period:
            dated = (_near(table[dialogue.DAY], request.period) & eligible).nonzero()[0]
            strengths = np.add(*self._corpus.match(probe, dated))
            seeds = np.concatenate([seeds, dated[highest(strengths, _DATED_SEEDS + limit)]])
        chosen = np.zeros(table.shape[1], np.bool_)
        chosen[seeds] = chosen[dialogue.NONE] = True
        for links in (table[dialogue.PREVIOUS], table[dialogue.NEXT]):
            reached = seeds
            for _ in range(3):
                reached = links.take(reached)
                chosen[reached] = True
        return chosen.nonzero()[0]

    def _table(self, rows: Rows | None) -> NDArray[np.intp]:
        """The dialogue table, or its `rows` alone with their links renumbered to suit."""
        if rows is None:
            return self._dialogue.table
        renumbered = np.full(len(self._corpus.live), dialogue.NONE, np.int32)
        renumbered[rows] = np.arange(len(rows))
        table = self._dialogue.table.take(rows, axis=1)
        table[: dialogue.CONTEXT_LINKS] = renumbered.take(table[: dialogue.CONTEXT_LINKS])
        return table

    def _matches(
        self, request: _Request, table: NDArray[np.intp], rows: Rows | None
    ) -> tuple[Floats, Floats]:
        probe = request.probe
        keywords, own = self._corpus.match(probe, rows)
        own += keywords
        matches = np.zeros((len(MATCHES) + 1, len(own)), np.float32)
        # "wrap" reads NONE as the last column, and spares `take` a buffer.
        own.take(table[: dialogue.CONTEXT_LINKS], None, matches[:_CONVERSATION], "wrap")

        conversations = table[dialogue.CONVERSATION]
        best_of = np.zeros(len(self._dialogue.latest) + 1, np.float32)
        np.maximum.at(best_of, conversations, own)
        best_of.take(conversations, None, matches[_CONVERSATION], "wrap")

        if probe.counts:
            held, worth = _words_held(probe, rows)
            nearby = np.bitwise_or.reduce(held.take(table[: dialogue.ASKED], mode="wrap"))
            worth.take(nearby, None, matches[_WORDS_NEARBY], "wrap")
        if request.period:
            days = table[dialogue.DAY]
            matches[_DATE_MATCH] = (days >= request.period[0]) & (days <= request.period[1])
        return keywords, matches

    def _factors(
        self, request: _Request, table: NDArray[np.intp], rows: Rows | None = None
    ) -> Floats:
        pick = slice(None) if rows is None else rows
        factors = traits.factor_table(request.cues).take(table[dialogue.TRAITS][pick])
        if request.speakers:
            by_speaker = [1.0] * self._dialogue.speaker_count
            for name, speakers in _speaker_signals(request):
                for speaker in speakers:
                    by_speaker[speaker] = FACTORS[name]
            factors *= np.array(by_speaker, np.float32).take(table[dialogue.SPEAKER][pick])
        if request.period:
            factors[_near(table[dialogue.DAY][pick], request.period)] *= FACTORS["date"]
        return factors


def _speaker_signals(request: _Request) -> list[tuple[str, list[int]]]:
    """The first name in a question is usually its subject."""
    if not request.speakers:
        return []
    first, *others = request.speakers
    return [("speaker", first), ("second_speaker", [one for named in others for one in named])]


def _near(days: NDArray[np.intp], period: Period) -> Mask:
    return (days >= period[0] - _DAYS_BEFORE) & (days <= period[1] + _DAYS_AFTER)


def _words_held(probe: Probe, rows: Rows | None) -> tuple[NDArray[np.intp], Floats]:
    """For each row a bit for each query word that it holds, and what each set of bits is worth."""
    weights = probe.weights
    bits = _BITS[: len(weights)]
    if len(weights) > _WORD_BITS:
        rarest = np.argsort(weights, kind="stable")[-_WORD_BITS:]
        bits = np.zeros(len(weights))
        bits[rarest] = _BITS
        weights = [weights[word] for word in rarest]
    held = np.bincount(probe.positions, bits.repeat(probe.counts), len(probe.keywords))
    if rows is not None:
        held = held.take(rows)
    return held.astype(np.intp), np.array(weights, np.float32).dot(_HOLDS[: len(weights)])
