"""What the commands that run a server share."""

import asyncio
import gc
import itertools
import os
from collections.abc import Coroutine
from typing import Any

import uvloop

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_COLLECT_EVERY_S = 1.0
_YOUNG_PER_OLDER = 20


def use_one_core() -> None:
    """Call before numpy or FAISS is imported. A shard has one core, so threads only cost."""
    for variable in _THREAD_VARIABLES:
        os.environ[variable] = "1"


def run_server(main: Coroutine[Any, Any, None]) -> int:
    # Children only ever exec, and gRPC's notes about itself would break up the JSON log.
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    os.environ.setdefault("GRPC_VERBOSITY", "ERROR")
    # For the children: glibc gives each thread a heap, which keeps the most that it ever held.
    os.environ.setdefault("MALLOC_ARENA_MAX", "2")
    # Calls in flight are young garbage that reference counts free. Collecting sooner only costs.
    gc.set_threshold(20_000, 20, 20)
    uvloop.run(_collecting(main))
    return 0


async def _collecting(main: Coroutine[Any, Any, None]) -> None:
    """Python collects by the count of objects, but a failed call's few can hold megabytes."""

    async def collect() -> None:
        for turn in itertools.count(1):
            await asyncio.sleep(_COLLECT_EVERY_S)
            gc.collect(0 if turn % _YOUNG_PER_OLDER else 1)

    collector = asyncio.create_task(collect())
    try:
        await main
    finally:
        collector.cancel()


def announce(line: str) -> None:
    """Say that start-up is over. What it loaded stays, so the collector need not visit it again."""
    gc.freeze()
    print(line, flush=True)
