"""Scores of predicted numbers."""

import math
import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from fastml._base.params import ARRAY_LIKE, BOOLEAN, NONE, check_arguments, one_of
from fastml._base.types import Data, FloatArray
from fastml._base.weights import check_sample_weight
from fastml.metrics._labels import check_scores, require_same_length

_MULTIOUTPUT = one_of("raw_values", "uniform_average") | ARRAY_LIKE
_R2_MULTIOUTPUT = _MULTIOUTPUT | one_of("variance_weighted") | NONE


def _check_outputs(y_true: Data, y_pred: Data) -> tuple[FloatArray, FloatArray]:
    """Both as float64, with a row per output."""
    true, predicted = check_scores(y_true, "y_true"), check_scores(y_pred, "y_pred")
    require_same_length(true, predicted)
    true, predicted = (
        np.ascontiguousarray(y.reshape(len(y), -1).T, dtype=np.float64) for y in (true, predicted)
    )
    if len(true) != len(predicted):
        raise ValueError(
            f"y_true and y_pred have different number of output ({len(true)}!={len(predicted)})"
        )
    return true, predicted


def _mean(values: FloatArray, weights: FloatArray | None) -> FloatArray:
    return np.asarray(np.average(values, axis=1, weights=weights))


def _over_outputs(scores: FloatArray, multioutput: Data) -> Any:
    if multioutput is None or isinstance(multioutput, str):
        return scores if multioutput == "raw_values" else float(scores.mean())
    weights = check_scores(multioutput, "multioutput")
    if len(scores) == 1:
        raise ValueError("Custom weights are useful only in multi-output cases.")
    if weights.shape != scores.shape:
        raise ValueError(
            f"There must be equally many custom weights ({len(weights)}) as outputs "
            f"({len(scores)})."
        )
    return float(np.average(scores, weights=weights))


def mean_squared_error(
    y_true: Data, y_pred: Data, *, sample_weight: Data = None, multioutput: Data = "uniform_average"
) -> Any:
    """The mean squared difference of true and predicted values.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,) or (n_samples, n_outputs)
        True and predicted values.
    sample_weight : array-like of shape (n_samples,), optional
        What each row counts for.
    multioutput : {"raw_values", "uniform_average"} or array-like, default="uniform_average"
        Give each output's error, their mean, or their mean under these weights.

    Returns
    -------
    float or ndarray of shape (n_outputs,)

    See Also
    --------
    r2_score : The same error, relative to the targets' variance.

    Examples
    --------
    >>> from fastml.metrics import mean_squared_error
    >>> mean_squared_error([10, 20], [11, 17])
    5.0
    """
    check_arguments("mean_squared_error", multioutput=(multioutput, _MULTIOUTPUT))
    true, predicted = _check_outputs(y_true, y_pred)
    weights = check_sample_weight(sample_weight, true.shape[1])
    return _over_outputs(_mean((true - predicted) ** 2, weights), multioutput)


def r2_score(
    y_true: Data,
    y_pred: Data,
    *,
    sample_weight: Data = None,
    multioutput: Data = "uniform_average",
    force_finite: bool = True,
) -> Any:
    """The share of the variance that the predictions explain: 1 at best, 0 for the mean.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,) or (n_samples, n_outputs)
        True and predicted values.
    sample_weight : array-like of shape (n_samples,), optional
        What each row counts for.
    multioutput : {"raw_values", "uniform_average", "variance_weighted"} or array-like
        Give each output's score, their mean (the default), or a weighted mean.
    force_finite : bool, default=True
        Score a constant target as 1 if it is predicted exactly and else as 0, in place of NaN and
        minus infinity.

    Returns
    -------
    float or ndarray of shape (n_outputs,)

    See Also
    --------
    mean_squared_error : The same error, in the targets' squared units.

    Examples
    --------
    >>> from fastml.metrics import r2_score
    >>> r2_score([1, 2, 3], [1, 2, 4]), r2_score([1, 2, 3], [2, 2, 2])
    (0.5, 0.0)
    """
    check_arguments(
        "r2_score", multioutput=(multioutput, _R2_MULTIOUTPUT), force_finite=(force_finite, BOOLEAN)
    )
    true, predicted = _check_outputs(y_true, y_pred)
    weights = check_sample_weight(sample_weight, true.shape[1])
    if true.shape[1] < 2:
        message = "R^2 score is not well-defined with less than two samples."
        warnings.warn(message, UndefinedMetricWarning, stacklevel=2)
        return math.nan
    # Measured from one of its own values, a constant target has no variance, not even by rounding.
    deviations = true - true[:, 0 if weights is None else int(weights.argmax()), None]
    deviations -= _mean(deviations, weights)[:, None]
    # In units of the largest deviation, squares neither overflow nor vanish.
    unit = np.abs(deviations).max(axis=1, keepdims=True)
    unit[unit == 0] = 1
    variance = _mean((deviations / unit) ** 2, weights)
    with np.errstate(all="ignore"):
        error = _mean(((true - predicted) / unit) ** 2, weights)
        scores = 1 - error / variance
    if force_finite:
        scores = np.where(variance > 0, scores, error == 0)
    if isinstance(multioutput, str) and multioutput == "variance_weighted" and variance.any():
        spread = np.sqrt(variance) * unit[:, 0]
        with np.errstate(invalid="ignore"):
            return float(np.average(scores, weights=(spread / spread.max()) ** 2))
    return _over_outputs(scores, multioutput)
