"""The rows that an attacker may submit: bounds, whole numbers and one-hot groups."""

from dataclasses import dataclass, replace

import numpy as np

from fastml._base.types import BoolArray, Data, FloatArray, IntArray


@dataclass(frozen=True)
class Group:
    """Columns of 0 and 1 of which at most one is set; exactly one if ``complete``."""

    columns: IntArray
    complete: bool = True


@dataclass(frozen=True)
class Domain:
    """A box, in which the ``discrete`` columns hold whole numbers. Bounds may differ by row."""

    low: FloatArray
    high: FloatArray
    discrete: BoolArray
    groups: tuple[Group, ...] = ()

    @property
    def widths(self) -> FloatArray:
        """The distance between the bounds."""
        return self.high - self.low

    def with_target(self, low: float, high: float) -> "Domain":
        """The same with a last column for the target."""
        return replace(
            self,
            low=np.append(self.low, low),
            high=np.append(self.high, high),
            discrete=np.append(self.discrete, False),
        )

    def project(self, rows: FloatArray) -> FloatArray:
        """The nearest rows in the convex hull of the valid ones."""
        projected: FloatArray = np.clip(rows, self.low, self.high)
        for group in self.groups:
            inside = projected[:, group.columns]
            on_simplex = _onto_simplex(rows[:, group.columns])
            is_slack = (inside.sum(axis=1, keepdims=True) <= 1) & (not group.complete)
            projected[:, group.columns] = np.where(is_slack, inside, on_simplex)
        return projected

    def round(self, rows: FloatArray) -> FloatArray:
        """Valid rows near these."""
        rows = self.project(rows)
        rounded = np.where(self.discrete, np.rint(rows), rows)
        for group in self.groups:
            shares = rows[:, group.columns]
            is_set = shares.max(axis=1) >= 1 - shares.sum(axis=1)
            rounded[:, group.columns] = 0
            rounded[np.arange(len(rows)), group.columns[shares.argmax(axis=1)]] = is_set
        return rounded

    def feasible_part(self, rows: FloatArray, gradient: FloatArray) -> FloatArray:
        """The gradient without the parts that only push against a constraint."""
        for group in self.groups:
            if group.complete:
                slopes = gradient[:, group.columns]
                held = (slopes * rows[:, group.columns]).sum(axis=1, keepdims=True)
                gradient[:, group.columns] = slopes - held
        blocked = np.where(gradient < 0, rows <= self.low, rows >= self.high)
        return np.where(blocked, 0.0, gradient)


def _onto_simplex(points: FloatArray) -> FloatArray:
    """Euclidean projection, by sorting (Held, Wolfe and Crowder 1974)."""
    totals = np.cumsum(-np.sort(-points, axis=1), axis=1)
    shifts = ((totals - 1) / np.arange(1, points.shape[1] + 1)).max(axis=1, keepdims=True)
    projected: FloatArray = np.maximum(points - shifts, 0.0)
    return projected


def check_bounds(bounds: Data, values: FloatArray, name: str) -> tuple[FloatArray, FloatArray]:
    """A lower and an upper bound for each column of ``values``; by default, its range."""
    if bounds is None:
        return values.min(axis=0).astype(np.float64), values.max(axis=0).astype(np.float64)
    try:
        low, high = (np.broadcast_to(np.asarray(end, float), values.shape[1:]) for end in bounds)
    except (TypeError, ValueError) as error:
        each = f" or {values.shape[1]} numbers, one per column" if values.ndim == 2 else ""
        raise ValueError(f"{name} must be a pair (low, high), each a number{each}.") from error
    if not (np.isfinite(low).all() and np.isfinite(high).all()):
        raise ValueError(f"{name} must be finite: unbounded poison does unbounded harm.")
    if (low > high).any():
        place = f" in column {int((low > high).argmax())}" if values.ndim == 2 else ""
        raise ValueError(f"{name} has low above high{place}. Give (low, high).")
    return low.copy(), high.copy()


def valid_domain(box: Domain, X: FloatArray) -> Domain:
    """Narrow a domain so that whole, constant and one-hot columns of X stay that way."""
    constant = X.min(axis=0) == X.max(axis=0)
    whole = (np.rint(X) == X).all(axis=0)
    binary = ((X == 0) | (X == 1)).all(axis=0)
    low = np.where(binary, np.maximum(box.low, 0), box.low)
    high = np.where(binary, np.minimum(box.high, 1), box.high)
    low, high = np.where(whole, np.ceil(low), low), np.where(whole, np.floor(high), high)
    if (low > high).any():
        raise ValueError(
            f"bounds leave no valid value for column {int((low > high).argmax())}, which holds "
            "whole numbers. Widen them, or pass keep_valid=False."
        )
    fixed = np.clip(X[0], low, high)
    low, high = np.where(constant, fixed, low), np.where(constant, fixed, high)

    ungrouped = binary & ~constant
    for group in box.groups:
        ungrouped[group.columns] = False
    groups = list(box.groups)
    for group in _find_groups(X, np.flatnonzero(ungrouped)):
        forced = group.columns[low[group.columns] > 0]
        allowed = forced if len(forced) else group.columns[high[group.columns] > 0]
        if len(forced) > 1 or (group.complete and not len(allowed)):
            raise ValueError(
                f"bounds leave no valid value for the one-hot columns {group.columns.tolist()}. "
                "Widen them, or pass keep_valid=False."
            )
        high[np.setdiff1d(group.columns, allowed)] = 0
        if len(allowed):
            groups.append(Group(allowed, group.complete or len(forced) == 1))
    return Domain(low, high, box.discrete | whole, tuple(groups))


def _find_groups(X: FloatArray, columns: IntArray) -> list[Group]:
    """Runs of these binary columns in which no row has two ones.

    Complete groups are found first, so that none loses a rare level to the run before it.
    """
    groups = []
    for complete in (True, False):
        leftover, first = [], 0
        while first < len(columns):
            covered, end = np.zeros(len(X), dtype=bool), first
            while end < len(columns) and not X[covered, columns[end]].any():
                covered |= X[:, columns[end]] == 1
                end += 1
            if covered.all() if complete else end > first + 1:
                groups.append(Group(columns[first:end], complete))
                first = end
            else:
                leftover.append(columns[first])
                first += 1
        columns = np.array(leftover, dtype=np.intp)
    return groups
