"""Networks of the user's own layers."""

from collections.abc import Sequence
from typing import ClassVar

from fastml._base import params
from fastml._base.types import RandomState
from fastml.neural_network._architectures import Stack
from fastml.neural_network._layers import Dense, Layer, ReLU
from fastml.neural_network._operation import Shape
from fastml.neural_network._stack import (
    INPUT_SHAPE,
    BaseStack,
    StackClassifier,
    StackRegressor,
)

_DEFAULT_LAYERS = (Dense(100), ReLU())
_LAYERS = params.Rule(
    "a list of layers, such as [Dense(64), ReLU()],",
    lambda value: (
        isinstance(value, list | tuple) and all(isinstance(layer, Layer) for layer in value)
    ),
)


class _OwnLayers(BaseStack):
    """The parameters that the classifier and the regressor share."""

    _rules: ClassVar[params.Rules] = {
        **BaseStack._rules,
        "layers": _LAYERS | params.NONE,
        "input_shape": INPUT_SHAPE,
    }

    layers: Sequence[Layer] | None

    def __init__(
        self,
        layers: Sequence[Layer] | None = None,
        *,
        input_shape: Sequence[int] | None = None,
        solver: str = "adam",
        alpha: float = 0.0001,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 0.001,
        max_iter: int = 200,
        tol: float | None = 1e-4,
        momentum: float = 0.9,
        clip_norm: float | None = None,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: float = 10,
        shuffle: bool = True,
        warm_start: bool = False,
        dtype: str | None = None,
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: int = False,
    ) -> None:
        self._keep_arguments(locals())

    def _architecture(self) -> Stack:
        return Stack(self, self._hidden_layers, self.input_shape)

    def _hidden_layers(self, shape: Shape) -> list[Layer]:
        return list(_DEFAULT_LAYERS if self.layers is None else self.layers)


class NetworkClassifier(_OwnLayers, StackClassifier):
    """A stack of layers, trained on the cross-entropy.

    A dense layer with one output per class is added at the end. If the stack gives a sequence,
    every step is classified.

    Parameters
    ----------
    layers : list of layers, optional
        The hidden layers; by default ``[Dense(100), ReLU()]``.
    input_shape : tuple of int, optional
        The shape of the image or sequence that each flat row of X stands for.
    solver : {"adam", "sgd"}, default="adam"
        Adam, or SGD with Nesterov's momentum.
    alpha : float, default=0.0001
        Weight decay: the L2 penalty on the weights, relative to a batch's summed loss.
    batch_size : int or "auto", default="auto"
        Examples per step; "auto" is 200.
    learning_rate : {"constant", "cosine", "invscaling", "adaptive"}, default="constant"
        Keep the rate, lower it to zero over ``max_iter`` epochs, divide it by ``sqrt(t_ + 1)``, or
        divide it by 5 whenever progress stalls.
    learning_rate_init : float, default=0.001
        The first learning rate.
    max_iter : int, default=200
        The most epochs.
    tol : float or None, default=1e-4
        The least gain that counts as progress. With None the training loss stops nothing, and
        reaching ``max_iter`` draws no warning.
    momentum : float, default=0.9
        The momentum of "sgd".
    clip_norm : float, optional
        A batch's gradient is shortened to this length.
    early_stopping : bool, default=False
        Whether to measure progress on a validation set, and keep the weights that score best.
    validation_fraction : float, default=0.1
        The share of examples split off for that, unless ``fit`` gets ``X_val``.
    n_iter_no_change : int, default=10
        Training stops after more than this many epochs without progress.
    shuffle : bool, default=True
        Whether each epoch takes the examples in a new order.
    warm_start : bool, default=False
        Whether ``fit`` continues from the fitted weights.
    dtype : {"float32", "float64"}, optional
        The precision of the network; by default float32 if X is, and otherwise float64.
    n_jobs : int, optional
        The most threads; by default all.
    random_state : int, RandomState or Generator, optional
        Seeds the first weights, the shuffles, dropout and the validation split.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    layers_ : list of layers
        All layers, with the output layer.
    weights_ : list of tuple of ndarray
        The arrays of each of those layers: weights, bias, and running mean and variance.
    input_shape_ : tuple
        The shape of one example, with None for a number of steps that may vary.
    n_outputs_ : int
        The units of the output layer.
    loss_name_ : str
        "softmax", "logistic" (several labels per example) or "squared".
    loss_, best_loss_, loss_curve_
        The last and least training loss, and that of each epoch.
    validation_scores_, best_validation_score_
        The score after each epoch and the best one, or None without a validation set.
    n_iter_, t_ : int
        The epochs of the last call, and the examples seen in all.
    n_features_in_ : int
        The values of one example, or of one step if their number may vary.

    See Also
    --------
    MLPClassifier, CNNClassifier, RNNClassifier : Ready-made stacks.

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> from fastml.neural_network import Dense, NetworkClassifier, ReLU
    >>> X, y = make_circles(100, factor=0.4, noise=0.05, random_state=0)
    >>> model = NetworkClassifier(
    ...     [Dense(16), ReLU()], learning_rate_init=0.05, max_iter=100, tol=None, random_state=0
    ... )
    >>> model.fit(X, y).score(X, y)
    1.0
    """


class NetworkRegressor(_OwnLayers, StackRegressor):
    """A stack of layers, trained on the squared error.

    A dense layer with one output per column of y is added at the end. If the stack gives a
    sequence, y has shape (n, steps) or (n, steps, outputs). Parameters and attributes are those of
    :class:`NetworkClassifier`, without ``classes_``.

    See Also
    --------
    MLPRegressor, RNNRegressor : Ready-made stacks.

    Examples
    --------
    >>> import numpy as np
    >>> from fastml.neural_network import Dense, NetworkRegressor, ReLU
    >>> X = np.linspace(-2, 2, 100).reshape(-1, 1)
    >>> layers = [Dense(32), ReLU()]
    >>> model = NetworkRegressor(layers, learning_rate_init=0.05, tol=None, random_state=0)
    >>> model.fit(X, X[:, 0] ** 2).predict([[-1.0], [2.0]]).round().tolist()
    [1.0, 4.0]
    """
