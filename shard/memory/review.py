"""People's decisions about facts: corrections, and the queue of facts too unsure to recall."""

from memshard.protos import memory_pb2 as pb
from memshard.protos.errors import FailedPreconditionError
from memshard.shard.memory import timeline
from memshard.shard.memory.facts import ACCEPTED, FactEntry, Facts, Value
from memshard.shard.memory.items import ArchivedError, add_source


def rejection_of(facts: Facts, value: Value) -> FactEntry | None:
    """The review that turned this down, unless it was accepted at some time as well."""
    same = facts.by_value.get(value, ())
    if any(entry.on_timeline for entry in same):
        return None
    return next((entry for entry in same if entry.state == pb.Fact.REJECTED), None)


def hold_for_review(facts: Facts, draft: pb.Fact) -> FactEntry:
    """Queue an unsure fact, unless it is already known, queued or turned down."""
    value, _ = facts.identify(draft)
    if rejected := rejection_of(facts, value):
        return rejected
    for entry in reversed(facts.by_value.get(value, ())):
        if entry.state == pb.Fact.CURRENT:
            return entry
        if entry.state == pb.Fact.PENDING:
            fact = entry.read()
            add_source(fact, draft.sources[0])
            timeline.revise(facts, entry, fact)
            return entry
    draft.state = pb.Fact.PENDING
    return facts.add(draft)


def accept(facts: Facts, draft: pb.Fact) -> FactEntry:
    """State a sure fact. If it waits for review, that question is now answered."""
    value, _ = facts.identify(draft)
    for entry in list(facts.by_value.get(value, ())):
        if entry.state == pb.Fact.PENDING and entry.read().valid_from:
            timeline.set_state(facts, entry, entry.read(), pb.Fact.CURRENT)
    return timeline.state(facts, draft)


def approve(facts: Facts, entry: FactEntry, now: str) -> FactEntry:
    _decide(facts, entry, pb.Fact.CURRENT, now)
    return entry


def reject(facts: Facts, entry: FactEntry, now: str) -> FactEntry:
    _decide(facts, entry, pb.Fact.REJECTED, now)
    return entry


def approve_edited(facts: Facts, entry: FactEntry, edited: pb.Fact, now: str) -> FactEntry:
    """The proposal as made is rejected, so it is not made again."""
    _decide(facts, entry, pb.Fact.REJECTED, now, replaced_by=edited.id)
    edited.state = pb.Fact.PENDING
    return approve(facts, facts.add(edited), now)


def undo(facts: Facts, entry: FactEntry) -> tuple[FactEntry, str]:
    """Returns the proposal that waits again, and the id of its edit if that was removed."""
    if entry not in facts.reviewed or entry.state == pb.Fact.CORRECTED:
        raise FailedPreconditionError("this fact has no review decision to undo")
    removed_id = ""
    for proposal, edit_id in list(facts.replaced.items()):
        if proposal.state == pb.Fact.REJECTED and entry.id in (proposal.id, edit_id):
            entry = proposal
            if edit := facts.by_id.get(edit_id):
                if edit.pack:
                    raise ArchivedError({edit.pack})
                timeline.remove(facts, edit)
                removed_id = edit_id
            break
    fact = entry.read()
    fact.reviewed_at = fact.superseded_by = ""
    timeline.set_state(facts, entry, fact, pb.Fact.PENDING)
    return entry, removed_id


def correct(facts: Facts, entry: FactEntry, right: pb.Fact) -> FactEntry:
    """The wrong fact stays in history, but held at no time."""
    if entry.state not in ACCEPTED:
        raise FailedPreconditionError(
            f"a {pb.Fact.State.Name(entry.state).lower()} fact cannot be corrected"
        )
    timeline.set_state(facts, entry, entry.read(), pb.Fact.CORRECTED)
    if right.valid_from:
        replacement = timeline.state(facts, right)
    else:
        right.state, right.valid_to = pb.Fact.ENDED, timeline.earliest(right.endings)
        replacement = facts.add(right)
    wrong = entry.read()
    wrong.superseded_by = replacement.id
    facts.save(entry, wrong)
    return replacement


def _decide(
    facts: Facts, entry: FactEntry, to: pb.Fact.State, now: str, replaced_by: str = ""
) -> None:
    if entry.state != pb.Fact.PENDING:
        raise FailedPreconditionError(
            f"this fact is {pb.Fact.State.Name(entry.state).lower()}, not waiting for review"
        )
    fact = entry.read()
    fact.reviewed_at, fact.superseded_by = now, replaced_by
    timeline.set_state(facts, entry, fact, to)
