"""Sparse matrices, as the kernels take them."""

from dataclasses import dataclass

import numpy as np

from fastml._base.types import FloatArray, IntArray, Matrix

_MAX_COLUMNS = np.iinfo(np.int32).max


@dataclass(frozen=True)
class Csr:
    """Compressed sparse rows with int32 columns, ascending in each row, and int64 offsets."""

    values: FloatArray
    columns: IntArray
    row_starts: IntArray
    n_columns: int


def canonical_csr(X: Matrix) -> Matrix:
    """A CSR matrix with sorted, distinct columns in each row; the user's own is never changed."""
    if X.shape[1] > _MAX_COLUMNS:
        raise ValueError(
            f"X has {X.shape[1]} columns, and sparse input may have at most {_MAX_COLUMNS}. "
            "Hash or drop columns."
        )
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def kernel_rows(X: Matrix) -> FloatArray | Csr:
    """A checked matrix in the form that the bindings take."""
    if isinstance(X, np.ndarray):
        return X
    return Csr(
        np.ascontiguousarray(X.data),
        np.ascontiguousarray(X.indices, dtype=np.int32),
        np.ascontiguousarray(X.indptr, dtype=np.int64),
        X.shape[1],
    )
