"""Run one router of a cluster. Each flag is also a variable: --port is MEMSHARD_PORT."""

import argparse
import contextlib
import signal
from dataclasses import dataclass

from memshard.cli.servers import announce, run_server
from memshard.common import logs
from memshard.common.background import stop_requested
from memshard.common.bucket import Bucket, BucketSettings
from memshard.common.peers import PeerSettings
from memshard.common.settings import add_flags, load, setting
from memshard.common.telemetry import TelemetrySettings
from memshard.protos.errors import FailedPreconditionError
from memshard.router.server import RouterServer
from memshard.router.settings import RouterSettings


@dataclass(frozen=True)
class FoundingSettings:
    initial_shards: int | None = setting(
        None, "How many shards a new cluster has. Ignored once the bucket holds a ring."
    )


def configure(parser: argparse.ArgumentParser) -> None:
    add_flags(parser, RouterSettings, "router")
    add_flags(parser, FoundingSettings, "a new cluster")
    add_flags(parser, PeerSettings, "cluster")
    add_flags(parser, BucketSettings, "bucket")
    add_flags(parser, TelemetrySettings, "telemetry")


def run(args: argparse.Namespace) -> int:
    return run_server(_main(args))


def announce_router(server: RouterServer) -> None:
    if server.http.url:
        announce(f"memshard console and HTTP API: {server.http.url}")
    announce(f"memshard is serving on {server.address}")


async def _main(args: argparse.Namespace) -> None:
    telemetry = load(TelemetrySettings, args)
    logs.configure("router", telemetry.log_level)
    stop = stop_requested(signal.SIGTERM, signal.SIGINT)
    settings, peers = load(RouterSettings, args), load(PeerSettings, args)
    bucket = Bucket.open(load(BucketSettings, args))
    async with contextlib.AsyncExitStack() as stack:
        server = RouterServer(stack, settings, peers, telemetry, bucket)
        await server.open()
        if not server.rings.current.version:
            if (size := load(FoundingSettings, args).initial_shards) is None:
                raise FailedPreconditionError(
                    "the bucket holds no cluster: check --bucket, or give --initial-shards"
                )
            await server.rings.start_cluster(size)
        await server.start()
        announce_router(server)
        await stop
