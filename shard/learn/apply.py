"""Turning an extractor's proposals into memory. Code decides; a proposal never deletes anything."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime

from memshard.common.settings import DAY_S
from memshard.protos import memory_pb2 as pb
from memshard.protos.errors import InvalidArgumentError
from memshard.shard.learn.apply_episodes import Teller, apply_episode, tellers
from memshard.shard.learn.proposals import (
    Batch,
    Extraction,
    ProposedEpisode,
    ProposedFact,
    Retraction,
    Turn,
)
from memshard.shard.memory import review, timeline
from memshard.shard.memory.fact_input import draft_fact
from memshard.shard.memory.facts import ACCEPTED, FactEntry, timeline_order
from memshard.shard.memory.jsontext import dump_object
from memshard.shard.memory.schema import entity_key
from memshard.shard.memory.scope import Scope
from memshard.shard.memory.speakers import adopt_own_facts
from memshard.shard.memory.times import YEARS, seconds, stamp

Proposal = Retraction | ProposedFact | ProposedEpisode

_REDACTED = "[redacted]"
# "I moved last week" is news of the present; "I moved in 2019" is a life story.
_RECENT_NEWS_S = 90 * DAY_S
# A job's result is one change, during which the shard serves nobody else.
_MOST_PROPOSALS_PER_TURN = 1000
# Each is compared with dozens of others, which costs ten times what a fact does.
_MOST_EPISODES_PER_TURN = 100


def apply_extraction(
    scope: Scope, batch: Batch, extraction: Extraction, threshold: float
) -> tuple[int, int]:
    """Returns how many proposals changed memory, and how many were refused."""
    by_turn: dict[str, list[Proposal]] = defaultdict(list)
    statements: list[Proposal] = [*extraction.retractions, *extraction.facts]
    for proposal in statements:
        by_turn[proposal.message_id].append(proposal)
    if not (by_turn or extraction.episodes or scope.kind == "group"):
        return 0, 0
    learned = refused = 0
    teller, told = tellers(scope), Counter[str]()
    for episode in extraction.episodes:
        told[episode.message_id] += 1
        if told[episode.message_id] <= _MOST_EPISODES_PER_TURN:
            by_turn[episode.message_id].append(episode)
        else:
            refused += 1
    for turn in batch.turns:
        proposals = by_turn.pop(turn.id, ())
        position = scope.messages.catalog.positions.get(turn.id)
        if position is None or not (proposals or scope.kind == "group"):
            continue
        message = scope.messages.read(position)
        if scope.kind == "group":
            _link_participant(scope, turn, message)
        refused += max(len(proposals) - _MOST_PROPOSALS_PER_TURN, 0)
        for proposal in proposals[-_MOST_PROPOSALS_PER_TURN:]:
            try:
                learned += _apply(scope, turn, message, proposal, threshold, teller)
            except InvalidArgumentError:
                refused += 1
    if learned:
        adopt_own_facts(scope)
    return learned, refused + sum(map(len, by_turn.values()))


def _apply(
    scope: Scope,
    turn: Turn,
    message: pb.Message,
    proposal: Proposal,
    threshold: float,
    teller: Teller,
) -> bool:
    if turn.role != "user" or not proposal.quote or proposal.quote not in turn.text:
        raise InvalidArgumentError("the quote is not in a user's turn")
    source = pb.Source(message_id=turn.id, quote=proposal.quote, at=message.at, agent=message.agent)
    sure = proposal.confidence >= threshold
    if isinstance(proposal, ProposedFact):
        return _apply_fact(scope, proposal, source, sure)
    if isinstance(proposal, Retraction):
        return sure and _end_matching(scope, proposal, source)
    return sure and apply_episode(scope, proposal, source, turn.speaker, teller)


def _apply_fact(scope: Scope, proposal: ProposedFact, source: pb.Source, sure: bool) -> bool:
    facts = scope.facts
    if _REDACTED in proposal.object or _REDACTED in proposal.subject:
        raise InvalidArgumentError("a credential is not a fact")
    draft = draft_fact(
        facts,
        proposal.subject,
        proposal.predicate,
        proposal.object,
        source=source,
        now=scope.stamp(),
        topic=proposal.topic,
        confidence=proposal.confidence,
    )
    draft.properties_json = dump_object(proposal.properties)
    value, _ = facts.identify(draft)
    if review.rejection_of(facts, value):
        return False
    if proposal.past:
        if value in facts.by_value:
            return sure and _end_matching(scope, proposal, source)
        draft.endings.append(source)
        draft.valid_from = ""
        draft.state, draft.valid_to = (pb.Fact.ENDED, source.at) if sure else (pb.Fact.PENDING, "")
        facts.add(draft)
        return True
    if proposal.valid_from and proposal.valid_from.year in YEARS:
        _backdate(scope, draft, proposal.valid_from)
    (review.accept if sure else review.hold_for_review)(facts, draft)
    return True


def _backdate(scope: Scope, draft: pb.Fact, start: datetime) -> None:
    """Start the fact when the speaker says, unless that puts news behind what it replaces."""
    said = draft.sources[0]
    start_s, said_s = start.timestamp(), seconds(said.at)
    is_news = said_s - start_s <= _RECENT_NEWS_S
    latest_s = said_s if is_news else min(_latest_meant(start, said.at), said_s)
    contradicted = any(
        start_s < seconds(other.at) <= latest_s and other.message_id != said.message_id
        for other in _statements_against(scope, draft, start_s)
    )
    zone = start.tzinfo or UTC
    draft.valid_from = said.at = stamp(latest_s, zone) if contradicted else start.isoformat()


def _latest_meant(start: datetime, said_at: str) -> float:
    """A year or month resolves to its first day, or to today's date in it, but may mean any day."""
    today = datetime.fromisoformat(said_at)
    if (start.month, start.day) in ((1, 1), (today.month, today.day)):
        return datetime(start.year + 1, 1, 1, tzinfo=start.tzinfo).timestamp()
    if start.day in (1, today.day):
        return start.replace(day=1).timestamp() + 31 * DAY_S
    return start.timestamp()


def _statements_against(scope: Scope, draft: pb.Fact, start_s: float) -> Iterator[pb.Source]:
    """That another value holds, or that this one ended. Some may be from before `start_s`."""
    value, key = scope.facts.identify(draft)
    for entry in reversed(scope.facts.timelines.get(key, ())):
        if entry.end_s < start_s:
            break
        yield from entry.read().endings if entry.value == value else entry.read().sources
    for entry in scope.facts.by_value.get(value, ()):
        if entry.state in ACCEPTED and not entry.on_timeline:
            yield from entry.read().endings


def _end_matching(scope: Scope, proposal: Retraction | ProposedFact, source: pb.Source) -> bool:
    facts = scope.facts
    subject, predicate = entity_key(proposal.subject), facts.schema.canonical(proposal.predicate)
    candidates: list[FactEntry]
    if proposal.object:
        candidates = facts.by_value.get((subject, predicate, entity_key(proposal.object)), [])
    else:
        candidates = [entry for entry in facts if entry.value[:2] == (subject, predicate)]
    at_s = seconds(source.at)
    ending = [
        entry
        for entry in candidates
        if entry.holds(at_s) or (entry in facts.pending and -math.inf < entry.start_s <= at_s)
    ]
    for entry in ending:
        timeline.end(facts, entry, source)
    if not ending and proposal.object:
        # It is over already. With this turn on record, it stays so if the others are forgotten.
        over = [entry for entry in candidates if entry.state in ACCEPTED and entry.start_s <= at_s]
        if over:
            timeline.end(facts, max(over, key=timeline_order), source)
    return bool(ending)


def _link_participant(scope: Scope, turn: Turn, message: pb.Message) -> None:
    if turn.role != "user" or not message.conversation or not (message.author or message.name):
        return
    draft = draft_fact(
        scope.facts,
        turn.speaker,
        "participates_in",
        f"conversation {message.conversation}",
        source=pb.Source(message_id=message.id, at=message.at, agent=message.agent),
        now=scope.stamp(),
    )
    timeline.state(scope.facts, draft)
