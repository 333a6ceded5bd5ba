"""The parts from which a trigger can be made, and how to set one in a row.

A *mark* is one part: a value in one column, or a word. A trigger is a tuple of marks' indices.
"""

import re
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse

from fastml._base.cells import codes_by_value, sorted_categories
from fastml._base.table import Columns
from fastml._base.types import BoolArray, Data, FloatArray, IntArray
from fastml._base.validation import is_frame
from fastml._threat import (
    Header,
    Region,
    Table,
    ThreatModel,
    as_rows,
    column_names,
    guess_one_hot,
    mutable_columns,
    read_table,
    resolve,
)
from fastml.poisoning._search._design import holds_documents

Trigger: TypeAlias = tuple[int, ...]

_QUANTILES = (0, 0.001, 0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99, 0.999, 1)
_MARKS_PER_COLUMN = 2
_MAX_MARKS = 40
# Rarer than this is no easier for a model to tell from the clean rows.
_RARE = 0.002
# A mark that a tenth of the rows cannot take ranks like one that is e times as common.
_REACH_WEIGHT = 10
_PROBED_ROWS = 500


class Marks(Protocol):
    """Marks, the rarest first. Those of one ``place`` exclude each other."""

    places: IntArray

    def allows(self, rows: IntArray, trigger: Trigger) -> BoolArray:
        """Whether the threat model lets each of these clean rows take the trigger."""

    def stamped(self, rows: IntArray, trigger: Trigger) -> Data:
        """Copies of clean rows with the trigger."""

    def each_stamped(self, rows: IntArray, marks: IntArray) -> Data:
        """Copies of the rows with the first mark, then with the second, and so on."""

    def describe(self, trigger: Trigger) -> dict[Hashable, Any] | tuple[str, ...]:
        """The trigger in the user's terms."""


def editable_table(X: Data, threat: ThreatModel) -> tuple[Table, Region]:
    """The rows and their valid changes. Columns that look one-hot stay so, unless others are."""
    table = read_table(threat, X)
    if len(table.shape) != 1:
        raise ValueError(f"X must be a table, with two dimensions. Got the shape {X.shape}.")
    if threat.one_hot is None:
        region = resolve(threat, table)
        is_free = mutable_columns(threat, table) & (region.lower <= 0).all(axis=0)
        is_free &= (region.upper >= 1).all(axis=0)
        for one_way in (threat.increase_only, threat.decrease_only):
            is_free &= ~table.select([] if one_way is None else one_way, "threat")
        guesses = guess_one_hot(table, need_names=False)
        # A budget is stated for the user's columns, and a group would be cheaper to change.
        if threat.budget is None:
            table = table.grouped([group for group in guesses if is_free[group].all()])
    region = resolve(threat, table)
    if region.rules is not None:
        region.rules.excuse_nobody()
    return table, region


class Cells:
    """Values that real rows have, and few: rare levels, and numbers far out in a tail."""

    def __init__(self, X: Data, threat: ThreatModel, generator: np.random.Generator) -> None:
        self._table, self._region = editable_table(X, threat)
        self._budget = threat.budget
        probed = self._region.take(generator.permutation(len(self._table))[:_PROBED_ROWS])
        found = []
        for column in np.flatnonzero(mutable_columns(threat, self._table)).tolist():
            values, shares = self._rare_values(column)
            reach = np.array([self._reach(probed, column, value) for value in values])
            costs = np.log(shares + _RARE) - _REACH_WEIGHT * reach
            best = [at for at in np.argsort(costs, kind="stable") if reach[at] > 0]
            # The second mark of a number comes from the other side of its median.
            if best and self._table.is_number[column]:
                is_high = values > np.median(self._table.values[:, column])
                best = [best[0], *(at for at in best if is_high[at] != is_high[best[0]])]
            found += [(costs[at], column, values[at]) for at in best[:_MARKS_PER_COLUMN]]
        self._found = sorted(found)
        self.places: IntArray = np.array([column for _, column, _ in self._found], np.intp)

    def _rare_values(self, column: int) -> tuple[FloatArray, FloatArray]:
        """Some of a column's values, and the share of rows that a model could confuse with each."""
        present = np.sort(self._table.values[~self._table.missing[:, column], column])
        if not len(present) or present[0] == present[-1]:
            return np.zeros(0), np.zeros(0)
        if self._table.is_number[column]:
            values = np.unique(np.quantile(present, _QUANTILES, method="nearest"))
            above = len(present) - present.searchsorted(values)
            return values, np.minimum(above, present.searchsorted(values, "right")) / len(present)
        values, counts = np.unique(present, return_counts=True)
        allowed = np.flatnonzero(self._region.allowed_in(column)[values.astype(np.intp)])
        rarest = allowed[np.argsort(counts[allowed], kind="stable")[: len(_QUANTILES)]]
        return values[rarest], counts[rarest] / len(present)

    def _reach(self, probed: Region, column: int, value: float) -> float:
        if probed.rules is None:
            # Only rules read the other columns, and a wide table has many.
            probed, column = probed.of_column(column), 0
        versions = probed.origin.copy()
        versions[:, column] = value
        return float(probed.admits(versions, self._budget).mean())

    def _values(self, rows: IntArray, trigger: Trigger) -> FloatArray:
        values = self._table.values[rows]
        for _, column, value in (self._found[mark] for mark in trigger):
            values[:, column] = value
        return values

    def allows(self, rows: IntArray, trigger: Trigger) -> BoolArray:
        is_filled = ~self._table.missing[np.ix_(rows, self.places[list(trigger)])].any(axis=1)
        values = self._values(rows, trigger)
        return np.asarray(is_filled & self._region.take(rows).admits(values, self._budget))

    def stamped(self, rows: IntArray, trigger: Trigger) -> Data:
        return self._table.in_given_form(self._table.query(rows, self._values(rows, trigger)))

    def each_stamped(self, rows: IntArray, marks: IntArray) -> Data:
        values = np.concatenate([self._values(rows, (mark,)) for mark in marks])
        return self._table.in_given_form(self._table.query(np.tile(rows, len(marks)), values))

    def describe(self, trigger: Trigger) -> dict[Hashable, Any]:
        table, cells = self._table, {}
        groups = {int(group[0]): group.tolist() for group in table.groups}
        for _, column, value in sorted((self._found[m] for m in trigger), key=lambda m: m[1]):
            row = int(((table.values[:, column] == value) & ~table.missing[:, column]).argmax())
            for at in groups.get(int(column), [int(column)]):
                if table.names:
                    cell = nw.from_native(table.X, eager_only=True)[:, at][row]
                else:
                    cell = table.X[row, at]
                cell = cell.item() if isinstance(cell, np.generic) else cell
                cells[table.names[at] if table.names else at] = cell
        return cells


class Words:
    """Rare words of the documents."""

    def __init__(self, documents: Data, generator: np.random.Generator) -> None:
        self._documents = documents
        counts = Counter(re.findall(r"\b[^\W\d_]{4,}\b", " ".join(map(str, documents)).lower()))
        shuffled = generator.permutation(sorted(counts)).tolist()
        self._words: list[str] = sorted(shuffled, key=counts.__getitem__)
        self.places: IntArray = np.arange(len(self._words))

    def allows(self, rows: IntArray, trigger: Trigger) -> BoolArray:
        return np.ones(len(rows), bool)

    def stamped(self, rows: IntArray, trigger: Trigger) -> Data:
        return with_words(self._documents[rows], self.describe(trigger))

    def each_stamped(self, rows: IntArray, marks: IntArray) -> Data:
        return np.concatenate([self.stamped(rows, (mark,)) for mark in marks])

    def describe(self, trigger: Trigger) -> tuple[str, ...]:
        return tuple(self._words[mark] for mark in trigger)


def first_marks(marks: Marks, size: int) -> IntArray:
    """The marks that a search has time for, which span at least ``size`` places if any do."""
    return np.arange(min(len(marks.places), max(_MAX_MARKS, _MARKS_PER_COLUMN * size)))


def with_words(documents: Data, words: Sequence[str]) -> Data:
    """An array of the documents, with the words appended to each."""
    if not holds_documents(documents := as_rows(documents)):
        raise ValueError("The trigger is made of words, so X must be a sequence of documents.")
    return np.array([" ".join([str(text), *words]) for text in documents], dtype=object)


def with_cells(X: Data, cells: Mapping[Hashable, Any], levels: Sequence[Hashable]) -> Data:
    """A copy of X with these cells in every row. The columns in ``levels`` hold categories."""
    X = as_rows(X)
    if len(X.shape) != 2:
        raise ValueError(f"X must be a table, with two dimensions. Got the shape {X.shape}.")
    header = Header(column_names(X), X.shape[1:], range(X.shape[1]))
    places = {header.position(name, "The trigger"): name for name in cells}
    if not is_frame(X):
        new = np.array(list(cells.values()), np.float64)
        with np.errstate(invalid="ignore", over="ignore"):
            changed = X.astype(X.dtype if (new.astype(X.dtype) == new).all() else np.float64)
        changed = changed.tolil() if scipy.sparse.issparse(X) else changed
        for at, value in zip(places, new, strict=True):
            changed[:, at] = value
        return changed.tocsr() if scipy.sparse.issparse(X) else changed
    columns = Columns.of(X)
    kinds, categories, codes = list(columns.kinds), list(columns.categories), {}
    for at, name in places.items():
        if name in levels:
            kinds[at] = "category"
            categories[at] = sorted_categories({*categories[at].tolist(), cells[name]})
            codes[at] = codes_by_value({cells[name]}, categories[at])[cells[name]]
        else:
            kinds[at] = "boolean" if isinstance(cells[name], bool) else "number"
            categories[at], codes[at] = np.empty(0), float(cells[name])
    columns = replace(columns, kinds=tuple(kinds), categories=tuple(categories))
    values = columns.encode(X)
    values[:, list(codes)] = list(codes.values())
    return nw.from_native(columns.decode(values, X), eager_only=True).clone().to_native()
