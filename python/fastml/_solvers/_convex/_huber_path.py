"""Huber's loss with its scale, by the interior-point method.

A row's term is the maximum over |u| <= epsilon of ``sigma + 2 u (score - y) - sigma u^2``, with
``u = epsilon (p[0] - p[1])``. To first order, a change of sigma acts on a row as a change of its
score by -u times as much. So sigma is the coefficient of one more column, which holds -u.
"""

import numpy as np
import scipy.sparse

from fastml._base.types import FloatArray, Matrix
from fastml._core.loss import Loss
from fastml._solvers._conjugate_gradient import inner
from fastml._solvers._convex._data_fit import LocalDuals, RowFit
from fastml._solvers._convex._duals import Duals, Form
from fastml._solvers._convex._interior_point import CentralPath, Verdict
from fastml._solvers._penalty import Penalty

# In units of the targets' spread. An exact fit drives the objective to 0.
_LEAST_OBJECTIVE = 1e-7


class HuberPath(CentralPath):
    """The coefficients are those of X, then sigma, and then the intercept if there is one."""

    rows: LocalDuals

    def __init__(
        self,
        X: Matrix,
        y: FloatArray,
        shares: FloatArray,
        *,
        epsilon: float,
        alpha: float,
        fit_intercept: bool,
        first_slack: float,
    ) -> None:
        self._X, self._y, self._shares, self._epsilon = X, y, shares, epsilon
        self._fit_intercept, self._sigma = fit_intercept, (0, X.shape[1])
        self.coef = np.zeros((1, X.shape[1] + 1 + fit_intercept))
        self.penalty = Penalty(np.zeros_like(self.coef), np.zeros_like(self.coef))
        self.penalty.l2[0, : X.shape[1]] = 2 * alpha
        self.has_kink = np.zeros(self.coef.shape, bool)
        self.has_kink[self._sigma], self.coef[self._sigma] = True, first_slack
        # The bound sigma >= 0 is the maximum over p >= 0 of -p sigma, and sigma is its slack.
        sigma, one = np.full((1, 1), first_slack), np.ones((1, 1))
        self.kinks = Duals(Form(one[0], -one), sigma, one, sigma)
        self._linearise(np.full((2, len(y)), 0.5), np.full((2, len(y)), first_slack))

    def _linearise(self, values: FloatArray, slacks: FloatArray) -> None:
        epsilon, sigma = self._epsilon, self.coef[self._sigma]
        self._pulls = epsilon * (values[0] - values[1])
        if scipy.sparse.issparse(self._X):
            X = scipy.sparse.hstack([self._X, scipy.sparse.csr_array(-self._pulls[:, None])], "csr")
        else:
            X = np.column_stack([self._X, -self._pulls])
        self.fit = fit = RowFit(
            X, self._y, self._shares, Loss.squared_error, fit_intercept=self._fit_intercept
        )
        directions = np.outer([2 * epsilon, -2 * epsilon], np.ones(len(self._y)))
        form = Form(self._shares, directions, quadratic=4 * sigma * epsilon**2)
        self.rows = fit.with_duals()
        self.rows.duals = Duals(
            form, fit.scores(self.coef * ~self.has_kink) - self._y, values, slacks
        )

    def advance_rows(self, length: float) -> None:
        """See ``CentralPath``."""
        self._linearise(*self.rows.duals.after(length))

    def smooth_part(self) -> tuple[float, FloatArray]:
        """See ``CentralPath``. With its column's -2 u^2, the slope of sigma is 1 - u^2."""
        value, gradient = super().smooth_part()
        gradient[self._sigma] += 1 + inner(self._shares, self._pulls**2)
        return value + self.coef[self._sigma], gradient

    def size(self) -> float:
        """The objective without the outliers' share, which could drown all else."""
        # Where sigma goes to 0 every row is an outlier, so ordinary errors count too.
        errors = np.abs(self.rows.duals.scores[0])
        ordinary = inner(self._shares, np.minimum(errors, np.median(errors[self._shares > 0])))
        return max(self.smooth_part()[0], ordinary, _LEAST_OBJECTIVE)

    def verdict(self) -> Verdict:
        """See ``CentralPath``. The gap is summed row by row, so that outliers cancel exactly."""
        duals, epsilon, sigma = self.rows.duals, self._epsilon, self.kinks.slacks.item()
        errors = duals.scores[0]
        best = np.clip(errors / sigma, -epsilon, epsilon)
        misses = (best - epsilon) * duals.values[0] + (best + epsilon) * duals.values[1]
        gap = inner(self._shares * misses, 2 * errors - sigma * (best + self._pulls))
        gap = abs(gap) + self.kinks.products()[0] + self.unsolved()
        coef = np.where(self.has_kink, sigma, self.coef)
        return Verdict(coef, gap / self.size(), slope=0.0)
