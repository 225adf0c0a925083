"""A scope's jobs as rows. A job is queued in the same commit as the write that needs it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

from memshard.protos import memory_pb2 as pb
from memshard.protos.errors import NotFoundError
from memshard.shard.memory.ledger import JOB, Ledger, new_id
from memshard.shard.memory.times import seconds, stamp

EXTRACT, COMPILE = "extract", "compile"
MESSAGES_PER_JOB = 32
# What a job learns is stored in one step, during which the shard serves nobody else.
_CHARACTERS_PER_JOB = 32 * 1024

_DONE_JOBS_KEPT = 8
_BYTES_PER_JOB = 1000


@dataclass(slots=True)
class _Gathering:
    """The job that still takes messages."""

    ordinal: int
    job: pb.Job
    conversation: str
    characters: int = 0


class JobQueue:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.rows: dict[int, bytes] = {}
        self.due_s: dict[int, float] = {}
        """When each queued job should run."""
        self.running: int | None = None
        self._done: list[int] = []
        self._compile: int | None = None
        self._gathering: _Gathering | None = None

    @property
    def nbytes(self) -> int:
        return len(self.rows) * _BYTES_PER_JOB

    @property
    def next_due_s(self) -> float:
        if len(self.due_s) < 2:
            return next(iter(self.due_s.values()), math.inf)
        return min(map(self.due_s.__getitem__, self._at_the_front()))

    def load(self, ordinal: int, data: bytes) -> None:
        self.rows[ordinal] = data
        self._take_in(ordinal, self.read(ordinal))

    def read(self, ordinal: int) -> pb.Job:
        return pb.Job.FromString(self.rows[ordinal])

    def first_due(self, now: float) -> int | None:
        return next(
            (ordinal for ordinal in self._at_the_front() if self.due_s[ordinal] <= now), None
        )

    def unfinished(self) -> list[int]:
        return [ordinal for ordinal in self.rows if ordinal not in self._done]

    def find(self, job_id: str) -> int:
        for ordinal in reversed(self.rows):
            if self.read(ordinal).id == job_id:
                return ordinal
        raise NotFoundError(f"this scope has no job {job_id[:80]!r}")

    def gather(self, messages: Iterable[pb.Message], now: float, delay_s: float) -> str:
        """Queue turns for extraction, each job from one conversation. Returns the last job's id."""
        changed: dict[int, pb.Job] = {}
        for message in messages:
            role, conversation, open_job = message.role, message.conversation, self._gathering
            if not (open_job and open_job.conversation == conversation):
                if role != "user":
                    continue
                job = _new_job(EXTRACT, now, delay_s)
                open_job = _Gathering(self._ledger.next_ordinal(), job, conversation)
                self.due_s[open_job.ordinal] = seconds(job.run_at)
            elif role not in ("user", "assistant"):
                continue
            job = changed[open_job.ordinal] = open_job.job
            job.message_ids.append(message.id)
            if role == "user":
                open_job.characters += len(message.content) + len(message.parts_json)
            is_full = open_job.characters >= _CHARACTERS_PER_JOB
            is_full = is_full or len(job.message_ids) == MESSAGES_PER_JOB
            self._gathering = None if is_full else open_job
        for ordinal, job in changed.items():
            self._put(ordinal, job)
        return job.id if changed else ""

    def request_compile(self, now: float, delay_s: float) -> None:
        """A scope has one unfinished compile job at most; a failed one gets another chance."""
        ordinal = self._compile
        if ordinal not in self.due_s or ordinal is None:
            self.save(ordinal or self._ledger.next_ordinal(), _new_job(COMPILE, now, delay_s))
        elif not delay_s:
            self.hurry(ordinal, now)

    def hurry(self, ordinal: int, now: float) -> None:
        """Run it now, unless it is backing off after a failure."""
        if not self.read(ordinal).attempts:
            self.due_s[ordinal] = now

    def start(self, ordinal: int) -> pb.Job:
        self.running = ordinal
        self._stop_gathering(ordinal)
        return self.read(ordinal)

    def save(self, ordinal: int, job: pb.Job) -> None:
        self._stop_gathering(ordinal)
        self._put(ordinal, job)
        self._take_in(ordinal, job)
        while len(self._done) > _DONE_JOBS_KEPT:
            oldest = self._done.pop(0)
            del self.rows[oldest]
            self._ledger.delete(JOB, oldest)

    def drop_messages(self, message_ids: set[str]) -> None:
        for ordinal in list(self.rows):
            job = self.read(ordinal)
            if not message_ids.isdisjoint(job.message_ids):
                job.message_ids[:] = [kept for kept in job.message_ids if kept not in message_ids]
                self.save(ordinal, job)

    def _at_the_front(self) -> list[int]:
        """Turns are read in order, or "I left" could be read before "I work at" and end nothing."""
        front = list(islice(self.due_s, 2))
        if self._compile in front:
            return front
        return [*front[:1], self._compile] if self._compile in self.due_s else front[:1]

    def _stop_gathering(self, ordinal: int) -> None:
        if self._gathering and self._gathering.ordinal == ordinal:
            self._gathering = None

    def _put(self, ordinal: int, job: pb.Job) -> None:
        self.rows[ordinal] = data = job.SerializeToString()
        self._ledger.put(JOB, ordinal, data)

    def _take_in(self, ordinal: int, job: pb.Job) -> None:
        if job.kind == COMPILE and (job.state != pb.Job.DONE or ordinal == self._compile):
            self._compile = None if job.state == pb.Job.DONE else ordinal
        if job.state == pb.Job.QUEUED:
            self.due_s[ordinal] = seconds(job.run_at)
            return
        self.due_s.pop(ordinal, None)
        if job.state == pb.Job.DONE and ordinal not in self._done:
            self._done.append(ordinal)


def _new_job(kind: str, now: float, delay_s: float) -> pb.Job:
    return pb.Job(
        id=new_id("job"),
        kind=kind,
        state=pb.Job.QUEUED,
        created_at=stamp(now),
        run_at=stamp(now + delay_s),
    )
