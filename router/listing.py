"""A tenant's scopes, from all shards, in the order of their names in storage.

A name is the same on every shard, so the last one sent is a page token that outlives any resize.
"""

import asyncio
import base64

from memshard.common.ring import Ring, WrongShardError
from memshard.protos import limits
from memshard.protos.errors import UnavailableError
from memshard.protos.memory_pb2 import ListScopesRequest, ListScopesResponse, Scope
from memshard.protos.peers_pb2 import ScopesPart
from memshard.protos.scopes import tenant_key
from memshard.router.caller import Caller, parse

# Each shard is asked for more than its share, since the page ends where the first part does.
_SPARE_ITEMS = 8
_RETRY_S = 0.05


async def list_scopes(caller: Caller, body: bytes) -> bytes:
    """Runs until the caller's deadline cancels it."""
    request, rings = parse(ListScopesRequest, body), caller.shards.rings
    size = limits.page_items(request.page_size)
    request.page_size = min(size, 2 * size // rings.current.size + _SPARE_ITEMS)
    while (parts := await _parts(caller, rings.current, request.SerializeToString())) is None:
        rings.poller.hurry()
        await asyncio.sleep(_RETRY_S)

    entries = [entry for part in parts for entry in part.entries]
    found = {entry.name: Scope(kind=entry.kind, id=entry.id) for entry in entries if entry.id}
    names = sorted(found)
    ends = [part.entries[-1].name for part in parts if part.has_more]
    if len(names) > size:
        ends.append(names[size - 1])
    end = min(ends, default=b"")
    scopes = (found[name] for name in names if not end or name <= end)
    return ListScopesResponse(
        scopes=[scope for scope in scopes if caller.grant.allows(caller.key_of(scope))],
        next_page_token=base64.urlsafe_b64encode(end).decode(),
    ).SerializeToString()


async def _parts(caller: Caller, ring: Ring, body: bytes) -> list[ScopesPart] | None:
    """None if the ring has moved on, so that a scope could be on a shard that was not asked."""
    parts: list[ScopesPart] = []
    # A giver answers once what it cannot list is at its taker, so this order misses nothing.
    for shards in (ring.givers, ring.takers):
        try:
            parts += await asyncio.gather(*(_part(caller, shard, body) for shard in shards))
        except WrongShardError:
            return None
    return parts if all(part.ring_version <= ring.version for part in parts) else None


async def _part(caller: Caller, shard: str, body: bytes) -> ScopesPart:
    key = tenant_key(caller.grant.tenant)
    try:
        return ScopesPart.FromString(await caller.ask_shard(shard, "ListScopes", key, body))
    except WrongShardError:
        raise
    except UnavailableError as error:
        raise UnavailableError(f"{shard} is unavailable: {error}") from None
