"""Training steps whose batches and noise someone else chooses, as DP-SGD needs."""

from fastml._base.types import FloatArray, IntArray
from fastml.neural_network._epochs import Schedule
from fastml.neural_network._optimiser import Optimiser


class NetworkSteps:
    """The ``GradientSteps`` of a network."""

    def __init__(self, optimiser: Optimiser, schedule: Schedule) -> None:
        self._optimiser, self._schedule = optimiser, schedule
        self.n_rows = len(optimiser.examples)
        self.n_parameters = optimiser.n_parameters
        self.batch_size = schedule.batch_size
        self.n_epochs = schedule.max_iter

    def clipped_gradient(self, rows: IntArray, clip_norm: float) -> tuple[FloatArray, FloatArray]:
        """See ``GradientSteps``."""
        return self._optimiser.clipped_gradient(rows, clip_norm)

    def descend(self, gradient: FloatArray) -> None:
        """See ``GradientSteps``."""
        schedule = self._schedule
        rows_seen = self._optimiser.state().n_steps * self.batch_size
        epoch = min(rows_seen // self.n_rows, self.n_epochs - 1)
        # The "adaptive" schedule would read the loss, so it stays at the first rate.
        if schedule.learning_rate == "cosine":
            self._optimiser.set_rate(schedule.cosine_rate(epoch / self.n_epochs))
        elif schedule.learning_rate == "invscaling":
            self._optimiser.set_rate(schedule.invscaling_rate(epoch * self.n_rows))
        self._optimiser.descend(gradient, self.batch_size)
