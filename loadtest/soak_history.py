"""Traffic whose every answer is checked against all that was acknowledged before it.

Each stored text holds a mark that names its scope and is never used again. One caller works on a
team of scopes, one call at a time, and the SDK repeats a call until it is answered. So the soak
always knows exactly which marks a scope must hold.
"""

import itertools
import math
import random
import re
import time
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime

from memshard.client.clients import AsyncClient, AsyncMemory
from memshard.client.conversation import Learn
from memshard.loadtest.invented import Inventor
from memshard.protos import memory_pb2 as pb
from memshard.protos.errors import FailedPreconditionError

PRIVATE = "zqv"
"""In every mark and scope id, and in nothing that the server has reason to print."""
MARK = re.compile(PRIVATE + r"\d+x\d+q")

_MOST_ITEMS = 40
_USERS = 3


class Violation(Exception):
    """The server broke a promise."""


@dataclass
class Item:
    kind: str
    id: str
    author: str = ""
    teaches: bool = False
    expires_s: float = math.inf


@dataclass
class Expected:
    memory: AsyncMemory
    prefix: str
    items: dict[str, Item] = field(default_factory=dict)
    """By mark, in order of arrival."""

    def marks(self, *kinds: str, at_s: float = math.inf) -> list[str]:
        """Those that last until `at_s` at least."""
        return [m for m, it in self.items.items() if it.kind in kinds and it.expires_s >= at_s]

    def drop_expired(self) -> None:
        now = time.time()
        self.items = {mark: item for mark, item in self.items.items() if item.expires_s >= now}

    def allow(self, answer: object, where: str) -> set[str]:
        """Returns the marks in the answer, all of which the scope must still hold."""
        marks = set(MARK.findall(str(answer).lower()))
        for mark in marks - self.items.keys():
            problem = "deleted data returned" if mark.startswith(self.prefix) else "crossed scopes"
            raise Violation(f"{problem}: {mark} is in {where} of {self.prefix}")
        return marks

    def require(self, wanted: list[str], found: set[str], where: str) -> None:
        if missing := [mark for mark in wanted if mark not in found]:
            raise Violation(f"acknowledged data lost: {missing} not in {where} of {self.prefix}")


class Team:
    """A group and its users. Teams of one number have the same ids in every tenant."""

    def __init__(self, client: AsyncClient, tenant: int, number: int, seed: int) -> None:
        self._random = random.Random(f"{seed} {tenant} {number}")
        self._inventor = Inventor(self._random.getrandbits(32))
        self._serials = itertools.count()
        ids = [f"{PRIVATE}-{number}-{member}" for member in range(_USERS)]
        # The group has the id of its first user.
        memories = [client.group(ids[0]), *map(client.user, ids)]
        self.scopes = [
            Expected(memory, f"{PRIVATE}{tenant}{number:03}{place}x")
            for place, memory in enumerate(memories)
        ]
        self.group, *self.users = self.scopes
        self.done: Counter[str] = Counter()
        self._weights = {
            self.remember: 30,
            self.recall: 25,
            self.audit: 8,
            self.forget: 8,
            self.add_fact: 8,
            self.add_episode: 3,
            self.update_profile: 2,
            self.import_message: 3,
            self.walk: 3,
            self.erase: 1,
        }

    async def step(self) -> None:
        for scope in self.scopes:
            scope.drop_expired()
        scope = self._random.choice(self.scopes)
        [action] = self._random.choices(list(self._weights), list(self._weights.values()))
        # A bounded amount of data, so that memory and disk have no excuse to grow.
        if len(scope.items) > _MOST_ITEMS:
            action = self.forget
        await action(scope)
        self.done[action.__name__] += 1

    async def remember(self, scope: Expected) -> None:
        mark, chance = self._mark(scope), self._random.random
        learn: Learn = "wait" if chance() < 0.1 else "off" if chance() < 0.2 else "background"
        author = self._random.choice(self.users).memory.id if scope is self.group else ""
        item = Item("message", "", author, teaches=learn != "off")
        if chance() < 0.05:
            item.expires_s = math.ceil(time.time() + self._random.uniform(1, 20))
        expiry = datetime.fromtimestamp(item.expires_s, UTC) if item.expires_s < math.inf else None
        # No id is given, so a write that was applied twice would show.
        text = f"I like {mark}. {self._inventor.text()}"
        try:
            stored = await scope.memory.remember(
                text, conversation="c", learn=learn, author=author or None, expires_at=expiry
            )
            item.id = stored.message_ids[0]
        except FailedPreconditionError as error:
            if not str(error).startswith("stored, but job"):
                raise
        scope.items[mark] = item

    async def import_message(self, scope: Expected) -> None:
        mark = self._mark(scope)
        message = pb.Message(id=f"m{next(self._serials)}", content=f"Imported {mark}.")
        await scope.memory.import_records([pb.Record(message=message)])
        scope.items[mark] = Item("message", message.id)

    async def add_fact(self, scope: Expected) -> None:
        mark = self._mark(scope)
        fact = await scope.memory.add_fact(self._random.choice(("owns", "lives_in")), mark)
        scope.items[mark] = Item("fact", fact.id)

    async def add_episode(self, scope: Expected) -> None:
        mark = self._mark(scope)
        episode = await scope.memory.add_episode(f"Lost the {self._inventor.thing()} {mark}")
        scope.items[mark] = Item("episode", episode.id)

    async def update_profile(self, scope: Expected) -> None:
        mark = self._mark(scope)
        await scope.memory.update_profile(summary=mark)
        scope.items[mark] = Item("profile", "")

    async def forget(self, scope: Expected) -> None:
        marks = [m for m in scope.marks("message", "fact", "episode") if scope.items[m].id]
        if not marks:
            return await self.erase(scope)
        await scope.memory.forget(scope.items.pop(self._random.choice(marks)).id)
        return None

    async def erase(self, scope: Expected) -> None:
        await scope.memory.erase()
        scope.items.clear()
        if scope is not self.group:
            shared = self.group.items.items()
            self.group.items = {m: it for m, it in shared if it.author != scope.memory.id}

    async def recall(self, scope: Expected) -> None:
        wanted = self._random.choices(scope.marks("message") or [""])
        also = [] if scope is self.group else [self.group]
        found = await scope.memory.recall(
            wanted[0] or self._inventor.question(),
            also=[shared.memory for shared in also],
            strict=True,
        )
        reply = found.proto
        for shared, part in zip(also, reply.shared, strict=True):
            shared.allow(part, "a shared recall")
            reply.text = reply.text.replace(part.text, "")
        reply.ClearField("shared")
        marks = scope.allow(reply, "a recall")
        scope.require(wanted if wanted[0] else [], marks, "a recall of it")

    async def walk(self, scope: Expected) -> None:
        scope.allow(list(await scope.memory.walk()), "a walk")

    async def audit(self, scope: Expected) -> None:
        """Compare all that the scope holds with all that it should."""
        scope.drop_expired()
        records = await scope.memory.export()
        scope.allow(records, "the export")
        for kind in ("message", "fact", "episode", "profile"):
            marks = MARK.findall(str([record[kind] for record in records if kind in record]))
            scope.require(scope.marks(kind, at_s=time.time()), set(marks), f"the {kind}s")
            if kind == "message" and marks != [mark for mark in scope.items if mark in marks]:
                raise Violation(f"messages are doubled or out of order in {scope.prefix}")

    async def has_learned(self, scope: Expected) -> bool:
        """False while jobs remain, which it hurries along. Then every lesson must be a fact."""
        open_jobs = [job for job in await scope.memory.jobs() if job.state != "done"]
        for job in open_jobs:
            if job.state == "failed":
                await scope.memory.retry_job(job.id)
        if not open_jobs:
            scope.drop_expired()
            facts = scope.allow(await scope.memory.facts(history=True), "the facts")
            lessons = [mark for mark in scope.marks("message") if scope.items[mark].teaches]
            scope.require(lessons, facts, "the learned facts")
            self.done["facts learned and still held"] += len(lessons)
        return not open_jobs

    def _mark(self, scope: Expected) -> str:
        return f"{scope.prefix}{next(self._serials)}q"
