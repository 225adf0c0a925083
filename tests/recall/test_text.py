"""Words, token counts and passages."""

import random
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memshard.protos.limits import MIB
from memshard.shard.recall.lexicon import Lexicon
from memshard.shard.recall.passages import best_passage

texts = st.text() | st.text("ab é书İß.\n?'-", max_size=400)
quick = settings(max_examples=150, derandomize=True, deadline=None, database=None)


def test_query_has_folded_words_in_order_and_stems_without_stop_words(lexicon):
    query = lexicon.query("Where are Zoë’s DOGS running?")
    assert query.words == ["where", "are", "zoe", "dogs", "running"]
    assert query.terms == ["zoe", "dog", "run"]


def test_threads_that_share_a_lexicon_get_the_same_stems(lexicon):
    shared = Lexicon.load()
    queries = [f"{a}{b}{c}ations walking" for a in "bcdfg" for b in "aeiou" for c in "lmnrst"] * 4
    with ThreadPoolExecutor(4) as threads:
        terms = [query.terms for query in threads.map(shared.query, queries)]
    assert terms == [lexicon.query(query).terms for query in queries]


@pytest.mark.parametrize(
    ("text", "least"),
    [
        ("one two three", 3),
        ("週末は陶芸教室", 7),
        ("🎉🎉", 4),
        ("9007199254", 10),
        ("x" * 9000, 2250),
    ],
)
def test_token_count_is_not_low_in_any_script(lexicon, text, least):
    assert least <= lexicon.count_tokens(text) <= 5 * least


@quick
@given(texts, texts)
def test_joined_lines_count_no_more_than_their_sum(lexicon, first, second):
    count = lexicon.count_tokens
    assert count(f"{first}\n{second}") <= count(first) + count(second) + 1


@quick
@given(texts, texts, st.integers(-1, 40))
def test_passage_is_part_of_the_text_and_fits(lexicon, text, query, budget):
    passage = best_passage(lexicon, text, lexicon.query(query), budget)
    assert passage in text
    assert lexicon.count_tokens(passage) <= max(budget, 0)


@pytest.mark.parametrize(
    ("filler", "needle", "query"),
    [
        ("The weather was mild. ", "my boat is called Tern", "what is my boat called?"),
        ("A boat went by. ", "my boat is called Tern", "what is my boat called?"),
        ("The weather was mild. ", "She studies in Zürich now", "zurich"),
        ("The weather was mild. ", "I study geology", "her studies"),
        ("今日は天気がいいです。", "週末は陶芸教室に通っています", "陶芸"),
    ],
)
@pytest.mark.parametrize("after", [0, 500])
def test_passage_holds_the_match_wherever_it_is(lexicon, filler, needle, query, after):
    text = f"{filler * 3000}{needle} {filler * after}"
    assert needle in best_passage(lexicon, text, lexicon.query(query), 60)


def test_text_that_fits_is_whole_and_one_with_no_match_gives_its_start(lexicon):
    query = lexicon.query("boat")
    assert best_passage(lexicon, "No such thing.", query, 20) == "No such thing."
    assert best_passage(lexicon, "First. " + "Later on. " * 99, query, 20).startswith("First. ")


def test_sentences_without_spaces_keep_to_the_bound_of_the_word_cache():
    lexicon, chance = Lexicon.load(cache_bytes=4 * MIB), random.Random(1)
    tracemalloc.start()
    for _ in range(500):
        lexicon.records("".join(chr(chance.randrange(0x4E00, 0x5600)) for _ in range(30)))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 8 * MIB
