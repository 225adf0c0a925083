"""A user's scope knows the groups and orgs that the user wrote in, so that an erase finds them."""

import numpy as np

from memshard.protos import internal_pb2
from memshard.protos import memory_pb2 as pb
from memshard.protos.errors import InvalidArgumentError
from memshard.shard.handlers.policy import Policy
from memshard.shard.memory.forgetting import forget_messages
from memshard.shard.memory.ledger import SHARED
from memshard.shard.memory.scope import Scope


def joined(scope: Scope) -> list[pb.Scope]:
    return [pb.Scope.FromString(data) for _, data in scope.ledger.scan(SHARED)]


def join_shared(
    scope: Scope, request: internal_pb2.JoinSharedRequest, _: Policy
) -> internal_pb2.Nothing:
    if request.shared not in joined(scope):
        scope.ledger.put(SHARED, scope.ledger.next_ordinal(), request.shared.SerializeToString())
    return internal_pb2.Nothing()


def forget_author(scope: Scope, request: internal_pb2.ForgetAuthorRequest, _: Policy) -> pb.Removal:
    if not request.author:
        raise InvalidArgumentError("author must not be empty")
    catalog = scope.messages.catalog
    written = catalog.passing(None) & catalog.labelled({"author": request.author})
    return forget_messages(scope, np.flatnonzero(written).tolist())
