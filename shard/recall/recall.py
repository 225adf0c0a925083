"""One recall: every layer searched with one analysed query, then worded within the budget.

A layer that fails is named in `degraded` and the others still answer.
"""

import logging
import struct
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
from memshard.shard.recall import context, wording
from memshard.shard.recall.context import Line, ShownMessage
from memshard.shard.recall.layers import Search, find_episodes, find_facts, find_messages
from memshard.shard.recall.lexicon import Embedding

T = TypeVar("T")
E = TypeVar("E", FactEntry, EpisodeEntry)

DEFAULT_LIMIT = 10
DEFAULT_MAX_TOKENS = 1500

# While messages want the room, this much of what is left may go to each layer before them.
_PROFILE_SHARE, _FACTS_SHARE, _EPISODES_SHARE = 0.35, 0.5, 0.4
# Appending a field to a serialized message sets it. Every item type keeps `score` at this tag.
_with_score = partial(struct.Struct("<Bf").pack, pb.Message.SCORE_FIELD_NUMBER << 3 | 5)

_log = logging.getLogger(__name__)


def recall(
    scope: Scope, request: pb.RecallRequest, embedding: Embedding | None, degraded: list[str]
) -> bytes:
    """`degraded` names what the caller has already given up on, and gains what fails here."""
    wanted = scope.filter(request.filter) if request.HasField("filter") else None
    search = _plan(scope, request, wanted)
    search.query.embedding = embedding
    max_tokens = request.max_tokens if request.HasField("max_tokens") else DEFAULT_MAX_TOKENS
    limits.check_count("max_tokens", max_tokens, limits.TEXT_TOKENS)
    asked_s = scope.time("at", request.at).timestamp() if request.at else scope.now

    def layer(name: str, find: Callable[..., list[T]], *arguments: Any) -> list[T]:
        try:
            return find(scope, search, *arguments) if search.limit else []
        except Exception as error:
            if request.strict:
                raise
            _log.error("the %s layer of a recall failed", name, exc_info=error)
            degraded.append(name)
            return []

    facts = layer("facts", find_facts) if scope.facts.by_id else []
    episodes = layer("episodes", find_episodes) if scope.episodes.by_id else []
    items: list[FactEntry | EpisodeEntry] = [e for e, _ in facts] + [e for e, _ in episodes]
    if items and "archive" not in degraded:
        require_hot(items)
    messages = layer("messages", _show_messages, wanted, asked_s, facts)
    profile = wording.show_profile(scope, search.present_s)
    sections = (
        (context.PROFILE, profile.lines, _PROFILE_SHARE),
        (context.FACTS, _lines(scope, scope.facts, facts, wording.fact_line), _FACTS_SHARE),
        (
            context.EPISODES,
            _lines(scope, scope.episodes, episodes, wording.episode_line),
            _EPISODES_SHARE,
        ),
    )
    text, tokens = _word(scope, search, sections, [shown for shown, _ in messages], max_tokens)
    reply = internal_pb2.SplicedRecall(
        text=text,
        tokens=tokens,
        messages=[shown.data + _with_score(score) for shown, score in messages],
        facts=[entry.data + _with_score(score) for entry, score in facts],
        episodes=[entry.data + _with_score(score) for entry, score in episodes],
        profile=profile.data,
    )
    if degraded:
        reply.degraded.extend(degraded)
    if question := offer_question(scope):
        reply.question = question
    if search.signals is not None:
        for item_id in [shown.id for shown, _ in messages] + [item.id for item in items]:
            reply.explanations.add(item_id=item_id, signals=search.signals[item_id])
    data = reply.SerializeToString()
    return data if len(data) <= limits.REPLY_BYTES else _shrink(reply)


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


def _show_messages(
    scope: Scope,
    search: Search,
    wanted: Filter | None,
    asked_s: float,
    facts: list[tuple[FactEntry, float]],
) -> list[tuple[ShownMessage, float]]:
    ranked = find_messages(scope, search, wanted, asked_s, facts)
    citing, found = scope.facts.by_message, []
    for position, score in ranked:
        shown = scope.shown.get(position) or wording.show_message(scope, position)
        if shown.id in citing:
            shown = wording.mark_outdated(scope, shown, citing[shown.id], search.present_s)
        found.append((shown, score))
    return found


def _lines(
    scope: Scope,
    items: Items[E, Any],
    found: list[tuple[E, float]],
    word: Callable[[Scope, E], Line],
) -> list[Line]:
    lines, today = [], items.today
    for entry, _ in found:
        lines.append(entry.line or word(scope, entry))
        if entry.last_day != today:
            items.note_use(entry, today)
    return lines


def _word(
    scope: Scope,
    search: Search,
    sections: tuple[tuple[str, list[Line], float], ...],
    messages: list[ShownMessage],
    max_tokens: int,
) -> Line:
    opening, frame_tokens = scope.frame
    left = max_tokens - frame_tokens
    wanted_later = sum([message.tokens for message in messages]) + context.HEADING_TOKENS
    wanted = [sum([tokens for _, tokens in lines]) for _, lines, _ in sections]
    parts = [opening]
    for index, (heading, lines, share) in enumerate(sections):
        if lines:
            spare = left - wanted_later - sum(wanted[index + 1 :])
            kept, spent = context.fit_lines(lines, max(int(left * share), spare))
            if kept:
                parts += (heading, *kept)
                left -= spent
    passage = partial(wording.passage_line, scope, search.query)
    kept, spent = context.fit_messages(messages, left, passage)
    if kept:
        parts += (context.MESSAGES, *kept)
    if len(parts) == 1:
        return "", 0
    return "\n".join((*parts, context.CLOSING)), max_tokens - left + spent


def _shrink(reply: internal_pb2.SplicedRecall) -> bytes:
    """Leave out the weakest items until any client can read the reply. `text` stays whole."""
    excess = reply.ByteSize() - limits.REPLY_BYTES + limits.KIB
    for name in ("messages", "episodes", "facts"):
        items = getattr(reply, name)
        if excess > 0 and items:
            reply.degraded.append(name)
        while excess > 0 and items:
            excess -= len(items.pop())
    return reply.SerializeToString()
