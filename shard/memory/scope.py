"""One scope's working set: everything in memory about it, and the clock of the call in hand."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime

from memshard.common.settings import DAY_S
from memshard.protos import memory_pb2 as pb
from memshard.protos import rows_pb2
from memshard.protos.scopes import parse_key
from memshard.shard.memory import forgotten
from memshard.shard.memory.catalog import Catalog
from memshard.shard.memory.episodes import EpisodeEntry, Episodes
from memshard.shard.memory.facts import FactEntry, Facts
from memshard.shard.memory.filters import Filter, parse_filter
from memshard.shard.memory.job_queue import JobQueue
from memshard.shard.memory.ledger import EPISODE, FACT, JOB, MESSAGE, Ledger, StoredRows
from memshard.shard.memory.messages import Messages
from memshard.shard.memory.profiles import Profiles, blank_narrative
from memshard.shard.memory.schema import Schema
from memshard.shard.memory.themes import Themes
from memshard.shard.memory.times import day_of, parse_time, stamp
from memshard.shard.recall.lexicon import Lexicon
from memshard.shard.recall.lines import Shown
from memshard.shard.recall.message_index import MessageIndex
from memshard.shard.recall.text_index import TextIndex

_EMPTY_SCOPE_BYTES = 12_000
_CLOCK_SKEW_S = 2
_LEAST_TAIL_TO_PACK = 16


@dataclass(frozen=True, slots=True)
class Language:
    """What all scopes of a shard share."""

    lexicon: Lexicon
    schema: Schema
    themes: Themes


@dataclass(slots=True)
class ShownProfile:
    revisions: tuple[int, int]
    good_until_s: float
    wire: bytes
    lines: Shown
    """With the frame of the block."""


class Scope:
    def __init__(self, key: bytes, rows: StoredRows, language: Language, packed: bytes | None):
        self.key = key
        _, self.kind, self.id = parse_key(key)
        self.language = language
        self.ledger = Ledger(rows, key)
        self.now = 0.0
        catalog, messages, facts, episodes = self._unpack(packed)
        self.messages = Messages(self.ledger, catalog, messages)
        self.facts = Facts(self.ledger, facts, language.schema, self.id)
        self.episodes = Episodes(self.ledger, episodes)
        self.profiles = Profiles(self.ledger)
        self.jobs = JobQueue(self.ledger)
        self.shown: list[Shown] = []
        """By position: messages that are ready for a recall. The others are empty."""
        self.leads: dict[tuple[str, str, str], tuple[bytes, int]] = {}
        """How their lines open, and its tokens, by speaker, role and date."""
        self.shown_bytes = 0
        self.shown_profile: ShownProfile | None = None
        self.has_unpacked_vectors = False
        self._packed = len(messages) + len(facts) + len(episodes), self.ledger.header.edits

    def load(self) -> Iterator[None]:
        """Read the rows that the packed indexes do not cover. The caller may pause at any yield."""
        ledger, catalog = self.ledger, self.messages.catalog
        if not ledger.header.last_ordinal:
            return
        for ordinal, data in ledger.scan(MESSAGE, after=catalog.ordinals[-1] if catalog else 0):
            self.messages.load(ordinal, pb.Message.FromString(data))
            yield
        for kind, store in ((FACT, self.facts), (EPISODE, self.episodes), (JOB, self.jobs)):
            for ordinal, data in ledger.scan(kind):
                store.load(ordinal, data)
                yield
        self.facts.finish_loading()

    def set_clock(self, now: float) -> None:
        self.now = now
        self.facts.today = self.episodes.today = day_of(now)

    @property
    def present_s(self) -> float:
        """The time at which facts count as current.

        A caller's clock may run ahead, or by a whole zone if it sends local times without an
        offset. What has already been said is never in the future. A message that is dated more
        than a day ahead says nothing about the caller's clock.
        """
        return max(self.messages.catalog.latest_until(self.now + DAY_S), self.now + _CLOCK_SKEW_S)

    @property
    def wake_s(self) -> float:
        return min(self.jobs.next_due_s, self.messages.catalog.next_expiry_s)

    @property
    def nbytes(self) -> int:
        return (
            _EMPTY_SCOPE_BYTES
            + self.messages.catalog.nbytes
            + self.messages.index.nbytes
            + self.facts.nbytes
            + self.episodes.nbytes
            + self.jobs.nbytes
            + 3 * len(self.profiles.data)
            + self.shown_bytes
        )

    def stamp(self) -> str:
        return stamp(self.now, self.profiles.zone)

    def time(self, field: str, text: str) -> datetime:
        return parse_time(field, text, self.profiles.zone)

    def time_or_now(self, field: str, text: str) -> str:
        if text:
            return self.time(field, text).isoformat()
        latest_s = self.messages.catalog.latest_until(self.now + DAY_S)
        return stamp(max(self.now, latest_s), self.profiles.zone)

    def filter(self, given: pb.Filter) -> Filter | None:
        return parse_filter(given, self.profiles.zone)

    def fact_or_episode(self, item_id: str) -> FactEntry | EpisodeEntry | None:
        return self.facts.by_id.get(item_id) or self.episodes.by_id.get(item_id)

    def holds_item(self, item_id: str) -> bool:
        return (
            item_id in self.messages.catalog.positions
            or item_id in self.facts.by_id
            or item_id in self.episodes.by_id
        )

    def forgotten_among(self, item_ids: Iterable[str]) -> set[str]:
        return forgotten.among(self.ledger, (it for it in item_ids if not self.holds_item(it)))

    def citing(self, message_id: str) -> list[FactEntry | EpisodeEntry]:
        return [
            *self.facts.by_message.get(message_id, ()),
            *self.episodes.by_message.get(message_id, ()),
        ]

    def narrative_holds_until(self) -> float:
        """When the first fact behind the narrative stops holding."""
        known = self.facts.by_id
        return min(
            (
                known[fact_id].end_s if fact_id in known else -math.inf
                for fact_id in self.profiles.narrative_fact_ids
            ),
            default=math.inf,
        )

    def current_profile(self) -> pb.Profile:
        """A narrative that states an ended fact is withheld until it is compiled again."""
        profile = self.profiles.read()
        if self.narrative_holds_until() <= self.present_s:
            blank_narrative(profile)
        return profile

    def inventory(self) -> pb.Removal:
        return pb.Removal(
            messages=sum(self.messages.catalog.alive),
            facts=len(self.facts),
            episodes=len(self.episodes),
            profile_versions=len(self.profiles.versions()),
            at=self.stamp(),
        )

    def known_shown(self, positions: Iterable[int]) -> list[Shown]:
        if missing := len(self.messages.catalog.ids) - len(self.shown):
            self.shown += [b""] * missing
        return list(map(self.shown.__getitem__, positions))

    def keep_shown(self, position: int, shown: Shown) -> None:
        self.shown += [b""] * (position + 1 - len(self.shown))
        self.shown[position] = shown

    def drop_shown(self) -> None:
        self.shown, self.leads, self.shown_bytes = [], {}, 0

    def worth_packing(self, *, leaving: bool) -> bool:
        """Packing costs the whole scope, so the unpacked tail may grow in proportion to it."""
        if self.ledger.holds_removed:
            return False
        # An embedder's vectors cost a model call to make again.
        if leaving and self.has_unpacked_vectors:
            return True
        count, edits = self._packed
        total = self._indexed()
        tail = total - count if edits == self.ledger.header.edits else total
        return tail >= max(_LEAST_TAIL_TO_PACK, total // (64 if leaving else 8))

    def pack(self) -> bytes:
        self.has_unpacked_vectors = False
        self._packed = self._indexed(), self.ledger.header.edits
        return rows_pb2.PackedIndexes(
            edits=self.ledger.header.edits,
            schema=self.language.schema.identity,
            catalog=self.messages.catalog.pack(),
            messages=self.messages.index.pack(),
            facts=self.facts.index.pack(),
            episodes=self.episodes.index.pack(),
        ).SerializeToString()

    def _indexed(self) -> int:
        return len(self.messages.index) + len(self.facts.index) + len(self.episodes.index)

    def _unpack(self, data: bytes | None) -> tuple[Catalog, MessageIndex, TextIndex, TextIndex]:
        lexicon = self.language.lexicon
        packed = rows_pb2.PackedIndexes.FromString(data) if data else None
        if packed and packed.edits == self.ledger.header.edits:
            messages = MessageIndex.unpack(lexicon, packed.messages)
            episodes = TextIndex.unpack(lexicon, packed.episodes)
            same_wording = packed.schema == self.language.schema.identity
            facts = TextIndex.unpack(lexicon, packed.facts) if same_wording else TextIndex(lexicon)
            if messages is not None and facts is not None and episodes is not None:
                return Catalog.unpack(packed.catalog), messages, facts, episodes
        return Catalog(), MessageIndex(lexicon), TextIndex(lexicon), TextIndex(lexicon)
