"""First-order steps, which finish most fits before a Hessian could be formed.

One rule chooses what comes next: a dearer method is taken up once the cheaper one has cost as much,
and does not seem close to the end. So the columns' variances give way to blocks of the Hessian as
the preconditioner, blocks to newer blocks, and at last L-BFGS to Newton's method.
"""

import math

import numpy as np

from fastml._base.types import Array, FloatArray
from fastml._solvers._conjugate_gradient import inner
from fastml._solvers._convex._blocks import HessianBlocks
from fastml._solvers._convex._costs import CALL_COST, hessian_cost, pass_cost
from fastml._solvers._convex._data_fit import DataFit, Extent, RowFit, Solution
from fastml._solvers._penalty import Penalty

# This many steps cost about as much as one of Newton's, and count as one iteration.
_STEPS_PER_ITERATION = 10
# From a good start Newton's method takes this many steps, or that many passes without a Hessian.
_NEWTON_STEPS = 6
_NEWTON_PASSES = 1000
# The first preconditioner is kept for at least this many steps.
_FIRST_PATIENCE = 4
# Tall data starts from a rough fit to a sample, if a pass costs this many calls. An irrational
# spacing does not fall in with rows that repeat.
_SAMPLED_FROM = 3
_SAMPLE_SPACING = 6 * math.sqrt(2)
_ROWS_PER_COEFFICIENT = 50
_ROUGH_TOL = 1e-3
# Small slopes prove little on small columns. So the next step must also promise little: at most
# these multiples of ``tol``, as a share of the objective and for each unit of weight, and no more
# than slopes of ``tol`` would on standardised columns, which is this multiple of their squares.
_RELATIVE_PROMISE = 100
_MEAN_PROMISE = 0.5
_PROMISE_PER_SQUARE = 10


def first_order_pays(extent: Extent) -> bool:
    """False where Newton's steps cost little but their calls, and so are exact for nothing."""
    return hessian_cost(extent) + pass_cost(extent) > min(extent.n_scores + 1, 3) * CALL_COST


def liblinear_slope(fit: DataFit, labels: Array, penalty: Penalty, tol: float) -> float:
    """The ``slope`` of ``minimise`` for LIBLINEAR's rule, which is relative to those at zero."""
    extent, n_members = fit.extent, int(np.count_nonzero(labels))
    share = max(min(n_members, len(labels) - n_members), 1) / len(labels)
    zeros = np.zeros((1, extent.width))
    slopes = penalty.steepest_slope(zeros, fit.evaluate(zeros)[1]) / extent.weight
    if penalty.l1.any():
        return tol * share * float(np.abs(slopes).sum())
    return tol * min(share * math.sqrt(inner(slopes, slopes) / extent.width), 1.0)


def minimise_by_lbfgs(
    fit: RowFit, ridge: FloatArray, start: FloatArray, *, tol: float, slope: float, max_iter: int
) -> tuple[Solution, float]:
    """The solution and its objective. It has converged once no mean slope exceeds ``slope``."""
    solution, objective, _ = _descend(fit, ridge, start, tol, slope, max_iter)
    return solution, objective


def _descend(
    fit: RowFit, ridge: FloatArray, start: FloatArray, tol: float, slope: float, max_iter: int
) -> tuple[Solution, float, HessianBlocks]:
    extent, blocks = fit.extent, HessianBlocks(fit, ridge)
    coef: FloatArray = np.array(start, dtype=np.float64, order="C")
    each = pass_cost(extent)
    if not start.any() and each > _SAMPLED_FROM * CALL_COST and (sample := _sample(fit)):
        rough, _, sampled = _descend(sample, ridge, start, _ROUGH_TOL, _ROUGH_TOL, max_iter)
        if rough.converged:
            sampled.renew()
            coef = rough.coef
            blocks.factors = sampled.factors
            blocks.scales = sampled.scales * math.sqrt(sample.extent.weight / extent.weight)
    solver = fit.start_lbfgs(
        coef,
        ridge,
        slope=slope * extent.weight,
        promise=tol * extent.weight * min(_MEAN_PROMISE, _PROMISE_PER_SQUARE * tol * coef.size),
        # Without a penalty, separable rows let each step gain the same share for ever.
        relative_promise=_RELATIVE_PROMISE * tol if ridge.any() else np.inf,
    )
    newton_passes = _NEWTON_STEPS * (hessian_cost(extent) + each + 2 * CALL_COST) / each
    max_steps = int(min(newton_passes, _NEWTON_PASSES, _STEPS_PER_ITERATION * max_iter))
    least_patience = _FIRST_PATIENCE
    while True:
        patience = max(blocks.renewal_cost() / each, least_patience)
        end = solver.run(blocks.factors, blocks.scales, max_steps, patience)
        if end != "slow":
            n_iter = math.ceil(solver.steps / _STEPS_PER_ITERATION)
            solution = Solution(
                coef, n_iter, converged=end == "converged", in_float32=solver.in_float32
            )
            return solution, solver.objective, blocks
        blocks.renew()
        # The Hessian changes ever less.
        least_patience = max(2 * least_patience, solver.steps)


def _sample(fit: RowFit) -> RowFit | None:
    """Evenly spread rows, if a small share of them is still many for each coefficient."""
    extent = fit.extent
    count = int(extent.n_rows / _SAMPLE_SPACING)
    if count < _ROWS_PER_COEFFICIENT * extent.n_scores * extent.width:
        return None
    sample = fit.of_rows((np.arange(count) * _SAMPLE_SPACING).astype(np.intp))
    return sample if sample.extent.weight else None
