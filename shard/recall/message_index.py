"""Finds messages: reads who and when a query asks about, and chooses the candidates to score."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Self

import msgspec
import numpy as np

from memshard.shard.recall import dialogue, english, message_scores, traits
from memshard.shard.recall.compiled import Floats, Longs, Mask
from memshard.shard.recall.corpus import PackedCorpus
from memshard.shard.recall.dialogue import Dialogue, PackedDialogue
from memshard.shard.recall.index import (
    KEYWORD_SEEDS,
    NO_MASK,
    NO_MIN_SCORE,
    Among,
    Index,
    Ranked,
    as_score_parts,
    decode,
    encode,
)
from memshard.shard.recall.lexicon import Lexicon, Query
from memshard.shard.recall.matching import Matches, Probe, match
from memshard.shard.recall.message_scores import (
    NO_PERIOD,
    Setting,
    match_and_rank,
    near_period,
    rank,
)
from memshard.shard.recall.periods import day_number, is_date_word, named_period
from memshard.shard.recall.weights import CONTEXT, FACTORS

_FACTORS = FACTORS | {"unrelated": message_scores.UNRELATED_FACTOR}
_CONTEXT_TURNS = 2


class _Packed(msgspec.Struct, array_like=True):
    corpus: PackedCorpus = msgspec.field(default_factory=PackedCorpus)
    dialogue: PackedDialogue = msgspec.field(default_factory=PackedDialogue)


@dataclass(slots=True)
class Signals:
    """Before any weight is applied. Each array has a value for every position."""

    matches: dict[str, Floats]
    factors: dict[str, Mask]


class MessageIndex(Index):
    __slots__ = ("_dialogue",)

    def __init__(self, lexicon: Lexicon, packed: _Packed | None = None) -> None:
        packed = packed or _Packed()
        super().__init__(lexicon, packed.corpus)
        self._dialogue = Dialogue(lexicon, packed.dialogue, len(self._corpus.brevity))

    @property
    def nbytes(self) -> int:
        return self._corpus.nbytes + self._dialogue.nbytes

    def add(self, text: str, *, role: str, speaker: str, conversation: str, at: datetime) -> int:
        """Messages of one conversation are neighbours in the order in which they are added."""
        corpus = self._corpus
        position = corpus.items
        bits = traits.traits_of(text, role, corpus.add(text))
        if len(corpus.brevity) > len(self._dialogue.table):
            self._dialogue.reserve(len(corpus.brevity))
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
        probe, setting = self._read(query, now)
        mask = NO_MASK if allowed is None else allowed
        among = corpus.brevity, corpus.live_items, mask, allowed is not None
        least = NO_MIN_SCORE if min_score is None else min_score
        if corpus.is_plain(query):
            return match_and_rank(probe, setting, among, limit, least)
        matches = match(probe, False)
        # Candidates chosen under a filter would miss the context that it leaves out.
        if corpus.is_large and allowed is None:
            rows = self._candidates(query, matches, setting, among, limit)
        else:
            rows = np.arange(corpus.items)
        corpus.add_meaning(query, matches, rows)
        return rank(matches, setting, among, rows, limit, least)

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
        table, items = self._dialogue.table, self._corpus.items
        probe, setting = self._read(query, now)
        by_words, by_meaning, *_ = matched = match(probe, False)
        self._corpus.add_meaning(query, matched, np.arange(items))
        found, unrelated = message_scores.signals(matched, setting)
        matches = {"keywords": by_words[:items], "meaning": by_meaning[:items]}
        matches |= zip(message_scores.MATCHES, found, strict=True)
        del matches["own"]
        bits = table[:items, dialogue.TRAITS]
        factors = {name: bits & trait > 0 for name, trait in traits.signals_for(query.cues).items()}
        if subject := setting[-1]:
            factors["speaker"] = self._dialogue.names[table[:items, dialogue.SPEAKER]] == subject
        return Signals(matches, factors | {"unrelated": unrelated})

    def pack(self) -> bytes:
        return encode(self._lexicon, _Packed(self._corpus.pack(), self._dialogue.pack(len(self))))

    @classmethod
    def unpack(cls, lexicon: Lexicon, data: bytes) -> Self | None:
        """None if the index was packed under another `Lexicon.identity` and must be rebuilt."""
        packed = decode(lexicon, data, _Packed)
        return None if packed is None else cls(lexicon, packed)

    def _read(self, query: Query, now: float) -> tuple[Probe, Setting]:
        """Speakers' names and a date's words are muted, since other signals do their job."""
        corpus, talk = self._corpus, self._dialogue
        muted, named = talk.names, talk.named
        # The first name in a query is usually its subject.
        subject = next(filter(named.__contains__, query.words), "") if named else ""
        period = named_period(query.words, now) if query.cues & english.CALENDAR else None
        if period and len(near_period(talk.table, corpus.items, *period)):
            dated = [hash(word.text) for word in query.sought if is_date_word(word.text)]
            muted = np.array(muted.tolist() + dated, np.int64)
        else:
            period = NO_PERIOD
        return corpus.probe(query, muted), (
            talk.table,
            len(talk.latest),
            period[0],
            period[1],
            traits.factor_table(query.cues & traits.QUERY_CUES),
            talk.names,
            hash(subject) if subject else 0,
        )

    def _candidates(
        self, query: Query, matches: Matches, setting: Setting, among: Among, limit: int
    ) -> Longs:
        """The best by meaning, word and date, with every message that has one as context."""
        corpus, table, period = self._corpus, self._dialogue.table, setting[2:4]
        found = [corpus.nearest(query, matches, limit, None)]
        if len(holders := matches[0].astype(np.bool_).nonzero()[0]):
            by_words, _ = rank(matches, setting, among, holders, KEYWORD_SEEDS + limit, 0.0)
            found.append(np.array(by_words, np.int64))
        if period != NO_PERIOD:
            found.append(near_period(table, corpus.items, *period))
        seeds = np.concatenate(found)
        chosen = np.zeros(len(table), np.bool_)
        chosen[seeds] = True
        for link in (dialogue.PREVIOUS, dialogue.NEXT):
            reached = seeds
            for _ in range(_CONTEXT_TURNS):
                reached = table[reached, link]
                chosen[reached] = True
        return chosen[: dialogue.NONE].nonzero()[0]
