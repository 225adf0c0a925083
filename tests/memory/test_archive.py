"""Archiving changes latency, never an answer."""

import contextlib
import random

import pytest

from memshard.protos import memory_pb2 as pb
from memshard.protos.errors import UnavailableError
from memshard.protos.scopes import scope_key
from memshard.shard.memory import cold
from support.engine import Engine

HOBBIES = ["sailing", "pottery", "chess", "birdwatching", "baking", "fencing", "origami"]
QUERIES = ["where do I live?", "sailing", "my sister's dog", "why can't I sleep?"]


async def tell(engine, user, *texts):
    messages = [pb.Message(content=text, at="2025-03-01T10:00Z") for text in texts]
    reply = await engine.call("Remember", user, messages=messages, learn="WAIT")
    return list(reply.message_ids)


async def tell_life(engine, user):
    await tell(
        engine,
        user,
        "I live in Ghent.",
        "My sister Mia has a dog called Rex. Rex is allergic to chicken.",
        *(f"I love {hobby}." for hobby in HOBBIES),
    )
    await engine.call("AddEpisode", user, summary="A conflict with her manager at work")


async def answers(engine, user):
    return [await engine.call("Recall", user, query=query, strict=True) for query in QUERIES]


async def stay_active_for(engine, user, days):
    for _ in range(2):
        engine.days_ahead += days / 2
        await engine.call("GetProfile", user)


@contextlib.contextmanager
def bucket_down(engine):
    away = engine.bucket_directory.with_name("away")
    engine.bucket_directory.rename(away)
    engine.bucket_directory.write_text("not a directory")
    yield
    engine.bucket_directory.unlink()
    away.rename(engine.bucket_directory)


async def test_unused_items_of_an_active_scope_move_and_come_back_unchanged(tmp_path):
    async with Engine(tmp_path) as engine:
        await tell_life(engine, "ana")
        await engine.call("AddFact", "ana", predicate="owns", object="a boat", pinned=True)
        before, exported = await answers(engine, "ana"), await engine.export("ana")
        stored_facts = sum(record.HasField("fact") for record in exported)
        assert (await engine.call("ArchiveShard")).facts == 0
        await stay_active_for(engine, "ana", 91)
        report = await engine.call("ArchiveShard")

    assert (report.idle_scopes, report.facts, report.episodes) == (0, stored_facts - 1, 1)
    async with engine:
        assert await answers(engine, "ana") == before
        assert await engine.export("ana") == exported
        assert all(answer.facts or answer.episodes for answer in before)


async def test_often_recalled_fact_stays_hot(tmp_path):
    async with Engine(tmp_path) as engine:
        await tell(engine, "ana", "I live in Ghent.", "I love chess.")
        for _ in range(10):
            engine.days_ahead += 1
            await engine.call("Recall", "ana", query="where do I live?", limit=1)
        await stay_active_for(engine, "ana", 91)
        assert (await engine.call("ArchiveShard")).facts == 1


async def test_recall_says_so_when_the_archive_is_down_and_writes_go_on(tmp_path):
    async with Engine(tmp_path) as engine:
        await tell_life(engine, "ana")
        whole = await engine.call("Recall", "ana", query="sailing")
        await stay_active_for(engine, "ana", 91)
        await engine.call("ArchiveShard")

        with bucket_down(engine):
            partial = await engine.call("Recall", "ana", query="sailing")
            with pytest.raises(UnavailableError):
                await engine.call("Recall", "ana", query="sailing", strict=True)
            await engine.call("AddFact", "ana", predicate="lives_in", object="Porto")

        assert (partial.degraded, partial.text) == (["archive"], whole.text)
        history = await engine.call("ListFacts", "ana", predicate="lives_in", history=True)
        assert [fact.object for fact in history.facts] == ["Ghent", "Porto"]
        assert "Ghent" in history.facts[0].sources[0].quote


async def test_forget_and_erase_reach_archived_facts(tmp_path):
    async with Engine(tmp_path) as engine:
        secret, _ = await tell(engine, "ana", "I love plumtree wine.", "I love chess.")
        await tell_life(engine, "ben")
        bens_facts = len((await engine.call("ListFacts", "ben", history=True)).facts)
        for _ in range(2):
            engine.days_ahead += 46
            await engine.call("GetProfile", "ana")
            await engine.call("GetProfile", "ben")
        assert (await engine.call("ArchiveShard")).facts == 2 + bens_facts
        old_packs = set(engine.bucket_directory.glob("**/pack-*/*"))
        assert len(old_packs) == 2

        assert (await engine.call("Forget", "ana", id=secret)).facts == 1
        assert (await engine.call("Erase", "ben")).facts == bens_facts

        assert "plumtree" not in str(await engine.export("ana"))
        engine.days_ahead += 1
        await engine.call("ArchiveShard")
        # The purge destroyed the old packs' key. Only the unused chess fact has moved out again.
        assert engine.service.stats()["scopes_purged"] == 1
        [new_pack] = set(engine.bucket_directory.glob("**/pack-*/*")) - old_packs
        storage = engine.service.storage
        rows = storage.scope(storage.name_of(scope_key("default", "user", "ana")))
        packed = await rows.get_pack(new_pack.parent.name.removeprefix("pack-"))
        assert b"chess" in packed and b"plumtree" not in packed


async def test_idle_scopes_leave_the_disk_and_answer_as_before(tmp_path):
    def disk_bytes():
        files = engine.shard_directory.rglob("*")
        return sum(path.stat().st_blocks * 512 for path in files if path.is_file())

    users, words = [f"u{number}" for number in range(8)], random.Random(4)
    async with Engine(tmp_path) as engine:
        for user in users:
            await tell_life(engine, user)
            notes = [" ".join(words.choices(HOBBIES, k=40)) for _ in range(900)]
            await tell(engine, user, *notes)
        before = [await answers(engine, user) for user in users]
        await engine.service.storage.snapshot()
    hot_bytes = disk_bytes()

    engine.days_ahead = 91
    async with engine:
        await engine.call("ArchiveShard")
        assert disk_bytes() < 0.1 * hot_bytes
        assert [await answers(engine, user) for user in users] == before


async def test_least_used_facts_leave_once_the_hot_graph_is_over_its_cap(tmp_path):
    async with Engine(tmp_path) as engine:
        for number in range(30):
            engine.days_ahead += number == 10
            await engine.call("AddFact", "ana", predicate="likes", object=f"thing {number}")
        scope = engine.service._sets.get(scope_key("default", "user", "ana")).scope

        assert cold.choose(scope, unused_days=90, hot_nodes=32) == []
        chosen = cold.choose(scope, unused_days=90, hot_nodes=30)
        assert [entry.read().object for entry in chosen] == [f"thing {n}" for n in range(5)]
