"""The benchmarks run to their end and count truly. No test here looks at a time."""

import asyncio
import json

import pytest

from memshard.loadtest import speed
from memshard.loadtest.datasets import Question, Scope
from memshard.loadtest.harness import BenchmarkError, Row, keep_busy
from memshard.loadtest.invented import START, Inventor
from memshard.testing import Server

QUICK = ["--locomo", "unused", "--users", "3", "--rounds", "1", "--seconds", "0.05"]


def dialogue():
    """One question whose evidence is found, and one whose evidence is half found."""
    messages = list(Inventor().messages(19))
    content = "I keep bees and I like quince jam."
    messages.append({"id": "bees", "role": "user", "content": content, "at": START})

    def question(text, *evidence):
        return Question(text, "invented", START, frozenset(evidence), frozenset(["c0"]))

    questions = [question("Who keeps bees?", "bees"), question("Which jam?", "bees", "absent")]
    return Scope("one", {"c0": messages}, questions)


async def test_speed_run_reports_every_row_and_the_true_evidence_share(tmp_path):
    report = await speed.run([dialogue()], speed.parse_flags(QUICK))
    report.save(tmp_path / "speed.json")
    rows = {row["what"]: row for row in json.loads((tmp_path / "speed.json").read_text())["rows"]}

    assert rows["Evidence recall@10"]["measured"] == 0.75
    assert rows["Evidence recall@10"]["met"] is False
    assert rows.keys() >= {
        "Recall, async SDK",
        "Recall, plain stubs",
        "One recall, sync SDK",
        "The graph walk",
        "First recall",
        "Remember then recall",
        'Durable single writes, learn="off"',
        "Bulk import",
    }
    assert rows["Its p99"]["details"]["recall"]["cpu_us"].keys() == {"client", "router", "shard"}
    assert rows["Bulk import"]["details"]["a message"]["calls"] == 20


async def test_speed_run_leaves_no_user_on_a_server_that_it_was_given():
    with Server() as server, server.client() as client:
        client.user("bystander").remember("I row on Sundays.", learn="off")
        flags = speed.parse_flags([*QUICK, "--address", server.address, "--only", "bulk"])
        report = await speed.run([dialogue()], flags)
        assert [row.what for row in report.rows] == ["Evidence recall@10", "Bulk import"]
        assert [scope.id for scope in client.scopes()] == ["bystander"]


async def test_round_keeps_the_asked_number_in_flight_and_counts_every_call():
    in_flight, seen = 0, []

    async def call():
        nonlocal in_flight
        in_flight += 1
        seen.append(in_flight)
        await asyncio.sleep(0)
        in_flight -= 1

    assert (await keep_busy(call, {}, 0.01, in_flight=5)).calls == len(seen)
    assert max(seen) == 5


async def test_failed_call_ends_the_round_instead_of_counting():
    async def call():
        raise BenchmarkError("no text")

    with pytest.raises(BenchmarkError):
        await keep_busy(call, {}, 0.01)


@pytest.mark.parametrize(
    ("measured", "side", "verdict"),
    [(1, "at least", "MISSED"), (2, "at least", "met"), (3, "at most", "MISSED")],
)
def test_row_says_whether_its_target_is_met(measured, side, verdict):
    assert str(Row("Rate", measured, "×", (side, 2))).endswith(f"{side} 2: {verdict}]")
