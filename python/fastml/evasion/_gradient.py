"""Attacks that follow the gradient within a budget."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from fastml._base import params
from fastml._base.params import NON_NEGATIVE, NONE, POSITIVE, RANDOM_STATE, check_arguments
from fastml._base.protocols import Differentiable
from fastml._base.random import make_generator
from fastml._base.types import Data, FloatArray, RandomState
from fastml.evasion._ascent import Objective, ascend, finite, lead_of, random_start, step_shares
from fastml.evasion._minimal import DEFAULT_QUERIES, solve
from fastml.evasion._moves import Moves
from fastml.evasion._options import NORM, Options
from fastml.evasion._problem import Found, Problem, ShiftProblem, pose
from fastml.evasion._verdict import AttackResult, judge_within
from fastml.evasion._view import ModelView

# A chunk's few arrays stay in cache, and it still has rows for many threads.
_CHUNK_CELLS = 2**17
DEFAULT_STEPS = 40
_SHIFT_RESTARTS = 2


def fgsm(
    model: Any,
    X: Data,
    y: Data = None,
    *,
    eps: float,
    norm: str | float = "inf",
    bounds: Any = None,
    target: Any = None,
    mutable: Any = None,
    scale: Any = None,
    integer: Any = None,
    one_hot: Any = None,
) -> AttackResult:
    """Attack a differentiable classifier in one step: the fast gradient method.

    Each row moves to the valid point within the budget that would raise its loss most if the loss
    were linear (Goodfellow, Shlens and Szegedy 2015).

    Parameters
    ----------
    model, X, y, eps, norm, bounds, target, mutable, scale, integer, one_hot
        As in `pgd`.

    Returns
    -------
    AttackResult
        With ``X``, ``success`` and ``distance``.
    """
    check_arguments("fgsm", eps=(eps, NON_NEGATIVE), norm=(norm, NORM))
    view = ModelView(model, X, Options(norm, bounds, mutable, scale, integer, one_hot))
    problem = pose(view, y, target, make_generator(0), DEFAULT_QUERIES)
    if not view.has_gradient:
        return _without_gradient(problem, eps, "fgsm")
    parts = []
    for part in problem.chunks(_CHUNK_CELLS):
        slopes = _objective(part)(part.threat.origin)[1]()
        parts.append(Moves(part.threat, slopes).furthest(np.full(len(part), float(eps)))[0])
    return judge_within(problem, np.concatenate(parts), eps, "fgsm")


def pgd(
    model: Any,
    X: Data,
    y: Data = None,
    *,
    eps: float,
    norm: str | float = "inf",
    bounds: Any = None,
    target: Any = None,
    mutable: Any = None,
    scale: Any = None,
    integer: Any = None,
    one_hot: Any = None,
    steps: int = DEFAULT_STEPS,
    step_size: float | None = None,
    restarts: int = 1,
    random_state: RandomState = None,
) -> AttackResult:
    """Attack a differentiable classifier by projected gradient descent (Madry et al. 2018).

    Parameters
    ----------
    model : classifier
        A fitted linear model, LDA, Gaussian naive Bayes, SVM or network, ours or scikit-learn's,
        alone or in a pipeline; or a `TorchModel`.
    X : array-like or frame of shape (n_samples, ...)
        The rows, as the model takes them.
    y : array-like of shape (n_samples,), optional
        The labels to move away from. By default the model's own predictions.
    eps : float
        The largest distance by which a row may change.
    norm : {"inf", 2, 1}, default="inf"
        How the costs of a row's columns add up to its distance.
    bounds : (low, high), dict or "data", optional
        The range of each number. Each end is None, a number or one per column. A dict maps
        columns to such pairs, and "data" takes the range of X.
    target : label or array-like of shape (n_samples,), optional
        The class that the attacker wants. By default any but ``y``.
    mutable : list of columns or mask, optional
        The columns that the attacker controls, by name or position. By default all. Gaps, dates
        and categories that the model does not know never change.
    scale : array-like, dict, "std" or "range", optional
        Each column's unit: moving a number by t costs ``|t| / scale``, and changing a category
        costs ``1 / scale``. By default 1. "std" and "range" measure the numbers in X.
    integer : list of columns, mask or bool, optional
        The columns that hold whole numbers. By default the integer columns of a frame.
    one_hot : list of lists of columns, optional
        Groups of 0/1 columns that each stand for one category, whose scale is that of the first.
        By default those of a frame that look as ``get_dummies`` makes them.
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
    """
    check_arguments(
        "pgd",
        eps=(eps, NON_NEGATIVE),
        norm=(norm, NORM),
        steps=(steps, params.integer(1)),
        step_size=(step_size, POSITIVE | NONE),
        restarts=(restarts, params.integer(0)),
        random_state=(random_state, RANDOM_STATE),
    )
    view = ModelView(model, X, Options(norm, bounds, mutable, scale, integer, one_hot))
    problem = pose(view, y, target, make_generator(random_state), DEFAULT_QUERIES)
    if not view.has_gradient:
        return _without_gradient(problem, eps, "pgd")
    shares = np.full(steps, step_size / eps) if step_size and eps else step_shares(steps)
    return judge_within(problem, descend(problem, eps, shares, restarts), eps, "pgd")


def _objective(problem: Problem) -> Objective:
    scores_of = functools.partial(problem.view.scores, problem.rows)
    return lead_of(scores_of, problem.goal, problem.targeted)


def descend(problem: Problem, eps: float, shares: FloatArray, restarts: int) -> FloatArray:
    """The most fooling values that projected gradient descent finds for each row."""
    values, leads = problem.threat.origin.copy(), np.full(len(problem), -np.inf)
    for run in range(1 + restarts):
        at = np.flatnonzero(leads <= 0)
        for part in problem.take(at).chunks(_CHUNK_CELLS):
            here, at = np.split(at, [len(part)])
            threat, radius = part.threat, np.full(len(part), float(eps))
            start = random_start(threat, radius, problem.random) if run else threat.origin
            found, lead = ascend(_objective(part), threat, radius, start, shares)
            better = lead > leads[here]
            values[here[better]], leads[here[better]] = found[better], lead[better]
    return values


def _without_gradient(problem: Problem, eps: float, attack: str) -> AttackResult:
    """Refuse a model that has no gradient; search by ``predict`` if only its pipeline hides it."""
    view = problem.view
    if view.inner is not None or not isinstance(view.last, Differentiable):
        raise TypeError(
            f"{attack} needs a gradient, and this {type(view.last).__name__} has none. Use "
            "minimal_perturbation or robustness_curve, which attack any classifier."
        )
    warnings.warn(
        f"{attack} cannot follow the gradient through the steps of this pipeline or subclass, so "
        "it searches with predict alone, which is slower and weaker.",
        stacklevel=3,
    )
    found = solve(problem)
    values, _ = view.rows.read(found.X, "X")
    values = np.where((found.distance <= eps)[:, None], values, problem.threat.origin)
    return judge_within(problem, values, eps, found.method)


def shift(problem: ShiftProblem) -> Found | None:
    """The largest shift found for a differentiable regressor."""
    if not problem.view.has_gradient:
        return None
    return Found(np.concatenate([_shift(part) for part in problem.chunks(_CHUNK_CELLS)]))


def _shift(problem: ShiftProblem) -> FloatArray:
    def objective(values: FloatArray) -> tuple[FloatArray, Callable[[], FloatArray]]:
        outputs, pullback = problem.view.scores(problem.rows, values)
        weights = np.zeros(outputs.shape)
        weights[:, problem.output] = problem.sign
        return problem.sign * outputs[:, problem.output], lambda: finite(pullback(weights))

    threat, radius = problem.threat, np.full(len(problem), problem.eps)
    shares = step_shares(DEFAULT_STEPS)
    best, top = ascend(objective, threat, radius, threat.origin, shares)
    for _ in range(_SHIFT_RESTARTS):
        start = random_start(threat, radius, problem.random)
        values, heights = ascend(objective, threat, radius, start, shares)
        best, top = np.where((heights > top)[:, None], values, best), np.maximum(heights, top)
    return best
