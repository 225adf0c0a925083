"""An optional model's vectors, beside the static ones. Nothing ever depends on their arriving.

Stored texts are embedded in the background, and a recall waits only briefly for its query.
Credentials are taken out of every text first.
"""

import asyncio
import hashlib
import logging
import time
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np

from memshard.shard.memory.credentials import redact
from memshard.shard.recall.compiled import Floats
from memshard.shard.recall.embedder_models import (
    EmbedderError,
    EndpointModel,
    Model,
    OnnxModel,
    RefusedInputError,
)
from memshard.shard.recall.embedder_settings import EmbedderSettings
from memshard.shard.recall.index import Index
from memshard.shard.recall.lexicon import Embedding

_BATCH_TEXTS = 32
# After a failure recalls do not wait for the model, bar one every so often that tries it again.
_REST_S = 3.0
# A secret that straddles the cut must be whole to be recognised.
_REDACTED_BEYOND = 4096

# Some models put all texts close together. With the mean of unrelated texts taken away, a cosine
# near zero means "unrelated" for every model, so one set of weights and floors serves them all.
_UNRELATED = (
    "The train was late again.",
    "How does a compiler work?",
    "She scored in the last minute.",
    "Add the flour and stir.",
    "Thanks, that helps a lot!",
    "Interest rates rose this quarter.",
    "My knee hurts when it rains.",
    "Who painted that ceiling?",
    "The meeting has been moved.",
    "Glaciers carve deep valleys.",
    "We repainted the hallway.",
    "The court dismissed the appeal.",
    "I can never remember lyrics.",
    "Owls hunt mostly at night.",
    "Please restart your phone.",
    "His grandmother tells good jokes.",
)

_log = logging.getLogger(__name__)


class Embedder:
    def __init__(self, model: Model, settings: EmbedderSettings) -> None:
        self._model = model
        self._settings = settings
        self._identity = ""
        self._centre: Floats | None = None
        self._meeting = asyncio.Lock()
        self._resting_until: float | None = None

    @classmethod
    def open(cls, settings: EmbedderSettings) -> Self | None:
        """None if no model is set. Loads a local model; an endpoint is contacted on first use."""
        if not settings.embedder_model:
            return None
        return cls((EndpointModel if settings.embedder_url else OnnxModel)(settings), settings)

    async def close(self) -> None:
        await self._model.close()

    async def for_query(self, text: str) -> Embedding | None:
        """For `Query.embedding`. None if the model fails or is slow: the recall is degraded."""
        if self._resting_until is not None:
            if time.monotonic() < self._resting_until:
                return None
            self._resting_until = time.monotonic() + _REST_S
        try:
            async with asyncio.timeout(self._settings.embedder_query_timeout_s):
                await self._meet()
                (vector,) = await self._embed(self._settings.embedder_query_prefix, [text])
        except RefusedInputError:
            return None
        except (EmbedderError, TimeoutError) as error:
            if self._resting_until is None:
                _log.warning("recalls go without the embedder: %s", str(error) or "it is slow")
            self._resting_until = time.monotonic() + _REST_S
            return None
        self._resting_until = None
        return Embedding(self._identity, vector)

    def is_behind(self, index: Index) -> bool:
        return bool(index.missing_vectors(self._identity, 1))

    async def catch_up(self, index: Index, text_at: Callable[[int], str]) -> bool:
        """Give one batch of `index` its vectors. Returns whether there was any; call until False.

        Raises EmbedderError, after which it is safe to call again. One call at a time an index.
        """
        try:
            async with asyncio.timeout(self._settings.embedder_timeout_s):
                await self._meet()
                positions = index.missing_vectors(self._identity, _BATCH_TEXTS)
                if not positions:
                    return False
                vectors = await self._embed_stored([text_at(position) for position in positions])
        except TimeoutError:
            raise EmbedderError("the embedder did not answer in time") from None
        index.set_vectors(self._identity, positions, vectors)
        return True

    async def _meet(self) -> None:
        """Learn the model's size and centre, which complete its identity."""
        async with self._meeting:
            if self._centre is None:
                prefix = self._settings.embedder_text_prefix
                samples = _unit(await self._model.embed([prefix + text for text in _UNRELATED]))
                self._centre = samples.mean(axis=0)
                described = repr((self._model.name, prefix, samples.shape[1], _UNRELATED))
                self._identity = hashlib.sha256(described.encode()).hexdigest()[:32]

    async def _embed_stored(self, texts: Sequence[str]) -> Floats:
        """A text that the model refuses gets zeros, so that it cannot hold up those after it."""
        try:
            return await self._embed(self._settings.embedder_text_prefix, texts)
        except RefusedInputError:
            if len(texts) == 1:
                # Raises if the model now refuses everything, which is no fault of this text.
                return await self._embed("", _UNRELATED[:1]) * 0
        half = len(texts) // 2
        return np.concatenate(
            [await self._embed_stored(texts[:half]), await self._embed_stored(texts[half:])]
        )

    async def _embed(self, prefix: str, texts: Sequence[str]) -> Floats:
        assert self._centre is not None
        most = self._settings.embedder_characters
        vectors = np.zeros((len(texts), len(self._centre)), np.float32)
        # Endpoints refuse an empty text.
        sent = {
            row: prefix + cut
            for row, text in enumerate(texts)
            if (cut := redact(text[: most + _REDACTED_BEYOND])[:most].strip())
        }
        if sent:
            made = await self._model.embed(list(sent.values()))
            if made.shape[1] != len(self._centre):
                raise EmbedderError("the embedder's vectors changed size; restart to re-embed")
            vectors[list(sent)] = _unit(made) - self._centre
        return vectors


def _unit(vectors: Floats) -> Floats:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    if not np.isfinite(lengths).all():
        raise EmbedderError("the embedder gave a vector that is not finite")
    unit: Floats = vectors / np.maximum(lengths, 1e-12)
    return unit
