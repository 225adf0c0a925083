"""Invented six-week chat histories, with the questions that each should be able to answer.

The same seed gives the same history. Every turn carries its topic, by which relevance is judged.
"""

import random
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, NamedTuple

DAYS = 42
_TOLD_DAYS_AGO = 21
_SMALL_TALK_A_DAY = 3


class Matter(NamedTuple):
    topic: str
    values: tuple[str, ...]
    tellings: tuple[str, ...]
    questions: tuple[str, ...]
    changes: tuple[str, ...] = ()


_LASTING = (
    Matter(
        "dog",
        ("Biscuit", "Juniper", "Waffles", "Miso"),
        ("My dog {} chewed a slipper again.", "I have a dog named {}."),
        ("What is my dog called?", "Write a name tag for my pet."),
    ),
    Matter(
        "allergy",
        ("sesame", "shellfish", "walnuts", "kiwi"),
        ("I'm allergic to {}.", "By the way, I have an allergy to {}."),
        ("Is there any food I must avoid?", "What am I allergic to?"),
    ),
    Matter(
        "sister",
        ("Ines", "Marit", "Noor", "Tamsin"),
        ("My sister {} is coming to stay.", "I had lunch with my sister, {}."),
        ("What is my sister's name?", "Help me write a card to my sibling."),
    ),
    Matter(
        "instrument",
        ("cello", "banjo", "clarinet", "accordion"),
        ("I play the {} in a small band.", "I'm learning the {}."),
        ("Which instrument do I play?", "Suggest some music for me to practise."),
    ),
    Matter(
        "parking",
        ("B-214", "C-087", "D-331", "F-502"),
        ("The garage gave me parking bay {}.", "Note that my parking spot is {}."),
        ("Which parking bay is mine?", "Where do I park?"),
    ),
)
_CHANGING = (
    Matter(
        "home",
        ("Ghent", "Porto", "Tartu", "Graz", "Leeds"),
        ("I live in {}.", "I'm based in {}."),
        ("Where do I live?", "Which city is my home?"),
        ("I moved to {}.", "I live in {} now.", "We just relocated to {}."),
    ),
    Matter(
        "employer",
        ("Harbor Labs", "Quill Bank", "Tern Freight", "Alder Health"),
        ("I work at {}.", "I work for {}."),
        ("Where do I work?", "Who is my employer?"),
        ("I work at {} now.", "I started a new job at {}.", "I just joined {} as an analyst."),
    ),
    Matter(
        "theme",
        ("light mode", "dark mode"),
        ("I prefer {}.", "I always prefer {} in my apps."),
        ("Which mode do I prefer?", "Set up the editor's theme the way I like it."),
        ("I changed my mind, I prefer {} now.", "Actually I prefer {}."),
    ),
)
_SMALL_TALK = (
    ("How long should {} boil?", "About ten minutes.", ("rice", "lentils", "an egg", "pasta")),
    ("Explain {} in two lines.", "Here is the short version.", ("inflation", "tides", "DNS")),
    ("The {} was late again today.", "That is annoying.", ("bus", "train", "parcel", "plumber")),
    ("Draft a polite note about the {}.", "Here is a draft.", ("invoice", "noise", "agenda")),
    ("How do I get {} out of a shirt?", "Try cold water first.", ("ink", "coffee", "grease")),
    ("My neighbour's {} kept me busy.", "Kind of you to help.", ("fence", "printer", "boiler")),
    ("Convert {} miles to kilometres.", "Multiply by 1.609.", ("3", "12", "26", "140")),
    ("What a {} afternoon it has been.", "Tomorrow is another day.", ("slow", "rainy", "long")),
)
UNRELATED_QUESTIONS = (
    "Who painted the ceiling of the Sistine Chapel?",
    "Prove that there are infinitely many primes.",
    "Which moons orbit Neptune?",
)


class Probe(NamedTuple):
    topic: str
    question: str
    answer: str
    outdated: str = ""


@dataclass
class History:
    turns: list[dict[str, Any]] = field(default_factory=list)
    topics: dict[str, str] = field(default_factory=dict)
    """By message id. Small talk has none."""
    lasting: list[Probe] = field(default_factory=list)
    changed: list[Probe] = field(default_factory=list)


def invent_history(seed: str, now: datetime) -> History:
    chance = random.Random(seed)
    history = History()
    days: list[list[tuple[str, str, str]]] = [[] for _ in range(DAYS + 1)]
    for matter in _LASTING:
        value = chance.choice(matter.values)
        told = chance.choice(matter.tellings).format(value)
        days[_TOLD_DAYS_AGO].append((told, "Noted.", matter.topic))
        history.lasting.append(Probe(matter.topic, chance.choice(matter.questions), value))
    for matter in _CHANGING:
        old, new = chance.sample(matter.values, 2)
        told = chance.choice(matter.tellings).format(old)
        days[chance.randint(28, DAYS)].append((told, "Good to know.", matter.topic))
        told = chance.choice(matter.changes).format(new)
        days[chance.randint(2, 14)].append((told, "Understood.", matter.topic))
        history.changed.append(Probe(matter.topic, chance.choice(matter.questions), new, old))
    for days_ago in range(DAYS, 0, -1):
        exchanges = days[days_ago]
        for said, reply, values in chance.sample(_SMALL_TALK, _SMALL_TALK_A_DAY):
            exchanges.append((said.format(chance.choice(values)), reply, ""))
        chance.shuffle(exchanges)
        for minute, (said, reply, topic) in enumerate(exchanges):
            at = now - timedelta(days=days_ago, minutes=-minute)
            for role, content in (("user", said), ("assistant", reply)):
                id = f"m{len(history.turns)}"
                history.topics[id] = topic
                turn = {"id": id, "role": role, "content": content, "at": at}
                history.turns.append(turn | {"conversation": f"day-{days_ago}"})
    return history
