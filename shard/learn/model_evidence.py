"""Whether a quote bears out what a model claims for it. Code decides this, not the model.

The tests only ever lower trust: a doubted fact waits for review, and a doubted ending is dropped.
"""

import re
import tomllib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from memshard.shard.learn.proposals import Batch, Triple, Turn
from memshard.shard.memory.schema import Schema, entity_key

_LONGEST_QUOTE = 500
_CONTEXT_CHARACTERS = 200
_STEM_LETTERS = 3
# One character for one, so that a position in folded text is a position in the source.
_SAME_LENGTH = str.maketrans("‘’“”\n\r\t\u00a0İ", "''\"\"    i")
_WORD = re.compile(r"\w+(?:'\w+)?")
_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]")
_SENTENCE_END = re.compile(r"[.!?](?=\s)|[\n。！？]")
_CLAUSE_END = re.compile(
    r"[.!?,;:](?=\s)|[。！？，；、—]|(?<=[^\0-\x7f])[,;]"
    r"| - |\b(?:but|because|though|although|while|so|and)\b"
)


@dataclass(frozen=True, slots=True)
class Evidence:
    turn: Turn
    quote: str
    """As it stands in the turn."""
    sentence: str
    """The quote, widened to whole sentences, since a model may quote around a "not" or an "if"."""
    clause: str
    """The clause in which the quote starts."""


def find_quote(quote: str, turns: Sequence[Turn], number: int) -> Evidence | None:
    """The quote in a user's turn, whatever its case and quotation marks. `number` counts from 1."""
    wanted = _folded(quote).strip(" \"'.…。")[:_LONGEST_QUOTE]
    if sum(map(str.isalnum, wanted)) < 2:
        return None
    for turn in (*turns[max(number - 1, 0) : max(number, 0)], *turns):
        if turn.role != "user" or (start := _folded(turn.text).find(wanted)) < 0:
            continue
        end = start + len(wanted)
        before = _SENTENCE_END.split(turn.text[max(start - _CONTEXT_CHARACTERS, 0) : start])[-1]
        after = turn.text[end - 1 : end + _CONTEXT_CHARACTERS]
        if stop := _SENTENCE_END.search(after):
            after = after[: stop.end()]
        found = turn.text[start:end]
        clause = _CLAUSE_END.split(before)[-1] + _CLAUSE_END.split(found)[0]
        return Evidence(turn, found, entity_key(before + found + after[1:]), entity_key(clause))
    return None


def _folded(text: str) -> str:
    return text.translate(_SAME_LENGTH).lower()


class Judge:
    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        cues = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
        self._unasserted = _any_of(cues["unasserted"])
        self._not_yet = _any_of(cues["not_yet"])
        self._negation = _any_of(cues["negations"])
        self._passing = _any_of(cues["passing"])
        self._ending = _any_of(cues["endings"])
        self._ending_abroad = _any_of(cues["endings_abroad"].values())
        self._unnamed = {name: _any_of([text]) for name, text in cues["unnamed_endings"].items()}
        self._fillers = frozenset(" ".join(cues["fillers"]).split())
        others = "|".join(map(re.escape, schema.relations()))
        self._someone_else = re.compile(rf"\W*(?:(?:my|our) (?:\w+ )?(?:{others})|he|she|they)\b")
        self._first_person = re.compile(r"\b(?:i|me|we|us)(?:'\w+)?\b")
        self._time = re.compile(r"\b(?:(?:on|in|last|this) \w+|(?:\w+ ){1,4}ago)\W*$")

    def is_asserted(self, evidence: Evidence) -> bool:
        return not (self._unasserted.search(evidence.clause) or self._only_asks(evidence))

    def says_past(self, fact: Triple, evidence: Evidence) -> bool:
        return any("i used to " in clause for clause in self._clauses_naming(fact.object, evidence))

    def states(self, fact: Triple, evidence: Evidence, batch: Batch, *, past: bool) -> bool:
        """False if the words ask, suppose or deny it, or do not name whom and what it is about."""
        said = entity_key(" ".join(turn.text for turn in (*batch.earlier, *batch.turns)))
        clauses = self._clauses_naming(fact.object, evidence)
        speaking = [clause for clause in clauses if self._first_person.search(clause)]
        if all(map(self._unasserted.search, speaking or [evidence.clause])):
            return False
        if self._only_asks(evidence) or not self._mentions(said, fact.object):
            return False
        if fact.subject != evidence.turn.speaker:
            # "My sister" may stand for a name that only a stored fact holds.
            named = entity_key(" ".join(known.object for known in batch.known))
            return self._mentions(f"{said} {named}", fact.subject)
        if not self._is_relation(fact) and any(
            self._is_about_another(clause) for clause in clauses
        ):
            return False
        verb = re.escape(fact.predicate[:4])
        denied = re.compile(rf"(?:{self._negation.pattern}) (?:really |even )?{verb}")
        return past or not any(map(denied.search, clauses))

    def ends(self, fact: Triple, evidence: Evidence) -> bool:
        """True if the words say that this very fact has stopped holding."""
        sentence = evidence.sentence
        if sentence.endswith("?") or not self.is_asserted(evidence):
            return False
        own = entity_key(fact.subject) == entity_key(evidence.turn.speaker)
        if not own and not self._mentions(sentence, fact.subject):
            return False
        unnamed = self._unnamed.get(fact.predicate)
        for clause in _CLAUSE_END.split(self._with_object_marked(sentence, fact.object)):
            if self._not_yet.search(clause) or self._unasserted.search(clause):
                continue
            if "\0" in clause:
                if self._ends_marked(fact, clause):
                    return True
            elif unnamed and unnamed.search(clause) and self._is_all_there_is(unnamed, clause):
                return True
        return False

    def _ends_marked(self, fact: Triple, clause: str) -> bool:
        if self._ending_abroad.search(clause):
            return True
        ending = self._ending.search(clause)
        negation = self._negation.search(self._ending.sub(lambda cue: " " * len(cue[0]), clause))
        # "I never left" ends nothing, nor does "I am not at work today".
        if negation and (ending or self._passing.search(clause)):
            return False
        if not (cue := ending or negation):
            return False
        # "I left my job at X" ends it. "I left my keys at X", "Otto left X" and "X fired Otto"
        # do not: each has a word that belongs neither to the fact nor to its ending.
        place = clause.index("\0")
        if place > cue.start():
            before, rest = clause[: cue.start()], clause[cue.end() : place]
        else:
            before, rest = clause[:place], clause[place : cue.start()] + clause[cue.end() :]
            rest = self._time.sub("", rest)
        rest += " " + self._time.sub("", self._first_person.split(before)[-1])
        predicate = self._schema.predicate(fact.predicate)
        fitting = f"{fact.subject} {predicate.phrase} {predicate.keywords}".lower()
        others = self._telling_words(self._ending.sub("", rest))
        return all(self._mentions(fitting, word) for word in others)

    def _is_all_there_is(self, cue: re.Pattern[str], clause: str) -> bool:
        """Leaving "my job at Y" is not about the job at X."""
        before, after = cue.split(clause, maxsplit=1)
        return not self._telling_words(before) and not re.match(r" (?:at|from|with|as|by) ", after)

    def _only_asks(self, evidence: Evidence) -> bool:
        """A question can still tell something: "What suits my sister Mia?"."""
        sentence = evidence.sentence
        if not sentence.endswith("?") or _CLAUSE_END.search(sentence[:-1]):
            return False
        return not (self._first_person.search(sentence) or re.search(r"\b(?:my|our)\b", sentence))

    def _is_relation(self, fact: Triple) -> bool:
        return fact.predicate in self._schema.relations().values()

    def _is_about_another(self, clause: str) -> bool:
        return bool(self._someone_else.match(clause)) and not self._first_person.search(clause)

    def _clauses_naming(self, name: str, evidence: Evidence) -> list[str]:
        clauses = _CLAUSE_END.split(self._with_object_marked(evidence.sentence, name))
        return [clause for clause in clauses if "\0" in clause]

    def _with_object_marked(self, sentence: str, name: str) -> str:
        """The sentence with a NUL for each mention of the whole name, its last word inflected."""
        key = entity_key(name)
        if _UNSPACED.search(key + sentence):
            return sentence.replace(key, "\0")
        stem = re.sub(r"(?<=[a-z]{4})(?:ing|[aeiouys])$", "", key)
        tail = r"[^\W\d]{0,3}" if len(stem) > _STEM_LETTERS else ""
        return re.sub(rf"(?<!\w){re.escape(stem)}{tail}(?![\w-])", "\0", sentence)

    def _mentions(self, text: str, name: str) -> bool:
        """Loosely, since languages inflect: a word of the text starts as one of `name` does."""
        key = entity_key(name)
        words = self._telling_words(key)
        if _UNSPACED.search(key + text[:_CONTEXT_CHARACTERS]):
            return key in text or any(word[:2] in text for word in words)
        starts = "|".join(re.escape(word[:_STEM_LETTERS]) for word in words or [key])
        return bool(re.search(rf"(?<!\w)(?:{starts})", text))

    def _telling_words(self, text: str) -> list[str]:
        return [word for word in _WORD.findall(text) if word not in self._fillers]


def _any_of(lists: Iterable[str]) -> re.Pattern[str]:
    """Matches any phrase of these comma-separated lists, the longest first, in folded text."""
    phrases = {entity_key(phrase) for text in lists for phrase in text.split(",")}
    return re.compile(
        "|".join(
            re.escape(phrase) if _UNSPACED.search(phrase) else rf"\b{re.escape(phrase)}\b"
            for phrase in sorted(phrases, key=lambda phrase: (-len(phrase), phrase))
        )
    )
