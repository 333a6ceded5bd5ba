"""A threat model's rules across columns, tied to a table."""

import functools
import numbers
import warnings
from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from fastml._base.types import Array, BoolArray, Data, FloatArray, IntArray
from fastml._threat._columns import UnknownLevelWarning, suggestion
from fastml._threat._expression import Expression, Lookup, parse_expression
from fastml._threat._table import Table, level_text


class Rule(Protocol):
    """One condition on versions of a table's rows."""

    name: str
    # The columns of the values that it may read.
    columns: IntArray
    # Whether it is a function of the user's, which is slow to call and shows nothing of its form.
    is_opaque: bool
    # A number may have to be a multiple of one of these.
    moduli: list[float]

    def holds(self, rows: IntArray, values: FloatArray) -> BoolArray:
        """Whether each version meets the condition."""

    def differences(self, rows: IntArray, values: FloatArray) -> list[FloatArray]:
        """Functions of the values at whose zeros the answer can change, if any are known."""


class _FunctionRule:
    is_opaque = True

    def __init__(self, function: Callable[[Data], Data], table: Table) -> None:
        self._function, self._table = function, table
        self.name = getattr(function, "__name__", repr(function))
        self.columns: IntArray = np.arange(table.width)
        self.moduli = [10.0**power for power in range(7)]

    def holds(self, rows: IntArray, values: FloatArray) -> BoolArray:
        answers = np.asarray(
            self._function(self._table.in_given_form(self._table.query(rows, values)))
        )
        if answers.shape != (len(rows),) or answers.dtype != bool:
            raise ValueError(
                f"The rule {self.name!r} must take all rows at once and return one bool for each. "
                f"For {len(rows)} rows it gave {answers.dtype} of shape {answers.shape}."
            )
        return answers

    def differences(self, rows: IntArray, values: FloatArray) -> list[FloatArray]:
        return []


class _TextRule:
    is_opaque = False

    def __init__(self, expression: Expression, table: Table) -> None:
        self._expression, self._table, self.name = expression, table, expression.text
        self.moduli = expression.moduli
        argument = f"The rule {self.name!r}"
        self._places = {name: table.position(name, argument) for name in expression.names}
        # For a column of a one-hot group: the group's first column, and its own level.
        self._dummies = {
            at: (int(group[0]), level)
            for group in table.groups
            for level, at in enumerate(group.tolist())
        }
        self.columns: IntArray = np.unique(
            [self._dummies.get(at, (at,))[0] for at in self._places.values()]
        ).astype(np.intp)
        self._labels = {
            at: _labels(table, at) for at in self._places.values() if at in table.levels
        }

    def warn_of_unknown_levels(self) -> None:
        for name, text in self._expression.compared_text():
            at = self._places[name]
            if at not in self._labels or self._table.levels_from_rows[at]:
                continue
            if text not in (known := set(np.concatenate(self._labels[at]).tolist())):
                statement = (
                    f"The rule {self.name!r} compares {name!r} with {text!r}, which is not one of "
                    "its levels."
                )
                hint = suggestion(text, known - {None})
                warnings.warn(UnknownLevelWarning(statement, hint), stacklevel=2)

    def _lookup(self, rows: IntArray, values: FloatArray) -> Lookup:
        @functools.cache
        def column(name: str) -> Array:
            at = self._places[name]
            if at in self._dummies:
                first, level = self._dummies[at]
                return np.asarray(values[:, first] == level, dtype=np.float64)
            missing = self._table.missing[rows, at]
            if at not in self._labels:
                return np.where(missing, np.nan, values[:, at])
            levels, given = self._labels[at]
            return np.where(missing, given[rows], levels[values[:, at].astype(np.intp)])

        return column

    def holds(self, rows: IntArray, values: FloatArray) -> BoolArray:
        return np.broadcast_to(self._expression.holds(self._lookup(rows, values)), len(rows))

    def differences(self, rows: IntArray, values: FloatArray) -> list[FloatArray]:
        found = self._expression.differences(self._lookup(rows, values))
        return [each for each in found if np.ndim(each)]


def _labels(table: Table, column: int) -> tuple[Array, Array]:
    """A category's levels and its given cells: as numbers if all are, and otherwise as text."""
    levels = table.levels[column].tolist()
    # pandas' NA is neither equal nor unequal to itself.
    given = [cell if str(cell == cell) == "True" else None for cell in table.given_cells(column)]
    if all(cell is None or isinstance(cell, numbers.Real) for cell in (*levels, *given)):
        return np.array(levels, dtype=np.float64), np.array(given, dtype=np.float64)
    texts = [None if cell is None else level_text(cell) for cell in (*levels, *given)]
    labels = np.array(texts, dtype=object)
    return labels[: len(levels)], labels[len(levels) :]


class Rules:
    """All rules, for the rows of a table of which the ``free`` cells can change.

    A row that breaks a rule as it comes must obey it once it is changed. It is excused where no
    change could help: if the rule reads a missing cell, or no free one.
    """

    def __init__(
        self, rules: Sequence[str | Callable[[Data], Data]], table: Table, free: BoolArray
    ) -> None:
        self.each: list[Rule] = []
        for rule in rules:
            if not isinstance(rule, str):
                self.each.append(_FunctionRule(rule, table))
                continue
            for condition in parse_expression(rule).conditions():
                self.each.append(text_rule := _TextRule(condition, table))
                text_rule.warn_of_unknown_levels()
        rows = np.arange(len(table))
        self.broken_at_first = np.column_stack([~r.holds(rows, table.values) for r in self.each])
        self._excused = self.broken_at_first.copy()
        for at, columns in enumerate(each.columns for each in self.each):
            is_stuck = ~free[:, columns].any(axis=1)
            self._excused[:, at] &= is_stuck | table.missing[:, columns].any(axis=1)

    @property
    def are_quick(self) -> bool:
        """Whether a search can afford to repair every row that it tries."""
        return not any(rule.is_opaque for rule in self.each)

    def excuse_nobody(self) -> None:
        """For rows that only borrow the form of the table's."""
        self._excused[:] = False

    def holds(self, which: int, rows: IntArray, values: FloatArray) -> BoolArray:
        """Whether these versions of the rows obey one rule."""
        if not len(rows):
            return np.zeros(0, bool)
        return np.asarray(self.each[which].holds(rows, values) | self._excused[rows, which])

    def broken(self, rows: IntArray, values: FloatArray) -> BoolArray:
        """Of shape (rows, rules)."""
        return np.column_stack([~self.holds(at, rows, values) for at in range(len(self.each))])

    def complaint(self) -> str | None:
        """A sentence on the rows that break a rule as they come, if there are any."""
        if not (wrong := self.broken_at_first.any(axis=1)).any():
            return None
        rule = self.each[int(self.broken_at_first[wrong.argmax()].argmax())]
        return (
            f"{wrong.sum()} of the {wrong.size} rows of X break a rule as they are: row "
            f"{wrong.argmax()} breaks {rule.name!r}."
        )
