"""Each word is analysed once: stem, index key and static vector all come from one bounded cache.

The embedding table and tokenizer are read from wordllama's installed files. Its own loader can
fall back to the network, so it is never imported.
"""

import hashlib
import importlib.metadata
import math
import threading
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple, Self, TypeVar

import numpy as np
import Stemmer
from numpy.typing import NDArray
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from memshard.shard.recall import english
from memshard.shard.recall.compiled import FloatRows, Longs, Mask, compile_all
from memshard.shard.recall.folding import split_chunk

# The table was trained so that its leading columns work alone; 128 rank as well as all 256.
DIMENSIONS = 128
# Few enough for a two-digit Python int, and enough to put collisions out of reach.
KEY_BITS = 60
# Raise this with any change to folding, the word lists or what an index packs.
_LAYOUT = 8
_TABLE_FILE = "wordllama/weights/l2_supercat_256.safetensors"
_TOKENIZER_FILE = "wordllama/tokenizers/l2_supercat_tokenizer_config.json"

# Lets specific words weigh a little more in a sum than their length alone would.
_SPECIFICITY_POWER = 0.3

_CACHED_WORDS = 50_000
_FEWEST_CACHED_WORDS = 1000
# With its vector, the chunks that hold it, and their token counts.
_BYTES_PER_WORD = 1300
_LONGEST_CACHED = 48
_LONGEST_TOKENIZED = 2048
# A longer query is read at both ends, where people put the question.
_QUERY_END_CHARS = 2048

_Value = TypeVar("_Value")


@dataclass(slots=True, eq=False)
class Word:
    text: str  # folded; empty for a phrase
    stem: str
    key: int  # of the stem, the same in every process
    is_stop: bool
    cues: int
    # Filled by `Lexicon.vectors`, as most words of a huge text never need them.
    vector: bytes = b""  # float32
    specificity: float = 0.0  # the length of its table rows' sum, which grows with its meaning


class Embedding(NamedTuple):
    """A vector from an optional model. It is compared only with those of the same identity."""

    identity: str
    vector: NDArray[np.float32]


@dataclass(slots=True)
class Query:
    words: list[str]  # folded and in order, stop words included
    terms: list[str]  # distinct stems, without stop words
    sought: list[Word]  # what is matched: the terms, or the stop words if there is nothing else
    keys: Longs  # of the sought words, then of words that an answer may use instead
    cues: int
    vectors: FloatRows  # a row for each sought word
    framing: Mask  # which sought words only frame the question
    embedding: Embedding | None = None


class _Cache(dict[str, _Value]):
    """Starts afresh when full, which keeps a hit at the cost of a plain dict lookup."""

    def __init__(self, compute: Callable[[str], _Value], capacity: int) -> None:
        self._compute = compute
        self._capacity = capacity

    def __missing__(self, text: str) -> _Value:
        value = self._compute(text)
        if len(text) <= _LONGEST_CACHED:
            if len(self) >= self._capacity:
                self.clear()
            self[text] = value
        return value


class Lexicon:
    """One per process. Safe to share between threads."""

    def __init__(
        self, table: NDArray[np.float16], tokenizer: Tokenizer, identity: str, cached_words: int
    ) -> None:
        self.identity = identity
        self._table = table
        self._tokenizer = tokenizer.compile()
        self._stemmer = Stemmer.Stemmer("english", 0)
        self._stemmer_lock = threading.Lock()
        self._words = _Cache(self._new_word, cached_words)
        self._chunks = _Cache(self._new_chunk, 2 * cached_words)
        self._token_counts = _Cache(self._new_token_count, 2 * cached_words)
        self._answer_words = {
            self._words[asked].stem: [self._words[answer] for answer in answers]
            for asked, answers in english.ANSWER_WORDS.items()
        }

    @classmethod
    def load(cls, cache_bytes: float = math.inf) -> Self:
        words = int(min(max(cache_bytes / _BYTES_PER_WORD, _FEWEST_CACHED_WORDS), _CACHED_WORDS))
        compile_all()
        package = importlib.metadata.distribution("wordllama")
        full_table = load_file(str(package.locate_file(_TABLE_FILE)))["embedding.weight"]
        table = np.ascontiguousarray(full_table[:, :DIMENSIONS])
        tokenizer = Tokenizer.from_file(str(package.locate_file(_TOKENIZER_FILE)))
        digest = hashlib.sha256(table.data).hexdigest()[:12]
        stemmer = importlib.metadata.version("pystemmer")
        identity = f"layout-{_LAYOUT}/snowball-{stemmer}/wordllama-{digest}"
        return cls(table, tokenizer, identity, words)

    def analyse(self, text: str) -> list[Word]:
        """Every word and phrase of the text, in order."""
        return list(chain.from_iterable(map(self._chunks.__getitem__, text.split())))

    def words(self, text: str) -> list[str]:
        return [word.text for word in self.analyse(text) if word.text]

    def query(self, text: str) -> Query:
        if len(text) > 2 * _QUERY_END_CHARS:
            text = f"{text[:_QUERY_END_CHARS]} {text[-_QUERY_END_CHARS:]}"
        analysed = self.analyse(text)
        words = []
        terms = {}
        cues = 0
        for word in analysed:
            cues |= word.cues
            if word.text:
                words.append(word.text)
            if not word.is_stop:
                terms[word.stem] = word
        if "how" in words[:-1] and words[words.index("how") + 1] in english.AMOUNT_WORDS:
            cues |= english.AMOUNT
        sought = list((terms or {word.stem: word for word in analysed}).values())
        keys = [word.key for word in sought]
        if not self._answer_words.keys().isdisjoint(terms):
            answers = [word for stem in terms for word in self._answer_words.get(stem, ())]
            keys += {word.key: None for word in answers if word.stem not in terms}
        framing = np.array([word.cues & english.FRAMING for word in sought], np.bool_)
        vectors = self.vectors(sought)
        return Query(words, list(terms), sought, np.array(keys, np.int64), cues, vectors, framing)

    def vectors(self, words: list[Word]) -> FloatRows:
        """One row a word."""
        joined = bytearray().join([word.vector or self._embed(word) for word in words])
        return np.ndarray((len(words), DIMENSIONS), np.float32, joined)

    def count_tokens(self, text: str) -> int:
        """Llama 2's count, which newer tokenizers seldom exceed, and at least a quarter of `len`.

        Lines joined by newlines count at most their own counts plus one a newline.
        """
        chunks = sum(map(self._token_counts.__getitem__, text.split()))
        return max(chunks + text.count("\n") + text.count("\t"), (len(text) + 3) // 4)

    def _new_chunk(self, chunk: str) -> tuple[Word, ...]:
        words, phrases = split_chunk(chunk)
        # A phrase with no words is bare punctuation, which is worth as little as a stop word.
        return (
            *map(self._words.__getitem__, words),
            *[Word("", phrase, _key(phrase), not words, 0, _NO_MEANING) for phrase in phrases],
        )

    def _new_word(self, text: str) -> Word:
        is_stop = text in english.STOP_WORDS
        stem = text
        if not is_stop and len(text) <= _LONGEST_CACHED and text.isalpha():
            with self._stemmer_lock:
                stem = self._stemmer.stemWord(english.BASE_FORMS.get(text, text))
        cues = sum(cue for cue, words in english.CUE_WORDS.items() if text in words)
        if text[0].isdigit():
            cues |= english.NUMBER | (english.CALENDAR if len(text) == 4 else 0)
        elif text.endswith("ed") or text in english.BASE_FORMS:
            cues |= english.PAST
        # The space keeps "will" apart from the stem of "willing".
        return Word(text, stem, _key(f" {stem}" if is_stop else stem), is_stop, cues)

    def _embed(self, word: Word) -> bytes:
        # The table knows "Spain" as one token, but "spain" only in meaningless pieces.
        text = word.text[:_LONGEST_CACHED]
        rows = self._table[min(self._token_ids(text), self._token_ids(text.capitalize()), key=len)]
        vector: NDArray[np.float32] = rows.sum(axis=0, dtype=np.float32)
        word.specificity = math.sqrt(vector.dot(vector))
        vector *= word.specificity**_SPECIFICITY_POWER
        word.vector = vector.tobytes()
        return word.vector

    def _new_token_count(self, chunk: str) -> int:
        encoded = chunk.encode(errors="replace")
        if len(chunk) > _LONGEST_TOKENIZED:
            return len(encoded)  # no tokenizer makes more than one token of a byte
        return len(self._token_ids(encoded.decode()))

    def _token_ids(self, text: str) -> list[int]:
        encoding = self._tokenizer.encode(
            text, add_special_tokens=False, encode_special_tokens=True
        )
        return encoding.ids


_NO_MEANING = bytes(4 * DIMENSIONS)


def _key(stem: str) -> int:
    return int.from_bytes(hashlib.blake2b(stem.encode(), digest_size=8).digest()) >> 64 - KEY_BITS
