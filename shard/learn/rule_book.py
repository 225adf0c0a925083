"""The English rules are data. This compiles them, keyed by the word that can set each one off."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib import resources
from typing import Literal, Self, TypeVar

import msgspec

from memshard.shard.memory.schema import Schema

_T = TypeVar("_T")
Form = Literal["base", "s", "ing", "past"]
_READERS = frozenset(
    {"thing", "name", "place", "action", "label", "before", "it", "relative", "given", "there"}
    | {"address"}
)
# A letter, or a choice of words such as "(sick|tired)", that is not optional.
_PLAIN_OPENING = re.compile(r" ([a-z]|\((?:[a-z][a-z -]*\|)*[a-z][a-z -]*\))(?![?*{|])")


class Words(msgspec.Struct, forbid_unknown_fields=True, frozen=True):
    """The word lists that the code itself consults. rule_words.toml says what each is for."""

    adverbs: frozenset[str]
    hedges: frozenset[str]
    unreal: frozenset[str]
    reporting: frozenset[str]
    framing: frozenset[str]
    auxiliaries: frozenset[str]
    conjunctions: frozenset[str]
    prepositions: frozenset[str]
    stops: frozenset[str]
    times: frozenset[str]
    passing: frozenset[str]
    pointers: frozenset[str]
    vague: frozenset[str]
    vague_verbs: frozenset[str]
    light_verbs: frozenset[str]
    offers: frozenset[str]
    definite: frozenset[str]
    works: frozenset[str]
    watched: frozenset[str]
    read: frozenset[str]
    heard: frozenset[str]
    adjectives: frozenset[str]
    pairs: frozenset[str]
    name_links: frozenset[str]
    not_names: frozenset[str]
    not_places: frozenset[str]
    kin_modifiers: frozenset[str]
    numerous: frozenset[str]
    breeds: frozenset[str]
    language: frozenset[str]
    peoples: frozenset[str]
    female: frozenset[str]
    male: frozenset[str]


class _WordFile(msgspec.Struct, forbid_unknown_fields=True):
    grammar: dict[str, str]
    lists: dict[str, str]
    irregular: dict[str, str]
    spellings: dict[str, str]


class Rule(msgspec.Struct, forbid_unknown_fields=True, frozen=True):
    """The headers of rules_identity.toml and rules_episodes.toml describe the fields."""

    says: list[str]
    unless: str = ""
    triggers: str = ""
    when: Literal["state", "habit", "activity", "aim", "taste", "event", "any"] = "state"
    who: Literal["anyone", "speaker", "shared", "other"] = "anyone"
    confidence: float = 0.9
    learn: str = ""
    object: str = ""
    denied: str = ""
    ends: list[str] = []
    episode: Literal["", "event", "situation", "pattern"] = ""
    themes: list[str] = []
    grave: bool = False
    resolved: bool = False


class _RuleFile(msgspec.Struct, forbid_unknown_fields=True):
    clause: list[Rule]
    phrase: list[Rule]


@dataclass(frozen=True)
class Pattern:
    """Compiled on first use: all of them at once would be a third of a shard's start-up."""

    rule: Rule
    source: str
    unless_source: str
    reader: str
    """How the object is read: one of rule_objects' readers, "listed", or "" for none."""
    negative: bool
    """It is written with "not", and matches only a denied clause."""
    initials: str
    """The letters that a match can open with. Empty if that is not plain from the pattern."""

    @cached_property
    def regex(self) -> re.Pattern[str]:
        return re.compile(self.source)

    @cached_property
    def unless(self) -> re.Pattern[str] | None:
        return re.compile(self.unless_source) if self.unless_source else None


@dataclass(frozen=True, slots=True)
class RuleBook:
    words: Words
    spellings: Mapping[str, list[str]]
    forms: Mapping[str, tuple[str, Form]]
    """Each form of each verb that a rule names, with its infinitive."""
    clauses: Mapping[str, Mapping[str, list[Pattern]]]
    """By verb, then by the letter after it; "" stands for any other letter."""
    phrases: Mapping[str, list[Pattern]]
    triggers: frozenset[str]
    """Words that make a sentence worth parsing, beside its pronouns."""
    relations: Mapping[str, str]
    relation_predicates: frozenset[str]

    @classmethod
    def load(cls, schema: Schema) -> Self:
        file = _read("rule_words.toml", _WordFile)
        lists = {
            name: [word.replace("_", " ") for word in text.split()]
            for name, text in (file.grammar | file.lists).items()
        }
        lists["relation"] = list(schema.relations())
        lists["pet"] = [
            word
            for word, name in schema.relations().items()
            if schema.predicate(name).topic == "pets"
        ]
        compiler = _Compiler(lists)
        clauses: dict[str, list[Pattern]] = {}
        phrases: dict[str, list[Pattern]] = {}
        for name in ("identity", "work", "health", "tastes", "episodes"):
            rules = _read(f"rules_{name}.toml", _RuleFile)
            for rule in rules.clause:
                for text in rule.says:
                    _, verbs, rest = re.split(r"^(?:not )?([a-z|]+)", text)
                    pattern = compiler.compile(rule, rest, negative=text.startswith("not "))
                    for verb in verbs.split("|"):
                        clauses.setdefault(verb, []).append(pattern)
            for rule in rules.phrase:
                for text in rule.says:
                    pattern = compiler.compile(rule, " " + text, negative=False)
                    for trigger in rule.triggers.split():
                        phrases.setdefault(trigger, []).append(pattern)
        return cls(
            words=msgspec.convert({name: lists[name] for name in file.grammar}, Words),
            spellings={short: full.split() for short, full in file.spellings.items()},
            forms={
                word: (verb, form)
                for verb in clauses
                if verb != "be"
                for word, form in _forms(verb, file.irregular.get(verb, ""))
            },
            clauses={verb: _by_initial(patterns) for verb, patterns in clauses.items()},
            phrases=phrases,
            triggers=frozenset(phrases)
            | {s for s, full in file.spellings.items() if full[:2] == "i "},
            relations=schema.relations(),
            relation_predicates=frozenset(schema.relations().values()),
        )


def _read(name: str, type: type[_T]) -> _T:
    data = (resources.files("memshard.shard.learn") / name).read_bytes()
    return msgspec.toml.decode(data, type=type)


def _by_initial(patterns: list[Pattern]) -> dict[str, list[Pattern]]:
    letters = {letter for pattern in patterns for letter in pattern.initials}
    return {
        letter: [it for it in patterns if not it.initials or letter in set(it.initials)]
        for letter in ("", *letters)
    }


def _forms(verb: str, irregular: str) -> Iterator[tuple[str, Form]]:
    """Regular spellings are overgenerated: "planed" beside "planned" does no harm."""
    stem = verb.removesuffix("e")
    for ending in (stem, verb, verb + verb[-1]):
        yield ending + "ing", "ing"
    for word in irregular.split() or (stem + "ed", verb + verb[-1] + "ed", verb[:-1] + "ied"):
        yield word, "past"
    for word in (verb + "s", stem + "es", verb[:-1] + "ies"):
        yield word, "s"
    if verb not in irregular.split():
        yield verb, "base"


class _Compiler:
    """Patterns run on lower-cased tokens, each with one space before it."""

    def __init__(self, lists: Mapping[str, list[str]]) -> None:
        self._macros = {name: _any_of(words) for name, words in lists.items()}
        closing = _any_of(
            [
                word
                for name in ("stops", "conjunctions", "prepositions", "times", "adverbs")
                for word in lists[name]
            ]
        )
        plain = _any_of(lists["pointers"] + lists["auxiliaries"] + ["a", "an", "the", "my", "not"])
        self._macros["start"] = r"(?<![^.,;!] )"
        self._macros["opening"] = r"(?<=^ )"
        self._macros["end"] = rf"(?=$| [^\w\s]| (?:{closing}|this)(?!\S))"
        self._macros["word"] = rf"(?!(?:{closing}|{plain}) )\w[\w+#/.-]*"

    def compile(self, rule: Rule, text: str, *, negative: bool) -> Pattern:
        reader, closing = "listed" if "(?P<object>" in text else "", r"(?!\S)"
        if slot := re.search(r"(?<!\?P)<(\w+)>", text):
            before, after = text[: slot.start()], text[slot.end() :]
            if slot[1] in _READERS:
                reader, text = slot[1], f"{before.removesuffix(' ')}(?P<object>){after}"
                closing = closing if after or before.endswith(" ") else ""
            else:
                reader, text = "listed", f"{before}(?P<object>{{{slot[1]}}}){after}"
        opening = _PLAIN_OPENING.match(text)
        return Pattern(
            rule,
            self._expand(text + closing),
            self._expand(rf" (?:{rule.unless})(?!\S)") if rule.unless else "",
            reader,
            negative,
            "".join(words[0] for words in opening[1].strip("()").split("|")) if opening else "",
        )

    def _expand(self, text: str) -> str:
        return re.sub(r"\{([a-z_]+)\}", lambda name: self._macros[name[1]], text)


def _any_of(words: list[str]) -> str:
    """Grouped by first letter, so that a long list is not tried word by word."""
    by_letter: dict[str, list[str]] = {}
    for word in sorted(words, key=len, reverse=True):
        by_letter.setdefault(re.escape(word[0]), []).append(re.escape(word[1:]))
    return "(?:" + "|".join(f"{a}(?:{'|'.join(rest)})" for a, rest in by_letter.items()) + ")"
