"""The largest shift of a regressor's prediction within a budget."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastml._base import params
from fastml._base.params import NON_NEGATIVE, RANDOM_STATE, check_arguments, one_of
from fastml._base.random import make_generator
from fastml._base.types import Array, BoolArray, Data, FloatArray, RandomState
from fastml.evasion import _decision, _gradient, _linear, _trees
from fastml.evasion._minimal import DEFAULT_QUERIES, MAX_QUERIES, first_that_applies
from fastml.evasion._options import NORM, Options
from fastml.evasion._problem import Found, ShiftProblem
from fastml.evasion._verdict import ask
from fastml.evasion._view import ModelView

# The first that applies is used.
SEARCHES: dict[str, Callable[[ShiftProblem], Found | None]] = {
    "linear": _linear.shift,
    "trees": _trees.shift,
    "gradient": _gradient.shift,
    "decision": _decision.shift,
}
_SIGNS = {"up": (1.0,), "down": (-1.0,), "both": (1.0, -1.0), 1: (1.0,), -1: (-1.0,)}
# The first prediction, the last, and one for each direction.
_VERDICT_QUERIES = 4


@dataclass(frozen=True, eq=False)
class ShiftResult:
    """What an attack on a regressor found.

    Attributes
    ----------
    X : ndarray or frame
        The changed rows, in the shape and float precision of the input; a frame for a frame.
    shift : ndarray of shape (n_samples,)
        The model's own prediction for ``X``, minus that for the rows as they came.
    success : ndarray of bool of shape (n_samples,)
        Whether the prediction moved at all. Other rows are unchanged.
    distance : ndarray of shape (n_samples,)
        The size of each change.
    upper_bound : ndarray of shape (n_samples,) or None
        No valid change within the budget shifts the prediction by more in the direction asked
        for. None if the method proves nothing.
    predictions, original_predictions : ndarray
        What the model predicts for ``X``, and for the rows as they came.
    method : str
        The search that was used.
    """

    X: Data
    shift: FloatArray
    success: BoolArray
    distance: FloatArray
    upper_bound: FloatArray | None
    predictions: Array
    original_predictions: Array
    method: str


def shift_prediction(
    regressor: Any,
    X: Data,
    *,
    eps: float,
    direction: str | int = "both",
    norm: str | float = "inf",
    bounds: Any = None,
    mutable: Any = None,
    scale: Any = None,
    integer: Any = None,
    one_hot: Any = None,
    output: int = 0,
    method: str = "auto",
    max_queries: int = DEFAULT_QUERIES,
    random_state: RandomState = None,
) -> ShiftResult:
    """Move a regressor's prediction for each row as far as a budget allows.

    Parameters
    ----------
    regressor : regressor
        Fitted: ours, scikit-learn's, a pipeline, or anything with ``predict``.
    X : array-like or frame of shape (n_samples, ...)
        The rows, as the model takes them.
    eps : float
        The largest distance by which a row may change.
    direction : {"both", "up", "down", 1, -1}, default="both"
        Where to move the prediction. "both" keeps the larger shift for each row.
    norm, bounds, mutable, scale, integer, one_hot
        The threat model, as in `pgd`.
    output : int, default=0
        Which prediction to move, if the model makes several.
    method : {"auto", "linear", "trees", "gradient", "decision"}, default="auto"
        "auto" takes the first of the others that suits the model.
    max_queries : int, default=2000
        The most predictions that "decision" asks for each row. The work of "trees" grows in
        proportion to it.
    random_state : int, RandomState or Generator, optional
        Seeds the searches that are random.

    Returns
    -------
    ShiftResult
        With ``X``, ``shift``, ``distance`` and, where one is proven, ``upper_bound``.
    """
    check_arguments(
        "shift_prediction",
        eps=(eps, NON_NEGATIVE),
        direction=(direction, one_of("both", "up", "down", 1, -1)),
        norm=(norm, NORM),
        method=(method, one_of("auto", *SEARCHES)),
        max_queries=(max_queries, MAX_QUERIES),
        random_state=(random_state, RANDOM_STATE),
    )
    view = ModelView(regressor, X, Options(norm, bounds, mutable, scale, integer, one_hot))
    if view.is_classifier:
        raise TypeError(
            f"{type(regressor).__name__} is a classifier, and shift_prediction moves a number. "
            "Use minimal_perturbation or pgd."
        )
    threat, rows = view.threat, np.arange(len(view.threat))
    n_outputs = view.predictions.size // len(rows)
    check_arguments("shift_prediction", output=(output, params.integer(0, n_outputs - 1)))

    def shift_of(predictions: Array) -> FloatArray:
        change = predictions.astype(np.float64) - view.predictions
        return np.asarray(change.reshape(len(rows), -1)[:, output])

    signs, random = _SIGNS[direction], make_generator(random_state)
    queries = (max_queries - _VERDICT_QUERIES) // len(signs)
    values, largest, limits = threat.origin.copy(), np.zeros(len(rows)), []
    for sign in signs:
        problem = ShiftProblem(view, rows, threat, random, queries, float(eps), sign, output)
        name, found = first_that_applies(SEARCHES, method, problem)
        valid = threat.enforce(found.values, eps)
        gain = sign * shift_of(view.predict(rows, valid))
        better = gain > largest
        values[better], largest[better] = valid[better], gain[better]
        limits += [] if found.bound is None else [found.bound]
    moved, predictions = ask(view, values)
    shift, distance = shift_of(predictions), threat.distance(values)
    limit = np.max(limits, axis=0) if len(limits) == len(signs) else None
    return ShiftResult(
        moved, shift, largest > 0, distance, limit, predictions, view.predictions, name
    )
