"""Small changes that bring a row back within the rules across columns."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fastml._base.types import BoolArray, FloatArray, IntArray
from fastml._threat._region import Region

# A rule that is a function is tried at these multiples of a column's reach, up and down.
_SCAN = 2.0 ** np.arange(-6, 9)
_BISECTIONS = 24
# Such a rule's columns are found by trying all columns on this many rows.
_SAMPLED_ROWS = 8
_SECANT_STEPS = 4
# A strict comparison needs a value just past its root: by this share of it.
_NUDGE = 1e-12


@dataclass(frozen=True, eq=False)
class Repairs:
    """Versions of some rows that obey the first rule that those broke. They may break others."""

    at: IntArray  # which row each is a version of
    values: FloatArray
    cells: BoolArray  # the cells that the repair decided


def find_repairs(region: Region, values: FloatArray) -> Repairs:
    """For each row that breaks a rule, the nearest ways to obey it by changing one column.

    The last way is always to give up the changes that the rule objects to.
    """
    assert region.rules is not None
    broken = region.rules.broken(region.rows, values)
    found = [(np.zeros(0, np.intp), values[:0], np.zeros(values[:0].shape, bool))]
    for which in range(broken.shape[1]):
        if not len(at := np.flatnonzero(broken[:, which] & ~broken[:, :which].any(axis=1))):
            continue
        breach = _Breach(region.take(at), values[at], which)
        for column in breach.columns():
            rows, settings = breach.settings(column)
            cells = np.tile(np.arange(values.shape[1]) == column, (len(rows), 1))
            found.append((at[rows], np.where(cells, settings[:, None], values[at[rows]]), cells))
        found.append((at, *breach.retreat()))
    return Repairs(*map(np.concatenate, zip(*found, strict=True)))


def mend(
    region: Region, values: FloatArray, cost: Callable[[IntArray, FloatArray], FloatArray]
) -> FloatArray:
    """Valid values near these valid ones that obey the rules, or else the origin.

    Of a row's repairs, the one of least ``cost(at, versions)`` is taken.
    """
    if region.rules is None:
        return values
    values, at = values.copy(), np.arange(len(values))
    for _ in range(len(region.rules.each) + 2):
        repairs = find_repairs(region.take(at), values[at])
        if not len(repairs.at):
            return values
        best = least_for_each(repairs.at, cost(at[repairs.at], repairs.values))
        at = at[repairs.at[best]]
        values[at] = repairs.values[best]
    at = at[~region.take(at).obeys(values[at])]
    values[at] = region.origin[at]
    return values


def least_for_each(owners: IntArray, costs: FloatArray, count: int = 1) -> IntArray:
    """The places of each owner's ``count`` least costs, by owner."""
    order = np.lexsort((costs, owners))
    ranks = np.arange(len(order)) - np.searchsorted(owners[order], owners[order])
    return order[ranks < count]


class _Breach:
    """Rows that break one rule."""

    def __init__(self, region: Region, values: FloatArray, which: int) -> None:
        assert region.rules is not None
        self._region, self._values, self._which = region, values, which
        self._rules, self._rule = region.rules, region.rules.each[which]

    def columns(self) -> list[int]:
        """The free columns through which the rule may be met."""
        region, columns = self._region, self._rule.columns
        columns = columns[(region.lower[:, columns] < region.upper[:, columns]).any(axis=0)]
        if not self._rule.is_opaque or len(region) <= _SAMPLED_ROWS:
            return list(columns.tolist())
        at = np.linspace(0, len(region) - 1, _SAMPLED_ROWS).astype(np.intp)
        sample = _Breach(region.take(at), self._values[at], self._which)
        return [c for c in columns.tolist() if sample._holds(c, sample._trials(c)).any()]

    def settings(self, column: int) -> tuple[IntArray, FloatArray]:
        """Rows, and values that meet the rule: every level, or the nearest number on each side."""
        trials, current = self._trials(column), self._values[:, [column]]
        holds = self._holds(column, trials)
        if not self._region.n_levels[column]:
            steps = trials - current
            sides = [np.where(holds & (sign * steps > 0), sign * steps, np.inf) for sign in (1, -1)]
            nearest = np.column_stack([side.argmin(axis=1) for side in sides])
            trials = np.take_along_axis(trials, nearest, axis=1)
            holds = np.column_stack([np.isfinite(side).any(axis=1) for side in sides])
            if self._rule.is_opaque and holds.any():
                trials = self._bisect(column, np.where(holds, trials, current))
        return np.nonzero(holds)[0], trials[holds]

    def retreat(self) -> tuple[FloatArray, BoolArray]:
        """From the origin, each change in turn that keeps the rule; and the cells refused."""
        region, columns = self._region, self._rule.columns
        values, refused = self._values.copy(), np.zeros(self._values.shape, bool)
        values[:, columns] = region.origin[:, columns]
        for column in columns[(values != self._values)[:, columns].any(axis=0)]:
            values[:, column] = self._values[:, column]
            refused[:, column] = ~self._rules.holds(self._which, region.rows, values)
            np.copyto(values[:, column], region.origin[:, column], where=refused[:, column])
        return values, refused

    def _versions(self, column: int, trials: FloatArray) -> tuple[IntArray, FloatArray]:
        versions = np.repeat(self._values, trials.shape[1], axis=0)
        versions[:, column] = trials.ravel()
        return np.repeat(self._region.rows, trials.shape[1]), versions

    def _holds(self, column: int, trials: FloatArray) -> BoolArray:
        return self._rules.holds(self._which, *self._versions(column, trials)).reshape(trials.shape)

    def _valid(self, column: int, trials: FloatArray) -> FloatArray:
        region = self._region
        trials = np.where(np.isfinite(trials), trials, region.origin[:, [column]])
        if region.whole[column]:
            trials = trials.round()
        elif region.float32[column]:
            with np.errstate(over="ignore"):
                trials = np.nan_to_num(trials.astype(np.float32)).astype(np.float64)
        return np.asarray(np.clip(trials, region.lower[:, [column]], region.upper[:, [column]]))

    def _trials(self, column: int) -> FloatArray:
        region, current = self._region, self._values[:, [column]]
        origin = region.origin[:, [column]]
        if region.n_levels[column]:
            levels = np.tile(np.flatnonzero(region.allowed_in(column)), (len(region), 1))
            return self._valid(column, np.hstack([origin, levels]))
        reach = np.maximum(np.abs(current - origin), region.scale[column])
        # Zero, and one more than zero, settle a column that a rule uses as a condition.
        trials = [origin, np.zeros_like(origin), np.ones_like(origin)]
        if self._rule.is_opaque:
            trials += [current + reach * _SCAN, current - reach * _SCAN]
        for modulus in self._rule.moduli:
            # A row that is on a multiple may need the next one, on either side.
            trials.append((np.floor(current / modulus) + np.array([-1, 0, 1])) * modulus)
        for root in self._roots(column, reach):
            nudge = 1.0 if region.whole[column] else _NUDGE * np.maximum(np.abs(root), reach)
            if region.float32[column]:
                nudge = np.maximum(nudge, np.abs(root) * np.finfo(np.float32).eps)
            trials += [root, root + nudge, root - nudge]
        return self._valid(column, np.hstack(trials))

    def _roots(self, column: int, reach: FloatArray) -> list[FloatArray]:
        """Where each comparison's two sides meet, by the secant method: exact if it is linear."""

        def differences(trials: FloatArray) -> list[FloatArray]:
            return self._rule.differences(*self._versions(column, trials))

        start = self._values[:, [column]]
        roots: list[FloatArray] = []
        pairs = zip(differences(start), differences(start + reach), strict=True)
        for at, (first, second) in enumerate(pairs):
            if np.array_equal(first, second, equal_nan=True):
                continue
            x0, x1, f0, f1 = start[:, 0], (start + reach)[:, 0], first, second
            for _ in range(_SECANT_STEPS):
                with np.errstate(all="ignore"):
                    step = f1 * (x1 - x0) / (f1 - f0)
                if not (step := np.where(np.isfinite(step), step, 0)).any():
                    break
                x0, x1, f0 = x1, x1 - step, f1
                f1 = differences(x1[:, None])[at]
            roots.append(x1[:, None])
        return roots

    def _bisect(self, column: int, good: FloatArray) -> FloatArray:
        """Move values that meet the rule toward the current ones, which do not."""
        bad = np.broadcast_to(self._values[:, [column]], good.shape)
        for _ in range(_BISECTIONS):
            middle = self._valid(column, good / 2 + bad / 2)
            if ((middle == good) | (middle == bad)).all():
                break
            holds = self._holds(column, middle)
            good, bad = np.where(holds, middle, good), np.where(holds, bad, middle)
        return good
