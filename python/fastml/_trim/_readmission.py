"""From the trimmed core to every row that there is no reason to distrust.

The core lacks a fixed share of the rows, poisoned or not, and the honest ones among those are the
most informative: the tails, and the rare categories. They come back by three rules.

1. A row's leave-one-out residual is within a few robust standard deviations.
2. A typical row may also overshoot its prediction, away from the centre of the targets, by as much
   as the prediction is from that centre. Lines fitted to the middle of curved, skewed or
   heteroscedastic data understate the tails, and each row admitted draws the line towards the next.
3. Where half of a rare level or more is distrusted, the line knows nothing of that level, or has it
   from poison. Its typical rows then vote on its effect. Poison does most harm at the ends of the
   targets' range, so rows there vote only if the level has no others.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fastml._base.types import FloatArray
from fastml._trim._line import LeastSquares, Line
from fastml._trim._profile import Profile
from fastml._trim._rows import PerRow, Rows
from fastml._trim._subset import Summary

# Cuts, in robust standard deviations. The second applies unless the band between them holds more
# rows than an honest tail would: each row from a crowd there draws the line towards the next.
_NARROW_CUT = 3.0
_CUT = 4.0
_CROWDED_BAND = 0.05
# Honest data has heavier tails than the normal law. So few suspects are taken to be such a tail,
# and within the wide cut they could not shift the fit by more than a fifth of a deviation.
_FEW_SUSPECTS = 0.03
_WIDE_CUT = 6.0
_MAX_GROWTH_ROUNDS = 10
# A round that admits a smaller share of the rows no longer moves the line.
_NEGLIGIBLE_SHARE = 1e-3
# Rows of one level agree if the effects that they imply differ by this share, noise aside.
_AGREEMENT = 0.15

_MEDIAN_TO_DEVIATION = 1.4826
# Residuals below this share of the targets' spread are rounding error.
_ROUNDING = 1e-9
# Any residual whose square is finite can be divided by this.
_SMALLEST_SCALE = 1e-150
# A row that alone decides a direction has leverage 1 and residual 0, up to rounding.
_MAX_LEVERAGE = 1 - 1e-5


@dataclass(frozen=True)
class Verdict:
    """The line through the trusted rows, and each row's residual in units of ``scale``."""

    line: Line
    mask: PerRow
    scores: PerRow
    scale: float


@dataclass(frozen=True)
class _Fit:
    mask: PerRow
    summary: Summary
    line: Line
    residuals: PerRow


def judge_as_given(rows: Rows, line: Line, mask: PerRow) -> Verdict:
    """The verdict that trusts just the rows of ``mask``, to which ``line`` was fitted."""
    residuals = rows.per_row(line.residuals)
    scale = _robust_deviation(rows, residuals)
    return Verdict(line, mask, abs(residuals) / scale, scale)


class Readmission:
    """Applies the rules above, given the profile of the core."""

    def __init__(self, rows: Rows, problem: LeastSquares, profile: Profile) -> None:
        self._rows, self._problem, self._profile = rows, problem, profile
        self._n_rows = rows.shape[0]
        self._typical = rows.per_row(profile.oddness) <= 1
        self._offsets = rows.per_row(lambda _, y: y - profile.centre)

    def judge(self, line: Line, core: PerRow, min_kept: int) -> Verdict:
        """Grow ``core``, to which ``line`` was fitted, to at least ``min_kept`` rows."""
        # Poison far from all other rows can bend the line to itself and stay in the core.
        fit = self._fit_typical(core, line)
        residuals = self._left_out(fit)
        fit = self._fit_typical(abs(residuals) <= _NARROW_CUT * self._scale(fit, residuals), line)
        residuals = self._left_out(fit)
        scale = self._scale(fit, residuals, fit.mask)
        cut = _NARROW_CUT * scale
        fit = self._grow(self._fit_typical(self._excess(residuals) <= cut, fit.line), cut)

        wider = self._grow(fit, _CUT * scale)
        if wider.summary.n_rows - fit.summary.n_rows <= _CROWDED_BAND * self._n_rows:
            fit, cut = wider, _CUT * scale
        if (with_rare := self._settle_rare_levels(fit, cut)) is not fit:
            fit = self._grow(with_rare, cut)
        # The rows that are not typical come last, so that they draw no others in.
        fit = self._extend(fit, abs(fit.residuals) <= cut)
        if self._n_rows - fit.summary.n_rows < _FEW_SUSPECTS * self._n_rows:
            in_tail = self._excess(fit.residuals) <= _WIDE_CUT * scale
            fit = self._extend(fit, in_tail & self._typical)
        if (missing := min_kept - fit.summary.n_rows) > 0:
            sizes = np.where(fit.mask, np.nan, abs(fit.residuals))
            fit = self._extend(fit, self._rows.smallest(sizes, missing)[0])
        return Verdict(fit.line, fit.mask, abs(self._left_out(fit)) / scale, scale)

    def _fit(self, mask: PerRow, summary: Summary, start: Line) -> _Fit:
        line = self._problem.solve(summary, start)
        return _Fit(mask, summary, line, self._rows.per_row(line.residuals))

    def _fit_typical(self, mask: PerRow, start: Line) -> _Fit:
        if 2 * int((mask & self._typical).sum()) > int(mask.sum()):
            mask = mask & self._typical
        return self._fit(mask, self._rows.summarise(mask), start)

    def _extend(self, fit: _Fit, mask: PerRow) -> _Fit:
        added = mask & ~fit.mask
        if not added.any():
            return fit
        more: Any = self._rows.summarise(added)
        return self._fit(fit.mask | added, fit.summary.merge(more), fit.line)

    def _grow(self, fit: _Fit, cut: float) -> _Fit:
        for _ in range(_MAX_GROWTH_ROUNDS):
            before = fit.summary.n_rows
            fit = self._extend(fit, (self._excess(fit.residuals) <= cut) & self._typical)
            if fit.summary.n_rows - before <= _NEGLIGIBLE_SHARE * self._n_rows:
                break
        return fit

    def _settle_rare_levels(self, fit: _Fit, cut: float) -> _Fit:
        suspects = self._rows.summarise(self._typical & ~fit.mask)
        outvoted = self._profile.outvoted_levels(fit.summary, suspects)
        if not outvoted.any():
            return fit
        usual, targets = self._profile.usual[0], self._offsets
        is_inside = (targets > float(targets.min()) + cut) & (targets < float(targets.max()) - cut)
        elected = overruled = fit.mask & False
        for column in np.flatnonzero(outvoted).tolist():
            members = self._rows.per_row(partial(_less, column, usual[column])) != 0
            members = members & self._typical
            voters = members & is_inside if (members & is_inside).any() else members
            if not (n_voters := int(voters.sum())):
                continue
            agreeing = self._vote(fit, voters, cut)
            if 2 * int(agreeing.sum()) > n_voters:
                elected, overruled = elected | agreeing, overruled | (members & ~agreeing)
        mask = fit.mask & ~overruled | elected
        if not (mask != fit.mask).any():
            return fit
        return self._fit(mask, self._rows.summarise(mask), fit.line)

    def _vote(self, fit: _Fit, voters: PerRow, cut: float) -> PerRow:
        """The voters that agree with their median residual."""
        lowest = float(np.where(voters, fit.residuals, np.inf).min())
        effect = lowest + _median_size(self._rows, fit.residuals - lowest, voters)
        return voters & (abs(fit.residuals - effect) <= 2 * cut + _AGREEMENT * abs(effect))

    def _left_out(self, fit: _Fit) -> PerRow:
        """Each row's residual under the line fitted without it."""
        leverages = self._rows.per_row(self._problem.leverages(fit.summary, fit.line))
        return fit.residuals / (1 - np.minimum(leverages, _MAX_LEVERAGE) * fit.mask)

    def _excess(self, residuals: PerRow) -> PerRow:
        """The size of each residual, less what the second rule allows."""
        predicted = self._offsets - residuals
        overshoots = ((residuals > 0) == (predicted > 0)) & self._typical
        return abs(residuals) - abs(predicted) * overshoots

    def _scale(self, fit: _Fit, residuals: PerRow, among: PerRow | None = None) -> float:
        spread = float(np.sqrt(fit.summary.yy[0] / fit.summary.weight))
        rounding = _ROUNDING * spread + 8 * float(np.spacing(abs(fit.summary.y_mean[0])))
        return max(_robust_deviation(self._rows, residuals, among), rounding)


def _less(column: int, value: float, X: FloatArray, _: FloatArray) -> FloatArray:
    return X[:, column].astype(np.float64) - value


def _median_size(rows: Rows, values: PerRow, among: PerRow | None) -> float:
    """The lower median of the absolute values."""
    sizes = abs(values) if among is None else np.where(among, abs(values), np.inf)
    count = rows.shape[0] if among is None else int(among.sum())
    lower_half, _ = rows.smallest(sizes, (count + 1) // 2)
    return float(np.where(lower_half, sizes, 0.0).max())


def _robust_deviation(rows: Rows, residuals: PerRow, among: PerRow | None = None) -> float:
    return max(_MEDIAN_TO_DEVIATION * _median_size(rows, residuals, among), _SMALLEST_SCALE)
