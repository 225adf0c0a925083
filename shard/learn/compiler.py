"""The narrative follows the facts: in the same commit if that is quick, else by a job."""

from itertools import islice

from memshard.protos import memory_pb2 as pb
from memshard.shard.learn.learners import Learners
from memshard.shard.learn.narrative import Narrative
from memshard.shard.memory.scope import Scope

_FACTS_PER_PREDICATE = 8
_MOST_FACTS = 200
# Long enough for a burst of writes to share one new version.
_TEMPLATE_DELAY_S, _MODEL_DELAY_S = 2, 30


def facts_for_narrative(scope: Scope) -> list[pb.Fact]:
    entries = scope.facts.describing_owner(scope.present_s, _FACTS_PER_PREDICATE)
    facts = [entry.read() for entry in islice(entries, _MOST_FACTS)]
    return sorted(facts, key=lambda fact: (-fact.confidence, fact.predicate))


def set_narrative(profile: pb.Profile, narrative: Narrative) -> bool:
    """Returns whether that changed the profile."""
    if (profile.narrative, set(profile.narrative_fact_ids)) == (
        narrative.text,
        set(narrative.fact_ids),
    ):
        return False
    profile.narrative = narrative.text
    profile.narrative_fact_ids[:] = narrative.fact_ids
    return True


def compile_into(scope: Scope, learners: Learners, profile: pb.Profile) -> bool:
    narrative = learners.narrate_at_once(profile, scope.id, facts_for_narrative(scope))
    return set_narrative(profile, narrative)


def follow_facts(scope: Scope, learners: Learners, *, at_once: bool = False) -> None:
    """Called at the end of a change, which may have started or ended facts about the owner."""
    changed = scope.facts.changed
    if not changed:
        return
    predicate = scope.language.schema.predicate
    urgent = scope.ledger.forgets or any(
        predicate(entry.value[1]).milestone or entry.id in scope.profiles.narrative_fact_ids
        for entry in changed
    )
    changed.clear()
    if not learners.narrates_at_once:
        scope.jobs.request_compile(scope.now, 0 if urgent else _MODEL_DELAY_S)
    elif urgent or at_once:
        profile = scope.profiles.read()
        if compile_into(scope, learners, profile):
            scope.profiles.add_version(profile, scope.stamp())
    else:
        scope.jobs.request_compile(scope.now, _TEMPLATE_DELAY_S)
