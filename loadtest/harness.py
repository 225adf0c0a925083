"""What the benchmarks share: timed rounds, the CPU of every process, and the report.

Things that are compared take turns in short rounds, and each figure is the median round's, so a
slow moment of the machine falls on both sides.
"""

import argparse
import asyncio
import json
import os
import platform
import statistics
import sys
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeVar

import psutil

from memshard.protos.errors import MemshardError

T = TypeVar("T")

Call = Callable[[], Awaitable[object]]
Meters = Mapping[str, Callable[[], float]]
"""By name, the CPU seconds that a process has used so far."""

CONCURRENCY = 32


class BenchmarkError(Exception):
    """The run did not do the work that its figures would claim."""


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise BenchmarkError(otherwise)


@dataclass(frozen=True)
class Round:
    calls: int
    per_s: float
    p50_ms: float
    p99_ms: float
    cpu_us: dict[str, float]
    """For one call, by process."""

    @property
    def per_cpu_s(self) -> float:
        return 1e6 / sum(self.cpu_us.values())

    def __str__(self) -> str:
        cpu = " + ".join(f"{name} {used:,.0f}" for name, used in self.cpu_us.items())
        return (
            f"{self.per_s:,.0f}/s, p50 {self.p50_ms:.2f} ms, p99 {self.p99_ms:.2f} ms, CPU µs {cpu}"
        )


class Stopwatch:
    """One round, from construction to `stop`. This process counts as "client"."""

    def __init__(self, meters: Meters) -> None:
        self.latencies_s: list[float] = []
        self._meters = {"client": time.process_time, **meters}
        self._before = {name: read() for name, read in self._meters.items()}
        self.started = time.perf_counter()

    def stop(self, items: int | None = None) -> Round:
        """Rate and CPU are for each of `items`, if a call carried several."""
        seconds = time.perf_counter() - self.started
        used = {name: read() - self._before[name] for name, read in self._meters.items()}
        ordered = sorted(self.latencies_s)
        count = items or len(ordered)
        return Round(
            count,
            count / seconds,
            statistics.median(ordered) * 1e3,
            ordered[int(len(ordered) * 0.99)] * 1e3,
            {name: cpu_s * 1e6 / count for name, cpu_s in used.items()},
        )


async def keep_busy(call: Call, meters: Meters, seconds: float, in_flight: int = 1) -> Round:
    """Each of `in_flight` callers starts a call as soon as its last one is answered."""
    watch = Stopwatch(meters)
    until, clock, note = watch.started + seconds, time.perf_counter, watch.latencies_s.append

    async def caller() -> None:
        now = clock()
        while True:
            await call()
            started, now = now, clock()
            note(now - started)
            if now >= until:
                return

    await asyncio.gather(*(caller() for _ in range(in_flight)))
    return watch.stop()


async def for_each(
    items: Iterable[T], call: Callable[[T], Awaitable[object]], in_flight: int = 1
) -> list[float]:
    """Returns the seconds that each call took."""
    waiting, latencies_s = iter(items), []

    async def caller() -> None:
        for item in waiting:
            started = time.perf_counter()
            await call(item)
            latencies_s.append(time.perf_counter() - started)

    await asyncio.gather(*(caller() for _ in range(in_flight)))
    return latencies_s


async def take_turns(rounds: int, *sides: Callable[[], Awaitable[Round]]) -> list[Round]:
    """The median round of each side. A first turn warms up, and is not counted."""
    turns = [[await side() for side in sides] for _ in range(rounds + 1)]
    return [median_round(side) for side in zip(*turns[1:], strict=True)]


def median_round(rounds: Sequence[Round]) -> Round:
    median = statistics.median
    return Round(
        sum(one.calls for one in rounds),
        median(one.per_s for one in rounds),
        median(one.p50_ms for one in rounds),
        median(one.p99_ms for one in rounds),
        {name: median(one.cpu_us[name] for one in rounds) for name in rounds[0].cpu_us},
    )


def cpu_meter(*pids: int, descendants: bool = False) -> Callable[[], float]:
    roots = [psutil.Process(pid) for pid in pids]

    def read() -> float:
        total = 0.0
        for root in roots:
            for process in [root, *(root.children(recursive=True) if descendants else ())]:
                # The time of a child that has ended shows in its parent's.
                with suppress(psutil.NoSuchProcess):
                    total += sum(process.cpu_times()[: 4 if descendants else 2])
        return total

    return read


@dataclass(frozen=True)
class Row:
    what: str
    measured: float
    unit: str
    target: tuple[Literal["at least", "at most"], float] | None = None
    details: Mapping[str, Round | str] = field(default_factory=dict)

    @property
    def met(self) -> bool | None:
        if self.target is None:
            return None
        side, bound = self.target
        return self.measured >= bound if side == "at least" else self.measured <= bound

    def __str__(self) -> str:
        line = f"{self.what}: {figure(self.measured)} {self.unit}".rstrip()
        if self.target:
            verdict = "met" if self.met else "MISSED"
            line += f"  [target {self.target[0]} {figure(self.target[1])}: {verdict}]"
        return "\n".join([line, *(f"    {name}: {it}" for name, it in self.details.items())])


class Report:
    """Prints each row as it comes, so that a long run shows what it has."""

    def __init__(self) -> None:
        self.rows: list[Row] = []
        print(machine(), flush=True)

    def add(self, *rows: Row) -> None:
        self.rows += rows
        print(*rows, sep="\n", flush=True)

    def save(self, path: Path | None) -> None:
        if path:
            rows = [asdict(row) | {"met": row.met} for row in self.rows]
            document = {"machine": machine(), "rows": rows}
            path.write_text(json.dumps(document, indent=1), encoding="utf-8")


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def machine() -> str:
    memory_gib = psutil.virtual_memory().total / 2**30
    system = f"{platform.system()} {platform.machine()}, Python {platform.python_version()}"
    return f"{os.cpu_count()} cores, {memory_gib:.0f} GiB, {system}"


def progress(text: str) -> None:
    print(f"... {text}", file=sys.stderr, flush=True)


def positive(kind: Callable[[str], float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not (value := kind(text)) > 0:
            raise argparse.ArgumentTypeError("must be above 0")
        return value

    return number


def flag_parser(module: str, summary: str | None, *, rounds: int = 0, seconds: float = 0) -> Any:
    parser = argparse.ArgumentParser(f"python -m memshard.loadtest.{module}", description=summary)
    add = parser.add_argument
    if rounds:
        add("--rounds", type=positive(int), default=rounds, help=f"counted rounds ({rounds})")
        add("--seconds", type=positive(float), default=seconds, help=f"of one round ({seconds})")
    add("--json", type=Path, metavar="FILE", help="also write the figures here")
    return parser


def finish(
    run: Callable[[Any], Coroutine[Any, Any, Report]],
    flags: Any,
    run_loop: Callable[[Coroutine[Any, Any, Report]], Report] = asyncio.run,
) -> None:
    """A missed target is a finding, not a failure: only a broken run sets the exit status."""
    try:
        run_loop(run(flags)).save(flags.json)
    except (BenchmarkError, MemshardError, OSError) as error:
        sys.exit(f"error: {error}")
