"""Which facts and episodes pass a filter: those with a source that does."""

from collections.abc import Callable

from memshard.protos import memory_pb2 as pb
from memshard.shard.memory.episodes import EpisodeEntry
from memshard.shard.memory.facts import FactEntry
from memshard.shard.memory.filters import Filter
from memshard.shard.memory.jsontext import stored_object
from memshard.shard.memory.scope import Scope
from memshard.shard.memory.times import seconds


def item_test(scope: Scope, wanted: Filter) -> Callable[[FactEntry | EpisodeEntry], bool]:
    catalog = scope.messages.catalog
    passing_messages = catalog.passing(wanted)

    def passes(entry: FactEntry | EpisodeEntry) -> bool:
        item = entry.read()
        properties = item.properties_json if isinstance(item, pb.Fact) else ""
        for source in item.sources:
            position = catalog.positions.get(source.message_id)
            if position is not None and passing_messages[position]:
                return True
            if (position is None or properties) and _passes_alone(wanted, source, properties):
                return True
        return False

    return passes


def _passes_alone(wanted: Filter, source: pb.Source, properties: str) -> bool:
    """Without a message, the agent is the only label and the properties are the metadata."""
    return (
        all(label == "agent" and value == source.agent for label, value in wanted.labels.items())
        and (not source.at or wanted.since_s <= seconds(source.at) < wanted.until_s)
        and (wanted.where is None or wanted.where(stored_object(properties)))
    )
