"""What the engine sees of any index, and how a strength becomes a score between 0 and 1."""

from collections.abc import Sequence
from typing import TypeVar

import msgspec
import numpy as np

from memshard.shard.recall.compiled import FloatRows, Floats, Longs, Mask, compiled, inner
from memshard.shard.recall.corpus import Corpus, PackedCorpus
from memshard.shard.recall.lexicon import Lexicon
from memshard.shard.recall.vectors import BackgroundWork

Ranked = tuple[list[int], list[float]]
Among = tuple[Floats, int, Mask, bool]
"""What may be returned: each item's brevity, how many are live, a mask, and whether it applies."""
_Packed = TypeVar("_Packed", bound=msgspec.Struct)

# By default, an item this much weaker than the best is left out.
_WEAKEST_SHARE = 0.25
KEYWORD_SEEDS = 256

# Compiled functions take these in place of None.
EVERY_ROW: Longs = np.empty(0, np.int64)
NO_MASK: Mask = np.empty(0, np.bool_)
NO_MIN_SCORE = -1.0


class Index:
    """Positions are dense, in the order of adding, and never reused."""

    __slots__ = ("_corpus", "_lexicon")

    def __init__(self, lexicon: Lexicon, packed: PackedCorpus) -> None:
        self._lexicon = lexicon
        self._corpus = Corpus(lexicon, packed)

    def __len__(self) -> int:
        """Positions ever added, removed ones included."""
        return self._corpus.items

    def background_work(self) -> BackgroundWork | None:
        """Work that makes a large index quicker. Results are right without it."""
        return self._corpus.background_work()

    def missing_vectors(self, identity: str, limit: int) -> list[int]:
        """The first positions that have no vector from this optional model."""
        return self._corpus.missing_vectors(identity, limit)

    def set_vectors(self, identity: str, positions: Sequence[int], vectors: FloatRows) -> None:
        """For positions from `missing_vectors`. Any other model's vectors are dropped."""
        self._corpus.set_vectors(identity, positions, vectors)


def as_score_parts(parts: dict[str, float]) -> dict[str, float]:
    """Parts of a strength, scaled so that they add up to its score."""
    scale = 1 / (sum(parts.values()) + 1)
    return {name: part * scale for name, part in parts.items()}


@inner
def is_allowed(allowed: Mask, is_filtered: bool, position: int) -> bool:
    return not is_filtered or (position < len(allowed) and allowed[position])


@inner
def enter(positions: Longs, strengths: Floats, position: int, strength: float) -> None:
    """Among the leaders, which are best first and start at -1. The last place takes what drops out.

    Of equals, the one that was entered first stays ahead.
    """
    at = len(strengths) - 1
    while at and strengths[at - 1] < strength:
        positions[at], strengths[at] = positions[at - 1], strengths[at - 1]
        at -= 1
    positions[at], strengths[at] = position, strength


@compiled
def good_enough(positions: Longs, strengths: Floats, min_score: float) -> Ranked:
    """The leaders that are, with their strengths turned into scores."""
    weakest = strengths[0] * _WEAKEST_SHARE if min_score == NO_MIN_SCORE else 0.0
    kept, scores = [], []
    for at in range(len(strengths) - 1):
        score = strengths[at] / (strengths[at] + np.float32(1))
        if strengths[at] < max(weakest, 0.0) or score < min_score:
            break
        kept.append(positions[at])
        scores.append(score)
    return kept, scores


def encode(lexicon: Lexicon, packed: msgspec.Struct) -> bytes:
    return b"%b\n%b" % (lexicon.identity.encode(), msgspec.msgpack.encode(packed))


def decode(lexicon: Lexicon, data: bytes, layout: type[_Packed]) -> _Packed | None:
    """None if `data` was packed with another tokenizer, embedding table or layout."""
    header = b"%b\n" % lexicon.identity.encode()
    if data[: len(header)] != header:
        return None
    return msgspec.msgpack.decode(memoryview(data)[len(header) :], type=layout)
