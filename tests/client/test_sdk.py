"""Every method of the SDK against a real server, once sync and once async."""

import asyncio
import json
import re
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import pytest
from openai.types.chat import ChatCompletionMessage

import memshard
from memshard.protos.operations import MEMORY

MARCH = datetime(2025, 3, 4, 0, 30, tzinfo=timezone(timedelta(hours=9)))


def test_every_rpc_has_a_method():
    source = "".join(path.read_text() for path in Path(memshard.client.__path__[0]).glob("*.py"))
    assert set(MEMORY) - set(re.findall(r'"(\w+)"', source)) == set()


def test_what_is_remembered_is_recalled_with_typed_fields(ana):
    turn = {"role": "user", "content": "My boat is Tern.", "name": "Ana", "at": MARCH, "id": "m1"}
    stored = ana.remember([turn], conversation="c1", metadata={"n": 2**53 + 1}, learn="wait")
    assert (stored.message_ids, stored.stored) == (["m1"], 1)

    found = ana.recall("what is the boat called?", explain=True)
    best = found.messages[0]
    assert "Tern" in found.text
    assert found.degraded == []
    assert (best.id, best.content, best.conversation) == ("m1", "My boat is Tern.", "c1")
    assert (best.at, best.at.utcoffset()) == (MARCH, timedelta(hours=9))
    assert best.metadata == {"n": 2**53 + 1}
    assert best.expires_at is None
    assert 0 < best.score <= 1
    assert found.explanations["m1"]
    assert json.loads(json.dumps(found.to_dict()))["messages"][0]["at"] == MARCH.isoformat()


def test_every_shape_of_openai_message_comes_back_as_sent(ana):
    parts = [{"type": "text", "text": "Look"}, {"type": "image_url", "image_url": {"url": "x"}}]
    call = {"id": "t1", "type": "function", "function": {"name": "weather", "arguments": "{}"}}
    ana.remember("bare")
    ana.remember({"role": "user", "content": parts})
    ana.remember(ChatCompletionMessage(role="assistant", content=None, tool_calls=[call]))
    ana.remember(iter([{"role": "tool", "content": "", "tool_call_id": "t1"}]))

    assert [(it.role, it.content, it.text, it.extra) for it in ana.messages()] == [
        ("user", "bare", "bare", {}),
        ("user", parts, "Look", {}),
        ("assistant", None, "", {"tool_calls": [call]}),
        ("tool", "", "", {"tool_call_id": "t1"}),
    ]


def test_a_messages_own_fields_win_over_the_keywords(ana):
    own = {"content": "b", "conversation": "mine", "metadata": {"plan": "pro"}}
    ana.remember(["a", own], conversation="all", metadata={"plan": "free", "seats": 2})
    assert [(it.conversation, it.metadata) for it in ana.messages()] == [
        ("all", {"plan": "free", "seats": 2}),
        ("mine", {"plan": "pro", "seats": 2}),
    ]


def test_a_list_past_the_count_and_byte_limits_is_stored_whole_and_in_order(ana):
    image = [{"type": "image_url", "image_url": {"url": "data:," + "A" * 2_500_000}}]
    turns = [{"id": f"m{n}", "content": image if n < 2 else f"note {n}"} for n in range(1100)]
    stored = ana.remember(turns, learn="off")
    ids = [turn["id"] for turn in turns]
    assert (stored.message_ids, stored.stored) == (ids, 1100)
    assert [it.id for it in ana.messages(page_size=400)] == ids
    assert ana.remember(turns[2:], learn="off").stored == 0


def test_a_long_list_that_fails_midway_says_how_much_was_stored(ana):
    ana.remember({"id": "taken", "content": "one"})
    turns = [*(["hello"] * 1000), {"id": "taken", "content": "two"}]
    with pytest.raises(memshard.AlreadyExistsError, match="after storing the first 1,000"):
        ana.remember(turns, learn="off")


def test_filters_narrow_lists_and_recall_alike(connect, server, ana):
    bot = connect(server.address, agent="bot").user(ana.id)
    ana.remember({"id": "a", "content": "plan for two", "at": MARCH}, metadata={"seats": 2})
    bot.remember({"id": "b", "content": "plan for nine", "role": "assistant"}, conversation="c")
    ana.update_message("b", metadata={"seats": 9})

    for filters in [
        {"where": {"seats": {"gte": 9}}},
        {"conversation": "c"},
        {"agent": "bot"},
        {"role": "assistant"},
        {"since": MARCH + timedelta(days=1)},
    ]:
        assert [it.id for it in ana.messages(**filters)] == ["b"]
        assert [it.id for it in ana.recall("plan", min_score=0, **filters).messages] == ["b"]
    assert [it.id for it in ana.messages(until="2025-04-01")] == ["a"]
    assert [it.id for it in ana.messages(newest_first=True)] == ["b", "a"]


def test_an_expiry_is_set_by_ttl_kept_by_other_updates_and_removed_by_none(ana):
    ana.remember({"id": "m", "content": "soon gone"}, ttl=timedelta(hours=1))
    left = ana.update_message("m", metadata={"a": 1}).expires_at - datetime.now(UTC)
    assert timedelta(minutes=50) < left <= timedelta(hours=1)
    ana.update_message("m", expires_at=None)
    assert ana.message("m").expires_at is None


def test_a_profile_is_merged_versioned_and_compared(ana):
    assert (ana.profile().version, ana.profile().updated_at) == (0, None)
    first = ana.update_profile(name="Ana", preferences={"tone": "brief", "units": "metric"})
    second = ana.update_profile(preferences={"tone": None}, if_version=first.version)
    assert (second.name, second.preferences) == ("Ana", {"units": "metric"})
    with pytest.raises(memshard.VersionConflictError):
        ana.update_profile(name="Late", if_version=first.version)
    assert list(ana.profile_versions(page_size=1))[-1] == first
    assert "Ana" in ana.compile_profile().narrative


def test_facts_are_superseded_corrected_ended_and_walked(ana):
    ghent = ana.add_fact("lives_in", "Ghent", at="2020-01-01")
    typo = ana.add_fact("lives_in", "Protto", at="2024-01-01")
    porto = ana.correct_fact(typo.id, object="Porto")
    ana.add_fact("located_in", "Portugal", subject="Porto")

    assert [it.object for it in ana.facts(predicate="lives_in")] == ["Porto"]
    assert [it.id for it in ana.facts(as_of=datetime(2022, 1, 1))] == [ghent.id]
    assert {it.object: it.state for it in ana.facts(history=True, subject=ana.id)} == {
        "Ghent": "superseded",
        "Protto": "corrected",
        "Porto": "current",
    }
    assert [it.object for it in ana.walk(hops=2)] == ["Porto", "Portugal"]
    assert ana.walk(limit=1).truncated

    pinned = ana.update_fact(porto.id, pinned=True, properties={"floor": 3})
    assert (pinned.pinned, pinned.properties, pinned.valid_to) == (True, {"floor": 3}, None)
    assert ana.end_fact(porto.id, at=MARCH).valid_to == MARCH
    assert ana.fact(porto.id).state == "ended"


def test_the_review_queue_is_worked_from_a_scope_and_from_the_tenant(sdk, ana, fresh_id):
    ben = sdk.user(fresh_id())
    tea, jazz = (ana.add_fact("likes", it, confidence=0.4) for it in ("tea", "jazz"))
    chess = ben.add_fact("likes", "chess", confidence=0.4)

    ours = [it for it in sdk.reviews(page_size=1) if it.scope.id in (ana.id, ben.id)]
    assert sorted((it.scope.id, it.fact.id) for it in ours) == sorted(
        [(ana.id, tea.id), (ana.id, jazz.id), (ben.id, chess.id)]
    )
    assert ana.approve(tea.id, object="green tea").state == "current"
    assert ana.reject(jazz.id).state == "rejected"
    assert list(ana.reviews()) == []
    ana.undo_review(jazz.id)
    assert [it.id for it in ana.reviews()] == [jazz.id]
    assert [it.object for it in ana.facts()] == ["green tea"]


def test_the_last_recommendation_is_the_latest_by_its_own_time(ana):
    assert ana.last_recommendation() is None
    ana.add_recommendation("Trail shoes", reasoning="runs on hills", at="2025-06-01")
    ana.add_recommendation("Rain jacket", outcome="bought", at="2025-01-01")
    last = ana.last_recommendation()
    assert (last.object, last.properties) == ("Trail shoes", {"reasoning": "runs on hills"})


def test_a_document_hangs_from_its_conversation(ana):
    ana.add_document("Lease", conversation="c7", url="https://files.invalid/lease", page=4)
    [fact] = ana.walk("conversation c7")
    assert (fact.predicate, fact.object) == ("referred_to", "Lease")
    assert fact.properties == {"url": "https://files.invalid/lease", "page": 4}


def test_an_episode_is_resolved_and_reopened(ana):
    feud = ana.add_episode("Feud with a manager", kind="situation", themes="work", at="2025-01-01")
    assert (feud.themes, feud.resolved_at, feud.resolved_by) == (["work"], None, None)
    assert ana.resolve_episode(feud.id, at=MARCH).resolved_at == MARCH
    ana.update_episode(feud.id, resolved=False, pinned=True)
    assert [(it.resolved_at, it.pinned) for it in ana.episodes()] == [(None, True)]


def test_jobs_and_ratings_are_listed(ana):
    stored = ana.remember("I moved to Porto.", learn="wait")
    assert {job.id: job.state for job in ana.jobs()}[stored.job_id] == "done"
    with pytest.raises(memshard.NotFoundError):
        ana.retry_job("no-such-job")
    ana.rate("where?", stored.message_ids[0], False)
    assert [(it.query, it.helpful) for it in ana.ratings()] == [("where?", False)]


def test_one_recall_adds_an_organizations_memory(sdk, ana, fresh_id):
    acme = sdk.org(fresh_id())
    acme.remember("Refunds take nine days.")
    found = ana.recall("how long do refunds take?", also=[acme])
    assert "nine days" in found.text
    assert [it.content for it in found.shared[0].messages] == ["Refunds take nine days."]
    assert ("org", acme.id) in {(it.kind, it.id) for it in sdk.scopes(page_size=3)}


def test_an_export_imported_after_an_erase_gives_the_same_export(ana):
    ana.remember(["one", "two"], metadata={"n": 2**60}, learn="off")
    ana.add_episode("Ran a marathon")
    records = list(ana.export(page_size=2))
    assert ana.erase().messages == 2
    assert ana.import_records(json.loads(json.dumps(records))).stored == len(records) == 3
    assert ana.import_records(records).skipped == 3
    assert list(ana.export()) == records


def test_a_forgotten_message_is_not_found(ana):
    ana.remember({"id": "m", "content": "a secret"})
    assert ana.forget("m").messages == 1
    with pytest.raises(memshard.NotFoundError):
        ana.message("m")


def test_a_callers_own_error_is_raised_by_a_recall_that_is_not_strict(sdk, ana):
    with pytest.raises(memshard.InvalidArgumentError, match="gte"):
        ana.recall("x", where={"seats": {"near": 9}})
    with pytest.raises(memshard.InvalidArgumentError, match="empty"):
        sdk.user("").recall("x")


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda it: it.remember(["fine", "half \ud83d"]), r"messages\[1\]: content .* surrogate"),
        (lambda it: it.remember("x", metadata={"a": "\udc00"}), "metadata .* surrogate"),
        (lambda it: it.remember("x", metadata={"a": {1}}), "metadata cannot be written as JSON"),
        (lambda it: it.remember("x", metadata=[1]), "metadata must be a dict"),
        (lambda it: it.remember(None), "not NoneType"),
        (lambda it: it.remember({"text": "lost"}), 'needs "content"'),
        (lambda it: it.remember({"content": {"a": 1}}), "content cannot be of type dict"),
        (lambda it: it.remember(["x"] * 1001 + ["x" * 2**21]), "content is 2,097,152 bytes"),
        (lambda it: it.remember("x", at=1.5), "at must be a datetime"),
        (lambda it: it.remember("x", learn=True), "learn must be"),
        (lambda it: it.remember("x", ttl=-1), "ttl must be"),
        (lambda it: it.remember("x", timeout=0), "timeout must be"),
        (lambda it: it.recall("x", limit=-1), "limit cannot be -1"),
        (lambda it: it.recall("x", wher={}), "unknown argument 'wher'"),
        (lambda it: it.recall("x", also=["acme"]), "also takes scopes"),
        (lambda it: it.recall("x" * 2**23), "request's size"),
        (lambda it: list(it.facts(as_of=MARCH, history=True)), "only one of"),
        (lambda it: it.import_records([{"massage": {}}]), "not an exported record"),
    ],
)
def test_a_bad_argument_is_named_and_nothing_is_stored(ana, call, cause):
    with pytest.raises(memshard.InvalidArgumentError, match=cause):
        call(ana)
    assert list(ana.messages()) == []


async def test_concurrent_calls_get_their_own_answers_and_a_listing_can_be_awaited(server, user):
    async with server.async_client(timeout=60) as client:
        ana = client.user(user.id)
        await asyncio.gather(
            *(ana.remember({"id": str(n), "content": f"n{n}"}, learn="off") for n in range(200))
        )
        answers = await asyncio.gather(*(ana.message(str(n)) for n in range(200)))
        assert [it.content for it in answers] == [f"n{n}" for n in range(200)]
        assert await ana.messages(page_size=70) == [it async for it in ana.messages()]


def test_an_async_client_outlives_an_event_loop(server, user):
    client = server.async_client(timeout=60)
    asyncio.run(client.user(user.id).remember("first loop"))

    async def read():
        async with client:
            return await client.user(user.id).messages()

    assert [it.content for it in asyncio.run(read())] == ["first loop"]
