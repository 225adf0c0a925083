"""The one way in. Every call, from any interface, is authenticated, authorized and limited here.

The tenant comes from the API key and the scope from the body. A shard trusts the key made of them.
"""

import asyncio
import functools
import time
from collections import Counter
from collections.abc import Coroutine
from functools import partial
from typing import Any

from memshard.common.background import Tasks
from memshard.common.logs import as_memshard_error
from memshard.common.telemetry import Telemetry
from memshard.protos import limits
from memshard.protos.errors import (
    DeadlineExceededError,
    InvalidArgumentError,
    OverloadedError,
    PermissionDeniedError,
)
from memshard.protos.memory_pb2 import Scope
from memshard.protos.operations import MEMORY
from memshard.protos.peers_pb2 import Addressed
from memshard.protos.scopes import scope_key
from memshard.protos.stream import Done, Outcome, settle
from memshard.router import fanout, listing, shared_recall
from memshard.router.admin import ADMIN, Admin, Prepare
from memshard.router.caller import Caller, parse
from memshard.router.keys import ROLES, Grant, Keys
from memshard.router.rates import RateLimit
from memshard.router.settings import RouterSettings
from memshard.router.shards import Shards

OPERATIONS = MEMORY | ADMIN

_RANK_NEEDED = {
    name: ROLES.index("admin" if name in ADMIN else "write" if operation.writes else "read")
    for name, operation in OPERATIONS.items()
}
_SCOPED = frozenset(name for name, operation in MEMORY.items() if operation.scoped)
_WRITES_MESSAGES = frozenset(("Remember", "Import"))

_DEFAULT_TIMEOUT_S = 60.0
_LONGEST_TIMEOUT_S = 3600.0
_REMEMBERED_SCOPES = 16_384
# For each tenant. This is far more calls than a frozen shard can hold, so the others still pass.
_FANOUT_BYTES = 128 * limits.MIB
_FANOUT_OVERHEAD_BYTES = 8 * limits.KIB
_MOST_KEY_LOOKUPS = 1024


class Router:
    def __init__(
        self,
        settings: RouterSettings,
        keys: Keys,
        shards: Shards,
        telemetry: Telemetry,
        prepare: Prepare | None = None,
    ) -> None:
        self.settings = settings
        self.keys = keys
        self._shards = shards
        self.telemetry = telemetry
        self._admin = Admin(keys, prepare)
        rate = settings.tenant_calls_per_s
        self._rate_limit = RateLimit(rate) if rate else None
        self._locate = functools.lru_cache(_REMEMBERED_SCOPES)(_locate)
        self._fanouts = Tasks()
        self._fanout_bytes: Counter[str] = Counter()
        self._key_lookups = Tasks()

    def call(
        self, method: str, body: bytes, api_key: str, timeout_s: float = 0, trace: str = ""
    ) -> "asyncio.Future[bytes]":
        """Run one of OPERATIONS. The future fails with a MemshardError only."""
        future: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()
        self.send(method, body, api_key, timeout_s, trace, partial(settle, future))
        return future

    def send(
        self, method: str, body: bytes, api_key: str, timeout_s: float, trace: str, done: Done
    ) -> None:
        now, telemetry = time.monotonic(), self.telemetry
        if (counts := telemetry.calls.get(method)) is None:
            return done(InvalidArgumentError("this server has no such method; is it older?"))
        done = partial(counts.finish, now, done)
        if not 0 < timeout_s < _LONGEST_TIMEOUT_S:
            timeout_s = _LONGEST_TIMEOUT_S if timeout_s > 0 else _DEFAULT_TIMEOUT_S
        try:
            if (grant := self.keys.grants.get(api_key)) is None:
                if self.keys.may_be_new(api_key):
                    _check_room(len(self._key_lookups), _MOST_KEY_LOOKUPS)
                    later = self._with_fresh_keys(api_key, method, body, now + timeout_s, trace)
                    return self._key_lookups.answer(later, done)
                grant = self.keys.authenticate(api_key)
            if self._rate_limit is not None:
                self._rate_limit.take(grant.tenant, now)
            if telemetry.trace is None:
                trace = ""
            else:
                trace, done = telemetry.trace(method, trace, done)
            self._route(grant, method, body, now + timeout_s, trace, done)
        except Exception as error:
            done(as_memshard_error(error))
        return None

    async def close(self) -> None:
        await self._key_lookups.close()
        await self._fanouts.close()

    async def _with_fresh_keys(
        self, api_key: str, method: str, body: bytes, deadline: float, trace: str
    ) -> bytes:
        await _before(deadline, self.keys.poller.fresh())
        grant = self.keys.authenticate(api_key)
        if self._rate_limit is not None:
            self._rate_limit.take(grant.tenant, time.monotonic())
        future: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()
        self._route(grant, method, body, deadline, "", partial(settle, future))
        return await future

    def _route(
        self, grant: Grant, method: str, body: bytes, deadline: float, trace: str, done: Done
    ) -> None:
        if grant.rank < _RANK_NEEDED[method]:
            needed, held = ROLES[_RANK_NEEDED[method]], ROLES[grant.rank]
            raise PermissionDeniedError(f"{method} needs the {needed} role; this key has {held}")
        if len(body) > limits.REQUEST_BYTES:
            limits.check_count("the request's size in bytes", len(body), limits.REQUEST_BYTES)
        key = b""
        if method in _SCOPED:
            addressed = parse(Addressed, body)
            scope = addressed.scope
            # Padding must not fill the cache.
            locate = self._locate if len(scope) < 2 * limits.ID_BYTES else _locate
            key, is_user = locate(grant.tenant, scope)
            if grant.allowed:
                grant.check(key)
            if method == "Recall":
                spans_shards = len(addressed.also) > 0
            else:
                spans_shards = method == "Erase" if is_user else method in _WRITES_MESSAGES
            if not spans_shards:
                return self._shards.send(method, key, body, deadline, trace, done)
        size = len(body) + _FANOUT_OVERHEAD_BYTES
        _check_room(self._fanout_bytes[grant.tenant] + size, _FANOUT_BYTES)
        self._fanout_bytes[grant.tenant] += size
        work = self._fan_out(Caller(grant, deadline, trace, self._shards), method, key, body)
        done = partial(self._fanned_out, grant.tenant, size, done)
        return self._fanouts.answer(_before(deadline, work), done)

    def _fanned_out(self, tenant: str, size: int, done: Done, outcome: Outcome) -> None:
        self._fanout_bytes[tenant] -= size
        done(outcome)

    def _fan_out(
        self, caller: Caller, method: str, key: bytes, body: bytes
    ) -> Coroutine[Any, Any, bytes]:
        if method == "Recall":
            patience_s = self.settings.shared_recall_timeout_s
            return shared_recall.recall(caller, key, body, patience_s)
        if method in _WRITES_MESSAGES:
            return fanout.write_shared(caller, method, key, body)
        if method == "Erase":
            return fanout.erase_user(caller, key, body)
        if method == "ListScopes":
            return listing.list_scopes(caller, body)
        return self._admin.handle(caller, method, body)


def _locate(tenant: str, serialized_scope: bytes) -> tuple[bytes, bool]:
    scope = parse(Scope, serialized_scope)
    return scope_key(tenant, scope.kind, scope.id), scope.kind == "user"


def _check_room(taken: int, most: int) -> None:
    if taken >= most:
        raise OverloadedError("the router has too many calls in progress", retry_after_ms=100)


async def _before(deadline: float, work: Coroutine[Any, Any, Any]) -> Any:
    try:
        async with asyncio.timeout(deadline - time.monotonic()):
            return await work
    except TimeoutError:
        raise DeadlineExceededError("no answer before the deadline") from None
