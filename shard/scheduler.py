"""The order in which a shard takes calls: tenants take turns, and so do a tenant's scopes.

Calls wait here and not in gRPC's buffers, where their age could not be seen. One that has used up
half of its time is refused, since under overload it would only be answered too late.
"""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Callable

from memshard.protos import limits
from memshard.protos.errors import DeadlineExceededError, OverloadedError
from memshard.protos.scopes import tenant_part
from memshard.protos.stream import Done

CALLS_PER_TENANT = 2048

_BYTES_PER_TENANT = 64 * limits.MIB
# Replies leave, and new calls come in, between turns.
_TURN_S = 0.003
# gRPC takes several turns to bring a call in and its reply out, so shorter ones while tenants meet.
_SHARED_TURN_S = 0.001
_SHARED_FOR_S = 10.0
_RETRY_AFTER_MS = 100

Waiting = tuple[str, bytes, bytes, float, float, Done]
"""Method, key, body, when it came, its timeout in seconds, and where the outcome goes."""


class _Lane:
    __slots__ = ("bytes", "calls", "scopes")

    def __init__(self) -> None:
        self.scopes: OrderedDict[bytes, list[Waiting]] = OrderedDict()
        self.calls = self.bytes = 0


class Scheduler:
    def __init__(self, run: Callable[[Waiting], None]) -> None:
        """`run` must not raise."""
        self._run = run
        self._lanes: OrderedDict[bytes, _Lane] = OrderedDict()
        self._loop = asyncio.get_running_loop()
        self._has_turn_coming = False
        self._shared_until = 0.0

    def __len__(self) -> int:
        return sum(lane.calls for lane in self._lanes.values())

    def add(self, call: Waiting) -> None:
        key = call[1]
        tenant = tenant_part(key)
        if (lane := self._lanes.get(tenant)) is None:
            if self._lanes:
                self._shared_until = call[3] + _SHARED_FOR_S
            lane = self._lanes[tenant] = _Lane()
        elif lane.calls >= CALLS_PER_TENANT or lane.bytes > _BYTES_PER_TENANT:
            return call[5](_overloaded())
        lane.calls += 1
        lane.bytes += len(call[2])
        lane.scopes.setdefault(key, []).append(call)
        if not self._has_turn_coming:
            self._has_turn_coming = True
            self._loop.call_soon(self._take_turn)
        return None

    def _take_turn(self) -> None:
        tenant, lane = next(iter(self._lanes.items()))
        scopes, now = lane.scopes, time.monotonic()
        until = now + (_SHARED_TURN_S if now < self._shared_until else _TURN_S)
        while scopes and now < until:
            key, calls = scopes.popitem(last=False)
            call = calls.pop(0)
            if calls:
                scopes[key] = calls
            _, _, body, came, timeout_s, done = call
            lane.calls -= 1
            lane.bytes -= len(body)
            if now - came < timeout_s / 2:
                self._run(call)
            elif now - came < timeout_s:
                done(_overloaded())
            else:
                done(DeadlineExceededError("the deadline passed before the shard could start"))
            now = time.monotonic()
        if scopes:
            self._lanes.move_to_end(tenant)
        else:
            del self._lanes[tenant]
        self._has_turn_coming = bool(self._lanes)
        if self._lanes:
            self._loop.call_soon(self._take_turn)


def _overloaded() -> OverloadedError:
    return OverloadedError("the shard is overloaded", retry_after_ms=_RETRY_AFTER_MS)
