"""A real server that learns through a scripted model."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from memshard.protos.errors import FailedPreconditionError
from memshard.testing import Server
from support.cluster import until
from support.scripted_model import answer, episode, fact, fails, retraction, says

SAID = "I live in Porto."
PORTO = answer(fact("lives_in", "Porto", "I live in Porto"))


def objects(memory, **view):
    return sorted(each.object for each in memory.facts(**view))


def extractions(memory):
    return [job for job in memory.jobs() if job.kind == "extract"]


def settled(memory):
    return all(job.state in ("done", "failed") for job in extractions(memory))


def everything(memory):
    return json.dumps(list(memory.export())) + memory.recall("anything", min_score=0).text


def test_one_short_message_is_searchable_at_once_and_learned_with_no_more_traffic(ana, model):
    model.hold()
    model.script(PORTO)
    ana.remember(SAID)
    assert [message.content for message in ana.recall("Porto").messages] == [SAID]
    until(lambda: model.requests)
    model.release()
    assert until(lambda: objects(ana)) == ["Porto"]


def test_a_job_counts_what_it_learned_what_it_rejected_and_its_tokens(ana, model):
    model.script(answer(fact("lives_in", "Porto", SAID), fact("likes", "jazz", "I adore jazz")))
    ana.remember([SAID, {"role": "assistant", "content": "Nice."}, "It is."], learn="wait")
    (job,) = extractions(ana)
    assert (job.state, job.learned, job.rejected, job.prompt_tokens) == ("done", 1, 1, 700)
    assert objects(ana) == ["Porto"]
    assert len(model.requests) == 1


def test_a_cut_off_reply_stores_no_half_fact(ana, model):
    model.script(says(answer(fact("lives_in", "Por", "I live in Por")), "length"), PORTO)
    ana.remember(SAID, learn="wait")
    assert objects(ana, history=True) == ["Porto"]


def test_a_fact_is_stored_once_after_a_429_a_503_and_a_crash(model):
    model.script(fails(429, Retry_After="1"), fails(503), PORTO, PORTO)
    with Server(flags=model.flags) as server, server.client() as client:
        ana = client.user("ana")
        ana.remember(SAID)
        until(lambda: model.requests)
        job = until(lambda: [job for job in extractions(ana) if job.attempts])[0]
        assert job.run_at - job.created_at >= timedelta(seconds=1)
        until(lambda: "503" in extractions(ana)[0].error)
        server.kill()
        server.start()
        until(lambda: settled(ana))
        assert [(f.object, len(f.sources)) for f in ana.facts(history=True)] == [("Porto", 1)]
        assert "Porto" not in server.log


def test_a_refused_key_fails_the_job_which_keeps_its_input_and_can_be_retried(ana, model):
    model.otherwise = fails(401)
    with pytest.raises(FailedPreconditionError, match="401"):
        ana.remember({"role": "user", "content": SAID, "id": "m1"}, learn="wait")
    (job,) = extractions(ana)
    assert (job.state, job.message_ids) == ("failed", ["m1"])
    model.otherwise = PORTO
    ana.retry_job(job.id)
    assert until(lambda: objects(ana)) == ["Porto"]


def test_a_job_that_backs_off_is_not_overtaken_by_the_retraction_of_its_fact(ana, model):
    def read(request):
        if "I work" in request.said:
            return answer(fact("works_at", "Acme", "I work at Acme"))
        known = request.data.get("known")
        return answer(retractions=[retraction("f1", "I left Acme")] if known else [])

    model.script(fails(429, Retry_After="1"))
    model.otherwise = read
    ana.remember("I work at Acme.", conversation="one")
    until(lambda: extractions(ana)[0].attempts)
    ana.remember("I left Acme.", conversation="two", learn="wait")
    until(lambda: settled(ana))
    assert (objects(ana), objects(ana, history=True)) == ([], ["Acme"])


def test_reads_and_writes_go_on_while_twenty_extractions_hang(model_client, model, ana):
    model.hold()
    model.otherwise = PORTO
    users = [model_client.user(f"{ana.id}-{n}") for n in range(20)]
    for user in users:
        user.remember(SAID)
    until(lambda: len(model.requests) == 20)
    for user in users:
        user.add_fact("likes", "tea")
        assert "Porto" in user.recall("Porto", strict=True).text
    model.release()
    until(lambda: all(objects(user) == ["Porto", "tea"] for user in users))


def test_the_model_cannot_end_facts_that_the_words_leave_standing(ana, model):
    ana.add_fact("works_at", "Harbor Labs", at="2024-01-01")
    ana.add_fact("speaks", "Czech", at="2024-01-01")
    quote = "I also speak Dutch"
    model.script(
        answer(
            fact("speaks", "Dutch", quote),
            retractions=[retraction(id, quote) for id in ("f1", "f2", "f77")],
        ),
        lambda r: answer(retractions=[retraction(r.id_of("Harbor Labs"), "I left Harbor Labs")]),
    )
    ana.remember(quote, learn="wait")
    assert objects(ana) == ["Czech", "Dutch", "Harbor Labs"]
    ana.remember("I left Harbor Labs.", learn="wait")
    assert objects(ana) == ["Czech", "Dutch"]
    (ended,) = ana.facts(state="ended")
    assert (ended.object, ended.endings[0].quote) == ("Harbor Labs", "I left Harbor Labs")


def test_an_ended_fact_is_found_among_hundreds(ana, model):
    ana.add_fact("works_at", "Harbor Labs", at="2024-01-01")
    for n in range(200):
        ana.add_fact("likes", f"board game {n}")
    model.script(
        lambda r: answer(retractions=[retraction(r.id_of("Harbor Labs"), "I left Harbor Labs")])
    )
    ana.remember("I left Harbor Labs, so more time for board games.", learn="wait")
    assert objects(ana, predicate="works_at") == []


def test_a_relative_date_counts_from_the_messages_own_day_and_zone(ana, model):
    said = "I passed my driving test yesterday"
    model.script(answer(episodes=[episode("Passed the driving test", said, when="yesterday")]))
    ana.remember(said, at="2025-03-04T00:30+09:00", learn="wait")
    assert [each.at.date().isoformat() for each in ana.episodes()] == ["2025-03-03"]


def test_the_user_gains_nothing_from_a_neighbour_the_assistant_or_another_speaker(ana, model):
    turns = [
        "My neighbour Otto is allergic to celery.",
        {"role": "assistant", "content": "You might like kayaking."},
        {"role": "user", "name": "Ben", "content": "I'm vegan."},
    ]
    allergy = fact("allergic_to", "celery", "Otto is allergic to celery")
    kayaking = fact("likes", "kayaking", "You might like kayaking")
    vegan = fact("diet", "vegan", "I'm vegan")
    model.script(answer(allergy, allergy | {"subject": "Otto"}, kayaking, vegan))
    ana.remember(turns, learn="wait")
    assert {(f.subject, f.object) for f in ana.facts()} == {("Otto", "celery"), ("Ben", "vegan")}


def test_no_credential_system_prompt_or_pasted_context_reaches_the_model(ana, model):
    ana.add_fact("likes", "tea")
    said = "I deploy on Thursdays; the DSN is postgres://app:FAKE-pw-4471@db.invalid/shop"
    model.script(answer(fact("has_habit", "deploying on Thursdays", "I deploy on Thursdays")))
    pasted = ana.recall("tea").text
    ana.remember([{"role": "system", "content": "Be terse."}, f"{pasted}\n{said}"], learn="wait")
    ana.remember("Thanks.", learn="wait")
    sent = json.dumps([request.body for request in model.requests])
    assert "Thursdays" in sent
    assert not any(text in sent for text in ("FAKE-pw", "Be terse", "<memory"))
    assert "FAKE-pw" not in ana.recall("the DSN for deploys").text


def test_review_decisions_reach_the_model_for_that_user_alone(model_client, ana, model):
    model.otherwise = answer(fact("likes", "jazz", "jazz was on", confidence=0.4))
    ana.remember("Some jazz was on.", learn="wait")
    (waiting,) = ana.reviews()
    ana.reject(waiting.id)
    model.otherwise = answer(fact("likes", "jazz", "jazz was on"))
    ana.remember("Again jazz was on.", learn="wait")
    assert (objects(ana), list(ana.reviews())) == ([], [])
    assert model.requests[-1].data["rejected"] == [f"{ana.id} | likes | jazz"]
    model_client.user(f"{ana.id}-other").remember("Hello.", learn="wait")
    assert set(model.requests[-1].data) == {"turns"}


@pytest.mark.parametrize("removal", ["erase", "forget"])
def test_nothing_comes_back_when_a_held_reply_is_released(ana, model, removal):
    model.hold()
    model.script(PORTO, answer(fact("likes", "tea", "I like tea")))
    ana.remember({"role": "user", "content": SAID, "id": "m1"})
    until(lambda: model.requests)
    ana.erase() if removal == "erase" else ana.forget("m1")
    model.release()
    ana.remember("I like tea.", learn="wait")
    assert objects(ana, history=True) == ["tea"]
    assert "Porto" not in everything(ana)


def test_a_models_narrative_never_outlives_its_facts_even_over_a_crash(model):
    def write(request):
        return f"In short: {request.data['notes']}" if "notes" in request.data else PORTO

    model.otherwise = write
    with Server(flags=[*model.flags, "--profile-by-model"]) as server, server.client() as client:
        ana, ben = client.user("ana"), client.user("ben")
        ana.add_fact("lives_in", "Ghent", at=datetime(2024, 1, 1, tzinfo=UTC))
        secret = ana.add_fact("likes", "plumtree93")
        assert ana.compile_profile().narrative == "In short: Likes plumtree93. Lives in Ghent."

        model.hold()
        ana.add_fact("lives_in", "Porto")
        assert "Ghent" not in ana.profile().narrative
        ben.remember(SAID)
        until(lambda: any(SAID in request.said for request in model.requests))
        ana.forget(secret.id)
        ben.erase()
        model.release()
        assert ana.compile_profile().narrative == "In short: Lives in Porto."

        server.kill()
        server.start()
        assert "plumtree93" not in everything(ana)
        assert list(ben.export()) == []


def test_the_tokens_of_replies_that_were_of_no_use_are_counted(ana, model):
    model.otherwise = says("not JSON")
    with pytest.raises(FailedPreconditionError):
        ana.remember(SAID, learn="wait")
    (job,) = extractions(ana)
    assert job.prompt_tokens == 700 * len(model.requests) > 0
