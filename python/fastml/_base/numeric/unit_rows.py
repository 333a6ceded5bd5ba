"""Rows scaled to length 1, which turns cosine distances into Euclidean ones."""

import numpy as np

from fastml._base.types import BoolArray, Matrix
from fastml._base.validation import plain_array
from fastml._core import kernel_matrix


def unit_rows(X: Matrix) -> tuple[Matrix, BoolArray]:
    """A scaled copy of a checked matrix, and which of its rows are zero and stay so."""
    is_zero = np.empty(X.shape[0], bool)
    if isinstance(X, np.ndarray):
        unit = np.empty(X.shape, X.dtype)
        starts = np.arange(len(X) + 1, dtype=np.int64) * X.shape[1]
        kernel_matrix.unit_rows(plain_array(X).ravel(), starts, unit.ravel(), is_zero)
        return unit, is_zero
    scaled = X.copy()
    scaled.eliminate_zeros()
    kernel_matrix.unit_rows(scaled.data, scaled.indptr.astype(np.int64), scaled.data, is_zero)
    return scaled, is_zero
