"""What a message gains from who said it, when, and next to what."""

from datetime import date, timedelta

import pytest

from memshard.shard.recall.periods import day_number, named_period
from support.indexes import AT, build, search

ASSISTANT = {"role": "assistant"}


def test_answer_is_found_through_its_question_across_interleaved_conversations(lexicon):
    index = build(
        lexicon,
        [
            ("What is your boat called?", {**ASSISTANT, "conversation": "a"}),
            ("Juniper.", {"conversation": "b"}),
            ("Tern.", {"conversation": "a"}),
        ],
    )
    assert sorted(search(lexicon, index, "name of the boat")[0]) == [0, 2]
    index.remove(0)
    assert search(lexicon, index, "name of the boat")[0] == []


def test_named_speaker_comes_first(lexicon):
    said = [
        ("I collect stamps.", {"speaker": name, "conversation": name})
        for name in ("Inês Mota", "Otto")
    ]
    index = build(lexicon, said)
    assert search(lexicon, index, "What does Ines collect?")[0] == [0, 1]
    assert search(lexicon, index, "What is in Otto's collection?")[0] == [1, 0]


def test_word_that_is_also_a_speakers_name_still_matches(lexicon):
    index = build(lexicon, [(text, {"speaker": "Bill"}) for text in ("The bill came.", "Hello.")])
    assert search(lexicon, index, "bill")[0] == [0]


def test_user_outranks_the_assistant_unless_the_query_addresses_it(lexicon):
    index = build(
        lexicon,
        [
            ("Lentil soup with cumin and fresh bread", {"conversation": "a"}),
            ("Lentil soup", {**ASSISTANT, "conversation": "b"}),
        ],
    )
    assert search(lexicon, index, "lentil soup")[0] == [0, 1]
    assert search(lexicon, index, "your lentil soup")[0] == [1, 0]


@pytest.mark.parametrize(
    ("query", "position"),
    [("where did I hike on 9 May?", 0), ("my hike two weeks ago", 1), ("what about yesterday?", 2)],
)
def test_named_date_picks_the_message_of_that_time(lexicon, query, position):
    said = [
        ("I hiked up the hill.", {"at": AT - timedelta(days), "conversation": str(days)})
        for days in (40, 14, 1, 90)
    ]
    assert search(lexicon, build(lexicon, said), query)[0][0] == position


def test_date_with_no_messages_near_it_is_matched_as_words(lexicon):
    index = build(lexicon, ["The dentist is on 3 March.", "The dentist is on 9 October."])
    assert search(lexicon, index, "what is on 3 March?")[0][0] == 0


@pytest.mark.parametrize(
    ("query", "first", "last"),
    [
        ("on 8 May, 2023", "2023-05-08", "2023-05-08"),
        ("May 8th 2023", "2023-05-08", "2023-05-08"),
        ("the 3rd of December", "2024-12-03", "2024-12-03"),
        ("2024-02-29", "2024-02-29", "2024-02-29"),
        ("in December 2022", "2022-12-01", "2022-12-31"),
        ("in March", "2025-03-01", "2025-03-31"),
        ("during 2021", "2021-01-01", "2021-12-31"),
        ("yesterday", "2025-06-17", "2025-06-17"),
        ("what did I do today", "2025-06-18", "2025-06-18"),
        ("last Wednesday", "2025-06-11", "2025-06-11"),
        ("a couple of days ago", "2025-06-16", "2025-06-16"),
        ("3 weeks ago", "2025-05-25", "2025-05-31"),
        ("the past two weeks", "2025-06-04", "2025-06-18"),
    ],
)
def test_period_is_read_from_the_query(lexicon, query, first, last):
    expected = tuple(day_number(date.fromisoformat(day)) for day in (first, last))
    assert named_period(lexicon.query(query).words, AT.timestamp()) == expected


@pytest.mark.parametrize(
    "query",
    ["may I ask", "order 2019", "my last name", "long ago", "what to cook today", "ask Jan"],
)
def test_words_that_only_look_like_dates_name_no_period(lexicon, query):
    assert named_period(lexicon.query(query).words, AT.timestamp()) is None


@pytest.mark.parametrize("now", [-62135596800.0, 253402300799.0])
def test_query_asked_at_either_end_of_the_calendar_is_no_error(lexicon, now):
    index = build(lexicon, ["I hiked."])
    for query in ("hike in December", "hike on 5 June", "hike last Friday"):
        assert index.search(lexicon.query(query), 1, now=now)[0] == [0]
