"""An optional second embedder. With none of these set, nothing is loaded and nothing contacted."""

from dataclasses import dataclass

from memshard.common.settings import setting
from memshard.shard.learn.settings import is_http_url, require

POOLINGS = ("mean", "first")


@dataclass(frozen=True)
class EmbedderSettings:
    embedder_model: str = setting(
        "",
        "An ONNX embedding model, as a folder or a Hugging Face name; with --embedder-url, the "
        "model to ask for. Unset: static vectors alone.",
    )
    embedder_url: str = setting(
        "", "An OpenAI-compatible base URL for embeddings, such as http://127.0.0.1:8080/v1."
    )
    embedder_api_key: str = setting("", "The embedding endpoint's API key.", secret=True)
    embedder_file: str = setting("onnx/model.onnx", "The ONNX file within the model's folder.")
    embedder_pooling: str = setting(
        "mean", f"Which token vectors of an ONNX model stand for a text: {', '.join(POOLINGS)}."
    )
    embedder_query_prefix: str = setting("", "Put before each query, for models that expect it.")
    embedder_text_prefix: str = setting("", "Put before each stored text, likewise.")
    embedder_characters: int = setting(1500, "How much of a text the embedder reads.")
    embedder_query_timeout_s: float = setting(
        0.5, "The longest that a recall waits for its query's vector before going on without."
    )
    embedder_timeout_s: float = setting(60.0, "The longest wait for a batch of stored texts.")

    def __post_init__(self) -> None:
        require(
            bool(self.embedder_model) or not self.embedder_url,
            "--embedder-url needs --embedder-model",
        )
        require(
            not self.embedder_url or is_http_url(self.embedder_url),
            "--embedder-url must be an http or https URL without a user name or password",
        )
        require(
            self.embedder_api_key.isprintable(),
            "MEMSHARD_EMBEDDER_API_KEY holds a control character",
        )
        require(
            self.embedder_pooling in POOLINGS,
            f"--embedder-pooling must be one of {', '.join(POOLINGS)}",
        )
        for flag, value in (
            ("--embedder-characters", self.embedder_characters),
            ("--embedder-query-timeout-s", self.embedder_query_timeout_s),
            ("--embedder-timeout-s", self.embedder_timeout_s),
        ):
            require(value > 0, f"{flag} must be above 0")
