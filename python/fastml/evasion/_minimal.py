"""The smallest change that fools a classifier, by the best method for the model."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastml._base.params import RANDOM_STATE, check_arguments, integer, one_of
from fastml._base.random import make_generator
from fastml._base.types import Data, FloatArray, RandomState
from fastml._threat import DEFAULT_NORM, NORM, ThreatModel, with_keywords
from fastml.evasion._problem import pose
from fastml.evasion._scene import Scene
from fastml.evasion._solve import SEARCHES, solve
from fastml.evasion._verdict import AttackResult

DEFAULT_QUERIES = 2000
MAX_QUERIES = integer(100)


def minimal_perturbation(
    model: Any,
    X: Data,
    *,
    norm: str | float = DEFAULT_NORM,
    bounds: Any = None,
    target: Any = None,
    mutable: Any = None,
    scale: Any = None,
    integer: Any = None,
    one_hot: Any = None,
    threat: ThreatModel | None = None,
    method: str = "auto",
    max_queries: int = DEFAULT_QUERIES,
    starts: Data = None,
    random_state: RandomState = None,
) -> AttackResult:
    """Find the smallest change to each row that changes a classifier's prediction.

    This is an evasion attack: the model stays as it is, and the attacker edits a row to get another
    answer. The edited row is called an adversarial example.

    Parameters
    ----------
    model : classifier
        Fitted: ours, scikit-learn's, a pipeline, or anything with ``predict``.
    X : array-like or frame of shape (n_samples, ...)
        The rows, as the model takes them.
    norm, bounds, target, mutable, scale, integer, one_hot, threat
        The threat model, as in `pgd`. If it has a budget, a row that needs more is a failure.
    method : {"auto", "linear", "trees", "neighbors", "szegedy", "decision"}, default="auto"
        "auto" takes the first of the others that suits the model. Rows on which it fails without
        a proof are passed to "decision", which needs only ``predict``.
    max_queries : int, default=2000
        The most predictions that "decision" asks for each row. The work of "trees" grows in
        proportion to it.
    starts : array-like or frame, optional
        More rows, such as training rows, among which "decision" looks for a first change that
        works. It always looks in X.
    random_state : int, RandomState or Generator, optional
        Seeds the searches that are random.

    Returns
    -------
    AttackResult
        With ``X``, ``success``, ``distance`` and, where one is proven, ``lower_bound``. A failure
        shows that the model is safe only where that bound is infinite, or above the budget.

    See Also
    --------
    robustness_curve : Sums up such changes as accuracy under attack.
    shift_prediction : The attack on a regressor.
    fastml.ThreatModel : States which changes are possible.

    References
    ----------
    Szegedy et al. (2014). "Intriguing properties of neural networks".

    Kantchelian, Tygar and Joseph (2016). "Evasion and hardening of tree ensemble classifiers".

    Examples
    --------
    An applicant can overstate their income, but cannot hide their debt. A claim of 6 in place of 3
    is approved, and the lower bound proves that no smaller lie is.

    >>> import pandas as pd
    >>> from fastml.evasion import minimal_perturbation
    >>> from fastml.tree import DecisionTreeClassifier
    >>> X = pd.DataFrame({"income": [2, 3, 8, 9], "debt": [1, 4, 1, 4]})
    >>> model = DecisionTreeClassifier().fit(X, ["refuse", "refuse", "approve", "approve"])
    >>> found = minimal_perturbation(model, X[1:2], mutable=["income"])
    >>> found.X.to_dict("records"), found.predictions.tolist()
    ([{'income': 6, 'debt': 4}], ['approve'])
    >>> found.distance.tolist(), found.lower_bound.tolist()
    ([3.0], [3.0])
    """
    check_arguments(
        "minimal_perturbation",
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
        target=target,
    )
    options: dict[str, Any] = {"method": method, "max_queries": max_queries, "starts": starts}
    return perturbation_within(model, X, threat, None, random_state=random_state, **options)


def perturbation_within(
    model: Any,
    X: Data,
    threat: ThreatModel,
    budgets: FloatArray | None,
    *,
    method: str = "auto",
    max_queries: int,
    starts: Data,
    random_state: RandomState,
) -> AttackResult:
    """``minimal_perturbation``, which may stop once it knows which ``budgets`` fool each row."""
    scene = Scene(model, X, threat)
    problem = pose(scene, None, threat.target, make_generator(random_state), max_queries)
    problem = problem.settling(budgets)
    if starts is not None:
        starts = scene.table.align(starts, "starts")
        more = *scene.table.read(starts, "starts"), scene.predict_input(starts)
        values, missing, labels = map(np.concatenate, zip(problem.donors, more, strict=True))
        problem = replace(problem, donors=(values, missing, labels))
    return solve(problem, method, threat.budget)
