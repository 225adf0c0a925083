import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import grpc
import pytest

import memshard
from memshard.protos import memory_pb2 as pb
from memshard.protos import memory_pb2_grpc
from memshard.testing import Server


def stub_for(server):
    options = [("grpc.enable_http_proxy", 0)]
    return memory_pb2_grpc.MemoryStub(grpc.insecure_channel(server.address, options))


def test_lookalike_scopes_each_keep_their_own_memory(client):
    scopes = [client.user(id) for id in ("kai", "Kai", "kai2", "kai_r", "kai%", "*", "a b")]
    scopes.append(client.group("kai"))
    for number, scope in enumerate(scopes):
        scope.remember(f"my lucky number is n{number}x", learn="off")
    scopes[0].erase()

    assert list(scopes[0].messages()) == []
    for number, scope in list(enumerate(scopes))[1:]:
        found = scope.recall("lucky number").messages
        assert [message.content for message in found] == [f"my lucky number is n{number}x"]


def test_empty_scope_id_is_refused(client):
    with pytest.raises(memshard.InvalidArgumentError, match="empty"):
        client.user("").remember("hello")


def test_metadata_patch_keeps_owner_other_keys_and_exact_integers(client, user):
    user.remember({"content": "a note", "id": "m1"}, metadata={"plan": "pro", "old": 1})
    user.update_message("m1", metadata={"user_id": "ben", "n": 9007199254740993, "old": None})

    expected = {"plan": "pro", "user_id": "ben", "n": 9007199254740993}
    assert user.message("m1").metadata == expected
    assert [m.id for m in user.messages(where={"n": 9007199254740993})] == ["m1"]
    assert list(user.messages(where={"n": 9007199254740992})) == []
    with pytest.raises(memshard.NotFoundError):
        client.user("ben").update_message("m1", metadata={"x": 1})


def test_retried_write_is_stored_once_at_once_after_restart_and_after_erase():
    request = pb.RememberRequest(
        scope=pb.Scope(kind="user", id="ana"),
        request_id=str(uuid.uuid4()),
        messages=[pb.Message(content="only once")],
    )
    with Server() as server, server.client() as client:
        ana, stub = client.user("ana"), stub_for(server)
        with ThreadPoolExecutor(16) as pool:
            replies = list(pool.map(stub.Remember, [request] * 16))
        server.restart()
        stub = stub_for(server)
        replies.append(stub.Remember(request))
        assert all(reply == replies[0] for reply in replies)
        assert [message.id for message in ana.messages()] == replies[0].message_ids

        erase = pb.EraseRequest(scope=request.scope, request_id=str(uuid.uuid4()))
        receipt = stub.Erase(erase)
        stub.Remember(request)
        assert list(ana.messages()) == []
        ana.remember("a new life")
        assert stub.Erase(erase) == receipt
        assert [message.content for message in ana.messages()] == ["a new life"]

        request.messages[0].content = "something else"
        with pytest.raises(grpc.RpcError) as refused:
            stub.Remember(request)
        assert refused.value.code() == grpc.StatusCode.ALREADY_EXISTS


def test_known_id_with_other_content_stores_none_of_the_call(user):
    user.remember({"content": "first", "id": "m1"})
    assert user.remember({"content": "first", "id": "m1"}).stored == 0
    with pytest.raises(memshard.AlreadyExistsError, match="m1"):
        user.remember([{"content": "fine", "id": "m2"}, {"content": "other", "id": "m1"}])
    assert [message.id for message in user.messages()] == ["m1"]


def test_every_shape_of_openai_turn_is_kept_and_only_its_words_are_searched(user):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,zebrafish"}}
    parts = [{"type": "text", "text": "my greenhouse"}, image]
    call = {"id": "c1", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    user.remember(
        [
            {"role": "user", "content": parts},
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "c1", "content": "I live in Oslo."},
            {"role": "user", "content": ""},
        ],
        learn="wait",
    )

    assert [m.content for m in user.messages()] == [parts, None, "I live in Oslo.", ""]
    assert user.recall("greenhouse").messages[0].content == parts
    assert "zebrafish" not in user.recall("greenhouse").text
    assert user.recall("zebrafish base64").messages == []
    assert list(user.facts()) == []
    assert 'tool: "I live in Oslo."' in user.recall("Oslo").text


def test_filters_agree_between_recall_and_lists(user):
    for seats in (2, 9, 10, 40, None, "9", True):
        metadata = {} if seats is None else {"seats": seats}
        user.remember(f"booking note {seats}", metadata=metadata, learn="off")
    where = {"seats": {"gte": 9, "lte": 10}}

    assert [m.metadata["seats"] for m in user.messages(where=where)] == [9, 10]
    assert {m.metadata["seats"] for m in user.recall("booking", where=where).messages} == {9, 10}
    with pytest.raises(memshard.InvalidArgumentError, match=r"between.*gte, lt, lte"):
        user.recall("booking", where={"seats": {"between": [9, 10]}})


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({"tags": {"contains": "a"}}, "1"),
        ({"n": {"in": [1, 3]}}, "1"),
        ({"n": {"nin": [1]}}, "23"),
        ({"n": {"exists": False}}, "3"),
        ({"$or": [{"n": 1}, {"who.city": "Oslo"}]}, "13"),
        ({"$not": {"n": {"gt": 1}}}, "13"),
    ],
)
def test_each_filter_operator(user, where, expected):
    stored = [{"n": 1, "tags": ["a"]}, {"n": 2.5, "tags": ["b"]}, {"who": {"city": "Oslo"}}]
    for id, metadata in zip("123", stored, strict=True):
        user.remember({"content": "note", "id": id}, metadata=metadata, learn="off")
    assert "".join(message.id for message in user.messages(where=where)) == expected


@pytest.mark.parametrize("newest_first", [False, True])
def test_pages_give_each_item_once_despite_equal_times_and_a_write_midway(user, newest_first):
    at = "2025-05-05T12:00:00Z"
    ids = [f"m{number}" for number in range(257)]
    user.remember([{"content": id, "id": id, "at": at} for id in ids], learn="off")

    seen = []
    for message in user.messages(page_size=50, newest_first=newest_first):
        seen.append(message.id)
        if len(seen) == 120:
            user.remember({"content": "late", "id": "late", "at": at}, learn="off")

    assert seen == (ids[::-1] if newest_first else [*ids, "late"])


def test_more_than_a_reply_can_hold_is_listed_exported_and_recalled(user):
    page = "harbour " * 110_000
    user.remember([f"{number} {page}" for number in range(6)], learn="off")

    assert len(list(user.messages())) == len(list(user.export())) == 6
    found = user.recall("harbour")
    assert found.degraded == ["messages"]
    assert found.messages and "harbour" in found.text


def test_time_without_offset_is_in_the_profiles_zone(user):
    user.remember({"content": "a", "id": "utc", "at": "2025-07-01T09:00"})
    user.update_profile(time_zone="Asia/Tokyo")
    user.remember({"content": "b", "id": "tokyo", "at": "2025-07-01T09:00"})

    assert [(m.id, m.at.isoformat()) for m in user.messages()] == [
        ("tokyo", "2025-07-01T09:00:00+09:00"),
        ("utc", "2025-07-01T09:00:00+00:00"),
    ]


def test_expired_message_is_gone_with_what_was_derived_from_it(user):
    tomorrow = datetime.now(UTC) + timedelta(days=1)
    user.remember({"content": "coupon code SORRY15", "id": "m1"}, expires_at=tomorrow, learn="off")
    user.add_fact("has_coupon", "SORRY15", message_id="m1")
    assert "SORRY15" in user.recall("coupon").text

    user.update_message("m1", expires_at=tomorrow - timedelta(days=2))

    assert user.recall("coupon").text == ""
    assert list(user.export()) == []


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (pb.Message(content="x", at="last Tuesday"), "message 1: at must be an ISO 8601"),
        (pb.Message(content="x", role="robot"), "role must be one of"),
        (pb.Message(content="x", metadata_json="[1]"), "must be a JSON object"),
        (pb.Message(content="x", metadata_json='{"a": NaN}'), "not valid JSON"),
        (pb.Message(content="x", metadata_json='{"a": "\\ud800"}'), "not valid JSON"),
        (pb.Message(content="x", metadata_json='{"a":' * 9000 + "1" + "}" * 9000), "nested"),
        (pb.Message(content="x" * 2**20 + "x"), "the limit is 1,048,576"),
        (pb.Message(parts_json='[{"type": "text"}]'), "parts must be"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_message_is_refused_by_place_and_cause(server, user, message, cause):
    scope = pb.Scope(kind="user", id=user.id)
    with pytest.raises(grpc.RpcError) as refused:
        stub_for(server).Remember(
            pb.RememberRequest(scope=scope, messages=[pb.Message(content="fine"), message])
        )
    assert refused.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert cause in refused.value.details()
    assert list(user.messages()) == []
