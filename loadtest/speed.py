"""Recall and write speed beside an empty gRPC call, on LoCoMo. docs/benchmarks.md has the method.

Every recall is whole and strict, and its text is read: an error or an empty answer ends the run.
"""

import asyncio
import time
import uuid
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import uvloop

from memshard.loadtest import datasets, echo
from memshard.loadtest.harness import (
    CONCURRENCY,
    Call,
    Report,
    Round,
    Row,
    Stopwatch,
    finish,
    flag_parser,
    for_each,
    keep_busy,
    median_round,
    positive,
    progress,
    require,
    take_turns,
)
from memshard.loadtest.speed_users import BULK_IN_FLIGHT, Users, all_messages
from memshard.loadtest.target import Target, serving
from memshard.protos import memory_pb2 as pb

# Readers come first, since the writers make the users larger.
ROWS = ("recall", "stubs", "sync", "graph", "cold", "pairs", "writes", "bulk")

# Extraction waits for more turns before it starts, so the first moments of a load are too easy.
_LEAD_IN_ROUNDS = 3
_MOST_LATENESS_S = 1.0


class Speed:
    """One method for each of ROWS."""

    def __init__(
        self, target: Target, yardstick: echo.Echo, users: Users, rounds: int, seconds: float
    ) -> None:
        self._target = target
        self._echo = yardstick
        self._users = users
        self._rounds = rounds
        self._seconds = seconds
        self.imported: list[str] = []

    async def recall(self) -> list[Row]:
        ours, theirs = await self._beside_echo(self._busy(self._recall))
        details = {"recall": ours, "echo": theirs}
        return [
            Row("Recall, async SDK", ours.per_s / theirs.per_s, "× echo's rate", ("at least", 1)),
            Row("Its p99", ours.p99_ms / theirs.p99_ms, "× echo's", ("at most", 2), details),
            Row("Recalls per CPU-second", ours.per_cpu_s, f"({', '.join(ours.cpu_us)})"),
        ]

    async def stubs(self) -> list[Row]:
        async def recall() -> None:
            id, query = next(self._users.questions)
            request = pb.RecallRequest(scope=pb.Scope(kind="user", id=id), query=query, strict=True)
            require((await self._target.stub.Recall(request)).text, "a recall has no text")

        ours, theirs = await self._beside_echo(self._busy(recall))
        ratio, details = ours.per_s / theirs.per_s, {"recall": ours, "echo": theirs}
        return [Row("Recall, plain stubs", ratio, "× echo's rate", ("at least", 0.45), details)]

    async def sync(self) -> list[Row]:
        async def recall() -> None:
            self._recall_blocking(*next(self._users.questions))

        ours, theirs, blocking = await take_turns(
            self._rounds,
            self._busy(recall, in_flight=1),
            partial(self._echo.round, self._seconds / 2, 1),
            partial(self._echo.blocking_round, self._seconds / 2),
        )
        details = {"recall": ours, "echo": theirs, "echo from a blocking stub": blocking}
        ratio = ours.p50_ms / theirs.p50_ms
        return [Row("One recall, sync SDK", ratio, "× echo's latency", ("at most", 2.5), details)]

    async def graph(self) -> list[Row]:
        walking, skipping = await take_turns(
            self._rounds, self._busy(self._recall), self._busy(partial(self._recall, graph=False))
        )
        spent, spared = (one.cpu_us.get("shard") or 1e6 / one.per_s for one in (walking, skipping))
        unit = "% of a recall's " + ("CPU in the shard" if self._target.meters else "time")
        details = {"with": walking, "without": skipping}
        return [Row("The graph walk", 100 * (1 - spared / spent), unit, ("at most", 20), details)]

    async def cold(self) -> list[Row]:
        """A restart empties the cache. A few users then warm all else that the process keeps."""
        target, users = self._target, self._users
        others = list(users.by_id)[len(users.originals) :]
        if target.server is None or not others:
            progress("skipping the first recall: it needs its own server, and copies of users")
            return []
        await target.restart()
        await users.check_answers(target)
        await target.settle()
        misses = (await target.stats())["cache_misses"]
        first, warm = Stopwatch({}), Stopwatch({})
        for number, id in enumerate(others):
            questions = users.by_id[id].questions
            query = questions[number % len(questions)].text
            original = users.originals[number % len(users.originals)]
            for watch, asked in ((first, id), (warm, original)):
                started = time.perf_counter()
                self._recall_blocking(asked, query)
                watch.latencies_s.append(time.perf_counter() - started)
        missed = (await target.stats())["cache_misses"] - misses
        require(missed == len(others), f"{missed:.0f} cache misses for {len(others)} first recalls")
        cold_ms, warm_ms = first.stop().p50_ms, warm.stop().p50_ms
        details = {"medians": f"first {cold_ms:.2f} ms, warm {warm_ms:.2f} ms; {len(others)} users"}
        return [Row("First recall", cold_ms / warm_ms, "× a warm one", ("at most", 4), details)]

    async def pairs(self) -> list[Row]:
        target, lateness_s = self._target, [0.0]

        async def pair() -> None:
            id, text = next(self._users.turns)
            user = target.client.user(id)
            await user.remember(text, conversation="today")
            require((await user.recall(next(asked[id]), strict=True)).text, "a recall has no text")

        async def watch_jobs() -> None:
            for id in cycle(self._users.by_id):
                for job in await target.client.user(id).jobs():
                    if job.state != "done" and job.run_at:
                        lateness_s.append(time.time() - job.run_at.timestamp())
                await asyncio.sleep(0.05)

        asked = {id: cycle([q.text for q in it.questions]) for id, it in self._users.by_id.items()}
        echoes = [await self._echo.round(self._seconds) for _ in range(self._rounds)]
        # One unbroken load: in a pause for the echo, extraction would catch up for free.
        watcher = asyncio.create_task(watch_jobs())
        for _ in range(_LEAD_IN_ROUNDS):
            await self._busy(pair)()
        jobs_before = (await target.stats())["jobs_done"]
        # One long round, since jobs come in waves that a median of short ones could miss.
        ours = await keep_busy(pair, target.meters, self._rounds * self._seconds, CONCURRENCY)
        jobs = (await target.stats())["jobs_done"] - jobs_before
        require(watcher.cancel(), "the jobs could not be listed")
        await target.settle()
        echoes += [await self._echo.round(self._seconds) for _ in range(self._rounds)]
        theirs = median_round(echoes)
        ratio, late_s = ours.per_s / theirs.per_s, max(lateness_s)
        details = {"pairs": ours, "echo": theirs}
        done = {"meanwhile": f"{jobs:,.0f} jobs finished for {ours.calls:,} messages"}
        return [
            Row("Remember then recall", ratio, "× echo's rate", ("at least", 0.3), details),
            Row("Extraction's worst lateness", late_s, "s", ("at most", _MOST_LATENESS_S), done),
            Row("Extraction jobs during that load", jobs, "", ("at least", 1)),
        ]

    async def writes(self) -> list[Row]:
        async def write() -> None:
            id, text = next(self._users.turns)
            done = await self._target.client.user(id).remember(text, learn="off")
            require(done.stored == 1, "a message was not stored")

        ours, theirs = await self._beside_echo(self._busy(write))
        details = {"writes": ours, "echo": theirs}
        return [Row('Durable single writes, learn="off"', ours.per_s, "a second", None, details)]

    async def bulk(self) -> list[Row]:
        batches = [all_messages(dialogue) for dialogue in self._users.dialogues]

        async def load(messages: list[dict[str, Any]]) -> None:
            self.imported.append(id := f"import-{uuid.uuid4().hex}")
            done = await self._target.client.user(id).remember(messages, learn="off")
            require(done.stored == len(messages), "an import is incomplete")

        async def import_all() -> Round:
            watch = Stopwatch(self._target.meters)
            watch.latencies_s = await for_each(batches, load, BULK_IN_FLIGHT)
            return watch.stop(sum(map(len, batches)))

        (ours,) = await take_turns(self._rounds, import_all)
        return [Row("Bulk import", ours.per_s, "messages a second", None, {"a message": ours})]

    async def _recall(self, graph: bool = True) -> None:
        id, query = next(self._users.questions)
        found = await self._target.client.user(id).recall(query, strict=True, graph=graph)
        require(found.text, "a recall has no text")

    def _recall_blocking(self, id: str, query: str) -> None:
        require(self._target.sync.user(id).recall(query, strict=True).text, "a recall has no text")

    def _busy(self, call: Call, in_flight: int = CONCURRENCY) -> Callable[[], Awaitable[Round]]:
        return partial(keep_busy, call, self._target.meters, self._seconds, in_flight)

    async def _beside_echo(self, ours: Callable[[], Awaitable[Round]]) -> list[Round]:
        return await take_turns(self._rounds, ours, partial(self._echo.round, self._seconds))


async def run(dialogues: Sequence[datasets.Scope], flags: Any) -> Report:
    report = Report()
    users = Users(dialogues, flags.users, flags.keep or f"speed-{uuid.uuid4().hex[:8]}")
    async with serving(flags.address) as target, echo.started() as yardstick:
        speed = Speed(target, yardstick, users, flags.rounds, flags.seconds)
        try:
            progress(f"loading {flags.users} users")
            started = time.perf_counter()
            await users.load(target)
            messages = sum(len(dialogue.messages) for dialogue in users.by_id.values())
            loaded = f"{messages:,} messages in {time.perf_counter() - started:.0f} s"
            share, answer = await users.check_answers(target)
            details = {"loaded and learned": loaded, "an answer": answer}
            report.add(Row("Evidence recall@10", share, "", ("at least", 0.82), details))
            for name in ROWS:
                if name in (flags.only or ROWS):
                    await target.settle()
                    if rows := await getattr(speed, name)():
                        report.add(*rows)
        finally:
            if flags.address:
                made = [*speed.imported, *(() if flags.keep else users.by_id)]
                await for_each(made, lambda id: target.client.user(id).erase(), CONCURRENCY)
    return report


def parse_flags(arguments: Sequence[str] | None = None) -> Any:
    parser = flag_parser("speed", "Speed beside an empty gRPC call.", rounds=5, seconds=0.8)
    add = parser.add_argument
    add("--locomo", type=Path, required=True, metavar="PATH", help="locomo10.json")
    add("--address", metavar="HOST:PORT", help="a server without keys (default: start one)")
    add("--users", type=positive(int), default=200, help="copies of the dialogues (200)")
    add("--only", action="append", choices=ROWS, help="measure this row; may be repeated")
    add("--keep", metavar="NAME", help="with --address: keep the users for the next run")
    add("--uvloop", action="store_true", help="run the callers, echo's too, on uvloop")
    return parser.parse_args(arguments)


def main() -> None:
    async def on_locomo(flags: Any) -> Report:
        return await run(datasets.locomo(flags.locomo), flags)

    flags = parse_flags()
    finish(on_locomo, flags, uvloop.run if flags.uvloop else asyncio.run)


if __name__ == "__main__":
    main()
