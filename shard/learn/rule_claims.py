"""Turns a matched rule into proposals, by its clause's tense and negation."""

import re
from dataclasses import dataclass, field, replace
from datetime import datetime

from memshard.shard.learn import dates
from memshard.shard.learn.proposals import ProposedEpisode, ProposedFact, Retraction, Turn
from memshard.shard.learn.rule_book import Pattern, Rule, RuleBook
from memshard.shard.learn.rule_grammar import HEDGED, Sentence, Verb
from memshard.shard.learn.rule_ledger import Ledger
from memshard.shard.learn.rule_objects import ObjectReader, has_name, phrase_text
from memshard.shard.learn.rule_people import Cast, Person, chain
from memshard.shard.memory.schema import Schema
from memshard.shard.memory.themes import Themes

_LINK_CONFIDENCE = 0.9
_BY_PRONOUN = 0.9
_LONGEST_SUMMARY = 240
_LONGEST_OBJECT = 120
_NO_MORE = frozenset({"anymore", "longer"})
_ASKED_ABOUT = re.compile(
    r"\b(?:[Dd]o you (?:like|enjoy|love)|[Aa]re you (?:into|a fan of)) ((?:[\w'-]+ ?){1,4})\?\s*$"
)


@dataclass(slots=True)
class Claim:
    sentence: Sentence
    subject: int
    """Where its clause starts."""
    person: Person
    sure: float
    """The share of the rule's confidence that hedges and pronouns leave."""
    verb: Verb = field(default_factory=lambda: Verb("", 0))
    quote_from: int | None = None
    """Set when the object was named in the sentence before."""


@dataclass(slots=True)
class _Antecedent:
    text: str
    start: int
    sentence: int
    clause: int
    predicate: str = ""


class Recorder:
    def __init__(
        self,
        book: RuleBook,
        objects: ObjectReader,
        schema: Schema,
        themes: Themes,
        cast: Cast,
        ledger: Ledger,
    ) -> None:
        self._book, self._words, self._objects = book, book.words, objects
        self._schema, self._themes = schema, themes
        self._cast, self._ledger = cast, ledger
        self._sentences = self._clauses = 0
        self._antecedent: _Antecedent | None = None
        self._last_fact: ProposedFact | None = None
        self._turns = self._last_fact_turn = 0

    def begin(self, turn: Turn, before: Turn | None, me: Person, *, silent: bool) -> None:
        self._turn, self._before, self._me, self._silent = turn, before, me, silent
        self._antecedent = None
        self._first_sentence = self._sentences + 1
        self._turns += 1

    def next_sentence(self) -> None:
        self._sentences += 1

    def next_clause(self) -> None:
        self._clauses += 1

    def record(self, claim: Claim, pattern: Pattern, match: re.Match[str], offset: int) -> bool:
        """`offset` is the token at which the matched text starts. False if nothing came of it."""
        rule = pattern.rule
        if pattern.negative:
            claim = replace(claim, verb=replace(claim.verb, denied=False))
        at = offset
        if pattern.reader:
            at += match.string.count(" ", 0, max(0, match.start("object") - 1))
        if rule.episode:
            placed = not pattern.reader or self._objects.place(claim.sentence, at)
            return bool(placed) and self._episode(claim, rule)
        if not self._holds_in_tense(claim, rule):
            return False
        if pattern.reader == "relative":
            return self._relative(claim, rule, at)
        objects = [rule.object]
        if pattern.reader:
            claim, objects = self._read_objects(claim, pattern, match, at)
        topic = match.groupdict().get("topic") or rule.topic
        if claim.verb.tense == "past" and rule.when == "taste":
            # "I loved Dune" still holds; "I loved the view" was about one day.
            objects = [text for text in objects if has_name(text)]
        for text in objects:
            self._conclude(claim, rule, text, topic)
            if pattern.reader in ("thing", "name", "place"):
                self._refer_to(claim, text, rule.learn)
        if objects and pattern.reader and rule.learn and not claim.verb.denied:
            self._contrast(claim, rule, at)
        return bool(objects)

    def link(self, claim: Claim, *, past: bool = False) -> None:
        """The edges from the speaker to the person, so that a walk of the graph gets there."""
        confidence = _LINK_CONFIDENCE * claim.sure
        for owner, person in chain(claim.person):
            known = self._ledger.values(owner.name, person.relation)
            if person.named or not known:
                edge = replace(claim, person=owner)
                self._fact(edge, person.relation, person.name, confidence, past=past)
            if person.breed:
                self._fact(replace(claim, person=person), "is_a", person.breed, confidence)
            if person.named:
                for stand_in in (name for name in known if name.startswith(f"{owner.name}'s ")):
                    self._fact(
                        replace(claim, person=Person(stand_in)), "name", person.name, confidence
                    )

    def christen(self, claim: Claim, at: int) -> bool:
        name = self._objects.name(claim.sentence, at)
        if not name or not claim.person.owner:
            return False
        self.link(replace(claim, person=self._cast.named(claim.person, name)))
        return True

    def _holds_in_tense(self, claim: Claim, rule: Rule) -> bool:
        verb = claim.verb
        if rule.when == "any" or not verb.lemma:
            return True
        if rule.when == "event":
            return verb.tense in ("past", "perfect") and not verb.denied
        if not self._words.passing.isdisjoint(claim.sentence.clause_around(verb.rest)):
            return rule.when == "taste" and verb.tense == "past"
        if rule.when == "taste" or (rule.when == "aim" and verb.tense == "perfect"):
            return True
        if verb.tense == "perfect" and verb.lemma != "be" and not (verb.began or verb.denied):
            return False
        if verb.tense == "past":
            return rule.when == "state" and not verb.denied
        return not (rule.when == "habit" and verb.in_progress)

    def _read_objects(
        self, claim: Claim, pattern: Pattern, match: re.Match[str], at: int
    ) -> tuple[Claim, list[str]]:
        sentence, read, reader = claim.sentence, self._objects, pattern.reader
        if reader == "listed":
            tokens = sentence.tokens[at : at + 1 + match["object"].count(" ")]
            found = [phrase_text(tokens)]
        elif reader == "before":
            found = read.before(sentence, at)
        elif reader == "it" or (reader == "thing" and self._is_pronoun(claim, at)):
            return self._referred(claim, reader)
        elif reader == "thing":
            found = read.things(sentence, at)
            if pattern.rule.learn == "prefers":
                found = [
                    re.split(r"(?<=\w) to (?=[A-Z]|an? |the |\w+$)", text)[0] for text in found
                ]
        else:
            found = [getattr(read, reader)(sentence, at)]
        if pattern.rule.learn not in ("name", "goes_by"):
            found = [text for text in found if not self._cast.is_person(text)]
        if pattern.rule.object:
            found = [pattern.rule.object.format(text) for text in found if text]
        return claim, [text for text in found if 0 < len(text) <= _LONGEST_OBJECT]

    def _is_pronoun(self, claim: Claim, at: int) -> bool:
        word, following = claim.sentence.word(at), claim.sentence.word(at + 1)
        if word in ("his", "her", "their", "that", "this") and following in self._words.works:
            return self._antecedent is not None and has_name(self._antecedent.text)
        if word in ("it", "them", "him", "her"):
            closes = not following[:1].isalnum() or following in self._words.stops
            return closes or following in ("at", "and", "but", "a") or claim.verb.lemma == "find"
        return word == "anymore" and claim.verb.denied

    def _referred(self, claim: Claim, reader: str) -> tuple[Claim, list[str]]:
        """What "it" is: the object of the clause just before, or what the last turn asked about."""
        last = self._antecedent
        claim = replace(claim, sure=claim.sure * _BY_PRONOUN)
        if last and self._clauses - last.clause <= 1:
            if reader == "it" and (last.predicate or not has_name(last.text)):
                return claim, []
            if last.sentence == self._sentences:
                return claim, [last.text]
            if last.sentence == self._sentences - 1 and claim.subject <= 2:
                return replace(claim, quote_from=last.start), [last.text]
        answers = self._sentences - self._first_sentence <= 1 and claim.subject <= 2
        if answers and reader != "it" and self._before and not last:
            asked = _ASKED_ABOUT.search(self._before.text[-100:])
            if asked and self._words.pointers.isdisjoint(asked[1].lower().split()):
                return claim, [asked[1]] if " or " not in asked[1] else []
        return claim, []

    def _refer_to(self, claim: Claim, text: str, predicate: str) -> None:
        start = claim.sentence.start if claim.quote_from is None else claim.quote_from
        self._antecedent = _Antecedent(text, start, self._sentences, self._clauses, predicate)
        if predicate in ("", "likes", "dislikes") and text[0].isupper():
            self._cast.note_stranger()

    def _conclude(self, claim: Claim, rule: Rule, text: str, topic: str) -> None:
        verb, confidence = claim.verb, rule.confidence * claim.sure
        if rule.learn == "correction":
            self._correct(claim, text, confidence)
            return
        if rule.ends and not verb.denied and verb.tense != "used to":
            for predicate in rule.ends:
                self._end(claim, predicate, text, confidence)
        if not rule.learn:
            return
        if verb.tense == "used to":
            predicate = rule.denied if verb.denied else rule.learn
            if predicate and not self._still_holds(claim):
                self._ended(claim, predicate, text, confidence, topic)
        elif verb.denied:
            no_more = verb.ceased or not _NO_MORE.isdisjoint(
                claim.sentence.clause_around(verb.rest)
            )
            if rule.denied:
                self._fact(claim, rule.denied, text, confidence, topic)
                if not self._schema.predicate(rule.denied).opposite:
                    self._end(claim, rule.learn, text, confidence)
            elif no_more:
                self._ended(claim, rule.learn, text, confidence, topic)
            else:
                self._end(claim, rule.learn, text, confidence)
        elif verb.tense == "past" and rule.when == "state":
            self._fact(claim, rule.learn, text, confidence, topic, past=True)
        else:
            if self._is_vaguer_than_known(claim, rule.learn, text):
                confidence *= HEDGED
            since = self._date(claim) if rule.when == "event" or verb.began else None
            self._fact(claim, rule.learn, text, confidence, topic, valid_from=since)

    def _is_vaguer_than_known(self, claim: Claim, predicate: str, text: str) -> bool:
        """ "a startup" may well be the firm that is already stored by name."""
        if not text.startswith(("a ", "an ")) or not self._schema.predicate(predicate).one_valued:
            return False
        return any(map(has_name, self._ledger.values(claim.person.name, predicate)))

    def _still_holds(self, claim: Claim) -> bool:
        return (
            re.search(r" still (?:do|am|does|is)(?! not)", claim.sentence.text_from(0)) is not None
        )

    def _ended(
        self, claim: Claim, predicate: str, text: str, confidence: float, topic: str
    ) -> None:
        if not self._end(claim, predicate, text, confidence, overrides_turn=False):
            self._fact(claim, predicate, text, confidence, topic, past=True)

    def _contrast(self, claim: Claim, rule: Rule, at: int) -> None:
        """ "allergic to cashews, not peanuts" and "tea instead of coffee" also take one back."""
        low = claim.sentence.low
        for index in range(at + 1, min(len(low) - 2, at + 6)):
            if low[index : index + 2] in ([",", "not"], ["instead", "of"]):
                for text in self._objects.things(claim.sentence, index + 2):
                    self._end(claim, rule.learn, text, rule.confidence * claim.sure)

    def _correct(self, claim: Claim, text: str, confidence: float) -> None:
        """ "Sorry, I meant Porto" mends the name in the fact just stated."""
        last = self._last_fact
        if last and self._turns - self._last_fact_turn <= 1 and last.object[0].isupper():
            claim = replace(claim, person=Person(last.subject))
            self._end(claim, last.predicate, last.object, confidence)
            self._fact(claim, last.predicate, text, confidence, last.topic)

    def _relative(self, claim: Claim, rule: Rule, at: int) -> bool:
        """ "I have a dog called Rex", or "she is called Mia" when the rule learns a name."""
        if rule.learn == "name":
            return not claim.verb.denied and self.christen(claim, at)
        sentence, verb = claim.sentence, claim.verb
        found = self._cast.relative(claim.person, sentence, at)
        if not found:
            return False
        person, end = found
        if not person.named and not self._objects.closes(sentence, end):
            return False
        if verb.denied:
            self._end(claim, person.relation, person.name if person.named else "", rule.confidence)
        elif rule.when == "event" or verb.tense in ("present", "perfect"):
            self.link(replace(claim, person=person))
        elif person.named:
            self.link(replace(claim, person=person), past=True)
        return True

    def _episode(self, claim: Claim, rule: Rule) -> bool:
        verb, sentence = claim.verb, claim.sentence
        resolved = rule.resolved
        if verb.denied:
            no_more = verb.ceased or not _NO_MORE.isdisjoint(sentence.clause_around(verb.rest))
            if resolved or rule.episode == "event" or not no_more:
                return False
            resolved = True
        elif verb.lemma and rule.when != "any":
            done = verb.tense in ("past", "perfect")
            if not (done if rule.when == "event" else verb.tense in ("present", "perfect")):
                return False
        if self._silent or verb.tense == "used to":
            return False
        quote = self._quote(claim)
        at = self._date(claim)
        kind = rule.episode
        if kind == "situation" and not resolved and at and (self._turn.at - at).days > 2 * 365:
            kind = "situation" if "since" in sentence.low else "event"
        cut = quote if len(quote) <= _LONGEST_SUMMARY else self._clause_text(claim)
        self._ledger.add_episode(
            ProposedEpisode(
                summary=f"{self._turn.speaker}: {cut}",
                kind=kind,
                themes=tuple(dict.fromkeys((*rule.themes, *self._themes.of(cut)))),
                confidence=round(rule.confidence * claim.sure, 2),
                message_id=self._turn.id,
                quote=quote,
                grave=rule.grave and kind == rule.episode,
                resolved=resolved,
                at=at,
            )
        )
        return True

    def _clause_text(self, claim: Claim) -> str:
        text = " ".join(claim.sentence.tokens[claim.subject :])
        return re.sub(r" (?=[,.;:!?])", "", text)[:_LONGEST_SUMMARY]

    def _date(self, claim: Claim) -> datetime | None:
        """The date in the claim's own clause, or in an opening such as "Last May, ..."."""
        sentence = claim.sentence
        words = sentence.clause_around(max(claim.verb.rest, claim.subject))
        end = claim.subject + len(words)
        if sentence.word(end) == "," and sentence.word(end + 1).isdigit():
            words = [*words, sentence.low[end + 1]]
        if 1 < claim.subject <= 6 and sentence.word(claim.subject - 1) == ",":
            words = sentence.low[: claim.subject] + words
        text = " ".join(words)
        if self._words.times.isdisjoint(words) and not has_name(text):
            return None
        found = dates.resolve(text, self._turn.at)
        return found if found and found <= self._turn.at else None

    def _quote(self, claim: Claim) -> str:
        start = claim.sentence.start if claim.quote_from is None else claim.quote_from
        return self._turn.text[start : claim.sentence.end].strip()

    def _fact(
        self,
        claim: Claim,
        predicate: str,
        text: str,
        confidence: float,
        topic: str = "",
        *,
        past: bool = False,
        valid_from: datetime | None = None,
    ) -> None:
        if claim.person.owner and predicate not in ("is_a", "name"):
            self.link(claim)
        fact = ProposedFact(
            subject=claim.person.name,
            predicate=predicate,
            object=text,
            confidence=round(confidence, 2),
            message_id=self._turn.id,
            quote=self._quote(claim),
            topic=topic or self._schema.topic_of(predicate, text),
            valid_from=valid_from,
            past=past,
        )
        self._last_fact, self._last_fact_turn = fact, self._turns
        if not self._silent:
            self._ledger.add(fact)

    def _end(
        self,
        claim: Claim,
        predicate: str,
        text: str,
        confidence: float,
        *,
        overrides_turn: bool = True,
    ) -> bool:
        if self._silent:
            return True
        retraction = Retraction(
            claim.person.name,
            predicate,
            text,
            round(confidence, 2),
            self._turn.id,
            self._quote(claim),
        )
        return self._ledger.end(retraction, overrides_turn=overrides_turn)
