"""Every operation, by each way in, on a scope of the usual size and on one ten times as large."""

import os
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice
from typing import Any

from memshard.client.steps import AsyncListing
from memshard.loadtest import echo
from memshard.loadtest.harness import Report, Row, finish, flag_parser, positive, progress, require
from memshard.loadtest.invented import START, Inventor
from memshard.loadtest.target import Target, serving
from memshard.protos import memory_pb2 as pb
from memshard.protos.operations import MEMORY

WAYS = ("sync", "async", "stubs")
SIZES = (1, 10)

_PAGE = 100
_SHORT_PAGE = 10
_ERASES = 2
_AT = START.isoformat()


@dataclass(frozen=True)
class Case:
    """`fields(n)` is the request of the n-th call, and `sdk` sends the same through a client."""

    rpc: str
    fields: Callable[[int], dict[str, Any]]
    sdk: Callable[..., Any]
    variant: str = ""

    @property
    def name(self) -> str:
        return f"{self.rpc} {self.variant}".rstrip()


def cases(invent: Inventor) -> list[Case]:
    def item(letter: str, **more: Any) -> Callable[[int], dict[str, Any]]:
        return lambda n: {"id": f"{letter}{n}", **more}

    def page(size: int = _PAGE, **more: Any) -> Callable[[int], dict[str, Any]]:
        return lambda n: {"page_size": size, **more}

    def method(name: str) -> Callable[..., Any]:
        return lambda on, **fields: getattr(on, name)(**fields)

    def turn(n: int) -> dict[str, Any]:
        return {"messages": [{"role": "user", "content": f"I work at {invent.name()} Labs."}]}

    def question(n: int) -> dict[str, Any]:
        return {"query": invent.question(), "strict": True}

    def records(n: int) -> dict[str, Any]:
        texts = {f"i{n}-{i}": invent.text() for i in range(_SHORT_PAGE)}
        messages = (pb.Message(id=id, role="user", content=text) for id, text in texts.items())
        return {"records": [pb.Record(message=message) for message in messages]}

    return [
        Case("Recall", question, method("recall")),
        Case(
            "Recall",
            lambda n: question(n) | {"filter": {"role": "user"}},
            lambda user, filter, **fields: user.recall(**fields, **filter),
            "filtered",
        ),
        Case("Recall", lambda n: question(n) | {"explain": True}, method("recall"), "explained"),
        Case("Remember", turn, method("remember")),
        Case(
            "Remember",
            lambda n: turn(n) | {"learn": "WAIT"},
            lambda user, messages, learn: user.remember(messages, learn="wait"),
            "and wait",
        ),
        Case("GetMessage", item("m"), method("message")),
        Case("ListMessages", page(), method("messages")),
        Case(
            "UpdateMessage",
            item("m", metadata_json='{"seen":1}'),
            lambda user, id, metadata_json: user.update_message(id, metadata={"seen": 1}),
        ),
        Case("Forget", item("m"), method("forget"), "a message"),
        Case("Forget", item("f"), method("forget"), "a fact"),
        Case("Erase", lambda n: {}, method("erase")),
        Case("GetProfile", lambda n: {}, method("profile")),
        Case("UpdateProfile", lambda n: {"summary": invent.text()}, method("update_profile")),
        Case("ListProfileVersions", page(), method("profile_versions")),
        Case("CompileProfile", lambda n: {}, method("compile_profile")),
        Case("AddFact", lambda n: {"predicate": "owns", "object": f"boat {n}"}, method("add_fact")),
        Case("GetFact", item("f"), method("fact")),
        Case("CorrectFact", item("f", object="another thing"), method("correct_fact")),
        Case("UpdateFact", item("f", pinned=True), method("update_fact")),
        Case("ListFacts", page(), method("facts")),
        Case("ListFacts", page(_SHORT_PAGE, as_of="2021-06-01"), method("facts"), "as of a day"),
        Case("WalkGraph", lambda n: {"limit": _PAGE}, method("walk")),
        Case(
            "ReviewFact", item("p", decision="APPROVE"), lambda user, id, decision: user.approve(id)
        ),
        Case("AddEpisode", lambda n: {"summary": invent.text(), "at": _AT}, method("add_episode")),
        Case(
            "UpdateEpisode",
            lambda n: {"id": "e0", "pinned": bool(n % 2)},
            method("update_episode"),
        ),
        Case("ListEpisodes", page(_SHORT_PAGE), method("episodes")),
        Case("ListJobs", page(), method("jobs")),
        Case(
            "RateRecall",
            lambda n: {"query": invent.question(), "item_id": f"m{n}", "helpful": True},
            method("rate"),
        ),
        Case("ListRatings", page(_SHORT_PAGE), method("ratings")),
        Case("Export", page(), method("export")),
        Case("Import", records, method("import_records"), "of ten messages"),
        Case("ListScopes", page(_SHORT_PAGE), method("scopes")),
    ]


class Timer:
    def __init__(self, target: Target, invent: Inventor, messages: int, calls: int) -> None:
        self._target = target
        self._invent = invent
        self._messages = messages
        self._calls = calls
        self._ids = (f"user-{number}" for number in count())
        self._for_reading: dict[int, str] = {}

    async def medians_ms(self, case: Case, size: int) -> dict[str, float]:
        """By way in. The ways take turns, and the first turn is not counted."""
        erases = case.rpc == "Erase"
        id = "" if erases else await self._scope(size, fresh=MEMORY[case.rpc].writes)
        numbers, times_ms = count(), {way: list[float]() for way in WAYS}
        for _ in range(1 + (min(_ERASES, self._calls) if erases else self._calls)):
            for way in WAYS:
                if erases:
                    id = await self._scope(size, fresh=True)
                fields = case.fields(next(numbers))
                started = time.perf_counter()
                await self._send(case, way, id, fields)
                times_ms[way].append((time.perf_counter() - started) * 1e3)
        return {way: statistics.median(times[1:]) for way, times in times_ms.items()}

    async def _send(self, case: Case, way: str, id: str, fields: dict[str, Any]) -> None:
        operation = MEMORY[case.rpc]
        if way == "stubs":
            if operation.scoped:
                fields["scope"] = pb.Scope(kind="user", id=id)
            if operation.writes:
                fields["request_id"] = os.urandom(16).hex()
            await getattr(self._target.stub, case.rpc)(operation.request(**fields))
            return
        client = self._target.sync if way == "sync" else self._target.client
        result = case.sdk(client.user(id) if operation.scoped else client, **fields)
        # A listing is lazy: its first item fetches and wraps the whole first page.
        if isinstance(result, AsyncListing):
            require(await anext(result, None) is not None, f"{case.name} is empty")
        elif isinstance(result, Iterator):
            require(list(islice(result, 1)), f"{case.name} is empty")
        elif way == "async":
            await result

    async def _scope(self, size: int, *, fresh: bool) -> str:
        """Each write gets its own, so that none changes what another is timed on."""
        if not fresh and size in self._for_reading:
            return self._for_reading[size]
        user, invent = self._target.client.user(next(self._ids)), self._invent
        used_up = len(WAYS) * (1 + self._calls)
        messages = max(self._messages, used_up)
        facts = max(messages // 5, used_up)
        await invent.fill(user, messages * size, facts * size, _SHORT_PAGE * size)
        pending = (invent.fact(f"p{n}", user.id, pb.Fact.PENDING) for n in range(used_up))
        await user.import_records(pb.Record(fact=fact) for fact in pending)
        if not fresh:
            self._for_reading[size] = user.id
            await user.remember("I live in Tartu.", learn="wait")
            for number in range(_SHORT_PAGE * size):
                await user.rate(invent.question(), f"m{number % messages}", True)
        await user.compile_profile()
        await self._target.settle(jobs=False)
        return user.id


async def run(flags: Any) -> Report:
    report, invent = Report(), Inventor()
    every = cases(invent)
    rows = []
    async with serving() as target, echo.started() as yardstick:
        timer = Timer(target, invent, flags.messages, flags.calls)
        await yardstick.round(0.1, 1)
        echo_ms = (await yardstick.round(1, 1)).p50_ms
        for case in every:
            if case.rpc in (flags.only or MEMORY):
                progress(case.name)
                usual, tenfold = [await timer.medians_ms(case, size) for size in SIZES]
                times = (f"{way} {usual[way]:.2f} → {tenfold[way]:.2f}" for way in WAYS)
                growth = sum(tenfold.values()) / sum(usual.values())
                details = {"ms, usual → tenfold": f"{', '.join(times)}; grows {growth:.1f} ×"}
                gap = max(*usual.values(), *tenfold.values()) / echo_ms
                rows.append(Row(case.name, gap, "× echo's latency at worst", None, details))
    report.add(Row("Echo alone", echo_ms, "ms"), *sorted(rows, key=lambda row: -row.measured))
    progress(f"not timed: {', '.join(sorted(MEMORY.keys() - {case.rpc for case in every}))}")
    return report


def parse_flags(arguments: Sequence[str] | None = None) -> Any:
    parser = flag_parser("operations", __doc__)
    add = parser.add_argument
    add("--only", action="append", choices=list(MEMORY), metavar="RPC", help="may be repeated")
    add("--messages", type=positive(int), default=600, help="in a usual scope (600)")
    add("--calls", type=positive(int), default=15, help="for each way in and size (15)")
    return parser.parse_args(arguments)


if __name__ == "__main__":
    finish(run, parse_flags())
