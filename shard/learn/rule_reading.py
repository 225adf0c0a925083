"""Finds the clauses of a sentence, with their subjects, and the rules that each one sets off."""

import re
from collections.abc import Iterator
from dataclasses import replace
from string import ascii_lowercase

from memshard.shard.learn.proposals import Turn
from memshard.shard.learn.rule_book import Pattern, RuleBook
from memshard.shard.learn.rule_claims import Claim
from memshard.shard.learn.rule_grammar import HEDGED, Sentence, Verb, parse, stance, verb_at
from memshard.shard.learn.rule_objects import ObjectReader
from memshard.shard.learn.rule_people import Cast, Person
from memshard.shard.learn.rule_recorder import Recorder
from memshard.shard.learn.rule_referents import Referents

_ANCHORS = frozenset({"i", "we", "my", "our", "he", "she", "his", "her"})
_LINKS = frozenset({"and", "but", ",", "&"})
# Past one of these, an "and" may join something other than the subject's own verbs.
_EMBEDDING = _ANCHORS - {"my", "our", "his", "her"} | {"you", "they", "who", "that", "which", ";"}
_IS_AFTER_APOSTROPHE = frozenset({"a", "an", "allergic", "been", "got", "not", "in", "into"})
_SHARED_VERBS = frozenset({"be", "have", "speak", "play", "take"})
_NO_VERB = Verb("", 0)
_WITHOUT_SUBJECT = 0.9
_LONGEST_COORDINATION = 8
_TAKEN_BACK = re.compile(r"\s{0,3}(?:haha,? |lol,? |no,? )?(?:just kidding|jk\b|only joking)", re.I)
# Leaves the runs of a to z, in a fifth of the time that a regular expression takes.
_WORDS = bytes(code if chr(code) in ascii_lowercase else ord(" ") for code in range(256))


class Reader:
    """Reads the turns of one batch, in order."""

    def __init__(
        self,
        book: RuleBook,
        objects: ObjectReader,
        cast: Cast,
        referents: Referents,
        recorder: Recorder,
    ) -> None:
        self._book = book
        self._objects = objects
        self._cast = cast
        self._referents = referents
        self._recorder = recorder
        self._me = Person("")

    def begin(self, turn: Turn, before: Turn | None, *, silent: bool) -> None:
        """A silent turn proposes nothing; it only tells what later pronouns refer to."""
        self._turn = turn
        if turn.speaker != self._me.name:
            self._me = Person(turn.speaker)
            self._cast.forget_recent()
        self._referents.begin(before)
        self._recorder.begin(silent=silent)

    def read(self, text: str, start: int, end: int) -> None:
        book, cast = self._book, self._cast
        cast.next_sentence()
        self._referents.sentences += 1
        words = (
            text[start:end].lower().encode("ascii", "replace").translate(_WORDS).decode().split()
        )
        if not words or (
            _ANCHORS.isdisjoint(words)
            and book.triggers.isdisjoint(words)
            and cast.by_name.keys().isdisjoint(words)
            and not self._may_lack_subject(words)
        ):
            return
        sentence = parse(text, start, end, book)
        low = sentence.low
        if _TAKEN_BACK.match(text, end):
            return
        if self._may_lack_subject(low):
            self._without_subject(sentence)
        resume = 0
        names = cast.by_name
        for index, word in enumerate(low):
            if (
                word in _ANCHORS or (names and word.removesuffix("'s") in names)
            ) and index >= resume:
                resume = self._subject(sentence, index)
        if not book.phrases.keys().isdisjoint(low):
            self._phrases(sentence)

    def _may_lack_subject(self, words: list[str]) -> bool:
        """ "Just moved to Porto." An infinitive there would be a command."""
        word = words[len(words) > 1 and words[0] in self._book.words.adverbs]
        return word == "been" or self._book.forms.get(word, ("", "base"))[1] == "past"

    def _without_subject(self, sentence: Sentence) -> None:
        if stance(sentence, 0, self._book.words):
            self._predicates(sentence, 0, 0, self._me, _WITHOUT_SUBJECT)

    def _subject(self, sentence: Sentence, index: int) -> int:
        """Reads the clause whose subject may start here. Returns where the subject ends."""
        word, cast = sentence.low[index], self._cast
        person, end, sure = self._me, index + 1, 1.0
        if word in ("he", "she", "his", "her"):
            if not (referred := cast.pronoun(word)):
                return end
            person, sure = referred
            cast.mention(person)
        elif word not in _ANCHORS:
            person = cast.by_name[word.removesuffix("'s")]
            end = max(end, self._objects.name_end(sentence, index))
            written = " ".join(sentence.tokens[index:end]).removesuffix("'s")
            if not person.name.startswith(written):
                return end
            cast.mention(person)
        sure *= stance(sentence, index, self._book.words)
        if not sure:
            return end
        owning = word in ("my", "our", "his", "her")
        if owning or word.endswith("'s"):
            if found := cast.relative(person, sentence, end):
                person, end = found
                self._introduce(self._claim(sentence, index, person, sure), end)
            elif owning and (person is self._me or sentence.word(end) != "name"):
                return end
        if sentence.low[end : end + 2] == ["name", "is"]:
            name = self._objects.name(sentence, end + 2)
            self._recorder.christen(self._claim(sentence, index, person, sure), name)
        elif sentence.word(end - 1).endswith("'s") and sentence.word(end) in _IS_AFTER_APOSTROPHE:
            sentence.low.insert(end, "is")
            sentence.tokens.insert(end, "is")
        if person is self._me or self._can_be_subject(sentence, index):
            end += person is not self._me and sentence.word(end) == "who"
            self._predicates(sentence, index, end, person, sure)
        return end

    def _claim(
        self, sentence: Sentence, subject: int, person: Person, sure: float, verb: Verb = _NO_VERB
    ) -> Claim:
        return Claim(self._turn, sentence, subject, person, sure, verb, sentence.start)

    def _introduce(self, claim: Claim, end: int) -> None:
        """ "my sister Mia" and "Mia is my sister" are facts wherever they stand."""
        sentence, before = claim.sentence, claim.subject - 2
        if claim.person.named:
            self._recorder.link(claim)
        elif sentence.word(before + 1) == "is" and self._objects.closes(sentence, end):
            name = self._objects.before(sentence, before + 1)
            figurative = sentence.low[end - 1] in self._book.words.numerous and before < 1
            if (
                name.istitle()
                and not (figurative or sentence.asks)
                and not sentence.low[end - 1].endswith("'s")
            ):
                self._recorder.christen(claim, name)

    def _can_be_subject(self, sentence: Sentence, index: int) -> bool:
        """Not in "a friend of my sister lives in Oslo"."""
        before = sentence.word(index - 1)
        return before not in self._book.words.prepositions and before != "for"

    def _predicates(
        self, sentence: Sentence, subject: int, index: int, person: Person, sure: float
    ) -> None:
        """Reads "live in Oslo and work at Telia" after its subject."""
        verb = verb_at(sentence, index, self._book)
        if verb and sentence.low[max(0, subject - 3) : subject] == ["used", "to", "think"]:
            verb.tense, sure = "used to", 1.0
        for _ in range(_LONGEST_COORDINATION):
            matched = None
            if verb:
                claim = self._claim(
                    sentence, subject, person, sure * (HEDGED if verb.hedged else 1), verb
                )
                matched = self._clause(claim, verb)
                index = verb.rest
            if _LINKS.isdisjoint(sentence.low[index:]):
                return
            following = self._next_verb(sentence, index, verb, matched)
            if following is None:
                return
            verb = following

    def _next_verb(
        self, sentence: Sentence, start: int, first: Verb | None, matched: Pattern | None
    ) -> Verb | None:
        low, words = sentence.low, self._book.words
        embedded = first is None or first.lemma in ("would", "cannot")
        for index in range(start, len(low) - 1):
            word = low[index]
            if word in _EMBEDDING or word in words.unreal or word in words.reporting:
                return None
            if word in words.auxiliaries and index > start:
                return None
            if word == "to" and sentence.tokens[index + 1].islower():
                embedded |= low[index + 1] not in ("a", "an", "the", "my")
            if word not in _LINKS or low[index + 1] in _LINKS or (word == "," and not matched):
                continue
            if low[index : index + 2] == [",", "like"]:
                return None
            verb = verb_at(sentence, index + 1, self._book)
            if verb and verb.bare and first and verb.rest == index + 2:
                if first.tense == "used to":
                    return replace(verb, tense="used to")
                doubtful = first.tense == "past" or first.denied or first.lemma == verb.lemma
                if embedded or (doubtful and not matched):
                    continue
            if verb and (first or not verb.bare):
                return verb
            if first and matched and matched.reader != "thing" and first.lemma in _SHARED_VERBS:
                # "I am 34, vegan and allergic to nuts"
                return replace(first, rest=index + 1, denied=first.denied and word != "but")
        return None

    def _clause(self, claim: Claim, verb: Verb) -> Pattern | None:
        sentence = claim.sentence
        text = sentence.text_from(verb.rest)
        matched = None
        self._referents.clauses += 1
        for pattern, match in self._matches(verb, text):
            who = pattern.rule.who
            mine = claim.person is self._me
            if who == "other" if mine else who == "speaker":
                continue
            if sentence.low[claim.subject] == "we" and who != "shared":
                continue
            if matched and _same_outcome(matched, pattern):
                continue
            if self._recorder.record(claim, pattern, match, verb.rest):
                matched = pattern
        return matched

    def _matches(self, verb: Verb, text: str) -> Iterator[tuple[Pattern, re.Match[str]]]:
        by_initial = self._book.clauses.get(verb.lemma)
        for pattern in by_initial.get(text[1:2], by_initial[""]) if by_initial else ():
            match = pattern.regex.match(text)
            if not match or (pattern.negative and not verb.denied):
                continue
            if not (pattern.unless and pattern.unless.search(text)):
                yield pattern, match

    def _phrases(self, sentence: Sentence) -> None:
        text = sentence.text_from(0)
        patterns = self._book.phrases
        for word in dict.fromkeys(word for word in sentence.low if word in patterns):
            for pattern in patterns[word]:
                for match in pattern.regex.finditer(text):
                    index = text.count(" ", 0, match.start())
                    sure = stance(sentence, index, self._book.words)
                    if sure and not (pattern.unless and pattern.unless.search(text)):
                        claim = self._claim(sentence, index, self._me, sure)
                        self._recorder.record(claim, pattern, match, 0)


def _same_outcome(one: Pattern, other: Pattern) -> bool:
    """Of two rules for one predicate or one kind of episode, the earlier wins."""
    if one.rule.episode or other.rule.episode:
        return bool(one.rule.episode and other.rule.episode)
    return one.rule.learn == other.rule.learn and one.rule.ends == other.rule.ends
