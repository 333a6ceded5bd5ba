"""Recurrent networks for sequences."""

from typing import ClassVar

from sklearn.utils import Tags

from fastml._base import params
from fastml._base.types import RandomState
from fastml.neural_network._architectures import Stack
from fastml.neural_network._layers import (
    SIZE,
    Dropout,
    Layer,
    LayerSizes,
    Rescale,
    check_layer_sizes,
)
from fastml.neural_network._operation import Shape
from fastml.neural_network._sequence_layers import LSTM, Recurrent
from fastml.neural_network._stack import BaseStack, StackClassifier, StackRegressor

_CELLS = {"lstm": LSTM, "plain": Recurrent}


class _RecurrentLayers(BaseStack):
    """The parameters that the classifier and the regressor share."""

    _rules: ClassVar[params.Rules] = {
        **BaseStack._rules,
        "hidden_layer_sizes": params.ARRAY_LIKE | SIZE,
        "cell": params.one_of(*_CELLS),
        "return_sequences": params.BOOLEAN,
        "dropout": params.real(0.0, 1.0, "[)"),
    }

    hidden_layer_sizes: LayerSizes
    cell: str
    return_sequences: bool
    dropout: float

    def __init__(
        self,
        hidden_layer_sizes: LayerSizes = (64,),
        *,
        cell: str = "lstm",
        return_sequences: bool = False,
        dropout: float = 0.0,
        solver: str = "adam",
        alpha: float = 0.0001,
        batch_size: int | str = 32,
        learning_rate: str = "cosine",
        learning_rate_init: float = 0.01,
        max_iter: int = 60,
        tol: float | None = None,
        momentum: float = 0.9,
        clip_norm: float | None = 1.0,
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
        return Stack(self, self._hidden_layers, reads_sequences=True)

    def _hidden_layers(self, shape: Shape) -> list[Layer]:
        sizes = check_layer_sizes(self.hidden_layer_sizes, "hidden_layer_sizes")
        if not sizes:
            raise ValueError("hidden_layer_sizes must hold the size of at least one layer.")
        layers: list[Layer] = [Rescale()]
        for place, units in enumerate(sizes, 1):
            every_step = self.return_sequences or place < len(sizes)
            layers.append(_CELLS[self.cell](units, return_sequences=every_step))
            if self.dropout:
                layers.append(Dropout(self.dropout))
        return layers

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = tags.input_tags.sparse = False
        return tags


class RNNClassifier(_RecurrentLayers, StackClassifier):
    """A recurrent network that classifies sequences, or each of their steps.

    X is a list of (steps, channels) arrays, or one padded array with ``lengths``. Without the last
    axis there is one channel. The network standardises each channel itself. The other parameters
    and the attributes are those of :class:`NetworkClassifier`, with the defaults of the signature.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int, default=(64,)
        The units of each recurrent layer.
    cell : {"lstm", "plain"}, default="lstm"
        :class:`LSTM` or :class:`Recurrent`.
    return_sequences : bool, default=False
        Whether there is an output at every step, or one per sequence.
    dropout : float, default=0.0
        The rate of dropout after each recurrent layer.

    See Also
    --------
    NetworkClassifier : Takes a stack of layers of your choice.

    Examples
    --------
    The sequences may differ in length.

    >>> import numpy as np
    >>> from fastml.neural_network import RNNClassifier
    >>> rising = [np.linspace(0, 1, steps) for steps in range(3, 9)]
    >>> X, y = rising + [each[::-1] for each in rising], ["up"] * 6 + ["down"] * 6
    >>> model = RNNClassifier(16, random_state=0).fit(X, y)
    >>> model.predict([[0.1, 0.4, 0.9], [1.0, 0.8, 0.5, 0.1]]).tolist()
    ['up', 'down']
    """


class RNNRegressor(_RecurrentLayers, StackRegressor):
    """A recurrent network that predicts values for sequences, or for each of their steps.

    Input, parameters and attributes are those of :class:`RNNClassifier`, without ``classes_``.

    See Also
    --------
    NetworkRegressor : Takes a stack of layers of your choice.

    Examples
    --------
    It learns to add up a sequence.

    >>> import numpy as np
    >>> from fastml.neural_network import RNNRegressor
    >>> X = np.random.default_rng(0).uniform(0, 1, (100, 4))
    >>> model = RNNRegressor(8, random_state=0).fit(X, X.sum(axis=1))
    >>> model.predict([[0.2, 0.3, 0.1, 0.4], [0.9, 0.6, 0.8, 0.7]]).round().tolist()
    [1.0, 3.0]
    """
