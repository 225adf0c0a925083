"""A new fact is checked and put in canonical form here, whoever states it."""

from memshard.protos import limits
from memshard.protos import memory_pb2 as pb
from memshard.protos.errors import InvalidArgumentError
from memshard.shard.memory.facts import Facts
from memshard.shard.memory.ledger import new_id
from memshard.shard.memory.schema import entity_key


def draft_fact(
    facts: Facts,
    subject: str,
    predicate: str,
    object: str,
    *,
    source: pb.Source,
    now: str,
    topic: str = "",
    confidence: float = 1.0,
) -> pb.Fact:
    fact = pb.Fact(
        id=new_id("fact"),
        subject=subject.strip() or subject,
        predicate=predicate,
        object=object.strip(),
        topic=topic.strip(),
        confidence=confidence,
        valid_from=source.at,
        recorded_at=now,
        sources=[source],
    )
    check_fact(facts, fact)
    if not fact.topic:
        # Said again without its topic, it is still the same choice on the same timeline.
        same = facts.by_value.get((entity_key(fact.subject), fact.predicate, entity_key(object)))
        fact.topic = same[-1].read().topic if same else facts.schema.topic_of(predicate, object)
    return fact


def check_fact(facts: Facts, fact: pb.Fact) -> None:
    limits.check_size("predicate", fact.predicate, limits.ID_BYTES)
    fact.predicate = facts.schema.canonical(fact.predicate)
    limits.check_size("predicate, in snake case,", fact.predicate, limits.ID_BYTES)
    for field in ("subject", "predicate", "object"):
        if not getattr(fact, field):
            raise InvalidArgumentError(f"a fact's {field} must not be empty")
    for field in ("subject", "object", "topic"):
        limits.check_size(field, getattr(fact, field), limits.FACT_TEXT_BYTES)
    limits.check_size("superseded_by", fact.superseded_by, limits.ID_BYTES)
    if not 0 <= fact.confidence <= 1:
        raise InvalidArgumentError("confidence must be from 0 to 1")
    for source in (*fact.sources, *fact.endings):
        check_source(source)


def check_source(source: pb.Source) -> None:
    limits.check_size("quote", source.quote, limits.SUMMARY_BYTES)
    limits.check_size("agent", source.agent, limits.ID_BYTES)
    limits.check_size("message_id", source.message_id, limits.ID_BYTES)
