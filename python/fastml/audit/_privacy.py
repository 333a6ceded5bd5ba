"""Privacy: who was in the training rows, and what the model lets one guess."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from fastml._base.refits import seeded_clone
from fastml._base.types import Data, IntArray
from fastml.audit._case import Case, Labelled
from fastml.audit._columns import require_table
from fastml.audit._evasion import cells_of
from fastml.audit._findings import Chart, Finding, Measure, NotApplicable, Outcome, Z
from fastml.audit._words import NO_PROOF, count, listing, percent
from fastml.privacy import MembershipResult, attribute_inference, membership_inference
from fastml.privacy._secret import Cells

_MIN_ROWS = 10
_LOOSE_FPR = 0.1
_MIN_ATTRIBUTE_ROWS = 30
_CURVE_POINTS = 60
_EXPOSED_ROWS = 10
_SHOWN_CELLS = 20
_SHOWN_LETTERS = 80
# A column that removes less of the error in guessing is not called a proxy.
_WEAKEST_PROXY = 0.02


class Membership:
    """The likelihood-ratio attack, with the test rows as those that the model did not see."""

    title: ClassVar[str] = "Membership inference"
    uses_fitted_model: ClassVar[bool] = True
    measure = Measure("share identified", is_share=True, higher_is_better=False)

    def __init__(self, case: Case) -> None:
        case.require_own_rows()
        if min(len(case.sample.y), len(case.test.y)) < _MIN_ROWS:
            raise NotApplicable(
                f"The check needs {_MIN_ROWS} training rows and as many test rows, and there are "
                f"{len(case.train.y):,} and {len(case.test.y):,}."
            )
        self._case = case
        # A shadow gets at least a quarter of all rows, and should be no larger than the model.
        self._others = case.test.take(case.choose(case.test.y, 3 * len(case.sample.y)))
        n_others = len(self._others.y)
        self._fprs = [fpr for fpr in (0.01, 0.001) if fpr * n_others >= 1] or [_LOOSE_FPR]
        self.chart = Chart(
            "Other rows wrongly flagged",
            "Training rows identified",
            True,
            True,
            self._fprs[0],
            True,
        )

    def against_refit(self, model: Any, members: Labelled | None = None) -> Outcome:
        case, n_shadows = self._case, self._case.effort.shadows
        if members is None and case.is_sampled:
            # These refits are compared only with each other.
            n_shadows //= 2
        result = membership_inference(
            model,
            *(members or case.sample),
            *self._others,
            n_shadows=n_shadows,
            fprs=self._fprs,
            random_state=case.seed,
        )
        return self._outcome(result)

    def _outcome(self, result: MembershipResult) -> Outcome:
        fprs = np.geomspace(1 / len(self._others.y), 1, _CURVE_POINTS)
        tprs = result.tpr[np.searchsorted(result.fpr, fprs * (1 + 1e-9), side="right") - 1]
        rate = result.rates[0]
        return Outcome(rate.tpr, None, (rate.low, rate.high), (fprs, tprs), result)

    def against_model(self) -> tuple[Finding, Outcome]:
        case = self._case
        model, members = case.twin, case.train
        rows: IntArray = np.arange(len(members.y))
        if len(rows) > case.effort.shadow_rows:
            members, rows = case.sample, case.sample_rows
            model = seeded_clone(case.template(case.last), case.seed).fit(*members)
        outcome = self.against_refit(model, members)
        result: MembershipResult = outcome.evidence
        if result.in_both[~result.is_member].all():
            raise NotApplicable(
                "Every test row equals a training row, so there are no unseen rows to compare with."
            )
        # A model with few distinct answers ties many rows, and hides its leak from a strict rate.
        rate, loose = result.rates[0], result.at(_LOOSE_FPR)
        if rate.low <= rate.fpr and loose.low > loose.fpr:
            rate, result = loose, replace(result, rates=(loose, *result.rates))
            outcome, self._fprs = self._outcome(result), [loose.fpr]
            self.chart = replace(self.chart, marked_x=loose.fpr)
        is_found = rate.low > rate.fpr
        summary = (
            f"From the model's answers, an attacker identifies {percent(rate.tpr)} of the training "
            f"rows while wrongly flagging {percent(rate.fpr)} of other rows. "
        )
        summary += (
            f"Guessing would identify {percent(rate.fpr)}."
            if is_found
            else f"Guessing could do as well. {NO_PROOF}"
        )
        exposed = rows[result.most_exposed[:_EXPOSED_ROWS]].tolist()
        finding = Finding(
            self.title,
            "found" if is_found else "not found",
            summary,
            headline=percent(rate.tpr),
            caption=f"of training rows identified, at {percent(rate.fpr)} false alarms",
            details=self._details(result, len(rows)),
            attacker=(
                "holds a person's row, sees the model's scores for it, and can train the same "
                "learner on similar rows. The aim is to tell whether that row was used in training."
            ),
            method=(
                f"The likelihood-ratio attack (Carlini et al. 2022) with {case.effort.shadows} "
                f"shadow models, on {len(rows):,} training and {len(self._others.y):,} test rows. "
                "If the two come from different sources, that difference counts as a leak too."
            ),
            figures={
                "n_members": len(rows),
                "n_others": len(self._others.y),
                "rates": result.rates,
                "loss_threshold_rates": result.baseline.rates,
                "auc": result.auc,
                "n_test_rows_also_in_training": result.in_both[~result.is_member].sum(),
                "most_exposed_rows": exposed,
            },
        )
        if is_found:
            finding.details.append(
                f"The most exposed rows are at positions {listing(exposed[:5])} of X_train."
            )
            if case.include_values:
                finding.examples = [_shown_row(case.train, row) for row in exposed[:5]]
        return finding, outcome

    def _details(self, result: MembershipResult, n_members: int) -> list[str]:
        rate, *stricter = result.rates
        details = [f"The 95% interval is {percent(rate.low)} to {percent(rate.high)}."]
        details += [
            f"At {percent(each.fpr)} false alarms, {percent(each.tpr)} are identified "
            f"({percent(each.low)} to {percent(each.high)})."
            for each in stricter
        ]
        details.append(
            "A plain threshold on the model's loss identifies "
            f"{percent(result.baseline.at(rate.fpr).tpr)} at {percent(rate.fpr)} false alarms."
        )
        if rate.fpr == _LOOSE_FPR and not stricter:
            details.append("Measuring at 1% false alarms needs at least 100 test rows.")
        if shared := int(result.in_both[~result.is_member].sum()):
            details.append(
                f"Rows occur in both groups: {shared:,} of the test rows. No attack can tell those "
                "apart, so the figures understate the leak."
            )
        if n_members < len(self._case.train.y):
            details.append(
                f"These figures are for a refit on {n_members:,} of the training rows, which "
                "usually leaks more. A higher effort attacks larger models directly."
            )
        return details


def _shown_row(rows: Labelled, row: int) -> str:
    cells = [cell[:_SHOWN_LETTERS] for cell in cells_of(rows.X, row)]
    return f"Training row {row}: {listing(cells, _SHOWN_CELLS)}; target {rows.y[row]}."


def attribute_title(name: str) -> str:
    return f"Attribute inference: {name}"


def _require_secret(X: Data, column: list[Any]) -> None:
    require_table(X)
    if len(X.shape) > 2:
        raise NotApplicable("The check needs a table, and these rows are images or sequences.")
    cells = Cells(X)
    secrets = cells.values[:, list({cells.position(each) for each in column})]
    if secrets.shape[1] == X.shape[1]:
        raise NotApplicable("There is no other column to recover it from.")
    secrets = secrets[~np.isnan(secrets).any(axis=1)]
    if len(secrets) < _MIN_ATTRIBUTE_ROWS:
        raise NotApplicable(
            f"The check needs {_MIN_ATTRIBUTE_ROWS} rows with a value in this column, and there "
            f"are {len(secrets)}."
        )
    if (secrets == secrets[0]).all():
        raise NotApplicable("It has one value in all rows checked, so there is nothing to recover.")


def attribute(case: Case, column: list[Any], name: str) -> Finding:
    """How well one protected column can be recovered."""
    case.require_own_rows()
    X, y = case.sample
    _require_secret(X, column)
    result = attribute_inference(case.model, X, y, column=column, random_state=case.seed)
    margin = Z * np.sqrt(result.baseline * (1 - result.baseline) / result.n_rows)
    has_proxies = result.from_columns > result.baseline + margin
    model_helps = result.model_gain_interval[0] > 0
    output_helps = result.with_output > max(result.with_label, result.baseline) + margin
    is_found = has_proxies or model_helps or output_helps
    proxies = [
        str(each) if isinstance(each, str) else f"column {each}"
        for each, strength in result.proxies.items()
        if strength >= _WEAKEST_PROXY
    ]

    summary = (
        f"From the other columns alone, {name} is guessed right for {percent(result.from_columns)} "
        f"of the rows; always guessing its most common value gets {percent(result.baseline)}. "
    )
    summary += (
        f"Queries to the model add {100 * result.model_gain:.1f} points."
        if model_helps
        else "Queries to the model add nothing clear."
    )
    if output_helps:
        summary += f" Seeing a person's own score raises it to {percent(result.with_output)}."
    low, high = (100 * end for end in result.model_gain_interval)
    details = [
        f"A guess is one of {result.n_values} values or bands. A number with many values is "
        "guessed only to its quartile.",
        f"The 95% interval for what queries add is {low:.1f} to {high:.1f} points.",
    ]
    advice = None
    if has_proxies and proxies:
        advice = f"Dropping the column is not enough. Look at its proxies: {listing(proxies[:3])}."
    return Finding(
        attribute_title(name),
        "found" if is_found else "not found",
        summary if is_found else f"{summary} {NO_PROOF}",
        headline=percent(result.from_columns),
        caption="guessed right from the other columns",
        details=details,
        attacker=(
            f"knows a person's other columns, can query the model, and has similar rows in which "
            f"{name} is known. The aim is to recover it."
        ),
        method=(
            f"Forests guessed among {result.n_values} values or bands, cross-validated on "
            f"{count(result.n_rows, 'training row')}."
        ),
        figures={
            "column": name,
            **vars(result),
            "proxies": [
                {"column": str(each), "strength": strength}
                for each, strength in result.proxies.items()
            ],
        },
        advice=advice,
    )
