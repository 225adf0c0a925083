"""Review, episodes, the profile, the cold start and the graph, on a server with no model."""

import json

from support.cluster import until


def summaries(found):
    return [episode.summary for episode in found.episodes]


def test_an_unsure_fact_stays_out_of_recall_until_approved_and_returns_on_undo(client, user):
    unsure = user.add_fact("likes", "marzipan", confidence=0.69)
    assert "marzipan" not in user.recall("marzipan").text
    assert (user.id, unsure.id) in [(each.scope.id, each.fact.id) for each in client.reviews()]
    user.approve(unsure.id)
    assert "marzipan" in user.recall("marzipan").text
    assert "marzipan" in user.compile_profile().narrative
    user.undo_review(unsure.id)
    assert "marzipan" not in user.recall("marzipan").text
    assert [fact.id for fact in user.reviews()] == [unsure.id]


def test_an_edit_is_stored_in_place_of_a_proposal_that_is_not_made_again(user):
    unsure = user.add_fact("lives_in", "Porto", confidence=0.5)
    user.approve(unsure.id, object="Braga")
    user.remember("I live in Porto.", learn="wait")
    assert [fact.object for fact in user.facts()] == ["Braga"]


def test_sleep_problems_bring_up_a_conflict_at_work_and_no_other_episode(user):
    user.add_episode("Ongoing conflict with a manager", kind="situation", themes=["work"])
    user.add_episode("Adopted a kitten")
    assert summaries(user.recall("sleep problems")) == ["Ongoing conflict with a manager"]
    assert summaries(user.recall("how do I poach pears?")) == []


def test_a_grave_episode_is_in_every_context_until_it_is_resolved(user):
    grave = user.add_episode("Father is in intensive care", kind="situation", grave=True)
    assert "intensive care" in user.recall("how do I poach pears?").text
    user.resolve_episode(grave.id)
    assert "intensive care" not in user.recall("how do I poach pears?").text
    assert "resolved" in user.recall("how is my father?").text


def test_talk_of_a_parents_illness_is_an_episode_and_a_preference_is_not(user):
    user.remember(["I like green tea.", "My mother was diagnosed with cancer."], learn="wait")
    (episode,) = user.episodes()
    assert episode.grave
    assert summaries(user.recall("how do I poach pears?")) == [episode.summary]


def test_the_narrative_follows_talk_keeps_its_versions_and_drops_what_is_superseded(user):
    user.update_profile(name="Ana", attributes={"onboarding": {"goals": ["lead a ward"]}})
    user.remember("I work at Harbor Labs.", at="2025-01-01", learn="wait")
    assert user.profile().narrative == "Ana works at Harbor Labs. Goals: lead a ward."
    user.add_fact("works_at", "Quill Bank")
    assert user.recall("hello").profile.narrative == "Ana works at Quill Bank. Goals: lead a ward."
    assert any("Harbor" in version.narrative for version in user.profile_versions())
    user.add_fact("likes", "chess")
    until(lambda: "chess" in user.profile().narrative)


def test_a_forgotten_message_leaves_no_version_of_the_profile(user):
    told = user.remember("I love quince paste.", learn="wait")
    assert "quince" in user.compile_profile().narrative
    user.forget(told.message_ids[0])
    assert "quince" not in json.dumps(list(user.export()))


def test_a_new_user_gets_five_different_questions_on_what_is_missing_and_then_none(user):
    user.update_profile(name="Ana")
    questions = []
    for _ in range(7):
        questions.append(user.recall("hello").question)
        user.remember(["Hello.", {"role": "assistant", "content": "Hi."}])
    assert len(set(questions[:5]) - {""}) == 5
    assert questions[5:] == ["", ""]
    assert not any("call you" in question for question in questions)


def test_a_question_about_my_sisters_dog_finds_its_allergy_two_hops_away(user):
    user.add_fact("has_sister", "Mia")
    user.add_fact("has_dog", "Rex", subject="Mia")
    user.add_fact("allergic_to", "chicken", subject="Rex")
    user.add_fact("allergic_to", "celery", subject="Otto")
    question = "what should I buy for my sister's dog?"
    text = user.recall(question).text
    assert "chicken" in text
    assert "celery" not in text
    assert "chicken" not in user.recall(question, graph=False).text


def test_the_same_two_hops_are_learned_from_plain_talk(user):
    talk = ["My sister Mia has a dog named Rex.", "Lovely weather.", "Rex is allergic to chicken."]
    user.remember(talk, learn="wait")
    found = user.recall("what should I buy for my sister's dog?")
    assert ("Rex", "chicken") in [(fact.subject, fact.object) for fact in found.facts]


def test_the_last_recommendation_is_the_latest_made_and_takes_an_outcome(user):
    user.add_recommendation("Trail 2 boots", reasoning="wide fit", at="2025-01-01")
    user.add_recommendation("Dune tent", at="2025-02-01")
    again = user.add_recommendation("Trail 2 boots", reasoning="on sale", at="2025-03-01")
    user.add_recommendation("Camp stove", at="2024-06-01")
    user.update_fact(again.id, properties={"outcome": "bought"})
    last = user.last_recommendation()
    assert last.object == "Trail 2 boots"
    assert last.properties == {"reasoning": "on sale", "outcome": "bought"}


def test_a_document_hangs_from_the_conversation_that_referred_to_it(user):
    user.add_document("Lease draft", conversation="c7", url="https://files.invalid/lease")
    (edge,) = user.walk("conversation c7")
    assert (edge.object, edge.properties["url"]) == ("Lease draft", "https://files.invalid/lease")
