"""Whose words a turn is. A name that is not known to be the user's is someone else's."""

import re

from memshard.protos import memory_pb2 as pb
from memshard.shard.memory import timeline
from memshard.shard.memory.schema import entity_key
from memshard.shard.memory.scope import Scope

_NAME_PARTS = re.compile(r"[^\W\d_]+")


def speaker_of(scope: Scope, message: pb.Message, owner_names: set[str]) -> str:
    if message.role != "user":
        return message.role
    if message.author:
        return message.author
    if scope.kind != "user":
        return message.name or "someone"
    return scope.id if not message.name or entity_key(message.name) in owner_names else message.name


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
    if scope.kind != "user" or not facts.other_subjects:
        return
    for name in sorted(names_of_owner(scope, new_name) & facts.other_subjects.keys()):
        for entry in reversed(facts.naming(name)):
            if entry.value[0] != name or not _said_by(scope, entry.message_ids, name):
                continue
            fact = entry.whole()
            fact.subject = scope.id
            timeline.replace(facts, entry, fact)


def _said_by(scope: Scope, message_ids: tuple[str, ...], name: str) -> bool:
    return any(
        not message.author and entity_key(message.name) == name
        for message in map(scope.messages.find, message_ids)
        if message
    )
