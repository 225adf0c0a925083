"""One recall: every layer searched with one analysed query, then worded within the budget.

A layer that fails is named in `degraded` and the others still answer.
"""

import logging
from collections.abc import Callable, Iterable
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
from memshard.shard.recall.context import Shown, ShownMessage
from memshard.shard.recall.layers import Found, Search, find_episodes, find_facts, find_messages
from memshard.shard.recall.lexicon import Embedding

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
    fact_lines = _show_items(scope, scope.facts, facts, wording.show_fact, may_fetch)
    episode_lines = _show_items(scope, scope.episodes, episodes, wording.show_episode, may_fetch)
    messages = _show_messages(scope, ranked, search.present_s)
    profile = wording.show_profile(scope, search.present_s)
    rest = internal_pb2.SplicedRecall()
    rest.text, rest.tokens = context.compose(
        scope.frame,
        (profile.lines, fact_lines, episode_lines),
        messages,
        max_tokens,
        partial(wording.show_passage, scope, search.query),
    )
    if degraded:
        rest.degraded.extend(degraded)
    if question := offer_question(scope):
        rest.question = question
    if search.signals is not None:
        for item_id in [m.id for m in messages] + [f.id for f in facts] + [e.id for e in episodes]:
            rest.explanations.add(item_id=item_id, signals=search.signals[item_id])
    return splice.join(
        rest.SerializeToString() + profile.wire,
        [*messages, *fact_lines, *episode_lines],
        [*ranked.values(), *facts.values(), *episodes.values()],
    )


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


def _show_messages(scope: Scope, positions: Iterable[int], present_s: float) -> list[ShownMessage]:
    known = scope.shown.get
    messages = [known(position) or wording.show_message(scope, position) for position in positions]
    if scope.facts.by_message and not scope.facts.present(present_s).all_hold:
        for index, shown in enumerate(messages):
            if citing := scope.facts.by_message.get(shown.id):
                messages[index] = wording.mark_outdated(scope, shown, citing, present_s)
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
