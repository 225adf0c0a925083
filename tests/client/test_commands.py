"""The daily commands against a real server."""

import io
import socket
import subprocess
import sys

import pytest

from memshard.cli.main import COMMANDS, main


def test_a_remembered_line_is_recalled_listed_and_learned_from(memshard, user):
    who = ("--user", user.id)
    assert memshard("remember", *who, "--id", "m1", "I moved", "to Porto.").out == "m1\n"
    assert "Porto" in memshard("recall", *who, "where did she move?").out
    assert memshard("recall", *who, "Porto", "--json").json["messages"][0]["id"] == "m1"
    assert "SIGNALS" in memshard("recall", *who, "Porto", "--explain").out
    header, row = memshard("facts", *who).out.splitlines()
    assert row[header.index("PREDICATE") :].split() == ["lives_in", "Porto"]
    assert {"kind": "user", "id": user.id} in memshard("scopes", "--json").json
    assert memshard("forget", *who, "m1").out.startswith("Forgot 1 message, 1 fact,")
    assert memshard("facts", *who, "--json").json == []


def test_text_is_read_from_standard_input(server, user):
    command = [sys.executable, "-m", "memshard", "remember", "-u", user.id, "-"]
    text = "Zürich\n書法"
    subprocess.run([*command, "--address", server.address], input=f"{text}\n".encode(), check=True)
    assert [it.content for it in user.messages()] == [text]


def test_the_last_messages_are_listed_oldest_first_and_filtered(memshard, user):
    user.remember([{"content": str(n), "metadata": {"n": n}} for n in range(6)], learn="off")
    listed = memshard("messages", "-u", user.id, "--last=2", '--where={"n":{"lt":4}}', "--json")
    assert [it["content"] for it in listed.json] == ["2", "3"]


def test_stored_text_cannot_send_control_sequences_to_the_terminal(memshard, user):
    text = "boat \x1b[2J \x9b31m \u202e end"
    user.remember(text)
    for command in (["messages"], ["recall", "boat"], ["messages", "--json"]):
        out = memshard(*command, "-u", user.id).out
        assert "boat" in out
        assert not set(out) & set("\x1b\x9b\u202e")
    assert memshard("messages", "-u", user.id, "--json").json[0]["content"] == text


def test_facts_are_added_corrected_and_ended(memshard, user):
    def facts(*words):
        return memshard("facts", "-u", user.id, "--json", *words).json

    typo = facts("--add", "lives_in", "Protto", "--at", "2020-01-01")
    porto = facts("--correct", typo["id"], "Porto")
    assert facts("--end", porto["id"], "--at", "2024-01-01")["state"] == "ended"
    assert facts() == []
    assert [it["object"] for it in facts("--as-of", "2022-01-01")] == ["Porto"]
    assert len(facts("--history")) == 2


def test_a_profile_is_changed_and_shown(memshard, user):
    shown = memshard("profile", "-u", user.id, "--name", "Ana", "--preferences", '{"tone":"dry"}')
    assert ["name", "Ana"] in [line.split() for line in shown.out.splitlines()]
    versions = memshard("profile", "-u", user.id, "--versions", "--json").json
    assert versions[0]["preferences"] == {"tone": "dry"}


def test_the_review_queue_is_listed_and_decided(memshard, user):
    fact = user.add_fact("likes", "tea", confidence=0.4)
    assert f"user {user.id}" in memshard("review").out
    assert "--user" in memshard("review", "--approve", fact.id).err
    for decision, state in [("reject", "rejected"), ("undo", "pending"), ("approve", "current")]:
        decided = memshard("review", "-u", user.id, f"--{decision}", fact.id, "--json")
        assert decided.json["state"] == state
    assert memshard("review", "-u", user.id, "--json").json == []


def test_a_script_must_confirm_an_erase(memshard, user, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("yes\n"))
    user.remember("hello")
    refused = memshard("erase", "-u", user.id)
    assert (refused.status, "--yes" in refused.err) == (1, True)
    assert memshard("erase", "-u", user.id, "--yes", "--json").json["messages"] == 1


def test_without_a_server_the_error_is_one_line_that_names_the_fix(memshard):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{held.getsockname()[1]}"
        failed = memshard("recall", "-u", "ana", "x", address=address, timeout=1)
    assert (failed.status, failed.out, failed.err.count("\n")) == (1, "", 1)
    assert "memshard serve" in failed.err


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help(name, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([name, "--help"])
    assert capsys.readouterr().out.startswith(f"usage: memshard {name}")
