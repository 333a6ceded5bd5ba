"""What the evasion of classifiers and of regressors share: the words for changes to a table."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastml._base.types import Data
from fastml.audit._allowance import Allowance
from fastml.audit._case import Case
from fastml.audit._findings import Finding
from fastml.audit._rows import cell_text, cells_of
from fastml.audit._words import listing, percent

EXAMPLES = 5
_SEARCHES = {
    "linear": "the solution for linear scores",
    "trees": "a search through the leaves of the trees",
    "neighbors": "a search among the nearest neighbours",
    "szegedy": "gradient descent",
    "gradient": "gradient ascent",
    "decision": "a search that uses only the model's predictions",
}


@dataclass(frozen=True, eq=False)
class Change:
    """A successful attack on one test row, which is row ``at`` of the attack's ``result``."""

    test_row: int
    result: Any
    X: Data
    at: int


def axis_label(allowance: Allowance) -> str:
    if not allowance.is_split:
        return "Distance of the change"
    if not (allowance.mutable & ~allowance.is_switch).any():
        return "Categories or counts changed"
    unit = "standard deviations" if allowance.stated.scale is None else "its scale"
    besides = ", and one switch" if (allowance.mutable & allowance.is_switch).any() else ""
    return f"Largest change to a number ({unit}){besides}".replace("switch", "category or count")


def describe_threat(
    finding: Finding, allowance: Allowance, X: Data, n_rows: int, goal: str, results: Iterable[Any]
) -> None:
    """Say who the attacker is, and how changes were sought. Of ``n_rows``, X were attacked."""
    results = list(results)
    search = next((r.method for r in reversed(results) if r.method != "none"), "none")
    finding.attacker = (
        f"knows the model, and edits a row before it is scored, changing {allowance.in_words()}. "
        f"{allowance.limits_in_words()}"
    )
    finding.method = (
        f"For {n_rows:,} test rows, {goal} was sought by {_SEARCHES.get(search, search)}. Every "
        "change was confirmed by the model's own prediction."
    )
    notes = dict.fromkeys(note for result in results for note in result.notes)
    finding.limits += notes
    if search == "decision" and not notes:
        finding.limits.append(
            "The search could use only the model's predictions. It finds fewer changes than one "
            "that sees inside the model, and proves nothing."
        )
    if allowance.rests_on_a_guess:
        finding.limits.append(
            "Some columns were guessed to be one-hot groups, so nothing is proven. State them with "
            "ThreatModel(one_hot=...)."
        )
    if not allowance.mutable.all():
        finding.limits.append(
            f"These columns were held fixed: {listing(allowance.named(~allowance.mutable))}."
        )
    if allowance.too_costly.any():
        finding.limits.append(
            "These columns could not change, as one step or category costs more than the budget: "
            f"{listing(allowance.named(allowance.too_costly))}."
        )
    is_blank = allowance.table.read(X, "X")[1] & allowance.mutable
    if is_blank.any():
        finding.limits.append(
            f"In {is_blank.any(axis=1).sum():,} of the {len(is_blank):,} rows attacked, "
            f"{listing(allowance.named(is_blank.max(axis=0)))} had a missing or unknown value. "
            "Those cells were held fixed, in proofs too, so filling one in was not tried."
        )
    finding.figures |= {
        "n_rows": n_rows,
        "n_changeable_rows": int(allowance.changeable(X).sum()),
        "norm": "inf" if np.isinf(allowance.norm) else f"{allowance.norm:g}",
        "budget": allowance.budget,
        "search": search,
        "mutable": allowance.named(allowance.mutable),
        "fixed": allowance.named(~allowance.mutable),
        "switches": allowance.named(allowance.mutable & allowance.is_switch),
    }


def describe_changes(
    finding: Finding, case: Case, allowance: Allowance, changes: list[Change]
) -> None:
    """Name the columns that the attack relies on and, if asked, show some of its rows."""
    if not changes:
        return
    table, counts = allowance.table, np.zeros(allowance.table.width)
    for result in {id(change.result): change.result for change in changes}.values():
        own = [change for change in changes if change.result is result]
        before, after = (table.expand(table.read(X, "X")[0]) for X in (own[0].X, result.X))
        counts += (before != after)[[change.at for change in own]].sum(axis=0)
    shares = counts / len(changes)
    if 2 * shares.sum() <= allowance.mutable.sum():
        top = [at for at in np.argsort(-shares, kind="stable")[:3] if shares[at]]
        uses = [f"{allowance.names[at]} ({percent(shares[at])})" for at in top]
        finding.details.append(f"The successful attacks most often change {listing(uses)}.")
    for change in changes[:EXAMPLES] if case.settings.include_values else ():
        result, at = change.result, change.at
        cells = zip(allowance.names, cells_of(change.X, at), cells_of(result.X, at), strict=True)
        edits = [f"{name} from {was} to {now}" for name, was, now in cells if was != now]
        finding.examples.append(
            f"Test row {case.test_rows[change.test_row]}: changing {listing(edits)} turns the "
            f"prediction from {cell_text(result.original_predictions[at])} to "
            f"{cell_text(result.predictions[at])}."
        )
