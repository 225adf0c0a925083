"""The exception tree. Each class is one machine-readable reason, the same on every interface.

A message may quote the caller's input: return it to the caller, but log only the reason.
"""

from typing import ClassVar

from grpc import StatusCode

REASON_KEY = "memshard-reason"
RETRY_AFTER_KEY = "memshard-retry-after-ms"

_BY_REASON: dict[str, type["MemshardError"]] = {}
_BY_CODE: dict[StatusCode, type["MemshardError"]] = {}


class MemshardError(Exception):
    """Base of every error that memshard raises."""

    code: ClassVar[StatusCode] = StatusCode.INTERNAL
    reason: ClassVar[str] = "INTERNAL"

    def __init__(self, message: str, *, retry_after_ms: int = 0) -> None:
        super().__init__(message)
        self.retry_after_ms = retry_after_ms

    def __init_subclass__(cls) -> None:
        _BY_REASON.setdefault(cls.reason, cls)
        _BY_CODE.setdefault(cls.code, cls)


class InvalidArgumentError(MemshardError):
    """The request is malformed or past a limit. Sending it again cannot help."""

    code, reason = StatusCode.INVALID_ARGUMENT, "INVALID_ARGUMENT"


class NotFoundError(MemshardError):
    """The scope holds nothing under that id."""

    code, reason = StatusCode.NOT_FOUND, "NOT_FOUND"


class AlreadyExistsError(MemshardError):
    """An id or request id was used before, with other content."""

    code, reason = StatusCode.ALREADY_EXISTS, "ALREADY_EXISTS"


class VersionConflictError(MemshardError):
    """A compare-and-set lost. Read again, then decide."""

    code, reason = StatusCode.ABORTED, "VERSION_CONFLICT"


class FailedPreconditionError(MemshardError):
    """The state of the item, the data directory or the cluster does not allow this."""

    code, reason = StatusCode.FAILED_PRECONDITION, "FAILED_PRECONDITION"


class UnauthenticatedError(MemshardError):
    """The API key is missing, unknown or revoked."""

    code, reason = StatusCode.UNAUTHENTICATED, "UNAUTHENTICATED"


class PermissionDeniedError(MemshardError):
    """The key's role or allow-list does not cover this call."""

    code, reason = StatusCode.PERMISSION_DENIED, "PERMISSION_DENIED"


class OverloadedError(MemshardError):
    """A queue or rate limit is full. Try again after `retry_after_ms`."""

    code, reason = StatusCode.RESOURCE_EXHAUSTED, "OVERLOADED"


class DiskFullError(MemshardError):
    """The shard has no room for the write, and did not store it."""

    code, reason = StatusCode.RESOURCE_EXHAUSTED, "DISK_FULL"


class UnavailableError(MemshardError):
    """A router, shard or bucket cannot be reached. Safe to retry with the same request id."""

    code, reason = StatusCode.UNAVAILABLE, "UNAVAILABLE"


class DeadlineExceededError(MemshardError):
    """No answer in time. A write may or may not have been stored."""

    code, reason = StatusCode.DEADLINE_EXCEEDED, "DEADLINE_EXCEEDED"


class DataLossError(MemshardError):
    """Stored data is damaged, or its key is missing without an erase."""

    code, reason = StatusCode.DATA_LOSS, "DATA_LOSS"


def error_from_wire(
    reason: str, message: str, *, code: StatusCode = StatusCode.INTERNAL, retry_after_ms: int = 0
) -> MemshardError:
    """Rebuild an error. gRPC's own failures carry a code but no reason."""
    kind = _BY_REASON.get(reason) or _BY_CODE.get(code, MemshardError)
    return kind(message, retry_after_ms=retry_after_ms)
