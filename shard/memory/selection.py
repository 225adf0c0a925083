"""Which facts and episodes pass a filter: those with a source that does."""

from collections.abc import Callable
from functools import cache

from memshard.protos import memory_pb2 as pb
from memshard.shard.memory.episodes import EpisodeEntry
from memshard.shard.memory.facts import FactEntry
from memshard.shard.memory.filters import Filter
from memshard.shard.memory.items import Origins
from memshard.shard.memory.jsontext import stored_object
from memshard.shard.memory.scope import Scope
from memshard.shard.memory.times import seconds


def item_test(scope: Scope, wanted: Filter) -> Callable[[FactEntry | EpisodeEntry], bool]:
    catalog = scope.messages.catalog
    passing_messages, position_of = catalog.passing(wanted), catalog.positions.get

    @cache
    def passes_alone(agent: str, properties: str) -> bool:
        """Without a message, the agent is the only label and the properties are the metadata."""
        return all(
            label == "agent" and value == agent for label, value in wanted.labels.items()
        ) and (wanted.where is None or wanted.where(stored_object(properties)))

    def passes(entry: FactEntry | EpisodeEntry) -> bool:
        properties, sources = entry.origins or _read_origins(entry)
        for message_id, agent, at_s in sources:
            position = position_of(message_id)
            if position is not None and passing_messages[position]:
                return True
            if (
                (position is None or properties)
                and passes_alone(agent, properties)
                and (at_s is None or wanted.since_s <= at_s < wanted.until_s)
            ):
                return True
        return False

    return passes


def _read_origins(entry: FactEntry | EpisodeEntry) -> Origins:
    item = entry.read()
    entry.origins = (
        item.properties_json if isinstance(item, pb.Fact) else "",
        [(s.message_id, s.agent, seconds(s.at) if s.at else None) for s in item.sources],
    )
    return entry.origins
