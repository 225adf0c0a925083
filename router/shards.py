"""Sends a call to the shard that owns its scope, and again if the ring has moved under it."""

import asyncio
import time
from collections import defaultdict
from functools import partial

from memshard.common.peers import Peers
from memshard.common.ring import Rings, WrongShardError
from memshard.protos.errors import OverloadedError, UnavailableError
from memshard.protos.scopes import tenant_part
from memshard.protos.stream import Done, Outcome, settle

# Half of what may wait for one shard, so that no tenant leaves the others without room.
CALLS_PER_TENANT_AND_SHARD = 2048

_RETRY_S = 0.05
_MOST_RETRIES = 100


class Shards:
    def __init__(self, rings: Rings, peers: Peers) -> None:
        self.rings = rings
        self.peers = peers
        self._waiting: dict[tuple[str, bytes], int] = defaultdict(int)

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
        waiting, lane = self._waiting, (shard, tenant_part(key))
        if waiting[lane] >= CALLS_PER_TENANT_AND_SHARD:
            message = f"too many of this tenant's calls wait for {shard}"
            return done(OverloadedError(message, retry_after_ms=100))
        waiting[lane] += 1

        def answered(outcome: Outcome) -> None:
            waiting[lane] -= 1
            if not isinstance(outcome, UnavailableError):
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

        return self.peers[shard].send(method, body, deadline, answered, key, trace)

    def call(
        self, method: str, key: bytes, body: bytes, deadline: float, trace: str
    ) -> "asyncio.Future[bytes]":
        future: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()
        self.send(method, key, body, deadline, trace, partial(settle, future))
        return future
