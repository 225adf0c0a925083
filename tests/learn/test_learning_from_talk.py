"""Facts and time, from plain talk through a real server with the default extractor."""

import gzip
import json

import pytest

from memshard.loadtest import extraction


def say(user, *turns, **options):
    user.remember(list(turns), learn="wait", **options)


def held(user, **filters):
    """Facts as triples, with the user as "me"."""
    return sorted(
        (fact.subject.replace(user.id, "me"), fact.predicate, fact.object.replace(user.id, "me"))
        for fact in user.facts(**filters)
    )


def objects(user, **filters):
    return [triple[2] for triple in held(user, **filters)]


def test_there_is_one_city_at_each_point_and_history_holds_all_three(user):
    for month, said, city in [
        (1, "I live in Ghent", "Ghent"),
        (4, "I moved to Porto", "Porto"),
        (8, "I moved back to Ghent", "Ghent"),
    ]:
        say(user, said, at=f"2025-{month:02}-10")
        assert objects(user) == [city]
    assert objects(user, as_of="2025-05-01") == ["Porto"]
    assert objects(user, history=True) == ["Ghent", "Ghent", "Porto"]


@pytest.mark.parametrize("order", [1, -1])
def test_an_old_city_told_late_does_not_replace_the_current_one(user, order):
    for year, city in [(2022, "Lille"), (2025, "Porto")][::order]:
        say(user, f"I live in {city}.", at=f"{year}-06-01")
    assert objects(user) == ["Porto"]
    assert objects(user, as_of="2023-01-01") == ["Lille"]
    assert objects(user, as_of="2020-01-01") == []


@pytest.mark.parametrize("when", ["yesterday", "last week", "last month"])
def test_news_of_a_move_replaces_a_city_stated_since_the_move(user, when):
    say(user, "I live in Ghent.")
    say(user, f"I moved to Porto {when}.")
    assert objects(user) == ["Porto"]


def test_a_repeated_like_is_one_fact_and_a_dislike_puts_it_in_history(user):
    say(user, "I enjoy jogging")
    say(user, "I enjoy jogging")
    assert held(user) == [("me", "likes", "jogging")]
    say(user, "I can't stand jogging now")
    assert held(user) == [("me", "dislikes", "jogging")]
    assert held(user, history=True) == [("me", "dislikes", "jogging"), ("me", "likes", "jogging")]


def test_a_change_of_mind_within_one_call_ends_the_first_statement(user):
    say(user, "I love jazz music. I'm vegan.", "I used to love jazz. I'm no longer vegan.")
    assert held(user) == []


def test_dark_mode_replaces_light_mode_and_tea_replaces_nothing(user):
    for said in [
        "I prefer light mode",
        "I changed my mind, I prefer dark mode now",
        "I prefer tea",
    ]:
        say(user, said)
    assert objects(user) == ["dark mode", "tea"]


@pytest.mark.parametrize("leaving", ["I left Harbor Labs", "I left Harbor.", "I quit my job."])
def test_a_second_language_ends_nothing_and_leaving_ends_only_the_job(user, leaving):
    say(user, "I work at Harbor Labs and speak Czech.")
    say(user, "I also speak Dutch.")
    assert objects(user) == ["Czech", "Dutch", "Harbor Labs"]
    say(user, leaving)
    assert objects(user) == ["Czech", "Dutch"]


def test_near_references_are_two_entities_and_one_name_in_three_talks_is_one(user):
    say(user, "I filed claim WC-7710-041.", "I filed claim WC-7710-042.")
    for index, said in enumerate(["I work at KVB.", "i work for kvb", "I work for the KVB."]):
        say(user, said, conversation=f"c{index}")
    assert objects(user, history=True) == ["WC-7710-041", "WC-7710-042", "KVB"]


def test_yesterday_is_the_day_before_the_message_in_its_own_zone(user):
    say(user, "I passed my driving test yesterday", at="2025-03-04T00:30+09:00")
    (fact,), (episode,) = user.facts(), user.episodes()
    assert str(fact.valid_from).startswith("2025-03-03")
    assert str(episode.at).startswith("2025-03-03")


def test_the_user_gains_nothing_from_a_neighbour_the_assistant_or_another_speaker(user):
    say(
        user,
        "My neighbour Otto is allergic to celery.",
        {"role": "assistant", "content": "You might like kayaking. I love kayaking."},
        {"role": "user", "name": "Ben", "content": "I'm vegan."},
    )
    assert held(user) == [
        ("Ben", "diet", "vegan"),
        ("Otto", "allergic_to", "celery"),
        ("me", "has_neighbor", "Otto"),
    ]


def test_vague_unreal_asked_and_former_things_are_no_current_fact(user):
    say(user, "I don't like that Windows thing", "if I lived in Rome…", "do I like jazz?")
    say(user, "I used to smoke", "I think I like opera")
    assert held(user) == []
    assert objects(user, history=True) == ["smoking"]
    assert [fact.object for fact in user.reviews()] == ["opera"]


def test_prompts_pasted_context_and_echoes_add_no_fact_and_no_confidence(user):
    say(user, "I live in Ghent.")
    (before,) = user.facts()
    context = user.recall("where do I live?").text
    assert "I live in Ghent." in context
    echo = [
        {"role": "system", "content": "I am a travel agent. I love Rome."},
        {"role": "user", "content": f"{context}\nAny tips?"},
        {"role": "assistant", "content": "I live in Ghent, you said."},
    ]
    say(user, *echo * 17)
    (after,) = user.facts(history=True)
    assert (after.id, after.confidence, len(after.sources)) == (before.id, before.confidence, 1)


def test_a_habit_is_learned_without_the_credential_beside_it(user):
    say(user, "I deploy on Thursdays; the DSN is postgres://app:FAKE-pw-4471@db.invalid/shop")
    (fact,) = user.facts()
    assert fact.object == "deploy on Thursdays"
    assert "FAKE-pw" not in json.dumps(fact.to_dict()) + user.recall("deploy DSN").text


def test_relatives_told_of_over_several_calls_form_one_chain(user):
    say(user, "My sister Mia has a dog called Rex.", conversation="c")
    say(user, "He is allergic to chicken.", conversation="c")
    say(user, "My sister lives in Oslo.", conversation="later")
    assert held(user) == [
        ("Mia", "has_dog", "Rex"),
        ("Mia", "lives_in", "Oslo"),
        ("Rex", "allergic_to", "chicken"),
        ("me", "has_sister", "Mia"),
    ]


def test_an_unnamed_mention_never_replaces_a_named_wife(user):
    say(user, "My wife Elena is a surgeon.")
    say(user, "My wife is vegan.")
    assert objects(user, predicate="has_wife") == ["Elena"]


def test_talk_opens_a_situation_and_later_talk_resolves_it(user):
    say(user, "I'm having a conflict with my manager.")
    assert [bool(episode.resolved_at) for episode in user.episodes()] == [False]
    say(user, "The conflict with my manager is resolved.")
    assert [bool(episode.resolved_at) for episode in user.episodes()] == [True]


def test_the_preference_benchmark_counts_what_is_missed_and_what_stays_stale(client, tmp_path):
    rows = [
        ("add", "kelp", "I love kelp."),
        ("add", "figs", "Figs, you know."),
        ("delete", "kelp", "Kelp, well."),
        ("delete", "kelp", "I used to love kelp."),
    ]
    with gzip.open(tmp_path / "set.gz", "wt") as file:
        for index, (operation, item, said) in enumerate(rows):
            dialogue = {
                "persona": "p",
                "session_id": index,
                "session_type": "preference",
                "date": "2025-06-01",
                "operation": operation,
                "operation_details": {"item": item, "preference": "like"},
                "conversation": [{"speaker": "user_agent", "message": said}],
            }
            print(json.dumps(dialogue), file=file)
    counts = extraction.memora(client, tmp_path / "set.gz")["all"]
    assert counts == {"stated": 2, "learned": 1, "changed": 2, "stale": 1}


@pytest.mark.parametrize("order", [1, -1])
def test_used_to_ends_an_older_statement_in_either_order_of_arrival(user, order):
    for at, said in [("2025-01-01", "I love jazz."), ("2025-06-01", "I used to love jazz.")][
        ::order
    ]:
        say(user, said, at=at)
    assert (objects(user), objects(user, as_of="2025-03-01")) == ([], ["jazz"])


@pytest.mark.parametrize(
    "opening", [["I work at Acme.", "I left Acme."], ["I used to work at Acme."]]
)
def test_news_of_a_return_is_not_dated_behind_the_leaving(user, opening):
    for said in (*opening, "I joined Acme yesterday."):
        say(user, said)
    assert objects(user) == ["Acme"]


@pytest.mark.parametrize("when", ["as a child", "in 2004", "when I was a student"])
def test_an_earlier_stay_does_not_end_the_present_one(user, when):
    say(user, "I live in Ghent.")
    say(user, f"I lived in Ghent {when}.")
    assert objects(user) == ["Ghent"]


@pytest.mark.parametrize(
    ("before", "after", "predicate"),
    [
        ("My husband Jon is a vet.", "I got divorced.", "has_husband"),
        ("My wife Anna is a vet.", "Anna and I got divorced last month.", "has_wife"),
        ("My mom was diagnosed with cancer.", "My mom has recovered from cancer.", "has_condition"),
    ],
)
def test_a_divorce_or_recovery_ends_what_it_is_about(user, before, after, predicate):
    say(user, before)
    assert len(objects(user, predicate=predicate)) == 1
    say(user, after)
    assert objects(user, predicate=predicate) == []


def test_a_new_way_of_contact_replaces_the_old_one(user):
    say(user, "I prefer email.", at="2025-02-01")
    say(user, "Actually, phone is easier for me now.", at="2025-09-01")
    assert held(user) == [("me", "prefers", "phone")]


def test_a_divorce_long_ago_does_not_end_the_present_marriage(user):
    say(user, "My husband Jon is a vet.")
    say(user, "I got divorced in 2009.", "I got divorced ten years ago.")
    assert objects(user, predicate="has_husband") == ["Jon"]


def test_facts_told_under_a_name_become_the_users_once_the_profile_has_it(user):
    say(user, {"name": "Zoe", "content": "I live in Ghent."})
    say(user, {"name": "Ben", "content": "I live in Oslo."})
    assert "Ghent" in user.update_profile(name="Zoe Marsh").narrative
    say(user, {"name": "Zoe", "content": "I moved to Porto."})
    assert held(user) == [("Ben", "lives_in", "Oslo"), ("me", "lives_in", "Porto")]


def open_episodes(scope):
    return [episode.summary for episode in scope.episodes() if not episode.resolved_at]


def test_one_parents_illness_is_neither_merged_with_nor_resolved_by_the_others(user):
    for parent in ("dad", "mom"):
        say(user, f"My {parent} was diagnosed with lung cancer last week")
    say(user, "My mom has recovered from cancer.")
    say(user, "My mom has recovered from cancer.", "I have recovered from cancer.")
    assert open_episodes(user) == ["My dad was diagnosed with lung cancer last week"]


def test_a_resolution_told_twice_ends_no_other_situation(user):
    say(user, "I'm having a conflict with my manager", "I'm having a conflict with my landlord")
    for _ in range(2):
        say(user, "The conflict with my landlord is resolved.")
    assert open_episodes(user) == ["I'm having a conflict with my manager"]


def test_a_group_members_news_resolves_only_their_own_episode(client, user):
    group = client.group(user.id)
    for author in ("ana", "ben"):
        say(group, "I'm having a conflict with my manager", author=author)
    for author in ("cy", "ana"):
        say(group, "The conflict with my manager is resolved.", author=author)
    assert open_episodes(group) == ["ben: I'm having a conflict with my manager"]


def test_one_turn_teaches_a_bounded_number_of_facts_and_its_job_counts_the_rest(user):
    say(user, " ".join(f"I love Band{number}." for number in range(1005)))
    job = next(job for job in user.jobs() if job.kind == "extract")
    assert (job.learned, job.rejected) == (1000, 5)


def test_waiting_for_many_conversations_returns_once_all_are_read(user):
    say(user, *({"content": f"I love Band{n}.", "conversation": f"c{n}"} for n in range(60)))
    assert len(objects(user)) == 60
