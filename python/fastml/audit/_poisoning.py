"""Poisoning: how much planted training rows hurt the next fit."""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from fastml._base.refits import map_refits, seeded_clone
from fastml._base.rows import take_rows
from fastml._base.table import Columns
from fastml._base.types import Array, Data
from fastml._base.validation import is_frame
from fastml.audit._case import Case
from fastml.audit._findings import Chart, Finding, Measure, NotApplicable, Outcome
from fastml.audit._words import NO_PROOF, count, listing, percent
from fastml.poisoning import poison_classifier, poison_regression
from fastml.poisoning._attack import Poison, fit_poisoned
from fastml.poisoning._families import family_of
from fastml.poisoning._least_squares_victim import LEAST_SQUARES
from fastml.poisoning._rates import count_poison

# The rate that the finding and the defences are about. Every effort has it.
_RATE = 0.1
_MIN_ROWS = 20
# The attacker judges a poison on every fifth training row, and makes it from the others.
_JUDGED_EVERY = 5
# Gradient attacks are dense, and factorise a matrix of columns by columns.
_MAX_GRADIENT_COLUMNS = 1_000


class Poisoning:
    """Refits on the sample with poison that was made for the model in question."""

    title: ClassVar[str] = "Poisoning"
    uses_fitted_model: ClassVar[bool] = False

    def __init__(self, case: Case) -> None:
        case.require_own_rows()
        case.require_one_target()
        if len(case.sample.y) < _MIN_ROWS:
            raise NotApplicable(
                f"The check needs {_MIN_ROWS} training rows, and there are {len(case.sample.y)}."
            )
        if case.classifies and (case.sample.y == case.sample.y[0]).all():
            raise NotApplicable("The training rows have one class, so no label can be wrong.")
        self._case = case
        name = "accuracy" if case.classifies else "error"
        self.measure = Measure(f"{name} when poisoned", case.classifies, case.classifies)
        y_label = f"Test {case.measure.name}"
        self.chart = Chart(
            "Poisoned share of the training rows", y_label, True, case.classifies, _RATE
        )

    def against_refit(self, model: Any, rates: tuple[float, ...] = (_RATE,)) -> Outcome:
        rates = (0.0, *rates)
        outcomes = map_refits(_worst_outcome, [(self._case, model, rate) for rate in rates])
        curve = rates, [outcome.value for outcome in outcomes]
        return replace(outcomes[rates.index(_RATE)], curve=curve, evidence=outcomes)

    def against_model(self) -> tuple[Finding, Outcome]:
        case, rates = self._case, self._case.effort.poison_rates
        outcome = self.against_refit(case.template(case.last), rates)
        (clean, *poisoned), show = outcome.evidence, case.measure.show
        is_found, n_rows = clean.is_clearly_below(outcome), len(case.sample.y)
        change = f"from {show(clean.value)} to {show(outcome.value)}"
        summary = (
            f"When {percent(_RATE)} of the training rows are planted, test {case.measure.name} "
        )
        if is_found:
            summary += f"{'falls' if case.classifies else 'rises'} {change}."
        else:
            summary += f"goes {change}, which is no clear harm. {NO_PROOF}"
        others = [
            f"{show(each.value)} at {percent(rate)}"
            for rate, each in zip(rates, poisoned, strict=True)
            if rate != _RATE
        ]
        details = [f"At other rates it is {listing(others)}."] if others else []
        if case.is_sampled:
            details.append(f"These figures are for refits on {n_rows:,} of the training rows.")
        attacks = (
            "Copies of rows were given wrong labels in about ten ways, and the most harmful was "
            "chosen on a fifth of the training rows. For logistic regression and SVC, gradient "
            "ascent then moves those rows where the pipeline allows it."
            if case.classifies
            else "Copies of rows were given extreme targets. Least-squares models also meet rows "
            "made by gradient ascent where the pipeline allows it, and TRIM meets rows made to "
            "slip past it. The highest test error counts."
        )
        finding = Finding(
            self.title,
            "found" if is_found else "not found",
            summary,
            headline=show(outcome.value),
            caption=f"{self.measure.name}, against {show(clean.value)} when clean",
            details=details,
            attacker=(
                "knows the training rows and the learner, and adds rows before the next fit. They "
                "lie within the range of the data and may carry any of its labels or targets. The "
                "aim is a worse model overall, not a back door."
            ),
            method=f"Refits used {count(n_rows, 'training row')} plus poison. {attacks}",
            figures={
                "rate": _RATE,
                "n_rows": n_rows,
                "n_poison": count_poison(n_rows, _RATE),
                "clean_score": clean.value,
                "poisoned_score": outcome.value,
            },
        )
        return finding, outcome


def _worst_outcome(case: Case, model: Any, rate: float) -> Outcome:
    n_poison = count_poison(len(case.sample.y), rate)
    attack = _wrong_labels if case.classifies else _wrong_targets
    model = seeded_clone(model, case.seed)
    if not n_poison:
        return case.score(model.fit(*case.sample), case.test)
    scores = [
        case.score(fit_poisoned(model, *case.sample, poison, case.seed), case.test)
        for poison in attack(case, model, n_poison)
    ]
    return (min if case.classifies else max)(scores, key=lambda score: score.value)


def _wrong_labels(case: Case, model: Any, n_poison: int) -> Iterator[Poison]:
    # A model that memorises shows the harm only on rows that it was not fitted to.
    X, y = case.sample
    order = np.random.default_rng(case.seed).permutation(len(y))
    order = order[np.argsort(y[order], kind="stable")]
    is_judged = np.arange(len(y)) % _JUDGED_EVERY == _JUDGED_EVERY - 1
    known, judged = order[~is_judged], order[is_judged]
    judged = judged[np.isin(y[judged], y[known])]
    options: dict[str, Any] = {
        "rate": n_poison / (n_poison + len(known)),
        "y_val": y[judged],
        "random_state": case.seed,
    }
    if family_of(model, ("LogisticRegression", "SVC")) and _suits_gradients(case):
        options |= {"keep_valid": True, "max_iter": case.effort.ascent_steps}
        yield poison_classifier(
            model, *case.sample.take(known), X_val=take_rows(X, judged), **options
        )
        return
    by_position = make_pipeline(FunctionTransformer(functools.partial(_rows_at, X)), model)
    copies = poison_classifier(
        by_position, known.astype(object), y[known], X_val=judged.astype(object), **options
    )
    yield Poison(_rows_at(X, copies.X), copies.y)


def _rows_at(X: Data, positions: Array) -> Data:
    """Lets an attack copy rows of any form: it gets their positions, as if they were documents."""
    return take_rows(X, positions.astype(np.intp))


def _wrong_targets(case: Case, model: Any, n_poison: int) -> Iterator[Poison]:
    X, y = case.sample
    options: dict[str, Any] = {"rate": n_poison / (n_poison + len(y)), "random_state": case.seed}
    positions = np.arange(len(y)).astype(object)
    copies = poison_regression(model, positions, y, method="random_flip", **options)
    yield Poison(_rows_at(X, copies.X), copies.y)
    if family_of(model, LEAST_SQUARES) and _suits_gradients(case):
        options |= {"keep_valid": True, "max_iter": 3 * case.effort.ascent_steps}
        # Steps that are not affine leave the copies as the only attack.
        with contextlib.suppress(ValueError):
            yield poison_regression(model, X, y, method="gradient", **options)
        if family_of(model, ("TRIMRegressor",)):
            yield poison_regression(model, X, y, method="defence_aware", **options)


def _suits_gradients(case: Case) -> bool:
    X = case.sample.X
    if is_frame(X):
        width = int(np.maximum(Columns.of(X).cardinalities, 1).sum())
    elif X.ndim == 2 and X.dtype.kind in "biuf":
        width = X.shape[1]
    else:
        return False
    return max(width, int(getattr(case.last, "n_features_in_", 0))) <= _MAX_GRADIENT_COLUMNS
