"""Deadlines and retries. One deadline covers all attempts, and every attempt of a write sends the
same bytes under one request id, so the server stores it once.
"""

import os
import random
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from memshard.client.encoding import build
from memshard.client.steps import Driver, Page, Steps
from memshard.protos import limits
from memshard.protos.errors import InvalidArgumentError, OverloadedError, UnavailableError
from memshard.protos.operations import MEMORY

T = TypeVar("T")

_FIRST_PAUSE_SECONDS = 0.02
_LONGEST_PAUSE_SECONDS = 0.5
# An attempt with less time than this would only replace the real cause with "deadline exceeded".
_SHORTEST_ATTEMPT_SECONDS = 0.05


@dataclass(frozen=True, slots=True)
class Session:
    """What a client shares with its scopes."""

    driver: Driver
    agent: str | None
    timeout: float
    recall_timeout: float
    long_timeout: float

    def call(self, name: str, fields: dict[str, Any], timeout: float | None = None) -> Steps[Any]:
        operation = MEMORY[name]
        if operation.writes:
            fields["request_id"] = os.urandom(16).hex()
        request = build(operation.request, fields)
        timeout = self.timeout if timeout is None else timeout
        return (yield from send(name, request, timeout, timeout))

    def pages(
        self, name: str, fields: dict[str, Any], items: Callable[[Any], Iterable[T]]
    ) -> Steps[Page[T]]:
        reply = yield from self.call(name, fields)
        token = reply.next_page_token
        rest = self.pages(name, {**fields, "page_token": token}, items) if token else None
        return Page(list(items(reply)), rest)


def send(name: str, request: Any, timeout: float, retry_seconds: float) -> Steps[Any]:
    """Return the reply. No attempt starts later than `retry_seconds` after the first."""
    operation = MEMORY[name]
    payload = request.SerializeToString()
    if len(payload) > limits.REQUEST_BYTES:
        limits.check_count("the request's size in bytes", len(payload), limits.REQUEST_BYTES)
    started, seconds_left, backoff = time.monotonic(), timeout, _FIRST_PAUSE_SECONDS
    while True:
        try:
            return operation.response.FromString((yield operation, payload, seconds_left))
        except (UnavailableError, OverloadedError) as error:
            pause = error.retry_after_ms / 1000 + backoff * random.uniform(0.5, 1)
            next_start = time.monotonic() - started + pause
            if next_start > min(retry_seconds, timeout - _SHORTEST_ATTEMPT_SECONDS):
                raise
        yield pause
        backoff = min(backoff * 2, _LONGEST_PAUSE_SECONDS)
        seconds_left = max(timeout - (time.monotonic() - started), _SHORTEST_ATTEMPT_SECONDS)


def check_seconds(name: str, seconds: float) -> float:
    if not isinstance(seconds, int | float) or not 0 < seconds <= 86_400:
        raise InvalidArgumentError(f"{name} must be a number of seconds, above 0 and up to 86,400")
    return seconds
