"""The shard processes of `memshard serve`: started, restarted, and never left behind."""

import asyncio
import contextlib
import logging
import os
import signal
import sys
import time
from collections.abc import Mapping
from pathlib import Path

from memshard.common.background import Tasks
from memshard.common.listening import DRAIN_S
from memshard.common.ring import Rings, shard_names
from memshard.protos.errors import FailedPreconditionError

_FIRST_PAUSE_S = 0.1
_LONGEST_PAUSE_S = 10.0
_STEADY_S = 30.0

log = logging.getLogger(__name__)


class Supervisor:
    def __init__(self, directory: Path, environment: Mapping[str, str], lock: int) -> None:
        """Shards inherit `lock`, a file descriptor, so it is held until the last has exited."""
        self._directory = directory
        self._environment = environment
        self._lock = lock
        self._tasks = Tasks()
        self._keepers: dict[str, asyncio.Task[None]] = {}
        self._resizing = asyncio.Lock()
        self._starting = asyncio.Semaphore(2 * (os.cpu_count() or 1))

    async def grow_to(self, size: int) -> None:
        """Returns once the first `size` shards have all started."""
        # Shielded, so that a caller who gives up leaves no shard half started.
        await asyncio.shield(self._tasks.start(self._grow_to(size)))

    def follow(self, rings: Rings) -> None:
        """Stop the shards that a resize has emptied."""
        self._tasks.start(self._follow(rings))

    async def close(self) -> None:
        await self._tasks.close()

    async def _grow_to(self, size: int) -> None:
        async with self._resizing:
            started = []
            for name in shard_names(size):
                if name not in self._keepers or self._keepers[name].done():
                    started.append(asyncio.get_running_loop().create_future())
                    self._keepers[name] = self._tasks.start(self._keep(name, started[-1]))
            await asyncio.gather(*started)

    async def _follow(self, rings: Rings) -> None:
        ring = rings.current
        while True:
            before, ring = ring, await rings.after(ring)
            async with self._resizing:
                gone = set(before.members) - set(rings.current.members)
                keepers = [self._keepers.pop(name) for name in gone & self._keepers.keys()]
                for keeper in keepers:
                    keeper.cancel()
                await asyncio.gather(*keepers, return_exceptions=True)

    async def _keep(self, name: str, started: "asyncio.Future[None]") -> None:
        pause_s = _FIRST_PAUSE_S
        while True:
            began = time.monotonic()
            try:
                cause = f"exit status {await self._run(name, started)}"
            except OSError as error:
                cause = str(error)
            if not started.done():
                message = f"{name} could not start ({cause}); its own message is above"
                return started.set_exception(FailedPreconditionError(message))
            if time.monotonic() - began > _STEADY_S:
                pause_s = _FIRST_PAUSE_S
            await asyncio.sleep(pause_s)
            log.warning("%s stopped (%s); starting it again", name, cause)
            pause_s = min(pause_s * 2, _LONGEST_PAUSE_S)

    async def _run(self, name: str, started: "asyncio.Future[None]") -> int:
        # -P keeps the working directory, which may hold anything, off the import path.
        command = [sys.executable, "-P", "-m", "memshard", "shard", "--supervised"]
        command += ["--shard-name", name, "--data", str(self._directory / name)]
        async with contextlib.AsyncExitStack() as stack:
            async with self._starting:
                process = await asyncio.create_subprocess_exec(
                    *command,
                    stdin=asyncio.subprocess.PIPE,
                    stdout=asyncio.subprocess.PIPE,
                    env=self._environment,
                    pass_fds=[self._lock],
                )
                stack.push_async_callback(_stop, process)
                assert process.stdout is not None
                if await process.stdout.readline() and not started.done():
                    started.set_result(None)
            await process.stdout.read()
            return await process.wait()


async def _stop(process: asyncio.subprocess.Process) -> None:
    for number in (signal.SIGTERM, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError):
            process.send_signal(number)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(process.wait(), DRAIN_S)
            return
