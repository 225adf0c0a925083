"""A shard's engine, put together. A call comes in as bytes and goes to the part that runs it."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Self

from google.protobuf.message import DecodeError

from memshard.common.bucket import Bucket
from memshard.common.logs import as_memshard_error
from memshard.common.settings import Clock
from memshard.protos import internal_pb2
from memshard.protos import memory_pb2 as pb
from memshard.protos.errors import InvalidArgumentError
from memshard.protos.limits import MIB, page_items
from memshard.protos.operations import MEMORY, operations_of
from memshard.protos.peers_pb2 import ScopesPart
from memshard.protos.scopes import parse_key
from memshard.shard.calls import Call, Calls, Reply, settled
from memshard.shard.deletions import Deletions
from memshard.shard.embedding import Embedding
from memshard.shard.handlers import paging
from memshard.shard.handlers.policy import Policy
from memshard.shard.learn.jobs import JobRunner
from memshard.shard.learn.learners import open_learners
from memshard.shard.memory.job_queue import COMPILE
from memshard.shard.memory.schema import Schema
from memshard.shard.memory.scope import Language, Scope
from memshard.shard.memory.themes import Themes
from memshard.shard.recall.embedder import Embedder
from memshard.shard.recall.lexicon import Lexicon
from memshard.shard.recalls import Recalls
from memshard.shard.settings import EngineSettings
from memshard.shard.storage.storage import Storage
from memshard.shard.upkeep import Upkeep
from memshard.shard.working_sets import WorkingSets

OPERATIONS = MEMORY | operations_of(internal_pb2.DESCRIPTOR.services_by_name["Internal"])

_MOST_COUNTED = 10_000


class ShardService:
    def __init__(
        self,
        storage: Storage,
        language: Language,
        policy: Policy,
        embedder: Embedder | None,
        settings: EngineSettings,
        clock: Clock,
    ) -> None:
        self.storage = storage
        self._policy = policy
        self._embedder = embedder
        cache_bytes = int(settings.memory.cache_mb * MIB)
        self._sets = WorkingSets(storage, language, policy.learners, cache_bytes, clock)
        self._jobs = JobRunner(self._sets, policy.learners, policy.review_threshold, clock)
        self._sets.on_wake = self._jobs.wake_at
        self.drop_closed = self._sets.drop_closed
        unused_days = settings.storage.archive_after_days
        embedding = Embedding(embedder, self._sets) if embedder else None
        self._upkeep = Upkeep(storage, self._sets, self._jobs, embedding, unused_days, clock)
        self._calls = Calls(self._sets, policy)
        recalls = Recalls(self._sets, self._calls, embedder, settings.memory.archive_timeout_s)
        deletions = Deletions(storage, self._sets, self._calls)
        self._special: dict[str, Callable[[Call], Reply]] = {
            "Recall": recalls.run,
            "Remember": self._remember,
            "CompileProfile": self._compile_profile,
            "Forget": deletions.forget,
            "ForgetAuthor": deletions.forget_author,
            "JoinShared": deletions.join_shared,
            "Erase": deletions.erase,
            "EraseUser": deletions.erase,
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
        language = Language(Lexicon.load(settings.memory.cache_mb * MIB / 4), schema, themes)
        embedder = Embedder.open(settings.embedder)
        storage = await Storage.open(directory, shard, bucket, settings.storage, clock)
        return cls(storage, language, policy, embedder, settings, clock)

    async def close(self) -> None:
        await self._calls.close()
        await self._jobs.close()
        await self._upkeep.close()
        await self._policy.learners.close()
        if self._embedder:
            await self._embedder.close()
        await self.storage.close()

    def handle(self, method: str, key: bytes, body: bytes) -> Reply:
        """`key` alone names the scope. Raises, or fails the future with, MemshardError only."""
        operation = OPERATIONS[method]
        try:
            call = Call(operation, key, body, operation.request.FromString(body))
        except DecodeError:
            raise InvalidArgumentError(f"the request is not a valid {method} request") from None
        try:
            return self._special.get(method, self._calls.run)(call)
        except Exception as error:
            raise as_memshard_error(error) from None

    def stats(self) -> dict[str, float]:
        sets, scopes = self._sets, [held.scope for held in self._sets]
        flagged = self.storage.names(flagged=True, handed_over=True, limit=_MOST_COUNTED)
        return {
            "cache_bytes": sets.cached_bytes,
            "cache_scopes": len(sets),
            "cache_hits": sets.hits,
            "cache_misses": sets.misses,
            "jobs_running": self._jobs.running,
            "jobs_queued": sum(len(scope.jobs.due_s) for scope in scopes),
            "review_queue_scopes": len(flagged),
            "cached_shared_scopes": sum(len(scope.messages.catalog.agents) > 1 for scope in scopes),
            **self._jobs.counts,
            **self.storage.stats(),
        }

    def _remember(self, call: Call) -> Reply:
        stored = self._calls.run(call)
        if call.request.learn != pb.RememberRequest.WAIT:
            return stored

        async def learned() -> bytes:
            data = await settled(stored)
            ids = set(pb.RememberResponse.FromString(data).message_ids)
            await self._jobs.finish(call.key, lambda job: not ids.isdisjoint(job.message_ids))
            return data

        return self._calls.later(learned())

    def _compile_profile(self, call: Call) -> Reply:
        async def compiled(requested: Reply) -> bytes:
            await settled(requested)
            await self._jobs.finish(call.key, lambda job: job.kind == COMPILE)
            return (await self._sets.run(call.key, Scope.current_profile)).SerializeToString()

        return self._calls.later(compiled(self._calls.run(call)))

    def _list_scopes(self, call: Call) -> Reply:
        request: pb.ListScopesRequest = call.request
        token, most = request.page_token, page_items(request.page_size)
        after = paging.decode_token(token, len(self.storage.name_of(call.key))) if token else b""
        tenant, flagged = parse_key(call.key).tenant, request.awaiting_review
        names = self.storage.names(
            tenant, after=after, flagged=flagged, handed_over=True, limit=most + 1
        )
        reply = ScopesPart(has_more=len(names) > most, ring_version=self.storage.ring_version)
        for name in names[:most]:
            entry = reply.entries.add(name=name)
            if not self.storage.was_handed_over(name) and (key := self._sets.key_of(name)):
                _, entry.kind, entry.id = parse_key(key)
        return reply.SerializeToString()

    def _archive(self, _: Call) -> Reply:
        async def archived() -> bytes:
            return (await self._upkeep.archive_now()).SerializeToString()

        return self._calls.later(archived())
