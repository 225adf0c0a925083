"""What a write leaves for later: its job, and room for the rows after it."""

import asyncio

from memshard.protos import memory_pb2 as pb
from support.engine import Engine


async def say(engine, text, **fields):
    return await engine.call("Remember", "ana", messages=[{"content": text, **fields}])


async def test_a_lone_message_is_learned_with_no_further_call(tmp_path):
    async with Engine(tmp_path) as engine:
        await say(engine, "I love jazz.")
        async with asyncio.timeout(30):
            while not engine.service.stats()["jobs_done"]:
                await asyncio.sleep(0.05)
        assert [fact.object for fact in (await engine.call("ListFacts", "ana")).facts] == ["jazz"]


async def test_a_turn_forgotten_from_a_gathering_job_does_not_come_back_with_the_next(tmp_path):
    async with Engine(tmp_path) as engine:
        await asyncio.gather(say(engine, "I love jazz.", id="m1"), say(engine, "Hi.", id="m2"))
        (job,) = (await engine.call("ListJobs", "ana")).jobs
        assert job.message_ids == ["m1", "m2"]

        await engine.call("Forget", "ana", id="m1")
        turn = {"content": "I live in Porto.", "id": "m3"}
        await engine.call("Remember", "ana", messages=[turn], learn="WAIT")
        jobs = (await engine.call("ListJobs", "ana")).jobs
        assert {job.state for job in jobs} == {pb.Job.DONE}
        assert sorted(id for job in jobs for id in job.message_ids) == ["m2", "m3"]


async def test_no_row_is_overwritten_whenever_the_shard_restarts(tmp_path):
    said = []
    for count in (1, 63, 64, 65, 2):
        async with Engine(tmp_path) as engine:
            for _ in range(count):
                said.append(f"note {len(said)}")
                await engine.call("Remember", "ana", messages=[{"content": said[-1]}], learn="OFF")
    async with Engine(tmp_path) as engine:
        listed = await engine.call("ListMessages", "ana", page_size=1000)
    assert [message.content for message in listed.messages] == said
