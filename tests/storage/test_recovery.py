import asyncio
import base64
import json
import os
import re
import shutil

import pytest

from memshard.protos.errors import DataLossError, FailedPreconditionError, UnavailableError
from memshard.shard.storage.restore import RestorePoint, restore
from support.simulated_disk import MemoryBucket
from support.storage_site import DAY_S, files_of, flip_byte, name, read, scope, write


async def fill(storage, numbers):
    for number in numbers:
        await write(storage, "ana", {b"%02d" % number: b"v" * 300})


def filled(count):
    return {b"%02d" % number: b"v" * 300 for number in range(count)}


async def killed(lab, storage):
    """The directory and bucket as a kill would leave them: nothing flushed, nothing shipped."""
    shutil.copytree(lab.root / "s0", lab.root / "copy")
    objects = dict(lab.bucket.objects)
    await storage.close()
    shutil.rmtree(lab.root / "s0")
    lab.bucket.objects = objects
    return (lab.root / "copy").rename(lab.root / "s0")


async def test_a_torn_tail_is_cut_off_and_kept_aside(lab):
    storage = await lab.open()
    await fill(storage, range(3))
    log = await killed(lab, storage) / "log"
    (segment,) = log.glob("*.log")
    os.truncate(segment, segment.stat().st_size - 10)

    storage = await lab.open()
    assert await read(storage, "ana") == filled(2)
    assert [file.stat().st_size > 300 for file in log.glob("*.torn")] == [True]


@pytest.mark.parametrize("offset", [5, 60], ids=["length", "payload"])
async def test_damage_before_the_tail_stops_the_start_with_file_and_offset(lab, offset):
    storage = await lab.open()
    await fill(storage, range(1))
    second = storage.stats()["log_bytes_written"]
    await fill(storage, range(1, 3))
    (segment,) = (await killed(lab, storage) / "log").glob("*.log")
    flip_byte(segment, second + offset)
    damaged = segment.read_bytes()

    with pytest.raises(DataLossError, match=f"{segment} at offset {second}"):
        await lab.open()
    assert segment.read_bytes() == damaged


async def test_a_missing_log_file_is_refused(lab):
    storage = await lab.open(log_segment_kb=0)
    await fill(storage, range(4))
    sorted((await killed(lab, storage) / "log").iterdir())[1].unlink()
    with pytest.raises(DataLossError, match="gap: sequence 2"):
        await lab.open()


@pytest.mark.parametrize("harm", ["db", "db/CURRENT", "db/*.sst", "db/MANIFEST-*"])
async def test_a_damaged_rocksdb_is_rebuilt_with_unshipped_writes_and_kept(lab, harm):
    storage = await lab.open(log_segment_kb=0)
    await fill(storage, range(3))
    await storage.snapshot()
    await fill(storage, range(3, 6))
    directory = await killed(lab, storage)
    victim = max(directory.glob(harm))
    if victim.is_dir():
        shutil.rmtree(victim)
    elif victim.name == "CURRENT":
        victim.unlink()
    else:
        victim.write_bytes(b"\x07" * 100)

    assert await read(await lab.open(), "ana") == filled(6)
    assert len(list(directory.glob("set-aside-db-*"))) == (harm != "db")


async def test_a_corrupt_block_is_an_error_not_fewer_rows_and_a_restart_mends_it(lab):
    storage = await lab.open()
    rows = {b"%04d" % number: b"v" * 300 for number in range(500)}
    await write(storage, "ana", rows)
    await storage.close()
    table = max((lab.root / "s0" / "db").glob("*.sst"))
    flip_byte(table, table.stat().st_size // 2)

    storage = await lab.open()
    with pytest.raises(DataLossError):
        await read(storage, "ana")
    assert isinstance(await storage.failed, DataLossError)
    await storage.close()
    assert await read(await lab.open(), "ana") == rows


@pytest.mark.parametrize(
    "wrong", ["master key", "no master key", "cluster", "empty bucket", "format", "shard"]
)
async def test_a_start_that_does_not_fit_is_refused_with_nothing_touched(lab, wrong):
    storage = await lab.open()
    await fill(storage, range(1))
    await storage.close()
    other = MemoryBucket()
    await (await lab.open(directory=lab.root / "other", bucket=other)).close()
    if wrong == "format":
        identity = lab.root / "s0" / "shard.json"
        identity.write_text(json.dumps(json.loads(identity.read_text()) | {"format": 2}))
    options, cause = {
        "master key": ({"master_key": base64.b64encode(bytes(32)).decode()}, "wrong master key"),
        "no master key": ({"master_key": ""}, "no master key"),
        "cluster": ({"bucket": other}, "belongs to cluster"),
        "empty bucket": ({"bucket": MemoryBucket()}, "not this cluster's"),
        "format": ({}, "format 2"),
        "shard": ({"shard": "s1"}, "holds s0"),
    }[wrong]
    bucket = options.get("bucket", lab.bucket)
    before = files_of(lab.root), dict(bucket.objects)

    with pytest.raises(FailedPreconditionError, match=cause):
        await lab.open(directory=lab.root / "s0", **options)
    assert (files_of(lab.root), bucket.objects) == before


async def test_a_second_process_is_refused_the_directory_and_the_name(site):
    await site.open()
    with pytest.raises(FailedPreconditionError, match="another process is using"):
        await site.open()
    with pytest.raises(FailedPreconditionError, match="another volume"):
        await site.open(directory=site.root / "elsewhere")


async def test_a_replaced_shard_stops_before_it_destroys_anything(site):
    old = await site.open()
    await fill(old, range(2))
    await old.ship()
    new = await site.open(directory=site.root / "new", restore_if_empty=True)
    assert new.epoch > old.epoch

    await write(old, "ana", {b"zombie": b"1"})
    with pytest.raises(UnavailableError):
        await (await scope(old, "ana")).erase(None)
    assert "claimed" in str(old.failed.result())
    await old.close()
    await new.close()
    with pytest.raises(FailedPreconditionError, match="another volume"):
        await site.open()
    await restore(site.bucket, "s0", site.root / "again")
    assert await read(await site.open(directory=site.root / "again"), "ana") == filled(2)


async def test_what_a_replaced_shard_still_ships_never_counts(lab):
    old = await lab.open()
    await fill(old, range(2))
    await old.ship()
    new = await lab.open(directory=lab.root / "new", restore_if_empty=True)
    await write(old, "ana", {b"zombie": b"1"})
    with pytest.raises(UnavailableError):
        await old.ship()
    await fill(new, range(2, 4))
    await new.close()
    await restore(lab.bucket, "s0", lab.root / "again")
    assert await read(await lab.open(directory=lab.root / "again"), "ana") == filled(4)


async def test_a_restore_is_refused_if_the_shard_went_on_and_forgot_something(lab):
    storage = await lab.open()
    await fill(storage, range(2))
    await storage.ship()
    await restore(lab.bucket, "s0", lab.root / "new")
    await write(storage, "ana", {b"00": None}, forgets=True)
    await storage.try_to_ship()
    with pytest.raises(FailedPreconditionError, match="has taken writes since"):
        await lab.open(directory=lab.root / "new")
    await storage.ship()
    assert not storage.failed.done()


async def test_a_deleted_directory_is_rebuilt_from_the_bucket_alone(site):
    for start in (0, 3, 6):
        storage = await site.open()
        await fill(storage, range(start, start + 3))
        if start == 3:
            pack = await (await scope(storage, "ana")).put_pack(b"cold")
            await storage.snapshot()
        await storage.close()
    shutil.rmtree(site.root / "s0")

    report = await restore(site.bucket, "s0", site.root / "s0")
    storage = await site.open()
    assert 0 < report.snapshot_sequence < report.sequence
    assert await read(storage, "ana") == filled(9)
    assert await (await scope(storage, "ana")).get_pack(pack) == b"cold"


async def test_a_restore_from_a_directory_keeps_unshipped_writes_and_changes_no_source(lab):
    storage = await lab.open()
    await fill(storage, range(2))
    await storage.ship()
    await fill(storage, range(2, 4))
    await write(storage, "ben", {b"a": b"under a key that only the directory has"})
    source = await killed(lab, storage)
    before = files_of(source), dict(lab.bucket.objects)

    await restore(lab.bucket, "s0", lab.root / "new", directory=source)
    assert (files_of(source), lab.bucket.objects) == before
    await (await lab.open(directory=lab.root / "new")).close()
    storage = await lab.open(directory=lab.root / "from bucket", restore_if_empty=True)
    assert (await read(storage, "ana"), len(await read(storage, "ben"))) == (filled(4), 1)


async def test_a_restore_stops_at_a_time_and_refuses_a_gap(lab):
    storage, start = await lab.open(), lab.now
    for number in range(5):
        await fill(storage, [number])
        await (storage.snapshot() if number == 0 else storage.ship())
        lab.now += 10
    await storage.close()
    report = await restore(lab.bucket, "s0", lab.root / "a", point=RestorePoint(time=start + 25))
    assert (report.snapshot_sequence, report.sequence) == (1, 3)
    with pytest.raises(FailedPreconditionError, match="ends at sequence 5"):
        await restore(lab.bucket, "s0", lab.root / "b", point=RestorePoint(sequence=9))

    await lab.bucket.delete((await lab.bucket.list("shards/s0/log"))[3])
    for point in (RestorePoint(), RestorePoint(sequence=2)):
        with pytest.raises(DataLossError, match="sequence 4 is missing"):
            await restore(lab.bucket, "s0", lab.root / "b", point=point)
    await restore(lab.bucket, "s0", lab.root / "b", point=RestorePoint(stop_at_damage=True))
    assert await read(await lab.open(directory=lab.root / "b"), "ana") == filled(3)


async def test_a_damaged_snapshot_is_passed_over_for_the_log(lab):
    storage = await lab.open()
    await fill(storage, range(3))
    await storage.snapshot()
    await storage.close()
    lab.bucket.objects[(await lab.bucket.list("shards/s0/files"))[0]] += b"!"
    assert (await restore(lab.bucket, "s0", lab.root / "new")).snapshot_sequence == 0
    assert await read(await lab.open(directory=lab.root / "new"), "ana") == filled(3)


async def test_a_bucket_outage_stops_no_hot_scope_shows_in_stats_and_is_caught_up(lab):
    storage = await lab.open(log_ship_interval_s=0.01, log_segment_kb=0)
    lab.bucket.fails = lambda path: True
    await fill(storage, range(5))
    while storage.stats()["bucket_ok"]:
        await asyncio.sleep(0.01)
    lab.now += 60
    assert storage.stats()["shipping_lag_s"] == 60
    assert await read(storage, "ana") == filled(5)

    lab.bucket.fails = lambda path: False
    while not storage.stats()["bucket_ok"] or len(os.listdir(lab.root / "s0" / "log")) > 1:
        await asyncio.sleep(0.01)
    assert storage.stats()["shipping_lag_s"] == 0
    assert (await restore(lab.bucket, "s0", lab.root / "new")).sequence == 5


async def test_a_snapshot_uploads_only_new_files_also_after_a_restart(lab):
    storage = await lab.open()
    await write(storage, "ana", {b"big": os.urandom(500_000)})
    # Otherwise RocksDB may rewrite that file of its own accord, as one of four in its first level.
    await storage._store.compact()
    await storage.snapshot()
    await storage.close()
    storage = await lab.open()
    await fill(storage, range(1))
    uploads = []
    lab.bucket.on_step = lambda step: uploads.append(len(lab.bucket.objects[step.split()[1]]))
    await storage.snapshot()
    assert 0 < sum(uploads) < 100_000


async def test_backups_are_pruned_to_a_steady_size_and_the_oldest_still_restores(site):
    counts, points = [], []
    for day in range(12):
        storage = await site.open(backup_keep_days=2, archive_after_days=0.5)
        await storage.archive_idle()
        await storage.snapshot()
        points.append(storage.stats()["sequence"])
        await fill(storage, [day])
        await storage.close()
        site.now += DAY_S
        counts.append(len(await site.bucket.list("")))
    assert max(counts[8:]) <= max(counts[:8])

    with pytest.raises(FailedPreconditionError, match="go back only to sequence"):
        await restore(site.bucket, "s0", site.root / "new", point=RestorePoint(points[8]))
    await restore(site.bucket, "s0", site.root / "new", point=RestorePoint(points[9]))
    assert await read(await site.open(directory=site.root / "new"), "ana") == filled(9)


async def test_a_deleted_key_file_is_filled_again_at_start(lab):
    storage = await lab.open()
    await write(storage, "ana", {b"h": b"label"})
    await storage.close()
    (lab.root / "s0" / "keys").unlink()
    storage = await lab.open()
    assert storage.scope(name(storage, "ana")).get(b"h") == b"label"


async def test_a_damaged_key_is_fetched_again_and_a_lost_one_holds_up_no_other_scope(lab):
    storage = await lab.open()
    for user in ("damaged", "lost", "whole"):
        await write(storage, user, {b"h": b"label"}, wake_at=lab.now)
    await storage.close()
    damaged, lost, whole = (name(storage, user) for user in ("damaged", "lost", "whole"))
    keys = lab.root / "s0" / "keys"
    for victim in (damaged, lost):
        flip_byte(keys, keys.read_bytes().index(victim) + 50)
    await lab.bucket.delete(*await lab.bucket.list(f"keys/{lost.hex()}"))

    storage = await lab.open()
    assert storage.due(lab.now, 10) == [whole]
    while damaged not in storage.due(lab.now, 10):
        await asyncio.sleep(0.01)
    assert storage.scope(damaged).get(b"h") == b"label"
    assert lost not in storage.due(lab.now, 10)
    with pytest.raises(DataLossError, match="not erased"):
        storage.scope(lost).get(b"h")


async def test_an_image_whose_manifest_lost_a_chunk_is_data_loss_not_an_empty_scope(lab):
    storage = await lab.open()
    await fill(storage, range(1))
    lab.now += 91 * DAY_S
    await storage.archive_idle()
    (path,) = (path for path in lab.bucket.objects if path.endswith("/manifest"))
    lab.bucket.objects[path] = re.sub(
        rb'"chunks":\[.*?\]', b'"chunks":[]', lab.bucket.objects[path]
    )
    with pytest.raises(DataLossError, match="manifest in the bucket is damaged"):
        await read(storage, "ana")
