"""The models that judge a table, and those that judge documents.

Both kinds give out-of-sample predictions for the first ``count`` of some rows, probabilities for
held rows from kept ones, and patterns among the first ``n_suspect`` rows.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fastml._base.types import Array, Data, FloatArray, IntArray
from fastml._threat import Table
from fastml.poisoning._suspects._documents import Documents
from fastml.poisoning._suspects._labels import folds, predict_targets, with_second_opinion
from fastml.poisoning._suspects._patterns import Pattern, PatternFinder
from fastml.poisoning._suspects._rows import Rows

_TREES = 48
_FOLDS = 5
_LEAST_LEVEL_ROWS = 4


def _without_rare_levels(table: Table) -> FloatArray:
    """The cells, with rare levels as missing. A forest would learn names and ids by heart."""
    cells = table.cells.copy()
    for column in np.flatnonzero(table.n_levels):
        _, codes, counts = np.unique(cells[:, column], return_inverse=True, return_counts=True)
        cells[counts[codes] < _LEAST_LEVEL_ROWS, column] = np.nan
    return cells


class TableScan:
    def __init__(self, X: Data, y: Array, rows: Rows) -> None:
        self._table, self._y = Table(X), y
        self.rows = replace(
            rows, cells=_without_rare_levels(self._table), is_category=self._table.n_levels > 0
        )
        self._forest = self.rows.forest(_TREES, min_samples_leaf=2, oob_score=True)

    def predict(self, which: IntArray, count: int) -> FloatArray:
        if self.rows.targets is None:
            return with_second_opinion(self.rows, self.rows.chances(self._forest)[:count])
        return predict_targets(self.rows.take(which), self._y[which])[:count]

    def chances(self, kept: IntArray, held: IntArray) -> FloatArray:
        forest = self.rows.take(kept).forest(_TREES, min_samples_leaf=2)
        return self.rows.chances(forest, self.rows.cells[held])

    def patterns(self, n_suspect: int) -> Iterator[Pattern]:
        return PatternFinder(self.rows, n_suspect, self._table, self._y).find(self._forest)


class DocumentScan:
    def __init__(self, X: Data, y: Array, rows: Rows) -> None:
        self._documents, self._y = Documents(X, rows.codes), y
        self.chances = self._documents.chances
        # Documents with the same prediction count as similar, for the usual size of an error.
        cells: FloatArray = np.zeros(len(y))
        self.rows = rows
        if rows.targets is not None:
            cells = self.predict(np.arange(len(y)), len(y))
        self.rows = replace(rows, cells=cells[:, None], is_category=np.zeros(1, bool))

    def predict(self, which: IntArray, count: int) -> FloatArray:
        classifies = self.rows.targets is None
        predicted = np.zeros((count, self.rows.n_classes) if classifies else count)
        for kept, held in folds(len(which), count, _FOLDS, self.rows.seed):
            split = which[kept], which[held]
            predicted[held] = (
                self.chances(*split) if classifies else self._documents.targets(self._y, *split)
            )
        return predicted

    def patterns(self, n_suspect: int) -> Iterator[Pattern]:
        return self._documents.patterns(self.rows, n_suspect, self._y)
