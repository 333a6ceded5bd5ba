"""What fitted transformers do to the user's columns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn import decomposition, preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as TheirDiscriminant
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer
from sklearn.feature_selection import SelectorMixin
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion
from sklearn.utils import _safe_indexing

from fastml._base import cells
from fastml._base.types import Array, BoolArray
from fastml._threat._layers import Layer, inside, is_sampler, layer_of
from fastml.decomposition import PCA
from fastml.discriminant_analysis import LinearDiscriminantAnalysis

_SCALERS = (
    preprocessing.StandardScaler,
    preprocessing.MinMaxScaler,
    preprocessing.MaxAbsScaler,
    preprocessing.RobustScaler,
)
_AFFINE = (
    *_SCALERS,
    decomposition.PCA,
    decomposition.IncrementalPCA,
    decomposition.TruncatedSVD,
    TheirDiscriminant,
    LinearDiscriminantAnalysis,
    PCA,
)
_ENCODERS = (preprocessing.OneHotEncoder, preprocessing.OrdinalEncoder, preprocessing.TargetEncoder)
# What SimpleImputer writes for missing text. A fill_value of the user's may be a real category too.
_PLACEHOLDER = "missing_value"


def is_skipped(step: Any) -> bool:
    """Whether a step leaves the rows of a prediction as they are."""
    is_function = type(step) is preprocessing.FunctionTransformer
    is_identity = step is None or isinstance(step, str) or (is_function and step.func is None)
    return is_identity or is_sampler(step)


def only_recodes(step: Any) -> bool:
    """Whether a fitted step learns only each column's categories, scale or usual value."""
    if layer_of(step) is Layer.PIPELINE:
        return all(only_recodes(part) for _, part in step.steps)
    if type(step) is ColumnTransformer:
        return all(only_recodes(part) or not np.size(read) for _, part, read in step.transformers_)
    if type(step) in (preprocessing.OneHotEncoder, preprocessing.OrdinalEncoder):
        return step.min_frequency is None and step.max_categories is None
    return type(step) in (*_SCALERS, SimpleImputer) or (is_skipped(step) and not is_sampler(step))


@dataclass
class Survey:
    """Follows the user's columns through some steps.

    The steps are affine if their output is a sum of one term per column: a multiple of a number,
    or any function of a category. That is decided by their classes, since a test on some rows
    would be a guess.
    """

    curved: list[Any] = field(default_factory=list)
    vectorisers: list[tuple[int | None, Any]] = field(default_factory=list)
    # What each column's blanks were in training, where a step tells None, NaN and "" apart.
    blanks: dict[int, list[Any]] = field(default_factory=dict)
    # For each column, the categories of each of its encoders, and whether that refuses others.
    _encodings: dict[int, list[tuple[Array, bool]]] = field(default_factory=dict)
    _read_as_numbers: set[int] = field(default_factory=set)

    @property
    def levels(self) -> dict[int, Array]:
        """For each encoded column, the categories that some encoder knows and none refuses."""
        found = {}
        for column, encodings in self._encodings.items():
            levels = encodings[0][0]
            for others, _ in encodings[1:]:
                if not (is_known := _is_among(others, levels)).all():
                    levels = np.concatenate([levels, others[~is_known]])
            for accepted in (others for others, is_strict in encodings if is_strict):
                levels = levels[_is_among(levels, accepted)]
            if len(levels):
                found[column] = levels
        return found

    @property
    def open_ended(self) -> list[int]:
        """The encoded columns that also count as numbers, and may hold any."""
        return [
            column
            for column, encodings in self._encodings.items()
            if column in self._read_as_numbers and not any(strict for _, strict in encodings)
        ]

    def follow(self, steps: Sequence[Any], columns: list[int] | None) -> list[int] | None:
        """Pass the steps. ``columns`` says which of the user's they get, or None if others."""
        for step in steps:
            columns = self._visit(step, columns)
        return columns

    def _visit(self, step: Any, columns: list[int] | None) -> list[int] | None:
        kind, layer = type(step), layer_of(step)
        if layer in (Layer.FROZEN, Layer.SEARCH):
            return self._visit(inside(step, layer), columns)
        if is_skipped(step):
            return None if isinstance(step, str) and step == "drop" else columns
        if layer is Layer.PIPELINE:
            return self.follow([part for _, part in step.steps], columns)
        if kind is SimpleImputer and str(step.missing_values) in ("None", ""):
            for column in columns or ():
                self.blanks.setdefault(column, [step.missing_values])
        if kind is SimpleImputer and cells.is_missing(step.missing_values):
            keeps_columns = len(step.get_feature_names_out()) == step.n_features_in_
            if keeps_columns and not step.add_indicator:
                return columns
            self._read_as_numbers.update(columns or ())
        elif kind is ColumnTransformer:
            for _, part, selection in step.transformers_:
                if places := _places(step, selection):
                    passed = self._visit(part, columns and [columns[place] for place in places])
                    self._read_as_numbers.update(passed or ())
        elif kind is FeatureUnion:
            for _, part in step.transformer_list:
                self._read_as_numbers.update(self._visit(part, columns) or ())
        elif kind in _ENCODERS and columns:
            is_strict = getattr(step, "handle_unknown", None) == "error"
            for column, levels in zip(columns, step.categories_, strict=True):
                real = [
                    not cells.is_missing(level) and str(level) != _PLACEHOLDER for level in levels
                ]
                self._encodings.setdefault(column, []).append((levels[real], is_strict))
                self.blanks.setdefault(column, list(filter(cells.is_missing, levels)))
        elif isinstance(step, CountVectorizer | HashingVectorizer):
            self.vectorisers.append((columns[0] if columns else None, step))
            self.curved.append(step)
        elif getattr(step, "clip", False) or not (kind in _AFFINE or _selects_columns(step)):
            self.curved.append(step)
        else:
            self._read_as_numbers.update(columns or ())
        return None


def columns_read_by(step: Any) -> list[int] | None:
    """The positions that a fitted ``ColumnTransformer`` keeps; None for any other step."""
    layer = layer_of(step)
    if layer is Layer.FROZEN:
        return columns_read_by(inside(step, layer))
    if layer is Layer.PIPELINE:
        return columns_read_by(step.steps[0][1])
    if type(step) is not ColumnTransformer:
        return None
    kept = [selection for _, part, selection in step.transformers_ if part != "drop"]
    return sorted({int(place) for selection in kept for place in _places(step, selection)})


def passed_on_by(step: Any) -> list[int]:
    """The outputs of a fitted ``ColumnTransformer`` that are its inputs; none for other steps."""
    if type(step) is not ColumnTransformer or step.transformer_weights:
        return []
    kept = [step.output_indices_[name] for name, part, _ in step.transformers_ if is_skipped(part)]
    return [at for outputs in kept for at in range(outputs.start, outputs.stop)]


def _selects_columns(step: Any) -> bool:
    """Whether a step is a selector whose ``transform`` no user has replaced."""
    owner = next((kind for kind in type(step).__mro__ if "transform" in vars(kind)), object)
    is_known = owner.__module__.startswith(("sklearn.", "fastml."))
    return isinstance(step, SelectorMixin) and is_known


def _is_among(levels: Array, others: Array) -> BoolArray:
    known = set(others.tolist())
    return np.array([level in known for level in levels.tolist()], dtype=bool)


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
