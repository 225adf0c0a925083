"""Just enough English grammar to tell what a sentence asserts from what it only mentions."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from memshard.shard.learn.rule_book import RuleBook, Words

LONGEST_SENTENCE = 500
"""Longer runs are read in pieces, which keeps the cost of a turn linear in its length."""

_JOINER = "\u00a0"
"""Stands for a space inside a quotation, which is one token and so never read as the speaker's."""

HEDGED = 0.7
"""What "I think" or "probably" leaves of a rule's confidence: enough to need review."""

Tense = Literal["present", "perfect", "past", "used to"]

# Closing punctuation, a line break or a code fence. `re` skips ahead only to one leading set.
_SENTENCE_END = re.compile(
    r"[.!?…\n`](?:(?<![\n`])[.!?…]*[\"”')*]*(?=\s|$)|(?<=\n)|(?<=`)``)",
)
_CLOSING_QUOTE = re.compile('["”]')
_LONGEST_QUOTATION = 4000
_ABBREVIATION = re.compile(r"\b(?:[A-HJ-Z]|Mrs?|Ms|Dr|St|Mt|Jr|Prof|[Aa]pt|Ste|vs|e\.g|i\.e)$")
_HANDED_OVER = re.compile(
    r"\b(?:(?:proofread|translate|rewrite|rephrase|paraphrase|summari[sz]e|edit|continue"
    r"|re(?:ply|spond) to) (?:this|these|the following)"
    r"|(?:got|received|here(?: is|['’]s)) (?:this|an?|the) (?:\w{1,20} )?"
    r"(?:e-?mail|letter|message|text|review|post|story|essay|poem))\b[^.:\n]{0,60}[:\n]",
    re.IGNORECASE,
)
_TOKEN = re.compile(
    # The first choice is only a short cut, for the plain word that most tokens are.
    r"[A-Za-z]++(?=[ ,!?])|(?:[A-Z]\.){2,}|(?:Mrs?|Ms|Dr|St|Mt|Jr|Prof|[Aa]pt|Ste|[A-HJ-Z])\.(?= )"
    r"|[$€£]?\w+(?:(?:[-'./&@]|(?<=\d)[,:](?=\d))\w+)*(?:\+\+|[#%]|(?<=s)'(?= ))?"
    r"|[\"“][^\"“”]+(?:[\"”]|$)|`[^`]+`|\*\w[^*]{0,80}\*|['‘]\w(?:[^']|'(?=\w)){0,80}'|[^\s*]"
)
_QUOTES = "\"“”`*'‘"
_BE = frozenset({"am", "is", "are", "was", "were"})
_ONSET_TO = frozenset(
    {"come", "came", "grown", "grew", "growing", "started", "starting", "begun", "began"}
    | {"beginning", "tend", "tends", "happen", "happens"}
)
_ONSET_ING = frozenset({"started", "begun", "began"})
_CEASING = frozenset({"stopped", "quit"})
CLAUSE_BREAKS = frozenset({",", ";", ":", "-", "–", "—", "(", ")", "but", "so", "because"})
_FICTIONS = frozenset({"story", "scenario", "dream", "game", "novel", "poem", "scene", "script"})
_COMPOSING = frozenset({"write", "draft", "compose"})
_LASTING = frozenset({"since", "for", "life"})
_GIVEN = frozenset({"since", "as", "because", "given", "considering"})
_ASKING = frozenset({"what", "which", "where", "who", "why", "when", "how"})


@dataclass(slots=True)
class Sentence:
    start: int
    end: int
    tokens: list[str]
    low: list[str]
    asks: bool
    capitalised: bool

    def text_from(self, index: int) -> str:
        """What patterns are matched against."""
        return " " + " ".join(self.low[index:]) if index < len(self.low) else ""

    def word(self, index: int) -> str:
        return self.low[index] if 0 <= index < len(self.low) else ""

    def clause_around(self, index: int) -> list[str]:
        return self.clause_from(self.clause_start(index))

    def clause_start(self, index: int) -> int:
        index = min(index, len(self.low))
        while index and self.low[index - 1] not in CLAUSE_BREAKS:
            index -= 1
        return index

    def clause_from(self, start: int) -> list[str]:
        end = start
        while end < len(self.low) and self.low[end] not in CLAUSE_BREAKS:
            end += 1
        return self.low[start:end]


@dataclass(slots=True)
class Verb:
    lemma: str
    rest: int
    """Where its complement starts."""
    tense: Tense = "present"
    denied: bool = False
    hedged: bool = False
    in_progress: bool = False
    """ "I am playing", which tells of no habit, unlike "I have been playing"."""
    began: bool = False
    ceased: bool = False
    bare: bool = False
    """An infinitive, which after "and" may hang on an earlier verb."""


def own_words(text: str) -> str:
    """What follows "Translate this:" or "I got this email:" is somebody else's "I"."""
    found = (":" in text or "\n" in text) and _HANDED_OVER.search(text, 0, _LONGEST_QUOTATION)
    return text[: found.end()] if found else text


def spans(text: str) -> Iterator[tuple[int, int]]:
    """Where the sentences are. Code blocks, long quotations and lines after ">" are passed over."""
    start = position = 0
    while start < len(text):
        limit = start + LONGEST_SENTENCE
        found = _SENTENCE_END.search(text, position, limit)
        if found is None:
            end = len(text) if len(text) <= limit else _soft_break(text, start, limit)
        elif found[0] == "." and _ABBREVIATION.search(text, max(0, found.end() - 6), found.start()):
            position = found.end()
            continue
        else:
            end = found.start() if found[0] == "```" else found.end()
        sentence = text[start:end]
        if ">" in sentence and sentence.lstrip().startswith(">"):
            end = _after(text, "\n", start + 1)
            yield end, end
        else:
            yield start, end
            if found and found[0] == "```":
                end = _after(text, "```", found.end())
            elif ('"' in sentence or "“" in sentence) and _is_left_open(sentence):
                closed = _CLOSING_QUOTE.search(text, end, end + _LONGEST_QUOTATION)
                end = closed.end() if closed else end
        start = position = end


def _is_left_open(sentence: str) -> bool:
    if sentence.count('"') % 2:
        return f" {sentence}"[sentence.rindex('"')] in " (:"
    return sentence.rfind("“") > sentence.rfind("”")


def _after(text: str, mark: str, start: int) -> int:
    found = text.find(mark, start)
    return len(text) if found < 0 else found + len(mark)


def _soft_break(text: str, start: int, limit: int) -> int:
    for mark in (" and ", ", ", " "):
        if (found := text.rfind(mark, start + LONGEST_SENTENCE // 2, limit)) > 0:
            return found
    return limit


def parse(text: str, start: int, end: int, book: RuleBook) -> Sentence:
    """Tokens, with contractions written out."""
    source = text[start:end].replace("’", "'").replace(" any more", " anymore")
    tokens: list[str] = _TOKEN.findall(source)
    low = " ".join(tokens).lower().split()
    if len(low) != len(tokens):
        tokens = [_JOINER.join(token.split()) for token in tokens]
        low = [token.lower() for token in tokens]
    if not book.spellings.keys().isdisjoint(low):
        for index in range(len(low) - 1, -1, -1):
            if (full := book.spellings.get(low[index])) and not tokens[index][1:].isupper():
                tokens[index : index + 1] = low[index : index + 1] = full
    return Sentence(start, end, tokens, low, "?" in source[-4:], source.lstrip()[:1].isupper())


def is_quotation(token: str) -> bool:
    return len(token) > 2 and token[0] in _QUOTES


def unquoted(token: str) -> str:
    if not is_quotation(token):
        return token
    return token.strip(_QUOTES).replace(_JOINER, " ").rstrip(".,!")


def stance(sentence: Sentence, subject: int, words: Words) -> float:
    """How far the speaker stands behind the clause that starts here: 0 not at all, 1 fully."""
    low = sentence.low
    start = sentence.clause_start(subject)
    lead = low[start:subject]
    if sentence.asks and _is_asked(sentence, subject, lead, words):
        return 0
    if not subject:
        return 1
    if not words.framing.isdisjoint(low[: min(subject, 4)]):
        return 0
    if low[0] == "in" and not _FICTIONS.isdisjoint(low[2:4]):
        return 0
    if low[0] == "if" and low[1] in ("i", "we") and "honest" not in low[:subject]:
        return 0
    if len(lead) < 2 and sentence.word(start - 1) in (",", ":"):
        # Reported speech without quotation marks: "She said: I am vegan".
        lead = [word for word in low[max(0, start - 3) : start] if word in words.reporting] + lead
    if not lead:
        return 1
    if lead[-1] in ("where", "which") and not _FICTIONS.isdisjoint(lead):
        return 0
    if lead[0] in _COMPOSING and lead[-1] not in _GIVEN:
        return 0
    if lead[-1] in words.auxiliaries and (len(lead) == 1 or lead[-2] in _ASKING):
        return 0
    if not words.unreal.isdisjoint(lead) or lead[-3:] == ["going", "to", "say"]:
        return 0
    trusted = lead[0] == "i" or lead[:2] == ["as", "i"] or "doctor" in lead
    if not words.reporting.isdisjoint(lead) and not trusted:
        return 0
    if (
        not {"not", "never"}.isdisjoint(lead[-4:])
        and "and" not in lead[-2:]
        and lead[-1] not in _GIVEN
    ):
        return 0
    hedges = words.hedges.intersection(lead[-3:]) - {"may"}
    return HEDGED if hedges else 1


def _is_asked(sentence: Sentence, subject: int, lead: list[str], words: Words) -> bool:
    """ "I am vegan, what can I cook?" and "What can I cook as I am vegan?" both assert it."""
    if not _GIVEN.isdisjoint(lead[-2:]) or sentence.word(subject - 1) == "because":
        return False
    if lead and (lead[0] in _ASKING or lead[0] in words.auxiliaries):
        return True
    later = sentence.low[subject + 1 :]
    if later[-2:] == ["right", "?"]:
        return True
    return CLAUSE_BREAKS.isdisjoint(later) and _ASKING.isdisjoint(later) and "and" not in later


def verb_at(sentence: Sentence, index: int, book: RuleBook) -> Verb | None:
    """Reads auxiliaries, adverbs and negation up to the main verb. None if no rule has it."""
    words, forms, word_at = book.words, book.forms, sentence.word
    verb = Verb("", index)
    helper = ""
    always = False
    while word := word_at(index):
        following = word_at(index + 1)
        step = 1
        if word in words.adverbs and following != "about":
            if verb.denied and word in ("just", "only", "always", "more"):
                return None
            always |= word == "always"
        elif word in words.hedges:
            verb.hedged = True
        elif word in ("not", "never"):
            verb.denied = True
        elif word == "no" and following == "longer":
            verb.denied = verb.ceased = True
            step = 2
        elif (following == "of" and word in ("kind", "sort")) or (
            word == "a" and following in ("bit", "little", "lot") and word_at(index + 2) != "of"
        ):
            step = 2
        elif word in ("previously", "formerly"):
            verb.tense = "used to"
        elif word == "used" and following == "to" and not helper:
            verb.tense, step = "used to", 2
        elif word == "could" and following == "not":
            return Verb("cannot", index + 2, "past")
        elif word == "be" and verb.hedged and not helper:
            helper = "be"
        elif word in _BE and not helper:
            helper = "be"
            verb.tense = (
                "past" if word in ("was", "were") and verb.tense == "present" else verb.tense
            )
        elif word in ("been", "become", "became") or (word == "be" and verb.tense == "used to"):
            helper, always = "be", True
            verb.tense = "perfect" if verb.tense == "present" else verb.tense
        elif word in ("have", "has", "had") and not helper:
            helper = "have"
            verb.tense = "past" if word == "had" else verb.tense
        elif word in ("do", "does", "did") and not helper and _helps(following, book):
            verb.tense = "past" if word == "did" else verb.tense
        elif word == "got" and helper and following in ("a", "an", "two", "three"):
            helper = "have"
        elif following == "to" and word in _ONSET_TO and _helps(word_at(index + 2), book):
            helper, verb.tense, verb.began, step = "", "present", True, 2
        elif following == "myself" and word in ("find", "found", "finding"):
            helper, verb.tense, always, step = "be", "perfect", True, 2
        elif word in _ONSET_ING and _is_gerund(sentence, index + 1, book):
            helper, verb.tense, verb.began = "be", "perfect", True
        elif word in _CEASING and _is_gerund(sentence, index + 1, book):
            helper, verb.tense, verb.denied, verb.ceased = "be", "perfect", True, True
        else:
            break
        index += step
    lemma, form = forms.get(word, ("", "base"))
    if helper == "be" and form != "ing":
        verb.lemma, verb.rest = "be", index
    elif helper == "have" and form != "past" and word != "come":
        verb.lemma, verb.rest = "have", index
    elif not lemma or (form == "ing" and helper != "be"):
        return None
    else:
        verb.lemma, verb.rest, verb.bare = lemma, index + 1, form == "base" and not helper
        if form == "ing":
            verb.in_progress = verb.tense == "present"
            verb.tense = "present" if verb.tense == "perfect" else verb.tense
        elif form == "past" and verb.tense == "present":
            lasting = always or not _LASTING.isdisjoint(sentence.clause_around(index))
            verb.tense = "perfect" if helper else "past"
            verb.began = verb.began or (lasting and bool(helper))
    return verb


def _helps(word: str, book: RuleBook) -> bool:
    form = book.forms.get(word)
    return word in ("not", "have") or word in book.words.adverbs or bool(form and form[1] != "ing")


def _is_gerund(sentence: Sentence, index: int, book: RuleBook) -> bool:
    while sentence.word(index) in book.words.adverbs:
        index += 1
    word = sentence.word(index)
    return word.endswith("ing") and word in book.forms
