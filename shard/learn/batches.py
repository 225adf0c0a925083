"""What an extractor sees: turns with their true speaker, no credentials, and a few known facts."""

import re
from collections.abc import Sequence
from datetime import datetime

from memshard.protos import memory_pb2 as pb
from memshard.shard.learn.proposals import Batch, Triple, Turn
from memshard.shard.memory.credentials import redact
from memshard.shard.memory.facts import FactEntry
from memshard.shard.memory.message_input import text_of
from memshard.shard.memory.schema import entity_key
from memshard.shard.memory.scope import Scope
from memshard.shard.recall.context import without_context

_EARLIER_TURNS = 3
_KNOWN_FACTS = 60
_DECISIONS = 8
_QUERY_CHARACTERS = 4000
_NAME_PARTS = re.compile(r"[^\W\d_]+")


def build_batch(scope: Scope, message_ids: Sequence[str]) -> Batch:
    messages = scope.messages
    positions = [messages.position_of(message_id) for message_id in message_ids]
    earlier = messages.catalog.earlier_in_conversation(positions[0], _EARLIER_TURNS)
    names = _names_of_owner(scope)
    turns = [_turn(scope, messages.read(position), names) for position in positions]
    before = [_turn(scope, messages.read(position), names) for position in earlier]
    decided = sorted(scope.facts.reviewed, key=scope.facts.reviewed.__getitem__)[-_DECISIONS:]
    return Batch(
        turns=turns,
        earlier=[turn for turn in before if turn.role in ("user", "assistant")],
        known=[_triple(entry) for entry in _relevant_facts(scope, turns)],
        decisions=[(_triple(entry), entry.state != pb.Fact.REJECTED) for entry in decided],
    )


def _turn(scope: Scope, message: pb.Message, names: set[str]) -> Turn:
    return Turn(
        id=message.id,
        role=message.role,
        speaker=_speaker(scope, message, names),
        text=redact(without_context(text_of(message))),
        at=datetime.fromisoformat(message.at),
    )


def _speaker(scope: Scope, message: pb.Message, names: set[str]) -> str:
    """A name that is not known to be the user's is someone else's: their words stay theirs."""
    if message.role != "user":
        return message.role
    if message.author:
        return message.author
    if scope.kind != "user":
        return message.name or "someone"
    return scope.id if not message.name or entity_key(message.name) in names else message.name


def _names_of_owner(scope: Scope) -> set[str]:
    stated = [scope.profiles.name]
    for predicate in ("name", "goes_by"):
        stated += [entry.value[2] for entry in scope.facts.about_owner.get(predicate, ())]
    full = [entity_key(name) for name in stated if name]
    local_part = scope.facts.owner_key.partition("@")[0]
    in_id = _NAME_PARTS.findall(local_part)
    first = [name.partition(" ")[0] for name in full]
    return {"user", scope.facts.owner_key, " ".join(in_id), *in_id, *full, *first}


def _relevant_facts(scope: Scope, turns: list[Turn]) -> list[FactEntry]:
    facts = scope.facts
    if not facts:
        return []
    holding = facts.holding(scope.present_s)
    said = " ".join(turn.text for turn in turns if turn.role == "user")[-_QUERY_CHARACTERS:]
    query = scope.language.lexicon.query(said)
    positions, _ = facts.index.search(query, _KNOWN_FACTS, allowed=holding, min_score=0)
    return [facts.entries[position] for position in positions]


def _triple(entry: FactEntry) -> Triple:
    fact = entry.read()
    return Triple(redact(fact.subject), fact.predicate, redact(fact.object))
