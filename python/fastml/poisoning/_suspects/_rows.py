"""The rows under suspicion as numbers, and forests that predict them out of sample."""

import functools
import warnings
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fastml._base.types import BoolArray, FloatArray, IntArray
from fastml.ensemble import RandomForestClassifier, RandomForestRegressor

# A regression's targets are cut into this many classes, for what needs classes.
_TARGET_RANGES = 6
# A few dozen trees cannot tell smaller probabilities apart.
FLOOR = 0.02


@dataclass(frozen=True, eq=False)
class Rows:
    """Cells (see ``Table``), with a class for each row and, in a regression, a target."""

    cells: FloatArray
    is_category: BoolArray
    codes: IntArray
    n_classes: int
    targets: FloatArray | None
    seed: int

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def priors(self) -> FloatArray:
        """Each class's share of the rows."""
        return np.bincount(self.codes, minlength=self.n_classes) / len(self)

    @functools.cached_property
    def columns(self) -> FloatArray:
        """The cells, of shape (columns, rows)."""
        return np.ascontiguousarray(self.cells.T)

    @functools.cached_property
    def ranks(self) -> tuple[IntArray, IntArray]:
        """For each cell, how many of its column are less, and no greater. Missing ones are last."""
        below, up_to = np.empty((2, *self.cells.shape), np.int32)
        for at, cells in enumerate(self.columns):
            _, codes, counts = np.unique(cells, return_inverse=True, return_counts=True)
            ends = counts.cumsum()
            below[:, at], up_to[:, at] = (ends - counts)[codes], ends[codes]
        return below, up_to

    @functools.cached_property
    def is_ordered(self) -> BoolArray:
        """Which columns are numbers with over two values."""
        below, up_to = self.ranks
        return np.asarray(~self.is_category & ((below > 0) & (up_to < len(self))).any(axis=0))

    def take(self, rows: IntArray) -> Self:
        targets = None if self.targets is None else self.targets[rows]
        return replace(self, cells=self.cells[rows], codes=self.codes[rows], targets=targets)

    def select(self, columns: IntArray) -> Self:
        return replace(self, cells=self.cells[:, columns], is_category=self.is_category[columns])

    def options(self) -> dict[str, Any]:
        """What every model of these rows is told."""
        categories = self.is_category if self.is_category.any() else None
        return {"categorical_features": categories, "random_state": self.seed}

    def forest(self, n_trees: int, kind: Any = RandomForestClassifier, **options: Any) -> Any:
        """A forest of the classes."""
        forest = kind(n_trees, **self.options(), **options)
        return _fit(forest, self.cells, self.codes)

    def regression_out_of_bag(
        self, targets: FloatArray, n_trees: int, **options: Any
    ) -> FloatArray:
        """Each row's prediction by the trees that did not see it."""
        forest = RandomForestRegressor(n_trees, oob_score=True, **self.options(), **options)
        return np.asarray(_fit(forest, self.cells, targets).oob_prediction_)

    def chances(self, model: Any, cells: FloatArray | None = None) -> FloatArray:
        """A model's probabilities for all classes; without cells, a forest's out-of-bag ones."""
        known = model.oob_decision_function_ if cells is None else model.predict_proba(cells)
        chances = np.zeros((len(known), self.n_classes))
        chances[:, model.classes_] = known
        return np.where(chances.sum(axis=1, keepdims=True) > 0, chances, self.priors)


def _fit(forest: Any, cells: FloatArray, y: Any) -> Any:
    with warnings.catch_warnings():
        # A row that every tree saw gets the classes' shares.
        warnings.filterwarnings("ignore", "Some inputs do not have OOB")
        return forest.fit(cells, y)


def target_ranges(targets: FloatArray) -> IntArray:
    """Classes of about equal size, which never split equal targets."""
    edges = np.quantile(targets, np.arange(1, _TARGET_RANGES) / _TARGET_RANGES)
    ranks = edges.searchsorted(targets) + edges.searchsorted(targets, "right")
    return np.unique(ranks, return_inverse=True)[1]
