"""A recall's reply, joined from stored rows without parsing them.

Serialized protobuf messages merge when they are joined: a reply is its fields one after another,
and a row followed by a score field is that item with its score.
"""

import struct
from collections.abc import Iterable

from memshard.protos import limits
from memshard.protos import memory_pb2 as pb
from memshard.protos.internal_pb2 import SplicedRecall
from memshard.shard.recall.context import Shown

_SCORE = struct.Struct("<f")
_pack_score = _SCORE.pack
# Messages, facts and episodes keep `score` under the same field number.
_ANY_SCORE = pb.Message(score=1).SerializeToString()


def scored(field: str, row: bytes) -> bytes:
    """The row as an item of that field, up to where its score goes."""
    reply = SplicedRecall()
    getattr(reply, field).append(row + _ANY_SCORE)
    return reply.SerializeToString()[: -_SCORE.size]


def join(rest: bytes, items: list[Shown], scores: Iterable[float]) -> bytes:
    parts = [rest]
    for shown, score in zip(items, scores):  # noqa: B905
        parts.append(shown.wire)
        parts.append(_pack_score(score))
    data = b"".join(parts)
    return data if len(data) <= limits.REPLY_BYTES else _shrink(SplicedRecall.FromString(data))


def _shrink(reply: SplicedRecall) -> bytes:
    """Leave out the weakest items until any client can read the reply. `text` stays whole."""
    excess = reply.ByteSize() - limits.REPLY_BYTES + limits.KIB
    for name in ("messages", "episodes", "facts"):
        items = getattr(reply, name)
        if excess > 0 and items:
            reply.degraded.append(name)
        while excess > 0 and items:
            excess -= len(items.pop())
    return reply.SerializeToString()
