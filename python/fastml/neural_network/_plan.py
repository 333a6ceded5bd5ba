"""What follows from a network's layers and its input's shape, whatever its weights."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

from fastml.neural_network._layers import Activation, Layer, ShapeMismatch
from fastml.neural_network._operation import Operation, Shape

# Their backward passes do not read their outputs, so an activation can overwrite those.
_FUSES_ACTIVATION = ("dense", "convolution", "batch_norm")
# An activation and its delta; an LSTM keeps about a dozen more values per unit.
_VALUES_PER_ACTIVATION = 2
_VALUES_PER_RECURRENT_UNIT = 12


class Plan(NamedTuple):
    """The core's operations, without weights, by the place of the layer that each starts with."""

    operations: dict[int, Operation]
    weight_shapes: list[tuple[tuple[int, ...], ...]]
    output: Shape
    values_per_example: int
    values_per_thread: int


def trace_shapes(layers: Sequence[Layer], shape: Shape) -> list[Shape]:
    """The shape that reaches each layer, and the one that leaves the last."""
    shapes = [shape]
    for place, layer in enumerate(layers):
        try:
            shapes.append(layer._output_shape(shapes[-1]))
        except ShapeMismatch as need:
            got = "sequences of differing lengths" if shapes[-1].ragged else shapes[-1].sizes
            raise ShapeMismatch(f"Layer {place}, {layer!r}, gets {got} but needs {need}.") from None
    return shapes


@functools.lru_cache
def make_plan(layers: tuple[Layer, ...], shape: Shape, *, backward: bool) -> Plan:
    """The plan of the passes. It is remembered, since it costs more than predicting a row."""
    shapes = trace_shapes(layers, shape)
    operations = _operations(layers, shapes)
    values, scratch = shape.size, 0
    for operation in operations.values():
        values += (_VALUES_PER_ACTIVATION if backward else 1) * math.prod(operation.output[:3])
        if backward and operation.kind in ("lstm", "recurrent"):
            values += _VALUES_PER_RECURRENT_UNIT * operation.input[0] * operation.output[2]
        elif operation.kind == "convolution":
            scratch = max(scratch, _convolution_scratch(operation))
    weight_shapes = [layer._weight_shapes(at) for layer, at in zip(layers, shapes, strict=False)]
    return Plan(operations, weight_shapes, shapes[-1], values, scratch)


def _operations(layers: Sequence[Layer], shapes: list[Shape]) -> dict[int, Operation]:
    operations: dict[int, Operation] = {}
    for place, layer in enumerate(layers):
        if (operation := layer._operation(shapes[place], shapes[place + 1])) is None:
            continue
        last = operations[max(operations)] if operations and isinstance(layer, Activation) else None
        if last and last.kind in _FUSES_ACTIVATION and last.activation == "identity":
            operations[max(operations)] = last._replace(activation=operation.activation)
        else:
            operations[place] = operation
    return operations


def _convolution_scratch(operation: Operation) -> int:
    """The values of a thread's padded image, and of the patches of one output row."""
    height, width, channels, _ = operation.input
    down, across = map(int, operation.sizes[:2])
    return channels * ((height + down) * (width + across) + operation.output[1] * down * across)
