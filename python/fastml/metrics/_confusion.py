"""The confusion matrix, and scores of the matrix as a whole."""

import warnings
from typing import Literal

import numpy as np

from fastml._base.memory import require_memory
from fastml._base.params import BOOLEAN, NONE, check_arguments, one_of
from fastml._base.types import Array, Data
from fastml.metrics._labels import Predictions, class_totals, positions

_NORMALIZE = one_of("true", "pred", "all") | NONE
_SUMMED_AXIS = {"true": 1, "pred": 0, "all": None}


def confusion_matrix(
    y_true: Data,
    y_pred: Data,
    *,
    labels: Data = None,
    sample_weight: Data = None,
    normalize: Literal["true", "pred", "all"] | None = None,
) -> Array:
    """Count the rows of each true class that were predicted as each class.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,)
        True and predicted labels.
    labels : array-like, optional
        The classes to report, in order. By default all that occur, sorted.
    sample_weight : array-like of shape (n_samples,), optional
        What each row counts for.
    normalize : {"true", "pred", "all"}, optional
        Make each row, each column or the whole matrix sum to 1.

    Returns
    -------
    ndarray of shape (n_classes, n_classes)
        True classes in rows, predicted classes in columns.

    See Also
    --------
    fastml.plot.confusion_matrix : Draws it.

    Examples
    --------
    One cat was taken for a dog.

    >>> from fastml.metrics import confusion_matrix
    >>> confusion_matrix(["cat", "cat", "cat", "dog"], ["cat", "cat", "dog", "dog"]).tolist()
    [[2, 1], [0, 1]]
    """
    check_arguments("confusion_matrix", normalize=(normalize, _NORMALIZE))
    given = Predictions.check(y_true, y_pred, sample_weight)
    classes, true, predicted = given.encoded()
    size = side = len(classes)
    if labels is not None:
        if (size := len(labels)) == 0:
            raise ValueError("'labels' should contain at least one label.")
        # Other classes gather in a last row and column, which are dropped.
        side = size + 1
        places = positions(classes.tolist(), np.asarray(labels)) % side
        true, predicted = places[true], places[predicted]
        if true.min() == size:
            raise ValueError("At least one label specified must be in y_true")
    require_memory(8 * side**2, f"A confusion matrix of {size:,} classes", "Pass fewer labels.")
    cells = true * side
    cells += predicted
    matrix: Array = np.bincount(cells, given.weights, side**2).reshape(side, side)[:size, :size]
    if size == 1:
        warnings.warn(
            "A single label was found in 'y_true' and 'y_pred'. Pass all classes as 'labels' to "
            "get the full matrix.",
            stacklevel=2,
        )
    if normalize is not None:
        totals = matrix.sum(axis=_SUMMED_AXIS[normalize], keepdims=True)
        return np.asarray(matrix / np.where(totals > 0, totals, 1))
    counts_are_whole = sample_weight is None or np.asarray(sample_weight).dtype.kind in "biu"
    fits = counts_are_whole and matrix.max() < 2.0**63
    return np.ascontiguousarray(matrix, dtype=np.int64 if fits else np.float64)


def accuracy_score(
    y_true: Data, y_pred: Data, *, normalize: bool = True, sample_weight: Data = None
) -> float:
    """The share of rows predicted right; with several labels a row, all must be right.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,) or (n_samples, n_labels)
        True and predicted labels, or indicator matrices.
    normalize : bool, default=True
        If False, give the number of rows and not their share.
    sample_weight : array-like of shape (n_samples,), optional
        What each row counts for.

    Returns
    -------
    float

    See Also
    --------
    confusion_matrix : Shows which classes are confused.

    Examples
    --------
    >>> from fastml.metrics import accuracy_score
    >>> accuracy_score(["cat", "cat", "dog", "dog"], ["cat", "dog", "dog", "dog"])
    0.75
    """
    check_arguments("accuracy_score", normalize=(normalize, BOOLEAN))
    given = Predictions.check(y_true, y_pred, sample_weight)
    if given.is_multilabel:
        is_right = (given.true != given.predicted).sum(axis=1) == 0
    else:
        is_right = given.true == given.predicted
    if given.weights is None:
        right, total = np.count_nonzero(is_right), len(is_right)
    else:
        right, total = (given.weights * is_right).sum(), given.weights.sum()
    return float(right / total if normalize else right)


def matthews_corrcoef(y_true: Data, y_pred: Data, *, sample_weight: Data = None) -> float:
    """The correlation of true and predicted classes: 1 if they agree, 0 by chance.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,)
        True and predicted labels, of any number of classes.
    sample_weight : array-like of shape (n_samples,), optional
        What each row counts for.

    Returns
    -------
    float
        From -1 to 1, and 0 if either side has one class.

    See Also
    --------
    confusion_matrix : The counts that it sums up.

    Examples
    --------
    Always naming the common class is right three times in four, but scores 0.

    >>> from fastml.metrics import matthews_corrcoef
    >>> matthews_corrcoef([0, 0, 0, 1], [0, 0, 0, 0])
    0.0
    """
    given = Predictions.check(y_true, y_pred, sample_weight)
    classes, true, predicted = given.encoded()
    totals = class_totals(true, predicted, given.weights, len(classes))
    if np.count_nonzero(totals[1:], axis=1).min() < 2:
        return 0.0
    # Shares can neither overflow nor underflow, whatever the counts and weights.
    found, called, actual = totals / totals[2].sum()
    spread = np.sqrt((called @ (1 - called)) * (actual @ (1 - actual)))
    return float(np.clip((found - called * actual).sum() / spread, -1, 1)) if spread else 0.0
