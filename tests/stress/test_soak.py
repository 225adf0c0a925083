import subprocess
import sys

import pytest

from memshard.loadtest.soak_history import Team, Violation
from memshard.loadtest.soak_traces import faults_in_files, faults_in_log, is_level
from support.cluster import clean_environment


def soak(directory, *flags):
    words = [sys.executable, "-m", "memshard.loadtest.soak", "--minutes", "0.25", *flags]
    environment = clean_environment(TMPDIR=str(directory))
    return subprocess.run(words, env=environment, capture_output=True, text=True, timeout=170)


@pytest.fixture
def short_path(tmp_path_factory):
    """Short enough for the shards' sockets."""
    return tmp_path_factory.mktemp("s")


@pytest.mark.services
def test_a_short_soak_with_every_fault_breaks_no_promise(short_path):
    run = soak(short_path)
    assert run.returncode == 0, run.stderr
    for fault in ("kill a shard", "crash the server", "freeze", "resize", "fail the bucket"):
        assert fault in run.stdout


@pytest.mark.services
def test_the_soak_fails_when_the_disks_go_back_in_time(short_path):
    run = soak(short_path, "--plant")
    assert run.returncode == 1
    assert "acknowledged data lost" in run.stderr


@pytest.mark.parametrize(
    ("number", "verdict"), list(enumerate(["lost", "returned", "crossed scopes", "doubled"]))
)
async def test_an_audit_notices_what_was_done_behind_its_back(server, number, verdict):
    async with server.async_client(timeout=60) as client:
        team = Team(client, 0, number, seed=1)
        ana, ben, _ = team.users
        for scope in (ana, ana, ben):
            await team.import_message(scope)
        marks = list(ana.items)
        await team.forget(ana)
        await team.audit(ana)
        [(kept, item)], [foreign] = ana.items.items(), ben.items
        marks.remove(kept)
        if verdict == "lost":
            await ana.memory.forget(item.id)
        else:
            mark = {"returned": marks[0], "crossed scopes": foreign, "doubled": kept}[verdict]
            await ana.memory.remember(mark, learn="off")
        with pytest.raises(Violation, match=verdict):
            await team.audit(ana)


@pytest.mark.parametrize(
    ("unit", "start", "leak"),
    [
        ("MiB resident", 80, 0.06),
        ("MiB resident", 300, 0.12),
        ("threads", 20, 0.1),
        ("descriptors", 35, 0.2),
        ("MiB", 0, 0.1),
    ],
)
def test_steady_growth_is_told_from_a_warm_up(unit, start, leak):
    assert not is_level([start + leak * step for step in range(180)], unit)
    assert is_level([start + 10 * leak * min(step, 60) for step in range(180)], unit)


@pytest.mark.parametrize(
    "line",
    [
        '{"level": "info", "message": "stored zqv00001x4q"}',
        '{"level": "error", "message": "a job failed", "error": "KeyError"}',
        '{"level": "warning", "message": "shard-1 stopped (exit status 1); starting it again"}',
        "Traceback (most recent call last):",
    ],
)
def test_text_errors_and_crashes_in_the_log_are_noticed(line):
    assert len(list(faults_in_log(f"memshard is serving\n{line}\n"))) == 1


def test_readable_text_on_disk_is_noticed(tmp_path):
    (tmp_path / "sealed").write_bytes(bytes(range(256)))
    assert not list(faults_in_files(tmp_path))
    (tmp_path / "plain").write_text("I like zqv00001x4q.")
    assert len(list(faults_in_files(tmp_path))) == 1
