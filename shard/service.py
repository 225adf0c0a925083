"""A shard's engine: a call comes in as bytes, and its reply leaves once it is safe to show."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any, Self

from google.protobuf.message import DecodeError

from memshard.common.bucket import Bucket
from memshard.common.settings import Clock
from memshard.protos import internal_pb2
from memshard.protos import memory_pb2 as pb
from memshard.protos.errors import (
    DataLossError,
    InvalidArgumentError,
    MemshardError,
    UnavailableError,
)
from memshard.protos.limits import MIB
from memshard.protos.operations import MEMORY, Operation, operations_of
from memshard.protos.scopes import parse_key
from memshard.shard import receipts
from memshard.shard.faults import log_fault
from memshard.shard.handlers import paging, sharing
from memshard.shard.handlers.policy import Policy
from memshard.shard.handlers.table import HANDLERS
from memshard.shard.learn.jobs import JobRunner
from memshard.shard.learn.learners import open_learners
from memshard.shard.memory.items import ArchivedError
from memshard.shard.memory.job_queue import COMPILE
from memshard.shard.memory.schema import Schema
from memshard.shard.memory.scope import Language, Scope
from memshard.shard.memory.themes import Themes
from memshard.shard.recall.lexicon import Lexicon
from memshard.shard.recall.recall import recall
from memshard.shard.settings import EngineSettings
from memshard.shard.storage.storage import ScopeRows, Storage
from memshard.shard.upkeep import Upkeep
from memshard.shard.working_sets import NotYetError, WorkingSet, WorkingSets

Reply = bytes | asyncio.Future[bytes]

OPERATIONS = MEMORY | operations_of(internal_pb2.DESCRIPTOR.services_by_name["Internal"])

_log = logging.getLogger(__name__)


class ShardService:
    def __init__(
        self,
        storage: Storage,
        language: Language,
        policy: Policy,
        settings: EngineSettings,
        clock: Clock,
    ) -> None:
        self.storage = storage
        self._policy = policy
        self._archive_timeout_s = settings.memory.archive_timeout_s
        cache_bytes = int(settings.memory.cache_mb * MIB)
        self._sets = WorkingSets(storage, language, policy.learners, cache_bytes, clock)
        self._jobs = JobRunner(self._sets, policy.learners, policy.review_threshold, clock)
        self._sets.on_wake = self._jobs.wake_at
        unused_days = settings.storage.archive_after_days
        self._upkeep = Upkeep(storage, self._sets, self._jobs, unused_days, clock)
        self._calls: set[asyncio.Future[bytes]] = set()
        self._special: dict[str, Callable[[Operation, bytes, bytes, Any], Reply]] = {
            "Recall": self._recall,
            "Remember": self._remember,
            "CompileProfile": self._compile_profile,
            "ForgetAuthor": self._forget_author,
            "Erase": self._erase,
            "EraseUser": self._erase,
            "ListScopes": self._list_scopes,
            "ArchiveShard": self._archive,
        }

    @classmethod
    async def open(
        cls,
        directory: Path,
        shard: str,
        bucket: Bucket,
        settings: EngineSettings,
        clock: Clock = time.time,
    ) -> Self:
        learn = settings.learn
        try:
            schema, themes = Schema.load(learn.predicates_file), Themes.load(learn.themes_file)
        except ValueError as error:
            raise InvalidArgumentError(str(error)) from None
        policy = Policy(open_learners(learn, schema, themes), learn.review_threshold)
        storage = await Storage.open(directory, shard, bucket, settings.storage, clock)
        return cls(storage, Language(Lexicon.load(), schema, themes), policy, settings, clock)

    async def close(self) -> None:
        await self._jobs.close()
        await self._upkeep.close()
        await self._policy.learners.close()
        await self.storage.close()

    def handle(self, method: str, key: bytes, body: bytes) -> Reply:
        """`key` alone names the scope. Raises, or fails the future with, MemshardError only."""
        try:
            operation = OPERATIONS[method]
            request = operation.request.FromString(body)
            return self._special.get(method, self._step)(operation, key, body, request)
        except MemshardError:
            raise
        except DecodeError:
            raise InvalidArgumentError(f"the request is not a valid {method} request") from None
        except Exception as error:
            raise _internal(error) from None

    def stats(self) -> dict[str, float]:
        sets, scopes = self._sets, [held.scope for held in self._sets]
        return {
            "cache_bytes": sets.cached_bytes,
            "cache_scopes": len(sets),
            "cache_hits": sets.hits,
            "cache_misses": sets.misses,
            "jobs_running": self._jobs.running,
            "jobs_queued": sum(len(scope.jobs.due_s) for scope in scopes),
            "review_queue": sum(len(scope.facts.pending) for scope in scopes),
            "shared_scopes": sum(len(scope.messages.catalog.agents) > 1 for scope in scopes),
            **self._jobs.counts,
            **self.storage.stats(),
        }

    def _step(self, operation: Operation, key: bytes, body: bytes, request: Any) -> Reply:
        try:
            return self._attempt(operation, key, body, request)
        except (NotYetError, ArchivedError):
            # A handler may have filled in defaults, so each attempt parses the request anew.
            def attempt() -> Reply:
                return self._attempt(operation, key, body, operation.request.FromString(body))

            return self._later(self._sets.retry(key, attempt))

    def _attempt(self, operation: Operation, key: bytes, body: bytes, request: Any) -> Reply:
        held = self._sets.get(key)
        held.rows.touch()
        handler = HANDLERS[operation.name]
        if not operation.writes:
            reply = handler(held.scope, request, self._policy)
            return _when_durable(held, reply.SerializeToString())
        request_id = receipts.receipt_key(request)
        if request_id and (receipt := held.rows.receipt(request_id)) is not None:
            reply = receipts.redeem(held.scope, body, request, operation.response, receipt)
            return _when_durable(held, reply.SerializeToString())

        def write(scope: Scope) -> bytes:
            reply = handler(scope, request, self._policy)
            self._sets.commit(
                held, (request_id, receipts.issue(body, reply)) if request_id else None
            )
            data: bytes = reply.SerializeToString()
            return data

        return _when_durable(held, self._sets.change(held, write))

    def _recall(self, _: Operation, key: bytes, _body: bytes, request: pb.RecallRequest) -> Reply:
        try:
            return self._recall_now(key, request, [])
        except (NotYetError, ArchivedError):
            return self._later(self._recall_later(key, request))

    def _recall_now(self, key: bytes, request: pb.RecallRequest, degraded: list[str]) -> Reply:
        held = self._sets.get(key)
        held.rows.touch()
        scope = held.scope
        shown_bytes = scope.shown_bytes
        data = recall(scope, request, degraded)
        if scope.shown_bytes != shown_bytes or scope.facts.used or scope.episodes.used:
            self._sets.note_growth(held)
        return _when_durable(held, data)

    async def _recall_later(self, key: bytes, request: pb.RecallRequest) -> Reply:
        degraded: list[str] = []
        while True:
            try:
                return self._recall_now(key, request, degraded)
            except NotYetError as waiting:
                await waiting.until()
            except ArchivedError as archived:
                # The fetch goes on after a timeout, so that the next recall finds the items hot.
                thawed = self._later(self._thaw(key, archived.packs))
                await asyncio.wait([thawed], timeout=self._archive_timeout_s)
                if not thawed.done() or thawed.exception():
                    if request.strict:
                        raise UnavailableError("the archive did not answer in time") from None
                    degraded.append("archive")

    async def _thaw(self, key: bytes, packs: set[str]) -> bytes:
        await self._sets.thaw(key, packs)
        return b""

    def _remember(
        self, operation: Operation, key: bytes, body: bytes, request: pb.RememberRequest
    ) -> Reply:
        stored = self._step(operation, key, body, request)
        if request.learn != request.WAIT:
            return stored

        async def learned() -> bytes:
            data = await _settled(stored)
            ids = set(pb.RememberResponse.FromString(data).message_ids)
            await self._jobs.finish(key, lambda job: not ids.isdisjoint(job.message_ids))
            return data

        return self._later(learned())

    def _compile_profile(
        self, operation: Operation, key: bytes, body: bytes, request: Any
    ) -> Reply:
        async def compiled(requested: Reply) -> bytes:
            await _settled(requested)
            await self._jobs.finish(key, lambda job: job.kind == COMPILE)
            return (await self._sets.run(key, Scope.current_profile)).SerializeToString()

        return self._later(compiled(self._step(operation, key, body, request)))

    def _forget_author(self, operation: Operation, key: bytes, body: bytes, request: Any) -> Reply:
        async def purged(forgotten: Reply) -> bytes:
            data = await _settled(forgotten)
            if pb.Removal.FromString(data).messages:
                held = await self._sets.retry(key, partial(self._sets.get, key))
                await held.rows.purge()
            return data

        return self._later(purged(self._step(operation, key, body, request)))

    def _erase(self, operation: Operation, key: bytes, _body: bytes, request: Any) -> Reply:
        of_user = isinstance(request, internal_pb2.EraseUserRequest)
        request_id = receipts.receipt_key(request)

        def answer(removal: pb.Removal) -> bytes:
            reply = internal_pb2.EraseUserResponse(removal=removal) if of_user else removal
            return reply.SerializeToString()

        async def erase(rows: ScopeRows, removal: pb.Removal) -> bytes:
            self._sets.drop(key)
            await rows.erase(
                (request_id, receipts.issue(b"erase", removal)) if request_id else None
            )
            return answer(removal)

        async def erased() -> Reply:
            # Nothing is awaited between here and `erase`, so the count is what gets erased.
            try:
                held = await self._sets.retry(key, partial(self._sets.get, key))
            except DataLossError:
                # What cannot be read or counted can still be erased.
                return await erase(self.storage.scope(self.storage.name_of(key)), pb.Removal())
            scope = held.scope
            if request_id and (receipt := held.rows.receipt(request_id)) is not None:
                return answer(receipts.redeem(scope, b"erase", request, pb.Removal, receipt))
            removal = scope.inventory()
            if of_user:
                if uncleared := [s for s in sharing.joined(scope) if s not in request.cleared]:
                    return internal_pb2.EraseUserResponse(uncleared=uncleared).SerializeToString()
                removal.shared_messages = request.shared_messages
            return await erase(held.rows, removal)

        return self._later(erased())

    def _list_scopes(
        self, _: Operation, key: bytes, _body: bytes, request: pb.ListScopesRequest
    ) -> Reply:
        token, most = request.page_token, paging.page_size(request)
        after = paging.decode_token(token, len(self.storage.name_of(key))) if token else b""
        names = self.storage.names(
            parse_key(key).tenant, after=after, flagged=request.awaiting_review, limit=most
        )
        reply = pb.ListScopesResponse()
        for name in names:
            if found := self._sets.key_of(name):
                scope = parse_key(found)
                reply.scopes.add(kind=scope.kind, id=scope.id)
        if len(names) == most:
            reply.next_page_token = paging.encode_token(names[-1])
        return reply.SerializeToString()

    def _archive(self, *_: object) -> Reply:
        async def archived() -> bytes:
            return (await self._upkeep.archive_now()).SerializeToString()

        return self._later(archived())

    def _later(self, work: Awaitable[Reply]) -> asyncio.Future[bytes]:
        async def guarded() -> bytes:
            try:
                return await _settled(await work)
            except MemshardError:
                raise
            except Exception as error:
                raise _internal(error) from None

        call = asyncio.create_task(guarded())
        self._calls.add(call)
        call.add_done_callback(self._calls.discard)
        return call


def _when_durable(held: WorkingSet, data: bytes) -> Reply:
    """A reply may reflect any commit before it, so even a read waits for them."""
    unsynced = held.rows.unsynced
    if unsynced is None:
        return data
    reply: asyncio.Future[bytes] = unsynced.get_loop().create_future()

    def release(_: object) -> None:
        if error := unsynced.exception():
            reply.set_exception(error if isinstance(error, MemshardError) else _internal(error))
        else:
            reply.set_result(data)

    unsynced.add_done_callback(release)
    return reply


async def _settled(reply: Reply) -> bytes:
    return reply if isinstance(reply, bytes) else await reply


def _internal(error: BaseException) -> MemshardError:
    log_fault(_log, "a call failed", error)
    return MemshardError(f"internal error ({type(error).__name__}); the shard's log has the place")
