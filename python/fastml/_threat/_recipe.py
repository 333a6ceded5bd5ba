"""How to fit the whole of a user's model again, on other rows."""

import copy
import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import sklearn
from sklearn.base import clone, is_classifier
from sklearn.model_selection import (
    FixedThresholdClassifier,
    ShuffleSplit,
    StratifiedKFold,
    TunedThresholdClassifierCV,
)
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder
from sklearn.utils.validation import has_fit_parameter

from fastml._base.protocols import Averaged
from fastml._base.rows import take_rows
from fastml._base.types import Array, Data, FloatArray
from fastml._convert import for_refits, library_of
from fastml._threat._layers import Layer, inside, is_sampler, layer_of, peel, replace_learner
from fastml._threat._threshold import StandIn

# Where XGBoost and LightGBM are told to stop by the score on an ``eval_set``.
_STOPPING_RULES = ("early_stopping_rounds", "early_stopping_round")
_HELD_OUT_SHARE = 0.1
_FOLDS = 5
# With fewer cells, a fit is all Python. With more, it keeps the cores busy by itself.
_SMALL_CELLS = range(20_000, 6_000_000)


@dataclass(frozen=True, eq=False)
class Recipe:
    """An unfitted model, and the classes that its per-class settings refer to."""

    estimator: Any
    classes: Array | None = None

    @property
    def takes_weights(self) -> bool:
        """Whether sample weights can reach the learner."""
        is_calibrated = False
        for part, layer in peel(self.estimator):
            if has_sampler(part) or isinstance(part, TunedThresholdClassifierCV):
                return False
            # Only a threshold that this module fits itself can be given weights.
            if is_calibrated and layer is Layer.THRESHOLD:
                return False
            is_calibrated |= layer in (Layer.CALIBRATION, Layer.SEARCH)
        return bool(has_fit_parameter(part, "sample_weight"))

    def is_small(self, X: Data) -> bool:
        """Whether fits to these rows gain from running side by side: see ``map_refits``."""
        # Other libraries' steps and layers may not be safe on threads.
        is_forest = isinstance(self.estimator, Averaged)
        return is_forest and math.prod(getattr(X, "shape", ())) in _SMALL_CELLS

    @property
    def _needs_every_class(self) -> bool:
        """XGBoost refuses a gap in the labels, and CatBoost a weight for an absent class."""
        parts, layers = zip(*peel(self.estimator), strict=True)
        is_strict = library_of(parts[-1]) in ("xgboost", "catboost")
        return is_strict and self.takes_weights and Layer.CALIBRATION not in layers

    def seeded(self, seed: int | None, *, keep_seeds: bool = False) -> Any:
        """A copy with ``seed`` as every ``random_state``; with ``keep_seeds``, those unset."""
        model = copy.deepcopy(self.estimator)
        if seed is None:
            return model
        for part in _parts(model):
            settings = part.get_params(deep=False)
            if "random_state" in settings and (settings["random_state"] is None or not keep_seeds):
                part.set_params(random_state=int(seed) % 2**32)
        return model

    def fit(
        self,
        X: Data,
        y: Array,
        *,
        sample_weight: FloatArray | None = None,
        seed: int | None = None,
        keep_seeds: bool = False,
    ) -> Any:
        """A new model, fitted to rows that may lack some classes and categories.

        Weights go to the learner and to any calibration, not to the steps. See ``seeded`` too.
        """
        if sample_weight is not None and not self.takes_weights:
            raise ValueError(
                "sample_weight cannot reach the learner: it takes none, or a sampler or a tuned "
                "threshold stands before it."
            )
        if self._needs_every_class and self.classes is not None:
            X, y, sample_weight = _with_every_class(X, y, sample_weight, self.classes)
        model = self.seeded(seed, keep_seeds=keep_seeds)
        for part in _parts(model):
            settings = part.get_params(deep=False)
            changes = _for_unseen_categories(part)
            if self.classes is not None:
                changes |= _for_missing_classes(settings, self.classes, y)
            if layer_of(part) is Layer.CALIBRATION:
                changes |= _for_rare_classes(part.cv, y)
            if changes:
                part.set_params(**changes)
        with sklearn.config_context(enable_metadata_routing=False):
            return _fit(model, X, y, sample_weight)


def usual_weights(model: Any, y: Array, y_new: Array, weights: FloatArray) -> FloatArray:
    """Weights for new rows: the mean of those of y with the same label, or else of all."""
    usual = np.full(len(y_new), weights.mean())
    if is_classifier(model) and y.ndim == 1:
        for label in np.intersect1d(y, y_new):
            usual[y_new == label] = weights[y == label].mean()
    return usual


def has_sampler(model: Any) -> bool:
    """Whether this is a pipeline with a step that resamples the training rows."""
    return layer_of(model) is Layer.PIPELINE and any(is_sampler(step) for _, step in model.steps)


def unfitted(model: Any) -> Any:
    """A clone in which nothing is frozen. What a search, a tuning or an early stop chose stays."""
    if isinstance(model, list | tuple) and type(model) in (list, tuple):
        return type(model)(map(unfitted, model))
    if not _is_estimator(model):
        return model
    if library_of(model):
        return for_refits(model)
    layer = layer_of(model)
    if layer is Layer.FROZEN:
        return unfitted(model.estimator)
    if hasattr(model, "best_estimator_"):
        return unfitted(model.best_estimator_)
    if layer is Layer.THRESHOLD and hasattr(model, "best_threshold_"):
        return _as_fixed_threshold(model)
    settings = model.get_params(deep=False)
    if layer in (Layer.CALIBRATION, Layer.THRESHOLD):
        settings["estimator"] = inside(model, layer)
    changes = {name: unfitted(value) for name, value in settings.items() if _holds_estimator(value)}
    if layer is Layer.CALIBRATION:
        changes |= _calibration_settings(model)
    elif layer is Layer.THRESHOLD and isinstance(settings.get("cv"), str):
        changes |= {"cv": None, "refit": True}
    elif layer is None:
        changes |= _learnt_settings(model, settings)
    # The parts are replaced first, since CatBoost's cannot be cloned as they are.
    return clone(copy.copy(model).set_params(**changes) if changes else model)


def _is_estimator(value: Any) -> bool:
    return hasattr(value, "get_params") and not isinstance(value, type)


def _holds_estimator(value: Any) -> bool:
    return (
        any(map(_holds_estimator, value)) if type(value) in (list, tuple) else _is_estimator(value)
    )


def _parts(model: Any) -> list[Any]:
    return [model, *filter(_is_estimator, model.get_params().values())]


def _as_fixed_threshold(tuned: Any) -> FixedThresholdClassifier:
    """The class that the threshold speaks of is private, so it is read from the predictions."""
    value, method = float(tuned.best_threshold_), tuned.response_method
    probes = np.array([value, -value, 1 - value, value - 1e-3, 1.001 - value])[:, None]
    layers = replace_learner(tuned, lambda it: StandIn(it, lambda m: m), keep_steps=False)
    fixed = FixedThresholdClassifier(layers.estimator_, threshold=value, response_method=method)
    if not np.array_equal(fixed.predict(probes), layers.predict(probes)):
        fixed.set_params(pos_label=tuned.classes_.tolist()[0])
    return fixed.set_params(estimator=unfitted(tuned.estimator_))


def _calibration_settings(model: Any) -> dict[str, Any]:
    # Splits that list rows or need groups do not suit other rows.
    is_general = model.cv is None or isinstance(model.cv, int | StratifiedKFold)
    changes: dict[str, Any] = {} if is_general else {"cv": None}
    if layer_of(model.estimator) is Layer.FROZEN:
        # As before, one learner sees all rows, and is calibrated on rows that it has not seen.
        changes["ensemble"] = False
    return changes


def _learnt_settings(model: Any, settings: Mapping[str, Any]) -> dict[str, Any]:
    if "min_categories" in settings and hasattr(model, "n_categories_"):
        # A refit may not see the highest category of a column.
        return {"min_categories": model.n_categories_}
    return {}


def _for_unseen_categories(part: Any) -> dict[str, Any]:
    if not isinstance(part, OneHotEncoder | OrdinalEncoder) or part.handle_unknown != "error":
        return {}
    if isinstance(part, OneHotEncoder):
        return {"handle_unknown": "ignore"}
    code = np.nan if part.encoded_missing_value == -1 else -1
    return {"handle_unknown": "use_encoded_value", "unknown_value": code}


def _for_missing_classes(settings: Mapping[str, Any], classes: Array, y: Array) -> dict[str, Any]:
    """scikit-learn's settings with an entry for each class, without those of absent classes."""
    changes: dict[str, Any] = {}
    for name in ("priors", "class_prior"):
        if np.shape(settings.get(name, 0)) == classes.shape:
            kept = np.asarray(settings[name], dtype=np.float64)[np.isin(classes, y)]
            changes |= {name: kept / kept.sum()} if len(kept) < len(classes) else {}
    if isinstance(weights := settings.get("class_weight"), Mapping):
        absent = classes[~np.isin(classes, y)].tolist()
        changes["class_weight"] = {key: weights[key] for key in weights if key not in absent}
    return changes


def _with_every_class(
    X: Data, y: Array, weights: FloatArray | None, classes: Array
) -> tuple[Data, Array, FloatArray | None]:
    """The rows, and one of weight 0 for each class that they lack."""
    if np.ndim(y) > 1 or not len(absent := classes[~np.isin(classes, y)]):
        return X, y, weights
    X = take_rows(X, np.pad(np.arange(len(y)), (0, len(absent))))
    weights = np.pad(np.ones(len(y)) if weights is None else weights, (0, len(absent)))
    return X, np.concatenate([y, absent]), weights


def _for_rare_classes(cv: Any, y: Array) -> dict[str, Any]:
    """A calibration refuses more folds than a class has rows, unless it is given the splits."""
    n_folds = getattr(cv, "n_splits", cv) or _FOLDS
    if (rarest := np.unique(y, return_counts=True)[1].min()) >= n_folds:
        return {}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        return {"cv": list(StratifiedKFold(max(2, rarest)).split(y, y))}


def _fit(model: Any, X: Data, y: Array, weights: FloatArray | None) -> Any:
    """Fit in place. The layers pass on no extra arguments, so they are opened where needed."""
    *_, (learner, _) = peel(model)
    settings = learner.get_params(deep=False)
    stops_early = any(map(settings.get, _STOPPING_RULES)) and has_fit_parameter(learner, "eval_set")
    layer = layer_of(model)
    if weights is None and not stops_early:
        return model.fit(X, y)
    if layer is Layer.PIPELINE:
        for _, step in model.steps[:-1]:
            if is_sampler(step):
                X, y = step.fit_resample(X, y)
            elif hasattr(step, "fit_transform"):
                X = step.fit_transform(X, y)
            elif hasattr(step, "fit"):
                X = step.fit(X, y).transform(X)
        _fit(inside(model, layer), X, y, weights)
        return model
    if isinstance(model, FixedThresholdClassifier):
        model.estimator_ = _fit(clone(model.estimator), X, y, weights)
        return model
    if stops_early and layer is None:
        return _fit_with_eval_set(model, X, y, weights)
    if stops_early:
        # Folds have no way to pass an eval set, so all rounds are run.
        learner.set_params(**dict.fromkeys(filter(settings.get, _STOPPING_RULES)))
    if weights is None:
        return model.fit(X, y)
    names = [part.steps[-1][0] for part, kind in peel(model) if kind is Layer.PIPELINE]
    routed = {"__".join([*names, "sample_weight"]): weights}
    if layer is Layer.CALIBRATION:
        routed["sample_weight"] = weights
    with warnings.catch_warnings():
        # The calibration does not see that they reach the learner under their routed name.
        warnings.filterwarnings("ignore", ".*does not appear to accept sample_weight")
        return model.fit(X, y, **routed)


def _fit_with_eval_set(learner: Any, X: Data, y: Array, weights: FloatArray | None) -> Any:
    _, held = next(ShuffleSplit(1, test_size=_HELD_OUT_SHARE, random_state=0).split(y))
    y = np.asarray(y)
    if is_classifier(learner):
        # Every class keeps a row to train on.
        held = np.setdiff1d(held, np.unique(y, return_index=True)[1])
    kept = np.setdiff1d(np.arange(len(y)), held)
    extra: dict[str, Any] = {} if weights is None else {"sample_weight": weights[kept]}
    if has_fit_parameter(learner, "verbose"):
        extra["verbose"] = False
    return learner.fit(
        take_rows(X, kept), y[kept], eval_set=[(take_rows(X, held), y[held])], **extra
    )
