"""Ranks short texts that stand alone, such as facts and episodes, by word and by meaning."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from memshard.shard.recall.corpus import (
    BASELINE,
    Corpus,
    PackedCorpus,
    Ranked,
    best,
    decode,
    encode,
    to_score,
)
from memshard.shard.recall.lexicon import Lexicon, Query
from memshard.shard.recall.vectors import BackgroundWork, Mask

# Puts a text on a par with a message that matches as well, which its conversation also lifts.
_GAIN = 2.0


class TextIndex:
    __slots__ = ("_corpus", "_lexicon")

    def __init__(self, lexicon: Lexicon, packed: PackedCorpus | None = None) -> None:
        self._lexicon = lexicon
        self._corpus = Corpus(lexicon, packed or PackedCorpus())

    def __len__(self) -> int:
        """Positions ever added, removed ones included."""
        return self._corpus.items

    @property
    def nbytes(self) -> int:
        return self._corpus.nbytes

    def add(self, text: str) -> int:
        self._corpus.add(self._lexicon.analyse(text))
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
        if not corpus.items:
            return [], []
        probe = corpus.probe(query)
        eligible = corpus.eligible(allowed)
        rows = None
        if corpus.vectors.has_graph:
            rows = np.unique(corpus.seeds(probe, limit, eligible))
            eligible = eligible.take(rows)
        keywords, meaning = corpus.match(probe, rows)
        if min_score is None:
            eligible = eligible & np.logical_or(keywords, meaning >= corpus.chance_match())
        return best(((keywords + meaning) * _GAIN + BASELINE) * eligible, rows, limit, min_score)

    def explain(self, query: Query, positions: Sequence[int]) -> list[dict[str, float]]:
        """For each position, the parts that add up to its score."""
        matches = self._corpus.match(self._corpus.probe(query), np.array(positions, np.intp))
        explanations = []
        for keywords, meaning in zip(*(match.tolist() for match in matches), strict=True):
            strength = (keywords + meaning) * _GAIN + BASELINE
            share = _GAIN * to_score(strength) / strength
            explanations.append({"keywords": keywords * share, "meaning": meaning * share})
        return explanations

    def pack(self) -> bytes:
        return encode(self._lexicon, self._corpus.pack())

    @classmethod
    def unpack(cls, lexicon: Lexicon, data: bytes) -> Self | None:
        """None if the index was packed under another `Lexicon.identity` and must be rebuilt."""
        packed = decode(lexicon, data, PackedCorpus)
        return None if packed is None else cls(lexicon, packed)

    def background_work(self) -> BackgroundWork | None:
        return self._corpus.vectors.graph_work(len(self))
