"""What every index shares: how well each item's own text matches a query, by word and by meaning.

Nothing stored depends on other items: word rarity is applied at query time. So adding costs the
same at any size, and a removed item leaves no trace in any score.

Arrays are padded to a capacity that depends on the item count alone, and are scored whole, which
saves a slice for each. Padding scores as a removed item does, and the last row is always padding.
"""

import math
from collections.abc import Container
from dataclasses import dataclass
from typing import TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from memshard.shard.recall.lexicon import DIMENSIONS, Lexicon, Query, Word
from memshard.shard.recall.postings import POSITION, PackedPostings, Postings
from memshard.shard.recall.vectors import Floats, Mask, Rows, Vectors, grown, highest

Ranked = tuple[list[int], list[float]]
_Packed = TypeVar("_Packed", bound=msgspec.Struct)

# Keeps a live item above zero, which is the score of removed and filtered-out ones.
BASELINE = 1e-6
# By default an item needs this much match, by word and meaning together, to be returned.
FLOOR = 0.2
# Rarity is judged as if the scope held this many more items, so that it works from the first.
_UNSEEN_ITEMS = 20
_KEYWORD_SCALE = 20
# A speaker's name mostly says whose messages to prefer, but "Bill" may also be a bill.
_NAME_WEIGHT = 0.1
_EMBEDDED_WORDS = 1024
_LONGEST_PENALIZED = 400
_OBJECT_BYTES = 1500

_KEYWORD_SEEDS = 128
_VECTOR_SEEDS = 96


class PackedCorpus(msgspec.Struct, array_like=True):
    postings: PackedPostings = msgspec.field(default_factory=PackedPostings)
    codes: bytes = b""
    brevity: bytes = b""


@dataclass(slots=True)
class Probe:
    """A query, weighted for one index."""

    positions: Rows  # of the items that hold each found word, word after word
    counts: list[int]  # of positions, for each found word
    weights: list[float]  # for each found word
    keywords: NDArray[np.float64]  # for each row, the weights of the words that it holds
    vector: Floats


def _capacity(items: int) -> int:
    step = max(4, 1 << items.bit_length() >> 4)
    return (items // step + 1) * step


class Corpus:
    __slots__ = ("_brevity", "_lexicon", "_live", "_postings", "_stale", "items", "live", "vectors")

    def __init__(self, lexicon: Lexicon, packed: PackedCorpus) -> None:
        brevity = np.frombuffer(packed.brevity, "<f4")
        codes = np.frombuffer(packed.codes, np.int8).reshape(-1, DIMENSIONS)
        self.items = len(brevity)
        self.vectors = Vectors(grown(codes, _capacity(self.items)))
        self._lexicon = lexicon
        self._postings = Postings(packed.postings)
        # What a shared word is worth in each item: less in a long one, and nothing once removed.
        self._brevity: Floats = grown(brevity, _capacity(self.items))
        self.live: Mask = self._brevity > 0
        self._live = int(np.count_nonzero(self.live))
        self._stale = False  # whether the postings still name removed items

    @property
    def nbytes(self) -> int:
        arrays = self._brevity.nbytes + self.live.nbytes
        return _OBJECT_BYTES + arrays + self.vectors.nbytes + self._postings.nbytes

    def add(self, words: list[Word]) -> list[Word]:
        """Index the next item. Returns its distinct words that carry meaning, now with vectors."""
        position = self.items
        self.items += 1
        if self.items == len(self.live):
            capacity = _capacity(self.items)
            self.vectors.codes = grown(self.vectors.codes, capacity)
            self._brevity = grown(self._brevity, capacity)
            self.live = grown(self.live, capacity)
        distinct = {word.key: word for word in words}
        self._postings.add(position, distinct)
        meaningful = [word for word in distinct.values() if not word.is_stop][:_EMBEDDED_WORDS]
        self.vectors.put(position, np.add.reduce(self._lexicon.vectors(meaningful)))
        self._brevity[position] = (20 / (min(len(meaningful), _LONGEST_PENALIZED) + 5)) ** 0.2
        self.live[position] = True
        self._live += 1
        return meaningful

    def remove(self, position: int) -> bool:
        """Returns whether the item was still there."""
        if not 0 <= position < self.items:
            raise IndexError(f"position {position} is not in an index of {self.items}")
        if not self.live[position]:
            return False
        self.live[position] = self._brevity[position] = self.vectors.codes[position] = False
        self._live -= 1
        self._stale = True
        return True

    def pack(self) -> PackedCorpus:
        postings = self._postings.merge(self.live if self._stale else None)
        self._stale = False
        codes, brevity = self.vectors.codes[: self.items], self._brevity[: self.items]
        return PackedCorpus(postings, codes.tobytes(), brevity.tobytes())

    def probe(self, query: Query, names: Container[str] = ()) -> Probe:
        find = self._find_live if self._stale else self._postings.find
        total = self._live + _UNSEEN_ITEMS
        rarities, found, counts, weights = [], [], [], []
        for word in query.sought:
            positions = find(word.key)
            count = len(positions) >> 2
            rarity = math.log(total / (count + 0.5))
            if word.text in names and len(query.sought) > 1:
                rarity *= _NAME_WEIGHT
            rarities.append(rarity)
            if count:
                found.append(positions)
                counts.append(count)
                weights.append(rarity)
        # Between the share of the query that matched and the bare sum: a long query may still be
        # answered by one rare word.
        scale = (_KEYWORD_SCALE * sum(rarities) or 1.0) ** -0.5
        weights = [weight * scale for weight in weights]
        rows = np.frombuffer(b"".join(found), POSITION).astype(np.intp)
        keywords = np.bincount(rows, np.array(weights).repeat(counts), len(self.live))
        vector = np.array(rarities, np.float32).dot(self._lexicon.vectors(query.sought))
        return Probe(rows, counts, weights, keywords, vector)  # type: ignore[arg-type]

    def _find_live(self, key: int) -> bytes:
        positions = np.frombuffer(self._postings.find(key), POSITION)
        return positions[self.live.take(positions)].tobytes()

    def match(self, probe: Probe, rows: Rows | None) -> tuple[Floats, Floats]:
        """The keyword match and the match by meaning, for `rows` or for every row."""
        keywords, brevity = probe.keywords, self._brevity
        if rows is not None:
            keywords, brevity = keywords.take(rows), brevity.take(rows)
        meaning = self.vectors.cosines(probe.vector, rows)
        return keywords.astype(np.float32) * brevity, np.maximum(meaning, _ZERO, out=meaning)

    def chance_match(self) -> float:
        """The match by meaning that the best of this many unrelated items reaches by chance."""
        return FLOOR + 0.022 * math.log(self._live or 1)

    def eligible(self, allowed: Mask | None) -> Mask:
        """Which rows may be returned."""
        if allowed is None:
            return self.live
        return self.live & grown(allowed[: self.items], len(self.live))

    def seeds(self, probe: Probe, limit: int, eligible: Mask, favour: Floats | None = None) -> Rows:
        """In a large index, the eligible rows that match best by word or by meaning."""
        holders = probe.positions
        strength = probe.keywords.take(holders) * self._brevity.take(holders)
        strength *= eligible.take(holders)
        if favour is not None:
            strength *= favour
        # A row comes once for each word that it holds.
        by_word = holders[highest(strength, (_KEYWORD_SEEDS + limit) * 2)]
        narrowed = None if eligible is self.live and self._live == self.items else eligible
        by_meaning = self.vectors.nearest(probe.vector, _VECTOR_SEEDS + limit, narrowed, self.items)
        return np.concatenate([by_word, by_meaning])


_ZERO = np.zeros((), np.float32)


def to_score(strength: float) -> float:
    return strength / (strength + 1)


def best(strengths: Floats, rows: Rows | None, limit: int, min_score: float | None) -> Ranked:
    """The `limit` strongest positions above zero with their scores; of equals, the newest first."""
    if limit <= 0:
        return [], []
    chosen = strengths.nonzero()[0]
    values = strengths.take(chosen)
    if len(chosen) > limit + 64:
        contenders = (values >= np.partition(values, -limit)[-limit]).nonzero()[0]
        chosen, values = chosen.take(contenders), values.take(contenders)
    order = values.argsort(kind="stable")[: -limit - 1 : -1]
    chosen = chosen.take(order)
    positions = (chosen if rows is None else rows.take(chosen)).tolist()
    scores = [to_score(strength) for strength in values.take(order).tolist()]
    if min_score:
        scores = [score for score in scores if score >= min_score]
        del positions[len(scores) :]
    return positions, scores


def encode(lexicon: Lexicon, packed: msgspec.Struct) -> bytes:
    return b"%b\n%b" % (lexicon.identity.encode(), msgspec.msgpack.encode(packed))


def decode(lexicon: Lexicon, data: bytes, layout: type[_Packed]) -> _Packed | None:
    """None if `data` was packed with another tokenizer, embedder or layout."""
    header = b"%b\n" % lexicon.identity.encode()
    if data[: len(header)] != header:
        return None
    return msgspec.msgpack.decode(memoryview(data)[len(header) :], type=layout)
