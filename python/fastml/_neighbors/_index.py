"""Answers queries on checked matrices, a chunk at a time, so that working memory is bounded."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse

from fastml._base.memory import require_memory
from fastml._base.sparse import Csr, engine_rows
from fastml._base.types import FloatArray, IntArray, Matrix
from fastml._base.validation import plain_array
from fastml._core.neighbors import NO_OWN_ROWS, NO_ROW, Searcher
from fastml._neighbors._metric import DISTANCES_PER_CHUNK, Metric
from fastml._neighbors._planner import Planner

# A few megabytes of temporaries, and still enough queries for many cores.
_VALUES_PER_CHUNK = 1 << 18
_FEWEST_QUERIES_PER_CHUNK = 256
# This stands in for the unknown size of a radius query's answer.
_TYPICAL_NEIGHBORS = 16
# Later queries may find this share of the rows, however few the first have found.
_TYPICAL_SHARE = 0.005
# The first answers foretell the size of all, but only so far: the rows may be sorted.
_FARTHEST_FORECAST = 8
_BYTES_PER_NEIGHBOR = 16


class Hits(NamedTuple):
    """The rows that some consecutive queries have found, and where those of each start."""

    distances: FloatArray
    indices: IntArray
    starts: IntArray


class _Chunk(NamedTuple):
    span: slice
    searcher: Searcher
    queries: FloatArray | Csr
    own_rows: int


class NeighborIndex:
    """Rows to be searched. Where ``queries`` is None, each row looks for the others."""

    def __init__(self, rows: Matrix, metric: Metric, algorithm: str) -> None:
        self._rows = rows
        self._metric = metric
        self._planner = Planner(rows, metric, algorithm)

    def n_queries(self, queries: Matrix | None) -> int:
        """The number of answers."""
        return int((self._rows if queries is None else queries).shape[0])

    def nearest(
        self, queries: Matrix | None, k: int, *, keep_distances: bool
    ) -> tuple[FloatArray | None, IntArray]:
        """The distances, if they are to be kept, and the indices of the k nearest rows."""
        shape = (self.n_queries(queries), k)
        require_memory(
            shape[0] * k * _BYTES_PER_NEIGHBOR,
            f"Finding {k} neighbours for {shape[0]} queries",
            "Ask for fewer neighbours, or send the queries in batches.",
        )
        distances = np.empty(shape) if keep_distances else None
        indices = np.empty(shape, np.int64)
        for span, chunk_distances, chunk_indices in self.nearest_by_chunk(queries, k):
            indices[span] = chunk_indices
            if distances is not None:
                distances[span] = chunk_distances
        return distances, indices

    def nearest_by_chunk(
        self, queries: Matrix | None, k: int, values_per_query: int = 0
    ) -> Iterator[tuple[slice, FloatArray, IntArray]]:
        """Spans of queries with their distances and indices, sized for the caller's own work."""
        for chunk in self._chunks(queries, k, lambda: max(k, values_per_query)):
            shape = (chunk.span.stop - chunk.span.start, k)
            distances, indices = np.empty(shape), np.empty(shape, np.int64)
            chunk.searcher.nearest(chunk.queries, chunk.own_rows, distances, indices)
            if self._metric.name == "precomputed" and indices[:, -1].max() == NO_ROW:
                fewest = (indices != NO_ROW).sum(axis=1).min()
                raise ValueError(
                    f"{k} neighbors per samples are required, but some samples have only {fewest} "
                    "in the precomputed graph. Ask for fewer, or store more in the graph."
                )
            yield chunk.span, distances, indices

    def within(
        self, queries: Matrix | None, radii: FloatArray, by_distance: bool
    ) -> Iterator[Hits]:
        """The rows within each query's radius, for one chunk of queries after another."""
        n_rows, total, answered = self._rows.shape[0], 0, 0

        def expected() -> int:
            found = total / answered if answered else n_rows
            return int(max(found, n_rows * _TYPICAL_SHARE)) + _TYPICAL_NEIGHBORS

        for span, searcher, chunk, own_rows in self._chunks(queries, _TYPICAL_NEIGHBORS, expected):
            if answered:
                searcher = self._planner.scan_for(total / answered) or searcher
            hits = Hits(*searcher.within(chunk, own_rows, plain_array(radii[span]), by_distance))
            total, answered = total + len(hits.indices), span.stop
            require_memory(
                total * min(len(radii) / answered, _FARTHEST_FORECAST) * _BYTES_PER_NEIGHBOR,
                "At the rate of the first queries, listing the neighbours",
                "Use a smaller radius, or send the queries in batches.",
            )
            yield hits

    def _chunk_size(self, points: Matrix, values_per_query: int) -> int:
        n_rows, n_columns = self._rows.shape
        size = max(_FEWEST_QUERIES_PER_CHUNK, _VALUES_PER_CHUNK // values_per_query)
        if self._metric.is_compiled:
            if isinstance(points, np.ndarray) != isinstance(self._rows, np.ndarray):
                size = min(size, max(1, DISTANCES_PER_CHUNK // n_columns))
        elif self._metric.name != "precomputed":
            size = min(size, max(1, DISTANCES_PER_CHUNK // n_rows))
        return size

    def _chunks(
        self, queries: Matrix | None, k: int, values_per_query: Callable[[], int]
    ) -> Iterator[_Chunk]:
        points = self._rows if queries is None else queries
        n_queries, n_rows, span = points.shape[0], self._rows.shape[0], slice(0, 0)
        while span.stop < n_queries:
            size = self._chunk_size(points, values_per_query())
            span = slice(span.stop, min(span.stop + size, n_queries))
            chunk = points if size >= n_queries and span.start == 0 else points[span]
            if queries is not None and self._metric.name != "precomputed":
                chunk = self._prepared(chunk)
            if self._metric.is_compiled:
                searcher = self._planner.searcher(chunk, k, n_queries - span.start)
            else:
                searcher = Searcher(n_rows)
                if self._metric.name != "precomputed":
                    chunk = self._metric.between(chunk, self._rows)
            yield _Chunk(
                span, searcher, engine_rows(chunk), span.start if queries is None else NO_OWN_ROWS
            )

    def _prepared(self, queries: Matrix) -> Matrix:
        """Queries in the form of the rows."""
        if isinstance(self._rows, np.ndarray) == isinstance(queries, np.ndarray):
            return queries
        if isinstance(queries, np.ndarray):
            return scipy.sparse.csr_matrix(queries)
        return queries.toarray()
