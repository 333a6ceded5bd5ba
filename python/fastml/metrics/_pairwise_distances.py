"""Distances between all pairs of rows."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from fastml._base import params
from fastml._base.runtime import thread_limit
from fastml._base.types import Data, FloatArray, Matrix
from fastml._pairwise import (
    SCIPY_METRICS,
    Formula,
    call_on_pairs,
    check_pair,
    check_precomputed,
    on_sphere,
    require_dense,
    result_dtype,
    scipy_distances,
    termwise_matrix,
)
from fastml.metrics._pairwise_kernels import cosines

# Values beyond this power of two from 1 have squares near the ends of float64's range.
_SAFE_EXPONENT = 400
_MINKOWSKI_NAMES = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}


def _folded(formula: Formula, X: Matrix, Y: Matrix) -> FloatArray:
    return formula.matrix(X, Y, result_dtype(X, Y))


def _largest_magnitude(X: Matrix) -> float:
    values = X if isinstance(X, np.ndarray) else X.data
    return float(max(values.max(initial=0), -values.min(initial=0)))


def _euclidean(
    X: Matrix,
    Y: Matrix,
    squared: bool = False,
    X_norm_squared: object = None,
    Y_norm_squared: object = None,
) -> FloatArray:
    """The norms are hints that cannot change the result."""
    if squared:
        return _folded(Formula("squared_distance"), X, Y)
    formula = Formula("squared_distance", "root")
    exponent = int(np.frexp(max(_largest_magnitude(X), _largest_magnitude(Y)))[1])
    if abs(exponent) < _SAFE_EXPONENT:
        return _folded(formula, X, Y)
    # Scaling by a power of two is exact.
    scale = np.ldexp(np.float64(1), int(np.clip(_SAFE_EXPONENT - exponent, -1000, 1000)))
    distances = formula.matrix(X * scale, Y * scale)
    distances /= scale
    return distances


def _cosine(X: Matrix, Y: Matrix) -> FloatArray:
    values: FloatArray = cosines(X, Y)
    np.subtract(1, values, out=values).clip(0, 2, out=values)
    if Y is X:
        np.fill_diagonal(values, 0)
    return values


def _haversine(X: Matrix, Y: Matrix) -> FloatArray:
    require_dense(X, Y, "haversine")
    arcs = _euclidean(on_sphere(X) / 2, on_sphere(Y) / 2)
    np.arcsin(np.minimum(arcs, 1, out=arcs), out=arcs)
    arcs *= 2
    return arcs.astype(result_dtype(X, Y), copy=False)


def _nan_euclidean(
    X: Matrix, Y: Matrix, squared: bool = False, missing_values: float = np.nan, copy: bool = True
) -> FloatArray:
    """Over the columns that both rows have, scaled up to all. The input is never changed."""
    require_dense(X, Y, "nan_euclidean")
    X, Y = (np.where(rows == missing_values, np.nan, rows) for rows in (X, Y))
    out = termwise_matrix("nan_squared_distance", X, Y)
    return out if squared else np.sqrt(out, out=out)


_manhattan = functools.partial(_folded, Formula("manhattan"))
_DISTANCES: dict[str, Callable[..., FloatArray]] = {
    "chebyshev": functools.partial(_folded, Formula("chebyshev")),
    "cityblock": _manhattan,
    "cosine": _cosine,
    "euclidean": _euclidean,
    "haversine": _haversine,
    "l1": _manhattan,
    "l2": _euclidean,
    "manhattan": _manhattan,
    "nan_euclidean": _nan_euclidean,
    "sqeuclidean": functools.partial(_euclidean, squared=True),
    **{name: functools.partial(scipy_distances, name) for name in SCIPY_METRICS},
}


def euclidean_distances(
    X: Data,
    Y: Data = None,
    *,
    Y_norm_squared: Data = None,
    squared: bool = False,
    X_norm_squared: Data = None,
) -> FloatArray:
    """The Euclidean distance, or its square, from each row of X to each of Y (by default X).

    It is accurate far from the origin too. Given norms are not needed, and are ignored.

    Examples
    --------
    >>> from fastml.metrics.pairwise import euclidean_distances
    >>> euclidean_distances([[1e9, 1e9]], [[1e9 + 3, 1e9 + 4]]).round(2).tolist()
    [[5.0]]
    """
    return _euclidean(*check_pair(X, Y), squared, X_norm_squared, Y_norm_squared)


def manhattan_distances(X: Data, Y: Data = None) -> FloatArray:
    """The sum of absolute differences from each row of X to each of Y (by default X).

    Examples
    --------
    >>> from fastml.metrics.pairwise import manhattan_distances
    >>> manhattan_distances([[0, 0]], [[3, 4], [-1, 1]]).tolist()
    [[7.0, 2.0]]
    """
    return _manhattan(*check_pair(X, Y))


def cosine_distances(X: Data, Y: Data = None) -> FloatArray:
    """One less the cosine of the angle from each row of X to each of Y (by default X).

    Examples
    --------
    >>> from fastml.metrics.pairwise import cosine_distances
    >>> cosine_distances([[1, 0]], [[5, 0], [0, 5], [-5, 0]]).round(2).tolist()
    [[0.0, 1.0, 2.0]]
    """
    return _cosine(*check_pair(X, Y))


def pairwise_distances(
    X: Data,
    Y: Data = None,
    metric: str | Callable[..., float] = "euclidean",
    *,
    n_jobs: int | None = None,
    ensure_all_finite: bool | str = True,
    **kwds: Any,
) -> Matrix:
    """The distance between each row of X and each row of Y.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_x, n_features)
    Y : array-like or sparse matrix of shape (n_y, n_features), default=None
        X, if not given.
    metric : str or callable, default="euclidean"
        ``"euclidean"`` (``"l2"``), ``"sqeuclidean"``, ``"manhattan"`` (``"l1"``,
        ``"cityblock"``), ``"chebyshev"`` and ``"cosine"`` use all cores and take sparse rows.
        Also ``"haversine"``, ``"nan_euclidean"``, the other metrics of
        ``scipy.spatial.distance`` that scikit-learn takes, ``"precomputed"`` (X is the result),
        or a function of two rows.
    n_jobs : int, default=None
        The most threads to use; all by default.
    ensure_all_finite : bool or "allow-nan", default=True
        Whether NaN and infinity, or infinity alone, are errors.
    **kwds
        The metric's parameters, such as ``p``.

    Returns
    -------
    ndarray of shape (n_x, n_y)

    See Also
    --------
    pairwise_kernels : Similarities in place of distances.
    fastml.neighbors.NearestNeighbors : Finds the nearest rows without holding all distances.

    Examples
    --------
    >>> from fastml.metrics import pairwise_distances
    >>> pairwise_distances([[0, 0], [3, 4]]).round(2).tolist()
    [[0.0, 5.0], [5.0, 0.0]]
    >>> pairwise_distances([[0, 0]], [[3, 4]], metric="chebyshev").tolist()
    [[4.0]]
    """
    params.check_arguments(
        "pairwise_distances",
        metric=(metric, params.one_of(*_DISTANCES, "precomputed") | params.CALLABLE),
        n_jobs=(n_jobs, params.N_JOBS),
        ensure_all_finite=(ensure_all_finite, params.BOOLEAN | params.one_of("allow-nan")),
    )
    options = {
        "check_finite": bool(ensure_all_finite),
        "allow_nan": ensure_all_finite == "allow-nan" or metric == "nan_euclidean",
    }
    if callable(metric):
        return call_on_pairs(functools.partial(metric, **kwds), X, Y, **options)
    if metric == "precomputed":
        X = check_precomputed(X, Y, **options)
        if X.min() < 0:
            raise ValueError("Negative values in data passed as precomputed distances.")
        return X

    if "w" in kwds and metric in ("chebyshev", "sqeuclidean"):
        return scipy_distances(metric, *check_pair(X, Y, **options), **kwds)
    if metric == "minkowski" and "w" not in kwds and kwds.get("p", 2) in _MINKOWSKI_NAMES:
        metric = _MINKOWSKI_NAMES[kwds.pop("p", 2)]
    with thread_limit(n_jobs):
        return _DISTANCES[metric](*check_pair(X, Y, **options), **kwds)
