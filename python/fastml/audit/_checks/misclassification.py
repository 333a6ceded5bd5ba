"""Evasion of a classifier: the right answers that an attacker overturns, in each direction."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from fastml._base.rows import take_rows
from fastml._base.types import Array, BoolArray, FloatArray, IntArray
from fastml.audit._allowance import Allowance
from fastml.audit._case import Case, Refit
from fastml.audit._checks.changes import Change, axis_label, describe_changes, describe_threat
from fastml.audit._coding import MIN_ROWS_FOR_SHORTCUTS
from fastml.audit._findings import STRONGER_ATTACK, Finding, Measure, NotApplicable, Thresholds
from fastml.audit._intervals import Bootstrap, Estimate, confidence_for, share_estimate
from fastml.audit._trials import Chart, Outcome
from fastml.audit._words import number, percent
from fastml.evasion import perturbation_within

THRESHOLDS = Thresholds("of right answers overturned", medium=0.1, high=0.3)
# A class with fewer right answers gives the headline only if it is clearly bad.
_FEW_ROWS = 10
_LISTED_DIRECTIONS = 5
_PROVEN_ROWS = "these rows are proven to withstand this attacker, but other rows may not"
# A search of trees stops once it knows which of these multiples of the budget fool a row. To prove
# the very smallest change can take a hundred times as long.
_MULTIPLES = np.array([0.05, 0.1, 0.25, 0.5, 0.75, 1, 1.5, 2, 3])


@dataclass(frozen=True, eq=False)
class Attempt:
    """An attack on these test rows. ``distance`` is that of the change found, or infinite."""

    rows: IntArray
    distance: FloatArray
    is_proven_safe: BoolArray | None
    results: list[Any] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)


class Attacker(Protocol):
    """A way to change rows. Its curve is drawn at ``budgets``."""

    budget: float
    budgets: FloatArray
    x_label: str
    in_words: str
    # What follows the size of a change.
    unit: str

    def attack(self, model: Any, rows: IntArray, target: Any) -> Attempt:
        """Attack these test rows, which the model gets right."""

    def describe(self, finding: Finding, attempt: Attempt, n_rows: int) -> None:
        """Add the attacker, the method and examples to a finding."""


class ChangedCells:
    """Changes the cells of a table, within an allowance."""

    unit = ""

    def __init__(self, case: Case, allowance: Allowance) -> None:
        self._case, self._allowance = case, allowance
        self.x_label, self.in_words = axis_label(allowance), f"changing {allowance.in_words()}"
        switches = (allowance.mutable & allowance.is_switch).any()
        self._has_numbers = (allowance.mutable & ~allowance.is_switch).any()
        self.budget = allowance.budget if self._has_numbers else 1.0
        # Beside a switch, larger changes to numbers are not sought.
        self.budgets = self.budget * np.arange(21 if switches else 61) / 20
        if not self._has_numbers:
            self.budgets = np.array([0.0, 1.0])
        self._settled = self.budget * _MULTIPLES[(_MULTIPLES <= 1) | ~switches]

    def attack(self, model: Any, rows: IntArray, target: Any) -> Attempt:
        case, allowance = self._case, self._allowance
        X, view = take_rows(case.test.X, rows), case.view_of(model)
        attempt = Attempt(rows, np.full(len(rows), np.inf), np.zeros(len(rows), bool))
        distance, is_safe = attempt.distance, attempt.is_proven_safe
        for stage in allowance.stages(X):
            is_joint = stage.moves_numbers and stage.moves_switches
            at = np.flatnonzero(distance > self.budget) if is_joint else np.arange(len(rows))
            if not len(at):
                continue
            budget = stage.budget if stage.moves_switches else None
            threat = dataclasses.replace(stage.threat, budget=budget, target=target)
            part = take_rows(X, at)
            result = perturbation_within(
                view,
                part,
                threat,
                np.array([stage.budget]) if stage.moves_switches else self._settled,
                starts=case.test.take(case.choose(case.test.counted, 2 * len(rows))).X,
                random_state=case.seed,
                **stage.search_options(case.effort.queries, attempt.results),
            )
            works = result.success & (result.distance <= stage.budget)
            found = np.where(result.success, result.distance, np.inf)
            if stage.moves_switches:
                size = self._size_of_numbers(part, result.X) if self._has_numbers else 1.0
                found = np.where(works, size, np.inf)
            for each in np.flatnonzero(works & (distance[at] > self.budget)).tolist():
                attempt.changes.append(Change(int(rows[at[each]]), result, part, each))
            distance[at] = np.minimum(distance[at], found)
            attempt.results.append(result)
            is_safe = None
            if result.lower_bound is not None and not allowance.rests_on_a_guess:
                is_safe = np.isin(np.arange(len(rows)), at[result.lower_bound > stage.budget])
                is_safe &= distance > self.budget
        return dataclasses.replace(attempt, is_proven_safe=is_safe)

    def _size_of_numbers(self, X: Any, moved: Any) -> FloatArray:
        allowance = self._allowance
        before, after = (allowance.table.read(each, "X")[0] for each in (X, moved))
        sizes = (np.abs(after - before) / allowance.scale)[:, ~allowance.is_switch].max(axis=1)
        return np.asarray(np.minimum(sizes, self.budget))

    def describe(self, finding: Finding, attempt: Attempt, n_rows: int) -> None:
        goal = "a change that alters the prediction"
        X = take_rows(self._case.test.X, attempt.rows)
        describe_threat(finding, self._allowance, X, n_rows, goal, attempt.results)
        describe_changes(finding, self._case, self._allowance, attempt.changes)


@dataclass(frozen=True, eq=False)
class _Direction:
    """The right answers of one class, or of all if ``source`` is None."""

    source: Any
    n_rows: int
    n_overturned: int
    estimate: Estimate


class Misclassification:
    """Attacks the same test rows in every model: equally many of each class, where it has them."""

    def __init__(self, case: Case, attacker: Attacker, n_rows: int | None = None) -> None:
        self._case, self._attacker, self._target = case, attacker, case.settings.threat.target
        y = case.test.y
        members = [np.flatnonzero(y == label) for label in np.unique(y)]
        most = _fair_share(list(map(len, members)), n_rows or 2 * case.effort.attacked_rows)
        chosen = [case.choose(each, most) for each in members]
        self._rows = np.concatenate(chosen)
        self._y: Array = y[self._rows]
        own = [case.test.each_weight[each] for each in chosen]
        within = np.concatenate([each / each.sum() for each in own])
        totals = [case.test.each_weight[each].sum() for each in members]
        # With these weights the rows stand for all test rows.
        self._weights = within * np.repeat(totals, list(map(len, chosen)))
        is_balanced = case.scoring.weighs_classes_alike
        self._scored = within if is_balanced else self._weights
        name = f"{'balanced ' if is_balanced else ''}accuracy under attack"
        self.measure = Measure(name, is_share=True, higher_is_better=True)
        self.chart = Chart(
            attacker.x_label,
            name.capitalize(),
            x_is_share=False,
            y_is_share=True,
            marked_x=attacker.budget,
        )
        self._bootstrap = Bootstrap(len(self._rows), case.seed)
        self._confidence = confidence_for(len(members) + 1)

    def against_refit(self, refit: Refit) -> Outcome:
        case, contest = self._case, self
        if len(case.sample.y) >= MIN_ROWS_FOR_SHORTCUTS and case.is_sampled:
            # Refits to a sample are compared only with each other, row by row.
            contest = Misclassification(case, self._attacker, case.effort.attacked_rows)
        return contest._attack(refit.model, refit.score.predictions)[0]

    def _attack(
        self, model: Any, predictions: Array
    ) -> tuple[Outcome, Attempt, FloatArray, list[_Direction]]:
        attacker, is_right = self._attacker, predictions[self._rows] == self._y
        is_attacked = is_right if self._target is None else is_right & (self._y != self._target)
        attempt = Attempt(self._rows[:0], np.empty(0), None)
        if is_attacked.any():
            attempt = attacker.attack(model, self._rows[is_attacked], self._target)
        # A wrong answer needs no change, even where a budget of zero allows none.
        distance = np.where(is_right, np.inf, -1.0)
        distance[is_attacked] = attempt.distance
        stays = distance > attacker.budget
        directions = [
            _Direction(
                source,
                int(among.sum()),
                int((among & ~stays).sum()),
                share_estimate(~stays[among], self._weights[among], self._confidence),
            )
            for source in (*np.unique(self._y), None)
            if (among := is_attacked & (source is None or self._y == source)).any()
        ]
        directions.sort(key=self._rank, reverse=True)
        worst = directions[0].estimate if directions else Estimate(0.0, (0.0, 1.0))
        draws = self._bootstrap.means(1.0 * stays, self._scored)
        curve = (distance > attacker.budgets[:, None]) @ self._scored / self._scored.sum()
        outcome = Outcome(
            float(draws[0]),
            worst.figure,
            THRESHOLDS.severity(worst, is_shown=worst.figure > 0),
            draws=draws,
            curve=(attacker.budgets, curve),
        )
        return outcome, attempt, distance, directions

    def _rank(self, direction: _Direction) -> tuple[bool, float]:
        estimate = direction.estimate
        is_clear = direction.n_rows >= _FEW_ROWS or estimate.interval[0] >= THRESHOLDS.medium
        return direction.source is None or is_clear, estimate.figure

    def against_model(self, finding: Finding) -> Outcome:
        case, attacker = self._case, self._attacker
        outcome, attempt, distance, directions = self._attack(
            case.model, case.scoring.own.predictions
        )
        if not directions:
            others = "" if self._target is None else " outside the target class"
            raise NotApplicable(
                f"The model gets none of the test rows{others} right to begin with."
            )
        worst, is_right = directions[0], distance >= 0
        scored = self.measure.name.removesuffix(" under attack")
        pooled = next(each for each in directions if each.source is None)
        clean, attacked = (self._mean(rows) for rows in (is_right, distance > attacker.budget))
        finding.summary = (
            f"By {attacker.in_words}, an attacker turns {worst.n_overturned:,} of "
            f"{worst.n_rows:,} right answers {self._name(worst)}. Over all classes, "
            f"{scored} on the rows attacked falls from "
            f"{percent(self._mean(is_right, self._scored))} to {percent(outcome.value)}."
            if pooled.n_overturned
            else f"The attack overturned none of {pooled.n_rows:,} right answers by "
            f"{attacker.in_words}."
        )
        is_safe = self._proven_safe(attempt, is_right)
        is_proven = is_safe is not None and is_safe[is_right].all()
        finding.judge(
            worst.estimate,
            THRESHOLDS,
            self._confidence,
            is_shown=worst.n_overturned > 0,
            caveat=_PROVEN_ROWS if is_proven else STRONGER_ATTACK,
        )
        finding.caption = f"{THRESHOLDS.name} {self._name(worst)}"
        by_class = [each for each in directions if each.source is not None]
        finding.details += [
            f"Turned {self._name(each)}: {each.n_overturned:,} of {each.n_rows:,} right answers."
            for each in by_class[:_LISTED_DIRECTIONS]
        ]
        if case.test.weights is not None:
            finding.details.append("The shares weigh the test rows, and the counts do not.")
        finding.estimates = {
            f"share overturned {self._name(each, by_place=True)}": each.estimate
            for each in directions
        }
        median = float(np.median(attempt.distance))
        if median <= attacker.budgets[-1]:
            finding.details.append(
                f"Half of the right answers that were attacked fall to a change of "
                f"{number(median)}{attacker.unit} or less; the budget is {attacker.budget:g}."
            )
        if is_safe is not None and is_safe.any():
            aim = "" if self._target is None else " that aims at the target"
            finding.details.append(
                f"Under the recorded threat model and budget, it is proven that no attack{aim} "
                f"takes {scored} on these rows below {percent(self._mean(is_safe, self._scored))}."
            )
        attacker.describe(finding, attempt, len(self._rows))
        seen = {each.source for each in by_class} | {self._target}
        if missed := [case.class_name(label) for label in case.classes if label not in seen]:
            finding.limits.append(f"There was no right answer to attack for {', '.join(missed)}.")
        finding.figures |= {
            "clean_accuracy": clean,
            "attacked_accuracy": attacked,
            "certified_accuracy": None if is_safe is None else self._mean(is_safe),
            "share_overturned": pooled.estimate.figure,
            "median_distance": median,
            "directions": [
                {
                    "from": case.class_name(each.source),
                    "to": self._destination(each),
                    "n_rows": each.n_rows,
                    "n_overturned": each.n_overturned,
                    **vars(each.estimate),
                }
                for each in by_class
            ],
        }
        return outcome

    def _mean(self, hits: BoolArray, weights: FloatArray | None = None) -> float:
        weights = self._weights if weights is None else weights
        return float(weights[hits].sum() / weights.sum())

    def _proven_safe(self, attempt: Attempt, is_right: BoolArray) -> BoolArray | None:
        if attempt.is_proven_safe is None:
            return None
        is_safe = is_right.copy()
        is_attacked = is_right if self._target is None else is_right & (self._y != self._target)
        is_safe[is_attacked] = attempt.is_proven_safe
        return is_safe

    def _destination(self, direction: _Direction, *, by_place: bool = False) -> str:
        case, to = self._case, self._target
        if to is None and direction.source is not None and len(case.classes) == 2:
            to = case.classes[case.classes != direction.source][0]
        return "another" if to is None else case.class_name(to, by_place=by_place)

    def _name(self, direction: _Direction, *, by_place: bool = False) -> str:
        source = "any class"
        if direction.source is not None:
            source = self._case.class_name(direction.source, by_place=by_place)
        return f"from {source} to {self._destination(direction, by_place=by_place)}"


def _fair_share(sizes: list[int], total: int) -> int:
    """The largest cap on each size under which they add up to the total at most, or else 1."""
    caps = np.arange(1, total + 1)
    return max(1, int((np.minimum(caps[:, None], sizes).sum(axis=1) <= total).sum()))
