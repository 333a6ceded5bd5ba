"""Confidence intervals, corrected for the number of comparisons."""

import functools
import math
from dataclasses import dataclass

import numpy as np
import scipy.stats

from fastml._base.types import BoolArray, FloatArray

# The chance of any false finding in one audit. Four checks test for any harm, and each has a
# quarter. A backdoor must clear a margin as well, which chance alone does not reach.
ERROR_RATE = 0.05
CHECK_ERROR_RATE = ERROR_RATE / 4
_RESAMPLES = 4_000
# Rows are resampled in at most this many random groups, so the cost does not grow with them.
_GROUPS = 400
# A quantile needs this many resamples beyond it.
_TAIL_RESAMPLES = 2
# Intervals are widened no more than for this many rows, lest one tiny class hide harm to others.
_LEAST_ROWS = 10


@dataclass(frozen=True)
class Estimate:
    """A figure, and the interval in which sampling leaves it."""

    figure: float
    interval: tuple[float, float]

    def is_clearly_above(self, other: "Estimate", widening: float = 1.0) -> bool:
        """Whether the difference of two independent estimates is beyond chance."""
        margin = math.hypot(self.figure - self.interval[0], other.interval[1] - other.figure)
        return self.figure - other.figure > widening * margin


def confidence_for(n_comparisons: int, error_rate: float = CHECK_ERROR_RATE) -> float:
    """Bonferroni's confidence for each of several intervals that must all hold."""
    return 1 - error_rate / max(n_comparisons, 1)


def normal_reach(confidence: float) -> float:
    """How many standard errors a normal interval reaches to each side."""
    return float(scipy.stats.norm.isf((1 - confidence) / 2))


def expanded(confidence: float, n_rows: int) -> float:
    """The level at which a percentile interval on so few rows is as wide as Student's."""
    n_rows = max(n_rows, _LEAST_ROWS)
    reach = scipy.stats.t.isf((1 - confidence) / 2, n_rows - 1) * math.sqrt(n_rows / (n_rows - 1))
    return float(1 - 2 * scipy.stats.norm.sf(reach))


def share_estimate(hits: BoolArray, weights: FloatArray, confidence: float) -> Estimate:
    """A weighted share with Clopper and Pearson's interval, on Kish's effective number of rows."""
    share = float(weights[hits].sum() / weights.sum())
    n_rows, tail = weights.sum() ** 2 / np.square(weights).sum(), (1 - confidence) / 2
    n_hits, n_misses = share * n_rows, (1 - share) * n_rows
    low = scipy.stats.beta.ppf(tail, n_hits, n_misses + 1) if share > 0 else 0.0
    high = scipy.stats.beta.isf(tail, n_hits + 1, n_misses) if share < 1 else 1.0
    return Estimate(share, (float(low), float(high)))


class Bootstrap:
    """Fixed resamples of some rows, so that all models are compared on the same ones.

    *Draws* are a statistic's value on the rows themselves, followed by that on each resample.
    """

    def __init__(self, n_rows: int, seed: int) -> None:
        self._n_groups = min(n_rows, _GROUPS)
        self._group = np.random.default_rng([seed, n_rows]).permutation(n_rows) % self._n_groups

    def means(self, values: FloatArray, weights: FloatArray) -> FloatArray:
        """The draws of a weighted mean; NaN where no row has weight."""
        sums = [np.bincount(self._group, each) for each in (values * weights, weights)]
        totals, sizes = (_group_counts(self._n_groups) @ np.column_stack(sums)).T
        means: FloatArray = np.divide(totals, sizes, np.full(len(sizes), np.nan), where=sizes > 0)
        return means

    def counts(self, draw: int) -> FloatArray:
        """How often one draw takes each row."""
        return np.asarray(_group_counts(self._n_groups)[draw, self._group])


@functools.lru_cache(maxsize=2)
def _group_counts(n_groups: int) -> FloatArray:
    """How often each draw takes each group. The groups are random, so all audits can share this."""
    picks = np.random.default_rng(0).integers(n_groups, size=(_RESAMPLES + 1, n_groups))
    picks[0] = np.arange(n_groups)
    picks += n_groups * np.arange(len(picks))[:, None]
    return np.bincount(picks.ravel(), minlength=picks.size).reshape(picks.shape).astype(np.float64)


def percentile_estimate(draws: FloatArray, confidence: float) -> Estimate:
    """The percentile interval, which one huge loss does not widen downwards.

    With too few resamples for so thin a tail, the quantiles at one and two standard deviations are
    extended along the normal scale.
    """
    figure, resamples = float(draws[0]), draws[1:][np.isfinite(draws[1:])]
    if not len(resamples):
        return Estimate(figure, (-math.inf, math.inf))
    tail = (1 - confidence) / 2
    if tail * len(resamples) >= _TAIL_RESAMPLES:
        low, high = np.quantile(resamples, [tail, 1 - tail])
    else:
        ends = np.quantile(resamples, scipy.stats.norm.cdf([[-1, 1], [-2, 2]]))
        low, high = ends[1] + (normal_reach(confidence) - 2) * (ends[1] - ends[0])
    return Estimate(figure, (min(float(low), figure), max(float(high), figure)))
