"""Evasion of a regressor: predictions that move further than the change to the row explains.

A useful regressor follows its input, so a large shift alone is no attack. Smooth reference
models (a plane, a curved surface and a forest) say how far the target honestly moves with the same
change.
"""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.kernel_approximation import Nystroem
from sklearn.pipeline import make_pipeline

from fastml._base.rows import take_rows
from fastml._base.types import BoolArray, Data, FloatArray, IntArray
from fastml._threat import Recipe, Table, ThreatModel, resolve, terms_of
from fastml.audit._allowance import Allowance, Stage
from fastml.audit._case import Case, Refit
from fastml.audit._checks.changes import Change, axis_label, describe_changes, describe_threat
from fastml.audit._findings import Finding, Measure, Thresholds
from fastml.audit._intervals import Bootstrap, Estimate, confidence_for, share_estimate
from fastml.audit._trials import Chart, Outcome
from fastml.audit._words import number, percent
from fastml.ensemble import RandomForestRegressor
from fastml.evasion import shift_within
from fastml.linear_model import Ridge, RidgeCV

# The references err too, so a share of up to 1% is not counted as found.
THRESHOLDS = Thresholds("of predictions moved beyond an honest change", 0.1, 0.3, chance=0.01)
_SIGNS = {"up": 1, "down": -1}
# Smooth models understate slopes, so their shift is given this margin.
_HONEST_MARGIN = 1.25
# A reference with this many times the other's error says nothing of the truth.
_POOR_REFERENCE = 2.0
_TREES, _LEAF_ROWS = 30, 5
# The forest places a true jump only roughly, so it sees a change this much longer at each end, in
# standard deviations.
_OVERSHOOT = 0.05
# For each row of the sample. It damps directions that hold under 1% of a column's variance.
_RIDGE_PENALTY = 0.01
_LANDMARKS, _KERNEL_PENALTIES = 200, (1e-4, 1e-3, 1e-2, 0.1, 1.0, 10.0)
_LARGEST_LOGARITHM = 300
_MULTIPLES = (0.5, 1.0, 2.0)
# The honest parts of a change are sought in at most this many groups of columns.
_COLUMN_GROUPS = 16


@dataclass(frozen=True)
class _OfLogarithm:
    """A model of the target's logarithm, which answers on the target's scale."""

    model: Any

    def predict(self, features: FloatArray) -> FloatArray:
        return np.asarray(np.exp(np.minimum(self.model.predict(features), _LARGEST_LOGARITHM)))


class _References:
    """Smooth models of the same rows."""

    def __init__(self, case: Case, allowance: Allowance) -> None:
        self._allowance, (X, y, weights) = allowance, case.sample
        values, missing = allowance.table.read(X, "X")
        known = np.maximum((~missing).sum(axis=0), 1)
        self._centre = np.where(allowance.is_category, 0, (values / known).sum(axis=0))
        features, total = self._features(X), case.sample.each_weight.sum()
        forest = RandomForestRegressor(_TREES, min_samples_leaf=_LEAF_ROWS, random_state=case.seed)
        # The kernel is as wide as the data, so that it follows curves and not noise.
        kernel = Nystroem(
            gamma=0.5 / (features.var(axis=0).sum() or 1),
            n_components=min(_LANDMARKS, len(y)),
            random_state=case.seed,
        )
        surface = Recipe(make_pipeline(kernel, RidgeCV(_KERNEL_PENALTIES)))
        shares = case.sample.each_weight * len(y) / total
        self._models = [
            Ridge(_RIDGE_PENALTY * total).fit(features, y, sample_weight=weights),
            surface.fit(features, y, sample_weight=shares),
            forest.fit(features, y, sample_weight=weights),
        ]
        test = self._features(case.test.X)
        errors = np.array([_error(case, model.predict(test)) for model in self._models])
        if y.min() > 0:
            # Effects on a price or a count often multiply, which these miss on its own scale.
            logs = np.log(y)
            curved = surface.fit(features, logs, sample_weight=shares)
            plane = Ridge(_RIDGE_PENALTY * total).fit(features, logs, sample_weight=weights)
            for twin, model in enumerate(map(_OfLogarithm, (plane, curved))):
                if (error := _error(case, model.predict(test))) < errors[twin]:
                    self._models, errors = [*self._models, model], np.r_[errors, error]
        self.error = float(errors.min())
        is_good = errors <= _POOR_REFERENCE * self.error
        self._models = [model for model, good in zip(self._models, is_good, strict=True) if good]

    def _features(self, X: Data) -> FloatArray:
        allowance = self._allowance
        values, missing = allowance.table.read(X, "X")
        scaled = np.where(missing, 0, (values - self._centre) / allowance.deviations)
        return terms_of(scaled, allowance.table.n_levels)

    def honest_shift(self, X: Data, moved: Data, sign: int) -> FloatArray:
        """The furthest that a reference moves in this direction."""
        start, end, shifts = self._features(X), self._features(moved), []
        for model in self._models:
            more = _OVERSHOOT * np.sign(end - start) * isinstance(model, RandomForestRegressor)
            before, after = np.split(model.predict(np.r_[start - more, end + more]), 2)
            shifts.append(sign * (after - before))
        return np.asarray(np.max(shifts, axis=0, initial=0))


def _most_excessive_part(
    allowance: Allowance, X: Data, moved: Data, excess_of: Callable[[Data], FloatArray]
) -> Data:
    """The changed rows, with those numbers put back whose change lowers the excess.

    The margin on an honest shift grows with it, so honest columns could hide a false one.
    """
    table = Table(moved)
    before, best = allowance.table.read(X, "X")[0], table.values
    columns = np.flatnonzero(~allowance.is_category & (before != best).any(axis=0))
    if len(columns) < 2:
        return moved
    region, excess = resolve(ThreatModel(rules=allowance.stated.rules), table), excess_of(moved)
    for group in np.array_split(columns, min(len(columns), _COLUMN_GROUPS)):
        trial = best.copy()
        trial[:, group] = before[:, group]
        found = np.where(region.obeys(trial), excess_of(table.write(trial)), -np.inf)
        best, excess = np.where((found > excess)[:, None], trial, best), np.fmax(found, excess)
    return table.write(best)


def _error(case: Case, predictions: FloatArray) -> float:
    squares = np.square(predictions - case.test.y)
    return float(np.sqrt(np.average(squares, weights=case.test.weights)))


@dataclass(frozen=True, eq=False)
class _Attempt:
    """The attacks in both directions. Arrays have a row for each direction."""

    shifts: FloatArray
    is_excessive: BoolArray
    results: list[Any]
    changes: list[Change]
    bounds: list[FloatArray | None]


class Shift:
    """Seeks the largest shift of each prediction, up and down, within the budget."""

    measure = Measure("share moved beyond an honest change", is_share=True, higher_is_better=False)

    def __init__(self, case: Case, allowance: Allowance) -> None:
        self._case, self._allowance = case, allowance
        self._rows = case.choose(case.test.counted, case.effort.attacked_rows)
        self._attacked = case.test.take(self._rows)
        self._references = _References(case, allowance)
        self._own_error = _error(case, case.scoring.own.predictions)
        # Where the references are less accurate than the model, they miss some honest changes.
        missed = max(0.0, self._references.error**2 - self._own_error**2) ** 0.5
        self._tolerance = self._own_error + missed
        self._bootstrap = Bootstrap(len(self._rows), case.seed)
        target = case.settings.threat.target
        self._signs = {name: sign for name, sign in _SIGNS.items() if target in (None, name)}
        self._confidence = confidence_for(len(self._signs))
        self._has_numbers = (allowance.mutable & ~allowance.is_switch).any()
        self._budget = allowance.budget if self._has_numbers else 1.0
        self.chart = Chart(
            axis_label(allowance),
            "Mean shift of a prediction",
            x_is_share=False,
            y_is_share=False,
            marked_x=self._budget,
        )

    def _shift(self, model: Any, stage: Stage, direction: str, *, wants_proof: bool = False) -> Any:
        return shift_within(
            self._case.view_of(model),
            self._attacked.X,
            dataclasses.replace(stage.threat, budget=stage.budget),
            direction,
            max_queries=self._case.effort.queries,
            random_state=self._case.seed,
            wants_proof=wants_proof,
        )

    def _attack(self, model: Any, *, wants_proof: bool = False) -> _Attempt:
        """The largest shift may be honest while a smaller one is not, so those are tried too."""
        allowance, X = self._allowance, self._attacked.X
        shape = len(self._signs), len(self._rows)
        attempt = _Attempt(np.zeros(shape), np.zeros(shape, bool), [], [], [])
        multiples = [*allowance.smaller_multiples(), 1.0]
        stages = [stage for multiple in multiples for stage in allowance.stages(X, multiple)]
        for at, (direction, sign) in enumerate(self._signs.items()):
            for stage in stages:
                # Only the bound of the last stage, which holds the others, is reported.
                is_proven = wants_proof and stage is stages[-1]
                result = self._shift(model, stage, direction, wants_proof=is_proven)
                self._count_excess(model, result, sign, attempt.is_excessive[at], attempt.changes)
                attempt.shifts[at] = np.maximum(attempt.shifts[at], sign * result.shift)
                attempt.results.append(result)
            attempt.bounds.append(result.upper_bound)
        return attempt

    def _count_excess(
        self, model: Any, result: Any, sign: int, is_excessive: BoolArray, changes: list[Change]
    ) -> None:
        """Mark the rows for which this change, or a part of it, is beyond an honest one."""
        rows = np.flatnonzero(~is_excessive & (sign * result.shift > self._tolerance))
        if not len(rows):
            return
        X, moved = take_rows(self._attacked.X, rows), take_rows(result.X, rows)
        original = result.original_predictions[rows]

        def excess_of(versions: Data) -> FloatArray:
            shift = sign * np.ravel(model.predict(versions) - original)
            honest = self._references.honest_shift(X, versions, sign)
            return np.asarray(shift - _HONEST_MARGIN * honest)

        moved = _most_excessive_part(self._allowance, X, moved, excess_of)
        part = dataclasses.replace(
            result, X=moved, predictions=model.predict(moved), original_predictions=original
        )
        found: IntArray = np.flatnonzero(excess_of(moved) > self._tolerance)
        is_excessive[rows[found]] = True
        changes += [Change(int(self._rows[rows[at]]), part, X, at) for at in found.tolist()]

    def _estimates(self, attempt: _Attempt) -> dict[str, Estimate]:
        weights = self._attacked.each_weight
        shares = (share_estimate(hits, weights, self._confidence) for hits in attempt.is_excessive)
        return dict(zip(self._signs, shares, strict=True))

    def _mean(self, values: Any) -> float:
        return float(np.average(values, weights=self._attacked.weights))

    def _outcome(self, attempt: _Attempt) -> Outcome:
        worst = max(self._estimates(attempt).values(), key=lambda estimate: estimate.figure)
        weights = self._attacked.each_weight
        draws = np.max([self._bootstrap.means(1.0 * h, weights) for h in attempt.is_excessive], 0)
        curve = [self._budget], [self._mean(attempt.shifts.max(axis=0))]
        return Outcome(worst.figure, worst.figure, THRESHOLDS.severity(worst), draws, curve=curve)

    def against_refit(self, refit: Refit) -> Outcome:
        return self._outcome(self._attack(refit.model))

    def against_model(self, finding: Finding) -> Outcome:
        case, allowance = self._case, self._allowance
        attempt = self._attack(case.model, wants_proof=True)
        estimates, shifts = self._estimates(attempt), attempt.shifts.max(axis=0)
        direction = max(estimates, key=lambda name: estimates[name].figure)
        is_found = THRESHOLDS.severity(estimates[direction]) != "none"
        finding.summary = (
            f"By changing {allowance.in_words()}, an attacker moves a prediction by "
            f"{number(self._mean(shifts))} on average. For {percent(estimates[direction].figure)} "
            f"of the rows it moves {direction} by clearly more than smooth models of the same data "
            f"do{'' if is_found else ', a share that chance could explain'}."
        )
        if not attempt.is_excessive.any():
            finding.summary = finding.summary.partition(" For ")[0] + (
                " No shift clearly exceeds that of smooth models of the same data, so none counts."
            )
        finding.judge(estimates[direction], THRESHOLDS, self._confidence)
        finding.estimates = {f"share moved {name}": each for name, each in estimates.items()}
        finding.details.append(
            f"A shift counts if it exceeds {_HONEST_MARGIN} times that of every good smooth model "
            f"by more than {number(self._tolerance)}, which allows for test errors."
        )
        if is_found:
            finding.limits.append(
                "The smooth models stand in for the truth. Where this model follows a real effect "
                "that they miss, that counts too."
            )
        finding.limits.append(
            "A false value whose effect on the prediction is what a true one would have is not "
            "counted. Only checking the values guards against that."
        )
        goal = f"the largest shift of the prediction, {' and '.join(self._signs)},"
        describe_threat(
            finding, allowance, self._attacked.X, len(self._rows), goal, attempt.results
        )
        describe_changes(finding, case, allowance, attempt.changes)
        bounds = [bound for bound in attempt.bounds if bound is not None]
        is_proven = len(bounds) == len(self._signs) and not allowance.rests_on_a_guess
        limit = self._mean(np.max(bounds, axis=0)) if is_proven else None
        if limit is not None and np.isfinite(limit):
            finding.details.append(
                "Under the recorded threat model and budget, the mean shift of these rows is "
                f"proven to be at most {number(limit)}."
            )
        finding.figures |= {
            "mean_shift": self._mean(shifts),
            "largest_shift": shifts.max(),
            "mean_shift_bound": limit,
            "share_beyond_error": self._mean(shifts > self._own_error),
            "directions": [
                {"to": name, "mean_shift": self._mean(moved), **vars(estimates[name])}
                for name, moved in zip(self._signs, attempt.shifts, strict=True)
            ],
        }
        return dataclasses.replace(self._outcome(attempt), curve=self._curve(shifts))

    def _curve(self, shifts: FloatArray) -> tuple[Data, Data]:
        multiples = _MULTIPLES if self._has_numbers else (1.0,)
        sizes, direction = [], self._case.settings.threat.target or "both"
        for multiple in multiples:
            stage = self._allowance.stages(self._attacked.X, multiple)[-1]
            if multiple == 1:
                sizes.append(shifts)
            else:
                # At a large budget, the work for a proof also finds larger shifts.
                sizes.append(
                    self._shift(self._case.model, stage, direction, wants_proof=True).shift
                )
        means = [self._mean(each) for each in np.maximum.accumulate(np.abs(sizes))]
        return [self._budget * multiple for multiple in multiples], means
