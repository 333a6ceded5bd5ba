"""The columns of a table: which the attacker may change, how far, and at what cost."""

import math
from typing import Any

import numpy as np
import scipy.sparse

from fastml._base.types import BoolArray, Data
from fastml._base.validation import is_frame
from fastml.audit._case import Case, Labelled
from fastml.audit._findings import NotApplicable
from fastml.evasion._options import Options
from fastml.evasion._view import ModelView
from fastml.poisoning._design import Design
from fastml.privacy._pool import stack_rows

# The attacker's budget where every number may move at once, in standard deviations.
_EACH = 0.25
# The budget where changes add up: one category, or one standard deviation.
_IN_TOTAL = 1.0
# Attacks are dense.
_MAX_SPARSE_COLUMNS = 5_000
# Ranges and spreads are read from a sample of about this many cells.
_SURVEYED_CELLS = 2_000_000
# A text column holds names or prose if it has this many levels, and one for every other row.
_MANY_LEVELS = 50


def require_table(X: Data) -> None:
    """Rule out rows that have no columns to change."""
    if is_frame(X):
        return
    if X.ndim == 1:
        raise NotApplicable(
            "The rows are documents or other whole objects, and this check changes the cells of a "
            "table. It says nothing about an attacker who rewrites one."
        )
    if scipy.sparse.issparse(X):
        if X.shape[1] > _MAX_SPARSE_COLUMNS:
            raise NotApplicable(
                f"The check needs dense rows, and these are sparse with {X.shape[1]:,} columns. "
                f"The limit is {_MAX_SPARSE_COLUMNS:,}."
            )
    elif X.dtype.kind in "UST" or (X.dtype == object and str in set(map(type, X.flat))):
        raise NotApplicable("The rows are an array that holds text. Give them as a frame.")


class Columns:
    """The threat model for evasion, read from the data and the user's options."""

    def __init__(self, case: Case, mutable: Any, bounds: Any) -> None:
        case.require_own_rows()
        require_table(case.train.X)
        chosen = case.choose(case.test.y, case.effort.attacked_rows, every_class=False)
        self.attacked: Labelled = case.test.take(chosen)
        self.positions = case.test_rows[chosen]
        width = math.prod(case.train.X.shape[1:])
        surveyed = case.train.take(case.choose(case.train.y, _SURVEYED_CELLS // width + 1))
        X = stack_rows(self.attacked.X, surveyed.X)
        options = Options(mutable=mutable, one_hot=_one_hot_groups(X))
        view = ModelView(case.model, X, options)
        self.rows = rows = view.rows
        self.names = [str(name) for name in rows.names] or [f"column {at}" for at in range(width)]

        least, most = rows.extremes()
        self.is_category = rows.boolean | (rows.n_levels > 0)
        for group in rows.groups:
            self.is_category[group] = True
        self._whole = (rows.values % 1 == 0).all(axis=0) & ~rows.timed
        self._is_switch = self.is_category | (self._whole & (least == 0) & (most == 1))
        self._scale = np.where(self._is_switch | (least == most), 1.0, rows.deviations())

        self.given_low, self.given_high = rows.read_bounds(bounds)
        # A row that lies outside the user's bounds is attacked all the same.
        own, is_there = rows.values[: len(chosen)], ~rows.gaps[: len(chosen)]
        low = np.where(np.isfinite(self.given_low), self.given_low, least)
        high = np.where(np.isfinite(self.given_high), self.given_high, most)
        self._low = np.minimum(low, own.min(axis=0, where=is_there, initial=np.inf))
        self._high = np.maximum(high, own.max(axis=0, where=is_there, initial=-np.inf))
        self._high = np.maximum(self._high, self._low)

        self.mutable: BoolArray = np.asarray((view.threat.lower < view.threat.upper).any(axis=0))
        self.mutable &= (self._low < self._high) | self.is_category
        if mutable is None:
            self.mutable &= rows.n_levels < max(_MANY_LEVELS, len(rows.values) / 2)
        for group in rows.groups:
            self.mutable[group] = self.mutable[group[0]]

        # Categories and coarse counts cannot move by a little, so there the changes add up.
        is_coarse = (self._whole & (self._scale * _EACH < 1))[self.mutable]
        self.adds_up = bool(
            (self.is_category & self.mutable).any() or 2 * is_coarse.sum() > len(is_coarse)
        )
        self.budget = _IN_TOTAL if self.adds_up else _EACH
        self.norm: str | int = 1 if self.adds_up else "inf"

    def options(self) -> dict[str, Any]:
        """The threat model, as the attacks of ``fastml.evasion`` take it."""
        shape = self.rows.shape
        return {
            "norm": self.norm,
            "bounds": (self._low.reshape(shape), self._high.reshape(shape)),
            "mutable": self.mutable,
            "scale": self._scale.reshape(shape),
            "integer": self._whole,
            "one_hot": [np.isin(np.arange(len(self.names)), group) for group in self.rows.groups],
        }

    def named(self, mask: BoolArray) -> list[str]:
        return [self.names[at] for at in np.flatnonzero(mask)]

    def allowance(self) -> str:
        """The budget in words that follow "changing"."""
        if not self.adds_up:
            return f"each number by at most {_EACH:g} standard deviations"
        switches = self._is_switch[self.mutable]
        if switches.all():
            return "one category"
        numbers = f"numbers by {_IN_TOTAL:g} standard deviation in total"
        return f"one category, or {numbers}" if switches.any() else numbers


def _one_hot_groups(X: Data) -> list[list[int]] | None:
    """An array's adjacent one-hot columns. Attacks find those of a frame by their names."""
    if is_frame(X):
        return None
    groups = Design(X).domain(None, keep_valid=True).groups if X.ndim == 2 else ()
    cells = X.toarray() if groups and scipy.sparse.issparse(X) else X
    # Rare flags, such as the pixels of a margin, exclude each other by chance.
    return [g.columns.tolist() for g in groups if (cells[:, g.columns].sum(axis=1) == 1).all()]
