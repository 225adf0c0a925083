"""How a shard learns. With no setting at all it uses rules and templates, and contacts nothing."""

from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from memshard.common.settings import setting
from memshard.protos.errors import InvalidArgumentError

RESPONSE_FORMATS = ("json_object", "json_schema", "none")
TOKEN_PARAMETERS = ("max_tokens", "max_completion_tokens", "none")


@dataclass(frozen=True)
class LearnSettings:
    review_threshold: float = setting(0.7, "Facts of lower confidence wait for review.")
    predicates_file: Path | None = setting(None, "A TOML file of further predicates.")
    themes_file: Path | None = setting(None, "A TOML file of further themes and edges.")

    model_url: str = setting(
        "", "An OpenAI-compatible base URL, such as http://127.0.0.1:8080/v1. Unset: use rules."
    )
    model_name: str = setting("", "The model to ask for. Required with --model-url.")
    model_api_key: str = setting("", "The model endpoint's API key.", secret=True)
    model_timeout_s: float = setting(120.0, "The longest wait for one reply of the model.")
    model_connect_timeout_s: float = setting(10.0, "The longest wait to connect to the model.")
    model_concurrency: int = setting(8, "The most model requests in flight, for each shard.")
    model_input_tokens: int = setting(8000, "The most tokens of turns in one model request.")
    model_output_tokens: int = setting(2000, "The most tokens in one reply of the model.")
    model_token_parameter: str = setting(
        "max_tokens", f"The parameter that carries that limit: {', '.join(TOKEN_PARAMETERS)}."
    )
    model_temperature: float = setting(0.0, "The sampling temperature.")
    model_send_temperature: bool = setting(True, "Send the temperature parameter.")
    model_response_format: str = setting(
        "json_object", f"The response_format to ask for: {', '.join(RESPONSE_FORMATS)}."
    )
    model_extra_json: str = setting("{}", "A JSON object of further request parameters.")
    model_instructions_file: Path | None = setting(
        None, "A text file that replaces the default instructions on what is worth learning."
    )

    profile_by_model: bool = setting(False, "The model, not a template, writes profile narratives.")
    profile_prompt_file: Path | None = setting(
        None, "A text file that replaces the model's default prompt for a narrative."
    )
    profile_hook: str = setting(
        "", "module:function that returns more to say of a person, before a narrative is written."
    )

    def __post_init__(self) -> None:
        require(0 <= self.review_threshold <= 1, "--review-threshold must be from 0 to 1")
        for flag, value, least in (
            ("--model-timeout-s", self.model_timeout_s, 0.001),
            ("--model-connect-timeout-s", self.model_connect_timeout_s, 0.001),
            ("--model-concurrency", self.model_concurrency, 1),
            ("--model-input-tokens", self.model_input_tokens, 200),
            ("--model-output-tokens", self.model_output_tokens, 100),
        ):
            require(value >= least, f"{flag} must be at least {least}")
        for flag, choice, choices in (
            ("--model-token-parameter", self.model_token_parameter, TOKEN_PARAMETERS),
            ("--model-response-format", self.model_response_format, RESPONSE_FORMATS),
        ):
            require(choice in choices, f"{flag} must be one of {', '.join(choices)}")
        require(
            bool(self.model_url) == bool(self.model_name),
            "--model-url and --model-name must be given together",
        )
        require(
            bool(self.model_url) or not self.profile_by_model,
            "--profile-by-model needs --model-url",
        )
        require(
            self.profile_by_model or not self.profile_prompt_file,
            "--profile-prompt-file needs --profile-by-model",
        )
        require(
            not self.model_url or is_http_url(self.model_url),
            "--model-url must be an http or https URL without a user name or password",
        )
        require(
            self.model_api_key.isprintable(), "MEMSHARD_MODEL_API_KEY holds a control character"
        )


def is_http_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        reachable = bool(url.hostname) and url.port != 0
    except ValueError:
        return False
    return reachable and url.scheme in ("http", "https") and url.username is None


def require(holds: bool, message: str) -> None:
    if not holds:
        raise InvalidArgumentError(message)
