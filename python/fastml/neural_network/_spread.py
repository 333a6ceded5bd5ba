"""The centre and spread of the data, for networks that standardise their own input."""

import math

import numpy as np

from fastml._base.types import FloatArray
from fastml.neural_network._examples import Examples, real_steps

# Scaling needs no more precision than evenly spaced examples with this many values give.
_SAMPLE_VALUES = 2**18
_LEAST_EXAMPLES = 16


def centre_and_spread(
    examples: Examples, weights: FloatArray | None, channels: int, *, pooled: bool = False
) -> tuple[FloatArray, FloatArray]:
    """Each channel's mean and standard deviation, or one ``pooled`` deviation. None is zero."""
    values, weights = _sample(examples, weights, channels)
    # About its first value a constant channel is exactly zero, and in these units no square
    # overflows.
    offsets = values - values[0]
    units = np.abs(offsets).max(axis=None if pooled else 0)
    units = np.where(units > 0, units, 1.0)
    offsets /= units
    means = np.average(offsets, axis=0, weights=weights)
    variances = np.average(np.square(offsets - means), axis=0, weights=weights)
    spreads = np.sqrt(variances.mean() if pooled else variances) * units
    sizes = np.abs(values[0]).mean() if pooled else np.abs(values[0])
    is_rounding_noise = spreads <= 4 * np.finfo(np.float64).eps * sizes
    return values[0] + means * units, np.where(is_rounding_noise, 1.0, spreads)


def _sample(
    examples: Examples, weights: FloatArray | None, channels: int
) -> tuple[FloatArray, FloatArray | None]:
    """The real positions of some examples that count in training, and their weights."""
    rows = np.arange(len(examples)) if weights is None else np.flatnonzero(weights)
    wanted = max(_LEAST_EXAMPLES, _SAMPLE_VALUES // examples.shape.size)
    rows = rows[:: math.ceil(len(rows) / wanted)]
    sample = examples.take(rows)
    values = sample.dense(np.float64).reshape(len(rows), -1, channels)
    counts = values.shape[1] if sample.lengths is None else sample.lengths
    if sample.lengths is not None:
        values = values[real_steps(sample.lengths, values.shape[1])]
    return values.reshape(-1, channels), None if weights is None else weights[rows].repeat(counts)
