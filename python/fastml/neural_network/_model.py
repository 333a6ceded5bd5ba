"""Layers together with their weights: what estimators run, whatever form they store it in."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastml._base.memory import require_memory
from fastml._base.protocols import Pullback
from fastml._base.sparse import kernel_rows
from fastml._base.types import FloatArray, IntArray
from fastml._base.validation import plain_array
from fastml._core import network, runtime
from fastml.neural_network._examples import Examples
from fastml.neural_network._layers import Layer
from fastml.neural_network._operation import LayerWeights, Operation, Shape
from fastml.neural_network._plan import Plan, make_plan, trace_shapes

# Above this many activations, a pullback repeats the forward pass and does not keep them.
_MAX_KEPT_VALUES = 2**23
# Weights, a copy to go back to, two moments and a gradient.
_COPIES_IN_TRAINING = 5
# However large they are, each thread takes this many examples at once: kExampleGroup in the core.
_EXAMPLE_GROUP = 4


def require_room_for_weights(count: float, dtype: Any) -> None:
    """Refuse a network that is too large to train."""
    n_bytes = count * np.dtype(dtype).itemsize * _COPIES_IN_TRAINING
    require_memory(n_bytes, f"Training {count:,} weights", "Use smaller layers.")


def initial_weights(
    layers: Sequence[Layer], shape: Shape, dtype: Any, random: np.random.RandomState
) -> list[LayerWeights]:
    """Starting weights for each layer."""
    pairs = list(zip(layers, trace_shapes(layers, shape), strict=False))
    sizes = [size for layer, shape in pairs for size in layer._weight_shapes(shape)]
    require_room_for_weights(sum(math.prod(map(int, size)) for size in sizes), dtype)
    return [
        tuple(array.astype(dtype) for array in layer._initial_weights(shape, random))
        for layer, shape in pairs
    ]


@dataclass(frozen=True)
class Model:
    """A network that computes in ``dtype``. Its outputs come before the link of its ``loss``."""

    layers: Sequence[Layer]
    weights: Sequence[LayerWeights]
    dtype: np.dtype[Any]
    loss: str

    def copy(self) -> "Model":
        """The same network over weights of its own."""
        weights = [
            tuple(np.array(array, self.dtype, order="C") for array in arrays)
            for arrays in self.weights
        ]
        return Model(self.layers, weights, self.dtype, self.loss)

    def part(self, places: slice) -> "Model":
        """Some consecutive layers."""
        return Model(self.layers[places], self.weights[places], self.dtype, self.loss)

    def is_finite(self) -> bool:
        """Whether all weights are."""
        return all(np.isfinite(array).all() for arrays in self.weights for array in arrays)

    def _operations(self, plan: Plan) -> list[Operation]:
        for place, (needed, arrays) in enumerate(
            zip(plan.weight_shapes, self.weights, strict=True)
        ):
            if tuple(map(np.shape, arrays)) != needed:
                layer = self.layers[place]
                raise ValueError(f"Layer {place}, {layer!r}, needs weights of shapes {needed}.")
        return [
            operation._replace(
                arrays=tuple(
                    plain_array(array, self.dtype).ravel() for array in self.weights[place]
                )
            )
            for place, operation in plan.operations.items()
        ]

    def engine(
        self, shape: Shape, n_rows: int = 1, *, trainable: bool = False, backward: bool = True
    ) -> "Engine":
        """Compiled passes for this many examples of a shape. Training writes into the weights."""
        plan = make_plan(tuple(self.layers), shape, backward=backward)
        operations, values = self._operations(plan), plan.values_per_example
        threads = min(n_rows, runtime.max_threads())
        needed = min(n_rows, _EXAMPLE_GROUP * threads) * values + threads * plan.values_per_thread
        require_memory(
            (needed + n_rows * plan.output.size) * self.dtype.itemsize,
            f"Running the network on {n_rows:,} example(s)",
            "Use smaller layers, or fewer examples at a time.",
        )
        kind = network.Engine32 if self.dtype == np.float32 else network.Engine64
        return Engine(kind(operations, trainable), plan.output, values)

    def outputs(self, examples: Examples) -> FloatArray:
        """The outputs for each example, in their own shape."""
        engine = self.engine(examples.shape, len(examples), backward=False)
        flat = engine.core.predict(kernel_rows(examples.values), examples.lengths, keep=False)
        return flat.reshape(len(examples), *engine.output.sizes)


@dataclass(frozen=True)
class Engine:
    """The compiled passes of a model, with their buffers. It serves one thread at a time."""

    core: "network._Engine"
    output: Shape
    values_per_example: int


@dataclass(frozen=True)
class Scorer:
    """A model as a ``Differentiable``, for examples of one shape."""

    model: Model
    shape: Shape
    lengths: IntArray | None = None

    def _scores_and_pullback(self, X: FloatArray) -> tuple[FloatArray, Pullback]:
        model, lengths = self.model, self.lengths
        engine = model.engine(self.shape, len(X))
        has_classes = model.loss in ("softmax", "logistic")
        if has_classes and engine.output.size > (
            engine.output.sizes[-1] if model.loss == "softmax" else 1
        ):
            raise ValueError("A classifier with several labels per example has no class scores.")
        rows = plain_array(X).reshape(len(X), self.shape.size)
        keep = len(X) * engine.values_per_example <= _MAX_KEPT_VALUES
        scores = engine.core.predict(rows, lengths, keep=keep)
        if model.loss == "logistic":
            scores = np.hstack([np.zeros_like(scores), scores])
        elif model.loss == "poisson":
            scores = np.exp(scores)
        # The caller may overwrite what it is given before it asks for the gradient.
        slopes = scores.copy() if model.loss == "poisson" else None
        if not keep:
            rows = rows.copy()

        def pullback(weights: FloatArray) -> FloatArray:
            if model.loss == "logistic":
                weights = weights[:, 1:]
            elif slopes is not None:
                weights = weights * slopes
            gradient = engine.core.pull_back(rows, lengths, plain_array(weights, model.dtype), keep)
            return gradient.reshape(X.shape).astype(X.dtype, copy=False)

        return scores, pullback
