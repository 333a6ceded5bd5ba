"""Ways to minimise the quadratic model of a loss plus its penalty: the Newton step."""

import numpy as np

from fastml._base.numeric.precision import fits_single
from fastml._base.types import FloatArray
from fastml._core import linear
from fastml._solvers._cholesky import Cholesky
from fastml._solvers._conjugate_gradient import Operator, conjugate_gradient, inner
from fastml._solvers._convex._data_fit import DataFit, Extent
from fastml._solvers._penalty import Penalty

# Costs count the products of a matrix multiplication. These are what other things take in them.
_CALL_COST = 4e6
_ROW_COST = 1000
_DENSE_ENTRY_COST = 25
_SPARSE_ENTRY_COST = 150
_EXTRA_SCORE_SHARE = 0.4
_FACTORISATION_COST = 1.5
_MATRIX_ENTRY_COST = 800
# The Hessian is formed if that costs at most this many passes over the rows.
_PASSES_PER_STEP = 12
_PASSES_PER_SPARSE_STEP = 40
# A matrix of this many entries is small enough to hold, whatever the size of X.
_SMALL_MATRIX = 1 << 20
# A singular Hessian is solved with its diagonal raised by this share: just above its rounding.
_EXACT_NUDGE = 1e-13
_FLOAT32_NUDGE = 1e-6
# Float32 products serve for the Hessian if the penalty is at least this share of its diagonal.
_RIDGE_FOR_FLOAT32 = 1e-5
# A Hessian that costs more passes than this serves two steps; more would slow the last ones.
_PASSES_FOR_REUSE = 1.5
_MIN_GRADIENT_STEPS = 30
_MAX_GRADIENT_STEPS = 500
_MAX_DESCENT_ROUNDS = 50


def _pass_cost(extent: Extent) -> float:
    is_dense = extent.n_stored >= extent.n_rows * (extent.width - 1)
    entries = extent.n_stored * (_DENSE_ENTRY_COST if is_dense else _SPARSE_ENTRY_COST)
    scores = 1 + _EXTRA_SCORE_SHARE * (extent.n_scores - 1)
    return _CALL_COST + (entries + extent.n_rows * _ROW_COST) * scores


def _products_cost(extent: Extent) -> float:
    return _CALL_COST / 2 + extent.n_rows * (extent.width**2 + _ROW_COST)


def _factorisation_cost(size: int) -> float:
    return size**2 * (_FACTORISATION_COST * size + _MATRIX_ENTRY_COST)


def _fits_memory(extent: Extent, n_entries: int) -> bool:
    return n_entries <= max(_SMALL_MATRIX, extent.n_stored // 2)


def _inverse_diagonal(diagonal: FloatArray) -> FloatArray:
    """Zero where there is no curvature, so that such a coefficient stays where it is."""
    if not np.isfinite(diagonal).all():
        raise ValueError("The squares of X overflow float64. Scale the data down.")
    usable = diagonal >= np.finfo(float).tiny
    return np.asarray(np.divide(1, diagonal, out=np.zeros_like(diagonal), where=usable))


def _drowns_float32_rounding(diagonal: FloatArray, ridge: FloatArray) -> bool:
    """Whether a Hessian with this diagonal can be handled in float32, once ``ridge`` is added."""
    is_drowned = (ridge > _RIDGE_FOR_FLOAT32 * diagonal)[ridge > 0]
    return bool(is_drowned.size and is_drowned.all() and fits_single(diagonal + ridge))


class Factorised:
    """Solves with the whole Hessian. For an L2 penalty and few coefficients.

    A Hessian serves ``lifetime`` steps, corrected after each by the BFGS formula.
    """

    def __init__(self, fit: DataFit, penalty: Penalty, lifetime: int) -> None:
        self._fit, self._ridge, self._lifetime = fit, penalty.l2, lifetime
        self._visited: list[tuple[FloatArray, FloatArray]] = []
        self.is_fresh, self._in_float32 = True, bool(self._ridge.any())

    def _hessian(self) -> FloatArray:
        """From float32 products, for as long as the penalty drowns their rounding."""
        if self._in_float32:
            hessian = self._fit.hessian(float32=True)
            self._in_float32 = _drowns_float32_rounding(hessian.diagonal(), self._ridge.ravel())
            if self._in_float32:
                return hessian
        return self._fit.hessian()

    def step(self, coef: FloatArray, gradient: FloatArray, accuracy: float) -> FloatArray:
        """The step from ``coef``, where the loss was last evaluated."""
        slope = (gradient + self._ridge * coef).ravel()
        self.is_fresh = len(self._visited) % self._lifetime == 0
        if self.is_fresh:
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

    The preconditioner is the Hessian's diagonal at first, then one block that all scores share,
    and then a block for each. A new one is made whenever the products since the last have cost as
    much as it does, so neither kind of work can dominate.
    """

    is_fresh = True

    def __init__(self, fit: DataFit, penalty: Penalty) -> None:
        self._fit, self._ridge = fit, penalty.l2
        extent = fit.extent
        # Float32 and thinning make a block about a quarter as dear as an exact one.
        cost = _products_cost(extent) / 4 + extent.n_rows * _ROW_COST
        cost += _CALL_COST + _factorisation_cost(extent.width)
        fits = _fits_memory(extent, extent.width**2)
        self._steps_per_block = cost / _pass_cost(extent) if fits else np.inf
        self._can_split = _fits_memory(extent, extent.n_scores * extent.width**2)
        self._steps, self._in_float32 = 0, True
        self._blocks: list[tuple[FloatArray, FloatArray]] = []

    def step(self, coef: FloatArray, gradient: FloatArray, accuracy: float) -> FloatArray:
        """The step from ``coef``, to a residual of ``accuracy`` times the gradient."""
        groups = [slice(None)]
        if self._blocks and self._can_split:
            groups = [slice(score, score + 1) for score in range(len(coef))]
        if self._steps >= len(groups) * self._steps_per_block:
            self._steps = 0
            self._blocks.clear()
            for group in groups:
                block = self._fit.hessian_block(group)
                is_float32 = _drowns_float32_rounding(block.diagonal(), self._ridge[0])
                dtype = np.float32 if is_float32 else np.float64
                factor = Cholesky.nudged(block, self._ridge[0], _FLOAT32_NUDGE, dtype)
                self._blocks.append((factor.scales, factor.lower.astype(np.float32, copy=False).T))
        solve = self._solve_blocks if self._blocks else self._diagonal_solver()
        step, steps, _ = conjugate_gradient(
            lambda vector: (
                self._fit.hessian_times(vector, float32=self._in_float32) + self._ridge * vector
            ),
            solve if len(coef) == 1 else lambda rest: _without_mean(solve(_without_mean(rest))),
            -(gradient + self._ridge * coef),
            accuracy,
            int(
                min(
                    _MAX_GRADIENT_STEPS, 2 * len(coef) * self._steps_per_block + _MIN_GRADIENT_STEPS
                )
            ),
        )
        self._steps += steps
        return step

    def _solve_blocks(self, residual: FloatArray) -> FloatArray:
        scales = np.array([scales for scales, _ in self._blocks])
        factors = [factor for _, factor in self._blocks] * (len(residual) // len(scales))
        linear.solve_blocks(factors, solution := scales * residual)
        return np.asarray(scales * solution)

    def _diagonal_solver(self) -> Operator:
        diagonal = self._fit.hessian_diagonal()
        # The first step comes here. A few huge cells would swamp the others in float32 products.
        self._in_float32 = self._in_float32 and _drowns_float32_rounding(diagonal, self._ridge)
        inverse = _inverse_diagonal(diagonal + self._ridge)
        return lambda residual: residual * inverse


def _without_mean(rows: FloatArray) -> FloatArray:
    """Adding one vector to every class changes no probability, so steps leave that out."""
    return np.asarray(rows - rows.sum(axis=0) / len(rows))


class Descended:
    """Coordinate descent, on the whole Hessian or on the columns of X. For an L1 penalty."""

    is_fresh = True

    def __init__(self, fit: DataFit, penalty: Penalty, *, form_hessian: bool) -> None:
        self._fit, self._penalty, self._form_hessian = fit, penalty, form_hessian

    def step(self, coef: FloatArray, gradient: FloatArray, accuracy: float) -> FloatArray:
        """The step from ``coef``, to violations of ``accuracy`` times the present ones."""
        hessian = self._fit.hessian() if self._form_hessian else self._fit.hessian_by_columns()
        l1, l2 = self._penalty.l1.ravel(), self._penalty.l2.ravel()
        point = linear.minimise_model(
            hessian, gradient.ravel(), coef.ravel(), l1, l2, accuracy, _MAX_DESCENT_ROUNDS
        )
        return point.reshape(coef.shape) - coef


def choose_direction(
    fit: DataFit, penalty: Penalty, *, smooth: bool
) -> Factorised | Iterated | Descended:
    """The way that should be fastest for a problem of this size."""
    extent = fit.extent
    size, n_pairs = (
        extent.n_scores * extent.width,
        max(extent.n_scores * (extent.n_scores - 1) // 2, 1),
    )
    cost = n_pairs * _products_cost(extent) + _factorisation_cost(size)
    passes = cost / _pass_cost(extent) if _fits_memory(extent, size**2) else np.inf
    if penalty.l1.any():
        return Descended(
            fit, penalty, form_hessian=passes <= _PASSES_PER_SPARSE_STEP * extent.n_scores
        )
    if passes > _PASSES_PER_STEP:
        return Iterated(fit, penalty)
    return Factorised(fit, penalty, lifetime=2 if smooth and passes > _PASSES_FOR_REUSE else 1)
