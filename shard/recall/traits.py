"""What kind of message this is, as bits, and how much more likely that makes it to be wanted.

Traits depend on the message alone (but for OPENS), and are stored. Weights are not, so refitting
them invalidates no index.
"""

import functools
import re

import numpy as np

from memshard.shard.recall import english
from memshard.shard.recall.lexicon import Word
from memshard.shard.recall.vectors import Floats
from memshard.shard.recall.weights import FACTORS

LIVE = 1
OPENS = 2  # starts its conversation, and someone else replied
NOT_USER = 4
ENDS_IN_QUESTION = 8
ABOUT_LISTENER = 16
TIME = 32
NUMBER = 64
NAME = 128
PAST = 256
SPECIFIC = 512
VERY_SPECIFIC = 1024
ASKS = 2048
_COMBINATIONS = 4096

# Signal: the trait that a message needs, the cue that the query needs, the cue that it must lack.
SIGNALS = {
    "opens_conversation": (OPENS, 0, 0),
    "not_the_user": (NOT_USER, 0, english.SECOND_PERSON),
    "ends_in_question": (ENDS_IN_QUESTION, 0, 0),
    "about_listener": (ABOUT_LISTENER, 0, 0),
    "time_words": (TIME, 0, 0),
    "answers_when": (TIME, english.WHEN, 0),
    "answers_amount": (NUMBER, english.AMOUNT, 0),
    "answers_which": (NAME, english.WHICH, 0),
    "past_tense": (PAST, 0, 0),
    "specific_words": (SPECIFIC, 0, 0),
    "very_specific_words": (VERY_SPECIFIC, 0, 0),
}
QUERY_CUES = english.SECOND_PERSON | english.WHEN | english.AMOUNT | english.WHICH

_QUESTION_MARKS = ("?", "？", "؟")
_CAPITAL_WITHIN_SENTENCE = re.compile(r" [A-Z][a-z](?<=[a-z]...)")
_SPECIFICITY_STEPS = (8.0, 10.0)


def traits_of(text: str, role: str, words: list[Word], meaningful: list[Word]) -> int:
    cues = about_listener = 0
    for word in words:
        if word.cues:
            cues |= word.cues
            about_listener += (word.cues >> 1 & 1) - (word.cues & 1)
    specificity = sum([word.specificity for word in meaningful]) / (len(meaningful) + 3)
    return (
        LIVE
        | NOT_USER * (role != "user")
        | ENDS_IN_QUESTION * text.rstrip().endswith(_QUESTION_MARKS)
        | ASKS * any(map(text.__contains__, _QUESTION_MARKS))
        | ABOUT_LISTENER * (about_listener > 0)
        | TIME * bool(cues & english.TIME)
        | NUMBER * bool(cues & english.NUMBER)
        | PAST * bool(cues & english.PAST)
        | NAME * bool(_CAPITAL_WITHIN_SENTENCE.search(text))
        | SPECIFIC * (specificity > _SPECIFICITY_STEPS[0])
        | VERY_SPECIFIC * (specificity > _SPECIFICITY_STEPS[1])
    )


def signals_for(cues: int) -> dict[str, int]:
    """The signals that a query with these cues brings into play, each with its trait."""
    return {
        name: trait
        for name, (trait, needed, barred) in SIGNALS.items()
        if cues & needed == needed and not cues & barred
    }


@functools.cache
def factor_table(cues: int) -> Floats:
    """The product of all factors, for every combination of traits. Zero for a removed message."""
    combinations = np.arange(_COMBINATIONS)
    table = (combinations & LIVE).astype(np.float32)
    for name, trait in signals_for(cues).items():
        table[combinations & trait > 0] *= FACTORS[name]
    return table
