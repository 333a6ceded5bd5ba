"""A protected column as a few values to guess between, and the rows with each value put in."""

import numbers
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse

from fastml._base.memory import require_memory
from fastml._base.table import Columns
from fastml._base.types import Data, FloatArray, IntArray
from fastml._base.validation import check_matrix, is_frame

# An ordered column with more distinct values is cut into quartiles. Of more categories, the
# rarest count as one. Each value costs a query of the model for every row.
_MAX_VALUES = 12
_BANDS = 4


class Cells:
    """The user's rows as one matrix of ``values``, in which a category is its index."""

    def __init__(self, X: Data) -> None:
        self._X, self._columns = X, Columns.of(X) if is_frame(X) else None
        self.values: FloatArray
        if self._columns is not None:
            self.values = self._columns.encode(X)
            self.names: list[Any] = list(nw.from_native(X, eager_only=True).columns)
            self.is_category = self._columns.cardinalities > 0
            return
        if scipy.sparse.issparse(X):
            require_memory(24 * X.shape[0] * X.shape[1], "Making X dense", "Lower max_rows.")
            X = X.toarray()
        self.values = check_matrix(X, allow_nan=True)
        self.names = list(range(self.values.shape[1]))
        self.is_category = np.zeros(len(self.names), dtype=bool)

    def position(self, column: Any) -> int:
        """The place of a column that is given by name or by position."""
        if column in self.names:
            return self.names.index(column)
        width = len(self.names)
        if isinstance(column, numbers.Integral) and -width <= int(column) < width:
            return int(column) % width
        known = f"{width} columns without names" if self._columns is None else self.names
        raise ValueError(f"column {column!r} is not in X, which has {known}.")

    def with_cells_of(self, donor: int, places: list[int]) -> Data:
        """The user's rows, all with the donor row's cells in these columns."""
        values = self.values.copy()
        values[:, places] = values[donor, places]
        if self._columns is not None:
            return self._columns.decode(values, self._X)
        return scipy.sparse.csr_matrix(values) if scipy.sparse.issparse(self._X) else values


def secret_codes(cells: FloatArray, is_ordered: bool) -> tuple[IntArray, IntArray]:
    """The index of the value that each row of these columns has, and a typical row for each."""
    codes: IntArray
    _, first, codes, counts = np.unique(
        cells, axis=0, return_index=True, return_inverse=True, return_counts=True
    )
    codes = codes.ravel()
    if len(counts) <= _MAX_VALUES:
        return codes, first
    if is_ordered:
        codes = quantile_bands(cells[:, 0], _BANDS)
        order = np.argsort(cells[:, 0], kind="stable")
        sizes = np.bincount(codes)
        return codes, order[np.cumsum(sizes) - (sizes + 1) // 2]
    by_count = np.argsort(-counts, kind="stable")
    return np.minimum(np.argsort(by_count), _MAX_VALUES - 1)[codes], first[by_count[:_MAX_VALUES]]


def quantile_bands(values: FloatArray, n_bands: int) -> IntArray:
    """Each value's band, numbered without holes. Gaps have a band of their own."""
    present = values[~np.isnan(values)]
    edges = np.unique(present)
    if len(edges) > n_bands:
        cuts = np.quantile(present, np.arange(1, n_bands) / n_bands, method="lower")
        # A cut at the largest value would part nothing.
        edges = np.append(np.minimum(cuts, edges[-2]), edges[-1])
    return np.unique(np.searchsorted(edges, values), return_inverse=True)[1]
