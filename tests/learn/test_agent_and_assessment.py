import json
import subprocess
import sys
from pathlib import Path

from memshard.loadtest import assessment
from support.cluster import until
from support.scripted_model import says

AGENT = Path(__file__).parents[2] / "examples" / "agent.py"


def chat(server, user, lines, *flags):
    command = [sys.executable, AGENT, user.id, "--address", server.address, *flags]
    return subprocess.run(command, input=lines, capture_output=True, text=True, check=True).stdout


def test_the_example_agent_remembers_across_runs_with_and_without_a_model(server, user, model):
    assert "call you" in chat(server, user, "I live in Porto.\n")
    until(lambda: list(user.facts()))
    model.otherwise = says("In Porto, you said.")
    assert chat(server, user, "Where do I live?\n", *model.flags).strip() == "In Porto, you said."
    assert "lives in Porto" in model.requests[0].system
    assert [message.role for message in user.messages()] == ["user", "user", "assistant"]


def assess(server, capsys, ceiling_factor):
    flags = ["--address", server.address, "--users", "3", "--ceiling-factor", ceiling_factor]
    status = assessment.main([*flags, "--json"])
    return status, json.loads(capsys.readouterr().out)


def test_the_assessment_passes_reports_ratings_and_leaves_no_user(server, client, user, capsys):
    told = user.remember("I like tea.")
    user.rate("drinks", told.message_ids[0], helpful=True)
    status, figures = assess(server, capsys, "1e6")
    assert [figure for figure in figures if not figure["passed"]] == []
    assert status == 0
    assert any("ratings" in figure["name"] for figure in figures)
    assert not any(scope.id.startswith("assessment-") for scope in client.scopes())


def test_the_assessment_fails_past_a_ceiling(server, capsys):
    status, figures = assess(server, capsys, "0")
    assert status == 1
    assert not any(figure["passed"] for figure in figures if figure["name"].startswith("p95"))
