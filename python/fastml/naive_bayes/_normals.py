"""One normal distribution per class and column."""

from dataclasses import dataclass

import numpy as np

from fastml._base.types import Array, FloatArray
from fastml._base.validation import plain_array
from fastml._core import bayes

_EPS, _TINY = np.finfo(np.float64).eps, np.finfo(np.float64).tiny
# Its square still fits in float64.
_LARGEST_DEVIATION = 1e154


@dataclass(frozen=True)
class Normals:
    """Independent normal densities, in the form that is quickest to evaluate."""

    means: FloatArray
    scales: FloatArray  # 1 / standard deviation; 0 leaves a column out
    log_peaks: FloatArray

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
        # In place, since for one wide row these tables are most of the work.
        scales, log_peaks = np.sqrt(variances), np.log(variances)
        np.divide(is_telling.astype(np.float64), scales, out=scales)
        log_peaks += np.log(2 * np.pi)
        log_peaks *= -0.5 * is_telling
        return cls(means, scales, log_peaks)

    def log_density(self, X: FloatArray, *, skip_missing: bool = False) -> FloatArray:
        """Of each row under each class; if ``skip_missing``, of its cells that are not NaN."""
        logs = bayes.scaled_distances(X, self.means, self.scales)
        logs *= -0.5
        logs += ~np.isnan(X) @ self.log_peaks.T if skip_missing else self.log_peaks.sum(axis=1)
        return logs

    def gradient(self, X: FloatArray, weights: FloatArray) -> FloatArray:
        """Of ``sum(weights * log_density(X))``, with respect to X."""
        precisions, centre = self.scales**2, self.means[0]
        pull = weights @ ((self.means - centre) * precisions)
        return np.asarray(pull - (X - centre) * (weights @ precisions))
