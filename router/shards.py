"""Sends a call to the shard that owns its scope, and again if the ring has moved under it."""

import asyncio
import time
from functools import partial

from memshard.common.peers import Peers
from memshard.common.ring import Rings, WrongShardError
from memshard.protos.errors import UnavailableError
from memshard.protos.stream import Done, Outcome, settle

_RETRY_S = 0.05
_MOST_RETRIES = 100


class Shards:
    def __init__(self, rings: Rings, peers: Peers) -> None:
        self.rings = rings
        self.peers = peers

    def send(
        self,
        method: str,
        key: bytes,
        body: bytes,
        deadline: float,
        trace: str,
        done: Done,
        retries: int = 0,
    ) -> None:
        shard = self.rings.current.placement.owner_of_key(key)
        assert shard is not None, "a router starts with a ring"

        def answered(outcome: Outcome) -> None:
            if isinstance(outcome, bytes) or not isinstance(outcome, UnavailableError):
                return done(outcome)
            behind = isinstance(outcome, WrongShardError)
            if behind:
                self.rings.poller.hurry()
            if behind and retries < _MOST_RETRIES and time.monotonic() + _RETRY_S < deadline:
                again = partial(self.send, method, key, body, deadline, trace, done, retries + 1)
                asyncio.get_running_loop().call_later(_RETRY_S, again)
                return None
            message = f"{shard} is unavailable: {outcome}"
            return done(UnavailableError(message, retry_after_ms=outcome.retry_after_ms))

        self.peers[shard].send(method, body, deadline, answered, key, trace)

    def call(
        self, method: str, key: bytes, body: bytes, deadline: float, trace: str
    ) -> "asyncio.Future[bytes]":
        future: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()
        self.send(method, key, body, deadline, trace, partial(settle, future))
        return future
