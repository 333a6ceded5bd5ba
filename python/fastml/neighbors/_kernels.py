"""The kernels of a density estimate, at bandwidth 1: their integrals, and draws from them.

A kernel depends on the p-norm r of an offset alone. The ball of radius r has volume V r^d, so the
kernel's integral is V times the mean of K(r) under the density d r^(d-1).
"""

import math

import numpy as np
from scipy.special import gammaln

from fastml._base.types import FloatArray

KERNELS = ("gaussian", "tophat", "epanechnikov", "exponential", "linear", "cosine")
# The series for the cosine kernel has then converged in every dimension.
_COSINE_TERMS = 12


def log_integral(kernel: str, d: int, p: float) -> float:
    """The logarithm of the kernel's integral over d dimensions."""
    log_ball = d * (math.log(2) + gammaln(1 + 1 / p)) - gammaln(1 + d / p)
    log_radial = {
        "gaussian": d / 2 * math.log(2) + gammaln(1 + d / 2),
        "exponential": gammaln(1 + d),
        "tophat": 0.0,
        "epanechnikov": math.log(2 / (d + 2)),
        "linear": -math.log(d + 1),
        "cosine": math.log(_mean_cosine(d)),
    }
    return float(log_ball + log_radial[kernel])


def _mean_cosine(d: int) -> float:
    """Expands cos(pi r / 2) about r = 1, where the terms fall fast and do not cancel."""
    term, total = math.pi / 2 / (d + 1), 0.0
    for power in range(1, 2 * _COSINE_TERMS, 2):
        total += term
        term *= -((math.pi / 2) ** 2) / ((d + power + 1) * (d + power + 2))
    return total


def draw_offsets(
    kernel: str, count: int, d: int, p: float, generator: np.random.Generator
) -> FloatArray:
    """Draws from the kernel, each a direction times a radius."""
    if kernel == "gaussian" and p == 2:
        return generator.standard_normal((count, d))
    # Coordinates with density exp(-|x|^p) point evenly over the p-norm's ball (Barthe et al. 2005).
    directions = generator.uniform(-1, 1, (count, d))
    directions *= generator.gamma(1 + 1 / p, size=(count, d)) ** (1 / p)
    directions /= np.abs(directions).max(axis=1, keepdims=True)
    directions /= np.linalg.norm(directions, ord=p, axis=1, keepdims=True)
    return directions * _draw_radii(kernel, count, d, generator)[:, None]


def _draw_radii(kernel: str, count: int, d: int, generator: np.random.Generator) -> FloatArray:
    """Draws from the density proportional to K(r) r^(d-1)."""
    if kernel == "gaussian":
        return np.sqrt(generator.chisquare(d, count))
    if kernel == "exponential":
        return generator.gamma(d, size=count)
    if kernel == "epanechnikov":
        return np.sqrt(generator.beta(d / 2, 2, count))
    if kernel in ("tophat", "linear"):
        return generator.beta(d, 1 if kernel == "tophat" else 2, count)
    # The cosine kernel is the linear one times a sinc of at least 2 / pi: draw by rejection.
    radii = np.empty(0)
    while len(radii) < count:
        proposed = generator.beta(d, 2, count)
        radii = np.append(radii, proposed[generator.random(count) < np.sinc((1 - proposed) / 2)])
    return radii[:count]
