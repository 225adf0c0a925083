"""The main job: remember turns, and recall before a reply.

A write that fails always raises. A recall that the cluster fails comes back empty and degraded,
so that the agent still answers.
"""

import logging
from collections.abc import Iterable
from datetime import timedelta
from types import EllipsisType
from typing import Literal, Unpack

from memshard.client import encoding
from memshard.client.encoding import Filters, JsonObject, Turn, When
from memshard.client.results import Message, Rating, Recall, Remembered, Removal
from memshard.client.scope import Scope
from memshard.client.session import Patience, check_seconds, send
from memshard.client.steps import Page, Steps, listing, operation
from memshard.protos import errors
from memshard.protos import memory_pb2 as pb

Learn = Literal["background", "wait", "off"]

_log = logging.getLogger("memshard.client")

_LEARN = {name.lower(): number for name, number in pb.RememberRequest.Learn.items()}
_CALLERS_OWN_ERRORS = (
    errors.InvalidArgumentError,
    errors.UnauthenticatedError,
    errors.PermissionDeniedError,
    errors.NotFoundError,
    errors.FailedPreconditionError,
)


class Conversation(Scope):
    @operation
    def remember(
        self,
        messages: Turn | Iterable[Turn],
        *,
        conversation: str | None = None,
        learn: Learn = "background",
        metadata: JsonObject | None = None,
        author: str | None = None,
        at: When | None = None,
        expires_at: When | None = None,
        ttl: timedelta | float | None = None,
        skip_forgotten: bool = False,
        timeout: float | None = None,
    ) -> Steps[Remembered]:
        """Store turns: a string, an OpenAI-style message, or any number of them.

        The keywords apply to each message that does not set its own. Up to 1,000 messages and
        4 MiB are stored all or none. More take several calls: give them ids, and after a failure
        it is safe to send the whole list again. `skip_forgotten` leaves out forgotten ids.
        """
        if not isinstance(learn, str) or learn not in _LEARN:
            raise errors.InvalidArgumentError('learn must be "background", "wait" or "off"')
        patience = self._session.long if learn == "wait" else self._session.usual
        if timeout is not None:
            patience = Patience(check_seconds("timeout", timeout), timeout)
        defaults = {
            "conversation": conversation,
            "metadata_json": metadata,
            "author": author,
            "agent": self._session.agent,
            "at": at,
            "expires_at": encoding.expiry(expires_at, ttl),
        }
        total = pb.RememberResponse()
        for batch in encoding.in_batches(encoding.build_messages(messages, defaults)):
            try:
                reply = yield from self._call(
                    "Remember",
                    patience,
                    messages=batch,
                    learn=_LEARN[learn],
                    skip_forgotten=skip_forgotten or None,
                )
            except errors.MemshardError as error:
                if done := len(total.message_ids):
                    error.args = (f"{error} (after storing the first {done:,} messages)",)
                raise
            # Merging appends the ids but replaces the counts.
            reply.stored += total.stored
            reply.forgotten += total.forgotten
            total.MergeFrom(reply)
        return Remembered(total)

    @operation
    def recall(
        self,
        query: str = "",
        *,
        limit: int | None = None,
        max_tokens: int | None = None,
        min_score: float | None = None,
        also: Iterable[Scope] | None = None,
        graph: bool = True,
        explain: bool = False,
        strict: bool = False,
        at: When | None = None,
        timeout: float | None = None,
        **filters: Unpack[Filters],
    ) -> Steps[Recall]:
        """What to know before answering `query`.

        `limit` (10) applies to each layer, and `max_tokens` (1,500) to `text`. `also` adds groups
        and organizations. With `strict`, a failure of the cluster is retried and then raised.
        """
        patience = self._session.usual if strict else self._session.recall
        if timeout is not None:
            retry_seconds = timeout if strict else patience.retry_seconds
            patience = Patience(check_seconds("timeout", timeout), retry_seconds)
        fields = {
            "scope": self._scope,
            "query": query,
            "limit": limit,
            "max_tokens": max_tokens,
            "min_score": min_score,
            "filter": encoding.build_filter(filters),
            "also": None if also is None else _shared_scopes(also),
            "skip_graph": None if graph else True,
            "explain": explain or None,
            "strict": strict or None,
            "at": at,
        }
        request = encoding.build(pb.RecallRequest, fields)
        try:
            reply = yield from send("Recall", request, patience)
        except errors.MemshardError as error:
            if strict or isinstance(error, _CALLERS_OWN_ERRORS):
                raise
            _log.warning("memshard recall is empty because the cluster failed: %s", error.reason)
            nothing = [pb.RecallResponse() for _ in request.also]
            # An outage passes, but damage needs someone to restore the scope.
            lost = ["data_loss"] if isinstance(error, errors.DataLossError) else []
            return Recall(pb.RecallResponse(degraded=["cluster", *lost], shared=nothing))
        if reply.degraded:
            # The names stay out of the log: that of a shared scope holds its id.
            _log.warning("memshard recall is partial: %d layer(s) failed", len(reply.degraded))
        return Recall(reply)

    @operation
    def message(self, id: str) -> Steps[Message]:
        return Message((yield from self._call("GetMessage", id=id)))

    @listing
    def messages(
        self,
        *,
        newest_first: bool = False,
        page_size: int | None = None,
        **filters: Unpack[Filters],
    ) -> Steps[Page[Message]]:
        """All messages, oldest first."""
        return self._list(
            "ListMessages",
            "messages",
            Message,
            filter=encoding.build_filter(filters),
            newest_first=newest_first,
            page_size=page_size,
        )

    @operation
    def update_message(
        self,
        id: str,
        *,
        metadata: JsonObject | None = None,
        expires_at: When | EllipsisType | None = ...,
    ) -> Steps[Message]:
        """Merge `metadata` in, where None removes a key. `expires_at=None` removes the expiry."""
        expiry = None if expires_at is ... else "" if expires_at is None else expires_at
        call = self._call("UpdateMessage", id=id, metadata_json=metadata, expires_at=expiry)
        return Message((yield from call))

    @operation
    def forget(self, id: str) -> Steps[Removal]:
        """Remove a message, fact or episode, and all that was derived from it."""
        return Removal((yield from self._call("Forget", id=id)))

    @operation
    def erase(self) -> Steps[Removal]:
        """Remove the whole scope for good, from backups too."""
        return Removal((yield from self._call("Erase", self._session.long)))

    @operation
    def rate(self, query: str, item_id: str, helpful: bool) -> Steps[Rating]:
        """Record whether a recalled item helped with the query."""
        call = self._call("RateRecall", query=query, item_id=item_id, helpful=helpful)
        return Rating((yield from call))

    @listing
    def ratings(self, *, page_size: int | None = None) -> Steps[Page[Rating]]:
        return self._list("ListRatings", "ratings", Rating, page_size=page_size)


def _shared_scopes(also: Iterable[Scope]) -> list[pb.Scope]:
    scopes = list(also) if isinstance(also, Iterable) else [also]
    if not all(isinstance(scope, Scope) for scope in scopes):
        raise errors.InvalidArgumentError('also takes scopes, such as [client.org("acme")]')
    return [scope._scope for scope in scopes]
