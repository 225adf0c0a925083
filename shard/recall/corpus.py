"""What every index shares: how well each item's own text matches a query, by word and by meaning.

Nothing stored depends on other items: word rarity is applied at query time. So adding costs the
same at any size, and a removed item leaves no trace in any score.

Arrays are padded to a capacity that depends on the item count alone, and are scored whole, which
saves a slice for each. Padding scores as a removed item does, and the last row is always padding.
"""

import math
from collections.abc import Container, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np
from numpy.typing import NDArray

from memshard.shard.recall.english import FRAMING
from memshard.shard.recall.lexicon import DIMENSIONS, Embedding, Lexicon, Query, Word
from memshard.shard.recall.postings import POSITION, PackedPostings, Postings
from memshard.shard.recall.vectors import (
    BackgroundWork,
    Floats,
    Mask,
    Rows,
    Vectors,
    grown,
    highest,
    pick,
)

# By default an item needs this much match, by word and meaning together, to be returned.
FLOOR = 0.15
# Rarity is judged as if the scope held this many more items, so that it works from the first.
_UNSEEN_ITEMS = 20
# Of a word that frames the question, or whose job another signal does: "Bill" may be a speaker,
# but may also be a bill.
_MUTED_WEIGHT = 0.1
_ABSENT_WEIGHT = 0.7
_RELATED_WEIGHT = 0.45
# Keyword matches are divided by this power of the whole query's weight. At 1 a match would be
# the share of the query, and a long query could not be answered by one rare word.
_QUERY_LENGTH_POWER = 0.35
_KEYWORD_SCALE = 0.15
# How the two matches by meaning are mixed, for an item that has an optional model's vector.
_STATIC_SHARE, _MODEL_SHARE = 0.5, 0.7

# Which of the rarest query words an item holds is one byte, so that a passage's words are an OR.
_WORD_BITS = 8
_BITS = 2.0 ** np.arange(_WORD_BITS)
_HOLDS = [
    (np.arange(1 << words) >> np.arange(words)[:, None] & 1).astype(np.float32)
    for words in range(_WORD_BITS + 1)
]
_ZERO = np.zeros((), np.float32)

_EMBEDDED_WORDS = 1024
_LONGEST_PENALIZED = 400
_OBJECT_BYTES = 1500
_KEYWORD_SEEDS = 256
_VECTOR_SEEDS = 64


class PackedCorpus(msgspec.Struct, array_like=True):
    postings: PackedPostings = msgspec.field(default_factory=PackedPostings)
    codes: bytes = b""
    brevity: bytes = b""
    model_identity: str = ""
    model_items: int = 0
    model_codes: bytes = b""


@dataclass(slots=True)
class Probe:
    """A query, weighted for one index."""

    holders: list[bytes]  # for each word that the index has, the positions that hold it
    weights: list[float]  # for each of those words
    vector: Floats
    embedding: Embedding | None


@dataclass(slots=True)
class Keywords:
    """A probe's words, spread over every row."""

    positions: NDArray[np.int32]  # a row comes once for each word that it holds
    held: Rows  # for each row, a bit for each of the rarest words
    worth: Floats  # of each set of bits
    others: NDArray[np.float64] | None  # for each row, the worth of any further words


@dataclass(slots=True)
class _Model:
    identity: str
    vectors: Vectors
    items: int  # every position before this has had its turn


def _capacity(items: int) -> int:
    step = max(4, 1 << items.bit_length() >> 4)
    return (items // step + 1) * step


def _rarity(positions: bytes, items: int) -> float:
    return math.log(items / (len(positions) / 4 + 0.5))


class Corpus:
    def __init__(self, lexicon: Lexicon, packed: PackedCorpus) -> None:
        brevity = np.frombuffer(packed.brevity, "<f4")
        self.items = len(brevity)
        capacity = _capacity(self.items)
        self._lexicon = lexicon
        self._postings = Postings(packed.postings)
        codes = np.frombuffer(packed.codes, np.int8).reshape(-1, DIMENSIONS)
        self._vectors = Vectors(grown(codes, capacity))
        self._model = None
        if packed.model_items:
            codes = np.frombuffer(packed.model_codes, np.int8).reshape(packed.model_items, -1)
            self._model = _Model(packed.model_identity, Vectors(grown(codes, capacity)), len(codes))
        # What a shared word is worth in each item: less in a long one, and nothing once removed.
        self.brevity: Floats = grown(brevity, capacity)
        self.live: Mask = self.brevity > 0
        self._live_items = int(np.count_nonzero(self.live))
        self._stale = False  # whether the postings still name removed items

    @property
    def nbytes(self) -> int:
        vectors = self._vectors.nbytes + (self._model.vectors.nbytes if self._model else 0)
        arrays = self.brevity.nbytes + self.live.nbytes
        return _OBJECT_BYTES + arrays + vectors + self._postings.nbytes

    @property
    def is_large(self) -> bool:
        """Whether to score chosen candidates instead of every row."""
        return self._vectors.has_graph

    def add(self, words: list[Word]) -> list[Word]:
        """Index the next item. Returns its distinct words that carry meaning, now with vectors."""
        position = self.items
        self.items += 1
        if self.items == len(self.live):
            self._reserve(_capacity(self.items))
        distinct = {word.key: word for word in words}
        self._postings.add(position, distinct)
        meaningful = [word for word in distinct.values() if not word.is_stop][:_EMBEDDED_WORDS]
        self._vectors.put(position, np.add.reduce(self._lexicon.vectors(meaningful)))
        self.brevity[position] = (20 / (min(len(meaningful), _LONGEST_PENALIZED) + 5)) ** 0.2
        self.live[position] = True
        self._live_items += 1
        return meaningful

    def remove(self, position: int) -> bool:
        """Returns whether the item was still there."""
        if not 0 <= position < self.items:
            raise IndexError(f"position {position} is not in an index of {self.items}")
        if not self.live[position]:
            return False
        self.live[position] = False
        self.brevity[position] = self._vectors.codes[position] = 0
        if self._model:
            self._model.vectors.codes[position] = 0
        self._live_items -= 1
        self._stale = True
        return True

    def pack(self) -> PackedCorpus:
        postings = self._postings.merge(self.live if self._stale else None)
        self._stale = False
        codes, brevity = self._vectors.codes[: self.items], self.brevity[: self.items]
        packed = PackedCorpus(postings, codes.tobytes(), brevity.tobytes())
        if model := self._model:
            packed.model_identity, packed.model_items = model.identity, model.items
            packed.model_codes = model.vectors.codes[: model.items].tobytes()
        return packed

    def background_work(self) -> BackgroundWork | None:
        model = self._model
        work = self._vectors.graph_work(self.items)
        return work or (model.vectors.graph_work(model.items) if model else None)

    def missing_vectors(self, identity: str, limit: int) -> list[int]:
        start = self._model.items if self._model and self._model.identity == identity else 0
        missing: list[int] = (self.live[start:].nonzero()[0][:limit] + start).tolist()
        return missing

    def set_vectors(self, identity: str, positions: Sequence[int], vectors: Floats) -> None:
        model = self._model
        if model is None or model.identity != identity:
            codes = np.zeros((len(self.live), vectors.shape[1]), np.int8)
            model = self._model = _Model(identity, Vectors(codes), 0)
        for position, vector in zip(positions, vectors, strict=True):
            if self.live[position]:
                model.vectors.put(position, vector)
            model.items = max(model.items, position + 1)

    def probe(self, query: Query, muted: Container[str] = ()) -> Probe:
        found = self._postings.find(query.keys)
        if self._stale:
            found = [positions and self._only_live(positions) for positions in found]
        total = self._live_items + _UNSEEN_ITEMS
        rarities, holders, weights = [], [], []
        loud = False
        absent = _ABSENT_WEIGHT * _rarity(b"", total)
        for word, positions in zip(query.sought, found, strict=False):
            rarity = _rarity(positions, total) if positions else absent
            if word.cues & FRAMING or word.text in muted:
                rarity *= _MUTED_WEIGHT
            else:
                loud = True
            if positions:
                holders.append(positions)
                weights.append(rarity)
            rarities.append(rarity)
        for positions in found[len(rarities) :]:
            if positions:
                holders.append(positions)
                weights.append(_RELATED_WEIGHT * _rarity(positions, total))
        if holders:
            # Words are muted only in favour of others.
            gain = 1 if loud else 1 / _MUTED_WEIGHT
            scale = gain * _KEYWORD_SCALE * (gain * sum(rarities)) ** -_QUERY_LENGTH_POWER
            weights = [weight * scale for weight in weights]
        vector = np.array(rarities, np.float32).dot(query.vectors)
        return Probe(holders, weights, vector, query.embedding)

    def spread(self, probe: Probe) -> Keywords:
        holders, weights, others = probe.holders, probe.weights, None
        if len(holders) > _WORD_BITS:
            order = sorted(range(len(weights)), key=weights.__getitem__, reverse=True)
            holders, weights = [holders[i] for i in order], [weights[i] for i in order]
        counts = [len(positions) // POSITION.itemsize for positions in holders]
        positions = rarest = np.frombuffer(b"".join(holders), POSITION)
        if len(holders) > _WORD_BITS:
            rarest, rest = np.split(positions, [sum(counts[:_WORD_BITS])])
            each = np.repeat(weights[_WORD_BITS:], counts[_WORD_BITS:])
            others = np.bincount(rest, each, len(self.live)).astype(np.float64, copy=False)
            weights, counts = weights[:_WORD_BITS], counts[:_WORD_BITS]
        held = np.bincount(rarest, _BITS[: len(counts)].repeat(counts), len(self.live))
        worth = np.array(weights, np.float32).dot(_HOLDS[len(counts)])
        return Keywords(positions, held.astype(np.intp), worth, others)

    def by_words(self, keywords: Keywords, rows: Rows | None) -> Floats:
        """The keyword match of `rows`, or of every row."""
        match = keywords.worth.take(pick(keywords.held, rows))
        if keywords.others is not None:
            match += pick(keywords.others, rows)
        match *= pick(self.brevity, rows)
        return match

    def by_meaning(self, probe: Probe, rows: Rows | None) -> Floats:
        """The match by meaning of `rows`, or of every row."""
        match = self._vectors.cosines(probe.vector, rows)
        if probe.embedding and (model := self._model_for(probe.embedding)):
            mixed = model.vectors.cosines(probe.embedding.vector, rows) * _MODEL_SHARE
            mixed += match * _STATIC_SHARE
            has_vector = (np.arange(len(match)) if rows is None else rows) < model.items
            np.copyto(match, mixed, where=has_vector)
        np.maximum(match, _ZERO, out=match)
        return match

    def chance_match(self) -> float:
        """The match by meaning that the best of this many unrelated items reaches by chance."""
        return 0.18 + 0.024 * math.log(self._live_items or 1)

    def eligible(self, allowed: Mask | None) -> Mask:
        """Which rows may be returned."""
        if allowed is None:
            return self.live
        eligible: Mask = grown(allowed[: self.items], len(self.live))
        eligible &= self.live
        return eligible

    def seeds(
        self,
        probe: Probe,
        keywords: Keywords,
        limit: int,
        eligible: Mask,
        favour: Floats | None = None,
    ) -> Rows:
        """In a large index, the eligible rows that match best by word or by meaning.

        `favour` has a factor for each of `keywords.positions`.
        """
        holders = keywords.positions.astype(np.intp)
        strengths = self.by_words(keywords, holders) * eligible.take(holders)
        if favour is not None:
            strengths *= favour
        count = _VECTOR_SEEDS + limit
        narrowed = None if eligible is self.live and self._live_items == self.items else eligible
        seeds = [
            holders[highest(strengths, _KEYWORD_SEEDS + limit * len(probe.holders))],
            self._vectors.nearest(probe.vector, count, narrowed, self.items),
        ]
        if probe.embedding and (model := self._model_for(probe.embedding)):
            vector = probe.embedding.vector
            seeds.append(model.vectors.nearest(vector, count, narrowed, model.items))
        return np.concatenate(seeds)

    def _model_for(self, embedding: Embedding) -> _Model | None:
        return self._model if self._model and self._model.identity == embedding.identity else None

    def _only_live(self, found: bytes) -> bytes:
        positions = np.frombuffer(found, POSITION)
        return positions[self.live.take(positions)].tobytes()

    def _reserve(self, capacity: int) -> None:
        self.brevity = grown(self.brevity, capacity)
        self.live = grown(self.live, capacity)
        self._vectors.codes = grown(self._vectors.codes, capacity)
        if self._model:
            self._model.vectors.codes = grown(self._model.vectors.codes, capacity)
