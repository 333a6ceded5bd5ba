"""How k-means sees its rows: as chunks that answer questions with small summaries."""

from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Protocol, TypeVar

import numpy as np

from fastml._base.numeric.unit_rows import unit_rows
from fastml._base.sparse import kernel_rows, to_dense
from fastml._base.types import BoolArray, FloatArray, IntArray, Matrix
from fastml._base.validation import plain_array, require_finite
from fastml._core import kmeans
from fastml._kmeans._summaries import ClusterSums, Quality, Spread, TopRows

_Answer = TypeVar("_Answer")
_FEW_DENSE_ROWS = 8


class Bounds(IntEnum):
    """A row's lower bounds, or a tree's boxes. It changes the time taken, and never the result."""

    AUTOMATIC = 0
    ONE = 1
    PER_GROUP = 2
    PER_CENTRE = 3
    BOXES = 4


class Chunk:
    """At least one checked row, of which the first is number ``first_row`` of the whole.

    Every question carries all that its answer depends on. What a chunk remembers between
    questions only saves time, so it may be dropped and built again at any point. Centres and
    seeds are arrays of values that the rows' type can hold.
    """

    def __init__(
        self,
        X: Matrix,
        weights: FloatArray | None = None,
        *,
        cosine: bool = False,
        first_row: int = 0,
        bounds: Bounds = Bounds.AUTOMATIC,
    ) -> None:
        self._is_zero: BoolArray | None = None
        if cosine:
            X, self._is_zero = unit_rows(X)
            # A row without a direction is at distance 1 from every centre, and moves none.
            weights = np.ones(X.shape[0]) if weights is None else weights
            self._zero_weight = float(weights[self._is_zero].sum())
            weights = np.where(self._is_zero, 0.0, weights)
        self._X = X
        self._rows = kernel_rows(X)
        self._weights = weights
        self._first_row = first_row
        self._bounds = bounds
        self.forget()

    def forget(self) -> None:
        """Drop what is remembered. Call it before the questions of another start."""
        self._seeding: kmeans.Seeding | None = None
        self._lloyd: kmeans.Lloyd | None = None
        self._centres: FloatArray | None = None

    def spread(self) -> Spread:
        """The means and spread of the columns. This pass also checks that the rows are finite."""
        means, squares = kmeans.spread(self._rows)
        if not np.isfinite(squares).all():
            require_finite(self._X)
        is_sparse, is_float32 = not isinstance(self._X, np.ndarray), self._X.dtype == np.float32
        has_weightless = self._weights is not None and not self._weights.all()
        return Spread(self._X.shape[0], means, squares, is_sparse, is_float32, has_weightless)

    def spread_with_weight(self) -> Spread | None:
        """``spread`` of the rows that have weight, if there are any."""
        if self._weights is None or self._weights.all():
            return self.spread()
        return Chunk(self._X[self._weights > 0]).spread() if self._weights.any() else None

    def weight(self) -> float:
        """The total weight."""
        return float(self._X.shape[0] if self._weights is None else self._weights.sum())

    def potentials(self, seeds: FloatArray, candidates: FloatArray) -> FloatArray:
        """For each candidate, the inertia of the seeds with it."""
        return self._seeded(seeds).try_candidates(candidates)

    def draw(self, seeds: FloatArray, shares: Sequence[float]) -> FloatArray:
        """The rows at these shares of the running inertia, or of the weight if there is no seed."""
        seeding = self._seeded(seeds)
        return self._dense([seeding.locate(share) for share in shares])

    def sample(self, count: int, seed: int) -> TopRows:
        """Distinct rows drawn by weight; the draw does not depend on how the rows are chunked."""
        stream = np.random.Generator(np.random.PCG64(seed).advance(self._first_row))
        with np.errstate(divide="ignore", over="ignore"):
            keys = np.log1p(-stream.random(self._X.shape[0]))
            if self._weights is not None:
                keys /= self._weights
        return self._top(count, keys, np.zeros(len(keys), np.int32))

    def cluster_sums(self, centres: FloatArray, origin: FloatArray) -> ClusterSums:
        """Sum the rows nearest to each centre, as offsets from ``origin``."""
        return ClusterSums(*self._assigned(centres).sum_clusters(origin))

    def farthest(self, centres: FloatArray, count: int) -> TopRows:
        """The rows farthest from their centres, keyed by squared distance; weightless ones by 0."""
        lloyd = self._assigned(centres)
        keys = lloyd.squared_distances()
        if self._weights is not None:
            keys[self._weights == 0] = 0
        return self._top(count, keys, lloyd.labels())

    def labels(self, centres: FloatArray) -> IntArray:
        """Each row's nearest centre."""
        return self._with_zero_rows(self._assigned(centres).labels())

    def nearest(self, centres: FloatArray, reach: float) -> tuple[IntArray, bool]:
        """``labels``, and whether all rows are within ``reach`` of their centres. NaN is not."""
        if self._is_thin():
            squares = kmeans.squared_distances_in_place(self._rows, centres)
            labels, are_near = squares.argmin(axis=0).astype(np.int32), squares.max() < reach**2
        else:
            labels, are_near = kmeans.nearest(self._rows, plain_array(centres, np.float64), reach)
        return self._with_zero_rows(labels), bool(are_near)

    def quality(self, centres: FloatArray) -> Quality:
        """The inertia, and the sizes of the clusters."""
        distances = self._assigned(centres).squared_distances()
        with np.errstate(over="ignore", invalid="ignore"):
            if self._weights is not None:
                distances *= self._weights
            inertia = float(distances.sum())
        if self._is_zero is not None:
            inertia = inertia / 2 + self._zero_weight
        return Quality(inertia, np.bincount(self.labels(centres), minlength=len(centres)))

    def distances(self, centres: FloatArray) -> FloatArray:
        """The distance from every row to every centre."""
        # A dense row must keep the bits that it has in a batch.
        if self._is_thin() and not isinstance(self._X, np.ndarray):
            squares = kmeans.squared_distances_in_place(self._rows, centres)
            distances = np.sqrt(squares.T).astype(self._X.dtype, order="C")
        else:
            distances = kmeans.distances(self._rows, plain_array(centres, np.float64))
        if self._is_zero is not None:
            distances *= distances
            distances /= 2
            distances[self._is_zero] = 1
        return distances

    def _is_thin(self) -> bool:
        """Whether the rows are too few to repay laying out the centres."""
        if isinstance(self._X, np.ndarray):
            return len(self._X) <= _FEW_DENSE_ROWS
        return bool(self._X.nnz < self._X.shape[1])

    def _with_zero_rows(self, labels: IntArray) -> IntArray:
        if self._is_zero is not None:
            labels[self._is_zero] = 0
        return labels

    def _seeded(self, seeds: FloatArray) -> kmeans.Seeding:
        if self._seeding is None:
            self._seeding = kmeans.Seeding(self._rows, self._weights)
        for seed in seeds[self._seeding.seed_count() :]:
            self._seeding.add(seed)
        return self._seeding

    def _assigned(self, centres: FloatArray) -> kmeans.Lloyd:
        if self._lloyd is None:
            self._seeding = None
            positions = plain_array(centres, np.float64)
            self._lloyd = kmeans.Lloyd(self._rows, self._weights, positions, self._bounds)
        elif centres is not self._centres:
            self._lloyd.assign(plain_array(centres, np.float64))
        self._centres = centres
        return self._lloyd

    def _dense(self, index: Sequence[int] | IntArray) -> FloatArray:
        rows = self._X[index]
        return np.asarray(to_dense(rows), np.float64)

    def _top(self, count: int, keys: FloatArray, labels: IntArray) -> TopRows:
        cut = max(len(keys) - count, 0)
        best = np.flatnonzero(keys >= np.partition(keys, cut)[cut])
        best = best[np.argsort(-keys[best], kind="stable")[:count]]
        weights = np.ones(len(best)) if self._weights is None else self._weights[best]
        return TopRows(count, keys[best], self._dense(best), weights, labels[best])


class Chunks(Protocol):
    """All rows of a fit, wherever they are kept."""

    def ask_all(self, question: Callable[[Chunk], _Answer]) -> list[_Answer]:
        """Every chunk's answer, in the order of the rows."""

    def ask(self, position: int, question: Callable[[Chunk], _Answer]) -> _Answer:
        """One chunk's answer."""


class LocalChunks:
    """Chunks in this process."""

    def __init__(self, *chunks: Chunk) -> None:
        self._chunks = chunks

    def ask_all(self, question: Callable[[Chunk], _Answer]) -> list[_Answer]:
        """Every chunk's answer, in the order of the rows."""
        return [question(chunk) for chunk in self._chunks]

    def ask(self, position: int, question: Callable[[Chunk], _Answer]) -> _Answer:
        """One chunk's answer."""
        return question(self._chunks[position])
