"""Themes join a query to episodes that share none of its words, with no model call.

A theme is named by its cues. Edges carry weight both ways, and a query reaches two edges far.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Self

import msgspec

from memshard.protos.errors import InvalidArgumentError

_WORD = re.compile(r"[^\W_]+")

Edge = tuple[str, str, Annotated[float, msgspec.Meta(ge=0, le=1)]]


class _File(msgspec.Struct, forbid_unknown_fields=True):
    edges: list[Edge] = []
    themes: dict[str, list[str]] = {}


class Themes:
    def __init__(self, cues: Mapping[str, Sequence[str]], edges: Sequence[Edge]) -> None:
        neighbours: dict[str, dict[str, float]] = {theme: {} for theme in cues}
        for one, other, weight in edges:
            neighbours.setdefault(one, {})[other] = weight
            neighbours.setdefault(other, {})[one] = weight
        self.names = tuple(neighbours)
        self._reach = {theme: _reach(theme, neighbours) for theme in neighbours}
        # By a cue's first word: the words that must follow it, and the theme that it names.
        self._cues: dict[str, list[tuple[tuple[str, ...], str]]] = {}
        for theme in neighbours:
            for cue in dict.fromkeys((theme, *cues.get(theme, ()))):
                for first, *rest in _spellings(cue):
                    self._cues.setdefault(first, []).append((tuple(rest), theme))

    @classmethod
    def load(cls, extra: Path | None = None) -> Self:
        """The default themes. `extra` adds themes and cues, and its edges replace equal pairs."""
        cues: dict[str, list[str]] = {}
        edges: list[Edge] = []
        for path in filter(None, (Path(__file__).with_suffix(".toml"), extra)):
            try:
                file = msgspec.toml.decode(path.read_bytes(), type=_File)
            except (OSError, UnicodeError, msgspec.DecodeError) as error:
                raise InvalidArgumentError(f"themes file {path}: {error}") from None
            for theme, words in file.themes.items():
                cues.setdefault(theme.lower(), []).extend(words)
            edges += [(one.lower(), other.lower(), weight) for one, other, weight in file.edges]
        return cls(cues, edges)

    def of(self, text: str) -> tuple[str, ...]:
        """The themes that the text names, in the order in which it names them."""
        return tuple(dict.fromkeys(self._named(_WORD.findall(text.lower()))))

    def spread(self, words: Sequence[str]) -> dict[str, float]:
        """The weight of each theme in reach of these lower-cased words."""
        weights: dict[str, float] = {}
        if self._cues.keys().isdisjoint(words):
            return weights
        for named in dict.fromkeys(self._named(words)):
            if not weights:
                weights.update(self._reach[named])
                continue
            for theme, weight in self._reach[named].items():
                if weight > weights.get(theme, 0):
                    weights[theme] = weight
        return weights

    def _named(self, words: Sequence[str]) -> Iterator[str]:
        cues = self._cues
        for after, word in enumerate(words, 1):
            if word in cues:
                for rest, theme in cues[word]:
                    if not rest or rest == tuple(words[after : after + len(rest)]):
                        yield theme


def _reach(start: str, neighbours: Mapping[str, Mapping[str, float]]) -> dict[str, float]:
    best = {start: 1.0}
    for near, first in neighbours[start].items():
        for theme, second in ((near, 1.0), *neighbours[near].items()):
            if first * second > best.get(theme, 0):
                best[theme] = first * second
    return best


def _spellings(cue: str) -> Iterator[list[str]]:
    """The cue's words, as written and with a final "s"."""
    if words := _WORD.findall(cue.lower()):
        yield words
        yield [*words[:-1], words[-1] + "s"]
