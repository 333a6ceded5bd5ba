"""Nearest neighbours: the training rows stay on the workers, and each chunk offers its k best."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from fastml._base.batches import batches
from fastml._base.memory import require_memory
from fastml._base.types import FloatArray, IntArray, Matrix
from fastml._base.validation import plain_array
from fastml._neighbors import Hits, Metric, NeighborIndex, make_index
from fastml.distributed._dataset import Block, Dataset, join
from fastml.distributed._tasks import Lazy, compute, merged, result, shared
from fastml.neighbors import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors

# The neighbours, over all queries, that one pass through the chunks looks for.
_VALUES_PER_PASS = 1 << 21


@dataclass(frozen=True)
class Nearest:
    """Each query's k nearest rows so far, or all rows if there are fewer."""

    k: int
    distances: FloatArray
    indices: IntArray

    def merge(self, later: "Nearest") -> "Nearest":
        """The nearest of both. Ties go to the earlier row."""
        distances = np.hstack([self.distances, later.distances])
        best = np.arange(len(distances))[:, None], distances.argsort(kind="stable")[:, : self.k]
        return Nearest(self.k, distances[best], np.hstack([self.indices, later.indices])[best])


def _search(metric: Metric, algorithm: str, k: int, block: Block, queries: Matrix) -> Nearest:
    index = make_index(block.X, metric, algorithm)
    distances, indices = index.nearest(queries, min(k, block.X.shape[0]), keep_distances=True)
    assert distances is not None
    return Nearest(k, distances, indices + block.first_row)


class SpreadIndex(NeighborIndex):
    """The index of a ``Dataset``. Searches other than for given queries' k nearest fetch it."""

    def __init__(self, data: Dataset, metric: Metric, algorithm: str) -> None:
        self._data, self._metric, self._algorithm = data, metric, algorithm

    def lazy_nearest(self, queries: Lazy, k: int) -> Lazy:
        """The ``Nearest`` of checked queries."""
        search = partial(_search, self._metric, self._algorithm, k)
        return merged(self._data.map(search, [queries] * len(self._data)))

    def fetch_rows(self) -> Matrix:
        """All training rows, in this process."""
        n_rows, n_features = self._data.shape
        require_memory(
            2.0 * n_rows * n_features * np.dtype(self._data.dtype).itemsize,
            "Fetching the training rows from the workers",
            "Leave them there: use only predict and kneighbors.",
        )
        return join(*compute(self._data.map(_itself))).X

    @cached_property
    def _local(self) -> NeighborIndex:
        return make_index(self.fetch_rows(), self._metric, self._algorithm)

    def n_queries(self, queries: Matrix | None) -> int:
        return int((self._data if queries is None else queries).shape[0])

    def nearest_by_chunk(
        self, queries: Matrix | None, k: int, values_per_query: int = 0
    ) -> Iterator[tuple[slice, FloatArray, IntArray]]:
        if queries is None:
            yield from self._local.nearest_by_chunk(None, k, values_per_query)
            return
        size = _VALUES_PER_PASS // max(k, values_per_query, queries.shape[1])
        for span in batches(queries.shape[0], size):
            found = result(self.lazy_nearest(shared(queries[span]), k))
            yield span, found.distances, found.indices

    def within(
        self, queries: Matrix | None, radii: FloatArray, by_distance: bool
    ) -> Iterator[Hits]:
        return self._local.within(queries, radii, by_distance)


def _itself(block: Block) -> Block:
    return block


def _targets(block: Block) -> Any:
    return block.y


def fit_neighbors(
    model: KNeighborsClassifier | KNeighborsRegressor | NearestNeighbors, data: Dataset
) -> None:
    """Check every row, and fetch only the targets."""
    if model.metric == "precomputed":
        raise ValueError("metric='precomputed' is not supported over chunks. Give the rows.")
    targets = compute(data.map(_targets))
    y = None if targets[0] is None else plain_array(np.concatenate(targets))
    model._fit_index(data.take(np.zeros(1, np.int64)).X, partial(SpreadIndex, data), y)
