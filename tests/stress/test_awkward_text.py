"""Work is bounded whatever the text. `python -m memshard.loadtest.growth` measures how much."""

import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memshard.loadtest import growth
from memshard.protos import limits
from memshard.protos import memory_pb2 as pb
from memshard.shard.learn.settings import LearnSettings
from memshard.shard.memory.normal_forms import normalize
from support.engine import Engine
from support.scripted_model import ScriptedModel


@pytest.mark.parametrize("kind", growth.TEXTS)
def test_awkward_text_is_stored_learned_from_and_searched(kind, user):
    text = growth.awkward(kind, 8 * limits.KIB) + " kayak"
    user.remember(text, learn="wait")
    assert "kayak" in user.recall("kayak", max_tokens=300, strict=True).text
    assert user.recall(text, min_score=0, strict=True).messages[0].content == text


@pytest.mark.parametrize("marks", ["\u0301\u0316", "\u20d0\uff9e", "\u0f73"])
def test_a_whole_message_of_combining_marks_does_not_stall_the_shard(marks, user):
    # Sorted as one run, these take minutes, and the call would pass its deadline.
    stored = user.remember("kayak e" + marks * 170_000, learn="wait")
    assert user.recall("kayak", strict=True).messages[0].id == stored.message_ids[0]
    assert user.forget(stored.message_ids[0]).messages == 1


@settings(derandomize=True, max_examples=50, deadline=None, database=None)
@given(st.lists(st.text("e\u0301\u0316한\u1112\u1161\uff76\uff9eﬁ🙂", max_size=8), min_size=20))
def test_text_with_short_runs_of_marks_has_its_standard_normal_form(words):
    text = " ".join(words)
    for form in ("NFC", "NFKD"):
        assert normalize(form, text) == unicodedata.normalize(form, text)


def test_one_turn_teaches_a_bounded_number_of_facts_and_episodes(user):
    user.remember(growth.awkward("moves", 24 * limits.KIB), learn="wait")
    [job] = [job for job in user.jobs() if job.kind == "extract"]
    assert job.learned <= 1000 and job.rejected > 1000
    assert 0 < len(list(user.episodes())) <= 100 < len(list(user.facts(history=True)))


def test_long_turns_are_shared_out_over_several_jobs(user):
    user.remember(["tea " * 5000] * 6, learn="wait")
    assert [len(job.message_ids) for job in user.jobs() if job.kind == "extract"] == [2, 2, 2]


async def test_the_end_of_a_long_earlier_turn_is_context_and_holds_no_credential(tmp_path):
    key = "-----BEGIN PRIVATE KEY-----\n" + "FAKE" * 1500 + "\n-----END PRIVATE KEY-----"
    earlier = [pb.Message(content="tea " * 20_000 + end) for end in (key, "Which city?")]
    with ScriptedModel() as model:
        async with Engine(tmp_path, learn=LearnSettings(model_url=model.url, model_name="m")) as it:
            await it.call("Remember", "ana", messages=earlier, learn="OFF")
            await it.call("Remember", "ana", messages=[pb.Message(content="Porto.")], learn="WAIT")
    context = str(model.requests[0].data["earlier"])
    assert "Which city?" in context and "FAKE" not in context
