"""The batched stream, with a real gRPC server on loopback."""

import asyncio

import grpc
import pytest

from memshard.protos import errors, limits
from memshard.protos.stream import StreamClient, StreamServer
from memshard.protos.transport import CHANNEL_OPTIONS, SERVER_OPTIONS, bearer


class Peer:
    """Echoes, fails or holds a call, by its method."""

    def __init__(self):
        self.held = []
        self.port = 0

    async def start(self):
        self.server = grpc.aio.server(options=SERVER_OPTIONS)
        self.streams = StreamServer(self.accept)
        self.streams.add_to(self.server)
        self.port = self.server.add_insecure_port(f"127.0.0.1:{self.port}")
        await self.server.start()

    def accept(self, metadata):
        if metadata.get("authorization") != "Bearer right":
            raise errors.UnauthenticatedError("wrong key")
        return self.handle

    def handle(self, call, done):
        if call.method == "Fail":
            raise errors.OverloadedError("später", retry_after_ms=7)
        if call.method == "Hold":
            self.held.append((call, done))
        else:
            done(call.body)

    async def until_holding(self, count):
        while len(self.held) < count:
            await asyncio.sleep(0.005)


@pytest.fixture
async def peer():
    peer = Peer()
    await peer.start()
    async with grpc.aio.insecure_channel(f"127.0.0.1:{peer.port}", CHANNEL_OPTIONS) as channel:
        peer.channel = channel
        yield peer
    await peer.server.stop(None)


@pytest.fixture
async def client(peer):
    client = StreamClient(peer.channel, bearer("right"), most_calls=3000)
    yield client
    await client.close()


async def test_each_of_many_calls_gets_its_own_reply_whatever_its_size(client):
    bodies = [str(n).encode() for n in range(2500)] + [b"", bytes(limits.REQUEST_BYTES)] * 3
    assert await asyncio.gather(*(client.call("Echo", body, 30) for body in bodies)) == bodies


async def test_a_held_call_does_not_delay_later_ones(peer, client):
    held = client.call("Hold", b"", 30, b"key", "trace")
    assert await client.call("Echo", b"quick", 30) == b"quick"
    call, done = peer.held[0]
    assert (call.key, call.trace) == (b"key", "trace") and 0 < call.timeout_ms <= 30_000
    done(b"slow")
    assert await held == b"slow"


async def test_more_frames_than_may_be_unread_go_through_though_none_is_answered(peer):
    client = StreamClient(peer.channel, bearer("right"), most_unread=2)
    for count in range(1, 8):
        client.call("Hold", b"", 60).cancel()
        await peer.until_holding(count)
    assert await client.call("Echo", b"through", 60) == b"through"
    await client.close()


async def test_an_error_keeps_its_class_message_and_retry_hint(client):
    with pytest.raises(errors.OverloadedError, match="später") as caught:
        await client.call("Fail", b"", 30)
    assert caught.value.retry_after_ms == 7


async def test_a_refused_stream_fails_its_calls_with_the_cause(peer):
    client = StreamClient(peer.channel, bearer("wrong"))
    for _ in range(3):
        with pytest.raises(errors.UnauthenticatedError):
            await client.call("Echo", b"", 30)
    await client.close()


async def test_a_short_deadline_fires_behind_a_long_one_and_a_late_reply_is_dropped(peer, client):
    patient = client.call("Hold", b"", 60)
    await peer.until_holding(1)
    with pytest.raises(errors.DeadlineExceededError):
        await client.call("Hold", b"", 0.2)
    for _, done in reversed(peer.held):
        done(b"late")
    assert await patient == b"late"
    assert len(client) == 0


async def test_calls_past_the_bounds_are_refused_at_once(client):
    with pytest.raises(errors.InvalidArgumentError, match="the limit is"):
        await client.call("Echo", bytes(limits.REQUEST_BYTES + 1), 30)
    calls = [client.call("Echo", b"", 30) for _ in range(3001)]
    assert isinstance(calls.pop().exception(), errors.OverloadedError)
    await asyncio.gather(*calls)


async def test_a_dead_server_fails_waiting_calls_and_its_successor_is_found(peer, client):
    held = client.call("Hold", b"", 60)
    await peer.until_holding(1)
    await peer.server.stop(None)
    with pytest.raises(errors.UnavailableError):
        await held
    with pytest.raises(errors.UnavailableError):
        await client.call("Echo", b"", 60)
    await peer.start()
    while await asyncio.gather(client.call("Echo", b"up", 5), return_exceptions=True) != [b"up"]:
        await asyncio.sleep(0.05)


async def test_a_draining_server_answers_what_it_took_and_then_stops(peer, client):
    held = client.call("Hold", b"", 60)
    await peer.until_holding(1)
    peer.streams.drain()
    assert await client.call("Echo", b"meanwhile", 60) == b"meanwhile"
    stopping = asyncio.ensure_future(peer.server.stop(600))
    await asyncio.sleep(0.1)
    peer.held[0][1](b"finished")
    assert await held == b"finished"
    await stopping
