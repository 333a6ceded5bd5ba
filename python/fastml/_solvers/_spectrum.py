"""Decompositions that give the ridge fit, and its leave-one-out residuals, at several penalties."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from fastml._base.batches import batches
from fastml._base.blas import one_blas_thread
from fastml._base.memory import require_memory
from fastml._base.sparse import to_dense
from fastml._base.types import FloatArray, IntArray
from fastml._solvers._cholesky import Cholesky
from fastml._solvers._dual import (
    coef_from_dual,
    dual_targets,
    row_products,
    set_intercept_eigenvalue,
)
from fastml._solvers._regression import Regression
from fastml._solvers._sparse_columns import column_squares, recentred
from fastml._solvers._svd import graded_svd
from fastml._solvers._triangle import eliminate

# Eigenvalues of products are trusted if, with the penalty added, they span at most this ratio.
_MAX_CONDITION = 1e10
# Up to so many alphas, a factor and its inverse for each cost less than the eigenvectors.
_FEW_ALPHAS = 4
# Columns are rotated this many values at a time, and rows this many, which stay in cache.
_BLOCK_VALUES = 1 << 20
_CACHED_VALUES = 1 << 16
# Above this leverage, subtracting it from 1 loses half the digits.
_MAX_LEVERAGE = 1 - 1e-7


@dataclass(frozen=True)
class _ColumnSpectrum:
    """The eigenvectors of X'X."""

    problem: Regression
    means: tuple[FloatArray, FloatArray]
    values: FloatArray
    vectors: FloatArray
    xy: FloatArray  # in the basis of the vectors

    def coef(self, alphas: FloatArray) -> FloatArray:
        """A row per target, each at its own alpha."""
        return np.asarray((self.vectors @ (self.xy / (self.values[:, None] + alphas))).T)

    def left_out_residuals(self, alphas: FloatArray) -> FloatArray:
        """Each row's residual under the fit to the others, by alpha, target and row."""
        X, weights, x_mean = self.problem.X, self.problem.row_weights(), self.means[0]
        if self.problem.is_sparse:
            X, x_mean = recentred(X, x_mean)
        inverses = 1 / (self.values + alphas[:, None])
        coefs = (self.xy.T * inverses[:, None]).reshape(-1, len(self.values))
        residuals = np.empty((len(alphas), *self.problem.y.T.shape))
        own_share = self.problem.fit_intercept / weights.sum()
        is_extreme = np.zeros(len(weights), dtype=bool)
        for rows in batches(len(weights), max(_CACHED_VALUES // sum(coefs.shape), 128)):
            if self.problem.is_sparse:
                rotated = X[rows] @ self.vectors - x_mean @ self.vectors
            else:
                rotated = (X[rows] - x_mean) @ self.vectors
            errors = (coefs @ rotated.T).reshape(len(alphas), -1, len(rotated))
            leverage = weights[rows] * (inverses @ np.square(rotated, out=rotated).T + own_share)
            errors -= np.ascontiguousarray((self.problem.y[rows] - self.means[1]).T)
            np.multiply(errors, 1 / (leverage - 1)[:, None], out=residuals[..., rows])
            is_extreme[rows] = leverage[alphas.argmin()] > _MAX_LEVERAGE
        if is_extreme.any() and weights[~is_extreme].any():
            extreme = np.flatnonzero(is_extreme)
            residuals[..., extreme] = _left_out_extremes(self.problem, extreme, alphas)
        return residuals


def _left_out_extremes(problem: Regression, extreme: IntArray, alphas: FloatArray) -> FloatArray:
    """For rows that alone decide a direction, by the row spectrum, in which nothing cancels.

    A few made-up rows with the same moments stand in for all the others.
    """
    weights, own = problem.row_weights().copy(), problem.take(extreme)
    weights[extreme] = 0
    rest = Regression(problem.X, problem.y, weights, problem.fit_intercept).triangle()
    half = rest.factor if len(rest.factor) else np.zeros((1, len(rest.mean)))
    each = rest.weight / (2 * len(half))
    half = half / np.sqrt(2 * each)
    rows = np.vstack([np.hstack([to_dense(own.X), own.y]) - rest.mean, half, -half])
    X, y = (np.ascontiguousarray(part) for part in np.hsplit(rows, [rest.n_features]))
    weights = np.append(own.row_weights(), np.full(2 * len(half), each))
    small = Regression(X, y, weights, problem.fit_intercept)
    return _rows_by_svd(small, small.means()).left_out_residuals(alphas)[..., : len(extreme)]


@dataclass(frozen=True)
class _RowSpectrum:
    """The eigenvectors of XX', without the one that the intercept takes."""

    problem: Regression
    means: tuple[FloatArray, FloatArray]
    values: FloatArray
    vectors: FloatArray
    # Columns whose product with the dual solution would cancel, and theirs with the vectors.
    large: IntArray
    loadings: FloatArray

    def _rotated_y(self) -> FloatArray:
        return np.asarray(self.vectors.T @ dual_targets(self.problem, self.means))

    def coef(self, alphas: FloatArray) -> FloatArray:
        """A row per target, each at its own alpha."""
        dual = self._rotated_y() / (self.values[:, None] + alphas)
        coef = coef_from_dual(self.problem, self.means[0], self.vectors @ dual)
        coef[:, self.large] = dual.T @ self.loadings
        return coef

    def left_out_residuals(self, alphas: FloatArray) -> FloatArray:
        """Each row's residual under the fit to the others, by alpha, target and row."""
        inverses, y = 1 / (self.values + alphas[:, None]), self._rotated_y()
        duals = np.stack([(y.T * each) @ self.vectors.T for each in inverses])
        return _left_out_by_duals(self, alphas, duals, inverses @ self.vectors.T**2)


@dataclass(frozen=True)
class _RowFactors:
    """XX', factorised anew for each alpha. The intercept has the eigenvalue ``largest``."""

    problem: Regression
    means: tuple[FloatArray, FloatArray]
    products: FloatArray
    largest: float

    def coef(self, alphas: FloatArray) -> FloatArray:
        """A row per target, each at its own alpha."""
        dual = dual_targets(self.problem, self.means)
        for alpha in set(np.ravel(alphas).tolist()):
            own = np.broadcast_to(alphas == alpha, dual.shape[1])
            with one_blas_thread:
                dual[:, own] = Cholesky(self.products, alpha).solve(dual[:, own])
        return coef_from_dual(self.problem, self.means[0], dual)

    def left_out_residuals(self, alphas: FloatArray) -> FloatArray:
        """Each row's residual under the fit to the others, by alpha, target and row."""
        y, shares = dual_targets(self.problem, self.means), self.problem.shares()
        duals, diagonals = np.empty((len(alphas), *y.T.shape)), np.empty((len(alphas), len(y)))
        for at, alpha in enumerate(alphas):
            cholesky = Cholesky(self.products, alpha)
            with one_blas_thread:
                duals[at], root = cholesky.solve(y).T, cholesky.inverse_root()
            diagonals[at] = np.einsum("ij,ij->i", root, root)
            del cholesky, root
        if shares is not None:
            diagonals -= shares / (self.largest + alphas[:, None])
        return _left_out_by_duals(self, alphas, duals, diagonals)


def _left_out_by_duals(
    fit: _RowSpectrum | _RowFactors, alphas: FloatArray, duals: FloatArray, diagonals: FloatArray
) -> FloatArray:
    """From each alpha's dual solution, and the diagonal of the inverse that gave it."""
    weights = fit.problem.row_weights()
    residuals: FloatArray = duals / (diagonals * np.sqrt(weights))[:, None]
    if len(unseen := np.flatnonzero(weights == 0)):
        others = fit.problem.take(unseen)
        for at, alpha in enumerate(alphas):
            residuals[at, :, unseen] = others.errors(fit.coef(alpha), fit.means)
    return residuals


def decompose(
    problem: Regression, alphas: FloatArray
) -> _ColumnSpectrum | _RowSpectrum | _RowFactors:
    """Decompose the smaller of X'X and XX', or X itself if they are ill-conditioned."""
    (n_rows, width), least_alpha = problem.X.shape, alphas.min()
    if n_rows <= width:
        means = problem.means()
        return _rows_by_products(problem, means, alphas) or _rows_by_svd(problem, means)
    summary = problem.moments()
    values, vectors = np.linalg.eigh(summary.xx)
    means, xy = (summary.x_mean, summary.y_mean), vectors.T @ summary.xy
    if values[-1] > _MAX_CONDITION * (values[0] + least_alpha):
        factor = problem.triangle().factor
        factor = np.pad(factor, ((0, width - len(factor)), (0, 0)))
        U, roots, Vt = graded_svd(factor[:, :width])
        values, vectors, xy = roots**2, Vt.T, roots[:, None] * (U.T @ factor[:, width:])
    return _ColumnSpectrum(problem, means, np.maximum(values, 0), vectors, xy)


def _rows_by_products(
    problem: Regression, means: tuple[FloatArray, FloatArray], alphas: FloatArray
) -> _RowSpectrum | _RowFactors | None:
    products, least_alpha = row_products(problem, means[0]), alphas.min()
    if not np.isfinite(trace := products.trace()):
        raise ValueError("The squares of X overflow float64. Scale the data down.")
    # The trace bounds the eigenvalues. A row with nearly all the weight costs digits too.
    others = 1 if (shares := problem.shares()) is None else 1 - shares.max()
    if len(alphas) <= _FEW_ALPHAS and trace + least_alpha < _MAX_CONDITION * least_alpha * others:
        set_intercept_eigenvalue(problem, products, trace)
        return _RowFactors(problem, means, products, trace)
    # Moving the intercept's eigenvalue below all others picks it out.
    set_intercept_eigenvalue(problem, products, -(products.diagonal().max() or 1))
    values, vectors = np.linalg.eigh(products)
    values, vectors = values[int(problem.fit_intercept) :], vectors[:, int(problem.fit_intercept) :]
    if len(values) and values[-1] > _MAX_CONDITION * (values[0] + least_alpha):
        return None
    large, loadings = np.zeros(0, np.int64), np.zeros((len(values), 0))
    return _RowSpectrum(problem, means, np.maximum(values, 0), vectors, large, loadings)


def _rows_by_svd(problem: Regression, means: tuple[FloatArray, FloatArray]) -> _RowSpectrum:
    roots = np.sqrt(problem.row_weights())
    if problem.is_sparse:
        large, rows = _dense_stand_in(problem, means[0])
    else:
        large, rows = np.arange(len(means[0])), (problem.X - means[0]) * roots[:, None]
    basis = np.eye(len(roots))
    if problem.fit_intercept:
        basis = scipy.linalg.qr(roots[:, None])[0][:, 1:]
    rows = np.pad(basis.T @ rows, ((0, 0), (0, max(len(roots) - rows.shape[1], 0))))
    U, values, Vt = graded_svd(rows)
    loadings = values[:, None] * Vt[:, : len(large)]
    return _RowSpectrum(problem, means, values**2, basis @ U, large, loadings)


def _dense_stand_in(problem: Regression, x_mean: FloatArray) -> tuple[IntArray, FloatArray]:
    """The largest columns, and a dense matrix that starts with them and has the row products of X.

    The other columns are rotated into as many as there are rows, from the largest down.
    """
    n_rows, weights = len(problem.y), problem.row_weights()
    require_memory(160.0 * n_rows**2, f"The SVD of {n_rows} rows", "Scale the columns of X.")
    X, left = recentred(problem.X, x_mean)
    squares, columns = column_squares(X, weights), X.tocsc()
    order = np.argsort(-squares, kind="stable")[: np.count_nonzero(squares)]

    def dense(at: IntArray) -> FloatArray:
        return np.asarray((columns[:, at].toarray() - left[at]) * np.sqrt(weights)[:, None])

    large, others = order[: 2 * n_rows], order[2 * n_rows :]
    rotated: FloatArray = np.zeros((0, n_rows))
    for batch in batches(len(others), max(4 * n_rows, _BLOCK_VALUES // n_rows)):
        rotated = eliminate(np.vstack([rotated, dense(others[batch]).T]), n_rows)[0]
    return large, np.hstack([dense(large), rotated.T])
