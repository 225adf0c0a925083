"""`connect`, `sdk` and `ana` run each test twice: on `Client`, and on `AsyncClient`."""

import asyncio
import inspect
import json
import uuid
from dataclasses import dataclass

import pytest

from memshard import AsyncClient, AsyncMemory, Client, Review
from memshard.cli.main import main


class Awaited:
    """An async client or scope, whose calls are awaited for the test."""

    def __init__(self, target, runner):
        self.target = target
        self._runner = runner

    def __getattr__(self, name):
        attribute = getattr(self.target, name)
        if not callable(attribute):
            return attribute

        def call(*args, **kwargs):
            if isinstance(kwargs.get("also"), list):
                kwargs["also"] = [getattr(scope, "target", scope) for scope in kwargs["also"]]
            result = attribute(*args, **kwargs)
            if hasattr(result, "__aiter__"):
                return self._iterate(result)
            return self._wrap(self._runner.run(result) if inspect.isawaitable(result) else result)

        return call

    def _iterate(self, listing):
        while True:
            try:
                yield self._wrap(self._runner.run(anext(listing)))
            except StopAsyncIteration:
                return

    def _wrap(self, result):
        if isinstance(result, Review):
            return Review(self._wrap(result.scope), result.fact)
        return Awaited(result, self._runner) if isinstance(result, AsyncMemory) else result


@pytest.fixture(params=["sync", "async"])
def connect(request):
    clients = []
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:

        def open_client(address, **options):
            if request.param == "sync":
                clients.append(Client(address, **options))
            else:
                clients.append(Awaited(AsyncClient(address, **options), runner))
            return clients[-1]

        yield open_client
        for client in clients:
            client.close()


@pytest.fixture
def sdk(connect, server):
    return connect(server.address, timeout=60, recall_timeout=60)


@pytest.fixture
def fresh_id():
    return lambda: f"id-{uuid.uuid4().hex[:12]}"


@pytest.fixture
def ana(sdk, fresh_id):
    return sdk.user(fresh_id())


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def memshard(server, capfd):
    """Run a command of the command line against the shared server, or against `address`."""

    def run(*words, address=server.address, timeout=60):
        status = main([*map(str, words), "--address", address, "--timeout", str(timeout)])
        return Outcome(status, *capfd.readouterr())

    return run
