"""What is inside a user's model, and how to fit all of it again."""

import copy
import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Self

import numpy as np

from fastml._base.estimator import Estimator
from fastml._base.protocols import Averaged
from fastml._base.types import Array, Data, IntArray
from fastml._base.validation import is_frame
from fastml._convert import ImportedBooster, as_ours, label_columns, library_of, names_in_training
from fastml._threat._layers import ANSWERS, Layer, calibrated_members, peel, replace_learner
from fastml._threat._recipe import Recipe, has_sampler, unfitted
from fastml._threat._rows import take_rows
from fastml._threat._steps import Survey, columns_read_by, is_skipped, only_recodes, passed_on_by
from fastml._threat._threshold import NoThreshold, Threshold, find_threshold


class ModelView:
    """A model seen through its pipelines, searches, and frozen, calibrated or thresholded layers.

    ``steps``, ``learner`` and ``recipe`` work on an unfitted model too.

    Attributes
    ----------
    model
        As the user gave it.
    steps
        The transformers that a prediction passes, in order.
    learner
        The final estimator. If a calibration averages several, the first.
    has_sampler
        Whether a step resamples the training rows.
    """

    def __init__(self, model: Any, given_names: Sequence[Hashable] = ()) -> None:
        self.model, self._given_names = model, given_names
        *self._layers, (self.learner, _) = peel(model)
        pipelines = [part for part, layer in self._layers if layer is Layer.PIPELINE]
        self.steps = [s for part in pipelines for _, s in part.steps[:-1] if not is_skipped(s)]
        self.has_sampler = any(map(has_sampler, pipelines))

    @property
    def layers(self) -> list[Any]:
        """What stands around the learner, from the outside in."""
        return [part for part, _ in self._layers]

    @functools.cached_property
    def predictor(self) -> Any:
        """What computes the learner's scores, as ours if it can be converted."""
        predictor = self.learner
        while hasattr(predictor, "_predictor") and not _has_own_answers(predictor):
            predictor = predictor._predictor()
        return as_ours(predictor)

    @property
    def feature_names(self) -> list[str] | None:
        """The names of the training columns, if they had any, spelt as in ``given_names``."""
        first = [*self.steps, self.learner][0]
        names = getattr(first, "feature_names_in_", None)
        if library_of(first) is None and not isinstance(first, ImportedBooster):
            return None if names is None else list(names)
        return names_in_training(first, self._given_names)

    def fork(self) -> Self:
        """A view that can ``meet`` other rows, without a second conversion of the learner."""
        view = copy.copy(self)
        view.predictor = self.predictor
        return view

    def meet(self, X: Data) -> None:
        """Let another library's booster read its categories as these training columns hold them."""
        if isinstance(self.predictor, ImportedBooster):
            rows = self.transform(take_rows(X, np.arange(1))) if self.steps else X
            self.predictor = self.predictor._for_rows(rows, after_steps=bool(self.steps))

    @property
    def is_affine(self) -> bool:
        """Whether the steps give a sum of multiples of numbers and functions of categories."""
        return not self.curved_steps

    @property
    def only_recodes(self) -> bool:
        """Whether the fitted steps only code, scale and fill columns, alike for all learners."""
        is_calibrated = any(layer is Layer.CALIBRATION for _, layer in self._layers)
        return not (self.has_sampler or is_calibrated) and all(map(only_recodes, self.steps))

    @property
    def curved_steps(self) -> list[Any]:
        """The transformers, at any depth, that are not known to be affine."""
        return self._survey.curved

    @property
    def vectorisers(self) -> list[tuple[int | None, Any]]:
        """Each step that reads text, after the training column that it gets, if that is known."""
        return self._survey.vectorisers

    @property
    def levels(self) -> dict[int, Array]:
        """The categories that the model knows, by position in the training columns."""
        if self.steps:
            return self._survey.levels
        columns = getattr(self.predictor, "_columns", None)
        counts = getattr(self.predictor, "n_categories_", ())
        known = map(np.arange, counts) if columns is None else columns.categories
        return {at: levels for at, levels in enumerate(known) if len(levels)}

    @property
    def blanks(self) -> dict[int, list[Any]]:
        """What stood for a blank in each training column whose steps tell None from NaN."""
        return self._survey.blanks

    @property
    def open_ended(self) -> list[int]:
        """The training columns with ``levels`` in which the model tells other numbers apart too."""
        return self._survey.open_ended

    @property
    def unnamed_categories(self) -> list[int]:
        """The training columns of categories whose levels the model does not keep, as CatBoost."""
        return [] if self.steps else label_columns(self.learner)

    def objection_to(self, X: Data) -> str | None:
        """Why the model could not take changed rows in the form of X."""
        if is_frame(X) or library_of(self.learner) is None or not self.unnamed_categories:
            return None
        return (
            "CatBoost takes no categories in an array of floats, which changed rows would be. Give "
            "the rows as a frame, such as pandas.DataFrame(X).infer_objects()."
        )

    @property
    def read_columns(self) -> list[int] | None:
        """The training columns that the first step does not drop; None if it may read any."""
        return columns_read_by(self.steps[0]) if self.steps else None

    @property
    def unchanged_features(self) -> IntArray:
        """Those of the steps' outputs that are known to be a training column as it came."""
        return np.array(passed_on_by(self.steps[0]) if len(self.steps) == 1 else [], np.intp)

    @property
    def threshold(self) -> Threshold | None:
        """Where the prediction changes, if a layer and not the predictor's own rule decides."""
        return self._decision if isinstance(self._decision, Threshold) else None

    @property
    def opaque(self) -> str | None:
        """Why the predictor's scores do not decide the prediction, if they do not."""
        return self._decision if isinstance(self._decision, str) else None

    def transform(self, X: Data) -> Data:
        """The rows as they reach the learner."""
        for step in self.steps:
            X = step.transform(X)
        return X

    def with_learner(self, change: Callable[[Any], Any]) -> Any:
        """A shallow copy of the model, with ``change(learner)`` in the learner's place."""
        return replace_learner(self.model, change)

    def without_steps(self) -> Any:
        """A shallow copy of the model that takes what ``transform`` gives."""
        return replace_learner(self.model, lambda learner: learner, keep_steps=False)

    def with_fewer_trees(self, most: int) -> Recipe | None:
        """How to refit the model with at most this many trees, if it is a forest of more."""
        smaller = self.learner._with_members(most) if isinstance(self.learner, Averaged) else None
        return None if smaller is None else self.recipe(smaller)

    def recipe(self, learner: Any = None) -> Recipe:
        """How to refit the whole model, with its own learner or with this one."""
        classes = getattr(self.learner, "classes_", None)
        is_flat = isinstance(classes, np.ndarray) and classes.ndim == 1
        estimator = unfitted(self.model)
        if learner is not None:
            estimator = replace_learner(estimator, lambda _: unfitted(learner))
        if learner is not None and not hasattr(self.model, "predict_proba"):
            # A threshold on decisions must not become one on the new learner's probabilities.
            for part, layer in peel(estimator):
                if layer is Layer.THRESHOLD:
                    part.set_params(response_method="decision_function")
        return Recipe(estimator, classes if is_flat else None)

    @functools.cached_property
    def _survey(self) -> Survey:
        survey = Survey()
        width = next((s.n_features_in_ for s in self.steps[:1] if hasattr(s, "n_features_in_")), 0)
        survey.follow(self.steps, list(range(width)) or None)
        return survey

    @functools.cached_property
    def _decision(self) -> Threshold | str | None:
        if _has_own_answers(self.predictor):
            return f"{type(self.predictor).__name__} is a subclass that predicts in its own way."
        calibrations = [part for part, layer in self._layers if layer is Layer.CALIBRATION]
        if not calibrations and all(layer is not Layer.THRESHOLD for _, layer in self._layers):
            return None
        for calibration in calibrations:
            if (n_members := len(calibrated_members(calibration))) > 1:
                return (
                    f"The calibration averages {n_members} models, so no one score decides. With "
                    "ensemble=False it has one."
                )
        if len(self.model.classes_) > 2:
            if all(calibration.method == "temperature" for calibration in calibrations):
                return None
            return "Each class has a calibration of its own, so the largest score need not win."
        try:
            return find_threshold(self.model, self.predictor)
        except NoThreshold as reason:
            return str(reason)


def _has_own_answers(estimator: Any) -> bool:
    """Whether a user's subclass of one of ours overrides how it predicts."""
    return isinstance(estimator, Estimator) and any(
        name in vars(kind)
        for kind in type(estimator).__mro__
        if kind.__module__.partition(".")[0] != "fastml"
        for name in ANSWERS
    )
