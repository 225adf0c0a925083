"""Entities joined by facts. An edge is a fact's position; the caller says which edges hold.

Changing an igraph graph costs the whole graph, so it is built in bulk when a walk needs it, and
the edges added since wait in a small overlay.
"""

from collections.abc import Callable, Iterable, Iterator

import igraph

_LEAST_OVERLAY = 64


class Graph:
    __slots__ = ("_archived", "_built", "_covered", "_ends", "_hot", "_overlay", "_vertices")

    def __init__(self) -> None:
        self._ends: list[tuple[str, str]] = []
        self._archived: set[int] = set()
        self._built: igraph.Graph | None = None
        self._covered = 0
        self._vertices: dict[str, int] = {}
        self._hot: list[int] = []
        """The position of each edge of the built graph."""
        self._overlay: dict[str, list[int]] = {}
        """By entity: the positions of recent and of archived facts."""

    def add(self, subject: str, object: str, *, archived: bool) -> None:
        position = len(self._ends)
        self._ends.append((subject, object))
        if archived:
            self._archived.add(position)
        if position - self._covered > max(_LEAST_OVERLAY, self._covered // 4):
            self._built = None
        if self._built is not None:
            self._add_to_overlay(position)

    def set_archived(self, position: int, archived: bool) -> None:
        if archived:
            self._archived.add(position)
            self._built = None
        else:
            self._archived.discard(position)

    def walk(
        self,
        starts: Iterable[str],
        hops: int,
        holds: Callable[[int], bool],
        *,
        outward_only: bool = False,
        avoid: str | None = None,
    ) -> Iterator[tuple[int, int]]:
        """Each edge in reach once, with its hop from 1: nearest first, then newest first."""
        frontier = list(starts)
        visited, seen = {*frontier, avoid}, set()
        for hop in range(1, hops + 1):
            reached = []
            for entity in frontier:
                for position in self._edges_at(entity):
                    subject, object = self._ends[position]
                    if outward_only and subject != entity:
                        continue
                    if position in seen or not holds(position):
                        continue
                    seen.add(position)
                    yield position, hop
                    other = object if subject == entity else subject
                    if other not in visited:
                        visited.add(other)
                        reached.append(other)
            frontier = reached

    def _edges_at(self, entity: str) -> list[int]:
        built = self._built if self._built is not None else self._build()
        positions = list(self._overlay.get(entity, ()))
        vertex = self._vertices.get(entity)
        if vertex is not None:
            positions += map(self._hot.__getitem__, built.incident(vertex))
        return sorted(positions, reverse=True)

    def _build(self) -> igraph.Graph:
        self._covered = len(self._ends)
        self._hot = [edge for edge in range(self._covered) if edge not in self._archived]
        vertices = self._vertices = {}
        pairs = [
            [vertices.setdefault(entity, len(vertices)) for entity in self._ends[position]]
            for position in self._hot
        ]
        self._overlay = {}
        for position in self._archived:
            self._add_to_overlay(position)
        self._built = igraph.Graph(n=len(vertices), edges=pairs)
        return self._built

    def _add_to_overlay(self, position: int) -> None:
        for entity in self._ends[position]:
            self._overlay.setdefault(entity, []).append(position)
