"""Time a recall and a write through each interface, one call at a time, beside the blocking SDK.

Each interface has its own user with the same messages. It needs the mcp and langgraph extras.
"""

import asyncio
import os
import subprocess
import sys
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import aiohttp
import psutil

from memshard.client.integrations.openai import with_memory
from memshard.loadtest import harness
from memshard.loadtest.harness import Meters, Report, Round, Row, require
from memshard.loadtest.invented import Inventor
from memshard.loadtest.target import Target, serving

_MESSAGES = 600
_TEXTS = 256

Send = Callable[[str], Awaitable[object]]


@dataclass(frozen=True)
class Interface:
    name: str
    recall: Send
    """Returns what it found."""
    write: Send | None
    meters: Meters = field(default_factory=dict)


def _awaited(call: Callable[[str], object]) -> Send:
    async def send(text: str) -> object:
        return call(text)

    return send


async def _filled(target: Target, user: str) -> str:
    await target.client.user(user).remember(Inventor().messages(_MESSAGES), learn="off")
    return user


async def _sdk(target: Target) -> Interface:
    user = target.sync.user(await _filled(target, "sdk"))
    recall = _awaited(lambda query: user.recall(query, strict=True).text)
    return Interface("SDK", recall, _awaited(user.remember))


async def _http(target: Target, stack: AsyncExitStack) -> Interface:
    assert target.server is not None
    scope = {"kind": "user", "id": await _filled(target, "http")}
    session = aiohttp.ClientSession(f"http://{target.server.http_address}")
    await stack.enter_async_context(session)

    async def post(operation: str, **request: Any) -> Any:
        async with session.post(f"/v1/{operation}", json={"scope": scope, **request}) as response:
            require(response.ok, f"HTTP status {response.status}")
            return await response.json()

    async def recall(query: str) -> object:
        return (await post("recall", query=query))["text"]

    def write(text: str) -> Awaitable[object]:
        return post("remember", request_id=os.urandom(16).hex(), messages=[{"content": text}])

    return Interface("HTTP", recall, write)


async def _mcp(target: Target, stack: AsyncExitStack) -> Interface:
    from mcp import Client, StdioServerParameters

    words = _command(target, "mcp", await _filled(target, "mcp"))
    server = StdioServerParameters(command=words[0], args=words[1:])
    before = set(psutil.Process().children())
    client = await stack.enter_async_context(Client(server))
    (process,) = set(psutil.Process().children()) - before

    async def call(tool: str, argument: str, text: str) -> object:
        result: Any = await client.call_tool(tool, {argument: text})
        require(not result.is_error, f"the {tool} tool failed")
        return "Messages:" in result.content[0].text

    recall, write = partial(call, "recall", "query"), partial(call, "remember", "text")
    return Interface("MCP", recall, write, {"mcp": harness.cpu_meter(process.pid)})


async def _command_line(target: Target) -> Interface:
    user = await _filled(target, "cli")

    def run(name: str, flags: Sequence[str], text: str) -> bytes:
        done = subprocess.run([*_command(target, name, user), *flags, text], capture_output=True)
        require(done.returncode == 0, f"memshard {name} failed")
        return done.stdout

    recall, write = partial(run, "recall", []), partial(run, "remember", ["--learn", "background"])
    meters = {"command": lambda: os.times().children_user + os.times().children_system}
    return Interface("Command line", _awaited(recall), _awaited(write), meters)


def _command(target: Target, name: str, user: str) -> list[str]:
    return [
        sys.executable,
        "-m",
        "memshard",
        name,
        "--user",
        user,
        "--address",
        target.sync.address,
    ]


def _langgraph(target: Target) -> Interface:
    from langgraph.store.base import PutOp

    from memshard.client.integrations.langgraph import MemshardStore

    store, space = MemshardStore(target.sync, user_at=0), ("graph", "memories")
    messages = Inventor().messages(_MESSAGES)
    store.batch([PutOp(space, it["id"], {"text": it["content"]}) for it in messages])
    recall = _awaited(lambda query: store.search(space, query=query))
    write = _awaited(lambda text: store.put(space, os.urandom(8).hex(), {"text": text}))
    return Interface("LangGraph store", recall, write)


async def _chat_turns(target: Target) -> list[Interface]:
    """The helper always does both, so it is compared with both. The model answers at once."""
    by_hand = target.sync.user(await _filled(target, "by-hand"))
    reply = {"role": "assistant", "content": "Noted."}

    def model(*, messages: list[Any]) -> dict[str, Any]:
        return {"choices": [{"index": 0, "message": reply}], "had_context": len(messages) > 1}

    def turn_by_hand(text: str) -> object:
        context = by_hand.recall(text).text
        by_hand.remember([text, reply])
        return context

    chat = with_memory(model, target.sync.user(await _filled(target, "chat")))
    turn = _awaited(lambda text: chat(messages=[{"role": "user", "content": text}])["had_context"])
    return [Interface("SDK", _awaited(turn_by_hand), None), Interface("Chat helper", turn, None)]


async def _compare(
    target: Target, flags: Any, job: str, interfaces: Sequence[Interface], texts: Sequence[str]
) -> list[Row]:
    """The first interface is the yardstick."""

    async def one_round(interface: Interface) -> Round:
        send = interface.write if job == "write" else interface.recall
        assert send is not None
        answers: list[bool] = []

        async def call() -> None:
            answers.append(bool(await send(texts[len(answers) % len(texts)])))

        await target.settle(jobs=False)
        timed = await harness.keep_busy(call, {**interface.meters, **target.meters}, flags.seconds)
        require(job == "write" or any(answers), f"{interface.name} recalled nothing")
        return timed

    sides = [partial(one_round, interface) for interface in interfaces]
    sdk, *others = await harness.take_turns(flags.rounds, *sides)
    return [
        Row(
            f"{interface.name}, {job}",
            timed.p50_ms / sdk.p50_ms,
            f"× the SDK's median time, {sdk.per_cpu_s / timed.per_cpu_s:.2f} × its CPU",
            details={interface.name: timed, "SDK": sdk},
        )
        for interface, timed in zip(interfaces[1:], others, strict=True)
    ]


async def run(flags: Any) -> Report:
    report, inventor = Report(), Inventor(1)
    questions = [inventor.question() for _ in range(_TEXTS)]
    texts = [inventor.text() for _ in range(_TEXTS)]
    async with serving() as target, AsyncExitStack() as stack:
        interfaces = [
            await _sdk(target),
            await _http(target, stack),
            await _mcp(target, stack),
            await asyncio.to_thread(_langgraph, target),
            await _command_line(target),
        ]
        report.add(*await _compare(target, flags, "recall", interfaces, questions))
        report.add(*await _compare(target, flags, "write", interfaces, texts))
        turns = await _chat_turns(target)
        report.add(*await _compare(target, flags, "recall and write", turns, texts))
    return report


if __name__ == "__main__":
    parser = harness.flag_parser("interfaces", __doc__, rounds=3, seconds=1)
    harness.finish(run, parser.parse_args())
