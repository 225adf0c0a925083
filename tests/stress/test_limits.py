"""Each row of docs/limits.md, at the limit and one past it, through the SDK and HTTP.

The figures are written out, so that a change of a limit must change this file and the page.
"""

import functools
import json
import sys
import uuid

import psutil
import pytest

from memshard.protos import memory_pb2 as pb
from memshard.protos.errors import InvalidArgumentError
from memshard.testing import Server
from support.http_api import Http

KIB, MIB = 1024, 1024 * 1024
HEADROOM_BYTES = 512 * MIB
AT = "2025-01-01T00:00:00+00:00"


@pytest.fixture(scope="module")
def capped():
    """A server that cannot take much more memory than it starts with."""
    with Server() as server:
        if sys.platform == "linux":
            router = psutil.Process(server.pid)
            for process in (router, *router.children()):
                cap = process.memory_info().data + HEADROOM_BYTES
                process.rlimit(psutil.RLIMIT_DATA, (cap, cap))
        yield server
        assert " stopped (" not in server.log and '"level": "error"' not in server.log


@pytest.fixture(scope="module")
def client(capped):
    with capped.client(timeout=30, recall_timeout=30, long_timeout=30) as connected:
        yield connected


def text(size):
    """Of that many bytes, and fewer characters."""
    return "é" + "x" * (size - 2)


def json_of(size):
    return {"k": "x" * (size - len('{"k":""}'))}


def nested(levels, key="k"):
    return functools.reduce(lambda inner, _: {key: inner}, range(levels - 1), {"k": 1})


def image(size):
    return [{"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * size}}]


def turn(field, value=text):
    def request(n):
        return {"messages": [{"content": "hi", field: value(n)}], "learn": "off"}

    return "remember", request


def fact(field, value=text):
    return "add_fact", lambda n: {"predicate": "likes", "object": "tea", field: value(n)}


def profile(field, value=text):
    return "update_profile", lambda n: {field: value(n)}


def episode(field, value=text):
    return "add_episode", lambda n: {"summary": "Moved house", field: value(n)}


def recall(field, value=int):
    return "recall", lambda n: {"query": "tea", field: value(n)}


def where(value):
    return recall("filter", lambda n: {"where": value(n)})


def imported(kind, fields):
    whole = {
        "fact": {"id": "f", "subject": "a", "predicate": "likes", "object": "tea"}
        | {"state": "CURRENT", "valid_from": AT},
        "episode": {"id": "e", "summary": "Moved house", "kind": "event", "at": AT},
        "profile": {"version": 1},
    }[kind]
    return "import", lambda n: {"records": [{kind: whole | fields(n)}]}


LIMITS = {
    "text of a message": (MIB, *turn("content")),
    **{f"{f} of a message": (512, *turn(f)) for f in ("id", "name", "conversation", "author")},
    "agent of a message": (512, *turn("agent")),
    "predicate": (512, *fact("predicate")),
    "theme": (512, *episode("themes", lambda n: [text(n)])),
    "name of a profile": (512, *profile("name")),
    "label in a filter": (512, *recall("filter", lambda n: {"conversation": text(n)})),
    "imported id": (512, *imported("fact", lambda n: {"id": text(n)})),
    "imported successor": (512, *imported("fact", lambda n: {"superseded_by": text(n)})),
    "imported source": (
        512,
        *imported("episode", lambda n: {"sources": [{"message_id": text(n)}]}),
    ),
    "imported fact ids": (512, *imported("profile", lambda n: {"narrative_fact_ids": [text(n)]})),
    "metadata": (64 * KIB, *turn("metadata", json_of)),
    "properties": (64 * KIB, *fact("properties", json_of)),
    "preferences": (64 * KIB, *profile("preferences", json_of)),
    "attributes": (64 * KIB, *profile("attributes", json_of)),
    "where": (64 * KIB, *where(json_of)),
    "nesting of metadata": (32, *turn("metadata", nested)),
    "nesting of properties": (32, *fact("properties", nested)),
    "nesting of a filter": (32, *where(lambda n: nested(n, "$not"))),
    "conditions": (256, *where(lambda n: {f"k{each}": 1 for each in range(n)})),
    "conditions in $or": (256, *where(lambda n: {"$or": [{f"k{each}": 1} for each in range(n)]})),
    **{field: (2 * KIB, *fact(field)) for field in ("subject", "object", "topic")},
    "quote": (8 * KIB, *imported("episode", lambda n: {"sources": [{"quote": text(n)}]})),
    "sources": (128, *imported("episode", lambda n: {"sources": [{"quote": "q"}] * n})),
    "summary of an episode": (8 * KIB, *episode("summary")),
    "summary of a profile": (8 * KIB, *profile("summary")),
    "rated query": (8 * KIB, "rate_recall", lambda n: {"query": text(n), "item_id": "known"}),
    "themes": (16, *episode("themes", lambda n: [f"t{each}" for each in range(n)])),
    "query": (256 * KIB, *recall("query", text)),
    "limit of a recall": (1000, *recall("limit")),
    "limit of a walk": (1000, "walk_graph", lambda n: {"limit": n}),
    "max_tokens": (200_000, *recall("max_tokens")),
    "also": (16, *recall("also", lambda n: [{"kind": "org", "id": f"o{i}"} for i in range(n)])),
    "hops": (4, "walk_graph", lambda n: {"hops": n}),
}


def by_sdk(client, _server, user, operation, request):
    """Returns the refusal's message, if it is refused."""
    request |= request.pop("filter", {})
    if "also" in request:
        request["also"] = [client.org(scope["id"]) for scope in request["also"]]
    method = {
        "import": user.import_records,
        "walk_graph": user.walk,
        "rate_recall": functools.partial(user.rate, helpful=True),
        "recall": functools.partial(user.recall, strict=True),
    }.get(operation) or getattr(user, operation)
    try:
        method(**request)
    except InvalidArgumentError as error:
        return str(error)
    return None


def by_http(_client, server, user, operation, request):
    scope = {"kind": "user", "id": user.id}
    body = json.dumps({"scope": scope, **request}, separators=(",", ":")).encode()
    reply = Http(server.http_address).post(operation, body)
    if reply.status == 200:
        return None
    assert reply.refusal == (400, "INVALID_ARGUMENT")
    return reply.error["message"]


@pytest.fixture(params=[by_sdk, by_http])
def refusal(request, client, capped):
    return functools.partial(request.param, client, capped)


@pytest.mark.parametrize("row", LIMITS)
def test_a_limit_can_be_reached_and_one_more_is_refused_by_name(row, refusal, client, user):
    limit, operation, request = LIMITS[row]
    user.remember({"id": "known", "content": "tea"}, learn="off")
    before = list(user.export())
    message = refusal(user, operation, request(limit + 1))
    assert message and f"{limit:,}" in message and len(message) < 300
    assert list(user.export()) == before
    assert refusal(user, operation, request(limit)) is None
    assert client.user(uuid.uuid4().hex).import_records(user.export()).skipped == 0


def test_the_id_of_a_scope_has_the_limit_of_any_id(refusal, client):
    assert refusal(client.user(text(512)), "update_profile", {"name": "Ana"}) is None
    assert "512" in refusal(client.user(text(513)), "update_profile", {"name": "Ana"})


def test_the_largest_message_can_be_changed_exported_and_imported(refusal, client, user):
    field = "content" if refusal.func is by_sdk else "parts"
    too_large = {"messages": [{field: image(3 * MIB)}]}
    assert f"{3 * MIB:,}" in refusal(user, "remember", too_large)
    assert refusal(user, "remember", {"messages": [{field: image(3 * MIB - 100)}]}) is None
    [message] = user.messages()
    user.update_message(message.id, metadata=json_of(64 * KIB))
    assert client.user(uuid.uuid4().hex).import_records(user.export()).stored == 1


@pytest.mark.parametrize(
    ("limit", "content", "fitting"), [(1000, "hi", 1000), (4 * MIB, "x " * (MIB // 2 - 50), 4)]
)
def test_a_list_too_long_for_one_call_is_split_by_the_sdk_and_refused_by_http(
    limit, content, fitting, capped, user
):
    def request(count):
        return {"messages": [{"content": content}] * count, "learn": "off"}

    assert f"{limit:,}" in by_http(None, capped, user, "remember", request(fitting + 1))
    assert not list(user.messages())
    assert by_http(None, capped, user, "remember", request(fitting)) is None
    assert user.remember(**request(fitting + 1)).stored == fitting + 1
    assert len(list(user.messages(page_size=1000))) == 2 * fitting + 1
    assert user.recall("x hi", limit=1000, min_score=0).proto.ByteSize() <= 4 * MIB


def test_too_many_records_are_split_by_the_sdk_and_refused_by_http(capped, user):
    records = [{"message": {"id": f"m{n}", "content": "hi"}} for n in range(1001)]
    assert "1,000" in by_http(None, capped, user, "import", {"records": records})
    assert user.import_records(records).stored == 1001
    scope = {"kind": "user", "id": user.id}
    page = Http(capped.http_address).post("export", {"scope": scope, "page_size": 5000}).json
    assert len(page["records"]) == 1000 and page["next_page_token"]


@pytest.mark.parametrize(
    "fields",
    [
        b'"messages": [{"metadata": {"k": ' + b"[" * 10**6 + b"]" * 10**6 + b"}}]",
        b'"messages": [{"metadata": {"k": ' + b"9" * 60_000 + b"}}]",
        b'"messages": [' + b"{}," * 3 * 10**6 + b"{}]",
        b'"messages": [{"parts": [' + b"[]," * 10**6 + b"[]]}]",
        b'"messages": [{"content": "' + b"x" * 11 * MIB + b'"}]',
    ],
    ids=["nesting", "digits", "messages", "parts", "bytes"],
)
def test_a_body_far_past_a_limit_is_refused_within_the_memory_cap(fields, capped, user):
    body = b'{"scope": {"kind": "user", "id": "%s"}, %s}' % (user.id.encode(), fields)
    assert Http(capped.http_address).post("remember", body).refusal == (400, "INVALID_ARGUMENT")
    assert user.remember("still there").stored == 1


def test_a_recall_too_large_for_a_reply_names_the_layer_that_was_cut(user):
    user.remember([{"content": image(MIB)}] * 5, learn="off")
    found = user.recall("", min_score=0)
    assert (len(found.messages), found.degraded) == (3, ["messages"])


def test_a_profile_keeps_its_latest_thousand_versions(user):
    user.import_records(pb.Record(profile=pb.Profile(version=n)) for n in range(1, 1005))
    user.update_profile(name="Ana")
    kept = [profile.version for profile in user.profile_versions(page_size=1000)]
    assert kept == list(range(kept[0], kept[0] - 1000, -1)) and kept[0] >= 1005


def test_fields_that_no_limit_covers_are_not_stored(user):
    unknown = b"\xfa\x06\x80\x80\x40" + b"x" * MIB
    message, episode = pb.Message.FromString(unknown), pb.Episode.FromString(unknown)
    episode.id, episode.summary, episode.kind, episode.at = "e", "Moved house", "event", AT
    user.remember(message, learn="off")
    user.import_records([pb.Record(episode=episode)])
    assert [it.proto.ByteSize() < KIB for it in (*user.messages(), *user.episodes())] == [True] * 2


def test_a_fact_keeps_32_sources_and_endings_and_can_still_be_imported(client, user):
    ids = user.remember([f"tea {n}" for n in range(140)], learn="off").message_ids
    for number, id in enumerate(ids):
        stated = user.add_fact("likes", "tea", message_id=id, at=AT, until=f"{2200 - number}-01-01")
    assert [source.message_id for source in stated.sources] == [ids[0], *ids[-31:]]
    assert len(stated.proto.endings) <= 32 and stated.valid_to.year == 2200 - 139
    assert client.user(uuid.uuid4().hex).import_records(user.export()).skipped == 0


def test_a_scope_keeps_its_latest_eight_finished_jobs(user):
    ids = [user.remember(f"Note {n}.", learn="wait").job_id for n in range(10)]
    assert [job.id for job in user.jobs()] == ids[-8:]
