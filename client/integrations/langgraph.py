"""A LangGraph store. An item is a message in its owner's scope, so recall and erase cover it.

A put stores the new version before it forgets the old ones, and the newest version wins, so a
crash or a race never leaves a key without a value.
"""

import asyncio
import contextlib
import hashlib
import itertools
import json
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from langgraph.store.base import (
    BaseStore,
    GetOp,
    Item,
    ListNamespacesOp,
    MatchCondition,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
    TTLConfig,
    get_text_at_path,
)

from memshard.client.clients import Client, Memory
from memshard.client.results import Json, Message
from memshard.protos import limits
from memshard.protos.errors import InvalidArgumentError, NotFoundError

Namespace = tuple[str, ...]
_Found = tuple[Memory, Message, float | None]

# The metadata key that lists the digests of an item's namespace and of each of its prefixes.
_PREFIXES = "langgraph"
# Marks an item with nothing indexed. It has no score, and comes after all that have one.
_UNINDEXED = "langgraph_unindexed"
_OWNERLESS_ORG = "langgraph"
_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "$gt": operator.gt,
    "$gte": operator.ge,
    "$lt": operator.lt,
    "$lte": operator.le,
}


class _BadOperationError(InvalidArgumentError, ValueError):
    """Where LangGraph's own stores raise a ValueError."""


class MemshardStore(BaseStore):
    """`user_at` is the place of the user's id in your namespaces: 1 for ("memories", user_id).

    It has no default: under a wrong guess all users would share one scope, and erasing a user
    would miss their items. Items with shorter namespaces are kept in the organization "langgraph".
    """

    supports_ttl = True

    def __init__(self, client: Client, *, user_at: int, ttl: TTLConfig | None = None) -> None:
        if not isinstance(client, Client):
            raise InvalidArgumentError("give the store a Client: it serves async graphs too")
        if user_at < 0:
            raise InvalidArgumentError("user_at counts from the start of the namespace, from 0")
        self._client = client
        self._user_at = user_at
        self.ttl_config = ttl

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """As in LangGraph's own stores, the reads of a batch do not see its writes."""
        ops = list(ops)
        results = [self._read(op) for op in ops]
        for put in {(op.namespace, op.key): op for op in ops if isinstance(op, PutOp)}.values():
            self._put(put)
        return results

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await asyncio.to_thread(self.batch, list(ops))

    def _read(self, op: Op) -> Result:
        if isinstance(op, GetOp):
            return self._get(op)
        if isinstance(op, SearchOp):
            return self._search(op)
        if isinstance(op, ListNamespacesOp):
            return self._namespaces(op)
        if isinstance(op, PutOp):
            return None
        raise _BadOperationError(f"{type(op).__name__} is not an operation of a store")

    def _get(self, op: GetOp) -> Item | None:
        owner = self._owner(op.namespace)
        newest = next(_versions(owner, op.namespace, op.key), None)
        if newest is None:
            return None
        if op.refresh_ttl:
            _refresh(owner, newest)
        return Item(**_item_fields(newest))

    def _put(self, op: PutOp) -> None:
        owner, namespace = self._owner(op.namespace), op.namespace
        earlier = list(_versions(owner, namespace, op.key))
        if op.value is not None:
            value = dict(op.value)
            item = {"namespace": namespace, "key": op.key, "value": value, "ttl": op.ttl}
            if earlier:
                item["created"] = _item_fields(earlier[0])["created_at"].isoformat()
            prefixes = [_digest(namespace[:length]) for length in range(len(namespace) + 1)]
            text = _searched_text(value, op.index)
            owner.remember(
                {"role": "user", "content": text, "langgraph": item},
                conversation=_conversation(namespace, op.key),
                metadata={_PREFIXES: prefixes} | ({} if text else {_UNINDEXED: True}),
                ttl=None if op.ttl is None else timedelta(minutes=op.ttl),
                learn="off",
            )
        # By id and not by time, since the clock that dated them may have been ahead.
        _forget(owner, earlier)
        if op.value is not None:
            # Of puts that raced, the newest stays.
            _forget(owner, list(_versions(owner, namespace, op.key))[1:])

    def _search(self, op: SearchOp) -> list[SearchItem]:
        owners = self._owners(op.namespace_prefix)
        where, wanted = _under(op.namespace_prefix), op.offset + op.limit
        # LangGraph's filters are applied here, so with one, more candidates are needed.
        limit = limits.RECALL_ITEMS if op.filter else min(wanted, limits.RECALL_ITEMS)
        ranked = _ranked(owners, op.query, where, limit) if op.query and wanted else []
        unranked = ((it, message, None) for it in owners for message in _listed(it, where))
        found = (
            each
            for each in _first_versions(itertools.chain(ranked, unranked))
            if _passes(each[1].extra["langgraph"]["value"], op.filter or {})
        )
        page = list(itertools.islice(found, op.offset, wanted))
        if op.refresh_ttl:
            for owner, message, _ in page:
                _refresh(owner, message)
        return [SearchItem(**_item_fields(message), score=score) for _, message, score in page]

    def _namespaces(self, op: ListNamespacesOp) -> list[Namespace]:
        conditions = op.match_conditions or ()
        pattern = next((it.path for it in conditions if it.match_type == "prefix"), ())
        prefix = tuple(itertools.takewhile(lambda label: label != "*", pattern))
        namespaces = {
            tuple(message.extra["langgraph"]["namespace"])
            for owner in self._owners(prefix)
            for message in _listed(owner, _under(prefix))
        }
        fitting = (it for it in namespaces if all(_fits(it, each) for each in conditions))
        return sorted({it[: op.max_depth] for it in fitting})[op.offset : op.offset + op.limit]

    def _owner(self, namespace: Namespace) -> Memory:
        if len(namespace) > self._user_at:
            return self._client.user(namespace[self._user_at])
        return self._client.org(_OWNERLESS_ORG)

    def _owners(self, prefix: Namespace) -> list[Memory]:
        if len(prefix) > self._user_at:
            return [self._owner(prefix)]
        users = (it for it in self._client.scopes(page_size=limits.PAGE_ITEMS) if it.kind == "user")
        return [self._owner(()), *sorted(users, key=lambda user: user.id)]


def _versions(owner: Memory, namespace: Namespace, key: str) -> Iterator[Message]:
    return owner.messages(conversation=_conversation(namespace, key), newest_first=True)


def _forget(owner: Memory, newest_first: list[Message]) -> None:
    # Oldest first, so that an interruption cannot bring an earlier value back.
    for version in reversed(newest_first):
        with contextlib.suppress(NotFoundError):
            owner.forget(version.id)


def _listed(owner: Memory, where: Json) -> Iterator[Message]:
    return owner.messages(where=where, newest_first=True)


def _ranked(owners: list[Memory], query: str, where: Json, limit: int) -> list[_Found]:
    ranked: list[_Found] = []
    where = where | {_UNINDEXED: {"exists": False}}
    for owner in owners:
        found = owner.recall(
            query, where=where, limit=limit, max_tokens=0, min_score=0, graph=False, strict=True
        )
        newest = {it.conversation: it for it in sorted(found.messages, key=lambda it: it.at)}
        ranked += [(owner, it, it.score) for it in found.messages if newest[it.conversation] is it]
    return sorted(ranked, key=lambda each: -each[1].score)


def _first_versions(found: Iterable[_Found]) -> Iterator[_Found]:
    seen = set()
    for each in found:
        if each[1].conversation not in seen:
            seen.add(each[1].conversation)
            yield each


def _refresh(owner: Memory, message: Message) -> None:
    if minutes := message.extra["langgraph"]["ttl"]:
        with contextlib.suppress(NotFoundError):
            expiry = datetime.now(UTC) + timedelta(minutes=minutes)
            owner.update_message(message.id, expires_at=expiry)


def _item_fields(message: Message) -> Json:
    item = message.extra["langgraph"]
    return {
        "namespace": tuple(item["namespace"]),
        "key": item["key"],
        "value": item["value"],
        "created_at": datetime.fromisoformat(item["created"]) if "created" in item else message.at,
        "updated_at": message.at,
    }


def _searched_text(value: Json, index: list[str] | bool | None) -> str | None:
    if isinstance(index, list):
        return "\n".join(text for path in index for text in get_text_at_path(value, path))
    return None if index is False else "\n".join(_phrases(value, limits.JSON_DEPTH))


def _phrases(value: Any, depth: int, label: str = "") -> Iterator[str]:
    if not depth:
        raise InvalidArgumentError(f"the value is nested more than {limits.JSON_DEPTH} deep")
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _phrases(item, depth - 1, f"{key}: ")
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _phrases(item, depth - 1, label)
    elif value is not None:
        yield f"{label}{value}"


def _passes(value: Json, conditions: Json) -> bool:
    return all(_matches(value.get(key), wanted) for key, wanted in conditions.items())


def _matches(value: Any, wanted: Any) -> bool:
    if isinstance(wanted, dict):
        if any(key.startswith("$") for key in wanted):
            return all(_compares(value, name, other) for name, other in wanted.items())
        return isinstance(value, dict) and _passes(value, wanted)
    if isinstance(wanted, list | tuple):
        same_shape = isinstance(value, list) and len(value) == len(wanted)
        return same_shape and all(map(_matches, value, wanted))
    return bool(value == wanted)


def _compares(value: Any, name: str, other: Any) -> bool:
    if name in ("$eq", "$ne"):
        return bool(value == other) == (name == "$eq")
    if name not in _COMPARISONS:
        raise _BadOperationError(f"{name} is not one of $eq, $ne, {', '.join(_COMPARISONS)}")
    try:
        return _COMPARISONS[name](float(value), float(other))
    except (TypeError, ValueError):
        # Text that is no number, such as a date, compares as text.
        both_text = isinstance(value, str) and isinstance(other, str)
        return both_text and _COMPARISONS[name](value, other)


def _fits(namespace: Namespace, condition: MatchCondition) -> bool:
    if condition.match_type not in ("prefix", "suffix"):
        raise _BadOperationError('match_type must be "prefix" or "suffix"')
    length = len(condition.path)
    start = 0 if condition.match_type == "prefix" else len(namespace) - length
    return length <= len(namespace) and all(
        pattern in ("*", label)
        for pattern, label in zip(condition.path, namespace[start:], strict=False)
    )


def _under(prefix: Namespace) -> Json:
    return {_PREFIXES: {"contains": _digest(prefix)}}


def _conversation(namespace: Namespace, key: str) -> str:
    """One for each key: it finds the versions, and keeps other items out of this one's ranking."""
    return f"langgraph/{_digest((*namespace, key))}"


def _digest(labels: Namespace) -> str:
    return hashlib.blake2b(json.dumps(labels).encode(), digest_size=16).hexdigest()
