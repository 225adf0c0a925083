"""memshard, mem0 and LangGraph's PostgreSQL store on the same LoCoMo data, in one run.

Each system runs alone in a new process, so none pays for another's threads or garbage.
"""

import asyncio
import importlib.metadata
import importlib.util
import multiprocessing
import random
import shutil
import statistics
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from functools import partial
from itertools import count, cycle
from pathlib import Path
from typing import Any

from memshard.loadtest import compare_output, datasets, peers_langgraph, peers_mem0, peers_memshard
from memshard.loadtest.compare_output import Result
from memshard.loadtest.datasets import Question, Scope
from memshard.loadtest.harness import (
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
from memshard.loadtest.peers import TOP, System, Way, switch_telemetry_off
from memshard.loadtest.speed_users import all_messages

OURS = "memshard"
SYSTEMS: dict[str, Callable[[Sequence[Scope]], AbstractAsyncContextManager[System]]] = {
    OURS: peers_memshard.opened,
    "mem0": peers_mem0.opened,
    "langgraph-hnsw": lambda _: peers_langgraph.opened("hnsw"),
    "langgraph-flat": lambda _: peers_langgraph.opened("flat"),
}


class Trial:
    def __init__(self, system: System, dialogues: Sequence[Scope], flags: Any) -> None:
        self._system = system
        self._dialogues = dialogues
        self._flags = flags
        self._meters = system.meters or {}
        self._asked = [(scope.id, question) for scope in dialogues for question in scope.questions]
        random.Random(0).shuffle(self._asked)

    async def run(self, name: str) -> Result:
        system, embedder = self._system, self._system.embedder
        bulk = await self._load()
        if system.prepare:
            await system.prepare()
        if embedder:
            embedder.known = {}
        recall = await self._recall()
        unembedded = await self._searches() if embedder else {}
        if embedder:
            embedder.known = None
        searches = await self._searches()
        versions = ", ".join(f"{it} {importlib.metadata.version(it)}" for it in system.packages)
        return Result(name, versions, recall, searches, unembedded, await self._writes(), bulk)

    async def _load(self) -> Round:
        system, batches = self._system, [(it.id, all_messages(it)) for it in self._dialogues]
        # Models load on first use, which is no part of an import.
        user, turns = batches[0]
        await system.load(user, [turns.pop(0)])
        watch = Stopwatch(self._meters)
        watch.latencies_s = await for_each(
            batches, lambda batch: system.load(*batch), system.loads_in_flight
        )
        return watch.stop(sum(len(turns) for _, turns in batches))

    async def _recall(self) -> float:
        shares, way = [], self._system.ways[0]

        async def ask(asked: tuple[str, Question]) -> None:
            user, question = asked
            found = await way.search(user, question.text)
            require(len(found) <= TOP, "a search returned more than was asked for")
            shares.append(datasets.evidence_share(question, found))

        await for_each(self._asked, ask)
        return statistics.fmean(shares)

    async def _searches(self) -> dict[str, Round]:
        asked = cycle(self._asked)

        async def search(way: Way) -> None:
            user, question = next(asked)
            await way.search(user, question.text)

        return await self._each_way(search)

    async def _writes(self) -> dict[str, Round]:
        turns = [(scope.id, turn) for scope in self._dialogues for turn in scope.messages]
        random.Random(1).shuffle(turns)
        numbered = zip(count(), cycle(turns))

        async def write(way: Way) -> None:
            number, (user, turn) = next(numbered)
            await way.write(user, turn | {"id": f"new-{number}"})

        return await self._each_way(write)

    async def _each_way(self, call: Callable[[Way], Any]) -> dict[str, Round]:
        ways, seconds = self._system.ways, self._flags.seconds
        sides = [
            partial(keep_busy, partial(call, way), self._meters, seconds, way.in_flight)
            for way in ways
        ]
        rounds = await take_turns(self._flags.rounds, *sides)
        return {way.name: one for way, one in zip(ways, rounds, strict=True)}


def measure(name: str, dialogues: Sequence[Scope], flags: Any) -> Result:
    async def trial() -> Result:
        async with SYSTEMS[name](dialogues) as system:
            return await Trial(system, dialogues, flags).run(name)

    return asyncio.run(trial())


def margins(ours: Result, peers: Sequence[Result]) -> list[Row]:
    """Against whichever peer, and way of calling it, is best at each."""

    def margin(what: str, target: float, value: Callable[[Result], float]) -> Row:
        best = max(peers, key=value)
        return Row(what, value(ours) / value(best), f"× {best.name}", ("at least", target))

    return [
        margin(
            "Searches per CPU-second, without the peer's embedding",
            10,
            lambda result: max(result.searches_per_cpu_s, result.unembedded_per_cpu_s or 0),
        ),
        margin("Single writes a second", 10, lambda result: result.writes_per_s),
        margin("Bulk import", 30, lambda result: result.bulk.per_s),
    ]


async def run(flags: Any) -> Report:
    switch_telemetry_off()
    names = [name for name in SYSTEMS if name in (flags.only or SYSTEMS)]
    _check_installed(names)
    dialogues = [
        replace(scope, questions=scope.questions[: flags.questions])
        for scope in datasets.locomo(flags.locomo)[: flags.users]
    ]
    flags.out.mkdir(parents=True, exist_ok=True)
    report, results = Report(), []
    for name in names:
        progress(name)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as alone:
            results.append(alone.submit(measure, name, dialogues, flags).result())
        report.add(results[-1].row)
    if names[0] == OURS and results[1:]:
        report.add(*margins(results[0], results[1:]))
    table = compare_output.table(results)
    (flags.out / "comparison.md").write_text(table, encoding="utf-8")
    compare_output.plot(results, flags.out / "comparison.svg", flags.out / "comparison.png")
    print(f"\n{table}")
    return report


def _check_installed(names: Sequence[str]) -> None:
    """Before minutes are spent on the first systems."""
    needed = {"matplotlib"}
    if "mem0" in names:
        needed |= {"mem0", "fastembed", "spacy", "onnxruntime"}
    if any(name.startswith("langgraph") for name in names):
        needed |= {"langgraph", "psycopg", "onnxruntime"}
        require(shutil.which("initdb"), "put PostgreSQL's programs, with pgvector, on PATH")
    missing = sorted(name for name in needed if importlib.util.find_spec(name) is None)
    require(not missing, f"{', '.join(missing)} not installed: install memshard's `peers` extra")


def parse_flags(arguments: Sequence[str] | None = None) -> Any:
    parser = flag_parser("compare", "memshard beside its peers.", rounds=3, seconds=1.0)
    add = parser.add_argument
    add("--locomo", type=Path, required=True, metavar="PATH", help="locomo10.json")
    add("--out", type=Path, required=True, metavar="DIR", help="for comparison.md, .svg and .png")
    add("--only", action="append", choices=list(SYSTEMS), help="may be repeated")
    add("--users", type=positive(int), help="the first so many dialogues (all)")
    add("--questions", type=positive(int), help="the first so many of each (all)")
    return parser.parse_args(arguments)


if __name__ == "__main__":
    finish(run, parse_flags())
