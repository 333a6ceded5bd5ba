"""Precision, recall and F1."""

import math
import warnings
from typing import Any, Literal, TypeAlias

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from fastml._base.params import NONE, Rule, check_arguments, one_of
from fastml._base.types import Array, Data, FloatArray
from fastml.metrics._labels import Average, Predictions, class_totals, positions

ZeroDivision: TypeAlias = Literal["warn"] | float

_AVERAGE = one_of("binary", "micro", "macro", "weighted", "samples") | NONE
_ZERO_DIVISION = one_of("warn", 0, 1) | Rule(
    "nan", lambda value: isinstance(value, float) and math.isnan(value)
)

# Each score is the weight found over a blend of the weight predicted and the true weight. Here are
# its name, the share of the predicted weight, and what is absent when it is undefined.
_SCORES = {
    "precision_score": ("Precision", 1.0, "predicted"),
    "recall_score": ("Recall", 0.0, "true"),
    "f1_score": ("F-score", 0.5, "true nor predicted"),
}


def _multilabel_totals(given: Predictions, labels: Data, average: Average) -> Array:
    if average == "binary":
        raise ValueError(
            "Target is multilabel-indicator but average='binary'. Please choose another average "
            "setting, one of [None, 'micro', 'macro', 'weighted', 'samples']."
        )
    true, predicted = given.true, given.predicted
    if labels is not None:
        columns = positions(labels, np.arange(true.shape[1]))
        if (columns < 0).any():
            raise ValueError("All labels must be in [0, n labels) for multilabel targets.")
        true, predicted = true[:, columns], predicted[:, columns]
    parts = true.multiply(predicted), predicted, true
    if average == "samples":
        return np.array([part.sum(axis=1) for part in parts])
    weights = np.ones(true.shape[0]) if given.weights is None else given.weights
    return np.array([weights @ part for part in parts])


def _single_label_totals(
    given: Predictions, labels: Data, pos_label: Any, average: Average
) -> Array:
    if average == "samples":
        raise ValueError("Samplewise metrics are not available outside of multilabel targets.")
    classes, true, predicted = given.encoded()
    if average == "binary":
        if len(classes) > 2:
            raise ValueError(
                "Target is multiclass but average='binary'. Please choose another average "
                "setting, one of [None, 'micro', 'macro', 'weighted']."
            )
        if len(classes) == 2 and pos_label not in classes.tolist():
            raise ValueError(
                f"pos_label={pos_label} is not a valid label. It should be one of {classes}"
            )
        labels = [pos_label]
    # A label that never occurs has position -1, which is the empty extra column.
    totals = class_totals(true, predicted, given.weights, len(classes) + 1)
    return totals[:, :-1] if labels is None else totals[:, positions(labels, classes)]


def _mean_of_defined(scores: FloatArray, weights: FloatArray | None) -> float:
    defined = ~np.isnan(scores)
    if not defined.any():
        return math.nan
    if weights is None or not weights[defined].any():
        return float(scores[defined].mean())
    return float(np.average(scores[defined], weights=weights[defined]))


def _score(
    function: str,
    given: Predictions,
    labels: Data,
    pos_label: Any,
    average: Average,
    zero_division: ZeroDivision,
) -> Any:
    check_arguments(
        function, average=(average, _AVERAGE), zero_division=(zero_division, _ZERO_DIVISION)
    )
    if average != "binary" and pos_label not in (None, 1):
        warnings.warn(
            f"Note that pos_label (set to {pos_label!r}) is ignored when average != 'binary' "
            f"(got {average!r}). Pass labels=[pos_label] to score one class.",
            stacklevel=3,
        )
    if given.is_multilabel:
        totals = _multilabel_totals(given, labels, average)
    else:
        totals = _single_label_totals(given, labels, pos_label, average)
    found, predicted, true = totals.sum(axis=1, keepdims=True) if average == "micro" else totals

    name, predicted_share, absent = _SCORES[function]
    possible = predicted_share * predicted + (1 - predicted_share) * true
    scores = np.full(len(found), 0.0 if zero_division == "warn" else float(zero_division))
    np.divide(found, possible, out=scores, where=possible > 0)
    if zero_division == "warn" and not possible.all():
        unit, part = ("samples", "labels") if average == "samples" else ("labels", "samples")
        cause = "due to" if len(scores) == 1 else f"in {unit} with"
        warnings.warn(
            f"{name} is ill-defined and being set to 0.0 {cause} no {absent} {part}. "
            "Use `zero_division` parameter to control this behavior.",
            UndefinedMetricWarning,
            stacklevel=3,
        )
    if average is None:
        return scores
    return _mean_of_defined(scores, {"weighted": true, "samples": given.weights}.get(average))


def precision_score(
    y_true: Data,
    y_pred: Data,
    *,
    labels: Data = None,
    pos_label: Any = 1,
    average: Average = "binary",
    sample_weight: Data = None,
    zero_division: ZeroDivision = "warn",
) -> Any:
    """The share of the rows predicted as a class that belong to it.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,) or (n_samples, n_labels)
        True and predicted labels, or indicator matrices.
    labels : array-like, optional
        The classes to score, in order, unless ``average="binary"``.
    pos_label : label, default=1
        The class to score when ``average="binary"``.
    average : {"binary", "micro", "macro", "weighted", "samples"} or None, default="binary"
        Score one class; pool the counts of all; average the classes equally or by their size;
        average the rows of an indicator matrix; or give each class's score.
    sample_weight : array-like of shape (n_samples,), optional
        What each row counts for.
    zero_division : {"warn", 0, 1, nan}, default="warn"
        The score for 0 / 0. ``"warn"`` gives 0, and averages leave NaN out.

    Returns
    -------
    float or ndarray of shape (n_classes,)

    See Also
    --------
    recall_score, f1_score : Also count the rows that were missed.

    Examples
    --------
    Of the four rows that are flagged, three deserve it.

    >>> from fastml.metrics import precision_score
    >>> precision_score([1, 1, 1, 0, 0], [1, 1, 1, 1, 0])
    0.75
    """
    given = Predictions.check(y_true, y_pred, sample_weight)
    return _score("precision_score", given, labels, pos_label, average, zero_division)


def recall_score(
    y_true: Data,
    y_pred: Data,
    *,
    labels: Data = None,
    pos_label: Any = 1,
    average: Average = "binary",
    sample_weight: Data = None,
    zero_division: ZeroDivision = "warn",
) -> Any:
    """The share of a class's rows that were predicted as it.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,) or (n_samples, n_labels)
        True and predicted labels, or indicator matrices.
    labels : array-like, optional
        The classes to score, in order, unless ``average="binary"``.
    pos_label : label, default=1
        The class to score when ``average="binary"``.
    average : {"binary", "micro", "macro", "weighted", "samples"} or None, default="binary"
        Score one class; pool the counts of all; average the classes equally or by their size;
        average the rows of an indicator matrix; or give each class's score.
    sample_weight : array-like of shape (n_samples,), optional
        What each row counts for.
    zero_division : {"warn", 0, 1, nan}, default="warn"
        The score for 0 / 0. ``"warn"`` gives 0, and averages leave NaN out.

    Returns
    -------
    float or ndarray of shape (n_classes,)

    See Also
    --------
    precision_score, f1_score : Also count false alarms.

    Examples
    --------
    Two of the four positive rows are found.

    >>> from fastml.metrics import recall_score
    >>> recall_score([1, 1, 1, 1, 0], [1, 1, 0, 0, 0])
    0.5
    """
    given = Predictions.check(y_true, y_pred, sample_weight)
    return _score("recall_score", given, labels, pos_label, average, zero_division)


def f1_score(
    y_true: Data,
    y_pred: Data,
    *,
    labels: Data = None,
    pos_label: Any = 1,
    average: Average = "binary",
    sample_weight: Data = None,
    zero_division: ZeroDivision = "warn",
) -> Any:
    """The harmonic mean of precision and recall.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,) or (n_samples, n_labels)
        True and predicted labels, or indicator matrices.
    labels : array-like, optional
        The classes to score, in order, unless ``average="binary"``.
    pos_label : label, default=1
        The class to score when ``average="binary"``.
    average : {"binary", "micro", "macro", "weighted", "samples"} or None, default="binary"
        Score one class; pool the counts of all; average the classes equally or by their size;
        average the rows of an indicator matrix; or give each class's score.
    sample_weight : array-like of shape (n_samples,), optional
        What each row counts for.
    zero_division : {"warn", 0, 1, nan}, default="warn"
        The score for 0 / 0. ``"warn"`` gives 0, and averages leave NaN out.

    Returns
    -------
    float or ndarray of shape (n_classes,)

    See Also
    --------
    precision_score, recall_score : Its two parts.

    Examples
    --------
    The precision is 1 and the recall 1/2.

    >>> from fastml.metrics import f1_score
    >>> round(f1_score([1, 1, 1, 1, 0], [1, 1, 0, 0, 0]), 2)
    0.67
    """
    given = Predictions.check(y_true, y_pred, sample_weight)
    return _score("f1_score", given, labels, pos_label, average, zero_division)
