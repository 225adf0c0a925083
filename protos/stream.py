"""The batched stream. A call costs a callback: never a task, and never a timer.

A writer sends whatever has queued and waits for nothing else. Every call is answered once.
"""

from memshard.protos.stream_client import StreamClient
from memshard.protos.stream_server import Handler, StreamServer, Turn
from memshard.protos.stream_terms import SERVICE, Done, Outcome, settle

__all__ = [
    "SERVICE",
    "Done",
    "Handler",
    "Outcome",
    "StreamClient",
    "StreamServer",
    "Turn",
    "settle",
]
