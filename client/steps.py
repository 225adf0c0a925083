"""Sync and async from one body of logic.

An operation is a generator that yields steps: a `Send`, answered with the reply's bytes or an
error, or a number of seconds to pause. It does no I/O. Two drivers run the steps, and the two
decorators tell a type checker which of them a method's owner has.
"""

import asyncio
import functools
import time
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, Self, TypeVar, cast, overload

from memshard.protos.errors import MemshardError
from memshard.protos.operations import Operation

P = ParamSpec("P")
T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)

Send = tuple[Operation, bytes, float]
"""The operation, its request's bytes, and the seconds left."""
Steps = Generator[Send | float, bytes, T]


@dataclass(slots=True)
class Page(Generic[T]):
    items: Sequence[T]
    rest: "Steps[Page[T]] | None"
    """Fetches the next page, if there is one."""


class Driver(Protocol):
    def run(self, steps: Steps[Any]) -> Any: ...
    def iterate(self, steps: Steps[Page[Any]]) -> Any: ...


class BlockingDriver:
    def __init__(self, send: Callable[[Operation, bytes, float], bytes]) -> None:
        self._send = send

    def run(self, steps: Steps[T]) -> T:
        try:
            step = next(steps)
            while True:
                try:
                    reply = self._send(*step) if isinstance(step, tuple) else _pause(step)
                except MemshardError as error:
                    step = steps.throw(error)
                else:
                    step = steps.send(reply)
        except StopIteration as done:
            return cast(T, done.value)

    def iterate(self, steps: Steps[Page[T]] | None) -> Iterator[T]:
        while steps is not None:
            page = self.run(steps)
            yield from page.items
            steps = page.rest


class AsyncDriver:
    def __init__(self, send: Callable[[Operation, bytes, float], Awaitable[bytes]]) -> None:
        self._send = send

    async def run(self, steps: Steps[T]) -> T:
        try:
            step = next(steps)
            while True:
                try:
                    reply = await (
                        self._send(*step) if isinstance(step, tuple) else asyncio.sleep(step, b"")
                    )
                except MemshardError as error:
                    step = steps.throw(error)
                else:
                    step = steps.send(reply)
        except StopIteration as done:
            return cast(T, done.value)

    def iterate(self, steps: Steps[Page[T]]) -> "AsyncListing[T]":
        return AsyncListing(self, steps)


class AsyncListing(Generic[T]):
    """`async for` reads it a page at a time, and `await` reads what is left into a list."""

    def __init__(self, driver: AsyncDriver, steps: Steps[Page[T]]) -> None:
        self._driver = driver
        self._rest: Steps[Page[T]] | None = steps
        self._items: deque[T] = deque()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        while not self._items:
            steps, self._rest = self._rest, None
            if steps is None:
                raise StopAsyncIteration
            page = await self._driver.run(steps)
            self._items.extend(page.items)
            self._rest = page.rest
        return self._items.popleft()

    def __await__(self) -> Generator[Any, None, list[T]]:
        return self._collect().__await__()

    async def _collect(self) -> list[T]:
        return [item async for item in self]


class Blocks:
    """Marks a class whose operations return their results."""


class Awaits:
    """Marks a class whose operations are awaited."""


class OperationMethod(Protocol[P, T_co]):
    @overload
    def __get__(self, on: Blocks, owner: type, /) -> Callable[P, T_co]: ...
    @overload
    def __get__(self, on: Awaits, owner: type, /) -> Callable[P, Coroutine[Any, Any, T_co]]: ...


class ListingMethod(Protocol[P, T]):
    @overload
    def __get__(self, on: Blocks, owner: type, /) -> Callable[P, Iterator[T]]: ...
    @overload
    def __get__(self, on: Awaits, owner: type, /) -> Callable[P, AsyncListing[T]]: ...


def operation(steps: Callable[Concatenate[Any, P], Steps[T]]) -> OperationMethod[P, T]:
    @functools.wraps(steps)
    def method(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> Any:
        return self._session.driver.run(steps(self, *args, **kwargs))

    return cast(OperationMethod[P, T], method)


def listing(steps: Callable[Concatenate[Any, P], Steps[Page[T]]]) -> ListingMethod[P, T]:
    @functools.wraps(steps)
    def method(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> Any:
        return self._session.driver.iterate(steps(self, *args, **kwargs))

    return cast(ListingMethod[P, T], method)


def _pause(seconds: float) -> bytes:
    time.sleep(seconds)
    return b""
