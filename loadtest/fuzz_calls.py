"""Fuzz targets that go through a shard's real engine: requests, filters and a model's replies."""

import contextlib
import json
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from memshard.loadtest.engine import Engine
from memshard.loadtest.fuzz_formats import Case, expect
from memshard.loadtest.fuzz_inputs import SENTENCES, TIMES, Chance
from memshard.loadtest.scripted_model import Response, ScriptedModel, says
from memshard.protos import errors
from memshard.protos import memory_pb2 as pb
from memshard.protos.internal_pb2 import JoinSharedRequest
from memshard.shard.learn.settings import LearnSettings
from memshard.shard.memory.times import seconds
from memshard.shard.service import OPERATIONS

_REFUSALS = (
    errors.InvalidArgumentError,
    errors.NotFoundError,
    errors.AlreadyExistsError,
    errors.VersionConflictError,
    errors.FailedPreconditionError,
)
_CALLS_PER_CASE = 150
_METHODS = [name for name in OPERATIONS if name != "ArchiveShard"]
_OFTEN = ["Remember", "Import", "AddFact", "Recall", "Forget", "CorrectFact", "ReviewFact"] * 3
_OFTEN += ["Remember", "Import", "AddFact", "UpdateFact"] * 5
_TIME_FIELDS = "at valid_from since as_of recorded_at resolved_at updated_at"
_GOOD_TIMES = ("", *TIMES[:4], TIMES[5], TIMES[6], TIMES[8])
_USUAL = {
    **dict.fromkeys(_TIME_FIELDS.split(), _GOOD_TIMES),
    **dict.fromkeys(("content", "query", "summary"), SENTENCES),
    **dict.fromkeys(("subject", "entity", "name", "author"), ("", "", "ana", "Ida", "Rex")),
    "predicate": ("lives_in", "likes", "dislikes", "name", "sister", "works_at", "allergic_to"),
    "object": ("Porto", "Ghent", "jazz", "Ida", "ana"),
    **dict.fromkeys(("until", "valid_to", "expires_at"), ("",) * 12 + _GOOD_TIMES),
    "role": ("", "user", "user", "assistant", "tool"),
    "time_zone": ("", "Europe/Lisbon", "Pacific/Kiritimati"),
    "kind": ("event", "situation"),
    "parts_json": ("",) * 9 + ('[{"type": "text", "text": "I live in Ghent."}]',),
    "where_json": ("", '{"a.b": {"gte": 1}}'),
    "page_token": ("",) * 9 + ("f_gAAAAAAAAAAAAAAAAAAA==", "QAAAAAAAAAB__________w=="),
    **dict.fromkeys(("fact", "messages", "records", "state", "decision", "confidence"), ()),
}


@contextlib.asynccontextmanager
async def requests(directory: Path) -> AsyncIterator[Case]:
    """Each call works, or is refused. What was accepted can be read, loaded and imported again."""
    async with Engine(directory) as engine:

        async def case(chance: Chance) -> None:
            try:
                await _make_calls(engine, chance)
                await _check_scope(engine)
            finally:
                await engine.call("Erase", "ana")
                await engine.call("Erase", "copy")

        yield case


async def _make_calls(engine: Engine, chance: Chance) -> None:
    records: list[pb.Record] = []
    wild = chance.choice((0.01, 0.03, 0.2))
    for _ in range(_CALLS_PER_CASE):
        method = chance.choice(_METHODS + _OFTEN)
        if method.startswith("Erase") and chance.odds(0.9):
            continue
        usual = {**_USUAL, **_usual_ids(method, records)}
        request = OPERATIONS[method].request()
        chance.fill(request, usual, wild)
        if isinstance(request, pb.ImportRequest) and chance.odds(0.8):
            del request.records[1:]
        if isinstance(request, pb.RememberRequest):
            del request.messages[1:]
            # Background work would make the case depend on timing.
            request.learn = request.learn or request.WAIT
        if isinstance(request, JoinSharedRequest):
            # Or it would sit out an erase that no router goes on with.
            request.has_written = True
        body = request.SerializeToString()
        with contextlib.suppress(*_REFUSALS):
            await engine.send(
                method, "ana", chance.changed_bytes(body) if chance.odds(0.05) else body
            )
        if OPERATIONS[method].writes:
            records = await engine.export("ana")


def _usual_ids(method: str, records: list[pb.Record]) -> dict[str, list[str]]:
    """Ids that the scope holds, of the kind that the method takes, so that calls get far."""
    ids = {
        kind: [getattr(record, kind).id for record in records if getattr(record, kind).id] or ["x"]
        for kind in ("message", "fact", "episode")
    }
    every = [item_id for some in ids.values() for item_id in some]
    own = next((some for kind, some in ids.items() if method.endswith(kind.title())), every)
    return {
        "id": [f"i{n}" for n in range(99)] if method in ("Remember", "Import") else own,
        "item_id": every,
        "message_id": ids["message"] + [""] * len(ids["message"]),
        "superseded_by": ids["fact"] + [""] * len(ids["fact"]),
    }


async def _check_scope(engine: Engine) -> None:
    await engine.call("CompileProfile", "ana")
    records = await engine.export("ana")
    for fact in (record.fact for record in records if record.HasField("fact")):
        period = [seconds(at) for at in (fact.valid_from, fact.valid_to) if at]
        expect(fact.sources and period == sorted(period), "a fact has no source or no period")
    await engine.call("Import", "copy", records=records)
    for user in ("ana", "copy"):
        await engine.call("Recall", user, query=" ".join(SENTENCES), min_score=0, strict=True)
    for record in records:
        if item_id := record.message.id or record.fact.id or record.episode.id:
            with contextlib.suppress(errors.NotFoundError):
                await engine.call("Forget", "ana", id=item_id)
    left = {record.WhichOneof("item") for record in await engine.export("ana")}
    expect(not left & {"message", "episode"}, "something outlived being forgotten")


_WHERE = {
    "$or": [{"a": {"gte": 1, "lt": "x"}}, {"a.b": {"in": [1, "x", None]}}, {"c": {}}],
    "$and": [{"$not": {"a": {"contains": "x"}}}, {"a": {"exists": True, "ne": [1]}}],
}


@contextlib.asynccontextmanager
async def filters(directory: Path) -> AsyncIterator[Case]:
    """A filter is refused, or it and its negation split the messages between them."""
    async with Engine(directory) as engine:
        ids, seeded = set(), Chance(0)
        for _ in range(60):
            message = pb.Message(content="tea", metadata_json=json.dumps({"a": seeded.value()}))
            with contextlib.suppress(errors.InvalidArgumentError):
                stored = await engine.call("Remember", "ana", messages=[message], learn="OFF")
                ids.update(stored.message_ids)

        async def passing(where: str) -> set[str]:
            given: dict[str, Any] = {"filter": pb.Filter(where_json=where)}
            listed = await engine.call("ListMessages", "ana", **given)
            found = await engine.call("Recall", "ana", query="tea", limit=99, min_score=0, **given)
            passed = {message.id for message in listed.messages}
            expect(passed == {message.id for message in found.messages}, "recall and list differ")
            return passed

        async def case(chance: Chance) -> None:
            where = chance.changed_json(_WHERE) if chance.odds(0.5) else json.dumps(chance.value())
            with contextlib.suppress(errors.InvalidArgumentError):
                passed, rest = await passing(where), await passing(f'{{"$not": {where}}}')
                expect(rest == ids - passed, "$not is not the complement")

        yield case


_SAID = "I moved to Porto last week. I left Harbor Labs. My father died yesterday."
_CITED = {"turn": 1, "confidence": 0.9}
_ANSWER = {
    "facts": [
        {"subject": "I", "predicate": "lives_in", "object": "Porto", "topic": "", "past": False}
        | {"when": "last week", "quote": "I moved to Porto last week", **_CITED}
    ],
    "retractions": [{"fact": "f1", "quote": "I left Harbor Labs", **_CITED}],
    "episodes": [
        {"summary": "Their father died", "kind": "event", "themes": ["grief"], "grave": True}
        | {"resolved": False, "when": "yesterday", "quote": "My father died yesterday", **_CITED}
    ],
}


@contextlib.asynccontextmanager
async def model_replies(directory: Path) -> AsyncIterator[Case]:
    """Whatever a model answers, its job fails with a cause or stores only what it can quote."""
    with ScriptedModel() as model:
        learn = LearnSettings(model_url=model.url, model_name="scripted")
        async with Engine(directory, learn=learn) as engine:

            async def case(chance: Chance) -> None:
                model.reset()
                content = chance.changed_json(_ANSWER)
                if chance.odds(0.2):
                    content = chance.text() + content + chance.text()
                reply = says(content)
                if chance.odds(0.3):
                    reply = Response(chance.changed_json(says(json.dumps(_ANSWER)).body).encode())
                model.script(reply)
                await engine.call("Erase", "ana")
                known = await engine.call(
                    "AddFact", "ana", predicate="works_at", object="Harbor Labs"
                )
                with contextlib.suppress(errors.FailedPreconditionError):
                    said = [pb.Message(content=_SAID)]
                    await engine.call("Remember", "ana", messages=said, learn="WAIT")
                await engine.call("GetFact", "ana", id=known.id)
                for record in await engine.export("ana"):
                    sources = (*record.fact.sources, *record.episode.sources)
                    expect(all(s.quote in _SAID for s in sources), "a quote is invented")
                await _check_scope(engine)
                await engine.call("Erase", "copy")

            yield case
