"""The stretch of a long text that best matches a query, cut between words and within a budget."""

import re
from collections import Counter

from memshard.shard.recall.folding import fold
from memshard.shard.recall.lexicon import Lexicon, Query, Word

_CHARS_PER_TOKEN = 3.6
_HITS_PER_WORD = 32
_SOUGHT_WORDS = 32
_SENTENCE_START = re.compile(r"[.!?]\s+|[\n。！？]\s*")


def best_passage(lexicon: Lexicon, text: str, query: Query, max_tokens: int) -> str:
    """Always a substring of `text`, and all of it if that fits."""
    if len(text) <= 4 * max_tokens and lexicon.count_tokens(text) <= max_tokens:
        return text
    hits = _hits(text, query.sought[:_SOUGHT_WORDS])
    width = min(int(max_tokens * _CHARS_PER_TOKEN), len(text) - 1)
    while width > 0:
        passage = _cut(text, *_densest(hits, width), width)
        tokens = lexicon.count_tokens(passage)
        if tokens <= max_tokens:
            return passage
        width = int(min(width, len(passage)) * 0.95 * max_tokens / tokens)
    return ""


def _hits(text: str, words: list[Word]) -> list[tuple[int, int, int, float]]:
    """Start, end, word number and worth of each place where a word begins, in order.

    Substring search is many times quicker than analysing the text, and close enough to choose by.
    """
    # Folding that kept no offsets would be no use here, so each character stays one character.
    if text.isascii():
        folded = text.lower()
    else:
        folded = text.translate({ord(each): (fold(each) or " ")[0] for each in set(text)})
    hits = []
    for number, word in enumerate(words):
        # A stem may end in a letter that its words lack: "studi" for "study", "bake" for "baking".
        is_open_ended = len(word.stem) > 3 and word.stem.endswith(("i", "e"))
        needle = word.stem[:-1] if is_open_ended else word.stem
        starts = _word_starts(folded, needle) or _word_starts(folded, word.text or needle)
        hits += [(at, at + len(needle), number, 1 + 1 / len(starts)) for at in starts]
    return sorted(hits)


def _word_starts(folded: str, needle: str) -> list[int]:
    starts: list[int] = []
    at = -1
    for _ in range(8 * _HITS_PER_WORD):
        at = folded.find(needle, at + 1)
        if at < 0 or len(starts) == _HITS_PER_WORD:
            break
        if not at or not needle.isascii() or not "a" <= folded[at - 1] <= "z":
            starts.append(at)
    return starts


def _densest(hits: list[tuple[int, int, int, float]], width: int) -> tuple[int, int]:
    """The shortest span, of at most `width` characters, whose distinct words are worth most."""
    span, best = (0, 0), (0.0, 0)
    inside: Counter[int] = Counter()
    worth, first = 0.0, 0
    for last, (_, end, word, value) in enumerate(hits):
        worth += 0 if inside[word] else value
        inside[word] += 1
        while first < last and (end - hits[first][0] > width or inside[hits[first][2]] > 1):
            _, _, dropped, value = hits[first]
            inside[dropped] -= 1
            worth -= 0 if inside[dropped] else value
            first += 1
        start = hits[first][0]
        if (rank := (round(worth, 6), start - end)) > best:
            span, best = (start, end), rank
    return span


def _cut(text: str, first: int, last: int, width: int) -> str:
    """About `width` characters around the span, from the start of a sentence if one is near."""
    slack = max(0, width - (last - first))
    start = max(0, min(first - slack // 2, len(text) - width))
    if start:
        if sentence := _SENTENCE_START.search(text, start, first):
            start = sentence.end()
        else:
            start = text.find(" ", start, first) + 1 or start
    end = start + width
    if end < len(text) and (space := text.rfind(" ", max(last, end - 40, start + 1), end)) > 0:
        end = space
    return text[start:end].strip()
