"""Unit vectors at one byte a dimension. FAISS scans them exactly, or proposes the nearest by HNSW.

A graph is never changed once it is in use, because adding beside a search crashes FAISS.
"""

import math
from collections.abc import Callable
from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Rows = NDArray[np.intp]
Mask = NDArray[np.bool_]
# Runs in a thread, and returns what the owner of the index then runs to take up the result.
BackgroundWork = Callable[[], Callable[[], None]]

# Components of a unit vector in this many dimensions all but never pass 0.5.
_SCALE = 256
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


def highest(values: NDArray[Any], count: int) -> Rows:
    """Indices of the `count` highest values, in no order."""
    if len(values) <= count:
        return np.arange(len(values))
    return values.argpartition(-count)[-count:]


def _to_codes(vector: Floats) -> Floats:
    scaled = vector * (_SCALE / (math.sqrt(vector.dot(vector)) or 1.0))
    codes: Floats = np.minimum(np.maximum(np.rint(scaled), -127), 127)
    return codes


class Vectors:
    __slots__ = ("_graph", "_promised", "codes")

    def __init__(self, codes: NDArray[np.int8]) -> None:
        self.codes = codes
        self._graph: Any = None
        self._promised = GRAPH_ITEMS - _GRAPH_STEP

    @property
    def nbytes(self) -> int:
        in_graph = self._graph.ntotal if self.has_graph else 0
        return self.codes.nbytes + in_graph * (self.codes.shape[1] + _GRAPH_LINK_BYTES)

    @property
    def has_graph(self) -> bool:
        return self._graph is not None

    def put(self, position: int, vector: Floats) -> None:
        self.codes[position] = _to_codes(vector)

    def cosines(self, query: Floats, rows: Rows | None = None) -> Floats:
        """The cosine of `query`, of any length, with each of `rows` or with every row."""
        codes = self.codes if rows is None else self.codes.take(rows, axis=0)
        query = query * (1 / (_SCALE * math.sqrt(query.dot(query)) or 1.0))
        if len(codes) <= _SCAN_ROWS:
            return _scan(codes, query)
        starts = range(0, len(codes), _SCAN_ROWS)
        return np.concatenate([_scan(codes[at : at + _SCAN_ROWS], query) for at in starts])

    def nearest(self, query: Floats, count: int, eligible: Mask | None, items: int) -> Rows:
        """About `count` eligible rows near `query`, from the graph and the rows added since."""
        if eligible is not None and np.count_nonzero(eligible) * 4 < items:
            # HNSW loses its way when most of the graph is filtered out.
            found, unseen = np.empty(0, np.intp), eligible.nonzero()[0]
        else:
            found = self._search_graph(query, count, eligible)
            unseen = np.arange(self._graph.ntotal, items)
            if eligible is not None:
                unseen = unseen[eligible[unseen]]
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
        found: Rows = self._graph.search(_to_codes(query)[None], count, params=options)[1][0]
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
                if not self.has_graph or self._graph.ntotal < graph.ntotal:
                    self._graph = graph

            return swap

        return build

    def _new_graph(self) -> Any:
        graph = faiss.IndexHNSWSQ(
            self.codes.shape[1],
            faiss.ScalarQuantizer.QT_8bit_direct_signed,
            _GRAPH_LINKS,
            faiss.METRIC_INNER_PRODUCT,
        )
        graph.hnsw.efConstruction = _GRAPH_BUILD_DEPTH
        graph.is_trained = True  # direct codes need no training
        return graph


def _scan(codes: NDArray[np.int8], query: Floats) -> Floats:
    block = codes.astype(np.float32)
    products = np.empty(len(block), np.float32)
    pointer = faiss.swig_ptr
    faiss.fvec_inner_products_ny(
        pointer(products), pointer(query), pointer(block), len(query), len(block)
    )
    return products
