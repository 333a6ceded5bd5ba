"""SciPy's named distances. Most are left to it, in blocks between which Ctrl-C is heard."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastml._base.batches import batches
from fastml._base.types import Array, FloatArray, Matrix
from fastml._pairwise._formula import allocate_matrix, termwise_matrix
from fastml._pairwise._input import require_dense

_BOOLEAN = ("dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule")
SCIPY_METRICS = (
    *_BOOLEAN,
    *("braycurtis", "canberra", "correlation", "hamming", "mahalanobis", "minkowski", "seuclidean"),
)

# Without weights, these are compiled.
_TERMWISE = ("hamming", "jaccard")
# The parameters that are estimated from the rows if they are not given.
_ESTIMATED = {"seuclidean": "V", "mahalanobis": "VI"}
# A fraction of a second, even with a power for each value.
_VALUES_PER_BLOCK = 1 << 24
# Keeps a block in cache.
_MOST_BLOCK_ROWS = 64


def scipy_distances(metric: str, X: Matrix, Y: Matrix, **kwds: Any) -> FloatArray:
    """The float64 matrix of distances between checked rows."""
    require_dense(X, Y, metric)
    needed = _ESTIMATED.get(metric)
    if Y is not X and needed and needed not in kwds:
        raise ValueError(
            f"The {needed!r} parameter is required for the {metric} metric when Y is passed."
        )
    if metric in _TERMWISE and not kwds:
        out = termwise_matrix(metric, X.astype(np.float64, copy=False), Y)
        if Y is X:
            np.fill_diagonal(out, 0)
        return out
    out = allocate_matrix(len(X), len(Y), np.float64)
    dtype = bool if metric in _BOOLEAN else np.float64
    if Y is X:
        for rows, among, later in _upper_blocks(metric, X.astype(dtype, copy=False), kwds):
            # Writing the columns instead would touch every page of a huge matrix in one step.
            out[rows, : rows.start] = out[: rows.start, rows].T
            out[rows, rows], out[rows, rows.stop :] = among, later
        return out
    X, Y = X.astype(dtype, copy=False), Y.astype(dtype, copy=False)
    for rows in _blocks(metric, len(X), Y):
        out[rows] = _cdist(metric, X[rows], Y, kwds)
    return out


def condensed_scipy_distances(metric: str, X: FloatArray) -> FloatArray:
    """The distances above the diagonal, row by row."""
    out, end = np.empty(len(X) * (len(X) - 1) // 2), 0
    for _, among, later in _upper_blocks(metric, X.astype(np.float64, copy=False), {}):
        for at, distances in enumerate(np.hstack([among, later])):
            start, end = end, end + len(distances) - at - 1
            out[start:end] = distances[at + 1 :]
    return out


def _upper_blocks(
    metric: str, X: Array, kwds: dict[str, Any]
) -> Iterator[tuple[slice, FloatArray, FloatArray]]:
    """Blocks of rows, with their distances among themselves and to all later rows."""
    from scipy.spatial.distance import pdist, squareform

    if metric in _ESTIMATED and kwds.get(_ESTIMATED[metric]) is None:
        kwds = {**kwds, _ESTIMATED[metric]: _estimate(metric, X)}
    for rows in _blocks(metric, len(X), X):
        among = squareform(pdist(X[rows], metric, **kwds), checks=False)
        yield rows, among, _cdist(metric, X[rows], X[rows.stop :], kwds)


def _estimate(metric: str, X: FloatArray) -> FloatArray:
    if metric == "seuclidean":
        return np.asarray(X.var(axis=0, ddof=1))
    if len(X) <= X.shape[1]:
        raise ValueError(
            f"The covariance of {len(X)} rows of {X.shape[1]} columns is singular, so the "
            "mahalanobis metric needs more rows, or 'VI'."
        )
    return np.linalg.inv(np.atleast_2d(np.cov(X.T))).T


def _values_per_pair(metric: str, rows: Array) -> int:
    return int(rows.shape[1] ** (2 if metric == "mahalanobis" else 1))


def _blocks(metric: str, n_rows: int, others: Array) -> Iterator[slice]:
    values = len(others) * _values_per_pair(metric, others)
    # SciPy centres all the other rows in each call for correlations, which costs as a few rows do.
    fewest = 16 if metric == "correlation" else 1
    size = min(max(fewest, _VALUES_PER_BLOCK // values), _MOST_BLOCK_ROWS)
    return batches(n_rows, size)


def _cdist(metric: str, X: Array, Y: Array, kwds: dict[str, Any]) -> FloatArray:
    from scipy.spatial.distance import cdist

    # Even one row against all the others can take too long.
    size = 1 + _VALUES_PER_BLOCK // _values_per_pair(metric, Y)
    out = np.empty((len(X), len(Y)))
    for at in batches(len(Y), size):
        out[:, at] = cdist(X, Y[at], metric, **kwds)
    return out
