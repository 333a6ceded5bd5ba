"""The smallest change that fools a classifier, by the best method for the model."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from fastml._base.params import RANDOM_STATE, check_arguments, integer, one_of
from fastml._base.random import make_generator
from fastml._base.types import Data, RandomState
from fastml.evasion import _decision, _linear, _neighbors, _szegedy, _trees
from fastml.evasion._options import NORM, Options
from fastml.evasion._problem import Found, Problem, pose
from fastml.evasion._rows import frame_or_array
from fastml.evasion._verdict import VERDICT_QUERIES, AttackResult, cross, judge_minimal
from fastml.evasion._view import ModelView

# The first that applies is used.
SEARCHES: dict[str, Callable[[Problem], Found | None]] = {
    "linear": _linear.search,
    "trees": _trees.search,
    "neighbors": _neighbors.search,
    "szegedy": _szegedy.search,
    "decision": _decision.search,
}
DEFAULT_QUERIES = 2000
MAX_QUERIES = integer(100)


def minimal_perturbation(
    model: Any,
    X: Data,
    *,
    norm: str | float = "inf",
    bounds: Any = None,
    target: Any = None,
    mutable: Any = None,
    scale: Any = None,
    integer: Any = None,
    one_hot: Any = None,
    method: str = "auto",
    max_queries: int = DEFAULT_QUERIES,
    starts: Data = None,
    random_state: RandomState = None,
) -> AttackResult:
    """Find the smallest change to each row that changes a classifier's prediction.

    Parameters
    ----------
    model : classifier
        Fitted: ours, scikit-learn's, a pipeline, or anything with ``predict``.
    X : array-like or frame of shape (n_samples, ...)
        The rows, as the model takes them.
    norm, bounds, target, mutable, scale, integer, one_hot
        The threat model, as in `pgd`.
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
        shows that the model is safe only where that bound is infinite.
    """
    check_arguments(
        "minimal_perturbation",
        norm=(norm, NORM),
        method=(method, one_of("auto", *SEARCHES)),
        max_queries=(max_queries, MAX_QUERIES),
        random_state=(random_state, RANDOM_STATE),
    )
    view = ModelView(model, X, Options(norm, bounds, mutable, scale, integer, one_hot))
    problem = pose(view, None, target, make_generator(random_state), max_queries)
    if starts is not None:
        starts = frame_or_array(starts)
        more = *view.rows.read(starts, "starts"), view.predict_input(starts)
        values, gaps, labels = map(np.concatenate, zip(problem.donors, more, strict=True))
        problem = replace(problem, donors=(values, gaps, labels))
    return solve(problem, method)


def first_that_applies(
    searches: dict[str, Callable[[Any], Found | None]], method: str, problem: Any
) -> tuple[str, Found]:
    """Run the named search or, for "auto", the first that suits the model."""
    for name in searches if method == "auto" else [method]:
        if (found := searches[name](problem)) is not None:
            return name, found
    raise ValueError(
        f"method={method!r} does not apply to this {type(problem.view.model).__name__}. "
        "Use method='auto'."
    )


def solve(problem: Problem, method: str = "auto") -> AttackResult:
    """Search, and judge what was found. The problem holds all rows."""
    values = problem.threat.origin.copy()
    at = np.flatnonzero(~problem.is_met(problem.view.predictions))
    if not len(at):
        return judge_minimal(problem, values, np.zeros(len(problem)), "none")
    rest = replace(problem.take(at), max_queries=problem.max_queries - VERDICT_QUERIES)
    name, found = first_that_applies(SEARCHES, method, rest)
    values[at], success = cross(rest, found.values)

    bound = None
    if found.bound is not None:
        bound = np.zeros(len(problem))
        bound[at] = found.bound
        success |= np.isinf(found.bound)
    if method == "auto" and name != "decision" and not success.all():
        rest = rest.take(np.flatnonzero(~success))
        values[rest.rows], _ = cross(rest, _decision.search(rest).values)
    return judge_minimal(problem, values, bound, name)
