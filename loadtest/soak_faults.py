"""The cluster under soak, and what is done to it. It signals only the server that it started."""

import asyncio
import contextlib
import os
import random
import shutil
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import Any

import grpc
import psutil

from memshard.loadtest.scripted_model import Request, ScriptedModel, answer, fails, says
from memshard.loadtest.soak_history import MARK
from memshard.protos.errors import DeadlineExceededError, UnavailableError
from memshard.protos.transport import CHANNEL_OPTIONS, bearer, error_from_rpc
from memshard.router.admin import ADMIN
from memshard.testing import Server

PATIENCE_S = 180
ELDER = "shard-0"
"""Killed only with the whole server, early on, so that a slow leak has time to show in it."""

_ADMIN_KEY = "dummy-key-of-the-soak-operator"
# Receipts would outlast the run, and never be seen to go. Their lifetime is no setting, because
# stored keys depend on it. Here they last as long as a call is retried.
_SHORT_RECEIPTS = f"""
import sys
if "--shard-name" in sys.orig_argv:
    from memshard.shard.storage import receipts
    receipts.LIFETIME_S, receipts.SKEW_S = {PATIENCE_S}, 1
"""


class Site:
    def __init__(self, directory: Path, model: ScriptedModel, pace_s: float) -> None:
        """`pace_s` is about how long a fault lasts. The server's own intervals follow it."""
        self.directory, self.model, self.pace_s = directory, model, pace_s
        self.kept = directory / "kept"
        self.bucket = self.kept / "bucket"
        self.bucket.mkdir(parents=True)
        self.mount(self.bucket)
        model.otherwise = _learn_the_marks
        settings = {
            "--bucket": directory / "mount",
            "--archive-after-days": 0,
            "--purge-after-hours": 2 * pace_s / 3600,
            "--snapshot-interval-hours": 3 * pace_s / 3600,
            "--backup-keep-days": 6 * pace_s / 86_400,
            "--log-segment-kb": 64,
            # Less than all scopes need, so that they are evicted and loaded again.
            "--cache-mb": 2,
            # The default would still be filling when the run ends, and hide a leak.
            "--rocksdb-cache-mb": 1,
            "--model-timeout-s": 3,
            "--log-level": "debug",
        }
        flags = [*model.flags, *(str(word) for pair in settings.items() for word in pair)]
        (directory / "sitecustomize.py").write_text(_SHORT_RECEIPTS)
        paths = os.pathsep.join(filter(None, [str(directory), os.environ.get("PYTHONPATH")]))
        env = {"MEMSHARD_ADMIN_KEY": _ADMIN_KEY, "PYTHONPATH": paths}
        self.server = Server(self.kept / "data", shards=2, flags=flags, env=env)

    def mount(self, target: Path) -> None:
        """The server reaches its bucket by a link, which changes in one step."""
        (self.directory / "next-mount").symlink_to(target)
        (self.directory / "next-mount").replace(self.directory / "mount")

    def processes(self) -> dict[str, psutil.Process]:
        found = {"router": psutil.Process(self.server.pid)}
        for child in found["router"].children():
            with contextlib.suppress(psutil.Error, ValueError):
                words = child.cmdline()
                found[words[words.index("--shard-name") + 1]] = child
        return found

    async def admin(self, method: str, **fields: Any) -> Any:
        """Repeats the call while the cluster is unavailable."""
        operation, give_up = ADMIN[method], time.monotonic() + PATIENCE_S
        body = operation.request(**fields).SerializeToString()
        while True:
            try:
                async with grpc.aio.insecure_channel(self.server.address, CHANNEL_OPTIONS) as line:
                    call: Any = line.unary_unary(operation.path)
                    reply = await call(body, timeout=PATIENCE_S, metadata=bearer(_ADMIN_KEY))
                return operation.response.FromString(reply)
            except grpc.RpcError as failure:
                error = error_from_rpc(failure)
            passes = isinstance(error, UnavailableError | DeadlineExceededError)
            if not passes or time.monotonic() > give_up:
                raise error
            await asyncio.sleep(0.5)


class Faults:
    """One at a time, but a resize or a restart runs on into the next."""

    def __init__(self, site: Site, seed: int) -> None:
        self._site = site
        self._random = random.Random(seed)
        self.done: Counter[str] = Counter()

    async def run(self, end_s: float, *, plant: bool) -> None:
        """Goes past `end_s` if need be, until each fault has happened once."""
        usual = [self.kill_a_shard, self.freeze, self.fail_the_bucket, self.fail_the_model]
        first_crash = self.roll_back if plant else self.crash_the_server
        deck = [self.resize, *self._random.sample(usual, len(usual)), first_crash]
        last_crash_s = time.monotonic() + (end_s - time.monotonic()) / 4
        while deck or time.monotonic() < end_s:
            early = [self.crash_the_server] if time.monotonic() < last_crash_s else []
            fault = deck.pop(0) if deck else self._random.choice([*usual, self.resize, *early])
            await self._pause()
            await fault()
            self.done[fault.__name__] += 1

    async def resize(self) -> None:
        cluster = await self._site.admin("GetCluster")
        # A resize is rightly refused while a killed shard is still starting.
        while cluster.previous_size or any(shard.error for shard in cluster.shards):
            await self._pause()
            cluster = await self._site.admin("GetCluster")
        self._site.server.shards = 3 if cluster.size == 2 else 2
        await self._site.admin("ResizeCluster", size=self._site.server.shards)
        if self._random.random() < 0.5:
            await asyncio.sleep(self._random.random())
            await self.kill_a_shard()

    async def kill_a_shard(self) -> None:
        while not (names := sorted(self._site.processes().keys() - {"router", ELDER})):
            await self._pause()
        with contextlib.suppress(psutil.NoSuchProcess, KeyError):
            self._site.processes()[self._random.choice(names)].kill()

    async def freeze(self) -> None:
        processes = self._site.processes()
        with _frozen(processes[self._random.choice(sorted(processes))]):
            await self._pause()

    async def fail_the_bucket(self) -> None:
        # Below a plain file, every path is an error and none is "absent".
        dead = self._site.directory / "not-a-directory"
        dead.touch()
        self._site.mount(dead)
        try:
            await self._pause()
        finally:
            self._site.mount(self._site.bucket)

    async def fail_the_model(self) -> None:
        model = self._site.model
        failures = [fails(503), fails(429, retry_after="1"), fails(401), says("{"), says(None)]
        model.script(*self._random.choices(failures, k=8))
        await self._pause()
        model.hold()
        try:
            await self._pause()
        finally:
            model.reset()
            model.otherwise = _learn_the_marks

    async def crash_the_server(self) -> None:
        async with self._down():
            pass

    async def roll_back(self) -> None:
        """The planted fault: all disks go back in time, which the checks must notice."""
        kept, copy = self._site.kept, self._site.directory / "copy"
        async with self._down():
            shutil.copytree(kept, copy)
        await asyncio.sleep(2 + 2 * self._site.pace_s)
        async with self._down():
            shutil.rmtree(kept)
            copy.rename(kept)

    @contextlib.asynccontextmanager
    async def _down(self) -> AsyncIterator[None]:
        self._site.server.kill()
        await asyncio.sleep(0.2)
        yield
        await asyncio.to_thread(self._site.server.start)

    async def _pause(self) -> None:
        await asyncio.sleep(self._site.pace_s * self._random.uniform(0.3, 1.7))


@contextlib.contextmanager
def _frozen(process: psutil.Process) -> Iterator[None]:
    with contextlib.suppress(psutil.NoSuchProcess):
        process.suspend()
    try:
        yield
    finally:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.resume()


def _learn_the_marks(request: Request) -> str:
    liking = {"subject": "I", "predicate": "likes", "confidence": 0.9}
    marks = MARK.findall(request.said)
    return answer(*({**liking, "object": mark, "quote": f"I like {mark}"} for mark in marks))
