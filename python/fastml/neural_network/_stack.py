"""Estimators that store a stack of layers: all but the multi-layer perceptrons."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from fastml._base import params
from fastml._base.types import Data, FloatArray
from fastml.neural_network._estimator import BaseNetwork, Given, validation_set
from fastml.neural_network._examples import Examples, Targets
from fastml.neural_network._inputs import check_arrays, check_rows, is_table
from fastml.neural_network._layers import SIZE, Dense, Layer, ShapeMismatch
from fastml.neural_network._model import Model, initial_weights, trace_shapes
from fastml.neural_network._operation import LayerWeights, Shape
from fastml.neural_network._outputs import (
    ClassOutputs,
    SupervisedNetwork,
    ValueOutputs,
    split_steps,
)
from fastml.neural_network._spread import centre_and_spread

INPUT_SHAPE = params.NONE | params.Rule(
    "a tuple of one to three positive ints",
    lambda value: (
        isinstance(value, tuple | list) and 0 < len(value) <= 3 and all(map(SIZE.accepts, value))
    ),
)


class LayerStack(BaseNetwork):
    """A network stored as ``layers_`` and ``weights_``."""

    _rules: ClassVar[params.Rules] = {
        **BaseNetwork._rules,
        "learning_rate": params.one_of("constant", "cosine", "invscaling", "adaptive"),
        "tol": params.NON_NEGATIVE | params.NONE,
        "clip_norm": params.POSITIVE | params.NONE,
        "dtype": params.one_of("float32", "float64") | params.NONE,
        "n_jobs": params.N_JOBS,
    }

    dtype: str | None
    layers_: list[Layer]
    weights_: list[LayerWeights]
    loss_name_: str

    def _has_weights(self) -> bool:
        return hasattr(self, "weights_")

    def _model(self) -> Model:
        single = self.weights_[-1][0].dtype == np.float32
        dtype = np.dtype(np.float32 if single else np.float64)
        return Model(self.layers_, self.weights_, dtype, self.loss_name_)

    def _store(self, model: Model) -> None:
        self.layers_, self.weights_ = list(model.layers), list(model.weights)
        self.loss_name_ = model.loss

    def _build(
        self, layers: Sequence[Layer], examples: Examples, loss: str, random: np.random.RandomState
    ) -> Model:
        single = examples.values.dtype == np.float32
        dtype = np.dtype(self.dtype or (np.float32 if single else np.float64))
        return Model(layers, initial_weights(layers, examples.shape, dtype, random), dtype, loss)


def _ragged_output(layers: Sequence[Layer], sizes: tuple[int, ...]) -> Shape | None:
    """What the layers make of sequences of differing lengths, or None if they take none."""
    try:
        return trace_shapes(layers, Shape(sizes, ragged=True))[-1] if len(sizes) == 2 else None
    except ShapeMismatch:
        return None


class SupervisedStack(SupervisedNetwork, LayerStack):
    """Hidden layers, and then a dense one with the outputs that y needs."""

    input_shape: Sequence[int] | None = None
    input_shape_: tuple[int | None, ...]
    # Whether two-dimensional X holds sequences of one channel.
    _rows_are_sequences = False

    def _hidden_layers(self, shape: Shape) -> list[Layer]:
        raise NotImplementedError

    def fit(
        self,
        X: Data,
        y: Data,
        sample_weight: Data = None,
        *,
        lengths: Data = None,
        X_val: Data = None,
        y_val: Data = None,
        lengths_val: Data = None,
    ) -> Self:
        """Train the network.

        Parameters
        ----------
        X : array-like, sparse matrix, or list of arrays
            Rows (n, features), images (n, height, width[, channels]), or sequences: padded to
            (n, steps, channels), or a list of (steps, channels) arrays.
        y : array-like, or list of arrays
            A target for each example or, if the network gives a sequence, for each of its steps.
        sample_weight : array-like of shape (n,), optional
            The weight of each example's loss.
        lengths : array-like of shape (n,), optional
            The real steps of each padded sequence. Later steps of X and y are never read.
        X_val, y_val, lengths_val : optional
            Examples to score after each epoch. Early stopping then uses them, and splits off none.

        Returns
        -------
        self
        """
        validation = validation_set(X_val, y_val, lengths_val)
        return self._fit(Given(X, y, sample_weight, lengths), validation)

    def score(self, X: Data, y: Data, sample_weight: Data = None, *, lengths: Data = None) -> float:
        """Accuracy or R², over all examples or all real steps."""
        self._check_fitted()
        examples, targets = self._check_data(Given(X, y, sample_weight, lengths), False, None)
        return self._score_outputs(self._run(self._model(), examples), examples, targets)

    def _check_examples(self, X: Data, lengths: Data, reset: bool) -> Examples:
        flat = lengths is None and not self._rows_are_sequences and is_table(X)
        examples = check_rows(self, X, reset) if flat else check_arrays(X, lengths)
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
            self.__dict__.pop("feature_names_in_", None)
        self.input_shape_, self.n_features_in_ = examples.sizes, examples.shape.size
        if not flat and _ragged_output(self._hidden_layers(examples.shape), examples.sizes):
            self.input_shape_, self.n_features_in_ = (None, examples.sizes[1]), examples.sizes[1]
        return examples

    def _fitted_sizes(self, given: tuple[int, ...]) -> tuple[int, ...]:
        """The shape in which the fitted layers read such examples."""
        known = tuple(size for size in self.input_shape_ if size is not None)
        if self.input_shape_[0] is None:
            if given[1:] == known:
                return given
        elif given in (known, (math.prod(known),), (*known, 1)) or (*given, 1) == known:
            return known
        raise ValueError(
            f"X has examples of shape {given}, but {type(self).__name__} is expecting "
            f"{self.input_shape_}."
        )

    def _shape_of(self, X: FloatArray) -> Shape:
        sizes = X.shape[1:]
        if self.input_shape_[0] is None and len(sizes) == 1:
            channels = self.n_features_in_
            sizes = (sizes[0] // channels, channels)
        return Shape(self._fitted_sizes(sizes))

    def _layers_before_output(self, examples: Examples, reset: bool) -> list[Layer]:
        return self._hidden_layers(examples.shape) if reset else self.layers_[:-1]

    def _output_steps(self, examples: Examples, reset: bool) -> Shape | None:
        layers = self._layers_before_output(examples, reset)
        shape = trace_shapes(layers, examples.shape)[-1]
        if len(shape.sizes) > 2:
            last = f"The last layer, {layers[-1]!r}," if layers else "X"
            raise ValueError(
                f"{last} gives images of shape {shape.sizes}, but the output layer needs a vector "
                "or a sequence. Add Flatten()."
            )
        return shape if len(shape.sizes) == 2 else None

    def _follows_input(self, examples: Examples, reset: bool) -> bool:
        output = _ragged_output(self._layers_before_output(examples, reset), examples.sizes)
        return output is not None and output.ragged

    def _new_model(
        self, examples: Examples, targets: Targets, random: np.random.RandomState, private: bool
    ) -> Model:
        layers = [*self._hidden_layers(examples.shape), Dense(targets.width)]
        self.n_outputs_ = targets.width
        model = self._build(layers, examples, targets.loss, random)
        if not private and (channels := self._rescaled_channels(examples)):
            centre, spread = centre_and_spread(examples, targets.weights, channels)
            before, scale, _ = model.weights[0]
            before[:], scale[:] = centre, 1 / spread
        return model

    def _rescaled_channels(self, examples: Examples) -> int:
        """The channels that a first ``Rescale`` layer is to standardise apart; 0 without one."""
        return 0

    def _predictions(self, X: Data, lengths: Data, link: Any) -> Any:
        outputs, examples = self._outputs(X, lengths)
        return split_steps(link(outputs), examples, self._output_steps(examples, False))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags


class StackClassifier(SupervisedStack, ClassOutputs):
    """The methods of classifiers."""

    def partial_fit(
        self,
        X: Data,
        y: Data,
        classes: Data = None,
        sample_weight: Data = None,
        *,
        lengths: Data = None,
    ) -> Self:
        """Train for one epoch on these examples. The first call needs all ``classes``."""
        self._require_classes(classes)
        return self._fit(Given(X, y, sample_weight, lengths), incremental=True, classes=classes)

    def predict(self, X: Data, *, lengths: Data = None) -> Any:
        """The class of each example or step; a list of arrays if their steps differ in number."""
        return self._predictions(X, lengths, self._labels)

    def predict_proba(self, X: Data, *, lengths: Data = None) -> Any:
        """Like ``predict``, with a last axis of probabilities in the order of ``classes_``."""
        return self._predictions(X, lengths, self._probabilities)

    def predict_log_proba(self, X: Data, *, lengths: Data = None) -> Any:
        """The logarithm of ``predict_proba``."""
        return self._predictions(X, lengths, self._log_probabilities)

    def _is_multilabel(self) -> bool:
        return self.loss_name_ == "logistic"


class StackRegressor(SupervisedStack, ValueOutputs):
    """The methods of regressors."""

    def partial_fit(
        self, X: Data, y: Data, sample_weight: Data = None, *, lengths: Data = None
    ) -> Self:
        """Train for one epoch on these examples."""
        return self._fit(Given(X, y, sample_weight, lengths), incremental=True)

    def predict(self, X: Data, *, lengths: Data = None) -> Any:
        """The values for each example or step; a list of arrays if their steps differ in number."""
        return self._predictions(X, lengths, self._values)
