"""A scope's episodes, found by their words or their themes."""

from memshard.protos import limits, rows_pb2
from memshard.protos import memory_pb2 as pb
from memshard.protos.errors import InvalidArgumentError
from memshard.shard.memory.fact_input import check_source
from memshard.shard.memory.items import Entry, Items, sources_of
from memshard.shard.memory.ledger import EPISODE, Ledger
from memshard.shard.memory.times import seconds
from memshard.shard.recall.text_index import TextIndex

KINDS = ("event", "situation", "pattern")


class EpisodeEntry(Entry[pb.Episode]):
    __slots__ = ("at_s", "resolved", "themes")

    themes: tuple[str, ...]
    at_s: float
    resolved: bool

    def read(self) -> pb.Episode:
        return pb.Episode.FromString(self.data)


class Episodes(Items[EpisodeEntry, pb.Episode]):
    KIND, NOUN = EPISODE, "episode"

    def __init__(self, ledger: Ledger, index: TextIndex) -> None:
        super().__init__(ledger, index)
        self.by_theme: dict[str, list[EpisodeEntry]] = {}
        self.grave: dict[EpisodeEntry, None] = {}
        """Grave and unresolved."""

    def load(self, ordinal: int, data: bytes) -> None:
        row = rows_pb2.EpisodeRow.FromString(data)
        self._take_in(self._admit(ordinal, row.episode, row.usage), row.episode)

    def searchable(self, item: pb.Episode) -> str:
        return " ".join((item.summary, *item.themes))

    def remove(self, entry: EpisodeEntry) -> None:
        super().remove(entry)
        self.grave.pop(entry, None)
        for theme in entry.themes:
            self.by_theme[theme].remove(entry)

    def _entry(
        self, ordinal: int, position: int, item: pb.Episode, usage: rows_pb2.Usage
    ) -> EpisodeEntry:
        entry = EpisodeEntry(ordinal, position, usage)
        entry.themes = tuple(item.themes)
        for theme in entry.themes:
            self.by_theme.setdefault(theme, []).append(entry)
        return entry

    def _row(self, item: pb.Episode, usage: rows_pb2.Usage) -> bytes:
        return rows_pb2.EpisodeRow(episode=item, usage=usage).SerializeToString()

    def _take_in(self, entry: EpisodeEntry, item: pb.Episode) -> None:
        super()._take_in(entry, item)
        entry.at_s, entry.resolved = seconds(item.at), bool(item.resolved_at)
        if item.grave and not entry.resolved:
            self.grave[entry] = None
        else:
            self.grave.pop(entry, None)


def check_episode(episode: pb.Episode) -> None:
    if not episode.summary.strip():
        raise InvalidArgumentError("an episode's summary must not be empty")
    limits.check_size("summary", episode.summary, limits.SUMMARY_BYTES)
    if episode.kind not in KINDS:
        raise InvalidArgumentError(f"an episode's kind must be one of {', '.join(KINDS)}")
    limits.check_count("the number of themes", len(episode.themes), limits.THEMES_PER_EPISODE)
    for theme in episode.themes:
        limits.check_size("a theme", theme, limits.ID_BYTES)
    episode.themes[:] = list(dict.fromkeys(t.strip().lower() for t in episode.themes if t.strip()))
    for source in sources_of(episode):
        check_source(source)
