"""Attacks that follow the gradient within a budget."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from fastml._base import params
from fastml._base.params import NON_NEGATIVE, NONE, POSITIVE, RANDOM_STATE, check_arguments
from fastml._base.protocols import Differentiable
from fastml._base.random import make_generator
from fastml._base.types import Data, FloatArray, IntArray, RandomState
from fastml._threat import DEFAULT_NORM, NORM, ThreatModel, mend, with_keywords
from fastml.evasion._minimal import DEFAULT_QUERIES
from fastml.evasion._problem import Found, Problem, ShiftProblem, budget_of, pose
from fastml.evasion._scene import Scene
from fastml.evasion._searches._ascent import (
    Objective,
    ascend,
    finite,
    lead_of,
    random_start,
    step_shares,
)
from fastml.evasion._searches._moves import Moves
from fastml.evasion._solve import search
from fastml.evasion._verdict import AttackResult, judge_within

# A chunk's few arrays stay in cache, and it still has rows for many threads.
_CHUNK_CELLS = 2**17
DEFAULT_STEPS = 40
_SHIFT_RESTARTS = 2


def fgsm(
    model: Any,
    X: Data,
    y: Data = None,
    *,
    eps: float | None = None,
    norm: str | float = DEFAULT_NORM,
    bounds: Any = None,
    target: Any = None,
    mutable: Any = None,
    scale: Any = None,
    integer: Any = None,
    one_hot: Any = None,
    threat: ThreatModel | None = None,
) -> AttackResult:
    """Attack a differentiable classifier in one step: the fast gradient method.

    Each row moves to the valid point within the budget that would raise its loss most if the loss
    were linear (Goodfellow, Shlens and Szegedy 2015).

    Parameters
    ----------
    model, X, y, eps, norm, bounds, target, mutable, scale, integer, one_hot, threat
        As in `pgd`.

    Returns
    -------
    AttackResult
        With ``X``, ``success`` and ``distance``.

    See Also
    --------
    pgd : Takes many steps, and so is stronger against a model that is not linear.

    References
    ----------
    Goodfellow, Shlens and Szegedy (2015). "Explaining and harnessing adversarial examples".

    Examples
    --------
    Moving each column by 2 is enough for the second row, which lies nearer the boundary.

    >>> import numpy as np
    >>> from fastml.evasion import fgsm
    >>> from fastml.linear_model import LogisticRegression
    >>> X = np.array([[2.0, 6.0], [3.0, 5.0], [6.0, 2.0], [7.0, 1.0]])  # income and debt
    >>> model = LogisticRegression().fit(X, ["refuse", "refuse", "approve", "approve"])
    >>> result = fgsm(model, X[:2], eps=2)
    >>> result.X.tolist(), result.predictions.tolist()
    ([[4.0, 4.0], [5.0, 3.0]], ['refuse', 'approve'])
    """
    check_arguments("fgsm", eps=(eps, NON_NEGATIVE | NONE), norm=(norm, NORM))
    threat = with_keywords(
        threat,
        norm=norm,
        bounds=bounds,
        mutable=mutable,
        scale=scale,
        integer=integer,
        one_hot=one_hot,
        target=target,
        eps=eps,
    )
    eps = budget_of(threat)
    scene = Scene(model, X, threat)
    problem = pose(scene, y, threat.target, make_generator(0), DEFAULT_QUERIES)
    if not scene.has_gradient:
        return _without_gradient(problem, eps, "fgsm")
    parts = []
    for part in problem.chunks(_CHUNK_CELLS):
        slopes = _objective(part)(part.region.origin)[1]()
        parts.append(Moves(part.region, slopes).furthest(np.full(len(part), float(eps)))[0])
    return judge_within(problem, _within_rules(problem, np.concatenate(parts), eps), eps, "fgsm")


def pgd(
    model: Any,
    X: Data,
    y: Data = None,
    *,
    eps: float | None = None,
    norm: str | float = DEFAULT_NORM,
    bounds: Any = None,
    target: Any = None,
    mutable: Any = None,
    scale: Any = None,
    integer: Any = None,
    one_hot: Any = None,
    threat: ThreatModel | None = None,
    steps: int = DEFAULT_STEPS,
    step_size: float | None = None,
    restarts: int = 1,
    random_state: RandomState = None,
) -> AttackResult:
    """Attack a differentiable classifier by projected gradient descent (Madry et al. 2018).

    Each row takes small steps that make the model more wrong, and is pulled back whenever it has
    changed by more than the budget ``eps``. A row that resists is not proven safe.

    Parameters
    ----------
    model : classifier
        A fitted linear model, LDA, Gaussian naive Bayes, SVM or network, ours or scikit-learn's,
        alone or in a pipeline; or a `TorchModel`.
    X : array-like or frame of shape (n_samples, ...)
        The rows, as the model takes them.
    y : array-like of shape (n_samples,), optional
        The labels to move away from. By default the model's own predictions.
    eps : float, optional
        The largest distance by which a row may change. Required unless ``threat`` has a budget.
    norm : {"inf", 2, 1}, default="inf"
        How the costs of a row's columns add up to its distance.
    bounds : (low, high), dict or "data", optional
        The range of each number. Each end is None, a number or one per column. A dict maps
        columns to such pairs, and "data" takes the range of X.
    target : label or array-like of shape (n_samples,), optional
        The class that the attacker wants. By default any but ``y``.
    mutable : list of columns or mask, optional
        The columns that the attacker controls, by name or position. By default all. Missing cells,
        dates and categories that the model does not know never change.
    scale : array-like, dict, "std" or "range", optional
        Each column's unit: moving a number by t costs ``|t| / scale``, and changing a category
        costs ``1 / scale``. By default 1. "std" and "range" measure the numbers in X.
    integer : list of columns, mask or bool, optional
        The columns that hold whole numbers. By default the integer columns of a frame.
    one_hot : list of lists of columns, optional
        Groups of 0/1 columns that each stand for one category, whose scale is that of the first.
        By default those of a frame that look as ``get_dummies`` makes them; no bound
        rests on that guess.
    threat : ThreatModel, optional
        What the attacker can do. The keywords above are shorthand for its fields; stating one
        differently in both places is an error.
    steps : int, default=40
        The number of gradient steps in each run.
    step_size : float, optional
        The length of each step. By default the steps start long and shrink.
    restarts : int, default=1
        The number of further runs, from random points, for rows that the first did not fool.
    random_state : int, RandomState or Generator, optional
        Seeds the restarts.

    Returns
    -------
    AttackResult
        With ``X``, ``success`` and ``distance``. A row that is wrong already counts as a success.

    See Also
    --------
    fgsm : The same in one step.
    minimal_perturbation : Finds the smallest change, for any classifier, with a proof for some.
    AdversarialTraining : Trains a model against this attack.

    References
    ----------
    Madry et al. (2018). "Towards deep learning models resistant to adversarial attacks".

    Examples
    --------
    Changing each pixel by at most 3 of its 16 grey levels fools this model on most digits.

    >>> from sklearn.datasets import load_digits
    >>> from fastml.evasion import pgd
    >>> from fastml.svm import SVC
    >>> X, y = load_digits(return_X_y=True)
    >>> model = SVC().fit(X[:500], y[:500])
    >>> X, y = X[500:520], y[500:520]
    >>> result = pgd(model, X, y, eps=3, bounds=(0, 16), random_state=0)
    >>> round(model.score(X, y), 1), round(model.score(result.X, y), 1)
    (0.9, 0.1)
    """
    check_arguments(
        "pgd",
        eps=(eps, NON_NEGATIVE | NONE),
        norm=(norm, NORM),
        steps=(steps, params.integer(1)),
        step_size=(step_size, POSITIVE | NONE),
        restarts=(restarts, params.integer(0)),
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
        target=target,
        eps=eps,
    )
    eps = budget_of(threat)
    scene = Scene(model, X, threat)
    problem = pose(scene, y, threat.target, make_generator(random_state), DEFAULT_QUERIES)
    if not scene.has_gradient:
        return _without_gradient(problem, eps, "pgd")
    shares = np.full(steps, step_size / eps) if step_size and eps else step_shares(steps)
    return judge_within(problem, descend(problem, eps, shares, restarts), eps, "pgd")


def _objective(problem: Problem) -> Objective:
    scores_of = functools.partial(problem.scene.scores, problem.rows)
    return lead_of(scores_of, problem.goal, problem.targeted)


def descend(problem: Problem, eps: float, shares: FloatArray, restarts: int) -> FloatArray:
    """The most fooling values that projected gradient descent finds for each row."""
    values, leads = problem.region.origin.copy(), np.full(len(problem), -np.inf)
    for run in range(1 + restarts):
        at = np.flatnonzero(leads <= 0)
        for part in problem.take(at).chunks(_CHUNK_CELLS):
            here, at = np.split(at, [len(part)])
            region, radius = part.region, np.full(len(part), float(eps))
            start = random_start(region, radius, problem.random) if run else region.origin
            found, lead = ascend(_objective(part), region, radius, start, shares)
            better = lead > leads[here]
            values[here[better]], leads[here[better]] = found[better], lead[better]
    return _within_rules(problem, values, eps)


def _within_rules(problem: Problem, values: FloatArray, eps: float) -> FloatArray:
    """Repair the rows that break a rule. Where that undoes a success, search for another."""
    if problem.region.rules is None:
        return values
    values = problem.region.enforce(values, eps)
    if not len(at := np.flatnonzero(~problem.region.obeys(values))):
        return values
    part, every = problem.take(at), np.arange(len(at))
    had_won = part.without_rules().fools(every, values[at])

    def cost(rows: IntArray, versions: FloatArray) -> FloatArray:
        versioned = part.take(rows)
        is_affordable = versioned.region.distance(versions) <= eps
        return np.where(is_affordable, -_objective(versioned)(versions)[0], np.inf)

    values[at] = mend(part.region, values[at], cost)
    if len(lost := at[had_won & ~part.fools(every, values[at])]):
        values[lost] = _smallest_within(problem.take(lost), values[lost], eps)[1]
    return values


def _smallest_within(problem: Problem, others: FloatArray, eps: float) -> tuple[str, FloatArray]:
    """The search that ran, and the nearest fooling rows; ``others`` where those are too far."""
    values = others.copy()
    is_wrong = problem.is_met(problem.scene.predictions[problem.rows])
    values[is_wrong] = problem.region.origin[is_wrong]
    if not len(at := np.flatnonzero(~is_wrong)):
        return "none", values
    # Queries are not wasted on rows that are out of reach in a single column.
    region = problem.region.take(at)
    lower, upper = (
        np.where(region.n_levels, end, region.snap(region.origin + sign * eps * region.scale))
        for sign, end in ((-1, region.lower), (1, region.upper))
    )
    rest = replace(problem, region=replace(region, lower=lower, upper=upper))
    name, found, success, _ = search(rest, "auto")
    distance = region.distance(found)
    # A row on the boundary falls back if the model rounds by batch, so it spends all its budget.
    stretch = eps / np.where(distance > 0, distance, np.inf)[:, None]
    deeper: FloatArray = region.origin + stretch * (found - region.origin)
    deeper = region.enforce(np.where(region.n_levels, found, deeper), eps)
    is_deeper = success & rest.fools(np.arange(len(at)), deeper)
    success &= distance <= eps
    values[at[success]], values[at[is_deeper]] = found[success], deeper[is_deeper]
    return name, values


def _without_gradient(problem: Problem, eps: float, attack: str) -> AttackResult:
    """Refuse a kind of model that has no gradient; search by ``predict`` if it is only hidden."""
    if not isinstance(predictor := problem.scene.predictor, Differentiable):
        raise TypeError(
            f"{attack} needs a gradient, and this {type(predictor).__name__} has none. Use "
            "minimal_perturbation or robustness_curve, which attack any classifier."
        )
    method, values = _smallest_within(problem, problem.region.origin, eps)
    return judge_within(problem, values, eps, method)


def shift(problem: ShiftProblem) -> Found | None:
    """The largest shift found for a differentiable regressor."""
    if not problem.scene.has_gradient:
        return None
    return Found(np.concatenate([_shift(part) for part in problem.chunks(_CHUNK_CELLS)]))


def _shift(problem: ShiftProblem) -> FloatArray:
    def objective(values: FloatArray) -> tuple[FloatArray, Callable[[], FloatArray]]:
        outputs, pullback = problem.scene.scores(problem.rows, values)
        weights = np.zeros(outputs.shape)
        weights[:, problem.output] = problem.sign
        return problem.sign * outputs[:, problem.output], lambda: finite(pullback(weights))

    region, radius = problem.region, np.full(len(problem), problem.eps)
    shares = step_shares(DEFAULT_STEPS)
    best, top = ascend(objective, region, radius, region.origin, shares)
    for _ in range(_SHIFT_RESTARTS):
        start = random_start(region, radius, problem.random)
        values, heights = ascend(objective, region, radius, start, shares)
        best, top = np.where((heights > top)[:, None], values, best), np.maximum(heights, top)
    return best
