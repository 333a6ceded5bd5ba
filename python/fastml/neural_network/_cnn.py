"""A convolutional network for images."""

from collections.abc import Sequence
from typing import ClassVar

from sklearn.utils import Tags

from fastml._base import params
from fastml._base.types import RandomState
from fastml.neural_network._architectures import Stack
from fastml.neural_network._image_layers import Conv2D, MaxPool2D
from fastml.neural_network._layers import (
    SIZE,
    Dense,
    Dropout,
    Flatten,
    Layer,
    LayerSizes,
    ReLU,
    Rescale,
    check_layer_sizes,
)
from fastml.neural_network._operation import Shape
from fastml.neural_network._stack import INPUT_SHAPE, StackClassifier


class CNNClassifier(StackClassifier):
    """A convolutional network for images of shape (height, width) or (height, width, channels).

    Pixels are standardised by one mean and one deviation, so they may have any scale. Each block
    is a convolution, ReLU and 2 x 2 max pooling; dense layers follow. The other parameters and the
    attributes are those of :class:`NetworkClassifier`, with the defaults shown in the signature.

    Parameters
    ----------
    filters : int or sequence of int, default=(32, 64)
        The channels of each block.
    hidden_layer_sizes : int or sequence of int, default=(128,)
        The units of each dense layer.
    kernel_size : int, default=3
        The height and width of the filters.
    dropout : float, default=0.0
        The rate of dropout after each dense layer.

    See Also
    --------
    NetworkClassifier : Takes a stack of layers of your choice.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from fastml.neural_network import CNNClassifier
    >>> digits = load_digits()
    >>> images, y = digits.images[:500], digits.target[:500]
    >>> model = CNNClassifier(8, 32, learning_rate_init=0.02, random_state=0).fit(images, y)
    >>> model.predict(images[:5]).tolist()
    [0, 1, 2, 3, 4]
    """

    _rules: ClassVar[params.Rules] = {
        **StackClassifier._rules,
        "filters": params.ARRAY_LIKE | SIZE,
        "hidden_layer_sizes": params.ARRAY_LIKE | SIZE,
        "kernel_size": SIZE,
        "dropout": params.real(0.0, 1.0, "[)"),
        "input_shape": INPUT_SHAPE,
    }

    filters: LayerSizes
    hidden_layer_sizes: LayerSizes
    kernel_size: int
    dropout: float

    def __init__(
        self,
        filters: LayerSizes = (32, 64),
        hidden_layer_sizes: LayerSizes = (128,),
        *,
        kernel_size: int = 3,
        dropout: float = 0.0,
        input_shape: Sequence[int] | None = None,
        solver: str = "adam",
        alpha: float = 0.0001,
        batch_size: int | str = 64,
        learning_rate: str = "cosine",
        learning_rate_init: float = 0.002,
        max_iter: int = 10,
        tol: float | None = None,
        momentum: float = 0.9,
        clip_norm: float | None = None,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: float = 10,
        shuffle: bool = True,
        warm_start: bool = False,
        dtype: str | None = "float32",
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: int = False,
    ) -> None:
        self._keep_arguments(locals())

    def _architecture(self) -> Stack:
        return Stack(self, self._hidden_layers, self.input_shape)

    def _hidden_layers(self, shape: Shape) -> list[Layer]:
        if len(shape.sizes) < 2 or shape.ragged:
            raise ValueError(
                "CNNClassifier needs images of one size, as (n, height, width) or (n, height, "
                "width, channels). For flat rows, set input_shape."
            )
        layers: list[Layer] = [Rescale()]
        side = min(shape.sizes[:2])
        for filters in check_layer_sizes(self.filters, "filters"):
            layers += [Conv2D(filters, self.kernel_size), ReLU()]
            if side >= 2:
                layers.append(MaxPool2D(2))
                side //= 2
        layers.append(Flatten())
        for units in check_layer_sizes(self.hidden_layer_sizes, "hidden_layer_sizes"):
            layers += [Dense(units), ReLU(), *([Dropout(self.dropout)] if self.dropout else [])]
        return layers

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = tags.input_tags.sparse = self.input_shape is not None
        return tags
