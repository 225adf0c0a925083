"""From 2 to 3 to 2 shards, under checked load through two routers."""

import asyncio
import re
import signal
import subprocess

import psutil
import pytest

from memshard import AsyncClient
from memshard.common.ring import Placement
from memshard.common.settings import as_environment
from memshard.protos.errors import FailedPreconditionError
from memshard.protos.scopes import scope_key
from support.checked_load import PATIENCE, CheckedLoad
from support.cluster import MEMSHARD, Cluster, call, command
from support.minio import running_minio

pytestmark = pytest.mark.timeout(400)

BUSY = [f"busy-{n}" for n in range(24)]
IDLE = [f"idle-{n}" for n in range(60)]
ERASED = IDLE[::4]

GIVER_CRASHES = [
    "after adopt_ring",
    "after hand_over",
    "before drop",
    "after drop",
    "after snapshot",
]
TAKER_CRASHES = ["after adopt_ring", "before take_over", "after take_over", "after snapshot"]


def owner(user, size):
    return Placement(size).owner_of_key(scope_key("default", "user", user))


@pytest.fixture
def bucket(request, tmp_path):
    if getattr(request, "param", "") == "minio":
        with running_minio(tmp_path) as (_, settings):
            yield as_environment(settings)
    else:
        yield {}


@pytest.fixture
def cluster(tmp_path, bucket):
    with Cluster(tmp_path, **bucket) as cluster:
        for number in range(3):
            cluster.start_shard(number)
        for name in ("router-a", "router-b"):
            cluster.start_router(name, 2)
        cluster.wait_until_up("router-a", "router-b")
        cluster.routers = [cluster.address("router-a"), cluster.address("router-b")]
        yield cluster
        for name in cluster.processes:
            assert set(re.findall(r'"error": "(\w+)"', cluster.log(name))) <= {"UnavailableError"}


@pytest.fixture
async def load(cluster):
    load = CheckedLoad(BUSY + IDLE)
    async with AsyncClient(cluster.routers[0], **PATIENCE) as client:
        await asyncio.gather(*(load.write(client.user(user)) for user in BUSY + IDLE))
        await asyncio.gather(*(load.erase(client.user(user)) for user in ERASED))
    return load


def resize(cluster, *words):
    words = [*MEMSHARD, "cluster", *words, "--address", cluster.routers[0]]
    return subprocess.Popen(words, env=cluster.environment, stdout=subprocess.DEVNULL)


async def status(cluster):
    return await asyncio.to_thread(call, cluster.routers[1], "GetCluster")


async def finished(cluster, process):
    while process.poll() is None:
        cluster.restart_the_dead()
        await asyncio.sleep(0.05)
    assert process.returncode == 0
    cluster.restart_the_dead()


async def list_idle_users_for_ever(address):
    async with AsyncClient(address, **PATIENCE) as client:
        while True:
            listed = [scope.id for scope in await client.scopes(page_size=9)]
            assert len(listed) == len(set(listed))
            assert set(listed) - set(BUSY) == set(IDLE) - set(ERASED)
            await asyncio.sleep(0.02)


async def test_with_no_faults_callers_see_no_error_and_only_reassigned_scopes_move(cluster, load):
    await finished(cluster, resize(cluster, "add"))
    moved = [user for user in BUSY + IDLE if owner(user, 2) != owner(user, 3)]
    shards = (await status(cluster)).shards
    assert sum(shard.stats["scopes_given_total"] for shard in shards) == len(moved) > 0
    assert [shard.stats["scopes_taken_total"] for shard in shards] == [0, 0, len(moved)]
    stayed = set(BUSY + IDLE) - set(moved)
    assert sum(shard.stats["cache_scopes"] for shard in shards[:2]) <= len(stayed)

    listing = asyncio.create_task(list_idle_users_for_ever(cluster.routers[1]))
    async with load.running(cluster.routers, BUSY):
        for action in ("remove", "add", "remove"):
            await load.more_calls()
            await finished(cluster, resize(cluster, action))
        await load.more_calls()
    assert listing.cancel(), listing.exception()

    cluster.processes["shard-2"].terminate()
    assert cluster.processes["shard-2"].wait() == 0
    await load.check_all(cluster.routers[0])
    with pytest.raises(FailedPreconditionError, match="shard-2 must run"):
        call(cluster.routers[0], "ResizeCluster", size=3)
    assert "2 shards" in command("cluster", "status", "--address", cluster.routers[0]).stdout


@pytest.mark.services
@pytest.mark.parametrize("bucket", ["minio"], indirect=True)
async def test_killing_giver_taker_and_command_at_each_step_loses_nothing(cluster, load):
    listing = asyncio.create_task(list_idle_users_for_ever(cluster.routers[1]))
    async with load.running(cluster.routers, BUSY):
        for action, size, giver, taker in (
            ("add", 3, "shard-0", "shard-2"),
            ("remove", 2, "shard-2", "shard-1"),
        ):
            # Every shard has adopted the last version, so the plan's first step is this resize's.
            while len({shard.ring_version for shard in (await status(cluster)).shards}) > 1:
                await asyncio.sleep(0.1)
            await load.more_calls()
            for shard, steps in ((giver, GIVER_CRASHES), (taker, TAKER_CRASHES)):
                cluster.plan(shard).write_text("\n".join(f"SIGKILL {step}" for step in steps))
            first = resize(cluster, action)
            while all(process.poll() is None for process in cluster.processes.values()):
                assert first.poll() is None
                await asyncio.sleep(0.05)
            first.kill()
            first.wait()
            await finished(cluster, resize(cluster, action))
            assert cluster.plan(giver).read_text() == cluster.plan(taker).read_text() == ""
            await load.more_calls()
            assert (await status(cluster)).size == size
    assert listing.cancel(), listing.exception()
    cluster.processes["shard-2"].kill()
    await load.check_all(cluster.routers[0])


@pytest.mark.services
async def test_a_frozen_giver_or_taker_delays_only_its_own_scopes(cluster, load):
    bystanders = [user for user in IDLE if owner(user, 2) == owner(user, 3) == "shard-1"]
    async with load.running(cluster.routers, BUSY):
        for action, frozen, step in (
            ("add", "shard-0", "after hand_over"),
            ("remove", "shard-0", "before take_over"),
        ):
            cluster.plan(frozen).write_text(f"SIGSTOP {step}")
            running = resize(cluster, action)
            process = psutil.Process(cluster.processes[frozen].pid)
            while process.status() != psutil.STATUS_STOPPED:
                await asyncio.sleep(0.05)
            async with AsyncClient(cluster.routers[1], **PATIENCE) as client:
                await asyncio.gather(*(load.check(client.user(user)) for user in bystanders))
            stuck = await status(cluster)
            assert stuck.previous_size and [s.name for s in stuck.shards if s.error] == [frozen]
            process.send_signal(signal.SIGCONT)
            await finished(cluster, running)
            await load.more_calls()
    await load.check_all(cluster.routers[0])


@pytest.mark.services
async def test_scopes_are_listed_whole_while_an_interrupted_resize_is_held_up(cluster, load):
    cluster.plan("shard-0").write_text("SIGKILL after hand_over")
    # A file where the marks' folder belongs keeps the resize from ending.
    (cluster.directory / "bucket/ring/finished").touch()
    call(cluster.routers[0], "ResizeCluster", size=3)
    async with AsyncClient(cluster.routers[1], **PATIENCE) as client:
        movers = [
            user for user in IDLE if (owner(user, 2), owner(user, 3)) == ("shard-0", "shard-2")
        ]
        mover = client.user((set(movers) - set(ERASED)).pop())
        # A touch moves the scope only once its router and shard have seen the new ring.
        async with asyncio.timeout(60):
            while cluster.processes["shard-0"].poll() is None:
                await mover.recall("anything", timeout=0.5)
                await asyncio.sleep(0.05)
        cluster.restart_the_dead()
        listed = [scope.id for scope in await client.scopes(page_size=9)]
    assert sorted(listed) == sorted(set(BUSY + IDLE) - set(ERASED))
    assert (await status(cluster)).previous_size == 2
