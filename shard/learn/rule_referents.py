"""What a claim's object is. "It" is only ever the thing in the clause just before."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from memshard.shard.learn.proposals import Turn
from memshard.shard.learn.rule_book import Pattern, Words
from memshard.shard.learn.rule_claims import Claim
from memshard.shard.learn.rule_grammar import HEDGED
from memshard.shard.learn.rule_objects import ObjectReader, has_name, phrase_text
from memshard.shard.learn.rule_people import Cast

_BY_PRONOUN = 0.9
_LONGEST_OBJECT = 120
_NEAR = 200
_LONGEST_LEAD_WORDS = 2
_CONDITIONS = frozenset({"when", "whenever", "if", "unless", "before", "during", "while"})
_COMPARED = re.compile(r"(?<=\w) to (?=[A-Z]|an? |the |\w+$)")
_ASKED_ABOUT = re.compile(
    r"\b(?:[Dd]o you (?:like|enjoy|love)|[Aa]re you (?:into|a fan of)) "
    r"([\w'-]+(?: [\w'-]+){0,3})\?\s*$"
)


@dataclass(slots=True)
class _Antecedent:
    text: str
    quote_start: int
    sentence: int
    clause: int
    predicate: str


class Referents:
    def __init__(self, words: Words, objects: ObjectReader, cast: Cast) -> None:
        self._words = words
        self._objects = objects
        self._cast = cast
        self._last: _Antecedent | None = None
        self._turn_before: Turn | None = None
        self.sentences = self.clauses = 0
        """How many of this turn's have been begun."""

    def begin(self, before: Turn | None) -> None:
        self._last, self._turn_before, self.sentences = None, before, 0

    def note(self, claim: Claim, text: str, predicate: str) -> None:
        self._last = _Antecedent(text, claim.quote_start, self.sentences, self.clauses, predicate)
        if predicate in ("", "likes", "dislikes") and text[0].isupper():
            self._cast.note_stranger()

    def just_named(self, claim: Claim, candidates: Iterable[str]) -> list[str]:
        """Those that "there" can mean: named just before, in this turn or else in the last."""
        start = claim.sentence.start
        earlier = self._turn_before.text[-_NEAR:] if self._turn_before and not start else ""
        near = earlier + claim.turn.text[max(0, start - _NEAR) : claim.sentence.end]
        return [text for text in candidates if re.search(rf"\b{re.escape(text)}(?!\w)", near)]

    def find(
        self, claim: Claim, pattern: Pattern, match: re.Match[str], at: int
    ) -> tuple[Claim, list[str]]:
        """The objects that start at token `at`, and the claim, less sure after a guess."""
        sentence, reader, rule = claim.sentence, pattern.reader, pattern.rule
        if reader == "before" and self._is_pronoun(claim, start := self._subject_start(claim, at)):
            return self._referred(replace(claim, subject=start), only_mentioned=False)
        if reader == "it" or (reader == "thing" and self._is_pronoun(claim, at)):
            return self._referred(claim, only_mentioned=reader == "it")
        if reader == "listed":
            found = [phrase_text(sentence.tokens[at : at + 1 + match["object"].count(" ")])]
        elif reader == "thing":
            found = self._things(claim, rule.learn, at)
        else:
            found = [getattr(self._objects, reader)(sentence, at)]
            uncapitalised = reader in ("name", "place") and found[0].islower()
            if uncapitalised and sentence.capitalised and rule.learn != "name":
                claim = replace(claim, sure=claim.sure * HEDGED)
        found = [text for text in found if 0 < len(text) <= _LONGEST_OBJECT]
        if rule.learn in ("likes", "visited") or (rule.learn, rule.when) == ("works_at", "event"):
            # One also loves, visits and joins people.
            found = [text for text in found if not self._cast.is_person(text)]
        return claim, [rule.object.format(text) for text in found] if rule.object else found

    def _things(self, claim: Claim, predicate: str, at: int) -> list[str]:
        averse = predicate in ("dislikes", "avoids") or (predicate == "likes" and claim.verb.denied)
        clause = claim.sentence.clause_from(at)
        if averse and not _CONDITIONS.isdisjoint(clause) and "comes" not in clause:
            # "I hate running when it rains" is no dislike of running; "when it comes to" is one.
            return []
        sentence, opener = claim.sentence, claim.subject - 1
        relative = sentence.word(opener) == "that" and sentence.word(opener - 1).endswith("s")
        if relative or sentence.word(opener) == "what":
            # "the brands that I like tend to cost more"
            return []
        lasting = averse or claim.verb.began or claim.verb.tense == "used to"
        lasting |= sentence.word(at + 3) in ("visiting", "traveling", "travelling", "living")
        if sentence.word(at + 1) == "idea" and not lasting:
            # "I like the idea of a spreadsheet" welcomes a suggestion, and is no taste.
            return []
        found = self._objects.things(claim.sentence, at)
        return [_COMPARED.split(text)[0] for text in found] if predicate == "prefers" else found

    def _subject_start(self, claim: Claim, end: int) -> int:
        """Where "his films" starts, before the verb at `end`."""
        return max(0, end - 2 - (claim.sentence.word(end - 1) in self._words.adverbs))

    def _is_pronoun(self, claim: Claim, at: int) -> bool:
        word, following = claim.sentence.word(at), claim.sentence.word(at + 1)
        if word in ("his", "her", "their", "that", "this") and following in self._words.works:
            return self._last is not None and has_name(self._last.text)
        if word not in ("it", "them", "him", "her"):
            return word == "anymore" and claim.verb.denied
        closes = not following[:1].isalnum() or following in ("at", "and", "but", "a")
        closes |= following in self._words.stops and following not in ("here", "for")
        return closes or claim.verb.lemma == "find"

    def _referred(self, claim: Claim, *, only_mentioned: bool) -> tuple[Claim, list[str]]:
        last = self._last
        claim = replace(claim, sure=claim.sure * _BY_PRONOUN)
        opens_sentence = claim.subject <= _LONGEST_LEAD_WORDS
        if last is None:
            answers = self.sentences <= 2 and opens_sentence and not only_mentioned
            return claim, self._asked_about() if answers else []
        if self.clauses - last.clause > 1:
            return claim, []
        if only_mentioned and (last.predicate or not has_name(last.text)):
            return claim, []
        if last.sentence == self.sentences:
            return claim, [last.text]
        if last.sentence == self.sentences - 1 and opens_sentence:
            return replace(claim, quote_start=last.quote_start), [last.text]
        return claim, []

    def _asked_about(self) -> list[str]:
        """The thing in the other side's "Do you like jazz?"."""
        asked = self._turn_before and _ASKED_ABOUT.search(self._turn_before.text[-100:])
        if not asked or " or " in asked[1]:
            return []
        return [asked[1]] if self._words.pointers.isdisjoint(asked[1].lower().split()) else []
