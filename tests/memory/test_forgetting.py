import asyncio
import json
import time

import pytest

import memshard
from memshard.shard.memory.times import stamp
from memshard.testing import Server
from support.engine import DAY_S, Engine


def test_forgotten_message_leaves_no_trace_in_any_answer_also_after_a_restart():
    secret = "my locker word is plumtree93 and I like sailing"
    with Server() as server, server.client() as client:
        ana = client.user("ana")
        ana.remember([f"filler number {n}" for n in range(40)], learn="off")
        ana.remember({"content": secret, "id": "m1"}, learn="off")
        ana.remember({"content": "I like sailing", "id": "m2"}, learn="off")
        ana.add_fact("likes", "plumtree93", message_id="m1", quote="plumtree93")
        ana.add_fact("likes", "sailing", message_id="m1", properties={"word": "plumtree93"})
        ana.add_fact("likes", "sailing", message_id="m2", quote="I like sailing")
        assert "plumtree93" in ana.compile_profile().narrative
        ana.rate("is it plumtree93?", "m1", True)

        receipt = ana.forget("m1")

        assert (receipt.messages, receipt.facts) == (1, 1)
        for _ in range(2):
            found = ana.recall("locker word plumtree93", min_score=0, limit=100)
            assert "plumtree93" not in json.dumps([found.to_dict(), *ana.export()], default=str)
            assert [fact.object for fact in ana.facts()] == ["sailing"]
            assert "sailing" in ana.profile().narrative
            server.restart()
        with pytest.raises(memshard.NotFoundError):
            ana.forget("m1")


def test_forgetting_a_fact_mends_the_chain_around_it(user):
    ghent, porto, oslo = (
        user.add_fact("lives_in", city, at=at)
        for city, at in [("Ghent", "2021-01-01"), ("Porto", "2022-01-01"), ("Oslo", "2023-01-01")]
    )
    user.forget(porto.id)
    assert user.fact(ghent.id).superseded_by == oslo.id
    user.forget(oslo.id)
    assert [(fact.id, fact.state) for fact in user.facts()] == [(ghent.id, "current")]


def test_forgotten_fact_is_not_learned_again_from_a_message_still_in_the_queue(user):
    said = {"content": "I live in Ghent.", "id": "m1"}
    user.remember(said)
    user.forget(user.add_fact("lives_in", "Ghent", message_id="m1").id)
    user.remember([said, "I work at Harbor Labs."], learn="wait")
    assert [fact.object for fact in user.facts()] == ["Harbor Labs"]


def test_erase_counts_all_that_it_removed_and_spares_the_neighbour(client, user):
    other = client.user(user.id + "-neighbour")
    stated = {"subject": user.id, "predicate": "lives_in", "state": "CURRENT", "confidence": 1}
    user.import_records(
        {
            "fact": {
                "id": f"f{n}",
                "object": f"Town {n}",
                "valid_from": f"{800 + n:04}-01-01",
                **stated,
            }
        }
        for n in range(1205)
    )
    for number in range(7):
        other.add_fact("likes", f"thing {number}")

    assert user.erase().facts == 1205
    assert user.erase().facts == 0
    assert list(user.export()) == []
    assert len(list(other.facts())) == 7
    user.remember("I am back.")
    assert len(list(user.messages())) == 1


def test_import_of_an_export_gives_the_same_export_and_a_rerun_adds_nothing(client, user):
    user.update_profile(name="Ana", time_zone="Asia/Tokyo")
    for at, city in [("2025-01-01", "Ghent"), ("2025-08-01", "Ghent"), ("2025-04-01", "Porto")]:
        user.remember(f"I live in {city}. I used to work at Tern Marine.", at=at, learn="wait")
    user.correct_fact(user.add_fact("likes", "tea").id, object="coffee")
    user.add_fact("likes", "opera", confidence=0.4)
    episode = user.add_episode("Caring for her father", kind="situation", grave=True)
    user.rate("family", episode.id, True)
    user.compile_profile()
    records = list(user.export(page_size=3))
    user.erase()

    assert user.import_records(records).stored == len(records)
    assert list(user.export()) == records
    assert user.import_records(records).stored == 0


def say(user, text):
    return user.remember(text, conversation="c", learn="wait").message_ids[0]


def test_name_given_only_in_a_forgotten_message_leaves_the_facts_that_borrowed_it(user):
    naming = say(user, "My sister Mia has a dog called Rex.")
    say(user, "He is allergic to chicken.")
    say(user, "My sister lives in Oslo.")
    say(user, "Mia loves jazz.")
    user.forget(naming)
    assert "Rex" not in json.dumps(list(user.export()))
    assert {fact.object for fact in user.facts(subject="Mia")} == {"Oslo", "jazz"}


def test_correction_that_keeps_a_messages_words_is_forgotten_with_it(user):
    message = say(user, "I love Plumtree. I live in Ghent.")
    user.correct_fact(next(user.facts(predicate="likes")).id, predicate="dislikes")
    user.correct_fact(next(user.facts(predicate="lives_in")).id, object="Bruges")
    user.forget(message)
    assert "Plumtree" not in json.dumps(list(user.export()))
    assert [fact.object for fact in user.facts()] == ["Bruges"]


def test_undone_edit_leaves_nothing_in_old_profile_versions(user):
    message = say(user, "I think I like opera.")
    edit = user.approve(next(user.reviews()).id, predicate="dislikes")
    assert "opera" in user.compile_profile().narrative
    user.undo_review(edit.id)
    user.forget(message)
    assert "opera" not in json.dumps(list(user.export()))


@pytest.mark.parametrize("opening", [["I work at Harbor Labs."], []])
def test_fact_ended_twice_stays_ended_when_one_ending_is_forgotten(user, opening):
    user.remember(opening or "Hello.", learn="wait")
    first = say(user, "I no longer work at Harbor Labs.")
    say(user, "I used to work at Harbor Labs.")
    user.forget(first)
    assert [fact.state for fact in user.facts(history=True)] == ["ended"]


def test_expiring_source_of_an_archived_fact_leaves_on_time(tmp_path):
    async def run():
        async with Engine(tmp_path) as engine:
            await engine.call(
                "Remember", "ana", messages=[{"content": "I love jazz."}], learn="WAIT"
            )
            engine.days_ahead = 100
            await engine.call("ListMessages", "ana")
            assert (await engine.call("ArchiveShard")).facts == 1
            again = {"content": "I love jazz!", "expires_at": stamp(time.time() + 101 * DAY_S)}
            await engine.call("Remember", "ana", messages=[again], learn="WAIT")
            engine.days_ahead = 102
            (fact,) = (await engine.call("ListFacts", "ana")).facts
            assert [source.quote.rstrip(".") for source in fact.sources] == ["I love jazz"]

    asyncio.run(run())
