import asyncio
import base64
from datetime import UTC, datetime

import pytest

from memshard.cli.main import main
from memshard.common.bucket import Bucket, BucketSettings
from memshard.protos.errors import FailedPreconditionError
from memshard.shard.storage.keyring import fingerprint
from support.cluster import until
from support.storage_site import (
    DAY_S,
    MASTER_KEY,
    Site,
    files_of,
    flip_byte,
    name,
    read,
    scope,
    write,
)


@pytest.fixture
async def site(tmp_path):
    """Three writes, ten seconds apart, each in a log file and a bucket object of its own."""
    site = Site(tmp_path, Bucket.open(BucketSettings(bucket=str(tmp_path / "bucket"))))
    storage = await site.open(log_segment_kb=0)
    for number in range(3):
        await write(storage, "ana", {b"%d" % number: b"v"}, forgets=number == 1)
        await storage.ship()
        site.now += 10
    await storage.close()
    site.ana = name(storage, "ana")
    yield site
    await site.close()


@pytest.fixture
def memshard(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    async def run(line):
        status = await asyncio.to_thread(main, line.split())
        return status, "".join(capsys.readouterr())

    return run


async def test_inspect_lists_the_same_groups_from_directory_and_bucket(site, memshard):
    status, listing = await memshard("wal inspect --directory s0")
    assert status == 0
    assert [line.split()[-1] for line in listing.splitlines()[1:]] == ["write", "forget", "write"]
    assert await memshard("wal inspect --bucket bucket --shard s0") == (0, listing)
    _, entries = await memshard("wal inspect --directory s0 --entries --from-sequence 3")
    assert entries.count(site.ana.hex()) == 1


async def test_verify_locates_each_damage_and_changes_nothing(site, memshard):
    assert (await memshard("wal verify --directory s0 --bucket bucket"))[0] == 0
    local = sorted((site.root / "s0/log").iterdir())
    shipped = sorted((site.root / "bucket/shards/s0/log").iterdir())
    flip_byte(local[0], 50)
    flip_byte(local[1], 2)
    shipped[1].unlink()
    flip_byte(shipped[2], 50)
    before = files_of(site.root)

    status, report = await memshard("wal verify --directory s0 --bucket bucket")
    assert status == 1
    for file in (local[0], local[1], shipped[2]):
        assert f"{file.name} at offset 0" in report
    assert "sequences 2 to 2 are missing" in report
    assert files_of(site.root) == before


async def test_replay_rebuilds_up_to_a_time_and_refuses_a_used_directory(site, memshard):
    time = datetime.fromtimestamp(site.now - 15, UTC).isoformat()
    command = f"wal replay --bucket bucket --shard s0 --into new --until-time {time}"
    status, report = await memshard(command)
    assert status == 0 and "up to sequence 2" in report and "replay:" in report
    status, report = await memshard(command)
    assert status == 1 and "new is not empty" in report
    assert await read(await site.open(directory=site.root / "new"), "ana") == {
        b"0": b"v",
        b"1": b"v",
    }


async def test_rotation_rewrites_no_data_and_retires_the_old_key(site, memshard):
    (site.root / "old.key").write_text(MASTER_KEY)
    new = {"master_key": "", "master_key_file": site.root / "new.key"}
    assert (await memshard("master-key new new.key"))[0] == 0
    assert (await memshard("master-key new new.key"))[0] == 1
    assert (await memshard("master-key retire --master-key-file new.key --bucket bucket"))[0] == 1
    before = files_of(site.root)
    await memshard("master-key add new.key --master-key-file old.key --bucket bucket")
    changed = [path for path, data in files_of(site.root).items() if before.get(path) != data]
    assert changed == [site.root / "bucket/cluster.json"]
    for key in ({}, new):
        await (await site.open(**key)).close()

    await memshard("master-key retire --master-key-file new.key --bucket bucket")
    with pytest.raises(FailedPreconditionError, match="wrong master key"):
        await site.open()
    assert len(await read(await site.open(**new), "ana")) == 3


async def test_a_retired_key_stops_opening_the_volume_of_a_running_shard(site, memshard):
    (site.root / "old.key").write_text(MASTER_KEY)
    await memshard("master-key new new.key")
    await memshard("master-key add new.key --master-key-file old.key --bucket bucket")
    await site.open(master_key="", master_key_file=site.root / "new.key", snapshot_interval_hours=0)
    spare, old = site.root / "s0/cluster.json", fingerprint(base64.b64decode(MASTER_KEY))
    assert old in spare.read_text()
    await memshard("master-key retire --master-key-file new.key --bucket bucket")
    await asyncio.to_thread(until, lambda: old not in spare.read_text())
    assert spare.read_text() == (site.root / "bucket/cluster.json").read_text()


@pytest.mark.parametrize("lost", ["keys/*/*", "scopes/*/*/pack-*/0", "scopes/*/*/image-*/0"])
async def test_verify_names_a_missing_key_pack_or_image(site, memshard, lost):
    storage = await site.open()
    await storage.purge_due()
    await (await scope(storage, "ana")).put_pack(b"cold")
    for _ in range(2):
        site.now += 91 * DAY_S
        await storage.archive_idle()
    await storage.close()
    assert (await memshard("wal verify --bucket bucket --shard s0"))[0] == 0
    (victim,) = (site.root / "bucket").glob(lost)
    victim.unlink()

    status, report = await memshard("wal verify --bucket bucket --shard s0")
    assert status == 1 and f"{victim.relative_to(site.root / 'bucket')} is missing" in report


async def test_replay_fails_for_a_missing_key_unless_the_directory_has_it(site, memshard):
    next(site.root.glob("bucket/keys/*/*")).unlink()
    status, report = await memshard("wal replay --bucket bucket --shard s0 --into a")
    assert status == 1 and "1 scopes have no data key" in report
    assert (await memshard("wal replay --bucket bucket --directory s0 --into b"))[0] == 0


async def test_replay_to_before_the_first_write_says_when_that_was(site, memshard):
    status, report = await memshard(
        "wal replay --bucket bucket --shard s0 --into new --until-time 2020-01-01"
    )
    assert status == 1 and "the log begins with sequence 1, at 2027-01-15" in report
