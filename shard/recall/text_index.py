"""Ranks short texts that stand alone, such as facts and episodes, by word and by meaning."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from memshard.shard.recall.compiled import Longs, Mask, compiled
from memshard.shard.recall.corpus import PackedCorpus
from memshard.shard.recall.index import (
    EVERY_ROW,
    KEYWORD_SEEDS,
    NO_MASK,
    NO_MIN_SCORE,
    Among,
    Index,
    Ranked,
    as_score_parts,
    decode,
    encode,
    enter,
    good_enough,
    is_allowed,
)
from memshard.shard.recall.lexicon import Lexicon, Query
from memshard.shard.recall.matching import Matches, Probe, chance_match, match

# Puts a text on a par with a message that matches as well, which its conversation also lifts.
_GAIN = 2.0
_NOTHING_MUTED: Longs = np.empty(0, np.int64)


class TextIndex(Index):
    __slots__ = ()

    def __init__(self, lexicon: Lexicon, packed: PackedCorpus | None = None) -> None:
        super().__init__(lexicon, packed or PackedCorpus())

    @property
    def nbytes(self) -> int:
        return self._corpus.nbytes

    def add(self, text: str) -> int:
        self._corpus.add(text)
        return len(self) - 1

    def remove(self, position: int) -> None:
        self._corpus.remove(position)

    def search(
        self,
        query: Query,
        limit: int,
        *,
        allowed: Mask | None = None,
        min_score: float | None = None,
    ) -> Ranked:
        """Positions and scores, best first. Without `min_score`, unrelated texts are left out."""
        corpus = self._corpus
        probe = corpus.probe(query, _NOTHING_MUTED)
        mask = NO_MASK if allowed is None else allowed
        among = corpus.brevity, corpus.live_items, mask, allowed is not None
        least = NO_MIN_SCORE if min_score is None else min_score
        if corpus.is_plain(query):
            return _match_and_rank(probe, among, limit, least)
        matches = match(probe, False)
        if corpus.is_large:
            by_words, _ = _rank(matches, among, EVERY_ROW, KEYWORD_SEEDS + limit, 0.0)
            near = corpus.nearest(query, matches, limit, allowed)
            rows = np.union1d(np.array(by_words, np.int64), near)
        else:
            rows = np.arange(corpus.items)
        corpus.add_meaning(query, matches, rows)
        return _rank(matches, among, rows, limit, least)

    def explain(self, query: Query, positions: Sequence[int]) -> list[dict[str, float]]:
        """For each position, the parts that add up to its score."""
        by_words, by_meaning, *_ = matches = match(self._corpus.probe(query, _NOTHING_MUTED), False)
        self._corpus.add_meaning(query, matches, np.array(positions, np.int64))
        return [
            as_score_parts(
                {"keywords": _GAIN * by_words.item(at), "meaning": _GAIN * by_meaning.item(at)}
            )
            for at in positions
        ]

    def pack(self) -> bytes:
        return encode(self._lexicon, self._corpus.pack())

    @classmethod
    def unpack(cls, lexicon: Lexicon, data: bytes) -> Self | None:
        """None if the index was packed under another `Lexicon.identity` and must be rebuilt."""
        packed = decode(lexicon, data, PackedCorpus)
        return None if packed is None else cls(lexicon, packed)


@compiled
def _rank(matches: Matches, among: Among, rows: Longs, limit: int, min_score: float) -> Ranked:
    by_words, by_meaning = matches[:2]
    brevity, live_items, allowed, is_filtered = among
    least_meaning = chance_match(live_items) if min_score == NO_MIN_SCORE else 0.0
    positions, strengths = np.empty(limit + 1, np.int64), np.full(limit + 1, np.float32(-1))
    for at in range((len(rows) or len(by_words) - 1) - 1, -1, -1):
        row = rows[at] if len(rows) else at
        strength = np.float32(_GAIN) * (by_words[row] + by_meaning[row])
        if (
            strength > strengths[limit - 1]
            and (by_words[row] or by_meaning[row] >= least_meaning)
            and brevity[row]
            and is_allowed(allowed, is_filtered, row)
        ):
            enter(positions, strengths, row, strength)
    return good_enough(positions, strengths, min_score)


@compiled
def _match_and_rank(probe: Probe, among: Among, limit: int, min_score: float) -> Ranked:
    return _rank(match(probe, True), among, np.empty(0, np.int64), limit, min_score)
