"""The input that a model finds most typical of a class (Fredrikson, Jha and Ristenpart 2015)."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.optimize
import scipy.special

from fastml._base.bounds import read_bounds
from fastml._base.params import NON_NEGATIVE, RANDOM_STATE, check_arguments, integer
from fastml._base.random import make_generator
from fastml._base.rows import count_rows
from fastml._base.types import Data, FloatArray, IntArray, RandomState
from fastml._threat import Region, ThreatModel, mend, with_keywords
from fastml.evasion import Scene

_ONLY_ROW = np.zeros(1, np.intp)
# As a share of the budget.
_LEAST_STEP = 1e-6


def model_inversion(
    model: Any,
    label: Any = None,
    *,
    threat: ThreatModel | None = None,
    bounds: Any = None,
    start: Data = None,
    alpha: float = 0.01,
    n_starts: int = 4,
    max_iter: int = 200,
    random_state: RandomState = None,
) -> Any:
    """Find the input that a differentiable classifier holds most surely to be of a class.

    Where a class is one person, as in face recognition, it can resemble their training rows.

    Parameters
    ----------
    model : classifier or pipeline
        Fitted, with gradients as for ``evasion.pgd``.
    label : label
        The class; by default the threat model's ``target``.
    threat : ThreatModel, optional
        The inputs that the attacker can try, as changes to ``start``. It may hold the bounds.
    bounds : (low, high)
        Required: finite numbers, or arrays shaped like a row. With a frame as ``start``, it may be
        a dict with a pair for each numeric column.
    start : array of the shape (1, ...) or frame of one row, optional
        Where to begin; by default the middle of the bounds. A model that needs a frame needs it.
        Its categories, booleans, dates and missing cells stay as they are.
    alpha : float, default=0.01
        The pull towards ``start``. The class's log probability is maximised, less ``alpha`` times
        the mean squared move, in which a column's range counts as 1.
    n_starts : int, default=4
        The number of searches. All but the first begin at random points.
    max_iter : int, default=200
        The most steps of each search.
    random_state : int, RandomState or Generator, optional
        Seeds the starting points.

    Returns
    -------
    ndarray or frame
        One row, within the bounds: of the shape of a row or, with ``start``, of its kind and shape.

    See Also
    --------
    membership_inference : Measures what a model gives away about single rows.

    References
    ----------
    Fredrikson, Jha and Ristenpart (2015). "Model inversion attacks that exploit confidence
    information and basic countermeasures".

    Examples
    --------
    From the model alone comes a picture of the digit 0.

    >>> import numpy as np
    >>> from sklearn.datasets import load_digits
    >>> from fastml.naive_bayes import GaussianNB
    >>> from fastml.privacy import model_inversion
    >>> X, y = load_digits(return_X_y=True)
    >>> model = GaussianNB(var_smoothing=1).fit(X, y)
    >>> image = model_inversion(model, 0, bounds=(0, 16), random_state=0).reshape(8, 8)
    >>> for row in np.where(image > 9, "#", "-"):
    ...     print(*row)
    - - - # - - - -
    - - # # # # - -
    - - # - - # - -
    - # # - - - # -
    - # # - - - # -
    - # # - - # # -
    - - # # # # - -
    - - - # - - - -
    """
    check_arguments(
        "model_inversion",
        alpha=(alpha, NON_NEGATIVE),
        n_starts=(n_starts, integer(1)),
        max_iter=(max_iter, integer(1)),
        random_state=(random_state, RANDOM_STATE),
    )
    threat = with_keywords(threat, bounds=bounds, target=label)
    if threat.bounds is None or isinstance(threat.bounds, str):
        raise ValueError("model_inversion needs bounds=(low, high), the range of a valid input.")
    if start is not None and count_rows(start) != 1:
        raise ValueError(f"start must hold one row. Got {count_rows(start)}.")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        scene = _scene(model, _middle(model, threat.bounds) if start is None else start, threat)
        wanted = _class_index(scene, threat.target)
        found = scene.table.write(_search(scene, wanted, alpha, n_starts, max_iter, random_state))
    return found[0] if start is None else found


def _middle(model: Any, bounds: Any) -> FloatArray:
    shapes = [np.shape(end) for end in bounds] if isinstance(bounds, tuple | list) else []
    network = getattr(model, "estimator_", model)
    known = getattr(network, "input_shape_", None) or (getattr(model, "n_features_in_", None),)
    shape = np.broadcast_shapes(*shapes) if None in known else known
    if not shape:
        raise ValueError(
            "The model does not tell the shape of its input. Give start, or bounds of that shape."
        )
    low, high = read_bounds(bounds, shape)
    _require_finite(low, high)
    return (low / 2 + high / 2).reshape(1, *shape)


def _require_finite(low: FloatArray, high: FloatArray) -> None:
    if not np.isfinite([low, high]).all():
        raise ValueError("bounds must be finite at both ends, for every numeric column.")


def _scene(model: Any, start: Data, threat: ThreatModel) -> Scene:
    try:
        scene = Scene(model, start, threat)
    except (TypeError, ValueError) as error:
        error.add_note("If the model needs a frame, give one row of such a frame as start.")
        raise
    if not (scene.is_classifier and scene.has_gradient):
        raise TypeError(
            f"model_inversion needs a classifier with gradients, such as a linear model, an SVM or "
            f"a network. {scene.no_gradient_because or 'This model is no classifier.'}"
        )
    return scene


def _class_index(scene: Scene, label: Any) -> int:
    classes = [] if scene.classes is None else scene.classes.tolist()
    if np.ndim(label) or label not in classes:
        raise ValueError(f"label {label!r} is not among the model's classes, {classes}.")
    return classes.index(label)


def _search(
    scene: Scene,
    wanted: int,
    alpha: float,
    n_starts: int,
    max_iter: int,
    random_state: RandomState,
) -> FloatArray:
    """L-BFGS-B over the free columns, each scaled to run from 0 to 1.

    It searches the bounds. A budget under L1 or L2 is met afterwards, and then any rules.
    """
    is_number = (scene.region.n_levels == 0) & ~scene.table.boolean
    region = scene.region.pinned(scene.region.origin, ~is_number)
    free = np.flatnonzero(is_number & (region.lower[0] < region.upper[0]))
    low, high = region.lower[0, free], region.upper[0, free]
    _require_finite(low, high)
    if not len(free):
        return region.origin
    origin = (region.origin[0, free] - low) / (high - low)
    budget = np.inf if scene.threat.budget is None else scene.threat.budget
    reach = budget * region.scale[free] / (high - low)

    def values_at(point: FloatArray) -> FloatArray:
        values = region.origin.copy()
        values[0, free] = np.clip(low + point * (high - low), low, high)
        return values

    def objective(point: FloatArray) -> tuple[float, FloatArray]:
        scores, pullback = scene.scores(_ONLY_ROW, values_at(point))
        logs = scipy.special.log_softmax(scores.astype(np.float64), axis=1)
        errors = np.exp(logs) - (np.arange(logs.shape[1]) == wanted)
        slope, move = np.nan_to_num(pullback(errors)[0, free]) * (high - low), point - origin
        loss = alpha * np.mean(move**2) - logs[0, wanted]
        return float(np.nan_to_num(loss, nan=np.inf)), slope + 2 * alpha * move / len(move)

    def gradient_at(values: FloatArray) -> tuple[float, FloatArray]:
        loss, slope = objective((values[0, free] - low) / (high - low))
        gradient = np.zeros_like(values)
        gradient[0, free] = slope / (high - low)
        return loss, gradient

    def losses(_: IntArray, versions: FloatArray) -> FloatArray:
        is_affordable = region.distance(versions) <= budget
        return np.where(is_affordable, [gradient_at(each[None])[0] for each in versions], np.inf)

    starts = [origin, *make_generator(random_state).random((n_starts - 1, len(free)))]
    options = {"maxiter": max_iter, "gtol": 1e-9, "ftol": 1e-12}
    box = scipy.optimize.Bounds(np.maximum(origin - reach, 0), np.minimum(origin + reach, 1))
    searches = [
        scipy.optimize.minimize(objective, each, jac=True, bounds=box, options=options)
        for each in starts
    ]
    best = values_at(min(searches, key=lambda search: search.fun).x)
    if budget < np.inf and region.norm < np.inf:
        best = _descend_within_budget(region, budget, best, gradient_at, max_iter)
    best = mend(region, region.enforce(best, budget), losses)
    return best if region.distance(best)[0] <= budget else region.origin


def _descend_within_budget(
    region: Region,
    budget: float,
    values: FloatArray,
    gradient_at: Callable[[FloatArray], tuple[float, FloatArray]],
    max_iter: int,
) -> FloatArray:
    """Projected gradient descent, whose step is halved whenever it does not help."""
    radius, step = np.array([budget]), budget
    values = region.project(values, radius)
    loss, gradient = gradient_at(values)
    for _ in range(max_iter):
        slope = gradient * region.scale
        if step <= _LEAST_STEP * budget or not slope.any():
            break
        trial = region.project(values - step * region.scale * slope / np.abs(slope).max(), radius)
        new_loss, new_gradient = gradient_at(trial)
        if new_loss < loss:
            values, loss, gradient = trial, new_loss, new_gradient
        else:
            step /= 2
    return values
