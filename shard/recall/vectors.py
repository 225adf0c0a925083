"""Unit vectors at one byte a dimension: scanned exactly, or the nearest proposed by FAISS's HNSW.

A graph is never changed once it is in use, because adding beside a search crashes FAISS.
"""

import math
from collections.abc import Callable
from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray

from memshard.shard.recall.compiled import (
    Codes,
    Floats,
    Longs,
    Mask,
    compiled,
    inner,
    vectorized,
)

# Runs in a thread, and returns what the owner of the index then runs to take up the result.
BackgroundWork = Callable[[], Callable[[], None]]

# Below this many items, scoring all of them is quicker than choosing candidates.
GRAPH_ITEMS = 40_000
_GRAPH_STEP = 512
_GRAPH_BATCH = 1024
_GRAPH_LINKS = 16
_GRAPH_BUILD_DEPTH = 64
_GRAPH_LINK_BYTES = 4 * (2 * _GRAPH_LINKS + 5)


def grown(array: NDArray[Any], capacity: int) -> NDArray[Any]:
    """A copy of `array` with zeros after it, up to `capacity` rows."""
    larger = np.zeros((capacity, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


def highest(values: NDArray[Any], count: int) -> Longs:
    """Indices of the `count` highest values, in no order."""
    if len(values) <= count:
        return np.arange(len(values))
    return values.argpartition(-count)[-count:]


class Vectors:
    __slots__ = ("_promised", "codes", "graph")

    def __init__(self, codes: Codes) -> None:
        self.codes = codes
        self.graph: Any = None
        self._promised = GRAPH_ITEMS - _GRAPH_STEP

    @property
    def nbytes(self) -> int:
        row_bytes: int = self.codes.shape[1] + _GRAPH_LINK_BYTES
        return self.codes.nbytes + self._in_graph * row_bytes

    @property
    def _in_graph(self) -> int:
        return self.graph.ntotal if self.graph else 0

    def nearest(self, query: Floats, count: int, eligible: Mask | None, items: int) -> Longs:
        """About `count` eligible rows near `query`, from the graph and the rows added since."""
        # HNSW loses its way when most of the graph is filtered out.
        if self.graph and (eligible is None or np.count_nonzero(eligible) * 4 >= items):
            found, start = self._search_graph(query, count, eligible), self._in_graph
        else:
            found, start = np.empty(0, np.int64), 0
        unseen = np.arange(start, items)
        if eligible is not None:
            unseen = unseen[eligible[start:items]]
        if not len(unseen):
            return found
        return np.concatenate([found, unseen[highest(cosines(self.codes, query, unseen), count)]])

    def _search_graph(self, query: Floats, count: int, eligible: Mask | None) -> Longs:
        options = faiss.SearchParametersHNSW()
        options.efSearch = count
        if eligible is not None:
            # FAISS holds only pointers to these two, so they need names until the search ends.
            bitmap = np.packbits(eligible, bitorder="little")
            selector = faiss.IDSelectorBitmap(len(bitmap), faiss.swig_ptr(bitmap))
            options.sel = selector
        codes = np.empty((1, len(query)), np.int8)
        put(codes, 0, query)
        found: Longs = self.graph.search(codes.astype(np.float32), count, params=options)[1][0]
        return found[found >= 0]

    def graph_work(self, items: int) -> BackgroundWork | None:
        """Work that brings the graph up to `items` rows, once enough of them are outside it."""
        if items < self._promised + _GRAPH_STEP:
            return None
        self._promised = items

        def build() -> Callable[[], None]:
            faiss.omp_set_num_threads(1)
            graph = faiss.clone_index(self.graph) if self.graph else self._new_graph()
            for start in range(graph.ntotal, items, _GRAPH_BATCH):
                graph.add(self.codes[start : min(start + _GRAPH_BATCH, items)].astype(np.float32))

            def swap() -> None:
                if self._in_graph < graph.ntotal:
                    self.graph = graph

            return swap

        return build

    def _new_graph(self) -> Any:
        graph = faiss.IndexHNSWSQ(
            self.codes.shape[1],
            faiss.ScalarQuantizer.QT_8bit_direct_signed,  # type: ignore[arg-type]
            _GRAPH_LINKS,
            faiss.METRIC_INNER_PRODUCT,
        )
        graph.hnsw.efConstruction = _GRAPH_BUILD_DEPTH
        graph.is_trained = True  # direct codes need no training
        return graph


@compiled
def put(codes: Codes, row: int, vector: Floats) -> None:
    """Store the direction of the vector."""
    scale = _code_length(codes) / (math.sqrt(dot(vector, vector)) or 1.0)
    for at in range(codes.shape[1]):
        codes[row, at] = min(max(np.rint(vector[at] * scale), -127), 127)


@compiled
def cosines(codes: Codes, query: Floats, rows: Longs) -> Floats:
    """The cosine of `query`, of any length, with each of `rows`."""
    found, scale = np.empty(len(rows), np.float32), cosine_scale(codes, query)
    for at in range(len(rows)):
        found[at] = product(codes, rows[at], query) * scale
    return found


@inner
def cosine_scale(codes: Codes, query: Floats) -> np.float32:
    """What turns a `product` into a cosine."""
    return np.float32(1 / (_code_length(codes) * math.sqrt(dot(query, query)) or 1.0))


@inner
def product(codes: Codes, row: int, query: Floats) -> np.float32:
    return dot(codes[row], query)


@vectorized
def add_to(total: Floats, vector: Floats, weight: np.float32) -> None:
    for at in range(min(len(total), len(vector))):
        total[at] += weight * vector[at]


@vectorized
def dot(one: NDArray[Any], other: Floats) -> np.float32:
    total = np.float32(0)
    for at in range(min(len(one), len(other))):
        total += np.float32(one[at]) * other[at]
    return total


@inner
def _code_length(codes: Codes) -> int:
    # In many dimensions, no component of a unit vector comes near 1.
    return 256 if codes.shape[1] >= 128 else 127
