"""A claim is one clause that the speaker stands behind. Its quote is always the turn's own text."""

from dataclasses import dataclass
from datetime import datetime

from memshard.shard.learn import dates
from memshard.shard.learn.proposals import Turn
from memshard.shard.learn.rule_book import Words
from memshard.shard.learn.rule_grammar import Sentence, Verb
from memshard.shard.learn.rule_people import Person

_NO_MORE = frozenset({"anymore", "longer"})
_LONGEST_OPENING_WORDS = 6


@dataclass(slots=True)
class Claim:
    turn: Turn
    sentence: Sentence
    subject: int
    """The token at which its clause starts."""
    person: Person
    sure: float
    """The share of a rule's confidence that hedges and pronouns leave."""
    verb: Verb
    quote_start: int
    """Before the sentence, when the object was named in the one before."""

    def about(self, person: Person) -> "Claim":
        return Claim(
            self.turn, self.sentence, self.subject, person, self.sure, self.verb, self.quote_start
        )

    def quote(self) -> str:
        return self.turn.text[self.quote_start : self.sentence.end].strip()

    def clause(self) -> list[str]:
        return self.sentence.clause_around(max(self.verb.rest - 1, self.subject))

    def is_over(self) -> bool:
        """Whether a denial also says that it once held."""
        return self.verb.ceased or not _NO_MORE.isdisjoint(self.clause())

    def date(self, words: Words) -> datetime | None:
        """The past date in its own clause, or in an opening such as "Last May, ..."."""
        sentence, clause = self.sentence, self.clause()
        end = self.subject + len(clause)
        if sentence.word(end) == "," and sentence.word(end + 1).isdigit():
            clause = [*clause, sentence.low[end + 1]]
        if self.subject <= _LONGEST_OPENING_WORDS and sentence.word(self.subject - 1) == ",":
            clause = sentence.low[: self.subject] + clause
        if words.times.isdisjoint(clause) and not any(word[0].isdigit() for word in clause):
            return None
        found = dates.resolve(" ".join(clause), self.turn.at)
        return found if found and found <= self.turn.at else None
