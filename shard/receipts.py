"""What a write leaves behind so that its retry changes nothing: the reply without any content."""

import hashlib
import zlib
from typing import Any

from memshard.protos import limits
from memshard.protos import memory_pb2 as pb
from memshard.protos.errors import AlreadyExistsError
from memshard.shard.memory.ledger import new_id
from memshard.shard.memory.scope import Scope

_CHECK_BYTES = 4


def receipt_key(request: Any) -> bytes:
    request_id: str = getattr(request, "request_id", "")
    limits.check_size("request_id", request_id, limits.ID_BYTES)
    return request_id.encode()


def message_id(request_id: str, index: int) -> str:
    """Derived from the request, so that a retry can be told the ids without storing them."""
    if not request_id:
        return new_id("msg")
    return "msg_" + hashlib.blake2s(f"{index} {request_id}".encode(), digest_size=10).hexdigest()


def issue(request_id: bytes, asked: bytes, reply: Any) -> tuple[bytes, bytes] | None:
    """`asked` is what a true retry repeats, byte for byte."""
    if not request_id:
        return None
    if isinstance(reply, pb.RememberResponse):
        reply = pb.RememberResponse(
            stored=reply.stored, job_id=reply.job_id, forgotten=reply.forgotten
        )
    elif isinstance(reply, pb.Fact | pb.Episode | pb.Job):
        reply = type(reply)(id=reply.id)
    elif isinstance(reply, pb.Profile):
        reply = pb.Profile(version=reply.version)
    elif not isinstance(reply, pb.Removal | pb.ImportResponse):
        reply = type(reply)()
    return request_id, _check(asked) + reply.SerializeToString()


def redeem(scope: Scope, asked: bytes, request: Any, reply_type: type[Any], receipt: bytes) -> Any:
    """The first reply again, with whatever content the scope still holds."""
    if receipt[:_CHECK_BYTES] != _check(asked):
        raise AlreadyExistsError("this request_id was already used for a different request")
    reply = reply_type.FromString(receipt[_CHECK_BYTES:])
    if isinstance(reply, pb.RememberResponse):
        reply.message_ids.extend(
            message.id or message_id(request.request_id, index)
            for index, message in enumerate(request.messages)
        )
    elif isinstance(reply, pb.Fact | pb.Episode):
        if entry := scope.fact_or_episode(reply.id):
            return entry.whole()
    elif isinstance(reply, pb.Profile):
        if stored := dict(scope.profiles.versions()).get(reply.version):
            return pb.Profile.FromString(stored)
    elif isinstance(reply, pb.Message) and request.id in scope.messages.catalog.positions:
        return scope.messages.read(scope.messages.position_of(request.id))
    return reply


def _check(asked: bytes) -> bytes:
    return zlib.crc32(asked).to_bytes(_CHECK_BYTES)
