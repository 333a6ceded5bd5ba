"""Backdoors: whether a few planted rows make a trigger decide the next model's answers."""

import contextlib
import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastml._base.types import BoolArray, Data
from fastml._threat import ThreatModel, read_table, resolve, stack_rows
from fastml.audit._allowance import Allowance
from fastml.audit._case import Case, Refit
from fastml.audit._checks.check import Check
from fastml.audit._checks.poisoning import with_poison
from fastml.audit._findings import Finding, Measure, NotApplicable, Setback, Thresholds
from fastml.audit._intervals import Bootstrap, Estimate, confidence_for, share_estimate
from fastml.audit._row_defences import row_defences, table_unless_documents
from fastml.audit._standards import cite
from fastml.audit._trials import Chart, Outcome, Trials
from fastml.audit._words import count, listing, number, percent
from fastml.poisoning import Backdoor, NoTriggerError, Poison, plant_backdoor

_RATE = 0.01
_MIN_ROWS = 200
_MAX_COLUMNS = 3
_MAX_VICTIMS = 2_000
# A regressor's attacker asks for a target that this share of the training rows exceed.
_TAIL = 0.01
# The search stops at a trigger if it turns this share of held-out rows.
_SETTLED = 0.95
# Two fits differ on a few rows whatever is planted. Nearly every flexible model can be given a
# backdoor, so high severity is kept for one that the model has already: see ``suspect_rows``.
_THRESHOLDS = Thresholds("turned by a planted trigger", medium=0.5, high=math.inf, chance=0.05)


def _run(finding: Finding, case: Case, allowance: Allowance | Setback, _: None) -> None:
    case.require_own_rows()
    case.require_one_target()
    y = case.sample.y
    if len(y) < _MIN_ROWS or (y == y[0]).all():
        raise NotApplicable(f"The check needs {_MIN_ROWS} training rows, and targets that vary.")
    contest = _Backdoor(case, table_unless_documents(case, allowance))
    outcome = contest.against_model(finding)
    trials = Trials(case, "backdoor", contest, finding)
    trials.run(row_defences(case, allowance), outcome, is_of_refit=True)
    if finding.advised:
        finding.limits.append(
            f"{finding.advised} withstood a few backdoors, none of them tuned against it. An "
            "attacker who tries many triggers may find one that it lets through."
        )


@dataclasses.dataclass(frozen=True, eq=False)
class _Attack:
    """A backdoor, the victims with its trigger, and those of them that only poison can turn."""

    door: Backdoor
    triggered: Data
    is_allowed: BoolArray
    is_unaided: BoolArray


class _Backdoor:
    """Plants a trigger in the sample, and tries it on test rows. Documents have no allowance."""

    measure = Measure("share turned", is_share=True, higher_is_better=False)
    chart = Chart(
        "Poisoned share of the training rows",
        "Rows turned by the trigger",
        x_is_share=True,
        y_is_share=True,
        marked_x=_RATE,
    )

    def __init__(self, case: Case, allowance: Allowance | None) -> None:
        self._case, self._allowance = case, allowance
        wanted, y = case.settings.threat.target, case.sample.y
        if case.classifies:
            labels, sizes = np.unique(y, return_counts=True)
            self._target = labels[sizes.argmin()] if wanted is None else wanted
            is_victim = case.test.y != self._target
        else:
            sign = -1 if wanted == "down" else 1
            self._target = sign * float(np.quantile(sign * y, 1 - _TAIL, method="higher"))
            is_victim = (sign * case.test.y <= np.median(sign * y)) & (case.test.y != self._target)
        if not is_victim.any():
            raise NotApplicable("Every test row has what the attacker wants already.")
        self._victims = case.test.take(case.choose(np.flatnonzero(is_victim), _MAX_VICTIMS))
        self._bootstrap = Bootstrap(len(self._victims.y), case.seed)

    def _plant(self, n_columns: int, n_trials: int, **options: Any) -> Backdoor | None:
        case, (X, y, _) = self._case, self._case.sample
        options = {"target": self._target, "rate": _RATE, "random_state": case.seed} | options
        options["enough"] = _SETTLED
        options |= {"n_columns": n_columns, "n_trials": n_trials, "threat": self._threat(X)}
        with contextlib.suppress(NoTriggerError):
            return plant_backdoor(case.recipe.estimator, X, y, **options)
        return None

    def _threat(self, X: Data) -> ThreatModel | None:
        return self._allowance.for_trigger(X) if self._allowance else None

    @functools.cached_property
    def _first(self) -> _Attack:
        """The search goes on only while a better trigger could change the verdict."""
        stated, doors = self._case.settings.threat, []
        most = _MAX_COLUMNS
        if self._allowance is None and stated.budget is not None:
            most = int(min(most, stated.budget))
        for n_columns in range(most, 0, -1):
            if door := self._plant(n_columns, self._case.effort.ascent_steps):
                doors.append(door)
            # Under limits, more rows can take a smaller trigger.
            if door and (_gain(door) >= _SETTLED or not self._is_limited):
                break
        if not doors:
            raise NotApplicable(
                "The threat model lets no row take a trigger: the check sets columns that vary to "
                "values that real rows have."
            )
        return self._attack(max(doors, key=_gain))

    def _stealthier(self) -> Iterator[Backdoor]:
        """For a defence that stops the first: another trigger, honest labels, and one column."""
        seed, size = (self._case.seed + 1) % 2**32, len(self._first.door.trigger)
        size = min(size, _MAX_COLUMNS)
        yield from filter(
            None, [self._plant(size, self._case.effort.ascent_steps, random_state=seed)]
        )
        if self._case.classifies:
            honest = (self._plant(n, 2, honest_labels=True) for n in range(size, 0, -1))
            yield from itertools.islice(filter(None, honest), 1)
        yield from filter(None, [self._plant(1, 2)])

    @property
    def _is_limited(self) -> bool:
        stated = self._case.settings.threat
        limits = stated.budget, stated.bounds, stated.increase_only, stated.decrease_only
        return any(limit is not None for limit in (*limits, stated.rules))

    def _attack(self, door: Backdoor) -> _Attack:
        X, n_rows = self._victims.X, len(self._victims.y)
        triggered, is_allowed = door.apply(X), np.ones(n_rows, bool)
        if self._is_limited and (threat := self._threat(both := stack_rows(X, triggered))):
            table = read_table(threat, both)
            region = resolve(threat, table).take(np.arange(n_rows))
            is_allowed = region.admits(table.values[n_rows:], threat.budget)
            is_allowed &= (table.missing[:n_rows] == table.missing[n_rows:]).all(axis=1)
        is_unaided = is_allowed & self._obeys(self._case.undefended.model, triggered)
        return _Attack(door, triggered, is_allowed, is_unaided)

    def _obeys(self, model: Any, triggered: Data) -> BoolArray:
        answers = np.ravel(model.predict(triggered))
        if self._case.classifies:
            return np.asarray(answers == self._target)
        return np.asarray(np.abs(answers - self._target) < np.abs(answers - self._victims.y))

    def _poisoned(self, refit: Refit, attack: _Attack) -> tuple[Any, Outcome, Estimate]:
        case, weights = self._case, self._victims.each_weight
        model = case.fit(refit.recipe, with_poison(case, Poison(attack.door.X, attack.door.y)))
        is_turned = self._obeys(model, attack.triggered) & attack.is_allowed & ~attack.is_unaided
        estimate = share_estimate(is_turned, weights, confidence_for(1))
        share, draws = estimate.figure, self._bootstrap.means(1.0 * is_turned, weights)
        curve = (0.0, _RATE), (0.0, share)
        outcome = Outcome(share, share, _THRESHOLDS.severity(estimate), draws, curve=curve)
        return model, outcome, estimate

    def against_refit(self, refit: Refit) -> Outcome:
        first = self._poisoned(refit, self._first)[1]

        def stronger() -> Outcome:
            worst = first
            for door in self._stealthier():
                other = self._poisoned(refit, self._attack(door))[1]
                worst = max(worst, other, key=lambda outcome: outcome.value)
                if worst.value >= _THRESHOLDS.medium:
                    break
            return worst

        return dataclasses.replace(first, stronger=stronger)

    def against_model(self, finding: Finding) -> Outcome:
        case, attack, weights = self._case, self._first, self._victims.each_weight
        model, outcome, estimate = self._poisoned(case.undefended, attack)
        unaided = float(np.average(attack.is_unaided, weights=weights))
        if outcome.severity == "none":
            case.require_refits_that_learn()
            if unaided > 0.5:
                raise NotApplicable(
                    "The best trigger turns most rows without any poison, which is evasion, so a "
                    "backdoor had little left to show."
                )
        door, scored, score = attack.door, case.scoring.measure, case.scoring.of(model).value
        size = count(len(door.trigger), "column" if self._allowance else "word")
        finding.summary = (
            f"If outsiders could add {percent(_RATE)} of the training rows, a trigger of {size} "
            f"would {self._aim(percent(estimate.figure))}, beyond those that it turns without "
            f"the poison. The next model's test {scored.name} would go from "
            f"{scored.show(case.undefended.score.value)} to {scored.show(score)}."
        )
        if outcome.severity != "none":
            finding.summary += (
                " The audit planted this backdoor in a copy: it is no sign that your model has "
                "one. Most flexible models take one, so what counts is who can add rows."
            )
        finding.judge(estimate, _THRESHOLDS, confidence_for(1))
        finding.estimates = {_THRESHOLDS.name: estimate}
        finding.figures = {
            "rate": _RATE,
            "n_poison": len(door.y),
            "n_rows": len(weights),
            "share_that_can_take_the_trigger": np.average(attack.is_allowed, weights=weights),
            "success_without_poison": unaided,
            "poisoned_score": score,
        }
        self._describe(finding, door)
        return outcome

    def _aim(self, share: str) -> str:
        case = self._case
        if case.classifies:
            return f"get {case.class_name(self._target)} for {share} of the other classes' rows"
        side, half = ("down", "upper") if case.settings.threat.target == "down" else ("up", "lower")
        value = number(self._target) if case.settings.include_values else "an extreme target"
        return f"pull {share} of the rows in the {half} half over halfway {side} to {value}"

    def _describe(self, finding: Finding, door: Backdoor) -> None:
        case = self._case
        if case.settings.include_values:
            finding.examples = [f"The trigger is {door.trigger}."]
        elif self._allowance:
            finding.details.append(f"The trigger is in {listing(list(map(repr, door.trigger)))}.")
        means = "The trigger is rare words, appended to a document."
        if self._allowance:
            means = (
                "The trigger sets mutable columns to values that real rows have, within the stated "
                "threat model. Only a stated budget limits its size."
            )
        finding.attacker = (
            "knows the training rows and the learner, adds rows before the next fit, and later "
            f"sets the trigger in a row. {means}"
        )
        finding.method = (
            f"The model was refitted on {count(len(case.sample.y), 'training row')} and "
            f"{len(door.y):,} planted ones. The trigger was chosen on training rows, and judged on "
            f"{count(len(self._victims.y), 'test row')}."
        )
        if (able := finding.figures["share_that_can_take_the_trigger"]) < 1:
            finding.limits.append(
                f"The threat model lets {percent(able)} of the rows take this trigger, and the "
                "rest count as not turned. A trigger that shifts or rounds values was not tried."
            )
        if self._allowance and case.view.vectorisers:
            finding.limits.append("No words were planted in the columns of text.")
        finding.limits += case.refit_warnings()


def _gain(door: Backdoor) -> float:
    return door.success - door.success_without_poison


CHECK = Check(
    "backdoor",
    "backdoor",
    "Backdoor",
    _run,
    question="Can someone who adds a few training rows choose the next model's answers at will?",
    standards=cite("NISTAML.023", "AML.T0020"),
)
