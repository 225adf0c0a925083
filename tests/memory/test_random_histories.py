"""Seeded runs of every kind of change, with restarts and archiving, keep memory's invariants."""

import asyncio
import contextlib
import itertools
import os
import random
import time

import pytest

from memshard.protos import memory_pb2 as pb
from memshard.protos.errors import FailedPreconditionError, InvalidArgumentError, NotFoundError
from memshard.shard.memory.times import seconds, stamp
from support.engine import DAY_S, Engine

SEEDS = int(os.environ.get("RANDOM_HISTORIES", "4"))
STEPS = 150
THINGS = ["Ghent", "Porto", "Oslo"]
PREDICATES = ["lives_in", "likes", "dislikes", "works_at"]
SAYINGS = [
    "I live in {}.",
    "I moved to {} last week.",
    "I used to live in {}.",
    "I love {}.",
    "I hate {}.",
    "I think I like {}.",
    "I used to love {}.",
    "I work at {}.",
    "I left {}.",
    "My sister Mia lives in {}.",
    "My sister loves {}.",
    "I'm having a conflict with my manager in {}.",
    "The conflict with my manager is resolved.",
]


class History:
    def __init__(self, engine, seed):
        self.engine, self.random = engine, random.Random(seed)
        self.records, self.marks = [], {}

    def items(self, kind):
        return [getattr(record, kind) for record in self.records if record.HasField(kind)]

    def any_id(self, *kinds):
        return self.random.choice([item.id for k in kinds for item in self.items(k)] or ["none"])

    def when(self):
        return self.random.choice(["", f"2020-{self.random.randint(1, 12):02}-15"])

    def remember(self):
        choice, number = self.random.choice, len(self.marks)
        self.marks[f"m{number}"] = mark = f"zq{number}x"
        expiry = stamp(time.time() + (self.engine.days_ahead + 30) * DAY_S)
        message = pb.Message(
            id=f"m{number}",
            content=f"{choice(SAYINGS).format(choice(THINGS))[:-1]}, {mark}.",
            name=choice(["", "", "Zoe"]),
            at=self.when(),
            expires_at=choice(["", "", expiry]),
        )
        return "Remember", {"messages": [message], "learn": "WAIT"}

    def change(self):
        choice, fact = self.random.choice, self.any_id("fact")
        waiting = [f.id for f in self.items("fact") if f.state == f.PENDING or f.reviewed_at]
        stated = {"predicate": choice(PREDICATES), "object": choice(THINGS), "at": self.when()}
        edit = choice([{name: stated[name]} for name in ("predicate", "object")])
        review = {"id": choice(waiting or [fact])}
        return choice(
            [
                ("AddFact", {**stated, "confidence": choice([1, 0.4])}),
                ("AddFact", {**stated, "until": self.when()}),
                ("CorrectFact", {"id": fact, "at": self.when(), **edit}),
                ("UpdateFact", {"id": fact, "until": self.when()}),
                ("ReviewFact", {**review, "decision": choice(["APPROVE", "REJECT", "UNDO"])}),
                ("ReviewFact", {**review, "decision": "APPROVE", **edit}),
                ("Forget", {"id": self.any_id("message")}),
                ("Forget", {"id": self.any_id("fact", "episode")}),
                ("UpdateProfile", {"name": choice(["Ana", "Ana", "Zoe"])}),
                ("CompileProfile", {}),
            ]
        )

    async def step(self):
        engine, roll = self.engine, self.random.random()
        if roll < 0.06:
            engine.days_ahead += 50
            await engine.call("ListMessages", "ana")
            await engine.call("ArchiveShard")
        method, fields = self.remember() if roll < 0.5 else self.change()
        with contextlib.suppress(NotFoundError, FailedPreconditionError, InvalidArgumentError):
            await engine.call(method, "ana", **fields)
        # An export fetches archived items back, so most steps do without.
        if self.random.random() < 0.3:
            await self.check()

    async def check(self):
        self.records = await self.engine.export("ana")
        found = await self.engine.call("Recall", "ana", query="where?", min_score=0, strict=True)
        jobs = (await self.engine.call("ListJobs", "ana")).jobs
        assert not [job.error for job in jobs if job.error]
        messages = {message.id for message in self.items("message")}
        everything = f"{self.records}{found}"
        assert not [m for id, m in self.marks.items() if id not in messages and m in everything]
        facts = {fact.id: fact for fact in self.items("fact")}
        for fact in facts.values():
            assert {s.message_id for s in (*fact.sources, *fact.endings)} <= messages | {""}
            assert fact.superseded_by in {*facts, ""}
        for profile in self.items("profile"):
            assert set(profile.narrative_fact_ids) <= facts.keys()
        stays = sorted(
            (seconds(fact.valid_from), seconds(fact.valid_to or "9000-01-01T00:00Z"))
            for fact in facts.values()
            if (fact.subject, fact.predicate) == ("ana", "lives_in")
            and fact.valid_from
            and fact.state in (fact.CURRENT, fact.SUPERSEDED, fact.ENDED)
        )
        assert all(start <= end for start, end in stays)
        assert all(one[1] <= other[0] for one, other in itertools.pairwise(stays))


@pytest.mark.parametrize("seed", range(SEEDS))
def test_any_history_stays_consistent_and_survives_restart_and_import(tmp_path, seed):
    async def run():
        engine = Engine(tmp_path)
        history = History(engine, seed)
        for _ in range(2):
            async with engine:
                assert without_profiles(await engine.export("ana")) == without_profiles(
                    history.records
                )
                for _ in range(STEPS):
                    await history.step()
                await history.check()
        async with engine:
            await engine.call("Import", "copy", records=history.records)
            assert without_profiles(await engine.export("copy")) == without_profiles(
                history.records
            )

    asyncio.run(run())


def without_profiles(records):
    """A compile job may add a version at any moment."""
    return [record for record in records if not record.HasField("profile")]
