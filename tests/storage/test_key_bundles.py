"""A burst of new scopes is backed up in a few objects, and each key can still be destroyed."""

import asyncio

import pytest

from memshard.common.bucket import DirectoryBucket
from memshard.common.disk import Disk
from memshard.protos.errors import UnavailableError
from support.simulated_disk import MemoryBucket
from support.storage_site import Site, decryptable, name, read, scope, write


async def sign_up(storage, count):
    users = [f"u{number}" for number in range(count)]
    await asyncio.gather(*(write(storage, user, {b"row": user.encode()}) for user in users))
    return users


async def test_two_thousand_new_scopes_ship_in_a_few_uploads_and_all_restore(lab):
    storage = await lab.open()
    users, uploads = await sign_up(storage, 2000), []
    lab.bucket.on_step = uploads.append
    await storage.ship()
    assert len(uploads) < 20

    restored = await lab.open(
        directory=lab.root / "new", restore_if_empty=True, log_ship_interval_s=0.01
    )
    for user in users:
        assert await read(restored, user) == {b"row": user.encode()}
    while await lab.bucket.list("shards/s0/new-keys"):
        await asyncio.sleep(0.01)
    assert len(await lab.bucket.list("keys")) == len(users)


@pytest.mark.parametrize("restart", [False, True])
async def test_erase_and_purge_reach_a_key_that_is_still_in_a_bundle(site, restart):
    storage = await site.open()
    users = await sign_up(storage, 40)
    await storage.ship()
    if restart:
        await storage.close()
        storage = await site.open()
    assert await site.bucket.list("shards/s0/new-keys")
    await write(storage, "u1", {b"row": None}, forgets=True)
    await (await scope(storage, "u1")).purge()
    await (await scope(storage, "u0")).erase(None)
    assert await site.decryptable() == {user.encode() for user in users[2:]}


async def test_a_scope_whose_key_is_in_a_bundle_can_move_to_another_shard(lab):
    giver, taker = await lab.open(), await lab.open("s1")
    await sign_up(giver, 40)
    moving = name(giver, "u0")
    await taker.take_over(moving, await giver.hand_over(moving), 2)
    assert await read(taker, "u0") == {b"row": b"u0"}
    await (await scope(taker, "u0")).erase(None)
    assert b"u0" not in decryptable(lab.bucket.objects, [])


async def test_a_bundle_that_arrived_although_its_upload_failed_is_not_overlooked(lab):
    def lose_the_reply(step):
        if "/new-keys/" in step and lab.bucket.objects[step.split()[1]]:
            raise UnavailableError("no reply")

    storage = await lab.open()
    await sign_up(storage, 40)
    lab.bucket.on_step = lose_the_reply
    with pytest.raises(UnavailableError):
        await storage.ship()
    lab.bucket.on_step = lambda step: None
    await (await scope(storage, "u0")).erase(None)
    assert b"u0" not in decryptable(lab.bucket.objects, [])


async def test_losing_the_volume_at_any_step_of_unpacking_loses_no_other_scope(lab):
    storage = await lab.open()
    users, states = await sign_up(storage, 33), []
    await storage.ship()
    lab.bucket.on_step = lambda step: states.append(dict(lab.bucket.objects))
    await (await scope(storage, "u0")).erase(None)
    assert len(states) > len(users)

    for number, objects in enumerate(states):
        site = Site(lab.root / str(number), MemoryBucket(objects))
        restored = await site.open(restore_if_empty=True)
        found = [(await read(restored, user)).get(b"row") for user in users]
        await site.close()
        assert found == [None, *(user.encode() for user in users[1:])]
        assert b"u0" not in decryptable(site.bucket.objects, [])


async def test_the_draft_of_a_bundle_that_a_crash_left_is_destroyed_at_the_next_start(tmp_path):
    class Crashing(Disk):
        def write_file(self, path, data):
            super().write_file(path, data)
            if data:
                drafts[path] = data
                raise OSError("killed")

    drafts, bucket = {}, DirectoryBucket(tmp_path / "bucket")
    site = Site(tmp_path, bucket)
    storage = await site.open()
    await sign_up(storage, 40)
    bucket._disk = Crashing()
    await storage.close()
    ((draft, keys),) = drafts.items()
    draft.write_bytes(keys)

    await site.open(bucket=DirectoryBucket(tmp_path / "bucket"))
    await site.close()
    assert name(storage, "u0") in keys and not draft.exists()
