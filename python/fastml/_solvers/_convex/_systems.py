"""The linear system of an interior-point step, solved to all the digits that the rows allow."""

import operator
from collections.abc import Callable

import numpy as np

from fastml._base.types import BoolArray, FloatArray
from fastml._solvers._cholesky import Cholesky
from fastml._solvers._conjugate_gradient import conjugate_gradient
from fastml._solvers._convex._data_fit import Extent, RowFit, RowsWithDuals
from fastml._solvers._convex._duals import Duals

# With more coefficients than this, the matrix needs too much memory.
MAX_FACTORISED = 4097
_NUDGE = 1e-14
# Below this pivot a factor has lost so many digits that it serves only as a preconditioner.
_SOUND_PIVOT = 1e-9
_RESIDUAL = 1e-8
_MAX_REFINEMENTS = 50
_MAX_GRADIENT_STEPS = 1000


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
        if ridge.size > MAX_FACTORISED:
            diagonal = self._sum(RowFit.hessian_diagonal)
        else:
            matrix = self._sum(RowFit.hessian)
            diagonal = matrix.diagonal().reshape(ridge.shape)
        self._balance = diagonal.min(axis=0) * balanced * (len(ridge) > 1) / len(ridge)
        self._diagonal = np.maximum(diagonal + ridge + self._balance, np.finfo(float).tiny)
        if ridge.size <= MAX_FACTORISED:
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
        steps = _MAX_GRADIENT_STEPS if self._factor is None else _MAX_REFINEMENTS
        solution, _, self.is_solved = conjugate_gradient(
            self._multiply, self._precondition, right, _RESIDUAL, steps
        )
        return solution
