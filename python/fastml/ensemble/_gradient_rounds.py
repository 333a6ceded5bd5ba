"""The rounds of gradient boosting over every threshold, on columns that are ranked once."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fastml._base.types import BoolArray, FloatArray, IntArray, Matrix
from fastml._base.validation import plain_array
from fastml._core import exact_boosting
from fastml._core import tree as kernels
from fastml._core.loss import Loss
from fastml._trees import Rules, TrainingSet, Tree, TreeEnsemble
from fastml.ensemble._gradient_steps import StepLoss

_SEED_LIMIT = 2**31 - 1


@dataclass(frozen=True, eq=False)
class ScoredRows:
    """Checked rows, with their current scores, of shape (n_scores, rows)."""

    X: Matrix
    targets: FloatArray
    weights: FloatArray | None
    scores: FloatArray

    @cached_property
    def all_weights(self) -> FloatArray:
        """``weights``, or ones."""
        return np.ones(len(self.targets)) if self.weights is None else self.weights

    @cached_property
    def _total_weight(self) -> float:
        return float(self.all_weights.sum())

    def add(self, trees: list[Tree], leaves: IntArray, learning_rate: float) -> None:
        """Add a round's steps to the scores, given each row's leaf in each of its trees."""
        for scores, tree, own in zip(self.scores, trees, leaves, strict=True):
            steps = learning_rate * tree.leaf_values[:, 0]
            exact_boosting.add_steps(steps, plain_array(own), scores)

    def loss(self, loss: StepLoss, among: BoolArray | None = None) -> float:
        """The mean loss of all rows, or of those in the mask."""
        weights, weight = self.weights, self._total_weight
        if among is not None:
            weights = self.all_weights * among
            weight = float(weights.sum())
        return loss.total(self.scores, self.targets, weights) / weight if weight else math.nan


@dataclass(eq=False, kw_only=True)
class Rounds:
    """Grows trees whose leaves hold steps, and keeps the rows' scores up to date.

    It draws from ``random`` as scikit-learn does, so one seed gives both the same subsamples.
    """

    training: ScoredRows
    validation: ScoredRows | None
    data: TrainingSet
    rules: Rules
    loss: StepLoss
    learning_rate: float
    subsample: float
    random: np.random.RandomState

    def draw_rows(self) -> BoolArray | None:
        """The next round's training rows, or None for all."""
        if self.subsample == 1:
            return None
        n_rows = len(self.training.targets)
        draws = max(1, int(self.subsample * n_rows))
        return kernels.select_rows(self.random.uniform(size=n_rows), draws)

    def grow(self, in_bag: BoolArray | None) -> list[Tree]:
        """One round: a tree for each score."""
        rows, weights = self.training, self.training.weights
        self.loss = self.loss.for_round(rows.scores, rows.targets, weights)
        residuals = self.loss.residuals(rows.scores, rows.targets)
        if in_bag is not None:
            weights = in_bag * rows.all_weights
            if not weights.any():
                raise ValueError(
                    "A round drew only rows of weight 0. Raise subsample, or drop those rows."
                )
        seeds = self.random.randint(_SEED_LIMIT, size=len(residuals))
        grown, leaves = self.data.grow_each(
            self.rules, seeds, residuals, rows.all_weights if weights is None else weights
        )
        trees = [
            self._with_steps(*each, weights) for each in zip(grown, leaves, residuals, strict=True)
        ]
        rows.add(trees, leaves, self.learning_rate)
        if self.validation is not None:
            leaves = TreeEnsemble(tuple(trees), rows.X.shape[1]).leaves(self.validation.X).T
            self.validation.add(trees, leaves, self.learning_rate)
        return trees

    def _with_steps(
        self, tree: Tree, leaves: IntArray, residuals: FloatArray, weights: FloatArray | None
    ) -> Tree:
        if self.loss.kind == Loss.squared_error:
            steps = tree.leaf_values[:, 0]
        elif self.loss.link == "identity":
            errors = self.training.targets - self.training.scores[0]
            steps = self.loss.robust_steps(tree, leaves, errors, weights)
        else:
            steps = self.loss.newton_steps(tree, leaves, residuals, weights)
        # The splits' statistics follow from the leaves only while those hold mean residuals.
        assert tree.leaf_impurities is not None
        means, _, _, impurities = kernels.split_statistics(tree, tree.leaf_impurities, 1)
        return replace(
            tree,
            leaf_values=steps[:, None],
            split_values=means[:, None],
            split_impurities=impurities,
        )
