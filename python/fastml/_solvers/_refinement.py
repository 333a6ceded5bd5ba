"""Systems solved from float32 products, at twice the speed, and refined by exact residuals."""

from collections.abc import Callable

import numpy as np

from fastml._base.numeric.precision import fits_single
from fastml._base.types import FloatArray, Matrix
from fastml._solvers._cholesky import Cholesky

# From this width, products in float32 save more than a few passes over the rows cost.
_FLOAT32_FROM_WIDTH = 384
# So many more right-hand sides double the cost of those passes.
_SIDES_PER_PASS = 10
# Float32 products move the scaled system's eigenvalues by up to about 1e-5. Along one that rounding
# made up, refinement would take tiny steps, and seem to have arrived.
_LEAST_FLOAT32_EIGENVALUE = 1e-4
_MAX_REFINEMENTS = 5


def suits_float32_products(X: Matrix, n_sides: int) -> bool:
    """Whether they pay, for a system with so many right-hand sides."""
    # Float32 rows are read twice as fast, and need fewer digits.
    least = _FLOAT32_FROM_WIDTH / (3 if X.dtype == np.float32 else 1)
    return isinstance(X, np.ndarray) and min(X.shape) >= least * (
        1 + (n_sides - 1) / _SIDES_PER_PASS
    )


def solve_refined(
    products: FloatArray,
    alpha: float,
    right: FloatArray,
    residuals: Callable[[FloatArray], FloatArray],
    X: FloatArray,
) -> FloatArray | None:
    """Solve ``(products + alpha I) solution = right`` for each column; ``None`` if that fails.

    It stops when the error left is below what rounding could do to a solution from float64
    products, or to the coefficients in the type of X.
    """
    is_in_range = fits_single(products.diagonal().astype(np.float64) + alpha)
    cholesky = Cholesky(products, alpha, dtype=np.float32 if is_in_range else np.float64)
    if not cholesky.norm / cholesky.condition > _LEAST_FLOAT32_EIGENVALUE:
        return None

    def sizes(columns: FloatArray, scales: FloatArray) -> FloatArray:
        return np.asarray(np.abs(columns * scales[:, None]).max(axis=0))

    def solve(columns: FloatArray) -> FloatArray:
        # Float32 has a short range.
        units = np.maximum(sizes(columns, cholesky.scales), np.finfo(float).tiny)
        return np.asarray(cholesky.solve(columns / units) * units)

    rounding = cholesky.condition * np.sqrt(max(X.shape)) * np.finfo(float).eps
    rounding = max(rounding, float(np.finfo(X.dtype).eps) / 4)
    solution = solve(right)
    size = previous = sizes(solution, cholesky.roots)
    for _ in range(_MAX_REFINEMENTS):
        step = solve(residuals(solution))
        solution, moved = solution + step, sizes(step, cholesky.roots)
        # Each step shrinks the error by about the same factor.
        if (moved <= np.sqrt(rounding * size) * np.sqrt(previous)).all():
            return solution
        previous = moved
    return None
