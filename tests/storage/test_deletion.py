import asyncio
import os
import shutil

import pytest

from memshard.protos.errors import DataLossError, UnavailableError
from memshard.shard.storage.restore import RestorePoint, restore
from support.storage_site import DAY_S, commit, files_of, name, read, scope, write


async def test_after_erase_no_copy_can_be_decrypted_and_a_later_write_works(site):
    storage = await site.open()
    await write(storage, "ben", {b"m": b"ben's"})
    await write(storage, "ana", {b"m": b"message"})
    rows = await scope(storage, "ana")
    rows.put_derived(b"i", b"index")
    await rows.put_pack(b"pack")
    await storage.snapshot()
    site.now += 91 * DAY_S
    await storage.archive_idle()
    assert {b"message", b"index", b"pack"} <= await site.decryptable()

    await storage.scope(name(storage, "ana")).erase(None)

    assert await site.decryptable() == {b"ben's"}
    assert await site.bucket.list(f"scopes/{name(storage, 'ana').hex()}") == []
    await write(storage, "ana", {b"n": b"later"})
    assert await read(storage, "ana") == {b"n": b"later"}


async def test_a_pack_that_an_erase_overtakes_is_a_passing_failure(lab):
    storage = await lab.open()
    await write(storage, "ana", {b"m": b"message"})
    await (await scope(storage, "ana")).erase(None)
    with pytest.raises(UnavailableError, match="erased"):
        await (await scope(storage, "ana")).put_pack(b"pack")


async def test_what_is_forgotten_cannot_be_decrypted_within_a_day(site):
    storage = await site.open()
    await write(storage, "ana", {b"1": b"secret", b"2": b"kept"})
    rows = await scope(storage, "ana")
    rows.put_derived(b"i", b"index of the secret")
    dropped, kept = await rows.put_pack(b"secret pack"), await rows.put_pack(b"kept pack")
    await storage.snapshot()
    commit(rows, {b"1": None}, forgets=True)
    rows.drop_pack(dropped)
    await rows.unsynced
    assert await storage.purge_due() == 0
    assert {b"secret", b"secret pack"} <= await site.decryptable()

    site.now += DAY_S
    assert storage.stats()["purge_overdue_s"] > 0
    assert (await storage.purge_due(), await storage.purge_due()) == (1, 0)

    assert await site.decryptable() - {b""} == {b"kept", b"kept pack"}
    assert (rows.get(b"2"), await rows.get_pack(kept)) == (b"kept", b"kept pack")
    assert rows.get_derived(b"i") is None


async def test_commits_go_on_during_a_purge_and_a_forget_brings_on_another(lab):
    storage = await lab.open()
    model = {b"%04d" % number: b"value %d" % number for number in range(2000)}
    await write(storage, "ana", model)
    rows = await scope(storage, "ana")
    paused = rows.scan(b"")
    purging = asyncio.ensure_future(rows.purge())
    for number in range(6):
        await commit(rows, {b"%04d" % number: None, b"new%d" % number: b"n"}, forgets=True)
    assert not purging.done()
    await purging

    assert dict(paused) == model
    model = {k: v for k, v in model.items() if k > b"0005"} | {b"new%d" % n: b"n" for n in range(6)}
    assert dict(rows.scan(b"")) == model
    lab.now += DAY_S
    assert await storage.purge_due() == 1
    assert await lab.decryptable() == set(model.values())


async def test_a_lost_pack_is_data_loss_and_does_not_block_a_purge(lab):
    storage = await lab.open()
    await write(storage, "ana", {b"1": b"secret"})
    rows = await scope(storage, "ana")
    pack = await rows.put_pack(b"cold")
    await lab.bucket.delete(*await lab.bucket.list("scopes"))
    await commit(rows, {b"1": None}, forgets=True)
    await rows.purge()
    assert b"secret" not in await lab.decryptable()
    with pytest.raises(DataLossError, match="missing"):
        await rows.get_pack(pack)


async def test_erase_holds_the_scope_at_once_and_outlives_its_caller(lab):
    storage = await lab.open()
    rows = await scope(storage, "ana")
    commit(rows, {b"a": b"unsynced"})
    erasing = asyncio.ensure_future(rows.erase(None))
    await asyncio.sleep(0)
    assert not rows.is_ready
    with pytest.raises(UnavailableError):
        commit(rows, {b"b": b"too late"})
    erasing.cancel()

    await rows.ready()
    assert rows.closed
    assert await read(storage, "ana") == {}
    assert await lab.decryptable() == set()


async def test_erase_with_the_bucket_down_fails_and_leaves_the_scope_whole(lab):
    storage = await lab.open()
    await write(storage, "ana", {b"a": b"1"})
    lab.bucket.fails = lambda path: True
    with pytest.raises(UnavailableError):
        await (await scope(storage, "ana")).erase(None)
    assert await read(storage, "ana") == {b"a": b"1"}


async def test_an_interrupted_erase_is_not_reported_done_until_the_keys_are_gone(lab):
    storage = await lab.open()
    await write(storage, "ana", {b"a": b"1"})
    await storage.ship()
    lab.bucket.fails = lambda path: path.startswith("keys")
    with pytest.raises(UnavailableError):
        await (await scope(storage, "ana")).erase((b"request", b"done"))
    with pytest.raises(UnavailableError):
        await scope(storage, "ana")

    lab.bucket.fails = lambda path: False
    assert (await scope(storage, "ana")).receipt(b"request") == b"done"
    assert await lab.decryptable() == set()


@pytest.mark.parametrize("bucket_has_the_log", [True, False])
async def test_an_old_volume_brings_back_nothing_erased(site, bucket_has_the_log):
    storage = await site.open()
    await write(storage, "ana", {b"a": b"ana's"})
    await write(storage, "ben", {b"a": b"ben's"})
    await storage.ship()
    shutil.copytree(site.root / "s0", site.root / "old")
    shipped = await site.bucket.list("shards/s0/log")
    await (await scope(storage, "ana")).erase(None)
    await storage.close()
    if not bucket_has_the_log:
        for path in set(await site.bucket.list("shards/s0/log")) - set(shipped):
            await site.bucket.delete(path)

    storage = await site.open(directory=site.root / "old")
    assert (await read(storage, "ana"), await read(storage, "ben")) == ({}, {b"a": b"ben's"})
    assert await site.decryptable() == {b"ben's"}


async def test_a_restore_to_an_earlier_point_undoes_writes_but_no_deletion(site):
    storage = await site.open()
    for user in ("erased", "forgot", "purged", "plain"):
        await write(storage, user, {b"1": b"one", b"2": b"two"})
    await storage.snapshot()
    point = RestorePoint(sequence=storage.stats()["sequence"])
    await (await scope(storage, "erased")).erase(None)
    for user in ("forgot", "purged"):
        await write(storage, user, {b"1": None}, forgets=True)
    await (await scope(storage, "purged")).purge()
    for user in ("erased", "forgot", "purged", "plain"):
        await write(storage, user, {b"3": b"undone"})
    await storage.close()

    # The second restore reads the history that the first began.
    for directory, until in ((site.root / "first", point), (site.root / "second", RestorePoint())):
        await restore(site.bucket, "s0", directory, point=until)
        storage = await site.open(directory=directory)
        assert await read(storage, "erased") == {}
        assert await read(storage, "forgot") == await read(storage, "purged") == {b"2": b"two"}
        assert await read(storage, "plain") == {b"1": b"one", b"2": b"two"}
        await storage.close()


async def test_a_key_missing_without_an_erase_is_data_loss_not_an_empty_scope(lab):
    storage = await lab.open()
    for user in ("ana", "ben"):
        await write(storage, user, {b"a": b"1"})
    await storage.close()
    (lab.root / "s0" / "keys").unlink()
    await lab.bucket.delete(*await lab.bucket.list(f"keys/{name(storage, 'ana').hex()}"))

    storage = await lab.open()
    assert await read(storage, "ben") == {b"a": b"1"}
    with pytest.raises(DataLossError, match="not erased"):
        await read(storage, "ana")
    await storage.scope(name(storage, "ana")).erase(None)
    assert await read(storage, "ana") == {}


async def test_idle_scopes_leave_under_a_tenth_on_disk_and_come_back_the_same(site):
    storage, model = await site.open(), {}
    for user in map(str, range(20)):
        model[user] = {b"m%d" % n: os.urandom(300) for n in range(400)} | {b"h": user.encode()}
        await write(storage, user, model[user], flagged=True)
    await storage.close()
    storage = await site.open()
    before = sum(map(len, files_of(site.root / "s0" / "db").values()))
    site.now += 89 * DAY_S
    assert (await storage.archive_idle()).archived == 0
    site.now += 2 * DAY_S
    cached = await scope(storage, "0")

    assert (await storage.archive_idle()).archived == 20

    assert sum(map(len, files_of(site.root / "s0").values())) < before / 10
    idle = storage.scope(name(storage, "0"))
    assert cached.closed and idle.exists and idle.flagged and not idle.is_ready
    assert idle.get(b"h") == b"0"
    assert len(storage.names(limit=99)) == 20
    assert {user: await read(storage, user) for user in model} == model
    assert (await storage.archive_idle()).archived == 0


async def test_a_scope_that_is_read_or_written_is_not_idle(lab):
    storage = await lab.open()
    for user in ("read", "written", "written during the copy"):
        await write(storage, user, {b"a": b"1"})
    lab.now += 60 * DAY_S
    (await scope(storage, "read")).touch()
    assert (await scope(storage, "read")).unsynced is None
    await write(storage, "written", {b"b": b"2"})
    await storage.close()
    storage = await lab.open()
    lab.now += 60 * DAY_S
    late = await scope(storage, "written during the copy")
    lab.bucket.on_step = lambda step: step.endswith("manifest") and commit(late, {b"b": b"2"})

    assert (await storage.archive_idle()).archived == 0
    assert dict(late.scan(b"")) == {b"a": b"1", b"b": b"2"}


async def test_an_idle_scope_is_unavailable_not_empty_while_the_bucket_is_down(lab):
    storage = await lab.open()
    await write(storage, "ana", {b"a": b"1"})
    lab.now += 91 * DAY_S
    await storage.archive_idle()
    lab.bucket.fails = lambda path: True
    with pytest.raises(UnavailableError):
        await scope(storage, "ana")
    with pytest.raises(UnavailableError):
        storage.scope(name(storage, "ana")).get(b"a")
    lab.bucket.fails = lambda path: False
    assert await read(storage, "ana") == {b"a": b"1"}
