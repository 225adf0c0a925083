"""The default extractor: English rules, no model. It prefers missing a fact to inventing one."""

import asyncio
import re
import time

from memshard.shard.learn.proposals import Batch, Extraction, Turn
from memshard.shard.learn.rule_book import RuleBook
from memshard.shard.learn.rule_grammar import own_words, spans
from memshard.shard.learn.rule_ledger import Ledger
from memshard.shard.learn.rule_objects import ObjectReader
from memshard.shard.learn.rule_people import Cast
from memshard.shard.learn.rule_reading import Reader
from memshard.shard.learn.rule_recorder import Recorder
from memshard.shard.learn.rule_referents import Referents
from memshard.shard.memory.schema import Schema
from memshard.shard.memory.themes import Themes

_SLICE_S = 0.002
_LOOK_BACK_CHARACTERS = 2000
_REFERS_BACK = re.compile(r"\b(?:s?he|his|her|meant)\b", re.IGNORECASE)


class RuleExtractor:
    """Runs on the shard's event loop, and hands it back every two milliseconds."""

    def __init__(self, schema: Schema, themes: Themes | None = None) -> None:
        self._schema = schema
        self._themes = themes or Themes.load()
        self._book = RuleBook.load(schema)
        finite = frozenset(word for word, (_, form) in self._book.forms.items() if form != "ing")
        self._objects = ObjectReader(self._book.words, finite)

    async def extract(self, batch: Batch) -> Extraction:
        book, objects = self._book, self._objects
        ledger = Ledger(batch.known, self._schema, book.words)
        cast = Cast(batch, book, objects, ledger)
        referents = Referents(book.words, objects, cast)
        recorder = Recorder(book, objects, self._schema, self._themes, cast, referents, ledger)
        reader = Reader(book, objects, cast, referents, recorder)
        context = _context(batch)
        before = batch.earlier[-1] if batch.earlier else None
        pause_at = time.perf_counter() + _SLICE_S
        for turn in filter(None, (context, *batch.turns)):
            if turn.role == "user":
                reader.begin(turn, before, silent=turn is context)
                for start, end in spans(own_words(turn.text)):
                    reader.read(turn.text, start, end)
                    if time.perf_counter() > pause_at:
                        await asyncio.sleep(0)
                        pause_at = time.perf_counter() + _SLICE_S
                ledger.close_turn()
            if turn is not context:
                before = turn
        return ledger.extraction


def _context(batch: Batch) -> Turn | None:
    """The last earlier turn of a user, if the batch opens by referring back to it."""
    last = next((turn for turn in reversed(batch.earlier) if turn.role == "user"), None)
    if last is None or len(last.text) > _LOOK_BACK_CHARACTERS:
        return None
    first = next((turn for turn in batch.turns if turn.role == "user"), None)
    return last if first and _REFERS_BACK.search(first.text, 0, 200) else None
