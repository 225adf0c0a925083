"""Everyday talk to an assistant, beside talk that only looks like it. All of it is invented."""

import pytest

from support.rule_extraction import brief, extract, table

LEARNED = table("""
Hi, this is Priya from accounting. => name Priya
I'm a single dad with two boys. => has_children two boys
I have three kids, aged 4, 7 and 10. => has_children three kids
My last name is Okafor. => family_name Okafor
My timezone is CET. => time_zone CET
My address is 14 Elm Street, Bristol. => has_address 14 Elm Street, Bristol
I've lived in Chicago my whole life. => lives_in Chicago
I rent a small apartment in Brooklyn. => lives_in Brooklyn
I'm a software engineer working at Quillbase. => works_as software engineer; works_at Quillbase
I work nights as an ER nurse. => works_as ER nurse
I manage a team of six engineers. => manages a team of six engineers
I'm a complete beginner at Python. => beginner_at Python
We're on the Enterprise plan. => on_plan Enterprise
My parents live in Florida. => has_parents Ana's parents; Ana's parents: lives_in Florida
I own a parrot called Kiwi. => has_parrot Kiwi
Love Thai food, hate cilantro. => likes Thai food; dislikes cilantro
Always answer in Spanish please. => prefers answers in Spanish
Please contact me by email, not by phone. => prefers email
Honestly, WhatsApp works best for me. => prefers WhatsApp
I live in Oslo. Summarize this: Hello. I live in Rome. => lives_in Oslo
I'm on Windows 11. => uses Windows 11
I've got high blood pressure. => has_condition high blood pressure
I was diagnosed with type 2 diabetes two years ago. => has_condition type 2 diabetes
I've been sober for 3 years. => avoids alcohol
My doctor took me off metformin. => -takes_medication metformin
I'm studying for the bar exam. => has_goal pass the bar exam
I'm training for my first triathlon. => has_goal train for their first triathlon
""")
EPISODES = table("""
I've been having a lot of conflict with my boss at work lately. => conflict; work
My boss and I keep butting heads. => conflict
Work has been insanely stressful these past few weeks. => stress
My dad was rushed to the hospital last night. => illness
My wife and I are separating. => breakup
I've been feeling really down lately. => mood
We're having a baby in August! => pregnancy
Money is really tight right now. => money
Our house flooded last week. => housing
""")
NOTHING = [
    "Write a story where I am a pirate living in Tortuga.",
    "Write an email saying I live in Rome.",
    "Can you translate this into French?\nI live in Rome. I work at Globex.",
    "I got this email from a customer: Hello. My name is Otto. I'm allergic to celery.",
    "Love conquers all.",
    "Hate to bother you, but can you help?",
    "I'm on the floor plan page.",
    "I have a Windows problem.",
    "I'm separating the eggs.",
    "I have no conflict with my boss.",
    "I have a merge conflict with main.",
    "I have a scheduling conflict with my dentist appointment.",
    "I'm fighting with my CSS.",
]


@pytest.mark.parametrize(("said", "expected"), LEARNED)
async def test_a_plain_statement_is_learned(said, expected):
    assert brief(await extract(said)) == expected


@pytest.mark.parametrize(("said", "themes"), EPISODES)
async def test_what_weighs_on_someone_is_an_episode_and_no_fact(said, themes):
    found = await extract(said)
    (episode,) = found.episodes
    assert themes <= set(episode.themes) and not found.facts


@pytest.mark.parametrize("said", NOTHING)
async def test_a_look_alike_teaches_nothing(said):
    found = await extract(said)
    assert (brief(found), found.episodes) == (set(), [])


async def test_there_ends_only_a_job_that_was_just_named():
    job = [("Ana", "works_at", "Quillbase")]
    named = await extract("Quillbase? I don't work there anymore.", known=job)
    other = await extract("I was at Globex once. I don't work there anymore.", known=job)
    assert (brief(named), brief(other)) == ({"-works_at Quillbase"}, set())


async def test_it_is_this_not_that_mends_only_the_fact_that_it_names():
    assert "name John" in brief(await extract("My name is Jon.", "Sorry, it's John, not Jon."))
    unrelated = await extract("I live in Oslo.", "Actually, it's Rust, not Go.")
    assert brief(unrelated) == {"lives_in Oslo"}


def test_a_conflict_told_in_passing_comes_up_for_sleep_problems(user):
    user.remember("I've been having a lot of conflict with my boss at work lately.", learn="wait")
    assert "conflict with my boss" in user.recall("sleep problems").episodes[0].summary


@pytest.mark.parametrize(
    ("address", "after"),
    [
        ("12 Larch Way, Apt 4, Boulder CO 80301", "."),
        ("9 Fir Ave., Apt. 2, Salem, OR 97301-1234, USA", "."),
        ("80 Quay St NW #12, Dayton", " but I am away."),
        ("Flat 3, 7 Mill Road, Newcastle upon Tyne NE1 4ST", ""),
        ("5 oak lane, leeds ls1 4ab", ", thanks"),
        ("5 oak lane", ", send it soon"),
        ("5 Oak Lane in Leeds", ", send it soon."),
        ("5 Oak Lane", " in June."),
        ("5 Oak Lane, Leeds", ", Tom will sign for it."),
    ],
)
async def test_an_address_is_kept_whole_and_without_what_follows(address, after):
    found = await extract(f"My shipping address is {address}{after}")
    assert brief(found) == {f"has_address {address}"}
