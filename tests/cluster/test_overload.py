"""Bounds, fairness and draining: what a call meets when it is not the only one."""

import asyncio
import itertools
import signal
import time
from collections import Counter

import grpc
import psutil
import pytest

from memshard import AsyncClient
from memshard.common.ring import Placement
from memshard.protos import errors
from memshard.protos.memory_pb2 import GetProfileRequest, Scope
from memshard.protos.scopes import scope_key
from memshard.protos.stream import StreamClient
from memshard.protos.transport import CHANNEL_OPTIONS, bearer
from memshard.router.rates import RateLimit
from memshard.router.shards import CALLS_PER_TENANT_AND_SHARD as MOST_WAITING
from memshard.shard.scheduler import CALLS_PER_TENANT, Scheduler
from memshard.testing import Server
from support.cluster import Cluster, call

OPERATOR = "dummy-operator-key"


def on_shard(shard, kind="user"):
    placement = Placement(2)
    ids = (f"{kind}-{n}" for n in itertools.count())
    return next(i for i in ids if placement.owner_of_key(scope_key("default", kind, i)) == shard)


class Queue:
    def __init__(self):
        self.ran, self.refused = [], []
        self.scheduler = Scheduler(self.run)

    def run(self, call):
        self.ran.append(call[2])
        time.sleep(0.0001)

    def add(self, tenant, user, body, waited_s=0):
        key, came = scope_key(tenant, "user", user), time.monotonic() - waited_s
        self.scheduler.add(("Recall", key, body, came, 1000, self.refused.append))

    async def emptied(self):
        while len(self.scheduler):
            await asyncio.sleep(0)


async def test_a_tenant_that_fills_its_queue_is_refused_and_another_goes_ahead_of_it():
    queue = Queue()
    for n in range(CALLS_PER_TENANT + 5):
        queue.add("busy", f"user-{n}", b"busy")
    queue.add("quiet", "ana", b"quiet")
    assert [type(error) for error in queue.refused] == [errors.OverloadedError] * 5
    assert queue.refused[0].retry_after_ms > 0
    await queue.emptied()
    assert queue.ran.index(b"quiet") <= 11 and len(queue.ran) == CALLS_PER_TENANT + 1


async def test_a_busy_scope_keeps_its_order_and_takes_turns_with_the_others():
    queue = Queue()
    for body in (b"1", b"2", b"3"):
        queue.add("acme", "busy", body)
    queue.add("acme", "ana", b"ana")
    await queue.emptied()
    assert queue.ran == [b"1", b"ana", b"2", b"3"]


async def test_work_that_has_expired_or_soon_will_is_not_started():
    queue = Queue()
    for body, waited_s in ((b"expired", 1001), (b"late", 600), (b"fresh", 1)):
        queue.add("acme", "ana", body, waited_s)
    await queue.emptied()
    assert queue.ran == [b"fresh"]
    assert list(map(type, queue.refused)) == [errors.DeadlineExceededError, errors.OverloadedError]


def test_a_rate_limit_allows_one_seconds_burst_and_says_when_to_come_back():
    limit = RateLimit(10)
    for _ in range(10):
        limit.take("acme", 100.0)
    with pytest.raises(errors.OverloadedError) as refused:
        limit.take("acme", 100.0)
    assert refused.value.retry_after_ms == pytest.approx(100, abs=1)
    limit.take("globex", 100.0)
    limit.take("acme", 100.0 + refused.value.retry_after_ms / 1000)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("overload")) as cluster:
        cluster.start_shard(0)
        cluster.start_shard(1)
        cluster.start_router("router", 2, "--shared-recall-timeout-s", 0.2)
        cluster.start_router("leaving", 2)
        cluster.wait_until_up("router", "leaving")
        # Last, since it has no call to spare for waiting on the shards.
        cluster.start_router("limited", 2, "--tenant-calls-per-s", 0.01)
        yield cluster


@pytest.fixture
def frozen(cluster):
    shard = cluster.processes["shard-1"]
    shard.send_signal(signal.SIGSTOP)
    yield shard
    shard.send_signal(signal.SIGCONT)


def test_a_tenant_past_its_rate_gets_a_retry_hint(cluster):
    call(cluster.address("limited"), "GetProfile", scope=Scope(kind="user", id="ana"))
    with pytest.raises(errors.OverloadedError) as refused:
        call(cluster.address("limited"), "GetProfile", scope=Scope(kind="user", id="ana"))
    assert 0 < refused.value.retry_after_ms <= 100_000


async def test_calls_for_a_frozen_shard_are_bounded_and_the_other_shard_still_answers(
    cluster, frozen
):
    async with AsyncClient(cluster.address("router"), timeout=60) as client:
        stuck, free = client.user(on_shard("shard-1")), client.user(on_shard("shard-0"))
        await free.remember("The ladder is in the loft.", learn="off")
        group = client.group(on_shard("shard-1", "group"))
        with pytest.raises(errors.DeadlineExceededError):
            await free.recall("where is the ladder?", also=[group], strict=True, timeout=0.3)
        found = await free.recall("where is the ladder?", also=[group], timeout=60)
        assert "loft" in found.text and list(found.degraded) == [f"group:{group.id}"]

        waiting = [asyncio.ensure_future(stuck.profile()) for _ in range(MOST_WAITING)]
        await asyncio.sleep(0)
        assert (await free.messages())[0].content == "The ladder is in the loft."
        with pytest.raises(errors.OverloadedError):
            call(cluster.address("router"), "GetProfile", scope=Scope(kind="user", id=stuck.id))
        frozen.send_signal(signal.SIGCONT)
        assert {profile.version for profile in await asyncio.gather(*waiting)} == {0}


async def test_group_writes_that_wait_for_a_frozen_shard_hold_up_no_other_fan_out(cluster, frozen):
    async with AsyncClient(cluster.address("router"), timeout=60) as client:
        stuck, free = (client.group(on_shard(shard, "group")) for shard in ("shard-1", "shard-0"))
        writes = [stuck.remember("Hello.", learn="off") for _ in range(MOST_WAITING)]
        waiting = asyncio.gather(*writes)
        await asyncio.sleep(0)
        await free.profile()
        # Through a stub, which does not retry.
        scope = Scope(kind="group", id=free.id)
        call(cluster.address("router"), "Remember", scope=scope, messages=[{"content": "Hi."}])
        frozen.send_signal(signal.SIGCONT)
        assert {write.stored for write in await waiting} == {1}


async def test_a_tenant_that_fills_its_room_at_a_router_leaves_room_for_another():
    with Server(env={"MEMSHARD_ADMIN_KEY": OPERATOR}) as server:
        busy, quiet = (
            call(server.address, "CreateKey", OPERATOR, tenant=tenant, role="read").secret
            for tenant in ("busy", "quiet")
        )
        (shard,) = psutil.Process(server.pid).children()
        body = GetProfileRequest(scope=Scope(kind="user", id="ana")).SerializeToString()
        async with grpc.aio.insecure_channel(server.address, CHANNEL_OPTIONS) as channel:
            flood, other = (StreamClient(channel, bearer(key)) for key in (busy, quiet))
            shard.suspend()
            try:
                calls = [flood.call("GetProfile", body, 60) for _ in range(3 * MOST_WAITING)]
                await asyncio.wait(calls[-1:])
                calls.append(other.call("GetProfile", body, 60))
                # One stream keeps its order, so the router has that call once it refuses this one.
                await asyncio.gather(other.call("Nonsense", b"", 60), return_exceptions=True)
            finally:
                shard.resume()
            outcomes = await asyncio.gather(*calls, return_exceptions=True)
            await asyncio.gather(flood.close(), other.close())
    assert isinstance(outcomes.pop(), bytes)
    assert Counter(map(type, outcomes)) == {
        bytes: MOST_WAITING,
        errors.OverloadedError: 2 * MOST_WAITING,
    }


async def test_a_tenant_that_floods_a_router_on_many_streams_is_overtaken_by_another():
    with Server(env={"MEMSHARD_ADMIN_KEY": OPERATOR}) as server:
        busy, quiet = (
            call(server.address, "CreateKey", OPERATOR, tenant=tenant, role="read").secret
            for tenant in ("busy", "quiet")
        )
        router = psutil.Process(server.pid)
        body = GetProfileRequest(scope=Scope(kind="user", id="ana")).SerializeToString()
        async with grpc.aio.insecure_channel(server.address, CHANNEL_OPTIONS) as channel:
            streams = [StreamClient(channel, bearer(key)) for key in [*[busy] * 30, quiet]]
            await asyncio.gather(*(stream.call("GetProfile", body, 60) for stream in streams))
            router.suspend()
            try:
                # A read key may not erase, so the router answers these as soon as it reads them.
                flood = [each.call("Erase", body, 60) for each in streams[:-1] for _ in range(1000)]
                await asyncio.sleep(0.2)
                last = streams[-1].call("GetProfile", body, 60)
            finally:
                router.resume()
            await last
            overtaken = sum(not each.done() for each in flood)
            outcomes = await asyncio.gather(*flood, return_exceptions=True)
            await asyncio.gather(*(stream.close() for stream in streams))
    assert overtaken > len(flood) / 2
    assert set(map(type, outcomes)) == {errors.PermissionDeniedError}


async def test_on_sigterm_a_router_answers_the_calls_that_it_has_taken(cluster, frozen):
    router = cluster.processes["leaving"]
    async with AsyncClient(cluster.address("leaving"), timeout=60) as client:
        write = asyncio.ensure_future(client.user(on_shard("shard-1")).remember("Just in time."))
        await asyncio.sleep(0)
        # One stream keeps its order, so the router has the write once this is answered.
        await client.user(on_shard("shard-0")).profile()
        router.terminate()
        await asyncio.sleep(0.5)
        assert router.poll() is None
        frozen.send_signal(signal.SIGCONT)
        assert (await write).stored == 1
        assert await asyncio.to_thread(router.wait) == 0
