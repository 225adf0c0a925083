"""Stating, correcting, reviewing, listing and walking facts."""

import math
from datetime import datetime
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from memshard.protos import limits
from memshard.protos import memory_pb2 as pb
from memshard.protos.errors import FailedPreconditionError, InvalidArgumentError
from memshard.shard.handlers.paging import fill_page, in_time_order
from memshard.shard.handlers.policy import Policy
from memshard.shard.memory import review, timeline
from memshard.shard.memory.fact_input import draft_fact
from memshard.shard.memory.facts import ACCEPTED, FactEntry
from memshard.shard.memory.forgetting import require_hot, scrub_removed
from memshard.shard.memory.jsontext import dump_object, parse_object, patched
from memshard.shard.memory.message_input import text_of
from memshard.shard.memory.schema import entity_key
from memshard.shard.memory.scope import Scope
from memshard.shard.memory.selection import item_test
from memshard.shard.memory.times import seconds

_DEFAULT_HOPS = 2
_HISTORY = (*ACCEPTED, pb.Fact.CORRECTED)


def add_fact(scope: Scope, request: pb.AddFactRequest, policy: Policy) -> pb.Fact:
    draft = draft_fact(
        scope.facts,
        request.subject or scope.id,
        request.predicate,
        request.object,
        source=_source(scope, request),
        now=scope.stamp(),
        topic=request.topic,
        confidence=request.confidence if request.HasField("confidence") else 1.0,
    )
    draft.pinned = request.pinned
    draft.properties_json = dump_object(parse_object("properties", request.properties_json))
    if request.until:
        draft.endings.append(_ending(scope, draft, request.until))
    sure = draft.confidence >= policy.review_threshold
    entry = (review.accept if sure else review.hold_for_review)(scope.facts, draft)
    fact = entry.whole()
    if fact.id != draft.id and request.properties_json:
        fact.properties_json = patched("properties", fact.properties_json, request.properties_json)
        scope.facts.save(entry, fact)
    return _present(scope, entry)


def get_fact(scope: Scope, request: pb.GetRequest, _: Policy) -> pb.Fact:
    return _present(scope, scope.facts.get(request.id))


def correct_fact(scope: Scope, request: pb.CorrectFactRequest, _: Policy) -> pb.Fact:
    entry = scope.facts.get(request.id)
    wrong = entry.whole()
    if not (request.subject or request.predicate or request.object or request.at):
        raise InvalidArgumentError("give the right subject, predicate, object or time")
    at = scope.time("at", request.at).isoformat() if request.at else wrong.valid_from
    if entry.state == pb.Fact.SUPERSEDED and not request.at and entry.start_s == entry.end_s:
        # It was replaced the instant it began. Arriving later, a correction would win that tie.
        at = (datetime.fromisoformat(at) - datetime.resolution).isoformat()
    right = _edited(scope, wrong, request, pb.Source(at=at))
    if entity_key(right.object) == entity_key(wrong.object):
        # Its words still come from those messages, so forgetting them must remove it.
        del right.sources[:]
        for source in wrong.sources:
            right.sources.append(source)
            right.sources[-1].at = at or source.at
    right.endings.extend(
        ending for ending in wrong.endings if not at or seconds(ending.at) >= seconds(at)
    )
    return _present(scope, review.correct(scope.facts, entry, right))


def update_fact(scope: Scope, request: pb.UpdateFactRequest, _: Policy) -> pb.Fact:
    entry = scope.facts.get(request.id)
    fact = entry.whole()
    fact.properties_json = patched("properties", fact.properties_json, request.properties_json)
    if request.HasField("pinned"):
        fact.pinned = request.pinned
    if request.HasField("until"):
        if not entry.on_timeline:
            raise FailedPreconditionError("only a fact that held at some time can end")
        # The caller's word replaces an earlier one, so that a wrong end can be moved.
        ending = _ending(scope, fact, request.until)
        from_s = seconds(ending.at) if request.until else -math.inf
        timeline.keep_sources(
            fact.endings, lambda e: bool(e.message_id) and seconds(e.at) >= from_s
        )
        fact.endings.append(ending)
    timeline.revise(scope.facts, entry, fact)
    return _present(scope, entry)


def review_fact(scope: Scope, request: pb.ReviewFactRequest, _: Policy) -> pb.Fact:
    facts, now = scope.facts, scope.stamp()
    entry = facts.get(request.id)
    proposal = entry.whole()
    edits = request.subject or request.predicate or request.object
    if request.decision == request.APPROVE and edits:
        edited = _edited(scope, proposal, request, proposal.sources[0])
        edited.sources.extend(proposal.sources[1:])
        edited.endings.extend(proposal.endings)
        edited.valid_from = proposal.valid_from
        entry = review.approve_edited(facts, entry, edited, now)
    elif request.decision == request.APPROVE:
        review.approve(facts, entry, now)
    elif request.decision == request.REJECT and not edits:
        review.reject(facts, entry, now)
    elif request.decision == request.UNDO and not edits:
        entry, edit_id = review.undo(facts, entry)
        if edit_id:
            scrub_removed(scope, pb.Removal(facts=1), {edit_id})
    else:
        raise InvalidArgumentError("decision must be APPROVE, REJECT or UNDO; only APPROVE edits")
    return _present(scope, entry)


def list_facts(scope: Scope, request: pb.ListFactsRequest, _: Policy) -> pb.ListFactsResponse:
    facts = scope.facts
    subject, predicate = entity_key(request.subject), facts.schema.canonical(request.predicate)
    wanted = scope.filter(request.filter)
    passes = item_test(scope, wanted) if wanted else None
    positions = in_time_order(
        request,
        facts.starts,
        lambda position: facts.entries[position].ordinal,
        _view(scope, request),
        newest_first=request.newest_first,
    )
    entries = (
        (key, entry)
        for key, position in positions
        if subject in ("", (entry := facts.entries[position]).value[0])
        and predicate in ("", entry.value[1])
        and (passes is None or passes(entry))
    )
    reply = pb.ListFactsResponse()
    reply.next_page_token = fill_page(
        request, reply.facts, entries, lambda entry: _present(scope, entry)
    )
    return reply


def walk_graph(scope: Scope, request: pb.WalkGraphRequest, _: Policy) -> pb.WalkGraphResponse:
    limits.check_count("hops", request.hops, limits.GRAPH_HOPS)
    limits.check_count("limit", request.limit, limits.PAGE_ITEMS)
    facts, limit = scope.facts, limits.page_items(request.limit)
    edges = facts.graph.walk(
        [entity_key(request.entity or scope.id)],
        request.hops or _DEFAULT_HOPS,
        facts.holding(scope.present_s).item,
    )
    entries = [facts.entries[position] for position, _ in islice(edges, limit + 1)]
    require_hot(entries[:limit])
    reply, room = pb.WalkGraphResponse(), limits.REPLY_BYTES
    for entry in entries[:limit]:
        room -= len(entry.data) + 8
        if room < 0:
            break
        reply.facts.append(_present(scope, entry))
    reply.truncated = len(reply.facts) < len(entries)
    return reply


def _view(scope: Scope, request: pb.ListFactsRequest) -> NDArray[np.bool_]:
    facts = scope.facts
    if request.as_of:
        return facts.holding(scope.time("as_of", request.as_of).timestamp())
    if request.history or request.state not in (pb.Fact.STATE_UNSPECIFIED, pb.Fact.CURRENT):
        return np.isin(np.array(facts.states), _HISTORY if request.history else request.state)
    return facts.holding(scope.present_s)


def _present(scope: Scope, entry: FactEntry) -> pb.Fact:
    """A fact whose end lies ahead still holds."""
    fact = entry.whole()
    if entry.end_s > scope.present_s:
        fact.state = pb.Fact.CURRENT
    return fact


def _source(scope: Scope, request: pb.AddFactRequest) -> pb.Source:
    source = pb.Source(message_id=request.message_id, quote=request.quote, agent=request.agent)
    said_at = ""
    if request.message_id:
        message = scope.messages.read(scope.messages.position_of(request.message_id))
        if request.quote not in text_of(message):
            raise InvalidArgumentError("quote does not stand in that message")
        said_at = message.at
    elif request.quote:
        raise InvalidArgumentError("a quote needs the message_id of the message that it is from")
    source.at = scope.time_or_now("at", request.at or said_at)
    return source


def _ending(scope: Scope, fact: pb.Fact, until: str) -> pb.Source:
    ending = pb.Source(at=scope.time_or_now("until", until))
    if seconds(ending.at) < seconds(fact.valid_from):
        raise InvalidArgumentError(f"until is before the fact's start, {fact.valid_from}")
    return ending


def _edited(
    scope: Scope,
    fact: pb.Fact,
    edits: pb.CorrectFactRequest | pb.ReviewFactRequest,
    source: pb.Source,
) -> pb.Fact:
    # A topic that came from the old object does not fit a new one.
    derived = edits.object and fact.topic == scope.facts.schema.topic_of(
        fact.predicate, fact.object
    )
    edited = draft_fact(
        scope.facts,
        edits.subject or fact.subject,
        edits.predicate or fact.predicate,
        edits.object or fact.object,
        source=source,
        now=scope.stamp(),
        topic="" if edits.predicate or derived else fact.topic,
    )
    edited.properties_json, edited.pinned = fact.properties_json, fact.pinned
    return edited
