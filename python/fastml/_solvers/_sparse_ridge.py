"""Ridge regression on sparse rows, by conjugate gradients along the shorter side of X.

Several targets are stacked into one system, so that each pass over the rows serves them all.
"""

import warnings
from functools import cached_property

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastml._base.batches import batches
from fastml._base.types import FloatArray
from fastml._base.validation import plain_array
from fastml._solvers._conjugate_gradient import (
    Operator,
    conjugate_gradient,
    usual_and_largest,
)
from fastml._solvers._regression import Means, Regression
from fastml._solvers._sparse_columns import SparseRows, column_squares, recentred, squared
from fastml._solvers._triangle import norms

_STACKED_TARGETS = 8
# The residual goes this far below the tolerance, as its norm is not the one that users measure.
_EXTRA_ACCURACY = 0.2
# A few huge rows or columns can make up all but this share of the first residual.
_BADLY_SCALED_TOL = 1e-13
_FINEST_FACTOR = 1e-14
# Beside the usual squares, an alpha below this share is lost in rounding.
_LEAST_ALPHA = 1e-8
# Beside them, an alpha below this share leaves a close fit, which is solved more finely.
_CLOSE_ALPHA = 1e-2
# The goal shrinks with the objective once less than this share is left, by at most this factor.
_CLOSE_FIT = 0.1
_MOST_TIGHTENING = 1e-4
# Scaling gains only on rows whose squares are this many times the usual.
_LONG_ROW = 4
# The proven error of the coefficients, as a share of them, is at most this multiple of ``tol``.
_ERROR_PER_TOL = 2


class _SparseRidge:
    """Each solver takes centred targets, and gives a column of coefficients for each."""

    def __init__(self, problem: Regression, x_mean: FloatArray, max_iter: int | None) -> None:
        self._X, self._mean = recentred(problem.X, x_mean)
        self._rows = SparseRows(self._X, problem.shares())
        self._weights = problem.row_weights()[:, None]
        self._max_steps, self.most_steps = max_iter or 10 * len(x_mean), 1

    @cached_property
    def _row_squares(self) -> FloatArray:
        ones = np.ones((self._X.shape[1], 1))
        return SparseRows(squared(self._X), None).times(ones) * self._weights

    @cached_property
    def _usual_row_square(self) -> float:
        return usual_and_largest(self._row_squares)[0]

    @cached_property
    def _variances(self) -> FloatArray:
        squares = column_squares(self._X, self._weights[:, 0])
        variances = squares - self._weights.sum() * self._mean**2
        return np.asarray(np.maximum(variances, 1e-12 * squares))[:, None]

    def suits_rows(self, alpha: float) -> bool:
        """Whether XX' is the smaller matrix, and alpha makes it definite."""
        n_rows, width = self._X.shape
        return bool(n_rows < width and alpha > _LEAST_ALPHA * self._usual_row_square)

    def on_rows(self, y: FloatArray, alpha: float, tol: float) -> FloatArray:
        """Solve with XX'. The squared residual is the duality gap."""
        rows, roots, usual = self._rows, np.sqrt(self._weights), self._usual_row_square
        diagonal = np.maximum(self._row_squares, _LONG_ROW * usual) + alpha
        closeness = np.clip(alpha / usual / _CLOSE_ALPHA, 1e-4, 1)

        def multiply(dual: FloatArray) -> FloatArray:
            return roots * rows.times(rows.transposed_times(roots * dual)) + alpha * dual

        dual = self._solve(multiply, diagonal, roots * y, tol * np.sqrt(closeness))
        return rows.transposed_times(roots * dual)

    def on_columns(self, y: FloatArray, alpha: float, tol: float) -> FloatArray:
        """Solve with X'X."""
        rows, weights, variances = self._rows, self._weights, self._variances

        def multiply(coef: FloatArray) -> FloatArray:
            return rows.transposed_times(weights * rows.times(coef)) + alpha * coef

        right, (usual, largest) = rows.transposed_times(weights * y), usual_and_largest(variances)
        if alpha <= _LEAST_ALPHA * usual:
            # Scaling would lead off the span of the rows, and no penalty would bring it back.
            # Unscaled, the residual of the largest column would drown those of the others.
            factor = _EXTRA_ACCURACY * np.sqrt(usual / largest) * tol
            return self._solve(
                multiply, np.ones((1, 1)), right, factor, targets=np.sqrt(weights) * y
            )
        # The rows curve no more directions than their number. Scaling up the smaller columns of
        # wide data would only spread the cluster of eigenvalues at alpha.
        floor = np.sort(variances, axis=None)[-min(len(y) // 2 + 1, len(variances))]
        # No eigenvalue is below alpha, so the residual over alpha bounds the coefficients' error.
        diagonal, per_solution = np.maximum(variances, floor) + alpha, _ERROR_PER_TOL * tol * alpha
        return self._solve(multiply, diagonal, right, tol, per_solution=per_solution)

    def _solve(
        self,
        multiply: Operator,
        diagonal: FloatArray,
        right: FloatArray,
        factor: float,
        *,
        per_solution: float = np.inf,
        targets: FloatArray | None = None,
    ) -> FloatArray:
        """Shrink each column's residual by ``factor``, and to ``per_solution`` times its solution.

        It goes further where it has ``targets`` of least squares, and fits them closely.
        """
        units = norms(right / np.sqrt(diagonal), axis=0)
        units[units == 0] = 1
        inverse, right = 1 / diagonal, right / units
        goals = factor * _lengths(right)

        def is_enough(solution: FloatArray, residual: FloatArray) -> bool:
            sizes = _lengths(residual)
            if (sizes > goals).any() or (sizes / per_solution > _lengths(solution)).any():
                return False
            if targets is None:
                return True
            squares = _lengths(targets / units) ** 2
            left = squares - np.einsum("ij,ij->j", solution, right + residual)
            left = np.maximum(left / _CLOSE_FIT, _MOST_TIGHTENING * squares)
            return bool((sizes**2 * squares <= goals**2 * left).all())

        solution, steps, converged = conjugate_gradient(
            multiply,
            lambda residual: residual * inverse,
            right,
            _FINEST_FACTOR,
            self._max_steps,
            is_enough,
        )
        self.most_steps = max(self.most_steps, steps)
        if not converged:
            warnings.warn(
                f"Conjugate gradients did not converge in {steps} steps. Raise max_iter or alpha.",
                ConvergenceWarning,
                stacklevel=4,
            )
        return solution * units


def _lengths(columns: FloatArray) -> FloatArray:
    return np.asarray(np.sqrt(np.einsum("ij,ij->j", columns, columns)))


def ridge_by_gradients(
    problem: Regression, means: Means, alphas: FloatArray, tol: float, max_iter: int | None
) -> tuple[FloatArray, int]:
    """A row of coefficients per target, and the most steps that one took."""
    ridge, is_badly_scaled = _SparseRidge(problem, means[0], max_iter), problem.is_badly_scaled()
    tol = min(tol, _BADLY_SCALED_TOL) if is_badly_scaled else tol
    coef = np.empty((len(alphas), len(means[0])))
    for alpha in np.unique(alphas).tolist():
        solve = (
            ridge.on_rows if not is_badly_scaled and ridge.suits_rows(alpha) else ridge.on_columns
        )
        targets = np.flatnonzero(alphas == alpha)
        for some in (targets[batch] for batch in batches(len(targets), _STACKED_TARGETS)):
            coef[some] = solve(plain_array(problem.y[:, some] - means[1][some]), alpha, tol).T
    return coef, ridge.most_steps
