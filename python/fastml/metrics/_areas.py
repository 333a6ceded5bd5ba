"""Areas under ROC and precision-recall curves, and their averages over classes."""

import functools
import itertools
import math
import warnings
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from fastml._base.params import NONE, check_arguments, one_of, real
from fastml._base.sparse import to_dense
from fastml._base.types import Array, BoolArray, Data, FloatArray, IntArray
from fastml._base.weights import check_sample_weight
from fastml.metrics._curves import Sweep
from fastml.metrics._labels import (
    Average,
    check_score_column,
    check_scores,
    check_target,
    encode,
    positions,
    require_same_length,
)

_BinaryArea: TypeAlias = Callable[[BoolArray, Array, FloatArray | None], float]

_AVERAGE = one_of("micro", "macro", "weighted", "samples") | NONE


def auc(x: Data, y: Data) -> float:
    """The area under a curve, by the trapezoidal rule.

    Parameters
    ----------
    x, y : array-like of shape (n_points,)
        The points, with ``x`` ascending or descending.

    Returns
    -------
    float

    See Also
    --------
    roc_auc_score : The area under the ROC curve, from labels and scores.

    Examples
    --------
    >>> from fastml.metrics import auc
    >>> auc([0, 1, 2], [0, 1, 1])
    1.5
    """
    x, y = (np.asarray(values, dtype=np.float64).squeeze() for values in (x, y))
    if x.ndim != 1 or y.ndim != 1 or len(x) < 2:
        raise ValueError(
            f"At least 2 points are needed to compute area under curve, but x.shape = {x.shape} "
            f"and y.shape = {y.shape}."
        )
    require_same_length(x, y)
    steps = np.diff(x)
    if steps.min() < 0 < steps.max():
        raise ValueError(f"x is neither increasing nor decreasing : {x}.")
    return float((np.abs(steps) * (y[1:] + y[:-1])).sum() / 2)


def _share_of_ordered_pairs(is_positive: BoolArray, scores: Array) -> float:
    """The Mann-Whitney statistic, which needs sorted values only and no slower argsort."""
    positives, negatives = (np.sort(scores.compress(side)) for side in (is_positive, ~is_positive))
    below = np.searchsorted(negatives, positives)
    tied = np.flatnonzero(negatives.take(below, mode="clip") == positives)
    ties = np.searchsorted(negatives, positives[tied], side="right") - below[tied]
    wins = below.sum(dtype=np.float64) + ties.sum(dtype=np.float64) / 2
    return float(wins / (len(positives) * len(negatives)))


def _roc_area(
    is_positive: BoolArray, scores: Array, weights: FloatArray | None, max_fpr: float = 1.0
) -> float:
    if is_positive.all() or not is_positive.any():
        warnings.warn(
            "Only one class is present in y_true. ROC AUC score is not defined in that case.",
            UndefinedMetricWarning,
            stacklevel=3,
        )
        return math.nan
    if weights is None and max_fpr == 1:
        return _share_of_ordered_pairs(is_positive, scores)
    fpr, tpr, _ = Sweep.of(is_positive, scores, weights).roc()
    if max_fpr == 1:
        return auc(fpr, tpr)
    stop = np.count_nonzero(fpr <= max_fpr)
    if stop == 0:
        return math.nan
    last_tpr = np.interp(max_fpr, fpr[stop - 1 : stop + 1], tpr[stop - 1 : stop + 1])
    area = auc(np.append(fpr[:stop], max_fpr), np.append(tpr[:stop], last_tpr))
    # McClish's scale: 0.5 by chance and 1 at best, as for the whole area.
    chance = max_fpr**2 / 2
    return (1 + (area - chance) / (max_fpr - chance)) / 2


def _average_precision(is_positive: BoolArray, scores: Array, weights: FloatArray | None) -> float:
    precision, recall = Sweep.of(is_positive, scores, weights).precision_and_recall()
    return float((np.diff(recall, prepend=0.0) * precision).sum())


def _over_columns(
    area: _BinaryArea, truth: Data, scores: Array, weights: FloatArray | None, average: Average
) -> Any:
    if truth.shape != scores.shape:
        raise ValueError(
            f"`y_score` needs to be of shape `(n_samples, n_classes)`, which is {truth.shape}. "
            f"Got `y_score.shape={scores.shape}`."
        )
    truth = to_dense(truth) == 1
    if average == "micro":
        repeated = None if weights is None else np.repeat(weights, truth.shape[1])
        return area(truth.ravel(), scores.ravel(), repeated)
    shares = None
    if average == "samples":
        truth, scores, shares, weights = truth.T, scores.T, weights, None
    elif average == "weighted":
        shares = truth.sum(axis=0) if weights is None else weights @ truth
        if not shares.any():
            return 0.0
    areas = np.array([area(*column, weights) for column in zip(truth.T, scores.T, strict=True)])
    if shares is not None:
        return float(np.average(areas[shares > 0], weights=shares[shares > 0]))
    return areas if average is None else float(areas.mean())


def _one_against_one(codes: IntArray, scores: Array, average: Average) -> float:
    """Hand and Till's mean over the pairs of classes."""
    members = {code: np.flatnonzero(codes == code) for code in np.unique(codes)}
    areas, sizes = [], []
    for own, other in itertools.permutations(members, 2):
        rows = np.concatenate([members[own], members[other]])
        areas.append(_roc_area(codes[rows] == own, scores[rows, own], None))
        sizes.append(len(rows))
    if not areas:
        return _roc_area(np.ones(len(codes), bool), scores[:, 0], None)
    return float(np.average(areas, weights=sizes if average == "weighted" else None))


def _multiclass_columns(classes: Array, labels: Data, scores: Array) -> IntArray:
    """The column of the scores that belongs to each class."""
    if scores.ndim != 2:
        raise ValueError(
            "`y_score` needs to be of shape `(n_samples, n_classes)`, since `y_true` contains "
            f"multiple classes. Got `y_score.shape={scores.shape}`."
        )
    if not np.allclose(1, scores.sum(axis=1)):
        raise ValueError("Target scores need to be probabilities: each row must sum to 1.")
    if labels is None and len(classes) != scores.shape[1]:
        raise ValueError(
            "Number of classes in y_true not equal to the number of columns in 'y_score'. "
            "Name the columns with 'labels'."
        )
    labels = classes if labels is None else np.asarray(labels)
    if len(np.unique(labels)) != len(labels):
        raise ValueError("Parameter 'labels' must be unique")
    if (np.sort(labels) != labels).any():
        raise ValueError("Parameter 'labels' must be ordered")
    if len(labels) != scores.shape[1]:
        raise ValueError(
            f"Number of given labels, {len(labels)}, not equal to the number of columns in "
            f"'y_score', {scores.shape[1]}"
        )
    if (columns := positions(classes.tolist(), labels)).min() < 0:
        raise ValueError("'y_true' contains labels not in parameter 'labels'")
    return columns


def roc_auc_score(
    y_true: Data,
    y_score: Data,
    *,
    average: Average = "macro",
    sample_weight: Data = None,
    max_fpr: float | None = None,
    multi_class: Literal["raise", "ovr", "ovo"] = "raise",
    labels: Data = None,
) -> Any:
    """The area under the ROC curve: the chance that a positive row outscores a negative one.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_labels)
        True labels, or an indicator matrix.
    y_score : array-like of shape (n_samples,) or (n_samples, n_classes)
        With two classes, the scores of the greater. With more, probabilities.
    average : {"micro", "macro", "weighted", "samples"} or None, default="macro"
        With several columns: pool them, average them equally or by their size, average the rows,
        or give each column's area.
    sample_weight : array-like of shape (n_samples,), optional
        What each row counts for.
    max_fpr : float, optional
        Take the area up to this false-positive rate, scaled so that chance is still 0.5.
    multi_class : {"raise", "ovr", "ovo"}, default="raise"
        Compare each class with the rest, or with each other class.
    labels : array-like, optional
        The sorted classes of the columns of ``y_score``, if ``y_true`` lacks some.

    Returns
    -------
    float or ndarray of shape (n_classes,)
        NaN, with a warning, where only one class is present.

    See Also
    --------
    roc_curve : The curve itself.

    Examples
    --------
    In five of the six pairs of a positive and a negative row, the positive one scores higher.

    >>> from fastml.metrics import roc_auc_score
    >>> y, scores = [0, 0, 1, 0, 1], [0.1, 0.3, 0.5, 0.7, 0.9]
    >>> round(roc_auc_score(y, scores), 2)
    0.83
    """
    check_arguments(
        "roc_auc_score",
        average=(average, _AVERAGE),
        max_fpr=(max_fpr, real(0.0, 1.0, "(]") | NONE),
        multi_class=(multi_class, one_of("raise", "ovr", "ovo")),
    )
    y, scores = check_target(y_true, "y_true"), check_scores(y_score, "y_score")
    require_same_length(y, scores)
    weights = check_sample_weight(sample_weight, len(scores))
    area = functools.partial(_roc_area, max_fpr=max_fpr or 1.0)
    if y.ndim == 2:
        return _over_columns(area, y, scores, weights, average)
    classes, codes = encode(y)
    if len(classes) <= 2 and (scores.ndim == 1 or scores.shape[1] <= 2):
        return area(codes == 1, check_score_column(scores, "y_score"), weights)

    if max_fpr not in (None, 1):
        raise ValueError(
            "Partial AUC computation not available in multiclass setting, 'max_fpr' must be set "
            f"to `None`, received `max_fpr={max_fpr}` instead"
        )
    if multi_class == "raise":
        raise ValueError("multi_class must be in ('ovo', 'ovr')")
    allowed = ("micro",) * (multi_class == "ovr") + ("macro", "weighted", None)
    if average not in allowed:
        raise ValueError(f"average must be one of {allowed} for multiclass problems")
    codes = _multiclass_columns(classes, labels, scores)[codes]
    if multi_class == "ovr":
        truth = codes[:, None] == np.arange(scores.shape[1])
        return _over_columns(area, truth, scores, weights, average)
    if average is None:
        raise NotImplementedError("average=None is not implemented for multi_class='ovo'.")
    if weights is not None:
        raise ValueError("sample_weight is not supported for multiclass one-vs-one ROC AUC.")
    return _one_against_one(codes, scores, average)


def average_precision_score(
    y_true: Data,
    y_score: Data,
    *,
    average: Average = "macro",
    pos_label: Any = 1,
    sample_weight: Data = None,
) -> Any:
    """The area under the precision-recall curve, taken in steps and not interpolated.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_labels)
        True labels, or an indicator matrix.
    y_score : array-like of shape (n_samples,) or (n_samples, n_classes)
        Scores of the positive class, or of each class.
    average : {"micro", "macro", "weighted", "samples"} or None, default="macro"
        As in `roc_auc_score`.
    pos_label : label, default=1
        The positive class, when there are two.
    sample_weight : array-like of shape (n_samples,), optional
        What each row counts for.

    Returns
    -------
    float or ndarray of shape (n_classes,)

    See Also
    --------
    precision_recall_curve : The curve itself.

    Examples
    --------
    The two positive rows rank first and third, where the precision is 1 and 2/3.

    >>> from fastml.metrics import average_precision_score
    >>> y, scores = [0, 0, 1, 0, 1], [0.1, 0.3, 0.5, 0.7, 0.9]
    >>> round(average_precision_score(y, scores), 2)
    0.83
    """
    check_arguments("average_precision_score", average=(average, _AVERAGE))
    y, scores = check_target(y_true, "y_true"), check_scores(y_score, "y_score")
    require_same_length(y, scores)
    weights = check_sample_weight(sample_weight, len(scores))
    kind = "multilabel-indicator"
    if y.ndim == 1:
        classes, codes = encode(y)
        if len(classes) == 2 and pos_label not in classes.tolist():
            raise ValueError(
                f"pos_label={pos_label} is not a valid label. It should be one of {classes}"
            )
        if len(classes) <= 2:
            scores = check_score_column(scores, "y_score")
            return _average_precision(y == pos_label, scores, weights)
        kind, y = "multiclass", codes[:, None] == np.arange(len(classes))
    if pos_label != 1:
        raise ValueError(
            f"Parameter pos_label is fixed to 1 for {kind} y_true. "
            "Do not set pos_label or set pos_label to 1."
        )
    return _over_columns(_average_precision, y, scores, weights, average)
