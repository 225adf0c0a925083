"""What an extractor sees: turns with their true speaker, no credentials, and a few known facts."""

from collections.abc import Sequence
from datetime import datetime

from memshard.protos import memory_pb2 as pb
from memshard.shard.learn.proposals import Batch, Triple, Turn
from memshard.shard.memory.credentials import redact
from memshard.shard.memory.facts import FactEntry
from memshard.shard.memory.message_input import text_of
from memshard.shard.memory.scope import Scope
from memshard.shard.memory.speakers import names_of_owner, speaker_of
from memshard.shard.recall.context import without_context

_EARLIER_TURNS = 3
_KNOWN_FACTS = 60
_DECISIONS = 8
_QUERY_CHARACTERS = 4000
# Only the end of an earlier turn is context. What precedes it shows where a credential begins.
_EARLIER_CHARACTERS, _LEAD_IN_CHARACTERS = 4000, 12_000


def build_batch(scope: Scope, message_ids: Sequence[str], *, for_prompt: bool) -> Batch:
    messages = scope.messages
    positions = [messages.position_of(message_id) for message_id in message_ids]
    earlier = messages.catalog.earlier_in_conversation(positions[0], _EARLIER_TURNS)
    names = names_of_owner(scope)
    turns = [_turn(scope, messages.read(position), names) for position in positions]
    before = [_turn(scope, messages.read(position), names, is_earlier=True) for position in earlier]
    decided = sorted(scope.facts.reviewed, key=scope.facts.reviewed.__getitem__)[-_DECISIONS:]
    return Batch(
        turns=turns,
        earlier=[turn for turn in before if turn.role in ("user", "assistant")],
        known=[_triple(entry) for entry in _relevant_facts(scope, turns, for_prompt)],
        decisions=[(_triple(entry), entry.state != pb.Fact.REJECTED) for entry in decided],
    )


def _turn(scope: Scope, message: pb.Message, names: set[str], *, is_earlier: bool = False) -> Turn:
    text, most = without_context(text_of(message)), _LEAD_IN_CHARACTERS + _EARLIER_CHARACTERS
    is_cut = is_earlier and len(text) > most
    return Turn(
        id=message.id,
        role=message.role,
        speaker=speaker_of(scope, message, names),
        text=redact(text[-most:])[_LEAD_IN_CHARACTERS:] if is_cut else redact(text),
        at=datetime.fromisoformat(message.at),
    )


def _relevant_facts(scope: Scope, turns: list[Turn], for_prompt: bool) -> list[FactEntry]:
    facts, present_s = scope.facts, scope.present_s
    # A prompt may have room for fewer still, so its facts are always ranked.
    if len(facts) <= (0 if for_prompt else _KNOWN_FACTS):
        return [entry for entry in reversed(facts.by_id.values()) if entry.holds(present_s)]
    holding = facts.holding(present_s)
    said = " ".join(turn.text for turn in turns if turn.role == "user")[-_QUERY_CHARACTERS:]
    query = scope.language.lexicon.query(said)
    positions, _ = facts.index.search(query, _KNOWN_FACTS, allowed=holding, min_score=0)
    return [facts.entries[position] for position in positions]


def _triple(entry: FactEntry) -> Triple:
    if entry.triple is None:
        fact = entry.read()
        entry.triple = Triple(redact(fact.subject), fact.predicate, redact(fact.object))
    return entry.triple
