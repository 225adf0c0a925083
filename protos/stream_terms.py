"""What both ends of the batched stream agree on: its name, its bounds, and how a call ends."""

import asyncio
from collections.abc import Callable

from memshard.protos import limits
from memshard.protos.errors import MemshardError

SERVICE = "memshard.v1.Batch"

Outcome = bytes | MemshardError
Done = Callable[[Outcome], None]
"""Takes a call's outcome, once, perhaps before the call returns. It must not raise."""

FRAME_BYTES = limits.MIB
FRAME_ITEMS = 1024
QUEUE_BYTES = 64 * limits.MIB
STREAM_CALLS = 16_384
# How long one side waits for the other to end an idle stream.
PARTING_S = 1.0
RETRY_AFTER_MS = 50


def settle(future: "asyncio.Future[bytes]", outcome: Outcome) -> None:
    """With its future bound, this is a `Done`."""
    if future.done():
        return
    if isinstance(outcome, bytes):
        future.set_result(outcome)
    else:
        future.set_exception(outcome)
