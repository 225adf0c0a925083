"""Turns a matched rule into proposals, by its clause's tense and negation."""

import re
from dataclasses import replace
from datetime import datetime

from memshard.shard.learn.proposals import ProposedFact, Retraction
from memshard.shard.learn.rule_book import Pattern, Rule, RuleBook
from memshard.shard.learn.rule_claims import Claim
from memshard.shard.learn.rule_episodes import episode_of
from memshard.shard.learn.rule_grammar import HEDGED
from memshard.shard.learn.rule_ledger import Ledger
from memshard.shard.learn.rule_objects import ObjectReader, has_name
from memshard.shard.learn.rule_people import Cast, Person, chain
from memshard.shard.learn.rule_referents import Referents
from memshard.shard.memory.schema import Schema, entity_key
from memshard.shard.memory.themes import Themes

_LINK_CONFIDENCE = 0.9
_WORTH_REVIEW = 0.6
_STILL_SO = re.compile(r" still (?:do|am|does|is)\b(?! not)")
_SINCE_CHANGED = re.compile(
    r" (?:but .*\b(?:now|lately|anymore|these days)|as a (?:kid|child|teen(?:ager)?)|when i was)\b"
)
_LONG_AGO = re.compile(
    r" (?:as an? (?:kid|child|teen(?:ager)?|student|intern)|when (?:i|s?he) was|years ago"
    r"|(?:in|from|between) (?:19|20)\d\d|once before)\b"
)
_CONTRASTS = ([",", "not"], ["but", "not"], ["instead", "of"])


def _is_outgrown(claim: Claim) -> bool:
    """ "I was into jazz" and "I loved jazz as a kid" are history; "I loved Dune" is not."""
    verb = claim.verb
    if verb.tense != "past":
        return False
    return verb.lemma == "be" or bool(_SINCE_CHANGED.search(claim.sentence.text_from(verb.rest)))


class Recorder:
    def __init__(
        self,
        book: RuleBook,
        objects: ObjectReader,
        schema: Schema,
        themes: Themes,
        cast: Cast,
        referents: Referents,
        ledger: Ledger,
    ) -> None:
        self._book, self._words, self._objects = book, book.words, objects
        self._schema, self._themes = schema, themes
        self._cast, self._referents, self._ledger = cast, referents, ledger
        self._silent = False
        self._last_fact: ProposedFact | None = None
        self._turns_since_fact = 0

    def begin(self, *, silent: bool) -> None:
        self._silent = silent
        self._turns_since_fact += 1

    def record(self, claim: Claim, pattern: Pattern, match: re.Match[str], at: int) -> bool:
        """`at` is the token at which the matched text starts. False if nothing came of it."""
        rule = pattern.rule
        if pattern.negative:
            claim = replace(claim, verb=replace(claim.verb, denied=False))
        if pattern.reader:
            at += match.string.count(" ", 0, max(0, match.start("object") - 1))
        if rule.episode:
            placed = not pattern.reader or has_name(self._objects.place(claim.sentence, at))
            return placed and self._episode(claim, rule)
        if rule.when == "taste" and _is_outgrown(claim):
            claim = replace(claim, verb=replace(claim.verb, tense="used to"))
        if not self._holds_in_tense(claim, rule):
            return False
        if pattern.reader == "relative":
            return self._relative(claim, rule, at)
        objects = [rule.object]
        if pattern.reader == "there":
            known = self._ledger.values(claim.person.name, rule.ends[0])
            objects = self._referents.just_named(claim, known)
        elif pattern.reader:
            claim, objects = self._referents.find(claim, pattern, match, at)
        if claim.verb.tense == "past" and rule.when == "taste":
            # "I loved Dune" still holds; "I loved the view" was about one day.
            objects = [text for text in objects if has_name(text)]
        topic = match.groupdict().get("topic") or ""
        for text in objects:
            self._conclude(claim, rule, text, topic)
            if pattern.reader in ("thing", "name", "place", "label"):
                self._referents.note(claim, text, rule.learn)
        states = rule.learn not in ("", "correction") and not claim.verb.denied
        if objects and pattern.reader and states:
            self._contrast(claim, rule, at)
        return bool(objects)

    def link(self, claim: Claim, *, past: bool = False) -> None:
        """The edges from the speaker to the person, so that a walk of the graph gets there."""
        for owner, person in chain(claim.person):
            if person.named or not self._ledger.values(owner.name, person.relation):
                edge = claim.about(owner)
                self._propose(edge, person.relation, person.name, _LINK_CONFIDENCE, past=past)
            if person.breed and not past:
                self._propose(claim.about(person), "is_a", person.breed, _LINK_CONFIDENCE)

    def christen(self, claim: Claim, name: str) -> bool:
        """Gives a name to someone known so far only as "Ana's sister"."""
        person = claim.person
        if not name or not person.owner:
            return False
        if not self._silent and not self._ledger.rename(person.name, name):
            stored = self._ledger.values(person.owner.name, person.relation)
            if person.name in stored and not has_name(person.name.rpartition(" ")[2]):
                self._propose(claim, "name", name, _LINK_CONFIDENCE)
        self.link(claim.about(self._cast.named(person, name)))
        return True

    def _holds_in_tense(self, claim: Claim, rule: Rule) -> bool:
        verb = claim.verb
        if rule.when == "any" or not verb.lemma:
            return True
        if rule.when == "event":
            return verb.tense in ("past", "perfect") and not verb.denied
        if not self._words.passing.isdisjoint(claim.sentence.clause_from(claim.subject)):
            return rule.when == "taste" and verb.tense == "past"
        if rule.when == "taste" or (rule.when == "aim" and verb.tense == "perfect"):
            return True
        if verb.tense == "perfect" and verb.lemma != "be" and not (verb.began or verb.denied):
            return False
        if verb.tense == "past":
            return rule.when == "state" and not verb.denied
        return not (rule.when == "habit" and verb.in_progress)

    def _conclude(self, claim: Claim, rule: Rule, text: str, topic: str) -> None:
        verb = claim.verb
        if not verb.denied and verb.tense != "used to":
            for predicate in rule.ends:
                self._end(claim, predicate, text, rule.confidence)
        if rule.learn == "correction":
            self._correct(claim, text, rule.confidence)
        elif rule.learn == "relative":
            if has_name(text) and not verb.denied:
                person = Person(text, claim.person, self._book.relations[topic])
                self.link(claim.about(self._cast.named(person, text)))
        elif rule.learn:
            self._learn(claim, rule, text, topic)

    def _learn(self, claim: Claim, rule: Rule, text: str, topic: str) -> None:
        verb, confidence = claim.verb, rule.confidence
        if verb.tense == "used to":
            predicate = rule.denied if verb.denied else rule.learn
            if predicate and not _STILL_SO.search(claim.sentence.text_from(0)):
                self._ended(claim, predicate, text, confidence)
        elif verb.denied and rule.denied:
            self._fact(claim, rule.denied, text, confidence)
        elif verb.denied and claim.is_over():
            self._ended(claim, rule.learn, text, confidence)
        elif verb.denied:
            self._end(claim, rule.learn, text, confidence)
        elif verb.tense == "past" and rule.when == "state":
            if not self._is_earlier_spell(claim, rule.learn, text):
                self._fact(claim, rule.learn, text, confidence, topic, past=True)
        else:
            if self._is_vaguer_than_known(claim, rule.learn, text):
                confidence = min(confidence, _WORTH_REVIEW)
            dated = rule.when == "event" or verb.began or "since" in claim.sentence.low
            since = claim.date(self._words) if dated else None
            self._fact(claim, rule.learn, text, confidence, topic, since=since)

    def _is_earlier_spell(self, claim: Claim, predicate: str, text: str) -> bool:
        """ "I lived in Ghent as a child" does not say that today's life there is over."""
        current = map(entity_key, self._ledger.values(claim.person.name, predicate))
        return entity_key(text) in current and bool(_LONG_AGO.search(claim.sentence.text_from(0)))

    def _is_vaguer_than_known(self, claim: Claim, predicate: str, text: str) -> bool:
        """ "a startup" may well be the firm that is already stored by name."""
        if not text.startswith(("a ", "an ")) or not self._schema.predicate(predicate).one_valued:
            return False
        return any(map(has_name, self._ledger.values(claim.person.name, predicate)))

    def _ended(self, claim: Claim, predicate: str, text: str, confidence: float) -> None:
        """It held once. If memory never had it, it enters as history."""
        if not self._end(claim, predicate, text, confidence, overrides_turn=False):
            self._fact(claim, predicate, text, confidence, past=True)

    def _contrast(self, claim: Claim, rule: Rule, at: int) -> None:
        """ "allergic to cashews, not peanuts" also takes one back."""
        low = claim.sentence.low
        for index in range(at + 1, min(len(low) - 2, at + 6)):
            if low[index : index + 2] in _CONTRASTS:
                for text in self._objects.things(claim.sentence, index + 2):
                    self._end(claim, rule.learn, text, rule.confidence)

    def _correct(self, claim: Claim, text: str, confidence: float) -> None:
        """ "Sorry, I meant Porto" mends the name in the fact just stated."""
        last = self._last_fact
        if last and self._turns_since_fact <= 1 and last.object[0].isupper():
            if "not" in claim.sentence.low and last.object not in claim.quote():
                # "It's Rust, not Go" mends something else.
                return
            claim = claim.about(Person(last.subject))
            self._end(claim, last.predicate, last.object, confidence)
            self._fact(claim, last.predicate, text, confidence, last.topic)

    def _relative(self, claim: Claim, rule: Rule, at: int) -> bool:
        """ "I have a dog called Rex", or "she is called Mia" when the rule learns a name."""
        sentence, verb = claim.sentence, claim.verb
        if rule.learn == "name":
            return not verb.denied and self.christen(claim, self._objects.given(sentence, at))
        found = self._cast.relative(claim.person, sentence, at)
        if not found:
            return False
        person, end = found
        if verb.in_progress or not (person.named or self._objects.closes(sentence, end)):
            return False
        if verb.denied:
            self._end(claim, person.relation, person.name if person.named else "", rule.confidence)
        elif rule.when == "event" or verb.tense in ("present", "perfect"):
            self.link(claim.about(person))
        elif person.named:
            self.link(claim.about(person), past=True)
        return True

    def _episode(self, claim: Claim, rule: Rule) -> bool:
        if self._silent or claim.sure <= HEDGED:
            return False
        episode = episode_of(claim, rule, self._words, self._themes)
        if episode:
            self._ledger.add_episode(episode)
        return episode is not None

    def _fact(
        self,
        claim: Claim,
        predicate: str,
        text: str,
        confidence: float,
        topic: str = "",
        *,
        past: bool = False,
        since: datetime | None = None,
    ) -> None:
        if claim.person.owner:
            self.link(claim)
        self._propose(claim, predicate, text, confidence, topic, past=past, since=since)

    def _propose(
        self,
        claim: Claim,
        predicate: str,
        text: str,
        confidence: float,
        topic: str = "",
        *,
        past: bool = False,
        since: datetime | None = None,
    ) -> None:
        confidence = round(confidence * claim.sure, 2)
        if confidence < _WORTH_REVIEW:
            return
        self._turns_since_fact = 0
        self._last_fact = ProposedFact(
            subject=claim.person.name,
            predicate=predicate,
            object=text,
            confidence=confidence,
            message_id=claim.turn.id,
            quote=claim.quote(),
            topic=topic or self._schema.topic_of(predicate, text),
            valid_from=since,
            past=past,
        )
        if not self._silent:
            self._ledger.add(self._last_fact)

    def _end(
        self,
        claim: Claim,
        predicate: str,
        text: str,
        confidence: float,
        *,
        overrides_turn: bool = True,
    ) -> bool:
        confidence = round(confidence * claim.sure, 2)
        if self._silent or confidence < _WORTH_REVIEW:
            return True
        retraction = Retraction(
            claim.person.name, predicate, text, confidence, claim.turn.id, claim.quote()
        )
        return self._ledger.end(retraction, overrides_turn=overrides_turn)
