"""A write to a group and the erase of its author run on different shards, in any order."""

import asyncio
import itertools
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from memshard import Client
from memshard.common.ring import Placement
from memshard.protos.errors import UnavailableError
from memshard.protos.memory_pb2 import Scope
from memshard.protos.scopes import DEFAULT_TENANT, scope_key
from support.cluster import Cluster, call, until
from support.engine import Engine

CLUB, CHOIR = Scope(kind="group", id="club"), Scope(kind="group", id="choir")


def id_on(shard, kind):
    owner_of = Placement(3).owner_of_key
    ids = (f"{kind}-{number}" for number in itertools.count())
    return next(id for id in ids if owner_of(scope_key(DEFAULT_TENANT, kind, id)) == shard)


@pytest.mark.services
def test_a_write_during_an_erase_that_fails_midway_is_removed_by_the_retry(tmp_path):
    with Cluster(tmp_path) as cluster, ThreadPoolExecutor(1) as background:
        for number in range(3):
            cluster.start_shard(number)
        cluster.start_router("router", 3)
        cluster.wait_until_up("router")
        address, author = cluster.address("router"), id_on("shard-0", "user")
        erase = {"scope": Scope(kind="user", id=author), "request_id": "the erase"}
        with Client(address, timeout=60) as client:
            quick, slow = (client.group(id_on(f"shard-{n}", "group")) for n in (1, 2))
            for group in (quick, slow):
                group.remember("Before.", author=author, learn="off")

            cluster.processes["shard-2"].send_signal(signal.SIGSTOP)
            erasing = background.submit(call, address, "Erase", **erase)
            until(lambda: not list(quick.messages()))
            quick.remember("Meanwhile.", author=author, learn="off")
            cluster.processes["shard-1"].kill()
            cluster.processes["shard-2"].send_signal(signal.SIGCONT)
            with pytest.raises(UnavailableError):
                erasing.result()

            cluster.restart_the_dead()
            cluster.wait_until_up("router")
            removal = call(address, "Erase", **erase)
            assert [list(group.messages()) for group in (quick, slow)] == [[], []]
            assert removal.shared_messages == 3


async def begin_erase(engine):
    for shared in (CLUB, CHOIR):
        await engine.call("JoinShared", "ana", shared=shared)
    first = await engine.call("EraseUser", "ana")
    assert list(first.uncleared) == [CLUB, CHOIR]
    return {"cleared": first.uncleared, "watch": first.watch}


async def test_a_write_that_lands_after_its_group_was_cleared_asks_for_another_round(tmp_path):
    async with Engine(tmp_path) as engine:
        cleared = await begin_erase(engine)
        await engine.call("JoinShared", "ana", shared=CLUB, has_written=True)
        second = await engine.call("EraseUser", "ana", **cleared)
        assert CLUB in second.uncleared and not second.HasField("removal")
        third = await engine.call("EraseUser", "ana", **cleared | {"watch": second.watch})
        assert third.HasField("removal")


async def test_a_restart_in_the_middle_of_an_erase_asks_for_another_round(tmp_path):
    async with Engine(tmp_path) as engine:
        cleared = await begin_erase(engine)
    async with Engine(tmp_path) as engine:
        assert list((await engine.call("EraseUser", "ana", **cleared)).uncleared) == [CLUB, CHOIR]


async def test_a_new_write_waits_for_the_erase_and_is_noted_after_it(tmp_path):
    async with Engine(tmp_path) as engine:
        cleared = await begin_erase(engine)
        joining = asyncio.create_task(engine.call("JoinShared", "ana", shared=CLUB))
        await asyncio.sleep(0)
        assert (await engine.call("EraseUser", "ana", **cleared)).HasField("removal")
        await joining
        assert list((await engine.call("EraseUser", "ana")).uncleared) == [CLUB]
