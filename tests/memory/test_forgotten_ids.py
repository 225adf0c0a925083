"""What a scope has forgotten stays out of a second import for as long as the scope exists."""

from memshard import Client
from support.cluster import Cluster, call, until
from support.engine import Engine

HISTORY = [{"id": f"m{n}", "content": f"Locker {n} is mine."} for n in range(3)]


async def load(engine, messages=HISTORY, **fields):
    reply = await engine.call(
        "Remember", "ana", messages=messages, learn="OFF", skip_forgotten=True, **fields
    )
    return reply.stored, reply.forgotten


async def test_a_retry_is_told_how_many_were_left_out(tmp_path):
    async with Engine(tmp_path) as engine:
        await load(engine, HISTORY[:1])
        await engine.call("Forget", "ana", id="m0")
        assert [await load(engine, request_id="again") for _ in range(2)] == [(2, 1), (2, 1)]


async def test_each_copy_of_a_forgotten_message_counts_as_left_out(tmp_path):
    async with Engine(tmp_path) as engine:
        await load(engine)
        await engine.call("Forget", "ana", id="m0")
        assert await load(engine, HISTORY * 2) == (0, 2)


async def test_the_note_outlasts_a_purge_the_archive_and_a_restart_but_not_an_erase(tmp_path):
    async with Engine(tmp_path) as engine:
        await load(engine)
        for message in HISTORY:
            await engine.call("Forget", "ana", id=message["id"])
        engine.days_ahead = 1
        await engine.call("ArchiveShard")
        assert engine.service.stats()["scopes_purged"] == 1
        engine.days_ahead = 400
        assert (await engine.call("ArchiveShard")).idle_scopes == 1
    async with Engine(tmp_path) as engine:
        assert await load(engine) == (0, 3)
        assert await engine.export("ana") == []
        await engine.call("EraseUser", "ana")
        assert await load(engine) == (3, 0)


def test_the_note_moves_with_its_scope(tmp_path):
    with Cluster(tmp_path) as cluster:
        for number in range(2):
            cluster.start_shard(number)
        cluster.start_router("router", 1)
        cluster.wait_until_up("router")
        address = cluster.address("router")
        with Client(address, timeout=60) as client:
            users = [client.user(f"user-{n}") for n in range(12)]
            for user in users:
                user.remember(HISTORY, learn="off")
                user.forget("m1")
            call(address, "ResizeCluster", size=2)
            until(lambda: not call(address, "GetCluster").previous_size)
            assert call(address, "GetCluster").shards[1].stats["scopes_taken_total"]
            for user in users:
                again = user.remember(HISTORY, learn="off", skip_forgotten=True)
                assert (again.stored, again.forgotten) == (0, 1)


async def test_a_newer_export_brings_no_forgotten_fact_back_in_a_narrative(tmp_path):
    async def like(thing):
        fact = await source.call("AddFact", "ana", predicate="likes", object=thing)
        await source.call("CompileProfile", "ana")
        return fact

    async def copy_the_present():
        records = await source.export("ana")
        *_, profile = (it for it in records if it.HasField("profile"))
        facts = [it for it in records if it.HasField("fact")]
        await copy.call("Import", "ana", records=[profile, *facts])

    async with Engine(tmp_path / "source") as source, Engine(tmp_path / "copy") as copy:
        secret = await like("marzipan")
        await copy_the_present()
        await copy.call("Forget", "ana", id=secret.id)
        for thing in ("tea", "jazz", "chess", "rowing"):
            await like(thing)
        await copy_the_present()
        assert "rowing" in (await copy.call("CompileProfile", "ana")).narrative
        assert "marzipan" not in str(await copy.export("ana"))
