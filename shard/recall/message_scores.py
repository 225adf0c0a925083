"""A message's strength as part of its conversation.

    strength = (own match + weighted matches of its context) x factors for what kind it is

Factors only scale, so a message that nothing connects to the query stays near zero whoever said
it. Search, explanation and fitting all read the same matches.
"""

import numpy as np

from memshard.shard.recall.compiled import (
    Bits,
    FloatRows,
    Floats,
    IntRows,
    Longs,
    Mask,
    compiled,
    inner,
)
from memshard.shard.recall.dialogue import (
    ASKED,
    CONVERSATION,
    DAY,
    EARLIER,
    HEARD,
    REPLY,
    SPEAKER,
    TRAITS,
)
from memshard.shard.recall.index import NO_MIN_SCORE, Among, Ranked, enter, good_enough, is_allowed
from memshard.shard.recall.matching import Matches, Probe, chance_match, match
from memshard.shard.recall.weights import CONTEXT, FACTORS

# In the order of `_matches`, each with what it counts towards the floor. What lies further off
# never makes a message relevant by itself.
MATCHES = {
    "own": 1.0,
    "question_before": 0.6,
    "own_previous_turn": 0.0,
    "reply": 0.4,
    "conversation": 0.0,
    "words_nearby": 0.0,
    "date_match": 0.2,
}
_WEIGHTS = np.array([CONTEXT.get(name, 1) for name in MATCHES], np.float32)
_TOWARDS_FLOOR = np.array([*MATCHES.values()], np.float32)
# By default a message needs this much match to be returned.
_FLOOR = 0.15
# A message under the floor is seen only with `min_score`, and must not pass that on its
# conversation's merit.
UNRELATED_FACTOR = 0.3
_SPEAKER_FACTOR = FACTORS["speaker"]
# People tell of a day shortly before it, or up to a week later.
_DAYS_BEFORE, _DAYS_AFTER = 2, 7
NO_PERIOD = 2**40, 0

_Matches = tuple[np.float32, ...]
Setting = tuple[IntRows, int, int, int, Floats, Longs, int]
"""The dialogue's table and its number of conversations; the first and last day that the query
names; a factor for each set of traits; each speaker's name, and the one asked about."""


@compiled
def rank(
    matched: Matches, setting: Setting, among: Among, rows: Longs, limit: int, min_score: float
) -> Ranked:
    by_words, by_meaning, held, worth, _ = matched
    table, conversations, first_day, last_day, by_traits, names, subject = setting
    brevity, live_items, allowed, is_filtered = among
    own, best_of = np.zeros(len(by_words), np.float32), np.zeros(conversations, np.float32)
    best = _fill_own(own, best_of, by_words, by_meaning, table)
    positions, strengths = np.empty(limit + 1, np.int64), np.full(limit + 1, np.float32(-1))
    has_lead = len(worth) > 1 or first_day <= last_day or best >= chance_match(live_items)
    if min_score == NO_MIN_SCORE and not has_lead:
        return good_enough(positions, strengths, min_score)
    for at in range((len(rows) or len(own) - 1) - 1, -1, -1):
        row = rows[at] if len(rows) else at
        matches = _matches(own, best_of, held, worth, table, first_day, last_day, row)
        strength = _mix(matches, _WEIGHTS) * by_traits[table[row, TRAITS]]
        is_subject = (subject != 0) & (names[table[row, SPEAKER]] == subject)
        strength *= np.float32(_SPEAKER_FACTOR if is_subject else 1)
        if strength <= strengths[limit - 1]:
            continue
        if _mix(matches, _TOWARDS_FLOOR) < _FLOOR:
            if min_score == NO_MIN_SCORE:
                continue
            strength *= np.float32(UNRELATED_FACTOR)
        if brevity[row] and is_allowed(allowed, is_filtered, row):
            enter(positions, strengths, row, strength)
    return good_enough(positions, strengths, min_score)


@compiled
def match_and_rank(
    probe: Probe, setting: Setting, among: Among, limit: int, min_score: float
) -> Ranked:
    return rank(match(probe, True), setting, among, np.empty(0, np.int64), limit, min_score)


@compiled
def signals(matched: Matches, setting: Setting) -> tuple[FloatRows, Mask]:
    """For every message: each of MATCHES, and whether it is unrelated."""
    by_words, by_meaning, held, worth, _ = matched
    table, conversations, first_day, last_day = setting[:4]
    own, best_of = np.zeros(len(by_words), np.float32), np.zeros(conversations, np.float32)
    _fill_own(own, best_of, by_words, by_meaning, table)
    count = len(own) - 1
    found = np.empty((len(_WEIGHTS), count), np.float32)
    unrelated = np.empty(count, np.bool_)
    for row in range(count):
        matches = _matches(own, best_of, held, worth, table, first_day, last_day, row)
        unrelated[row] = _mix(matches, _TOWARDS_FLOOR) < _FLOOR
        for at in range(len(matches)):
            found[at, row] = matches[at]
    return found, unrelated


@compiled
def near_period(table: IntRows, items: int, first_day: int, last_day: int) -> Longs:
    near, count = np.empty(items, np.int64), 0
    for row in range(items):
        if _date_match(table[row, DAY], first_day, last_day):
            near[count] = row
            count += 1
    return near[:count]


@inner
def _fill_own(
    own: Floats, best_of: Floats, by_words: Floats, by_meaning: Floats, table: IntRows
) -> np.float32:
    """Each message's own match, and the best of each conversation. Returns the best of all."""
    best = np.float32(0)
    for row in range(len(own) - 1):
        own[row] = found = by_words[row] + by_meaning[row]
        conversation = table[row, CONVERSATION]
        best_of[conversation] = max(best_of[conversation], found)
        best = max(best, found)
    return best


@inner
def _matches(
    own: Floats,
    best_of: Floats,
    held: Bits,
    worth: Floats,
    table: IntRows,
    first_day: int,
    last_day: int,
    row: int,
) -> _Matches:
    heard, earlier, reply = table[row, HEARD], table[row, EARLIER], table[row, REPLY]
    return (
        own[row],
        own[table[row, ASKED]],
        own[earlier],
        own[reply],
        best_of[table[row, CONVERSATION]],
        worth[held[earlier] | held[heard] | held[row] | held[reply]],
        _date_match(table[row, DAY], first_day, last_day),
    )


@inner
def _mix(matches: _Matches, weights: Floats) -> np.float32:
    total = np.float32(0)
    for at in range(len(matches)):
        total += matches[at] * weights[at]
    return total


@inner
def _date_match(day: int, first_day: int, last_day: int) -> np.float32:
    """1 within the period, and half of that near it."""
    if not first_day - _DAYS_BEFORE <= day <= last_day + _DAYS_AFTER:
        return np.float32(0)
    return np.float32(1 if first_day <= day <= last_day else 0.5)
