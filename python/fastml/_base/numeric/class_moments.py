"""The mean and the spread of each column within each class, from one pass."""

import functools
from dataclasses import dataclass

import numpy as np

from fastml._base.types import Array, BoolArray, FloatArray
from fastml._base.validation import plain_array, require_finite
from fastml._core import bayes


@dataclass(frozen=True)
class ClassMoments:
    """The weight, mean and sum of squared deviations of each class (row) in each column."""

    weights: FloatArray
    means: FloatArray
    squares: FloatArray

    @classmethod
    def of(
        cls,
        X: FloatArray,
        codes: Array,
        weights: FloatArray | None,
        n_classes: int,
        *,
        allow_nan: bool,
    ) -> "ClassMoments":
        """Summarise dense rows. NaN is skipped if ``allow_nan``, and otherwise refused."""
        parts = bayes.class_moments(X, plain_array(codes, np.int32), weights, n_classes, allow_nan)
        moments = cls(*(part.reshape(n_classes, -1) for part in parts))
        is_finite = np.isfinite(moments.squares).all()
        # The kernel does not read rows without weight.
        if not is_finite or (weights is not None and not weights.all()):
            require_finite(X, allow_nan=allow_nan)
        return moments

    @classmethod
    def of_all(cls, X: FloatArray, weights: FloatArray | None = None) -> "ClassMoments":
        """Summarise finite dense rows as one class. A constant column's mean is exact."""
        return cls.of(plain_array(X), np.zeros(len(X), np.int32), weights, 1, allow_nan=False)

    @property
    def variances(self) -> FloatArray:
        """0 where there is no weight."""
        return np.asarray(self.squares / np.where(self.weights > 0, self.weights, 1))

    @property
    def underflows(self) -> BoolArray:
        """The columns whose classes differ by too little for float64 to hold the square."""
        present = self.weights > 0
        low = self.means.min(axis=0, where=present, initial=np.inf)
        high = self.means.max(axis=0, where=present, initial=-np.inf)
        return np.asarray((low < high) & (self.pooled().variances < np.finfo(np.float64).tiny))

    def merge(self, other: "ClassMoments") -> "ClassMoments":
        """The summary of the rows of both."""
        weights = self.weights + other.weights
        share = other.weights / np.where(weights > 0, weights, 1)
        with np.errstate(over="ignore", invalid="ignore"):
            difference = other.means - self.means
            squares = self.squares + other.squares + self.weights * share * difference * difference
            return ClassMoments(weights, self.means + share * difference, squares)

    def pooled(self) -> "ClassMoments":
        """The moments of each column over all classes."""
        classes = map(ClassMoments, self.weights, self.means, self.squares)
        total = functools.reduce(ClassMoments.merge, classes)
        if not np.isfinite(total.squares).all():
            raise ValueError("The variance of a column of X overflows float64. Scale it down.")
        return total
