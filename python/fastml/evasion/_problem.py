"""What a search is given and what it returns.

A search for the smallest change is a function ``(Problem) -> Found | None``, listed in
``_minimal.SEARCHES``. One for the largest shift is ``(ShiftProblem) -> Found | None``, listed in
``_shift.SEARCHES``. It returns None if it does not apply to ``problem.view.inner``. Nothing that it
returns is trusted but the bound: ``_verdict`` makes the rows valid and asks the user's model.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fastml._base.batches import batches
from fastml._base.targets import check_labels
from fastml._base.types import Array, BoolArray, FloatArray, IntArray
from fastml.evasion._threat import Threat
from fastml.evasion._view import ModelView


@dataclass(frozen=True, eq=False)
class Found:
    """A search's best values for each row; the origin where it found nothing.

    ``bound`` is proven, for valid rows: no distance below it fools the model (infinite if none
    does), or no shift exceeds it.
    """

    values: FloatArray
    bound: FloatArray | None = None


@dataclass(frozen=True, eq=False)
class Task:
    """Some of the rows under attack."""

    view: ModelView
    rows: IntArray  # their places in X, as the view's methods take them
    threat: Threat  # for these rows
    random: np.random.Generator
    max_queries: int  # for each row, by a search that calls the user's model

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, at: IntArray | slice) -> Self:
        """The same for some of these rows."""
        return replace(self, rows=self.rows[at], threat=self.threat.take(at))

    def chunks(self, cells: int) -> Iterator[Self]:
        """Consecutive parts of about this many cells."""
        return map(self.take, batches(len(self), cells // self.threat.origin.shape[1]))


@dataclass(frozen=True, eq=False)
class Problem(Task):
    """Make a classifier predict each row's label if ``targeted``, and otherwise any other."""

    all_labels: Array  # for every row of X
    targeted: bool
    # The values and gaps of rows to borrow from, and what the model predicts for them.
    donors: tuple[FloatArray, BoolArray, Array]

    @property
    def goal(self) -> IntArray:
        """Each row's label as an index into the model's classes, and so into its scores."""
        assert self.view.classes is not None
        return np.asarray((self.all_labels[self.rows, None] == self.view.classes).argmax(axis=1))

    def is_met(self, predictions: Array, at: Any = slice(None)) -> BoolArray:
        """Whether these predictions for the rows ``at`` are what the attacker wants."""
        return np.asarray((predictions == self.all_labels[self.rows[at]]) == self.targeted)

    def fools(self, at: IntArray, values: FloatArray) -> BoolArray:
        """Whether these valid versions of the rows ``at`` fool the user's model."""
        return self.is_met(self.view.predict(self.rows[at], values), at)


@dataclass(frozen=True, eq=False)
class ShiftProblem(Task):
    """Make ``sign`` times a regressor's ``output`` as large as the budget ``eps`` allows.

    The shift that ``Found.bound`` limits is ``sign * (new prediction - old prediction)``.
    """

    eps: float
    sign: float
    output: int


def pose(
    view: ModelView, y: Any, target: Any, random: np.random.Generator, max_queries: int
) -> Problem:
    """The problem for all rows: reach ``target``, or else leave ``y``, or else the prediction."""
    if view.is_regressor:
        raise TypeError(
            f"{type(view.model).__name__} is a regressor, and this attack changes a class. "
            "Use shift_prediction."
        )
    if view.predictions.ndim != 1:
        raise ValueError("Attacks need a classifier that predicts one label for each row.")
    n_rows = len(view.predictions)
    labels = view.predictions if y is None else _known(view, check_labels(y, n_rows), "y")
    if target is not None:
        wanted = np.asarray(target)
        if wanted.shape not in ((), (n_rows,)):
            raise ValueError(f"target must be one label, or one for each of the {n_rows} rows.")
        labels = _known(view, np.broadcast_to(wanted, n_rows), "target")
    donors = view.rows.values, view.rows.gaps, view.predictions
    rows = np.arange(n_rows)
    return Problem(view, rows, view.threat, random, max_queries, labels, target is not None, donors)


def _known(view: ModelView, labels: Array, argument: str) -> Array:
    if view.classes is not None:
        classes = view.classes.tolist()
        if unknown := set(labels.tolist()).difference(classes):
            raise ValueError(
                f"{argument} holds {min(unknown, key=str)!r}, which is not one of the model's "
                f"classes: {classes}."
            )
    return labels
