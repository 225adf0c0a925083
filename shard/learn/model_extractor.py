"""One model call reads a batch. What does not fit a call, or its reply, is halved and read again.

A batch is read whole or not at all: nothing is taken from a reply that was cut off.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from memshard.shard.learn import model_reply
from memshard.shard.learn.model_endpoint import ContextFullError, Endpoint, Usage
from memshard.shard.learn.model_evidence import Judge
from memshard.shard.learn.model_reply import ReplyReader
from memshard.shard.learn.prompts import ExtractionPrompt, estimate_tokens
from memshard.shard.learn.proposals import Batch, Extraction, ExtractionError, Turn
from memshard.shard.learn.settings import LearnSettings
from memshard.shard.memory.schema import Schema
from memshard.shard.memory.themes import Themes

_ASSISTANT_CHARACTERS = 600
_TOKENS_AROUND_A_TURN = 16
_EARLIER_TURNS = 4
_TRIES_FOR_A_READABLE_REPLY = 3
_SHORTEST_HALVED_SENTENCE = 200
_SENTENCE_BREAK = re.compile(r"[.!?]\s+(?=\S)|[\n。！？]+(?=\S)")


class ModelExtractor:
    def __init__(
        self, settings: LearnSettings, endpoint: Endpoint, schema: Schema, themes: Themes
    ) -> None:
        self._most_tokens = settings.model_input_tokens
        self._endpoint = endpoint
        self._schema = schema
        self._themes = themes
        self._prompt = ExtractionPrompt(settings.model_instructions_file, schema, themes)
        self._judge = Judge(schema)
        self._json_schema = model_reply.json_schema()

    async def extract(self, batch: Batch) -> Extraction:
        extraction, usage = Extraction(), Usage()
        turns, earlier = list(_dialogue(batch.turns)), list(_dialogue(batch.earlier))
        with usage.charged_on_failure():
            await self._read(replace(batch, turns=turns, earlier=earlier), extraction, usage)
        extraction.prompt_tokens, extraction.completion_tokens = usage.prompt, usage.completion
        return extraction

    async def _read(self, batch: Batch, extraction: Extraction, usage: Usage) -> None:
        if not any(turn.role == "user" for turn in batch.turns):
            return
        size = sum(estimate_tokens(turn.text) + _TOKENS_AROUND_A_TURN for turn in batch.turns)
        halves = _halves(batch.turns)
        if halves is None or size <= self._most_tokens:
            if await self._ask(batch, extraction, usage, may_halve=halves is not None):
                return
            assert halves is not None
        first, second = halves
        await self._read(replace(batch, turns=first), extraction, usage)
        earlier = [*batch.earlier, *first][-_EARLIER_TURNS:]
        await self._read(replace(batch, turns=second, earlier=earlier), extraction, usage)

    async def _ask(
        self, batch: Batch, extraction: Extraction, usage: Usage, *, may_halve: bool
    ) -> bool:
        """False if the batch should be halved."""
        request = self._prompt.request(batch)
        for _ in range(_TRIES_FOR_A_READABLE_REPLY):
            try:
                reply = await self._endpoint.complete(
                    self._prompt.opening, request.data, usage, self._json_schema
                )
            except ContextFullError:
                if may_halve:
                    return False
                raise
            if reply.cut_off and may_halve:
                return False
            if not reply.cut_off and (answer := model_reply.parse(reply.text)) is not None:
                reader = ReplyReader(self._schema, self._themes, self._judge, batch, request)
                reader.add_to(extraction, answer)
                return True
        # Waiting would not cure it, and would hold up the scope's later jobs.
        raise ExtractionError(
            "the model's reply was cut off; see --model-output-tokens"
            if reply.cut_off
            else "the model's reply is not the JSON asked for; see --model-response-format",
            retryable=False,
        )


def _dialogue(turns: Iterable[Turn]) -> Iterator[Turn]:
    """Users' turns, and the end of each assistant turn, which is what a user answers."""
    for turn in turns:
        if turn.role == "user" and turn.text.strip():
            yield turn
        elif turn.role == "assistant" and turn.text:
            yield replace(turn, text=turn.text[-_ASSISTANT_CHARACTERS:])


def _halves(turns: Sequence[Turn]) -> tuple[Sequence[Turn], Sequence[Turn]] | None:
    if len(turns) > 1:
        return turns[: len(turns) // 2], turns[len(turns) // 2 :]
    text = turns[0].text
    middle, quarter = len(text) // 2, len(text) // 4
    # Only breaks near the middle, so that the depth of halving stays logarithmic.
    breaks = [found.end() for found in _SENTENCE_BREAK.finditer(text, quarter, len(text) - quarter)]
    if breaks:
        cut = min(breaks, key=lambda position: abs(position - middle))
    elif len(text) >= _SHORTEST_HALVED_SENTENCE:
        cut = text.rfind(" ", quarter, middle) + 1 or middle
    else:
        return None
    return [replace(turns[0], text=text[:cut])], [replace(turns[0], text=text[cut:])]
