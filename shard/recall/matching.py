"""How well each item's own text matches a query, by word and by meaning.

Word rarity is worked out here, at query time, from the items that are still there.
"""

import math

import numpy as np

from memshard.shard.recall.compiled import (
    Bits,
    Codes,
    Floats,
    Ints,
    LongRows,
    Longs,
    compiled,
    inner,
    vectorized,
)
from memshard.shard.recall.english import FRAMING
from memshard.shard.recall.lexicon import DIMENSIONS, RECORD
from memshard.shard.recall.postings import run_of
from memshard.shard.recall.vectors import add_to, cosine_scale, product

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
# Which of the rarest query words an item holds is one byte, so that a passage's words are an OR.
_WORD_BITS = 8

Matches = tuple[Floats, Floats, Bits, Floats, Floats]
"""For each item, and then zero for no item: its match by words, its match by meaning, and a bit
for each of the rarest words that it holds. Then the worth of each set of bits (of the empty set
alone, if no word matched), and the query's vector."""
Probe = tuple[LongRows, Ints, Floats, Codes, int, int, bytes, int, Longs]
"""A corpus and a query, in the order in which `match` names them."""


@compiled
def match(probe: Probe, with_meaning: bool) -> Matches:
    """The records after the query's own words are of related ones. `muted` has spellings."""
    slots, cells, brevity, codes, items, live_items, records, own_words, muted = probe
    words = np.frombuffer(records, RECORD)
    total = live_items + _UNSEEN_ITEMS
    query, weights = np.zeros(DIMENSIONS, np.float32), np.zeros(len(words), np.float32)
    whole, gain = 0.0, 1 / _MUTED_WEIGHT
    for word in range(len(words)):
        start, end = run_of(slots, words[word]["key"])
        holders = end - start
        if live_items < items:
            for at in range(start, end):
                holders -= not brevity[cells[at]]
        rarity = math.log(total / (holders + 0.5)) * (1 if holders else _ABSENT_WEIGHT)
        if word >= own_words:
            rarity *= _RELATED_WEIGHT
        else:
            if words[word]["cues"] & FRAMING or is_among(words[word]["spelling"], muted):
                rarity *= _MUTED_WEIGHT
            else:
                # Words are muted only in favour of others.
                gain = 1.0
            add_to(query, words[word]["vector"], np.float32(rarity))
            whole += rarity
        if holders:
            weights[word] = rarity

    scale = gain * _KEYWORD_SCALE * (gain * whole) ** -_QUERY_LENGTH_POWER
    by_words, held = np.zeros(items + 1, np.float32), np.zeros(items + 1, np.uint8)
    worth, sets = np.zeros(1 << _WORD_BITS, np.float32), 1
    # The rarest words come first, to get their bits. A word that is done loses its weight.
    for turn in range(-_WORD_BITS, len(words)):
        word = _heaviest(weights) if turn < 0 else turn
        if word < 0 or not weights[word]:
            continue
        weight, bit = weights[word] * scale, sets if turn < 0 else 0
        weights[word] = 0
        for others in range(bit):
            worth[bit + others] = worth[others] + weight
        sets += bit
        start, end = run_of(slots, words[word]["key"])
        for at in range(start, end):
            position = cells[at]
            if brevity[position]:
                by_words[position] += weight * brevity[position]
                held[position] |= bit

    by_meaning, to_cosine = np.zeros(items + 1, np.float32), cosine_scale(codes, query)
    for position in range(items if with_meaning else 0):
        by_meaning[position] = max(product(codes, position, query) * to_cosine, np.float32(0))
    return by_words, by_meaning, held, worth[:sets], query


@inner
def chance_match(live_items: int) -> float:
    """The match by meaning that the best of this many unrelated items reaches by chance."""
    return 0.18 + 0.024 * math.log(max(live_items, 1))


@inner
def _heaviest(weights: Floats) -> int:
    """-1 if all are zero."""
    best, most = -1, np.float32(0)
    for at in range(len(weights)):
        if weights[at] > most:
            best, most = at, weights[at]
    return best


@vectorized
def is_among(value: int, values: Longs) -> bool:
    found = False
    for at in range(len(values)):
        found |= values[at] == value
    return found
