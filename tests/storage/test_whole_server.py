"""Backup and deletion as an operator meets them: real processes, the SDK and the command line."""

import json
import shutil
import subprocess
import sys

import psutil
import pytest

from memshard.loadtest import replay
from memshard.protos.errors import UnauthenticatedError, UnavailableError
from memshard.testing import Server
from support.storage_site import MASTER_KEY, decryptable, files_of


def test_a_deleted_shard_comes_back_from_the_bucket_without_its_erased_user(tmp_path):
    bucket = tmp_path / "bucket"
    with Server(tmp_path, env={"MEMSHARD_MASTER_KEY": MASTER_KEY}) as server:
        with server.client(timeout=60) as client:
            ana, ben = client.user("ana"), client.user("ben")
            ana.remember(["I live in Ghent.", "I moved to Porto."], learn="wait")
            ben.remember("My locker word is plumtree93.", learn="wait")
            ben.erase()
            exported = list(ana.export())
        server.stop()
        (directory,) = (file.parent for file in tmp_path.glob("shards/*/shard.json"))
        objects = {str(path.relative_to(bucket)): data for path, data in files_of(bucket).items()}
        readable = b"".join(decryptable(objects, [directory]))
        assert b"Porto" in readable and b"plumtree93" not in readable

        shutil.rmtree(directory)
        command = ["wal", "replay", "--bucket", bucket, "--shard", directory.name]
        subprocess.run(
            [sys.executable, "-m", "memshard", *command, "--into", directory], check=True
        )

        with server.start().client(timeout=60) as client:
            assert list(client.user("ana").export()) == exported
            assert list(client.user("ben").messages()) == []


async def test_the_replay_benchmark_runs_and_gets_every_write_back():
    report = await replay.run(replay.parse_flags(["--writes", "200", "--users", "5"]))
    assert [row.measured > 0 for row in report.rows] == [True, True]


def test_serve_restarts_during_an_outage_with_its_data_and_its_api_keys(tmp_path):
    bucket, away = tmp_path / "bucket", tmp_path / "away"
    with Server(tmp_path) as server:
        command = [sys.executable, "-m", "memshard", "keys", "create", "--role", "admin", "--json"]
        made = subprocess.check_output([*command, "--address", server.address])
        key = json.loads(made)["secret"]
        with server.client(timeout=60, api_key=key) as client:
            client.user("ana").remember("before", learn="off")
        server.kill()
        bucket.rename(away)
        bucket.write_text("not a directory")

        with server.start().client(timeout=60) as client, pytest.raises(UnauthenticatedError):
            list(client.user("ana").messages())
        with server.client(timeout=60, api_key=key) as client:
            ana = client.user("ana")
            (secret,) = ana.remember("secret", learn="off").message_ids
            ana.remember("during", learn="off")
            assert [m.content for m in ana.messages()] == ["before", "secret", "during"]
            bucket.unlink()
            away.rename(bucket)
            ana.forget(secret)
        server.kill()
        shutil.rmtree(tmp_path / "shards" / "shard-0")

        server.flags = ["--restore-if-empty"]
        with server.start().client(timeout=60, api_key=key) as client:
            assert [m.content for m in client.user("ana").messages()] == ["before", "during"]


def test_with_its_bucket_elsewhere_serve_restarts_a_shard_in_an_outage_but_not_itself(tmp_path):
    bucket = tmp_path / "bucket"
    with Server(tmp_path / "data", flags=["--bucket", str(bucket)]) as server:
        with server.client(timeout=60) as client:
            client.user("ana").remember("before", learn="off")
            bucket.rename(tmp_path / "away")
            bucket.write_text("not a directory")
            psutil.Process(server.pid).children()[0].kill()
            assert [m.content for m in client.user("ana").messages()] == ["before"]
        server.kill()

        with pytest.raises(UnavailableError, match="--start-without-bucket"):
            server.start()
        server.flags.append("--start-without-bucket")
        with server.start().client(timeout=60) as client:
            assert [m.content for m in client.user("ana").messages()] == ["before"]
