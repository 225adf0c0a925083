"""Lists, writes and erases that span shards. Every step can be repeated, so a retry finishes."""

import asyncio
import base64
import hashlib
from collections.abc import Iterable

from google.protobuf.message import DecodeError, Message

from memshard.protos import internal_pb2 as internal
from memshard.protos import limits
from memshard.protos import memory_pb2 as api
from memshard.protos.errors import (
    InvalidArgumentError,
    UnavailableError,
)
from memshard.protos.peers_pb2 import ScopesPosition
from memshard.protos.scopes import scope_key, tenant_key
from memshard.router.caller import Caller, parse

_DEFAULT_PAGE = 100
_CALLS_AT_ONCE = 64
_ERASE_ROUNDS = 8


async def list_scopes(caller: Caller, body: bytes) -> bytes:
    """Across a resize the list starts over: a scope may come twice, but none is left out."""
    request = parse(api.ListScopesRequest, body)
    rings, page = caller.shards.rings, api.ListScopesResponse()
    ring, position = rings.current, _position(request.page_token)
    if position.ring_version > ring.version:
        await rings.poller.fresh()
        ring = rings.current
    if position.ring_version != ring.version:
        position = ScopesPosition(ring_version=ring.version)
    # A scope reaches its taker before it leaves its giver, so this order meets it at least once.
    order = ring.givers + ring.takers
    room = request.page_size or _DEFAULT_PAGE
    while room > 0 and position.shard < len(order):
        request.page_size, request.page_token = room, position.shard_token
        key, shard = tenant_key(caller.grant.tenant), order[position.shard]
        reply = await caller.ask_shard(shard, "ListScopes", key, request.SerializeToString())
        part = api.ListScopesResponse.FromString(reply)
        page.scopes.extend(s for s in part.scopes if caller.grant.allows(caller.key_of(s)))
        room -= len(part.scopes)
        position.shard_token = part.next_page_token
        if part.next_page_token:
            break
        position.shard += 1
    if position.shard >= len(order):
        await rings.poller.fresh()
    if position.shard < len(order) or rings.current.version != ring.version:
        page.next_page_token = base64.urlsafe_b64encode(position.SerializeToString()).decode()
    return page.SerializeToString()


def _position(token: str) -> ScopesPosition:
    try:
        position = ScopesPosition.FromString(base64.b64decode(token, b"-_", validate=True))
    except (ValueError, DecodeError):
        position = ScopesPosition()
    if token and not position.ring_version:
        raise InvalidArgumentError("page_token is not one that this list returned")
    return position


async def write_shared(caller: Caller, method: str, key: bytes, body: bytes) -> bytes:
    """An author's scope must know of the group, or erasing the author would miss these messages."""
    request: api.RememberRequest | api.ImportRequest
    if method == "Remember":
        request = parse(api.RememberRequest, body)
        authors = {message.author for message in request.messages}
    else:
        request = parse(api.ImportRequest, body)
        authors = {record.message.author for record in request.records}
    authors.discard("")
    limits.check_count("the number of authors", len(authors), limits.MESSAGES_PER_CALL)
    for author in authors:
        limits.check_size("message.author", author, limits.ID_BYTES)
    users = [scope_key(caller.grant.tenant, "user", author) for author in authors]
    join = internal.JoinSharedRequest(shared=request.scope)
    await _ask_each(caller, "JoinShared", users, join)
    reply = await caller.shards.call(method, key, body, caller.deadline, caller.trace)
    # Again, since an erase between the two steps took the note away but not yet the messages.
    await _ask_each(caller, "JoinShared", users, join)
    return reply


async def erase_user(caller: Caller, key: bytes, body: bytes) -> bytes:
    """The user's messages in shared scopes go first, while the user's scope still lists them."""
    request = parse(api.EraseRequest, body)
    erase = internal.EraseUserRequest(request_id=request.request_id)
    forget = internal.ForgetAuthorRequest(request_id=request.request_id, author=request.scope.id)
    for _ in range(_ERASE_ROUNDS):
        reply = internal.EraseUserResponse.FromString(await caller.ask("EraseUser", key, erase))
        if not reply.uncleared:
            break
        erase.shared_messages += await _forget_author(caller, reply.uncleared, forget)
        erase.cleared.extend(reply.uncleared)
    else:
        raise UnavailableError("the user keeps joining groups while being erased; try again")
    # Once more, for what was written there meanwhile.
    if request.request_id:
        forget.request_id = hashlib.sha256(b"again:" + request.request_id.encode()).hexdigest()
    reply.removal.shared_messages += await _forget_author(caller, erase.cleared, forget)
    return reply.removal.SerializeToString()


async def _forget_author(caller: Caller, scopes: Iterable[api.Scope], request: Message) -> int:
    replies = await _ask_each(caller, "ForgetAuthor", list(map(caller.key_of, scopes)), request)
    return sum(api.Removal.FromString(reply).messages for reply in replies)


async def _ask_each(
    caller: Caller, method: str, keys: list[bytes], request: Message
) -> list[bytes]:
    replies: list[bytes] = []
    for start in range(0, len(keys), _CALLS_AT_ONCE):
        some = keys[start : start + _CALLS_AT_ONCE]
        replies += await asyncio.gather(*(caller.ask(method, key, request) for key in some))
    return replies
