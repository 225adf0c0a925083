"""Every router holds every key, so no tenant may make them without end."""

import asyncio
import json

import grpc
import pytest

from memshard.protos.cluster_pb2 import CreateKeyRequest
from memshard.protos.errors import InvalidArgumentError
from memshard.protos.stream import StreamClient
from memshard.protos.transport import CHANNEL_OPTIONS, bearer
from memshard.testing import Server
from support.cluster import call

OPERATOR = "dummy-operator-key"


@pytest.fixture(scope="module")
def server():
    with Server(env={"MEMSHARD_ADMIN_KEY": OPERATOR}) as running:
        yield running


def users(count):
    return [{"kind": "user", "id": str(n)} for n in range(count)]


@pytest.mark.parametrize(
    ("field", "limit", "value"),
    [("label", 256, "x".__mul__), ("tenant", 64, "x".__mul__), ("allow", 10_000, users)],
)
def test_a_field_of_a_key_can_reach_its_limit_and_no_more(server, field, limit, value):
    call(server.address, "CreateKey", OPERATOR, role="read", **{field: value(limit)})
    with pytest.raises(InvalidArgumentError, match=f"{limit:,}"):
        call(server.address, "CreateKey", OPERATOR, role="read", **{field: value(limit + 1)})


def test_a_tenants_allow_lists_are_bounded_together(server):
    admin = call(server.address, "CreateKey", OPERATOR, tenant="lists", role="admin").secret
    for _ in range(20):
        call(server.address, "CreateKey", admin, role="read", allow=users(10_000))
    with pytest.raises(InvalidArgumentError, match="the limit is 200,000"):
        call(server.address, "CreateKey", admin, role="read", allow=users(1))


async def test_a_tenant_stops_at_its_limit_of_keys_and_the_operator_does_not(server):
    admin = call(server.address, "CreateKey", OPERATOR, tenant="many", role="admin")
    folder = server.data / "bucket" / "api-keys"
    stored = json.loads((folder / admin.key.id).read_text())
    for n in range(10_000 - 3):
        (folder / f"{n:016x}").write_text(json.dumps(stored | {"id": f"{n:016x}"}))
    # This makes the router read them, too.
    call(server.address, "RevokeKey", admin.secret, id=f"{0:016x}")

    body = CreateKeyRequest(role="read").SerializeToString()
    async with grpc.aio.insecure_channel(server.address, CHANNEL_OPTIONS) as channel:
        stream = StreamClient(channel, bearer(admin.secret))
        calls = [stream.call("CreateKey", body, 60) for _ in range(5)]
        outcomes = await asyncio.gather(*calls, return_exceptions=True)
        await stream.close()
    assert [type(it) for it in outcomes] == [bytes] * 2 + [InvalidArgumentError] * 3
    assert "the limit is 10,000" in str(outcomes[-1])
    call(server.address, "CreateKey", OPERATOR, tenant="many", role="read")
