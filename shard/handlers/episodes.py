"""Recording, resolving and listing episodes."""

import numpy as np

from memshard.protos import limits
from memshard.protos import memory_pb2 as pb
from memshard.shard.handlers.paging import fill_page, in_time_order
from memshard.shard.handlers.policy import Policy
from memshard.shard.memory.episodes import check_episode
from memshard.shard.memory.ledger import new_id
from memshard.shard.memory.scope import Scope


def add_episode(scope: Scope, request: pb.AddEpisodeRequest, _: Policy) -> pb.Episode:
    at = scope.time_or_now("at", request.at)
    episode = pb.Episode(
        id=new_id("episode"),
        summary=request.summary,
        kind=request.kind or "event",
        themes=request.themes,
        at=at,
        grave=request.grave,
        pinned=request.pinned,
        sources=[pb.Source(at=at, agent=request.agent)],
        recorded_at=scope.stamp(),
    )
    check_episode(episode)
    if not episode.themes:
        episode.themes[:] = scope.language.themes.of(episode.summary)[: limits.THEMES_PER_EPISODE]
    scope.episodes.add(episode)
    return episode


def update_episode(scope: Scope, request: pb.UpdateEpisodeRequest, _: Policy) -> pb.Episode:
    entry = scope.episodes.get(request.id)
    episode = entry.whole()
    if request.HasField("resolved"):
        episode.resolved_at = scope.time_or_now("at", request.at) if request.resolved else ""
        episode.ClearField("resolved_by")
    if request.HasField("pinned"):
        episode.pinned = request.pinned
    scope.episodes.save(entry, episode)
    return episode


def list_episodes(scope: Scope, request: pb.ListRequest, _: Policy) -> pb.ListEpisodesResponse:
    entries = list(scope.episodes)
    positions = in_time_order(
        request,
        [entry.at_s for entry in entries],
        lambda position: entries[position].ordinal,
        np.ones(len(entries), dtype=np.bool_),
    )
    reply = pb.ListEpisodesResponse()
    reply.next_page_token = fill_page(
        request, reply.episodes, positions, lambda position: entries[position].whole()
    )
    return reply
