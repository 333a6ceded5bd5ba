"""The logarithmic loss of predicted probabilities."""

import warnings

import numpy as np

from fastml._base.params import BOOLEAN, check_arguments
from fastml._base.types import Array, Data, FloatArray, IntArray
from fastml._base.weights import check_sample_weight
from fastml.metrics._labels import (
    check_scores,
    check_target,
    encode,
    positions,
    require_same_length,
)


def _check_probabilities(y_proba: Data) -> FloatArray:
    values = check_scores(y_proba, "y_proba")
    values = values.reshape(len(values), -1)
    if values.dtype.kind != "f":
        values = values.astype(np.float64)
    if values.max() > 1:
        raise ValueError(f"y_prob contains values greater than 1: {values.max()}")
    if values.min() < 0:
        raise ValueError(f"y_prob contains values lower than 0: {values.min()}")
    if values.shape[1] == 1:
        return np.hstack([1 - values, values])
    if np.abs(values.sum(axis=1) - 1).max() > np.sqrt(np.finfo(values.dtype).eps):
        warnings.warn("The y_prob values do not sum to one. Pass probabilities.", stacklevel=3)
    return values


def _true_columns(y: Array, labels: Data) -> tuple[IntArray, int]:
    """Each row's column among the probabilities, and the number of columns to expect."""
    classes, codes = encode(y)
    if labels is None:
        if len(classes) == 1:
            raise ValueError(
                f"y_true contains only one label ({classes[0]}). Please provide the list of all "
                "expected class labels explicitly through the labels argument."
            )
        return codes, len(classes)
    ordered = np.unique(labels)
    if len(ordered) < 2:
        raise ValueError(f"The labels array needs to contain at least two labels, got {ordered}.")
    if not np.array_equal(ordered, labels):
        warnings.warn(
            f"Labels passed were {labels}, but the columns of y_proba are read in sorted order: "
            f"{ordered.tolist()}.",
            stacklevel=3,
        )
    columns = positions(classes.tolist(), ordered)
    if columns.min() < 0:
        raise ValueError(
            f"y_true contains values {set(classes[columns < 0].tolist())} not belonging to the "
            f"passed labels {labels}."
        )
    return columns[codes], len(ordered)


def log_loss(
    y_true: Data,
    y_proba: Data = None,
    *,
    normalize: bool = True,
    sample_weight: Data = None,
    labels: Data = None,
    y_pred: Data = None,
) -> float:
    """The mean negative natural logarithm of the probability given to the true class.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_classes)
        True labels, or an indicator matrix.
    y_proba : array-like of shape (n_samples, n_classes) or (n_samples,)
        Probabilities of the sorted classes, or of the greater of two. They are kept one machine
        epsilon away from 0 and 1.
    normalize : bool, default=True
        If False, give the sum and not the mean.
    sample_weight : array-like of shape (n_samples,), optional
        What each row counts for.
    labels : array-like, optional
        All classes, if ``y_true`` lacks some.
    y_pred : array-like, optional
        scikit-learn's older name for ``y_proba``.

    Returns
    -------
    float

    Examples
    --------
    A coin toss costs ln 2, and a confident mistake far more.

    >>> from fastml.metrics import log_loss
    >>> round(log_loss([0, 1], [0.5, 0.5]), 2), round(log_loss([0, 1], [0.99, 0.5]), 2)
    (0.69, 2.65)
    """
    check_arguments("log_loss", normalize=(normalize, BOOLEAN))
    if (y_proba is None) == (y_pred is None):
        raise ValueError("Pass the probabilities once, as `y_proba`.")
    y = check_target(y_true, "y_true")
    probabilities = _check_probabilities(y_pred if y_proba is None else y_proba)
    require_same_length(y, probabilities)
    weights = check_sample_weight(sample_weight, len(probabilities))
    if y.ndim == 1:
        rows, (columns, n_classes) = np.arange(len(y)), _true_columns(y, labels)
    else:
        (rows, columns), n_classes = (y == 1).nonzero(), y.shape[1]
    if n_classes != probabilities.shape[1]:
        raise ValueError(
            f"y_true and y_prob contain different number of classes: {n_classes} vs "
            f"{probabilities.shape[1]}. Pass one class per column as 'labels'."
        )
    eps = np.finfo(probabilities.dtype).eps
    losses = -np.log(np.clip(probabilities[rows, columns], eps, 1 - eps), dtype=np.float64)
    if weights is None:
        return float(losses.sum() / (len(probabilities) if normalize else 1))
    return float((losses * weights[rows]).sum() / (weights.sum() if normalize else 1))
