"""A recall's reply, joined from stored rows without parsing them.

Serialized protobuf messages merge when they are joined: a reply is its fields one after another,
and a row followed by a score field is that item with its score.
"""

from array import array

from memshard.protos import limits
from memshard.protos import memory_pb2 as pb
from memshard.protos.internal_pb2 import SplicedRecall
from memshard.shard.recall.lines import Shown, fields_of

_SCORE_BYTES = 4
# Messages, facts and episodes keep `score` under the same field number.
_ANY_SCORE = pb.Message(score=1).SerializeToString()


def scored(field: str, row: bytes) -> bytes:
    """The row as an item of that field, up to where its score goes."""
    reply = SplicedRecall()
    getattr(reply, field).append(row + _ANY_SCORE)
    return reply.SerializeToString()[:-_SCORE_BYTES]


def join(rest: bytes, shown: Shown, scores: list[float]) -> bytes:
    data = rest + fields_of(shown, array("f", scores).tobytes()).tobytes()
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
