"""Fuzz targets for bytes and files. Each is a context that yields a function to try one case."""

import asyncio
import contextlib
import io
import json
import struct
import zlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from pathlib import Path
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from memshard.client.integrations import exports, files, foreign
from memshard.loadtest.engine import Engine
from memshard.loadtest.fuzz_inputs import SENTENCES, Chance
from memshard.protos import memory_pb2 as pb
from memshard.protos.errors import DataLossError, FailedPreconditionError, InvalidArgumentError
from memshard.protos.stream import SERVICE, StreamClient, StreamServer
from memshard.protos.stream_pb2 import Call, Calls, Replies
from memshard.protos.transport import CHANNEL_OPTIONS
from memshard.shard.storage.log_format import HEADER_BYTES, WRITE, decode_groups, encode_group

Case = Callable[[Chance], Awaitable[None]]

DAMAGE = (DataLossError, FailedPreconditionError)
"""What damage is reported as. The second says "a newer format"."""


class Finding(Exception):
    """A wrong result."""


def expect(holds: object, otherwise: str) -> None:
    if not holds:
        raise Finding(otherwise)


@contextlib.asynccontextmanager
async def log(_: Path) -> AsyncIterator[Case]:
    """A damaged log gives a prefix of its groups, and ends quietly only between two of them."""
    groups = [
        encode_group(n, 1, n, [(b"scope", WRITE, [(b"a", b"b")], {b"k": b"MSL" * n, b"x": None})])
        for n in range(1, 6)
    ]

    async def case(chance: Chance) -> None:
        data, read = chance.changed_bytes(b"".join(groups)), []
        with contextlib.suppress(*DAMAGE):
            for group in decode_groups(data, "the log", 1):
                read.append(group.data)
            expect(b"".join(read) == data, "damage went unnoticed")
        expect(read == groups[: len(read)], "a damaged group was read")
        with contextlib.suppress(*DAMAGE):
            for group in decode_groups(_with_checksums(groups[0], chance), "the log", 1):
                group.entries()

    yield case


def _with_checksums(group: bytes, chance: Chance) -> bytes:
    """Another payload that passes the checksums, as a bug in its writer would leave it."""
    payload = chance.changed_bytes(group[HEADER_BYTES:])
    fields = group[:4] + struct.pack(">I", len(payload)) + group[8 : HEADER_BYTES - 8]
    fields += struct.pack(">I", zlib.crc32(payload))
    return fields + struct.pack(">I", zlib.crc32(fields)) + payload


def image(directory: Path) -> contextlib.AbstractAsyncContextManager[Case]:
    return _archived(directory, "**/image-*/*", idle=True)


def pack(directory: Path) -> contextlib.AbstractAsyncContextManager[Case]:
    return _archived(directory, "**/pack-*/*", idle=False)


@contextlib.asynccontextmanager
async def _archived(directory: Path, pattern: str, *, idle: bool) -> AsyncIterator[Case]:
    """A damaged object gives DATA_LOSS or the right answer, and the right answer once mended."""
    async with Engine(directory) as engine:

        async def case(chance: Chance) -> None:
            before = set(engine.bucket_directory.glob(pattern))
            said = [pb.Message(content=text) for text in SENTENCES[:6]]
            await engine.call("Remember", "ana", messages=said, learn="WAIT")
            await engine.call("CompileProfile", "ana")
            whole = await engine.export("ana")
            engine.days_ahead += 100
            if not idle:
                await engine.call("GetProfile", "ana")
            try:
                await engine.call("ArchiveShard")
                file = chance.choice(sorted(set(engine.bucket_directory.glob(pattern)) - before))
                good = file.read_bytes()
                if file.name == "manifest" and chance.odds(0.7):
                    document, *rest = good.partition(b"\n")
                    changed = chance.changed_json(json.loads(document)).encode()
                    file.write_bytes(b"".join([changed, *rest]))
                else:
                    file.write_bytes(chance.changed_bytes(good))
                with contextlib.suppress(*DAMAGE):
                    expect(await engine.export("ana") == whole, "damage changed the answer")
                file.write_bytes(good)
                expect(await engine.export("ana") == whole, "mending did not bring it back")
            finally:
                await engine.call("Erase", "ana")

        yield case


@contextlib.asynccontextmanager
async def frames(_: Path) -> AsyncIterator[Case]:
    """Both ends of the stream answer each call, or end with a status that names the fault."""
    reply = b""

    async def misbehave(requests: Any, _context: Any) -> AsyncIterator[bytes]:
        async for _ in requests:
            yield reply
            return

    method: Any = grpc.stream_stream_rpc_method_handler(misbehave)
    echo, liar = grpc.aio.server(), grpc.aio.server()
    StreamServer(lambda _: lambda call, done: done(call.body)).add_to(echo)
    liar.add_generic_rpc_handlers(
        [grpc.method_handlers_generic_handler(SERVICE, {"Exchange": method})]
    )
    async with contextlib.AsyncExitStack() as stack:
        channels = []
        for server in (echo, liar):
            address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
            await server.start()
            stack.push_async_callback(server.stop, None)
            channel = grpc.aio.insecure_channel(address, CHANNEL_OPTIONS)
            channels.append(await stack.enter_async_context(channel))

        async def case(chance: Chance) -> None:
            nonlocal reply
            calls = Calls(calls=[Call(id=n, method="Recall", body=b"abc") for n in range(3)])
            await _send_frame(channels[0], chance.changed_bytes(calls.SerializeToString()))
            replies = Replies(frames_read=1)
            replies.replies.add(id=1, body=b"no", reason="NOT_FOUND", retry_after_ms=5)
            reply = chance.changed_bytes(replies.SerializeToString())
            client = StreamClient(channels[1])
            answer = client.call("Recall", b"", 600)
            await asyncio.wait([answer])
            answer.exception()
            await client.close()

        yield case


async def _send_frame(channel: grpc.aio.Channel, data: bytes) -> None:
    try:
        sent = [(call.id, call.body) for call in Calls.FromString(data).calls]
    except DecodeError:
        sent = None
    exchange: Any = channel.stream_stream(f"/{SERVICE}/Exchange")
    stream = exchange()
    await stream.write(data)
    if sent is not None:
        await stream.done_writing()
    try:
        echoed = [
            (reply.id, reply.body)
            async for frame in stream
            for reply in Replies.FromString(frame).replies
        ]
    except grpc.aio.AioRpcError as error:
        refused = sent is None and error.code() == InvalidArgumentError.code
        expect(refused, f"the stream ended with {error.code().name}")
    else:
        expect(echoed == sent, "the calls were not answered once each")


_MEM0_ROW = {
    "id": "a1",
    "memory": "Likes tea",
    "user_id": "ana",
    "role": "user",
    "metadata": {},
    "created_at": "2025-03-04T09:00:00-07:00",
    "expiration_date": "2031-01-01",
    "run_id": "r",
    "agent_id": "bot",
    "actor_id": "Ana",
    "categories": ["food"],
}
_CHAT = {
    "id": 7,
    "user": "ana",
    "created": 1_700_000_000,
    "metadata": {"a": {}},
    "messages": [
        {"role": "user", "content": "Hi", "date": "4.3.2025", "time": "10:00", "id": 1},
        {"role": "assistant", "content": [{"type": "text", "text": "Hello"}], "tool_calls": [{}]},
        {"role": "user", "content": "Bye", "name": "A", "author": 3, "expires_at": "2031-01-01"},
    ],
}
_ANA = {"scope": {"kind": "user", "id": "ana"}}
_EXPORT = [
    {"memshard_export": 1, "of": "tenant"},
    {**_ANA, "message": {"id": "m1", "content": "Hi", "at": "2025-03-04", "score": 0.5}},
    {**_ANA, "fact": {"id": "f", "state": "CURRENT", "confidence": 1, "sources": [{}]}},
    {**_ANA, "profile": {"version": "1", "narrative_fact_ids": ["f"]}},
    {"end": {"records": 3}},
]


@contextlib.asynccontextmanager
async def importers(_: Path) -> AsyncIterator[Case]:
    """A file gives rows that can be sent and problems with a place, or is refused as a whole."""
    defaults = foreign.Defaults()
    readers: list[tuple[Callable[[files.Values], Iterator[files.Entry]], list[Any]]] = [
        (lambda values: foreign.read_mem0(values, defaults), [{"results": [_MEM0_ROW] * 2}]),
        (lambda values: foreign.read_chat(values, defaults), [_CHAT, [_CHAT]]),
        (exports.read, _EXPORT),
    ]

    async def case(chance: Chance) -> None:
        read, good = chance.choice(readers)
        bad = chance.randrange(len(good))
        lines = (
            chance.changed_json(it) if n == bad else json.dumps(it) for n, it in enumerate(good)
        )
        values = files.json_values(io.StringIO("\n".join(lines)), one_a_line=chance.odds(0.5))
        with contextlib.suppress(InvalidArgumentError, FailedPreconditionError):
            for entry in read(values):
                expect(isinstance(entry, files.Row) or entry.place, "a problem has no place")
                if isinstance(entry, files.Row):
                    entry.item.SerializeToString()

    yield case
