"""Any fitted model, with the rows under attack, as attacks see it."""

import functools
from dataclasses import replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.utils import get_tags

from fastml._base.estimator import Estimator
from fastml._base.protocols import Differentiable, Linear, Pullback
from fastml._base.sparse import to_dense
from fastml._base.table import Columns
from fastml._base.types import Array, Data, FloatArray, IntArray
from fastml._base.validation import is_frame
from fastml._convert import as_ours
from fastml.evasion._features import FeatureMap, measure_map
from fastml.evasion._options import Options, make_threat
from fastml.evasion._pipeline import Survey, take_apart
from fastml.evasion._rows import Rows, frame_or_array


class ModelView:
    """The user's model and rows, and as much of the model's structure as can be seen.

    Attributes
    ----------
    model
        As the user gave it. Only its ``predict`` decides success.
    rows, threat
        The rows as values, and the valid changes to them.
    predictions
        What the model predicts for the rows as they came.
    last
        The estimator at the end of any pipeline, as ours if it can be converted.
    inner
        ``last`` if the way to it is additive and its structure decides its predictions, and
        otherwise None. Test it against the protocols.
    """

    def __init__(self, model: Any, X: Data, options: Options) -> None:
        if not callable(getattr(model, "predict", None)):
            raise TypeError(
                f"model must have a predict method, and {type(model).__name__} has none. Wrap a "
                "PyTorch module in fastml.evasion.TorchModel."
            )
        X = frame_or_array(X)
        self.model = model
        self.predictions = self.predict_input(X)
        self._steps, last = take_apart(model)
        survey = Survey()
        survey.follow(self._steps, list(range(X.shape[1])))
        self.last = as_ours(last)
        self._table: Columns | None = getattr(self.last, "_columns", None)
        if self._table is not None and not self._table.is_numeric:
            if self._steps:
                survey.additive = False
            else:
                known = enumerate(self._table.categories)
                survey.levels = {at: levels for at, levels in known if len(levels)}
        elif not self._steps and hasattr(last, "n_categories_"):
            survey.levels = dict(enumerate(map(np.arange, last.n_categories_)))
        self.inner = self.last if survey.additive and not _has_own_rule(last) else None
        self.rows = Rows(X, survey.levels, options.one_hot)
        self.threat = threat = make_threat(self.rows, options)
        is_bare = not self._steps and hasattr(last, "__sklearn_tags__")
        if is_bare and get_tags(last).input_tags.positive_only:
            lower = np.maximum(threat.lower, np.minimum(threat.origin, 0))
            self.threat = replace(threat, lower=lower)

    @property
    def is_classifier(self) -> bool:
        """Whether the model is known to be one. A bare ``predict`` is of neither kind."""
        is_tagged = hasattr(self.model, "__sklearn_tags__")
        return is_classifier(self.model) if is_tagged else hasattr(self.model, "classes_")

    @property
    def is_regressor(self) -> bool:
        """Whether the model is known to be one."""
        return hasattr(self.model, "__sklearn_tags__") and is_regressor(self.model)

    @property
    def classes(self) -> Array | None:
        """The label of each score, if the model tells."""
        classes = getattr(self.model, "classes_", None)
        return None if classes is None else np.asarray(classes)

    @functools.cached_property
    def has_gradient(self) -> bool:
        """Whether ``scores`` works."""
        if not isinstance(self.inner, Differentiable):
            return False
        try:
            self.scores(np.zeros(1, np.intp), self.rows.values[:1])
        except ValueError:
            # Some settings, such as a callable kernel, leave a differentiable class without one.
            return False
        return True

    @functools.cached_property
    def linear_scores(self) -> tuple[FloatArray, FloatArray] | None:
        """The weights and offsets of ``inner``, if its scores are linear in its features."""
        inner = self.inner
        if isinstance(inner, Linear):
            return inner._linear_scores()
        if isinstance(inner, Differentiable) and getattr(inner, "kernel", None) == "linear":
            # With more classes, an SVM predicts by votes and not by the largest linear score.
            n_scores = 1 if self.classes is None else len(self.classes)
            if n_scores <= 2:
                zeros = np.zeros((n_scores, self.last.n_features_in_))
                scores, pullback = inner._scores_and_pullback(zeros)
                return pullback(np.eye(n_scores)), scores[0]
        return None

    @functools.cached_property
    def feature_map(self) -> FeatureMap | None:
        """The way from values to the features of ``inner``; None if they are the same."""
        takes_levels = self._table is not None and not self._table.is_numeric
        if not (self._steps or self.rows.groups or (self.rows.n_levels.any() and not takes_levels)):
            return None
        free = np.asarray((self.threat.lower < self.threat.upper).any(axis=0))
        return measure_map(self.rows, free, self.transform)

    def transform(self, X: Data) -> FloatArray:
        """The features of ``inner`` by the user's own steps, for input from ``rows.query``."""
        for step in self._steps:
            X = step.transform(X)
        if is_frame(X):
            return self._table.encode(X) if self._table else _as_numbers(X)
        return np.asarray(to_dense(X), dtype=np.float64).reshape(X.shape[0], -1)

    def features(self, rows: IntArray, values: FloatArray) -> FloatArray:
        """What ``inner`` gets for versions of these rows: flat, with NaN for a gap."""
        if self.feature_map is not None:
            return self.feature_map.apply(rows, values)
        gaps = self.rows.gaps[rows]
        return np.where(gaps, np.nan, values) if gaps.any() else values

    def scores(self, rows: IntArray, values: FloatArray) -> tuple[FloatArray, Pullback]:
        """The scores of ``inner``, and their pullback to the terms (see ``_terms``)."""
        assert self.inner is not None
        features, mapping = self.features(rows, values), self.feature_map
        if not self._steps:
            features = features.reshape(len(values), *self.rows.shape)
        scores, pullback = self.inner._scores_and_pullback(features)

        def to_terms(weights: FloatArray) -> FloatArray:
            gradient = pullback(weights).reshape(len(values), -1)
            return gradient if mapping is None else mapping.pull_back(gradient)

        return scores, to_terms

    def predict(self, rows: IntArray, values: FloatArray) -> Array:
        """What the user's model predicts for valid versions of these rows."""
        return np.asarray(self.model.predict(self.rows.query(rows, values)))

    def predict_input(self, X: Data) -> Array:
        """What the user's model predicts for X, which a step with ``copy=False`` must not alter."""
        spare = nw.from_native(X, eager_only=True).clone().to_native() if is_frame(X) else X.copy()
        return np.asarray(self.model.predict(spare))


def _has_own_rule(estimator: Any) -> bool:
    """Whether a user's subclass of one of ours overrides how it predicts."""
    names = ("predict", "predict_proba", "decision_function")
    return isinstance(estimator, Estimator) and any(
        name in vars(kind)
        for kind in type(estimator).__mro__
        if kind.__module__.partition(".")[0] != "fastml"
        for name in names
    )


def _as_numbers(frame: Data) -> FloatArray:
    """A frame as a model of arrays reads it: a category counts as its number, not as its place."""
    columns = Columns.of(frame)
    features = columns.encode(frame)
    for cells, levels in zip(features.T, columns.categories, strict=True):
        if len(levels):
            known = ~np.isnan(cells)
            cells[known] = levels[cells[known].astype(np.intp)]
    return features
