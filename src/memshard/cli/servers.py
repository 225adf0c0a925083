"""What the commands that run a server share."""

import gc
import os
from collections.abc import Coroutine
from typing import Any

import uvloop

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def use_one_core() -> None:
    """Call before numpy or FAISS is imported. A shard has one core, so threads only cost."""
    for variable in _THREAD_VARIABLES:
        os.environ[variable] = "1"


def run_server(main: Coroutine[Any, Any, None]) -> int:
    # Children only ever exec, and gRPC's notes about itself would break up the JSON log.
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    os.environ.setdefault("GRPC_VERBOSITY", "ERROR")
    # Calls in flight are young garbage that reference counts free. Collecting sooner only costs.
    gc.set_threshold(20_000, 20, 20)
    uvloop.run(main)
    return 0


def announce(line: str) -> None:
    """Say that start-up is over. What it loaded stays, so the collector need not visit it again."""
    gc.freeze()
    print(line, flush=True)
