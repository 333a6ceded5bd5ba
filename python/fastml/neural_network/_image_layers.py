"""Layers for images: (height, width, channels), or (height, width) for one channel."""

from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

from fastml._base.params import NONE, Rule, Rules, one_of
from fastml.neural_network._layers import SIZE, Layer, ShapeMismatch, require_one_length
from fastml.neural_network._operation import Operation, Shape

_WINDOW = SIZE | Rule(
    "a tuple of two such",
    lambda value: isinstance(value, tuple) and len(value) == 2 and all(map(SIZE.accepts, value)),
)


def _pair(window: int | tuple[int, int]) -> tuple[int, int]:
    height, width = window if isinstance(window, tuple) else (window, window)
    return int(height), int(width)


def _image(shape: Shape) -> tuple[int, int, int]:
    require_one_length(shape)
    if len(shape.sizes) < 2:
        raise ShapeMismatch("an image. Give X one image per row, or set input_shape")
    height, width, channels = (*shape.sizes, 1)[:3]
    return height, width, channels


def _window_counts(shape: Shape, window: tuple[int, int], stride: int) -> tuple[int, int]:
    height, width, _ = _image(shape)
    if window[0] > height or window[1] > width:
        raise ShapeMismatch(
            f"an image of at least {window[0]} x {window[1]}. Use a smaller window, or pool less"
        )
    return (height - window[0]) // stride + 1, (width - window[1]) // stride + 1


@dataclass(frozen=True)
class Conv2D(Layer):
    """A 2-D convolution (strictly, a cross-correlation), with a bias for each filter.

    Parameters
    ----------
    filters : int
        The number of output channels.
    kernel_size : int or (int, int), default=3
        The height and width of a filter.
    stride : int, default=1
        The distance between neighbouring windows.
    padding : {"same", "valid"}, default="same"
        ``"same"`` surrounds the image with zeros, so that only the stride shrinks it; an odd row
        or column goes last. ``"valid"`` keeps every window inside the image.

    See Also
    --------
    CNNClassifier : A ready-made stack of convolutions.

    Examples
    --------
    Four filters of 3 x 3 pixels each have 9 weights, whatever the size of the image.

    >>> import numpy as np
    >>> from fastml.neural_network import Conv2D, Flatten, NetworkClassifier, ReLU
    >>> X, y = np.random.default_rng(0).normal(size=(20, 8, 8, 1)), np.arange(20) % 2
    >>> layers = [Conv2D(4, 3), ReLU(), Flatten()]
    >>> model = NetworkClassifier(layers, max_iter=1, tol=None).fit(X, y)
    >>> [array.size for array in model.weights_[0]]
    [36, 4]
    """

    filters: int
    kernel_size: int | tuple[int, int] = 3
    _: KW_ONLY
    stride: int = 1
    padding: str = "same"

    _rules: ClassVar[Rules] = {
        "filters": SIZE,
        "kernel_size": _WINDOW,
        "stride": SIZE,
        "padding": one_of("same", "valid"),
    }

    def _output_shape(self, shape: Shape) -> Shape:
        window = _pair(self.kernel_size) if self.padding == "valid" else (1, 1)
        return Shape((*_window_counts(shape, window, int(self.stride)), int(self.filters)))

    def _weight_shapes(self, shape: Shape) -> tuple[tuple[int, ...], ...]:
        return (*_pair(self.kernel_size), _image(shape)[2], self.filters), (self.filters,)

    def _operation(self, shape: Shape, output: Shape) -> Operation:
        image, window = _image(shape), _pair(self.kernel_size)
        margins = (
            max((output.sizes[axis] - 1) * self.stride + window[axis] - image[axis], 0) // 2
            for axis in (0, 1)
        )
        sizes = (*window, self.stride, *margins)
        return Operation("convolution", (*image, False), output.for_core(), sizes=sizes)


@dataclass(frozen=True)
class Pool2D(Layer):
    """Reduces each window of each channel to one value."""

    size: int | tuple[int, int] = 2
    _: KW_ONLY
    stride: int | None = None

    _rules: ClassVar[Rules] = {"size": _WINDOW, "stride": SIZE | NONE}

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.stride is None and len(set(_pair(self.size))) > 1:
            raise ValueError(f"{type(self).__name__} needs a stride if its window is not square.")

    def _window_and_stride(self) -> tuple[int, int, int]:
        height, width = _pair(self.size)
        return height, width, int(self.stride or height)

    def _output_shape(self, shape: Shape) -> Shape:
        height, width, stride = self._window_and_stride()
        output = Shape((*_window_counts(shape, (height, width), stride), _image(shape)[2]))
        # No weights limit this work, and one example's pooling cannot be interrupted.
        if not SIZE.accepts(output.size * height * width):
            raise ShapeMismatch("windows with fewer than 2**31 values in all. Raise the stride")
        return output

    def _operation(self, shape: Shape, output: Shape) -> Operation:
        sizes = self._window_and_stride()
        return Operation(self._kind, (*_image(shape), False), output.for_core(), sizes=sizes)


@dataclass(frozen=True)
class MaxPool2D(Pool2D):
    """The largest value of each window. Rows and columns that fill no window are dropped.

    Parameters
    ----------
    size : int or (int, int), default=2
        The height and width of a window.
    stride : int, optional
        The distance between neighbouring windows; by default the size of a square window.

    See Also
    --------
    AvgPool2D : Takes the mean.

    Examples
    --------
    An image of 8 x 8 pixels shrinks to 4 x 4, so the output layer has 16 inputs.

    >>> import numpy as np
    >>> from fastml.neural_network import Flatten, MaxPool2D, NetworkClassifier
    >>> X, y = np.random.default_rng(0).normal(size=(20, 8, 8, 1)), np.arange(20) % 2
    >>> layers = [MaxPool2D(2), Flatten()]
    >>> model = NetworkClassifier(layers, max_iter=1, tol=None).fit(X, y)
    >>> len(model.weights_[-1][0])
    16
    """

    _kind = "max_pool"


@dataclass(frozen=True)
class AvgPool2D(Pool2D):
    """The mean of each window. Rows and columns that fill no window are dropped.

    Parameters
    ----------
    size : int or (int, int), default=2
        The height and width of a window.
    stride : int, optional
        The distance between neighbouring windows; by default the size of a square window.

    See Also
    --------
    MaxPool2D : Takes the largest value.

    Examples
    --------
    An image of 8 x 8 pixels shrinks to 2 x 2, so the output layer has 4 inputs.

    >>> import numpy as np
    >>> from fastml.neural_network import AvgPool2D, Flatten, NetworkClassifier
    >>> X, y = np.random.default_rng(0).normal(size=(20, 8, 8, 1)), np.arange(20) % 2
    >>> layers = [AvgPool2D(4), Flatten()]
    >>> model = NetworkClassifier(layers, max_iter=1, tol=None).fit(X, y)
    >>> len(model.weights_[-1][0])
    4
    """

    _kind = "average_pool"
