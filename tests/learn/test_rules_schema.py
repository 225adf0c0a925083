import re
from datetime import datetime

import pytest

from memshard.shard.learn.dates import resolve
from memshard.shard.learn.proposals import Batch
from memshard.shard.learn.rule_book import RuleBook
from memshard.shard.learn.rule_extractor import RuleExtractor
from memshard.shard.memory.schema import Schema, SchemaError, entity_key
from support.rule_extraction import AT, brief, turn


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "extra.toml").write_text(text)
        return Schema.load(tmp_path / "extra.toml")

    return load


@pytest.mark.parametrize(
    ("one", "other"), [("Zürich", "zurich"), ("The  Hague ", "hague"), ("O’Neil", "o'neil")]
)
def test_case_accents_spacing_and_article_do_not_make_another_entity(one, other):
    assert entity_key(one) == entity_key(other)


@pytest.mark.parametrize(
    ("one", "other"), [("WC-7710-041", "WC-7710-042"), ("C++", "C"), ("かき", "かぎ"), ("A", "The")]
)
def test_near_names_stay_apart(one, other):
    assert entity_key(one) != entity_key(other)


@pytest.mark.parametrize(
    ("predicate", "object", "topic", "slot"),
    [
        ("Resides In", "Porto", "", ""),
        ("likes", "dark mode", "theme", None),
        ("never_heard_of", "x", "y", None),
        ("prefers", "tea", "", None),
        ("prefers", "tea", "Preferences", None),
        ("prefers", "open spaces", "", None),
        ("prefers", "the dark theme", "display", "theme"),
        ("prefers", "window seats", "", "seat"),
        ("favourite", "teal", "Color", "color"),
    ],
)
def test_a_value_replaces_another_only_within_a_slot(predicate, object, topic, slot):
    assert Schema.load().slot(predicate, object, topic) == slot


def test_every_predicate_that_a_rule_names_is_in_the_schema():
    schema = Schema.load()
    book = RuleBook.load(schema)
    groups = [group for index in (*book.clauses.values(), book.phrases) for group in index.values()]
    rules = [pattern.rule for group in groups for pattern in group]
    named = {name for rule in rules for name in (rule.learn, rule.denied, *rule.ends)}
    assert named - {predicate.name for predicate in schema} == {"", "correction", "relative"}


def test_no_rule_is_passed_over_for_a_letter_that_it_can_open_with():
    book = RuleBook.load(Schema.load())
    matched = 0
    for by_initial in book.clauses.values():
        patterns = {id(it): it for group in by_initial.values() for it in group}.values()
        words = re.findall(r"[a-z]+", " ".join(text for it in patterns for text in it.rule.says))
        for text in {" " + " ".join(words[at : at + 4]) for at in range(len(words))}:
            tried = by_initial.get(text[1], by_initial[""])
            matching = [pattern for pattern in patterns if pattern.regex.match(text)]
            assert all(pattern in tried for pattern in matching), text
            matched += len(matching)
    assert matched > 100


async def test_a_users_file_adds_to_the_defaults_field_by_field(load):
    schema = load("""
        predicates.works_at.one_valued = false
        predicates.trusts = { opposite = "distrusts", aliases = ["relies on"] }
        relations.family.kinds.godmother = ""
        topics.milk = ["oat|soy milk"]
    """)
    assert schema.slot("works_at", "Acme", "") is None
    assert schema.predicate("works_at").topic == "work"
    assert schema.predicate("distrusts").opposite == schema.canonical("reliesOn") == "trusts"
    assert schema.slot("prefers", "oat milk", "") == "milk"
    assert schema.identity != Schema.load().identity
    found = await RuleExtractor(schema).extract(Batch([turn("My godmother Ines is kind.")]))
    assert brief(found) == {"has_godmother Ines"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[predicates", "line|end of document"),
        ("predicates.x.one_value = true", "one_value.*fields: one_valued"),
        ("predicates.x.always = 'yes'", "Expected `bool`"),
        ("predicates.'Has Car'.always = true", "snake_case"),
        ("predicates.x.opposite = 'likes'", "opposite of 'dislikes'"),
        ("predicates.x.aliases = ['loves']", "already names"),
    ],
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(load, text, cause):
    with pytest.raises(SchemaError, match=rf"extra\.toml.*({cause})"):
        load(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("yesterday", "2025-03-03T00:30"),
        ("the day before yesterday", "2025-03-02T00:30"),
        ("a couple of weeks ago", "2025-02-18T00:30"),
        ("last Friday", "2025-02-28T00:30"),
        ("last Tuesday", "2025-02-25T00:30"),
        ("I will go on Friday", "2025-03-07T00:30"),
        ("in two months", "2025-05-04T00:30"),
        ("we met in May", "2024-05-01T00:00"),
        ("we are marrying in May", "2025-05-01T00:00"),
        ("last March", "2024-03-01T00:00"),
        ("last summer", "2024-06-01T00:00"),
        ("on the 3rd of May, 2021", "2021-05-03T00:00"),
        ("2020-02-29", "2020-02-29T00:00"),
        ("since 2019", "2019-01-01T00:00"),
    ],
)
def test_a_date_resolves_against_the_messages_own_day_and_zone(text, expected):
    assert resolve(text, AT).isoformat() == f"{expected}:00+09:00"


def test_a_month_before_the_thirty_first_is_the_shorter_months_last_day():
    assert resolve("a month ago", datetime(2025, 3, 31)) == datetime(2025, 2, 28)


@pytest.mark.parametrize("text", ["", "I may go", "2025-02-30", "room 2019"])
def test_text_without_a_valid_date_resolves_to_none(text):
    assert resolve(text, AT) is None


def test_every_rule_compiles():
    book = RuleBook.load(Schema.load())
    groups = [each for by_initial in book.clauses.values() for each in by_initial.values()]
    for pattern in (it for group in (*groups, *book.phrases.values()) for it in group):
        assert pattern.regex.pattern == pattern.source
        assert bool(pattern.unless) == bool(pattern.rule.unless)
