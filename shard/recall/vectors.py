"""Unit vectors at one byte a dimension. FAISS scans them exactly, or proposes the nearest by HNSW.

A graph is never changed once it is in use, because adding beside a search crashes FAISS.
"""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any, TypeVar

import faiss
import numpy as np
from numpy.typing import NDArray

_Item = TypeVar("_Item", bound=np.generic)
Floats = NDArray[np.float32]
Rows = NDArray[np.intp]
Mask = NDArray[np.bool_]
# Runs in a thread, and returns what the owner of the index then runs to take up the result.
BackgroundWork = Callable[[], Callable[[], None]]

# Converted to floats a block at a time, so that the copy stays in the processor's cache.
_SCAN_ROWS = 1024

# Below this many items, scoring all of them is quicker than choosing candidates.
GRAPH_ITEMS = 6000
_GRAPH_STEP = 512
_GRAPH_LINKS = 16
_GRAPH_BUILD_DEPTH = 64
_GRAPH_LINK_BYTES = 4 * (2 * _GRAPH_LINKS + 5)


def grown(array: NDArray[Any], capacity: int) -> NDArray[Any]:
    """A copy of `array` with zeros after it, up to `capacity` rows."""
    larger = np.zeros((capacity, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


def pick(values: NDArray[_Item], rows: Rows | None) -> NDArray[_Item]:
    """None stands for every row."""
    return values if rows is None else values.take(rows)


def highest(values: NDArray[Any], count: int) -> Rows:
    """Indices of the `count` highest values, in no order."""
    if len(values) <= count:
        return np.arange(len(values))
    return values.argpartition(-count)[-count:]


class Vectors:
    __slots__ = ("_graph", "_promised", "_scale", "codes")

    def __init__(self, codes: NDArray[np.int8]) -> None:
        self.codes = codes
        # In many dimensions, no component of a unit vector comes near 1.
        self._scale = 256 if codes.shape[1] >= 128 else 127
        self._graph: Any = None
        self._promised = GRAPH_ITEMS - _GRAPH_STEP

    @property
    def nbytes(self) -> int:
        row_bytes: int = self.codes.shape[1] + _GRAPH_LINK_BYTES
        return self.codes.nbytes + self._in_graph * row_bytes

    @property
    def has_graph(self) -> bool:
        return self._graph is not None

    @property
    def _in_graph(self) -> int:
        return self._graph.ntotal if self.has_graph else 0

    def _to_codes(self, vector: Floats) -> Floats:
        scaled = vector * (self._scale / (math.sqrt(vector.dot(vector)) or 1.0))
        codes: Floats = np.minimum(np.maximum(np.rint(scaled), -127), 127)
        return codes

    def put(self, position: int, vector: Floats) -> None:
        self.codes[position] = self._to_codes(vector)

    def cosines(self, query: Floats, rows: Rows | None = None) -> Floats:
        """The cosine of `query`, of any length, with each of `rows` or with every row."""
        codes = self.codes if rows is None else self.codes.take(rows, axis=0)
        scan = _scanner(len(query)).scan
        scale = 1 / (self._scale * math.sqrt(query.dot(query)) or 1.0)
        if len(codes) <= _SCAN_ROWS:
            return scan(codes, query, scale)
        starts = range(0, len(codes), _SCAN_ROWS)
        return np.concatenate([scan(codes[at : at + _SCAN_ROWS], query, scale) for at in starts])

    def nearest(self, query: Floats, count: int, eligible: Mask | None, items: int) -> Rows:
        """About `count` eligible rows near `query`, from the graph and the rows added since."""
        # HNSW loses its way when most of the graph is filtered out.
        if self.has_graph and (eligible is None or np.count_nonzero(eligible) * 4 >= items):
            found, start = self._search_graph(query, count, eligible), self._in_graph
        else:
            found, start = np.empty(0, np.intp), 0
        unseen = np.arange(start, items)
        if eligible is not None:
            unseen = unseen[eligible[start:items]]
        if not len(unseen):
            return found
        return np.concatenate([found, unseen[highest(self.cosines(query, unseen), count)]])

    def _search_graph(self, query: Floats, count: int, eligible: Mask | None) -> Rows:
        options = faiss.SearchParametersHNSW()
        options.efSearch = count
        if eligible is not None:
            # FAISS holds only pointers to these two, so they need names until the search ends.
            bitmap = np.packbits(eligible, bitorder="little")
            selector = faiss.IDSelectorBitmap(len(bitmap), faiss.swig_ptr(bitmap))
            options.sel = selector
        codes = self._to_codes(query)[None]
        found: Rows = self._graph.search(codes, count, params=options)[1][0]
        return found[found >= 0]

    def graph_work(self, items: int) -> BackgroundWork | None:
        """Work that brings the graph up to `items` rows, once enough of them are outside it."""
        if items < self._promised + _GRAPH_STEP:
            return None
        self._promised = items

        def build() -> Callable[[], None]:
            faiss.omp_set_num_threads(1)
            graph = faiss.clone_index(self._graph) if self.has_graph else self._new_graph()
            for start in range(graph.ntotal, items, _SCAN_ROWS):
                graph.add(self.codes[start : min(start + _SCAN_ROWS, items)].astype(np.float32))

            def swap() -> None:
                if self._in_graph < graph.ntotal:
                    self._graph = graph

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


class _Scanner:
    """An exact scan through buffers that are made once. For the event loop's thread alone.

    Allocating a block for each scan costs more than the scan, since its pages fault in anew.
    """

    def __init__(self, dimensions: int) -> None:
        self._block = np.empty((_SCAN_ROWS, dimensions), np.float32)
        self._query = np.empty(dimensions, np.float32)
        self._products = np.empty(_SCAN_ROWS, np.float32)
        buffers = (self._products, self._query, self._block)
        self._inner_products = partial(
            faiss.fvec_inner_products_ny,  # type: ignore[attr-defined]
            *map(faiss.swig_ptr, buffers),
            dimensions,
        )

    def scan(self, codes: NDArray[np.int8], query: Floats, scale: float) -> Floats:
        rows = len(codes)
        self._query[:] = query
        self._block[:rows] = codes
        self._inner_products(rows)
        return self._products[:rows] * scale


_scanner = cache(_Scanner)
