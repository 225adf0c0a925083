"""Ranks short texts that stand alone, such as facts and episodes, by word and by meaning."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from memshard.shard.recall.compiled import Floats, Longs, Mask, compiled
from memshard.shard.recall.corpus import PackedCorpus
from memshard.shard.recall.index import (
    EVERY_ROW,
    KEYWORD_SEEDS,
    NO_MASK,
    NO_MIN_SCORE,
    Index,
    Ranked,
    as_score_parts,
    decode,
    encode,
    enter,
    is_allowed,
    to_scores,
)
from memshard.shard.recall.lexicon import Lexicon, Query
from memshard.shard.recall.matching import chance_match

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
        is_large, is_filtered = corpus.is_large, allowed is not None
        matches = corpus.match(query, _NOTHING_MUTED, not is_large)
        mask = NO_MASK if allowed is None else allowed
        among = matches[0], matches[1], corpus.brevity, corpus.live_items, mask, is_filtered
        rows = EVERY_ROW
        if is_large:
            by_words, _ = _rank(*among, EVERY_ROW, KEYWORD_SEEDS + limit, 0.0)
            rows = np.union1d(by_words, corpus.nearest(query, matches, limit, allowed))
            corpus.add_meaning(query, matches, rows)
        least = NO_MIN_SCORE if min_score is None else min_score
        positions, scores = _rank(*among, rows, limit, least)
        return positions.tolist(), scores.tolist()

    def explain(self, query: Query, positions: Sequence[int]) -> list[dict[str, float]]:
        """For each position, the parts that add up to its score."""
        by_words, by_meaning, *_ = matches = self._corpus.match(query, _NOTHING_MUTED, False)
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
def _rank(
    by_words: Floats,
    by_meaning: Floats,
    brevity: Floats,
    live_items: int,
    allowed: Mask,
    is_filtered: bool,
    rows: Longs,
    limit: int,
    min_score: float,
) -> tuple[Longs, Floats]:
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
    count = to_scores(strengths, min_score)
    return positions[:count], strengths[:count]
