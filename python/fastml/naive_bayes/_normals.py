"""One normal distribution per class and column."""

import contextlib
from dataclasses import dataclass

import numpy as np

from fastml._base.types import Array, FloatArray
from fastml._base.validation import plain_array
from fastml._core import bayes

_EPS, _TINY = np.finfo(np.float64).eps, np.finfo(np.float64).tiny
# Its square still fits in float64.
_LARGEST_DEVIATION = 1e154
_ROOT_TWO_PI = np.sqrt(2 * np.pi)
_FACTORS_PER_LOG = 32


def _sums_of_logs(rows: FloatArray) -> FloatArray:
    """A logarithm for each cell would be most of the work of predicting one wide row."""
    starts = np.arange(0, rows.shape[1], _FACTORS_PER_LOG)
    with contextlib.suppress(FloatingPointError), np.errstate(over="raise", under="raise"):
        rows = np.multiply.reduceat(rows, starts, axis=1)
    return np.asarray(np.log(rows).sum(axis=1))


@dataclass(frozen=True)
class Normals:
    """Independent normal densities, in the form that is quickest to evaluate."""

    means: FloatArray
    scales: FloatArray  # 1 / standard deviation; 0 leaves a column out

    @classmethod
    def of(cls, means: FloatArray, variances: FloatArray) -> "Normals":
        """Without variance a density is the narrowest that float64 can tell from a point."""
        means, variances = plain_array(means, np.float64), plain_array(variances, np.float64)
        is_telling: Array = np.ones(means.shape[1], dtype=bool)
        if not variances.all():
            # A column that is the same point in every class says nothing about the class.
            is_telling = variances.any(axis=0) | (means != means[0]).any(axis=0)
            spacing = np.minimum(_EPS * np.abs(means).max(axis=0), _LARGEST_DEVIATION)
            narrowest = np.maximum(spacing**2, _TINY)
            variances = np.where(variances > 0, variances, narrowest)
        scales = np.sqrt(variances)
        return cls(means, np.divide(is_telling.astype(np.float64), scales, out=scales))

    def log_density(self, X: FloatArray, *, skip_missing: bool = False) -> FloatArray:
        """Of each row under each class; if ``skip_missing``, of its cells that are not NaN."""
        logs = bayes.scaled_distances(X, self.means, self.scales)
        logs *= -0.5
        is_used = self.scales[0] > 0
        scales = self.scales if is_used.all() else np.where(is_used, self.scales, _ROOT_TWO_PI)
        if skip_missing:
            logs += ~np.isnan(X) @ np.log(scales / _ROOT_TWO_PI).T
        else:
            logs += _sums_of_logs(scales) - scales.shape[1] * np.log(_ROOT_TWO_PI)
        return logs

    def gradient(self, X: FloatArray, weights: FloatArray) -> FloatArray:
        """Of ``sum(weights * log_density(X))``, with respect to X."""
        precisions, centre = self.scales**2, self.means[0]
        pull = weights @ ((self.means - centre) * precisions)
        return np.asarray(pull - (X - centre) * (weights @ precisions))
