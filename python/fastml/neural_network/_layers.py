"""The base of all layers, and those that suit any data. Their passes are in cpp/network."""

import math
import numbers
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar, TypeAlias

import numpy as np

from fastml._base.params import NON_NEGATIVE, POSITIVE, Rules, integer, real
from fastml.neural_network._operation import LayerWeights, Operation, Shape

SIZE = integer(1, 2**31 - 1)
# The units of one layer, or of several.
LayerSizes: TypeAlias = int | Iterable[int]


def check_layer_sizes(sizes: LayerSizes, name: str) -> list[int]:
    """One size or several, as a list."""
    listed = list(sizes) if isinstance(sizes, Iterable) else [sizes]
    if not all(isinstance(size, numbers.Integral) and int(size) > 0 for size in listed):
        raise ValueError(f"{name} must be > 0 and whole numbers, got {listed}.")
    return [int(size) for size in listed]


class ShapeMismatch(ValueError):
    """A layer cannot take the shape that reaches it. The message says what it needs."""


@dataclass(frozen=True)
class Layer:
    """The description of a layer. It holds no weights, so estimators can share it."""

    _rules: ClassVar[Rules] = {}
    _kind: ClassVar[str]

    def __post_init__(self) -> None:
        for name, rule in self._rules.items():
            rule.check(name, getattr(self, name), type(self).__name__)

    def _output_shape(self, shape: Shape) -> Shape:
        return shape

    def _weight_shapes(self, shape: Shape) -> tuple[tuple[int, ...], ...]:
        return ()

    def _initial_weights(self, shape: Shape, random: np.random.RandomState) -> LayerWeights:
        """Uniform weights that keep the variance (Glorot and Bengio 2010), and a zero bias."""
        if not (shapes := self._weight_shapes(shape)):
            return ()
        *window, n_in, n_out = shapes[0]
        bound = math.sqrt(6 / (math.prod(window) * (n_in + n_out)))
        return random.uniform(-bound, bound, shapes[0]), np.zeros(n_out)

    def _operation(self, shape: Shape, output: Shape) -> Operation | None:
        return Operation(self._kind, shape.for_core(), output.for_core())


def require_one_length(shape: Shape) -> None:
    """Refuse sequences whose padding the layer would read."""
    if shape.ragged:
        raise ShapeMismatch("sequences of one length. Put Recurrent or LSTM before it")


@dataclass(frozen=True)
class Dense(Layer):
    """A fully connected layer, applied to a vector or to each step of a sequence.

    Parameters
    ----------
    units : int
        The number of outputs.

    See Also
    --------
    NetworkClassifier, NetworkRegressor : Train a stack of layers.

    Examples
    --------
    A layer of 8 units over 3 columns has a weight for each pair, and a bias for each unit.

    >>> import numpy as np
    >>> from fastml.neural_network import Dense, NetworkClassifier, ReLU
    >>> X, y = np.random.default_rng(0).normal(size=(20, 3)), np.arange(20) % 2
    >>> model = NetworkClassifier([Dense(8), ReLU()], max_iter=1, tol=None).fit(X, y)
    >>> [array.shape for array in model.weights_[0]]
    [(3, 8), (8,)]
    """

    units: int

    _rules: ClassVar[Rules] = {"units": SIZE}
    _kind = "dense"

    def _output_shape(self, shape: Shape) -> Shape:
        if len(shape.sizes) > 2:
            raise ShapeMismatch("a vector or a sequence. Put Flatten() before it")
        return Shape((*shape.sizes[:-1], int(self.units)), shape.ragged)

    def _weight_shapes(self, shape: Shape) -> tuple[tuple[int, ...], ...]:
        return (shape.sizes[-1], self.units), (self.units,)


@dataclass(frozen=True)
class Flatten(Layer):
    """Turns an image, or a sequence of fixed length, into a vector.

    Examples
    --------
    Three channels of 8 x 8 pixels become 192 inputs of the output layer.

    >>> import numpy as np
    >>> from fastml.neural_network import Conv2D, Flatten, NetworkClassifier, ReLU
    >>> X, y = np.random.default_rng(0).normal(size=(20, 8, 8, 1)), np.arange(20) % 2
    >>> layers = [Conv2D(3), ReLU(), Flatten()]
    >>> model = NetworkClassifier(layers, max_iter=1, tol=None).fit(X, y)
    >>> len(model.weights_[-1][0])
    192
    """

    def _output_shape(self, shape: Shape) -> Shape:
        require_one_length(shape)
        return Shape((shape.size,))

    def _operation(self, shape: Shape, output: Shape) -> None:
        return None


@dataclass(frozen=True)
class Dropout(Layer):
    """Zeroes values at random in training, and scales up the rest.

    Parameters
    ----------
    rate : float, default=0.5
        The share of values that is zeroed.

    References
    ----------
    Srivastava et al. (2014). "Dropout: a simple way to prevent neural networks from overfitting".

    Examples
    --------
    Values are dropped in training only, so predictions repeat.

    >>> import numpy as np
    >>> from fastml.neural_network import Dense, Dropout, NetworkClassifier, ReLU
    >>> X, y = np.random.default_rng(0).normal(size=(20, 3)), np.arange(20) % 2
    >>> layers = [Dense(8), ReLU(), Dropout(0.5)]
    >>> model = NetworkClassifier(layers, max_iter=1, tol=None).fit(X, y)
    >>> np.array_equal(model.predict_proba(X), model.predict_proba(X))
    True
    """

    rate: float = 0.5

    _rules: ClassVar[Rules] = {"rate": real(0.0, 1.0, "[)")}

    def _operation(self, shape: Shape, output: Shape) -> Operation:
        return Operation("dropout", shape.for_core(), output.for_core(), numbers=(self.rate,))


@dataclass(frozen=True)
class BatchNorm(Layer):
    """Standardises each channel (the last axis), and then applies a learned gain and bias.

    Training uses the mean and variance of the minibatch, and prediction their running averages.

    Parameters
    ----------
    momentum : float, default=0.1
        The weight of the newest minibatch in the running averages.
    epsilon : float, default=1e-5
        Added to each variance.

    References
    ----------
    Ioffe and Szegedy (2015). "Batch normalization: accelerating deep network training by reducing
    internal covariate shift".

    Examples
    --------
    As the first layer, it learns the mean of each column.

    >>> import numpy as np
    >>> from fastml.neural_network import BatchNorm, NetworkClassifier
    >>> X, y = np.array([[90.0, 1.0], [110.0, 3.0]]), [0, 1]
    >>> model = NetworkClassifier([BatchNorm()], max_iter=100, tol=None).fit(X, y)
    >>> gain, bias, mean, variance = model.weights_[0]
    >>> mean.round().tolist()
    [100.0, 2.0]
    """

    _: KW_ONLY
    momentum: float = 0.1
    epsilon: float = 1e-5

    _rules: ClassVar[Rules] = {"momentum": real(0.0, 1.0, "(]"), "epsilon": POSITIVE}

    def _weight_shapes(self, shape: Shape) -> tuple[tuple[int, ...], ...]:
        """Gain, bias, running mean and running variance."""
        return (shape.sizes[-1:],) * 4

    def _initial_weights(self, shape: Shape, random: np.random.RandomState) -> LayerWeights:
        return tuple(np.full(shape.sizes[-1], value) for value in (1.0, 0.0, 0.0, 1.0))

    def _operation(self, shape: Shape, output: Shape) -> Operation:
        numbers = (self.momentum, self.epsilon)
        return Operation("batch_norm", shape.for_core(), output.for_core(), numbers=numbers)


@dataclass(frozen=True)
class Activation(Layer):
    """A function of each value alone."""

    _function: ClassVar[str]

    def _operation(self, shape: Shape, output: Shape) -> Operation:
        return Operation("repeat", shape.for_core(), output.for_core(), activation=self._function)


@dataclass(frozen=True)
class ReLU(Activation):
    """The activation ``max(x, 0)``.

    See Also
    --------
    Tanh, Sigmoid : Other activations.

    Examples
    --------
    Dense layers alone make a linear model. With an activation they can part two rings.

    >>> from sklearn.datasets import make_circles
    >>> from fastml.neural_network import Dense, NetworkClassifier, ReLU
    >>> X, y = make_circles(100, factor=0.4, noise=0.05, random_state=0)
    >>> options = {"learning_rate_init": 0.1, "tol": None, "random_state": 0}
    >>> NetworkClassifier([Dense(16), ReLU()], **options).fit(X, y).score(X, y)
    1.0
    """

    _function = "relu"


@dataclass(frozen=True)
class Sigmoid(Activation):
    """The activation ``1 / (1 + exp(-x))``.

    See Also
    --------
    ReLU, Tanh : Other activations.

    Examples
    --------
    Dense layers alone make a linear model. With an activation they can part two rings.

    >>> from sklearn.datasets import make_circles
    >>> from fastml.neural_network import Dense, NetworkClassifier, Sigmoid
    >>> X, y = make_circles(100, factor=0.4, noise=0.05, random_state=0)
    >>> options = {"learning_rate_init": 0.1, "tol": None, "random_state": 0}
    >>> NetworkClassifier([Dense(16), Sigmoid()], **options).fit(X, y).score(X, y)
    1.0
    """

    _function = "logistic"


@dataclass(frozen=True)
class Tanh(Activation):
    """The activation ``tanh(x)``.

    See Also
    --------
    ReLU, Sigmoid : Other activations.

    Examples
    --------
    Dense layers alone make a linear model. With an activation they can part two rings.

    >>> from sklearn.datasets import make_circles
    >>> from fastml.neural_network import Dense, NetworkClassifier, Tanh
    >>> X, y = make_circles(100, factor=0.4, noise=0.05, random_state=0)
    >>> options = {"learning_rate_init": 0.1, "tol": None, "random_state": 0}
    >>> NetworkClassifier([Dense(16), Tanh()], **options).fit(X, y).score(X, y)
    1.0
    """

    _function = "tanh"


# The layers that follow a Dense one, by scikit-learn's name of the activation.
ACTIVATIONS: dict[str, tuple[Layer, ...]] = {
    "identity": (),
    "logistic": (Sigmoid(),),
    "tanh": (Tanh(),),
    "relu": (ReLU(),),
}


@dataclass(frozen=True)
class Rescale(Layer):
    """``(x - before) * scale + after``, per channel. The three arrays are never trained."""

    _kind = "rescale"

    def _weight_shapes(self, shape: Shape) -> tuple[tuple[int, ...], ...]:
        return (shape.sizes[-1:],) * 3

    def _initial_weights(self, shape: Shape, random: np.random.RandomState) -> LayerWeights:
        return tuple(np.full(shape.sizes[-1], value) for value in (0.0, 1.0, 0.0))


@dataclass(frozen=True)
class GaussianNoise(Layer):
    """Adds noise of this standard deviation in training."""

    deviation: float

    _rules: ClassVar[Rules] = {"deviation": NON_NEGATIVE}

    def _operation(self, shape: Shape, output: Shape) -> Operation:
        return Operation("noise", shape.for_core(), output.for_core(), numbers=(self.deviation,))
