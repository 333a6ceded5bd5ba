"""Mehrotra's primal-dual interior-point method, for any data fit and penalty.

Newton's method sees only the curvature where it stands. The hinge has none, and a row with huge
cells has none until a step runs into it as into a wall. Here each row has dual variables (see
``_duals``), which give it curvature from afar. So the number of steps hardly depends on the
penalty or on the scale of rows and columns, and the duality gap proves the result.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fastml._base.blas import one_blas_thread
from fastml._base.types import FloatArray
from fastml._solvers._conjugate_gradient import inner
from fastml._solvers._convex._data_fit import DataFit, RowFit, Solution
from fastml._solvers._convex._duals import Duals, Form
from fastml._solvers._convex._systems import System
from fastml._solvers._penalty import Penalty

# Steps go this share of the way to the boundary.
_STEP_SHARE = 0.995
# The gap, relative to the objective, is taken to the first share of ``tol``: a few steps more.
# Where rounding prevents that, the second is enough.
_WANTED_GAP = 1e-4
_ENOUGH_GAP = 1e-1
# No ``tol`` asks for a gap below this.
_SMALLEST_GAP = 1e-10
# The end has come when the products are this small, or after this many steps without progress.
_SMALLEST_PRODUCTS = 1e-22
_PATIENCE = 5
_MAX_STEPS = 200
# Rounding a coefficient that tends to zero costs less than this many times the products.
_NEEDED = 100


def _start(n_scores: int, slack: float, fit: RowFit, _: None) -> Duals:
    return Duals.start(fit.dual_form(), n_scores, slack)


def _on_duals(method: Callable[..., Any], *arguments: Any) -> Callable[[RowFit, Duals], Any]:
    return lambda _, duals: method(duals, *arguments)


def _summed_over_rows(method: Callable[[Duals], FloatArray]) -> Callable[..., FloatArray]:
    return lambda fit, duals: fit.combine(method(duals))


def _merge_outlooks(first: FloatArray, second: FloatArray) -> FloatArray:
    return np.append(max(first[0], second[0]), first[1:] + second[1:])


@dataclass(frozen=True)
class Verdict:
    """Coefficients, their relative duality gap, and their steepest slope for a unit of weight."""

    coef: FloatArray
    gap: float
    slope: float


class CentralPath:
    """The coefficients, with dual variables for the rows and for coefficients that have a kink."""

    def __init__(self, fit: DataFit, penalty: Penalty, first_slack: float) -> None:
        self.fit, self.penalty, self.rows = fit, penalty, fit.with_duals()
        self.coef = np.zeros((fit.extent.n_scores, fit.extent.width))
        self.rows.update(partial(_start, len(self.coef), first_slack))
        self.has_kink = penalty.l1 > 0
        strengths = penalty.l1[self.has_kink]
        signs = np.outer([1.0, -1.0], np.ones(len(strengths)))
        self.kinks = Duals.start(Form(strengths, signs), 1, first_slack)

    def smooth_part(self) -> tuple[float, FloatArray]:
        """The value and gradient of what has no dual variables."""
        gradient = self.penalty.l2 * self.coef
        return inner(gradient, self.coef) / 2, gradient

    def size(self) -> float:
        """About the objective: what gaps are measured against."""
        return max(abs(self._lagrangian()), self.penalty.least_objective(self.fit.extent.weight))

    def _lagrangian(self) -> float:
        return float(self.total(Duals.lower_bound) + self.smooth_part()[0])

    def verdict(self) -> Verdict:
        """Of the coefficients, with exact zeros where the dual variables say so."""
        now, before, coef = self.kinks, self._last_kinks, self.coef.copy()
        # Of a dual variable and its slack, the one that tends to zero shrinks faster.
        coef[self.has_kink] *= (now.values / before.values < now.slacks / before.slacks).any(axis=0)
        loss, gradient = self.fit.evaluate(coef)
        # A column with huge cells may need a coefficient that is too small to tell from zero.
        harm = np.abs(gradient * (self.coef - coef))
        if (is_needed := harm > _NEEDED * self.total(Duals.products)[0]).any():
            coef[is_needed] = self.coef[is_needed]
            loss, gradient = self.fit.evaluate(coef)
        # A Lagrangian above the objective shows how large the rounding errors are.
        objective = loss + self.penalty.value(coef)
        gap = min(objective, abs(objective - self._lagrangian()) + self.unsolved())
        slope = np.abs(self.penalty.steepest_slope(coef, gradient)).max()
        weight = self.fit.extent.weight
        return Verdict(
            coef, gap / max(objective, self.penalty.least_objective(weight)), slope / weight
        )

    def total(self, method: Callable[[Duals], Any]) -> Any:
        """The sum of a method's results over all dual variables."""
        return self.rows.ask(_on_duals(method), operator.add) + method(self.kinks)

    def _gradient(self, method: Callable[[Duals], FloatArray]) -> FloatArray:
        gradient = self.rows.ask(_summed_over_rows(method), operator.add) + self.smooth_part()[1]
        gradient[self.has_kink] += method(self.kinks)[0]
        return np.asarray(gradient)

    def _direct(self) -> FloatArray:
        """Solve for the direction that is aimed at, and return its outlook."""
        step = self._step = self._system.solve(-self._gradient(Duals.aimed_gradient))
        self.rows.update(lambda fit, duals: duals.directed(fit.scores(step)))
        self.kinks = self.kinks.directed(step[self.has_kink][None])
        outlook = self.rows.ask(_on_duals(Duals.outlook), _merge_outlooks)
        return _merge_outlooks(outlook, self.kinks.outlook())

    def predict(self) -> None:
        """Find the direction straight to the optimum."""
        ridge = self.penalty.l2.copy()
        ridge[self.has_kink] += self.kinks.form.hessian(self.kinks.yields)[0]
        self._system = System(self.rows, self.fit.extent, ridge, ~self.has_kink.any(axis=0))
        self._outlook = self._direct()

    def unsolved(self) -> float:
        """What the Lagrangian could still lose by a move of the coefficients."""
        residual = self._gradient(Duals.gradient)
        if self._system.is_solved:
            return abs(inner(residual, self._system.solve(residual))) + abs(
                inner(residual, self._step)
            )
        # Without the direction, only the penalty's curvature is sure.
        curvature = np.where(self.penalty.l2 > 0, self.penalty.l2, self._system.least_curvature())
        return inner(residual, residual / curvature) / 2

    def advance(self) -> None:
        """Bend the direction towards the central path, and take a step."""
        (products, count), (fastest, linear, square) = self.total(Duals.products), self._outlook
        reach = 1 / max(fastest, 1)
        centring = max(1 + reach * (linear + reach * square) / products, 0) ** 3
        # The products must not run ahead of the nonlinear equations, or the steps jam.
        wanted = max(centring * products, min(0.1 * self.total(Duals.entropy_gap), products))
        self.rows.update(_on_duals(Duals.aimed, wanted / count))
        self.kinks = self.kinks.aimed(wanted / count)
        length = _STEP_SHARE / max(self._direct()[0], _STEP_SHARE)
        self.coef = self.coef + length * self._step
        self._last_kinks = self.kinks
        self.kinks = self.kinks.advanced(length, self.coef[self.has_kink][None])
        self.advance_rows(length)

    def advance_rows(self, length: float) -> None:
        """Let the rows' dual variables follow the coefficients."""
        coef = self.coef
        self.rows.update(lambda fit, duals: duals.advanced(length, fit.scores(coef)))

    @property
    def is_stuck(self) -> bool:
        """Whether the last direction could not be solved for."""
        return not self._system.is_solved


def follow(
    path: CentralPath, *, tol: float, max_iter: int, wanted_slope: float = np.inf
) -> Solution:
    """Step until the duality gap is small and, if rounding allows, the slope too."""
    wanted_gap = max(_WANTED_GAP * tol, _SMALLEST_GAP)
    best, n_iter, idle = Verdict(path.coef, np.inf, np.inf), 0, 0
    with one_blas_thread:
        path.predict()
        while n_iter < min(max_iter, _MAX_STEPS) and idle < _PATIENCE:
            path.advance()
            path.predict()
            n_iter, idle = n_iter + 1, idle + path.is_stuck
            products = path.total(Duals.products)[0] / path.size()
            if products > max(tol, wanted_gap):
                continue
            verdict = path.verdict()
            if verdict.gap <= wanted_gap and verdict.slope <= wanted_slope:
                return Solution(verdict.coef, n_iter, converged=True)
            idle += products < wanted_gap and not verdict.gap < best.gap / 2
            best = verdict if verdict.gap < best.gap else best
            if not products > _SMALLEST_PRODUCTS:
                break
    converged = best.gap <= max(_ENOUGH_GAP * tol, 10 * _SMALLEST_GAP)
    return Solution(best.coef if best.gap < np.inf else path.coef, n_iter, converged=converged)


def minimise_by_interior_point(
    fit: DataFit, penalty: Penalty, *, tol: float, max_iter: int, wanted_slope: float = np.inf
) -> Solution:
    """Minimise loss plus penalty, whose strengths are arrays shaped like the coefficients."""
    # Slacks start as large as the scores of the largest rows may become.
    path = CentralPath(fit, penalty, first_slack=max(fit.disproportion(), 1.0))
    return follow(path, tol=tol, max_iter=max_iter, wanted_slope=wanted_slope)
