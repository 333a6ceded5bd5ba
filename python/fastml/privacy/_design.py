"""Rows made ready for a private linear fit: standardised by noisy moments, with a noisy size."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from fastml._base.types import FloatArray, Matrix
from fastml.privacy._box import Box, NoisyMoments
from fastml.privacy._mechanism import Budget

# The share of the budget that standardising takes.
MOMENTS_SHARE = 0.1
# Noise of this size, relative to a standardised column, is not worth down-weighting rows for.
NEGLIGIBLE_NOISE = 0.003


@dataclass(frozen=True)
class Design:
    """Standardised rows. Only ``rows`` and ``squared_lengths`` are secret.

    Lengths include a 1 for the intercept.
    """

    rows: FloatArray
    squared_lengths: FloatArray
    count: float
    # A row is (x - centre) * factor, for x within the bounds.
    centre: FloatArray
    factor: FloatArray
    typical_length: float
    longest_length: float

    @classmethod
    def release(cls, X: Matrix, box: Box, budget: Budget, share: float) -> Self:
        """Clip and standardise checked rows."""
        rows = box.to_unit(X)
        moments = NoisyMoments.release(rows, np.zeros(len(rows), np.int32), 1, budget, share)
        mean, variance = moments.means[0], moments.variances[0]
        inverse_spread = (box.half > 0) / np.sqrt(variance)
        rows -= mean
        rows *= inverse_spread
        return cls(
            rows=rows,
            squared_lengths=1 + np.einsum("ij,ij->i", rows, rows),
            count=float(moments.counts[0]),
            centre=box.middle + box.half * mean,
            factor=box.inverse_half * inverse_spread,
            typical_length=math.sqrt(1 + np.count_nonzero(box.half)),
            longest_length=math.sqrt(1 + np.square((1 + np.abs(mean)) * inverse_spread).sum()),
        )

    def radius(self, affordable: float) -> float:
        """The length beyond which rows are down-weighted: no less than that of a typical row."""
        return min(max(affordable, self.typical_length), self.longest_length)

    def in_user_units(self, coef: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The weights and the intercept of coefficients whose last entry is the intercept."""
        weights = coef[..., :-1] * self.factor
        return weights, coef[..., -1] - weights @ self.centre
