"""What the router and the shard both need of an event loop: tasks, polling and a clean stop."""

import asyncio
import contextlib
import logging
import signal
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from itertools import islice
from typing import Any, TypeVar

from memshard.common.logs import as_memshard_error
from memshard.protos.errors import UnavailableError
from memshard.protos.stream import Done

T = TypeVar("T")
R = TypeVar("R")

_READ_GAP_S = 0.1

log = logging.getLogger(__name__)


class Tasks:
    """Keeps tasks alive until they end, since the loop holds them only weakly."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def __len__(self) -> int:
        return len(self._running)

    def start(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        return task

    def answer(self, work: Coroutine[Any, Any, bytes], done: Done) -> None:
        self.start(work).add_done_callback(lambda task: report(done, task))

    async def close(self) -> None:
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)


def report(done: Done, finished: "asyncio.Future[bytes]") -> None:
    if finished.cancelled():
        done(UnavailableError("the server is stopping"))
    elif error := finished.exception():
        done(as_memshard_error(error))
    else:
        done(finished.result())


async def for_each(
    call: Callable[[T], Awaitable[R]], items: Iterable[T], at_once: int = 32
) -> list[R]:
    """A few calls at a time. None is still running when this returns or raises."""
    results: list[R] = []
    remaining = iter(items)
    while some := list(islice(remaining, at_once)):
        for result in await asyncio.gather(*map(call, some), return_exceptions=True):
            if isinstance(result, BaseException):
                try:
                    raise result
                finally:
                    # Or the error and this frame hold each other, and with them all callers' data.
                    del result
            results.append(result)
    return results


class Poller:
    """Runs `read` now and then, and soon on request. Many requests share one run."""

    def __init__(self, what: str, read: Callable[[], Awaitable[None]], every_s: float) -> None:
        self._what = what
        self._read = read
        self._every_s = every_s
        self._wanted = asyncio.Event()
        self._finished = asyncio.Event()

    def hurry(self) -> None:
        self._wanted.set()

    async def fresh(self) -> None:
        """Wait for a run that starts after this call. It may have failed."""
        self._wanted.set()
        await self._finished.wait()

    async def run(self) -> None:
        failing = False
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(self._every_s):
                    await self._wanted.wait()
            self._wanted.clear()
            finished, self._finished = self._finished, asyncio.Event()
            try:
                await self._read()
                failing = False
            except Exception as error:
                # Were this task to end, a revoked key would work for ever.
                if not failing:
                    reason = as_memshard_error(error).reason
                    log.warning("cannot read %s; keeping the last: %s", self._what, reason)
                failing = True
            finished.set()
            await asyncio.sleep(_READ_GAP_S)


def stop_requested(*signals: signal.Signals) -> "asyncio.Future[None]":
    loop = asyncio.get_running_loop()
    stop: asyncio.Future[None] = loop.create_future()
    for number in signals:
        loop.add_signal_handler(number, lambda: None if stop.done() else stop.set_result(None))
    return stop
