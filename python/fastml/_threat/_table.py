"""The user's table as numbers, and back.

*Cells* are one float64 for each cell of X: a category is the index of its level, and a missing cell
or an unknown category is NaN. *Values* are what attacks move. They are the cells, but a missing one
holds 0, and a one-hot group is one category: its first column holds the index of the hot column (or
the group's size, if none is hot), and its other columns hold 0.
"""

import copy
import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Self

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse
from numpy.typing import DTypeLike

from fastml._base.memory import require_memory
from fastml._base.table import Columns
from fastml._base.types import Array, BoolArray, Data, FloatArray, IntArray
from fastml._base.validation import check_matrix, is_frame
from fastml._threat._columns import Header
from fastml._threat._rows import column_names, match_columns, take_columns, take_rows

# From this many columns, a frame of numbers is built in one piece for a query.
_WIDE = 32


def frame_or_array(X: Data) -> Data:
    """A frame as it is, and any other rows as a dense float array of their own shape."""
    if is_frame(X):
        return X
    if scipy.sparse.issparse(X):
        require_memory(8 * math.prod(X.shape), "Making sparse rows dense", "Give fewer at once.")
        X = X.toarray()
    array = np.asanyarray(X)
    if array.dtype.kind in "US" or (array.dtype == object and str in set(map(type, array.flat))):
        raise ValueError("X holds text. Give a table with text columns as a frame.")
    flat = array.reshape(len(array), -1) if array.ndim > 2 else array
    return check_matrix(flat, allow_nan=True).reshape(array.shape)


def level_text(level: object) -> str:
    """What levels are matched by, since a reader may turn one cell into 3, 3.0 or "3"."""
    is_whole = isinstance(level, float | np.floating) and level.is_integer()
    return str(int(level)) if is_whole else str(level)  # type: ignore[call-overload]


class Table(Header):
    """Some of the user's rows.

    Parameters
    ----------
    X : array-like, sparse matrix or frame
    levels : dict, optional
        The categories of some columns, by position in ``order`` or else in X. Other columns of
        text get the categories that X holds.
    order : sequence of names, optional
        The columns that a model was trained on. A frame's columns are put in this order, with any
        others last, so that nothing depends on the order in which they came.

    Attributes
    ----------
    X : ndarray or frame
        The rows, dense and in the table's order.
    values, missing : ndarray of shape (n_rows, width)
    levels : dict
        The categories of each column that has some.
    groups : list of ndarray
        The columns of each one-hot group.
    n_levels : ndarray of shape (width,)
        0 for a number.
    levels_from_rows : ndarray of bool of shape (width,)
        The categories that may have more levels, as when only those in X are known.
    float32, whole, boolean, timed : ndarray of bool of shape (width,)
        What the columns' types say. ``timed`` are dates and durations.
    least, most : ndarray of shape (width,)
        The range of a column's integer type, where an attack could reach its end.
    """

    def __init__(
        self,
        X: Data,
        *,
        levels: Mapping[int, Array] | None = None,
        order: Sequence[Hashable] | None = None,
    ) -> None:
        self._sparse_type = type(X.tocsr()) if scipy.sparse.issparse(X) else None
        X, names, levels = frame_or_array(X), column_names(X), dict(levels or {})
        given_at = list(range(math.prod(X.shape[1:])))
        if order is not None and not set(names).isdisjoint(order):
            rank = {name: at for at, name in enumerate(order)}
            given_at.sort(key=lambda at: (rank.get(names[at], len(rank)), str(names[at])))
            X, names = take_columns(X, given_at), [names[at] for at in given_at]
            levels = {at: levels[rank[n]] for at, n in enumerate(names) if rank.get(n) in levels}
        super().__init__(names, tuple(X.shape[1:]), given_at)
        self.X: Data = X
        self.groups: list[IntArray] = []
        self.float32, self.whole, self.boolean, self.timed = np.zeros((4, self.width), bool)
        self.least, self.most = np.full(self.width, -np.inf), np.full(self.width, np.inf)
        self._columns: Columns | None = None
        self.levels: dict[int, Array] = {}
        if is_frame(X):
            self._describe_frame()
        else:
            self.float32[:] = X.dtype == np.float32
        self.levels_from_rows = np.isin(np.arange(self.width), list(self.levels))
        self._set_levels({at: known for at, known in levels.items() if at < self.width})

    def __len__(self) -> int:
        return len(self.values)

    def _describe_frame(self) -> None:
        frame = nw.from_native(self.X, eager_only=True)
        if not len(frame):
            raise ValueError("X has no rows.")
        self._columns = found = Columns.of(self.X)
        self.levels = {at: known for at, known in enumerate(found.categories) if len(known)}
        dtypes = frame.schema.dtypes()
        self.float32[:] = [dtype == nw.Float32 for dtype in dtypes]
        self.boolean[:] = [kind == "boolean" for kind in found.kinds]
        self.whole[:] = self.boolean | [dtype.is_integer() for dtype in dtypes]
        self.timed[:] = [kind in ("date", "duration") for kind in found.kinds]
        for at, dtype in enumerate(dtypes):
            if dtype in (nw.Int8, nw.Int16, nw.UInt8, nw.UInt16):
                limits = np.iinfo(str(dtype).lower())
                self.least[at], self.most[at] = limits.min, limits.max
            elif dtype.is_unsigned_integer():
                self.least[at] = 0

    def _set_levels(self, levels: Mapping[int, Array]) -> None:
        is_set = np.isin(np.arange(self.width), list(levels))
        self.levels = {**self.levels, **levels}
        self.levels_from_rows = self.levels_from_rows & ~is_set
        self.boolean, self.timed = self.boolean & ~is_set, self.timed & ~is_set
        if self._columns is not None:
            kinds, categories = list(self._columns.kinds), list(self._columns.categories)
            for at, known in levels.items():
                kinds[at], categories[at] = "category", known
            self._columns = Columns(self._columns.names, tuple(kinds), tuple(categories))
        self.n_levels = np.zeros(self.width, np.int64)
        self.n_levels[list(self.levels)] = list(map(len, self.levels.values()))
        self.values, self.missing = self.collapse(self._encode(self.X))

    def with_levels(self, levels: Mapping[int, Array], *, partial: Sequence[int] = ()) -> Self:
        """The table, which has no groups yet, with other categories in some columns.

        The columns in ``partial`` may have more categories than these.
        """
        table = copy.copy(self)
        table._set_levels(levels)
        table.levels_from_rows[list(partial)] = True
        return table

    def grouped(self, groups: Sequence[IntArray], may_be_empty: Sequence[bool] = ()) -> Self:
        """The table with more one-hot groups.

        "No column is hot" is a level of a group if some row shows it, or if ``may_be_empty``.
        """
        if not len(groups):
            return self
        table, cells = copy.copy(self), self.cells
        table.groups, table.n_levels = [*self.groups, *groups], self.n_levels.copy()
        for group, is_open in zip(groups, may_be_empty or [False] * len(groups), strict=True):
            table.n_levels[group[0]] = len(group) + (is_open or not cells[:, group].any(1).all())
        table.values, table.missing = table.collapse(cells)
        return table

    @property
    def cells(self) -> FloatArray:
        """A new array of the rows' cells."""
        return self.expand(self.values, self.missing)

    @property
    def is_number(self) -> BoolArray:
        """The columns that are neither categories nor part of a one-hot group."""
        is_number: BoolArray = self.n_levels == 0
        for group in self.groups:
            is_number[group] = False
        return is_number

    def extremes(self) -> tuple[FloatArray, FloatArray]:
        """Each column's least and greatest value, missing cells aside."""
        present = self._present()
        return (
            self.values.min(axis=0, where=present, initial=np.inf),
            self.values.max(axis=0, where=present, initial=-np.inf),
        )

    def deviations(self) -> FloatArray:
        """The standard deviation of each column, missing cells aside."""
        # Scaling by a power of two is exact, and keeps the squares within the range of floats.
        _, exponents = np.frexp(np.abs(self.values).max(axis=0))
        scaled = np.ldexp(self.values, -exponents).std(axis=0, where=self._present())
        return np.asarray(np.ldexp(scaled, exponents))

    def _present(self) -> BoolArray:
        """A column in which every cell is missing counts as one of zeros."""
        return ~self.missing | self.missing.all(axis=0)

    def _encode(self, X: Data) -> FloatArray:
        if self._columns is not None:
            return self._columns.encode(X)
        flat = X.reshape(len(X), -1)
        cells: FloatArray = flat.astype(np.float64)
        for column, known in self.levels.items():
            matches = flat[:, [column]] == known.astype(X.dtype)
            cells[:, column] = np.where(matches.any(axis=1), matches.argmax(axis=1), np.nan)
        return cells

    def collapse(self, cells: FloatArray) -> tuple[FloatArray, BoolArray]:
        """Turn cells into values, in place. Also returns which are missing."""
        for group in self.groups:
            block = cells[:, group]
            if (wrong := ~np.isin(block, (0, 1)).all(axis=1) | (block.sum(axis=1) > 1)).any():
                raise ValueError(
                    f"Row {wrong.argmax()} is not one-hot in the group that starts at column "
                    f"{self.label(group[0])}: it must hold zeros and at most one 1."
                )
            cells[:, group] = 0
            cells[:, group[0]] = np.where(block.any(axis=1), block.argmax(axis=1), len(group))
        missing = np.isnan(cells)
        cells[missing] = 0
        return cells, missing

    def expand(self, values: FloatArray, missing: BoolArray | bool = False) -> FloatArray:
        """The cells that these values stand for."""
        cells = np.where(missing, np.nan, values)
        for group in self.groups:
            cells[:, group] = values[:, group[:1]] == np.arange(len(group))
        return cells

    def numbers_of(self, values: FloatArray) -> FloatArray:
        """For a table of numbers with none missing, the flat rows that these values stand for."""
        cells = self.expand(values)
        for column, known in self.levels.items():
            cells[:, column] = known[values[:, column].astype(np.intp)]
        return cells

    def values_of_numbers(self, rows: FloatArray) -> FloatArray:
        """The inverse of ``numbers_of``."""
        cells = rows.astype(np.float64)
        for column, known in self.levels.items():
            cells[:, column] = (rows[:, [column]] == known.astype(rows.dtype)).argmax(axis=1)
        return self.collapse(cells)[0]

    def align(self, X: Data, argument: str) -> Data:
        """Other rows with the same columns, in the form of ``self.X``."""
        X = frame_or_array(X)
        if is_frame(X) != is_frame(self.X):
            raise ValueError(f"{argument} must be of the same kind as X, with the same columns.")
        return match_columns(X, self.X, argument)

    def read(self, X: Data, argument: str) -> tuple[FloatArray, BoolArray]:
        """The values of other rows with the same columns, and which are missing."""
        return self.collapse(self._encode(self.align(X, argument)))

    def write(self, values: FloatArray) -> Data:
        """All rows with these values, in the user's order of columns, index and types."""
        if self._columns is None:
            return self.query(np.arange(len(values)), values)
        cells = self.expand(values, self.missing)
        return self.in_given_form(self._columns.decode(cells, self.X, self.cells))

    def new_rows(self, values: FloatArray, rows: IntArray | None = None) -> Data:
        """Rows to stack under the user's, sparse if those were.

        If they are versions of ``rows``, they lack the cells that those lack.
        """
        missing = np.zeros(values.shape, bool) if rows is None else self.missing[rows]
        rows = np.zeros(len(values), np.intp) if rows is None else rows
        if self._columns is None:
            return self.in_given_form(self.query(rows, values, missing, np.float64))
        return self.in_given_form(self._frame_of(rows, self.expand(values, missing)))

    def _frame_of(self, rows: IntArray, cells: FloatArray) -> Data:
        """Copies of some rows of the frame, with these cells."""
        assert self._columns is not None
        before = self.expand(self.values[rows], self.missing[rows])
        return self._columns.decode(cells, take_rows(self.X, rows), before)

    def in_given_form(self, X: Data) -> Data:
        """Rows from ``query`` with the user's order of columns, and sparse if the user's were."""
        if self._columns is not None:
            return take_columns(X, self._held_at.tolist())
        return X if self._sparse_type is None else self._sparse_type(X)

    def query(
        self,
        rows: IntArray,
        values: FloatArray,
        missing: BoolArray | None = None,
        dtype: DTypeLike | None = None,
    ) -> Data:
        """Versions of some rows, which may repeat, as input for a model."""
        missing = self.missing[rows] if missing is None else missing
        cells = self.expand(values, missing)
        dtype = dtype or (np.float32 if self.float32.all() else np.float64)
        if self._columns is None:
            flat = self.X.reshape(len(self.X), -1)
            for column, known in self.levels.items():
                chosen = known[values[:, column].astype(np.intp)]
                cells[:, column] = np.where(missing[:, column], flat[rows, column], chosen)
            return cells.astype(dtype, copy=False).reshape(len(rows), *self.shape)
        is_plain = self._columns.is_numeric and tuple(self.names) == self._columns.names
        # With float32 beside other types, the model may compute in either precision.
        is_plain &= bool(self.float32.all() or not self.float32.any())
        if is_plain and self.width >= _WIDE and not missing.any():
            backend = nw.from_native(self.X, eager_only=True).implementation
            names = list(self._columns.names)
            return nw.from_numpy(cells.astype(dtype), names, backend=backend).to_native()
        return self._frame_of(rows, cells)

    def probes(self, n_rows: int) -> FloatArray:
        """Copies of a row of values that is missing only where all rows are."""
        filled = self.values[self.missing.argmin(axis=0), np.arange(self.width)]
        return np.tile(filled, (n_rows, 1))

    def query_probes(self, probes: FloatArray, dtype: DTypeLike | None = None) -> Data:
        """Versions of that row, as input for a model."""
        missing = np.broadcast_to(self.missing.all(axis=0), probes.shape)
        return self.query(np.zeros(len(probes), np.intp), probes, missing, dtype)

    def given_cells(self, column: int) -> list[object]:
        """A column as the user wrote it, with the categories that are not among ``levels``."""
        if self._columns is None:
            return list(self.X.reshape(len(self.X), -1)[:, column].tolist())
        return list(nw.from_native(self.X, eager_only=True)[:, column].to_list())
