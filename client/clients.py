"""The two clients. They have the same methods, and those of the async one are awaited."""

from collections import deque
from collections.abc import Callable
from typing import Generic, Self, TypedDict, TypeVar, Unpack

from memshard.client.connections import Endpoint, StreamConnection, Tls, UnaryConnection
from memshard.client.conversation import Conversation
from memshard.client.facts import Facts
from memshard.client.person import Person
from memshard.client.records import Records
from memshard.client.results import Fact, Review
from memshard.client.session import Patience, Session, check_seconds
from memshard.client.steps import (
    AsyncDriver,
    Awaits,
    BlockingDriver,
    Blocks,
    Driver,
    Page,
    Steps,
    listing,
)


class Memory(Conversation, Facts, Person, Records, Blocks):
    """The memory of one user, group or organization."""


class AsyncMemory(Conversation, Facts, Person, Records, Awaits):
    """The memory of one user, group or organization, with awaited methods."""


M = TypeVar("M", Memory, AsyncMemory)

# Long enough to redial a router that has come back, short enough not to hold up a reply.
_RECALL_RETRY_SECONDS = 0.6


class Options(TypedDict, total=False):
    api_key: str | None
    """Default: $MEMSHARD_API_KEY."""
    tls: Tls | None
    """True for the system's roots, a CA file, or gRPC credentials. Default: $MEMSHARD_TLS_CA."""
    agent: str | None
    """Recorded on all that this client writes."""
    timeout: float
    """Seconds for a call, retries included. Default 15."""
    recall_timeout: float
    """Seconds before a recall that is not strict comes back empty. Default 3, or `timeout`."""
    long_timeout: float
    """Seconds for learn="wait", compiling, erasing and importing. Default 120."""


class _Tenant(Generic[M]):
    def __init__(
        self, driver: Driver, memory: Callable[[Session, str, str], M], options: Options
    ) -> None:
        if unknown := options.keys() - Options.__annotations__.keys():
            known = ", ".join(Options.__annotations__)
            raise TypeError(f"unknown option {min(unknown)!r}; the options are {known}")
        timeout = check_seconds("timeout", options.get("timeout", 15))
        recall = check_seconds("recall_timeout", options.get("recall_timeout", min(timeout, 3)))
        long = check_seconds("long_timeout", options.get("long_timeout", max(timeout, 120)))
        self._memory: Callable[[Session, str, str], M] = memory
        self._session = Session(
            driver,
            options.get("agent"),
            usual=Patience(timeout, timeout),
            recall=Patience(recall, _RECALL_RETRY_SECONDS),
            long=Patience(long, timeout),
        )

    def user(self, id: str) -> M:
        return self._memory(self._session, "user", id)

    def group(self, id: str) -> M:
        return self._memory(self._session, "group", id)

    def org(self, id: str) -> M:
        return self._memory(self._session, "org", id)

    def scope(self, kind: str, id: str) -> M:
        """`kind` is "user", "group" or "org"."""
        return self._memory(self._session, kind, id)

    @listing
    def scopes(
        self, *, awaiting_review: bool = False, page_size: int | None = None
    ) -> Steps[Page[M]]:
        """Every scope of the tenant, in no meaningful order."""
        return self._scopes(awaiting_review, page_size)

    @listing
    def reviews(self, *, page_size: int | None = None) -> Steps[Page[Review[M]]]:
        """The facts that wait for review across the tenant, a scope at a time."""
        more_scopes: Steps[Page[M]] | None = self._scopes(True, page_size)
        waiting: deque[M] = deque()

        def next_scope() -> Steps[Page[Review[M]]]:
            nonlocal more_scopes
            while not waiting:
                if more_scopes is None:
                    return Page([], None)
                page = yield from more_scopes
                waiting.extend(page.items)
                more_scopes = page.rest
            scope = waiting.popleft()
            return (yield from within(scope, scope._pending(page_size)))

        def within(scope: M, facts: Steps[Page[Fact]]) -> Steps[Page[Review[M]]]:
            page = yield from facts
            rest = next_scope() if page.rest is None else within(scope, page.rest)
            return Page([Review(scope, fact) for fact in page.items], rest)

        return next_scope()

    def _scopes(self, awaiting_review: bool, page_size: int | None) -> Steps[Page[M]]:
        return self._session.pages(
            "ListScopes",
            {"awaiting_review": awaiting_review, "page_size": page_size},
            lambda reply: (self.scope(scope.kind, scope.id) for scope in reply.scopes),
        )


class Client(_Tenant[Memory], Blocks):
    """Safe to share between threads. `address` defaults to $MEMSHARD_ADDRESS, else this machine."""

    def __init__(self, address: str | None = None, **options: Unpack[Options]) -> None:
        endpoint = Endpoint(address, options.get("api_key"), options.get("tls"))
        self.address = endpoint.address
        self._connection = UnaryConnection(endpoint)
        super().__init__(BlockingDriver(self._connection.send), Memory, options)

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(_Tenant[AsyncMemory], Awaits):
    """Like `Client`. Concurrent calls share one stream, so use one client for all of them."""

    def __init__(self, address: str | None = None, **options: Unpack[Options]) -> None:
        endpoint = Endpoint(address, options.get("api_key"), options.get("tls"))
        self.address = endpoint.address
        self._connection = StreamConnection(endpoint)
        super().__init__(AsyncDriver(self._connection.send), AsyncMemory, options)

    async def close(self) -> None:
        await self._connection.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
