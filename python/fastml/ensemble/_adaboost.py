"""What the two kinds of AdaBoost share: rounds that each reweigh the rows for the next."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from fastml._base import caution, params
from fastml._base.estimator import fit_method
from fastml._base.random import make_generator
from fastml._base.types import Array, Data, FloatArray
from fastml._base.weights import check_sample_weight
from fastml._core import exact_boosting as kernels
from fastml.ensemble._base_ensemble import BaseEnsemble

# No row that the user weighted falls below this share, so none is lost to underflow.
_LEAST_WEIGHT = np.finfo(np.float64).eps
# Under an absurd learning rate, the members' weights must still have a finite sum.
_MAX_ESTIMATOR_WEIGHT = 1e290


class Round(Protocol):
    """Fits a member to weighted rows."""

    def __call__(self, weights: FloatArray, seed: int, /) -> tuple[Any, Array]:
        """The member, and its loss on each training row, as booleans or float64 from 0 to 1."""


@dataclass(frozen=True)
class Task:
    """How to fit members, and the error at which one is no better than chance.

    After a member of weight w, a row's weight is multiplied by ``exp(w * (loss - neutral_loss))``.
    """

    fit_member: Round
    chance_error: float
    neutral_loss: float = 0.0


class AdaBoost(BaseEnsemble):
    """A ``BaseEnsemble`` whose members are fitted in turn, and weighted by how little they err."""

    _rules: ClassVar[params.Rules] = {**BaseEnsemble._rules, "learning_rate": params.POSITIVE}

    @fit_method
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit members until there are ``n_estimators``, or one is perfect or useless.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_samples, n_features)
            With fastml's trees, a frame may have text, categories, booleans, dates and NaN.
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            The weights of the first round. Rows of weight 0 take no part.

        Returns
        -------
        self
        """
        X = self._check_training_rows(X)
        given = check_sample_weight(sample_weight, X.shape[0])
        weights = np.ones(X.shape[0]) if given is None else given / given.max()
        task = self._task(X, y, weights > 0)
        weights /= weights.sum()
        self._boost(task, weights)
        return self

    def _boost(self, task: Task, weights: FloatArray) -> None:
        self.estimators_ = []
        self.estimator_weights_ = np.zeros(self.n_estimators)
        self.estimator_errors_ = np.ones(self.n_estimators)
        in_use = weights > 0
        np.maximum(weights, _LEAST_WEIGHT, out=weights, where=in_use)
        chance_odds = task.chance_error / (1 - task.chance_error)
        seeds = make_generator(self.random_state).integers(2**32, size=int(self.n_estimators))
        for at, seed in enumerate(seeds.tolist()):
            member, losses = task.fit_member(weights, seed)
            error = kernels.mean_loss(losses, weights)
            if error > 0 and error >= task.chance_error:
                if at == 0:
                    self._accept_useless(member)
                return
            self.estimators_.append(member)
            self.estimator_errors_[at] = error
            if error == 0:
                self.estimator_weights_[at] = 1
                return
            log_odds = math.log1p(-error) - math.log(error) + math.log(chance_odds)
            estimator_weight = min(float(self.learning_rate) * log_odds, _MAX_ESTIMATOR_WEIGHT)
            self.estimator_weights_[at] = estimator_weight
            if at + 1 == self.n_estimators:
                return
            weights, total = kernels.reweigh(
                losses,
                weights,
                in_use,
                rate=estimator_weight,
                neutral_loss=task.neutral_loss,
                least=_LEAST_WEIGHT,
            )
            # The next round needs the room.
            del losses
            if not np.isfinite(total):
                warnings.warn(
                    f"Sample weights have reached infinite values at iteration {at}, so boosting "
                    "stopped there. Lower learning_rate.",
                    stacklevel=4,
                )
            if not 0 < total < np.inf:
                return

    def _task(self, X: Data, y: Data, in_use: Array) -> Task:
        """Check y, and prepare what all rounds share. ``in_use`` marks the rows with a weight."""
        raise NotImplementedError

    def _accept_useless(self, member: Any) -> None:
        """Deal with a first member that is no better than chance."""
        raise NotImplementedError

    def _member_weights(self) -> FloatArray:
        return self.estimator_weights_[: len(self.estimators_)]

    @property
    def feature_importances_(self) -> FloatArray:
        """The members' ``feature_importances_``, averaged by ``estimator_weights_``."""
        self._check_fitted()
        try:
            importances = [member.feature_importances_ for member in self.estimators_]
        except AttributeError as error:
            raise AttributeError(
                f"Unable to compute feature importances: {type(self.estimator_).__name__} has no "
                "feature_importances_ attribute."
            ) from error
        member_weights = self._member_weights()
        mean: FloatArray = np.average(
            importances, axis=0, weights=member_weights if member_weights.any() else None
        )
        return mean

    def staged_score(self, X: Data, y: Data, sample_weight: Data = None) -> Iterator[float]:
        """What ``score`` would give after each round.

        Parameters
        ----------
        X, y, sample_weight
            As for ``score``.

        Yields
        ------
        float
        """
        for predicted in self.staged_predict(X):
            yield self._metric(y, predicted, sample_weight=sample_weight)

    def _cautious_settings(self, n_rows: int) -> caution.Defences:
        return {caution.REGULARISATION: {"learning_rate": self.learning_rate / 10}}
