"""Layers for sequences: (steps, channels)."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

import numpy as np

from fastml._base.params import BOOLEAN, Rules
from fastml.neural_network._layers import SIZE, Layer, ShapeMismatch
from fastml.neural_network._operation import LayerWeights, Operation, Shape


@dataclass(frozen=True)
class Repeat(Layer):
    """Turns a vector into a sequence of copies, for one-to-many and encoder-decoder networks.

    Parameters
    ----------
    steps : int
        The length of the sequence.

    See Also
    --------
    LSTM, Recurrent : Layers that read the sequence.

    Examples
    --------
    From one number, the network counts three steps on.

    >>> import numpy as np
    >>> from fastml.neural_network import LSTM, NetworkRegressor, Repeat
    >>> X = np.linspace(0, 4, 50).reshape(-1, 1)
    >>> layers = [Repeat(3), LSTM(16, return_sequences=True)]
    >>> model = NetworkRegressor(layers, learning_rate_init=0.05, tol=None, random_state=0)
    >>> model.fit(X, X + [1, 2, 3]).predict([[2.0]]).round().tolist()
    [[3.0, 4.0, 5.0]]
    """

    steps: int

    _rules: ClassVar[Rules] = {"steps": SIZE}
    _kind = "repeat"

    def _output_shape(self, shape: Shape) -> Shape:
        if len(shape.sizes) != 1:
            raise ShapeMismatch("a vector. Put Flatten(), Recurrent or LSTM before it")
        return Shape((int(self.steps), *shape.sizes))


@dataclass(frozen=True)
class RecurrentLayer(Layer):
    """A cell whose one weight matrix has rows for the input and then for the hidden state."""

    units: int
    _: KW_ONLY
    return_sequences: bool = False

    _rules: ClassVar[Rules] = {"units": SIZE, "return_sequences": BOOLEAN}
    # The starting bias of each block of `units` columns.
    _gate_biases: ClassVar[tuple[float, ...]]

    def _output_shape(self, shape: Shape) -> Shape:
        if len(shape.sizes) != 2:
            raise ShapeMismatch(
                "a sequence (steps, channels). Give X such rows, or put before it Repeat or a "
                "recurrent layer with return_sequences=True"
            )
        if self.return_sequences:
            return Shape((shape.sizes[0], int(self.units)), shape.ragged)
        return Shape((int(self.units),))

    def _weight_shapes(self, shape: Shape) -> tuple[tuple[int, ...], ...]:
        width = len(self._gate_biases) * self.units
        return (shape.sizes[1] + self.units, width), (width,)

    def _initial_weights(self, shape: Shape, random: np.random.RandomState) -> LayerWeights:
        bound = 1 / math.sqrt(self.units)
        weights = random.uniform(-bound, bound, self._weight_shapes(shape)[0])
        return weights, np.repeat(self._gate_biases, self.units)

    def _operation(self, shape: Shape, output: Shape) -> Operation:
        sizes = (int(self.return_sequences),)
        return Operation(self._kind, shape.for_core(), output.for_core(), sizes=sizes)


@dataclass(frozen=True)
class Recurrent(RecurrentLayer):
    """A plain recurrent layer: ``h = tanh([x, h] @ weights + bias)``, from ``h = 0``.

    Parameters
    ----------
    units : int
        The size of the hidden state.
    return_sequences : bool, default=False
        Whether to give the state after every step, or only after a sequence's last.

    See Also
    --------
    LSTM : Remembers over more steps.

    Examples
    --------
    With an output at every step, it learns to repeat the step before.

    >>> import numpy as np
    >>> from fastml.neural_network import NetworkRegressor, Recurrent
    >>> X = np.random.default_rng(0).integers(0, 2, (50, 5))
    >>> y = np.pad(X[:, :-1], [(0, 0), (1, 0)])
    >>> layers = [Recurrent(8, return_sequences=True)]
    >>> model = NetworkRegressor(layers, learning_rate_init=0.02, tol=None, random_state=0)
    >>> model = model.fit(X[:, :, None], y)
    >>> (model.predict([[[1], [0], [1], [1], [0]]]) > 0.5).astype(int).tolist()
    [[0, 1, 0, 1, 1]]
    """

    _kind = "recurrent"
    _gate_biases = (0.0,)


@dataclass(frozen=True)
class LSTM(RecurrentLayer):
    """A long short-term memory layer, with input, forget, candidate and output gates.

    Parameters
    ----------
    units : int
        The size of the hidden state.
    return_sequences : bool, default=False
        Whether to give the state after every step, or only after a sequence's last.

    See Also
    --------
    RNNClassifier, RNNRegressor : Ready-made recurrent networks.
    Recurrent : A simpler layer, with a shorter memory.

    References
    ----------
    Hochreiter and Schmidhuber (1997). "Long short-term memory".

    Examples
    --------
    It learns to recall the sign of the first of six steps.

    >>> import numpy as np
    >>> from fastml.neural_network import LSTM, NetworkClassifier
    >>> X = np.random.default_rng(0).choice([-1.0, 1.0], (50, 6, 1))
    >>> y = X[:, 0, 0] > 0
    >>> model = NetworkClassifier([LSTM(8)], learning_rate_init=0.05, tol=None, random_state=0)
    >>> model.fit(X, y).score(X, y)
    1.0
    """

    _kind = "lstm"
    # An open forget gate lets gradients reach early steps from the start.
    _gate_biases = (0.0, 1.0, 0.0, 0.0)
