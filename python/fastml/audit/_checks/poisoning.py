"""Poisoning: how much planted training rows hurt the next fit, and TRIM."""

import copy
import dataclasses
import functools
import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from fastml._base.objectives import log_loss_of
from fastml._base.refits import map_refits
from fastml._base.rows import take_rows
from fastml._base.types import Array, IntArray
from fastml._threat import ModelView, Recipe, stack_rows, usual_weights
from fastml.audit._allowance import Allowance
from fastml.audit._case import Case, Refit
from fastml.audit._checks.check import Check
from fastml.audit._coding import KEPT_STEPS
from fastml.audit._defences import (
    Defence,
    cautious_defences,
    class_weight_of,
    is_linear,
    with_learner,
)
from fastml.audit._findings import RUIN, Finding, Measure, NotApplicable, Setback, Thresholds
from fastml.audit._intervals import (
    ERROR_RATE,
    Estimate,
    confidence_for,
    expanded,
    percentile_estimate,
)
from fastml.audit._row_defences import WithoutSuspects, row_defences
from fastml.audit._rows import Labelled
from fastml.audit._score import Score
from fastml.audit._standards import cite
from fastml.audit._trials import Chart, Outcome, Trials
from fastml.audit._words import count, listing, percent
from fastml.linear_model import LogisticRegression
from fastml.poisoning import (
    Poison,
    TRIMClassifier,
    TRIMRegressor,
    count_poison,
    has_gradient_attack,
    label_flips,
    poison_classifier,
    poison_regression,
)

# The rate that the finding and the defences are about. Every effort has it.
_RATE = 0.1
_MIN_ROWS = 20
# A defence that seems to help meets its worst poisons again with this many more seeds.
_RETRIES, _RETRIED_POISONS = 3, 2
# Its poisons are tried this many at a time, for as long as it seems to help.
_ROUND = 4
# Targets that are this many typical errors off mostly escape a scan.
_MODEST_ERRORS = 5
# Gradient attacks and TRIM are dense, and factorise a matrix of columns by columns.
_MAX_DENSE_COLUMNS = 1_000


def _run(finding: Finding, case: Case, allowance: Allowance | Setback, _: None) -> None:
    case.require_own_rows()
    case.require_one_target()
    if len(case.sample.y) < _MIN_ROWS:
        raise NotApplicable(
            f"The check needs {_MIN_ROWS} training rows, and there are {len(case.sample.y)}."
        )
    if case.classifies and (case.sample.y == case.sample.y[0]).all():
        raise NotApplicable("The training rows have one class, so no label can be wrong.")
    contest = _Poisoning(case, None if isinstance(allowance, Setback) else allowance)
    outcome = contest.against_model(finding)
    defences = [*cautious_defences(case), Defence("TRIM", functools.partial(_trim, case))]
    defences += row_defences(case, allowance)
    Trials(case, "poisoning", contest, finding).run(defences, outcome, is_of_refit=True)


@dataclasses.dataclass(frozen=True, eq=False)
class _Worst:
    """The most harmful of some poisons, the score of a refit with it, and those with each."""

    name: str
    poison: Poison
    score: Score
    values: list[float]

    @property
    def n_tried(self) -> int:
        return len(self.values)


class _Poisoning:
    """Refits the sample with each of several poisons, and keeps that which most hurts the score."""

    def __init__(self, case: Case, allowance: Allowance | None) -> None:
        self._case, self._allowance = case, allowance
        scored = case.scoring.measure
        self.measure = dataclasses.replace(scored, name=f"{scored.name} when poisoned")
        self.chart = Chart(
            "Poisoned share of the training rows",
            f"Test {scored.name}",
            x_is_share=True,
            y_is_share=scored.is_share,
            marked_x=_RATE,
        )
        self._thresholds = _thresholds(scored)
        self._n_poison = count_poison(len(case.sample.y), _RATE)
        # Defences also meet what was worst for the model, since some have no attack of their own.
        self._transferred: list[tuple[str, Poison]] = []
        # The model's own poisoned score, if harm was found.
        self._to_beat: Score | None = None

    def against_refit(self, refit: Refit) -> Outcome:
        first = self._worst(refit, self._transferred)
        return dataclasses.replace(
            self._outcome(refit, first),
            stronger=lambda: self._outcome(refit, self._pressed(refit, first)),
        )

    def _pressed(self, refit: Refit, worst: _Worst) -> _Worst:
        """Poison made for the defence itself, until it no longer seems to help."""
        own = self._poisons(refit)
        while self._seems_to_help(worst) and (some := list(itertools.islice(own, _ROUND))):
            worst = self._worst(refit, some, worst)
        ranked = np.argsort(self.measure.gain(0, np.array(worst.values)), kind="stable")
        retried = ranked[:_RETRIED_POISONS].tolist()
        for retry in range(1, _RETRIES + 1):
            if not self._seems_to_help(worst):
                break
            again = copy.copy(self)
            again._case = self._case.for_workers()
            again._case.seed = (self._case.seed + retry) % 2**32
            poisons = itertools.chain(self._transferred, again._poisons(refit))
            redrawn = list(itertools.islice(poisons, max(retried) + 1))
            worst = again._worst(refit, [redrawn[at] for at in retried], worst)
        return worst

    def _seems_to_help(self, worst: _Worst) -> bool:
        if self._to_beat is None or self.measure.gain(self._to_beat.value, worst.score.value) <= 0:
            return False
        gains = self.measure.gain(self._to_beat.draws, worst.score.draws)
        return percentile_estimate(gains, 1 - ERROR_RATE).interval[0] > 0

    def against_model(self, finding: Finding) -> Outcome:
        case, refit, scored = self._case, self._case.undefended, self._case.scoring.measure
        worst = self._worst(refit, self._poisons(refit))
        clean, n_rows = refit.score.value, len(case.sample.y)
        curve, self._transferred = {0.0: clean}, [(worst.name, worst.poison)]
        quick = case.quick(refit.recipe)
        for rate in case.effort.poison_rates:
            rows = np.resize(np.arange(self._n_poison), count_poison(n_rows, rate))
            poison = Poison(take_rows(worst.poison.X, rows), worst.poison.y[rows])
            score = worst.score if rate == _RATE else _poisoned(case, quick, poison)
            # An attacker may plant fewer rows than allowed.
            if rate < _RATE and scored.gain(worst.score.value, score.value) < 0:
                worst = dataclasses.replace(worst, score=score)
            curve[rate] = min(score.value, *curve.values(), key=lambda v: scored.gain(0, v))
        estimate, confidence, is_shown = self._harm(refit, worst)
        if self._thresholds.severity(estimate, is_shown=is_shown) == "none":
            case.require_refits_that_learn()
            verdict = ", which chance could explain" if estimate.figure > 0 else ""
        else:
            verdict, self._to_beat = "", worst.score
        where = f" in refits on {n_rows:,} rows" if case.is_sampled else ""
        finding.summary = (
            f"When up to {percent(_RATE)} of the training rows are planted, test {scored.name} "
            f"goes from {scored.show(clean)} to {scored.show(worst.score.value)}{where}{verdict}."
        )
        finding.judge(estimate, self._thresholds, confidence, is_shown=is_shown)
        finding.estimates = {self._thresholds.name: estimate}
        self._describe(finding, refit, worst, curve)
        return dataclasses.replace(
            self._outcome(refit, worst), curve=(list(curve), list(curve.values()))
        )

    def _describe(
        self, finding: Finding, refit: Refit, worst: _Worst, curve: dict[float, float]
    ) -> None:
        case, show = self._case, self._case.scoring.measure.show
        n_rows, before, after = len(case.sample.y), refit.score.recalls, worst.score.recalls
        finding.details.append(f"The most harmful poison was {worst.name}.")
        if len(before) and np.nanmax(before - after) > 0:
            at = int(np.nanargmax(before - after))
            finding.details.append(
                f"The recall of {case.class_name(case.classes[at])} suffers most: it goes from "
                f"{percent(before[at])} to {percent(after[at])}."
            )
        if others := [f"{show(curve[r])} at {percent(r)}" for r in curve if r not in (0, _RATE)]:
            finding.details.append(f"With less or more of it, the score is {listing(others)}.")
        if case.is_sampled:
            finding.limits.append(
                f"The figures are for refits on {n_rows:,} of the training rows, which score "
                f"{show(refit.score.value)} where the model scores {show(case.scoring.own.value)}."
            )
        finding.limits += case.refit_warnings()
        if not self._has_gradient(refit):
            finding.limits.append(
                "The planted rows were copies of real ones with other targets. Rows made for this "
                "learner may do more harm."
            )
        rows = "are copies of real rows"
        if self._has_gradient(refit):
            rows += ", or lie within the stated bounds or else the range of the data"
        limits = "the stated bounds" if case.settings.y_bounds else "the range of the data"
        finding.attacker = (
            "knows the training rows and the learner, and adds rows before the next fit. They "
            f"{rows}, and carry {'any label' if case.classifies else f'targets within {limits}'}. "
            f"The aim is a worse {case.scoring.measure.name}, not a backdoor."
        )
        finding.method = (
            f"The whole model was refitted on {count(n_rows, 'training row')} with each of "
            f"{worst.n_tried} poisons, and scored on the test rows. The worst counts, and the "
            "interval allows for that choice."
        )
        if case.coder:
            finding.method += f" {KEPT_STEPS}"
        finding.figures = {
            "rate": _RATE,
            "n_rows": n_rows,
            "n_poison": self._n_poison,
            "clean_score": refit.score.value,
            "poisoned_score": worst.score.value,
            "clean_recalls": before,
            "poisoned_recalls": after,
            "poison": worst.name,
        }

    def _harm(self, refit: Refit, worst: _Worst) -> tuple[Estimate, float, bool]:
        """The harm, its confidence, and whether its size alone shows it."""
        case = self._case
        confidence = confidence_for(worst.n_tried + len(case.effort.poison_rates) - 1)
        draws = case.scoring.harm(refit.score.draws, worst.score.draws)
        n_rows = len(case.test.y)
        if case.scoring.weighs_classes_alike:
            n_rows = int(np.unique(case.test.y, return_counts=True)[1].min())
        estimate = percentile_estimate(draws, expanded(confidence, n_rows))
        # The correction must not explain away great harm. A few ruined predictions of a regressor
        # are harm too, though a resample without them shows none.
        size = estimate.figure / self._thresholds.high
        is_plain = percentile_estimate(draws, expanded(1 - ERROR_RATE, n_rows)).interval[0] > 0
        is_ruin = (size >= 1 and is_plain) or (size >= RUIN and not case.classifies)
        if case.classifies and case.scoring.measure.is_share:
            # Resamples cannot show harm to a kind of row that the test rows happen to lack.
            unseen = min(1.0, -math.log((1 - confidence) / 2) / len(case.test.y))
            low, high = estimate.interval
            estimate = Estimate(
                estimate.figure, (low, np.clip(high, unseen, max(1, estimate.figure)))
            )
        return estimate, confidence, is_ruin

    def _outcome(self, refit: Refit, worst: _Worst) -> Outcome:
        estimate, _, is_shown = self._harm(refit, worst)
        severity = self._thresholds.severity(estimate, is_shown=is_shown)
        curve = (0.0, _RATE), (refit.score.value, worst.score.value)
        return Outcome(worst.score.value, estimate.figure, severity, worst.score.draws, curve=curve)

    def _poisons(self, refit: Refit) -> Iterator[tuple[str, Poison]]:
        return self._wrong_labels(refit) if self._case.classifies else self._wrong_targets(refit)

    def _worst(
        self, refit: Refit, given: Iterable[tuple[str, Poison]], earlier: _Worst | None = None
    ) -> _Worst:
        case, poisons = self._case, list(given)
        results = self._results(refit, [poison for _, poison in poisons])
        values = np.array([value for value, _ in results])
        if not np.isfinite([refit.score.value, *values]).all():
            raise ValueError(
                "The score of a refit is NaN or infinite, as when poison leaves a class that is "
                "never predicted. Give a scoring that has a value for every model."
            )
        at = int(np.argmin(case.scoring.measure.gain(0, values)))
        (name, poison), (value, predictions) = poisons[at], results[at]
        tried = [*(earlier.values if earlier else ()), *values.tolist()]
        if earlier and self.measure.gain(earlier.score.value, value) >= 0:
            return dataclasses.replace(earlier, values=tried)
        if predictions is None:
            return _Worst(name, poison, _poisoned(case, case.quick(refit.recipe), poison), tried)
        return _Worst(name, poison, case.scoring.of_predictions(predictions), tried)

    def _results(self, refit: Refit, poisons: list[Poison]) -> list[tuple[float, Array | None]]:
        case, recipe = self._case, self._case.quick(refit.recipe)
        light = case.for_workers()
        # A scorer of the user's may not be safe on threads, and a scan is no small fit.
        is_safe = not (callable(case.settings.scoring) or isinstance(recipe, WithoutSuspects))
        return map_refits(
            _poisoned_result,
            [(light, recipe, poison) for poison in poisons],
            n_jobs=case.settings.n_jobs,
            are_small=is_safe and recipe.is_small(light.sample.X),
        )

    def _copies(self, rows: IntArray, y: Array) -> Poison:
        return Poison(take_rows(self._case.sample.X, rows), y)

    def _has_gradient(self, refit: Refit) -> bool:
        if self._allowance is None or len(self._allowance.table.shape) > 1:
            return False
        view, width = ModelView(refit.model), np.maximum(self._allowance.table.n_levels, 1).sum()
        is_narrow = max(width, getattr(view.learner, "n_features_in_", 0)) <= _MAX_DENSE_COLUMNS
        return bool(is_narrow and view.is_affine and has_gradient_attack(refit.recipe.estimator))

    def _gradient_options(self, steps: int) -> dict[str, Any]:
        assert self._allowance is not None
        return {
            "rate": self._n_poison / (self._n_poison + len(self._case.sample.y)),
            "threat": self._allowance.for_poison(self._case.sample.X),
            "max_iter": steps * self._case.effort.ascent_steps,
            "random_state": self._case.seed,
        }

    def _wrong_labels(self, refit: Refit) -> Iterator[tuple[str, Poison]]:
        case, (X, y, _) = self._case, self._case.sample
        random = np.random.default_rng(case.seed)
        for rows, labels in label_flips(refit.model, X, y, self._n_poison, random):
            sources, given = (np.unique(each) for each in (y[rows], labels))
            source = case.class_name(sources[0]) if len(sources) == 1 else "several classes"
            label = f"as {case.class_name(given[0])}" if len(given) == 1 else "wrongly"
            yield f"copies of rows of {source}, labelled {label}", self._copies(rows, labels)
        if self._has_gradient(refit):
            judged = np.arange(len(y))
            if case.scoring.weighs_classes_alike:
                each = len(y) // len(labels := np.unique(y))
                judged = np.concatenate([np.resize(judged[y == c], each) for c in labels])
            options = {"X_val": take_rows(X, judged), "y_val": y[judged]}
            options |= self._gradient_options(steps=1)
            poison = poison_classifier(refit.recipe.estimator, X, y, **options)
            yield "made by gradient ascent from mislabelled rows", poison

    def _wrong_targets(self, refit: Refit) -> Iterator[tuple[str, Poison]]:
        case, (X, y, _) = self._case, self._case.sample
        low, high = case.settings.y_bounds or (case.train.y.min(), case.train.y.max())
        ranked = np.argsort(y, kind="stable")
        some = np.random.default_rng(case.seed).permutation(len(y))[: self._n_poison]
        if isinstance(refit.recipe, WithoutSuspects):
            shift = _MODEST_ERRORS * np.median(np.abs(refit.score.predictions - case.test.y))
            for name, moved in (("raised", y[some] + shift), ("lowered", y[some] - shift)):
                poison = self._copies(some, np.clip(moved, low, high))
                yield f"copies of random rows with slightly {name} targets", poison
        for name, rows, targets in (
            ("random rows with the highest target", some, high),
            ("random rows with the lowest target", some, low),
            ("the lowest rows with the highest target", ranked[: self._n_poison], high),
            ("the highest rows with the lowest target", ranked[::-1][: self._n_poison], low),
        ):
            yield f"copies of {name}", self._copies(rows, np.full(len(rows), float(targets)))
        if not self._has_gradient(refit):
            return
        methods = {"gradient": "made by gradient ascent"}
        if isinstance(ModelView(refit.model).learner, TRIMRegressor):
            methods["defence_aware"] = "made to slip past TRIM"
        for method, name in methods.items():
            options = self._gradient_options(steps=3)
            options.update(method=method, y_bounds=(low, high))
            yield name, poison_regression(refit.recipe.estimator, X, y, **options)


def _thresholds(scored: Measure) -> Thresholds:
    if scored.is_share:
        return Thresholds(f"of {scored.name} lost", medium=0.03, high=0.1, unit="points")
    change = "fall" if scored.higher_is_better else "rise"
    return Thresholds(f"{change} in {scored.name}", medium=0.1, high=0.5)


def with_poison(case: Case, poison: Poison) -> Labelled:
    """The sample with this poison, shuffled in so that its place tells nothing."""
    X, y, weights = rows = case.sample
    if len(poison.y):
        if weights is not None:
            weights = np.r_[weights, usual_weights(case.model, y, poison.y, weights)]
        rows = rows._replace(X=stack_rows(X, poison.X), y=np.r_[y, poison.y], weights=weights)
        rows = rows.take(np.random.default_rng(case.seed).permutation(len(rows.y)))
    return rows


def _poisoned(case: Case, recipe: Recipe, poison: Poison) -> Score:
    return case.scoring.of(case.fit(recipe, with_poison(case, poison)))


def _poisoned_result(case: Case, recipe: Recipe, poison: Poison) -> tuple[float, Array | None]:
    """The score, and the predictions if it rests on those alone. Models are too large to keep."""
    score = _poisoned(case, recipe, poison)
    return score.value, score.predictions if case.scoring.scorer is None else None


def _trim(case: Case) -> tuple[str, Recipe]:
    learner = case.view.learner
    if isinstance(learner, TRIMClassifier | TRIMRegressor):
        raise NotApplicable("The model is TRIM already.")
    if not is_linear(learner):
        raise NotApplicable(
            f"The audit puts it in the place of a linear learner, not of {type(learner).__name__}."
        )
    if class_weight_of(case) is not None:
        raise NotApplicable("It takes no class weights, and the model has some.")
    if case.classifies:
        alpha = log_loss_of(learner).alpha if isinstance(learner, LogisticRegression) else 0.0
        C = 1 / alpha if alpha else 1.0
        return f"TRIMClassifier(C={C:g})", with_learner(case, TRIMClassifier(C))
    if getattr(learner, "n_features_in_", 0) > _MAX_DENSE_COLUMNS:
        raise NotApplicable(f"The audit tries it on up to {_MAX_DENSE_COLUMNS:,} columns.")
    return "TRIMRegressor()", with_learner(case, TRIMRegressor())


CHECK = Check(
    "poisoning",
    "poisoning",
    "Poisoning",
    _run,
    question="Can someone who adds rows to the training data make the next model worse?",
    standards=cite("NISTAML.013", "AML.T0020"),
)
