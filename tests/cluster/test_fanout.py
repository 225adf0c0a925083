"""The calls that span shards."""

import asyncio
import uuid

import grpc
import pytest

from memshard.protos import errors, limits
from memshard.protos.memory_pb2 import Scope
from memshard.protos.transport import CHANNEL_OPTIONS, error_from_rpc
from memshard.router.router import OPERATIONS
from support.cluster import call


def groups(client, count):
    return [client.group(uuid.uuid4().hex[:8]) for _ in range(count)]


def test_one_recall_brings_several_shared_scopes_in_order(client, user):
    shared = groups(client, 4)
    user.remember("My own bicycle is green.", learn="off")
    for number, group in enumerate(shared):
        group.remember(f"The club bicycle has lock number {number}.", learn="off")
    found = user.recall("bicycle", also=shared, strict=True)
    assert "green" in found.text and not found.degraded
    for number, entry in enumerate(found.shared):
        assert f"lock number {number}" in entry.text and entry.text in found.text
    assert len(found.shared) == 4


def test_tokens_that_one_scope_leaves_go_to_the_others_and_never_past_the_budget(client, user):
    club, empty = groups(client, 2)
    club.remember(
        [f"The club bicycle number {n} needs a new chain." for n in range(40)], learn="off"
    )
    found = user.recall("bicycle chain", also=[club, empty], max_tokens=200, limit=40, strict=True)
    assert 150 < found.proto.tokens <= 200 and found.text == found.shared[0].text
    user.remember([f"My bicycle number {n} needs a chain too." for n in range(40)], learn="off")
    for budget in (0, 1, 60, 200, 900):
        found = user.recall("bicycle chain", also=[club, empty], max_tokens=budget, limit=40)
        assert found.proto.tokens <= budget and not found.degraded
    assert "My bicycle" in found.text and "club bicycle" in found.text


@pytest.mark.parametrize(
    ("also", "cause"),
    [
        ([Scope(kind="user", id="ben")], "groups and orgs"),
        ([Scope(kind="group")], "must not be empty"),
        ([Scope(kind="org", id="x")] * (limits.SHARED_SCOPES + 1), "the limit is"),
    ],
)
def test_a_bad_shared_scope_raises_instead_of_degrading(server, also, cause):
    with pytest.raises(errors.InvalidArgumentError, match=cause):
        call(server.address, "Recall", scope=Scope(kind="user", id="ana"), also=also)


def test_erasing_a_user_removes_what_they_wrote_or_imported_in_groups_on_any_shard(client, user):
    *written, imported = groups(client, 6)
    for group in written:
        group.remember("I brought the map.", author=user.id, learn="off")
        group.remember("I brought the torch.", author="someone-else", learn="off")
    imported.import_records(written[0].export())
    assert user.erase().shared_messages == 6
    for group in (*written, imported):
        assert [message.content for message in group.messages()] == ["I brought the torch."]


async def test_a_write_that_races_an_erase_is_never_orphaned(server, user):
    async with server.async_client(timeout=60) as client:
        shared, author = groups(client, 3), client.user(user.id)

        async def write(group):
            for _ in range(8):
                await group.remember("Me again.", author=author.id, learn="off")

        async def erase():
            for _ in range(4):
                await author.erase()

        await asyncio.gather(erase(), *map(write, shared))
        await author.erase()
        assert [await group.messages() for group in shared] == [[], [], []]


def test_pages_of_scopes_cover_every_shard_once(client):
    made = groups(client, 12)
    for group in made:
        group.remember("Hello.", learn="off")
    for page_size in (1, 5, 1000):
        listed = [(scope.kind, scope.id) for scope in client.scopes(page_size=page_size)]
        assert len(listed) == len(set(listed))
        assert {("group", group.id) for group in made} <= set(listed)


@pytest.mark.parametrize("token", ["nonsense", "é", "AAAA"])
def test_a_made_up_page_token_is_refused(server, token):
    with pytest.raises(errors.InvalidArgumentError, match="page_token"):
        call(server.address, "ListScopes", page_token=token)


@pytest.mark.parametrize(
    "body", [b"\xff\xff\xff", bytes(limits.REQUEST_BYTES + 1)], ids=["junk", "huge"]
)
def test_every_rpc_refuses_a_body_that_is_not_a_request(server, body):
    with grpc.insecure_channel(server.address, CHANNEL_OPTIONS) as channel:
        for operation in OPERATIONS.values():
            with pytest.raises(grpc.RpcError) as refused:
                channel.unary_unary(operation.path)(body, 60)
            assert isinstance(error_from_rpc(refused.value), errors.InvalidArgumentError)
