"""Whether the answer for a row is more like those of the shadows with it, or of those without.

The test of Carlini et al. 2022, "Membership inference attacks from first principles".
"""

from collections.abc import Sequence

import numpy as np
import scipy.stats

from fastml._base.types import BoolArray, FloatArray
from fastml.privacy._evidence import Evidence
from fastml.privacy._rates import count_found

# A row's variance is drawn towards that of the typical row, which counts as this many shadows.
_PRIOR_SHADOWS = 2
# No variance is below this share of that of all answers; a full-grown tree's members have none.
_MIN_VARIANCE = 1e-6
# What may be added to probabilities before the logit. A forest needs about one vote, or its
# unanimous answers become outliers; a network needs next to nothing.
_SMOOTHINGS = (1e-2, 1e-1, 1e-3, 1e-6, 1e-15)
# The rounds of shadows that stand in for the model, and the rates at which they judge a smoothing.
_TRIAL_ROUNDS = 4
_TRIAL_RATES = (0.003, 0.01, 0.03, 0.1)


def membership_scores(
    target: Evidence, shadows: Sequence[Evidence], trains_on: BoolArray, period: int
) -> FloatArray:
    """Each row's log likelihood ratio of being a member."""

    def statistics(smoothing: float) -> FloatArray:
        return np.stack([shadow.statistic(smoothing) for shadow in shadows])

    smoothing = 0.0
    if target.kind == "probability":
        smoothing = max(_SMOOTHINGS, key=lambda s: _trial_power(statistics(s), trains_on, period))
    return _log_ratio(target.statistic(smoothing)[None], statistics(smoothing), trains_on).ravel()


def _trial_power(statistics: FloatArray, trains_on: BoolArray, period: int) -> float:
    """How many members the test finds in shadows. The true membership is not looked at."""
    rounds, found = np.arange(len(statistics)) // period, 0
    for held_out in range(min(_TRIAL_ROUNDS, len(statistics) // period)):
        trial = rounds == held_out
        scores = _log_ratio(statistics[trial], statistics[~trial], trains_on[~trial])
        members, others = np.sort(scores[trains_on[trial]]), np.sort(scores[~trains_on[trial]])
        allowed = (np.array(_TRIAL_RATES) * len(others)).astype(np.intp)
        found += count_found(members, others, allowed).sum()
    return float(found)


def _log_ratio(targets: FloatArray, shadows: FloatArray, trains_on: BoolArray) -> FloatArray:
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
    return np.asarray(scipy.stats.t.logpdf(targets, freedom, mean, scale))
