"""Finding the columns that an argument names, by name or by position."""

import difflib
import math
import numbers
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from fastml._base.bounds import per_column, read_bounds
from fastml._base.types import BoolArray, FloatArray, IntArray

# An error lists the columns if there are no more than this.
_MAX_LISTED = 30


def suggestion(word: object, known: Iterable[object]) -> str:
    """A sentence to end an error with, if the word looks like a misspelling of a known one."""
    spellings = {str(each).casefold(): str(each) for each in known}
    close = difflib.get_close_matches(str(word).casefold(), spellings, n=1)
    return f" Did you mean {spellings[close[0]]!r}?" if close else ""


class UnknownLevelWarning(UserWarning):
    """A threat model names a category that the model never saw.

    An attacker may well choose one. But a misspelling would bind the attacker by mistake.
    ``statement`` quotes the threat model alone, and ``hint`` a known category that is close.
    """

    def __init__(self, statement: str, hint: str = "") -> None:
        super().__init__(statement + hint)
        self.statement, self.is_misspelt = statement, bool(hint)


class Header:
    """The columns of a table.

    A table may hold its columns in another order than the user's. Positions in arguments count in
    the user's order, and positions in results in the table's.

    Attributes
    ----------
    names : list
        Empty if the rows are no frame.
    shape : tuple of int
        The shape of one row. Rows of several dimensions count as flat.
    given_at : ndarray
        Where each column stood in the user's rows.
    """

    def __init__(self, names: list[Hashable], shape: tuple[int, ...], given_at: Sequence[int]):
        self.names, self.shape, self.width = names, shape, math.prod(shape)
        self.given_at: IntArray = np.array(given_at, dtype=np.intp)
        self._held_at = np.argsort(self.given_at)
        self._by_name = {name: at for at, name in enumerate(names)}

    def label(self, column: int) -> str:
        """How messages name a column."""
        return repr(self.names[column]) if self.names else str(column)

    def position(self, column: Any, argument: str) -> int:
        """The place of one column. Text such as "3" or "x3" can name one that has no text name."""
        key = tuple(column) if isinstance(column, list) else column
        if isinstance(key, Hashable) and key in self._by_name:
            return self._by_name[key]
        is_unnamed = not any(isinstance(name, str | tuple) for name in self.names)
        if is_unnamed and isinstance(key, str) and re.fullmatch(r"x?[0-9]{1,9}", key):
            return self.position(int(key.lstrip("x")), argument)
        if isinstance(key, numbers.Integral) and -self.width <= int(key) < self.width:
            return int(self._held_at[int(key)])
        known = f"{self.width} columns" + ("" if self.names else " without names")
        if 0 < len(self.names) <= _MAX_LISTED:
            known = f"the columns {self.names}"
        raise ValueError(
            f"{argument} names the column {column!r}, but {column!r} is not in X, which has "
            f"{known}.{suggestion(column, self.names)}"
        )

    def positions(self, columns: Any, argument: str) -> list[int]:
        """The places of one column, of a list of them, or of those that a mask picks."""
        if isinstance(columns, bool | np.bool_):
            return list(range(self.width)) if columns else []
        is_name = isinstance(columns, str) or (isinstance(columns, tuple) and columns in self.names)
        if is_name or not isinstance(columns, Iterable):
            columns = [columns]
        items = self._in_given_order(columns)
        is_mask = len(items) and all(np.asarray(item).dtype == bool for item in items)
        if not is_mask:
            return [self.position(column, argument) for column in items]
        if (mask := np.ravel(items)).size != self.width:
            raise ValueError(f"{argument} masks {mask.size} columns, but X has {self.width}.")
        return list(np.flatnonzero(mask[self.given_at]).tolist())

    def select(self, columns: Any, argument: str) -> BoolArray:
        """The same as a mask."""
        chosen = np.zeros(self.width, bool)
        chosen[self.positions(columns, argument)] = True
        return chosen

    def per_column(self, given: Any, default: float, argument: str) -> FloatArray:
        """A number for each column, from None, a number, an array, a series or a dict."""
        if not isinstance(given, Mapping):
            given = self._in_given_order(given) if hasattr(given, "keys") else given
            return per_column(given, self.shape, default, argument)[self.given_at]
        values = per_column(None, self.shape, default, argument)
        for column, value in given.items():
            at = self.position(column, argument)
            values[at] = per_column(value, (1,), default, f"{argument} of {column!r}")[0]
        return values

    def read_bounds(self, bounds: Any) -> tuple[FloatArray, FloatArray]:
        """Each column's bounds, from None, a pair, or a dict of pairs by column."""
        if not isinstance(bounds, Mapping):
            low, high = read_bounds(bounds, self.shape, self._given_names())
            return low[self.given_at], high[self.given_at]
        low, high = read_bounds(None, self.shape)
        for column, pair in bounds.items():
            at = self.position(column, "bounds")
            try:
                low[at : at + 1], high[at : at + 1] = read_bounds(pair, (1,))
            except ValueError as error:
                raise ValueError(f"For the column {column!r}: {error}") from None
        return low, high

    def _given_names(self) -> list[Hashable]:
        return [self.names[at] for at in self._held_at] if self.names else []

    def _in_given_order(self, items: Any) -> list[Any]:
        """The items as a list. A series such as ``X.std()`` is matched to the columns by name."""
        if hasattr(items, "keys") and self.names and set(items.keys()) == set(self.names):
            return (
                list(items)
                if isinstance(items, Mapping)
                else [items[name] for name in self._given_names()]
            )
        return list(items)
