"""What kind of message this is, as bits, and how much more likely that makes it to be wanted.

Traits depend on the message alone (but for OPENS), and are stored. Weights are not, so refitting
them invalidates no index.
"""

import functools
import re

import numpy as np

from memshard.shard.recall import english
from memshard.shard.recall.compiled import Floats, compiled
from memshard.shard.recall.lexicon import RECORD
from memshard.shard.recall.weights import FACTORS

OPENS = 1  # starts its conversation, and someone else replied
NOT_USER = 2
ASKS = 4
ABOUT_LISTENER = 8
TIME = 16
NUMBER = 32
NAME = 64
_COMBINATIONS = 128

# Signal: the trait that a message needs, the cue that the query needs, the cue that it must lack.
SIGNALS = {
    "opens_conversation": (OPENS, 0, 0),
    "not_the_user": (NOT_USER, 0, english.SECOND_PERSON),
    "about_listener": (ABOUT_LISTENER, 0, 0),
    "time_words": (TIME, 0, 0),
    "answers_when": (TIME, english.WHEN, 0),
    "answers_amount": (NUMBER, english.AMOUNT, 0),
    "answers_which": (NAME, english.WHICH, 0),
}
QUERY_CUES = english.SECOND_PERSON | english.WHEN | english.AMOUNT | english.WHICH

_CAPITAL_WITHIN_SENTENCE = re.compile(r" [A-Z][a-z](?<=[a-z]...)")


def traits_of(text: str, role: str, records: bytes) -> int:
    return (
        _traits_of_words(records)
        | NOT_USER * (role != "user")
        | ASKS * ("?" in text or "？" in text or "؟" in text)
        | NAME * bool(_CAPITAL_WITHIN_SENTENCE.search(text))
    )


@compiled
def _traits_of_words(records: bytes) -> int:
    cues = about_listener = 0
    for word in np.frombuffer(records, RECORD):
        cues |= word["cues"]
        about_listener += bool(word["cues"] & english.SECOND_PERSON)
        about_listener -= bool(word["cues"] & english.FIRST_PERSON)
    return (
        ABOUT_LISTENER * (about_listener > 0)
        | TIME * bool(cues & english.TIME)
        | NUMBER * bool(cues & english.NUMBER)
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
    """The product of all factors, for every combination of traits."""
    combinations = np.arange(_COMBINATIONS)
    table = np.ones(_COMBINATIONS, np.float32)
    for name, trait in signals_for(cues).items():
        table[combinations & trait > 0] *= FACTORS[name]
    return table
