"""The serving end of the batched stream. A stream ends only once its calls are answered."""

import asyncio
import contextlib
import math
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from memshard.protos import limits
from memshard.protos.errors import InvalidArgumentError, MemshardError, OverloadedError
from memshard.protos.stream_pb2 import Call, Calls, Replies
from memshard.protos.stream_terms import (
    FRAME_BYTES,
    FRAME_ITEMS,
    PARTING_S,
    QUEUE_BYTES,
    RETRY_AFTER_MS,
    SERVICE,
    STREAM_CALLS,
    Done,
    Outcome,
)
from memshard.protos.transport import WIRE_BYTES, abort, error_text

Handler = Callable[[Call, Done], None]
Turn = Callable[[], Awaitable[None]]
"""Awaited before a stream hands in its next few calls."""

_TURN_CALLS = 64


class StreamServer:
    """`accept` takes a new stream's metadata, and returns the handler of its calls.

    Both may raise a MemshardError. It goes back as the reply to a call, never as the stream's
    status, which gRPC loses when the client is in the middle of a write.
    """

    def __init__(
        self,
        accept: Callable[[Mapping[str, Any]], Handler],
        *,
        lifetime_s: float = math.inf,
        turn_of: Callable[[Mapping[str, Any]], Turn] | None = None,
    ) -> None:
        self._accept = accept
        self._turn_of = turn_of
        self._lifetime_s = lifetime_s
        self._streams: set[_ServedStream] = set()
        self._draining = False

    def add_to(self, server: grpc.aio.Server) -> None:
        method: Any = grpc.stream_stream_rpc_method_handler(self._exchange)
        handler = grpc.method_handlers_generic_handler(SERVICE, {"Exchange": method})
        server.add_generic_rpc_handlers([handler])

    def drain(self) -> None:
        """Ask clients to leave. Each stream ends once its calls are answered."""
        self._draining = True
        for stream in self._streams:
            stream.announce_closing()

    async def _exchange(self, _requests: Any, context: Any) -> None:
        stream = _ServedStream(context)
        try:
            metadata = dict(context.invocation_metadata())
            handler = self._accept(metadata)
            stream.turn = self._turn_of(metadata) if self._turn_of else None
        except MemshardError as error:
            handler = partial(_refuse, error)
            stream.lifetime_s = 1.0
        stream.lifetime_s = min(stream.lifetime_s, self._lifetime_s)
        self._streams.add(stream)
        if self._draining:
            stream.announce_closing()
        try:
            await stream.run(handler)
        except DecodeError:
            await abort(context, InvalidArgumentError("a frame is not a Calls message"))
        finally:
            self._streams.discard(stream)


def _refuse(error: MemshardError, _call: Call, done: Done) -> None:
    done(error)


class _ServedStream:
    def __init__(self, context: Any) -> None:
        self.lifetime_s = math.inf
        self.turn: Turn | None = None
        self._context = context
        self._unanswered = 0
        self._replies: deque[tuple[int, Outcome]] = deque()
        self._reply_bytes = 0
        self._frames_read = 0
        self._must_write = self._is_closing = self._may_end = False
        self._changed = asyncio.Event()
        self._has_room = asyncio.Event()

    def announce_closing(self) -> None:
        self._must_write = self._is_closing = True
        self._changed.set()
        asyncio.get_running_loop().call_later(PARTING_S, self._end_when_idle)

    def _end_when_idle(self, _reader: object = None) -> None:
        self._may_end = True
        self._changed.set()

    async def run(self, handler: Handler) -> None:
        await self._context.send_initial_metadata(())
        loop = asyncio.get_running_loop()
        reader = loop.create_task(self._read(handler))
        reader.add_done_callback(self._end_when_idle)
        ending = loop.call_later(self.lifetime_s, self.announce_closing)
        try:
            while self._unanswered or not self._may_end:
                if self._replies or self._must_write:
                    # A failed write means that the client is gone, and gRPC cancels this task.
                    with contextlib.suppress(grpc.aio.InternalError):
                        await self._context.write(self._take_frame())
                    self._has_room.set()
                else:
                    self._changed.clear()
                    await self._changed.wait()
            if reader.done():
                reader.result()
        finally:
            reader.cancel()
            ending.cancel()

    async def _read(self, handler: Handler) -> None:
        answer, in_turn = self._answer, 0
        while (data := await self._context.read()) is not grpc.aio.EOF:
            frame = Calls.FromString(data)
            self._frames_read += 1
            if frame.acknowledge:
                self._must_write = True
                self._changed.set()
            # A turn ends between frames where it can, so that a small frame stays one batch.
            most_in_turn = _TURN_CALLS if in_turn >= _TURN_CALLS else in_turn + _TURN_CALLS
            for call in frame.calls:
                if in_turn >= most_in_turn and self.turn:
                    await self.turn()
                    in_turn, most_in_turn = 0, _TURN_CALLS
                in_turn += 1
                # A client that does not read its replies is not listened to.
                while self._unanswered >= STREAM_CALLS or self._reply_bytes > QUEUE_BYTES // 2:
                    self._has_room.clear()
                    await self._has_room.wait()
                self._unanswered += 1
                try:
                    handler(call, partial(answer, call.id))
                except MemshardError as error:
                    answer(call.id, error.with_traceback(None))

    def _answer(self, call_id: int, outcome: Outcome) -> None:
        if isinstance(outcome, bytes):
            size = len(outcome)
            if size > WIRE_BYTES - limits.KIB:
                outcome = MemshardError(f"the reply is {size:,} bytes, too large to send")
            elif self._reply_bytes + size > QUEUE_BYTES:
                outcome = OverloadedError("too many replies wait", retry_after_ms=RETRY_AFTER_MS)
            else:
                self._reply_bytes += size
        if not self._replies:
            self._changed.set()
        self._replies.append((call_id, outcome))

    def _take_frame(self) -> bytes:
        frame = Replies(closing=self._is_closing, frames_read=self._frames_read)
        size, replies = 0, self._replies
        add = frame.replies.add
        for _ in range(min(len(replies), FRAME_ITEMS)):
            call_id, outcome = replies[0]
            if isinstance(outcome, bytes):
                if size + len(outcome) > FRAME_BYTES and frame.replies:
                    break
                reply = add()
                reply.id, reply.body = call_id, outcome
                size += len(outcome)
            elif size > FRAME_BYTES:
                break
            else:
                body, wait_ms = error_text(outcome).encode(), outcome.retry_after_ms
                add(id=call_id, body=body, reason=outcome.reason, retry_after_ms=wait_ms)
            replies.popleft()
        self._must_write = False
        self._reply_bytes -= size
        self._unanswered -= len(frame.replies)
        return frame.SerializeToString()
