"""Run one shard of a cluster. Each flag is also a variable: --cache-mb is MEMSHARD_CACHE_MB."""

import argparse
import contextlib
import os
import signal
import threading
from pathlib import Path

from memshard.cli.servers import announce, run_server, use_one_core
from memshard.common import logs
from memshard.common.background import stop_requested
from memshard.common.bucket import Bucket, BucketSettings
from memshard.common.peers import PeerSettings
from memshard.common.settings import add_flags, load
from memshard.common.telemetry import TelemetrySettings


def configure(parser: argparse.ArgumentParser) -> None:
    use_one_core()
    from memshard.shard.server import ShardSettings

    parser.add_argument("--supervised", action="store_true", help=argparse.SUPPRESS)
    add_flags(parser, ShardSettings, "shard")
    add_flags(parser, PeerSettings, "cluster")
    add_flags(parser, BucketSettings, "bucket")
    add_flags(parser, TelemetrySettings, "telemetry")
    add_engine_flags(parser)


def add_engine_flags(parser: argparse.ArgumentParser) -> None:
    from memshard.shard.settings import ENGINE_SETTINGS

    for settings in ENGINE_SETTINGS:
        add_flags(parser, settings, settings.__name__.removesuffix("Settings").lower())


def run(args: argparse.Namespace) -> int:
    return run_server(_main(args))


async def _main(args: argparse.Namespace) -> None:
    from memshard.shard.server import ShardSettings, serve
    from memshard.shard.settings import load_engine_settings

    settings, telemetry = load(ShardSettings, args), load(TelemetrySettings, args)
    logs.configure(settings.shard_name, telemetry.log_level)
    peers = load(PeerSettings, args)
    if args.supervised:
        socket = Path(peers.address_of(settings.shard_name).removeprefix("unix:"))
        threading.Thread(target=_die_with_parent, args=[socket], daemon=True).start()
        # Ctrl-C reaches the whole process group, and the router has to drain first.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        stop = stop_requested(signal.SIGTERM)
    else:
        stop = stop_requested(signal.SIGTERM, signal.SIGINT)
    await serve(
        settings,
        load_engine_settings(args),
        peers,
        telemetry,
        Bucket.open(load(BucketSettings, args)),
        stop,
        lambda address: announce(f"{settings.shard_name} is serving on {address}"),
    )


def _die_with_parent(socket: Path) -> None:
    """The parent holds the other end of stdin, which closes however the parent ends."""
    while os.read(0, 1024):
        pass
    with contextlib.suppress(OSError):
        socket.unlink(missing_ok=True)
        socket.parent.rmdir()
    # Every acknowledged write is durable, so this is a crash like any other.
    os._exit(1)
