"""Backup and deletion as an operator meets them: real processes, the SDK and the command line."""

import shutil
import subprocess
import sys

from memshard.loadtest import replay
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
