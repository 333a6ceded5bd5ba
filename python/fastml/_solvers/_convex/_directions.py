"""Ways to minimise the quadratic model of a loss plus its penalty: the Newton step."""

import numpy as np

from fastml._base.types import FloatArray, IntArray
from fastml._core import linear
from fastml._solvers._cholesky import Cholesky
from fastml._solvers._conjugate_gradient import Operator, conjugate_gradient, inner
from fastml._solvers._convex._blocks import HessianBlocks, drowns_float32_rounding
from fastml._solvers._convex._costs import CALL_COST, block_cost, hessian_cost, pass_cost
from fastml._solvers._convex._data_fit import DataFit, Extent, RowFit
from fastml._solvers._penalty import Penalty

# The Hessian is formed if that costs at most this many passes over the rows.
_PASSES_PER_STEP = 12
_PASSES_PER_SPARSE_STEP = 40
# A singular Hessian is solved with its diagonal raised by this share: just above its rounding.
_EXACT_NUDGE = 1e-13
# A Hessian that costs more passes than this serves two steps; more would slow the last ones.
_PASSES_FOR_REUSE = 1.5
_MIN_GRADIENT_STEPS = 30
_MAX_GRADIENT_STEPS = 500
_MAX_DESCENT_ROUNDS = 50
# A step admits half as many columns as are in use, and at least this many.
_MIN_ADMITTED = 64
# Alone, a coefficient may move the scores of its column's usual cells by this much in one step.
_MAX_SCORE_STEP = 3
# The last step may promise this share of ``tol``, relative to the objective. Far less is then left.
_LAST_STEP = 1e-2


def _inverse_diagonal(diagonal: FloatArray) -> FloatArray:
    """Zero where there is no curvature, so that such a coefficient stays where it is."""
    if not np.isfinite(diagonal).all():
        raise ValueError("The squares of X overflow float64. Scale the data down.")
    usable = diagonal >= np.finfo(float).tiny
    return np.asarray(np.divide(1, diagonal, out=np.zeros_like(diagonal), where=usable))


class Factorised:
    """Solves with the whole Hessian. For an L2 penalty and few coefficients.

    A Hessian serves ``lifetime`` steps, corrected after each by the BFGS formula.
    """

    def __init__(self, fit: DataFit, penalty: Penalty, lifetime: int) -> None:
        self._fit, self._ridge, self._lifetime = fit, penalty.l2, lifetime
        self._visited: list[tuple[FloatArray, FloatArray]] = []
        self.last_step, self._in_float32 = _LAST_STEP, bool(self._ridge.any())

    def _hessian(self) -> FloatArray:
        """From float32 products, for as long as the penalty drowns their rounding."""
        if self._in_float32:
            hessian = self._fit.hessian(float32=True)
            self._in_float32 = drowns_float32_rounding(hessian.diagonal(), self._ridge.ravel())
            if self._in_float32:
                return hessian
        return self._fit.hessian()

    def step(self, coef: FloatArray, gradient: FloatArray, accuracy: float) -> FloatArray:
        """The step from ``coef``, where the loss was last evaluated."""
        slope = (gradient + self._ridge * coef).ravel()
        is_fresh = len(self._visited) % self._lifetime == 0
        # A step from an old Hessian leaves more.
        self.last_step = _LAST_STEP if is_fresh else _LAST_STEP**2
        if is_fresh:
            self._visited.clear()
            self._factor = Cholesky.nudged(self._hessian(), self._ridge.ravel(), _EXACT_NUDGE)
            self._inverse: Operator = self._factor.solve
        else:
            last_coef, last_slope = self._visited[-1]
            self._inverse = _corrected(self._inverse, coef.ravel() - last_coef, slope - last_slope)
        self._visited.append((coef.ravel(), slope))
        step = self._inverse(-slope).reshape(coef.shape)
        return step if len(step) == 1 else _without_mean(step)

    def scaled_square(self, step: FloatArray) -> float:
        """The curvature that the step would meet if the Hessian were only its diagonal."""
        scaled = step.ravel() * self._factor.roots
        return inner(scaled, scaled)


def _corrected(inverse: Operator, move: FloatArray, change: FloatArray) -> Operator:
    """The BFGS update: the nearest inverse that maps this change of slope to this move."""
    curvature = move @ change
    if not curvature > 0:
        return inverse

    def multiply(vector: FloatArray) -> FloatArray:
        share = move @ vector / curvature
        result = inverse(vector - share * change)
        return np.asarray(result + (share - change @ result / curvature) * move)

    return multiply


class Iterated:
    """Conjugate gradients on Hessian products. For an L2 penalty and many coefficients.

    The preconditioner is the Hessian's diagonal at first, and then its blocks. New ones are made
    whenever the products since the last have cost as much, so neither kind of work can dominate.
    """

    last_step = _LAST_STEP

    def __init__(self, fit: DataFit, penalty: Penalty) -> None:
        self._fit, self._ridge = fit, penalty.l2
        self._blocks, self._steps, self._in_float32 = HessianBlocks(fit, penalty.l2[0]), 0, True
        self._step_cost = CALL_COST + pass_cost(fit.extent)

    def step(self, coef: FloatArray, gradient: FloatArray, accuracy: float) -> FloatArray:
        """The step from ``coef``, to a residual of ``accuracy`` times the gradient."""
        if self._steps * self._step_cost >= self._blocks.renewal_cost():
            self._steps = 0
            self._blocks.renew()
        solve = self._blocks.solve if self._blocks.factors else self._diagonal_solver()
        patience = 2 * len(coef) * block_cost(self._fit.extent) / self._step_cost
        step, steps, _ = conjugate_gradient(
            lambda vector: (
                self._fit.hessian_times(vector, float32=self._in_float32) + self._ridge * vector
            ),
            solve if len(coef) == 1 else lambda rest: _without_mean(solve(_without_mean(rest))),
            -(gradient + self._ridge * coef),
            accuracy,
            int(min(_MAX_GRADIENT_STEPS, patience + _MIN_GRADIENT_STEPS)),
        )
        self._steps += steps
        return step

    def _diagonal_solver(self) -> Operator:
        diagonal = self._fit.hessian_diagonal()
        # The first step comes here. A few huge cells would swamp the others in float32 products.
        self._in_float32 = self._in_float32 and drowns_float32_rounding(diagonal, self._ridge)
        inverse = _inverse_diagonal(diagonal + self._ridge)
        return lambda residual: residual * inverse


def _without_mean(rows: FloatArray) -> FloatArray:
    """Adding one vector to every class changes no probability, so steps leave that out."""
    return np.asarray(rows - rows.sum(axis=0) / len(rows))


class Descended:
    """Coordinate descent, on a Hessian or on the columns of X. For an L1 penalty.

    The rows are cut down to a working set: the columns in use, and those that most want to be.
    """

    # Descent pays dearly for further digits where the columns in use depend on each other.
    last_step = 1.0

    def __init__(self, fit: DataFit, penalty: Penalty) -> None:
        self._fit, self._penalty = fit, penalty
        self._cell_sizes = fit.cell_sizes() if isinstance(fit, RowFit) else 0.0

    def step(self, coef: FloatArray, gradient: FloatArray, accuracy: float) -> FloatArray:
        """The step from ``coef``, to violations of ``accuracy`` times the present ones."""
        fit = self._fit
        chosen: slice | IntArray = slice(None)
        # Taking sparse columns costs as much as the descent for one score.
        is_cut_cheaply = fit.extent.is_dense or len(coef) > 1
        if isinstance(fit, RowFit) and is_cut_cheaply and fit.extent.width > 2 * _MIN_ADMITTED:
            working = self._working_set(coef, gradient)
            if 2 * len(working) <= fit.extent.width:
                fit, chosen = fit.of_columns(working), working
        is_formed = _hessian_passes(fit.extent) <= _PASSES_PER_SPARSE_STEP * len(coef)
        given = gradient, coef, self._penalty.l1, self._penalty.l2
        slopes, origin, l1, l2 = (values[:, chosen].ravel() for values in given)
        hessian = fit.hessian() if is_formed else fit.hessian_by_columns()
        diagonal = hessian.diagonal() if isinstance(hessian, np.ndarray) else fit.hessian_diagonal()
        # A column whose rows all lie far from the boundary has almost no curvature. Its step would
        # be far too long, and the line search would then cut all the others short too.
        least = self._cell_sizes * np.abs(self._penalty.steepest_slope(coef, gradient))
        damping = np.maximum(least[:, chosen].ravel() / _MAX_SCORE_STEP - diagonal.ravel(), 0)
        damping *= diagonal.ravel() > 0
        point = linear.minimise_model(
            hessian,
            slopes - damping * origin,
            origin,
            l1,
            l2 + damping,
            accuracy,
            _MAX_DESCENT_ROUNDS,
        )
        step = np.zeros_like(coef)
        step[:, chosen] = point.reshape(len(coef), -1) - coef[:, chosen]
        return step

    def _working_set(self, coef: FloatArray, gradient: FloatArray) -> IntArray:
        excess = (np.abs(gradient) - self._penalty.l1).max(axis=0)
        is_used = np.count_nonzero(coef, axis=0) > 0
        # The last column may be the intercept's.
        is_used[-1] = True
        waiting = np.flatnonzero((excess > 0) & ~is_used)
        if len(waiting) > (count := max(int(is_used.sum()) // 2, _MIN_ADMITTED)):
            waiting = waiting[excess[waiting] >= np.partition(excess[waiting], -count)[-count]]
        is_used[waiting] = True
        return np.flatnonzero(is_used)


def _hessian_passes(extent: Extent) -> float:
    return hessian_cost(extent) / (CALL_COST + pass_cost(extent))


def choose_direction(
    fit: DataFit, penalty: Penalty, *, smooth: bool
) -> Factorised | Iterated | Descended:
    """The way that should be fastest for a problem of this size."""
    if penalty.l1.any():
        return Descended(fit, penalty)
    passes = _hessian_passes(fit.extent)
    if passes > _PASSES_PER_STEP:
        return Iterated(fit, penalty)
    return Factorised(fit, penalty, lifetime=2 if smooth and passes > _PASSES_FOR_REUSE else 1)
