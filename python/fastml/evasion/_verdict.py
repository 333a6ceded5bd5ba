"""The step that every attack ends with: make the rows valid, and ask the user's own model."""

from dataclasses import dataclass

import numpy as np

from fastml._base.types import Array, BoolArray, Data, FloatArray
from fastml.evasion._problem import Problem
from fastml.evasion._threat import Threat
from fastml.evasion._view import ModelView

# A row on the boundary may fall on either side in the model's own arithmetic. It is pushed on by
# each of these in turn: a share of its change, and some units in the last place.
_PUSHES = ((0, 0), (0, 1), (1e-12, 4), (1e-9, 8), (1e-6, 16), (1e-4, 64), (1e-2, 256))
_LAST_PUSH = (1e-4, 64)
# The calls of predict that are not a search's own.
VERDICT_QUERIES = len(_PUSHES) + 4


@dataclass(frozen=True, eq=False)
class AttackResult:
    """What an attack on a classifier found.

    Attributes
    ----------
    X : ndarray or frame
        The changed rows, in the shape and float precision of the input; a frame for a frame.
    success : ndarray of bool of shape (n_samples,)
        Whether the model's own ``predict`` on ``X`` gives what the attacker wants.
    distance : ndarray of shape (n_samples,)
        The size of each change. Where ``minimal_perturbation`` found none, it is infinite and the
        row is unchanged.
    lower_bound : ndarray of shape (n_samples,) or None
        No valid change that is smaller succeeds; infinite if none does. None if the method
        proves nothing.
    predictions : ndarray of shape (n_samples,)
        What the model predicts for ``X``.
    original_predictions : ndarray of shape (n_samples,)
        What it predicts for the rows as they came.
    method : str
        The search that was used.
    """

    X: Data
    success: BoolArray
    distance: FloatArray
    lower_bound: FloatArray | None
    predictions: Array
    original_predictions: Array
    method: str


def ask(view: ModelView, values: FloatArray) -> tuple[Data, Array]:
    """All rows as the user gets them, and the model's predictions for exactly that."""
    X = view.rows.write(values)
    return X, view.predict_input(X)


def judge_within(problem: Problem, values: FloatArray, eps: float, method: str) -> AttackResult:
    """The result of an attack with a budget, on all rows."""
    values = problem.threat.enforce(values, eps)
    X, predictions = ask(problem.view, values)
    success, distance = problem.is_met(predictions), problem.threat.distance(values)
    return AttackResult(X, success, distance, None, predictions, problem.view.predictions, method)


def _push(threat: Threat, values: FloatArray, share: float, places: int) -> FloatArray:
    change = np.where(threat.whole, 0, values - threat.origin)
    last_place = np.spacing(np.abs(values)) * np.where(threat.single, 2.0**29, 1)
    pushed = values + share * change + places * np.sign(change) * last_place
    return threat.snap(pushed, outward=True)


def cross(problem: Problem, values: FloatArray) -> tuple[FloatArray, BoolArray]:
    """Valid rows at or just past these that fool the model, or the origin; and which they are."""
    crossed, success = problem.threat.origin.copy(), np.zeros(len(problem), bool)
    pending = np.flatnonzero((values != crossed).any(axis=1))
    for share, places in _PUSHES:
        if not len(pending):
            break
        pushed = _push(problem.threat.take(pending), values[pending], share, places)
        fooled = problem.fools(pending, pushed)
        crossed[pending[fooled]], success[pending[fooled]] = pushed[fooled], True
        pending = pending[~fooled]
    return crossed, success


def judge_minimal(
    problem: Problem, values: FloatArray, bound: FloatArray | None, method: str
) -> AttackResult:
    """The result of a search for the smallest change, from what ``cross`` gave for all rows."""
    view, threat = problem.view, problem.threat
    X, predictions = ask(view, values)
    # A model's rounding may depend on the batch, so a row on the boundary can fall back here.
    # It gets one more push, and is otherwise restored.
    for is_last in (False, True):
        lost = ~problem.is_met(predictions) & (values != threat.origin).any(axis=1)
        if lost.any():
            instead = threat.origin if is_last else _push(threat, values, *_LAST_PUSH)
            values = np.where(lost[:, None], instead, values)
            X, predictions = ask(view, values)
    success = problem.is_met(predictions)
    distance = np.where(success, threat.distance(values), np.inf)
    return AttackResult(X, success, distance, bound, predictions, view.predictions, method)
