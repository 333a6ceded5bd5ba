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
    inner,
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
# Rows whose squares are within this ratio of each other gain nothing from scaling.
_EVEN_ROWS = 4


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
        diagonal = np.maximum(self._row_squares, usual / _EVEN_ROWS) + alpha
        if (unevenness := diagonal.max() / diagonal.min()) <= _EVEN_ROWS:
            diagonal, unevenness = np.ones((1, 1)), 1.0
        closeness = np.clip(alpha / usual / _CLOSE_ALPHA, 1e-4, 1)

        def multiply(dual: FloatArray) -> FloatArray:
            return roots * rows.times(rows.transposed_times(roots * dual)) + alpha * dual

        factor = tol * np.sqrt(closeness / unevenness)
        return rows.transposed_times(roots * self._solve(multiply, diagonal, roots * y, factor))

    def on_columns(self, y: FloatArray, alpha: float, tol: float) -> FloatArray:
        """Solve with X'X."""
        rows, weights = self._rows, self._weights
        # Scaling mends columns of unlike size. On smaller ones it would only spread the cluster of
        # eigenvalues at alpha. It also leads off the span of the rows, where an error leaves a
        # residual of only alpha times its size, so a small alpha needs a smaller residual.
        floor, largest = usual_and_largest(self._variances)
        is_scaled = alpha > _LEAST_ALPHA * floor
        diagonal = np.maximum(self._variances, floor) + alpha if is_scaled else np.ones((1, 1))
        # Unscaled, the residual of the largest column would drown those of the others.
        tightening = min(alpha / floor, 1.0) if is_scaled else np.sqrt(floor / largest)

        def multiply(coef: FloatArray) -> FloatArray:
            return rows.transposed_times(weights * rows.times(coef)) + alpha * coef

        right, factor = rows.transposed_times(weights * y), _EXTRA_ACCURACY * tightening * tol
        return self._solve(multiply, diagonal, right, factor, np.sqrt(weights) * y)

    def _solve(
        self,
        multiply: Operator,
        diagonal: FloatArray,
        right: FloatArray,
        factor: float,
        targets: FloatArray | None = None,
    ) -> FloatArray:
        """Shrink each column's scaled residual by ``factor``; more, if ``targets`` fit closely."""
        units = norms(right / np.sqrt(diagonal), axis=0)
        units[units == 0] = 1
        squares = np.inf if targets is None else inner(targets / units, targets / units)
        inverse = 1 / diagonal
        solution, steps, converged = conjugate_gradient(
            multiply,
            lambda residual: residual * inverse,
            right / units,
            max(factor / np.sqrt(len(units)), _FINEST_FACTOR),
            self._max_steps,
            squares=squares or np.inf,
        )
        self.most_steps = max(self.most_steps, steps)
        if not converged:
            warnings.warn(
                f"Conjugate gradients did not converge in {steps} steps. Raise max_iter or alpha.",
                ConvergenceWarning,
                stacklevel=4,
            )
        return solution * units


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
