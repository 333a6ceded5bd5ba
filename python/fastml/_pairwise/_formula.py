"""The functions of two rows that the compiled pairwise engine evaluates."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import scipy.sparse

from fastml._base.memory import require_memory
from fastml._base.sparse import Csr, engine_rows
from fastml._base.types import FloatArray, Matrix
from fastml._base.validation import plain_array
from fastml._core import kernel_matrix

# Asking for the memory limit costs more than filling a smaller matrix does.
_ALWAYS_FITS = 1 << 24


@dataclass(frozen=True)
class Formula:
    """The function ``link(fold(x, y))``.

    For a folded value v, the links are ``identity`` v, ``root`` sqrt(v), ``decay`` exp(-gamma v),
    ``power`` (gamma v + coef0) ** degree, and ``tanh`` tanh(gamma v + coef0).
    """

    fold: Literal["dot", "squared_distance", "manhattan", "chebyshev"]
    link: Literal["identity", "root", "decay", "power", "tanh"] = "identity"
    gamma: float = 0.0
    coef0: float = 0.0
    degree: int = 0

    def matrix(
        self, X: Matrix, Y: Matrix, dtype: Any = np.float64, *, float32_products: bool = False
    ) -> FloatArray:
        """The value for each row of X and each row of Y, both checked."""
        out = allocate_matrix(X.shape[0], Y.shape[0], dtype)
        kernel_matrix.write(*alike_rows(X, Y), self, float32_products, out)
        return out


def termwise_matrix(terms: str, X: FloatArray, Y: FloatArray) -> FloatArray:
    """A function of ``cpp/pairwise/termwise/terms.hpp`` for all pairs of checked dense rows."""
    dtype = np.promote_types(X.dtype, Y.dtype)
    out = allocate_matrix(len(X), len(Y), dtype)
    kernel_matrix.write_termwise(terms, plain_array(X, dtype), plain_array(Y, dtype), out)
    return out


def allocate_matrix(n_rows: int, n_columns: int, dtype: Any) -> FloatArray:
    """An empty matrix of pairwise values, or ``MemoryError``."""
    if (n_bytes := n_rows * n_columns * np.dtype(dtype).itemsize) > _ALWAYS_FITS:
        job = f"A matrix of {n_rows:,} by {n_columns:,} pairs"
        require_memory(n_bytes, job, "Pass the rows in chunks.")
    return np.empty((n_rows, n_columns), dtype)


def alike_rows(X: Matrix, Y: Matrix) -> tuple[FloatArray | Csr, FloatArray | Csr]:
    """Two sets of checked rows in one form: sparse if either is, and of one dtype."""
    if Y is X:
        rows = engine_rows(X)
        return rows, rows
    if isinstance(X, np.ndarray) and isinstance(Y, np.ndarray):
        dtype = np.promote_types(X.dtype, Y.dtype)
        return np.ascontiguousarray(X, dtype), np.ascontiguousarray(Y, dtype)
    X, Y = (scipy.sparse.csr_array(A) if isinstance(A, np.ndarray) else A for A in (X, Y))
    return engine_rows(X), engine_rows(Y)
