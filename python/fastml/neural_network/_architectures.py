"""Architectures: which layers a network has, how it reads X, and where it keeps its weights."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from fastml._base.estimator import Estimator
from fastml._base.types import Data, FloatArray
from fastml._base.validation import check_features, check_fit_features
from fastml.neural_network._examples import Examples, Targets
from fastml.neural_network._inputs import check_arrays, check_rows, is_table
from fastml.neural_network._layers import (
    ACTIVATIONS,
    Dense,
    GaussianNoise,
    Layer,
    LayerSizes,
    Rescale,
    ShapeMismatch,
    check_layer_sizes,
)
from fastml.neural_network._model import (
    Model,
    initial_weights,
    require_room_for_weights,
)
from fastml.neural_network._operation import LayerWeights, Shape
from fastml.neural_network._plan import trace_shapes
from fastml.neural_network._spread import centre_and_spread
from fastml.neural_network._steps import OutputSteps

# Checking a layer's size takes about as long as running it on a row.
_dense = functools.lru_cache(Dense)
_OUT_ACTIVATIONS = {
    "softmax": "softmax",
    "logistic": "logistic",
    "squared": "identity",
    "poisson": "exp",
}
_LOSSES = {activation: loss for loss, activation in _OUT_ACTIVATIONS.items()}


def _float_like(values: FloatArray) -> np.dtype[np.floating]:
    return np.dtype(np.float32 if values.dtype == np.float32 else np.float64)


@dataclass(frozen=True)
class Architecture:
    """Reads flat rows, and keeps the model in the ``layers_`` and ``weights_`` of ``network``."""

    network: Estimator

    def has_weights(self) -> bool:
        """Whether there is a model to load."""
        return hasattr(self.network, "weights_")

    def load(self) -> Model:
        """The fitted model, over the network's own arrays."""
        layers, weights = self.network.layers_, self.network.weights_
        return Model(layers, weights, _float_like(weights[-1][0]), self.network.loss_name_)

    def store(self, model: Model) -> None:
        """Set the network's fitted attributes."""
        self.network.layers_, self.network.weights_ = list(model.layers), list(model.weights)
        self.network.loss_name_ = model.loss

    def check_examples(self, X: Data, lengths: Data, *, reset: bool) -> Examples:
        """Checked X. With ``reset`` its shape is recorded, and otherwise it must match."""
        return check_rows(self.network, X, reset=reset)

    def shape_of(self, X: FloatArray) -> Shape:
        """The shape in which the fitted layers read an attack's examples."""
        return Shape(X.shape[1:])

    def output_steps(self, examples: Examples, *, reset: bool) -> OutputSteps | None:
        """The steps of the outputs, or None if there is one output per example."""
        return None

    def new_model(
        self, examples: Examples, targets: Targets, random: np.random.RandomState, *, private: bool
    ) -> Model:
        """An untrained model. If ``private``, it must depend on the data's shape alone."""
        raise NotImplementedError

    def _untrained(
        self, layers: Sequence[Layer], examples: Examples, loss: str, random: np.random.RandomState
    ) -> Model:
        dtype = np.dtype(self.network.dtype or _float_like(examples.values))
        return Model(layers, initial_weights(layers, examples.shape, dtype, random), dtype, loss)


@dataclass(frozen=True)
class Perceptron(Architecture):
    """Dense layers, kept as scikit-learn's ``coefs_`` and ``intercepts_``."""

    hidden_layer_sizes: LayerSizes
    activation: str

    def has_weights(self) -> bool:
        return hasattr(self.network, "coefs_")

    def load(self) -> Model:
        pairs = zip(self.network.coefs_, self.network.intercepts_, strict=True)
        return self._assemble(list(pairs), _LOSSES[self.network.out_activation_])

    def store(self, model: Model) -> None:
        network = self.network
        network.coefs_ = [arrays[0] for arrays in model.weights if arrays]
        network.intercepts_ = [arrays[1] for arrays in model.weights if arrays]
        network.n_layers_ = len(network.coefs_) + 1
        network.n_outputs_ = len(network.intercepts_[-1])
        network.out_activation_ = _OUT_ACTIVATIONS[model.loss]

    def check_examples(self, X: Data, lengths: Data, *, reset: bool) -> Examples:
        values = (check_fit_features if reset else check_features)(self.network, X, sparse=True)
        return Examples(values, values.shape[1:])

    def new_model(
        self, examples: Examples, targets: Targets, random: np.random.RandomState, *, private: bool
    ) -> Model:
        """Glorot and Bengio's (2010) uniform weights and biases."""
        hidden = check_layer_sizes(self.hidden_layer_sizes, "hidden_layer_sizes")
        shapes = list(pairwise([examples.sizes[0], *hidden, targets.width]))
        dtype = examples.values.dtype
        require_room_for_weights(sum(map(math.prod, shapes)), dtype)
        pairs: list[LayerWeights] = []
        for shape in shapes:
            bound = math.sqrt((2 if self.activation == "logistic" else 6) / sum(shape))
            draws = (random.uniform(-bound, bound, size) for size in (shape, shape[1]))
            pairs.append(tuple(array.astype(dtype, copy=False) for array in draws))
        return self._assemble(pairs, targets.loss)

    def _assemble(self, pairs: list[LayerWeights], loss: str) -> Model:
        layers: list[Layer] = []
        weights: list[LayerWeights] = []
        for pair in pairs:
            activation = ACTIVATIONS[self.activation] if layers else ()
            layers += [*activation, _dense(len(pair[1]))]
            weights += [*[()] * len(activation), pair]
        return Model(layers, weights, _float_like(np.asarray(pairs[0][0])), loss)


def _ragged_output(layers: Sequence[Layer], sizes: tuple[int, ...]) -> Shape | None:
    """What the layers make of sequences of differing lengths, or None if they take none."""
    try:
        return trace_shapes(layers, Shape(sizes, ragged=True))[-1] if len(sizes) == 2 else None
    except ShapeMismatch:
        return None


@dataclass(frozen=True)
class Stack(Architecture):
    """Any hidden layers for rows, images or sequences, and then a dense layer of outputs."""

    hidden_layers: Callable[[Shape], list[Layer]]
    # The image or sequence that a flat row stands for.
    input_shape: Sequence[int] | None = None
    # Whether two-dimensional X holds sequences of one channel, each of which is standardised apart.
    reads_sequences: bool = False

    def check_examples(self, X: Data, lengths: Data, *, reset: bool) -> Examples:
        network = self.network
        flat = lengths is None and not self.reads_sequences and is_table(X)
        examples = check_rows(network, X, reset=reset) if flat else check_arrays(X, lengths)
        if not reset:
            return replace(examples, sizes=self._fitted_sizes(examples.sizes))
        if self.input_shape is not None:
            sizes = tuple(map(int, self.input_shape))
            if examples.lengths is not None or math.prod(sizes) != examples.shape.size:
                raise ValueError(
                    f"input_shape={self.input_shape} does not fit examples of shape "
                    f"{examples.sizes}."
                )
            examples = replace(examples, sizes=sizes)
        if not flat:
            network.__dict__.pop("feature_names_in_", None)
        network.input_shape_, network.n_features_in_ = examples.sizes, examples.shape.size
        if not flat and _ragged_output(self.hidden_layers(examples.shape), examples.sizes):
            channels = examples.sizes[1]
            network.input_shape_, network.n_features_in_ = (None, channels), channels
        return examples

    def _fitted_sizes(self, given: tuple[int, ...]) -> tuple[int, ...]:
        """The shape in which the fitted layers read such examples."""
        known = tuple(size for size in self.network.input_shape_ if size is not None)
        if self.network.input_shape_[0] is None:
            if given[1:] == known:
                return given
        elif given in (known, (math.prod(known),), (*known, 1)) or (*given, 1) == known:
            return known
        raise ValueError(
            f"X has examples of shape {given}, but {type(self.network).__name__} is expecting "
            f"{self.network.input_shape_}."
        )

    def shape_of(self, X: FloatArray) -> Shape:
        sizes = X.shape[1:]
        if self.network.input_shape_[0] is None and len(sizes) == 1:
            channels = self.network.n_features_in_
            sizes = (sizes[0] // channels, channels)
        return Shape(self._fitted_sizes(sizes))

    def output_steps(self, examples: Examples, *, reset: bool) -> OutputSteps | None:
        layers = self.hidden_layers(examples.shape) if reset else self.network.layers_[:-1]
        shape = trace_shapes(layers, examples.shape)[-1]
        if len(shape.sizes) > 2:
            last = f"The last layer, {layers[-1]!r}," if layers else "X"
            raise ValueError(
                f"{last} gives images of shape {shape.sizes}, but the output layer needs a vector "
                "or a sequence. Add Flatten()."
            )
        if len(shape.sizes) < 2:
            return None
        # Where the user gave lengths, y is padded as X was if the output's steps follow its steps.
        follows = examples.trimmed and (_ragged_output(layers, examples.sizes) or shape).ragged
        return OutputSteps(examples, shape, may_be_padded=shape.ragged or follows)

    def new_model(
        self, examples: Examples, targets: Targets, random: np.random.RandomState, *, private: bool
    ) -> Model:
        layers = [*self.hidden_layers(examples.shape), Dense(targets.width)]
        self.network.n_outputs_ = targets.width
        model = self._untrained(layers, examples, targets.loss, random)
        if not private and isinstance(layers[0], Rescale):
            channels = examples.sizes[1] if self.reads_sequences else 1
            centre, spread = centre_and_spread(examples, targets.weights, channels)
            before, scale, _ = model.weights[0]
            before[:], scale[:] = centre, 1 / spread
        return model


@dataclass(frozen=True)
class EncoderDecoder(Architecture):
    """Dense layers down to a code, and the same in reverse."""

    n_components: int
    hidden_layer_sizes: LayerSizes
    activation: str
    noise: float

    def new_model(
        self, examples: Examples, targets: Targets, random: np.random.RandomState, *, private: bool
    ) -> Model:
        def hidden(sizes: list[int]) -> list[Layer]:
            return [part for size in sizes for part in (Dense(size), *ACTIVATIONS[self.activation])]

        sizes = check_layer_sizes(self.hidden_layer_sizes, "hidden_layer_sizes")
        noise = [GaussianNoise(self.noise)] if self.noise else []
        encoder = [*noise, Rescale(), *hidden(sizes), Dense(self.n_components)]
        decoder = [*hidden(sizes[::-1]), Dense(targets.width), Rescale()]
        self.network.n_encoder_layers_ = len(encoder)
        model = self._untrained(encoder + decoder, examples, "squared", random)
        if not private:
            centre, spread = centre_and_spread(
                examples, targets.weights, targets.width, pooled=True
            )
            before, shrink, _ = model.weights[len(noise)]
            _, grow, after = model.weights[-1]
            before[:], shrink[:], grow[:], after[:] = centre, 1 / spread, spread, centre
        return model
