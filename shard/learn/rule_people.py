"""Who a sentence is about. A fact about a sister is the sister's, never the speaker's."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

from memshard.shard.learn.proposals import Batch
from memshard.shard.learn.rule_book import RuleBook
from memshard.shard.learn.rule_grammar import HEDGED, Sentence, unquoted
from memshard.shard.learn.rule_ledger import Ledger
from memshard.shard.learn.rule_objects import ObjectReader

_PRONOUN_REACH_SENTENCES = 2
_LONGEST_CHAIN = 3
_MOST_NAMES = 512


@dataclass(slots=True)
class Person:
    """A person or a pet."""

    name: str
    owner: "Person | None" = None
    relation: str = ""
    """The predicate that leads here from the owner."""
    named: bool = True
    gender: str = ""
    breed: str = ""


class Cast:
    """The people that a batch has mentioned so far."""

    def __init__(self, batch: Batch, book: RuleBook, objects: ObjectReader, ledger: Ledger) -> None:
        self._book = book
        self._objects = objects
        self._ledger = ledger
        self._speakers = {turn.speaker.lower() for turn in (*batch.earlier, *batch.turns)}
        self._recent: deque[tuple[int, Person]] = deque(maxlen=4)
        self._clock = 0
        self._rival_at = -_PRONOUN_REACH_SENTENCES - 1
        self.by_name: dict[str, Person] = {}
        """By lower-cased first name."""
        predicates = book.relation_predicates
        for triple in batch.known:
            if triple.predicate in predicates and "'s " not in triple.object:
                self._remember(Person(triple.object, gender=self._gender(triple.predicate)))

    def next_sentence(self) -> None:
        self._clock += 1

    def forget_recent(self) -> None:
        self._recent.clear()

    def mention(self, person: Person) -> None:
        if not self._recent or self._recent[-1] != (self._clock, person):
            self._recent.append((self._clock, person))

    def note_stranger(self) -> None:
        """A name that is nobody's here came up, and "he" or "she" may now mean its bearer."""
        self._rival_at = self._clock

    def is_speaker(self, name: str) -> bool:
        """Also by a short form, as when one speaker greets another."""
        name = name.lower()
        return any(speaker.startswith(name) for speaker in self._speakers)

    def is_person(self, name: str) -> bool:
        return name.lower() in self.by_name or name.lower() in self._speakers

    def pronoun(self, word: str) -> tuple[Person, float] | None:
        """Who "he" or "she" is, and how sure that is."""
        gender = "male" if word in ("he", "his") else "female"
        near = [
            person
            for at, person in reversed(self._recent)
            if self._clock - at <= _PRONOUN_REACH_SENTENCES and person.gender in ("", gender)
        ]
        if not near:
            return None
        best = next((person for person in near if person.gender), near[0])
        rivals = any(p.name != best.name and p.gender == best.gender for p in near)
        rivals |= self._clock - self._rival_at <= 1
        return best, HEDGED if rivals else 0.9

    def relative(self, owner: Person, sentence: Sentence, start: int) -> tuple[Person, int] | None:
        """Reads what follows "my" or "a": "little sister Mia", "sister's dog", "cat, Miso,"."""
        found = None
        for _ in range(_LONGEST_CHAIN):
            step = self._one_relative(owner, sentence, start)
            if step is None:
                return found
            owner, start = found = step
            if not sentence.low[start - 1].endswith("'s"):
                break
        return found

    def named(self, person: Person, name: str) -> Person:
        renamed = Person(name, person.owner, person.relation, True, person.gender, person.breed)
        self._remember(renamed)
        self._recent = deque((e for e in self._recent if e[1] is not person), maxlen=4)
        self.mention(renamed)
        return renamed

    def _one_relative(
        self, owner: Person, sentence: Sentence, index: int
    ) -> tuple[Person, int] | None:
        relations, modifiers = self._book.relations, self._book.words.kin_modifiers
        first = index
        while sentence.word(index) in modifiers or sentence.word(index).endswith("-old"):
            if sentence.word(index) in relations and sentence.word(index + 1) not in relations:
                break
            index += 1
        word = sentence.word(index).removesuffix("'s")
        if word not in relations:
            return None
        relation, end = relations[word], index + 1
        if relations.get(sentence.word(end)) == relation:
            end += 1
        name = ""
        if not sentence.low[end - 1].endswith("'s"):
            name, end = self._name_after(sentence, end)
        person = Person(name, owner, relation, bool(name), self._gender(relation))
        if word in self._book.words.breeds:
            person.breed = " ".join(sentence.tokens[first : index + 1]).removesuffix("'s")
        if name:
            self._remember(person)
        else:
            # "a dog" is a new one, and "my friend" any of several.
            again = sentence.word(first - 1) not in ("a", "an", "another", "new")
            known = self._ledger.values(owner.name, relation)
            real = [name for name in known if "'s " not in name]
            if again and len(real) == 1 and word not in self._book.words.numerous:
                person.name = real[0]
            else:
                person.name = f"{owner.name}'s {relation.removeprefix('has_').replace('_', '-')}"
        self.mention(person)
        return person, end

    def _name_after(self, sentence: Sentence, index: int) -> tuple[str, int]:
        comma = sentence.word(index) in (",", "(")
        start = index + comma
        introduced = sentence.word(start) in ("called", "named")
        start += introduced
        end = min(self._objects.name_end(sentence, start), start + 3)
        if "of" in sentence.low[start:end] or "the" in sentence.low[start:end]:
            end = start + 1
        if end == start and introduced and (name := self._objects.name(sentence, start)):
            return name, start + len(name.split())
        name = " ".join(map(unquoted, sentence.tokens[start:end])).removesuffix("'s")
        if not name or sentence.low[end - 1] in self._book.words.name_links:
            return "", index
        if comma and not introduced:
            if sentence.word(end)[:1].isalnum() or self.is_speaker(name):
                return "", index
            end += sentence.word(end) in (",", ")")
        return name, end

    def _remember(self, person: Person) -> None:
        if len(self.by_name) < _MOST_NAMES and (words := person.name.lower().split()):
            self.by_name[words[0]] = person

    def _gender(self, relation: str) -> str:
        kind, words = relation.removeprefix("has_").replace("_", "-"), self._book.words
        return "female" if kind in words.female else "male" if kind in words.male else ""


def chain(person: Person) -> Iterable[tuple[Person, Person]]:
    """The edges that lead from the speaker to this person, as (owner, relative)."""
    while person.owner:
        yield person.owner, person
        person = person.owner
