"""Facts, their review queue and their graph. The server decides what supersedes what."""

from typing import Any, Unpack

from memshard.client.encoding import Filters, JsonObject, When, build_filter
from memshard.client.results import Fact, FactState, Walk
from memshard.client.scope import Scope
from memshard.client.steps import Page, Steps, listing, operation
from memshard.protos import memory_pb2 as pb
from memshard.protos.errors import InvalidArgumentError

_STATES = {name.lower(): number for name, number in pb.Fact.State.items() if number}


class Facts(Scope):
    @operation
    def add_fact(
        self,
        predicate: str,
        object: str,
        *,
        subject: str | None = None,
        topic: str | None = None,
        at: When | None = None,
        until: When | None = None,
        confidence: float | None = None,
        properties: JsonObject | None = None,
        pinned: bool = False,
        message_id: str | None = None,
        quote: str | None = None,
    ) -> Steps[Fact]:
        """State a fact that held from `at` (now). The subject defaults to the scope."""
        return self._add_fact(
            predicate=predicate,
            object=object,
            subject=subject,
            topic=topic,
            at=at,
            until=until,
            confidence=confidence,
            properties_json=properties,
            pinned=pinned,
            message_id=message_id,
            quote=quote,
        )

    @operation
    def fact(self, id: str) -> Steps[Fact]:
        """One fact, whatever its state."""
        return Fact((yield from self._call("GetFact", id=id)))

    @listing
    def facts(
        self,
        *,
        predicate: str | None = None,
        subject: str | None = None,
        as_of: When | None = None,
        history: bool = False,
        state: FactState | None = None,
        newest_first: bool = False,
        page_size: int | None = None,
        **filters: Unpack[Filters],
    ) -> Steps[Page[Fact]]:
        """The current facts; or those that held `as_of` a time; or all, with `history`."""
        if (as_of is not None) + bool(history) + (state is not None) > 1:
            raise InvalidArgumentError("give only one of as_of, history and state")
        if state is not None and state not in list(_STATES):
            raise InvalidArgumentError(f"state must be one of {', '.join(_STATES)}")
        return self._list_facts(
            predicate=predicate,
            subject=subject,
            as_of=as_of,
            history=history or None,
            state=state and _STATES[state],
            newest_first=newest_first,
            page_size=page_size,
            filter=build_filter(filters),
        )

    @operation
    def correct_fact(
        self,
        id: str,
        *,
        object: str | None = None,
        predicate: str | None = None,
        subject: str | None = None,
        at: When | None = None,
    ) -> Steps[Fact]:
        """Replace a fact that was never true, and return the right one."""
        call = self._call(
            "CorrectFact", id=id, object=object, predicate=predicate, subject=subject, at=at
        )
        return Fact((yield from call))

    @operation
    def end_fact(self, id: str, *, at: When | None = None) -> Steps[Fact]:
        """Record that a fact stopped being true at `at` (now). It stays in the history."""
        return Fact((yield from self._call("UpdateFact", id=id, until="" if at is None else at)))

    @operation
    def update_fact(
        self, id: str, *, pinned: bool | None = None, properties: JsonObject | None = None
    ) -> Steps[Fact]:
        """Pin or unpin a fact, or merge `properties` in, where None removes a key."""
        call = self._call("UpdateFact", id=id, pinned=pinned, properties_json=properties)
        return Fact((yield from call))

    @operation
    def walk(
        self, entity: str | None = None, *, hops: int | None = None, limit: int | None = None
    ) -> Steps[Walk]:
        """The current facts within `hops` (2) of an entity (the scope), nearest first."""
        reply = yield from self._call("WalkGraph", entity=entity, hops=hops, limit=limit)
        return Walk(map(Fact, reply.facts), reply.truncated)

    @listing
    def reviews(self, *, page_size: int | None = None) -> Steps[Page[Fact]]:
        """The facts that wait for review, out of recall."""
        return self._pending(page_size)

    @operation
    def approve(
        self,
        id: str,
        *,
        object: str | None = None,
        predicate: str | None = None,
        subject: str | None = None,
    ) -> Steps[Fact]:
        """Accept a waiting fact. With an edit, the edited fact is accepted in its place."""
        return self._review(id, "APPROVE", object=object, predicate=predicate, subject=subject)

    @operation
    def reject(self, id: str) -> Steps[Fact]:
        """Turn a waiting fact down. It is not proposed again."""
        return self._review(id, "REJECT")

    @operation
    def undo_review(self, id: str) -> Steps[Fact]:
        """Put a reviewed fact back in the queue."""
        return self._review(id, "UNDO")

    @operation
    def add_recommendation(
        self,
        product: str,
        *,
        reasoning: str | None = None,
        outcome: str | None = None,
        at: When | None = None,
    ) -> Steps[Fact]:
        """Record what the agent recommended, as a `recommended` fact."""
        properties = _given(reasoning=reasoning, outcome=outcome)
        return self._add_fact(
            predicate="recommended", object=product, at=at, properties_json=properties
        )

    @operation
    def last_recommendation(self) -> Steps[Fact | None]:
        rest: Steps[Page[Fact]] | None = self._list_facts(
            predicate="recommended", subject=self.id, newest_first=True, page_size=1
        )
        while rest is not None:
            page = yield from rest
            if page.items:
                return page.items[0]
            rest = page.rest
        return None

    @operation
    def add_document(
        self,
        /,
        title: str,
        *,
        conversation: str | None = None,
        url: str | None = None,
        at: When | None = None,
        **properties: Any,
    ) -> Steps[Fact]:
        """Record a document that a conversation (or the scope) referred to, as `referred_to`."""
        return self._add_fact(
            subject=f"conversation {conversation}" if conversation else None,
            predicate="referred_to",
            object=title,
            at=at,
            properties_json=_given(url=url, **properties),
        )

    def _add_fact(self, **fields: Any) -> Steps[Fact]:
        return Fact((yield from self._call("AddFact", agent=self._session.agent, **fields)))

    def _list_facts(self, **fields: Any) -> Steps[Page[Fact]]:
        return self._list("ListFacts", "facts", Fact, **fields)

    def _pending(self, page_size: int | None) -> Steps[Page[Fact]]:
        return self._list_facts(state=pb.Fact.PENDING, page_size=page_size)

    def _review(self, id: str, decision: str, **edits: str | None) -> Steps[Fact]:
        return Fact((yield from self._call("ReviewFact", id=id, decision=decision, **edits)))


def _given(**properties: Any) -> JsonObject | None:
    return {name: value for name, value in properties.items() if value is not None} or None
