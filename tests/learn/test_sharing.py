"""Agents, groups and organizations, and what a recall does when a part of it fails."""

import logging
import signal

import pytest

from memshard import Client
from memshard.protos.errors import InvalidArgumentError, MemshardError
from memshard.shard.recall.lexicon import Lexicon
from memshard.testing import Server
from support.cluster import Cluster, until


@pytest.fixture
def ben(client, user):
    return client.user(f"{user.id}-ben")


@pytest.fixture
def team(client, user):
    return client.group(f"{user.id}-team")


def test_every_agent_reads_all_and_can_filter_by_the_writer(server, user):
    with server.client(agent="coach") as coach, server.client(agent="chef") as chef:
        coach.user(user.id).remember("I love rowing.", learn="wait")
        chef.user(user.id).remember("I love ramen.", learn="wait")
        seen = chef.user(user.id)
        assert {fact.object for fact in seen.facts()} == {"rowing", "ramen"}
        found = seen.recall("what do I love?", agent="coach", strict=True)
    assert [(fact.object, fact.sources[0].agent) for fact in found.facts] == [("rowing", "coach")]
    assert {message.agent for message in found.messages} == {"coach"}


def test_one_recall_adds_a_group_and_an_org_within_one_budget(client, user, team):
    org = client.org(f"{user.id}-org")
    user.remember("My travel budget is tight this year.")
    team.remember("The team's travel budget is 4,000.", author=user.id)
    org.remember([f"Travel budget rule {n}: keep every receipt." for n in range(40)])
    found = user.recall("travel budget", also=[team, org], limit=40, max_tokens=600)
    assert all(text in found.text for text in ("tight", "4,000", "receipt"))
    assert Lexicon.load().count_tokens(found.text) <= 600
    assert [len(part.messages) for part in (found, *found.shared)] == [1, 1, 40]


def test_nothing_private_to_one_member_reaches_another(user, ben, team):
    user.remember("I'm allergic to walnuts.", learn="wait")
    team.remember("I prefer tabs.", author=user.id, conversation="standup", learn="wait")
    found = ben.recall("allergic to walnuts? tabs?", also=[team], min_score=0)
    assert "tabs" in found.text
    assert "walnuts" not in found.text + str(found.to_dict())
    assert list(ben.facts()) == []


def test_what_someone_said_here_and_what_they_prefer_are_separate_questions(user, ben, team):
    team.remember("I prefer tabs.", author=user.id, conversation="monday", learn="wait")
    team.remember("Ship it on Friday.", author=user.id, conversation="tuesday")
    team.remember("I prefer spaces.", author=ben.id, conversation="tuesday", learn="wait")
    said = team.messages(author=user.id, conversation="tuesday")
    assert [message.content for message in said] == ["Ship it on Friday."]
    assert [fact.object for fact in team.facts(subject=user.id, predicate="prefers")] == ["tabs"]
    present = {fact.subject for fact in team.walk("conversation tuesday", hops=1)}
    assert present == {user.id, ben.id}


def test_erasing_a_user_reaches_what_they_wrote_in_a_group(user, ben, team):
    team.remember("I love quince.", author=user.id, conversation="lunch", learn="wait")
    team.remember("I love plums.", author=ben.id, conversation="lunch", learn="wait")
    assert user.erase().shared_messages == 1
    until(lambda: len(list(team.messages())) == 1)
    left = str(list(team.export()))
    assert "plums" in left
    assert "quince" not in left
    assert not list(team.facts(subject=user.id, history=True))


def test_a_stalled_shard_costs_only_the_groups_that_live_on_it(tmp_path):
    with Cluster(tmp_path) as cluster:
        cluster.start_shard(0)
        cluster.start_shard(1)
        cluster.start_router("router", 2)
        cluster.wait_until_up("router")
        with Client(cluster.address("router")) as client:
            users = [client.user(f"u{n}") for n in range(8)]
            groups = [client.group(f"g{n}") for n in range(8)]
            for memory in (*users, *groups):
                memory.remember(f"The motto of {memory.id} is patience.", learn="off")
            cluster.processes["shard-1"].send_signal(signal.SIGSTOP)
            user = next(each for each in users if each.recall("motto", timeout=1).text)
            found = user.recall("motto", also=groups, max_tokens=4000, timeout=10)
            with pytest.raises(MemshardError):
                user.recall("motto", also=groups, strict=True, timeout=0.5)
    missing = [f"group:{group.id}" for group in groups if f"of {group.id} is" not in found.text]
    assert found.degraded == missing
    assert 0 < len(missing) < len(groups)
    assert f"of {user.id} is" in found.text


def test_without_a_cluster_a_recall_is_empty_and_says_so_but_a_write_raises(caplog):
    with Server() as server, server.client(timeout=1) as client:
        ana = client.user("ana")
        server.kill()
        with caplog.at_level(logging.WARNING):
            found = ana.recall("anything")
        assert (found.text, found.degraded) == ("", ["cluster"])
        assert "recall is empty" in caplog.text
        with pytest.raises(MemshardError):
            ana.recall("anything", strict=True)
        with pytest.raises(MemshardError):
            ana.remember("I moved.")


def test_a_callers_own_error_raises_even_in_a_shared_scope(client, user):
    with pytest.raises(InvalidArgumentError):
        user.recall("anything", min_score=7)
    with pytest.raises(InvalidArgumentError):
        user.recall("anything", also=[client.group("g" * 600)])
