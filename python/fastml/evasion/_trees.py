"""Attacks on any sum of trees, through the compiled search over leaf boxes."""

from dataclasses import dataclass, replace

import numpy as np

from fastml._base.tree_arrays import TreeArrays, TreeModel
from fastml._base.types import FloatArray, IntArray
from fastml._core import evasion as kernels
from fastml.evasion._cuts import Cuts, find_cuts
from fastml.evasion._problem import Found, Problem, ShiftProblem, Task

# The value of max_queries at which the search spends its standard work on each row.
_STANDARD_QUERIES = 2000
# Votes that are multiples of 1 / this add up without rounding.
_EXACT_PARTS = 1024
_EPSILON = float(np.finfo(np.float64).eps)


@dataclass(frozen=True, eq=False)
class _Forest:
    trees: TreeArrays
    cuts: Cuts

    @property
    def n_trees(self) -> int:
        return len(self.trees.tree_starts) - 1

    def search(
        self,
        task: Task,
        scores: FloatArray,
        slack: FloatArray,
        labels: IntArray,
        *,
        targeted: bool = False,
        budget: float | None = None,
    ) -> tuple[FloatArray, FloatArray]:
        """Each row's best values and its bound; see ``cpp/evasion/search.hpp``."""
        view, threat = task.view, task.threat
        gaps = view.rows.gaps[task.rows]
        # The search squares distances, so it gets them in a unit near the rows' own size.
        sizes = (np.abs(threat.origin) / threat.scale)[threat.origin != 0]
        unit = float(np.ldexp(0.5, np.frexp(np.median(sizes))[1])) if len(sizes) else 1.0
        cells = replace(
            threat,
            scale=threat.scale * unit,
            origin=np.ascontiguousarray(np.where(gaps, np.nan, threat.origin)),
            lower=np.ascontiguousarray(threat.lower),
            upper=np.ascontiguousarray(threat.upper),
        )
        features = np.ascontiguousarray(view.transform(view.rows.query(task.rows, threat.origin)))
        effort, seed = task.max_queries / _STANDARD_QUERIES, int(task.random.integers(2**63))
        values, bound = kernels.search_trees(
            self.trees, self.cuts, cells, features, scores, slack, labels, targeted,
            None if budget is None else budget / unit, effort, seed,
        )  # fmt: skip
        return np.where(gaps, threat.origin, values), bound * unit if budget is None else bound


def _forest_of(task: Task) -> _Forest | None:
    model = task.view.inner
    trees = model._tree_arrays() if isinstance(model, TreeModel) else None
    if trees is None or not np.isfinite(trees.scores).all():
        return None
    cuts = find_cuts(task.view, trees)
    return None if cuts is None else _Forest(trees, cuts)


def _votes(forest: _Forest) -> tuple[FloatArray, FloatArray]:
    """Each leaf's scores, and by how much rounding may move a sum that it is part of."""
    scores, n_trees = forest.trees.scores, forest.n_trees
    votes = scores * n_trees
    rounded = np.round(votes * _EXACT_PARTS) / _EXACT_PARTS
    is_exact = np.all(np.abs(votes - rounded) <= 2 * _EPSILON * np.abs(votes), axis=1)
    error = 4 * n_trees**2 * _EPSILON * np.abs(votes).max()
    return np.where(np.expand_dims(is_exact, 1), rounded, votes), np.where(is_exact, 0, error)


def search(problem: Problem) -> Found | None:
    """The smallest change found for a classifier, and a bound that equals it if it is optimal."""
    if (forest := _forest_of(problem)) is None:
        return None
    scores, goal, targeted = forest.trees.scores, problem.goal, problem.targeted
    if scores.shape[1] < 2:
        return Found(problem.threat.origin, np.full(len(problem), np.inf))
    if forest.n_trees == 1:
        # Only a leaf's class counts, and the slack leaves no ties.
        votes = (scores.argmax(axis=1)[:, None] == np.arange(scores.shape[1])).astype(np.float64)
        slack = np.full(len(votes), -0.5)
        return Found(*forest.search(problem, votes, slack, goal, targeted=targeted))

    # The bound must count a near tie as a win. Where the model disagrees, look for a clear one.
    votes, slack = _votes(forest)
    values, bound = forest.search(problem, votes, slack, goal, targeted=targeted)
    at = np.flatnonzero(np.isfinite(bound))
    if len(at) and len(at := at[~problem.fools(at, values[at])]):
        at = at[(bound[at] == 0) | (values[at] != problem.threat.origin[at]).any(axis=1)]
        if len(at):
            rest = problem.take(at)
            values[at], _ = forest.search(rest, votes, -slack, goal[at], targeted=targeted)
    return Found(values, bound)


def shift(problem: ShiftProblem) -> Found | None:
    """The largest shift found for a regressor, and a bound that equals it if it is optimal."""
    if (forest := _forest_of(problem)) is None:
        return None
    heights = problem.sign * forest.trees.scores[:, problem.output]
    # To the search, this is a contest against a class that always scores 0.
    zeros, labels = np.zeros(len(heights)), np.zeros(len(problem), np.int64)
    scores = np.column_stack([zeros, heights])
    values, top = forest.search(problem, scores, zeros, labels, budget=problem.eps)
    predictions = problem.view.predictions
    before = predictions.reshape(len(predictions), -1)[problem.rows, problem.output]
    largest = np.maximum.reduceat(np.abs(heights), forest.trees.tree_starts[:-1]).sum()
    precision = np.finfo(before.dtype).eps if before.dtype.kind == "f" else _EPSILON
    error = 2 * (forest.n_trees * _EPSILON + precision) * largest
    return Found(values, np.maximum(top - problem.sign * before.astype(np.float64), 0) + error)
