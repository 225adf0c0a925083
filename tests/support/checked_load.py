"""Writes, erases and reads, each read checked against all that was acknowledged before it."""

import asyncio
import contextlib
import itertools
import random

from memshard import AsyncClient

PATIENCE = {"timeout": 150, "recall_timeout": 150}


class CheckedLoad:
    """A user has one caller, which takes a random router for each call. Any error ends the run."""

    def __init__(self, users, seed=1):
        self.expected = {user: [] for user in users}
        self.calls = 0
        self._random = random.Random(seed)
        self._numbers = itertools.count()

    @contextlib.asynccontextmanager
    async def running(self, addresses, users, callers=6):
        clients = [AsyncClient(address, **PATIENCE) for address in addresses]
        stop = asyncio.Event()
        async with asyncio.TaskGroup() as group:
            for number in range(callers):
                group.create_task(self._keep_calling(clients, users[number::callers], stop))
            yield
            stop.set()
        for client in clients:
            await client.close()

    async def more_calls(self, count=30):
        goal = self.calls + count
        while self.calls < goal:
            await asyncio.sleep(0.02)

    async def write(self, memory):
        # No id is given, so a write that was applied twice would show.
        text = f"quillfeather note {next(self._numbers)}: I like lantern number {self.calls}"
        await memory.remember(text)
        self.expected[memory.id].append(text)

    async def erase(self, memory):
        assert (await memory.erase()).messages == len(self.expected[memory.id])
        self.expected[memory.id].clear()

    async def check(self, memory):
        assert [m.content for m in await memory.messages()] == self.expected[memory.id]

    async def check_all(self, address):
        async with AsyncClient(address, **PATIENCE) as client:
            await asyncio.gather(*(self.check(client.user(user)) for user in self.expected))
            listed = sorted(scope.id for scope in await client.scopes(page_size=7))
        assert listed == sorted(user for user, texts in self.expected.items() if texts)

    async def _keep_calling(self, clients, users, stop):
        while not stop.is_set():
            user = self._random.choice(users)
            action = self.erase if self._random.random() < 0.1 else self.write
            await action(self._random.choice(clients).user(user))
            await self.check(self._random.choice(clients).user(user))
            self.calls += 1
            await asyncio.sleep(0.03)
