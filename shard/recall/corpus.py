"""What every index stores of an item: its words, its vectors and how brief it is.

Nothing stored depends on other items. So adding costs the same at any size, and a removed item
leaves no trace in any score. Arrays are padded to a capacity, and the last row is always padding.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from memshard.shard.recall.compiled import Codes, FloatRows, Floats, Longs, Mask, compiled
from memshard.shard.recall.lexicon import (
    DIMENSIONS,
    EMBEDDED_CHARS,
    RECORD,
    Embedding,
    Lexicon,
    Query,
)
from memshard.shard.recall.matching import Matches, Probe, is_among
from memshard.shard.recall.postings import PackedPostings, Postings
from memshard.shard.recall.vectors import BackgroundWork, Vectors, add_to, cosines, grown, put

# How the two matches by meaning are mixed, for an item that has an optional model's vector.
_STATIC_SHARE, _MODEL_SHARE = 0.5, 0.7
_LONGEST_PENALIZED = 400
_OBJECT_BYTES = 1500
_VECTOR_SEEDS = 64


class PackedCorpus(msgspec.Struct, array_like=True):
    postings: PackedPostings = msgspec.field(default_factory=PackedPostings)
    codes: bytes = b""
    brevity: bytes = b""
    model_identity: str = ""
    model_items: int = 0
    model_codes: bytes = b""


@dataclass(slots=True)
class _Model:
    identity: str
    vectors: Vectors
    items: int  # every position before this has had its turn


def _capacity(items: int) -> int:
    step = max(8, 1 << items.bit_length() >> 3)
    return (items // step + 1) * step


class Corpus:
    __slots__ = (
        "_lexicon",
        "_model",
        "_postings",
        "_vectors",
        "brevity",
        "items",
        "live_items",
    )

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
        self.live_items = int(np.count_nonzero(brevity))

    @property
    def nbytes(self) -> int:
        vectors = self._vectors.nbytes + (self._model.vectors.nbytes if self._model else 0)
        return _OBJECT_BYTES + self.brevity.nbytes + vectors + self._postings.nbytes

    @property
    def is_large(self) -> bool:
        """Whether to score chosen candidates instead of every row."""
        return self._vectors.graph is not None

    def add(self, text: str) -> bytes:
        """Index the next item. Returns the records of its words."""
        position = self.items
        self.items += 1
        self.live_items += 1
        if self.items == len(self.brevity):
            self._reserve(_capacity(self.items))
        records = self._lexicon.records(text)
        keys = _store(self._vectors.codes, self.brevity, position, records)
        if len(text) > EMBEDDED_CHARS:
            keys = np.fromiter(self._lexicon.keys(text), np.int64)
        self._postings.add(position, keys)
        return records

    def remove(self, position: int) -> bool:
        """Returns whether the item was still there."""
        if not 0 <= position < self.items:
            raise IndexError(f"position {position} is not in an index of {self.items}")
        if not self.brevity[position]:
            return False
        self.brevity[position] = self._vectors.codes[position] = 0
        if self._model:
            self._model.vectors.codes[position] = 0
        self.live_items -= 1
        return True

    def pack(self) -> PackedCorpus:
        codes, brevity = self._vectors.codes[: self.items], self.brevity[: self.items]
        packed = PackedCorpus(self._postings.pack(brevity), codes.tobytes(), brevity.tobytes())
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
        missing: list[int] = (self.brevity[start:].nonzero()[0][:limit] + start).tolist()
        return missing

    def set_vectors(self, identity: str, positions: Sequence[int], vectors: FloatRows) -> None:
        model = self._model
        if model is None or model.identity != identity:
            codes = np.zeros((len(self.brevity), vectors.shape[1]), np.int8)
            model = self._model = _Model(identity, Vectors(codes), 0)
        for position, vector in zip(positions, vectors, strict=True):
            if self.brevity[position]:
                put(model.vectors.codes, position, np.array(vector, np.float32))
            model.items = max(model.items, position + 1)

    def probe(self, query: Query, muted: Longs) -> Probe:
        postings = self._postings
        return (
            postings.slots,
            postings.cells,
            self.brevity,
            self._vectors.codes,
            self.items,
            self.live_items,
            query.records,
            len(query.sought),
            muted,
        )

    def is_plain(self, query: Query) -> bool:
        """Whether `match` alone, over every row, is the way to match this query."""
        return self._vectors.graph is None and not (
            query.embedding and self._model_for(query.embedding)
        )

    def add_meaning(self, query: Query, matches: Matches, rows: Longs) -> None:
        _, by_meaning, _, _, vector = matches
        found = cosines(self._vectors.codes, vector, rows)
        if query.embedding and (model := self._model_for(query.embedding)):
            mixed = cosines(model.vectors.codes, query.embedding.vector, rows) * _MODEL_SHARE
            np.copyto(found, mixed + found * _STATIC_SHARE, where=rows < model.items)
        by_meaning[rows] = np.maximum(found, 0)

    def nearest(self, query: Query, matches: Matches, limit: int, allowed: Mask | None) -> Longs:
        """In a large index, allowed rows that match well by meaning."""
        eligible = None
        if allowed is not None or self.live_items < self.items:
            eligible = self.brevity > 0
            if allowed is not None:
                eligible &= grown(allowed[: self.items], len(eligible))
        count = _VECTOR_SEEDS + limit
        rows = self._vectors.nearest(matches[-1], count, eligible, self.items)
        if query.embedding and (model := self._model_for(query.embedding)):
            more = model.vectors.nearest(query.embedding.vector, count, eligible, model.items)
            return np.concatenate([rows, more])
        return rows

    def _model_for(self, embedding: Embedding) -> _Model | None:
        return self._model if self._model and self._model.identity == embedding.identity else None

    def _reserve(self, capacity: int) -> None:
        self.brevity = grown(self.brevity, capacity)
        self._vectors.codes = grown(self._vectors.codes, capacity)
        if self._model:
            self._model.vectors.codes = grown(self._model.vectors.codes, capacity)


@compiled
def _store(codes: Codes, brevity: Floats, position: int, records: bytes) -> Longs:
    """Returns the distinct keys."""
    words = np.frombuffer(records, RECORD)
    total, keys = np.zeros(DIMENSIONS, np.float32), np.empty(len(words), np.int64)
    distinct = meaningful = 0
    for word in words:
        if not is_among(word["key"], keys[:distinct]):
            keys[distinct] = word["key"]
            distinct += 1
            if not word["is_stop"]:
                add_to(total, word["vector"], np.float32(1))
                meaningful += 1
    put(codes, position, total)
    brevity[position] = (20 / (min(meaningful, _LONGEST_PENALIZED) + 5)) ** 0.2
    return keys[:distinct]
