"""The step that every attack ends with: make the rows valid, and ask the user's own model."""

from dataclasses import dataclass

import numpy as np

from fastml._base.types import Array, BoolArray, Data, FloatArray
from fastml._threat import Region
from fastml.evasion._problem import Problem
from fastml.evasion._scene import Scene

# A row on the boundary may fall on either side in the model's own arithmetic. It is pushed on by
# each of these in turn: a share of its change, and some units in the last place.
_PUSHES: tuple[tuple[float, int], ...] = (
    (0, 0),
    (0, 1),
    (1e-12, 4),
    (1e-9, 8),
    (1e-6, 16),
    (1e-4, 64),
    (1e-2, 256),
)
# A quantised model rounds coarsely, and differently in each batch.
_PUSHES += ((0.1, 256), (0.5, 256), (4, 256))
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
    notes : tuple of str
        Why a weaker search took over or no bound is given, and what else qualifies the result.

    See Also
    --------
    minimal_perturbation, pgd, fgsm, append_words : The attacks that return it.
    fastml.plot.adversarial_examples : Draws it.

    Examples
    --------
    >>> from fastml.evasion import minimal_perturbation
    >>> from fastml.tree import DecisionTreeClassifier
    >>> model = DecisionTreeClassifier().fit([[0], [10]], ["low", "high"])
    >>> result = minimal_perturbation(model, [[2], [9]], integer=True)
    >>> result.X.tolist(), result.success.tolist()
    ([[6.0], [5.0]], [True, True])
    >>> result.original_predictions.tolist(), result.predictions.tolist()
    (['low', 'high'], ['high', 'low'])

    The distances equal their lower bounds, so these changes are the smallest there are.

    >>> result.distance.tolist(), result.lower_bound.tolist()
    ([4.0, 4.0], [4.0, 4.0])
    """

    X: Data
    success: BoolArray
    distance: FloatArray
    lower_bound: FloatArray | None
    predictions: Array
    original_predictions: Array
    method: str
    notes: tuple[str, ...] = ()


def ask(scene: Scene, values: FloatArray) -> tuple[Data, Array]:
    """All rows as the user gets them, and the model's predictions for exactly that."""
    X = scene.as_input(scene.table.write(values))
    return X, scene.predict_input(X)


def judge_within(problem: Problem, values: FloatArray, eps: float, method: str) -> AttackResult:
    """The result of an attack with a budget, on all rows."""
    scene, region = problem.scene, problem.region
    values = region.enforce(values, eps)
    if region.rules is not None:
        values = np.where(region.obeys(values)[:, None], values, region.origin)
    X, predictions = ask(scene, values)
    success, distance = problem.is_met(predictions), scene.distance(values)
    notes = tuple(scene.notes)
    return AttackResult(X, success, distance, None, predictions, scene.predictions, method, notes)


def _push(region: Region, values: FloatArray, share: float, places: int) -> FloatArray:
    change = np.where(region.whole, 0, values - region.origin)
    last_place = np.spacing(np.abs(values)) * np.where(region.float32, 2.0**29, 1)
    pushed = values + share * change + places * np.sign(change) * last_place
    return region.snap(pushed, outward=True)


def cross(problem: Problem, values: FloatArray) -> tuple[FloatArray, BoolArray]:
    """Valid rows at or just past these that fool the model, or the origin; and which they are."""
    crossed, success = problem.region.origin.copy(), np.zeros(len(problem), bool)
    pending = np.flatnonzero((values != crossed).any(axis=1))
    for share, places in _PUSHES:
        if not len(pending):
            break
        pushed = _push(problem.region.take(pending), values[pending], share, places)
        fooled = problem.fools(pending, pushed)
        crossed[pending[fooled]], success[pending[fooled]] = pushed[fooled], True
        pending = pending[~fooled]
    return crossed, success


def judge_minimal(
    problem: Problem,
    values: FloatArray,
    bound: FloatArray | None,
    method: str,
    budget: float | None,
) -> AttackResult:
    """The result of a search for the smallest change, from what ``cross`` gave for all rows."""
    scene, region = problem.scene, problem.region

    def permitted(values: FloatArray) -> FloatArray:
        is_valid = region.obeys(values) & (budget is None or scene.distance(values) <= budget)
        return np.where(is_valid[:, None], values, region.origin)

    X, predictions = ask(scene, values := permitted(values))
    # A model's rounding may depend on the batch, so a row on the boundary can fall back here.
    # It gets one more push, and is otherwise restored.
    for is_last in (False, True):
        lost = ~problem.is_met(predictions) & (values != region.origin).any(axis=1)
        if lost.any():
            instead = region.origin if is_last else permitted(_push(region, values, *_LAST_PUSH))
            values = np.where(lost[:, None], instead, values)
            X, predictions = ask(scene, values)
    success = problem.is_met(predictions)
    distance, notes = np.where(success, scene.distance(values), np.inf), tuple(scene.notes)
    return AttackResult(X, success, distance, bound, predictions, scene.predictions, method, notes)
