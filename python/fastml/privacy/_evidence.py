"""How well a model fits each row, from the finest answer that the model gives."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy.special import expit
from sklearn.base import is_classifier, is_regressor

from fastml._base.targets import check_labels, check_values
from fastml._base.types import Array, BoolArray, Data, FloatArray
from fastml._threat import ModelView

_TINY = np.finfo(np.float64).tiny


@dataclass(frozen=True)
class Evidence:
    """One model's answers, with a row of ``values`` for each row of data.

    A probability is held as two columns, that of the true label and that of all others, because
    ``1 - p`` rounds to 0 for a confident model.
    """

    kind: Literal["probability", "margin", "residual"]
    values: FloatArray

    def statistic(self, smoothing: float) -> FloatArray:
        """Columns that are roughly normal over refits of the model."""
        if self.kind != "probability":
            return self.values
        logs = np.log(self.values + smoothing)
        return np.asarray(logs[:, :1] - logs[:, 1:])

    def confidence(self, unit: float) -> FloatArray:
        """The true label's probability, or a number in 0 to 1 that plays its part.

        ``unit`` is the size of a typical margin or residual.
        """
        if self.kind == "probability":
            return self.values[:, 0]
        scaled = self.values / unit
        each = expit(scaled) if self.kind == "margin" else 1 / (1 + np.abs(scaled))
        return np.asarray(each.mean(axis=1))

    def fit_quality(self) -> FloatArray:
        """A number for each row that falls as its loss rises."""
        if self.kind == "residual":
            return np.asarray(-np.square(self.values).sum(axis=1))
        return np.asarray(self.statistic(float(_TINY)).sum(axis=1))


def check_targets(model: Any, y: Data, n_rows: int) -> Array:
    """Labels for a classifier or values for a regressor; flat if there is one for each row."""
    if not (hasattr(model, "__sklearn_tags__") and (is_classifier(model) or is_regressor(model))):
        raise TypeError(
            f"model must be a classifier, a regressor or a pipeline that ends in one. Got "
            f"{type(model).__name__}."
        )
    check = check_labels if is_classifier(model) else check_values
    targets = check(y, n_rows, multi_output=True)
    return targets.ravel() if targets.size == n_rows else targets


def observe(model: Any, X: Data, y: Array) -> Evidence:
    """Ask a fitted model about rows whose checked targets are y."""
    evidence = _ask(model, X, y)
    if not np.isfinite(evidence.values).all():
        raise ValueError(f"{type(model).__name__} gave NaN or infinity for some of the rows.")
    return evidence


def observe_uncalibrated(model: Any, X: Data, y: Array) -> Evidence:
    """``observe``, but behind any calibration that an attacker can undo.

    A smooth calibration of one learner of two classes loses nothing. Its curve differs from refit
    to refit, though, which would hide a leak from a comparison with shadows.
    """
    view = ModelView(model)
    calibrations = [part for part in view.layers if hasattr(part, "calibrated_classifiers_")]
    if calibrations and all(
        part.method != "isotonic"
        and len(part.calibrated_classifiers_) == 1
        and len(part.classes_) == 2
        for part in calibrations
    ):
        return observe(view.learner, view.transform(X), y)
    return observe(model, X, y)


def _ask(model: Any, X: Data, y: Array) -> Evidence:
    if not is_classifier(model):
        predicted = np.asarray(model.predict(X), dtype=np.float64)
        return Evidence("residual", (predicted.reshape(y.shape) - y).reshape(len(y), -1))
    if y.ndim == 1 and hasattr(model, "predict_proba"):
        shares, is_true = np.asarray(model.predict_proba(X), np.float64), _true_class(model, y)
        parts = [np.einsum("ij,ij->i", shares, chosen) for chosen in (is_true, ~is_true)]
        return Evidence("probability", np.column_stack(parts))
    if y.ndim == 1 and hasattr(model, "decision_function") and not _scores_pairs(model):
        scores, is_true = np.asarray(model.decision_function(X), np.float64), _true_class(model, y)
        scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
        # A label that the model never saw ranks with the lowest score.
        lowest = scores.min(axis=1, keepdims=True)
        true, other = np.where(is_true, scores, lowest), np.where(is_true, lowest, scores)
        return Evidence("margin", (true.max(axis=1) - other.max(axis=1))[:, None])
    is_right = np.asarray(model.predict(X)).reshape(y.shape) == y
    return Evidence("margin", is_right.reshape(len(y), -1).astype(np.float64))


def _true_class(model: Any, y: Array) -> BoolArray:
    return np.asarray(y[:, None] == np.asarray(model.classes_))


def _scores_pairs(model: Any) -> bool:
    """Whether ``decision_function`` has a column for each pair of classes."""
    return any(
        name.endswith("decision_function_shape") and value == "ovo"
        for name, value in model.get_params().items()
    )
