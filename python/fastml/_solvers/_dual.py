"""Least squares through the products of pairs of rows, for rows that are fewer than the columns.

The coefficients are a combination of the centred rows, and the shares in it are the dual solution.
"""

import numpy as np
from scipy.linalg import blas

from fastml._base.memory import require_memory
from fastml._base.moments import centred_products
from fastml._base.types import FloatArray
from fastml._core import moments
from fastml._solvers._cholesky import Cholesky
from fastml._solvers._least_norm import MAX_ROUNDING_SHARE
from fastml._solvers._regression import Means, Regression
from fastml._solvers._sparse_columns import recentred
from fastml._solvers._svd import singular_values_by_products
from fastml._solvers._triangle import max_product_condition


def row_products(problem: Regression, x_mean: FloatArray, *, float32: bool = False) -> FloatArray:
    """The products of all pairs of centred rows, each scaled by the root of its weight."""
    n_rows = len(problem.y)
    require_memory(
        24.0 * n_rows**2, f"A matrix of {n_rows} by {n_rows} products", "Use fewer rows."
    )
    if problem.is_sparse:
        X, x_mean = recentred(problem.X.astype(np.float64, copy=False), x_mean)
        along_mean = X @ x_mean - x_mean @ x_mean / 2
        products: FloatArray = (X @ X.T).toarray() - along_mean - along_mean[:, None]
    else:
        products = moments.row_products(problem.X, x_mean, float32=float32)
    if problem.weights is not None:
        products *= np.sqrt(problem.weights)
        products *= np.sqrt(problem.weights)[:, None]
    return products


def set_intercept_eigenvalue(problem: Regression, products: FloatArray, value: float) -> None:
    """Centring leaves ``row_products`` one eigenvalue of 0. No solution has a part along it."""
    if (shares := problem.shares()) is not None:
        blas.dger(value, np.sqrt(shares), np.sqrt(shares), a=products.T, overwrite_a=True)


def dual_targets(problem: Regression, means: Means) -> FloatArray:
    """The targets, centred and scaled as the rows of ``row_products`` are."""
    return np.asarray((problem.y - means[1]) * np.sqrt(problem.row_weights())[:, None])


def coef_from_dual(problem: Regression, x_mean: FloatArray, dual: FloatArray) -> FloatArray:
    """The combinations of the rows of ``row_products`` given by each column of ``dual``."""
    dual = dual * np.sqrt(problem.row_weights())[:, None]
    if problem.is_sparse:
        X, x_mean = recentred(problem.X, x_mean)
        return np.asarray(dual.T @ X - np.outer(dual.sum(axis=0), x_mean))
    return centred_products(problem.X, x_mean, dual).T


def interpolate(problem: Regression) -> tuple[FloatArray, Means, FloatArray] | None:
    """The exact fit of least norm, the means, and the singular values of X that are not 0.

    ``None`` unless the rows are dense, and clearly independent.
    """
    n_rows, width = problem.X.shape
    if problem.is_sparse or not 1 < n_rows <= width:
        return None
    means, rounding = problem.means(), float(np.finfo(problem.X.dtype).eps)
    with np.errstate(all="ignore"):
        products = row_products(problem, means[0])
        usual = float(products.diagonal().mean())
        set_intercept_eigenvalue(problem, products, usual)
        cholesky = Cholesky(products, overwrite=True)
        if not (cholesky.is_definite and cholesky.roots.all()):
            return None
        dual = cholesky.solve(dual_targets(problem, means))
        values = singular_values_by_products(cholesky.upper(out=products))
        if values is None or (values[0] / values[-1]) ** 2 > max_product_condition(rounding):
            return None
        if problem.fit_intercept:
            values = np.delete(values, np.abs(values - usual**0.5).argmin())
        # No column is longer than this before it is centred, which is when it was rounded.
        longest = values[0] + np.sqrt(problem.row_weights().sum()) * np.abs(means[0]).max()
        if not np.linalg.norm(longest / values) * rounding**0.5 < MAX_ROUNDING_SHARE:
            return None
    if not np.isfinite(dual).all():
        return None
    return coef_from_dual(problem, means[0], dual), means, values
