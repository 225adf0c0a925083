"""Writes and erases that span shards. Every step can be repeated, so a retry finishes."""

import asyncio
from collections.abc import Iterable
from functools import partial

from google.protobuf.message import Message

from memshard.common.background import for_each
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
    written = caller.shards.call(method, key, body, caller.deadline, caller.trace)
    # A call that fails, such as one that waits to learn, may have stored its messages.
    await asyncio.gather(written, return_exceptions=True)
    # An erase in progress must clear this scope again, and one that has ended took the note away.
    join.has_written = True
    await _ask_each(caller, "JoinShared", users, join)
    return written.result()


async def erase_user(caller: Caller, key: bytes, body: bytes) -> bytes:
    """The user's own scope goes last, so whatever fails before that, it still lists the others."""
    request = parse(api.EraseRequest, body)
    erase = internal.EraseUserRequest(request_id=request.request_id)
    clear = partial(_forget_author, caller, request.scope.id)
    for _ in range(_ERASE_ROUNDS):
        reply = internal.EraseUserResponse.FromString(await caller.ask("EraseUser", key, erase))
        if not reply.uncleared:
            return reply.removal.SerializeToString()
        new = [scope for scope in reply.uncleared if scope not in erase.cleared]
        # On a retry the first only repeats its count, and the second removes what came since.
        erase.shared_messages += await clear(new, request.request_id)
        erase.shared_messages += await clear(reply.uncleared, reply.watch)
        erase.cleared.extend(new)
        erase.watch = reply.watch
    raise UnavailableError("the user keeps writing in groups while being erased; try again")


async def _forget_author(
    caller: Caller, author: str, scopes: Iterable[api.Scope], request_id: str
) -> int:
    request = internal.ForgetAuthorRequest(request_id=request_id, author=author)
    replies = await _ask_each(caller, "ForgetAuthor", list(map(caller.key_of, scopes)), request)
    return sum(api.Removal.FromString(reply).messages for reply in replies)


async def _ask_each(
    caller: Caller, method: str, keys: list[bytes], request: Message
) -> list[bytes]:
    return await for_each(lambda key: caller.ask(method, key, request), keys, _CALLS_AT_ONCE)
