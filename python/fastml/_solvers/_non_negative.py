"""Least squares with non-negative coefficients, from a triangle whose columns may be dependent."""

import numpy as np
import scipy.optimize

from fastml._base.types import FloatArray
from fastml._solvers._triangle import Triangle, norms


def solve_non_negative(triangle: Triangle) -> FloatArray:
    """A row of coefficients per target. None of them rests on the rounding of X."""
    noise, harmless = triangle.column_noise(), np.sqrt(triangle.rounding)
    coefs = np.zeros((triangle.targets.shape[1], triangle.n_features))
    sizes = norms(triangle.targets, axis=0)
    for coef, target, size in zip(coefs, triangle.targets.T, sizes, strict=True):
        coef[:] = _nnls(triangle.R, target)
        if coef @ noise > harmless * size:
            # Huge terms cancel, to fit what rounding left of a dependent column. One more row
            # charges each column the most slope that rounding could give it, so such a one stays
            # out. The others are then fitted free of that charge.
            is_used = _nnls(np.vstack([triangle.R, noise]), np.append(target, -size)) > 0
            coef[:] = 0
            coef[is_used] = _nnls(triangle.R[:, is_used], target)
    return coefs


def _nnls(rows: FloatArray, target: FloatArray) -> FloatArray:
    return scipy.optimize.nnls(rows, target)[0] if rows.any() else np.zeros(rows.shape[1])
