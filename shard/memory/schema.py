"""What predicates mean. Duplicates and supersession follow from this alone, never from a model."""

import hashlib
import itertools
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from importlib import resources
from pathlib import Path
from typing import Any, Self

import msgspec

from memshard.shard.memory.normal_forms import normalize

# Latin, Greek and Cyrillic accents only: in other scripts a mark makes another word.
_FOLDED: dict[int, str | None] = {**dict.fromkeys(range(0x300, 0x370)), 0x2018: "'", 0x2019: "'"}
_ARTICLES = frozenset({"a", "an", "the"})
# A model may file unrelated preferences under one of these; they must not replace each other.
_VAGUE_TOPICS = frozenset(
    {"", "general", "other", "misc", "personal", "preference", "preferences", "interests", "thing"}
)
_LONGEST_CHOICE_WORDS = 3


class SchemaError(ValueError):
    """A predicate file cannot be used. The message names the file and the entry."""


@dataclass(frozen=True, slots=True)
class Predicate:
    name: str
    one_valued: bool = False
    opposite: str = ""
    topic: str = ""
    """The topic of a fact that names none."""
    phrase: str = ""
    """A fact reads "<subject> <phrase> <object>"."""
    keywords: str = ""
    """Words that a question about it would use."""
    always: bool = False
    """It belongs in every context."""
    milestone: bool = False
    """A change recompiles the profile at once."""
    one_per_topic: bool = False
    repeats: bool = False
    """Each statement at a new time is a new fact, not a duplicate."""
    # Out of the repr, and so of the schema's identity: no index depends on it.
    is_verb: bool = field(default=False, repr=False)
    """Whether the phrase is known to be one. A caller's own name may as well be a noun."""

    @property
    def lead(self) -> str:
        """The words before an object: "lives in", but "account manager:"."""
        return self.phrase if self.is_verb else f"{self.phrase}:"


class _PredicateEntry(msgspec.Struct, forbid_unknown_fields=True):
    one_valued: bool = False
    one_per_topic: bool = False
    opposite: str = ""
    topic: str = ""
    phrase: str = ""
    keywords: str = ""
    always: bool = False
    milestone: bool = False
    repeats: bool = False
    aliases: list[str] = []


class _RelationEntry(msgspec.Struct, forbid_unknown_fields=True):
    kinds: dict[str, str]
    keywords: str = ""
    one_valued: list[str] = []


class _File(msgspec.Struct, forbid_unknown_fields=True):
    predicates: dict[str, dict[str, Any]] = {}
    relations: dict[str, _RelationEntry] = {}
    topics: dict[str, list[str]] = {}


def entity_key(text: str) -> str:
    """The identity of an entity. Case, accents, spacing and a leading article do not count."""
    if not text.isascii():
        text = normalize("NFC", normalize("NFKD", text).translate(_FOLDED))
    words = text.casefold().split()
    if len(words) > 1 and words[0] in _ARTICLES:
        del words[0]
    return " ".join(words)


def _snake_case(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()
    return re.sub(r"[\s_\-]+", "_", spaced.replace("'", "")).strip("_")


class Schema:
    """The known predicates. An unknown one is allowed, and holds many values."""

    def __init__(self) -> None:
        self.identity = ""
        """A digest of what was loaded, for indexes that are derived from it."""
        self._predicates: dict[str, Predicate] = {}
        self._aliases: dict[str, str] = {}
        self._relations: dict[str, str] = {}
        self._choices: dict[str, str] = {}

    @classmethod
    def load(cls, extra: Path | None = None) -> Self:
        """The defaults, with `extra` laid over them field by field."""
        schema = cls()
        defaults = resources.files("memshard.shard.memory") / "predicates.toml"
        for source in (defaults, extra) if extra else (defaults,):
            try:
                parsed = tomllib.loads(source.read_text(encoding="utf-8"))
                schema._add(msgspec.convert(parsed, _File), all_verbs=source is defaults)
            except (OSError, ValueError, msgspec.ValidationError) as error:
                raise SchemaError(f"predicate file {source}: {error}") from error
        loaded = repr((schema._predicates, schema._aliases, schema._choices))
        schema.identity = hashlib.sha256(loaded.encode()).hexdigest()[:16]
        return schema

    def __iter__(self) -> Iterator[Predicate]:
        return iter(self._predicates.values())

    def canonical(self, name: str) -> str:
        """The stored spelling: "Resides In" is "lives_in"."""
        if name in self._predicates:
            return name
        name = _snake_case(name)
        return self._aliases.get(name, name)

    def predicate(self, name: str) -> Predicate:
        name = self.canonical(name)
        return self._predicates.get(name) or Predicate(name, phrase=name.replace("_", " "))

    def relations(self) -> Mapping[str, str]:
        """Each word for a relative, acquaintance or pet, with its predicate: mum, has_mother."""
        return self._relations

    def topic_of(self, predicate: str, object: str) -> str:
        known = self.predicate(predicate)
        return (self._choice_in(object) if known.one_per_topic else "") or known.topic

    def slot(self, predicate: str, object: str, topic: str) -> str | None:
        """The slot within which a new value replaces the old, or None if values add up."""
        known = self.predicate(predicate)
        if known.one_valued:
            return ""
        if not known.one_per_topic:
            return None
        # The word lists come first, so that two writers' names for one topic still meet.
        slot = self._choice_in(object) or entity_key(topic)
        return None if slot in _VAGUE_TOPICS or slot == known.topic else slot

    def _choice_in(self, object: str) -> str:
        """A one-word choice must be the whole object: "open spaces" is not about indentation."""
        key = entity_key(object)
        if key in self._choices:
            return self._choices[key]
        words = key.split()
        for size in range(_LONGEST_CHOICE_WORDS, 1, -1):
            for start in range(len(words) - size + 1):
                run = " ".join(words[start : start + size])
                if topic := self._choices.get(run) or self._choices.get(run.removesuffix("s")):
                    return topic
        return ""

    def _add(self, file: _File, *, all_verbs: bool) -> None:
        for group, relation in file.relations.items():
            self._add_relations(group, relation)
        for name, fields in file.predicates.items():
            self._add_predicate(name, fields)
            if all_verbs or fields.get("phrase"):
                self._predicates[name] = replace(self._predicates[name], is_verb=True)
        for name, fields in file.predicates.items():
            if fields.get("opposite"):
                self._pair_with_opposite(self.predicate(name))
        for topic, choices in file.topics.items():
            for choice in choices:
                alternatives = (word.split("|") for word in entity_key(choice).split())
                for words in itertools.product(*alternatives):
                    self._choices[" ".join(words)] = entity_key(topic)

    def _add_predicate(self, name: str, fields: dict[str, Any]) -> None:
        if not name or name != _snake_case(name):
            raise ValueError(f"predicate {name!r} must be in snake_case")
        if name in self._aliases:
            raise ValueError(f"predicate {name!r} is an alias of {self._aliases[name]!r}")
        try:
            entry = msgspec.convert(fields, _PredicateEntry)
        except msgspec.ValidationError as error:
            valid = ", ".join(_PredicateEntry.__struct_fields__)
            raise ValueError(f"predicate {name!r}: {error} (fields: {valid})") from error
        given = {key: value for key, value in fields.items() if key != "aliases"}
        predicate = replace(self.predicate(name), **given)
        if predicate.one_valued and predicate.one_per_topic:
            raise ValueError(f"predicate {name!r} cannot be both one_valued and one_per_topic")
        self._predicates[name] = predicate
        self._add_aliases(name, entry.aliases)

    def _add_aliases(self, name: str, aliases: Iterable[str]) -> None:
        for alias in map(_snake_case, aliases):
            if alias in self._predicates or self._aliases.setdefault(alias, name) != name:
                raise ValueError(f"alias {alias!r} of {name!r} already names another predicate")

    def _pair_with_opposite(self, predicate: Predicate) -> None:
        other = self.predicate(predicate.opposite)
        if other.name == predicate.name:
            raise ValueError(f"predicate {predicate.name!r} cannot be its own opposite")
        if self.canonical(other.opposite) not in ("", predicate.name):
            raise ValueError(
                f"{other.name!r} is the opposite of {other.opposite!r}, "
                f"so it cannot be that of {predicate.name!r}"
            )
        self._predicates[predicate.name] = replace(predicate, opposite=other.name)
        self._predicates[other.name] = replace(other, opposite=predicate.name)

    def _add_relations(self, group: str, relation: _RelationEntry) -> None:
        for kind, other_names in relation.kinds.items():
            name = _snake_case(f"has {kind}")
            self._predicates[name] = Predicate(
                name,
                one_valued=kind in relation.one_valued,
                topic=group,
                phrase=f"has {'an' if kind[:1] in 'aeiou' else 'a'} {kind},",
                keywords=" ".join([kind, *other_names.split()[:3], *relation.keywords.split()]),
                is_verb=True,
            )
            self._add_aliases(name, (f"has {word}" for word in other_names.split()))
            self._relations.update(dict.fromkeys([kind, *other_names.split()], name))
