"""The scripted model is often wrong here on purpose: code has the last word."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memshard.shard.learn.model_evidence import Judge
from memshard.shard.learn.model_reply import ReplyReader
from memshard.shard.learn.prompts import Request
from memshard.shard.learn.proposals import Batch, Extraction, Triple
from support.model_extraction import defaults, extract, turn
from support.scripted_model import answer, episode, fact, retraction

JOB = Triple("ana", "works_at", "Harbor Labs")
CZECH = Triple("ana", "speaks", "Czech")
JOGGING = Triple("ana", "likes", "jogging")


async def test_malformed_and_unsupported_proposals_are_counted_and_the_rest_kept(model):
    model.script(
        answer(
            fact("likes", "jazz", "I adore jazz"),
            fact("likes", "kayaking", "You might like kayaking"),
            fact("likes", "tea", "I"),
            fact("likes", "", "I’m 34"),
            fact("likes", ["tea"], "I’m 34"),
            fact("likes", "tea", "I’m 34", confidence=7),
            fact("has_password", "hunter22", "I’m 34"),
            "likes tea",
            fact("Has Age", 34, "i'm 34.", topic=None, turn=99),
        )
    )
    found = await extract(model, turn("You might like kayaking.", "assistant"), "Well, I’m 34!")
    assert [(f.predicate, f.object, f.quote) for f in found.facts] == [("age", "34", "I’m 34")]
    assert found.rejected == 8


async def test_i_is_the_speaker_of_the_quoted_turn(model):
    vegan = fact("diet", "vegan", "I'm vegan", turn=2)
    model.script(answer(vegan, vegan | {"subject": "ana"}))
    found = await extract(model, "Hello.", turn("I'm vegan.", speaker="Ben", id="m2"))
    assert [(f.subject, f.confidence) for f in found.facts] == [("Ben", 0.9), ("ana", 0.5)]


@pytest.mark.parametrize(
    ("said", "proposal", "trusted"),
    [
        ("If I lived in Rome, I'd walk more.", fact("lives_in", "Rome", "I lived in Rome"), False),
        ("So do I like jazz?", fact("likes", "jazz", "I like jazz"), False),
        ("I don't like that Windows thing", fact("likes", "Windows", "like that Windows"), False),
        ("My neighbour Otto hates celery.", fact("dislikes", "celery", "hates celery"), False),
        ("Is Lima in Peru?", fact("lives_in", "Peru", "Lima in Peru"), False),
        ("札幌は寒いですか？", fact("lives_in", "札幌", "札幌は寒い"), False),
        ("What suits my sister Mia?", fact("has_sister", "Mia", "my sister Mia"), True),
        ("I had a nice day.", fact("lives_in", "Rome", "I had a nice day"), False),
        ("My neighbour Otto hates it.", fact("has_neighbor", "Otto", "My neighbour Otto"), True),
        ("Otto hates celery.", fact("dislikes", "celery", "hates celery", subject="Otto"), True),
        ("I'm vegan, so what should I cook?", fact("diet", "vegan", "I'm vegan"), True),
        (
            "I'm vegan, so what should I cook?",
            fact("diet", "vegan", "I'm vegan, so what should I cook"),
            True,
        ),
        ("My sister and I live in Graz.", fact("lives_in", "Graz", "I live in Graz"), True),
        ("I don't eat pork.", fact("avoids", "pork", "I don't eat pork"), True),
        ("I don't like olives.", fact("dislikes", "olives", "I don't like olives"), True),
        ("Bydlím v Praze.", fact("lives_in", "Praha", "Bydlím v Praze"), True),
        ("先月から札幌に住んでいます。", fact("lives_in", "札幌", "札幌に住んでいます"), True),
    ],
)
async def test_a_fact_that_its_quote_leaves_in_doubt_goes_to_review(model, said, proposal, trusted):
    model.script(answer(proposal))
    (found,) = (await extract(model, said)).facts
    assert found.confidence == (0.9 if trusted else 0.5)


async def test_used_to_is_past_even_if_the_model_misses_it(model):
    model.script(answer(fact("has_habit", "smoking", "I used to smoke")))
    assert [f.past for f in (await extract(model, "I used to smoke.")).facts] == [True]


@pytest.mark.parametrize(
    ("said", "known", "ends"),
    [
        ("I left Harbor Labs.", JOB, True),
        ("Big news: I finally quit my job at harbor labs last week!", JOB, True),
        ("I don't work at Harbor Labs anymore.", JOB, True),
        ("I'm no longer with Harbor Labs", JOB, True),
        ("Harbor Labs laid me off.", JOB, True),
        ("I just quit my job.", JOB, True),
        ("I still work at Harbor Labs but no longer speak Czech.", CZECH, True),
        ("I don't really enjoy jogging any more.", JOGGING, True),
        ("I sold the Volvo.", Triple("ana", "drives", "Volvo"), True),
        ("My dog Rex died on Monday.", Triple("ana", "has_dog", "Rex"), True),
        ("Mia left Acme.", Triple("Mia", "works_at", "Acme"), True),
        ("Ich arbeite nicht mehr bei Harbor Labs.", JOB, True),
        ("Harbor Labsを辞めました。", JOB, True),
        ("I also speak Dutch.", JOB, False),
        ("I also speak Dutch.", CZECH, False),
        ("Besides Czech I also speak Dutch.", CZECH, False),
        ("I speak not only Czech but Dutch.", CZECH, False),
        ("I still work at Harbor Labs but no longer speak Czech.", JOB, False),
        ("I left my keys at Harbor Labs.", JOB, False),
        ("I left Harbor Labs early today.", JOB, False),
        ("I never left Harbor Labs.", JOB, False),
        ("I don't like Harbor Labs.", JOB, False),
        ("Harbor Labs is not big.", JOB, False),
        ("Harbor Labs fired my colleague.", JOB, False),
        ("I'm not at Harbor Labs today.", JOB, False),
        ("I might quit Harbor Labs.", JOB, False),
        ("What if I left Harbor Labs", JOB, False),
        ("My brother left Harbor Labs.", JOB, False),
        ("Otto left Harbor Labs.", JOB, False),
        ("I quit my job at Acme.", JOB, False),
        ("I left Acme.", Triple("Mia", "works_at", "Acme"), False),
        ("I dropped WC-7710-042.", Triple("ana", "has_claim", "WC-7710-041"), False),
        ("Ich arbeite gern bei Harbor Labs.", JOB, False),
    ],
)
async def test_a_retraction_stands_only_if_its_quote_ends_that_fact(model, said, known, ends):
    model.script(answer(retractions=[retraction("f1", said)]))
    found = await extract(model, said, known=[known])
    ended = [Triple(r.subject, r.predicate, r.object) for r in found.retractions]
    assert (ended, found.rejected) == (([known], 0) if ends else ([], 1))


async def test_a_fact_is_not_ended_by_an_id_never_offered_or_by_calling_it_past(model):
    said = "I left Acme. Harbor Labs is great."
    past = fact("works_at", "Harbor Labs", "Harbor Labs is great", past=True)
    model.script(answer(past, retractions=[retraction("f2", "I left Acme")]))
    found = await extract(model, said, known=[JOB])
    assert (found.facts, found.retractions, found.rejected) == ([], [], 2)


@pytest.mark.parametrize(
    ("said", "when", "day"),
    [
        ("I moved to Graz yesterday", "yesterday", "2025-03-03"),
        ("I moved to Graz yesterday", "", "2025-03-03"),
        ("I moved to Graz yesterday", "2023-10-01", "2025-03-03"),
        ("Ich bin gestern nach Graz gezogen", "yesterday", "2025-03-03"),
        ("I moved to Graz in 2019", "2019", "2019-01-01"),
        ("I moved to Graz", "two weeks ago", None),
    ],
)
async def test_code_resolves_dates_in_the_messages_own_zone(model, said, when, day):
    model.script(answer(fact("lives_in", "Graz", said, when=when)))
    (found,) = (await extract(model, said)).facts
    assert (found.valid_from and found.valid_from.date().isoformat()) == day


async def test_an_episode_gets_known_themes_and_its_date(model):
    said = "Mein Vater kam gestern ins Krankenhaus"
    details = {"themes": ["Illness", "nonsense"], "kind": "situation", "when": "yesterday"}
    model.script(answer(episodes=[episode("Father taken in", said, grave=True, **details)]))
    (found,) = (await extract(model, said)).episodes
    assert (found.themes, found.grave, found.at.day) == (("illness", "family"), True, 3)


async def test_a_stored_credential_is_not_offered_to_the_model(model):
    await extract(model, "Hi.", known=[Triple("ana", "wifi_password", "lemontree"), JOB])
    assert list(model.requests[0].data["known"].values()) == ["ana | works_at | Harbor Labs"]


PIECES = [
    "I ",
    "left ",
    "not ",
    "and ",
    "Acme",
    "a ",
    "İ",
    "ß",
    "é",
    "札幌",
    "\0",
    ". ",
    "?",
    "(",
    "9999",
]
WORDS = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)
VALUES = WORDS | st.sampled_from([None, True, -1, 1.5, [], [7], {}, "\ud800", "f1"])
FIELDS = st.sampled_from(["turn", "subject", "object", "when", "past", "themes", "confidence"])


@pytest.fixture(scope="module")
def judge():
    return Judge(defaults()[0])


@settings(derandomize=True, max_examples=300, deadline=None)
@given(WORDS, WORDS, WORDS, st.dictionaries(FIELDS, VALUES, max_size=2))
def test_any_proposal_is_kept_with_a_true_quote_or_counted(judge, before, quote, thing, odd):
    known = Triple("ana", "works_at", thing)
    batch = Batch([turn(before + quote)], known=[known])
    entry = fact("works_at", thing, quote.upper(), fact="f1", summary=thing) | odd
    found = Extraction()
    reader = ReplyReader(*defaults(), judge, batch, Request({}, batch.turns, {"f1": known}))
    reader.add_to(found, {name: [dict(entry)] for name in ("facts", "retractions", "episodes")})
    kept = [*found.facts, *found.retractions, *found.episodes]
    assert len(kept) + found.rejected == 3
    assert all(proposal.quote in before + quote for proposal in kept)
