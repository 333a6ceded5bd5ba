"""How much noise a privacy budget calls for, by the dp-accounting library.

A noise multiplier is the noise's standard deviation over the most that one row can move the
released vector, in the Euclidean norm. Neighbouring data sets differ by one added or removed row.
"""

import functools
import math
from typing import Any

import numpy as np

# Keeps the rounding of a root search on the private side.
_MARGIN = 1 + 1e-6
# Privacy losses are rounded, pessimistically, to this share of epsilon.
_LOSS_GRID = 5e-4
_MAX_LOSS_GRID = 0.1
# Less noise protects nothing, and takes long to account for.
_MIN_MULTIPLIER = 0.1
_BRACKET = 1.2
_BISECTIONS = 6


def _library() -> Any:
    try:
        import dp_accounting
    except ImportError as error:
        raise ImportError(
            "Private training needs dp-accounting. Install fastml's 'privacy' extra."
        ) from error
    return dp_accounting


@functools.lru_cache(maxsize=256)
def calibrate_gaussian(epsilon: float, delta: float) -> tuple[float, float]:
    """The multiplier for one Gaussian release, and the epsilon that it spends."""
    library = _library()
    with np.errstate(divide="ignore"):
        multiplier = _MARGIN * float(library.get_sigma_gaussian(epsilon, delta))
        return multiplier, float(library.get_epsilon_gaussian(multiplier, delta))


@functools.lru_cache(maxsize=256)
def calibrate_steps(epsilon: float, delta: float, rate: float, n_steps: int) -> tuple[float, float]:
    """The same for releases that each see every row with probability ``rate``."""
    library, (whole, spent_at_once) = _library(), calibrate_gaussian(epsilon, delta)
    if rate == 1:
        return whole * math.sqrt(n_steps), spent_at_once

    @functools.cache
    def spent(multiplier: float) -> float:
        accountant = library.pld.PLDAccountant(
            value_discretization_interval=min(_LOSS_GRID * epsilon, _MAX_LOSS_GRID)
        )
        step = library.PoissonSampledDpEvent(rate, library.GaussianDpEvent(multiplier))
        return float(accountant.compose(step, n_steps).get_epsilon(delta))

    # The central limit (Bu et al. 2020) gives a close guess, which saves most of the search.
    high = max(math.log1p(1 / (whole**2 * rate**2 * n_steps)) ** -0.5, _MIN_MULTIPLIER)
    while spent(high) > epsilon:
        high *= _BRACKET
        if high > whole * math.sqrt(n_steps):
            # That much is enough without any help from sampling.
            return whole * math.sqrt(n_steps), spent_at_once
    while (low := high / _BRACKET) >= _MIN_MULTIPLIER and spent(low) <= epsilon:
        high = low
    for _ in range(_BISECTIONS if low >= _MIN_MULTIPLIER else 0):
        middle = math.sqrt(low * high)
        low, high = (low, middle) if spent(middle) <= epsilon else (middle, high)
    return high, spent(high)
