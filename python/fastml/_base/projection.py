"""Products of centred rows with a matrix."""

import numpy as np

from fastml._base.types import FloatArray, Matrix

# Cells centred at a time, so that the product finds them in the cache.
_BLOCK_CELLS = 2**18
_MIN_BLOCK_ROWS = 64


def project(X: Matrix, centre: FloatArray, matrix: FloatArray) -> FloatArray:
    """``(X - centre) @ matrix`` without a copy of X, and accurate far from the origin."""
    dtype = np.result_type(X.dtype, centre, matrix)
    if not isinstance(X, np.ndarray):
        # Centring would fill the matrix, so float64 takes the cancellation.
        wide = matrix.astype(np.float64)
        return np.asarray(X @ wide - centre @ wide, dtype=dtype)
    product = np.empty((len(X), matrix.shape[1]), dtype)
    step = max(_MIN_BLOCK_ROWS, _BLOCK_CELLS // X.shape[1])
    centred = np.empty((min(step, len(X)), X.shape[1]), dtype)
    for start in range(0, len(X), step):
        rows = X[start : start + step]
        np.subtract(rows, centre, out=centred[: len(rows)])
        np.matmul(centred[: len(rows)], matrix, out=product[start : start + step])
    return product


def with_fixed_signs(directions: FloatArray) -> FloatArray:
    """The rows, each turned so that its entry of largest size is positive."""
    largest = np.take_along_axis(directions, np.abs(directions).argmax(axis=1)[:, None], axis=1)
    return np.where(largest < 0, -directions, directions)
