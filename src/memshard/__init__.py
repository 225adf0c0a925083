"""Long-term memory for LLM agents.

The names load on first use: servers and commands import this package without paying for the SDK.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from memshard.client.clients import AsyncClient, AsyncMemory, Client, Memory
    from memshard.client.results import (
        Episode,
        Fact,
        Imported,
        Job,
        Message,
        Profile,
        Rating,
        Recall,
        Remembered,
        Removal,
        Review,
        Source,
        Walk,
    )
    from memshard.protos.errors import (
        AlreadyExistsError,
        DataLossError,
        DeadlineExceededError,
        DiskFullError,
        FailedPreconditionError,
        InvalidArgumentError,
        MemshardError,
        NotFoundError,
        OverloadedError,
        PermissionDeniedError,
        UnauthenticatedError,
        UnavailableError,
        VersionConflictError,
    )
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'memshard' has no attribute {name!r}")
        homes = ("protos.errors", "client.results", "client.clients")
        modules = (importlib.import_module(f"memshard.{home}") for home in homes)
        value = globals()[name] = next(vars(it)[name] for it in modules if name in vars(it))
        return value

    def __dir__():
        return sorted({*globals(), *__all__})


__all__ = [
    "AlreadyExistsError",
    "AsyncClient",
    "AsyncMemory",
    "Client",
    "DataLossError",
    "DeadlineExceededError",
    "DiskFullError",
    "Episode",
    "Fact",
    "FailedPreconditionError",
    "Imported",
    "InvalidArgumentError",
    "Job",
    "Memory",
    "MemshardError",
    "Message",
    "NotFoundError",
    "OverloadedError",
    "PermissionDeniedError",
    "Profile",
    "Rating",
    "Recall",
    "Remembered",
    "Removal",
    "Review",
    "Source",
    "UnauthenticatedError",
    "UnavailableError",
    "VersionConflictError",
    "Walk",
]
