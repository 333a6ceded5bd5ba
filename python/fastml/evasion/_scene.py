"""A fitted model, the rows under attack and the threat model, as a search sees them."""

import copy
import functools
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.utils import get_tags

from fastml._base.protocols import Differentiable, Linear, Pullback
from fastml._base.sparse import to_dense
from fastml._base.table import Columns
from fastml._base.types import Array, BoolArray, Data, FloatArray, IntArray
from fastml._base.validation import is_frame
from fastml._convert import as_estimator, must_stay_sparse
from fastml._threat import (
    ModelView,
    Region,
    Table,
    ThreatModel,
    column_names,
    column_scales,
    lengths,
    mutable_columns,
    resolve,
    stated_bounds,
    with_stated_groups,
    with_stated_levels,
)
from fastml.evasion._features import FeatureMap, measure_map
from fastml.evasion._guesses import (
    Discount,
    is_convincing,
    merge_costs,
    scale_of_group,
    usable_guesses,
)
from fastml.evasion._torch import TorchModel

# A module whose gradient is zero on this many rows is taken to have none.
_GRADIENT_ROWS = 64


class Scene:
    """The user's model and rows, and as much of the model's structure as can be seen.

    Attributes
    ----------
    model
        As the user gave it. Only its ``predict`` decides success.
    threat
        The threat model as the user stated it.
    table, region
        The rows as values, and the valid changes to them. They may hold guesses, so a bound is
        computed in ``unguessed``.
    predictions
        What the model predicts for the rows as they came.
    predictor
        The estimator at the end of any pipeline, as ours if it can be converted.
    scorer
        ``predictor`` if the way to it is affine and its scores decide the predictions. Test it
        against the protocols. Otherwise it is None, and ``hidden_because`` says why.
    threshold
        Where a calibration or a threshold cuts the scorer's margin, if one does.
    notes
        What the result must say about how it was reached.
    """

    def __init__(self, model: Any, X: Data, threat: ThreatModel) -> None:
        """``model`` may be a view of it, which many scenes can share: it converts the learner."""
        view = model if isinstance(model, ModelView) else None
        model = view.model if view else as_estimator(model)
        if not callable(getattr(model, "predict", None)):
            raise TypeError(
                f"model must have a predict method, and {type(model).__name__} has none. Wrap a "
                "PyTorch module in fastml.evasion.TorchModel."
            )
        self.model, self.threat = model, threat
        self._view = view.fork() if view else ModelView(model, column_names(X))
        if objection := self._view.objection_to(X):
            raise ValueError(objection)
        self.notes: list[str] = []
        self.table = table = Table(X, order=self._view.feature_names)
        self._stays_sparse = must_stay_sparse(self._view.learner, X)
        self.predictions = self.predict_input(table.X)
        self._view.meet(self.as_input(table.X))
        self.predictor, self.has_steps = self._view.predictor, bool(self._view.steps)
        self._columns: Columns | None = getattr(self.predictor, "_columns", None)
        self._takes_levels = self._columns is not None and not self._columns.is_numeric
        self.hidden_because = self._view.opaque or self._objection_to_steps()
        self.scorer = None if self.hidden_because else self.predictor
        self.threshold = self._view.threshold

        is_blank = table.missing
        if known := self._known_levels():
            untold = [*self._view.open_ended, *self._view.unnamed_categories]
            open_ended = set(self._places(untold).values())
            partial = [
                at
                for at, levels in known.items()
                if at in open_ended and not (table.boolean[at] and len(levels) == 2)
            ]
            table = table.with_levels(known, partial=partial)
        self._ungrouped = with_stated_levels(threat, table)
        self._has_new_levels = not np.array_equal(table.n_levels, self._ungrouped.n_levels)
        self._stated = with_stated_groups(threat, self._ungrouped)
        self._guesses = usable_guesses(threat, self._stated)
        self.table = self._stated.grouped(self._guesses)
        self._scale = column_scales(threat, self.table)
        self.region = self._resolve(self.table)
        is_unknown = (self._ungrouped.missing & ~is_blank).any(axis=0)
        if (is_unknown := is_unknown & mutable_columns(threat, self._stated)).any():
            self.note(
                f"Some rows hold a category of {table.label(int(is_unknown.argmax()))} that the "
                "model never saw. Such cells stay as they are, and no bound covers a change to "
                "them. To let them change, list the category in the threat model's levels.",
                warn=False,
            )
        if self.region.rules is not None and (complaint := self.region.rules.complaint()):
            self.note(f"{complaint} Such a row may come back unchanged.", warn=True)
        if self.region.rules is not None and not self.region.rules.are_quick:
            self.note(
                "A rule that is a function is met by changing one column at a time, so attacks may "
                "be missed. Under the same rule as an expression, the search may find more.",
                warn=False,
            )

    def _objection_to_steps(self) -> str | None:
        if self.has_steps and self._takes_levels:
            return "The pipeline's steps pass categories on to the model, which cannot be traced."
        if curved := self._view.curved_steps:
            return f"The pipeline's {type(curved[0]).__name__} is not known to be affine."
        return None

    def _places(self, training_columns: Sequence[int]) -> dict[int, int]:
        """Where those of the model's training columns that X has stand in the table."""
        names, table = self._view.feature_names, self.table
        if names is None or set(names).isdisjoint(table.names):
            return {at: at for at in training_columns if at < table.width}
        held = {name: at for at, name in enumerate(table.names)}
        return {at: held[names[at]] for at in training_columns if names[at] in held}

    def _known_levels(self) -> dict[int, Array]:
        levels, table = self._view.levels, self.table
        known = {place: levels[at] for at, place in self._places(list(levels)).items()}
        # Whole numbers that the model takes as labels are categories, of which X shows some.
        for place in self._places(self._view.unnamed_categories).values():
            if table.is_number[place] and not table.boolean[place]:
                known[place] = np.unique(table.values[:, place]).astype(np.int64)
        return known

    @functools.cached_property
    def _is_read(self) -> BoolArray:
        """The columns that can reach the model."""
        read = self._view.read_columns
        columns = np.arange(self.table.width)
        return columns >= 0 if read is None else np.isin(columns, [*self._places(read).values()])

    def _resolve(self, table: Table) -> Region:
        bounds = None
        if self._guesses:
            low, high = bounds = stated_bounds(self.threat, self._stated)
            dummies = np.concatenate(self._guesses)
            low[dummies], high[dummies] = np.minimum(low[dummies], 0), np.maximum(high[dummies], 1)
        region, scale = resolve(self.threat, table, bounds=bounds), self._scale.copy()
        for group in table.groups if self._guesses else ():
            scale[group[0]] = scale_of_group(table, group, self._scale, region.norm)
        is_bare = not self.has_steps and hasattr(self.predictor, "__sklearn_tags__")
        if is_bare and get_tags(self.predictor).input_tags.positive_only:
            region = replace(region, lower=np.maximum(region.lower, np.minimum(region.origin, 0)))
        is_idle = ~self._is_read
        for group in table.groups:
            is_idle[group] = is_idle[group].all()
        for rule in region.rules.each if region.rules else ():
            is_idle[rule.columns] = False
        # Changing a column that nothing reads could only distract a search.
        return replace(
            region.pinned(region.origin, is_idle) if is_idle.any() else region, scale=scale
        )

    def _with_table(self, table: Table) -> Self:
        scene = copy.copy(self)
        vars(scene).pop("feature_map", None)
        scene.table, scene.region = table, self._resolve(table)
        return scene

    @functools.cached_property
    def unguessed(self) -> Self | None:
        """The scene for bounds, if it is another: no guessed group, and any stated may be empty."""
        table = with_stated_groups(self.threat, self._ungrouped, may_be_empty=True)
        return (
            None if np.array_equal(table.n_levels, self.table.n_levels) else self._with_table(table)
        )

    def relaxations(self) -> Iterator[Self]:
        """Scenes that guess less and less: groups may be empty, then doubtful ones are dropped."""
        convincing = [group for group in self._guesses if is_convincing(self._stated, group)]
        last = self.table
        for groups in (self._guesses, convincing) if self._guesses else ():
            table = self._stated.grouped(groups, [True] * len(groups))
            if not np.array_equal(table.n_levels, last.n_levels):
                yield self._with_table(last := table)

    @functools.cached_property
    def discount(self) -> Discount | None:
        """What a bound from ``unguessed`` must give up to hold with any guess."""
        if self.threat.one_hot is not None:
            return None
        mutable = mutable_columns(self.threat, self._stated) & self._is_read
        return Discount.of(self._stated, replace(self.region, scale=self._scale), mutable)

    def provable_distance(self) -> float:
        """The least cost of changing a category whose levels only X shows; no proof goes beyond."""
        mutable = mutable_columns(self.threat, self.table) & self._is_read
        if not (unknown := self.table.levels_from_rows & mutable).any():
            return np.inf
        self.note(
            f"The model does not tell the categories of {self.table.label(int(unknown.argmax()))}, "
            "and X need not hold them all. So nothing is proven of changes to that column. List "
            "them in the threat model's levels.",
            warn=True,
        )
        return float(1 / self._scale[unknown].max())

    def distance(self, values: FloatArray) -> FloatArray:
        """How far each of all rows has moved, as a result reports it."""
        if not self._guesses:
            return self.region.distance(values)
        cells = self.table.expand(values)
        costs = replace(
            self.region,
            origin=self._stated.values,
            n_levels=self._stated.n_levels,
            scale=self._scale,
        ).costs(cells)
        for group in self._guesses:
            if self.table.boolean[group].all():
                merge_costs(costs, cells, group, 1 / self._scale[group[0]])
        return lengths(costs, self.region.norm)

    def note(self, text: str, *, warn: bool) -> None:
        """Have the result say this, once."""
        if text not in self.notes:
            self.notes.append(text)
            if warn:
                warnings.warn(text, stacklevel=_first_caller_outside())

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

    @property
    def has_gradient(self) -> bool:
        """Whether ``scores`` works."""
        return self.no_gradient_because is None

    @functools.cached_property
    def no_gradient_because(self) -> str | None:
        """Why it does not."""
        if not isinstance(self.scorer, Differentiable):
            return self.hidden_because or f"{type(self.predictor).__name__} has no gradient."
        is_module = isinstance(self.scorer, TorchModel)
        rows = np.arange(min(len(self.table), _GRADIENT_ROWS if is_module else 1))
        try:
            scores, pullback = self.scores(rows, self.table.values[rows])
            weights = np.tile(np.arange(1.0, scores.shape[1] + 1) ** 2, (len(rows), 1))
            if is_module and not np.nan_to_num(pullback(weights)).any():
                return "The module's gradient is zero or undefined at these rows."
        except ValueError as reason:
            # Some settings, such as a callable kernel, leave a differentiable class without one.
            return str(reason)
        return None

    @functools.cached_property
    def linear_scores(self) -> tuple[FloatArray, FloatArray] | None:
        """The weights and offsets of ``scorer``, if its scores are linear in its features."""
        scorer = self.scorer
        if isinstance(scorer, Linear):
            return scorer._linear_scores()
        if isinstance(scorer, Differentiable) and getattr(scorer, "kernel", None) == "linear":
            # With more classes, an SVM predicts by votes and not by the largest linear score.
            n_scores = 1 if self.classes is None else len(self.classes)
            if n_scores <= 2:
                zeros = np.zeros((n_scores, self.predictor.n_features_in_))
                scores, pullback = scorer._scores_and_pullback(zeros)
                return pullback(np.eye(n_scores)), scores[0]
        return None

    @functools.cached_property
    def feature_map(self) -> FeatureMap | None:
        """The way from values to the features of ``scorer``; None if they are the same."""
        is_recoded = self._has_new_levels if self._takes_levels else self.table.n_levels.any()
        if not (self.has_steps or self.table.groups or is_recoded):
            return None
        free = np.asarray((self.region.lower < self.region.upper).any(axis=0))
        return measure_map(self.table, free, self.transform)

    @property
    def unchanged_features(self) -> IntArray:
        """The features that the steps pass on as they got them."""
        return self._view.unchanged_features

    def transform(self, X: Data) -> FloatArray:
        """The features of ``scorer`` by the user's own steps, for input from ``table.query``."""
        X = self._view.transform(X)
        if is_frame(X) or (self._columns is not None and self._columns.takes_arrays):
            return self._columns.encode(X) if self._columns else _as_numbers(X)
        return np.asarray(to_dense(X), dtype=np.float64).reshape(X.shape[0], -1)

    def features(self, rows: IntArray, values: FloatArray) -> FloatArray:
        """What ``scorer`` gets for versions of these rows: flat, with NaN where one is missing."""
        if self.feature_map is not None:
            return self.feature_map.apply(rows, values)
        missing = self.table.missing[rows]
        return np.where(missing, np.nan, values) if missing.any() else values

    def thresholded(self, scores: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Two scores of which the larger wins, and the matrix that takes the scorer's to them."""
        assert self.threshold is not None
        if np.isinf(value := self.threshold.value):
            return np.zeros_like(scores) - [0, np.sign(value)], np.zeros((2, 2))
        margins = self.threshold.sign * (scores[:, 1] - scores[:, 0]) - value
        mixing = self.threshold.sign * np.array([[0.0, 0.0], [-1.0, 1.0]])
        return np.column_stack([np.zeros(len(scores)), margins]), mixing

    def scores(self, rows: IntArray, values: FloatArray) -> tuple[FloatArray, Pullback]:
        """Scores that are largest at the prediction, and their pullback to the terms."""
        assert self.scorer is not None
        features, mapping, mixing = self.features(rows, values), self.feature_map, None
        if not self.has_steps:
            features = features.reshape(len(values), *self.table.shape)
        scores, pullback = self.scorer._scores_and_pullback(features)
        if self.threshold is not None:
            scores, mixing = self.thresholded(scores)

        def to_terms(weights: FloatArray) -> FloatArray:
            gradient = pullback(weights if mixing is None else weights @ mixing)
            gradient = gradient.reshape(len(values), -1)
            return gradient if mapping is None else mapping.pull_back(gradient)

        return scores, to_terms

    def predict(self, rows: IntArray, values: FloatArray) -> Array:
        """What the user's model predicts for valid versions of these rows."""
        return self._answers(self.as_input(self.table.query(rows, values)))

    def as_input(self, X: Data) -> Data:
        """The table's rows, sparse again if the user's were and the model tells the two apart."""
        is_dense = self._stays_sparse and isinstance(X, np.ndarray)
        return self.table.in_given_form(X) if is_dense else X

    def learner_input(self) -> Data:
        """The rows as the learner gets them."""
        return self._view.transform(
            self.as_input(self.table.query(np.arange(len(self.table)), self.table.values))
        )

    def predict_input(self, X: Data) -> Array:
        """What the user's model predicts for X, which a step with ``copy=False`` must not alter."""
        if is_frame(X):
            X = nw.from_native(self.table.align(X, "X"), eager_only=True).clone().to_native()
        return self._answers(X if is_frame(X) else self.as_input(X.copy()))

    def _answers(self, X: Data) -> Array:
        answers = np.asarray(self.model.predict(X))
        # CatBoost gives its labels as a column if there are more than two classes.
        return answers[:, 0] if answers.shape[1:] == (1,) and self.is_classifier else answers


def _first_caller_outside() -> int:
    """The ``stacklevel`` at which a warning points to the user's own line."""
    package, frame, level = os.path.dirname(os.path.dirname(__file__)), sys._getframe(1), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    return level


def _as_numbers(frame: Data) -> FloatArray:
    """A frame as a model of arrays reads it: a category counts as its number, not as its place."""
    columns = Columns.of(frame)
    features = columns.encode(frame)
    for cells, levels in zip(features.T, columns.categories, strict=True):
        if len(levels):
            known = ~np.isnan(cells)
            cells[known] = levels[cells[known].astype(np.intp)]
    return features
