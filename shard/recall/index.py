"""What the engine sees of any index, and how a strength becomes a score between 0 and 1."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

import msgspec

from memshard.shard.recall.corpus import Corpus, PackedCorpus
from memshard.shard.recall.lexicon import Lexicon
from memshard.shard.recall.vectors import BackgroundWork, Floats, Mask, Rows

Ranked = tuple[list[int], list[float]]
_Packed = TypeVar("_Packed", bound=msgspec.Struct)

# By default, an item this much weaker than the best is left out.
_WEAKEST_SHARE = 0.25


class Index:
    """Positions are dense, in the order of adding, and never reused."""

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

    def set_vectors(self, identity: str, positions: Sequence[int], vectors: Floats) -> None:
        """For positions from `missing_vectors`. Any other model's vectors are dropped."""
        self._corpus.set_vectors(identity, positions, vectors)


def to_score(strength: float) -> float:
    return strength / (strength + 1)


def as_score_parts(parts: dict[str, float]) -> dict[str, float]:
    """Parts of a strength, scaled so that they add up to its score."""
    scale = 1 / (sum(parts.values()) + 1)
    return {name: part * scale for name, part in parts.items()}


def contenders(
    strengths: Floats, wanted: Mask, rows: Rows | None, limit: int
) -> Iterable[tuple[float, int]]:
    """Strength and position of at least the `limit` strongest wanted rows."""
    chosen = wanted.nonzero()[0]
    values = strengths.take(chosen)
    if len(chosen) > 2 * limit > 0:
        ordered = values.copy()
        ordered.partition(-limit)
        strong = (values >= ordered[-limit]).nonzero()[0]
        chosen, values = chosen.take(strong), values.take(strong)
    positions = chosen if rows is None else rows.take(chosen)
    return zip(values.tolist(), positions.tolist(), strict=True)


def best(found: Iterable[tuple[float, int]], limit: int, min_score: float | None) -> Ranked:
    """Positions and scores, the strongest first; of equals, the newest."""
    positions: list[int] = []
    scores = []
    ranked = sorted(found, reverse=True)[:limit]
    if min_score is None:
        min_score = to_score(ranked[0][0] * _WEAKEST_SHARE) if ranked else 0
    for strength, position in ranked:
        score = to_score(strength)
        if score < min_score:
            break
        positions.append(position)
        scores.append(score)
    return positions, scores


def encode(lexicon: Lexicon, packed: msgspec.Struct) -> bytes:
    return b"%b\n%b" % (lexicon.identity.encode(), msgspec.msgpack.encode(packed))


def decode(lexicon: Lexicon, data: bytes, layout: type[_Packed]) -> _Packed | None:
    """None if `data` was packed with another tokenizer, embedding table or layout."""
    header = b"%b\n" % lexicon.identity.encode()
    if data[: len(header)] != header:
        return None
    return msgspec.msgpack.decode(memoryview(data)[len(header) :], type=layout)
