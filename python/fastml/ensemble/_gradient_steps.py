"""What Friedman's gradient boosting asks of a loss: a start, residuals, and each leaf's step.

A *residual* is a row's negative gradient. A tree is fitted to the residuals by squared error, and
then each leaf's value is replaced by its *step*: the change of score that best lowers the loss.
Scores and residuals have the shape (n_scores, rows).
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy.special

from fastml._base.types import FloatArray, IntArray
from fastml._boosting import BoostingLoss
from fastml._core import exact_boosting as kernels
from fastml._core.loss import Loss
from fastml._trees import Link, Tree

# The squares of larger residuals, which impurities are, would overflow.
_MAX_RESIDUAL = 1e150
_EPSILON = float(np.finfo(np.float64).eps)
# A leaf with a smaller mean Hessian takes no step, as in scikit-learn.
_LEAST_HESSIAN = 1e-150


def _quantile(values: FloatArray, weights: FloatArray | None, share: float) -> float:
    """The least value at or below which lies this share of the weight."""
    if weights is None:
        at = max(math.ceil(share * len(values)) - 1, 0)
        return float(np.partition(values, at)[at])
    order = np.argsort(values)
    below = np.cumsum(weights[order])
    return float(values[order[below.searchsorted(share * below[-1])]])


@dataclass(frozen=True)
class StepLoss(BoostingLoss):
    """A shared loss. Huber's width, its ``parameter``, follows the quantile ``alpha`` of errors."""

    alpha: float = 0.0

    @property
    def link(self) -> Link:
        """What turns scores into predictions."""
        return "half_logistic" if self.kind == Loss.exponential else super().link

    def base_score(self, targets: FloatArray, weights: FloatArray | None) -> FloatArray:
        """The constant scores to start from."""
        if self.kind == Loss.huber:
            return BoostingLoss(Loss.absolute_error).base_score(targets, weights)
        if self.kind == Loss.exponential:
            return BoostingLoss(Loss.log_loss).base_score(targets, weights) / 2
        return super().base_score(targets, weights)

    def scores_of_probabilities(self, probabilities: FloatArray) -> FloatArray:
        """The scores, of shape (rows, n_scores), that give a classifier's ``predict_proba``."""
        if probabilities.shape[1:] != (max(self.n_scores, 2),):
            raise ValueError(
                f"The initial estimator gives probabilities of shape {probabilities.shape}, and y "
                f"has {max(self.n_scores, 2)} classes."
            )
        clipped = np.clip(probabilities, _EPSILON, 1 - _EPSILON, dtype=np.float64)
        scores: FloatArray
        if self.kind == Loss.softmax:
            scores = np.log(clipped)
            scores -= scores.mean(axis=1, keepdims=True)
        else:
            scores = scipy.special.logit(clipped[:, 1:])
        return scores / 2 if self.kind == Loss.exponential else scores

    def for_round(
        self, scores: FloatArray, targets: FloatArray, weights: FloatArray | None
    ) -> Self:
        """The loss of the round that starts from these scores."""
        if self.kind != Loss.huber:
            return self
        return replace(self, parameter=_quantile(np.abs(targets - scores[0]), weights, self.alpha))

    def residuals(self, scores: FloatArray, targets: FloatArray) -> FloatArray:
        """Each row's unweighted negative gradient."""
        residuals, largest = kernels.residuals(self, scores, targets)
        if not largest <= _MAX_RESIDUAL:
            raise ValueError(
                f"The residuals grew beyond {_MAX_RESIDUAL:g}. Lower learning_rate, or scale y."
            )
        return residuals

    def total(self, scores: FloatArray, targets: FloatArray, weights: FloatArray | None) -> float:
        """The weighted sum of the losses, on the scale of scikit-learn's ``train_score_``."""
        factor = 2 if self.kind in (Loss.squared_error, Loss.log_loss) else 1
        return factor * kernels.loss_sum(self, scores, targets, weights)

    def newton_steps(
        self, tree: Tree, leaves: IntArray, residuals: FloatArray, weights: FloatArray | None
    ) -> FloatArray:
        """A classifier's steps: each leaf's mean residual over its mean Hessian."""
        assert tree.leaf_weights is not None
        sums = kernels.leaf_hessians(self.kind, residuals, weights, leaves, len(tree.leaf_values))
        means = sums / tree.leaf_weights
        steps = np.zeros(len(means))
        np.divide(tree.leaf_values[:, 0], means, out=steps, where=means >= _LEAST_HESSIAN)
        # The scores of a softmax have one degree of freedom less than their number.
        return steps * (1 - 1 / self.n_scores) if self.kind == Loss.softmax else steps

    def robust_steps(
        self, tree: Tree, leaves: IntArray, errors: FloatArray, weights: FloatArray | None
    ) -> FloatArray:
        """A quantile of each leaf's errors; for Huber's loss, one step on from their median."""
        assert tree.leaf_counts is not None
        rows = np.arange(len(errors)) if weights is None else np.flatnonzero(weights)
        # NumPy sorts narrow integers in linear time.
        keys = leaves[rows].astype(np.min_scalar_type(len(tree.leaf_counts)))
        groups = np.split(rows[np.argsort(keys, kind="stable")], tree.leaf_counts.cumsum()[:-1])
        share = self.parameter if self.kind == Loss.quantile else 0.5
        steps = np.empty(len(groups))
        for leaf, group in enumerate(groups):
            own, own_weights = errors[group], None if weights is None else weights[group]
            steps[leaf] = _quantile(own, own_weights, share)
            if self.kind == Loss.huber:
                clipped = np.clip(own - steps[leaf], -self.parameter, self.parameter)
                steps[leaf] += np.average(clipped, weights=own_weights)
        return steps
