"""One chat completion from the configured endpoint.

An endpoint's error text may quote the prompt, so an error here carries only the status and words
of our own.
"""

import asyncio
import contextlib
import itertools
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from memshard.common.json_endpoint import HttpReply, JsonEndpoint, NoReplyError, ReplyTooLargeError
from memshard.protos.errors import InvalidArgumentError
from memshard.shard.learn.proposals import ExtractionError
from memshard.shard.learn.settings import LearnSettings

_RETRYABLE_STATUSES = (408, 409, 425, 429)
# Not OpenAI's: what other servers say, with status 200, of a reply that broke off half-way.
_INTERRUPTIONS = ("error", "abort")
_ADVICE_BY_STATUS = {
    401: "check MEMSHARD_MODEL_API_KEY",
    403: "check MEMSHARD_MODEL_API_KEY",
    404: "check --model-url and --model-name",
}
_ADVICE_BY_PARAMETER = {
    "max_tokens": "see --model-token-parameter and --model-output-tokens",
    "max_completion_tokens": "see --model-token-parameter and --model-output-tokens",
    "temperature": "see --no-model-send-temperature",
    "response_format": "see --model-response-format",
}
_SURROGATE = re.compile("[\ud800-\udfff]")


class ContextFullError(ExtractionError):
    """The request does not fit the model. A smaller one may."""


@dataclass(slots=True)
class Usage:
    prompt: int = 0
    completion: int = 0

    @contextlib.contextmanager
    def charged_on_failure(self) -> Iterator[None]:
        """A reply that was of no use is paid for all the same."""
        try:
            yield
        except ExtractionError as error:
            error.prompt_tokens, error.completion_tokens = self.prompt, self.completion
            raise


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    """Without the model's thinking."""
    cut_off: bool


class _Part(msgspec.Struct):
    type: str
    text: str = ""


class _Message(msgspec.Struct):
    content: str | list[_Part] | None = None
    refusal: str | None = None


class _Choice(msgspec.Struct):
    message: _Message
    finish_reason: str | None = None


class _Usage(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Completion(msgspec.Struct):
    choices: list[_Choice]
    usage: _Usage | None = None


def well_formed(text: str) -> str:
    """JSON can hold half of a surrogate pair, which protobuf cannot."""
    return _SURROGATE.sub("", text)


class Endpoint:
    def __init__(self, settings: LearnSettings) -> None:
        self._settings = settings
        self._parameters = _parameters(settings)
        self._slots = asyncio.Semaphore(settings.model_concurrency)
        self._http = JsonEndpoint(
            settings.model_url,
            "/chat/completions",
            settings.model_api_key,
            connections=settings.model_concurrency,
            most_reply_mib=4,
        )

    async def complete(
        self,
        opening: Sequence[str],
        data: object,
        usage: Usage,
        json_schema: Mapping[str, Any] | None = None,
    ) -> Reply:
        """`opening` is the system prompt, then any example's input and reply.

        `data` goes as JSON, so that no text in it can pass for the prompt's own words.
        """
        roles = itertools.chain(["system"], itertools.cycle(["user", "assistant"]))
        contents = (*opening, msgspec.json.encode(data).decode())
        messages = [{"role": next(roles), "content": content} for content in contents]
        request = {**self._response_format(json_schema), **self._parameters, "messages": messages}
        return _read_completion(await self._post(request), usage)

    async def close(self) -> None:
        await self._http.close()

    def _response_format(self, json_schema: Mapping[str, Any] | None) -> dict[str, Any]:
        kind = self._settings.model_response_format
        if json_schema is None or kind == "none":
            return {}
        if kind == "json_object":
            return {"response_format": {"type": kind}}
        described = {"name": "memories", "strict": True, "schema": json_schema}
        return {"response_format": {"type": kind, "json_schema": described}}

    async def _post(self, request: Mapping[str, Any]) -> bytes:
        settings = self._settings
        try:
            async with self._slots:
                reply = await self._http.post(
                    request, settings.model_timeout_s, settings.model_connect_timeout_s
                )
        except NoReplyError as error:
            retryable = not isinstance(error, ReplyTooLargeError)
            raise ExtractionError(f"the model endpoint {error}", retryable=retryable) from None
        if reply.status != 200:
            raise _refusal(reply)
        return reply.body


def _parameters(settings: LearnSettings) -> dict[str, Any]:
    parameters: dict[str, Any] = {"model": settings.model_name}
    if settings.model_token_parameter != "none":
        parameters[settings.model_token_parameter] = settings.model_output_tokens
    if settings.model_send_temperature:
        parameters["temperature"] = settings.model_temperature
    try:
        return parameters | msgspec.json.decode(settings.model_extra_json, type=dict[str, Any])
    except msgspec.DecodeError as error:
        raise InvalidArgumentError(f"--model-extra-json: {error}") from None


def _refusal(reply: HttpReply) -> ExtractionError:
    status, message = reply.status, f"the model endpoint answered HTTP {reply.status}"
    if reply.says_too_long:
        return ContextFullError(f"{message}: the request is too long for it", retryable=False)
    if status in _ADVICE_BY_STATUS:
        message += f"; {_ADVICE_BY_STATUS[status]}"
    elif 300 <= status < 400:
        message += "; redirects are not followed, so check --model-url"
    elif status == 429:
        is_spent = b"insufficient_quota" in reply.body
        message += "; the account's quota is used up" if is_spent else "; see --model-concurrency"
    elif named := [name for name in _ADVICE_BY_PARAMETER if name.encode() in reply.body]:
        message += f" about {named[0]}; {_ADVICE_BY_PARAMETER[named[0]]}"
    retryable = status >= 500 or status in _RETRYABLE_STATUSES
    return ExtractionError(message, retryable=retryable, retry_after_s=reply.retry_after_s)


def _read_completion(body: bytes, usage: Usage) -> Reply:
    try:
        # The standard parser, since msgspec's refuses a whole reply over one lone surrogate.
        completion = msgspec.convert(json.loads(body), _Completion)
        choice = completion.choices[0]
    except (ValueError, RecursionError, IndexError, msgspec.ValidationError):
        message = "the endpoint's reply is not a chat completion"
        raise ExtractionError(message, retryable=True) from None
    if completion.usage:
        usage.prompt += _count(completion.usage.prompt_tokens)
        usage.completion += _count(completion.usage.completion_tokens)
    if choice.message.refusal or choice.finish_reason == "content_filter":
        raise ExtractionError("the model refused to read this input", retryable=False)
    if choice.finish_reason in _INTERRUPTIONS:
        raise ExtractionError("the endpoint broke off the model's reply", retryable=True)
    content = choice.message.content or ""
    if isinstance(content, list):
        content = "".join(part.text for part in content if part.type == "text")
    return Reply(well_formed(_after_thinking(content)), choice.finish_reason == "length")


def _count(tokens: int | None) -> int:
    return min(max(tokens or 0, 0), 2**32)


def _after_thinking(content: str) -> str:
    """Some chat templates open the block themselves, so a reply may hold only its end."""
    end = re.search(r"</(?:think|thinking|reasoning)>", content)
    if end and not _inside_json_string(content, end.start()):
        return content[end.end() :]
    return "" if re.match(r"\s*<(?:think|thinking|reasoning)>", content) else content


def _inside_json_string(content: str, position: int) -> bool:
    """A bare JSON reply may quote a turn that itself speaks of such a tag."""
    before = re.sub(r"\\.", "", content[:position])
    return before.lstrip().startswith(("{", "```")) and before.count('"') % 2 == 1
