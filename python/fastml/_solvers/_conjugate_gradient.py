"""Positive definite systems that are known only through their products."""

from collections.abc import Callable

import numpy as np

from fastml._base.types import FloatArray

Operator = Callable[[FloatArray], FloatArray]

# A column counts towards the usual size as at most this many times the median.
_OUTLYING_SQUARES = 1e3


def inner(left: FloatArray, right: FloatArray) -> float:
    """A dot product that wakes no BLAS threads, which would spin against those of the kernels."""
    return float(np.einsum("i,i", left.ravel(), right.ravel()))


def usual_and_largest(squares: FloatArray) -> tuple[float, float]:
    """Of the columns' sums of squares: a mean that a few huge ones cannot drag up, and the top."""
    used = squares[squares > 0] if squares.any() else np.ones(1)
    return float(np.minimum(used, _OUTLYING_SQUARES * np.median(used)).mean()), float(used.max())


def conjugate_gradient(
    multiply: Operator,
    precondition: Operator,
    target: FloatArray,
    factor: float,
    max_steps: int,
    is_enough: Callable[[FloatArray, FloatArray], bool] | None = None,
) -> tuple[FloatArray, int, bool]:
    """Shrink the preconditioned residual by ``factor``: the solution, its steps, and success.

    It also succeeds once ``is_enough`` holds of the solution and its residual.
    """
    solution, residual = np.zeros_like(target), target.copy()
    direction = precondition(residual)
    size = inner(residual, direction)
    goal = factor**2 * size
    for step in range(max_steps):
        if size <= goal or (is_enough and is_enough(solution, residual)):
            return solution, step, True
        product = multiply(direction)
        curvature = inner(direction, product)
        if not curvature > 0:
            return (solution if step else direction), step + 1, False
        solution += size / curvature * direction
        residual -= size / curvature * product
        preconditioned = precondition(residual)
        previous, size = size, inner(residual, preconditioned)
        direction = preconditioned + size / previous * direction
    return solution, max_steps, size <= goal
