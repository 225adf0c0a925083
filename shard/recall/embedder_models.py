"""The two sources of an optional embedder's vectors: a local ONNX model, and an HTTP endpoint.

An endpoint's error text may quote its input, so an error here carries only words of our own.
"""

import asyncio
import hashlib
import os
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Protocol

import msgspec
import numpy as np
from tokenizers import Tokenizer

from memshard.common.json_endpoint import JsonEndpoint, NoReplyError
from memshard.protos.errors import InvalidArgumentError
from memshard.shard.recall.compiled import Floats
from memshard.shard.recall.embedder_settings import EmbedderSettings

_MOST_TOKENS = 256
_REFUSED_INPUT = (400, 422)


class EmbedderError(Exception):
    """No vectors for now. The message is safe to log."""


class RefusedInputError(EmbedderError):
    """The model will never take one of these texts."""


class Model(Protocol):
    name: str
    """Differs whenever the vectors may."""

    async def embed(self, texts: Sequence[str]) -> Floats:
        """A row for each text."""

    async def close(self) -> None: ...


class OnnxModel:
    """Runs in one thread, a text at a time, so that a query never waits behind a whole batch."""

    def __init__(self, settings: EmbedderSettings) -> None:
        # onnxruntime reports home unless this is set before it is imported.
        os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
        try:
            import onnxruntime
        except ImportError:
            raise InvalidArgumentError(
                "--embedder-model needs the onnx extra: pip install 'memshard[onnx]'"
            ) from None

        model = _model_file(settings.embedder_model, settings.embedder_file)
        tokenizer = Tokenizer.from_file(str(_model_file(settings.embedder_model, "tokenizer.json")))
        tokenizer.padding = tokenizer.truncation = None
        self._tokenizer = tokenizer.compile()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        self._inputs = [needed.name for needed in self._session.get_inputs()]
        self._pooling = settings.embedder_pooling
        self._thread = ThreadPoolExecutor(1, "embedder")
        with model.open("rb") as file:
            self.name = f"onnx {hashlib.file_digest(file, 'sha256').hexdigest()} {self._pooling}"

    async def embed(self, texts: Sequence[str]) -> Floats:
        run = asyncio.get_running_loop().run_in_executor
        try:
            return np.array([await run(self._thread, self._embed, text) for text in texts])
        except Exception as error:  # onnxruntime's errors have no base class of their own
            raise EmbedderError(f"the ONNX model failed: {type(error).__name__}") from None

    async def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    def _embed(self, text: str) -> Floats:
        tokens = self._tokenizer.encode(text).ids or [0]
        # The last token closes the text, so it stays.
        ids = np.array([tokens[:-1][: _MOST_TOKENS - 1] + tokens[-1:]], np.int64)
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": ids * 0}
        output = self._session.run(None, {name: given[name] for name in self._inputs})[0][0]
        if output.ndim == 2:
            output = output.mean(axis=0) if self._pooling == "mean" else output[0]
        return np.asarray(output, np.float32)


def _model_file(model: str, name: str) -> Path:
    if Path(model).is_dir():
        if not (path := Path(model, name)).is_file():
            raise InvalidArgumentError(f"--embedder-model: {path} does not exist")
        return path
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(model, name))
    except Exception as error:
        raise InvalidArgumentError(
            f"--embedder-model: {model} is not a folder, and its {name} could not be downloaded "
            f"({type(error).__name__}); see --embedder-file"
        ) from None


class _Row(msgspec.Struct):
    embedding: list[float]
    index: int = 0


class _Reply(msgspec.Struct):
    data: list[_Row]


class EndpointModel:
    def __init__(self, settings: EmbedderSettings) -> None:
        self._model = settings.embedder_model
        self._http = JsonEndpoint(
            settings.embedder_url,
            "/embeddings",
            settings.embedder_api_key,
            connections=64,
            most_reply_mib=16,
        )
        self._quiet_until = 0.0
        # Some servers ignore the model's name, so the address is part of what it is.
        self.name = f"endpoint {self._http.url} {self._model}"

    async def embed(self, texts: Sequence[str]) -> Floats:
        body = await self._post({"model": self._model, "input": list(texts)})
        try:
            rows = sorted(msgspec.json.decode(body, type=_Reply).data, key=lambda row: row.index)
            vectors = np.array([row.embedding for row in rows], np.float32)
        except (msgspec.DecodeError, ValueError):
            raise EmbedderError("the endpoint's reply is not a list of embeddings") from None
        # A server that numbers no row gives them in order.
        in_order = (list(range(len(texts))), [0] * len(texts))
        if [row.index for row in rows] not in in_order or not vectors.size:
            raise EmbedderError("the endpoint did not give one embedding for each text")
        return vectors

    async def close(self) -> None:
        await self._http.close()

    async def _post(self, request: object) -> bytes:
        if time.monotonic() < self._quiet_until:
            raise EmbedderError("the embedding endpoint has asked for a pause")
        try:
            reply = await self._http.post(request)
        except NoReplyError as error:
            raise EmbedderError(f"the embedding endpoint {error}") from None
        if reply.status == 200:
            return reply.body
        message = f"the embedding endpoint answered HTTP {reply.status}"
        if reply.status in _REFUSED_INPUT or reply.says_too_long:
            raise RefusedInputError(message)
        self._quiet_until = max(self._quiet_until, time.monotonic() + reply.retry_after_s)
        raise EmbedderError(message)
