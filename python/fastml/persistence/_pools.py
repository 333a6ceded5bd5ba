"""All arrays of one dtype share a flat tensor, since a forest has too many for one tensor each.

An array's place is ``[tensor name, first element, shape]``.
"""

import math
from collections import Counter, defaultdict
from typing import Any

import numpy as np

from fastml._base.types import Array

# An empty array costs the file nothing, whatever its other sides are, but a loop over its rows or
# a sum along its empty axis would pay for them.
_MAX_ROWS_OF_EMPTY = 2**20
_MAX_CELLS_OF_EMPTY = 2**31
_MAX_AXES = 64


def check_shape(shape: list[int]) -> int:
    """The number of elements in an array of a shape that a file states."""
    if len(shape) > _MAX_AXES or not {int}.issuperset(map(type, shape)):
        raise ValueError("an array's shape is not a short list of integers")
    size = math.prod(shape)
    is_hollow = size == 0 and (
        math.prod(shape[: shape.index(0)]) > _MAX_ROWS_OF_EMPTY
        or math.prod(filter(None, shape)) > _MAX_CELLS_OF_EMPTY
    )
    if is_hollow or (shape and min(shape) < 0):
        raise ValueError(f"an array has the shape {shape}")
    return size


class PoolWriter:
    """Collects numeric arrays."""

    def __init__(self) -> None:
        self._parts: defaultdict[str, list[Array]] = defaultdict(list)
        self._sizes: Counter[str] = Counter()

    def add(self, array: Array) -> list[Any]:
        """The place at which the array will be stored, in C order."""
        name = array.dtype.name
        place = [name, self._sizes[name], list(array.shape)]
        self._parts[name].append(np.ravel(array))
        self._sizes[name] += array.size
        return place

    def tensors(self) -> dict[str, Array]:
        """The tensors, by name."""
        return {name: np.concatenate(parts) for name, parts in self._parts.items()}


class PoolReader:
    """Hands out views, of no more elements in all than the tensors hold."""

    def __init__(self, tensors: dict[str, Array]) -> None:
        for tensor in tensors.values():
            if tensor.ndim != 1:
                raise ValueError("a tensor is not flat")
            if tensor.dtype == bool and tensor.view(np.uint8).max(initial=0) > 1:
                raise ValueError("a boolean tensor holds other values than 0 and 1")
        self._tensors = tensors
        self._unread = sum(map(len, tensors.values()))
        self._views: dict[tuple[Any, ...], Array] = {}

    def view(self, place: list[Any]) -> Array:
        """The array at a place. One that a model holds several times is stored once."""
        name, first, shape = place
        if (view := self._views.get(key := (name, first, *shape))) is None:
            size = shape[0] if len(shape) == 1 else check_shape(shape)
            self._unread -= size
            view = self._views[key] = self._tensors[name][first : first + size]
            if self._unread < 0 or len(view) != size:
                raise ValueError("its arrays do not fit in its tensors")
            if len(shape) != 1:
                view = self._views[key] = view.reshape(shape)
        return view
