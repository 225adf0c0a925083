"""Export and import: every record of a scope as it is, with history."""

from collections.abc import Iterator
from datetime import tzinfo

from memshard.protos import limits, rows_pb2
from memshard.protos import memory_pb2 as pb
from memshard.protos.errors import AlreadyExistsError, InvalidArgumentError
from memshard.shard.handlers.messages import is_new
from memshard.shard.handlers.paging import SortKey, fill_page, resume_key
from memshard.shard.handlers.policy import Policy
from memshard.shard.handlers.ratings import store_rating
from memshard.shard.learn import cold_start
from memshard.shard.memory import timeline
from memshard.shard.memory.episodes import check_episode
from memshard.shard.memory.fact_input import check_fact
from memshard.shard.memory.facts import ACCEPTED
from memshard.shard.memory.forgetting import require_hot
from memshard.shard.memory.items import MOST_SOURCES, ArchivedError, sources_of
from memshard.shard.memory.jsontext import parse_object
from memshard.shard.memory.ledger import EPISODE, FACT, MESSAGE, PROFILE, RATING
from memshard.shard.memory.message_input import complete
from memshard.shard.memory.profiles import blank_narrative, check_profile
from memshard.shard.memory.scope import Scope
from memshard.shard.memory.times import parse_time, seconds

_ORDER = (PROFILE, MESSAGE, FACT, EPISODE, RATING)
_LARGEST_VERSION = 2**62


def export(scope: Scope, request: pb.ListRequest, _: Policy) -> pb.ExportResponse:
    reply = pb.ExportResponse()
    rows = _rows_after(scope, resume_key(request) or (0, 0))
    reply.next_page_token = fill_page(request, reply.records, rows, _record)
    return reply


def import_records(scope: Scope, request: pb.ImportRequest, _: Policy) -> pb.ImportResponse:
    limits.check_count("the number of records", len(request.records), limits.MESSAGES_PER_CALL)
    # No limit would bound them, and a row past a reply's size could never be read.
    request.DiscardUnknownFields()
    importer, reply = _Importer(scope), pb.ImportResponse()
    gone = scope.forgotten_among(it for record in request.records for it in _rests_on(record))
    for index, record in enumerate(request.records):
        if gone and _was_forgotten(scope, _rests_on(record), gone):
            reply.forgotten += 1
            continue
        try:
            reply.stored += importer.store(record)
        except (InvalidArgumentError, AlreadyExistsError) as error:
            raise type(error)(f"record {index}: {error}") from None
    changed = scope.facts.changed
    # The imported profile already tells of these facts; a new version would differ from the source.
    told = scope.profiles.narrative_fact_ids
    outdated = any(entry.id in told and entry.state != pb.Fact.CURRENT for entry in changed)
    if scope.profiles.read().narrative and not outdated:
        changed.clear()
    reply.skipped = len(request.records) - reply.stored - reply.forgotten
    return reply


def _rests_on(record: pb.Record) -> list[str]:
    """The record's own id, then those of the messages that it quotes."""
    kind = record.WhichOneof("item")
    if kind == "message":
        return [record.message.id]
    if kind == "fact" or kind == "episode":
        item: pb.Fact | pb.Episode = getattr(record, kind)
        return [item.id, *(source.message_id for source in sources_of(item))]
    return [record.rating.item_id] if kind == "rating" else []


def _was_forgotten(scope: Scope, ids: list[str], gone: set[str]) -> bool:
    return not gone.isdisjoint(ids) and not scope.holds_item(ids[0])


def _rows_after(scope: Scope, after: SortKey) -> Iterator[tuple[SortKey, tuple[bytes, bytes]]]:
    for rank, kind in enumerate(_ORDER):
        if rank >= after[0]:
            start = max(after[1], 0) if rank == after[0] else 0
            for ordinal, data in scope.ledger.scan(kind, start):
                yield (rank, ordinal), (kind, data)


def _record(row: tuple[bytes, bytes]) -> pb.Record:
    kind, data = row
    if kind == PROFILE:
        return pb.Record(profile=pb.Profile.FromString(data))
    if kind == MESSAGE:
        return pb.Record(message=pb.Message.FromString(data))
    if kind == RATING:
        return pb.Record(rating=pb.Rating.FromString(data))
    item = (rows_pb2.FactRow if kind == FACT else rows_pb2.EpisodeRow).FromString(data)
    if item.usage.pack:
        raise ArchivedError({item.usage.pack})
    if isinstance(item, rows_pb2.FactRow):
        return pb.Record(fact=item.fact)
    return pb.Record(episode=item.episode)


class _Importer:
    """Each method returns whether the record was new."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._versions: dict[int, bytes] | None = None
        self._ratings: set[bytes] | None = None

    def store(self, record: pb.Record) -> bool:
        match record.WhichOneof("item"):
            case "profile":
                return self._profile(record.profile)
            case "message":
                return self._message(record.message)
            case "fact":
                return self._fact(record.fact)
            case "episode":
                return self._episode(record.episode)
            case "rating":
                return self._rating(record.rating)
        raise InvalidArgumentError("it holds no profile, message, fact, episode or rating")

    def _profile(self, profile: pb.Profile) -> bool:
        scope, header = self._scope, self._scope.ledger.header
        check_profile(profile)
        if not 0 < profile.version < _LARGEST_VERSION:
            raise InvalidArgumentError("a profile's version must be 1 or more")
        if self._versions is None:
            self._versions = dict(scope.profiles.versions())
        if profile.version > header.profile_version:
            _set_times(profile, ("updated_at",), scope.profiles.zone)
            if scope.forgotten_among(profile.narrative_fact_ids):
                blank_narrative(profile)
            scope.profiles.store(profile)
            header.profile_edited_version = profile.version
            return True
        known = self._versions.get(profile.version)
        if known and pb.Profile.FromString(known).updated_at != profile.updated_at:
            raise AlreadyExistsError(
                f"the scope has another profile version {profile.version}; "
                "import into an empty scope, or leave the profile records out"
            )
        return False

    def _message(self, message: pb.Message) -> bool:
        scope = self._scope
        _require_id(message.id)
        complete(message, scope.stamp(), scope.profiles.zone)
        if not is_new(scope, message):
            return False
        if message.expires_at:
            require_hot(scope.citing(message.id))
        scope.messages.add(message)
        cold_start.count_turns(scope, message.role == "user")
        return True

    def _fact(self, fact: pb.Fact) -> bool:
        facts = self._scope.facts
        if fact.id in facts.by_id:
            return False
        if fact.state not in (*ACCEPTED, fact.CORRECTED, fact.PENDING, fact.REJECTED):
            raise InvalidArgumentError("a fact needs a state")
        # A superseded fact's end follows from its successor. Any other end must have been stated.
        if fact.valid_to and not (fact.endings or fact.superseded_by):
            fact.endings.add(at=fact.valid_to)
        if not fact.endings and (fact.state == fact.ENDED or not fact.valid_from):
            raise InvalidArgumentError("a fact needs valid_from, and valid_to if it has ended")
        self._complete(fact, fact.valid_from, ("valid_from", "valid_to", "reviewed_at"))
        if not all(source.at for source in sources_of(fact)[0 if fact.valid_from else 1 :]):
            raise InvalidArgumentError("each source and ending of a fact needs a time")
        check_fact(facts, fact)
        parse_object("properties", fact.properties_json)
        if fact.valid_from:
            fact.valid_from = timeline.earliest(fact.sources)
            if any(seconds(ending.at) < seconds(fact.valid_from) for ending in fact.endings):
                raise InvalidArgumentError("the fact ends before it begins")
        elif fact.state in ACCEPTED:
            fact.state, fact.valid_to = fact.ENDED, timeline.earliest(fact.endings)
        if fact.state not in ACCEPTED:
            fact.valid_to = ""
        timeline.place(facts, facts.add(fact))
        return True

    def _episode(self, episode: pb.Episode) -> bool:
        if episode.id in self._scope.episodes.by_id:
            return False
        episode.at = self._scope.time("at", episode.at).isoformat()
        self._complete(episode, episode.at, ("resolved_at",))
        check_episode(episode)
        self._scope.episodes.add(episode)
        return True

    def _rating(self, rating: pb.Rating) -> bool:
        scope = self._scope
        if self._ratings is None:
            self._ratings = {data for _, data in scope.ledger.scan(RATING)}
        _set_times(rating, ("rated_at",), scope.profiles.zone)
        if rating.SerializeToString() in self._ratings or not scope.holds_item(rating.item_id):
            return False
        store_rating(scope, rating)
        return True

    def _complete(self, item: pb.Fact | pb.Episode, at: str, times: tuple[str, ...]) -> None:
        _require_id(item.id)
        if self._scope.holds_item(item.id):
            raise AlreadyExistsError(f"the id {item.id[:80]!r} is already used for other content")
        if not item.sources:
            item.sources.add(at=at)
        limits.check_count("the number of sources", len(sources_of(item)), 4 * MOST_SOURCES)
        zone = self._scope.profiles.zone
        _set_times(item, ("recorded_at", *times), zone)
        for source in sources_of(item):
            _set_times(source, ("at",), zone)
        item.score = 0


def _set_times(item: object, fields: tuple[str, ...], zone: tzinfo) -> None:
    for field in fields:
        if text := getattr(item, field):
            setattr(item, field, parse_time(field, text, zone).isoformat())


def _require_id(item_id: str) -> None:
    if not item_id:
        raise InvalidArgumentError("it needs an id, so that importing it again adds nothing")
    limits.check_size("id", item_id, limits.ID_BYTES)
