"""The calling end of the batched stream. A call ends once, by its deadline at the latest."""

import asyncio
import contextlib
import itertools
import math
import time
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
from memshard.protos.stream_pb2 import Calls, Replies
from memshard.protos.stream_terms import (
    FRAME_BYTES,
    FRAME_ITEMS,
    PARTING_S,
    QUEUE_BYTES,
    RETRY_AFTER_MS,
    SERVICE,
    STREAM_CALLS,
    Done,
    settle,
)
from memshard.protos.transport import Metadata, error_from_rpc

_SWEEP_GAP_S = 0.01
_LONGEST_TIMEOUT_MS = 2**32 - 1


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
        most_calls: int = STREAM_CALLS,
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
        if len(self._waiting) >= self._most_calls or self._unsent_bytes + size > QUEUE_BYTES:
            return done(
                OverloadedError("too many calls are waiting", retry_after_ms=RETRY_AFTER_MS)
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
            await asyncio.wait(self._readers, timeout=PARTING_S)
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
        for call_id in list(itertools.islice(unsent, FRAME_ITEMS)):
            if size and size + len(unsent[call_id][1]) > FRAME_BYTES:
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
