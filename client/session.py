"""Deadlines and retries. One deadline covers all attempts, and every attempt of a write sends the
same bytes under one request id, so the server stores it once.
"""

import os
import random
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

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


class Patience(NamedTuple):
    seconds: float
    """For the whole call."""
    retry_seconds: float
    """From its first failure. A slow job is worth waiting for longer than a dead server."""


@dataclass(frozen=True, slots=True)
class Session:
    """What a client shares with its scopes."""

    driver: Driver
    agent: str | None
    usual: Patience
    recall: Patience
    long: Patience

    def call(
        self, name: str, fields: dict[str, Any], patience: Patience | None = None
    ) -> Steps[Any]:
        operation = MEMORY[name]
        if operation.writes:
            fields["request_id"] = os.urandom(16).hex()
        request = build(operation.request, fields)
        return (yield from send(name, request, patience or self.usual))

    def pages(
        self, name: str, fields: dict[str, Any], items: Callable[[Any], Iterable[T]]
    ) -> Steps[Page[T]]:
        reply = yield from self.call(name, fields)
        token = reply.next_page_token
        rest = self.pages(name, {**fields, "page_token": token}, items) if token else None
        return Page(list(items(reply)), rest)


def send(name: str, request: Any, patience: Patience) -> Steps[Any]:
    operation = MEMORY[name]
    payload = request.SerializeToString()
    if len(payload) > limits.REQUEST_BYTES:
        limits.check_count("the request's size in bytes", len(payload), limits.REQUEST_BYTES)
    seconds_left, backoff = patience.seconds, _FIRST_PAUSE_SECONDS
    deadline = time.monotonic() + seconds_left
    last_start = deadline - _SHORTEST_ATTEMPT_SECONDS
    while True:
        try:
            return operation.response.FromString((yield operation, payload, seconds_left))
        except (UnavailableError, OverloadedError) as error:
            pause = error.retry_after_ms / 1000 + backoff * random.uniform(0.5, 1)
            now = time.monotonic()
            last_start = min(last_start, now + patience.retry_seconds)
            if now + pause > last_start:
                raise
        yield pause
        backoff = min(backoff * 2, _LONGEST_PAUSE_SECONDS)
        seconds_left = max(deadline - time.monotonic(), _SHORTEST_ATTEMPT_SECONDS)


def check_seconds(name: str, seconds: float) -> float:
    if not isinstance(seconds, int | float) or not 0 < seconds <= 86_400:
        raise InvalidArgumentError(f"{name} must be a number of seconds, above 0 and up to 86,400")
    return seconds
