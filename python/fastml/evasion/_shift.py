"""The largest shift of a regressor's prediction within a budget."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastml._base import params
from fastml._base.params import NON_NEGATIVE, NONE, RANDOM_STATE, check_arguments, one_of
from fastml._base.random import make_generator
from fastml._base.types import Array, BoolArray, Data, FloatArray, RandomState
from fastml._threat import DEFAULT_NORM, NORM, ThreatModel, with_keywords
from fastml.evasion import _gradient
from fastml.evasion._minimal import DEFAULT_QUERIES, MAX_QUERIES
from fastml.evasion._problem import ShiftProblem, budget_of
from fastml.evasion._scene import Scene
from fastml.evasion._searches import _decision, _linear, _trees
from fastml.evasion._searches._branching import ShiftSearch, shift_within_rules
from fastml.evasion._solve import first_that_applies
from fastml.evasion._verdict import ask

# The first that applies is used.
SEARCHES: dict[str, ShiftSearch] = {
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
    notes : tuple of str
        Why a weaker search took over or no bound is given, and what else qualifies the result.

    See Also
    --------
    shift_prediction : Returns it.

    Examples
    --------
    The first row can cross the tree's split at 5. The second is proven unable to.

    >>> from fastml.evasion import shift_prediction
    >>> from fastml.tree import DecisionTreeRegressor
    >>> model = DecisionTreeRegressor().fit([[0.0], [10.0]], [100.0, 200.0])
    >>> result = shift_prediction(model, [[4.0], [1.0]], eps=2)
    >>> result.success.tolist(), result.shift.tolist(), result.upper_bound.round(1).tolist()
    ([True, False], [100.0, 0.0], [100.0, 0.0])
    """

    X: Data
    shift: FloatArray
    success: BoolArray
    distance: FloatArray
    upper_bound: FloatArray | None
    predictions: Array
    original_predictions: Array
    method: str
    notes: tuple[str, ...] = ()


def shift_prediction(
    regressor: Any,
    X: Data,
    *,
    eps: float | None = None,
    direction: str | int = "both",
    norm: str | float = DEFAULT_NORM,
    bounds: Any = None,
    mutable: Any = None,
    scale: Any = None,
    integer: Any = None,
    one_hot: Any = None,
    threat: ThreatModel | None = None,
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
    eps : float, optional
        The largest distance by which a row may change. Required unless ``threat`` has a budget.
    direction : {"both", "up", "down", 1, -1}, default="both"
        Where to move the prediction. "both" keeps the larger shift for each row.
    norm, bounds, mutable, scale, integer, one_hot, threat
        The threat model, as in `pgd`. Its target, if any, is "up" or "down".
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

    See Also
    --------
    minimal_perturbation : The attack on a classifier.

    Examples
    --------
    A seller who overstates a flat's area by 5 square metres gains 15 on its valuation.

    >>> import pandas as pd
    >>> from fastml.evasion import shift_prediction
    >>> from fastml.linear_model import LinearRegression
    >>> X = pd.DataFrame({"area": [50.0, 60.0, 80.0, 90.0], "age": [10.0, 40.0, 5.0, 30.0]})
    >>> model = LinearRegression().fit(X, 3 * X["area"] - X["age"])
    >>> result = shift_prediction(model, X[:1], eps=5, mutable=["area"], direction="up")
    >>> result.X.round(1).to_dict("records"), result.shift.round(1).tolist()
    ([{'area': 55.0, 'age': 10.0}], [15.0])
    """
    check_arguments(
        "shift_prediction",
        eps=(eps, NON_NEGATIVE | NONE),
        direction=(direction, one_of("both", "up", "down", 1, -1)),
        norm=(norm, NORM),
        method=(method, one_of("auto", *SEARCHES)),
        max_queries=(max_queries, MAX_QUERIES),
        random_state=(random_state, RANDOM_STATE),
    )
    threat = with_keywords(
        threat,
        norm=norm,
        bounds=bounds,
        mutable=mutable,
        scale=scale,
        integer=integer,
        one_hot=one_hot,
        eps=eps,
    )
    options: dict[str, Any] = {"output": output, "method": method, "max_queries": max_queries}
    return shift_within(regressor, X, threat, direction, random_state=random_state, **options)


def shift_within(
    regressor: Any,
    X: Data,
    threat: ThreatModel,
    direction: str | int,
    *,
    output: int = 0,
    method: str = "auto",
    max_queries: int,
    random_state: RandomState,
    wants_proof: bool = True,
) -> ShiftResult:
    """``shift_prediction``, which stops sooner and gives no bound unless it ``wants_proof``."""
    eps, signs = budget_of(threat), _signs(direction, threat.target)
    scene = Scene(regressor, X, threat)
    if scene.is_classifier:
        raise TypeError(
            f"{type(scene.model).__name__} is a classifier, and shift_prediction moves a number. "
            "Use minimal_perturbation or pgd."
        )
    region, rows = scene.region, np.arange(len(scene.region))
    n_outputs = scene.predictions.size // len(rows)
    check_arguments("shift_prediction", output=(output, params.integer(0, n_outputs - 1)))

    def shift_of(predictions: Array) -> FloatArray:
        change = predictions.astype(np.float64) - scene.predictions
        return np.asarray(change.reshape(len(rows), -1)[:, output])

    random, queries = make_generator(random_state), (max_queries - _VERDICT_QUERIES) // len(signs)
    values, largest, limits = region.origin.copy(), np.zeros(len(rows)), []
    for sign in signs:
        problem = ShiftProblem(scene, region, random, queries, eps, sign, output, wants_proof)
        name, found = first_that_applies(SEARCHES, method, problem)
        valid = region.enforce(found.values, eps)
        if name != "decision" and len(at := np.flatnonzero(~region.obeys(valid))):
            valid[at] = shift_within_rules(problem.take(at), SEARCHES[name], valid[at])
        gain = sign * shift_of(scene.predict(rows, valid))
        better = gain > largest
        values[better], largest[better] = valid[better], gain[better]
        if wants_proof and found.bound is not None and eps < scene.provable_distance():
            limits.append(_proven(problem, name, found.bound))
    moved, predictions = ask(scene, values)
    return ShiftResult(
        X=moved,
        shift=shift_of(predictions),
        success=largest > 0,
        distance=scene.distance(values),
        upper_bound=np.max(limits, axis=0) if len(limits) == len(signs) else None,
        predictions=predictions,
        original_predictions=scene.predictions,
        method=name,
        notes=tuple(scene.notes),
    )


def _signs(direction: str | int, target: object) -> tuple[float, ...]:
    if target is None:
        return _SIGNS[direction]
    if not (isinstance(target, str) and target in ("up", "down")):
        raise ValueError(f"A regressor has no class {target!r}. Its target is 'up' or 'down'.")
    if direction != "both" and _SIGNS[direction] != _SIGNS[target]:
        raise ValueError(f"direction={direction!r} conflicts with the threat model's {target=}.")
    return _SIGNS[target]


def _proven(problem: ShiftProblem, name: str, bound: FloatArray) -> FloatArray:
    """The bound that rests on no guess, given the one that may."""
    scene = problem.scene
    eps = problem.eps if scene.discount is None else scene.discount.widen(problem.eps)
    if scene.unguessed is None and eps == problem.eps:
        return bound
    widest = replace(problem.within(scene.unguessed or scene), eps=eps)
    found = SEARCHES[name](widest.without_rules())
    return np.full(len(bound), np.inf) if found is None or found.bound is None else found.bound
