"""Defences against planted rows that suit any model: dropping suspects, and partitioning."""

import functools
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.exceptions import FitFailedWarning

from fastml._base.types import Array, Data, FloatArray, IntArray
from fastml._threat import ModelView, Recipe
from fastml.audit._allowance import Allowance
from fastml.audit._case import Case
from fastml.audit._coding import CodedRecipe, Coder
from fastml.audit._defences import Defence
from fastml.audit._findings import NotApplicable, Setback
from fastml.audit._rows import Labelled
from fastml.audit._score import Score
from fastml.poisoning import PartitionEnsemble, SuspectRows, find_suspect_rows, holds_documents

_MIN_SCANNED_ROWS = 100
_MAX_COLUMNS = 1_000
# The scan holds its rows dense, so of a wider table it takes fewer.
_NARROW = 100
# With 1% of poison, a third of such parts have none, and a third have one row.
_ROWS_PER_PART = 100
_MIN_PARTS, _FEW_PARTS = 5, 15
# The vote averages over parts as a forest does over trees, so a part needs few.
_TREES_PER_PART = 10


def table_unless_documents(case: Case, allowance: Allowance | Setback) -> Allowance | None:
    """Rule out rows that can be searched neither word by word nor column by column."""
    if holds_documents(case.sample.X) and isinstance(case.sample.X[0], str):
        return None
    is_table = isinstance(allowance, Allowance) and len(allowance.table.shape) == 1
    if isinstance(allowance, Setback) or not is_table or allowance.table.width > _MAX_COLUMNS:
        raise NotApplicable(f"It needs documents, or a table of up to {_MAX_COLUMNS:,} columns.")
    return allowance


def _task(model: Any) -> str:
    return "classification" if is_classifier(model) else "regression"


def scan(model: Any, rows: Labelled, seed: int | None) -> SuspectRows:
    return find_suspect_rows(rows.X, rows.y, task=_task(model), random_state=seed)


def scan_of_training_rows(
    case: Case, allowance: Allowance | Setback
) -> tuple[IntArray, SuspectRows]:
    """The positions of as many rows as the effort allows, and their scan."""
    if case.scanned is None:
        cells = table_unless_documents(case, allowance)
        width = max(cells.table.width if cells else 0, _NARROW)
        places = case.choose(case.train.counted, case.effort.shadow_rows * _NARROW // width)
        _require_enough(rows := case.train.take(places))
        case.scanned = places, scan(case.model, rows, case.seed)
    return case.scanned


def _require_enough(rows: Labelled) -> None:
    if len(rows.y) < _MIN_SCANNED_ROWS or (rows.y == rows.y[0]).all():
        raise NotApplicable(f"It needs {_MIN_SCANNED_ROWS} training rows, and targets that vary.")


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
class _Partitioned(CodedRecipe):
    def fit(self, X: Data, y: Array, **options: Any) -> Any:
        try:
            with warnings.catch_warnings():
                # What a few such parts cost shows in the score.
                warnings.simplefilter("ignore", FitFailedWarning)
                return super().fit(X, y, **options)
        except ValueError as error:
            # Learners and steps have no common error for too few rows.
            raise NotApplicable(
                f"The model cannot be fitted to parts of about {_ROWS_PER_PART} rows."
            ) from error


def row_defences(case: Case, allowance: Allowance | Setback) -> list[Defence]:
    """Partitioning is first, so it wins a tie: it is a model, and it comes with a proof."""
    # With the audit's seed, the code repeats the scan whose cost was measured.
    options = f'task="{_task(case.model)}", random_state={case.seed}'
    code = (
        "import numpy as np\n"
        "from fastml.poisoning import find_suspect_rows\n"
        f"found = find_suspect_rows(X_train, y_train, {options})\n"
        "kept = np.flatnonzero(~found.flagged)  # fit your model to these rows alone"
    )
    has_many_parts = len(case.sample.y) >= 3 * _FEW_PARTS * _ROWS_PER_PART
    return [
        Defence(
            "Partitioning",
            lambda: _partitioning(case, len(case.sample.y), case.coder),
            for_all_rows=lambda: _partitioning(case, len(case.train.counted), None),
            is_slow=True,
            foretaste=(lambda: _with_few_parts(case)) if has_many_parts else None,
        ),
        Defence(
            "Dropping suspect rows",
            functools.partial(_dropping, case, allowance),
            full_score=functools.partial(_without_suspects, case, allowance),
            procedure=code,
            is_slow=True,
        ),
    ]


def _dropping(case: Case, allowance: Allowance | Setback) -> tuple[str, Recipe]:
    table_unless_documents(case, allowance)
    _require_enough(case.sample)
    recipe = WithoutSuspects(case.recipe.estimator, case.recipe.classes)
    return "each fit leaves out what find_suspect_rows flags", recipe


def _without_suspects(case: Case, allowance: Allowance | Setback) -> Score | None:
    places, found = scan_of_training_rows(case, allowance)
    if len(places) < len(case.train.counted):
        return None
    if not found.flagged.any():
        return case.scoring.own
    return case.refit(case.recipe, case.train.take(places[~found.flagged])).score


def _with_few_parts(case: Case) -> Score:
    """What so small a part cannot learn, more of them cannot either."""
    n_rows = _FEW_PARTS * _ROWS_PER_PART
    rows = case.sample.take(case.choose(case.sample.counted, n_rows))
    return case.refit(_partitioning(case, n_rows, case.coder)[1], rows).score


def _partitioning(case: Case, n_rows: int, coder: Coder | None) -> tuple[str, Recipe]:
    """Parts keep their size as the rows grow, and so the poison that each of them gets."""
    if not case.classifies:
        raise NotApplicable("It is a vote, which needs a classifier.")
    if case.uses_weights:
        raise NotApplicable("It takes no sample weights, and the model was fitted with some.")
    if isinstance(case.view.learner, PartitionEnsemble):
        raise NotApplicable("The model is partitioned already.")
    if (n_parts := n_rows // _ROWS_PER_PART) < _MIN_PARTS:
        raise NotApplicable(f"It needs {_MIN_PARTS * _ROWS_PER_PART} training rows.")
    small = case.view.with_fewer_trees(_TREES_PER_PART)
    member = (small or case.recipe).estimator
    member = ModelView(member).without_steps() if coder else member
    change = f"PartitionEnsemble with a part for every {_ROWS_PER_PART} rows"
    change += f", and {_TREES_PER_PART} trees in each" if small else ""
    return change, _Partitioned(PartitionEnsemble(member, n_partitions=n_parts), coder=coder)
