"""A table that is coded once for many refits of a forest.

An encoder takes as long as a small forest, and learns next to nothing from the rows: a refit of it
differs only by rare categories. A scaler changes no split. So refits can keep the model's own.
"""

import math
import threading
from dataclasses import dataclass
from typing import Any, Self

import scipy.sparse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from fastml._base.protocols import Averaged
from fastml._base.types import Array, Data
from fastml._threat import ModelView, Recipe

# With fewer rows, exact refits are quick enough.
MIN_ROWS_FOR_SHORTCUTS = 5_000
KEPT_STEPS = "Refits kept the model's fitted encoders, scalers and imputers."
# Trees read dense rows faster.
_DENSE_CELLS = 10_000_000
# scikit-learn's steps swap the filters of warnings, which threads share.
_ONE_AT_A_TIME = threading.Lock()


class Coder:
    """A fitted model's steps. ``known`` are rows that will be asked for again and again."""

    def __init__(self, view: ModelView, known: Data = None) -> None:
        self._steps, self._known = view.steps, known
        self._known_coded = None if known is None else self._coded(known)

    @classmethod
    def of(cls, view: ModelView, n_rows: int, known: Data = None) -> Self | None:
        """None unless refits on this many rows can keep the steps, and gain by it."""
        gains = n_rows >= MIN_ROWS_FOR_SHORTCUTS and isinstance(view.learner, Averaged)
        return cls(view, known) if gains and view.steps and view.only_recodes else None

    def __call__(self, X: Data) -> Data:
        return self._known_coded if X is self._known else self._coded(X)

    def _coded(self, X: Data) -> Data:
        with _ONE_AT_A_TIME:
            for step in self._steps:
                X = step.transform(X)
        return X.toarray() if scipy.sparse.issparse(X) and math.prod(X.shape) <= _DENSE_CELLS else X


@dataclass(frozen=True, eq=False)
class CodedRecipe(Recipe):
    """Fits a model without steps to what ``coder`` gives, if there is one."""

    coder: Coder | None = None

    def fit(self, X: Data, y: Array, **options: Any) -> Any:
        if self.coder is None:
            return super().fit(X, y, **options)
        model = super().fit(self.coder(X), y, **options)
        return make_pipeline(FunctionTransformer(self.coder), model)
