"""What trusted rows look like, whatever the units of their columns."""

from dataclasses import dataclass

import numpy as np

from fastml._base.types import BoolArray, FloatArray
from fastml._core import trim
from fastml._trim._subset import Summary

# A value is unusual in this share at either end of its column.
_TAIL = 0.05
# A typical row has at most this many times the unusual values of the upper quartile, and a few
# more, since columns that measure the same thing are extreme together.
_UNUSUAL_FACTOR = 3
_UNUSUAL_SLACK = 6


@dataclass(frozen=True)
class Profile:
    """Tells typical rows from those that an optimiser has pushed about.

    An honest extreme row is extreme in a few columns. An optimised one is so in many, or has
    values between the two that a column otherwise takes.
    """

    centre: float  # the median target
    usual: tuple[FloatArray, FloatArray]
    max_unusual: float
    # The open interval between the values of each two-valued column; all else for the others.
    interiors: tuple[FloatArray, FloatArray]
    n_two_valued: int

    @classmethod
    def of(cls, X: FloatArray, y: FloatArray) -> "Profile":
        """The profile of rows that are mostly honest."""
        X = X.astype(np.float64, copy=False)
        ordered = np.sort(X, axis=0)
        tail = int(_TAIL * len(X))
        usual = ordered[tail].copy(), ordered[-1 - tail].copy()
        quartile = float(np.quantile(trim.count_outside(X, *usual), 0.75))
        low, high = ordered[0], ordered[-1]
        two_valued = (np.nextafter(low, np.inf) < high) & ((low == X) | (high == X)).all(axis=0)
        interiors = (
            np.where(two_valued, np.nextafter(low, np.inf), -np.inf),
            np.where(two_valued, np.nextafter(high, -np.inf), np.inf),
        )
        max_unusual = _UNUSUAL_FACTOR * quartile + _UNUSUAL_SLACK
        return cls(float(np.median(y)), usual, max_unusual, interiors, int(two_valued.sum()))

    def oddness(self, X: FloatArray, _: FloatArray) -> FloatArray:
        """At most 1 for a typical row."""
        oddness = trim.count_outside(X, *self.usual) / self.max_unusual
        if self.n_two_valued:
            oddness[trim.count_outside(X, *self.interiors) < self.n_two_valued] = np.inf
        return oddness

    def outvoted_levels(self, trusted: Summary, suspects: Summary) -> BoolArray:
        """The columns that nearly always hold one value, and leave it no less among suspects."""
        low, high = self.usual

        def departures(rows: Summary) -> FloatArray:
            return rows.x_squares + rows.weight * (rows.x_mean - low) ** 2

        # The margin keeps rounding from deciding a tie.
        is_outvoted: BoolArray = departures(suspects) > (1 - 1e-6) * departures(trusted)
        return is_outvoted & np.equal(low, high)
