"""A fact reads well whether its predicate is a verb or a noun."""

import pytest

from memshard.shard.memory.schema import Schema


@pytest.mark.parametrize(
    ("predicate", "line"),
    [
        ("account_manager", "- The user – account manager: Priya Nair ("),
        ("escalates_to", "- The user – escalates to: Priya Nair ("),
        ("likes", "- The user likes Priya Nair ("),
        ("has_sister", "- The user has a sister, Priya Nair ("),
    ],
)
def test_a_predicate_outside_the_schema_reads_as_a_label(user, predicate, line):
    user.add_fact(predicate, "Priya Nair")
    assert line in user.recall("Priya Nair").text


def test_a_predicate_from_a_file_is_a_label_unless_it_has_a_phrase(tmp_path):
    file = tmp_path / "predicates.toml"
    file.write_text(
        "[predicates]\n"
        "tier = {one_valued = true}\n"
        'payment = {phrase = "pays by"}\n'
        "works_at = {one_valued = false}\n"
    )
    schema = Schema.load(file)
    leads = [schema.predicate(name).lead for name in ("tier", "payment", "works_at")]
    assert leads == ["tier:", "pays by", "works at"]
    assert all(predicate.is_verb for predicate in Schema.load())
