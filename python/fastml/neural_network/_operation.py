"""Shapes of examples, and layers in the form that the compiled core takes."""

import math
from typing import NamedTuple, TypeAlias

from fastml._base.types import FloatArray

# The arrays of one layer: weights and bias first, if it learns.
LayerWeights: TypeAlias = tuple[FloatArray, ...]
# Height, width, channels, and whether the height varies among examples.
CoreShape: TypeAlias = tuple[int, int, int, bool]


class Shape(NamedTuple):
    """One example: (size,), (steps, channels), (height, width) or (height, width, channels)."""

    sizes: tuple[int, ...]
    # Whether these are sequences of differing lengths, padded to sizes[0] steps.
    ragged: bool = False

    @property
    def size(self) -> int:
        """The number of values."""
        return math.prod(self.sizes)

    def for_core(self) -> CoreShape:
        """The shape, with two axes read as a sequence."""
        sizes = self.sizes
        return sizes[0] if len(sizes) > 1 else 1, math.prod(sizes[1:-1]), sizes[-1], self.ragged


class Operation(NamedTuple):
    """A layer with its shapes and weights; see cpp/network/blueprint.cpp."""

    kind: str
    input: CoreShape
    output: CoreShape
    arrays: LayerWeights = ()
    sizes: tuple[int, ...] = ()
    numbers: tuple[float, ...] = ()
    activation: str = "identity"
