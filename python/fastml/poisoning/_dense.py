"""Sparse rows, for fits whose medians and order statistics leave nothing of their sparsity."""

import numpy as np

from fastml._base.memory import require_memory
from fastml._base.types import FloatArray, Matrix


def densified(X: Matrix, name: str = "X") -> FloatArray:
    """A checked matrix as an array; itself, if it is one."""
    if isinstance(X, np.ndarray):
        return X
    require_memory(8.0 * X.shape[0] * X.shape[1], f"A dense {name}", "Use fewer columns.")
    rows: FloatArray = X.toarray()
    return rows
