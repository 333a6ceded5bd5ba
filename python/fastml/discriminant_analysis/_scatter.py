"""How rows spread about their class means, and covariances made from that."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from fastml._base.memory import require_memory
from fastml._base.moments import summarise
from fastml._base.numeric.class_moments import ClassMoments
from fastml._base.types import Array, FloatArray, IntArray
from fastml._base.validation import plain_array
from fastml._core.moments import sum_products_in_groups


def rows_by_class(codes: Array, n_classes: int) -> list[IntArray]:
    """The ascending indices of each class's rows."""
    ends = np.cumsum(np.bincount(codes, minlength=n_classes))
    # NumPy sorts narrow integers by counting.
    order = np.argsort(codes.astype(np.min_scalar_type(n_classes)), kind="stable")
    return np.split(order, ends[:-1])


def scatter_within(
    X: FloatArray,
    codes: Array,
    weights: FloatArray | None,
    means: FloatArray,
    *,
    float32: bool = False,
) -> FloatArray:
    """The sums of products of the rows less their class means.

    The total scatter less that between the classes would be simpler, but cancels when the classes
    are far apart.
    """
    require_memory(32.0 * X.shape[1] ** 2, "The covariance", "Use fewer columns.")
    groups = plain_array(codes, np.int32)
    sums = sum_products_in_groups(X, weights, groups, plain_array(means), float32=float32)
    if not np.isfinite(sums.diagonal()).all():
        raise ValueError("The squares of X overflow float64. Scale the data down.")
    return sums[:-1, :-1]


@dataclass(frozen=True)
class ClassScatter:
    """Class moments, and sums of products about the class means.

    ``scatters`` holds one matrix per class, or their sum alone.
    """

    moments: ClassMoments
    scatters: FloatArray

    @classmethod
    def of(
        cls,
        X: FloatArray,
        codes: Array,
        weights: FloatArray | None,
        n_classes: int,
        *,
        per_class: bool,
    ) -> "ClassScatter":
        """Summarise dense rows."""
        moments = ClassMoments.of(X, codes, weights, n_classes, allow_nan=False)
        if not per_class:
            return cls(moments, scatter_within(X, codes, weights, moments.means)[None])
        require_memory(
            8.0 * (n_classes + 3) * X.shape[1] ** 2, "The covariance", "Use fewer columns."
        )
        scatters = np.empty((n_classes, X.shape[1], X.shape[1]))
        for at, rows in enumerate(rows_by_class(codes, n_classes)):
            scatters[at] = summarise(X, weights=weights, rows=rows).scatter
        return cls(moments, scatters)

    @property
    def counts(self) -> FloatArray:
        """The weight of each class."""
        return self.moments.weights[:, 0]

    def merge(self, other: "ClassScatter") -> "ClassScatter":
        """The summary of the rows of both."""
        moments = self.moments.merge(other.moments)
        gain = self.counts * other.counts / np.where(moments.weights > 0, moments.weights, 1)[:, 0]
        offsets = np.sqrt(gain)[:, None] * (other.moments.means - self.moments.means)
        offsets = offsets.reshape(len(self.scatters), -1, offsets.shape[1])
        return ClassScatter(moments, self.scatters + other.scatters + offsets.mT @ offsets)

    def pooled_covariance(self) -> FloatArray:
        """The covariance of the rows about their class means."""
        return np.asarray(self.scatters.sum(axis=0) / self.counts.sum())

    def mean_covariance(self, priors: FloatArray) -> FloatArray:
        """The classes' covariances, averaged by their priors where they were kept apart."""
        if len(self.scatters) == 1:
            return self.pooled_covariance()
        return np.tensordot(priors / np.where(self.counts > 0, self.counts, 1), self.scatters, 1)

    def total_covariance(self) -> FloatArray:
        """The covariance of all rows."""
        offsets = self.moments.means - self.moments.pooled().means
        between: FloatArray = offsets.T * (self.counts / self.counts.sum()) @ offsets
        return self.pooled_covariance() + between


def shrunk(covariance: FloatArray, shrinkage: float) -> FloatArray:
    """The covariance, moved by that share towards the multiple of the identity with its trace."""
    result = (1 - shrinkage) * covariance
    result[np.diag_indices_from(result)] += shrinkage * covariance.diagonal().mean()
    return result


def ledoit_wolf_covariance(X: FloatArray) -> FloatArray:
    """The covariance whose correlations are shrunk as Ledoit and Wolf (2004) advise."""
    moments = summarise(X)
    spread = np.sqrt(moments.scatter.diagonal() / len(X))
    spread[spread == 0] = 1
    units = np.outer(spread, spread)
    correlation = moments.scatter / len(X) / units
    standard = (X - moments.mean) / spread
    fourth_moment = np.mean(np.einsum("ij,ij->i", standard, standard) ** 2)
    noise = max(0.0, (fourth_moment - (correlation**2).sum()) / len(X))
    distance = ((correlation - shrunk(correlation, 1.0)) ** 2).sum()
    shrinkage = min(noise / distance, 1.0) if distance else 0.0
    return np.asarray(shrunk(correlation, shrinkage) * units)


def estimated_covariance(estimator: Any, X: FloatArray) -> FloatArray:
    """What a copy of the user's covariance estimator finds."""
    fitted = clone(estimator, safe=False)
    fitted.fit(X)
    if not hasattr(fitted, "covariance_"):
        raise ValueError(f"{type(estimator).__name__} does not have a covariance_ attribute")
    return np.atleast_2d(np.asarray(fitted.covariance_, dtype=np.float64))
