"""The columns of sparse rows, which cannot be centred without filling them."""

import numpy as np
import scipy.sparse

from fastml._base.sparse import kernel_rows
from fastml._base.types import FloatArray, Matrix
from fastml._base.validation import plain_array
from fastml._core import projection

# So many evenly spread rows tell which columns lie far from the origin.
_SAMPLE_ROWS = 9
# In such a column, most values are within this share of the mean.
_NEAR_MEAN = 0.01


def recentred(X: Matrix, mean: FloatArray) -> tuple[Matrix, FloatArray]:
    """CSR rows and a mean with the same difference as these, but one that does not cancel.

    A column whose mean dwarfs its spread is nearly full anyway, so it is centred outright.
    """
    sampled = np.arange(_SAMPLE_ROWS) * (X.shape[0] - 1) // (_SAMPLE_ROWS - 1)
    stored = np.concatenate([np.arange(X.indptr[row], X.indptr[row + 1]) for row in sampled])
    columns = X.indices[stored]
    is_near = np.abs(X.data[stored] - mean[columns]) < _NEAR_MEAN * np.abs(mean[columns])
    candidates, counts = np.unique(columns[is_near], return_counts=True)
    if not len(far := candidates[2 * counts > _SAMPLE_ROWS]):
        return X, mean
    n_rows, left = X.shape[0], mean.copy()
    left[far] = 0
    parts = np.tile(mean[far], n_rows), np.tile(far, n_rows), len(far) * np.arange(n_rows + 1)
    return X - scipy.sparse.csr_array(parts, shape=X.shape), left


def squared(X: Matrix) -> Matrix:
    """CSR rows with each entry squared, in float64. Infinite where that overflows."""
    with np.errstate(over="ignore", invalid="ignore"):
        squares = np.square(X.data, dtype=np.float64)
    return scipy.sparse.csr_array((squares, X.indices, X.indptr), X.shape)


def column_squares(X: Matrix, weights: FloatArray) -> FloatArray:
    """The weighted sum of squares of each column of CSR rows. Infinite if it overflows."""
    return SparseRows(squared(X), None).transposed_times(weights)


class SparseRows:
    """Products with CSR rows less their mean, which is weighted by ``shares``; ``None`` for zero.

    The mean is taken out of the side that has an entry for each row, so X is never filled.
    """

    def __init__(self, X: Matrix, shares: FloatArray | None) -> None:
        self.shape: tuple[int, int] = X.shape
        self._rows, self._shares = kernel_rows(X), shares

    def times(self, vectors: FloatArray) -> FloatArray:
        """The product with a vector, or with each column of a matrix."""
        columns = plain_array(vectors.reshape(len(vectors), -1), np.float64)
        products, _ = projection.sparse_times(self._rows, columns, np.zeros(columns.shape[1]))
        if self._shares is not None:
            products -= np.einsum("i,ij->j", self._shares, products)
        return products.reshape(-1, *vectors.shape[1:])

    def transposed_times(self, vectors: FloatArray) -> FloatArray:
        """The same for the transpose."""
        columns = vectors.reshape(len(vectors), -1)
        if self._shares is not None:
            columns = columns - self._shares[:, None] * np.einsum("ij->j", columns)
        products = projection.sparse_transposed_times(self._rows, plain_array(columns, np.float64))
        return products.reshape(-1, *vectors.shape[1:])
