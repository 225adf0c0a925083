"""Placement, and the ring's versions in a real bucket."""

import asyncio
from collections import Counter

import pytest

from memshard import AsyncClient
from memshard.common.bucket import Bucket, BucketSettings
from memshard.common.ring import Placement, Ring, Rings
from memshard.protos.errors import FailedPreconditionError
from memshard.protos.scopes import scope_key
from memshard.testing import Server
from support.cluster import call

KEYS = [scope_key("default", "user", f"user-{n}") for n in range(200_000)]


def test_placement_never_changes_since_stored_data_depends_on_it():
    placement = Placement(32)
    assert [int(placement.owner_of_key(key)[6:]) for key in KEYS[:10]] == [
        19,
        2,
        14,
        5,
        25,
        31,
        6,
        0,
        18,
        6,
    ]


def test_the_busiest_of_32_shards_has_under_a_tenth_more_than_the_mean():
    placement = Placement(32)
    assert sum(placement.shares.values()) == pytest.approx(1)
    assert max(placement.shares.values()) * 32 < 1.1
    assert max(Counter(map(placement.owner_of_key, KEYS)).values()) * 32 / len(KEYS) < 1.1


@pytest.mark.parametrize(("before", "after"), [(1, 2), (2, 5), (5, 4), (8, 3)])
def test_scopes_move_only_from_givers_to_takers_and_no_more_than_must(before, after):
    ring, keys = Ring(2, after, before), KEYS[:5000]
    owners = [
        (ring.previous_placement.owner_of_key(k), ring.placement.owner_of_key(k)) for k in keys
    ]
    moves = [(old, new) for old, new in owners if old != new]
    assert {old for old, _ in moves} == set(ring.givers)
    assert {new for _, new in moves} == set(ring.takers)
    assert len(moves) / len(keys) == pytest.approx(
        abs(after - before) / max(before, after), abs=0.04
    )


async def test_of_two_resizes_at_once_one_wins_and_the_other_is_told(tmp_path):
    one, other = (Rings(Bucket.open(BucketSettings(str(tmp_path)))) for _ in range(2))
    await asyncio.gather(one.start_cluster(2), other.start_cluster(2))
    both = await asyncio.gather(one.start_resize(3), other.start_resize(4), return_exceptions=True)
    assert {type(outcome) for outcome in both} == {type(None), FailedPreconditionError}
    assert one.current == other.current and one.current.previous_size == 2


@pytest.mark.services
@pytest.mark.timeout(600)
async def test_32_shard_processes_serve_one_ring():
    users = [f"user-{n}" for n in range(640)]
    with Server(shards=32, flags=["--rocksdb-cache-mb", "4"]) as server:
        async with AsyncClient(server.address, timeout=120) as client:
            await asyncio.gather(*(client.user(u).remember(u, learn="off") for u in users))
            found = await asyncio.gather(*(client.user(u).messages() for u in users))
            assert [message.content for (message,) in found] == users
            assert len(await client.scopes()) == len(users)
        shards = call(server.address, "GetCluster").shards
    expected = Counter(map(Placement(32).owner_of_key, KEYS[: len(users)]))
    assert {shard.name: shard.stats["cache_scopes"] for shard in shards} == expected
    assert max(shard.share for shard in shards) * 32 < 1.1
