"""The validation log loss of logistic regression, as a function of the poison rows.

The optimum satisfies ``C sum_i (p_i - y_i) x_i' + penalty gradient = 0``. With V the solution of
``H V = dL/dW`` and ``J_i`` the Jacobian of the probabilities in the scores,

    dL/dx_i = -C ((p_i - y_i)' V + (J_i V x_i)' W).
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.special
from sklearn.base import clone
from sklearn.utils.class_weight import compute_sample_weight

from fastml._base.objectives import LogLoss, Minimiser
from fastml._base.types import Array, FloatArray
from fastml._solvers import conjugate_gradient
from fastml.poisoning._victims._objective import objective_of

_SOLVE_TOLERANCE = 1e-7
# An inexact solution still points uphill, and the line search guards each step.
_MAX_SOLVE_STEPS = 200
# The gradient through a fit holds only at its optimum, and small moves must show in the loss.
_FIT_TOLERANCE = 1e-7


class LogisticVictim:
    """Binary or softmax, with any penalty. An L1 penalty keeps its zeros during a step."""

    def __init__(
        self, model: Any, train: tuple[FloatArray, Array], validation: tuple[FloatArray, Array]
    ) -> None:
        self._model, self._train, self._validation = model, train, validation
        if isinstance(model, Minimiser):
            self._model = clone(model).set_params(tol=min(self._model.tol, _FIT_TOLERANCE))
        objective = objective_of(model)
        assert isinstance(objective, LogLoss)
        self._objective, self._l2 = objective, objective.alpha * (1 - objective.l1_ratio)

    def evaluate(self, X: FloatArray, y: Array) -> tuple[float, Callable[[], FloatArray]]:
        """The mean log loss after adding these rows, and its gradient for X."""
        rows, labels = np.vstack([self._train[0], X]), np.concatenate([self._train[1], y])
        fitted = clone(self._model).fit(rows, labels)
        coef, intercept = fitted.coef_, fitted.intercept_

        def log_probabilities(rows: FloatArray) -> FloatArray:
            scores = rows @ coef.T + intercept
            if len(coef) == 1:
                scores = np.column_stack([np.zeros(len(rows)), scores])
            logs: FloatArray = scipy.special.log_softmax(scores, axis=1)
            return logs

        def errors(logs: FloatArray, labels: Array) -> FloatArray:
            differences: FloatArray = np.exp(logs) - (labels[:, None] == fitted.classes_)
            return differences[:, -len(coef) :]

        X_val, y_val = self._validation
        val_logs = log_probabilities(X_val)

        def gradient() -> FloatArray:
            logs = log_probabilities(rows)
            weights = compute_sample_weight(self._objective.class_weight, labels)[:, None]
            # Centring changes only the intercept's meaning, and conditions the solve.
            centre = rows.mean(axis=0) * self._objective.fit_intercept
            design, val_design = (
                np.column_stack([part - centre, np.ones(len(part))]) for part in (rows, X_val)
            )
            probabilities = np.exp(logs[:, -len(coef) :])
            slope = errors(val_logs, y_val).T @ val_design / len(y_val)
            response = self._solve(design, probabilities, weights, coef, slope)
            tail = slice(len(rows) - len(X), None)
            shifts = _jacobian_times(probabilities[tail], design[tail] @ response.T)
            pull = errors(logs[tail], y) @ response[:, :-1] + shifts @ coef
            result: FloatArray = -weights[tail] * pull
            return result

        return float(-val_logs[y_val[:, None] == fitted.classes_].sum() / len(y_val)), gradient

    def _solve(
        self,
        design: FloatArray,
        probabilities: FloatArray,
        weights: FloatArray,
        coef: FloatArray,
        slope: FloatArray,
    ) -> FloatArray:
        """``H^-1 slope``, by conjugate gradients: H has (classes * columns)^2 entries."""
        has_intercept = np.full(len(coef), self._objective.fit_intercept)
        free = np.column_stack(
            [(coef != 0) | (self._objective.alpha * self._objective.l1_ratio == 0), has_intercept]
        )
        ridge = np.append(np.full(coef.shape[1], self._l2), 0.0)
        diagonal = (weights * probabilities * (1 - probabilities)).T @ design**2 + ridge
        preconditioner = free / np.where(diagonal > 0, diagonal, 1.0)

        def hessian_times(change: FloatArray) -> FloatArray:
            shifts = weights * _jacobian_times(probabilities, design @ change.T)
            product: FloatArray = shifts.T @ design + ridge * change
            return product

        return conjugate_gradient(
            hessian_times, lambda v: preconditioner * v, slope, _SOLVE_TOLERANCE, _MAX_SOLVE_STEPS
        )[0]


def _jacobian_times(probabilities: FloatArray, score_changes: FloatArray) -> FloatArray:
    mean_change = (probabilities * score_changes).sum(axis=1, keepdims=True)
    changes: FloatArray = probabilities * (score_changes - mean_change)
    return changes
