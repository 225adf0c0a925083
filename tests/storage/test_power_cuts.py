"""A seeded workload runs once. After each disk or bucket step, the test keeps what a power cut
would have left, then starts a shard on each of those and compares it with a model.

MEMSHARD_TEST_SEEDS=20 runs twenty seeds.
"""

import asyncio
import os
import random
import shutil
from dataclasses import dataclass

import pytest

from memshard.protos.errors import MemshardError
from support.simulated_disk import MemoryBucket, SimulatedDisk
from support.storage_site import DAY_S, Site, commit, decryptable, read, scope

USERS = ("ana", "ben", "cy")
PACK_ROW = b"pack"
EVERY_ACTION = (
    *("write", "pack", "snapshot", "forget", "purge", "write", "erase", "archive"),
    *("write", "restart", "forget", "snapshot", "purge"),
)


@dataclass
class Cut:
    step: str
    directory: object
    objects: dict
    now: float
    allowed: dict
    """For each user, the last acknowledged state and those that were under way."""
    backed_up: dict
    """For each user, every state from the last acknowledged erase or purge on."""
    destroyed: set


class Workload:
    def __init__(self, root, seed, disk):
        self.random, self.tears = random.Random(seed), random.Random(seed)
        self.root, self.disk = root, disk
        self.site = Site(root, MemoryBucket(on_step=self.cut))
        disk.on_step = self.cut
        self.states = {user: [{}] for user in USERS}
        self.acknowledged = dict.fromkeys(USERS, 0)
        self.final = dict.fromkeys(USERS, 0)
        self.destroyed = set()
        self.packs = {}
        self.cuts = []

    def cut(self, step):
        with self.disk.lock:
            acknowledged, final, destroyed = (
                {**self.acknowledged},
                {**self.final},
                {*self.destroyed},
            )
            if not (self.root / "s0").exists():
                return
            copy = self.root / f"cut-{len(self.cuts)}"
            self.disk.copy_after_power_cut(self.root / "s0", copy, self.tears)
            allowed = {user: self.states[user][acknowledged[user] :] for user in USERS}
            backed_up = {user: self.states[user][final[user] :] for user in USERS}
            objects = dict(self.site.bucket.objects)
            self.cuts.append(Cut(step, copy, objects, self.site.now, allowed, backed_up, destroyed))

    async def run(self, actions):
        await self.start()
        for action in actions:
            holders = [user for user in USERS if self.states[user][-1]]
            await getattr(self, action)(self.random.choice(holders or USERS))
        await self.site.close()

    async def start(self):
        self.storage = await self.site.open(disk=self.disk, log_segment_kb=4, backup_keep_days=1)

    async def restart(self, _):
        await self.storage.close()
        await self.start()

    def change(self, user, rows, changes, **options):
        state = {row: value for row, value in (self.states[user][-1] | changes).items() if value}
        self.states[user].append(state)
        version, durable = len(self.states[user]) - 1, commit(rows, changes, **options)
        rows.put_derived(b"index", repr(sorted(state.items())).encode())

        async def acknowledge():
            await durable
            self.acknowledged[user] = max(version, self.acknowledged[user])

        return acknowledge()

    def value(self):
        return self.random.randbytes(self.random.choice((8, 300, 900)))

    async def write(self, _):
        scopes = {user: await scope(self.storage, user) for user in USERS}
        waiting = []
        for user in self.random.choices(USERS, k=4):
            changes = {b"%d" % self.random.randrange(6): self.value() for _ in range(2)}
            waiting.append(self.change(user, scopes[user], changes))
            if self.random.random() < 0.5:
                await asyncio.sleep(0)
        await asyncio.gather(*waiting)

    async def pack(self, user):
        rows, data = await scope(self.storage, user), self.value()
        if rows.exists:
            old, pack_id = rows.get(PACK_ROW), await rows.put_pack(data)
            self.packs[pack_id.encode()] = data
            durable = self.change(user, rows, {PACK_ROW: pack_id.encode()})
            if old:
                rows.drop_pack(old.decode())
            await durable

    async def forget(self, user):
        if held := sorted(self.states[user][-1].keys() - {PACK_ROW}):
            rows = await scope(self.storage, user)
            await self.change(user, rows, {self.random.choice(held): None}, forgets=True)

    async def purge(self, user):
        rows, version = await scope(self.storage, user), self.acknowledged[user]
        if rows.exists:
            gone = self.values_of(self.states[user]) - self.values_of(self.states[user][-1:])
            purging = asyncio.ensure_future(rows.purge())
            for row in (b"during", b"0"):
                await self.change(user, rows, {row: self.value()})
            await purging
            self.final[user] = version
            self.destroyed |= gone

    async def erase(self, user):
        rows = await scope(self.storage, user)
        self.states[user].append({})
        await rows.erase((b"erase", b"done"))
        self.acknowledged[user] = self.final[user] = len(self.states[user]) - 1
        self.destroyed |= self.values_of(self.states[user])

    async def snapshot(self, _):
        await self.storage.snapshot()

    async def archive(self, _):
        self.site.now += 91 * DAY_S
        await self.storage.archive_idle()

    def values_of(self, states):
        return {self.packs.get(value, value) for state in states for value in state.values()}


async def check_restart(workload, cut):
    site = Site(workload.root, MemoryBucket(cut.objects), cut.now)
    if cut.destroyed:
        readable = decryptable(cut.objects, [cut.directory], with_rocksdb=False)
        assert not readable & cut.destroyed, "what was destroyed can be decrypted"
    try:
        storage = await site.open(directory=cut.directory, disk=SimulatedDisk())
        await check_states(workload, storage, cut.allowed)
    finally:
        await site.close()
        shutil.rmtree(cut.directory)


async def check_loss_of_the_volume(workload, cut):
    site = Site(workload.root / "new", MemoryBucket(cut.objects), cut.now)
    try:
        storage = await site.open(restore_if_empty=True, disk=SimulatedDisk())
        await check_states(workload, storage, cut.backed_up)
    finally:
        await site.close()
        shutil.rmtree(site.root)


async def check_states(workload, storage, allowed):
    for user in USERS:
        state, rows = await read(storage, user), await scope(storage, user)
        assert state in allowed[user], f"{user} lost a write, or got back what was deleted"
        if PACK_ROW in state:
            assert await rows.get_pack(state[PACK_ROW].decode()) == workload.packs[state[PACK_ROW]]
        history = workload.states[user]
        reached = max(number for number, known in enumerate(history) if known == state)
        past = [repr(sorted(known.items())).encode() for known in history[: reached + 1]]
        assert rows.get_derived(b"index") in (None, *past), "an index is ahead of its rows"


async def check_every_cut(root, seed, disk, actions):
    workload = Workload(root, seed, disk)
    await workload.run(actions)
    for number, cut in enumerate(workload.cuts):
        try:
            await check_restart(workload, cut)
            if cut.step.startswith(("put", "delete")):
                await check_loss_of_the_volume(workload, cut)
        except (AssertionError, MemshardError) as error:
            raise AssertionError(f"seed {seed}, cut {number}, after {cut.step}: {error}") from error
    return workload


@pytest.mark.parametrize("seed", range(int(os.environ.get("MEMSHARD_TEST_SEEDS", 1))))
async def test_power_cut_at_any_step_loses_no_write_and_undoes_no_deletion(tmp_path, seed):
    actions = list(EVERY_ACTION)
    if seed:
        actions = ["write", *random.Random(seed).sample(actions * 2, 16)]
    workload = await check_every_cut(tmp_path, seed, SimulatedDisk(), actions)

    if not seed:
        steps = "\n".join(cut.step for cut in workload.cuts)
        for kind in ("/snapshots/", "/image-", "/pack-", "/tombstones/", "delete keys/", "remove"):
            assert kind in steps
        assert workload.destroyed


@pytest.mark.parametrize("unsynced", ["*.log", "keys", "log"])
async def test_the_power_cut_check_catches_a_removed_fsync(tmp_path, unsynced):
    class CarelessDisk(SimulatedDisk):
        def skips_sync(self, path):
            return path.match(unsynced)

    with pytest.raises(AssertionError, match=r"seed 0, cut \d+"):
        await check_every_cut(tmp_path, 0, CarelessDisk(), ["write"] * 4)
