"""A few cases of each fuzz target, and each finding of a longer run by itself."""

import contextlib
import json
import re
import zlib

import grpc
import pytest

from memshard.client.records import parse_record
from memshard.loadtest import fuzz
from memshard.protos import memory_pb2 as pb
from memshard.protos.errors import DataLossError, InvalidArgumentError
from memshard.protos.stream import SERVICE
from memshard.protos.transport import CHANNEL_OPTIONS
from memshard.shard.storage.log_format import Group, encode_group
from support.engine import Engine
from support.model_extraction import extract
from support.scripted_model import ScriptedModel, answer, episode, fact

CASES = {"image": 6, "pack": 6, "model-replies": 6, "requests": 4, "frames": 100}


@pytest.mark.filterwarnings("ignore:Bool value:FutureWarning")
@pytest.mark.parametrize("target", fuzz.TARGETS)
async def test_the_first_cases_of_a_target_find_nothing(target):
    count = CASES.get(target, 1000)
    assert await fuzz.fuzz(target, range(count)) == (count, [])


async def test_a_target_that_crashes_is_reported_once_with_its_case(monkeypatch):
    @contextlib.asynccontextmanager
    async def brittle(_directory):
        async def case(chance):
            zlib.decompress(chance.changed_bytes(zlib.compress(b"text")))

        yield case

    monkeypatch.setitem(fuzz.TARGETS, "brittle", brittle)
    _, [finding] = await fuzz.fuzz("brittle", range(20))
    assert finding.startswith("case ") and "decompressing" in finding


def test_a_log_group_that_holds_no_entries_is_damage():
    with pytest.raises(DataLossError):
        Group(1, 1, 0, encode_group(1, 1, 0, [7])).entries()


async def test_an_image_whose_manifest_lacks_a_chunk_is_damage_and_not_an_empty_scope(tmp_path):
    async with Engine(tmp_path) as engine:
        await engine.call("Remember", "ana", messages=[pb.Message(content="Hi")], learn="OFF")
        engine.days_ahead = 100
        await engine.call("ArchiveShard")
        [manifest] = engine.bucket_directory.glob("**/image-*/manifest")
        whole = manifest.read_bytes()
        manifest.write_bytes(re.sub(rb'"chunks":\[.*?\]', b'"chunks":[]', whole))
        with pytest.raises(DataLossError):
            await engine.export("ana")
        manifest.write_bytes(whole)
        assert len(await engine.export("ana")) == 1


def test_a_stream_frame_that_cannot_be_parsed_is_an_invalid_argument(server):
    with grpc.insecure_channel(server.address, CHANNEL_OPTIONS) as channel:
        replies = channel.stream_stream(f"/{SERVICE}/Exchange")(iter([b"\x0a\x05a"]), timeout=30)
        with pytest.raises(grpc.RpcError) as failure:
            list(replies)
    assert failure.value.code() == grpc.StatusCode.INVALID_ARGUMENT


@pytest.mark.parametrize("text", ['{"fact": {"state": 1e999}}', '{"\\ud800": 1}'])
def test_a_record_that_trips_up_protobuf_is_refused(text):
    with pytest.raises(InvalidArgumentError, match="not an exported record"):
        parse_record(json.loads(text))


def test_an_imported_fact_that_ends_before_it_begins_is_refused(user):
    fact = {"id": "f", "subject": "ana", "predicate": "likes", "object": "tea", "state": "ENDED"}
    with pytest.raises(InvalidArgumentError, match="ends before"):
        user.import_records(
            [{"fact": fact | {"valid_from": "2025-01-01", "valid_to": "2024-01-01"}}]
        )


def test_an_ending_goes_with_the_only_source_that_it_followed(user):
    first, second = user.remember(["Tea?", "Tea again?"], learn="off").message_ids
    unsure = {"predicate": "likes", "object": "tea", "confidence": 0.1}
    user.add_fact(**unsure, message_id=first, at="2024-01-01", until="2024-03-01")
    waiting = user.add_fact(**unsure, message_id=second, at="2024-06-01")
    user.forget(first)
    user.approve(waiting.id)
    [fact] = user.facts(history=True)
    assert (fact.id, fact.state, fact.valid_from.month) == (waiting.id, "current", 6)


async def test_a_lone_surrogate_deep_in_a_models_reply_costs_only_its_entry():
    good = fact("lives_in", "Porto", "I live in Porto")
    with ScriptedModel() as model:
        bad = episode("Lives there", "I live in Porto", themes=["\ud800"])
        model.script(answer(good, "\ud800", episodes=[bad]))
        found = await extract(model, "I live in Porto.")
    assert [it.object for it in found.facts] == ["Porto"] and found.rejected


def test_a_date_before_the_first_year_leaves_a_scope_that_can_be_imported(client, user):
    said = {"content": "I moved to Porto last week.", "at": "0002-01-01T00:00Z"}
    user.remember(said, learn="wait")
    assert [fact.object for fact in user.facts()] == ["Porto"]
    assert client.user(f"copy-of-{user.id}").import_records(user.export()).skipped == 0
