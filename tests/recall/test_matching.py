"""What both kinds of index promise."""

import numpy as np
import pytest

from memshard.shard.recall.message_index import MessageIndex
from memshard.shard.recall.text_index import TextIndex
from support.indexes import add, build, explain, search

NOTES = [
    "We adopted a puppy last week.",
    "I moved to Porto.",
    "The invoice for the roof is overdue.",
    "I'm learning the cello.",
    "My laptop keeps crashing.",
    "I bought two kayaks.",
]


@pytest.fixture(params=[MessageIndex, TextIndex])
def kind(request):
    return request.param


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("我每周六去图书馆学书法", "书法"),
        ("週末は陶芸教室に通っています", "陶芸"),
        ("주말마다 등산을 합니다", "등산"),
        ("ฉันชอบกินมะม่วงมาก", "มะม่วง"),
        ("मैं दिल्ली में रहता हूँ", "दिल्ली"),
        ("Я живу в МОСКВЕ", "москве"),
        ("A weekend in Zürich", "zurich"),
        ("A weekend in Lodz", "Łódź"),
        ("Ticket ＡＢ１２ is open", "ab12"),
        ("It printed <|endoftext|> twice", "<|endoftext|>"),
        (r"Saved as D:\notes\q3.txt today", r"D:\notes\q3.txt"),
        ('Search for "C++" AND (NOT -x*', '"C++" AND (NOT -x*'),
        ("Finished at last🎉🎉", "🎉"),
        ("See you :-)", ":-)"),
        ("To be or not to be", "to be or not"),
        ("Otto's boat sank", "otto"),
        ("The children swam", "which child swims?"),
        ("half a pair \ud83d here", "pair \ud83d"),
    ],
)
def test_text_in_any_script_or_syntax_finds_itself_first(lexicon, kind, text, query):
    index = build(lexicon, [*NOTES, text, "我喜欢看书和法国电影", "Plain C is my choice"], kind)
    assert search(lexicon, index, query)[0][0] == len(NOTES)


def test_exact_spelling_of_a_code_beats_its_parts(lexicon, kind):
    index = build(lexicon, ["claim WC-7710-041", "claim WC-041-7710", "claim WC-7710-042"], kind)
    assert search(lexicon, index, "WC-7710-041?")[0][0] == 0


@pytest.mark.parametrize("replies", [False, True])
def test_each_id_finds_its_own_note_among_near_identical_ones(lexicon, kind, replies):
    index, positions = kind(lexicon), {}
    for number in range(4400, 4550):
        positions[number] = add(index, f"The order shipped with tracking code ZX{number}.")
        if replies:
            add(index, "Shall I note that the order shipped?", role="assistant")
    for number, position in positions.items():
        assert search(lexicon, index, f"which order shipped with ZX{number}?")[0][0] == position


def test_end_of_a_very_long_text_is_searchable(lexicon, kind):
    filler = " ".join(f"Paragraph {n} covers the weather." for n in range(5000))
    index = build(lexicon, [*NOTES, f"{filler} my boat is called Tern"], kind)
    for query in ("what is my boat called?", "Tern"):
        assert len(NOTES) in search(lexicon, index, query)[0][:2]


@pytest.mark.parametrize(
    ("query", "position"),
    [("do I have any pets?", 0), ("where does she live?", 1), ("computer trouble", 4)],
)
def test_match_needs_no_shared_word_even_in_a_scope_of_one(lexicon, kind, query, position):
    assert search(lexicon, build(lexicon, NOTES, kind), query)[0][0] == position
    assert search(lexicon, build(lexicon, [NOTES[position]], kind), query)[0] == [0]


@pytest.mark.parametrize("query", ["medieval heraldry", "how do volcanoes form?", "", " \n", "?"])
def test_query_about_nothing_stored_returns_nothing_unless_the_floor_is_off(lexicon, kind, query):
    index = build(lexicon, NOTES, kind)
    assert search(lexicon, index, query) == ([], [])
    assert len(search(lexicon, index, query, min_score=0)[0]) == len(NOTES)


def test_unrelated_notes_do_not_ride_along_with_a_match(lexicon, kind):
    assert search(lexicon, build(lexicon, NOTES, kind), "is the roof invoice paid?")[0] == [2]


def test_min_score_is_a_bound_on_the_scores_returned(lexicon, kind):
    index = build(lexicon, NOTES, kind)
    positions, scores = search(lexicon, index, "overdue roof invoice", min_score=0)
    assert scores == sorted(scores, reverse=True)
    assert 1 > scores[0] > 0.5 > scores[1] >= scores[-1] >= 0
    assert search(lexicon, index, "overdue roof invoice", min_score=0.5)[0] == positions[:1]


def test_mask_applies_before_the_limit(lexicon, kind):
    weaker = [f"Someone spilled tea over desk {n} in the corner office" for n in range(4)]
    index = build(lexicon, ["I like green tea"] * 500 + weaker, kind)
    found, _ = search(lexicon, index, "green tea", 4, allowed=np.arange(504) >= 500)
    assert sorted(found) == [500, 501, 502, 503]


def test_newest_of_equal_matches_comes_first(lexicon, kind):
    assert search(lexicon, build(lexicon, ["green tea"] * 90, kind), "tea", 3)[0] == [89, 88, 87]


def test_empty_index_empty_text_and_zero_limit_are_no_errors(lexicon, kind):
    assert search(lexicon, kind(lexicon), "tea", min_score=0) == ([], [])
    index = build(lexicon, ["", "tea"], kind)
    assert search(lexicon, index, "tea")[0] == [1]
    assert search(lexicon, index, "tea", 0) == ([], [])


def test_question_at_the_end_of_a_huge_query_is_read(lexicon, kind):
    query = "lorem ipsum dolor " * 14_000 + "who plays the cello?"
    assert search(lexicon, build(lexicon, NOTES, kind), query)[0][0] == 3


def test_every_word_of_a_long_query_counts(lexicon, kind):
    words = [f"zq{letter}x" for letter in "abcdefghijkl"]
    index = build(lexicon, [*words, *NOTES], kind)
    parts = explain(lexicon, index, " ".join(words), range(len(words)))
    assert parts[0]["keywords"] > 0
    assert min(part["keywords"] for part in parts) > 0.8 * parts[0]["keywords"]


def test_pack_of_another_layout_is_refused(lexicon, kind):
    packed = build(lexicon, NOTES, kind).pack()
    assert kind.unpack(lexicon, packed.replace(b"layout-", b"layout-0", 1)) is None


def test_small_index_is_small_in_memory_and_packed(lexicon, kind):
    assert build(lexicon, NOTES[:3], kind).nbytes < 8000
    assert len(build(lexicon, NOTES * 50, kind).pack()) < 300 * 300


def test_removing_a_position_that_was_never_added_is_an_error(lexicon, kind):
    with pytest.raises(IndexError, match="position 6"):
        build(lexicon, NOTES, kind).remove(6)
