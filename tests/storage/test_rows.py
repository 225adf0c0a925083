import asyncio
import gc
import os
import random

import pytest

from memshard.protos.errors import DiskFullError, UnavailableError
from memshard.protos.scopes import ring_point, scope_key
from support.simulated_disk import SimulatedDisk
from support.storage_site import DAY_S, commit, files_of, name, read, scope, write


async def test_rows_match_a_dict_through_unsynced_commits_purges_and_restarts(lab):
    rng, model, storage = random.Random(1), {}, await lab.open()
    keys = [bytes([kind, number]) for kind in (0, 1, 255) for number in (0, 1, 2, 255)]
    for step in range(400):
        rows = await scope(storage, "ana")
        changes = {key: rng.choice((None, b"", rng.randbytes(9))) for key in rng.sample(keys, 3)}
        commit(rows, changes)
        model = {key: value for key, value in (model | changes).items() if value is not None}
        if rng.random() < 0.5:
            await asyncio.sleep(0)
        prefix, after = rng.choice(keys)[: rng.randrange(3)], rng.choice([b"", *keys])
        wanted = sorted(
            row for row in model.items() if row[0].startswith(prefix) and row[0] > after
        )
        assert list(rows.scan(prefix, after)) == wanted
        assert [rows.get(key) for key in keys] == [model.get(key) for key in keys]
        if step % 150 == 70:
            await rows.purge()
        if step % 150 == 149:
            await storage.close()
            storage = await lab.open()


async def test_commits_of_one_turn_share_one_sync(lab):
    steps = []
    storage = await lab.open(disk=SimulatedDisk(steps.append))
    steps.clear()
    scopes = [storage.scope(name(storage, f"user{number % 5}")) for number in range(50)]
    futures = {commit(rows, {b"%d" % number: b"v"}) for number, rows in enumerate(scopes)}
    assert len(futures) == 1
    await futures.pop()

    assert [step for step in steps if step.startswith("sync")] == ["sync keys", f"sync {1:020}.log"]
    assert all(rows.unsynced is None for rows in scopes)


async def test_a_cancelled_caller_does_not_cancel_the_group(lab):
    storage = await lab.open()
    durable = commit(await scope(storage, "ana"), {b"a": b"1"})

    async def wait():
        await durable

    waiter = asyncio.create_task(wait())
    await asyncio.sleep(0)
    waiter.cancel()
    await durable
    assert storage.names(limit=5) == [name(storage, "ana")]


async def test_unsynced_changes_outlive_the_callers_reference(lab):
    storage = await lab.open()
    commit(storage.scope(name(storage, "ana")), {b"a": b"1"})
    gc.collect()
    assert storage.scope(name(storage, "ana")).get(b"a") == b"1"


async def test_a_receipt_creates_no_scope_survives_erase_and_lasts_a_day(lab):
    storage = await lab.open()
    await write(storage, "ana", {}, receipt=(b"request", b"nothing"))
    assert not (await scope(storage, "ana")).exists
    assert storage.names(limit=5) == []
    assert storage.all_names(limit=5) == [name(storage, "ana")]
    assert (await scope(storage, "ben")).receipt(b"request") is None

    await (await scope(storage, "ana")).erase((b"erase", b""))
    lab.now += DAY_S - 1
    rows = await scope(storage, "ana")
    assert (rows.receipt(b"request"), rows.receipt(b"erase")) == (b"nothing", b"")
    lab.now += 2
    assert rows.receipt(b"request") is None


async def test_names_page_by_tenant_and_flag_and_give_back_their_ring_point(lab):
    storage = await lab.open()
    keys = [scope_key(tenant, "user", str(n)) for tenant in ("t", "u") for n in range(300)]
    for number, key in enumerate(keys):
        durable = commit(storage.scope(storage.name_of(key)), {b"a": key}, flagged=number % 7 == 0)
    await durable

    paged = []
    while page := storage.names("u", after=paged[-1] if paged else b"", limit=64):
        paged += page
    assert paged == sorted(map(storage.name_of, keys[300:]))
    assert storage.names(flagged=True, limit=999) == sorted(map(storage.name_of, keys[::7]))
    assert all(storage.point_of(storage.name_of(key)) == ring_point(key) for key in keys)
    await storage.close()
    lab.bucket.objects = {k: v for k, v in lab.bucket.objects.items() if not k.startswith("keys")}
    storage = await lab.open()
    assert all(storage.scope(storage.name_of(key)).get(b"a") == key for key in keys)


async def test_due_gives_owned_scopes_earliest_first_and_follows_changes(lab):
    storage = await lab.open()
    ana, ben, cy = (name(storage, user) for user in ("ana", "ben", "cy"))
    assert storage.due(100, 9) == []
    for user, at in (("ana", 30.0), ("ben", 20.0), ("cy", 200.0)):
        await write(storage, user, {b"a": b"1"}, wake_at=at)
    assert (storage.due(100, 9), storage.due(100, 1)) == ([ben, ana], [ben])

    await write(storage, "ben", {}, wake_at=None)
    assert storage.due(30, 9) == [ana]
    await write(storage, "cy", {}, wake_at=0.0)
    storage.owns = lambda other: other != cy
    assert storage.due(100, 9) == [ana]
    storage.owns = lambda other: True
    assert storage.due(100, 9) == [cy, ana]


async def test_no_text_or_id_is_in_any_file_or_path(site):
    storage = await site.open()
    rows = storage.scope(name(storage, "plumtree-user", "plumtree-tenant"))
    await commit(rows, {b"m": b"plumtree text"}, receipt=(b"plumtree-request", b"plumtree"))
    rows.put_derived(b"i", b"plumtree index")
    await rows.put_pack(b"plumtree pack")
    await storage.snapshot()
    await storage.close()

    stored = files_of(site.root) | {p: await site.bucket.get(p) for p in await site.bucket.list("")}
    assert not [path for path, data in stored.items() if b"plumtree" in data + os.fsencode(path)]
    assert {b"plumtree text", b"plumtree index", b"plumtree pack"} <= await site.decryptable()


async def test_a_full_disk_refuses_writes_serves_reads_and_recovers(lab):
    disk = SimulatedDisk()
    storage = await lab.open(disk=disk)
    await write(storage, "ana", {b"a": b"kept"})
    rows = await scope(storage, "ana")
    disk.room_bytes = 50
    first = commit(rows, {b"a": b"lost" * 100})
    await asyncio.sleep(0)
    for durable in (first, commit(rows, {b"b": b"built on the lost one"})):
        with pytest.raises(DiskFullError):
            await durable

    assert rows.closed
    assert await read(storage, "ana") == {b"a": b"kept"}
    with pytest.raises(DiskFullError, match="disk is full"):
        await write(storage, "ben", {b"a": b"1"})
    assert storage.stats()["disk_full"] and not storage.failed.done()

    disk.room_bytes = 2**40
    while storage.stats()["disk_full"]:
        await asyncio.sleep(0.05)
    await write(storage, "ana", {b"c": b"new"})
    await storage.close()
    assert await read(await lab.open(), "ana") == {b"a": b"kept", b"c": b"new"}


async def test_within_the_disk_reserve_writes_are_refused_but_erase_works(lab):
    storage = await lab.open()
    await write(storage, "ana", {b"a": b"1"})
    await storage.close()
    storage = await lab.open(disk_reserve_mb=2**40)
    with pytest.raises(DiskFullError):
        await write(storage, "ana", {b"b": b"2"})
    await (await scope(storage, "ana")).erase(None)
    assert await read(storage, "ana") == {}


async def test_a_failed_fsync_stops_the_shard_and_acknowledges_nothing(lab):
    disk = SimulatedDisk()
    storage = await lab.open(disk=disk)
    await write(storage, "ana", {b"a": b"1"})
    disk.sync_fails = True
    with pytest.raises(UnavailableError):
        await write(storage, "ana", {b"b": b"2"})
    assert isinstance(storage.failed.result(), OSError)

    disk.sync_fails = False
    with pytest.raises(UnavailableError, match="stopped"):
        await write(storage, "ana", {b"c": b"3"})
