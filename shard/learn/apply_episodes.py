"""Whether a proposed episode is new, tells of a known one again, or says that one is over."""

import re
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from memshard.common.settings import DAY_S
from memshard.protos import limits
from memshard.protos import memory_pb2 as pb
from memshard.shard.learn.proposals import ProposedEpisode
from memshard.shard.memory.episodes import EpisodeEntry, check_episode
from memshard.shard.memory.items import add_source
from memshard.shard.memory.ledger import new_id
from memshard.shard.memory.schema import entity_key
from memshard.shard.memory.scope import Scope
from memshard.shard.memory.speakers import names_of_owner, speaker_of
from memshard.shard.memory.times import YEARS, seconds

_CANDIDATES_PER_THEME = 20
_SAME_STORY_OVERLAP = 0.6
_SAME_EVENT_S = 30 * DAY_S
_WORD = re.compile(r"\w+")


class _Story(NamedTuple):
    terms: set[str]
    names: set[str]
    relatives: set[str]


class _Match(NamedTuple):
    overlap: float
    """The share of words in common."""
    shared_themes: int
    entry: EpisodeEntry
    episode: pb.Episode
    story: _Story


Teller = Callable[[str], str | None]


def tellers(scope: Scope) -> Teller:
    """By message id, the speaker's entity key. A message may be large, so each is read once."""

    @cache
    def teller(message_id: str) -> str | None:
        message = scope.messages.find(message_id)
        return entity_key(speaker_of(scope, message, names_of_owner(scope))) if message else None

    return teller


def apply_episode(
    scope: Scope, proposal: ProposedEpisode, source: pb.Source, speaker: str, teller: Teller
) -> bool:
    episode = pb.Episode(
        id=new_id("episode"),
        summary=proposal.summary.removeprefix(f"{scope.id}: "),
        kind=proposal.kind,
        themes=proposal.themes[: limits.THEMES_PER_EPISODE],
        at=proposal.at.isoformat() if proposal.at and proposal.at.year in YEARS else source.at,
        grave=proposal.grave,
        sources=[source],
        recorded_at=scope.stamp(),
    )
    check_episode(episode)
    story = _story(scope, episode, speaker)
    related = _related(scope, episode, story, speaker, teller)
    if proposal.resolved:
        return _resolve(scope, related, story, source)
    for overlap, _, entry, known, other in related:
        close_in_time = (
            known.kind != "event" or abs(entry.at_s - seconds(episode.at)) < _SAME_EVENT_S
        )
        alike = overlap >= _SAME_STORY_OVERLAP and _same_people(story, other)
        if alike and close_in_time and not entry.resolved:
            add_source(known, source)
            known.grave = known.grave or episode.grave
            scope.episodes.save(entry, known)
            return True
    scope.episodes.add(episode)
    return True


def _resolve(scope: Scope, related: list[_Match], news: _Story, source: pb.Source) -> bool:
    for overlap, shared_themes, entry, known, story in related:
        if known.kind == "event" or entry.at_s > seconds(source.at):
            continue
        # One parent's recovery is not the other's, nor the speaker's own.
        both = news.relatives and story.relatives
        either = news.relatives or story.relatives
        if news.relatives.isdisjoint(story.relatives) and (either if known.grave else both):
            continue
        if entry.resolved:
            # The news is most like a story that is over, so it is told again and ends no other.
            if overlap > 0:
                return False
        # A shared theme is not enough to end something grave: a cold is not a parent's illness.
        elif overlap > 0 or (shared_themes and not known.grave):
            known.resolved_at = source.at
            known.resolved_by.CopyFrom(source)
            scope.episodes.save(entry, known)
            return True
    return False


def _related(
    scope: Scope, episode: pb.Episode, story: _Story, speaker: str, teller: Teller
) -> list[_Match]:
    """The speaker's episodes on the same themes, closest first."""
    episodes = scope.episodes
    pools = [episodes.by_theme.get(theme, []) for theme in episode.themes] or [episodes.entries]
    related = []
    for entry in dict.fromkeys(e for pool in pools for e in pool[-_CANDIDATES_PER_THEME:]):
        if episodes.by_id.get(entry.id) is not entry:
            continue
        known = entry.read()
        if teller(known.sources[0].message_id) not in (None, entity_key(speaker)):
            continue
        other = _story(scope, known, speaker)
        overlap = len(story.terms & other.terms) / max(len(story.terms | other.terms), 1)
        shared_themes = len(set(entry.themes) & set(episode.themes))
        related.append(_Match(overlap, shared_themes, entry, known, other))
    return sorted(
        related,
        key=lambda match: (
            match.overlap,
            not match.entry.resolved,
            match.shared_themes,
            match.entry.at_s,
        ),
        reverse=True,
    )


def _story(scope: Scope, episode: pb.Episode, speaker: str) -> _Story:
    query, relations = scope.language.lexicon.query, scope.language.schema.relations()
    terms = set(query(episode.summary).terms) - set(query(f"{scope.id} {speaker}").terms)
    words = _WORD.findall(episode.summary)
    names = query(" ".join(word for word in words if word[0].isupper())).terms
    relatives = {relations[word] for word in map(str.lower, words) if word in relations}
    return _Story(terms, terms.intersection(names), relatives)


def _same_people(one: _Story, other: _Story) -> bool:
    """The same words about another relative, name or place tell another story."""
    each_has_its_own_name = one.names - other.terms and other.names - one.terms
    return one.relatives == other.relatives and not each_has_its_own_name
