"""The state and the settings of stochastic gradient descent. Each class has its own learner."""

from dataclasses import dataclass

import numpy as np

from fastml._base.types import FloatArray, IntArray
from fastml._core.loss import Loss

MARGIN_LOSSES = ("hinge", "perceptron", "squared_hinge", "modified_huber", "log_loss")
ERROR_LOSSES = ("squared_error", "huber", "epsilon_insensitive", "squared_epsilon_insensitive")
# In the order of sgd::Schedule.
SCHEDULES = ("constant", "optimal", "invscaling", "pa1", "pa2")


@dataclass(frozen=True)
class Settings:
    """``sgd::Settings``."""

    loss: Loss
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
    intercepts: FloatArray
    sums: FloatArray
    pulled: FloatArray
    first_rate: float
    first_step: int

    def lines(self) -> FloatArray:
        """Each learner's weights, and then its intercept."""
        return np.column_stack([self.weights, self.intercepts])

    def averaged(self, steps: IntArray, average_from: int) -> FloatArray:
        """The mean of each line since that step, or the line itself if it has not come."""
        counts = (steps - average_from)[:, None]
        means = self.sums / np.maximum(counts, 1)
        return means if counts.min() > 0 else np.where(counts > 0, means, self.lines())


@dataclass(frozen=True)
class Patience:
    """When a learner stops: after ``epochs`` in a row that gain less than ``tol`` on its best."""

    tol: float | None
    epochs: int
    slows_down_first: bool
