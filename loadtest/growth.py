"""Measure a shard's CPU time on awkward input at a tenth of a limit and at the limit, and the
longest that it holds the event loop. Exits with 1 if the cost outgrows the input.
"""

import argparse
import asyncio
import gc
import itertools
import json
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterator
from datetime import timedelta
from functools import partial
from pathlib import Path

from memshard.loadtest.engine import Engine
from memshard.loadtest.harness import machine
from memshard.loadtest.invented import START, Inventor
from memshard.protos import limits
from memshard.protos import memory_pb2 as pb
from memshard.shard.memory.credentials import redact

Timed = Callable[[], Awaitable[object]]
Job = Callable[[Engine, int], Awaitable[Timed]]
"""Prepares the user "ana" for so many tenths of the full size, and returns the part to time."""

# Linear is 10 and quadratic 100. Caches and a busy machine account for the margin.
_MOST_RATIO = 25
_NOISE_S = 0.004


def _repeat(text: str) -> Callable[[int], str]:
    return lambda _: text


def _name(number: int) -> str:
    return "".join(chr(ord("a") + int(digit)) for digit in str(number + 1000)).title()


TEXTS: dict[str, Callable[[int], str]] = {
    "prose": lambda number: Inventor(number).text(),
    "one letter": _repeat("a"),
    "no spaces": lambda number: _name(number * 7919),
    "spaces": _repeat(" "),
    "line breaks": _repeat("a\n"),
    "punctuation": _repeat("!?.,;:-'\"()[]<>/\\*=@"),
    "dots": _repeat("."),
    "combining marks": lambda number: "\u0301\u0316" if number else "e",
    "ligatures": _repeat("\ufdfa"),
    "CJK": lambda number: chr(0x4E00 + number * number % 20_011),
    "emoji": lambda number: chr(0x1F600 + number % 70) + "\u200d",
    "digits": str,
    "numbers": lambda number: f"{number} ",
    "dates": lambda number: f"on {number % 28 + 1} May {1900 + number % 120} ",
    "names": lambda number: f"{_name(number)} ",
    "tiny sentences": _repeat("I am. "),
    "statements": lambda number: f"I like {_name(number)}. ",
    "moves": lambda number: f"I moved to {_name(number)}. ",
    "one long list": lambda number: f"{_name(number)}, " if number else "I like ",
    "credentials": lambda number: f"password: a{number}b key=sk-{number} http://u:",
    "markers": _repeat('<memory of="user">'),
}


def awkward(kind: str, size: int) -> str:
    text = bytearray()
    for number in itertools.count():
        if len(text) >= size:
            break
        text += TEXTS[kind](number).encode()
    return text[:size].decode(errors="ignore")


async def _redact(kind: str, _: Engine, tenths: int) -> Timed:
    text = awkward(kind, limits.CONTENT_BYTES * tenths // 10)

    async def run() -> str:
        return redact(text)

    return run


async def _remember(learn: str, kind: str, engine: Engine, tenths: int) -> Timed:
    text = awkward(kind, limits.CONTENT_BYTES * tenths // 10 - 20) + " kayak"
    said = pb.Message(id="long", content=text)
    return partial(engine.call, "Remember", "ana", messages=[said], learn=learn)


async def _passage(kind: str, engine: Engine, tenths: int) -> Timed:
    await (await _remember("OFF", kind, engine, tenths))()
    return partial(engine.call, "Recall", "ana", query="kayak", min_score=0)


async def _query(kind: str, engine: Engine, tenths: int) -> Timed:
    said = [pb.Message(content=f"I like {_name(n)}. {Inventor(n).text()}") for n in range(20)]
    await engine.call("Remember", "ana", messages=said, learn="WAIT")
    query = awkward(kind, limits.QUERY_BYTES * tenths // 10)
    return partial(engine.call, "Recall", "ana", query=query)


async def _import(make: Callable[[int], pb.Record], engine: Engine, tenths: int) -> Timed:
    records = list(map(make, range(limits.MESSAGES_PER_CALL * tenths // 10)))
    return partial(engine.call, "Import", "ana", records=records)


async def _then(first: Job, method: str, fields: object, engine: Engine, tenths: int) -> Timed:
    await (await first(engine, tenths))()
    assert isinstance(fields, dict)
    return partial(engine.call, method, "ana", **fields)


async def _turns(text: Callable[[int], str], engine: Engine, tenths: int) -> Timed:
    said = [pb.Message(content=text(n), author="ben") for n in range(100 * tenths)]
    return partial(engine.call, "Remember", "ana", messages=said, learn="WAIT")


async def _crowd(text: Callable[[int], str], engine: Engine, tenths: int) -> Timed:
    """Up to 10,000 turns, a day apart."""

    async def run() -> None:
        for start in range(0, 1000 * tenths, 1000):
            said = [
                pb.Message(content=text(n), author="ben", at=(START + timedelta(n)).isoformat())
                for n in range(start, start + 1000)
            ]
            await engine.call("Remember", "ana", messages=said, learn="WAIT")

    return run


async def _dense(engine: Engine, tenths: int) -> Timed:
    said = [
        pb.Message(content="".join(map(TEXTS["statements"], range(start, start + 1000))))
        for start in range(0, 2000 * tenths, 1000)
    ]
    return partial(engine.call, "Remember", "ana", messages=said, learn="WAIT")


def _message(number: int) -> pb.Record:
    tags = json.dumps({"tags": list(range(number, number + 100))})
    text = Inventor(number).text()
    return pb.Record(message=pb.Message(id=f"m{number}", content=text, metadata_json=tags))


def _fact(predicate: str, number: int) -> pb.Record:
    """Newest first, which makes each one go before all others."""
    fact = pb.Fact(id=f"f{number}", subject="ana", predicate=predicate, object=_name(number))
    fact.state, fact.confidence, fact.valid_from = fact.CURRENT, 1, f"{2020 - number}-01-01"
    return pb.Record(fact=fact)


def jobs() -> Iterator[tuple[str, Job]]:
    for kind in TEXTS:
        yield f"redact: {kind}", partial(_redact, kind)
        yield f"index: {kind}", partial(_remember, "OFF", kind)
        yield f"learn: {kind}", partial(_remember, "WAIT", kind)
        yield f"passage: {kind}", partial(_passage, kind)
        yield f"query: {kind}", partial(_query, kind)
    messages, likes = partial(_import, _message), partial(_import, partial(_fact, "likes"))
    moves = partial(_turns, TEXTS["moves"])
    most = {"limit": limits.RECALL_ITEMS, "max_tokens": limits.TEXT_TOKENS, "min_score": 0}
    where = json.dumps({"$or": [{"tags": {"contains": -n}} for n in range(1, 128)]})
    yield "import: messages", messages
    yield "import: likes", likes
    yield "import: one timeline", partial(_import, partial(_fact, "lives_in"))
    yield "turns: statements", partial(_turns, TEXTS["statements"])
    yield "turns: moves", moves
    yield "turns: all the same", partial(_turns, _repeat("I live in Porto. My dog died."))
    yield "recall: all messages", partial(_then, messages, "Recall", {"query": "garden", **most})
    yield "recall: all facts", partial(_then, likes, "Recall", {"query": "likes", **most})
    yield "filter", partial(_then, messages, "ListMessages", {"filter": {"where_json": where}})
    yield "walk", partial(_then, likes, "WalkGraph", {"hops": 4, "limit": limits.RECALL_ITEMS})
    yield "export", partial(_then, moves, "Export", {"page_size": limits.PAGE_ITEMS})
    yield "turns: 1,000 facts each", _dense
    short = {"messages": [{"content": "I like tea."}], "learn": "WAIT"}
    yield (
        "turns: after a long one",
        partial(_then, partial(_remember, "OFF", "prose"), "Remember", short),
    )
    for kind in ("statements", "moves"):
        long, crowd = partial(_remember, "WAIT", kind), partial(_crowd, TEXTS[kind])
        yield f"forget: {kind}", partial(_then, long, "Forget", {"id": "long"})
        yield f"crowd: {kind}", crowd
        yield f"crowd, forget: {kind}", partial(_then, crowd, "ForgetAuthor", {"author": "ben"})


async def measure(engine: Engine, job: Job, tenths: int) -> tuple[float, float]:
    """CPU seconds in all, and those of the loop's longest step."""
    timed, longest = await job(engine, tenths), 0.0
    gc.collect()
    started, last = time.process_time(), time.thread_time()
    task = asyncio.ensure_future(timed())
    while not task.done():
        await asyncio.wait([task], timeout=0.002)
        longest, last = max(longest, time.thread_time() - last), time.thread_time()
    spent = time.process_time() - started
    task.result()
    await engine.call("Erase", "ana")
    return spent, longest


async def _run(only: str) -> list[str]:
    outgrown = []
    print(f"CPU ms on {machine()}\n{'':28}{'a tenth':>9}{'whole':>9}{'ratio':>7}{'loop held':>11}")
    with tempfile.TemporaryDirectory(prefix="memshard-growth-") as directory:
        async with Engine(Path(directory)) as engine:
            await measure(engine, partial(_query, "prose"), 1)
            for name, job in jobs():
                if only in name:
                    small, _ = await measure(engine, job, 1)
                    large, held = await measure(engine, job, 10)
                    figures = f"{small * 1e3:9,.0f}{large * 1e3:9,.0f}{large / small:7.1f}"
                    print(f"{name:28}{figures}{held * 1e3:11,.0f}", flush=True)
                    if large > _MOST_RATIO * max(small, _NOISE_S):
                        outgrown.append(name)
    return outgrown


def main() -> None:
    parser = argparse.ArgumentParser("python -m memshard.loadtest.growth", description=__doc__)
    parser.add_argument("--only", default="", metavar="TEXT", help="rows whose name holds this")
    if outgrown := asyncio.run(_run(parser.parse_args().only)):
        sys.exit(f"The cost outgrows the input: {'; '.join(outgrown)}")


if __name__ == "__main__":
    main()
