"""What a narrative may say: short, redacted details, shared out evenly over its aspects."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from memshard.protos import memory_pb2
from memshard.shard.memory.credentials import MARKER, redact
from memshard.shard.memory.schema import Schema, entity_key

ASPECTS = ("role", "style", "expertise", "interests", "goals", "location", "other")

_ASPECT_OF_PREDICATE = {
    "prefers": "style",
    "goes_by": "style",
    "favorite": "interests",
    "lives_in": "location",
    "studies": "role",
    "studies_at": "role",
}
_ASPECT_OF_TOPIC = {
    "work": "role",
    "expertise": "expertise",
    "education": "expertise",
    "language": "expertise",
    "interests": "interests",
    "goals": "goals",
}
_ASPECT_OF_KEY = {
    **dict.fromkeys(("role", "job", "job_title", "occupation", "profession"), "role"),
    **dict.fromkeys(("company", "employer", "industry"), "role"),
    **dict.fromkeys(("communication_style", "style", "tone", "verbosity"), "style"),
    **dict.fromkeys(("expertise", "skills", "experience"), "expertise"),
    **dict.fromkeys(("interests", "hobbies"), "interests"),
    **dict.fromkeys(("goals", "goal"), "goals"),
    **dict.fromkeys(("location", "city"), "location"),
}
_PREDICATE_OF_KEY = {"company": "works_at", "location": "lives_in", "city": "lives_in"}
_DETAILS_PER_ASPECT = 40
_VALUE_WORDS = 16
# Some scripts put no spaces between words, so length counts as well.
_CHARACTERS_PER_WORD = 10


class Detail(NamedTuple):
    aspect: str
    lead: str
    """The words before the value, such as "works at" or "role:"."""
    value: str
    fact_id: str = ""


def stated_attributes(profile: memory_pb2.Profile) -> dict[str, Any]:
    """The attributes, laid over the onboarding data."""
    attributes: dict[str, Any] = msgspec.json.decode(profile.attributes_json or "{}")
    if isinstance(attributes.get("onboarding"), dict):
        attributes = attributes.pop("onboarding") | attributes
    return {key: value for key, value in attributes.items() if value not in (None, "", [], {})}


def aspect_of_key(key: str) -> str:
    return _ASPECT_OF_KEY.get(key.lower().replace(" ", "_"), "other")


def choose_details(
    schema: Schema,
    profile: memory_pb2.Profile,
    facts: Sequence[memory_pb2.Fact],
    enrichment: Mapping[str, Any],
    most_words: int,
) -> list[Detail]:
    """Each aspect's best detail, then each one's second best, and so on while they fit."""
    attributes = {**enrichment, **stated_attributes(profile)}
    preferences = list(
        _from_mapping(msgspec.json.decode(profile.preferences_json or "{}"), "style")
    )
    queues: dict[str, list[Detail]] = {aspect: [] for aspect in ASPECTS}
    for detail in itertools.chain(
        _name(profile, attributes, facts),
        preferences,
        _from_attributes(schema, attributes, facts),
        _from_facts(schema, _not_overruled(schema, facts, preferences[:_DETAILS_PER_ASPECT])),
    ):
        if len(queue := queues[detail.aspect]) < _DETAILS_PER_ASPECT:
            queue.append(detail)
    chosen: list[Detail] = []
    leads: set[str] = set()
    for detail in itertools.chain.from_iterable(itertools.zip_longest(*queues.values())):
        if detail is None or not (value := _fit_to_show(detail)):
            continue
        cost = _words(value)
        if detail.lead not in leads:
            # One more for the "and" that a list will need.
            cost += _words(detail.lead) + 1
        if cost <= most_words:
            most_words -= cost
            leads.add(detail.lead)
            chosen.append(Detail(detail.aspect, detail.lead, value, detail.fact_id))
        if not most_words:
            break
    return chosen


def _name(
    profile: memory_pb2.Profile, attributes: Mapping[str, Any], facts: Sequence[memory_pb2.Fact]
) -> Iterator[Detail]:
    if profile.name:
        yield Detail("role", "", profile.name)
    elif told := next((fact for fact in facts if fact.predicate == "name"), None):
        yield Detail("role", "", told.object, told.id)
    elif isinstance(attributes.get("name"), str):
        yield Detail("role", "", attributes["name"])


def _not_overruled(
    schema: Schema, facts: Sequence[memory_pb2.Fact], preferences: Sequence[Detail]
) -> Iterator[memory_pb2.Fact]:
    """A preference that is set in the profile takes the place of a learned one on its topic."""
    settled = {
        schema.slot("prefers", choice, key)
        for key, value in ((each.lead.removesuffix(":"), each.value) for each in preferences)
        # The key may be half of the choice: {"seat": "aisle"} is an aisle seat.
        for choice in (value, f"{value} {key}")
    } - {None}
    for fact in facts:
        is_rival = settled and fact.predicate == "prefers"
        if not is_rival or schema.slot(fact.predicate, fact.object, fact.topic) not in settled:
            yield fact


def _from_facts(schema: Schema, facts: Iterable[memory_pb2.Fact]) -> Iterator[Detail]:
    for fact in facts:
        predicate = schema.predicate(fact.predicate)
        aspect = _ASPECT_OF_PREDICATE.get(predicate.name) or _ASPECT_OF_TOPIC.get(predicate.topic)
        if aspect:
            kind = f" ({fact.topic})" if predicate.name == "favorite" and fact.topic else ""
            yield Detail(aspect, predicate.lead, fact.object + kind, fact.id)


def _from_attributes(
    schema: Schema, attributes: Mapping[str, Any], facts: Sequence[memory_pb2.Fact]
) -> Iterator[Detail]:
    """A form is filled in once and talk goes on, so a fact on the same matter takes its place."""
    if not attributes:
        return
    settled = {"name", *(f.predicate for f in facts if schema.predicate(f.predicate).one_valued)}
    disliked = {entity_key(fact.object) for fact in facts if fact.predicate == "dislikes"}
    unsettled = {
        key: value
        for key, value in attributes.items()
        if schema.canonical(_PREDICATE_OF_KEY.get(key, key)) not in settled
    }
    for detail in _from_mapping(unsettled):
        if detail.aspect != "interests" or entity_key(detail.value) not in disliked:
            yield detail


def _from_mapping(data: Mapping[str, Any], aspect: str = "", path: str = "") -> Iterator[Detail]:
    for key, value in data.items():
        own_aspect = aspect or aspect_of_key(key)
        label = " ".join(f"{path} {key}".replace("_", " ").split())
        for item in value[:_DETAILS_PER_ASPECT] if isinstance(value, list) else (value,):
            if isinstance(item, dict):
                yield from _from_mapping(item, own_aspect, label)
            elif isinstance(item, bool):
                yield Detail(own_aspect, f"{label}:", "yes" if item else "no")
            elif isinstance(item, str | int | float):
                yield Detail(own_aspect, f"{label}:", str(item))


def _fit_to_show(detail: Detail) -> str:
    # With its lead, since that may be the label that marks a credential.
    if MARKER in redact(f"{detail.lead} {detail.value}"):
        return ""
    whole = " ".join(detail.value.split()).rstrip(".")
    if _words(whole) <= _VALUE_WORDS:
        return whole
    return " ".join(whole.split()[:_VALUE_WORDS])[: _VALUE_WORDS * _CHARACTERS_PER_WORD] + "…"


def _words(text: str) -> int:
    return max(len(text.split()), len(text) // _CHARACTERS_PER_WORD)
