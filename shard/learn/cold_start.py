"""A new user is asked at most one question a turn, and none twice."""

from collections.abc import Collection

from memshard.protos import memory_pb2 as pb
from memshard.shard.learn.questions import next_gap, question_for
from memshard.shard.memory.scope import Scope
from memshard.shard.memory.speakers import note_first_speaker

INTERACTIONS = 5


def count_turns(scope: Scope, messages: Collection[pb.Message]) -> None:
    header = scope.ledger.header
    if header.interactions <= INTERACTIONS:
        note_first_speaker(scope, messages)
        user_turns = sum(message.role == "user" for message in messages)
        header.interactions = min(header.interactions + user_turns, INTERACTIONS + 1)


def offer_question(scope: Scope) -> str:
    """A recall writes nothing: what was asked is stored with the next write or tidy."""
    header = scope.ledger.header
    if header.interactions >= INTERACTIONS or scope.kind != "user":
        return ""
    if len(header.asked) > header.interactions:
        return ""
    gap = next_gap(scope.profiles.read(), scope.facts.about_owner, header.asked)
    if gap is None:
        return ""
    header.asked.append(gap)
    return question_for(gap)
