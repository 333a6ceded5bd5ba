"""Kernels between all pairs of rows."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse

from fastml._base import params
from fastml._base.numeric.unit_rows import unit_rows
from fastml._base.runtime import thread_limit
from fastml._base.types import Data, FloatArray, Matrix
from fastml._pairwise import (
    Formula,
    call_on_pairs,
    check_pair,
    check_precomputed,
    require_dense,
    result_dtype,
    termwise_matrix,
)


def _gamma(gamma: float | None, X: Matrix, function: str) -> float:
    params.check_arguments(function, gamma=(gamma, params.NON_NEGATIVE | params.NONE))
    return float(1 / X.shape[1] if gamma is None else gamma)


def _evaluate(formula: Formula, X: Matrix, Y: Matrix) -> FloatArray:
    # Float32 rows get float32 products, as in any matrix product. Distances are taken in float64.
    return formula.matrix(X, Y, result_dtype(X, Y), float32_products=formula.fold == "dot")


def _products(X: Matrix, Y: Matrix, dense_output: bool) -> Matrix:
    if not dense_output and scipy.sparse.issparse(X) and scipy.sparse.issparse(Y):
        return X @ Y.T
    return _evaluate(Formula("dot"), X, Y)


def cosines(X: Matrix, Y: Matrix, dense_output: bool = True) -> Matrix:
    """``cosine_similarity`` of checked rows."""
    units = unit_rows(X)[0]
    return _products(units, units if Y is X else unit_rows(Y)[0], dense_output)


def linear_kernel(X: Data, Y: Data = None, dense_output: bool = True) -> Matrix:
    """The dot product of each row of X with each row of Y, which defaults to X.

    Without ``dense_output``, two sparse matrices give a sparse result.

    Examples
    --------
    >>> from fastml.metrics.pairwise import linear_kernel
    >>> linear_kernel([[1, 2]], [[3, 4], [1, 0]]).tolist()
    [[11.0, 1.0]]
    """
    return _products(*check_pair(X, Y), dense_output)


def cosine_similarity(X: Data, Y: Data = None, dense_output: bool = True) -> Matrix:
    """The cosine of the angle between rows, or 0 for a row of zeros; see ``linear_kernel``.

    Examples
    --------
    >>> from fastml.metrics.pairwise import cosine_similarity
    >>> cosine_similarity([[1, 0]], [[5, 0], [3, 4], [-5, 0]]).round(2).tolist()
    [[1.0, 0.6, -1.0]]
    """
    return cosines(*check_pair(X, Y), dense_output)


def polynomial_kernel(
    X: Data, Y: Data = None, degree: float = 3, gamma: float | None = None, coef0: float = 1
) -> FloatArray:
    """The kernel ``(gamma x.y + coef0) ** degree``; ``gamma`` defaults to ``1 / n_features``.

    Examples
    --------
    >>> from fastml.metrics.pairwise import polynomial_kernel
    >>> polynomial_kernel([[1, 2]], [[3, 4], [1, 0]], degree=2, gamma=1).tolist()
    [[144.0, 4.0]]
    """
    params.check_arguments(
        "polynomial_kernel",
        degree=(degree, params.real(1, 2**63, "[)")),
        coef0=(coef0, params.real()),
    )
    X, Y = check_pair(X, Y)
    whole = degree == int(degree)
    gamma = _gamma(gamma, X, "polynomial_kernel")
    values = _evaluate(Formula("dot", "power", gamma, coef0, int(degree) if whole else 1), X, Y)
    if not whole:
        values **= degree
    return values


def sigmoid_kernel(
    X: Data, Y: Data = None, gamma: float | None = None, coef0: float = 1
) -> FloatArray:
    """The kernel ``tanh(gamma x.y + coef0)``; ``gamma`` defaults to ``1 / n_features``.

    Examples
    --------
    >>> from fastml.metrics.pairwise import sigmoid_kernel
    >>> sigmoid_kernel([[1]], [[-1], [1], [9]], coef0=0).round(2).tolist()
    [[-0.76, 0.76, 1.0]]
    """
    params.check_arguments("sigmoid_kernel", coef0=(coef0, params.real()))
    X, Y = check_pair(X, Y)
    return _evaluate(Formula("dot", "tanh", _gamma(gamma, X, "sigmoid_kernel"), coef0), X, Y)


def rbf_kernel(X: Data, Y: Data = None, gamma: float | None = None) -> FloatArray:
    """The kernel ``exp(-gamma |x - y|^2)``; ``gamma`` defaults to ``1 / n_features``.

    Examples
    --------
    >>> from fastml.metrics.pairwise import rbf_kernel
    >>> rbf_kernel([[0]], [[0], [1], [2]], gamma=1).round(2).tolist()
    [[1.0, 0.37, 0.02]]
    """
    X, Y = check_pair(X, Y)
    return _evaluate(Formula("squared_distance", "decay", _gamma(gamma, X, "rbf_kernel")), X, Y)


def laplacian_kernel(X: Data, Y: Data = None, gamma: float | None = None) -> FloatArray:
    """The kernel ``exp(-gamma |x - y|_1)``; ``gamma`` defaults to ``1 / n_features``.

    Examples
    --------
    >>> from fastml.metrics.pairwise import laplacian_kernel
    >>> laplacian_kernel([[0]], [[0], [1], [2]], gamma=1).round(2).tolist()
    [[1.0, 0.37, 0.14]]
    """
    X, Y = check_pair(X, Y)
    return _evaluate(Formula("manhattan", "decay", _gamma(gamma, X, "laplacian_kernel")), X, Y)


def _additive_chi2_kernel(X: Data, Y: Data = None) -> FloatArray:
    X, Y = check_pair(X, Y)
    require_dense(X, Y, "chi2")
    for name, rows in (("X", X), ("Y", Y)):
        if rows.min() < 0:
            raise ValueError(f"{name} contains negative values. This kernel compares histograms.")
    out = termwise_matrix("chi2", X, Y)
    return np.negative(out, out=out)


def _chi2_kernel(X: Data, Y: Data = None, gamma: float = 1.0) -> FloatArray:
    params.check_arguments("chi2_kernel", gamma=(gamma, params.POSITIVE))
    values = _additive_chi2_kernel(X, Y)
    values *= gamma
    return np.exp(values, out=values)


_KERNELS: dict[str, Callable[..., Matrix]] = {
    "additive_chi2": _additive_chi2_kernel,
    "chi2": _chi2_kernel,
    "cosine": cosine_similarity,
    "laplacian": laplacian_kernel,
    "linear": linear_kernel,
    "poly": polynomial_kernel,
    "polynomial": polynomial_kernel,
    "rbf": rbf_kernel,
    "sigmoid": sigmoid_kernel,
}


def pairwise_kernels(
    X: Data,
    Y: Data = None,
    metric: str | Callable[..., float] = "linear",
    *,
    filter_params: bool = False,
    n_jobs: int | None = None,
    **kwds: Any,
) -> Matrix:
    """The kernel between each row of X and each row of Y.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_x, n_features)
    Y : array-like or sparse matrix of shape (n_y, n_features), default=None
        X, if not given.
    metric : str or callable, default="linear"
        ``"linear"``, ``"poly"``, ``"polynomial"``, ``"rbf"``, ``"laplacian"``, ``"sigmoid"``,
        ``"cosine"``, ``"chi2"``, ``"additive_chi2"``, ``"precomputed"`` (X is the result), or a
        function of two rows.
    filter_params : bool, default=False
        Whether to drop the keywords that a named kernel does not take.
    n_jobs : int, default=None
        The most threads to use; all by default.
    **kwds
        The kernel's parameters, such as ``gamma``.

    Returns
    -------
    ndarray of shape (n_x, n_y)

    See Also
    --------
    pairwise_distances : Distances in place of similarities.

    Examples
    --------
    >>> from fastml.metrics import pairwise_kernels
    >>> pairwise_kernels([[0], [1]], metric="rbf", gamma=1).round(2).tolist()
    [[1.0, 0.37], [0.37, 1.0]]
    """
    params.check_arguments(
        "pairwise_kernels",
        metric=(metric, params.one_of(*_KERNELS, "precomputed") | params.CALLABLE),
        filter_params=(filter_params, params.BOOLEAN),
        n_jobs=(n_jobs, params.N_JOBS),
    )
    if callable(metric):
        return call_on_pairs(functools.partial(metric, **kwds), X, Y)
    if metric == "precomputed":
        return check_precomputed(X, Y)
    kernel = _KERNELS[metric]
    if filter_params:
        known = inspect.signature(kernel).parameters
        kwds = {name: value for name, value in kwds.items() if name in known}
    with thread_limit(n_jobs):
        return kernel(X, Y, **kwds)
