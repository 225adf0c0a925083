"""One recall: every layer searched with one analysed query, then worded within the budget.

A layer that fails is named in `degraded` and the others still answer.
"""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from memshard.protos import internal_pb2, limits
from memshard.protos import memory_pb2 as pb
from memshard.protos.errors import InvalidArgumentError
from memshard.shard.learn.cold_start import offer_question
from memshard.shard.memory.episodes import EpisodeEntry
from memshard.shard.memory.facts import FactEntry
from memshard.shard.memory.filters import Filter
from memshard.shard.memory.forgetting import require_hot
from memshard.shard.memory.items import Items
from memshard.shard.memory.scope import Scope
from memshard.shard.memory.selection import item_test
from memshard.shard.recall import context, splice, wording
from memshard.shard.recall.layers import Found, Search, find_episodes, find_facts, find_messages
from memshard.shard.recall.lexicon import Embedding
from memshard.shard.recall.lines import Shown

E = TypeVar("E", FactEntry, EpisodeEntry)

DEFAULT_LIMIT = 10

_log = logging.getLogger(__name__)


def recall(
    scope: Scope, request: pb.RecallRequest, embedding: Embedding | None, degraded: list[str]
) -> bytes:
    """`degraded` names what the caller has already given up on, and gains what fails here."""
    wanted = scope.filter(request.filter) if request.HasField("filter") else None
    search = _plan(scope, request, wanted)
    search.query.embedding = embedding
    max_tokens = (
        request.max_tokens if request.HasField("max_tokens") else limits.DEFAULT_TEXT_TOKENS
    )
    limits.check_count("max_tokens", max_tokens, limits.TEXT_TOKENS)
    asked_s = scope.time("at", request.at).timestamp() if request.at else scope.now

    facts: Found[FactEntry] = {}
    episodes: Found[EpisodeEntry] = {}
    ranked: Found[int] = {}
    if search.limit:
        if scope.facts.by_id:
            try:
                facts = find_facts(scope, search)
            except Exception as error:
                _go_without("facts", error, request, degraded)
        if scope.episodes.by_id:
            try:
                episodes = find_episodes(scope, search)
            except Exception as error:
                _go_without("episodes", error, request, degraded)
        try:
            ranked = find_messages(scope, search, wanted, asked_s, facts)
        except Exception as error:
            _go_without("messages", error, request, degraded)

    may_fetch = "archive" not in degraded
    profile = wording.show_profile(scope, search.present_s)
    shown = b"".join(
        [
            profile.lines,
            *_show_items(scope, scope.facts, facts, wording.show_fact, may_fetch),
            *_show_items(scope, scope.episodes, episodes, wording.show_episode, may_fetch),
            *_show_messages(scope, ranked, search.present_s),
        ]
    )
    rest = internal_pb2.SplicedRecall()
    passage = partial(wording.show_passage, scope, search.query)
    rest.text, rest.tokens = context.compose(shown, max_tokens, passage)
    if degraded:
        rest.degraded.extend(degraded)
    if question := offer_question(scope):
        rest.question = question
    if search.signals is not None:
        message_ids = [scope.messages.catalog.ids[position] for position in ranked]
        for item_id in message_ids + [f.id for f in facts] + [e.id for e in episodes]:
            rest.explanations.add(item_id=item_id, signals=search.signals[item_id])
    scores = [*facts.values(), *episodes.values(), *ranked.values()]
    return splice.join(rest.SerializeToString() + profile.wire, shown, scores)


def _plan(scope: Scope, request: pb.RecallRequest, wanted: Filter | None) -> Search:
    text = request.query
    limits.check_size("query", text, limits.QUERY_BYTES)
    limit = request.limit if request.HasField("limit") else DEFAULT_LIMIT
    limits.check_count("limit", limit, limits.RECALL_ITEMS)
    min_score = request.min_score if request.HasField("min_score") else None
    if min_score is not None and not 0 <= min_score <= 1:
        raise InvalidArgumentError("min_score must be from 0 to 1")
    return Search(
        scope.language.lexicon.query(context.without_context(text)),
        limit,
        min_score,
        scope.present_s,
        item_test(scope, wanted) if wanted else None,
        not request.skip_graph,
        {} if request.explain else None,
    )


def _go_without(
    layer: str, error: Exception, request: pb.RecallRequest, degraded: list[str]
) -> None:
    if request.strict:
        raise error
    _log.error("the %s layer of a recall failed", layer, exc_info=error)
    degraded.append(layer)


def _show_messages(scope: Scope, ranked: Found[int], present_s: float) -> list[Shown]:
    # Loops in C, whose reads of memory overlap.
    messages = scope.known_shown(ranked)
    if not all(messages):
        messages = [
            shown or wording.show_message(scope, position)
            for shown, position in zip(messages, ranked, strict=True)
        ]
    citing = scope.facts.by_message
    if citing and not scope.facts.present(present_s).all_hold:
        ids = list(map(scope.messages.catalog.ids.__getitem__, ranked))
        for id in filter(citing.__contains__, ids):
            at = ids.index(id)
            messages[at] = wording.mark_outdated(scope, messages[at], id, citing[id], present_s)
    return messages


def _show_items(
    scope: Scope,
    items: Items[E, Any],
    found: Found[E],
    show: Callable[[Scope, E], Shown],
    may_fetch: bool,
) -> list[Shown]:
    lines, today = [], items.today
    for entry in found:
        if entry.pack and may_fetch:
            require_hot(found)
        if entry.last_day != today:
            items.note_use(entry, today)
        lines.append(entry.shown or show(scope, entry))
    return lines
