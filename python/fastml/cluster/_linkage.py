"""From rows or distances to a tree of merges, in SciPy's format."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy.spatial.distance import squareform

from fastml._base.batches import batches
from fastml._base.memory import require_memory
from fastml._base.numeric.unit_rows import unit_rows
from fastml._base.types import Data, FloatArray
from fastml._base.validation import check_matrix
from fastml._core import linkage as kernels
from fastml._core import runtime
from fastml._pairwise import condensed_scipy_distances, on_sphere

Metric: TypeAlias = str | Callable[[FloatArray], Data]

# The kernels' numbers for norms and linkages.
_SQUARED, _MANHATTAN, _CHEBYSHEV = range(3)
_LINKAGES = ("single", "complete", "average", "ward")

_EUCLIDEAN = ("euclidean", "l2", "minkowski")
_ANGULAR = ("cosine", "correlation")
_NORMS = {
    **dict.fromkeys((*_EUCLIDEAN, *_ANGULAR, "sqeuclidean"), _SQUARED),
    **dict.fromkeys(("manhattan", "l1", "cityblock"), _MANHATTAN),
    "chebyshev": _CHEBYSHEV,
}
_SCIPY_METRICS = (
    *("braycurtis", "canberra", "dice", "hamming", "jaccard", "mahalanobis", "matching"),
    *("rogerstanimoto", "russellrao", "seuclidean", "sokalsneath", "yule"),
)
METRICS = (*_NORMS, *_SCIPY_METRICS, "haversine", "precomputed")

# Rows are scaled to about 2 to this power: sums of squares cannot overflow, and differences 1e-270
# times as small do not vanish.
_WORKING_EXPONENT = 400
_VALUES_PER_CHECK = 1 << 14


def linkage_matrix(X: FloatArray, linkage: str, metric: Metric) -> FloatArray:
    """One row (child, child, height, size) per merge, lowest first."""
    if isinstance(metric, str) and metric in _NORMS:
        tree = _link_points(X, linkage, metric)
    else:
        _require_matrix_memory(len(X), linkage)
        tree = kernels.from_distances(_distances(X, metric), len(X), _LINKAGES.index(linkage))
    if not np.isfinite(tree[:, 2]).all():
        raise ValueError("The distances between clusters are too large for float64. Rescale X.")
    return tree


def _link_points(X: FloatArray, linkage: str, metric: str) -> FloatArray:
    points: FloatArray
    takes_root = metric in _EUCLIDEAN
    # Ward's and single linkage can do without all distances, but need a copy of the points for it.
    uses_matrix = linkage in ("complete", "average") or len(X) <= 2 * X.shape[1]
    if (uses_matrix or linkage == "single") and metric not in _ANGULAR and _is_moderate(X):
        points, exponent = X.astype(np.float64, copy=False), 0
    else:
        points, exponent = _working_points(X, metric)
    if uses_matrix:
        _require_matrix_memory(len(X), linkage)
        distances = kernels.condensed(points, _NORMS[metric])
        del points
        if takes_root and linkage == "average":
            np.sqrt(distances, out=distances)
        tree = kernels.from_distances(distances, len(X), _LINKAGES.index(linkage))
    else:
        tree = kernels.ward(points) if linkage == "ward" else kernels.single(points, _NORMS[metric])
    if takes_root and linkage != "average":
        np.sqrt(tree[:, 2], out=tree[:, 2])
    if _NORMS[metric] == _SQUARED and not takes_root:
        # Between unit rows, the cosine distance is half the squared Euclidean one.
        exponent = 2 * exponent - (metric in _ANGULAR)
    with np.errstate(over="ignore"):
        tree[:, 2] = np.ldexp(tree[:, 2], exponent)
    return tree


def _is_moderate(X: FloatArray) -> bool:
    """Whether the squares of all differences, and their sums, fit in float64 without scaling."""
    values, limit = X.reshape(-1), 2.0**_WORKING_EXPONENT
    for part in batches(len(values), _VALUES_PER_CHECK):
        sizes = np.abs(values[part], dtype=np.float64)
        if sizes.max() > limit or sizes[sizes < 1 / limit].any():
            return False
    return True


def _working_points(X: FloatArray, metric: str) -> tuple[FloatArray, int]:
    """A float64 copy, and the power of two that takes its distances back to those of X."""
    points = X.astype(np.float64)
    if metric in _ANGULAR:
        if metric == "correlation":
            points -= points[:, :1].copy()
            points -= points.mean(axis=1, keepdims=True)
        points, is_zero = unit_rows(points)
        if is_zero.any():
            kind = "zero" if metric == "cosine" else "constant"
            raise ValueError(
                f"{metric.capitalize()} affinity cannot be used when X contains {kind} vectors, "
                f"as in row {is_zero.argmax()}. Drop such rows."
            )
    # Centroids far from the origin would lose digits. Within a factor of two, the shift is exact.
    low, high = points.min(axis=0), points.max(axis=0)
    shift = np.where((high / 2 <= low) | (high <= low / 2), low, 0)
    points -= shift
    largest = max(np.abs(low - shift).max(), np.abs(high - shift).max())
    exponent = int(np.frexp(largest)[1]) - _WORKING_EXPONENT
    return np.ldexp(points, -exponent, out=points), exponent


def _distances(X: FloatArray, metric: Metric) -> FloatArray:
    """A new array of the distances above the diagonal, row by row."""
    distances: FloatArray
    if metric == "haversine":
        distances = _great_circle_distances(X)
    elif isinstance(metric, str) and metric != "precomputed":
        distances = condensed_scipy_distances(metric, X)
    else:
        square = check_matrix(metric(X), "metric(X)") if callable(metric) else X
        if square.shape != (len(X), len(X)):
            raise ValueError(
                f"Distance matrix should be square, got matrix of shape {square.shape} "
                f"for {len(X)} rows."
            )
        distances = squareform(square, checks=False).astype(np.float64, copy=False)
    if any(runtime.non_finite(distances)):
        raise ValueError(f"metric={metric!r} is not finite for some rows of X. Choose another.")
    return distances


def _great_circle_distances(X: FloatArray) -> FloatArray:
    arcs = kernels.condensed(on_sphere(X) / 2, _SQUARED)
    np.arcsin(np.sqrt(np.minimum(arcs, 1, out=arcs), out=arcs), out=arcs)
    arcs *= 2
    return arcs


def _require_matrix_memory(n_rows: int, linkage: str) -> None:
    require_memory(
        4.0 * n_rows * (n_rows - 1),
        f"Holding all distances between {n_rows:,} rows for {linkage} linkage",
        "Use fewer rows, or Ward or single linkage with metric='euclidean'.",
    )
