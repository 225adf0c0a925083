"""Running one call on one scope. Its reply leaves only once all that it reflects is durable."""

import asyncio
from collections.abc import Awaitable
from typing import Any, NamedTuple

from memshard.common.background import Tasks
from memshard.common.logs import as_memshard_error
from memshard.protos.operations import Operation
from memshard.shard import receipts
from memshard.shard.handlers.policy import Policy
from memshard.shard.handlers.table import HANDLERS
from memshard.shard.memory.items import ArchivedError
from memshard.shard.memory.scope import Scope
from memshard.shard.working_sets import NotYetError, WorkingSet, WorkingSets

Reply = bytes | asyncio.Future[bytes]


class Call(NamedTuple):
    operation: Operation
    key: bytes
    body: bytes
    request: Any


class Calls:
    def __init__(self, sets: WorkingSets, policy: Policy) -> None:
        self._sets = sets
        self._policy = policy
        self._tasks = Tasks()

    def run(self, call: Call) -> Reply:
        """Run the operation's handler: now if the scope is at hand, else as soon as it is."""
        try:
            return self._attempt(call, call.request)
        except (NotYetError, ArchivedError):
            # A handler may have filled in defaults, so each attempt parses the request anew.
            def attempt() -> Reply:
                return self._attempt(call, call.operation.request.FromString(call.body))

            return self.later(self._sets.retry(call.key, attempt))

    def later(self, work: Awaitable[Reply]) -> asyncio.Future[bytes]:
        async def guarded() -> bytes:
            try:
                return await settled(await work)
            except Exception as error:
                raise as_memshard_error(error) from None

        return self._tasks.start(guarded())

    async def close(self) -> None:
        await self._tasks.close()

    def _attempt(self, call: Call, request: Any) -> Reply:
        operation, held = call.operation, self._sets.get(call.key)
        held.rows.touch()
        handler = HANDLERS[operation.name]
        if not operation.writes:
            return when_durable(
                held, handler(held.scope, request, self._policy).SerializeToString()
            )
        request_id = receipts.receipt_key(request)
        if request_id and (receipt := held.rows.receipt(request_id)) is not None:
            reply = receipts.redeem(held.scope, call.body, request, operation.response, receipt)
            return when_durable(held, reply.SerializeToString())

        def write(scope: Scope) -> bytes:
            reply = handler(scope, request, self._policy)
            self._sets.commit(held, receipts.issue(request_id, call.body, reply))
            data: bytes = reply.SerializeToString()
            return data

        return when_durable(held, self._sets.change(held, write))


def when_durable(held: WorkingSet, data: bytes) -> Reply:
    """A reply may reflect any commit before it, so even a read waits for them."""
    unsynced = held.rows.unsynced
    return data if unsynced is None else unsynced.then(data)


async def settled(reply: Reply) -> bytes:
    return reply if isinstance(reply, bytes) else await reply
