"""The user's rows as the flat float64 *values* that attacks move, and back.

Values have one column per column of X. A category is the index of its level. The first column of a
one-hot group holds the index of the hot one, and the others hold 0. A gap (a missing cell or an
unknown category) holds 0 and never changes.
"""

import itertools
import math
import numbers
from collections.abc import Iterable, Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse

from fastml._base.bounds import read_bounds
from fastml._base.memory import require_memory
from fastml._base.rows import take_rows
from fastml._base.table import Columns
from fastml._base.types import Array, BoolArray, Data, FloatArray, IntArray
from fastml._base.validation import check_matrix, is_frame

# From this many columns, a frame of numbers is built in one piece for a query.
_WIDE = 32
# The cells of one batch of probes.
PROBE_CELLS = 2**22


def frame_or_array(X: Data) -> Data:
    """A frame as it is, and any other rows as a dense float array of their own shape."""
    if is_frame(X):
        return X
    if scipy.sparse.issparse(X):
        require_memory(8 * math.prod(X.shape), "Attacking sparse rows", "Give fewer rows at once.")
        X = X.toarray()
    array = np.asanyarray(X)
    if array.dtype.kind in "US" or (array.dtype == object and str in set(map(type, array.flat))):
        raise ValueError("X holds text. Give a table with text columns as a frame.")
    flat = array.reshape(len(array), -1) if array.ndim > 2 else array
    return check_matrix(flat, allow_nan=True).reshape(array.shape)


class Rows:
    """The rows under attack. ``levels`` has the categories that the model knows, by column."""

    def __init__(self, X: Data, levels: Mapping[int, Array], one_hot: Any) -> None:
        self.X: Data = frame_or_array(X)
        self.shape: tuple[int, ...] = tuple(self.X.shape[1:])
        width = math.prod(self.shape)
        self._columns: Columns | None = None
        self._levels = dict(levels)
        self.names: list[Any] = []
        self.single = np.zeros(width, bool)  # held as float32
        self.whole = np.zeros(width, bool)
        self.boolean = np.zeros(width, bool)
        self.timed = np.zeros(width, bool)
        # The range of a column's integer type, where an attack could reach its end.
        self.least, self.most = np.full(width, -np.inf), np.full(width, np.inf)
        if is_frame(X):
            self._describe_frame()
        else:
            self.single[:] = self.X.dtype == np.float32

        cells = self._cells(self.X)
        self.groups = self._dummies(cells) if one_hot is None else self._named_groups(one_hot)
        self.n_levels = np.zeros(width, np.int64)
        for column, known in self._levels.items():
            self.n_levels[column] = len(known)
        for group in self.groups:
            # A row without a hot column shows that one level was dropped.
            self.n_levels[group[0]] = len(group) + (cells[:, group].sum(axis=1) == 0).any()
        self.values, self.gaps = self._collapse(cells)

    def deviations(self) -> FloatArray:
        """The standard deviation of each column, gaps aside."""
        # Scaling by a power of two is exact, and keeps the squares within the range of floats.
        _, exponents = np.frexp(np.abs(self.values).max(axis=0))
        scaled = np.ldexp(self.values, -exponents).std(axis=0, where=self._present())
        return np.asarray(np.ldexp(scaled, exponents))

    def _describe_frame(self) -> None:
        frame = nw.from_native(self.X, eager_only=True)
        if not len(frame):
            raise ValueError("X has no rows.")
        found = Columns.of(self.X)
        kinds, categories = list(found.kinds), list(found.categories)
        for at, kind in enumerate(found.kinds):
            if at in self._levels:
                kinds[at], categories[at] = "category", self._levels[at]
            elif kind == "category":
                self._levels[at] = categories[at]
        self._columns = Columns(found.names, tuple(kinds), tuple(categories))
        self.names = list(frame.columns)
        dtypes = frame.schema.dtypes()
        self.single[:] = [dtype == nw.Float32 for dtype in dtypes]
        self.boolean[:] = [kind == "boolean" for kind in kinds]
        self.whole[:] = self.boolean | [dtype.is_integer() for dtype in dtypes]
        self.timed[:] = [kind in ("date", "duration") for kind in kinds]
        for at, dtype in enumerate(dtypes):
            if dtype in (nw.Int8, nw.Int16, nw.UInt8, nw.UInt16):
                limits = np.iinfo(str(dtype).lower())
                self.least[at], self.most[at] = limits.min, limits.max
            elif dtype.is_unsigned_integer():
                self.least[at] = 0

    def label(self, column: int) -> str:
        """How messages name a column."""
        return repr(self.names[column]) if self.names else str(column)

    def position(self, column: Any, argument: str) -> int:
        """The place of a column that is given by name or by position."""
        if column in self.names:
            return self.names.index(column)
        width = len(self.whole)
        if isinstance(column, numbers.Integral) and -width <= int(column) < width:
            return int(column) % width
        known = f"the columns {self.names}" if self.names else f"{width} columns without names"
        raise ValueError(f"{argument} names the column {column!r}, but X has {known}.")

    def select(self, columns: Any, argument: str) -> BoolArray:
        """A mask from a mask, or from names or positions."""
        chosen = np.zeros(len(self.whole), bool)
        if isinstance(columns, bool | np.bool_):
            return chosen | columns
        if isinstance(columns, str) or not isinstance(columns, Iterable):
            columns = [columns]
        columns = list(columns)
        if (mask := np.asarray(columns)).dtype != bool:
            chosen[[self.position(column, argument) for column in columns]] = True
        elif mask.size == chosen.size:
            chosen[:] = mask.ravel()
        else:
            raise ValueError(f"{argument} masks {mask.size} columns, but X has {chosen.size}.")
        return chosen

    def read_bounds(self, bounds: Any) -> tuple[FloatArray, FloatArray]:
        """Each column's bounds, from None, a pair, or a dict of pairs by column."""
        if not isinstance(bounds, Mapping):
            return read_bounds(bounds, self.shape, self.names)
        low, high = read_bounds(None, self.shape)
        for column, pair in bounds.items():
            at = self.position(column, "bounds")
            low[at : at + 1], high[at : at + 1] = read_bounds(pair, (1,))
        return low, high

    def extremes(self) -> tuple[FloatArray, FloatArray]:
        """Each column's least and greatest value, gaps aside."""
        present = self._present()
        return (
            self.values.min(axis=0, where=present, initial=np.inf),
            self.values.max(axis=0, where=present, initial=-np.inf),
        )

    def _present(self) -> BoolArray:
        """A column of gaps alone counts as one of zeros."""
        return ~self.gaps | self.gaps.all(axis=0)

    def _named_groups(self, one_hot: Any) -> list[IntArray]:
        if any(isinstance(group, str) or not isinstance(group, Iterable) for group in one_hot):
            raise ValueError("one_hot must be a list of groups, each a list of columns.")
        groups = [np.flatnonzero(self.select(group, "one_hot")) for group in one_hot]
        members = [*itertools.chain(*groups), *self._levels]
        if len(set(members)) < len(members) or not all(map(len, groups)):
            raise ValueError("one_hot groups must not be empty, overlap or hold categories.")
        return list(groups)

    def _dummies(self, cells: FloatArray) -> list[IntArray]:
        """Runs of 0/1 columns that are named, and exclude each other, as from ``get_dummies``."""
        if not self.names:
            return []
        binary = np.asarray(np.isin(cells, (0, 1)).all(axis=0))
        binary[list(self._levels)] = False
        groups: list[IntArray] = []
        names, start = [str(name) for name in self.names], 0
        while start < len(names):
            run: IntArray = np.array([start])
            for cut in (at + 1 for at, letter in enumerate(names[start]) if letter == "_"):
                end = start
                while end < len(names) and binary[end] and names[end][:cut] == names[start][:cut]:
                    end += 1
                hot = cells[:, start:end].sum(axis=1)
                # Float columns need stronger evidence: they may be pixels that happen to be 0.
                is_typed = self.whole[start:end].all()
                if end > start + 1 and (hot <= 1 if is_typed else hot == 1).all():
                    groups.append(run := np.arange(start, end))
                    break
            start += len(run)
        return groups

    def _cells(self, X: Data) -> FloatArray:
        if self._columns is not None:
            return self._columns.encode(X)
        cells: FloatArray = X.reshape(len(X), -1).astype(np.float64)
        for column, known in self._levels.items():
            matches = X[:, [column]] == known.astype(X.dtype)
            cells[:, column] = np.where(matches.any(axis=1), matches.argmax(axis=1), np.nan)
        return cells

    def _collapse(self, cells: FloatArray) -> tuple[FloatArray, BoolArray]:
        for group in self.groups:
            block = cells[:, group]
            if (wrong := ~np.isin(block, (0, 1)).all(axis=1) | (block.sum(axis=1) > 1)).any():
                raise ValueError(
                    f"Row {wrong.argmax()} is not one-hot in the group that starts at column "
                    f"{self.label(group[0])}: it must hold zeros and at most one 1."
                )
            cells[:, group] = 0
            cells[:, group[0]] = np.where(block.any(axis=1), block.argmax(axis=1), len(group))
        gaps = np.isnan(cells)
        cells[gaps] = 0
        return cells, gaps

    def read(self, X: Data, argument: str) -> tuple[FloatArray, BoolArray]:
        """The values and gaps of other rows with the same columns."""
        X = frame_or_array(X)
        names = nw.from_native(X, eager_only=True).columns if is_frame(X) else []
        if tuple(X.shape[1:]) != self.shape or names != self.names:
            raise ValueError(f"{argument} must be of the same kind as X, with the same columns.")
        return self._collapse(self._cells(X))

    def _expand(self, values: FloatArray, gaps: BoolArray) -> FloatArray:
        cells = np.where(gaps, np.nan, values)
        for group in self.groups:
            cells[:, group] = values[:, group[:1]] == np.arange(len(group))
        return cells

    def write(self, values: FloatArray) -> Data:
        """All rows with these values, as the user gets them back."""
        if self._columns is not None:
            return self._columns.decode(self._expand(values, self.gaps), self.X)
        return self.query(np.arange(len(values)), values)

    def query(
        self, rows: IntArray, values: FloatArray, gaps: BoolArray | None = None, dtype: Any = None
    ) -> Data:
        """Versions of some rows, which may repeat, as input for the model."""
        gaps = self.gaps[rows] if gaps is None else gaps
        cells = self._expand(values, gaps)
        dtype = dtype or (np.float32 if self.single.all() else np.float64)
        if self._columns is None:
            for column, known in self._levels.items():
                chosen = known[values[:, column].astype(np.intp)]
                cells[:, column] = np.where(gaps[:, column], self.X[rows, column], chosen)
            return cells.astype(dtype, copy=False).reshape(len(rows), *self.shape)
        is_plain = self._columns.is_numeric and tuple(self.names) == self._columns.names
        # With float32 beside other types, the model may compute in either precision.
        is_plain &= bool(self.single.all() or not self.single.any())
        if is_plain and len(self.names) >= _WIDE and not gaps.any():
            backend = nw.from_native(self.X, eager_only=True).implementation
            return nw.from_numpy(cells.astype(dtype), self.names, backend=backend).to_native()
        # Taking all rows may give a view, which a step with copy=False would write to.
        like = nw.from_native(take_rows(self.X, rows), eager_only=True).clone()
        return self._columns.decode(cells, nw.maybe_reset_index(like).to_native())

    def probes(self, n_rows: int) -> FloatArray:
        """Copies of a row of values that has a gap only where all rows have one."""
        filled = self.values[self.gaps.argmin(axis=0), np.arange(self.values.shape[1])]
        return np.tile(filled, (n_rows, 1))

    def query_probes(self, probes: FloatArray, dtype: Any = None) -> Data:
        """Versions of that row, as input for the model."""
        gaps = np.broadcast_to(self.gaps.all(axis=0), probes.shape)
        return self.query(np.zeros(len(probes), np.intp), probes, gaps, dtype)
