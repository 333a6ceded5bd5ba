"""The linear support vector machine, one class against the rest.

Each class goes through the methods below, cheapest first, until one reaches its optimum. The
compiled ones fit the classes side by side.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from fastml._base.progress import progress
from fastml._base.sparse import kernel_rows
from fastml._base.types import FloatArray, IntArray, Matrix
from fastml._core import hinge
from fastml._core.loss import Loss
from fastml._solvers._convex._costs import CALL_COST
from fastml._solvers._convex._data_fit import RowFit, Solution
from fastml._solvers._convex._interior_point import minimise_by_interior_point
from fastml._solvers._convex._lbfgs import liblinear_slope
from fastml._solvers._convex._newton import MAX_PROPORTION, minimise
from fastml._solvers._convex._systems import MAX_FACTORISED
from fastml._solvers._penalty import Penalty

# Dual descent is often done in a few epochs, but may never be. So it gets a share of the time that
# a second-order method would take: this many epochs for each product of one step on the hinge.
_EPOCHS_PER_PRODUCT = 0.3
_FEWEST_EPOCHS = 10
_EPOCHS_BEFORE_LBFGS = 50
# On ordinary data, slopes within ``tol`` leave a relative duality gap below this multiple of it.
_GAP_PER_TOL = 10
# Newton's last steps gain many digits, so it goes on to this multiple, or to rounding error.
_NEWTON_GAP_PER_TOL = 1e-3
_SMALLEST_GAP = 1e-13
# The compiled Newton method takes products of rows one by one, at this multiple of the usual cost.
# On the hinge it needs more steps than the interior-point method, which wins from this width.
_UNTILED_COST = 2
_NEWTON_ROW_COST = 100
_WIDEST_FOR_NEWTON = 100
# With this few stored entries in a column, dual descent is faster than L-BFGS.
_FEW_ENTRIES_PER_COLUMN = 30

_Method = Callable[..., tuple[FloatArray, IntArray, IntArray]]


@dataclass(frozen=True)
class OneVsRest:
    """A row weighs ``member_weights`` in the fit of its own class, and else ``rest_weights``.

    The intercept is the coefficient of a constant column of value ``bias``; 0 means none.
    ``penalty`` has the strengths of one row of coefficients, which are those of LIBLINEAR over C.
    """

    X: Matrix
    codes: IntArray
    member_weights: FloatArray
    rest_weights: FloatArray
    loss: Loss
    penalty: Penalty
    C: float
    bias: float
    tol: float
    max_iter: int

    def separate(self, classes: range, verbose: int) -> list[Solution]:
        """For each class, one row of coefficients, and then the intercept if there is one."""
        width = self.X.shape[1] + bool(self.bias)
        solutions = {code: Solution(np.zeros((1, width)), 0, converged=False) for code in classes}
        rows, costs = (
            kernel_rows(self.X),
            (self.C * self.member_weights, self.C * self.rest_weights),
        )
        for method, gap, max_iter in self._compiled_methods():
            if not (left := [code for code in classes if not solutions[code].converged]):
                break
            coef, n_iter, converged = method(
                rows,
                self.codes,
                np.array(left),
                *costs,
                self.loss,
                bias=self.bias,
                # LIBLINEAR bounds the range of the slopes by tol; this bounds their size.
                tolerance=self.tol / 2,
                relative_gap=gap,
                max_iter=min(max_iter, self.max_iter),
                l1=bool(self.penalty.l1[0, 0]),
            )
            coef[:, -1] *= self.bias
            for at, code in enumerate(left):
                solutions[code] = Solution(coef[[at], :width], int(n_iter[at]), bool(converged[at]))
        return [
            self._finish(code, solutions[code]) for code in progress(classes, "Classes", verbose)
        ]

    def _compiled_methods(
        self,
    ) -> Iterator[tuple[_Method, float, int]]:
        """Each with its relative duality gap, and its most steps or epochs."""
        (n_rows, width), n_stored = self.X.shape, self.X.size
        has_l1 = bool(self.penalty.l1[0, 0])
        if self.loss is Loss.hinge:
            by_newton = width <= _WIDEST_FOR_NEWTON
            products = (n_rows + width) * width**2 + (0 if by_newton else CALL_COST)
            epochs = int(_EPOCHS_PER_PRODUCT * products / (n_stored + n_rows))
            if width >= MAX_FACTORISED:
                epochs = self.max_iter
        else:
            products = (n_stored + width**2) * width + _NEWTON_ROW_COST * n_rows
            by_newton = _UNTILED_COST * products <= CALL_COST
            is_sparse = n_stored < _FEW_ENTRIES_PER_COLUMN * width
            # Wide rows are nearly separable, which is where primal methods are slowest.
            epochs = self.max_iter if n_rows < width else _EPOCHS_BEFORE_LBFGS * is_sparse
        if (
            epochs >= min(_FEWEST_EPOCHS, self.max_iter)
            and not has_l1
            and (self.loss is Loss.hinge or not by_newton)
        ):
            yield hinge.by_dual_descent, _GAP_PER_TOL * self.tol, epochs
        if by_newton:
            yield hinge.by_newton, max(_NEWTON_GAP_PER_TOL * self.tol, _SMALLEST_GAP), self.max_iter

    def _finish(self, code: int, first: Solution) -> Solution:
        if first.converged:
            return first
        labels = self.codes == code
        weights = np.where(labels, self.member_weights, self.rest_weights)
        fit = RowFit(self.X, labels, weights, self.loss, fit_intercept=bool(self.bias))
        if self.loss is Loss.hinge:
            if self.X.shape[1] >= MAX_FACTORISED and fit.disproportion() <= MAX_PROPORTION:
                return first
            return minimise_by_interior_point(
                fit, self.penalty, tol=self.tol, max_iter=self.max_iter
            )
        # A dual solution that is far from done can be worse than none.
        start = np.zeros_like(first.coef)
        if (
            first.n_iter
            and fit.evaluate(first.coef)[0] + self.penalty.value(first.coef) < fit.extent.weight
        ):
            start = first.coef
        slope = liblinear_slope(fit, labels, self.penalty, self.tol)
        return minimise(
            fit,
            self.penalty,
            start,
            tol=self.tol,
            max_iter=self.max_iter,
            slope=slope,
            smooth=False,
        )[0]
