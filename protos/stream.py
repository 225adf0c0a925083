"""Both ends of the batched stream. A call costs a callback: never a task, and never a timer.

A writer sends whatever has queued and waits for nothing else. Every call is answered once.
"""

import asyncio
import contextlib
import itertools
import math
import time
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from memshard.protos import limits
from memshard.protos.errors import (
    DeadlineExceededError,
    InvalidArgumentError,
    MemshardError,
    OverloadedError,
    UnavailableError,
    error_from_wire,
)
from memshard.protos.stream_pb2 import Call, Calls, Replies
from memshard.protos.transport import WIRE_BYTES, Metadata, abort, error_from_rpc, error_text

SERVICE = "memshard.v1.Batch"

Outcome = bytes | MemshardError
Done = Callable[[Outcome], None]
"""Takes a call's outcome, once, perhaps before the call returns. It must not raise."""
Handler = Callable[[Call, Done], None]
Turn = Callable[[], Awaitable[None]]
"""Awaited before a stream hands in its next few calls."""

_FRAME_BYTES = limits.MIB
_FRAME_ITEMS = 1024
_QUEUE_BYTES = 64 * limits.MIB
_STREAM_CALLS = 16_384
_TURN_CALLS = 64
_SWEEP_GAP_S = 0.01
# How long one side waits for the other to end an idle stream.
_PARTING_S = 1.0
_RETRY_AFTER_MS = 50
_LONGEST_TIMEOUT_MS = 2**32 - 1


def settle(future: "asyncio.Future[bytes]", outcome: Outcome) -> None:
    """With its future bound, this is a `Done`."""
    if future.done():
        return
    if isinstance(outcome, bytes):
        future.set_result(outcome)
    else:
        future.set_exception(outcome)


class _Sent:
    """What one stream has carried."""

    def __init__(self) -> None:
        self.unanswered: set[int] = set()
        self.frames = self.frames_read = 0


class StreamClient:
    """Opens a stream on first use, and another after a failure. The channel stays the caller's.

    With `most_unread` frames on their way, calls wait here. In gRPC's buffers they would age
    unseen, and a busy server would take them in no faster than it answers.
    """

    def __init__(
        self,
        channel: grpc.aio.Channel,
        metadata: Metadata = (),
        *,
        most_calls: int = _STREAM_CALLS,
        most_unread: int = 32,
    ) -> None:
        exchange: Any = channel.stream_stream(f"/{SERVICE}/Exchange")
        self._open = partial(exchange, metadata=metadata)
        self._most_calls = most_calls
        self._most_unread = most_unread
        self._loop = asyncio.get_running_loop()
        self._ids = itertools.count(1)
        self._waiting: dict[int, tuple[float, Done]] = {}
        self._unsent: dict[int, tuple[str, bytes, bytes, str]] = {}
        self._unsent_bytes = 0
        self._queued = asyncio.Event()
        self._writer: asyncio.Task[None] | None = None
        self._readers: set[asyncio.Task[None]] = set()
        self._sweep_at = math.inf
        self._sweeper: asyncio.TimerHandle | None = None
        self._closed = False

    def __len__(self) -> int:
        """How many calls wait for an answer."""
        return len(self._waiting)

    def call(
        self, method: str, body: bytes, timeout_s: float, key: bytes = b"", trace: str = ""
    ) -> "asyncio.Future[bytes]":
        """The future fails with a MemshardError only, and may be cancelled."""
        future: asyncio.Future[bytes] = self._loop.create_future()
        self.send(method, body, time.monotonic() + timeout_s, partial(settle, future), key, trace)
        return future

    def send(
        self, method: str, body: bytes, deadline: float, done: Done, key: bytes, trace: str
    ) -> None:
        """Like `call` without the future. The deadline is on `time.monotonic`."""
        size = len(body)
        if size > limits.REQUEST_BYTES:
            message = f"the request is {size:,} bytes; the limit is {limits.REQUEST_BYTES:,}"
            return done(InvalidArgumentError(message))
        if len(self._waiting) >= self._most_calls or self._unsent_bytes + size > _QUEUE_BYTES:
            return done(
                OverloadedError("too many calls are waiting", retry_after_ms=_RETRY_AFTER_MS)
            )
        if self._closed:
            return done(UnavailableError("the connection was closed"))
        call_id = next(self._ids)
        self._waiting[call_id] = (deadline, done)
        if not self._unsent:
            self._wake_writer()
        self._unsent[call_id] = (method, body, key, trace)
        self._unsent_bytes += size
        if deadline < self._sweep_at:
            self._schedule_sweep(deadline)
        return None

    async def close(self) -> None:
        self._closed = True
        tasks = [*self._readers, *filter(None, [self._writer])]
        if self._readers and not self._waiting:
            # Ended and not cancelled, or gRPC would report to an event loop that may be gone.
            self._writer = None
            self._queued.set()
            await asyncio.wait(self._readers, timeout=_PARTING_S)
        for task in tasks:
            task.cancel()
        if self._sweeper:
            self._sweeper.cancel()
        self._fail(list(self._waiting), UnavailableError("the connection was closed"))
        await asyncio.gather(*tasks, return_exceptions=True)

    def _wake_writer(self) -> None:
        if self._writer is None:
            try:
                stream = self._open()
            except grpc.aio.UsageError:
                error = UnavailableError("the connection was closed")
                self._loop.call_soon(lambda: self._fail(list(self._unsent), error))
                return
            sent = _Sent()
            self._writer = self._loop.create_task(self._write(stream, sent))
            reader = self._loop.create_task(self._read(stream, sent, self._writer))
            self._readers.add(reader)
            reader.add_done_callback(self._readers.discard)
        self._queued.set()

    async def _write(self, stream: Any, sent: _Sent) -> None:
        this = asyncio.current_task()
        # The reader learns of the same failure, and reports it.
        with contextlib.suppress(grpc.RpcError, asyncio.InvalidStateError):
            await stream.wait_for_connection()
            while self._writer is this:
                if self._unsent and sent.frames - sent.frames_read < self._most_unread:
                    await stream.write(self._take_frame(sent))
                else:
                    self._queued.clear()
                    await self._queued.wait()
            await stream.done_writing()

    def _take_frame(self, sent: _Sent) -> bytes:
        frame, size, now = Calls(), 0, time.monotonic()
        add, unsent, waiting = frame.calls.add, self._unsent, self._waiting
        for call_id in list(itertools.islice(unsent, _FRAME_ITEMS)):
            if size and size + len(unsent[call_id][1]) > _FRAME_BYTES:
                break
            call = add()
            call.id = call_id
            call.method, body, key, trace = unsent.pop(call_id)
            call.body = body
            left_ms = (waiting[call_id][0] - now) * 1000
            call.timeout_ms = int(min(left_ms, _LONGEST_TIMEOUT_MS)) if left_ms > 1 else 1
            if key:
                call.key = key
            if trace:
                call.trace = trace
            size += len(body)
            sent.unanswered.add(call_id)
        self._unsent_bytes -= size
        sent.frames += 1
        frame.acknowledge = sent.frames - sent.frames_read >= self._most_unread
        return frame.SerializeToString()

    async def _read(self, stream: Any, sent: _Sent, writer: "asyncio.Task[None]") -> None:
        error: MemshardError = UnavailableError("the server ended the stream")
        try:
            while (data := await stream.read()) is not grpc.aio.EOF:
                frame = Replies.FromString(data)
                if frame.closing and self._writer is writer:
                    self._writer = None
                    self._queued.set()
                sent.frames_read = frame.frames_read
                if self._unsent:
                    self._wake_writer()
                self._deliver(frame, sent)
            if self._closed:
                # gRPC may still owe the writer a completion, which needs a running loop.
                await asyncio.wait([writer])
        except grpc.RpcError as failure:
            error = error_from_rpc(failure)
        except DecodeError:
            error = UnavailableError("the server sent a frame that is not a Replies message")
        finally:
            stream.cancel()
            writer.cancel()
            if self._writer is writer:
                self._writer = None
                sent.unanswered.update(self._unsent)
            self._fail(sorted(sent.unanswered), error)

    def _deliver(self, frame: Replies, sent: _Sent) -> None:
        for reply in frame.replies:
            call_id = reply.id
            sent.unanswered.discard(call_id)
            if (entry := self._waiting.pop(call_id, None)) is None:
                continue
            if reason := reply.reason:
                message = reply.body.decode(errors="replace")
                entry[1](error_from_wire(reason, message, retry_after_ms=reply.retry_after_ms))
            else:
                entry[1](reply.body)

    def _fail(self, call_ids: list[int], error: MemshardError) -> None:
        # Take all out first, since a callback may send again.
        failed = [self._waiting.pop(each) for each in call_ids if each in self._waiting]
        for call_id in call_ids:
            if unsent := self._unsent.pop(call_id, None):
                self._unsent_bytes -= len(unsent[1])
        for _, done in failed:
            done(type(error)(str(error), retry_after_ms=error.retry_after_ms))

    def _schedule_sweep(self, deadline: float) -> None:
        if self._sweeper:
            self._sweeper.cancel()
        self._sweep_at = deadline
        delay_s = max(deadline - time.monotonic(), _SWEEP_GAP_S)
        self._sweeper = self._loop.call_later(delay_s, self._sweep)

    def _sweep(self) -> None:
        now, self._sweep_at = time.monotonic(), math.inf
        late = [call_id for call_id, (deadline, _) in self._waiting.items() if deadline <= now]
        self._fail(late, DeadlineExceededError("no answer before the deadline"))
        earliest = min((deadline for deadline, _ in self._waiting.values()), default=math.inf)
        if earliest < self._sweep_at:
            self._schedule_sweep(earliest)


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
        asyncio.get_running_loop().call_later(_PARTING_S, self._end_when_idle)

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
                while self._unanswered >= _STREAM_CALLS or self._reply_bytes > _QUEUE_BYTES // 2:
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
            elif self._reply_bytes + size > _QUEUE_BYTES:
                outcome = OverloadedError("too many replies wait", retry_after_ms=_RETRY_AFTER_MS)
            else:
                self._reply_bytes += size
        if not self._replies:
            self._changed.set()
        self._replies.append((call_id, outcome))

    def _take_frame(self) -> bytes:
        frame = Replies(closing=self._is_closing, frames_read=self._frames_read)
        size, replies = 0, self._replies
        add = frame.replies.add
        for _ in range(min(len(replies), _FRAME_ITEMS)):
            call_id, outcome = replies[0]
            if isinstance(outcome, bytes):
                if size + len(outcome) > _FRAME_BYTES and frame.replies:
                    break
                reply = add()
                reply.id, reply.body = call_id, outcome
                size += len(outcome)
            elif size > _FRAME_BYTES:
                break
            else:
                body, wait_ms = error_text(outcome).encode(), outcome.retry_after_ms
                add(id=call_id, body=body, reason=outcome.reason, retry_after_ms=wait_ms)
            replies.popleft()
        self._must_write = False
        self._reply_bytes -= size
        self._unanswered -= len(frame.replies)
        return frame.SerializeToString()
