"""The centre and spread of the data, for networks that standardise their own input."""

import math

import numpy as np

from fastml._base.types import FloatArray
from fastml.neural_network._examples import Examples

# Scaling needs no more precision than evenly spaced rows with this many values give.
_SAMPLE_VALUES = 2**19
_LEAST_ROWS = 16


def centre_and_spread(examples: Examples, *, per_column: bool) -> tuple[FloatArray, float]:
    """The mean of each column or of all, and the root mean square about it (1 if that is noise)."""
    n_rows = max(_LEAST_ROWS, _SAMPLE_VALUES // examples.shape.size)
    sample = examples.take(slice(None, None, math.ceil(len(examples) / n_rows))).dense(np.float64)
    # In units of the largest value, no square overflows.
    unit = float(np.abs(sample).max()) or 1.0
    sample = sample / unit
    centre = sample.mean(axis=0) if per_column else np.full(sample.shape[1], sample.mean())
    spread = math.sqrt(np.mean(np.square(sample - centre)))
    is_noise = spread <= len(sample) * np.finfo(np.float64).eps
    return centre * unit, 1.0 if is_noise else spread * unit
