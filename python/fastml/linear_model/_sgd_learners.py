"""The state of stochastic gradient descent, and its epochs. Each class has its own learner."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from fastml._base.types import FloatArray, IntArray

# In the order of cpp/sgd/loss.hpp and cpp/sgd/pass.hpp.
MARGIN_LOSSES = ("hinge", "perceptron", "squared_hinge", "modified_huber", "log_loss")
ERROR_LOSSES = ("squared_error", "huber", "epsilon_insensitive", "squared_epsilon_insensitive")
SCHEDULES = ("constant", "optimal", "invscaling", "pa1", "pa2")

# The adaptive schedule divides the rate of a learner that has stalled, down to this floor.
_RATE_DIVISOR = 5
_LEAST_RATE = 1e-6


@dataclass(frozen=True)
class Settings:
    """``sgd::Settings``."""

    loss: int
    epsilon: float
    l1: float
    l2: float
    schedule: int
    slowdown: float
    intercept_rate: float
    batch_size: int
    average_from: int


@dataclass(frozen=True)
class Learners:
    """``sgd::Learner``, one in each row. Its arrays are written in place."""

    weights: FloatArray
    sums: FloatArray
    pulled: FloatArray
    rates: FloatArray  # 0 once a learner has stopped
    steps: IntArray

    def averaged(self, average_from: int) -> FloatArray:
        """The mean of the weights since that step, or the weights if it has not come."""
        counts = (self.steps - average_from)[:, None]
        if not average_from:
            return self.weights
        return np.where(counts > 0, self.sums / np.maximum(counts, 1), self.weights)

    def penalties(self, settings: Settings) -> FloatArray:
        """The penalty on each learner's weights."""
        coef = self.weights[:, :-1]
        total = np.zeros(len(coef))
        if settings.l1:
            total += settings.l1 * np.abs(coef).sum(axis=1)
        if settings.l2:
            total += settings.l2 / 2 * np.einsum("ij,ij->i", coef, coef)
        return total


@dataclass(frozen=True)
class Patience:
    """When a learner stops: after ``epochs`` in a row that gain less than ``tol`` on its best."""

    tol: float | None
    epochs: int
    slows_down_first: bool


def descend(
    learners: Learners,
    settings: Settings,
    run_epoch: Callable[[], FloatArray],
    validate: Callable[[], FloatArray] | None,
    patience: Patience,
) -> Iterator[float]:
    """Run epochs until all learners have stopped, and yield the mean objective of each epoch.

    ``run_epoch`` gives each learner's mean loss. Progress is judged by ``validate``, for which
    higher is better, or else by the objective.
    """
    count = len(learners.rates)
    best, stalls, objectives = np.full(count, np.inf), np.zeros(count, int), np.zeros(count)
    penalties = learners.penalties(settings)
    while (active := learners.rates > 0).any():
        losses = run_epoch()
        with np.errstate(over="ignore", invalid="ignore"):
            before, penalties = penalties, learners.penalties(settings)
            # The losses were taken along the way, so the penalty is too, as far as is known.
            along = (before + penalties) / 2
            objectives = np.where(active, losses + along, objectives)
        if not (np.isfinite(objectives).all() and np.isfinite(learners.weights).all()):
            raise ValueError(
                "Floating-point under-/overflow occurred: the descent diverged. Scale the data, "
                "for example with StandardScaler, or lower eta0."
            )
        if patience.tol is not None:
            badness = objectives if validate is None else -validate()
            stalls = np.where(badness > best - patience.tol, stalls + 1, 0)
            best = np.minimum(best, badness)
            if (stalled := stalls >= patience.epochs).any():
                goes_on = patience.slows_down_first & (learners.rates[stalled] > _LEAST_RATE)
                learners.rates[stalled] *= goes_on / _RATE_DIVISOR
                stalls[stalled] = 0
        yield float(objectives.sum()) / count
