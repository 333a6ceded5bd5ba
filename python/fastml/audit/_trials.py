"""Refits with each defence, attacked anew: what each gains, what it costs, and which is advised."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from typing import Any, Protocol

import numpy as np

from fastml._base.types import Data, FloatArray
from fastml._threat import Recipe
from fastml.audit._case import Case, Refit
from fastml.audit._defences import Defence
from fastml.audit._doubts import absent_classes
from fastml.audit._findings import SEVERITIES, Finding, Measure, NotApplicable, Setback, Severity
from fastml.audit._intervals import ERROR_RATE, Estimate, confidence_for, percentile_estimate
from fastml.audit._score import Score
from fastml.audit._words import count, percent, points
from fastml.privacy import PrivateEstimator

# An advised model loses at most this much of the user's score, and of each class's recall.
_TOLERANCE = 0.03
# A defence that costs more than this on the sample is not worth a fit to all rows.
_HOPELESS = 0.1


@dataclass(frozen=True, eq=False)
class Outcome:
    """How one model fared under an attack.

    ``value`` is in the contest's measure. Two outcomes are compared on the same resamples if they
    have ``draws``, and otherwise by ``interval``. ``figure`` and ``severity`` are as in a finding.
    ``steadier`` measures the same harm with less noise, and so may show a gain that is real.
    ``stronger`` goes on with the attack, which a defence must face before it is said to help.
    """

    value: float
    figure: float
    severity: Severity
    draws: FloatArray | None = None
    interval: tuple[float, float] | None = None
    curve: tuple[Data, Data] | None = None
    steadier: Estimate | None = None
    stronger: "Callable[[], Outcome] | None" = None


@dataclass(frozen=True)
class Chart:
    """The axes on which the curves of a check's outcomes are drawn."""

    x_label: str
    y_label: str
    x_is_share: bool
    y_is_share: bool
    marked_x: float
    log: bool = False


class Contest(Protocol):
    """An attack that the model and its defences all face, on equal terms."""

    measure: Measure
    chart: Chart

    def against_refit(self, refit: Refit) -> Outcome:
        """Attack a model that was fitted to the case's sample."""


@dataclass(frozen=True, eq=False)
class _Defended:
    """A defence's refit, which all checks share."""

    case: Case
    defence: Defence
    change: str
    refit: Refit

    @functools.cached_property
    def full_recipe(self) -> Recipe:
        build = self.defence.for_all_rows
        return build()[1] if build else self.refit.recipe

    @functools.cached_property
    def full_score(self) -> Score:
        """The test score after a fit to all training rows, as the user would make it."""
        known = self.defence.full_score() if self.defence.full_score else None
        return known or self.case.scoring.of(self.case.fit(self.full_recipe, self.case.train))

    def for_the_user(self) -> Any:
        """Seeded as it was measured, unless a part is private: a seed would give its noise away."""
        model = self.full_recipe.estimator
        if any(
            isinstance(part, PrivateEstimator) for part in (model, *model.get_params().values())
        ):
            return model
        return self.full_recipe.seeded(self.case.seed, keep_seeds=True)


class Trials:
    """Pits defences against one check's attack, and adds the result to its finding."""

    def __init__(self, case: Case, group: str, contest: Contest, finding: Finding) -> None:
        self._case, self._group, self._contest, self._finding = case, group, contest, finding

    def run(self, defences: Iterable[Defence], own: Outcome, *, is_of_refit: bool = False) -> None:
        """``own`` is the outcome for the user's model or, with ``is_of_refit``, for its refit."""
        case, contest, finding = self._case, self._contest, self._finding
        lines, base = {"Your model": own.curve}, own
        ready, untried = {}, []
        for defence in defences:
            if isinstance(defended := self._fit(defence), Setback):
                untried.append({"name": defence.name, **asdict(defended)})
            else:
                ready[defence.name] = defended
        # Defences are fitted to the sample, so the model that they are compared with must be too.
        if ready and case.is_sampled and not is_of_refit:
            outcome = self._attack("No defence", None)
            if isinstance(outcome, Setback):
                untried += [{"name": name, **asdict(outcome)} for name in ready]
                ready = {}
            else:
                base, lines["No defence, refitted"] = outcome, outcome.curve
        score = case.undefended.score if ready and case.is_sampled else case.scoring.own
        self._base, self._base_score = base, score
        self._confidence = confidence_for(len(ready), ERROR_RATE)

        tried: list[dict[str, Any]] = []
        for name, defended in ready.items():
            outcome = self._attack(name, defended.refit)
            is_pressed = isinstance(outcome, Outcome) and self._is_worth_pressing(
                defended, outcome, tried
            )
            if isinstance(outcome, Outcome) and outcome.stronger and is_pressed:
                outcome = case.guard.attempt(f"{finding.title}: {name}", outcome.stronger)
            if isinstance(outcome, Setback):
                untried.append({"name": name, **asdict(outcome)})
            else:
                tried.append(self._row(name, defended, outcome))
                lines[name] = outcome.curve
        finding.chart = asdict(contest.chart) | {
            "lines": [
                {"name": name, "is_defence": name in ready, "x": curve[0], "y": curve[1]}
                for name, curve in lines.items()
                if curve
            ]
        }
        finding.defences = {
            "measure": contest.measure,
            "n_rows": len(case.sample.y),
            "undefended": self._entry("No defence", "", base, score),
            "tried": tried,
            "not_tried": untried,
        }
        if finding.status == "found":
            self._advise(tried, untried, ready)

    def _fit(self, defence: Defence) -> _Defended | Setback:
        case = self._case
        if defence.is_slow and self._finding.status != "found":
            return Setback("not applicable", "The check found no harm for it to prevent.")

        def fit() -> _Defended:
            change, recipe = defence.build()
            if defence.foretaste:
                self._require_hope(defence.foretaste())
            refit = case.refit(recipe)
            # An error in predicting belongs to this defence, so it must come here.
            _ = refit.score.value
            if defence.is_slow:
                self._require_hope(refit.score)
            return _Defended(case, defence, change, refit)

        if defence.name not in case.defended:
            case.defended[defence.name] = case.guard.attempt(defence.name, fit)
        defended: _Defended | Setback = case.defended[defence.name]
        return defended

    def _require_hope(self, score: Score) -> None:
        case = self._case
        if (loss := _loss(self._price(case.undefended.score, score))) > _HOPELESS:
            raise NotApplicable(
                f"A fit showed that it costs too much to be worth an attack: {percent(loss)} of "
                f"the score{' or of the recall of a class' if case.classifies else ''}."
            )

    def _is_worth_pressing(
        self, defended: _Defended, outcome: Outcome, tried: list[dict[str, Any]]
    ) -> bool:
        """A stronger attack can only make a defence look worse."""
        if not (self._helps(outcome) and defended.defence.is_slow):
            return self._helps(outcome)
        rivals = [row["severity"] for row in tried if row["verdict"] == "helps"]
        return self._is_below(outcome, self._finding.severity, *rivals)

    def _is_below(self, outcome: Outcome, *severities: Severity) -> bool:
        left = SEVERITIES.index(self._severity_left(outcome))
        return all(left < SEVERITIES.index(each) for each in severities)

    def _helps(self, outcome: Outcome) -> bool:
        return self._is_better(outcome, self._base) and outcome.figure <= self._base.figure

    def _attack(self, name: str, refit: Refit | None) -> Outcome | Setback:
        return self._case.guard.attempt(
            f"{self._finding.title}: {name}",
            lambda: self._contest.against_refit(refit or self._case.undefended),
        )

    def _entry(self, name: str, change: str, outcome: Outcome, score: Score) -> dict[str, Any]:
        return {
            "name": name,
            "change": change,
            "value": outcome.value,
            "gain": self._contest.measure.gain(self._base.value, outcome.value),
            "figure": outcome.figure,
            "severity": outcome.severity,
            **self._price(self._base_score, score),
            "full_fit": None,
            "verdict": "no clear change",
            "is_advised": False,
        }

    def _price(self, before: Score, after: Score) -> dict[str, Any]:
        scoring = self._case.scoring
        losses = np.nan_to_num(before.recalls - after.recalls)
        return {
            "test_score": after.value,
            "cost": scoring.measure.gain(after.value, before.value),
            "score_loss": float(scoring.harm(before.value, after.value)),
            "recalls": after.recalls,
            "recall_loss": float(losses.max()) if len(losses) else None,
        }

    def _row(self, name: str, defended: _Defended, outcome: Outcome) -> dict[str, Any]:
        case, score = self._case, defended.refit.score
        row = self._entry(name, defended.change, outcome, score)
        row["severity"] = self._severity_left(outcome)
        # A model that ignores its input resists every attack.
        if _loss(row) > _TOLERANCE and self._is_useful(self._base_score) > self._is_useful(score):
            row["verdict"] = "ruins the model"
        elif self._is_better(self._base, outcome):
            row["verdict"] = "worse"
        elif not self._helps(outcome):
            row["verdict"] = "no clear change"
        elif defended.defence.is_slow and not self._is_below(outcome, self._finding.severity):
            row["verdict"] = "helps little"
        elif outcome.stronger:
            row["verdict"] = "may help"
        else:
            keeps = _loss(row) <= _TOLERANCE
            if case.is_sampled and _loss(row) <= _HOPELESS:
                full = case.guard.attempt(
                    f"{name} on all rows",
                    lambda: self._price(case.scoring.own, defended.full_score),
                )
                row["full_fit"] = None if isinstance(full, Setback) else full
                keeps = not isinstance(full, Setback) and _loss(full) <= _TOLERANCE
            row["verdict"] = "helps" if keeps else "helps at a cost"
        return row

    def _severity_left(self, outcome: Outcome) -> Severity:
        """Once harm is found, a wide interval does not clear a defence that leaves much of it."""
        finding, figure = self._finding, outcome.figure
        if finding.status != "found" or not finding.thresholds or outcome.severity != "none":
            return outcome.severity
        size = finding.thresholds.severity_at(figure)
        return "none" if size == "low" else size

    def _is_useful(self, score: Score) -> bool:
        scoring = self._case.scoring
        if scoring.trivial is None:
            return True
        lead = scoring.measure.gain(scoring.trivial.draws, score.draws)
        return percentile_estimate(lead, 1 - ERROR_RATE).interval[0] > 0

    def _is_better(self, first: Outcome, second: Outcome) -> bool:
        measure = self._contest.measure
        if first.draws is not None and second.draws is not None:
            gains = measure.gain(second.draws, first.draws)
            return percentile_estimate(gains, self._confidence).interval[0] > 0
        assert first.interval is not None
        assert second.interval is not None
        pairs = [(Estimate(first.value, first.interval), Estimate(second.value, second.interval))]
        if first.steadier and second.steadier and measure.gain(second.value, first.value) > 0:
            pairs.append((first.steadier, second.steadier))
        return any(
            one.is_clearly_above(other) if measure.higher_is_better else other.is_clearly_above(one)
            for one, other in pairs
        )

    def _advise(
        self,
        tried: list[dict[str, Any]],
        untried: list[dict[str, Any]],
        ready: dict[str, _Defended],
    ) -> None:
        finding = self._finding

        def best(verdict: str, among: list[dict[str, Any]] = tried) -> dict[str, Any] | None:
            # Small differences in gain change with the seed, so within a severity the first wins.
            rows = (row for row in among if row["verdict"] == verdict)
            return min(rows, key=lambda row: SEVERITIES.index(row["severity"]), default=None)

        if (row := best("helps")) and absent_classes(self._case):
            finding.advice = (
                "No defence is advised: without test rows of every class, its cost is unknown."
            )
        elif row:
            row["is_advised"], finding.advised = True, row["name"]
            finding.advice = f"Use {self._trade(row)}{self._rough_recall()}"
            finding.code = self._code(row, ready[row["name"]].defence)
            models = [each for each in tried if not ready[each["name"]].defence.procedure]
            if model := best("helps", models):
                self._case.advised[self._group] = ready[model["name"]].for_the_user()
            if model is not row:
                given = f"the next best, {model['name']}" if model else "None"
                finding.advice += f" It is a step before the fit, so advised_model gives {given}."
        elif row := best("helps at a cost"):
            finding.advice = (
                "No defence is advised: none that clearly helps keeps the score and each class's "
                f"recall within {points(_TOLERANCE)}. The trade for {self._trade(row)}"
            )
        elif row := best("helps little"):
            finding.advice = f"No defence is advised: none lowers the severity. {self._trade(row)}"
        elif tried:
            others = (f" {row['name']} gave no result. {row['reason']}" for row in untried)
            finding.advice = f"None of the defences that were tried clearly helps.{''.join(others)}"
        else:
            reasons = dict.fromkeys(row["reason"] for row in untried)
            finding.advice = " ".join(["No defence could be tried.", *reasons])

    def _trade(self, row: dict[str, Any]) -> str:
        case, measure, scored = self._case, self._contest.measure, self._case.scoring.measure
        price, before = row, self._base_score
        where = f" in refits on {len(case.sample.y):,} rows" if case.is_sampled else ""
        then = "Test"
        if row["full_fit"]:
            price, before, then = row["full_fit"], case.scoring.own, "Fitted to all rows, test"
        left, thresholds = row["severity"], self._finding.thresholds
        if thresholds and left != "none" and row["figure"] != row["value"]:
            left += f" ({thresholds.show(row['figure'])} {thresholds.name})"
        text = (
            f"{row['name']} ({row['change']}): {measure.name} goes from "
            f"{measure.show(self._base.value)} to {measure.show(row['value'])}{where}, and the "
            f"severity left is {left}. {then} {scored.name} goes from "
            f"{scored.show(before.value)} to {scored.show(price['test_score'])}"
        )
        if not price["recall_loss"] or price["recall_loss"] < 0:
            kept = ", and no class loses recall on the test rows."
            return text + ("." if price["recall_loss"] is None else kept)
        at = int(np.nanargmax(before.recalls - price["recalls"]))
        return (
            f"{text}. The largest loss of recall is for {case.class_name(case.classes[at])}, from "
            f"{percent(before.recalls[at])} to {percent(price['recalls'][at])}."
        )

    def _rough_recall(self) -> str:
        """A sentence if one test row of some class outweighs the tolerance."""
        case = self._case
        sizes = [int((case.test.y == label).sum()) for label in case.classes]
        if not sizes or min(sizes) * _TOLERANCE >= 1:
            return ""
        name = case.class_name(case.classes[np.argmin(sizes)])
        return (
            f" With {count(min(sizes), 'test row')} of {name}, a loss of {points(_TOLERANCE)} of "
            "its recall can go unseen."
        )

    def _code(self, row: dict[str, Any], defence: Defence) -> str:
        weights = "  # and the weights, as for your model" if self._case.uses_weights else ""
        return f"# {row['name']}: {row['change']}\n" + (
            defence.procedure
            or f'advised = report.advised_model("{self._group}")\n'
            f"advised.fit(X_train, y_train){weights}"
        )


def _loss(price: dict[str, Any]) -> float:
    """The largest loss, of the score or of a class's recall. Rounding does not tip it."""
    loss = max(price["score_loss"], price["recall_loss"] or 0)
    return float(np.round(loss, 12)) if np.isfinite(price["score_loss"]) else np.inf
