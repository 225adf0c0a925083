"""The cold start: a question for each gap in a new profile, the most useful first, each once."""

from collections.abc import Collection, Iterator

import msgspec

from memshard.protos import memory_pb2
from memshard.shard.learn.narrative_details import aspect_of_key, stated_attributes

# Each gap, with its question and the predicates that fill it. Stored state names gaps by key.
_GAPS = {
    "name": ("What would you like me to call you?", ("name", "goes_by")),
    "role": (
        "What do you do, day to day?",
        ("works_as", "works_at", "works_in", "runs", "studies", "studies_at"),
    ),
    "goals": ("Is there something you are working towards at the moment?", ("has_goal",)),
    "style": ("Do you like answers short, or with all the detail?", ("prefers",)),
    "interests": (
        "What do you enjoy in your free time?",
        ("likes", "plays", "practices", "favorite"),
    ),
    "expertise": ("Which subjects do you already know well?", ("skilled_in", "has_degree_in")),
    "location": ("Where are you based?", ("lives_in",)),
}


def next_gap(
    profile: memory_pb2.Profile, known_predicates: Collection[str], asked: Collection[str]
) -> str | None:
    return next((gap for gap in _open_gaps(profile, known_predicates) if gap not in asked), None)


def is_open(gap: str, profile: memory_pb2.Profile, known_predicates: Collection[str]) -> bool:
    return gap in _open_gaps(profile, known_predicates)


def question_for(gap: str) -> str:
    return _GAPS[gap][0]


def _open_gaps(profile: memory_pb2.Profile, known_predicates: Collection[str]) -> Iterator[str]:
    filled = set()
    if profile.name:
        filled.add("name")
    if profile.attributes_json:
        attributes = stated_attributes(profile)
        filled.update(attributes, map(aspect_of_key, attributes))
    if profile.preferences_json:
        filled.update(map(aspect_of_key, msgspec.json.decode(profile.preferences_json)))
    for gap, (_, predicates) in _GAPS.items():
        if gap not in filled and not any(name in known_predicates for name in predicates):
            yield gap
