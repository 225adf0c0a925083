"""Memory for any OpenAI-style chat call: the context goes in before it, the turn is stored after.

A call that fails stores nothing, so trying it again stores the turn once. The caller's list of
messages is never changed. The `openai` package is not needed.
"""

import functools
import inspect
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from typing import Any, Self, TypeVar, cast

from memshard.client.clients import AsyncMemory, Memory
from memshard.client.conversation import Learn
from memshard.client.results import Json, text_of
from memshard.protos import limits
from memshard.protos.errors import MemshardError

F = TypeVar("F", bound=Callable[..., Any])

OnError = Callable[[MemshardError, list[Json]], object]

_INSTRUCTION_ROLES = ("system", "developer")
# A character is at most four bytes.
_QUERY_CHARACTERS = limits.QUERY_BYTES // 4


def with_memory(
    create: F,
    memory: Memory | AsyncMemory,
    *,
    conversation: str | None = None,
    learn: Learn = "background",
    on_error: OnError | None = None,
    **recall: Any,
) -> F:
    """Wrap a function such as `client.chat.completions.create`; an async one with an async scope.

    Other keywords go to `recall`. If a turn cannot be stored, the error is raised, unless
    `on_error` is given: it gets the error and the turn's messages, and the reply is returned.
    """
    remember = functools.partial(memory.remember, conversation=conversation, learn=learn)

    def blocking(*, messages: Iterable[Any], **options: Any) -> Any:
        turn = _Turn(messages, remember, on_error)
        context = cast(Memory, memory).recall(turn.query, **recall).text
        reply = create(messages=turn.prompt(context), **options)
        if inspect.iscoroutine(reply):
            reply.close()
            raise TypeError("an async chat function needs a scope from AsyncClient")
        if options.get("stream"):
            return _Stream(reply, turn)
        turn.take_reply(reply)
        turn.store()
        return reply

    async def awaited(*, messages: Iterable[Any], **options: Any) -> Any:
        turn = _Turn(messages, remember, on_error)
        context = (await cast(AsyncMemory, memory).recall(turn.query, **recall)).text
        reply = await create(messages=turn.prompt(context), **options)
        if options.get("stream"):
            return _AsyncStream(reply, turn)
        turn.take_reply(reply)
        await turn.store_async()
        return reply

    return cast(F, awaited if isinstance(memory, AsyncMemory) else blocking)


class _Turn:
    """What was said since the assistant last spoke, and the reply as it arrives."""

    def __init__(
        self, messages: Iterable[Any], remember: Callable[[Any], Any], on_error: OnError | None
    ) -> None:
        self._messages = list(messages)
        self._remember = remember
        self._on_error = on_error
        self._unstored: list[Json] = []
        self._pieces: list[str] = []
        self._refusal = ""
        self._tool_calls: dict[int, Json] = {}
        for message in map(_as_dict, reversed(self._messages)):
            if message.get("role") == "assistant":
                break
            if message.get("role") not in _INSTRUCTION_ROLES:
                self._unstored.append(message)
        self._unstored.reverse()
        self._is_open = True

    @property
    def query(self) -> str:
        for message in map(_as_dict, reversed(self._messages)):
            if message.get("role") == "user":
                return text_of(message.get("content"))[-_QUERY_CHARACTERS:]
        return ""

    def prompt(self, context: str) -> list[Any]:
        """Many chat templates allow one system message only, at the start."""
        if not context:
            return self._messages
        first = _as_dict(self._messages[0]) if self._messages else {}
        if first.get("role") not in _INSTRUCTION_ROLES:
            return [{"role": "system", "content": context}, *self._messages]
        content = first.get("content") or ""
        if isinstance(content, str):
            first["content"] = f"{content}\n\n{context}"
        else:
            first["content"] = [*content, {"type": "text", "text": context}]
        return [first, *self._messages[1:]]

    def take_reply(self, reply: Any) -> None:
        for choice in _as_dict(reply)["choices"][:1]:
            message = {"role": "assistant", **choice["message"]}
            # It repeats the content, as objects that need not be JSON.
            message.pop("parsed", None)
            # The sound of a spoken reply is larger than a message may be.
            if audio := message.pop("audio", None):
                message["content"] = message.get("content") or audio.get("transcript")
            self._unstored.append(message)

    def take_chunk(self, chunk: Any) -> None:
        for choice in _as_dict(chunk).get("choices") or ():
            if choice.get("index") or not (delta := choice.get("delta")):
                continue
            spoken = (delta.get("audio") or {}).get("transcript")
            self._pieces.append(delta.get("content") or spoken or "")
            self._refusal += delta.get("refusal") or ""
            for piece in delta.get("tool_calls") or ():
                blank = {"id": "", "type": "function", "function": {"name": "", "arguments": ""}}
                call = self._tool_calls.setdefault(piece.get("index") or 0, blank)
                call["id"] = piece.get("id") or call["id"]
                for part in ("name", "arguments"):
                    call["function"][part] += (piece.get("function") or {}).get(part) or ""

    def abandon(self) -> None:
        self._is_open = False

    def store(self) -> None:
        messages = self._close()
        try:
            self._remember(messages)
        except MemshardError as error:
            self._fail(error, messages)

    async def store_async(self) -> None:
        messages = self._close()
        try:
            await self._remember(messages)
        except MemshardError as error:
            self._fail(error, messages)

    def _close(self) -> list[Json]:
        if not self._is_open:
            return []
        self._is_open = False
        streamed = {
            "content": "".join(self._pieces) or None,
            "refusal": self._refusal or None,
            "tool_calls": list(self._tool_calls.values()) or None,
        }
        if any(streamed.values()):
            return [*self._unstored, {"role": "assistant", **streamed}]
        return self._unstored

    def _fail(self, error: MemshardError, messages: list[Json]) -> None:
        if self._on_error is None:
            raise error
        self._on_error(error, messages)


class _StreamProxy:
    """The caller's stream. When it ends, is closed or is left, what has arrived is stored."""

    def __init__(self, stream: Any, turn: _Turn) -> None:
        self._stream = stream
        self._turn = turn

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class _Stream(_StreamProxy):
    def __next__(self) -> Any:
        try:
            chunk = next(self._stream)
        except StopIteration:
            self._turn.store()
            raise
        except Exception:
            self._turn.abandon()
            raise
        self._turn.take_chunk(chunk)
        return chunk

    def __iter__(self) -> Iterator[Any]:
        # A generator of its own is closed when the caller breaks out of the loop.
        try:
            while (chunk := next(self, None)) is not None:
                yield chunk
        finally:
            self._turn.store()

    def close(self) -> None:
        self._stream.close()
        self._turn.store()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class _AsyncStream(_StreamProxy):
    async def __anext__(self) -> Any:
        try:
            chunk = await anext(self._stream)
        except StopAsyncIteration:
            await self._turn.store_async()
            raise
        except Exception:
            self._turn.abandon()
            raise
        self._turn.take_chunk(chunk)
        return chunk

    async def __aiter__(self) -> AsyncIterator[Any]:
        try:
            while (chunk := await anext(self, None)) is not None:
                yield chunk
        finally:
            await self._turn.store_async()

    async def close(self) -> None:
        # The openai package's streams have `close`; async generators have `aclose`.
        await (getattr(self._stream, "aclose", None) or self._stream.close)()
        await self._turn.store_async()

    aclose = close

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


def _as_dict(value: Any) -> Json:
    if isinstance(value, Mapping):
        return dict(value)
    # Pydantic's warning about a field of an unexpected type would print what the field holds.
    return cast(Json, value.model_dump(warnings=False))
