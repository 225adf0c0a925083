"""A handle on one user, group or organization. It holds no state, and making one sends nothing."""

from collections.abc import Callable
from typing import Any, TypeVar

from memshard.client.encoding import build
from memshard.client.session import Patience, Session
from memshard.client.steps import Page, Steps
from memshard.protos import memory_pb2 as pb

T = TypeVar("T")


class Scope:
    def __init__(self, session: Session, kind: str, id: str) -> None:
        self._session = session
        self._scope = build(pb.Scope, {"kind": kind, "id": id})

    @property
    def kind(self) -> str:
        return self._scope.kind

    @property
    def id(self) -> str:
        return self._scope.id

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Scope) and self._scope == other._scope

    def __hash__(self) -> int:
        return hash((self.kind, self.id))

    def __repr__(self) -> str:
        return f"{self.kind}({self.id!r})"

    def _call(self, name: str, patience: Patience | None = None, /, **fields: Any) -> Steps[Any]:
        fields["scope"] = self._scope
        return self._session.call(name, fields, patience)

    def _list(
        self, name: str, items: str, wrap: Callable[[Any], T], /, **fields: Any
    ) -> Steps[Page[T]]:
        fields["scope"] = self._scope
        return self._session.pages(name, fields, lambda reply: map(wrap, getattr(reply, items)))
