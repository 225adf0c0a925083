"""A new user is asked at most one question a turn, and none twice."""

from memshard.shard.learn.questions import next_gap, question_for
from memshard.shard.memory.scope import Scope

INTERACTIONS = 5


def count_turns(scope: Scope, user_turns: int) -> None:
    header = scope.ledger.header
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
