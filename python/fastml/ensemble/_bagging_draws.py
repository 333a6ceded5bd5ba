"""The rows and columns that each member of a bag sees."""

import numbers
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fastml._base.types import FloatArray, IntArray
from fastml._core import tree as kernels


@dataclass(frozen=True, eq=False)
class Draws:
    """All it takes to draw again the rows of the members that one ``fit`` added."""

    seeds: IntArray
    n_rows: int
    size: int
    replace: bool
    weights: FloatArray | None

    @classmethod
    def of(cls, bag: Any, seeds: IntArray, n_rows: int, weights: FloatArray | None) -> Self:
        """The draws that a bag's ``max_samples`` and ``bootstrap`` ask for."""
        if bag.max_samples is None or isinstance(bag.max_samples, numbers.Integral):
            size = int(bag.max_samples or n_rows)
        else:
            total = n_rows if weights is None else weights.sum()
            size = max(1, int(bag.max_samples * total))
            if size < max(10, n_rows ** (1 / 3)):
                source = "number of samples" if weights is None else "total sum of sample weights"
                warnings.warn(
                    f"Using the fractional value max_samples={bag.max_samples} when the {source} "
                    f"is {total} results in a low number ({size}) of bootstrap samples. We "
                    "recommend passing `max_samples` as an integer instead.",
                    stacklevel=4,
                )
        if size >= 2**31:
            raise ValueError(f"max_samples asks for {size} rows a member; the limit is 2^31 - 1.")
        available = n_rows if weights is None else np.count_nonzero(weights)
        if not bag.bootstrap and size > available:
            raise ValueError(
                f"Effective max_samples={size} must be <= n_samples={available} to be able to "
                "sample without replacement. Rows of weight 0 do not count."
            )
        kept = None if weights is None else weights.copy()
        return cls(seeds, n_rows, size, bool(bag.bootstrap), kept)

    def bootstrap(self) -> kernels.Bootstrap:
        """The kernel that draws with replacement."""
        return kernels.Bootstrap(self.n_rows, self.size, self.weights)

    def sampler(self) -> Callable[[int], IntArray]:
        """A function from a member's seed to its rows."""
        if self.replace:
            return self.bootstrap().draw
        shares = None if self.weights is None else self.weights / self.weights.sum()
        return lambda seed: np.random.default_rng([seed, 0]).choice(
            self.n_rows, self.size, replace=False, p=shares
        )


def draw_columns(bag: Any, seeds: IntArray) -> list[IntArray]:
    """Each member's columns, ascending, as ``max_features`` and ``bootstrap_features`` ask."""
    total, size = bag.n_features_in_, bag.max_features
    if not isinstance(size, numbers.Integral):
        size = max(1, int(size * total))
    if size > total:
        raise ValueError(f"max_features must be <= n_features, which is {total}. Got {size}.")
    return [
        np.sort(np.random.default_rng([seed, 1]).choice(total, int(size), bag.bootstrap_features))
        for seed in seeds.tolist()
    ]
