"""Reads a fact's object out of a sentence. What would mean nothing out of context is refused."""

from collections.abc import Sequence
from typing import Literal

from memshard.shard.learn.rule_book import Words
from memshard.shard.learn.rule_grammar import Sentence, is_quotation, unquoted

LONGEST_OBJECT_WORDS = 10
_LONGEST_GOAL_WORDS = 14
_LONGEST_LIST = 12
_ARTICLES = frozenset({"a", "an", "the"})
_RELATIVES = frozenset({"that", "who", "where"})
_SUBJECTS = frozenset({"i", "we", "he", "she", "they", "it", "you", "there"})
_DEMONSTRATIVES = frozenset({"this", "that", "these", "those", "last", "next", "every", "all"})
_INSIDE_GOALS = frozenset({"for", "before", "more", "back", "twice", "once", "next", "every"})
_Reach = Literal["noun", "phrase", "goal"]
"""A noun stops at a preposition, a phrase at a time, a goal only with its clause."""
_IDLE_TIMES = frozenset({"all", "general", "free", "spare", "moment", "times", "first", "least"})
_LEFT_HANGING = frozenset({"about", "of", "that", "this", "these", "those"})
_UNITS = frozenset({"apartment", "apt", "apt.", "building", "flat", "floor", "suite", "unit", "#"})
_COURTESIES = frozenset({"thanks", "thank", "thx", "cheers", "regards", "please", "ok", "okay"})
_JOINING = frozenset({"and", "or", "&", "nor"})


class ObjectReader:
    def __init__(self, words: Words, verbs: frozenset[str]) -> None:
        """`verbs` are the finite forms that would start another clause after "and"."""
        self._words = words
        self._verbs = verbs | words.auxiliaries
        self._not_given = words.language | words.peoples
        self._closing = words.stops | words.conjunctions | _SUBJECTS | words.auxiliaries

    def name_end(self, sentence: Sentence, start: int) -> int:
        """Where the proper name that begins at `start` ends; `start` if there is none."""
        tokens, low, words = sentence.tokens, sentence.low, self._words
        if start < len(tokens) and is_quotation(tokens[start]):
            return start + 1
        end = index = start
        while index < len(tokens) and index - start < LONGEST_OBJECT_WORDS:
            if low[index] == "i" or (index == start and low[index] in words.not_names):
                break
            if _is_capitalised(tokens[index]) and low[index] not in words.times:
                end = index + 1
            elif index == end > start and tokens[index].isdigit():
                if sentence.word(index + 1) not in words.times:
                    end = index + 1
            elif index == start or low[index] not in words.name_links:
                break
            index += 1
        return end

    def name(self, sentence: Sentence, start: int) -> str:
        """A proper name. A writer who uses no capitals is taken at their word."""
        first = start + (sentence.word(start) == "the")
        end = self.name_end(sentence, first)
        if end == first:
            if first > start or not _is_uncased(sentence):
                return ""
            end = self._phrase_end(sentence, start, "noun")
            span = sentence.low[start:end]
            if not 0 < len(span) <= 3 or span[0] in _ARTICLES or self._is_vague(span):
                return ""
            if span[0].endswith("ing") or span[0][0].isdigit() or self._timed(span[-1]):
                return ""
            if not self._words.not_names.isdisjoint(span):
                return ""
        elif (first > start or sentence.low[end - 1][-2:] == "'s") and not self.closes(
            sentence, end
        ):
            # "the Acme account" and "Tom's house" name something else.
            return ""
        return phrase_text(sentence.tokens[start:end])

    def given(self, sentence: Sentence, start: int) -> str:
        """A name where an adjective could stand too: "I am Ana", but not "I am Czech"."""
        end = self.name_end(sentence, start)
        if end == start or not self.closes(sentence, end):
            return ""
        word = sentence.low[start]
        shouted = sentence.tokens[start].isupper() and len(word) > 2
        if shouted or word.endswith("'s") or word in self._not_given:
            return ""
        return phrase_text(sentence.tokens[start:end])

    def place(self, sentence: Sentence, start: int) -> str:
        while sentence.word(start) in ("downtown", "central", "rural", "sunny", "beautiful"):
            if _is_capitalised(sentence.tokens[start]):
                break
            start += 1
        if sentence.word(start) in ("a", "an"):
            # "a small flat in Leeds"
            for index in range(start + 2, min(start + 5, len(sentence.low))):
                if sentence.low[index] in ("in", "called") or sentence.low[index - 1] == "suburb":
                    return self.place(sentence, index + 1)
                if self.closes(sentence, index):
                    return ""
        name = self.name(sentence, start)
        return "" if name.lower() in self._words.not_places else name

    def address(self, sentence: Sentence, start: int) -> str:
        """The street, then each part that follows: a flat, a town, a postcode, a country."""
        end = self._address_part_end(sentence, start, any_case=True)
        any_case = not any(map(str.istitle, sentence.tokens[start:end]))
        while True:
            # "Ave., Boulder" and "Elm Street in Bristol"
            link = end + (sentence.word(end) == ".")
            if sentence.word(link) not in (",", "in"):
                break
            after = self._address_part_end(sentence, link + 1, any_case=any_case)
            if not self._is_address_part(sentence, link + 1, after):
                break
            end = after
        return phrase_text(sentence.tokens[start:end]).replace("# ", "#").replace(" .", ".")

    def _is_address_part(self, sentence: Sentence, start: int, end: int) -> bool:
        """Not the start of a clause: "Tom will sign", "send it soon"."""
        following = sentence.word(end)
        if start == end or self._timed(sentence.low[end - 1]):
            return False
        if following in _COURTESIES or not following[:1].isalnum():
            return True
        named = has_name(phrase_text(sentence.tokens[start:end]))
        return named and self.closes(sentence, end) and following not in self._words.auxiliaries

    def _address_part_end(self, sentence: Sentence, start: int, *, any_case: bool) -> int:
        end, words = start, self._words
        for index in range(start, len(sentence.low)):
            token, word = sentence.tokens[index], sentence.low[index]
            if word in _COURTESIES:
                break
            # Capitals tell the states OR and IN, and flat A, from the words.
            is_code = token.isupper() and word != "i"
            is_plain = not self.closes(sentence, index) and word not in words.not_names
            if is_code or word in _UNITS or (is_plain and (any_case or has_name(token))):
                end = index + 1
            elif index == start or word not in words.name_links:
                break
        return end

    def label(self, sentence: Sentence, start: int) -> str:
        """A short noun phrase, such as a job title."""
        end = self._phrase_end(sentence, start, "noun")
        span = sentence.low[start:end]
        if not 0 < len(span) <= 5 or self._is_vague(span) or span[0] in ("the", "my", "our", "to"):
            return ""
        return phrase_text(sentence.tokens[start:end])

    def action(self, sentence: Sentence, start: int) -> str:
        """A verb with what follows it, such as a goal."""
        end = self._phrase_end(sentence, start + 1, "goal")
        span = sentence.low[start:end]
        if not 1 < len(span) <= _LONGEST_GOAL_WORDS or span[0] in self._words.vague_verbs:
            return ""
        timeless = [
            w for w, after in zip(span, [*span[1:], ""], strict=True) if not self._timed(after)
        ]
        if not self._words.pointers.isdisjoint(timeless) or span[-1] in self._words.vague:
            return ""
        if span[-1] in self._words.prepositions:
            return ""
        return phrase_text(sentence.tokens[start:end])

    def before(self, sentence: Sentence, end: int) -> str:
        """The subject of "... is my favourite"."""
        start = sentence.clause_start(end)
        while start < end and (
            sentence.low[start] in self._words.adverbs
            or sentence.low[start] in self._words.conjunctions
        ):
            start += 1
        while end > start and sentence.low[end - 1] in self._words.adverbs:
            end -= 1
        if start == end or end - start > 5 or self._phrase_end(sentence, start) < end:
            return ""
        return self._thing(sentence, start, end)

    def things(self, sentence: Sentence, start: int) -> list[str]:
        """A noun phrase, or each of a list of them."""
        start = self._skip_wrapping(sentence, start)
        items = [(start, self._phrase_end(sentence, start))]
        listed = 1
        while len(items) < _LONGEST_LIST:
            index = items[-1][1]
            index += sentence.word(index) == ","
            joined = sentence.word(index) in _JOINING
            index += joined
            if index == items[-1][1] or not self._starts_item(sentence, index):
                break
            end = self._phrase_end(sentence, index)
            if not self._is_item(sentence, index, end):
                break
            items.append((index, end))
            if joined:
                # Without its "and", what follows a comma is more often a name or an aside.
                listed = len(items)
                if sentence.word(end) not in _JOINING or end - index > 2:
                    break
        if len(items) > 2 and sentence.word(items[-1][1]) in ("", ".", "etc"):
            # A bare list that runs to the end: "nuts, eggs, soy".
            listed = len(items) if all(end - at <= 2 for at, end in items) else listed
        items = items[:listed]
        if listed == 2 and self._is_one_thing(sentence, *items):
            items = [(start, items[1][1])]
        if sentence.word(items[0][1]) in self._words.auxiliaries:
            # "making sure people are safe": the object is a clause.
            return []
        found = [self._thing(sentence, *item) for item in items]
        return [thing for thing in found if thing] if found[0] else []

    def _skip_wrapping(self, sentence: Sentence, start: int) -> int:
        """ "the idea of sailing" is about sailing, and "the band Low" about Low."""
        low, word = sentence.low, sentence.word
        if low[start : start + 3] in (["the", "idea", "of"], ["the", "taste", "of"]):
            return start + 3
        if word(start) in ("both", "all", "also") and word(start + 1) != "of":
            return start + 1
        for index in (start + 1, start + 2):
            if word(start) == "the" and word(index) in self._words.works:
                named = self.name_end(sentence, index + 1) > index + 1
                if named and sentence.tokens[index].islower():
                    return index + 1
        return start

    def _phrase_end(self, sentence: Sentence, start: int, reach: _Reach = "phrase") -> int:
        low, words = sentence.low, self._words
        index = start
        relative = False
        while index < len(low):
            word, following = low[index], sentence.word(index + 1)
            if (named := self.name_end(sentence, index)) > index and (index or named > 1):
                index = named
                continue
            if word in (",", "and") and index > start and self._joins_adjectives(sentence, index):
                pass
            elif not word[0].isalnum() and len(word) == 1:
                break
            elif word in _RELATIVES and index > start and reach != "noun":
                if following in _SUBJECTS or relative:
                    break
                relative = True
            elif word in self._closing:
                inside = (
                    (index == start and word in words.adverbs)
                    or (relative and word not in words.conjunctions and word not in _SUBJECTS)
                    or (reach == "goal" and word in _INSIDE_GOALS)
                    or (word == "like" and self._gives_example(sentence, start, index))
                )
                if not inside:
                    break
            elif index > start and reach != "goal" and self._starts_time(sentence, index):
                break
            elif word in words.prepositions and index > start:
                if reach == "noun" and word != "of":
                    break
                purpose = word == "to" and not self._starts_noun(sentence, index + 1)
                if purpose and index > start + 1 and low[index - 1] != "how":
                    break
            index += 1
        while index > start + 1 and (
            low[index - 1] in words.adverbs or low[index - 1] in _ARTICLES
        ):
            index -= 1
        return index

    def _joins_adjectives(self, sentence: Sentence, index: int) -> bool:
        """As in "hot and dry places"."""
        after = index + 1 + (sentence.word(index + 1) in ("more", "less"))
        described = sentence.low[index - 1] in self._words.adjectives
        return (
            described and not self.closes(sentence, after) and not self.closes(sentence, after + 1)
        )

    def _gives_example(self, sentence: Sentence, start: int, index: int) -> bool:
        """ "bands like Low" is narrower than "bands"."""
        return (
            index > start and _is_plural(sentence.low[index - 1]) and index + 1 < len(sentence.low)
        )

    def _starts_noun(self, sentence: Sentence, index: int) -> bool:
        word = sentence.word(index)
        return word in _ARTICLES or word == "my" or self.name_end(sentence, index) > index

    def _timed(self, word: str) -> bool:
        return word in self._words.times

    def _starts_time(self, sentence: Sentence, index: int) -> bool:
        word, following = sentence.low[index], sentence.word(index + 1)
        if word in _DEMONSTRATIVES:
            return self._timed(sentence.word(index + 2) if following == "the" else following)
        if word in ("in", "at"):
            following = sentence.word(index + 2) if following in ("the", "my") else following
            return following in _IDLE_TIMES
        if word == "right":
            return following == "now"
        if word == "a":
            return following in ("lot", "bit", "ton", "few", "couple", "little", "while")
        return self._timed(following) and sentence.word(index + 2) == "ago"

    def closes(self, sentence: Sentence, index: int) -> bool:
        word = sentence.word(index)
        return not word[:1].isalnum() or word in self._closing or word in self._words.prepositions

    def _starts_item(self, sentence: Sentence, index: int) -> bool:
        word = sentence.word(index)
        if self.name_end(sentence, index) > index:
            return True
        words = self._words
        return not self.closes(sentence, index) and word not in words.adverbs and word != "my"

    def _is_item(self, sentence: Sentence, start: int, end: int) -> bool:
        span = sentence.low[start:end]
        if not 0 < len(span) <= 5 or sentence.word(end) in self._words.auxiliaries:
            return False
        if len(span) > 1 and (not self._verbs.isdisjoint(span[:1]) or span[0].endswith("ed")):
            return False
        if len(span) > 2 and span[1].endswith("s") and span[1] in self._verbs:
            return False
        return self._words.pointers.isdisjoint(span)

    def _is_one_thing(
        self, sentence: Sentence, first: tuple[int, int], second: tuple[int, int]
    ) -> bool:
        """ "fish and chips", "books on war and peace" and "visiting farms and markets" are."""
        left, right = sentence.low[slice(*first)], sentence.low[slice(*second)]
        if not left or second[0] - first[1] > 1:
            return False
        if f"{left[-1]} and {right[0]}" in self._words.pairs:
            return True
        if len(left) == 1 and len(right) > 1 and right[-1] in self._words.works:
            return not left[0].endswith(("s", "ing"))
        if right[0].endswith("ing") or len(left) == 1:
            return False
        is_name = self.name_end(sentence, first[0]) == first[1]
        governed = left[0].endswith("ing") or not self._words.prepositions.isdisjoint(left)
        return governed and not is_name

    def _thing(self, sentence: Sentence, start: int, end: int) -> str:
        tokens, span = sentence.tokens[start:end], sentence.low[start:end]
        if not 0 < len(span) <= LONGEST_OBJECT_WORDS:
            return ""
        if start and self.name_end(sentence, start) >= end:
            return phrase_text(tokens)
        if self._is_vague(span):
            return ""
        named = has_name(phrase_text(tokens[not start :]))
        if span[0] == "the":
            words = self._words
            if span[-1] in words.offers or not (named or span[-1] in words.definite):
                return ""
        if span[0] in ("my", "our") or span[-1] in self._words.adjectives:
            return ""
        following = sentence.word(end)
        cut_short = following in _SUBJECTS or following in ("myself", "not")
        cut_short |= following in ("more", "like") and sentence.word(end + 1) in _LEFT_HANGING
        if cut_short and not named:
            return ""
        return phrase_text(tokens)

    def _is_vague(self, span: Sequence[str]) -> bool:
        words = self._words
        head = span[span[0] in ("to", "a", "an", "the") and len(span) > 1]
        if head in words.vague_verbs or head in words.vague or span[-1] in words.vague:
            return True
        if span[-1] == head and head in words.light_verbs:
            return True
        if head in words.prepositions or span[-1] in _RELATIVES or span[-1] in ("of", "to", "with"):
            return True
        # "that" points at something, unless it opens a relative clause.
        return any(
            word in words.pointers
            and not (word in _RELATIVES and index and _is_plural(span[index - 1]))
            for index, word in enumerate(span)
        )


def has_name(text: str) -> bool:
    return text != text.lower() or any(character.isdigit() for character in text)


def _is_plural(word: str) -> bool:
    return word.endswith("s") or word in ("people", "music", "food")


def _is_capitalised(token: str) -> bool:
    return not token.islower() and token != token.lower() and token[0].isalnum()


def _is_uncased(sentence: Sentence) -> bool:
    return all(token == "I" or not _is_capitalised(token) for token in sentence.tokens[1:])


def phrase_text(tokens: Sequence[str]) -> str:
    """In the third person, as a fact is read."""
    return " ".join("their" if t in ("my", "our") else unquoted(t) for t in tokens).replace(
        " ,", ","
    )
