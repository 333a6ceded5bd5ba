"""Accuracy against the attacker's budget."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastml._base.params import RANDOM_STATE, check_arguments
from fastml._base.random import make_generator
from fastml._base.targets import check_labels
from fastml._base.types import Data, FloatArray, RandomState
from fastml._threat import DEFAULT_NORM, NORM, ThreatModel, with_keywords
from fastml.evasion._gradient import DEFAULT_STEPS, descend
from fastml.evasion._minimal import DEFAULT_QUERIES, MAX_QUERIES
from fastml.evasion._problem import Problem, pose
from fastml.evasion._scene import Scene
from fastml.evasion._searches._ascent import step_shares
from fastml.evasion._solve import solve

_DEFAULT_BUDGETS = 21
# The default budgets end where this share of the rows that can be fooled is.
_LAST_QUANTILE = 0.95


@dataclass(frozen=True, eq=False)
class RobustnessCurve:
    """A classifier's accuracy under attack.

    Attributes
    ----------
    budgets : ndarray of shape (n_budgets,)
        The largest distance by which a row may change.
    accuracy : ndarray of shape (n_budgets,)
        The share of rows that are right, and that the attack did not fool within the budget. A
        stronger attack could lower it.
    certified_accuracy : ndarray of shape (n_budgets,) or None
        The share that no attack can fool. None if the method proves nothing.
    clean_accuracy : float
        The accuracy without an attack.
    distance : ndarray of shape (n_samples,)
        The smallest change that was seen to make each row wrong: 0 if it is, infinite if none.
        With stated budgets, the search may stop at any change within the least that suffices.
    norm : float
        1, 2 or infinity.
    method : str
        The search that was used.
    notes : tuple of str
        Why a weaker search took over or nothing is certified, and what else qualifies the curve.

    See Also
    --------
    robustness_curve : Returns it.
    fastml.plot.robustness_curve : Draws it.

    Examples
    --------
    The tree splits at 5. Two rows are within 2 of that, and all four are within 6.

    >>> from fastml.evasion import robustness_curve
    >>> from fastml.tree import DecisionTreeClassifier
    >>> X, y = [[0.0], [4.0], [6.0], [10.0]], ["low", "low", "high", "high"]
    >>> curve = robustness_curve(DecisionTreeClassifier().fit(X, y), X, y, budgets=[0.5, 2, 6])
    >>> curve.accuracy.tolist(), curve.certified_accuracy.tolist()
    ([1.0, 0.5, 0.0], [1.0, 0.5, 0.0])
    """

    budgets: FloatArray
    accuracy: FloatArray
    certified_accuracy: FloatArray | None
    clean_accuracy: float
    distance: FloatArray
    norm: float
    method: str
    notes: tuple[str, ...] = ()


def robustness_curve(
    model: Any,
    X: Data,
    y: Data,
    *,
    budgets: Data = None,
    norm: str | float = DEFAULT_NORM,
    bounds: Any = None,
    mutable: Any = None,
    scale: Any = None,
    integer: Any = None,
    one_hot: Any = None,
    threat: ThreatModel | None = None,
    max_queries: int = DEFAULT_QUERIES,
    random_state: RandomState = None,
) -> RobustnessCurve:
    """Measure a classifier's accuracy under attack, for each of several budgets.

    One run of `minimal_perturbation` gives the whole curve. If budgets are given and the model is
    differentiable but not linear, `pgd` attacks the rows that are still right at each instead.
    The search over trees leaves a row once it is fooled or proven safe at each given budget.

    Parameters
    ----------
    model : classifier
        Fitted: ours, scikit-learn's, a pipeline, or anything with ``predict``.
    X : array-like or frame of shape (n_samples, ...)
        The rows, as the model takes them.
    y : array-like of shape (n_samples,)
        Their true labels.
    budgets : array-like of shape (n_budgets,), optional
        By default 21, from 0 to the threat model's budget or, without one, to where nearly all
        rows that can be fooled are.
    norm, bounds, mutable, scale, integer, one_hot, threat
        The threat model, as in `pgd`. With a target, a row is fooled only if it gets that class.
    max_queries : int, default=2000
        The most predictions for each row, if the model offers only ``predict``.
    random_state : int, RandomState or Generator, optional
        Seeds the searches that are random.

    Returns
    -------
    RobustnessCurve
        With ``budgets``, ``accuracy`` and, where it is proven, ``certified_accuracy``.

    See Also
    --------
    minimal_perturbation : Gives the changed rows themselves.
    fastml.plot.robustness_curve : Draws the result.

    Examples
    --------
    Accuracy falls as the attacker may move each column further. For a linear model the certified
    accuracy is the same, which proves that no attack does better.

    >>> from sklearn.datasets import make_blobs
    >>> from fastml.evasion import robustness_curve
    >>> from fastml.linear_model import LogisticRegression
    >>> X, y = make_blobs(200, centers=[[-2, 0], [2, 0]], random_state=0)
    >>> model = LogisticRegression().fit(X, y)
    >>> curve = robustness_curve(model, X, y, budgets=[0, 1, 2])
    >>> curve.accuracy.round(1).tolist()
    [1.0, 0.8, 0.4]
    >>> curve.certified_accuracy.round(1).tolist()
    [1.0, 0.8, 0.4]
    """
    check_arguments(
        "robustness_curve",
        norm=(norm, NORM),
        max_queries=(max_queries, MAX_QUERIES),
        random_state=(random_state, RANDOM_STATE),
    )
    if y is None:
        raise ValueError("robustness_curve needs the true labels y.")
    if budgets is not None:
        budgets = np.array(budgets, dtype=np.float64)
        if budgets.ndim != 1 or not (
            len(budgets) and (np.isfinite(budgets) & (budgets >= 0)).all()
        ):
            raise ValueError(f"budgets must be a list of finite numbers, none negative: {budgets}.")
    threat = with_keywords(
        threat,
        norm=norm,
        bounds=bounds,
        mutable=mutable,
        scale=scale,
        integer=integer,
        one_hot=one_hot,
    )
    scene = Scene(model, X, threat)
    labels = check_labels(y, len(scene.predictions))
    # A class that training never saw is a row that the model gets wrong. None in common is a slip.
    is_related = scene.classes is None or not set(scene.classes.tolist()).isdisjoint(
        labels.tolist()
    )
    problem = pose(
        scene, None if is_related else y, None, make_generator(random_state), max_queries
    )
    problem = replace(problem, all_labels=labels)
    is_right = ~problem.is_met(scene.predictions)
    if threat.target is not None:
        problem = pose(scene, None, threat.target, problem.random, max_queries)
    problem = problem.settling(budgets)
    if budgets is None and threat.budget is not None:
        budgets = np.linspace(0, threat.budget, _DEFAULT_BUDGETS)

    bound = None
    if budgets is not None and scene.has_gradient and scene.linear_scores is None:
        distance, method = _distances_by_pgd(problem, budgets), "pgd"
    else:
        found = solve(problem)
        distance, bound, method = found.distance, found.lower_bound, found.method
    # A right row that has the attacker's class already is no use to them.
    is_settled, settled = (
        ~is_right | problem.is_met(scene.predictions),
        np.where(is_right, np.inf, 0),
    )
    distance = np.where(is_settled, settled, distance)
    bound = None if bound is None else np.where(is_settled, settled, bound)
    if budgets is None:
        moved = distance[is_right & np.isfinite(distance)]
        last = np.quantile(moved, _LAST_QUANTILE, method="higher") if len(moved) else 1.0
        budgets = np.linspace(0, last, _DEFAULT_BUDGETS)

    accuracy = (distance > budgets[:, None]).mean(axis=1)
    certified = None
    if bound is not None:
        certified = (is_right & ((bound > budgets[:, None]) | (budgets[:, None] == 0))).mean(axis=1)
    clean, notes = float(is_right.mean()), tuple(scene.notes)
    return RobustnessCurve(
        budgets, accuracy, certified, clean, distance, scene.region.norm, method, notes
    )


def _distances_by_pgd(problem: Problem, budgets: FloatArray) -> FloatArray:
    distance = np.where(problem.is_met(problem.scene.predictions), 0, np.inf)
    for eps in np.unique(budgets[budgets > 0]):
        if not len(at := np.flatnonzero(np.isinf(distance))):
            break
        part = problem.take(at)
        values = descend(part, eps, step_shares(DEFAULT_STEPS), restarts=1)
        values = part.region.enforce(values, eps)
        distance[at] = np.where(problem.fools(at, values), part.region.distance(values), np.inf)
    return distance
