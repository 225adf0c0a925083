import itertools
from datetime import UTC, datetime, timedelta

import pytest

import memshard

MOVES = [("2025-01-10", "Ghent"), ("2025-04-10", "Porto"), ("2025-08-10", "Ghent")]


def objects(facts):
    return [fact.object for fact in facts]


@pytest.mark.parametrize("arrival", list(itertools.permutations(MOVES)))
def test_moving_back_gives_three_linked_stays_in_any_order_of_arrival(user, arrival):
    for at, city in arrival:
        user.add_fact("lives_in", city, at=at)

    first, second, third = user.facts(history=True)
    assert objects([first, second, third]) == ["Ghent", "Porto", "Ghent"]
    assert (first.superseded_by, second.superseded_by) == (second.id, third.id)
    assert [fact.state for fact in (first, second, third)] == ["superseded"] * 2 + ["current"]
    assert list(user.facts()) == [third]
    for at, city in MOVES:
        assert objects(user.facts(as_of=at)) == [city]
    assert objects(user.facts(as_of="2020-01-01")) == []


def test_old_message_is_dated_and_marked_once_its_fact_is_superseded(user):
    user.remember({"content": "I live in Ghent", "id": "m1", "at": "2025-01-10"}, learn="off")
    user.add_fact("lives_in", "Ghent", message_id="m1", quote="live in Ghent")
    assert "outdated" not in user.recall("where do I live?").text

    user.add_fact("lives_in", "Porto", at="2025-04-10")

    found = user.recall("where do I live?")
    assert objects(found.facts) == ["Porto"]
    assert '2025-01-10 user (outdated: lives in Ghent): "I live in Ghent"' in found.text
    assert "Ghent" not in found.profile.narrative


def test_repeated_like_is_one_fact_until_its_opposite_replaces_it(user):
    like = user.add_fact("likes", "jogging", at="2025-01-01")
    assert user.add_fact("likes", "Jogging", at="2025-02-01").id == like.id
    user.add_fact("likes", "chess", at="2025-02-01")
    dislike = user.add_fact("dislikes", "jogging", at="2025-03-01")

    assert [(f.predicate, f.object) for f in user.facts()] == [
        ("likes", "chess"),
        ("dislikes", "jogging"),
    ]
    assert user.fact(like.id).superseded_by == dislike.id


def test_preference_replaces_only_one_on_the_same_topic(user):
    for choice in ("light mode", "dark mode", "tea"):
        user.add_fact("prefers", choice)
    assert objects(user.facts()) == ["dark mode", "tea"]


def test_similar_identifiers_are_two_entities_and_one_name_is_one(user):
    user.add_fact("filed_with", "KVB", subject="WC-7710-041")
    user.add_fact("filed_with", "kvb", subject="WC-7710-042")
    user.add_fact("based_in", "Cologne", subject="KVB")

    assert len(list(user.facts(subject="WC-7710-041"))) == 1
    assert len(user.walk("KVB", hops=1)) == 3
    assert objects(user.walk("WC-7710-041", hops=1)) == ["KVB"]
    assert set(objects(user.walk("WC-7710-041", hops=2))) == {"KVB", "kvb", "Cologne"}


def test_walk_sees_new_facts_and_not_ended_ones_as_the_graph_grows(user):
    links = []
    for number in range(80):
        links.append(user.add_fact("knows", f"p{number + 1}", subject=f"p{number}"))
        assert f"p{number + 1}" in objects(user.walk(f"p{number}", hops=1))
    user.end_fact(links[1].id)
    assert objects(user.walk("p0", hops=4)) == ["p1"]
    assert user.walk("p40", hops=4, limit=3).truncated


def test_corrected_fact_held_at_no_time_and_replaces_nothing(user):
    user.add_fact("lives_in", "Ghent", at="2022-01-01")
    wrong = user.add_fact("lives_in", "Porto", at="2024-01-01")

    right = user.correct_fact(wrong.id, subject="Mia")

    assert objects(user.facts(subject=user.id)) == ["Ghent"]
    assert objects(user.facts(subject="mia", as_of="2024-06-01")) == ["Porto"]
    assert (user.fact(wrong.id).state, user.fact(wrong.id).superseded_by) == ("corrected", right.id)


def test_fact_that_starts_later_does_not_replace_the_present_yet(user):
    later = datetime.now(UTC) + timedelta(days=30)
    user.add_fact("works_at", "Harbor Labs", at="2020-01-01")
    user.add_fact("works_at", "Tern Marine", at=later)

    assert [(f.object, f.state) for f in user.facts()] == [("Harbor Labs", "current")]
    assert objects(user.facts(as_of=later)) == ["Tern Marine"]


def test_ended_fact_can_begin_again(user):
    job = user.add_fact("works_at", "Harbor Labs", at="2020-01-01")
    with pytest.raises(memshard.InvalidArgumentError, match="before the fact's start"):
        user.end_fact(job.id, at="2019-01-01")
    user.end_fact(job.id, at="2021-01-01")
    user.add_fact("works_at", "Harbor Labs", at="2023-01-01")

    assert [fact.state for fact in user.facts(history=True)] == ["ended", "current"]
    assert objects(user.facts(as_of="2022-01-01")) == []


def test_unsure_fact_waits_for_review_and_each_decision_can_be_undone(user):
    user.add_fact("lives_in", "Ghent", at="2022-01-01")
    unsure = user.add_fact("lives_in", "Porto", at="2024-01-01", confidence=0.5)

    def current():
        return objects(user.recall("where do I live?").facts)

    assert current() == ["Ghent"]
    for decide, expected in [
        (lambda: user.approve(unsure.id), "Porto"),
        (lambda: user.approve(unsure.id, object="Braga"), "Braga"),
        (lambda: user.reject(unsure.id), "Ghent"),
    ]:
        decided = decide()
        assert (current(), list(user.reviews())) == ([expected], [])
        user.undo_review(decided.id)
        assert (current(), objects(user.reviews())) == (["Ghent"], ["Porto"])


def test_quote_must_stand_in_its_message(user):
    user.remember({"content": "I like rye bread", "id": "m1"}, learn="off")
    with pytest.raises(memshard.InvalidArgumentError, match="quote"):
        user.add_fact("likes", "cake", message_id="m1", quote="I like cake")


@pytest.mark.parametrize(
    ("news", "current"),
    [
        ("I moved to Porto last week.", "Porto"),
        ("I moved to Porto last year.", "Porto"),
        ("I moved to Porto in 2019.", "Ghent"),
    ],
)
def test_dated_move_replaces_the_city_unless_it_is_a_life_story(user, news, current):
    user.remember("I live in Ghent.", at="2024-12-30", learn="wait")
    user.remember(news, at="2025-01-02", learn="wait")
    assert objects(user.facts(predicate="lives_in")) == [current]
    assert len(list(user.facts(history=True))) == 2


def test_rejected_fact_is_not_queued_again_but_can_be_stated_for_sure(user):
    rejected = user.reject(user.add_fact("likes", "opera", confidence=0.4).id)
    assert user.add_fact("likes", "opera", confidence=0.5).id == rejected.id
    assert list(user.reviews()) == []
    assert user.add_fact("likes", "opera").state == "current"


def test_fact_said_often_keeps_its_earliest_start_whenever_that_arrived(user):
    for year in (2025, 2020, *[2026] * 40):
        fact = user.add_fact("likes", "tea", at=datetime.now(UTC).replace(year=year, day=1))
    assert (fact.valid_from.year, len(fact.sources)) == (2020, 32)


def test_message_dated_far_ahead_does_not_move_the_present(user):
    user.remember("Dentist.", at="2199-01-01", learn="off")
    user.add_fact("lives_in", "Ghent")
    user.remember("I moved to Porto.", learn="wait")
    assert objects(user.facts()) == ["Porto"]


def imported(user, **fields):
    return [{"fact": {"id": "f1", "subject": user.id, "predicate": "lives_in", **fields}}]


def test_imported_fact_that_has_ended_stays_ended(user):
    ended = {"object": "Lille", "state": "ENDED", "valid_from": "2020-01-01"}
    with pytest.raises(memshard.InvalidArgumentError, match="valid_to"):
        user.import_records(imported(user, **ended))
    user.import_records(imported(user, **ended, valid_to="2021-01-01"))
    assert (objects(user.facts()), objects(user.facts(as_of="2020-06-01"))) == ([], ["Lille"])


def test_import_that_outdates_the_narrative_compiles_it_again(user):
    user.add_fact("lives_in", "Ghent", at="2020-01-01")
    user.import_records(imported(user, object="Porto", state="CURRENT", valid_from="2022-01-01"))
    assert user.profile().narrative == "Lives in Porto."


def test_correction_of_a_fact_replaced_in_the_same_instant_stays_in_history(user):
    user.remember(["I live in Gent.", "I moved to Porto."], learn="wait")
    user.correct_fact(next(user.facts(history=True)).id, object="Ghent")
    assert objects(user.facts()) == ["Porto"]


def test_corrected_preference_leaves_the_topic_of_its_wrong_object(user):
    user.correct_fact(user.add_fact("prefers", "dark mode").id, object="tea")
    user.add_fact("prefers", "light mode")
    assert objects(user.facts()) == ["tea", "light mode"]


def test_end_learned_from_talk_can_be_moved_later(user):
    user.remember("I work at Harbor Labs.", at="2025-01-01", learn="wait")
    user.remember("I left Harbor Labs.", at="2025-03-01", learn="wait")
    job = next(user.facts(history=True))
    assert user.end_fact(job.id, at="2025-05-01").valid_to.month == 5
