"""Whether a proposed episode is new, tells of a known one again, or says that one is over."""

from memshard.protos import limits
from memshard.protos import memory_pb2 as pb
from memshard.shard.learn.proposals import ProposedEpisode
from memshard.shard.memory.episodes import EpisodeEntry, check_episode
from memshard.shard.memory.items import add_source
from memshard.shard.memory.ledger import new_id
from memshard.shard.memory.scope import Scope
from memshard.shard.memory.times import DAY_S, seconds

_CANDIDATES_PER_THEME = 20
_SAME_STORY_OVERLAP = 0.6
_SAME_EVENT_S = 30 * DAY_S


def apply_episode(scope: Scope, proposal: ProposedEpisode, source: pb.Source) -> bool:
    episode = pb.Episode(
        id=new_id("episode"),
        summary=proposal.summary,
        kind=proposal.kind,
        themes=proposal.themes[: limits.THEMES_PER_EPISODE],
        at=proposal.at.isoformat() if proposal.at else source.at,
        grave=proposal.grave,
        sources=[source],
        recorded_at=scope.stamp(),
    )
    check_episode(episode)
    if proposal.resolved:
        return _resolve(scope, episode, source)
    for overlap, _, entry, known in _related(scope, episode):
        close_in_time = (
            known.kind != "event" or abs(entry.at_s - seconds(episode.at)) < _SAME_EVENT_S
        )
        if overlap >= _SAME_STORY_OVERLAP and close_in_time:
            add_source(known, source)
            known.grave = known.grave or episode.grave
            scope.episodes.save(entry, known)
            return True
    scope.episodes.add(episode)
    return True


def _resolve(scope: Scope, news: pb.Episode, source: pb.Source) -> bool:
    for overlap, shared_themes, entry, known in _related(scope, news):
        if known.kind == "event" or entry.at_s > seconds(source.at):
            continue
        # A shared theme is not enough to end something grave: a cold is not a parent's illness.
        if overlap > 0 or (shared_themes and not known.grave):
            known.resolved_at = source.at
            known.resolved_by.CopyFrom(source)
            scope.episodes.save(entry, known)
            return True
    return False


def _related(
    scope: Scope, episode: pb.Episode
) -> list[tuple[float, int, EpisodeEntry, pb.Episode]]:
    """Unresolved episodes with the share of words and number of themes in common, closest first."""
    episodes = scope.episodes
    pools = [episodes.by_theme.get(theme, []) for theme in episode.themes] or [episodes.entries]
    terms = _terms(scope, episode)
    related = []
    for entry in dict.fromkeys(e for pool in pools for e in pool[-_CANDIDATES_PER_THEME:]):
        if entry.resolved or episodes.by_id.get(entry.id) is not entry:
            continue
        known = entry.read()
        other = _terms(scope, known)
        overlap = len(terms & other) / max(len(terms | other), 1)
        related.append((overlap, len(set(entry.themes) & set(episode.themes)), entry, known))
    return sorted(related, key=lambda match: (*match[:2], match[2].at_s), reverse=True)


def _terms(scope: Scope, episode: pb.Episode) -> set[str]:
    query = scope.language.lexicon.query
    return set(query(episode.summary).terms) - set(query(scope.id).terms)
