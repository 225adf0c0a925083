"""Watching and retrying background jobs."""

from memshard.protos import memory_pb2 as pb
from memshard.protos.errors import FailedPreconditionError
from memshard.shard.handlers.paging import fill_page, in_arrival_order
from memshard.shard.handlers.policy import Policy
from memshard.shard.memory.scope import Scope


def list_jobs(scope: Scope, request: pb.ListRequest, _: Policy) -> pb.ListJobsResponse:
    def read(ordinal: int) -> pb.Job:
        job = scope.jobs.read(ordinal)
        if ordinal == scope.jobs.running:
            job.state = pb.Job.RUNNING
        return job

    ordinals = in_arrival_order(request, ((ordinal, ordinal) for ordinal in scope.jobs.rows))
    reply = pb.ListJobsResponse()
    reply.next_page_token = fill_page(request, reply.jobs, ordinals, read)
    return reply


def retry_job(scope: Scope, request: pb.RetryJobRequest, _: Policy) -> pb.Job:
    ordinal = scope.jobs.find(request.id)
    job = scope.jobs.read(ordinal)
    if job.state != pb.Job.FAILED:
        raise FailedPreconditionError("only a failed job can be retried")
    job.state, job.attempts, job.run_at = pb.Job.QUEUED, 0, scope.stamp()
    scope.jobs.save(ordinal, job)
    return job
