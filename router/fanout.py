"""Writes and erases that span shards. Every step can be repeated, so a retry finishes."""

import asyncio
import hashlib
from collections.abc import Iterable

from google.protobuf.message import Message

from memshard.protos import internal_pb2 as internal
from memshard.protos import limits
from memshard.protos import memory_pb2 as api
from memshard.protos.errors import PermissionDeniedError, UnavailableError
from memshard.protos.scopes import scope_key
from memshard.router.caller import Caller, parse

_CALLS_AT_ONCE = 64
_ERASE_ROUNDS = 8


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
    if not all(map(caller.grant.allows, users)):
        raise PermissionDeniedError(
            "this API key is not allowed the user who is a message's author"
        )
    join = internal.JoinSharedRequest(shared=request.scope)
    join.DiscardUnknownFields()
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
