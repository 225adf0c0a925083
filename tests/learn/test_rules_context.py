"""What the rule extractor does with earlier turns, stored facts, episodes and hostile sizes."""

import asyncio

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memshard.shard.learn.proposals import Batch
from support.rule_extraction import brief, extract, extractor, turn

WORDS = """I i my My our he She her am is was not never used to like love hate live in at work and
but sister dog's Mia Rex Oslo it the a called name have left meant favorite that 34 İ ß , . ? " '
“ * ``` > ; ( I'm don't cannot allergic two cats every day""".split()  # noqa: SIM905


@pytest.mark.parametrize("role", ["assistant", "system", "tool"])
async def test_only_a_users_turn_yields_anything(role):
    found = await extract(turn("I live in Oslo. I lost my job.", role=role))
    assert (found.facts, found.retractions, found.episodes) == ([], [], [])


async def test_each_speaker_is_the_subject_of_their_own_turn():
    found = await extract("My son Al is shy.", turn("I'm vegan. He loves jazz.", speaker="Ben"))
    assert brief(found) == {"has_son Al", "Ben: diet vegan"}


async def test_greeting_another_speaker_does_not_name_a_pet():
    found = await extract(turn("Hello!", speaker="Benedict"), "Look at my dog, Ben!")
    assert brief(found) == set()


async def test_a_pronoun_reaches_the_turn_before_which_itself_yields_nothing():
    earlier = [turn("My sister Mia lives in Oslo."), turn("Nice!", role="assistant")]
    found = await extract("She is allergic to kiwi.", earlier=earlier)
    assert brief(found) == {"has_sister Mia", "Mia: allergic_to kiwi"}


async def test_an_answer_takes_its_object_from_the_question():
    asked = turn("Do you like jazz?", role="assistant")
    assert brief(await extract(asked, "No, I hate it.")) == {"dislikes jazz"}


async def test_it_does_not_reach_past_another_sentence():
    found = await extract("I love Paris. The metro broke down. I hated it.")
    assert brief(found) == {"likes Paris"}


async def test_a_quote_includes_the_sentence_that_named_the_object():
    said = "I finished Middlemarch. I loved it!"
    (fact,) = (await extract(f"Hello. {said} Bye.")).facts
    assert fact.quote == said


@pytest.mark.parametrize("said", ["My sister is vegan.", "Mia is vegan."])
async def test_a_known_relative_is_found_by_relation_or_by_name(said):
    found = await extract(said, known=[("Ana", "has_sister", "Mia")])
    assert brief(found) == {"Mia: diet vegan"}


@pytest.mark.parametrize(
    ("stored", "said"),
    [
        (("likes", "Akira Kurosawa's films"), "I used to love Kurosawa."),
        (("likes", "hiking in the Alps"), "I don't enjoy hiking anymore."),
        (("likes", "films directed by Ozu"), "I used to love Ozu."),
        (("prefers", "jazz music"), "I've gone off jazz."),
        (("dislikes", "olive"), "I love olives now."),
        (("works_at", "Harbor Labs"), "I left Harbor."),
        (("allergic_to", "peanut"), "I'm not allergic to peanuts."),
    ],
)
async def test_a_retraction_names_the_fact_in_its_stored_words(stored, said):
    assert "-{} {}".format(*stored) in brief(await extract(said, known=[("Ana", *stored)]))


@pytest.mark.parametrize(
    ("stored", "said"),
    [
        (("Ana", "likes", "hot dogs"), "I hate dogs."),
        (("Ana", "likes", "books about sharks"), "I hate sharks."),
        (("Ana", "likes", "the Dune books"), "I hate the Dune films."),
        (("Ana", "likes", "running"), "I hate running in the rain."),
        (("Ana", "likes", "C++"), "I hate C."),
        (("Mia", "likes", "jazz music"), "I hate jazz."),
    ],
)
async def test_a_dislike_ends_no_taste_that_merely_shares_a_word(stored, said):
    found = await extract(said, known=[stored])
    assert ([fact.predicate for fact in found.facts], found.retractions) == (["dislikes"], [])


async def test_a_vague_employer_waits_for_review_beside_a_named_one():
    found = await extract("I work at a startup.", known=[("Ana", "works_at", "Harbor Labs")])
    assert brief(found) == {"?works_at a startup"}


async def test_a_favourite_carries_its_kind_as_topic():
    (fact,) = (await extract("My favorite color is teal.")).facts
    assert (fact.object, fact.topic) == ("teal", "color")


@pytest.mark.parametrize(
    ("said", "day"),
    [
        ("I moved to Oslo on May 3, 2021.", "2021-05-03"),
        ("On 3 May 2021 I moved to Oslo.", "2021-05-03"),
        ("Last week, I moved to Oslo.", "2025-02-25"),
        ("I've been living in Oslo since 2019.", "2019-01-01"),
    ],
)
async def test_a_fact_holds_from_the_date_in_its_clause(said, day):
    (fact,) = (await extract(said)).facts
    assert (fact.valid_from.date().isoformat(), fact.confidence >= 0.7) == (day, True)


@pytest.mark.parametrize(
    ("said", "kind", "theme", "flags"),
    [
        ("I got laid off.", "event", "career", ""),
        ("We got married last summer.", "event", "wedding", ""),
        ("I broke my leg skiing.", "event", "injury", ""),
        ("My grandfather died in 1998.", "event", "grief", ""),
        ("I'm having a conflict with my manager.", "situation", "work", ""),
        ("I haven't been sleeping well.", "situation", "sleep", ""),
        ("Work has been really stressful.", "situation", "stress", ""),
        ("We're expecting our first baby.", "situation", "pregnancy", ""),
        ("I keep waking up at 3am.", "pattern", "sleep", ""),
        ("I always get anxious before presentations.", "pattern", "anxiety", ""),
        ("My mum's been diagnosed with breast cancer.", "situation", "illness", "grave"),
        ("My dad is in the hospital.", "situation", "illness", "grave"),
        ("My father passed away in June.", "situation", "grief", "grave"),
        ("I'm going through a divorce.", "situation", "breakup", "grave"),
        ("My mom is in remission.", "situation", "illness", "resolved"),
        ("The conflict with my manager is resolved.", "situation", "conflict", "resolved"),
        ("I'm not stressed about work anymore.", "situation", "stress", "resolved"),
    ],
)
async def test_what_changes_a_life_or_weighs_on_it_is_an_episode(said, kind, theme, flags):
    (episode,) = (await extract(said)).episodes
    assert (episode.kind, episode.quote) == (kind, said)
    assert theme in episode.themes
    assert "grave" * episode.grave + "resolved" * episode.resolved == flags


@pytest.mark.parametrize(
    "said",
    [
        "I love pizza.",
        "I'm tired.",
        "My phone died.",
        "I lost my keys.",
        "My son is sick with a cold.",
        "My mum recovered from her cold.",
        "I'm struggling with this regex.",
        "I did not get fired.",
        "I almost got fired.",
        "If I get fired I'll travel.",
    ],
)
async def test_small_matters_and_what_did_not_happen_are_no_episode(said):
    assert (await extract(said)).episodes == []


@settings(max_examples=400, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(WORDS) | st.text(max_size=3), max_size=14), st.sampled_from(" \t"))
def test_any_text_is_read_without_error_and_quoted_exactly(words, space):
    text = "I like Low and my sister Mia " + space.join(words)
    found = asyncio.run(extract(text, " ".join(words)))
    for item in (*found.facts, *found.retractions, *found.episodes):
        assert item.quote and item.quote in (text if item.message_id == "m0" else " ".join(words))
    assert all(fact.object.strip() and 0 < fact.confidence <= 1 for fact in found.facts)


@pytest.mark.parametrize("filler", ["I am really ", "my sister's ", "\n", "I like Low. "])
def test_a_long_turn_is_read_to_its_end_and_hands_the_loop_back(filler):
    text = filler * (100_000 // len(filler)) + ". I live in Oslo."
    reading = extractor().extract(Batch([turn(text)]))
    pauses = 0
    with pytest.raises(StopIteration) as done:
        while True:
            reading.send(None)
            pauses += 1
    assert pauses > 0
    assert "lives_in Oslo" in brief(done.value.value)
