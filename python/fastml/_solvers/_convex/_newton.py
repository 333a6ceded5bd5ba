"""The proximal Newton method (Lee, Sun and Saunders 2014), for any data fit and penalty.

It serves small problems, L1 penalties, and whatever L-BFGS cannot finish.

A row with huge cells defeats it twice: while the row has no
curvature, steps run into it and are cut short; while it has, that hides what the other rows could
gain. So wherever its result is in doubt, the interior-point method takes over.
"""

import enum
import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastml._base.blas import one_blas_thread
from fastml._base.progress import progress
from fastml._base.types import FloatArray
from fastml._solvers._conjugate_gradient import inner
from fastml._solvers._convex._data_fit import DataFit, RowFit, Solution
from fastml._solvers._convex._directions import Factorised, choose_direction
from fastml._solvers._convex._interior_point import minimise_by_interior_point
from fastml._solvers._convex._lbfgs import first_order_pays, minimise_by_lbfgs
from fastml._solvers._convex._systems import MAX_FACTORISED, can_factorise, has_row_system
from fastml._solvers._penalty import Penalty

# A step is taken if it gains this share of what its slope promises.
_SUFFICIENT_DECREASE = 1e-4
_MAX_SHORTENINGS = 60
# The interior-point method replaces a result if it gains this share of ``tol``.
_WORTHWHILE_GAIN = 1e-2
# Changes of the objective below this share are lost in its rounding.
_ROUNDING = 1e-14
# How exactly a step is solved for: roughly at first, and more finely as the gains shrink.
_ACCURACY_RANGE = (0.02, 0.4)
# Near the optimum, a step promises less than this share of what the one before it did.
_FAST_CONVERGENCE = 0.1
# A ``max_iter`` below this asks for an early stop, and no other method goes on from there.
PATIENCE = 50
# Curvature below this share of the Hessian's diagonal may be rounding error.
_LOST_CURVATURE = 1e-11
# A step cut to less than this share has run into a row that its Hessian did not show.
_BLOCKED_STEP = 1e-3
# With non-zero coefficients for this share of the rows, the squared hinge under an L1 penalty is
# nearly a linear programme. Each step then runs into rows that had no curvature, so it gets as
# many as the interior-point method would cost, which grows with the columns per row.
_FULL_SUPPORT = 0.75
_STEPS_PER_ASPECT = 1.5
_STEPS_AT_FULL_SUPPORT = 15
# Beyond this ``DataFit.disproportion``, small steps and slopes do not show an optimum.
MAX_PROPORTION = 1e3


class _End(enum.Enum):
    """How Newton's method ended."""

    CONVERGED = enum.auto()
    # These two are enough for rows in proportion. It met its rule, but with inexact steps or
    # slowly; or it can gain no more, though a slope is above ``tol``.
    FLAT = enum.auto()
    STALLED = enum.auto()
    # It met its rule, but the Hessian has lost a direction in rounding.
    SINGULAR = enum.auto()
    BLOCKED = enum.auto()
    OUT_OF_STEPS = enum.auto()


def minimise(
    fit: DataFit,
    penalty: Penalty,
    start: FloatArray,
    *,
    tol: float,
    max_iter: int,
    slope: float | None = None,
    verbose: int = 0,
    smooth: bool = True,
) -> tuple[Solution, float]:
    """Minimise loss plus penalty, whose strengths are arrays shaped like ``start``.

    The result is the solution and its objective.

    L-BFGS goes first where it pays, to a mean slope of ``slope``, which is ``tol`` by default.
    Newton's method stops when a step gains less than ``tol`` of the objective, which does not
    depend on the scale of the columns, and no slope of the mean objective exceeds ``tol``. Under an
    L1 penalty, ``slope`` also bounds their sum. Where rounding keeps the slopes above that, the
    objective must be at its optimum. A loss that is not ``smooth`` has a Hessian that jumps, so
    that an old one is of no use.
    """
    total_slope = slope if slope is not None and penalty.l1.any() else np.inf
    # Over chunks each pass is a round trip, so there the fewest passes win.
    if isinstance(fit, RowFit):
        first = None
        if first_order_pays(fit.extent) and not np.count_nonzero(penalty.l1):
            slope = tol if slope is None else slope
            first, objective = minimise_by_lbfgs(
                fit, penalty.l2[0], start, tol=tol, slope=slope, max_iter=max_iter
            )
            if first.converged:
                return first, objective
        # L-BFGS cannot converge on a NaN, so its fits are spared this pass.
        fit.require_finite()
        # Huge rows would hold Newton's method here for long; from the start it soon gives up.
        if first and (not can_factorise(fit.extent) or fit.disproportion() <= MAX_PROPORTION):
            start = first.coef
    with one_blas_thread:
        coef, objective, n_iter, end = _newton(
            fit, penalty, start, tol, max_iter, verbose, total_slope=total_slope, smooth=smooth
        )
    if end is _End.CONVERGED or (
        end in (_End.FLAT, _End.STALLED) and fit.disproportion() <= MAX_PROPORTION
    ):
        return Solution(coef, n_iter, converged=True), objective
    if end is _End.OUT_OF_STEPS and (
        max_iter < PATIENCE
        or (not can_factorise(fit.extent) and fit.disproportion() <= MAX_PROPORTION)
    ):
        return Solution(coef, n_iter, converged=False), objective
    second = minimise_by_interior_point(fit, penalty, tol=tol, max_iter=max_iter, wanted_slope=tol)
    value = fit.evaluate(second.coef)[0] + penalty.value(second.coef)
    gain = (objective - value) / max(objective, penalty.least_objective(fit.extent.weight))
    if end in (_End.FLAT, _End.SINGULAR) and not gain > _WORTHWHILE_GAIN * tol:
        return Solution(coef, n_iter, converged=True), objective
    if second.converged or gain > 0:
        return second, value
    return Solution(coef, n_iter, converged=False), objective


def _newton(
    fit: DataFit,
    penalty: Penalty,
    start: FloatArray,
    tol: float,
    max_iter: int,
    verbose: int,
    *,
    total_slope: float,
    smooth: bool,
) -> tuple[FloatArray, float, int, _End]:
    direction, weight = choose_direction(fit, penalty, smooth=smooth), fit.extent.weight
    has_l1, floor = penalty.l1.any(), penalty.least_objective(weight)
    coef, accuracy = np.array(start, dtype=np.float64, order="C"), _ACCURACY_RANGE[1]
    loss, gradient = fit.evaluate(coef)
    if not (np.isfinite(loss) and np.isfinite(gradient).all()):
        raise ValueError("The loss overflows float64. Scale X or the weights down.")
    objective, promised = loss + penalty.value(coef), 0.0
    may_give_up = start.size <= MAX_FACTORISED and max_iter >= PATIENCE
    may_interpolate = has_l1 and not smooth and has_row_system(fit.extent) and max_iter >= PATIENCE
    for n_iter in progress(range(1, max_iter + 1), "Newton steps", verbose):
        step = direction.step(coef, gradient, accuracy)
        last_promised, promised = promised, -inner(gradient + penalty.l2 * coef, step)
        if has_l1:
            promised -= inner(penalty.l1, np.abs(coef + step) - np.abs(coef))
        if not np.isfinite(promised):
            raise ValueError("The squares of X overflow float64. Scale the data down.")
        scale = max(objective, floor)
        is_small = promised <= tol * scale * direction.last_step

        length = 1.0
        for _ in range(_MAX_SHORTENINGS):
            trial = coef + length * step
            loss, gradient = fit.evaluate(trial)
            value = loss + penalty.value(trial)
            gain = objective - value
            if gain >= _SUFFICIENT_DECREASE * length * promised - _ROUNDING * scale:
                break
            # The lowest point of the parabola through what is known, within reason.
            length *= max(0.1, min(0.5, 0.5 * length * promised / (length * promised - gain)))
        else:
            return coef, objective, n_iter, _End.STALLED if is_small else _End.BLOCKED
        coef, objective = trial, value

        is_flat = False
        if is_small:
            slopes = np.abs(penalty.steepest_slope(coef, gradient)) / weight
            is_flat = slopes.max() <= tol and slopes.sum() <= total_slope
        if is_flat or promised <= _ROUNDING * scale or (is_small and gain <= _ROUNDING * scale):
            if isinstance(direction, Factorised):
                # A last step that is this long follows columns that nearly cancel.
                is_long = (square := direction.scaled_square(step)) > scale
                if is_long and promised < _LOST_CURVATURE * square:
                    return coef, objective, n_iter, _End.SINGULAR if is_flat else _End.BLOCKED
                if is_flat and not is_long and promised <= _FAST_CONVERGENCE * last_promised:
                    return coef, objective, n_iter, _End.CONVERGED
            return coef, objective, n_iter, _End.FLAT if is_flat else _End.STALLED
        if may_give_up and length < _BLOCKED_STEP and fit.disproportion() > MAX_PROPORTION:
            return coef, objective, n_iter, _End.BLOCKED
        if (
            may_interpolate
            and n_iter >= _STEPS_AT_FULL_SUPPORT
            and n_iter * fit.extent.n_rows >= _STEPS_PER_ASPECT * fit.extent.width
            and np.count_nonzero(coef) > _FULL_SUPPORT * fit.extent.n_rows
        ):
            return coef, objective, n_iter, _End.BLOCKED
        accuracy = min(max((promised / scale) ** 0.25, _ACCURACY_RANGE[0]), _ACCURACY_RANGE[1])
    return coef, objective, max_iter, _End.OUT_OF_STEPS


def warn_unconverged(model: object, n_iter: int) -> None:
    """Tell the user that a classifier's solver stopped early."""
    warnings.warn(
        f"{type(model).__name__} failed to converge after {n_iter} iterations. Raise max_iter, "
        "strengthen the penalty, scale the columns, or replace cells that are far too large.",
        ConvergenceWarning,
        stacklevel=4,
    )
