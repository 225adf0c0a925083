"""A scope's profile. Every change is a new version, and no version outlives a forgotten fact."""

from collections.abc import Collection

from memshard.protos import limits
from memshard.protos import memory_pb2 as pb
from memshard.shard.memory.jsontext import parse_object
from memshard.shard.memory.ledger import PROFILE, Ledger
from memshard.shard.memory.times import parse_zone


class Profiles:
    __slots__ = ("_ledger", "data", "name", "narrative_fact_ids", "revision", "zone")

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.revision = 0
        version = ledger.header.profile_version
        self._take_in(ledger.get(PROFILE, version) if version else b"")

    def read(self) -> pb.Profile:
        """A private copy of the current version."""
        return pb.Profile.FromString(self.data)

    def versions(self) -> list[tuple[int, bytes]]:
        """Oldest first."""
        return list(self._ledger.scan(PROFILE))

    def add_version(self, profile: pb.Profile, now: str) -> None:
        profile.version = self._ledger.header.profile_version + 1
        profile.updated_at = now
        self.store(profile)

    def store(self, profile: pb.Profile) -> None:
        data = profile.SerializeToString()
        self._ledger.put(PROFILE, profile.version, data)
        self._ledger.header.profile_version = profile.version
        if profile.version > limits.PROFILE_VERSIONS:
            self._ledger.delete(PROFILE, profile.version - limits.PROFILE_VERSIONS)
        self._take_in(data)

    def scrub(self, fact_ids: Collection[str]) -> int:
        """Blank every narrative that may reflect one of these facts. Returns how many."""
        scrubbed = 0
        for version, data in self.versions():
            profile = pb.Profile.FromString(data)
            if any(fact_id in fact_ids for fact_id in profile.narrative_fact_ids):
                blank_narrative(profile)
                data = profile.SerializeToString()
                self._ledger.put(PROFILE, version, data)
                if version == self._ledger.header.profile_version:
                    self._take_in(data)
                scrubbed += 1
        return scrubbed

    def _take_in(self, data: bytes) -> None:
        profile = pb.Profile.FromString(data)
        self.revision += 1
        self.data = data
        self.name = profile.name
        self.zone = parse_zone(profile.time_zone)
        self.narrative_fact_ids = tuple(profile.narrative_fact_ids)


def blank_narrative(profile: pb.Profile) -> None:
    profile.narrative = ""
    del profile.narrative_fact_ids[:]


def check_profile(profile: pb.Profile) -> None:
    limits.check_size("name", profile.name, limits.ID_BYTES)
    limits.check_size("summary", profile.summary, limits.SUMMARY_BYTES)
    limits.check_size("narrative", profile.narrative, limits.SUMMARY_BYTES)
    fact_ids = profile.narrative_fact_ids
    limits.check_count("the number of narrative_fact_ids", len(fact_ids), limits.PAGE_ITEMS)
    for fact_id in fact_ids:
        limits.check_size("a fact id", fact_id, limits.ID_BYTES)
    parse_zone(profile.time_zone)
    parse_object("preferences", profile.preferences_json, limits.PROFILE_BYTES)
    parse_object("attributes", profile.attributes_json, limits.PROFILE_BYTES)
