"""What stands between the user's columns and the estimator that predicts."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn import decomposition, preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as TheirDiscriminant
from sklearn.feature_selection import SelectorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import _safe_indexing

from fastml._base.types import Array
from fastml.decomposition import PCA
from fastml.discriminant_analysis import LinearDiscriminantAnalysis
from fastml.evasion._training import AdversarialTraining

_AFFINE = (
    preprocessing.StandardScaler,
    preprocessing.MinMaxScaler,
    preprocessing.MaxAbsScaler,
    preprocessing.RobustScaler,
    decomposition.PCA,
    decomposition.IncrementalPCA,
    decomposition.TruncatedSVD,
    TheirDiscriminant,
    LinearDiscriminantAnalysis,
    PCA,
)
_ENCODERS = (preprocessing.OneHotEncoder, preprocessing.OrdinalEncoder, preprocessing.TargetEncoder)
# Wrappers that predict exactly as the estimator in this attribute does.
_WRAPPED_IN = {
    GridSearchCV: "best_estimator_",
    RandomizedSearchCV: "best_estimator_",
    FrozenEstimator: "estimator",
    AdversarialTraining: "estimator_",
}


def take_apart(model: Any) -> tuple[list[Any], Any]:
    """The transformers that a fitted model applies, in order, and its last estimator."""
    steps: list[Any] = []
    while True:
        if type(model) is Pipeline:
            *first, model = (step for _, step in model.steps)
            steps += [step for step in first if not _passes(step)]
        elif type(model) in _WRAPPED_IN:
            model = getattr(model, _WRAPPED_IN[type(model)])
        else:
            return steps, model


def _passes(step: Any) -> bool:
    is_function = type(step) is preprocessing.FunctionTransformer
    return step is None or isinstance(step, str) or (is_function and step.func is None)


@dataclass
class Survey:
    """What some fitted transformers do to the user's columns.

    They are ``additive`` if their output is a sum of one term per column: a multiple of a number,
    or any function of a category.
    """

    additive: bool = True
    levels: dict[int, Array] = field(default_factory=dict)
    _fillers: list[Any] = field(default_factory=list)

    def follow(self, steps: Sequence[Any], columns: list[int] | None) -> list[int] | None:
        """Pass the steps. ``columns`` says which of the user's they get, or None if others."""
        for step in steps:
            columns = self._visit(step, columns)
        return columns

    def _visit(self, step: Any, columns: list[int] | None) -> list[int] | None:
        kind = type(step)
        if _passes(step):
            return columns
        if kind is Pipeline:
            return self.follow([part for _, part in step.steps], columns)
        if kind is SimpleImputer and _is_gap(step.missing_values):
            if step.strategy == "constant":
                self._fillers += list(step.statistics_[:1])
            keeps_columns = len(step.get_feature_names_out()) == step.n_features_in_
            return columns if keeps_columns and not step.add_indicator else None
        if kind is ColumnTransformer:
            for _, part, selection in step.transformers_:
                if places := _places(step, selection):
                    self._visit(part, columns and [columns[place] for place in places])
        elif kind is FeatureUnion:
            for _, part in step.transformer_list:
                self._visit(part, columns)
        elif kind in _ENCODERS and columns:
            for column, levels in zip(columns, step.categories_, strict=True):
                real = [not _is_gap(level) and level not in self._fillers for level in levels]
                if any(real):
                    self.levels[column] = levels[real]
        elif not (kind in _AFFINE or isinstance(step, SelectorMixin)) or getattr(
            step, "clip", False
        ):
            self.additive = False
        return None


def _is_gap(value: Any) -> bool:
    # pandas' NA is neither equal nor unequal to itself.
    return value is None or str(value == value) != "True"


def _places(step: Any, selection: Any) -> list[int]:
    """The positions of the columns that a ``ColumnTransformer`` gives to one of its parts."""
    names = list(getattr(step, "feature_names_in_", ()))
    if isinstance(selection, slice):
        start, stop = selection.start, selection.stop
        start = names.index(start) if isinstance(start, str) else start
        stop = names.index(stop) + 1 if isinstance(stop, str) else stop
        return list(range(step.n_features_in_))[start : stop : selection.step]
    keys = np.atleast_1d(selection).tolist()
    if all(isinstance(key, str) for key in keys):
        return [names.index(key) for key in keys]
    return list(_safe_indexing(np.arange(step.n_features_in_), keys))
