"""Show the ring, or resize it while it serves.

  memshard cluster status
  memshard cluster add            # one more shard; start its process first
  memshard cluster add --to 8
  memshard cluster remove         # empties the last shard; stop its process afterwards

The shards carry out a resize themselves. Stopping this command does not stop it, and running the
command again meanwhile only shows its progress. Under `memshard serve`, shards start and stop
on their own.
"""

import argparse
import time

from memshard.cli.admin import add_admin_flags, as_dict, call_admin
from memshard.cli.output import Columns, counted, note, print_json, print_list
from memshard.protos.cluster_pb2 import Cluster, Shard
from memshard.protos.errors import (
    DeadlineExceededError,
    FailedPreconditionError,
    InvalidArgumentError,
    UnavailableError,
)

_POLL_S = 0.5
_START_WAIT_S = 120
_COLUMNS: Columns[Shard] = {
    "shard": lambda shard: shard.name,
    "share": lambda shard: f"{shard.share:.1%}",
    "cached scopes": lambda shard: _figure(shard, "cache_scopes"),
    "cache mb": lambda shard: _figure(shard, "cache_bytes", 2**20),
    "jobs": lambda shard: _figure(shard, "jobs_queued"),
    "backup lag s": lambda shard: _figure(shard, "shipping_lag_s"),
    "to move": lambda shard: _figure(shard, "scopes_to_move"),
}


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    add_admin_flags(actions.add_parser("status", help="show the ring; exit 1 if a shard is down"))
    for name, summary in (("add", "spread onto more shards"), ("remove", "empty the last shards")):
        action = actions.add_parser(name, help=summary)
        action.add_argument("--to", type=int, metavar="N", help="how many shards to end with")
        action.add_argument("--no-wait", action="store_true", help="return once it has started")
        add_admin_flags(action)


def run(args: argparse.Namespace) -> int:
    cluster: Cluster = call_admin(args, "GetCluster")
    if args.action != "status":
        cluster = _start(_wanted_size(cluster, args), args)
        if not args.no_wait:
            cluster = _watch(cluster, args)
    if args.json:
        print_json(as_dict(cluster))
    else:
        print(_summary(cluster))
        print_list(cluster.shards, {**_COLUMNS, "state": _state}, as_json=False, empty="No shards.")
    return int(args.action == "status" and any(shard.error for shard in cluster.shards))


def _wanted_size(cluster: Cluster, args: argparse.Namespace) -> int:
    step = 1 if args.action == "add" else -1
    start = cluster.previous_size or cluster.size
    if cluster.previous_size and (cluster.size - start) * step < 0:
        raise FailedPreconditionError(f"{_summary(cluster)} Wait for that to end.")
    size: int = args.to
    if size is None:
        size = cluster.size if cluster.previous_size else start + step
    if not 1 <= size < 2**32:
        raise InvalidArgumentError(f"a cluster cannot have {size} shards")
    if (size - start) * step < 0:
        other = "remove" if step > 0 else "add"
        raise InvalidArgumentError(f"the cluster has {start} shards: use `{other} --to {size}`")
    return size


def _start(size: int, args: argparse.Namespace) -> Cluster:
    """A shard that was started a moment ago is not listening yet, so keep trying."""
    give_up, shown = time.monotonic() + args.timeout, False
    while True:
        try:
            cluster: Cluster = call_admin(args, "ResizeCluster", wait_s=_START_WAIT_S, size=size)
        except FailedPreconditionError as error:
            if time.monotonic() > give_up:
                raise
            if not shown:
                note(f"Waiting up to {args.timeout:g} s, since {error}")
                shown = True
            time.sleep(_POLL_S)
        else:
            return cluster


def _watch(cluster: Cluster, args: argparse.Namespace) -> Cluster:
    version, shown, answered = cluster.ring_version, "", time.monotonic()
    while cluster.previous_size and cluster.ring_version <= version:
        if (line := _summary(cluster)) != shown:
            note(shown := line)
        time.sleep(_POLL_S)
        try:
            latest = call_admin(args, "GetCluster")
        except (UnavailableError, DeadlineExceededError):
            if time.monotonic() - answered > args.timeout:
                raise
        else:
            answered = time.monotonic()
            # Behind a load balancer, the next router may not have heard of the resize yet.
            cluster = latest if latest.ring_version >= version else cluster
    return cluster


def _summary(cluster: Cluster) -> str:
    if not cluster.previous_size:
        return f"Ring version {cluster.ring_version}: {counted(cluster.size, 'shard')}."
    left = sum(shard.scopes_to_move for shard in cluster.shards)
    down = ", ".join(shard.name for shard in cluster.shards if shard.error)
    state = f"{counted(left, 'scope')} to move" if left else "checking scopes, taking snapshots"
    if down:
        state = f"waiting for {down}"
    return f"Resizing from {cluster.previous_size} to {counted(cluster.size, 'shard')}: {state}."


def _state(shard: Shard) -> str:
    if shard.error:
        return f"down: {shard.error}"
    troubles = {"no bucket": not shard.stats["bucket_ok"], "disk full": shard.stats["disk_full"]}
    return ", ".join(["up", *(name for name, holds in troubles.items() if holds)])


def _figure(shard: Shard, name: str, unit: float = 1) -> str:
    return f"{shard.stats[name] / unit:,.0f}" if name in shard.stats else ""
