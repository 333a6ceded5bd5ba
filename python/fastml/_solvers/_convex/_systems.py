"""The linear system of an interior-point step, solved to all the digits that the rows allow."""

import operator
from collections.abc import Callable

import numpy as np

from fastml._base.types import BoolArray, FloatArray
from fastml._solvers._cholesky import Cholesky
from fastml._solvers._conjugate_gradient import Operator, conjugate_gradient
from fastml._solvers._convex._data_fit import Extent, LocalDuals, RowFit, RowsWithDuals
from fastml._solvers._convex._duals import Duals

# With more coefficients than this, the matrix needs too much memory.
MAX_FACTORISED = 4097
_NUDGE = 1e-14
# Below this pivot a factor has lost so many digits that it serves only as a preconditioner.
_SOUND_PIVOT = 1e-9
_RESIDUAL = 1e-8
_MAX_REFINEMENTS = 50
_MAX_GRADIENT_STEPS = 1000
# Solving through the rows subtracts terms that are larger than the result by the inverse of this.
_LEAST_RIDGE = 1e-12
# Below this width, the whole matrix costs less than the calls, and keeps more digits.
_LEAST_WIDE = 200


def has_row_system(extent: Extent) -> bool:
    """Whether systems are solved through a matrix with a row and a column for each row of X."""
    is_wide = extent.width > max(2 * extent.n_rows, _LEAST_WIDE)
    return is_wide and extent.n_scores == 1 and extent.n_rows <= MAX_FACTORISED


def can_factorise(extent: Extent) -> bool:
    """Whether either matrix is small enough."""
    return extent.n_scores * extent.width <= MAX_FACTORISED or has_row_system(extent)


def _row_solver(fit: RowFit, curvature: FloatArray, ridge: FloatArray) -> Operator:
    """The inverse of ``X' diag(curvature) X + diag(ridge)``, by Woodbury's identity."""
    roots = np.sqrt(curvature)
    factor = Cholesky.nudged(fit.row_products(1 / ridge[0]) * np.outer(roots, roots), 1.0, _NUDGE)

    def solve(right: FloatArray) -> FloatArray:
        pulls = roots * factor.solve(roots * fit.scores(right / ridge)[0])
        return np.asarray((right - fit.combine(pulls[None])) / ridge)

    return solve


class System:
    """The Hessian that the rows' dual variables give, plus ``diag(ridge)``.

    The softmax is blind to a shift of all classes. In the columns that are ``balanced`` the optimum
    sums to zero over the classes, so curvature is added along that shift.
    """

    def __init__(
        self, rows: RowsWithDuals, extent: Extent, ridge: FloatArray, balanced: BoolArray
    ) -> None:
        self._rows, self._ridge, self.is_solved = rows, ridge, True
        self._factor: Cholesky | None = None
        self._by_rows: Operator | None = None
        is_wide = isinstance(rows, LocalDuals) and has_row_system(extent)
        is_formed = ridge.size <= MAX_FACTORISED and not is_wide
        if is_formed:
            matrix = self._sum(RowFit.hessian)
            diagonal = matrix.diagonal().reshape(ridge.shape)
        else:
            diagonal = self._sum(RowFit.hessian_diagonal)
        self._balance = diagonal.min(axis=0) * balanced * (len(ridge) > 1) / len(ridge)
        self._diagonal = np.maximum(diagonal + ridge + self._balance, np.finfo(float).tiny)
        if isinstance(rows, LocalDuals) and is_wide:
            curvature = rows.duals.form.hessian(rows.duals.yields)[0]
            self._by_rows = _row_solver(
                rows.fit, curvature, np.maximum(ridge, _LEAST_RIDGE * self._diagonal)
            )
        elif is_formed:
            if len(ridge) > 1:
                matrix += np.tile(np.diag(self._balance), (len(ridge), len(ridge)))
            self._factor = Cholesky.nudged(matrix, ridge.ravel(), _NUDGE)

    def _sum(self, method: Callable[..., FloatArray], *arguments: FloatArray) -> FloatArray:
        def answer(fit: RowFit, duals: Duals) -> FloatArray:
            return method(fit.with_curvature(*duals.form.hessian(duals.yields)), *arguments)

        return np.array(self._rows.ask(answer, operator.add))

    def _multiply(self, vector: FloatArray) -> FloatArray:
        product = self._sum(RowFit.hessian_times, vector) + self._ridge * vector
        return np.asarray(product + self._balance * vector.sum(axis=0))

    def _precondition(self, right: FloatArray) -> FloatArray:
        if self._by_rows is not None:
            return self._by_rows(right)
        if self._factor is None:
            return np.asarray(right / self._diagonal)
        return self._factor.solve(right.ravel()).reshape(right.shape)

    def least_curvature(self) -> FloatArray:
        """A cautious guess for a coefficient that has no penalty."""
        return np.asarray(_SOUND_PIVOT * self._diagonal)

    def solve(self, right: FloatArray) -> FloatArray:
        """Products with the rows keep the digits that their sums of squares have lost."""
        if self._factor is not None and self._factor.lower.diagonal().min() ** 2 > _SOUND_PIVOT:
            return self._precondition(right)
        steps = _MAX_REFINEMENTS if self._factor or self._by_rows else _MAX_GRADIENT_STEPS
        solution, _, self.is_solved = conjugate_gradient(
            self._multiply, self._precondition, right, _RESIDUAL, steps
        )
        return solution
