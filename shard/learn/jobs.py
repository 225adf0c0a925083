"""Running a scope's jobs, one at a time. A job's result and its end are one commit.

The model is asked outside any change, so a job checks at commit that its input still exists.
"""

import asyncio
import logging
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from memshard.common.settings import Clock
from memshard.protos import memory_pb2 as pb
from memshard.protos.errors import (
    DeadlineExceededError,
    FailedPreconditionError,
    MemshardError,
    UnavailableError,
)
from memshard.shard.learn import compiler
from memshard.shard.learn.apply import apply_extraction
from memshard.shard.learn.batches import build_batch
from memshard.shard.learn.learners import Learners
from memshard.shard.learn.narrative import Narrative
from memshard.shard.learn.proposals import Batch, Extraction, ExtractionError
from memshard.shard.memory.job_queue import EXTRACT
from memshard.shard.memory.scope import Scope
from memshard.shard.memory.times import stamp
from memshard.shard.working_sets import WorkingSets

# With the back-off, this rides out about three hours without the model.
MOST_ATTEMPTS = 10

_MOST_SCOPES_AT_ONCE = 256
# Later work is found through the storage's index of wake times, and needs no timer.
_TIMER_HORIZON_S = 60
_LONGEST_BACK_OFF_S = 3600
_LONGEST_WAIT_S = 600
_FEW_JOBS, _PAUSE_PER_JOB_S = 16, 0.0001
_COUNTS = (
    "jobs_done",
    "jobs_retried",
    "jobs_failed",
    "proposals_rejected",
    "model_prompt_tokens",
    "model_completion_tokens",
)

_log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Started:
    ordinal: int
    job: pb.Job
    batch: Batch | None = None
    subject: str = ""
    profile: pb.Profile | None = None
    facts: list[pb.Fact] | None = None


class JobRunner:
    def __init__(
        self, sets: WorkingSets, learners: Learners, review_threshold: float, clock: Clock
    ) -> None:
        self._sets = sets
        self._learners = learners
        self._threshold = review_threshold
        self._clock = clock
        self._timers: dict[bytes, tuple[float, asyncio.TimerHandle]] = {}
        self._draining: dict[bytes, asyncio.Task[None]] = {}
        self._backlog: dict[bytes, None] = {}
        self._woken_again: set[bytes] = set()
        self._progress: dict[bytes, asyncio.Event] = {}
        self._closed = False
        self.counts = dict.fromkeys(_COUNTS, 0)

    @property
    def running(self) -> int:
        return len(self._draining)

    def wake_at(self, key: bytes, at_s: float) -> None:
        set_s, timer = self._timers.get(key, (math.inf, None))
        if at_s >= set_s or (delay_s := at_s - self._clock()) > _TIMER_HORIZON_S:
            return
        if timer:
            timer.cancel()
        # A timer can fire a little early, and would then find nothing due.
        timer = asyncio.get_running_loop().call_later(max(delay_s, 0) + 0.002, self._ring, key)
        self._timers[key] = at_s, timer

    def wake(self, key: bytes, *, awaited: bool = False) -> None:
        if self._closed:
            return
        if key in self._draining:
            self._woken_again.add(key)
        elif len(self._draining) < _MOST_SCOPES_AT_ONCE or awaited:
            self._backlog.pop(key, None)
            self._draining[key] = asyncio.create_task(self._drain(key))
        elif len(self._backlog) < 100 * _MOST_SCOPES_AT_ONCE:
            self._backlog[key] = None

    async def finish(self, key: bytes, wanted: Callable[[pb.Job], bool]) -> None:
        """Run the wanted jobs now, and wait until they are done. Raises if one has failed."""
        try:
            async with asyncio.timeout(_LONGEST_WAIT_S):
                while True:
                    progress = self._progress.setdefault(key, asyncio.Event())
                    waiting = await self._sets.run(key, partial(_hurry, wanted=wanted))
                    if not waiting:
                        return
                    self.wake(key, awaited=True)
                    if waiting > _FEW_JOBS:
                        # A look reads every waiting job, so one after each job would be quadratic.
                        await asyncio.sleep(waiting * _PAUSE_PER_JOB_S)
                    await progress.wait()
        except TimeoutError:
            raise DeadlineExceededError("stored, but the job is still not done") from None
        finally:
            # Other waiters make a new event, so none is left behind.
            self._report_progress(key)

    async def close(self) -> None:
        self._closed = True
        for _, timer in self._timers.values():
            timer.cancel()
        for task in self._draining.values():
            task.cancel()
        await asyncio.gather(*self._draining.values(), return_exceptions=True)

    def _ring(self, key: bytes) -> None:
        del self._timers[key]
        self.wake(key, awaited=key in self._progress)

    def _report_progress(self, key: bytes) -> None:
        if progress := self._progress.pop(key, None):
            progress.set()

    async def _drain(self, key: bytes) -> None:
        try:
            while started := await self._sets.run(key, self._start_next):
                await self._run(key, started)
                self._report_progress(key)
        except Exception as error:
            # The job is still stored, and the poll of wake times brings it up again, here or on
            # the shard that the scope is moving to.
            level = logging.DEBUG if isinstance(error, UnavailableError) else logging.ERROR
            _log.log(level, "background work on a scope stopped", exc_info=error)
            await asyncio.sleep(1)
            self._report_progress(key)
        finally:
            del self._draining[key]
            if key in self._woken_again:
                self._woken_again.remove(key)
                self.wake(key, awaited=True)
            elif self._backlog:
                self.wake(next(iter(self._backlog)))

    def _start_next(self, scope: Scope) -> _Started | None:
        ordinal = scope.jobs.first_due(scope.now)
        if ordinal is None:
            self.wake_at(scope.key, scope.wake_s)
            return None
        started = _Started(ordinal, scope.jobs.start(ordinal), subject=scope.id)
        if started.job.kind != EXTRACT:
            started.profile = scope.profiles.read()
            started.facts = compiler.facts_for_narrative(scope)
        elif started.job.message_ids:
            started.batch = build_batch(
                scope, started.job.message_ids, for_prompt=self._learners.uses_model
            )
        return started

    async def _run(self, key: bytes, started: _Started) -> None:
        try:
            conclude = await self._work(started)
        except ExtractionError as error:
            conclude = partial(self._fail, error=error)
        except Exception as error:
            conclude = partial(self._fail, error=_internal(error))
        try:
            await self._sets.run(key, partial(self._conclude, started=started, conclude=conclude))
        except MemshardError:
            raise
        except Exception as error:
            fail = partial(self._fail, error=_internal(error))
            await self._sets.run(key, partial(self._conclude, started=started, conclude=fail))

    async def _work(self, started: _Started) -> Callable[[Scope, pb.Job], None]:
        if started.profile is not None and started.facts is not None:
            narrative = await self._learners.narrate(
                started.profile, started.subject, started.facts
            )
            return partial(self._store_narrative, started=started, narrative=narrative)
        batch = started.batch or Batch(turns=())
        found = await self._learners.extractor.extract(batch) if batch.turns else Extraction()
        return partial(self._store_extraction, batch=batch, found=found)

    def _conclude(
        self, scope: Scope, started: _Started, conclude: Callable[[Scope, pb.Job], None]
    ) -> None:
        scope.jobs.running = None
        # After an erase the ordinal may be another job's.
        if started.ordinal in scope.jobs.due_s:
            job = scope.jobs.read(started.ordinal)
            if job.id == started.job.id:
                conclude(scope, job)
                scope.jobs.save(started.ordinal, job)

    def _store_extraction(self, scope: Scope, job: pb.Job, batch: Batch, found: Extraction) -> None:
        self._count_tokens(job, found)
        # The reply may reflect a message that was forgotten meanwhile: stay queued and ask again.
        if job.message_ids != [turn.id for turn in batch.turns] or not all(
            scope.holds_item(turn.id) for turn in batch.earlier
        ):
            return
        job.learned, refused = apply_extraction(scope, batch, found, self._threshold)
        job.rejected = found.rejected + refused
        self.counts["proposals_rejected"] += job.rejected
        self._succeed(job)
        compiler.follow_facts(scope, self._learners, at_once=True)

    def _store_narrative(
        self, scope: Scope, job: pb.Job, started: _Started, narrative: Narrative
    ) -> None:
        self._count_tokens(job, narrative)
        profile, known = scope.profiles.read(), scope.facts.by_id
        assert started.profile is not None and started.facts is not None
        if profile.version != started.profile.version or not all(
            fact.id in known and known[fact.id].holds(scope.present_s) for fact in started.facts
        ):
            return
        if compiler.set_narrative(profile, narrative):
            scope.profiles.add_version(profile, scope.stamp())
        if compiler.facts_for_narrative(scope) == started.facts:
            self._succeed(job)

    def _succeed(self, job: pb.Job) -> None:
        job.state, job.error = pb.Job.DONE, ""
        job.attempts += 1
        self.counts["jobs_done"] += 1

    def _fail(self, scope: Scope, job: pb.Job, error: ExtractionError) -> None:
        self._count_tokens(job, error)
        job.attempts += 1
        job.error = str(error)
        if error.retryable and job.attempts < MOST_ATTEMPTS:
            back_off_s = max(error.retry_after_s, 0.5 * 4 ** (job.attempts - 1))
            job.run_at = stamp(scope.now + min(back_off_s, _LONGEST_BACK_OFF_S))
            self.counts["jobs_retried"] += 1
        else:
            job.state = pb.Job.FAILED
            self.counts["jobs_failed"] += 1
            _log.warning("a job to %s failed: %s", job.kind, job.error)

    def _count_tokens(self, job: pb.Job, usage: Extraction | Narrative | ExtractionError) -> None:
        job.prompt_tokens += usage.prompt_tokens
        job.completion_tokens += usage.completion_tokens
        self.counts["model_prompt_tokens"] += usage.prompt_tokens
        self.counts["model_completion_tokens"] += usage.completion_tokens


def _hurry(scope: Scope, wanted: Callable[[pb.Job], bool]) -> int:
    """Returns how many jobs must run until the wanted ones are done."""
    waiting = 0
    for ordinal in reversed(scope.jobs.unfinished()):
        job = scope.jobs.read(ordinal)
        is_wanted = wanted(job)
        if is_wanted and job.state == pb.Job.FAILED:
            raise FailedPreconditionError(f"stored, but job {job.id} failed: {job.error}")
        # The extractions before a wanted job stand in its way.
        if is_wanted or (waiting and job.kind == EXTRACT and job.state == pb.Job.QUEUED):
            scope.jobs.hurry(ordinal, scope.now)
            waiting += 1
    return waiting


def _internal(error: Exception) -> ExtractionError:
    _log.error("a job failed", exc_info=error)
    return ExtractionError(f"internal error ({type(error).__name__})", retryable=False)
