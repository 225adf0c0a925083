"""One admitted call that takes more than forwarding: who asks, and until when."""

import asyncio
import time
from dataclasses import dataclass
from typing import Any, TypeVar

from google.protobuf.message import DecodeError, Message

from memshard.protos.errors import InvalidArgumentError
from memshard.protos.memory_pb2 import Scope
from memshard.protos.scopes import scope_key
from memshard.router.keys import Grant
from memshard.router.shards import Shards

M = TypeVar("M", bound=Message)


def parse(kind: type[M], body: bytes) -> M:
    try:
        return kind.FromString(body)
    except DecodeError:
        raise InvalidArgumentError("the request is not a valid protobuf message") from None


@dataclass(frozen=True, slots=True)
class Caller:
    grant: Grant
    deadline: float
    trace: str
    shards: Shards

    def key_of(self, scope: Scope) -> bytes:
        return scope_key(self.grant.tenant, scope.kind, scope.id)

    def ask(self, method: str, key: bytes, request: Any) -> "asyncio.Future[bytes]":
        body = request.SerializeToString()
        return self.shards.call(method, key, body, self.deadline, self.trace)

    def ask_shard(
        self, shard: str, method: str, key: bytes, body: bytes
    ) -> "asyncio.Future[bytes]":
        left_s = self.deadline - time.monotonic()
        return self.shards.peers[shard].call(method, body, left_s, key, self.trace)
