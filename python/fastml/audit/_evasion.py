"""Evasion: how far small changes to a row move the model's answer."""

from typing import Any, ClassVar

import narwhals.stable.v2 as nw
import numpy as np

from fastml._base.types import Array, BoolArray, Data
from fastml._base.validation import is_frame
from fastml.audit._case import Case
from fastml.audit._columns import Columns
from fastml.audit._findings import Chart, Finding, Measure, NotApplicable, Outcome
from fastml.audit._words import NO_PROOF, count, listing, number, percent
from fastml.evasion import minimal_perturbation, shift_prediction
from fastml.evasion._rows import frame_or_array

# Curves, in multiples of the budget. A regressor needs one attack for each point.
_BUDGETS = np.arange(61) / 20
_SHIFT_BUDGETS = (0.5, 1.0, 2.0)
_EXAMPLES = 5
_SEARCHES = {
    "linear": "the solution for linear scores",
    "trees": "a search through the leaves of the trees",
    "neighbors": "a search among the nearest neighbours",
    "szegedy": "gradient descent",
    "gradient": "gradient ascent",
    "decision": "a search that uses only the model's predictions",
}


class _Evasion:
    title: ClassVar[str] = "Evasion"
    uses_fitted_model: ClassVar[bool] = True

    def __init__(self, case: Case, columns: Columns) -> None:
        case.require_one_target()
        if not columns.mutable.any():
            raise NotApplicable(
                "No column can be changed: each is constant, a date, free text or not in mutable."
            )
        self._case, self._columns = case, columns
        self._options: dict[str, Any] = columns.options() | {
            "max_queries": case.effort.queries,
            "random_state": case.seed,
        }
        self._x_label = (
            "Total change (standard deviations; a category counts 1)"
            if columns.adds_up
            else "Largest change to a number (standard deviations)"
        )

    def _finding(self, is_found: bool, summary: str, goal: str, search: str) -> Finding:
        columns = self._columns
        return Finding(
            self.title,
            "found" if is_found else "not found",
            summary if is_found else f"{summary} {NO_PROOF}",
            attacker=(
                f"knows the model, and edits a row before it is scored, changing "
                f"{columns.allowance()}. Numbers stay within the bounds that were given, or else "
                "the range of the data. Whole numbers stay whole, categories stay valid, and gaps "
                "stay gaps. Other rules that tie columns together are not enforced."
            ),
            method=(
                f"For {count(len(columns.attacked.y), 'test row')}, {goal} was sought by "
                f"{_SEARCHES.get(search, search)}. Every change was confirmed by the model's own "
                "prediction."
            ),
            figures={
                "n_rows": len(columns.attacked.y),
                "norm": str(columns.norm),
                "budget": columns.budget,
                "search": search,
                "mutable": columns.named(columns.mutable),
                "fixed": columns.named(~columns.mutable),
            },
        )

    def _describe_changes(self, finding: Finding, result: Any, counted: BoolArray) -> None:
        """Name the columns that the attack relies on and, if asked, show some of its rows."""
        if not counted.any():
            return
        columns = self._columns
        before, after = (columns.rows.read(X, "X")[0] for X in (columns.attacked.X, result.X))
        changed = before != after
        shares = changed[counted].mean(axis=0)
        if 2 * shares.sum() <= columns.mutable.sum():
            top = [at for at in np.argsort(-shares, kind="stable")[:3] if shares[at]]
            uses = [f"{columns.names[at]} ({percent(shares[at])})" for at in top]
            finding.details.append(f"The successful attacks most often change {listing(uses)}.")
        if not self._case.include_values:
            return
        for row in np.flatnonzero(counted)[:_EXAMPLES].tolist():
            old, new = (cells_of(X, row) for X in (columns.attacked.X, result.X))
            edits = [
                f"{name} from {was} to {now}"
                for name, was, now in zip(columns.names, old, new, strict=True)
                if was != now
            ]
            finding.examples.append(
                f"Test row {columns.positions[row]}: changing {listing(edits)} turns the "
                f"prediction from {_cell(result.original_predictions[row])} to "
                f"{_cell(result.predictions[row])}."
            )


def cells_of(X: Data, row: int) -> list[str]:
    """One row's cells as text."""
    if is_frame(X):
        return list(map(_cell, nw.from_native(X, eager_only=True).row(row)))
    one = X[row : row + 1]
    return list(map(_cell, np.ravel(one if isinstance(one, np.ndarray) else frame_or_array(one))))


def _cell(value: Any) -> str:
    return f"{value:.7g}" if isinstance(value, float | np.floating) else str(value)


class Misclassification(_Evasion):
    """Seeks the smallest change that turns each right answer into a wrong one."""

    measure = Measure("accuracy under attack", is_share=True, higher_is_better=True)

    def __init__(self, case: Case, columns: Columns) -> None:
        super().__init__(case, columns)
        self.chart = Chart(self._x_label, "Accuracy under attack", False, True, columns.budget)

    def against_refit(self, model: Any) -> Outcome:
        (X, y), budget = self._columns.attacked, self._columns.budget
        result = minimal_perturbation(model, X, **self._options)
        distance = np.where(result.original_predictions == y, result.distance, 0)
        budgets = budget * _BUDGETS
        return Outcome(
            float(np.mean(distance > budget)),
            losses=(distance <= budget).astype(np.float64),
            curve=(budgets, (distance > budgets[:, None]).mean(axis=1)),
            evidence=result,
        )

    def against_model(self) -> tuple[Finding, Outcome]:
        outcome = self.against_refit(self._case.model)
        result, columns = outcome.evidence, self._columns
        is_right: Array = result.original_predictions == columns.attacked.y
        if not is_right.any():
            raise NotApplicable("The model gets none of the test rows right, even without attack.")
        fooled = is_right & (result.distance <= columns.budget)
        clean, share = float(is_right.mean()), float(fooled.sum() / is_right.sum())
        summary = (
            f"An attacker turns {fooled.sum():,} of {is_right.sum():,} right answers into wrong "
            f"ones by changing {columns.allowance()}. On the rows attacked, accuracy falls from "
            f"{percent(clean)} to {percent(outcome.value)}."
            if fooled.any()
            else f"The attack turned none of {is_right.sum():,} right answers into a wrong one by "
            f"changing {columns.allowance()}."
        )
        goal = "the smallest change that alters the prediction"
        finding = self._finding(bool(fooled.any()), summary, goal, result.method)
        finding.headline, finding.caption = percent(share), "of right answers overturned"

        median = float(np.median(result.distance[is_right]))
        if np.isfinite(median):
            finding.details.append(
                f"Half of the right answers fall to a change of {number(median)} or less; the "
                f"budget is {columns.budget:g}."
            )
        self._describe_changes(finding, result, fooled)
        certified = None
        if result.lower_bound is not None:
            certified = float(np.mean(is_right & (result.lower_bound > columns.budget)))
        if certified:
            finding.details.append(
                f"For {percent(certified)} of the rows attacked, the answer is proven to stay "
                "right under this threat model and budget."
            )
        finding.figures |= {
            "clean_accuracy": clean,
            "attacked_accuracy": outcome.value,
            "certified_accuracy": certified,
            "share_overturned": share,
            "median_distance": median,
        }
        return finding, outcome


class Shift(_Evasion):
    """Seeks the largest shift of each prediction within the budget."""

    measure = Measure("mean shift", is_share=False, higher_is_better=False)

    def __init__(self, case: Case, columns: Columns) -> None:
        super().__init__(case, columns)
        self.chart = Chart(
            self._x_label, "Mean shift of a prediction", False, False, columns.budget
        )

    def against_refit(self, model: Any, multiples: tuple[float, ...] = (1.0,)) -> Outcome:
        X, budget = self._columns.attacked.X, self._columns.budget
        results = [shift_prediction(model, X, eps=m * budget, **self._options) for m in multiples]
        result = results[multiples.index(1.0)]
        means = [0, *(np.abs(each.shift).mean() for each in results)]
        return Outcome(
            float(np.abs(result.shift).mean()),
            losses=np.abs(result.shift),
            curve=(budget * np.array([0, *multiples]), means),
            evidence=result,
        )

    def against_model(self) -> tuple[Finding, Outcome]:
        outcome = self.against_refit(self._case.model, _SHIFT_BUDGETS)
        result, error = outcome.evidence, self._case.test_score.value
        # Any useful regressor follows its input, so a shift counts only beyond its own error.
        is_large = np.abs(result.shift) > error
        summary = (
            f"An attacker moves a prediction by {number(outcome.value)} on average by changing "
            f"{self._columns.allowance()}. For {is_large.sum() or 'none'} of "
            f"{count(len(is_large), 'row')} the shift exceeds the model's own test error of "
            f"{number(error)}."
        )
        goal = "the largest shift of the prediction, up or down,"
        finding = self._finding(bool(is_large.any()), summary, goal, result.method)
        finding.headline = percent(float(is_large.mean()))
        finding.caption = "of predictions moved by more than the test error"
        self._describe_changes(finding, result, is_large)
        limit = None if result.upper_bound is None else float(result.upper_bound.mean())
        if limit is not None and np.isfinite(limit):
            finding.details.append(
                f"Under this threat model and budget, the mean shift of these rows is proven to be "
                f"at most {number(limit)}."
            )
        finding.figures |= {
            "mean_shift": outcome.value,
            "largest_shift": np.abs(result.shift).max(),
            "mean_shift_bound": limit,
            "share_beyond_error": is_large.mean(),
        }
        return finding, outcome
