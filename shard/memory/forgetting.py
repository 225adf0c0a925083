"""Forgetting an item removes all that was derived from it, in the same commit."""

from collections.abc import Iterable

from memshard.protos import memory_pb2 as pb
from memshard.protos.errors import NotFoundError
from memshard.shard.memory import forgotten, timeline
from memshard.shard.memory.episodes import EpisodeEntry
from memshard.shard.memory.facts import FactEntry
from memshard.shard.memory.items import ArchivedError
from memshard.shard.memory.jsontext import dump_object, stored_object
from memshard.shard.memory.ledger import RATING
from memshard.shard.memory.message_input import text_of
from memshard.shard.memory.schema import entity_key
from memshard.shard.memory.scope import Scope
from memshard.shard.memory.speakers import names_of_owner, speaker_of


def forget(scope: Scope, item_id: str) -> pb.Removal:
    if item_id in scope.messages.catalog.positions:
        return forget_messages(scope, [scope.messages.position_of(item_id)])
    entry = scope.fact_or_episode(item_id)
    if entry is None:
        raise NotFoundError(f"this scope has no message, fact or episode {item_id[:80]!r}")
    require_hot([entry])
    # A job that has yet to read those messages would learn it again.
    scope.jobs.drop_messages(set(entry.message_ids))
    if isinstance(entry, FactEntry):
        timeline.remove(scope.facts, entry)
        return scrub_removed(scope, pb.Removal(facts=1), {item_id})
    scope.episodes.remove(entry)
    return scrub_removed(scope, pb.Removal(episodes=1), {item_id})


def forget_messages(scope: Scope, positions: list[int], *, thaw: bool = True) -> pb.Removal:
    if not positions:
        return pb.Removal(at=scope.stamp())
    catalog, facts, episodes = scope.messages.catalog, scope.facts, scope.episodes
    gone = {catalog.ids[position] for position in positions}
    if thaw:
        require_hot(entry for message_id in gone for entry in scope.citing(message_id))
    removal = pb.Removal(messages=len(positions))
    removed_ids, names = set(gone), set()
    for position in positions:
        message_id = catalog.ids[position]
        said = text_of(scope.messages.read(position)) if message_id in facts.by_message else ""
        names |= _names_given(scope, message_id, entity_key(said))
        said = said.casefold()
        # Mending a timeline can split a fact, so look again after each one.
        while citing := facts.by_message.get(message_id):
            fact_entry = citing[0]
            if not _withdraw_from_fact(scope, fact_entry, message_id, said):
                removal.facts += 1
                removed_ids.add(fact_entry.id)
        for episode_entry in list(episodes.by_message.get(message_id, ())):
            if not _withdraw_from_episode(scope, episode_entry, gone):
                removal.episodes += 1
                removed_ids.add(episode_entry.id)
        scope.messages.remove(position)
    for name in sorted(names):
        orphans = _resting_on_no_source(scope, name)
        if thaw:
            require_hot(orphans)
        for fact_entry in orphans:
            if not fact_entry.pack:
                timeline.remove(facts, fact_entry)
                removal.facts += 1
                removed_ids.add(fact_entry.id)
    scope.jobs.drop_messages(gone)
    return scrub_removed(scope, removal, removed_ids)


def forget_expired(scope: Scope) -> None:
    """Every call runs this first, a thaw included, so it cannot wait for one.

    Nor need it: an archived item may have gained an expiring source, but its pack has none.
    """
    forget_messages(scope, scope.messages.catalog.expired(scope.now), thaw=False)
    scope.messages.catalog.find_next_expiry()


def require_hot(entries: Iterable[FactEntry | EpisodeEntry]) -> None:
    if packs := {entry.pack for entry in entries if entry.pack}:
        raise ArchivedError(packs)


def _names_given(scope: Scope, message_id: str, said: str) -> set[str]:
    """The people and pets that the message names. A later "she" may have been read as one."""
    names, kin = set(), scope.facts.schema.relations()
    if citing := scope.facts.by_message.get(message_id):
        relations = set(kin.values())
        for subject, predicate, object in (entry.value for entry in citing):
            names |= {subject, object} if predicate in relations else {subject}
    return {name for name in names - {scope.facts.owner_key} if name in said and name not in kin}


def _resting_on_no_source(scope: Scope, name: str) -> list[FactEntry]:
    """The facts that hold a name, if none of their remaining sources gives it."""
    entries = scope.facts.naming(name)
    for entry in reversed(entries):
        for source in entry.read().sources:
            message = scope.messages.find(source.message_id)
            if message is None or name in entity_key(
                f"{text_of(message)} {speaker_of(scope, message, set())}"
            ):
                return []
    return entries


def _withdraw_from_fact(scope: Scope, entry: FactEntry, message_id: str, said: str) -> bool:
    """Returns whether another source keeps the fact alive."""
    fact = entry.read()
    for sources in (fact.sources, fact.endings):
        timeline.keep_sources(sources, lambda source: source.message_id != message_id)
    if not fact.sources or not (fact.valid_from or fact.endings):
        timeline.remove(scope.facts, entry)
        return False
    still_said = " ".join(source.quote for source in fact.sources).casefold()
    fact.properties_json = dump_object(
        {
            key: value
            for key, value in stored_object(fact.properties_json).items()
            if (text := str(value).casefold()) not in said or text in still_said
        }
    )
    timeline.revise(scope.facts, entry, fact)
    return True


def _withdraw_from_episode(scope: Scope, entry: EpisodeEntry, gone: set[str]) -> bool:
    """Returns whether another source keeps the episode alive."""
    episode = entry.read()
    worded_from = episode.sources[0].message_id
    timeline.keep_sources(episode.sources, lambda source: source.message_id not in gone)
    if episode.resolved_by.message_id in gone:
        episode.ClearField("resolved_by")
        episode.resolved_at = ""
    if worded_from not in gone:
        scope.episodes.save(entry, episode)
        return True
    scope.episodes.remove(entry)
    if not episode.sources or not episode.sources[0].quote:
        return False
    source = episode.sources[0]
    episode.summary, episode.at = source.quote, source.at or episode.at
    if message := scope.messages.find(source.message_id):
        told = f"{speaker_of(scope, message, names_of_owner(scope))}: {source.quote}"
        episode.summary = told.removeprefix(f"{scope.id}: ")
    scope.episodes.add(episode)
    return True


def scrub_removed(scope: Scope, removal: pb.Removal, removed_ids: set[str]) -> pb.Removal:
    """Take removed items out of profile versions, ratings and cached lines."""
    forgotten.note(scope.ledger, removed_ids)
    if removal.facts:
        removal.profile_versions = scope.profiles.scrub(removed_ids)
    for ordinal, data in scope.ledger.scan(RATING):
        if pb.Rating.FromString(data).item_id in removed_ids:
            scope.ledger.delete(RATING, ordinal)
    scope.drop_shown()
    removal.at = scope.stamp()
    return removal
