"""Sparse matrices: as kernels take them, as users get them, and made dense."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse
import sklearn

from fastml._base.memory import require_memory
from fastml._base.types import Data, FloatArray, IntArray, Matrix
from fastml._core import runtime

_MAX_COLUMNS = np.iinfo(np.int32).max


@dataclass(frozen=True)
class Csr:
    """Compressed sparse rows with int32 columns, ascending in each row, and int64 offsets."""

    values: FloatArray
    columns: IntArray
    row_starts: IntArray
    n_columns: int


def check_row_starts(starts: IntArray, n_stored: int) -> None:
    """Raise unless a compressed matrix's offsets rise from 0 to at most its stored cells.

    SciPy's own check subtracts neighbours, which can wrap, and is skipped if the last is negative.
    """
    is_flat = starts.ndim == 1 and len(starts) > 0
    if not is_flat or starts[0] != 0 or starts[-1] > n_stored or (starts[1:] < starts[:-1]).any():
        raise ValueError("A sparse matrix has a malformed index pointer (indptr).")


def check_compressed(X: Matrix) -> None:
    """Check every index of a CSR, CSC or BSR matrix, which SciPy's routines take on trust."""
    check_row_starts(X.indptr, len(X.indices))
    # The check may trim the arrays, so it is given a shallow copy.
    type(X)(X, copy=False).check_format()


def canonical_csr(X: Matrix, dtypes: tuple[type, ...]) -> Matrix:
    """A checked CSR matrix with sorted, distinct columns in each row; the user's is never changed.

    Values of none of these float types get the first.
    """
    if X.shape[1] > _MAX_COLUMNS:
        raise ValueError(
            f"X has {X.shape[1]} columns, and sparse input may have at most {_MAX_COLUMNS}. "
            "Hash or drop columns."
        )
    data = X.data
    if data.dtype not in dtypes:
        with np.errstate(over="ignore"):
            data = data.astype(dtypes[0])
    # SciPy's check and sort take several times as long as a linear model's prediction.
    if found := runtime.canonical_entries(data, X.indices, X.indptr, X.shape):
        return _with_entries(X, *found)
    check_compressed(X)
    X = _with_entries(X, data, X.indices)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def _with_entries(X: Matrix, data: FloatArray, indices: IntArray) -> Matrix:
    if data is X.data and indices is X.indices:
        return X
    return type(X)((data, indices, X.indptr), X.shape)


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


def engine_rows(X: Matrix) -> FloatArray | Csr:
    """Checked rows as the pairwise engine and the searches take them: sparse values are float64."""
    if isinstance(X, np.ndarray):
        return np.ascontiguousarray(X)
    return kernel_rows(X.astype(np.float64, copy=False))


def to_dense(values: Data) -> Data:
    """A sparse matrix as a C-contiguous array, and anything else as it is."""
    return values.toarray(order="C") if scipy.sparse.issparse(values) else values


def densified(X: Matrix, name: str = "X") -> FloatArray:
    """A checked matrix as an array, unless that would not fit in memory."""
    if not isinstance(X, np.ndarray):
        require_memory(8.0 * X.shape[0] * X.shape[1], f"A dense {name}", "Use fewer columns.")
    rows: FloatArray = to_dense(X)
    return rows


def csr_type() -> Any:
    """The class of CSR matrix that scikit-learn is configured to return."""
    as_array = sklearn.get_config().get("sparse_interface") == "sparray"
    return scipy.sparse.csr_array if as_array else scipy.sparse.csr_matrix
