"""The rows and columns that each member of a bag sees."""

import numbers
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fastml._base.types import FloatArray, IntArray
from fastml._core import tree as kernels
from fastml.ensemble._sample_size import count_draws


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
        size = count_draws(bag.max_samples, n_rows, weights, stacklevel=5)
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
