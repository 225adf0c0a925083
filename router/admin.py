"""The Admin service. The router has checked the role; here the tenant is checked."""

import asyncio
import contextlib
import dataclasses
import logging
import re
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable

from google.protobuf.message import Message

from memshard.common import ring as rings
from memshard.protos import cluster_pb2 as api
from memshard.protos import limits
from memshard.protos.errors import (
    FailedPreconditionError,
    InvalidArgumentError,
    MemshardError,
    NotFoundError,
    PermissionDeniedError,
)
from memshard.protos.internal_pb2 import ArchiveReport
from memshard.protos.operations import operations_of
from memshard.protos.scopes import DEFAULT_TENANT, scope_key
from memshard.router.caller import Caller, parse
from memshard.router.keys import ROLES, Keys, StoredKey

ADMIN = operations_of(api.DESCRIPTOR.services_by_name["Admin"])

Prepare = Callable[[int], Awaitable[None]]
"""Makes sure that this many shards run, where the router is able to start them."""

_TENANT = re.compile(r"[A-Za-z0-9._-]{1,64}")
_STATUS_TIMEOUT_S = 2.0
_REDIAL_S = 1.5

log = logging.getLogger(__name__)


class Admin:
    def __init__(self, keys: Keys, prepare: Prepare | None) -> None:
        self._keys = keys
        self._prepare = prepare
        self._creating: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._handlers: dict[str, Callable[..., Awaitable[Message]]] = {
            "GetCluster": self._get_cluster,
            "ResizeCluster": self._resize_cluster,
            "Archive": self._archive,
            "CreateKey": self._create_key,
            "ListKeys": self._list_keys,
            "RevokeKey": self._revoke_key,
        }

    async def handle(self, caller: Caller, method: str, body: bytes) -> bytes:
        reply = await self._handlers[method](caller, parse(ADMIN[method].request, body))
        return reply.SerializeToString()

    async def _get_cluster(self, caller: Caller, _request: Message) -> api.Cluster:
        _require_operator(caller)
        # Another router may have started a resize. The status is wanted most when the bucket hangs.
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(caller.shards.rings.poller.fresh(), _STATUS_TIMEOUT_S / 2)
        return await describe_cluster(caller)

    async def _resize_cluster(self, caller: Caller, request: api.ResizeClusterRequest) -> Message:
        _require_operator(caller)
        rings.check_size(request.size)
        store = caller.shards.rings
        await store.poller.fresh()
        if request.size != store.current.size and not store.current.previous_size:
            if self._prepare:
                await self._prepare(request.size)
            # A resize cannot be called off, and a shard that is missing would hold it up.
            names = rings.shard_names(max(request.size, store.current.size))
            await asyncio.gather(*(_require_running(caller, name) for name in names))
            log.info("resizing from %d to %d shards", store.current.size, request.size)
        await store.start_resize(request.size)
        return await describe_cluster(caller)

    async def _archive(self, caller: Caller, _request: Message) -> api.ArchiveResponse:
        _require_operator(caller)
        members = caller.shards.rings.current.members
        calls = (caller.ask_shard(shard, "ArchiveShard", b"", b"") for shard in members)
        reports = list(map(ArchiveReport.FromString, await asyncio.gather(*calls)))
        names = api.ArchiveResponse.DESCRIPTOR.fields_by_name
        return api.ArchiveResponse(**{n: sum(getattr(each, n) for each in reports) for n in names})

    async def _create_key(self, caller: Caller, request: api.CreateKeyRequest) -> Message:
        tenant = request.tenant or caller.grant.tenant
        if tenant != caller.grant.tenant:
            _require_operator(caller)
        if not _TENANT.fullmatch(tenant):
            raise InvalidArgumentError(
                "tenant must be 1 to 64 letters, digits, dots, dashes and underscores"
            )
        if request.role not in ROLES:
            raise InvalidArgumentError(f"role must be one of {', '.join(ROLES)}")
        if request.role == "admin" and request.allow:
            raise InvalidArgumentError("an admin key cannot be limited, since it can make keys")
        limits.check_size("label", request.label, limits.KEY_LABEL_BYTES)
        limits.check_count(
            "the number of allowed scopes", len(request.allow), limits.SCOPES_PER_KEY
        )
        allowed = [scope_key(tenant, scope.kind, scope.id) for scope in request.allow]
        if not self._keys.required and (tenant, request.role) != (DEFAULT_TENANT, "admin"):
            raise FailedPreconditionError(
                "the first key ends access without a key, so make the operator's first: "
                "`memshard keys create --role admin`"
            )
        # One at a time, or calls that come together would all pass the check.
        async with self._creating[tenant]:
            if caller.grant.tenant != DEFAULT_TENANT:
                self._check_room(tenant, len(allowed))
            key, secret = await self._keys.create(tenant, request.role, request.label, allowed)
        return api.CreateKeyResponse(key=self._describe(key), secret=secret)

    def _check_room(self, tenant: str, more_scopes: int) -> None:
        held = [len(key.allowed) for key in self._keys.stored.values() if key.tenant == tenant]
        for what, count, most in (
            ("keys", len(held) + 1, limits.KEYS_PER_TENANT),
            ("allowed scopes", sum(held) + more_scopes, limits.ALLOWED_SCOPES_PER_TENANT),
        ):
            if count > most:
                raise InvalidArgumentError(
                    f"the tenant would have {count:,} {what}, counting revoked keys; the limit is "
                    f"{most:,}, past which only the operator can make keys"
                )

    async def _list_keys(self, caller: Caller, request: api.ListKeysRequest) -> Message:
        if request.tenant not in ("", caller.grant.tenant):
            _require_operator(caller)
        size = limits.page_items(request.page_size)
        found = sorted(
            (place, key)
            for key in await self._managed_by(caller)
            if request.tenant in ("", key.tenant)
            and (place := key.created_at + key.id) > request.page_token
        )
        return api.ListKeysResponse(
            keys=[self._describe(key) for _, key in found[:size]],
            next_page_token=found[size - 1][0] if len(found) > size else "",
        )

    async def _revoke_key(self, caller: Caller, request: api.RevokeKeyRequest) -> api.ApiKey:
        for key in await self._managed_by(caller):
            if key.id == request.id:
                await self._keys.revoke(key)
                return self._describe(key)
        raise NotFoundError("no such key; `memshard keys list` shows their ids")

    async def _managed_by(self, caller: Caller) -> list[StoredKey]:
        await self._keys.load()
        tenant = caller.grant.tenant
        return [key for key in self._keys.stored.values() if tenant in (DEFAULT_TENANT, key.tenant)]

    def _describe(self, key: StoredKey) -> api.ApiKey:
        return api.ApiKey(
            id=key.id,
            tenant=key.tenant,
            role=key.role,
            label=key.label,
            allowed_scopes=len(key.allowed),
            created_at=key.created_at,
            revoked=key.id in self._keys.revoked,
        )


async def describe_cluster(caller: Caller) -> api.Cluster:
    ring = caller.shards.rings.current
    shards = await asyncio.gather(*(_describe_shard(caller, name) for name in ring.members))
    for shard in shards:
        shard.share = ring.placement.shares.get(shard.name, 0.0)
    return api.Cluster(
        ring_version=ring.version, size=ring.size, previous_size=ring.previous_size, shards=shards
    )


async def _describe_shard(caller: Caller, name: str) -> api.Shard:
    now = time.monotonic()
    wait_s = min(_STATUS_TIMEOUT_S, (caller.deadline - now) / 2)
    caller = dataclasses.replace(caller, deadline=now + wait_s)
    try:
        shard = api.Shard.FromString(await caller.ask_shard(name, "GetShard", b"", b""))
    except MemshardError as error:
        return api.Shard(name=name, error=str(error))
    if shard.name != name:
        return api.Shard(name=name, error=f"{shard.name} answers at its address")
    return shard


async def _require_running(caller: Caller, name: str) -> None:
    if (await _describe_shard(caller, name)).error:
        # It may have just started, and a channel that has failed waits before it dials again.
        await asyncio.sleep(_REDIAL_S)
        if error := (await _describe_shard(caller, name)).error:
            raise FailedPreconditionError(f"{name} must run before the resize can start: {error}")


def _require_operator(caller: Caller) -> None:
    if caller.grant.tenant != DEFAULT_TENANT:
        raise PermissionDeniedError(f'this needs an admin key of the tenant "{DEFAULT_TENANT}"')
