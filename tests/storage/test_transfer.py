import pytest

from memshard.protos.errors import FailedPreconditionError, UnavailableError
from memshard.shard.storage.restore import RestorePoint, restore
from support.storage_site import DAY_S, commit, name, read, scope, write


async def move(user, old, new, version):
    moving = name(old, user)
    for side in (old, new):
        await side.adopt_ring(version)
    await new.take_over(moving, await old.hand_over(moving), version)
    await old.drop(moving)


@pytest.mark.parametrize("is_idle", [False, True])
async def test_a_scope_moves_with_its_rows_marks_receipts_and_packs(site, is_idle):
    old, new = await site.open("s0"), await site.open("s1")
    model = {b"%d" % number: b"v" * 5000 for number in range(300)}
    wake_at = site.now + 999 * DAY_S
    await write(old, "ana", model, wake_at=wake_at, flagged=True)
    pack = await (await scope(old, "ana")).put_pack(b"cold")
    site.now += 91 * DAY_S * is_idle
    assert (await old.archive_idle()).archived == is_idle
    if not is_idle:
        commit(await scope(old, "ana"), {}, receipt=(b"r", b"1"), wake_at=wake_at, flagged=True)

    await move("ana", old, new, 2)

    assert old.all_names(limit=9) == old.due(wake_at, 9) == []
    assert new.names(flagged=True, limit=9) == new.due(wake_at, 9) == [name(new, "ana")]
    assert await read(new, "ana") == model
    rows = await scope(new, "ana")
    assert (await rows.get_pack(pack), rows.receipt(b"r")) == (b"cold", None if is_idle else b"1")
    await rows.erase(None)
    assert await site.decryptable() == set()


async def test_the_old_owner_lists_a_scope_until_it_hands_it_over(lab):
    old = await lab.open("s0")
    await write(old, "ana", {b"h": b"ana"})
    ana, old.owns = name(old, "ana"), lambda name: False
    assert old.names(limit=9) == [ana]
    await old.hand_over(ana)
    assert (old.names(limit=9), old.all_names(limit=9)) == ([], [ana])


async def test_a_repeated_take_over_keeps_newer_writes_and_a_later_erase(lab):
    old, new = await lab.open("s0"), await lab.open("s1")
    await write(old, "ana", {b"a": b"old"})
    ana = name(old, "ana")
    await new.take_over(ana, await old.hand_over(ana), 2)
    await write(new, "ana", {b"a": b"newer"})
    await new.close()
    new = await lab.open("s1")

    assert new.has_taken(ana, 2) and not new.has_taken(ana, 3)
    await new.take_over(ana, await old.hand_over(ana), 2)
    assert await read(new, "ana") == {b"a": b"newer"}
    await (await scope(new, "ana")).erase(None)
    await new.take_over(ana, await old.hand_over(ana), 2)
    assert await read(new, "ana") == {}
    assert await lab.decryptable() == set()

    await new.adopt_ring(3)
    with pytest.raises(FailedPreconditionError, match="is over"):
        await new.take_over(ana, None, 2)


async def test_a_scope_that_moves_back_replaces_a_copy_that_was_never_dropped(lab):
    first, second = await lab.open("s0"), await lab.open("s1")
    await write(first, "ana", {b"a": b"1", b"b": b"2"})
    ana = name(first, "ana")
    await second.take_over(ana, await first.hand_over(ana), 2)
    await write(second, "ana", {b"a": None}, forgets=True)
    await move("ana", second, first, 3)
    assert await read(first, "ana") == {b"b": b"2"}

    lab.now += DAY_S
    first.owns = lambda name: False
    assert await first.purge_due() == 0
    first.owns = lambda name: True
    assert await first.purge_due() == 1
    assert await lab.decryptable() == {b"2"}


async def test_the_receipt_of_an_erased_scope_moves_and_failure_is_never_absence(lab):
    old, new = await lab.open("s0"), await lab.open("s1")
    assert await old.hand_over(name(old, "nobody")) is None
    await write(old, "ana", {b"a": b"1"})
    lab.bucket.fails = lambda path: True
    with pytest.raises(UnavailableError):
        await old.hand_over(name(old, "ana"))
    lab.bucket.fails = lambda path: False
    await (await scope(old, "ana")).erase((b"erase", b"done"))

    await move("ana", old, new, 2)
    assert (await scope(new, "ana")).receipt(b"erase") == b"done"


async def test_a_taken_scope_survives_the_loss_of_its_new_volume_but_no_restore_undoes_it(lab):
    old, new = await lab.open("s0"), await lab.open("s1")
    await write(old, "ana", {b"a": b"1"})
    await write(new, "ben", {b"a": b"2"})
    await move("ana", old, new, 2)

    with pytest.raises(FailedPreconditionError, match="change of the ring"):
        await restore(lab.bucket, "s1", lab.root / "new", point=RestorePoint(sequence=1))
    restored = await lab.open("s1", directory=lab.root / "new", restore_if_empty=True)
    assert (restored.ring_version, await read(restored, "ana")) == (2, {b"a": b"1"})
