"""Defences against planted rows that suit any model: dropping suspects, and partitioning."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from fastml._base.protocols import Averaged
from fastml._base.types import Array, Data, FloatArray
from fastml._threat import ModelView, Recipe
from fastml.audit._allowance import Allowance
from fastml.audit._case import Case
from fastml.audit._defences import Defence
from fastml.audit._findings import NotApplicable, Setback
from fastml.audit._rows import Labelled
from fastml.poisoning import PartitionEnsemble, SuspectRows, find_suspect_rows

MIN_SCANNED_ROWS = 100
_MAX_COLUMNS = 1_000
# With 1% of poison, a third of such parts have none, and a third have one row.
_ROWS_PER_PART = 100
_MIN_PARTS = 5
# The vote averages over parts as a forest does over trees, so a part needs few.
_TREES_PER_PART = 10


def narrow_table(allowance: Allowance | Setback) -> Allowance:
    """Rule out rows that cannot be searched column by column."""
    is_table = isinstance(allowance, Allowance) and len(allowance.table.shape) == 1
    if isinstance(allowance, Setback) or not is_table or allowance.table.width > _MAX_COLUMNS:
        raise NotApplicable(f"It needs a table of up to {_MAX_COLUMNS:,} columns.")
    return allowance


def _task(model: Any) -> str:
    return "classification" if is_classifier(model) else "regression"


def scan(model: Any, rows: Labelled, seed: int | None) -> SuspectRows:
    return find_suspect_rows(rows.X, rows.y, task=_task(model), random_state=seed)


@dataclass(frozen=True, eq=False)
class WithoutSuspects(Recipe):
    """Fits the model to the rows that a scan does not flag."""

    def fit(
        self, X: Data, y: Array, *, sample_weight: FloatArray | None = None, **seeding: Any
    ) -> Any:
        rows = Labelled(X, y, sample_weight)
        kept = rows.take(np.flatnonzero(~scan(self.estimator, rows, seeding.get("seed")).flagged))
        return super().fit(kept.X, kept.y, sample_weight=kept.weights, **seeding)


@dataclass(frozen=True, eq=False)
class _Partitioned(Recipe):
    def fit(self, X: Data, y: Array, **options: Any) -> Any:
        try:
            return super().fit(X, y, **options)
        except ValueError as error:
            # Learners and steps have no common error for too few rows.
            raise NotApplicable(
                f"The model cannot be fitted to parts of about {_ROWS_PER_PART} rows."
            ) from error


def row_defences(case: Case, allowance: Allowance | Setback) -> list[Defence]:
    """Partitioning is first, so it wins a tie: it is a model, and it comes with a proof."""
    code = (
        f'found = find_suspect_rows(X_train, y_train, task="{_task(case.model)}")\n'
        "kept = np.flatnonzero(~found.flagged)  # fit your model to these rows alone"
    )
    return [
        Defence(
            "Partitioning",
            functools.partial(_partitioning, case, len(case.sample.y)),
            for_all_rows=functools.partial(_partitioning, case, len(case.train.counted)),
            is_slow=True,
        ),
        Defence(
            "Dropping suspect rows",
            functools.partial(_dropping, case, allowance),
            procedure=code,
            is_slow=True,
        ),
    ]


def _dropping(case: Case, allowance: Allowance | Setback) -> tuple[str, Recipe]:
    narrow_table(allowance)
    if len(case.sample.y) < MIN_SCANNED_ROWS or (case.sample.y == case.sample.y[0]).all():
        raise NotApplicable(f"It needs {MIN_SCANNED_ROWS} training rows, and targets that vary.")
    recipe = WithoutSuspects(case.recipe.estimator, case.recipe.classes)
    return "each fit leaves out what find_suspect_rows flags", recipe


def _partitioning(case: Case, n_rows: int) -> tuple[str, Recipe]:
    """Parts keep their size as the rows grow, and so the poison that each of them gets."""
    if not case.classifies:
        raise NotApplicable("It is a vote, which needs a classifier.")
    if case.uses_weights:
        raise NotApplicable("It takes no sample weights, and the model was fitted with some.")
    if isinstance(case.view.learner, PartitionEnsemble):
        raise NotApplicable("The model is partitioned already.")
    if (n_parts := n_rows // _ROWS_PER_PART) < _MIN_PARTS:
        raise NotApplicable(f"It needs {_MIN_PARTS * _ROWS_PER_PART} training rows.")
    member, trees = case.recipe.estimator, ""
    if isinstance(learner := ModelView(member).learner, Averaged):
        member = case.view.recipe(learner._with_members(_TREES_PER_PART)).estimator
        trees = f", and up to {_TREES_PER_PART} trees in each"
    change = f"PartitionEnsemble with a part for every {_ROWS_PER_PART} rows{trees}"
    return change, _Partitioned(PartitionEnsemble(member, n_partitions=n_parts))
