"""`memshard mcp` as a real process, through the official client."""

import asyncio
import contextlib
import itertools
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from mcp import Client, StdioServerParameters

from memshard.cli.main import main
from support.http_api import Http

PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"


def desktop(*flags, home=None, **options):
    env = {"PATH": PATH} | ({"HOME": str(home)} if home else {})
    words = ["mcp", *map(str, flags)]
    return Client(StdioServerParameters(command="memshard", args=words, env=env), **options)


async def use(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content
    return result.content[0].text


async def failure(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error
    return result.content[0].text


def servers_of(data):
    mine = ["memshard.cli.mcp_server", str(data)]
    return [
        it for it in psutil.process_iter(["cmdline"]) if (it.info["cmdline"] or [])[-2:] == mine
    ]


async def until_stopped(data):
    async with asyncio.timeout(60):
        while servers_of(data):
            await asyncio.sleep(0.05)


async def test_the_tools_work_on_the_configured_user_and_no_other(server, client, user):
    other = client.user(f"{user.id}-other")
    other.remember({"id": "theirs", "content": "My boat is called Petrel."})
    user.update_profile(name="Ana Reis")
    user.remember("My boat's password is FAKE-pw-4471 and it is blue.", learn="off")
    async with desktop("--user", user.id, "--address", server.address) as assistant:
        tools = {tool.name: tool for tool in (await assistant.list_tools()).tools}
        assert tools.keys() == {"remember", "recall", "forget", "profile"}
        assert tools["recall"].input_schema["required"] == ["query"]
        assert [name for name, it in tools.items() if it.annotations.destructive_hint] == ["forget"]
        await use(assistant, "remember", text="My boat is called Tern.")
        assert "user" in await failure(assistant, "recall", query="boat", user=other.id)
        assert "max_tokens" in await failure(assistant, "recall", query="boat", max_tokens=1)
        found = await use(assistant, "recall", query="boat", with_ids=True)
        assert "Tern" in found
        assert "Petrel" not in found
        assert "FAKE-pw-4471" not in found
        assert "Ana Reis" in await use(assistant, "profile")
        assert "NOT_FOUND" in await failure(assistant, "forget", id="theirs")
        assert "empty" in await failure(assistant, "remember", text=" ")
        ids = map(json.loads, found.partition("\nIds:\n")[2].splitlines())
        await use(
            assistant, "forget", id=next(it["id"] for it in ids if "called Tern" in it["begins"])
        )
        assert "Tern" not in await use(assistant, "recall", query="boat")
        await use(assistant, "remember", text='{"seats": 9007199254740993}')
    assert [it.id for it in other.messages()] == ["theirs"]
    newest = next(user.messages(newest_first=True))
    assert (newest.content, newest.agent) == ('{"seats": 9007199254740993}', "mcp")


def test_standard_output_holds_only_protocol_and_each_error_is_of_its_own_kind(server, user):
    noisy = (
        "import os, signal, sys; from memshard.cli.main import main;"
        "signal.signal(signal.SIGUSR1, lambda *_: os.write(1, b'stray\\n')); main(sys.argv[1:])"
    )
    command = [sys.executable, "-c", noisy, "mcp", "--user", user.id, "--address", server.address]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, encoding="utf-8", **pipes) as process:

        def send(**message):
            print(json.dumps({"jsonrpc": "2.0", **message}), file=process.stdin, flush=True)

        def ask(method, **params):
            send(id=next(ids), method=method, params=params)
            return json.loads(process.stdout.readline())

        ids, me = itertools.count(), {"name": "test", "version": "1"}
        hello = ask("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=me)
        assert "tools" in hello["result"]["capabilities"]
        send(method="notifications/initialized")
        process.send_signal(signal.SIGUSR1)
        assert ask("tools/call", name="erase")["error"]["code"] == -32602
        assert ask("tools/call", name="recall")["result"]["isError"]
        ask("tools/call", name="remember", arguments={"text": "My boat is\ncalled 燕."})
        found = ask("tools/call", name="recall", arguments={"query": "boat"})["result"]
        assert "燕" in found["content"][0]["text"]
        rest, errors = process.communicate(timeout=60)
    assert (rest, "stray" in errors) == ("", True)


async def test_an_older_client_is_served_and_an_outage_is_an_error_not_an_empty_memory(tmp_path):
    flags = ["--user", "ana", "--address", f"unix:{tmp_path}/none", "--timeout", 0.3, "--read-only"]
    async with desktop(*flags, mode="legacy") as assistant:
        assert {it.name for it in (await assistant.list_tools()).tools} == {"recall", "profile"}
        assert re.search("UNAVAILABLE|DEADLINE", await failure(assistant, "recall", query="boat"))


async def test_two_clients_share_one_memory_that_outlasts_the_first_and_a_crash(tmp_path):
    page = (Path(__file__).parents[2] / "docs/mcp.md").read_text("utf-8")
    line = json.loads(re.search(r"```json\n(.*?)```", page, re.S)[1])["mcpServers"]["memshard"]
    assert [line["command"], line["args"][0]] == ["memshard", "mcp"]
    flags, data = line["args"][1:], tmp_path / ".memshard"
    first_wrote, second_joined = asyncio.Event(), asyncio.Event()

    async def first():
        async with desktop(*flags, home=tmp_path) as assistant:
            await use(assistant, "remember", text="My boat is called Tern.")
            first_wrote.set()
            await second_joined.wait()

    async with asyncio.TaskGroup() as tasks:
        first_client = tasks.create_task(first())
        await first_wrote.wait()
        (started,) = servers_of(data)
        async with desktop(*flags, home=tmp_path) as assistant:
            assert "Tern" in await use(assistant, "recall", query="boat")
            second_joined.set()
            await first_client
            await use(assistant, "remember", text="My bicycle is green.")
            assert servers_of(data) == [started]
            started.suspend()
            under_way = tasks.create_task(use(assistant, "remember", text="My bicycle is old."))
            await asyncio.sleep(0.2)
            started.kill()
            await under_way
            found = await use(assistant, "recall", query="bicycle")
            assert found.count('"My bicycle is green."') == found.count('"My bicycle is old."') == 1
    await until_stopped(data)


async def test_clients_that_start_at_once_get_one_server_and_a_later_one_finds_their_words(
    tmp_path,
):
    both_wrote = asyncio.Barrier(2)

    async def tell(text):
        async with desktop("--data", tmp_path) as assistant:
            await use(assistant, "remember", text=text)
            await both_wrote.wait()
            assert len(servers_of(tmp_path)) == 1
            await both_wrote.wait()

    await asyncio.gather(tell("My boat is called Tern."), tell("My boat is blue."))
    with console_link(tmp_path) as link:
        address, key = re.fullmatch(r"http://(.*)/#key=(.*)\n", link).groups()
        request = {"scope": {"kind": "user", "id": "me"}}
        assert len(Http(address).post("list_messages", request, key=key).json["messages"]) == 2
        assert Http(address).post("list_messages", request).status == 401
        assert (tmp_path / "mcp/key").stat().st_mode & 0o077 == 0
    await until_stopped(tmp_path)


@contextlib.contextmanager
def console_link(data):
    command = ["memshard", "mcp", "--console", "--data", data]
    with subprocess.Popen(
        command, env={"PATH": PATH}, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process.stdout.readline()
        finally:
            # Without a goodbye: the server must still notice.
            process.send_signal(signal.SIGKILL)


async def test_a_directory_that_another_server_holds_is_reported_with_the_fix(server):
    async with desktop("--data", server.data) as assistant:
        assert "--address" in await failure(assistant, "profile")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--address", "127.0.0.1:1"], "--user"),
        (["--address", "127.0.0.1:1", "--data", "here"], "leave out --address"),
        (["--address", "127.0.0.1:1", "--user", ""], "must not be empty"),
    ],
)
def test_wrong_flags_are_refused_at_the_start(flags, cause, capfd):
    assert main(["mcp", *flags]) == 1
    assert cause in capfd.readouterr().err
