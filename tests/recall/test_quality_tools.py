"""The readers, the quality run and the fit, on invented data in the published formats."""

import gzip
import json

import numpy as np
import pytest
from scipy.optimize import approx_fprime

from memshard.loadtest import datasets, fit, quality


def _turn(number, speaker, text, **others):
    return {"dia_id": f"D1:{number}", "speaker": speaker, "text": text, **others}


LOCOMO = {
    "sample_id": "one",
    "conversation": {
        "session_1_date_time": "1:56 pm on 8 May, 2023",
        "session_1": [
            _turn(1, "Ines", "I keep bees.", blip_caption="a hive"),
            _turn(2, "Otto", "Nice."),
            _turn(3, "Ines", "I am off."),
            _turn(4, "Otto", "So am I."),
        ],
        "session_2_date_time": "2:00 pm on 9 May, 2023",
    },
    "qa": [
        {"question": "Who keeps bees?", "category": 1, "evidence": ["D1:1; D1:4", "D9:9"]},
        {"question": "Unanswerable?", "category": 5, "evidence": ["D1:1"]},
        {"question": "No evidence?", "category": 2, "evidence": []},
    ],
}
LONG_TURN = "The weather was mild. " * 900 + "My boat is called Tern."
LONGMEMEVAL = {
    "question_id": "q",
    "question_type": "single",
    "question": "What is my boat called?",
    "question_date": "2023/05/30 (Tue) 11:49",
    "answer_session_ids": ["answer_1"],
    "haystack_session_ids": ["other", "answer_1"],
    "haystack_dates": ["2023/05/20 (Sat) 01:38", "2023/05/21 (Sun) 01:38"],
    "haystack_sessions": [
        [{"role": "assistant", "content": "Hello."}],
        [{"role": "user", "content": LONG_TURN, "has_answer": True}],
    ],
}


@pytest.fixture
def scopes(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps([LOCOMO]))
    entries = [LONGMEMEVAL, LONGMEMEVAL | {"question_id": "q_abs"}]
    (tmp_path / "b.json.gz").write_bytes(gzip.compress(json.dumps(entries).encode()))
    return datasets.locomo(tmp_path / "a.json"), datasets.longmemeval(tmp_path / "b.json.gz")


def test_readers_keep_answerable_questions_and_leak_no_label(scopes):
    (talk,), (haystack,) = scopes
    assert [question.evidence for question in talk.questions] == [{"D1:1", "D1:4"}]
    assert talk.messages[0]["content"] == "I keep bees. [image: a hive]"
    assert haystack.questions[0].evidence_conversations == {"c1"}
    assert "answer" not in repr(haystack.conversations)


async def test_quality_run_counts_what_is_found_and_what_text_shows(scopes, server):
    rows = {row.what: row.measured for row in (await quality.run(*scopes, server.address)).rows}
    assert rows["LoCoMo, evidence recall@10"] == 0.5
    assert rows["LoCoMo, evidence whole in 1,000 tokens of text, limit 10"] == 0.5
    assert rows["LongMemEval, all evidence conversations in the top five"] == 1
    assert rows["LongMemEval, evidence whole in 2,000 tokens of text, limit 10"] == 0
    assert rows["LongMemEval, evidence whole or excerpted in 2,000 tokens of text, limit 10"] == 1


def test_fitting_follows_the_true_gradient_of_its_loss(lexicon, scopes):
    batch = [example for part in scopes for example in fit.examples(lexicon, part)]
    loss = fit.Loss(batch, [0.5, 0.5])
    point = np.random.default_rng(0).normal(0, 0.3, len(fit.fit(batch[:1], batch[1:])) + 1)
    expected = approx_fprime(point, lambda moved: loss(moved)[0], 1e-3)
    assert loss(point)[1] == pytest.approx(expected, abs=2e-3)
    assert np.abs(expected).max() > 0.05
