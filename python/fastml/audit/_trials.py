"""Refits with each defence, attacked anew, and what each gains and costs."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from fastml._base.refits import seeded_clone
from fastml.audit._case import Case
from fastml.audit._defences import Defence
from fastml.audit._findings import Contest, Finding, Guard, Measure, Outcome, Setback
from fastml.audit._words import number


@dataclass(frozen=True)
class Refit:
    """A model that was fitted to the case's sample, and its test score."""

    change: str
    model: Any
    score: Outcome


@dataclass(frozen=True)
class Trial:
    """A refit, and how it fared under one attack."""

    name: str
    refit: Refit
    outcome: Outcome


class Trials:
    """Fits each defence once, and pits it against each threat that it matches."""

    def __init__(self, case: Case, defences: Sequence[Defence], guard: Guard) -> None:
        self._case, self._guard = case, guard
        self._defences = defences
        self._undefended = Defence("No defence", (), lambda: ("", case.template(case.last)))
        self._refits: dict[str, Refit | Setback] = {}

    def compare(self, threat: str, contest: Contest, finding: Finding, own: Outcome) -> None:
        """Add the chart, the table of defences and the advice to a finding."""
        case = self._case
        lines = {"Your model": own.curve}
        base: Trial | Setback = Trial("No defence", Refit("", case.model, case.test_score), own)
        # Defences are fitted to the sample, so the model that they are compared with must be too.
        if case.is_sampled and contest.uses_fitted_model:
            base = self._try(self._undefended, contest)
            if isinstance(base, Trial):
                lines["No defence, refitted"] = base.outcome.curve
        elif not contest.uses_fitted_model and isinstance(
            refit := self._refit(self._undefended), Refit
        ):
            base = Trial("No defence", refit, own)

        tried, untried = [], []
        for defence in (each for each in self._defences if threat in each.threats):
            trial = self._try(defence, contest) if isinstance(base, Trial) else base
            if isinstance(trial, Setback):
                untried.append({"name": defence.name, **asdict(trial)})
            elif isinstance(base, Trial):
                tried.append(self._row(trial, base, contest.measure))
                lines[defence.name] = trial.outcome.curve
        names = {row["name"] for row in tried}
        finding.chart = asdict(contest.chart) | {
            "lines": [
                {"name": name, "is_defence": name in names, "x": curve[0], "y": curve[1]}
                for name, curve in lines.items()
                if curve
            ]
        }
        finding.defences = {
            "measure": contest.measure,
            "n_rows": len(case.sample.y),
            "undefended": self._row(base, base, contest.measure)
            if isinstance(base, Trial)
            else None,
            "tried": tried,
            "not_tried": untried,
        }
        if finding.status == "found":
            finding.advice = self._advice(finding.defences, contest.measure)

    def _refit(self, defence: Defence) -> Refit | Setback:
        def fit() -> Refit:
            case, (change, template) = self._case, defence.build()
            model = seeded_clone(template, case.seed).fit(*case.sample)
            return Refit(change, model, case.score(model, case.test))

        if defence.name not in self._refits:
            self._refits[defence.name] = self._guard.attempt(defence.name, fit)
        return self._refits[defence.name]

    def _try(self, defence: Defence, contest: Contest) -> Trial | Setback:
        if isinstance(refit := self._refit(defence), Setback):
            return refit
        name = f"{contest.title}: {defence.name}"
        outcome = self._guard.attempt(name, contest.against_refit, refit.model)
        return outcome if isinstance(outcome, Setback) else Trial(defence.name, refit, outcome)

    def _row(self, trial: Trial, base: Trial, measure: Measure) -> dict[str, Any]:
        case, score = self._case, trial.refit.score
        # A model that ignores its input resists every attack.
        is_useful = score.is_clearly_below(case.trivial_score)
        if not is_useful and base.refit.score.is_clearly_below(case.trivial_score):
            verdict = "ruins the model"
        elif trial.outcome.is_clearly_below(base.outcome):
            verdict = "helps"
        else:
            verdict = "worse" if base.outcome.is_clearly_below(trial.outcome) else "no clear change"
        return {
            "name": trial.name,
            "change": trial.refit.change,
            "value": trial.outcome.value,
            "gain": measure.gain(base.outcome.value, trial.outcome.value),
            "test_score": score.value,
            "cost": case.measure.gain(score.value, base.refit.score.value),
            "verdict": verdict,
        }

    def _advice(self, defences: dict[str, Any], measure: Measure) -> str:
        if not (helpful := [row for row in defences["tried"] if row["verdict"] == "helps"]):
            if defences["tried"]:
                return "None of the defences that were tried clearly helps."
            return "No defence could be tried."
        case, base = self._case, defences["undefended"]
        # Shares can be set against each other; a share and an error in the target's units cannot.
        weight = float(measure.is_share == case.measure.is_share)
        best = max(helpful, key=lambda row: row["gain"] - weight * max(row["cost"], 0))
        if best["cost"] <= 0:
            price = f"at no cost in test {'accuracy' if case.classifies else 'error'}"
        elif case.classifies:
            price = f"at a cost of {100 * best['cost']:.2g} points of test accuracy"
        else:
            price = f"and raises the test error by {number(best['cost'])}"
        where = f" (in refits on {defences['n_rows']:,} rows)" if case.is_sampled else ""
        return (
            f"{best['name']}: {measure.name} {'rises' if measure.higher_is_better else 'falls'} "
            f"from {measure.show(base['value'])} to {measure.show(best['value'])}, {price}{where}."
        )
