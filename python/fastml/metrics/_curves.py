"""What a binary classifier gets right and wrong at each threshold of its scores."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from fastml._base.params import BOOLEAN, check_arguments, real
from fastml._base.types import Array, BoolArray, Data, FloatArray
from fastml._base.weights import check_sample_weight
from fastml.metrics._labels import check_score_column, check_target, encode, require_same_length


@dataclass(frozen=True)
class Sweep:
    """The distinct scores, descending, and the weight of each class at or above each."""

    thresholds: Array
    false_positives: FloatArray
    true_positives: FloatArray

    @classmethod
    def of(cls, is_positive: BoolArray, scores: Array, weights: FloatArray | None) -> "Sweep":
        """Sweep checked scores. Rows without weight add no threshold."""
        order = np.argsort(scores)[::-1]
        if weights is not None:
            order = order[weights[order] > 0]
        scores, is_positive = scores[order], is_positive[order]
        ends = np.flatnonzero(np.append(scores[1:] != scores[:-1], True))
        if weights is None:
            hits: FloatArray = np.cumsum(is_positive)[ends].astype(np.float64)
            return cls(scores[ends], ends + 1 - hits, hits)
        weights = weights[order]
        alarms, hits = (np.cumsum(weights * side)[ends] for side in (~is_positive, is_positive))
        return cls(scores[ends], alarms, hits)

    def thinned(self, keep_inner: BoolArray) -> "Sweep":
        """Both ends, and the chosen thresholds between them."""
        if len(self.thresholds) <= 2:
            return self
        keep = np.flatnonzero(np.concatenate([[True], keep_inner, [True]]))
        return Sweep(self.thresholds[keep], self.false_positives[keep], self.true_positives[keep])

    def roc(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """False- and true-positive rates and thresholds, from the point that flags nothing."""
        return (
            _rates(self.false_positives, "No negative samples in y_true, false"),
            _rates(self.true_positives, "No positive samples in y_true, true"),
            np.concatenate([[np.inf], self.thresholds], dtype=np.float64),
        )

    def precision_and_recall(self) -> tuple[FloatArray, FloatArray]:
        """Both at each threshold."""
        hits = self.true_positives
        if hits[-1] == 0:
            warnings.warn(
                "No positive class found in y_true, recall is set to one for all thresholds.",
                stacklevel=3,
            )
            return hits, np.ones_like(hits)
        return hits / (hits + self.false_positives), hits / hits[-1]


def _rates(counts: FloatArray, if_empty: str) -> FloatArray:
    if counts[-1] == 0:
        message = f"{if_empty} positive value should be meaningless: it is NaN."
        warnings.warn(message, UndefinedMetricWarning, stacklevel=4)
        return np.full(len(counts) + 1, np.nan)
    return np.concatenate([[0.0], counts / counts[-1]])


def _checked_sweep(y_true: Data, y_score: Data, pos_label: Any, sample_weight: Data) -> Sweep:
    y, scores = check_target(y_true, "y_true"), check_score_column(y_score, "y_score")
    require_same_length(y, scores)
    if y.ndim == 2:
        raise ValueError("multilabel-indicator format is not supported. Pass one column.")
    if pos_label is None:
        pos_label, classes = 1, encode(y)[0].tolist()
        if len(classes) > 2:
            raise ValueError("multiclass format is not supported. Name one class as pos_label.")
        if not (set(classes) <= {0, 1} or set(classes) <= {-1, 1}):
            raise ValueError(
                f"y_true takes value in {{{', '.join(map(repr, classes))}}} and pos_label is not "
                "specified: either make y_true take value in {0, 1} or {-1, 1} or pass pos_label "
                "explicitly."
            )
    return Sweep.of(y == pos_label, scores, check_sample_weight(sample_weight, len(y)))


def roc_curve(
    y_true: Data,
    y_score: Data,
    *,
    pos_label: Any = None,
    sample_weight: Data = None,
    drop_intermediate: bool = True,
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """The false- and true-positive rates of flagging the rows at or above each threshold.

    Parameters
    ----------
    y_true, y_score : array-like of shape (n_samples,)
        True labels, and scores that are higher for the positive class.
    pos_label : label, optional
        The positive class. Needed unless the labels are 0 and 1, or -1 and 1.
    sample_weight : array-like of shape (n_samples,), optional
        What each row counts for.
    drop_intermediate : bool, default=True
        Leave out points that lie midway between their neighbours.

    Returns
    -------
    fpr, tpr, thresholds : ndarray
        The thresholds descend from infinity.

    See Also
    --------
    operating_point : Chooses a threshold on it.
    fastml.plot.roc : Draws it.

    Examples
    --------
    >>> from fastml.metrics import roc_curve
    >>> y, scores = [0, 0, 1, 0, 1], [0.1, 0.3, 0.5, 0.7, 0.9]
    >>> fpr, tpr, thresholds = roc_curve(y, scores)
    >>> fpr.round(2).tolist(), tpr.tolist(), thresholds.tolist()
    ([0.0, 0.0, 0.33, 0.33, 1.0], [0.0, 0.5, 0.5, 1.0, 1.0], [inf, 0.9, 0.7, 0.5, 0.1])
    """
    check_arguments("roc_curve", drop_intermediate=(drop_intermediate, BOOLEAN))
    sweep = _checked_sweep(y_true, y_score, pos_label, sample_weight)
    if drop_intermediate:
        bends = np.logical_or(np.diff(sweep.false_positives, 2), np.diff(sweep.true_positives, 2))
        sweep = sweep.thinned(bends)
    return sweep.roc()


def precision_recall_curve(
    y_true: Data,
    y_score: Data,
    *,
    pos_label: Any = None,
    sample_weight: Data = None,
    drop_intermediate: bool = False,
) -> tuple[FloatArray, FloatArray, Array]:
    """The precision and recall of flagging the rows at or above each threshold.

    Parameters
    ----------
    y_true, y_score : array-like of shape (n_samples,)
        True labels, and scores that are higher for the positive class.
    pos_label : label, optional
        The positive class. Needed unless the labels are 0 and 1, or -1 and 1.
    sample_weight : array-like of shape (n_samples,), optional
        What each row counts for.
    drop_intermediate : bool, default=False
        Leave out points whose recall equals that of both neighbours.

    Returns
    -------
    precision, recall, thresholds : ndarray
        The thresholds ascend. A last point, of precision 1 and recall 0, has no threshold.

    See Also
    --------
    average_precision_score : The area under it.

    Examples
    --------
    >>> from fastml.metrics import precision_recall_curve
    >>> y, scores = [0, 0, 1, 0, 1], [0.1, 0.3, 0.5, 0.7, 0.9]
    >>> precision, recall, thresholds = precision_recall_curve(y, scores)
    >>> precision.round(2).tolist(), recall.tolist()
    ([0.4, 0.5, 0.67, 0.5, 1.0, 1.0], [1.0, 1.0, 1.0, 0.5, 0.5, 0.0])
    """
    check_arguments("precision_recall_curve", drop_intermediate=(drop_intermediate, BOOLEAN))
    sweep = _checked_sweep(y_true, y_score, pos_label, sample_weight)
    if drop_intermediate:
        sweep = sweep.thinned(sweep.true_positives[2:] != sweep.true_positives[:-2])
    precision, recall = sweep.precision_and_recall()
    return np.append(precision[::-1], 1.0), np.append(recall[::-1], 0.0), sweep.thresholds[::-1]


@dataclass(frozen=True)
class OperatingPoint:
    """A threshold, and the rates of flagging the rows with ``score >= threshold``.

    Attributes
    ----------
    threshold : float
        Infinite if no positive row can be flagged within the limit.
    fpr, tpr : float
        The shares of the negative and of the positive rows that are flagged.

    See Also
    --------
    operating_point : Returns it.

    Examples
    --------
    >>> from fastml.metrics import operating_point
    >>> y, scores = [0, 0, 1, 0, 1], [0.1, 0.3, 0.5, 0.7, 0.9]
    >>> point = operating_point(y, scores, max_fpr=0.4)
    >>> point.threshold, round(point.fpr, 2), point.tpr
    (0.5, 0.33, 1.0)
    """

    threshold: float
    fpr: float
    tpr: float


def operating_point(
    y: Data, scores: Data, *, max_fpr: float, pos_label: Any = None, sample_weight: Data = None
) -> OperatingPoint:
    """The threshold that finds the most positives within a false-positive rate.

    Of thresholds that find as many, the highest is chosen, which flags the fewest negatives.
    Choose it on rows that the model was not trained on.

    Parameters
    ----------
    y, scores : array-like of shape (n_samples,)
        True labels, and scores that are higher for the positive class.
    max_fpr : float
        The largest share of the negative rows that may be flagged, from 0 to 1.
    pos_label : label, optional
        The positive class. Needed unless the labels are 0 and 1, or -1 and 1.
    sample_weight : array-like of shape (n_samples,), optional
        What each row counts for.

    Returns
    -------
    OperatingPoint
        ``threshold``, ``fpr`` and ``tpr``.

    See Also
    --------
    roc_curve : The rates at every threshold.

    Examples
    --------
    With no false alarm allowed, half of the positive rows can be found.

    >>> from fastml.metrics import operating_point
    >>> y, scores = [0, 0, 1, 0, 1], [0.1, 0.3, 0.5, 0.7, 0.9]
    >>> operating_point(y, scores, max_fpr=0)
    OperatingPoint(threshold=0.9, fpr=0.0, tpr=0.5)
    """
    check_arguments("operating_point", max_fpr=(max_fpr, real(0.0, 1.0, "[]")))
    sweep = _checked_sweep(y, scores, pos_label, sample_weight)
    if not (sweep.false_positives[-1] and sweep.true_positives[-1]):
        raise ValueError("y must hold both positive and negative rows. Check y and pos_label.")
    fpr, tpr, thresholds = sweep.roc()
    last_allowed = np.searchsorted(fpr, max_fpr, side="right") - 1
    best = np.searchsorted(tpr, tpr[last_allowed])
    return OperatingPoint(float(thresholds[best]), float(fpr[best]), float(tpr[best]))
