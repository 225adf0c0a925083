"""Keys, tenants and roles. The cases come from the service descriptors, so no RPC escapes them."""

import json
from types import SimpleNamespace

import grpc
import pytest

from memshard import AsyncClient, Client
from memshard.protos import errors
from memshard.protos.memory_pb2 import Scope
from memshard.protos.operations import MEMORY
from memshard.protos.scopes import scope_key
from memshard.protos.stream import StreamClient
from memshard.protos.transport import CHANNEL_OPTIONS, bearer, error_from_rpc
from memshard.router.admin import ADMIN
from memshard.router.router import OPERATIONS
from memshard.testing import Server
from support.cluster import Cluster, call, command, free_port, write_certificate

OPERATOR = "dummy-operator-key"
ANA = Scope(kind="user", id="ana")
PRIVATE = "thistledown"


@pytest.fixture(scope="module")
def site():
    server = Server(shards=2, env={"MEMSHARD_ADMIN_KEY": OPERATOR})
    with server:

        def key(tenant, role, *allow):
            return call(
                server.address, "CreateKey", OPERATOR, tenant=tenant, role=role, allow=allow
            )

        owner = key("acme", "admin")
        with server.client(api_key=owner.secret, timeout=60) as client:
            ana = client.user("ana")
            ana.remember(
                {"role": "user", "content": f"I like {PRIVATE}.", "id": "m1"}, learn="wait"
            )
            ids = {
                "Fact": ana.add_fact("likes", f"{PRIVATE} tea").id,
                "Episode": ana.add_episode(f"Planted {PRIVATE}.").id,
                "Job": next(ana.jobs()).id,
            }
            ana.rate(PRIVATE, "m1", True)
            ana.compile_profile()
            client.user(PRIVATE).remember("A user whose very id is private.", learn="off")
            client.group("staff").remember(f"The password is {PRIVATE}.", learn="off")
        yield SimpleNamespace(
            server=server,
            address=server.address,
            ids=ids,
            owner=owner,
            key=key,
            reader=key("acme", "read").secret,
            writer=key("acme", "write").secret,
            only_ben=key("acme", "write", Scope(kind="user", id="ben")).secret,
            stranger=key("globex", "admin").secret,
        )


@pytest.fixture(params=["unary", "batched"])
async def send(request, site):
    """Returns the reply's bytes or the error, for a request about ana's real items."""
    async with grpc.aio.insecure_channel(site.address, CHANNEL_OPTIONS) as channel:

        async def send(method, api_key, **fields):
            operation = OPERATIONS[method]
            item = next((site.ids[kind] for kind in site.ids if kind in method), "m1")
            usual = {"scope": ANA, "id": item, "query": "what do I like?", "item_id": "m1"}
            known = operation.request.DESCRIPTOR.fields_by_name
            fields = {name: value for name, value in usual.items() if name in known} | fields
            body = operation.request(**fields).SerializeToString()
            stream = StreamClient(channel, bearer(api_key))
            try:
                if request.param == "unary":
                    return await channel.unary_unary(operation.path)(body, metadata=bearer(api_key))
                # The routing key is the router's to make: one from a caller must count for nothing.
                return await stream.call(method, body, 60, scope_key("acme", "user", "ana"))
            except grpc.RpcError as error:
                return error_from_rpc(error)
            except errors.MemshardError as error:
                return error
            finally:
                await stream.close()

        yield send


@pytest.mark.parametrize("method", OPERATIONS)
async def test_every_rpc_refuses_a_missing_or_wrong_key(send, site, method):
    right_id_wrong_secret = site.owner.secret[:-48] + "0" * 48
    for key in (None, "nonsense", right_id_wrong_secret):
        assert isinstance(await send(method, key), errors.UnauthenticatedError)


@pytest.mark.parametrize("method", OPERATIONS)
async def test_every_rpc_refuses_too_weak_a_role(send, site, method):
    too_weak = [site.reader, site.writer] if method in ADMIN else [site.reader]
    for key in too_weak:
        outcome = await send(method, key)
        if method in ADMIN or OPERATIONS[method].writes:
            assert isinstance(outcome, errors.PermissionDeniedError)
        else:
            assert isinstance(outcome, bytes)


@pytest.mark.parametrize("method", [name for name in MEMORY if MEMORY[name].scoped])
async def test_every_rpc_refuses_a_scope_outside_the_allow_list(send, site, method):
    assert isinstance(await send(method, site.only_ben), errors.PermissionDeniedError)


@pytest.mark.parametrize("method", MEMORY)
async def test_no_rpc_shows_or_changes_another_tenants_data(send, site, method):
    before = await send("Export", site.reader)
    assert PRIVATE.encode() in before
    outcome = await send(method, site.stranger)
    assert PRIVATE not in repr(outcome)
    assert await send("Export", site.reader) == before


@pytest.mark.parametrize("method", ADMIN)
async def test_a_tenants_admin_reaches_neither_the_cluster_nor_another_tenants_keys(
    send, site, method
):
    fields = {
        "CreateKey": {"tenant": "acme", "role": "read"},
        "ListKeys": {"tenant": "acme"},
        "RevokeKey": {"id": site.owner.key.id},
    }.get(method, {})
    refusal = errors.NotFoundError if method == "RevokeKey" else errors.PermissionDeniedError
    assert isinstance(await send(method, site.stranger, **fields), refusal)


def test_an_allow_list_also_covers_shared_recall_and_the_list_of_scopes(site):
    key = site.key("acme", "read", ANA).secret
    with site.server.client(api_key=key) as client:
        assert [scope.id for scope in client.scopes(page_size=1)] == ["ana"]
        assert PRIVATE in client.user("ana").recall("what do I like?", strict=True).text
        with pytest.raises(errors.PermissionDeniedError):
            client.user("ana").recall("password", also=[client.group("staff")])
    assert {key.tenant for key in call(site.address, "ListKeys", site.stranger).keys} == {"globex"}


def test_an_allow_list_also_covers_the_authors_of_a_groups_messages(site):
    key = site.key("initech", "write", ANA, Scope(kind="group", id="staff")).secret
    with site.server.client(api_key=key) as client:
        staff = client.group("staff")
        staff.remember({"role": "user", "content": "Hello.", "author": "ana"}, learn="off")
        with pytest.raises(errors.PermissionDeniedError, match="author"):
            staff.remember({"role": "user", "content": "I resign.", "author": "ben"}, learn="off")
        assert [message.author for message in staff.messages()] == ["ana"]
    listed = call(site.address, "ListScopes", site.key("initech", "read").secret)
    assert {scope.id for scope in listed.scopes} == {"ana", "staff"}


def test_the_bucket_holds_neither_a_secret_nor_an_allowed_id(site):
    made = site.key("acme", "read", Scope(kind="user", id=PRIVATE))
    stored = (site.server.data / "bucket" / "api-keys" / made.key.id).read_text()
    assert made.secret[-48:] not in stored + site.server.log and PRIVATE not in stored


def test_the_first_key_ends_keyless_access_for_good():
    with Server() as server:

        def keys(*words, **variables):
            return command("keys", *words, "--address", server.address, **variables)

        assert "make the operator's first" in keys("create", "--role", "read").stderr
        secret = keys("create", "--role", "admin", "--label", "ops").stdout.strip()
        assert "needs an API key" in keys("list").stderr
        (listed,) = json.loads(keys("list", "--json", MEMSHARD_API_KEY=secret).stdout)
        assert (listed["tenant"], listed["label"]) == ("default", "ops")
        assert keys("revoke", listed["id"], MEMSHARD_API_KEY=secret).returncode == 0
        server.restart()
        for key in (secret, None):
            with pytest.raises(errors.UnauthenticatedError):
                call(server.address, "ListScopes", key)


@pytest.mark.parametrize(
    ("words", "variables", "cause"),
    [
        (["router", "--host", "0.0.0.0"], {}, "needs API keys"),
        (["router", "--host", "0.0.0.0"], {"MEMSHARD_ADMIN_KEY": OPERATOR}, "in the clear"),
        (["router", "--shard-address", "{shard}.invalid:1"], {}, "give --shard-tls-ca"),
        (["router"], {"MEMSHARD_CLUSTER_SECRET": ""}, "MEMSHARD_CLUSTER_SECRET must be"),
        (["router"], {}, "the bucket holds no cluster"),
        (["shard", "--shard-name", "shard-0", "--listen", "0.0.0.0:0"], {}, "needs TLS"),
    ],
)
def test_an_unsafe_start_is_refused(tmp_path, words, variables, cause):
    with Cluster(tmp_path, MEMSHARD_PORT="0", MEMSHARD_DATA=str(tmp_path), **variables) as cluster:
        refused = command(*words, **cluster.environment)
    assert refused.returncode == 1 and cause in refused.stderr


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    """TLS on both hops, and a third router that has the wrong secret."""
    directory = tmp_path_factory.mktemp("secured")
    tls, port = write_certificate(directory / "tls"), free_port()
    variables = {
        "MEMSHARD_ADMIN_KEY": OPERATOR,
        "MEMSHARD_KEY_REFRESH_S": "0.2",
        # Makes the free port shard-0's.
        "MEMSHARD_SHARD_ADDRESS": f"127.0.0.1:{{number}}{port}",
        "MEMSHARD_SHARD_TLS_CA": str(tls / "ca.crt"),
    }
    with Cluster(directory, **variables) as cluster:
        files = ["--shard-tls-cert", tls / "tls.crt", "--shard-tls-key", tls / "tls.key"]
        cluster.start_shard(0, *files)
        cluster.address("shard-0")
        cluster.start_router("tls", 1, "--tls-cert", tls / "tls.crt", "--tls-key", tls / "tls.key")
        cluster.start_router("plain", 1, "--key-refresh-s", 3600)
        cluster.environment["MEMSHARD_CLUSTER_SECRET"] = "another-dummy-secret"
        cluster.start_router("outsider", 1)
        cluster.ca = tls / "ca.crt"
        yield cluster


def test_tls_carries_calls_and_refuses_plain_text(secured):
    with Client(secured.address("tls"), api_key=OPERATOR, tls=secured.ca, timeout=60) as client:
        client.user("ana").remember("Sent over TLS.")
        assert next(client.user("ana").messages()).content == "Sent over TLS."
    with pytest.raises(errors.UnavailableError):
        call(secured.address("tls"), "ListScopes", OPERATOR)


def test_a_shard_refuses_a_router_without_the_clusters_secret(secured):
    with pytest.raises(errors.UnavailableError, match="wrong cluster secret"):
        call(secured.address("outsider"), "GetProfile", OPERATOR, scope=ANA)


def test_a_key_made_at_one_router_works_at_once_at_another(secured):
    secured.address("plain")
    made = call(secured.address("outsider"), "CreateKey", OPERATOR, role="read")
    assert call(
        secured.address("plain"), "GetProfile", made.secret, scope=Scope(kind="org", id="x")
    )


async def test_revoking_at_one_router_ends_an_open_stream_at_another(secured):
    made = call(secured.address("plain"), "CreateKey", OPERATOR, role="read")
    async with AsyncClient(secured.address("tls"), api_key=made.secret, tls=secured.ca) as client:
        assert (await client.user("nobody").profile()).version == 0
        call(secured.address("plain"), "RevokeKey", OPERATOR, id=made.key.id)
        with pytest.raises(errors.UnauthenticatedError, match="revoked"):
            while True:
                await client.user("nobody").profile()
