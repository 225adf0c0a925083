import json
import subprocess
import sys


def test_the_benchmark_times_every_interface(tmp_path):
    flags = ["--rounds", "1", "--seconds", "0.02", "--json", tmp_path / "figures.json"]
    subprocess.run([sys.executable, "-m", "memshard.loadtest.interfaces", *flags], check=True)
    rows = json.loads((tmp_path / "figures.json").read_text())["rows"]
    names = ("HTTP", "MCP", "LangGraph store", "Command line")
    wanted = {f"{name}, {job}" for name in names for job in ("recall", "write")}
    assert {row["what"] for row in rows} == wanted | {"Chat helper, recall and write"}
    assert all(row["measured"] > 0 for row in rows)
