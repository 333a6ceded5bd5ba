"""Metrics that become a compiled one when the rows are mapped, and so get its fast searches."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fastml._base.sparse import to_dense
from fastml._base.types import FloatArray, IntArray, Matrix
from fastml._base.validation import plain_array, require_finite
from fastml._neighbors._index import Hits, NeighborIndex
from fastml._neighbors._metric import Metric
from fastml._pairwise import on_sphere

_EUCLIDEAN = Metric("euclidean", {})
# More than the rounding between an angle and its chord.
_CHORD_MARGIN = 1 + 1e-14


def make_index(rows: Matrix, metric: Metric, algorithm: str) -> NeighborIndex:
    """The index that suits the metric."""
    d, params = rows.shape[1], metric.params
    if metric.name == "haversine" and d == 2:
        return _SphereIndex(rows, on_sphere, _EUCLIDEAN, algorithm)
    if metric.name == "seuclidean":
        factors, metric = _argument(params, "V", (d,), positive=True) ** -0.5, _EUCLIDEAN
    elif metric.name == "mahalanobis" and (root := _mahalanobis_factors(params, d)) is not None:
        factors, metric = root, _EUCLIDEAN
    elif metric.name == "minkowski" and "w" in params:
        weights = _argument(params, "w", (d,))
        if weights.min() < 0:
            raise ValueError("metric_params['w'] cannot contain negative weights.")
        factors = np.where(weights > 0, weights ** (1 / params["p"]), 0)
        metric = Metric.of("minkowski", {"p": params["p"]})
    else:
        return NeighborIndex(rows, metric, algorithm)

    # Scaling rounds, so it comes after the offset has gone.
    centre = np.median(rows, axis=0).astype(np.float64)
    formula = "ij,j->ij" if factors.ndim == 1 else "ij,jk->ik"
    # Unlike BLAS, einsum gives a row the same bits in any batch.
    return _MappedIndex(rows, lambda X: np.einsum(formula, X - centre, factors), metric, algorithm)


def _argument(
    params: dict[str, Any], name: str, shape: tuple[int, ...], positive: bool = False
) -> FloatArray:
    values = np.asarray(params.get(name, np.nan), dtype=np.float64)
    if values.shape != shape or not np.isfinite(values).all() or (positive and values.min() <= 0):
        raise ValueError(
            f"This metric needs metric_params[{name!r}], of shape {shape} and with "
            f"{'positive, ' if positive else ''}finite entries."
        )
    return values


def _mahalanobis_factors(params: dict[str, Any], d: int) -> FloatArray | None:
    """F with F F' = VI, unless VI is indefinite, as the inverse of a singular matrix can be."""
    if params.get("VI") is None and "V" in params:
        inverse = np.linalg.inv(_argument(params, "V", (d, d)))
    else:
        inverse = _argument(params, "VI", (d, d))
    # Columns in very different units would otherwise lose their small eigenvalues.
    units = np.sqrt(np.abs(inverse.diagonal()))
    units[units == 0] = 1
    values, vectors = np.linalg.eigh((inverse + inverse.T) / 2 / np.outer(units, units))
    if values[0] < -1e-8 * abs(values[-1]):
        return None
    factors: FloatArray = units[:, None] * vectors * np.sqrt(values.clip(0))
    return factors


def _angles(chords: FloatArray) -> FloatArray:
    angles: FloatArray = 2 * np.arcsin(np.minimum(chords / 2, 1))
    return angles


class _MappedIndex(NeighborIndex):
    def __init__(
        self,
        rows: FloatArray,
        mapping: Callable[[FloatArray], FloatArray],
        metric: Metric,
        algorithm: str,
    ) -> None:
        self._mapping = mapping
        super().__init__(self._mapped(rows), metric, algorithm)

    def _mapped(self, X: Matrix) -> FloatArray:
        with np.errstate(all="ignore"):
            mapped = plain_array(self._mapping(to_dense(X)))
        require_finite(mapped, "X, weighted by metric_params,")
        return mapped

    def _prepared(self, queries: Matrix) -> Matrix:
        return self._mapped(queries)


class _SphereIndex(_MappedIndex):
    """Searches by the chord between two places, and answers with the angle."""

    def nearest_by_chunk(
        self, queries: Matrix | None, k: int, values_per_query: int = 0
    ) -> Iterator[tuple[slice, FloatArray, IntArray]]:
        for span, chords, indices in super().nearest_by_chunk(queries, k, values_per_query):
            yield span, _angles(chords), indices

    def within(
        self, queries: Matrix | None, radii: FloatArray, by_distance: bool
    ) -> Iterator[Hits]:
        limits = 2 * np.sin(np.minimum(radii, np.pi) / 2) * _CHORD_MARGIN
        for chords, indices, starts in super().within(queries, limits, by_distance):
            own, radii = np.split(radii, [len(starts) - 1])
            angles = _angles(chords)
            kept = np.flatnonzero(angles <= np.repeat(own, np.diff(starts)))
            yield Hits(angles[kept], indices[kept], np.searchsorted(kept, starts))
