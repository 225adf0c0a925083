"""The calls that remove data. Each answers only once a restore could not undo it."""

import asyncio
import secrets
from dataclasses import dataclass, field
from functools import partial

from memshard.protos import internal_pb2
from memshard.protos import memory_pb2 as pb
from memshard.protos.errors import DataLossError, NotFoundError
from memshard.shard import receipts
from memshard.shard.calls import Call, Calls, Reply, settled
from memshard.shard.handlers import sharing
from memshard.shard.storage.storage import ScopeRows, Storage
from memshard.shard.working_sets import WorkingSets

# The request's bytes differ between a router's rounds, so any erase repeats any other.
_ERASE = b"erase"
# The longest that an erase whose router has gone holds up the user's writes to shared scopes.
_WATCH_S = 5.0


@dataclass
class _Watch:
    """Over a user whose messages a router is clearing from shared scopes."""

    ended: asyncio.Event = field(default_factory=asyncio.Event)
    token: str = field(default_factory=secrets.token_hex)


class Deletions:
    def __init__(self, storage: Storage, sets: WorkingSets, calls: Calls) -> None:
        self._storage = storage
        self._sets = sets
        self._calls = calls
        # A restart loses these, which only costs an erase another round.
        self._watches: dict[bytes, _Watch] = {}

    def forget(self, call: Call) -> Reply:
        async def shipped() -> bytes:
            try:
                data = await settled(self._calls.run(call))
            except NotFoundError:
                # This may repeat a forget that the bucket did not take.
                if _awaits_purge(self._storage.scope_of(call.key)):
                    await self._storage.try_to_ship()
                raise
            await self._storage.try_to_ship()
            return data

        return self._calls.later(shipped())

    def forget_author(self, call: Call) -> Reply:
        """Part of an erase, which is final at once: the purge does not wait for its hour."""

        async def purged() -> bytes:
            data = await settled(self._calls.run(call))
            if _awaits_purge(rows := self._storage.scope_of(call.key)):
                await rows.purge()
            return data

        return self._calls.later(purged())

    def join_shared(self, call: Call) -> Reply:
        """A write that has landed sends an erase round again. A new one waits, so that it ends."""
        if (watch := self._watches.get(call.key)) is None:
            return self._calls.run(call)
        if call.request.has_written:
            watch.token = secrets.token_hex()
            return self._calls.run(call)

        async def joined() -> Reply:
            await watch.ended.wait()
            return self._calls.run(call)

        return self._calls.later(joined())

    def erase(self, call: Call) -> Reply:
        return self._calls.later(self._erase(call))

    async def _erase(self, call: Call) -> bytes:
        key, request = call.key, call.request
        try:
            held = await self._sets.retry(key, partial(self._sets.get, key))
        except DataLossError:
            # What cannot be read or counted can still be erased.
            return await self._destroy(call, self._storage.scope_of(key), pb.Removal())
        # Nothing is awaited from here until the scope is held, so the count is what gets erased.
        scope, request_id = held.scope, receipts.receipt_key(request)
        if request_id and (receipt := held.rows.receipt(request_id)) is not None:
            return _answer(call, receipts.redeem(scope, _ERASE, request, pb.Removal, receipt))
        removal = scope.inventory()
        if isinstance(request, internal_pb2.EraseUserRequest):
            if (joined := sharing.joined(scope)) and (left := self._left(key, joined, request)):
                return left
            removal.shared_messages = request.shared_messages
        return await self._destroy(call, held.rows, removal)

    def _left(
        self, key: bytes, joined: list[pb.Scope], request: internal_pb2.EraseUserRequest
    ) -> bytes | None:
        """The reply that names the shared scopes which may still hold the user's messages."""
        if key not in self._watches:
            self._watches[key] = _Watch()
            asyncio.get_running_loop().call_later(_WATCH_S, self._end, key, self._watches[key])
        # Had the scope moved away and back, another shard could have seen a write.
        watch = f"{self._storage.ring_version} {self._watches[key].token}"
        uncleared = [s for s in joined if request.watch != watch or s not in request.cleared]
        reply = internal_pb2.EraseUserResponse(uncleared=uncleared, watch=watch)
        return reply.SerializeToString() if uncleared else None

    def _end(self, key: bytes, watch: _Watch | None) -> None:
        if watch is not None and self._watches.get(key) is watch:
            self._watches.pop(key).ended.set()

    async def _destroy(self, call: Call, rows: ScopeRows, removal: pb.Removal) -> bytes:
        self._end(call.key, self._watches.get(call.key))
        self._sets.drop(call.key)
        await rows.erase(receipts.issue(receipts.receipt_key(call.request), _ERASE, removal))
        return _answer(call, removal)


def _awaits_purge(rows: ScopeRows) -> bool:
    return rows.head is not None and rows.head.purge_at is not None


def _answer(call: Call, removal: pb.Removal) -> bytes:
    if isinstance(call.request, internal_pb2.EraseUserRequest):
        return internal_pb2.EraseUserResponse(removal=removal).SerializeToString()
    return removal.SerializeToString()
