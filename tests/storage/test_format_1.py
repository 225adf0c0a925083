"""A data directory written in format 1 opens whole in every later version, on any date.

If this fails, mend the code. The fixture stands for data that users have, and is never remade.
"""

import json
import shutil
import tarfile
import time
from collections import defaultdict
from pathlib import Path

import pytest

from memshard.client.records import parse_record
from memshard.common.bucket import DirectoryBucket
from memshard.common.settings import DAY_S
from memshard.protos.scopes import scope_key
from memshard.shard.calls import settled
from memshard.shard.service import OPERATIONS, ShardService
from memshard.shard.settings import EngineSettings
from memshard.shard.storage.settings import StorageSettings
from memshard.testing import Server

FIXTURE = Path(__file__).parents[1] / "fixtures" / "format-1"
UNSHIPPED = ("user", "eli")


@pytest.fixture
def data(tmp_path):
    with tarfile.open(FIXTURE / "data.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "data"


@pytest.fixture
def expected():
    scopes = defaultdict(list)
    for line in (FIXTURE / "export.jsonl").read_bytes().splitlines()[1:-1]:
        record = json.loads(line)
        scope = record.pop("scope")
        scopes[scope["kind"], scope["id"]].append(parse_record(record))
    return dict(scopes)


def connect(server):
    return server.client(timeout=60, api_key=(FIXTURE / "dummy-api-key.txt").read_text().strip())


def exported(client):
    return {(s.kind, s.id): list(map(parse_record, s.export())) for s in client.scopes()}


def test_a_server_finds_all_of_it_and_can_go_on(data, expected):
    with Server(data, shards=2) as server, connect(server) as client:
        assert exported(client) == expected
        assert UNSHIPPED in expected and ("user", "ben") not in expected
        assert "plumtree93" not in str(expected) and "quince41" not in str(expected)

        ana, choir = client.user("ana"), client.group("choir")
        homes = ana.facts(predicate="lives_in", history=True)
        assert [(f.object, f.state) for f in homes] == [
            ("Ghent", "superseded"),
            ("Porto", "current"),
        ]
        assert [review.fact.object for review in client.reviews()] == ["accordion music"]
        assert list(ana.jobs())
        assert "Porto" in ana.recall("where does she live?", strict=True).text
        assert "crypt" in choir.recall("where is the rehearsal?", strict=True).text

        ana.add_fact("lives_in", "Turku", at="2024-09-01")
        assert [fact.object for fact in ana.facts(predicate="lives_in")] == ["Turku"]
        assert ana.erase().shared_messages == 1


def test_its_bucket_alone_restores_all_that_was_shipped(data, expected):
    shutil.rmtree(data / "shards")
    del expected[UNSHIPPED]
    with Server(data, shards=2, flags=["--restore-if-empty"]) as server, connect(server) as client:
        assert exported(client) == expected


@pytest.mark.parametrize("years", [-2, 30])
async def test_it_reads_the_same_on_another_date_and_after_archiving(data, expected, years):
    def clock():
        return time.time() + years * 365 * DAY_S

    found, export, bucket = {}, OPERATIONS["Export"], DirectoryBucket(data / "bucket")
    settings = EngineSettings(storage=StorageSettings(master_key_file=data / "master.key"))
    for directory in data.glob("shards/*"):
        service = await ShardService.open(directory, directory.name, bucket, settings, clock)
        try:
            await settled(service.handle("ArchiveShard", b"", b""))
            for scope in expected:
                request = export.request(page_size=1000).SerializeToString()
                reply = service.handle("Export", scope_key("default", *scope), request)
                page = export.response.FromString(await settled(reply))
                if page.records:
                    found[scope] = list(page.records)
        finally:
            await service.close()
    assert found == expected
