"""Whether the answer for a row is more like those of the shadows with it, or of those without.

The test of Carlini et al. 2022, "Membership inference attacks from first principles".
"""

import numpy as np
from scipy.special import betaln

from fastml._base.types import BoolArray, FloatArray

# A row's variance is drawn towards that of the typical row, which counts as this many shadows.
_PRIOR_SHADOWS = 2
# No variance is below this share of that of all answers; a full-grown tree's members have none.
_MIN_VARIANCE = 1e-6


def log_ratio(targets: FloatArray, shadows: FloatArray, trains_on: BoolArray) -> FloatArray:
    """Both have the shape (models, rows, outputs). Outputs count as independent."""
    spread = shadows.std(axis=(0, 1))
    unit = np.where(spread > 0, spread, 1.0)
    targets, shadows = targets / unit, shadows / unit
    inside, outside = (_log_density(targets, shadows, side) for side in (trains_on, ~trains_on))
    return np.asarray((inside - outside).sum(axis=2))


def _log_density(targets: FloatArray, shadows: FloatArray, chosen: BoolArray) -> FloatArray:
    """Student's t, since a few shadows give the mean and the variance only roughly."""
    weights = chosen[:, :, None]
    count = weights.sum(axis=0)
    mean = (shadows * weights).sum(axis=0) / count
    squares = (np.square(shadows - mean) * weights).sum(axis=0)
    typical = (squares / (count - 1)).mean(axis=0) if count.min() > 1 else 1.0
    freedom = count - 1 + _PRIOR_SHADOWS
    variance = np.maximum((squares + _PRIOR_SHADOWS * typical) / freedom, _MIN_VARIANCE)
    scale = np.sqrt(variance * (1 + 1 / count))
    # Rows differ little in their counts, and the gamma function is slow.
    each = np.arange(1, freedom.max() + 1)
    peak = -(betaln(0.5, each / 2) + np.log(each) / 2)[freedom - 1] - np.log(scale)
    squares = np.square((targets - mean) / scale)
    return np.asarray(peak - (freedom + 1) / 2 * np.log1p(squares / freedom))
