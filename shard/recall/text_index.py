"""Ranks short texts that stand alone, such as facts and episodes, by word and by meaning."""

from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np

from memshard.shard.recall.corpus import PackedCorpus, Probe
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
from memshard.shard.recall.vectors import Mask, pick

# Puts a text on a par with a message that matches as well, which its conversation also lifts.
_GAIN = 2.0
# Up to these sizes a loop over the matches is quicker than the calls that arrays need.
_FEW_ITEMS = 256
_FEW_POSTING_BYTES = 4 * 32


class TextIndex(Index):
    def __init__(self, lexicon: Lexicon, packed: PackedCorpus | None = None) -> None:
        super().__init__(lexicon, packed or PackedCorpus())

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
        probe = corpus.probe(query)
        is_few = corpus.items <= _FEW_ITEMS and sum(map(len, probe.holders)) <= _FEW_POSTING_BYTES
        if is_few and min_score is None:
            return best(self._few_related(probe, allowed), limit, None)

        keywords = corpus.spread(probe)
        eligible = corpus.eligible(allowed)
        rows = None
        if corpus.is_large:
            rows = np.unique(corpus.seeds(probe, keywords, limit, eligible))
        by_words, strengths = corpus.by_words(keywords, rows), corpus.by_meaning(probe, rows)
        wanted = pick(eligible, rows)
        if min_score is None:
            wanted = wanted & np.logical_or(by_words, strengths >= corpus.chance_match())
        strengths += by_words
        strengths *= _GAIN
        return best(contenders(strengths, wanted, rows, limit), limit, min_score)

    def explain(self, query: Query, positions: Sequence[int]) -> list[dict[str, float]]:
        """For each position, the parts that add up to its score."""
        corpus, rows = self._corpus, np.array(positions, np.intp)
        probe = corpus.probe(query)
        by_words = corpus.by_words(corpus.spread(probe), rows).tolist()
        return [
            as_score_parts({"keywords": _GAIN * words, "meaning": _GAIN * meaning})
            for words, meaning in zip(
                by_words, corpus.by_meaning(probe, rows).tolist(), strict=True
            )
        ]

    def pack(self) -> bytes:
        return encode(self._lexicon, self._corpus.pack())

    @classmethod
    def unpack(cls, lexicon: Lexicon, data: bytes) -> Self | None:
        """None if the index was packed under another `Lexicon.identity` and must be rebuilt."""
        packed = decode(lexicon, data, PackedCorpus)
        return None if packed is None else cls(lexicon, packed)

    def _few_related(self, probe: Probe, allowed: Mask | None) -> Iterable[tuple[float, int]]:
        corpus = self._corpus
        meaning = corpus.by_meaning(probe, None).tolist()
        chance = corpus.chance_match()
        worth = {position: 0.0 for position, match in enumerate(meaning) if match >= chance}
        for holders, weight in zip(probe.holders, probe.weights, strict=True):
            for position in memoryview(holders).cast("i"):
                worth[position] = worth.get(position, 0.0) + weight
        return [
            (_GAIN * (words * corpus.brevity.item(position) + meaning[position]), position)
            for position, words in worth.items()
            if allowed is None or (position < len(allowed) and allowed[position])
        ]
