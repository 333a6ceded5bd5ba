"""Ways to minimise the quadratic model of a loss plus its penalty: the Newton step."""

import numpy as np
from scipy.linalg import lapack

from fastml._base.types import FloatArray
from fastml._core import linear
from fastml.linear_model._conjugate_gradient import Operator, conjugate_gradient
from fastml.linear_model._data_fit import DataFit, Extent
from fastml.linear_model._penalty import Penalty

# Costs count the products of a matrix multiplication. These are what other things take in them.
_CALL_COST = 4e6
_ROW_COST = 1000
_DENSE_ENTRY_COST = 25
_SPARSE_ENTRY_COST = 150
_EXTRA_SCORE_SHARE = 0.4
_FACTORISATION_COST = 1.0
# The Hessian is formed if that costs at most this many passes over the rows.
_PASSES_PER_STEP = 12
_PASSES_PER_SPARSE_STEP = 40
# A matrix of this many entries is small enough to hold, whatever the size of X.
_SMALL_MATRIX = 1 << 20
# A singular Hessian is solved with its diagonal raised by this share: just above its rounding.
_EXACT_NUDGE = 1e-13
_ROUGH_NUDGE = 1e-6
_MAX_GRADIENT_STEPS = 500
_MAX_DESCENT_ROUNDS = 50


def _pass_cost(extent: Extent) -> float:
    is_dense = extent.n_stored >= extent.n_rows * (extent.width - 1)
    entries = extent.n_stored * (_DENSE_ENTRY_COST if is_dense else _SPARSE_ENTRY_COST)
    scores = 1 + _EXTRA_SCORE_SHARE * (extent.n_scores - 1)
    return _CALL_COST + (entries + extent.n_rows * _ROW_COST) * scores


def _products_cost(extent: Extent) -> float:
    return _CALL_COST / 2 + extent.n_rows * (extent.width**2 + _ROW_COST)


def _fits_memory(extent: Extent, n_entries: int) -> bool:
    return n_entries <= max(_SMALL_MATRIX, extent.n_stored // 2)


def inverse_of(matrix: FloatArray, ridge: FloatArray, nudge: float) -> Operator:
    """Multiplication by the inverse of ``matrix + diag(ridge)``, which may be singular."""
    diagonal = matrix.diagonal() + ridge
    scales = np.divide(1, np.sqrt(diagonal), out=np.zeros(len(diagonal)), where=diagonal > 0)
    if not np.isfinite(diagonal).all():
        raise ValueError("The squares of X overflow float64. Scale the data down.")
    while True:
        scaled = matrix * scales
        scaled *= scales[:, None]
        scaled.flat[:: len(scaled) + 1] = 1 + nudge
        factor, failed = lapack.dpotrf(scaled.T, lower=True, clean=False, overwrite_a=True)
        if not failed:
            return lambda vector: scales * lapack.dpotrs(factor, scales * vector, lower=True)[0]
        nudge *= 100


class Factorised:
    """Solves with the whole Hessian. For an L2 penalty and few coefficients."""

    def __init__(self, fit: DataFit, penalty: Penalty) -> None:
        self._fit, self._ridge = fit, penalty.l2

    def step(self, coef: FloatArray, gradient: FloatArray, accuracy: float) -> FloatArray:
        """The step from ``coef``, where the loss was last evaluated."""
        inverse = inverse_of(self._fit.hessian(rough=False), self._ridge.ravel(), _EXACT_NUDGE)
        return inverse(-(gradient + self._ridge * coef).ravel()).reshape(coef.shape)


class Iterated:
    """Conjugate gradients on Hessian products. For an L2 penalty and many coefficients.

    The preconditioner is the diagonal at first. It is replaced by fresh diagonal blocks, one per
    score, whenever the products since the last change have cost as much as those blocks do.
    """

    def __init__(self, fit: DataFit, penalty: Penalty) -> None:
        self._fit, self._ridge = fit, penalty.l2
        extent = fit.extent
        # Float32 and thinning make a block about a quarter as dear as an exact one.
        block_cost = _products_cost(extent) / 4 + _FACTORISATION_COST * extent.width**3
        affordable = _fits_memory(extent, extent.n_scores * extent.width**2)
        self._renewal_steps = (
            extent.n_scores * block_cost / _pass_cost(extent) if affordable else np.inf
        )
        self._steps = 0
        self._blocks: list[Operator] = []

    def step(self, coef: FloatArray, gradient: FloatArray, accuracy: float) -> FloatArray:
        """The step from ``coef``, to a residual of ``accuracy`` times the gradient."""
        if self._steps >= self._renewal_steps:
            self._steps = 0
            self._blocks.clear()
            for score, ridge in enumerate(self._ridge):
                self._blocks.append(inverse_of(self._fit.hessian_block(score), ridge, _ROUGH_NUDGE))
        step, steps, _ = conjugate_gradient(
            lambda vector: self._fit.hessian_times(vector) + self._ridge * vector,
            self._preconditioner(),
            -(gradient + self._ridge * coef),
            accuracy,
            int(min(_MAX_GRADIENT_STEPS, 2 * self._renewal_steps + 10)),
        )
        self._steps += steps
        return step

    def _preconditioner(self) -> Operator:
        if self._blocks:

            def solve(residual: FloatArray) -> FloatArray:
                return np.array(
                    [block(row) for block, row in zip(self._blocks, residual, strict=True)]
                )
        else:
            diagonal = self._fit.hessian_diagonal() + self._ridge
            if not np.isfinite(diagonal).all():
                raise ValueError("The squares of X overflow float64. Scale the data down.")
            inverse = np.divide(1, diagonal, out=np.zeros_like(diagonal), where=diagonal > 0)

            def solve(residual: FloatArray) -> FloatArray:
                return residual * inverse

        if len(self._ridge) == 1:
            return solve
        # Adding one vector to every class changes no probability, so the search leaves that out.
        return lambda residual: _without_mean(solve(_without_mean(residual)))


def _without_mean(rows: FloatArray) -> FloatArray:
    return np.asarray(rows - rows.sum(axis=0) / len(rows))


class Descended:
    """Coordinate descent, on the whole Hessian or on the columns of X. For an L1 penalty."""

    def __init__(self, fit: DataFit, penalty: Penalty, form_hessian: bool) -> None:
        self._fit, self._penalty, self._form_hessian = fit, penalty, form_hessian

    def step(self, coef: FloatArray, gradient: FloatArray, accuracy: float) -> FloatArray:
        """The step from ``coef``, until the optimality conditions hold ``accuracy`` times better."""
        hessian = (
            self._fit.hessian(rough=False) if self._form_hessian else self._fit.hessian_by_columns()
        )
        l1, l2 = self._penalty.l1.ravel(), self._penalty.l2.ravel()
        point = linear.minimise_model(
            hessian, gradient.ravel(), coef.ravel(), l1, l2, accuracy, _MAX_DESCENT_ROUNDS
        )
        return point.reshape(coef.shape) - coef


def choose_direction(fit: DataFit, penalty: Penalty) -> Factorised | Iterated | Descended:
    """The way that should be fastest for a problem of this size."""
    extent = fit.extent
    size, n_pairs = (
        extent.n_scores * extent.width,
        max(extent.n_scores * (extent.n_scores - 1) // 2, 1),
    )
    cost = n_pairs * _products_cost(extent) + _FACTORISATION_COST * size**3
    passes = cost / _pass_cost(extent) if _fits_memory(extent, size**2) else np.inf
    if penalty.l1.any():
        return Descended(fit, penalty, passes <= _PASSES_PER_SPARSE_STEP * extent.n_scores)
    return Factorised(fit, penalty) if passes <= _PASSES_PER_STEP else Iterated(fit, penalty)
