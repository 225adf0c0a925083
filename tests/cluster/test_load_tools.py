"""The load tools run, on a small scale. Their figures are not judged here."""

import csv
import json
import subprocess
import sys
from importlib import resources

import pytest

from memshard.testing import Server
from support.cluster import clean_environment

pytestmark = pytest.mark.services


def test_locust_runs_headless_and_reports_turns_with_no_failure(tmp_path):
    locustfile = resources.files("memshard.loadtest") / "locustfile.py"
    with Server() as server:
        words = [sys.executable, "-m", "locust", "-f", locustfile, "--host", server.address]
        words += ["--headless", "-u", "8", "-r", "8", "-t", "2s", "--stop-timeout", "20"]
        words += ["--think-s", "0.05", "--people", "50", "--csv", "run", "--html", "report.html"]
        subprocess.run(words, cwd=tmp_path, env=clean_environment(), check=True)
        with server.client() as client:
            assert {scope.id.partition("-")[0] for scope in client.scopes()} == {"locust"}
    with (tmp_path / "run_stats.csv").open() as file:
        rows = {row["Name"]: row for row in csv.DictReader(file)}
    assert int(rows["recall"]["Request Count"]) > 0 < int(rows["remember"]["Request Count"])
    assert rows["Aggregated"]["Failure Count"] == "0"
    assert "remember" in (tmp_path / "report.html").read_text()


def test_the_overload_benchmark_reports_its_three_figures(tmp_path):
    words = [sys.executable, "-m", "memshard.loadtest.overload", "--users", "2", "--rounds", "1"]
    words += ["--seconds", "0.5", "--json", tmp_path / "figures.json"]
    subprocess.run(words, env=clean_environment(), check=True)
    rows = json.loads((tmp_path / "figures.json").read_text())["rows"]
    assert len(rows) == 3 and all(row["measured"] > 0 for row in rows)
