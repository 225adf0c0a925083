"""The few calls that span shards. Every step can be repeated, so a retry finishes the job."""

import asyncio
import base64
import dataclasses
import hashlib
import time
from collections.abc import Iterable, Sequence

from google.protobuf.message import DecodeError, Message

from memshard.protos import internal_pb2 as internal
from memshard.protos import limits
from memshard.protos import memory_pb2 as api
from memshard.protos.errors import (
    InvalidArgumentError,
    MemshardError,
    PermissionDeniedError,
    UnauthenticatedError,
    UnavailableError,
)
from memshard.protos.peers_pb2 import ScopesPosition
from memshard.protos.scopes import scope_key, tenant_key
from memshard.router.caller import Caller, parse

_DEFAULT_TOKENS = 1500
_DEFAULT_PAGE = 100
_SHARED_PERCENT = 40
_CALLS_AT_ONCE = 64
_ERASE_ROUNDS = 8
_CALLERS_OWN_ERRORS = (InvalidArgumentError, PermissionDeniedError, UnauthenticatedError)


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


async def recall_with_shared(caller: Caller, key: bytes, body: bytes, patience_s: float) -> bytes:
    request = parse(api.RecallRequest, body)
    limits.check_count("the number of scopes in also", len(request.also), limits.SHARED_SCOPES)
    if any(scope.kind == "user" for scope in request.also):
        raise InvalidArgumentError("also takes groups and orgs, not users")
    keys = [caller.key_of(scope) for scope in request.also]
    for shared_key in keys:
        caller.grant.check(shared_key)
    names = [f"{scope.kind}:{scope.id}" for scope in request.also]
    request.ClearField("also")

    budget = request.max_tokens if request.HasField("max_tokens") else _DEFAULT_TOKENS
    each = budget * _SHARED_PERCENT // 100 // len(keys)
    request.max_tokens = budget - each * len(keys)
    own = caller.ask("Recall", key, request)
    # One token of each share pays for the line break before it.
    request.max_tokens = max(each - 1, 0)
    if not request.strict:
        now = time.monotonic()
        wait_s = min(patience_s, (caller.deadline - now) * 0.8)
        caller = dataclasses.replace(caller, deadline=now + wait_s)
    others = (caller.ask("Recall", shared_key, request) for shared_key in keys)
    first, *rest = await asyncio.gather(own, *others, return_exceptions=True)
    if isinstance(first, BaseException):
        raise first
    return _merge_recalls(first, names, rest, strict=request.strict)


def _merge_recalls(
    own: bytes, names: list[str], replies: Sequence[bytes | BaseException], *, strict: bool
) -> bytes:
    merged = api.RecallResponse.FromString(own)
    room = limits.REPLY_BYTES - len(own)
    for name, reply in zip(names, replies, strict=True):
        # Its text is in the answer twice.
        if isinstance(reply, bytes) and 2 * len(reply) > room:
            reply = MemshardError("the reply is too large: lower limit, or recall fewer scopes")
        entry = merged.shared.add()
        if isinstance(reply, bytes):
            entry.MergeFromString(reply)
            room -= len(reply) + len(entry.text.encode())
        elif strict or isinstance(reply, _CALLERS_OWN_ERRORS):
            raise reply
        if not isinstance(reply, bytes) or entry.degraded:
            merged.degraded.append(name)
    texts = dict.fromkeys([merged.text, *(entry.text for entry in merged.shared)])
    merged.text = "\n".join(filter(None, texts))
    return merged.SerializeToString()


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
