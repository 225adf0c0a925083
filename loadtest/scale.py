"""How cost grows with one very large scope, and with very many small ones."""

import asyncio
import statistics
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

from memshard.loadtest.harness import (
    CONCURRENCY,
    Report,
    Round,
    Row,
    Stopwatch,
    finish,
    flag_parser,
    for_each,
    keep_busy,
    positive,
    progress,
    require,
    take_turns,
)
from memshard.loadtest.invented import MESSAGE_BYTES, Inventor
from memshard.loadtest.target import Target, serving
from memshard.protos.limits import MIB
from memshard.shard.recall.lexicon import Lexicon
from memshard.shard.recall.message_index import MessageIndex
from memshard.shard.recall.text_index import TextIndex

PARTS = ("large", "hnsw", "many")

# Two costs count as the same up to this ratio.
_SAME = 1.25
# The interpreter, its libraries, the word vectors and RocksDB's buffers.
_CONSTANT_MIB = 400
_SMALL_SCOPES, _SMALL_MESSAGES, _SMALL_FACTS, _EPISODES = 20, 600, 100, 10
_RUN_CALLS = 256
_QUESTIONS = 500
_MESSAGES_PER_USER = 4
_FEW_USERS = 100
_NEW_USERS_IN_FLIGHT = 128
_RESTARTS = 3


async def large(report: Report, flags: Any) -> None:
    invent = Inventor()
    questions = cycle([invent.question() for _ in range(10 * _QUESTIONS)])
    texts = cycle([invent.text() for _ in range(10 * _QUESTIONS)])

    async with serving() as target:

        async def recall(id: str) -> None:
            found = target.sync.user(id).recall(next(questions), strict=True)
            require(found.text and found.messages, "a recall found nothing")

        async def remember(id: str) -> None:
            await target.client.user(id).remember(next(texts), learn="off")

        async def add_fact(id: str) -> None:
            await target.client.user(id).add_fact("owns", f"{invent.thing()} of {invent.name()}")

        async def compare(call: Callable[[str], Awaitable[None]], in_flight: int) -> list[Round]:
            async def turn(ids: Iterator[str]) -> Round:
                await target.settle(jobs=False)
                return await keep_busy(
                    lambda: call(next(ids)), target.meters, flags.seconds, in_flight
                )

            # Writes to one scope share their commits, so small scopes too get theirs in a row.
            in_runs = [id for id in small_ids for _ in range(1 if in_flight == 1 else _RUN_CALLS)]
            sides = (partial(turn, cycle(ids)) for ids in (["large"], in_runs))
            return await take_turns(flags.rounds, *sides)

        progress(f"loading {flags.items:,} messages and as many facts")
        small_ids = [f"small-{number}" for number in range(_SMALL_SCOPES)]
        for id in small_ids:
            await invent.fill(target.client.user(id), _SMALL_MESSAGES, _SMALL_FACTS, _EPISODES)
        await invent.fill(target.client.user("large"), flags.items, flags.items, _EPISODES)

        unit = "× a small scope's"
        big, small = await compare(recall, 1)
        ratio, details = big.p50_ms / small.p50_ms, {"large": big, "small": small}
        report.add(Row("Large scope, recall latency", ratio, unit, ("at most", 10), details))
        for write in (remember, add_fact):
            # Batched, so that the fixed cost of a lone gRPC call does not hide a difference.
            big, small = await compare(write, CONCURRENCY)
            what = f"Large scope, shard CPU of {write.__name__}"
            ratio = big.cpu_us["shard"] / small.cpu_us["shard"]
            details = {"large": big, "small": small}
            report.add(Row(what, ratio, unit, ("at most", _SAME), details))

        await target.restart()
        started = time.perf_counter()
        await recall("large")
        report.add(Row("Large scope, first recall", time.perf_counter() - started, "s"))


async def hnsw(report: Report, flags: Any) -> None:
    """The same index is searched before it has its graph, which is exact, and after."""
    progress(f"indexing {flags.items:,} messages and as many facts in this process")
    invent, lexicon = Inventor(), Lexicon.load()
    messages, facts = MessageIndex(lexicon), TextIndex(lexicon)
    for message in invent.messages(flags.items):
        place = {key: message[key] for key in ("role", "conversation", "at")}
        messages.add(message["content"], speaker="", **place)
        fact = invent.fact(message["id"], "user")
        facts.add(f"{fact.subject} {fact.predicate.replace('_', ' ')} {fact.object}")
    queries = [lexicon.query(invent.question()) for _ in range(_QUESTIONS)]
    for name, search, work in (
        ("messages", partial(messages.search, now=time.time()), messages.background_work()),
        ("facts", partial(facts.search), facts.background_work()),
    ):
        if work is None:
            progress(f"skipping HNSW: so few {name} are always scanned")
            continue
        exact = [set(search(query, 10)[0]) for query in queries]
        work()()
        kept = sum(len(top & set(search(q, 10)[0])) for q, top in zip(queries, exact, strict=True))
        share = kept / sum(map(len, exact))
        report.add(Row(f"HNSW keeps of the exact top 10 {name}", share, "", ("at least", 0.95)))


async def many(report: Report, flags: Any) -> None:
    invent = Inventor()
    async with serving(flags=["--cache-mb", str(flags.cache_mb)]) as target:

        async def add_user(number: int) -> None:
            texts = [invent.text() for _ in range(_MESSAGES_PER_USER)]
            await target.client.user(f"user-{number}").remember(texts, learn="off")

        few = min(_FEW_USERS, flags.users // 4)
        await for_each(range(few), add_user)
        few_start_s = await _start_up_s(target)
        progress(f"adding {flags.users:,} users")
        watch, half = Stopwatch(target.meters), flags.users // 2

        async def add_users(numbers: range) -> None:
            watch.latencies_s += await for_each(numbers, add_user, _NEW_USERS_IN_FLIGHT)

        half_mib = await _peak_mib(target, add_users(range(few, half)))
        full_mib = await _peak_mib(target, add_users(range(half, flags.users)))
        added = watch.stop()
        stats = await target.stats()
        details = {
            "peak RSS": f"{half_mib:.0f} MiB with half of the users, {full_mib:.0f} MiB with all",
            "cache": f"{stats['cache_scopes']:,.0f} users, {stats['cache_bytes'] / MIB:.0f} MiB "
            f"of {flags.cache_mb:g}",
        }
        what, beyond = "Many users, shard memory beyond the cache bound", full_mib - flags.cache_mb
        report.add(
            Row("Many users, new ones", added.per_s, "a second", None, {"a user": added}),
            Row(what, beyond, "MiB", ("at most", _CONSTANT_MIB), details),
        )
        await target.settle()
        start_s = await _start_up_s(target)
        details = {"medians": f"{start_s:.2f} s, and {few_start_s:.2f} s with {few} users"}
        ratio = start_s / few_start_s
        report.add(
            Row("Many users, start-up", ratio, "× a small shard's", ("at most", _SAME), details),
            await _disk_row(target, flags.users * _MESSAGES_PER_USER),
        )


async def _start_up_s(target: Target) -> float:
    return statistics.median([await target.restart() for _ in range(_RESTARTS)])


async def _peak_mib(target: Target, work: Awaitable[object]) -> float:
    task, peak = asyncio.ensure_future(work), 0
    while not task.done():
        await asyncio.wait([task], timeout=0.25)
        peak = max(peak, sum(shard.memory_info().rss for shard in target.shards))
    task.result()
    return peak / MIB


async def _disk_row(target: Target, messages: int) -> Row:
    """Live data is RocksDB and the key store. The log and the bucket hold history and backups."""
    data = (await target.stop()).data
    volume = next(data.rglob("shard.json")).parent
    live = _bytes_in(volume / "db") + _bytes_in(volume / "keys")
    details = {"with log and bucket": f"{_bytes_in(data) / messages:,.0f} bytes a message"}
    what = f"Many users, live data for a {MESSAGE_BYTES}-byte message"
    return Row(what, live / messages, "bytes", ("at most", 1000), details)


def _bytes_in(path: Path) -> int:
    files = path.rglob("*") if path.is_dir() else [path]
    return sum(file.stat().st_size for file in files if file.is_file())


async def run(flags: Any) -> Report:
    report = Report()
    for part in (large, hnsw, many):
        if part.__name__ in (flags.only or PARTS):
            await part(report, flags)
    return report


def parse_flags(arguments: Sequence[str] | None = None) -> Any:
    parser = flag_parser("scale", __doc__, rounds=3, seconds=0.7)
    add = parser.add_argument
    add("--only", action="append", choices=PARTS, help="run this part; may be repeated")
    add("--items", type=positive(int), default=50_000, help="messages, and facts (50000)")
    add("--users", type=positive(int), default=100_000, help="small users (100000)")
    add("--cache-mb", type=positive(float), default=64, help="cache bound for them (64)")
    return parser.parse_args(arguments)


if __name__ == "__main__":
    finish(run, parse_flags())
