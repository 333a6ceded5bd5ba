"""Attacks on any sum of trees, through the compiled search over leaf boxes."""

from dataclasses import dataclass, replace

import numpy as np

from fastml._base.types import FloatArray, IntArray
from fastml._core import evasion as kernels
from fastml.evasion._problem import Found, Problem, ShiftProblem, Task
from fastml.evasion._searches._cuts import Cuts, find_cuts, trees_of
from fastml.evasion._searches._leaf_scores import LeafScores

# The value of max_queries at which the search spends its standard work on each row.
_STANDARD_QUERIES = 2000
# The largest number that float32 rounds to 0.
_FLOAT32_ZERO = 2.0**-150


@dataclass(frozen=True, eq=False)
class _Forest:
    leaves: LeafScores
    cuts: Cuts

    def _unit(self, scale: FloatArray) -> float:
        """The search squares distances, so it gets them in a unit near the thresholds' size."""
        cuts = self.cuts
        features = np.concatenate([tree.features for tree in self.leaves.ensemble.trees])
        known = np.isfinite(cuts.below) & np.isfinite(cuts.above)
        # A threshold at zero says nothing of the size, nor does its float32 rounding.
        known &= (cuts.below != 0) & (np.abs(cuts.below) != _FLOAT32_ZERO)
        sizes = np.abs(cuts.below[known]) / scale[cuts.sources[features[known]]]
        return float(np.ldexp(0.5, np.frexp(np.median(sizes))[1])) if len(sizes) else 1.0

    def search(
        self,
        task: Task,
        scores: FloatArray,
        slack: FloatArray,
        labels: IntArray,
        *,
        targeted: bool = False,
        budget: float | None = None,
        radii: FloatArray | None = None,
        wants_proof: bool = True,
    ) -> tuple[FloatArray, FloatArray]:
        """Each row's best values and its bound; see ``cpp/evasion/search.hpp``."""
        scene, region = task.scene, task.region
        missing = scene.table.missing[task.rows]
        unit = self._unit(region.scale)
        cells = replace(
            region,
            scale=region.scale * unit,
            origin=np.ascontiguousarray(np.where(missing, np.nan, region.origin)),
            lower=np.ascontiguousarray(region.lower),
            upper=np.ascontiguousarray(region.upper),
        )
        features = np.ascontiguousarray(
            scene.transform(scene.table.query(task.rows, region.origin))
        )
        values, bound = kernels.search_trees(
            self.leaves.ensemble.predictor,
            self.cuts,
            cells,
            features,
            scores,
            slack,
            labels,
            targeted=targeted,
            budget=None if budget is None else budget / unit,
            radii=None if radii is None else radii / unit,
            wants_proof=wants_proof,
            effort=task.max_queries / _STANDARD_QUERIES,
            seed=int(task.random.integers(2**63)),
        )
        return np.where(missing, region.origin, values), bound * unit if budget is None else bound


def _forest_of(task: Task) -> _Forest | None:
    trees = trees_of(task.scene)
    if trees is None or (leaves := LeafScores.of(trees)) is None:
        return None
    cuts = find_cuts(task.scene, trees)
    return None if cuts is None else _Forest(leaves, cuts)


def _radii(problem: Problem) -> FloatArray | None:
    """The distances at which the search must settle each row, in rising order."""
    if (budgets := problem.budgets) is None:
        return None
    if (discount := problem.scene.discount) is not None:
        budgets = np.append(budgets, [discount.widen(budget) for budget in budgets])
    return np.unique(budgets)


def search(problem: Problem) -> Found | None:
    """The smallest change found for a classifier, and a bound that equals it if it is optimal."""
    if (forest := _forest_of(problem)) is None:
        return None
    assert problem.scene.classes is not None
    if len(problem.scene.classes) < 2:
        return Found(problem.region.origin, np.full(len(problem), np.inf))
    goal, targeted = problem.goal, problem.targeted
    # The bound must count a near tie as a win. Where the model disagrees, look for a clear one.
    votes, slack = forest.leaves.contest(problem.scene.threshold)
    radii = _radii(problem)
    values, bound = forest.search(problem, votes, slack, goal, targeted=targeted, radii=radii)
    at = np.flatnonzero(np.isfinite(bound) & (slack > 0).any())
    if len(at) and len(at := at[~problem.fools(at, values[at])]):
        at = at[(bound[at] == 0) | (values[at] != problem.region.origin[at]).any(axis=1)]
        if len(at):
            values[at], _ = forest.search(
                problem.take(at), votes, -slack, goal[at], targeted=targeted, radii=radii
            )
    return Found(values, bound)


def shift(problem: ShiftProblem) -> Found | None:
    """The largest shift found for a regressor, and a bound that equals it if it is optimal."""
    # A softmax is the one link under which an output does not follow its own score alone.
    if (forest := _forest_of(problem)) is None or forest.leaves.ensemble.link == "softmax":
        return None
    heights = problem.sign * forest.leaves.values[:, problem.output]
    # To the search, this is a contest against a class that always scores 0.
    zeros, labels = np.zeros(len(heights)), np.zeros(len(problem), np.int64)
    scores = np.column_stack([zeros, heights])
    values, top = forest.search(
        problem, scores, zeros, labels, budget=problem.eps, wants_proof=problem.wants_proof
    )
    predictions = problem.scene.predictions
    before = predictions.reshape(len(predictions), -1)[problem.rows, problem.output]
    largest = forest.leaves.largest_prediction(top, problem.sign, before.dtype)
    return Found(values, np.maximum(largest - problem.sign * before.astype(np.float64), 0))
