"""The rows of a least-squares problem, and their summaries."""

from contextlib import AbstractContextManager
from dataclasses import dataclass

import numpy as np
import scipy.sparse

from fastml._base.blas import blas_threads_for
from fastml._base.moments import Moments, summarise
from fastml._base.numeric.class_moments import ClassMoments
from fastml._base.numeric.projection import linear_map
from fastml._base.types import FloatArray, IntArray, Matrix
from fastml._base.validation import require_finite
from fastml._core import linear
from fastml._solvers._sparse_columns import SparseRows, recentred
from fastml._solvers._triangle import Triangle, factorise

# A summary this narrow costs nothing, whatever the rows are like.
_ALWAYS_SUMMARISED = 64
# A QR factorisation of this many multiplications takes about a second.
_MAX_QR_WORK = 4e9
# Sparse rows are badly scaled if the largest entry is this many times the lowest decile.
_MAX_ENTRY_RATIO = 1e5
_SAMPLED_ENTRIES = 1000

# Those of X and of y.
Means = tuple[FloatArray, FloatArray]


@dataclass(frozen=True)
class Regression:
    """The rows of a least-squares problem. X is not yet known to be finite."""

    X: Matrix
    y: FloatArray  # a column per target
    weights: FloatArray | None
    fit_intercept: bool

    @property
    def is_sparse(self) -> bool:
        """Whether X is CSR."""
        return not isinstance(self.X, np.ndarray)

    def row_weights(self) -> FloatArray:
        """The weights, with ones for none."""
        return np.ones(len(self.y)) if self.weights is None else self.weights

    def take(self, rows: IntArray) -> "Regression":
        """A copy of some rows."""
        weights = None if self.weights is None else self.weights[rows]
        return Regression(self.X[rows], self.y[rows], weights, self.fit_intercept)

    def suits_summary(self, products_per_entry: float) -> bool:
        """Whether X'X is small, and takes at most so many products per stored entry of X."""
        n_rows, width = self.X.shape
        affordable = n_rows * width**2 <= products_per_entry * self.X.size
        return bool(width <= _ALWAYS_SUMMARISED or (width**2 <= self.X.size and affordable))

    def suits_triangle(self) -> bool:
        """Whether sparse rows are few or narrow enough to be factorised as dense ones."""
        n_rows, width = self.X.shape
        return not self.is_sparse or min(n_rows, width) ** 2 * max(n_rows, width) <= _MAX_QR_WORK

    def is_badly_scaled(self) -> bool:
        """Whether some stored entries dwarf the others, which misleads iterative solvers."""
        values = self.X.data
        sample = np.abs(values[:: 1 + len(values) // _SAMPLED_ENTRIES])
        if not len(sample := np.sort(sample[sample > 0])):
            return False
        return bool(max(values.max(), -values.min()) / _MAX_ENTRY_RATIO > sample[len(sample) // 10])

    def residuals(
        self, coef: FloatArray, means: tuple[FloatArray, FloatArray]
    ) -> tuple[float, FloatArray, float]:
        """For one target and a line through the means, which need not be exact.

        Returns half the weighted sum of squared residuals, its gradient, and how far to raise the
        line so that they sum to zero.
        """
        line = np.append(coef, [0.0] * bool(self.fit_intercept))[None]
        weights = self.row_weights()
        loss, gradient = linear.squared_loss_and_gradient(
            self.X, means[0], line, self.y[:, 0] - means[1], weights
        )
        rise = -gradient[0, -1] / weights.sum() if self.fit_intercept else 0.0
        return loss, gradient[0, : len(coef)], rise

    def blas_threads(self) -> AbstractContextManager[None]:
        """A context in which BLAS has as many threads as factorising this problem repays."""
        return blas_threads_for(*self.X.shape, summarised=True)

    def errors(self, coef: FloatArray, means: tuple[FloatArray, FloatArray]) -> FloatArray:
        """Y less the predictions of lines through the means; a column for each row of ``coef``."""
        X, centre = recentred(self.X, means[0]) if self.is_sparse else (self.X, means[0])
        errors = linear_map(X, coef, centre=centre)[0]
        return np.subtract(self.y - means[1], errors, out=errors)

    def shares(self) -> FloatArray | None:
        """Each row's share of the mean, or ``None`` if there is no intercept."""
        return self.row_weights() / self.row_weights().sum() if self.fit_intercept else None

    def moments(self, *, float32: bool = False) -> Moments:
        """The sums of products, taken about the origin if there is no intercept."""
        summary = summarise(self.X, self.y, self.weights, float32=float32)
        return summary if self.fit_intercept else summary.about_origin()

    def triangle(self) -> Triangle:
        """The triangular factor, taken about the origin if there is no intercept."""
        triangle = factorise(self.X, self.y, self.weights)
        return triangle if self.fit_intercept else triangle.about_origin()

    def means(self) -> tuple[FloatArray, FloatArray]:
        """Those of X and of y, or zeros if there is no intercept. Checks that X is finite."""
        if (shares := self.shares()) is None or self.is_sparse:
            require_finite(self.X)
        if shares is None:
            return np.zeros(self.X.shape[1]), np.zeros(self.y.shape[1])
        return _mean(self.X, shares), _mean(self.y, shares)


def _mean(X: Matrix, shares: FloatArray) -> FloatArray:
    if scipy.sparse.issparse(X):
        first = SparseRows(X, None).transposed_times(shares)
        # The second pass removes the rounding of long sums from columns far from the origin.
        centred, left = recentred(X, first)
        return first if centred is X else np.asarray(first - left + centred.T @ shares)
    return np.asarray(ClassMoments.of_all(X, shares).means[0])
