import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memshard.protos import memory_pb2 as pb
from memshard.protos.errors import InvalidArgumentError
from memshard.shard.learn.proposals import ExtractionError
from memshard.shard.learn.questions import is_open, next_gap, question_for
from support.model_extraction import learners_for
from support.scripted_model import says

HOOKS = """
def plan(subject, profile, facts):
    profile.Clear()
    return {"plan": f"pro, for {subject}"}

async def broken(subject, profile, facts):
    raise KeyError(subject)
"""


def facts(*pairs):
    return [pb.Fact(id=f"f{n}", predicate=p, object=o) for n, (p, o) in enumerate(pairs)]


def profile(name="", preferences=None, **attributes):
    return pb.Profile(
        name=name,
        preferences_json=json.dumps(preferences or {}),
        attributes_json=json.dumps(attributes),
    )


def by_template(profile, facts):
    return learners_for(None).narrate_at_once(profile, "ana", facts)


async def narrate(model, profile, facts, **settings):
    learners = learners_for(model, profile_by_model=bool(model), **settings)
    try:
        return await learners.narrate(profile, "ana", facts)
    finally:
        await learners.close()


def test_little_known_gives_few_words_and_nothing_none():
    assert by_template(pb.Profile(), []).text == ""
    known = facts(("likes", "jazz"), ("owns", "a kettle"), ("works_at", "Acme"), ("likes", "tea"))
    narrative = by_template(profile("Ana"), known)
    assert narrative.text == "Ana works at Acme. Likes jazz and tea."
    assert set(narrative.fact_ids) == {"f0", "f2", "f3"}


def test_many_likes_do_not_crowd_out_the_other_aspects():
    likes = [("likes", f"hobby number {n}") for n in range(150)]
    known = facts(*likes, ("has_goal", "run a marathon"), ("skilled_in", "triage"))
    person = profile("Ana", {"tone": "direct"}, onboarding={"role": "nurse"})
    text = by_template(person, known).text
    assert 60 <= len(text.split()) <= 100
    assert all(word in text for word in ("nurse", "direct", "triage", "number 0", "marathon"))


def test_a_fact_takes_the_place_of_what_a_form_once_said():
    person = profile(onboarding={"role": "student", "interests": ["jogging", "chess"]})
    text = by_template(person, facts(("works_as", "nurse"), ("dislikes", "jogging"))).text
    assert text == "Works as nurse. Interests: chess. Dislikes jogging."


def test_a_credential_in_an_attribute_stays_out():
    person = profile(wifi={"password": "lemontree"}, dsn="db://a:FAKE-pw@h.invalid", plan="pro")
    assert by_template(person, []).text == "Plan: pro."


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=20,
)
PREDICATES = st.sampled_from(["name", "likes", "works_as", "has_goal", "prefers", "favorite"])


@settings(derandomize=True, max_examples=60, deadline=None)
@given(JSON, st.lists(st.tuples(PREDICATES, st.text("ab c.", max_size=60)), max_size=40))
def test_no_profile_gives_more_than_100_words(onboarding, pairs):
    assert len(by_template(profile(onboarding=onboarding), facts(*pairs)).text.split()) <= 100


async def test_the_model_gets_the_prompt_file_and_its_text_is_cut_at_a_sentence(model, tmp_path):
    prompt = tmp_path / "prompt.txt"
    prompt.write_text("Write in Czech.")
    model.script(says("<think>hm</think>" + "Ana works hard. " * 50))
    known = facts(("works_at", "Acme"))
    narrative = await narrate(model, profile("Ana"), known, profile_prompt_file=prompt)
    assert narrative.text == " ".join(["Ana works hard."] * 33)
    assert (narrative.fact_ids, narrative.prompt_tokens) == (("f0",), 700)
    (request,) = model.requests
    assert (request.system, request.data) == ("Write in Czech.", {"notes": "Ana works at Acme."})
    assert "response_format" not in request.body


async def test_the_model_is_not_asked_to_describe_a_stranger(model):
    assert (await narrate(model, pb.Profile(), [])).text == ""
    assert model.requests == []


async def test_a_hook_adds_details_and_its_failure_hides_its_message(tmp_path, monkeypatch):
    (tmp_path / "profile_hooks.py").write_text(HOOKS)
    monkeypatch.syspath_prepend(tmp_path)
    known = facts(("owns", "a kettle"))
    narrative = await narrate(None, profile("Ana"), known, profile_hook="profile_hooks:plan")
    assert (narrative.text, narrative.fact_ids) == ("Ana. Plan: pro, for ana.", ("f0",))
    with pytest.raises(ExtractionError, match=r"failed with KeyError$"):
        await narrate(None, profile(), known, profile_hook="profile_hooks:broken")
    with pytest.raises(InvalidArgumentError, match="--profile-hook"):
        learners_for(None, profile_hook="profile_hooks:absent")


def test_questions_skip_what_is_known_and_never_repeat():
    person = profile("Ana", {"tone": "direct"}, onboarding={"job_title": "nurse", "goals": []})
    asked = []
    while gap := next_gap(person, {"likes"}, asked):
        asked.append(gap)
    assert asked == ["goals", "expertise", "location"]
    assert len({question_for(gap) for gap in asked}) == 3
    assert is_open("goals", person, ())
    assert not is_open("goals", person, {"has_goal"})


@pytest.mark.parametrize(
    ("preferences", "learned", "topic", "expected"),
    [
        ({"contact": "phone"}, "email", "", "Contact: phone."),
        ({"contact": "email"}, "email", "", "Contact: email."),
        ({"seat": "aisle"}, "window seats", "", "Seat: aisle."),
        ({"display": {"units": "metric"}}, "imperial units", "", "Display units: metric."),
        ({"ship_by": "courier"}, "post", "ship by", "Ship by: courier."),
        ({"seat": "aisle"}, "email", "", "Seat: aisle. Prefers email."),
        ({"general": "calm"}, "tea", "general", "General: calm. Prefers tea."),
    ],
)
def test_a_set_preference_overrules_only_the_fact_on_its_topic(
    preferences, learned, topic, expected
):
    fact = pb.Fact(id="f", predicate="prefers", object=learned, topic=topic)
    narrative = by_template(profile("", preferences), [fact])
    assert (narrative.text, bool(narrative.fact_ids)) == (expected, "Prefers" in expected)
