"""memshard as one of the compared systems: `memshard serve`, one shard, default settings.

Peers store messages and extract nothing, so writes have learning off. Searches are whole recalls,
on users whose facts, episodes and profile have been learned.
"""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from memshard.client.results import Recall
from memshard.loadtest.datasets import Scope
from memshard.loadtest.harness import CONCURRENCY, require
from memshard.loadtest.peers import TOP, System, Turn, Way
from memshard.loadtest.speed_users import BULK_IN_FLIGHT, Users
from memshard.loadtest.target import serving


@asynccontextmanager
async def opened(dialogues: Sequence[Scope]) -> AsyncIterator[System]:
    users = Users(dialogues, len(dialogues), "learned")
    learned = {dialogue.id: id for id, dialogue in users.by_id.items()}
    async with serving() as target:

        async def load(user: str, turns: list[Turn]) -> None:
            await target.client.user(user).remember(turns, learn="off")

        async def search(user: str, query: str) -> list[str]:
            return _read(target.sync.user(learned[user]).recall(query, limit=TOP, strict=True))

        async def write(user: str, turn: Turn) -> None:
            target.sync.user(learned[user]).remember(turn, learn="off")

        async def search_batching(user: str, query: str) -> list[str]:
            memory = target.client.user(learned[user])
            return _read(await memory.recall(query, limit=TOP, strict=True))

        async def write_batching(user: str, turn: Turn) -> None:
            await target.client.user(learned[user]).remember(turn, learn="off")

        ways = [
            Way("one at a time", 1, search, write),
            Way(f"{CONCURRENCY} in flight", CONCURRENCY, search_batching, write_batching),
        ]
        yield System(
            ["memshard"], ways, load, BULK_IN_FLIGHT, lambda: users.load(target), target.meters
        )


def _read(found: Recall) -> list[str]:
    require(found.text, "a recall has no text")
    return [message.id for message in found.messages]
