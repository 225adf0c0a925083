"""Archiving the unused facts and episodes of an active scope.

A pack holds whole items as JSON. Their rows keep the statement, which is the index entry, and
give up the quotes. So ranking and supersession never wait for the bucket; showing an item does.
"""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

from google.protobuf.json_format import MessageToDict

from memshard.protos import memory_pb2 as pb
from memshard.shard.memory.episodes import EpisodeEntry
from memshard.shard.memory.facts import FactEntry
from memshard.shard.memory.items import sources_of
from memshard.shard.memory.scope import Scope

HOT_NODES = 50_000
ITEMS_PER_PACK = 256

# Recalled on this many different days, an item has shown that it comes back.
_OFTEN_USED_DAYS = 10
_PACK_VERSION = 1

AnyEntry = FactEntry | EpisodeEntry


def choose(scope: Scope, unused_days: float, hot_nodes: int = HOT_NODES) -> list[AnyEntry]:
    """The items to archive: those unused for that long, then the least used while over the cap."""
    cutoff_day = scope.facts.today - unused_days
    entries: list[AnyEntry] = [*scope.facts, *scope.episodes]
    unused = [
        entry
        for entry in entries
        if entry.last_day <= cutoff_day
        and entry.used_days < _OFTEN_USED_DAYS
        and may_leave(scope, entry)
    ]
    return [*unused, *_over_the_cap(scope, set(unused), hot_nodes)]


def pack(entries: list[AnyEntry]) -> bytes:
    items = [MessageToDict(entry.read(), preserving_proto_field_name=True) for entry in entries]
    return json.dumps({"version": _PACK_VERSION, "items": items}, ensure_ascii=False).encode()


def freeze(scope: Scope, entries: list[AnyEntry], pack_id: str) -> None:
    for entry in entries:
        item = entry.read()
        for source in sources_of(item):
            source.quote = ""
        _store(scope, entry, item, pack_id)


def thaw(scope: Scope, pack_id: str, data: bytes) -> None:
    for packed in json.loads(data)["items"]:
        entry = scope.fact_or_episode(packed["id"])
        if entry is None or entry.pack != pack_id:
            continue
        item, quotes = entry.read(), _quotes(packed)
        for source in sources_of(item):
            if waiting := quotes.get((source.message_id, source.at)):
                source.quote = source.quote or waiting.pop(0)
        _store(scope, entry, item, "")


def _quotes(packed: dict[str, Any]) -> dict[tuple[str, str], list[str]]:
    quotes: dict[tuple[str, str], list[str]] = {}
    resolution = [packed["resolved_by"]] if "resolved_by" in packed else []
    for source in (*packed.get("sources", ()), *packed.get("endings", ()), *resolution):
        key = source.get("message_id", ""), source.get("at", "")
        quotes.setdefault(key, []).append(source.get("quote", ""))
    return quotes


def _store(scope: Scope, entry: AnyEntry, item: pb.Fact | pb.Episode, pack_id: str) -> None:
    entry.pack = pack_id
    if isinstance(entry, FactEntry) and isinstance(item, pb.Fact):
        scope.facts.graph.set_archived(entry.position, bool(pack_id))
        scope.facts.rewrite(entry, item)
    elif isinstance(entry, EpisodeEntry) and isinstance(item, pb.Episode):
        scope.episodes.rewrite(entry, item)


def may_leave(scope: Scope, entry: AnyEntry) -> bool:
    if entry.pack or entry in scope.facts.always or entry in scope.episodes.grave:
        return False
    catalog = scope.messages.catalog
    # An expiry must take effect on time, even while the bucket is down.
    expiring = catalog.expiries and any(
        catalog.positions.get(message_id) in catalog.expiries for message_id in entry.message_ids
    )
    return not expiring and not entry.read().pinned


def _over_the_cap(scope: Scope, leaving: set[AnyEntry], hot_nodes: int) -> Iterator[FactEntry]:
    if 2 * len(scope.facts) < hot_nodes:
        return
    hot = [entry for entry in scope.facts if not entry.pack and entry not in leaving]
    degrees = Counter(entity for entry in hot for entity in entry.value[::2])
    if len(degrees) < hot_nodes:
        return
    hot.sort(key=lambda entry: (entry.used_days >= _OFTEN_USED_DAYS, entry.last_day))
    for entry in hot:
        # Go well under, so that the next write does not start this again.
        if len(degrees) < 0.9 * hot_nodes:
            return
        if may_leave(scope, entry):
            yield entry
            for entity in entry.value[::2]:
                degrees[entity] -= 1
                if not degrees[entity]:
                    del degrees[entity]
