"""Run a router and its shards on this machine, with everything kept in one directory.

Each flag is also a variable: --cache-mb is MEMSHARD_CACHE_MB.
"""

import argparse
import asyncio
import contextlib
import dataclasses
import fcntl
import logging
import os
import secrets
import signal
from dataclasses import dataclass
from pathlib import Path

from memshard.cli.router import announce_router
from memshard.cli.servers import run_server, use_one_core
from memshard.cli.shard import add_engine_flags
from memshard.cli.sockets import socket_folder
from memshard.cli.supervisor import Supervisor
from memshard.common import logs
from memshard.common.background import stop_requested
from memshard.common.bucket import Bucket, BucketSettings
from memshard.common.disk import Disk
from memshard.common.peers import PeerSettings
from memshard.common.ring import Rings, check_size
from memshard.common.settings import add_flags, as_environment, load, setting
from memshard.common.spare_copies import SpareCopies
from memshard.common.telemetry import TelemetrySettings
from memshard.protos.errors import FailedPreconditionError, MemshardError
from memshard.router.server import RouterServer
from memshard.router.settings import RouterSettings

_LAST_SHARDS_WAIT_S = 30
_CANNOT_BE_OUTDATED = {"MEMSHARD_START_WITHOUT_BUCKET": "true"}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ServeSettings:
    data: Path = setting(Path("memshard-data"), "Where everything is kept.")
    shards: int | None = setting(
        None,
        "How many shard processes; each uses one core. Another number than last time moves "
        "scopes while serving (default: as last time, or 1).",
    )

    def __post_init__(self) -> None:
        if self.shards is not None:
            check_size(self.shards)


def configure(parser: argparse.ArgumentParser) -> None:
    use_one_core()
    add_flags(parser, ServeSettings, "serve")
    add_flags(parser, RouterSettings, "router")
    add_engine_flags(parser)
    add_flags(parser, BucketSettings, "bucket (default: a folder in --data)")
    add_flags(parser, TelemetrySettings, "telemetry")


def run(args: argparse.Namespace) -> int:
    return run_server(_main(args))


async def _main(args: argparse.Namespace) -> None:
    stop = stop_requested(signal.SIGTERM, signal.SIGINT)
    async with contextlib.AsyncExitStack() as stack:
        serving = asyncio.ensure_future(_serve(stack, args))
        await asyncio.wait([stop, serving], return_when=asyncio.FIRST_COMPLETED)
        serving.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await serving


async def _serve(stack: contextlib.AsyncExitStack, args: argparse.Namespace) -> None:
    settings, telemetry = load(ServeSettings, args), load(TelemetrySettings, args)
    router_settings, bucket_settings = load(RouterSettings, args), load(BucketSettings, args)
    logs.configure("serve", telemetry.log_level)
    data = settings.data.absolute()
    if not bucket_settings.bucket:
        bucket_settings = dataclasses.replace(bucket_settings, bucket=str(data / "bucket"))
    bucket = SpareCopies(Bucket.open(bucket_settings), data)
    environment = _engine_environment(args, data)
    shards_lock = await _lock(stack, data)
    sockets = stack.enter_context(socket_folder())
    peers = PeerSettings(f"unix:{sockets}/{{number}}", None, secrets.token_hex(32))
    environment |= as_environment(
        peers, bucket_settings, dataclasses.replace(telemetry, metrics_port=None)
    )
    if bucket.location == str(data / "bucket"):
        # Whatever rolls the shards back takes this bucket along.
        environment |= _CANNOT_BE_OUTDATED
    supervisor = Supervisor(data / "shards", environment, shards_lock)
    stack.push_async_callback(supervisor.close)

    server = RouterServer(stack, router_settings, peers, telemetry, bucket, supervisor.grow_to)
    await server.open()
    rings = server.rings
    if not rings.current.version and any((data / "shards").glob("*/shard.json")):
        raise FailedPreconditionError(
            f"{data} holds shards, but the bucket no ring: check --bucket"
        )
    await supervisor.grow_to(max(len(rings.current.members), settings.shards or 1))
    # From here on a shard that stops comes back on the volume that it has just left.
    environment |= _CANNOT_BE_OUTDATED
    await rings.start_cluster(settings.shards or 1)
    await bucket.keep()
    supervisor.follow(rings)
    await server.start(has_own_shards=True)
    if (
        settings.shards
        and settings.shards != rings.current.size
        and not rings.current.previous_size
    ):
        await rings.start_resize(settings.shards)
    announce_router(server)
    if settings.shards:
        await _resize(supervisor, rings, settings.shards)
    await asyncio.Event().wait()


async def _resize(supervisor: Supervisor, rings: Rings, size: int) -> None:
    """See a resize from an earlier run to its end, and then one to `size`."""
    while (ring := rings.current).previous_size or ring.size != size:
        try:
            if ring.previous_size:
                log.info("resizing from %d to %d shards", ring.previous_size, ring.size)
                await rings.after(ring)
                log.info("resized to %d shards", ring.size)
            else:
                await supervisor.grow_to(size)
                await rings.start_resize(size)
        except MemshardError as error:
            log.warning("cannot resize to %d shards yet: %s", size, error)
            await asyncio.sleep(5)


def _engine_environment(args: argparse.Namespace, data: Path) -> dict[str, str]:
    from memshard.shard.settings import load_engine_settings
    from memshard.shard.storage.keyring import ensure_master_key

    engine = load_engine_settings(args)
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("MEMSHARD_")}
    environment = inherited | as_environment(*engine.parts)
    if not (engine.storage.master_key or engine.storage.master_key_file):
        key_file = data / "master.key"
        if not key_file.exists() and any((data / "shards").glob("*/shard.json")):
            raise FailedPreconditionError(
                f"{data} holds memories, but {key_file} is missing: put it back, or give "
                "--master-key-file"
            )
        ensure_master_key(key_file)
        environment["MEMSHARD_MASTER_KEY_FILE"] = str(key_file)
    return environment


async def _lock(stack: contextlib.AsyncExitStack, data: Path) -> int:
    """Lock the directory for this process, and return the lock that its shards share."""

    def opened(folder: Path) -> int:
        Disk().make_directory(folder)
        descriptor = os.open(folder, os.O_RDONLY)
        stack.callback(os.close, descriptor)
        return descriptor

    def take(descriptor: int) -> bool:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    if not take(opened(data)):
        raise FailedPreconditionError(f"another memshard server is using {data}")
    shards = opened(data / "shards")
    # The shards of a server that was just killed take a moment to follow it.
    for _ in range(_LAST_SHARDS_WAIT_S * 20):
        if take(shards):
            return shards
        await asyncio.sleep(0.05)
    raise FailedPreconditionError(f"shards of an earlier server are still using {data}")
