"""Each word is analysed once: stem, index key and static vector all come from one bounded cache.

The embedding table and tokenizer are read from wordllama's installed files. Its own loader can
fall back to the network, so it is never imported.
"""

import hashlib
import importlib.metadata
import math
import struct
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple, Self, TypeVar

import numpy as np
import Stemmer
from numpy.typing import NDArray
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from memshard.shard.recall import english
from memshard.shard.recall.compiled import FloatRows, Floats, compile_all, compiled
from memshard.shard.recall.folding import split_chunk
from memshard.shard.recall.vectors import add_to, dot

# The table was trained so that its leading columns work alone; 128 rank as well as all 256.
DIMENSIONS = 128
# Few enough for a two-digit Python int, and enough to put collisions out of reach.
_KEY_BITS = 60
# Raise this with any change to folding, the word lists or what an index packs.
_LAYOUT = 9
_TABLE_FILE = "wordllama/weights/l2_supercat_256.safetensors"
_TOKENIZER_FILE = "wordllama/tokenizers/l2_supercat_tokenizer_config.json"

# Lets specific words weigh a little more in a sum than their length alone would.
_SPECIFICITY_POWER = 0.3

_CACHED_WORDS = 50_000
_FEWEST_CACHED_WORDS = 1000
# With its vector, the chunks that hold it, and their token counts.
_BYTES_PER_WORD = 2000
_LONGEST_CACHED = 48
_LONGEST_TOKENIZED = 2048
# A longer query is read at both ends, where people put the question.
_QUERY_END_CHARS = 2048
# All of a stored text is found by its words, and this much of it by meaning.
EMBEDDED_CHARS = 4096

# A word as compiled code reads it.
RECORD = np.dtype(
    [
        ("key", "i8"),
        ("spelling", "i8"),  # `hash` of the text, so of no use in another process
        ("cues", "i4"),
        ("is_stop", "i4"),
        ("vector", "f4", DIMENSIONS),
    ]
)
_RECORD_HEAD = struct.Struct("=qqii")

_Value = TypeVar("_Value")


@dataclass(slots=True, eq=False)
class Word:
    text: str  # folded; empty for a phrase
    stem: str
    key: int  # of the stem, the same in every process
    is_stop: bool
    cues: int
    record: bytes = b""  # a RECORD, made on demand: most words of a huge text never need one


class Embedding(NamedTuple):
    """A vector from an optional model. It is compared only with those of the same identity."""

    identity: str
    vector: NDArray[np.float32]


@dataclass(slots=True)
class Query:
    words: list[str]  # folded and in order, stop words included
    sought: list[Word]  # one for each stem, without stop words unless there is nothing else
    records: bytes  # of the sought words, then of words that an answer may use instead
    cues: int
    embedding: Embedding | None = None

    @property
    def terms(self) -> list[str]:
        return [word.stem for word in self.sought if not word.is_stop]


class _Cache(dict[str, _Value]):
    """Starts afresh when full, which keeps a hit at the cost of a plain dict lookup."""

    def __init__(
        self,
        compute: Callable[[str], _Value],
        capacity: int,
        weigh: Callable[[_Value], int] = lambda _: 1,
    ) -> None:
        self._compute = compute
        self._capacity = self._room = capacity
        self._weigh = weigh

    def __missing__(self, text: str) -> _Value:
        value = self._compute(text)
        if len(text) <= _LONGEST_CACHED:
            if self._room <= 0:
                self.clear()
                self._room = self._capacity
            self._room -= self._weigh(value) or 1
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
        # By words and phrases, since a chunk of Chinese is a sentence.
        self._chunks = _Cache(self._new_chunk, 2 * cached_words, len)
        self._chunk_records = _Cache(
            lambda chunk: self._records(self._new_chunk(chunk)),
            2 * cached_words * RECORD.itemsize,
            len,
        )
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
        if "how" in words and _asks_amount(words):
            cues |= english.AMOUNT
        matched = sought = list((terms or {word.stem: word for word in analysed}).values())
        if not self._answer_words.keys().isdisjoint(terms):
            answers = {w.stem: w for stem in terms for w in self._answer_words.get(stem, ())}
            matched = sought + [word for word in answers.values() if word.stem not in terms]
        return Query(words, sought, self._records(matched), cues)

    def records(self, text: str) -> bytes:
        """A RECORD for each word and phrase within `EMBEDDED_CHARS`, in order."""
        return b"".join(map(self._chunk_records.__getitem__, text[:EMBEDDED_CHARS].split()))

    def keys(self, text: str) -> set[int]:
        """Of each word and phrase of a long text, which must not push others out of the cache."""
        words: set[str] = set()
        phrases: set[str] = set()
        for its_words, its_phrases in map(split_chunk, set(text.split())):
            words.update(its_words)
            phrases.update(its_phrases)
        known = self._words.get
        return {(known(word) or self._new_word(word)).key for word in words}.union(
            map(_key, phrases)
        )

    def count_tokens(self, text: str) -> int:
        """Llama 2's count, which newer tokenizers seldom exceed, and at least a quarter of `len`.

        Lines joined by newlines count at most their own counts plus one a newline.
        """
        chunks = sum(map(self._token_counts.__getitem__, text.split()))
        return max(chunks + text.count("\n") + text.count("\t"), (len(text) + 3) // 4)

    def _records(self, words: Iterable[Word]) -> bytes:
        return b"".join([word.record or self._new_record(word) for word in words])

    def _new_chunk(self, chunk: str) -> tuple[Word, ...]:
        words, phrases = split_chunk(chunk)
        found = list(map(self._words.__getitem__, words))
        for phrase in phrases:
            # A phrase with no words is bare punctuation, which is worth as little as a stop word.
            found.append(Word("", phrase, _key(phrase), not words, 0))
        return tuple(found)

    def _new_word(self, text: str) -> Word:
        is_stop = text in english.STOP_WORDS
        stem = text
        if not is_stop and len(text) <= _LONGEST_CACHED and text.isalpha():
            with self._stemmer_lock:
                stem = self._stemmer.stemWord(english.BASE_FORMS.get(text, text))
        cues = english.CUES.get(text, 0)
        if text[0].isdigit():
            cues |= english.NUMBER | (english.CALENDAR if len(text) == 4 else 0)
        # The space keeps "will" apart from the stem of "willing".
        return Word(text, stem, _key(f" {stem}" if is_stop else stem), is_stop, cues)

    def _new_record(self, word: Word) -> bytes:
        # The table knows "Spain" as one token, but "spain" only in meaningless pieces.
        text = word.text[:_LONGEST_CACHED]
        tokens = self._token_ids(text) if text else []
        if len(tokens) > 1:
            tokens = min(tokens, self._token_ids(text.capitalize()), key=len)
        vector = _vector_of(self._table.take(tokens, axis=0).astype(np.float32))
        head = _RECORD_HEAD.pack(word.key, hash(word.text or word.stem), word.cues, word.is_stop)
        record = head + vector.tobytes()
        if word.text:
            word.record = record
        return record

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


@compiled
def _vector_of(rows: FloatRows) -> Floats:
    """From the table's rows for its tokens. Their sum is longer the more specific the word is."""
    vector = np.zeros(DIMENSIONS, np.float32)
    for at in range(len(rows)):
        add_to(vector, rows[at], np.float32(1))
    weight = math.sqrt(dot(vector, vector)) ** _SPECIFICITY_POWER
    for at in range(DIMENSIONS):
        vector[at] *= weight
    return vector


def _asks_amount(words: list[str]) -> bool:
    after = words.index("how") + 1
    return after < len(words) and words[after] in english.AMOUNT_WORDS


def _key(stem: str) -> int:
    return int.from_bytes(hashlib.blake2b(stem.encode(), digest_size=8).digest()) >> 64 - _KEY_BITS
