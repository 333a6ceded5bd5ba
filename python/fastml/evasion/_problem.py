"""What a search is given and what it returns.

A search for the smallest change is a function ``(Problem) -> Found | None``, listed in
``_solve.SEARCHES``. One for the largest shift is ``(ShiftProblem) -> Found | None``, listed in
``_shift.SEARCHES``. It returns None if it does not apply to ``problem.scene.scorer``. Only its
bound is trusted: ``_verdict`` makes its rows valid and asks the user's model.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fastml._base.batches import batches
from fastml._base.targets import check_labels
from fastml._base.types import Array, BoolArray, FloatArray, IntArray
from fastml._threat import Region, ThreatModel
from fastml.evasion._scene import Scene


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

    scene: Scene
    region: Region  # for these rows
    random: np.random.Generator
    max_queries: int  # for each row, by a search that calls the user's model

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def rows(self) -> IntArray:
        """Their places in X, as the scene's methods take them."""
        return self.region.rows

    def take(self, at: IntArray | slice) -> Self:
        """The same for some of these rows."""
        return replace(self, region=self.region.take(at))

    def without_rules(self) -> Self:
        """The same, but for the rules across columns."""
        return replace(self, region=replace(self.region, rules=None))

    def within(self, scene: Scene) -> Self:
        """The same for all rows of a scene that groups the columns otherwise."""
        return replace(self, scene=scene, region=scene.region)

    def chunks(self, cells: int) -> Iterator[Self]:
        """Consecutive parts of about this many cells."""
        return map(self.take, batches(len(self), cells // self.region.origin.shape[1]))


@dataclass(frozen=True, eq=False)
class Problem(Task):
    """Make a classifier predict each row's label if ``targeted``, and otherwise any other."""

    all_labels: Array  # for every row of X
    targeted: bool
    # Rows to borrow from: their values, missing cells, and what the model predicts for them.
    donors: tuple[FloatArray, BoolArray, Array]
    # If given, a search may stop once it knows within which of these a row can be fooled.
    budgets: FloatArray | None = None

    def within(self, scene: Scene) -> Self:
        values, missing, labels = self.donors
        values, _ = scene.table.collapse(self.scene.table.expand(values))
        return replace(self, scene=scene, region=scene.region, donors=(values, missing, labels))

    def settling(self, budgets: FloatArray | None) -> Self:
        """The problem in which only these budgets are of interest."""
        # Rules are met by searching on from the nearest change, which a budget would leave rough.
        return replace(self, budgets=budgets) if self.region.rules is None else self

    @property
    def goal(self) -> IntArray:
        """Each row's label as an index into the model's classes, and so into its scores."""
        assert self.scene.classes is not None
        return np.asarray((self.all_labels[self.rows, None] == self.scene.classes).argmax(axis=1))

    def is_open(self, bound: FloatArray) -> BoolArray:
        """Whether these bounds leave room for a change that is of interest."""
        return np.isfinite(bound) if self.budgets is None else bound <= self.budgets.max()

    def is_met(self, predictions: Array, at: Any = slice(None)) -> BoolArray:
        """Whether these predictions for the rows ``at`` are what the attacker wants."""
        return np.asarray((predictions == self.all_labels[self.rows[at]]) == self.targeted)

    def fools(self, at: IntArray, values: FloatArray) -> BoolArray:
        """Whether these valid versions of the rows ``at`` obey the rules and fool the model."""
        fooled = self.is_met(self.scene.predict(self.rows[at], values), at)
        return fooled if self.region.rules is None else fooled & self.region.take(at).obeys(values)


@dataclass(frozen=True, eq=False)
class ShiftProblem(Task):
    """Make ``sign`` times a regressor's ``output`` as large as the budget ``eps`` allows.

    The shift that ``Found.bound`` limits is ``sign * (new prediction - old prediction)``.
    """

    eps: float
    sign: float
    output: int
    # If not, a search may skip work that mainly tightens its bound.
    wants_proof: bool = True

    def heights(self, at: IntArray, values: FloatArray) -> FloatArray:
        """``sign`` times the prediction for these valid versions of the rows ``at``."""
        outputs = self.scene.predict(self.rows[at], values).reshape(len(at), -1)[:, self.output]
        return np.nan_to_num(self.sign * outputs.astype(np.float64), nan=-np.inf)


def pose(
    scene: Scene, y: Any, target: Any, random: np.random.Generator, max_queries: int
) -> Problem:
    """The problem for all rows: reach ``target``, or else leave ``y``, or else the prediction."""
    if scene.is_regressor:
        raise TypeError(
            f"{type(scene.model).__name__} is a regressor, and this attack changes a class. "
            "Use shift_prediction."
        )
    if scene.predictions.ndim != 1:
        raise ValueError("Attacks need a classifier that predicts one label for each row.")
    n_rows = len(scene.predictions)
    labels = scene.predictions if y is None else _known(scene, check_labels(y, n_rows), "y")
    if target is not None:
        wanted = np.asarray(target)
        if wanted.shape not in ((), (n_rows,)):
            raise ValueError(f"target must be one label, or one for each of the {n_rows} rows.")
        labels = _known(scene, np.broadcast_to(wanted, n_rows), "target")
    donors = scene.table.values, scene.table.missing, scene.predictions
    return Problem(scene, scene.region, random, max_queries, labels, target is not None, donors)


def _known(scene: Scene, labels: Array, argument: str) -> Array:
    if scene.classes is not None:
        classes = scene.classes.tolist()
        if unknown := set(labels.tolist()).difference(classes):
            raise ValueError(
                f"{argument} holds {min(unknown, key=str)!r}, which is not one of the model's "
                f"classes: {classes}."
            )
    return labels


def budget_of(threat: ThreatModel) -> float:
    """The budget, for an attack that needs one."""
    if threat.budget is None:
        raise TypeError("This attack needs a budget. Give eps, or a threat model that has one.")
    return float(threat.budget)
