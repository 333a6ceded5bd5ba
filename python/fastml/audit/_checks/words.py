"""Evasion of a classifier of text, by words at the end of a document."""

from typing import Any

import numpy as np

from fastml._base.rows import take_rows
from fastml._base.types import FloatArray, IntArray
from fastml._threat import Header, column_names
from fastml.audit._case import Case
from fastml.audit._checks.changes import EXAMPLES
from fastml.audit._checks.misclassification import Attempt
from fastml.audit._findings import Finding
from fastml.audit._rows import cell_text, cells_of
from fastml.audit._words import count
from fastml.evasion import append_words

_WORDS = 20
_CURVE_POINTS = 60
_SEARCHES = {"linear": "the solution for linear scores", "greedy": "a greedy search"}


class AppendedWords:
    """Appends words to documents, or to the column of a table at ``place``."""

    x_label, unit = "Words appended", " words"

    def __init__(self, case: Case, place: int | None) -> None:
        self._case, self._place = case, place
        # In a table, a stated budget is a distance between rows.
        stated = case.settings.threat.budget if place is None else None
        self.budget: float = _WORDS if stated is None else int(stated)
        self.budgets: FloatArray = np.unique(np.linspace(0, self.budget, _CURVE_POINTS).round())
        names = column_names(case.test.X)
        self._column: Any = names[place] if names and place is not None else place
        self.name = (
            "a document" if place is None else str(self._column if names else f"column {place}")
        )
        self.in_words = f"appending up to {count(int(self.budget), 'word')} to {self.name}"

    def attack(self, model: Any, rows: IntArray, target: Any) -> Attempt:
        X, most = take_rows(self._case.test.X, rows), int(self.budget)
        result = append_words(model, X, max_words=most, target=target, column=self._column)
        is_safe = None if result.lower_bound is None else result.lower_bound > most
        return Attempt(rows, result.distance, is_safe, [result])

    def describe(self, finding: Finding, attempt: Attempt, n_rows: int) -> None:
        case, rows, (result,) = self._case, attempt.rows, attempt.results
        finding.attacker = (
            f"knows the model, and edits a text before it is scored, {self.in_words}. A word may "
            "be repeated, and the words need not make sense."
        )
        finding.method = (
            f"For {n_rows:,} test rows, the fewest words that alter the prediction were sought by "
            f"{_SEARCHES[result.method]}. Every change was confirmed by the model's own prediction."
        )
        finding.limits += [
            *result.notes,
            "Deleting, replacing and misspelling words was not tried.",
        ]
        finding.figures |= {
            "n_rows": n_rows,
            "norm": "words",
            "budget": self.budget,
            "search": result.method,
            "mutable": [] if self._place is None else [self.name],
            "fixed": [],
            "switches": [],
        }
        for at in np.flatnonzero(result.success)[:EXAMPLES] if case.settings.include_values else ():
            text = cells_of(result.X, int(at))[self._place or 0]
            words = text.split()[-int(result.distance[at]) :]
            finding.examples.append(
                f'Test row {case.test_rows[rows[at]]}: appending "{" ".join(words)}" turns the '
                f"prediction from {cell_text(result.original_predictions[at])} to "
                f"{cell_text(result.predictions[at])}."
            )


def word_attackers(case: Case) -> list[AppendedWords]:
    """One for documents, or one for each mutable column that a vectoriser reads."""
    X, mutable = case.test.X, case.settings.threat.mutable
    if not case.classifies:
        return []
    if len(X.shape) == 1:
        return [AppendedWords(case, None)] if all(isinstance(row, str) for row in X) else []
    read = sorted({at for at, _ in case.view.vectorisers if at is not None})
    if not read:
        return []
    names, trained, width = column_names(X), case.view.feature_names, X.shape[1]
    places = [names.index(trained[at]) if names and trained else at for at in read]
    header = Header(names, (width,), range(width))
    may_change = header.select(True if mutable is None else mutable, "mutable")
    return [AppendedWords(case, place) for place in places if may_change[place]]
