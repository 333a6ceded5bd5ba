"""Steps of SGD or Adam on one training set."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fastml._base.memory import require_memory
from fastml._base.protocols import MinibatchHook
from fastml._base.sparse import kernel_rows
from fastml._base.types import FloatArray, IntArray
from fastml._base.validation import plain_array
from fastml.neural_network._examples import Examples, Targets
from fastml.neural_network._model import Model, Scorer


class StepSettings(NamedTuple):
    """See ``Optimiser`` in cpp/network/trainer.hpp."""

    adam: bool
    nesterov: bool
    rate: float
    momentum: float
    second_momentum: float
    epsilon: float
    alpha: float
    clip_norm: float = math.inf


@dataclass(frozen=True)
class OptimiserState:
    """What ``partial_fit`` continues from."""

    # One row for SGD, two for Adam; each holds every trained layer's weights and then its bias.
    moments: FloatArray
    n_steps: int
    learning_rate: float


def _targets_for_core(targets: Targets) -> Targets:
    """The targets, with sparse values in the form that the bindings take."""
    return replace(targets, values=kernel_rows(targets.values))


class Optimiser:
    """Trains the weights of ``model`` in place."""

    def __init__(
        self,
        model: Model,
        examples: Examples,
        targets: Targets,
        settings: StepSettings,
        state: OptimiserState | None,
        seed: int,
    ) -> None:
        self.model, self.examples, self.targets, self.settings = model, examples, targets, settings
        self._engine = model.engine(examples.shape, trainable=True)
        self._seed = seed
        self.n_parameters = self._engine.core.parameter_count()
        shape = (2 if settings.adam else 1, self.n_parameters)
        if state is not None and state.moments.shape == shape:
            self._moments = np.array(state.moments, model.dtype, order="C")
            self._n_steps = state.n_steps
            self.set_rate(state.learning_rate)
        else:
            self._moments = np.zeros(shape, model.dtype)
            self._n_steps = 0

    def state(self) -> OptimiserState:
        """The state after the steps so far."""
        return OptimiserState(self._moments, self._n_steps, self.settings.rate)

    def set_rate(self, rate: float) -> None:
        """Change the learning rate."""
        self.settings = self.settings._replace(rate=rate)

    def forget_moments(self) -> None:
        """Start afresh, as a later ``partial_fit`` must after training diverged."""
        self._moments.fill(0)
        self._n_steps = 0

    def require_room(self, batch_size: int) -> None:
        """Refuse batches that do not fit in memory."""
        n_bytes = batch_size * self._engine.values_per_example * self.model.dtype.itemsize
        require_memory(n_bytes, f"A batch of {batch_size} examples", "Lower batch_size.")

    def run_epoch(self, order: IntArray, batch_size: int, hook: MinibatchHook | None) -> FloatArray:
        """One step per batch. Returns each one's loss and penalty; NaN once they diverge."""
        if hook is None:
            return self._train(self.examples, self.targets, order, batch_size)
        losses = np.full((math.ceil(len(order) / batch_size), 2), np.nan)
        for batch, start in enumerate(range(0, len(order), batch_size)):
            rows = order[start : start + batch_size]
            targets = self.targets.take(rows)
            examples = self._rewrite(self.examples.take(rows), targets, hook)
            losses[batch] = self._train(examples, targets, np.arange(len(rows)), len(rows))
            if not np.isfinite(losses[batch]).all():
                break
        return losses

    def _rewrite(self, examples: Examples, targets: Targets, hook: MinibatchHook) -> Examples:
        X = examples.dense(self.model.dtype).reshape(len(examples), *examples.sizes)
        y = targets.values
        if y.shape[1] == 1 and isinstance(y, np.ndarray):
            y = y[:, 0].astype(np.int32) if targets.loss == "logistic" else y[:, 0]
        rewritten = hook(Scorer(self.model, examples.shape, examples.lengths), X, y)
        return replace(examples, values=plain_array(rewritten, X.dtype).reshape(len(X), -1))

    def _train(
        self, examples: Examples, targets: Targets, order: IntArray, batch_size: int
    ) -> FloatArray:
        losses = self._engine.core.train(
            kernel_rows(examples.values),
            examples.lengths,
            _targets_for_core(targets),
            order,
            batch_size,
            self.settings,
            self._moments,
            self._n_steps,
            self._seed,
        )
        self._n_steps += len(losses)
        return losses

    def clipped_gradient(self, rows: IntArray, clip_norm: float) -> tuple[FloatArray, FloatArray]:
        """The sum of the rows' gradients, each shortened to ``clip_norm``, and their lengths."""
        sums, norms = np.zeros(self.n_parameters), np.empty(len(rows))
        if len(rows):
            self.require_room(min(len(rows), 1024))
            examples = self.examples.take(rows)
            self._engine.core.add_gradients(
                kernel_rows(examples.values),
                examples.lengths,
                _targets_for_core(self.targets.take(rows)),
                self._seed + self._n_steps,
                clip_norm,
                norms,
                sums,
            )
        return sums, norms

    def descend(self, gradient: FloatArray, batch_size: float) -> None:
        """One step along the gradient of a mean loss, plus the penalty of such a batch."""
        self._engine.core.descend(
            plain_array(gradient, np.float64),
            self.settings.alpha / batch_size,
            self.settings,
            self._moments,
            self._n_steps,
        )
        self._n_steps += 1
