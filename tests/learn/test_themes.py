import pytest

from memshard.protos.errors import InvalidArgumentError
from memshard.shard.memory.themes import Themes


def test_sleep_reaches_work_through_stress_and_back():
    themes = Themes.load()
    weights = themes.spread(["sleep", "problems"])
    assert (weights["sleep"], weights["stress"], weights["anxiety"]) == (1, 0.6, 0.5)
    assert weights["work"] == pytest.approx(0.54)
    assert themes.spread(["boss"])["sleep"] == pytest.approx(0.54)


def test_a_query_reaches_two_edges_far_by_the_best_path():
    edges = [("a", "b", 0.9), ("b", "c", 0.9), ("a", "c", 0.1), ("c", "d", 1), ("d", "e", 1)]
    themes = Themes({}, edges)
    assert themes.spread(["a"]) == pytest.approx({"a": 1, "b": 0.9, "c": 0.81, "d": 0.1})
    assert themes.spread(["a", "e"]) == {"a": 1, "b": 0.9, "c": 1, "d": 1, "e": 1}
    assert themes.spread(["z"]) == {}


def test_text_names_themes_by_whole_words_and_phrases():
    themes = Themes.load()
    assert themes.of("Arguments with my Boss; then I was laid off") == (
        "conflict",
        "work",
        "career",
    )
    assert themes.of("I laid the network cable off the wall") == ()
    assert all(name in themes.of(name) for name in themes.names)


def test_a_file_adds_themes_and_changes_edges(tmp_path):
    file = tmp_path / "themes.toml"
    file.write_text(
        'edges = [["stress", "work", 0], ["Sea_Life", "travel", 0.5]]\n'
        'themes = {Sea_Life = ["reef"], sleep = ["kip"]}'
    )
    themes = Themes.load(file)
    assert themes.spread(["reefs"]) == {"sea_life": 1, "travel": 0.5}
    assert themes.of("sea life, a kip and a nap") == ("sea_life", "sleep")
    assert "work" not in themes.spread(["sleep"])


@pytest.mark.parametrize("text", ['edges = [["a", "b", 2]]', "theme = {}", "edges = ["])
def test_a_bad_file_is_refused_by_name(tmp_path, text):
    file = tmp_path / "mine.toml"
    file.write_text(text)
    with pytest.raises(InvalidArgumentError, match=r"mine\.toml"):
        Themes.load(file)
