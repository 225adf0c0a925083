"""Whose words a turn is. A name that is not known to be the user's is someone else's.

While neither the id nor the profile gives the user a name, the first to speak is the user.
"""

import re
import zlib
from collections.abc import Collection

from memshard.protos import memory_pb2 as pb
from memshard.shard.memory import timeline
from memshard.shard.memory.facts import FactEntry
from memshard.shard.memory.schema import entity_key
from memshard.shard.memory.scope import Scope

_NAME_PARTS = re.compile(r"[^\W\d_]+")
# It has a digit, and is no e-mail address.
_OPAQUE_ID = re.compile(r"[^@\d]*\d[^@]*")


def speaker_of(scope: Scope, message: pb.Message, owner_names: set[str]) -> str:
    if message.role != "user":
        return message.role
    if message.author:
        return message.author
    if scope.kind != "user":
        return message.name or "someone"
    name = entity_key(message.name)
    is_owner = not message.name or name in owner_names
    if is_owner or (not scope.profiles.name and _spoke_first(scope, name)):
        return scope.id
    return message.name


def note_first_speaker(scope: Scope, messages: Collection[pb.Message]) -> None:
    """Call it before the messages are counted as interactions."""
    header = scope.ledger.header
    if header.interactions or scope.kind != "user" or not _OPAQUE_ID.fullmatch(scope.id):
        return
    turns, names = [it for it in messages if it.role == "user"], names_of_owner(scope)
    if not turns or turns[0].author or scope.profiles.name:
        return
    if all(speaker_of(scope, it, names) != scope.id for it in {t.name: t for t in turns}.values()):
        header.first_speaker = _checksum(entity_key(turns[0].name))


def names_of_owner(scope: Scope, new_name: str = "") -> set[str]:
    stated = [new_name or scope.profiles.name]
    for predicate in ("name", "goes_by"):
        stated += [entry.value[2] for entry in scope.facts.about_owner.get(predicate, ())]
    full = [entity_key(name) for name in stated if name]
    local_part = scope.facts.owner_key.partition("@")[0]
    in_id = _NAME_PARTS.findall(local_part)
    first = [name.partition(" ")[0] for name in full]
    return {"user", scope.facts.owner_key, " ".join(in_id), *in_id, *full, *first}


def adopt_own_facts(scope: Scope, new_name: str = "") -> None:
    """What the user said of themselves under a name becomes theirs once that name is known."""
    facts = scope.facts
    if scope.kind != "user":
        return
    if new_name and scope.ledger.header.first_speaker:
        _return_first_speakers_facts(scope, entity_key(new_name))
    if not facts.other_subjects:
        return
    for name in sorted(names_of_owner(scope, new_name) & facts.other_subjects.keys()):
        for entry in reversed(facts.naming(name)):
            if entry.value[0] == name and name in map(entity_key, _tellers(scope, entry)):
                _give(scope, entry, scope.id)


def _return_first_speakers_facts(scope: Scope, users_name: str) -> None:
    """If the user turns out to be someone else."""
    if _spoke_first(scope, users_name) or _spoke_first(scope, users_name.partition(" ")[0]):
        return
    for entry in [it for it in scope.facts if it.value[0] == scope.facts.owner_key]:
        tellers = _tellers(scope, entry)
        if tellers and all(_spoke_first(scope, entity_key(name)) for name in tellers):
            _give(scope, entry, tellers[0])
    scope.ledger.header.first_speaker = 0


def _give(scope: Scope, entry: FactEntry, subject: str) -> None:
    fact = entry.whole()
    fact.subject = subject
    timeline.replace(scope.facts, entry, fact)


def _tellers(scope: Scope, entry: FactEntry) -> list[str]:
    messages = map(scope.messages.find, entry.message_ids)
    return [message.name for message in messages if message and not message.author]


def _spoke_first(scope: Scope, name: str) -> bool:
    return scope.ledger.header.first_speaker == _checksum(name)


def _checksum(name: str) -> int:
    """Kept in place of the name, which must go when its messages are forgotten. Never 0."""
    return zlib.crc32(name.encode()) or 1
