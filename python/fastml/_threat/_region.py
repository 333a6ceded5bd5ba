"""What the attacker may do to each row, and what it costs."""

import functools
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fastml._base.types import BoolArray, FloatArray, IntArray
from fastml._threat._rules import Rules

# Lets a budget such as sqrt(3), whose square rounds down, buy three steps of 1.
SLACK = 1 + 1e-14


def lengths(sizes: FloatArray, norm: float) -> FloatArray:
    """The norm over the last axis of non-negative sizes, without overflow."""
    largest: FloatArray = sizes.max(axis=-1)
    if norm != 2:
        return largest if norm == np.inf else sizes.sum(axis=-1)
    # A power of two divides without rounding.
    unit = np.ldexp(np.ones_like(largest), np.frexp(largest)[1] - 1)
    return np.asarray(unit * np.sqrt(np.square(sizes / unit[..., None]).sum(axis=-1)))


def to_float32(values: FloatArray, toward: FloatArray | float) -> FloatArray:
    """The nearest float32 numbers on the side of ``toward``, as float64."""
    with np.errstate(over="ignore", invalid="ignore"):
        nearest = values.astype(np.float32)
        side = np.where(toward > values, np.float32(np.inf), np.float32(-np.inf))
        is_wrong = np.where(toward > values, nearest < values, nearest > values)
        return np.where(is_wrong, np.nextafter(nearest, side), nearest).astype(np.float64)


@dataclass(frozen=True, eq=False)
class Region:
    """The valid changes to some rows of values (see ``_table``).

    Moving a number by t costs ``|t| / scale``, and changing a category costs ``1 / scale``. The
    distance is the norm of the columns' costs. A cell that cannot change has ``lower == upper``.
    """

    origin: FloatArray  # (rows, columns), like the next two
    lower: FloatArray  # may be infinite; a valid value of its column otherwise
    upper: FloatArray
    rows: IntArray  # (rows,): their places in the table
    norm: float  # 1, 2 or inf
    scale: FloatArray  # (columns,), like n_levels, whole and float32
    n_levels: IntArray  # 0 for a number; a category takes the values 0 .. n_levels - 1
    allowed: BoolArray  # for the levels of each category in turn; a row may also keep its own
    whole: BoolArray  # integers, booleans and categories
    float32: BoolArray  # numbers that must be float32
    rules: Rules | None  # only ``obeys`` heeds them

    def __len__(self) -> int:
        return len(self.origin)

    @functools.cached_property
    def categorical(self) -> IntArray:
        """The columns that hold categories."""
        return np.flatnonzero(self.n_levels)

    def take(self, rows: IntArray | slice) -> Self:
        """The region of some rows, which may repeat."""
        lower, upper = self.lower[rows], self.upper[rows]
        return replace(
            self, origin=self.origin[rows], lower=lower, upper=upper, rows=self.rows[rows]
        )

    def of_column(self, column: int) -> Self:
        """The region of one column, without the rules."""
        names = "origin", "lower", "upper", "scale", "n_levels", "whole", "float32"
        own = {name: getattr(self, name)[..., [column]] for name in names}
        return replace(self, **own, allowed=self.allowed_in(column), rules=None)

    def pinned(self, values: FloatArray, cells: BoolArray) -> Self:
        """What is left to choose once these cells hold these values; their cost is not counted."""
        origin, lower, upper = (
            np.where(cells, values, each) for each in (self.origin, self.lower, self.upper)
        )
        return replace(self, origin=origin, lower=lower, upper=upper)

    def allowed_in(self, column: int) -> BoolArray:
        """Which levels of a category the attacker can choose."""
        start = self.n_levels[:column].sum()
        return self.allowed[start : start + self.n_levels[column]]

    def obeys(self, values: FloatArray) -> BoolArray:
        """Whether each row keeps the rules across columns."""
        if self.rules is None:
            return np.ones(len(values), bool)
        return np.asarray(~self.rules.broken(self.rows, values).any(axis=1))

    def admits(self, values: FloatArray, budget: float | None) -> BoolArray:
        """Whether versions of the rows keep the bounds, the rules and the budget."""
        valid = ((self.lower <= values) & (values <= self.upper)).all(axis=1)
        if budget is not None:
            valid &= self.distance(values) <= budget
        return np.asarray(valid & self.obeys(values))

    def _restore_forbidden_levels(self, values: FloatArray) -> None:
        if not self.allowed.all():
            for column in self.categorical:
                is_allowed = self.allowed_in(column)[values[..., column].round().astype(np.intp)]
                np.copyto(values[..., column], self.origin[:, column], where=~is_allowed)

    def costs(self, values: FloatArray) -> FloatArray:
        """What each cell's change costs."""
        change = np.abs(values - self.origin)
        change[..., self.categorical] = change[..., self.categorical] > 0
        return np.asarray(change / self.scale)

    def distance(self, values: FloatArray) -> FloatArray:
        """How far each row is from its origin."""
        return lengths(self.costs(values), self.norm)

    def snap(self, values: FloatArray, *, outward: bool = False) -> FloatArray:
        """The nearest valid values. float32 rounds toward the origin, or away from it."""
        values = np.clip(np.where(np.isfinite(values), values, self.origin), self.lower, self.upper)
        if self.whole.any():
            values = np.where(self.whole, np.round(values), values)
            self._restore_forbidden_levels(values)
        if self.float32.any():
            away = np.where(values > self.origin, np.inf, -np.inf) if outward else self.origin
            values = np.where(self.float32, to_float32(values, away), values)
        return values

    def project(self, values: FloatArray, radius: FloatArray) -> FloatArray:
        """Bring finite values within the bounds and each row's radius; integers stay fractional.

        Changed categories are paid for first, from left to right.
        """
        values = np.clip(values, self.lower, self.upper)
        self._restore_forbidden_levels(values)
        change, left = values - self.origin, radius[:, None]
        if len(columns := self.categorical):
            costs = (change[:, columns] != 0) / self.scale[columns]
            if self.norm == np.inf:
                kept = costs <= left
            else:
                kept = np.cumsum(costs**self.norm, axis=1) <= left**self.norm * SLACK
                spent = ((costs * kept) ** self.norm).sum(axis=1, keepdims=True)
                left = np.maximum(left**self.norm - spent, 0) ** (1 / self.norm)
            levels = np.where(kept, values[:, columns], self.origin[:, columns])
            change[:, columns] = 0
        sizes = np.abs(change) / self.scale
        allowed = _shrink(sizes, left, self.norm)
        shrunk = self.origin + np.copysign(allowed * self.scale, change)
        values = np.where(allowed < sizes, shrunk, values)
        if len(columns):
            values[:, columns] = levels
        return values

    def limit(self, values: FloatArray, radius: FloatArray) -> FloatArray:
        """Valid values near these, within each row's radius but for float64 rounding."""
        values = self.project(np.where(np.isfinite(values), values, self.origin), radius)
        if len(columns := np.flatnonzero(self.whole & (self.n_levels == 0))):
            self._round_within(values, columns, radius[:, None])
        return self.snap(values) if self.float32.any() else values

    def _round_within(self, values: FloatArray, columns: IntArray, radius: FloatArray) -> None:
        """Round integers toward the origin, then to the nearest for as long as the budget lasts."""
        origin, scale = self.origin[:, columns], self.scale[columns]
        change = values[:, columns] - origin
        fractions, steps = np.modf(np.abs(change))
        rises = fractions >= 0.5
        if self.norm == np.inf:
            rises &= (steps + 1) / scale <= radius
        else:
            values[:, columns] = origin + np.copysign(steps, change)
            spent = (self.costs(values) ** self.norm).sum(axis=1, keepdims=True)
            extra = rises * ((steps + 1) ** self.norm - steps**self.norm) / scale**self.norm
            order = np.argsort(-fractions, axis=1, kind="stable")
            totals = np.empty_like(extra)
            np.put_along_axis(totals, order, np.take_along_axis(extra, order, 1).cumsum(axis=1), 1)
            rises &= spent + totals <= radius**self.norm * SLACK
        values[:, columns] = origin + np.copysign(steps + rises, change)

    def enforce(self, values: FloatArray, eps: float) -> FloatArray:
        """Valid values whose ``distance`` is at most ``eps``, to the last bit."""
        values = self.snap(values)
        for shortfall in (0, 1e-15, 1e-13, 1e-10, 1e-6, 1e-2, 1):
            if not len(over := np.flatnonzero(~(self.distance(values) <= eps))):
                break
            region = self.take(over)
            inside = region.limit(values[over], np.full(len(over), eps * (1 - shortfall)))
            # Far from zero, adding the change to the origin may itself round outward.
            rounded_out = (region.distance(inside) > eps)[:, None] & ~self.whole
            values[over] = region.snap(
                np.where(rounded_out, np.nextafter(inside, region.origin), inside)
            )
        return values


def _shrink(sizes: FloatArray, radius: FloatArray, norm: float) -> FloatArray:
    """The Euclidean projection of non-negative rows on the ball of the norm."""
    if norm == np.inf:
        return np.minimum(sizes, radius)
    if norm == 2:
        length = lengths(sizes, 2)[:, None]
        return sizes * np.divide(radius, length, out=np.ones_like(length), where=length > radius)
    # Duchi et al. 2008: subtract the one threshold that leaves a sum of `radius`.
    totals = np.sort(sizes, axis=1)[:, ::-1].cumsum(axis=1)
    threshold = ((totals - radius) / np.arange(1, sizes.shape[1] + 1)).max(axis=1, keepdims=True)
    return np.asarray(np.maximum(sizes - np.maximum(threshold, 0), 0))
