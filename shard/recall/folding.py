"""Text becomes the same words whatever its case, accents or width, and no input is syntax."""

import re

from memshard.shard.memory.normal_forms import normalize

# Scripts written without spaces (Thai, Lao, Myanmar, Khmer, kana, Han), and Hangul, whose
# particles cling to the word. Each character is a word, and each adjacent pair a phrase.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17d3\u3005\u3041-\u30fa\u30fc-\u30ff\u3400-\u4dbf"
    "\u4e00-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003ffff"
)
# Indic vowel signs are part of their word, though `\w` leaves them out.
_LETTER = rf"(?:[^\W_{_UNSPACED}]|[\u0900-\u0963\u0966-\u0dff])"
_SYMBOL = "[\u2600-\u27bf\u2b00-\u2bff\U0001f000-\U0001f3fa\U0001f400-\U0001faff]"
_TOKEN = re.compile(
    rf"([{_UNSPACED}]+)|({_LETTER}++(?:'(?:s|t|d|m|re|ve|ll)\b|[+#]{{1,2}}(?!\w))?|{_SYMBOL})"
)
# Accents of Latin, Greek and Cyrillic, Hebrew and Arabic vowel points, invisible joiners, and
# lone surrogates, which cannot be encoded.
_DROPPED = re.compile(
    "[\u00ad\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u200c\u200d\ud800-\udfff\ufe00-\ufe0f]"
)
_PLAIN = str.maketrans({"’": "'", "ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"})
_EDGE_PUNCTUATION = "\"'.,;:!?()[]{}*_`“”‘«»"


def fold(text: str) -> str:
    if text.isascii():
        return text.lower()
    bare = _DROPPED.sub("", normalize("NFKD", text).casefold())
    return normalize("NFC", bare).translate(_PLAIN)


def split_chunk(chunk: str) -> tuple[list[str], list[str]]:
    """The words of a run of text without spaces, and the phrases that they form.

    A phrase makes the exact spelling count: `wc-7710-041` beats a text with the same parts apart.
    """
    if (bare := chunk.strip(_EDGE_PUNCTUATION)).isalpha() and bare.isascii():
        return [bare.lower()], []
    folded = fold(chunk)
    words: list[str] = []
    phrases: list[str] = []
    for run, word in _TOKEN.findall(folded):
        if word:
            words.append(word.removesuffix("'s"))
        else:
            words.extend(run)
            phrases.extend(run[i : i + 2] for i in range(len(run) - 1))
    if not phrases and len(words) != 1 and folded:
        phrases.append(folded.strip(_EDGE_PUNCTUATION).removesuffix("'s") if words else folded)
    return words, phrases
