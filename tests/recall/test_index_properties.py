"""However an index came to hold its items, it answers the same."""

import random
from datetime import timedelta

import numpy as np
import pytest

from memshard.shard.recall import vectors
from memshard.shard.recall.message_index import MessageIndex
from memshard.shard.recall.text_index import TextIndex
from support.indexes import AT, add, build, explain, search

WORDS = """
    tea boat cello garden invoice puppy Porto ladder onion river violet engine pillow market 书法
    I you the when how many which yesterday 42 Ana Otto walked live ?
""".split()  # noqa: SIM905
kinds = pytest.mark.parametrize("kind", [MessageIndex, TextIndex])


def sentence(chance, words=WORDS):
    return " ".join(chance.choices(words, k=chance.randint(0, 14)))


def turn(chance):
    return sentence(chance), {
        "role": chance.choice(["user", "user", "assistant"]),
        "speaker": chance.choice(["Ana", "Otto", ""]),
        "conversation": chance.choice("abc"),
        "at": AT - timedelta(chance.randint(0, 20)),
    }


def churned(lexicon, kind, chance):
    """An index after random adds, removals and packings, and the turns that it should hold."""
    index, kept = kind(lexicon), {}
    for _ in range(chance.randint(1, 90)):
        step = chance.random()
        if step < 0.65 or not kept:
            text, keywords = said = turn(chance)
            kept[add(index, text, **keywords)] = said
        elif step < 0.88:
            position = chance.randrange(len(index))
            index.remove(position)
            kept.pop(position, None)
        elif step < 0.94:
            index.pack()
        else:
            index = kind.unpack(lexicon, index.pack())
    return index, kept


def scores_of(lexicon, index, query, **options):
    return dict(zip(*search(lexicon, index, query, 1000, **options), strict=True))


@kinds
@pytest.mark.parametrize("seed", range(40))
def test_removed_items_and_packing_leave_no_trace_in_any_score(lexicon, kind, seed):
    chance = random.Random(seed)
    index, kept = churned(lexicon, kind, chance)
    fresh, positions = build(lexicon, kept.values(), kind), list(kept)
    for min_score in (None, 0) * 4:
        query = sentence(chance)
        expected = scores_of(lexicon, fresh, query, min_score=min_score)
        assert scores_of(lexicon, index, query, min_score=min_score) == pytest.approx(
            {positions[at]: score for at, score in expected.items()}, abs=1e-5
        )


@kinds
@pytest.mark.parametrize("seed", range(15))
def test_explanation_adds_up_to_the_score_and_a_limit_or_mask_only_selects(lexicon, kind, seed):
    chance = random.Random(seed)
    index, _ = churned(lexicon, kind, chance)
    for min_score in (None, 0) * 4:
        query = sentence(chance)
        positions, scores = search(lexicon, index, query, 1000, min_score=min_score)
        sums = [sum(parts.values()) for parts in explain(lexicon, index, query, positions)]
        assert sums == pytest.approx(scores, abs=1e-5)
        assert search(lexicon, index, query, 3, min_score=min_score)[0] == positions[:3]
        odd = np.arange(len(index)) % 2 == 1
        found, _ = search(lexicon, index, query, 1000, min_score=min_score, allowed=odd)
        expected = [position for position in positions if position % 2]
        assert found[: len(expected)] == expected
        assert all(position % 2 for position in found)


def test_pack_keeps_nothing_of_a_removed_message(lexicon):
    def after_removing(text, name):
        index = build(lexicon, ["tea", (text, {"speaker": name, "conversation": name}), "boat"])
        index.remove(1)
        return index.pack()

    assert after_removing("my locker word is plumtree93", "Otto") == after_removing("Why?", "Ana")


@kinds
def test_large_index_keeps_the_exact_results_and_sees_later_changes(lexicon, kind, monkeypatch):
    monkeypatch.setattr(vectors, "GRAPH_ITEMS", 6000)
    chance = random.Random(1)
    syllables = ["ka", "lo", "mi", "ren", "tu", "sa", "vel", "do", "pin", "gra", "be", "nor"]
    words = WORDS + ["".join(chance.choices(syllables, k=3)) for _ in range(600)]
    index = kind(lexicon)
    for number in range(vectors.GRAPH_ITEMS):
        assert index.background_work() is None
        role = ("user", "assistant")[number % 2]
        add(index, sentence(chance, words), role=role, conversation=str(number // 20))
    exact = kind.unpack(lexicon, index.pack())
    work = index.background_work()
    assert index.background_work() is None
    before = index.nbytes
    work()()
    assert index.nbytes > before

    queries = [" ".join(chance.sample(words, 3)) for _ in range(40)]
    for share in (None, 0.5, 0.01):
        allowed = share and np.random.default_rng(1).random(len(index)) < share
        kept = wanted = 0
        for query in queries:
            expected, _ = search(lexicon, exact, query, allowed=allowed)
            kept += len({*expected} & {*search(lexicon, index, query, allowed=allowed)[0]})
            wanted += len(expected)
        assert kept >= 0.95 * wanted > 0

    late = add(index, "My laptop keeps crashing.")
    assert search(lexicon, index, "computer trouble")[0][0] == late
    first = search(lexicon, index, queries[0])[0][0]
    index.remove(first)
    assert first not in search(lexicon, index, queries[0], min_score=0)[0]


@pytest.mark.parametrize("seed", range(10))
def test_every_word_finds_exactly_its_texts_as_the_postings_grow_and_are_packed(lexicon, seed):
    chance, index, holders = random.Random(seed), TextIndex(lexicon), {}
    for position in range(150):
        length = chance.choice([0, 1, 5, 40, 900])
        words = [f"w{int(chance.paretovariate(0.3)) % 5000}x" for _ in range(length)]
        index.add(" ".join(words))
        for word in words:
            holders.setdefault(word, set()).add(position)
        if chance.random() < 0.03:
            index = TextIndex.unpack(lexicon, index.pack())
    for word in chance.sample(sorted(holders), 60):
        parts = explain(lexicon, index, word, range(150))
        assert {at for at, part in enumerate(parts) if part["keywords"]} == holders[word]
