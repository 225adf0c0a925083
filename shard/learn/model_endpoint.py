"""One chat completion from the configured endpoint, and from nowhere else.

No proxy is taken from the environment and no redirect is followed. An endpoint's error text may
quote the prompt, so an error here carries only the status and words of our own.
"""

import asyncio
import contextlib
import itertools
import json
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import msgspec

from memshard.protos.errors import InvalidArgumentError
from memshard.protos.limits import MIB
from memshard.shard.learn.proposals import ExtractionError
from memshard.shard.learn.settings import LearnSettings

if TYPE_CHECKING:
    import aiohttp

_MOST_REPLY_BYTES = 4 * MIB
_LONGEST_RETRY_AFTER_S = 3600
_RETRYABLE_STATUSES = (408, 409, 425, 429)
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
_CONTEXT_FULL = re.compile(rb"context[ _](?:length|size|window)|prompt is too long", re.IGNORECASE)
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
        base = urlsplit(settings.model_url)
        self._url = base._replace(path=base.path.rstrip("/") + "/chat/completions").geturl()
        self._parameters = _parameters(settings)
        self._slots = asyncio.Semaphore(settings.model_concurrency)
        self._session: aiohttp.ClientSession | None = None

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
        async with self._slots:
            body = await self._post(request)
        return _read_completion(body, usage)

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    def _response_format(self, json_schema: Mapping[str, Any] | None) -> dict[str, Any]:
        kind = self._settings.model_response_format
        if json_schema is None or kind == "none":
            return {}
        if kind == "json_object":
            return {"response_format": {"type": kind}}
        described = {"name": "memories", "strict": True, "schema": json_schema}
        return {"response_format": {"type": kind, "json_schema": described}}

    async def _post(self, request: Mapping[str, Any]) -> bytes:
        # Imported here, so that a shard without a model starts sooner and stays smaller.
        import aiohttp

        settings = self._settings
        if self._session is None:
            key = settings.model_api_key
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=settings.model_concurrency),
                headers={"Authorization": f"Bearer {key}"} if key else None,
                cookie_jar=aiohttp.DummyCookieJar(),
                timeout=aiohttp.ClientTimeout(
                    total=settings.model_timeout_s, connect=settings.model_connect_timeout_s
                ),
                trust_env=False,
            )
        try:
            async with self._session.post(self._url, json=request, allow_redirects=False) as reply:
                body = bytearray()
                async for chunk in reply.content.iter_any():
                    body += chunk
                    if len(body) > _MOST_REPLY_BYTES:
                        raise ExtractionError("the model's reply is over 4 MiB", retryable=False)
        except TimeoutError:
            raise ExtractionError("the model did not answer in time", retryable=True) from None
        except aiohttp.ClientError as error:
            message = f"the model endpoint cannot be reached: {type(error).__name__}"
            raise ExtractionError(message, retryable=True) from None
        if reply.status != 200:
            raise _refusal(reply.status, reply.headers, bytes(body))
        return bytes(body)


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


def _refusal(status: int, headers: Mapping[str, str], body: bytes) -> ExtractionError:
    message = f"the model endpoint answered HTTP {status}"
    if status == 413 or (status in (400, 422) and _CONTEXT_FULL.search(body)):
        return ContextFullError(f"{message}: the request is too long for it", retryable=False)
    if status in _ADVICE_BY_STATUS:
        message += f"; {_ADVICE_BY_STATUS[status]}"
    elif 300 <= status < 400:
        message += "; redirects are not followed, so check --model-url"
    elif named := [name for name in _ADVICE_BY_PARAMETER if name.encode() in body]:
        message += f" about {named[0]}; {_ADVICE_BY_PARAMETER[named[0]]}"
    return ExtractionError(
        message,
        retryable=status >= 500 or status in _RETRYABLE_STATUSES,
        retry_after_s=_retry_after_s(headers.get("Retry-After", "")),
    )


def _retry_after_s(header: str) -> float:
    if re.fullmatch(r"[0-9]+(?:\.[0-9]+)?", header):
        return min(float(header), _LONGEST_RETRY_AFTER_S)
    try:
        wait_s = mktime_tz(date) - time.time() if (date := parsedate_tz(header)) else 0
    except (ValueError, OverflowError):
        return 0
    return min(max(wait_s, 0), _LONGEST_RETRY_AFTER_S)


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
