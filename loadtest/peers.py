"""What the comparison asks of a system, and the embedder that the peers share.

A peer contacts only loopback. The embedder's two files are the one download.
"""

import os
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from memshard.loadtest.harness import Meters

Turn = dict[str, Any]

TOP = 10
DIMENSIONS = 384

_MODEL = "Xenova/all-MiniLM-L6-v2"
_MOST_TOKENS = 256
# Each library reads its switch on import, and mem0 and onnxruntime report home by default.
_QUIET = {
    "MEM0_TELEMETRY": "False",
    "ORT_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "LANGSMITH_TRACING": "false",
    "LANGSMITH_TRACING_V2": "false",
    "LANGCHAIN_TRACING_V2": "false",
}


@dataclass(frozen=True)
class Way:
    """One way to call a system. Both calls take a user first; `search` returns message ids."""

    name: str
    in_flight: int
    search: Callable[[str, str], Awaitable[list[str]]]
    write: Callable[[str, Turn], Awaitable[object]]


@dataclass(frozen=True)
class System:
    packages: Sequence[str]
    ways: Sequence[Way]
    load: Callable[[str, list[Turn]], Awaitable[object]]
    loads_in_flight: int
    prepare: Callable[[], Awaitable[object]] | None = None
    """Untimed, between loading and searching."""
    meters: Meters | None = None
    """Its processes other than the caller's."""
    embedder: "MiniLM | None" = None


def switch_telemetry_off() -> None:
    os.environ.update(_QUIET)


def text_of(turn: Turn) -> str:
    """A peer matches text alone, so it gets the speaker there."""
    return f"{turn['name']}: {turn['content']}" if turn.get("name") else str(turn["content"])


class MiniLM:
    """int8, one thread a call, and no padding: the least CPU for a text."""

    def __init__(self) -> None:
        switch_telemetry_off()
        import onnxruntime
        from huggingface_hub import hf_hub_download
        from tokenizers import Tokenizer

        tokenizer: Any = Tokenizer.from_file(hf_hub_download(_MODEL, "tokenizer.json"))
        tokenizer.padding = tokenizer.truncation = None
        self._tokenizer = tokenizer.compile()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        model = hf_hub_download(_MODEL, "onnx/model_quantized.onnx")
        self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        self.known: dict[str, list[float]] | None = None
        """While set, a text is embedded once only. That times a search without its embedding."""

    def embed(self, text: str, _purpose: object = None) -> list[float]:
        if self.known is None:
            return self._compute(text)
        if text not in self.known:
            self.known[text] = self._compute(text)
        return self.known[text]

    def embed_batch(self, texts: Sequence[str], _purpose: object = None) -> list[list[float]]:
        return [self.embed(text) for text in texts]

    def _compute(self, text: str) -> list[float]:
        *body, closing = self._tokenizer.encode(text).ids
        ids = np.array([[*body[: _MOST_TOKENS - 1], closing]], np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": ids * 0}
        mean = self._session.run(None, inputs)[0][0].mean(axis=0)
        vector: list[float] = (mean / np.linalg.norm(mean)).tolist()
        return vector
