"""Starting and forgetting while the bucket is down."""

import asyncio
import shutil

import pytest

from memshard.common.spare_copies import SpareCopies
from memshard.protos.errors import FailedPreconditionError, UnavailableError
from memshard.shard.storage.restore import restore
from support.simulated_disk import MemoryBucket
from support.storage_site import read, scope, write


def set_down(bucket, is_down=True):
    bucket.fails = lambda path: is_down


VOUCHED = {"start_without_bucket": True}


async def run_once(lab, row, **options):
    storage = await lab.open(**options)
    await write(storage, "ana", {row: b"v"})
    await storage.close()


async def backed_up_rows(lab):
    await restore(lab.bucket, "s0", lab.root / "restored")
    return set(await read(await lab.open(directory=lab.root / "restored"), "ana"))


@pytest.mark.parametrize("outage", ["down", "read-only"])
async def test_a_shard_restarts_during_an_outage_and_ships_everything_after_it(lab, outage):
    await run_once(lab, b"before")
    set_down(lab.bucket, outage == "down")
    lab.bucket.is_read_only = True
    await run_once(lab, b"first", **VOUCHED)
    storage = await lab.open(log_ship_interval_s=0.01, **VOUCHED)
    await write(storage, "ana", {b"second": b"v"})
    assert set(await read(storage, "ana")) == {b"before", b"first", b"second"}
    assert not storage.stats()["bucket_ok"]
    with pytest.raises(UnavailableError):
        await (await scope(storage, "ana")).erase(None)

    set_down(lab.bucket, False)
    lab.bucket.is_read_only = False
    while not storage.stats()["bucket_ok"]:
        await asyncio.sleep(0.01)
    await storage.close()
    await run_once(lab, b"after")
    assert not list(lab.root.glob("s0/set-aside-*"))
    assert await backed_up_rows(lab) == {b"before", b"first", b"second", b"after"}


@pytest.mark.parametrize("doubt", ["a copy", "another bucket", "no RocksDB"])
async def test_a_volume_that_may_be_out_of_date_waits_for_the_bucket(lab, doubt):
    await run_once(lab, b"before")
    directory = lab.root / "s0"
    if doubt == "a copy":
        directory = shutil.copytree(directory, lab.root / "copy")
    elif doubt == "another bucket":
        lab.bucket.location = "s3://mistyped"
    else:
        shutil.rmtree(directory / "db")
    set_down(lab.bucket)
    with pytest.raises(UnavailableError, match="bucket is down"):
        await lab.open(directory=directory, **VOUCHED)


async def test_a_replaced_shard_that_started_alone_stops_and_leaves_the_bucket_as_it_is(lab):
    await run_once(lab, b"before")
    await run_once(lab, b"new", directory=lab.root / "new", restore_if_empty=True)
    set_down(lab.bucket)
    old = await lab.open(**VOUCHED)
    await write(old, "ana", {b"zombie": b"v"})
    set_down(lab.bucket, False)
    objects = dict(lab.bucket.objects)

    with pytest.raises(UnavailableError):
        await old.ship()
    assert isinstance(old.failed.result(), FailedPreconditionError)
    assert lab.bucket.objects == objects


async def test_a_rolled_back_disk_starts_alone_only_if_told_and_never_overwrites_the_backup(lab):
    storage = await lab.open()
    await write(storage, "ana", {b"before": b"v"})
    for folder in ("db", "log"):
        shutil.copytree(lab.root / "s0" / folder, lab.root / folder)
    await write(storage, "ana", {b"shipped": b"v"})
    await storage.close()
    for folder in ("db", "log"):
        shutil.rmtree(lab.root / "s0" / folder)
        (lab.root / folder).rename(lab.root / "s0" / folder)
    set_down(lab.bucket)
    with pytest.raises(UnavailableError, match="--start-without-bucket"):
        await lab.open()
    # Enough for its log to be longer than the bucket's.
    for row in (b"1", b"2", b"3"):
        await run_once(lab, row, **VOUCHED)
    storage = await lab.open(**VOUCHED)
    set_down(lab.bucket, False)

    with pytest.raises(UnavailableError):
        await storage.ship()
    await storage.close()
    assert set(await read(await lab.open(), "ana")) == {b"before", b"shipped"}
    assert list(lab.root.glob("s0/set-aside-log-*"))


async def test_a_forget_holds_at_once_but_is_confirmed_only_by_the_bucket(lab):
    storage = await lab.open()
    await write(storage, "ana", {b"secret": b"v", b"other": b"v"})
    await storage.ship()
    set_down(lab.bucket)
    await write(storage, "ana", {b"secret": None}, forgets=True)
    with pytest.raises(UnavailableError, match="a restore could bring it back"):
        await storage.try_to_ship()
    assert set(await read(storage, "ana")) == {b"other"}

    set_down(lab.bucket, False)
    await storage.try_to_ship()
    assert await backed_up_rows(lab) == {b"other"}


async def test_calls_that_wait_for_one_shipment_share_its_failure(lab):
    storage = await lab.open()
    await write(storage, "ana", {b"row": b"v"})
    attempts = []
    lab.bucket.fails = lambda path: not attempts.append(path)
    failures = await asyncio.gather(*(storage.ship() for _ in range(20)), return_exceptions=True)
    assert all(isinstance(failure, UnavailableError) for failure in failures)
    assert len(attempts) == 1


async def test_spare_copies_answer_as_the_bucket_last_did_and_never_guess(tmp_path):
    bucket = MemoryBucket({"keys/a": b"1"})
    copies = SpareCopies(bucket, tmp_path)
    await copies.get((await copies.list("keys"))[0])
    assert not list(tmp_path.iterdir())
    await copies.keep()
    await copies.put("keys/a.revoked", b"")
    set_down(bucket)

    for _ in range(2):
        copies = SpareCopies(bucket, tmp_path)
        assert await copies.list("keys") == ["keys/a", "keys/a.revoked"]
        assert await copies.get("keys/a") == b"1"
        await copies.keep()
    for unknown in (copies.get("keys/b"), copies.list("ring")):
        with pytest.raises(UnavailableError):
            await unknown
    bucket.location = "s3://another"
    with pytest.raises(UnavailableError):
        await SpareCopies(bucket, tmp_path).list("keys")
