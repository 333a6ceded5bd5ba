"""The layers that users put around a learner, and how to reach the model inside each.

A layer is a pipeline, a fitted search, or a frozen, calibrated or thresholded model. The learner
is what is left when all are removed.
"""

import copy
import enum
import inspect
import sys
from collections.abc import Callable, Iterator
from typing import Any

from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.pipeline import Pipeline

ANSWERS = ("predict", "predict_proba", "decision_function")


class Layer(enum.Enum):
    PIPELINE = enum.auto()
    SEARCH = enum.auto()
    FROZEN = enum.auto()
    CALIBRATION = enum.auto()
    THRESHOLD = enum.auto()


def layer_of(model: Any) -> Layer | None:
    """The kind of layer, or None for a learner. A subclass with its own answers is a learner."""
    if type(model) is FrozenEstimator:
        return Layer.FROZEN
    known: list[tuple[type, Layer]] = [
        (Pipeline, Layer.PIPELINE),
        # All of scikit-learn's searches inherit the same methods.
        (GridSearchCV, Layer.SEARCH),
        (CalibratedClassifierCV, Layer.CALIBRATION),
        (FixedThresholdClassifier, Layer.THRESHOLD),
        (TunedThresholdClassifierCV, Layer.THRESHOLD),
    ]
    # Whoever has such a pipeline has imported imbalanced-learn.
    if samplers := sys.modules.get("imblearn.pipeline"):
        known.append((samplers.Pipeline, Layer.PIPELINE))
    return next((layer for kind, layer in known if _answer_alike(type(model), kind)), None)


def _answer_alike(first: type, second: type) -> bool:
    return first is second or all(
        inspect.getattr_static(first, name, None) == inspect.getattr_static(second, name, None)
        for name in ANSWERS
    )


def inside(model: Any, layer: Layer) -> Any:
    """The model in a layer: the fitted one if there is one, and the first if there are several."""
    match layer:
        case Layer.PIPELINE:
            return model.steps[-1][1]
        case Layer.SEARCH:
            return getattr(model, "best_estimator_", model.estimator)
        case Layer.CALIBRATION if members := calibrated_members(model):
            return members[0].estimator
        case Layer.THRESHOLD:
            return getattr(model, "estimator_", model.estimator)
    return model.estimator


def calibrated_members(model: Any) -> list[Any]:
    """The pairs of a model and its calibration whose probabilities are averaged."""
    return list(getattr(model, "calibrated_classifiers_", ()))


def peel(model: Any) -> Iterator[tuple[Any, Layer | None]]:
    """Each layer from the outside in, and last the learner with None."""
    # A calibration that was given no estimator makes its own when it is fitted.
    while (layer := layer_of(model)) and (inner := inside(model, layer)) is not None:
        yield model, layer
        model = inner
    yield model, None


def replace_learner(model: Any, change: Callable[[Any], Any], *, keep_steps: bool = True) -> Any:
    """A shallow copy of the layers, around ``change(learner)``."""

    def replaced(inner: Any) -> Any:
        return replace_learner(inner, change, keep_steps=keep_steps)

    layer = layer_of(model)
    if layer is None or inside(model, layer) is None:
        return change(model)
    if layer is Layer.FROZEN:
        return FrozenEstimator(replaced(model.estimator))
    if not keep_steps and layer in (Layer.PIPELINE, Layer.SEARCH):
        return replaced(inside(model, layer))
    outer = copy.copy(model)
    if layer is Layer.PIPELINE:
        *first, (name, last) = model.steps
        outer.steps = [*first, (name, replaced(last))]
    elif members := calibrated_members(model):
        outer.calibrated_classifiers_ = [copy.copy(member) for member in members]
        for member in outer.calibrated_classifiers_:
            member.estimator = replaced(member.estimator)
    else:
        name = next(n for n in ("best_estimator_", "estimator_", "estimator") if hasattr(model, n))
        setattr(outer, name, replaced(getattr(model, name)))
    return outer


def is_sampler(step: Any) -> bool:
    """Whether a step changes the training rows, and is skipped in predictions."""
    return hasattr(step, "fit_resample")
