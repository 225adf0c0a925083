"""Goodput and memory at twice the load that one shard can serve, and what telemetry costs.

Calls are recalls of invented users, sent on the batched stream with no retries. Under overload they
arrive on a schedule, whether or not earlier ones were answered.
"""

import asyncio
import random
import socket
import statistics
import time
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from itertools import cycle
from typing import Any

import aiohttp
import grpc
import psutil
import uvloop

from memshard.loadtest.harness import (
    CONCURRENCY,
    Report,
    Round,
    Row,
    finish,
    flag_parser,
    for_each,
    keep_busy,
    positive,
    require,
    take_turns,
)
from memshard.loadtest.invented import Inventor
from memshard.loadtest.target import Target, serving
from memshard.protos import memory_pb2 as pb
from memshard.protos.stream import Outcome, StreamClient

_DEADLINE_S = 1.0
_TICK_S = 0.005
_QUESTIONS = 5000
_OTLP = "opentelemetry.proto.collector.{}.v1.{}Service"


class Recalls:
    def __init__(self, target: Target, users: Sequence[str]) -> None:
        self.target = target
        self.stream = StreamClient(target.channel)
        inventor, choose = Inventor(1), random.Random(1).choice
        self._bodies = cycle(
            pb.RecallRequest(
                scope=pb.Scope(kind="user", id=choose(users)), query=inventor.question()
            ).SerializeToString()
            for _ in range(_QUESTIONS)
        )

    async def round(self, seconds: float, in_flight: int = CONCURRENCY) -> Round:
        async def recall() -> None:
            require(await self.stream.call("Recall", next(self._bodies), 60), "an empty recall")

        return await keep_busy(recall, self.target.meters, seconds, in_flight)

    async def offer(self, per_s: float, seconds: float) -> Counter[str]:
        """Counts the calls that were sent, and the outcomes that came, in this time."""
        counts: Counter[str] = Counter()

        def note(outcome: Outcome) -> None:
            counts["answered" if isinstance(outcome, bytes) else outcome.reason] += 1

        started = time.monotonic()
        while (now := time.monotonic()) < started + seconds:
            for _ in range(due := int((now - started) * per_s) - counts["sent"]):
                self.stream.send("Recall", next(self._bodies), now + _DEADLINE_S, note, b"", "")
            counts["sent"] += due
            await asyncio.sleep(_TICK_S)
        return counts.copy()

    def memory_mb(self) -> float:
        assert self.target.server is not None
        processes = [psutil.Process(self.target.server.pid), *self.target.shards]
        return sum(process.memory_info().rss for process in processes) / 2**20


@asynccontextmanager
async def _loaded(flags: Any, server_flags: Sequence[str] = ()) -> AsyncIterator[Recalls]:
    async with serving(flags=server_flags) as target:
        inventor, users = Inventor(), [f"user-{number}" for number in range(flags.users)]
        await for_each(users, lambda id: inventor.fill(target.client.user(id), 600, 30, 3))
        await target.settle()
        recalls = Recalls(target, users)
        try:
            yield recalls
        finally:
            await recalls.stream.close()


async def _overload(recalls: Recalls, flags: Any) -> list[Row]:
    sides = (partial(recalls.round, flags.seconds, in_flight) for in_flight in (CONCURRENCY, 256))
    peak = max(await take_turns(flags.rounds, *sides), key=lambda one: one.per_s)
    seconds, samples_mb = flags.rounds * flags.seconds * 2, []
    offering = asyncio.ensure_future(recalls.offer(2 * peak.per_s, seconds))
    while not (await asyncio.wait([offering], timeout=seconds / 16))[0]:
        samples_mb.append(recalls.memory_mb())
    counts = offering.result()
    require(counts["sent"] > 1.9 * peak.per_s * seconds, "this process could not offer the load")
    outcomes = ", ".join(f"{name} {count / seconds:,.0f}/s" for name, count in counts.items())
    third = max(len(samples_mb) // 3, 1)
    memory = " ".join(f"{sample:,.0f}" for sample in samples_mb)
    return [
        Row(
            f"Goodput within {_DEADLINE_S:g} s at twice the peak load",
            counts["answered"] / seconds / peak.per_s,
            "× the peak",
            ("at least", 0.8),
            {"peak": peak, "overloaded": outcomes},
        ),
        Row(
            "Memory in the last third of the overload",
            statistics.median(samples_mb[-third:]) / statistics.median(samples_mb[:third]),
            "× that in the first",
            ("at most", 1.05),
            {"MB, router and shard": memory},
        ),
    ]


async def _telemetry(plain: Recalls, flags: Any) -> Row:
    """Counting is always on, so this is the cost of tracing and exporting as well."""
    received: Counter[str] = Counter()

    async def export(signal: str, _request: bytes, _context: Any) -> bytes:
        received[signal] += 1
        return b""

    collector = grpc.aio.server()
    for signal in ("trace", "metrics"):
        method: Any = grpc.unary_unary_rpc_method_handler(partial(export, signal))
        service = _OTLP.format(signal, signal.title())
        handler = grpc.method_handlers_generic_handler(service, {"Export": method})
        collector.add_generic_rpc_handlers([handler])
    endpoint = f"http://127.0.0.1:{collector.add_insecure_port('127.0.0.1:0')}"
    await collector.start()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    watching = ["--otlp-endpoint", endpoint, "--metrics-port", str(port)]
    async with _loaded(flags, watching) as watched, aiohttp.ClientSession() as http:

        async def scrape() -> None:
            async with http.get(f"http://127.0.0.1:{port}/metrics") as page:
                require("memshard_" in await page.text(), "the scrape holds no metrics")

        async def scraped_round() -> Round:
            return (await asyncio.gather(watched.round(flags.seconds), scrape()))[0]

        off, on = await take_turns(flags.rounds, partial(plain.round, flags.seconds), scraped_round)
        assert watched.target.server is not None
        await watched.stream.close()
        # Exporters send what they hold as they stop, and this loop has to receive it.
        await asyncio.to_thread(watched.target.server.stop)
    await collector.stop(None)
    require(received["metrics"], "the collector received no metrics")
    return Row(
        "Throughput with OTLP traces and metrics on, and a scrape in each round",
        on.per_s / off.per_s,
        "× that without",
        ("at least", 0.9),
        {"without": off, "with": on, "exports": str(dict(received))},
    )


async def run(flags: Any) -> Report:
    report = Report()
    async with _loaded(flags) as recalls:
        if flags.only != "overload":
            report.add(await _telemetry(recalls, flags))
        if flags.only != "telemetry":
            report.add(*await _overload(recalls, flags))
    return report


def main() -> None:
    parser = flag_parser("overload", __doc__, rounds=5, seconds=2)
    parser.add_argument("--only", choices=("overload", "telemetry"))
    parser.add_argument("--users", type=positive(int), default=50, help="of 600 messages (50)")
    finish(run, parser.parse_args(), uvloop.run)


if __name__ == "__main__":
    main()
