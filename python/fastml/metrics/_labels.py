"""Checks and integer codes for the labels that metrics compare."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
import scipy.sparse
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_array, column_or_1d

from fastml._base.types import Array, Data, FloatArray, IntArray
from fastml._base.weights import check_sample_weight

# Labels read to guess the classes of a long text array, which is slow to sort.
_SAMPLE_SIZE = 1024

Average: TypeAlias = Literal["binary", "micro", "macro", "weighted", "samples"] | None


def require_same_length(*arrays: Data) -> None:
    """Raise ``ValueError`` unless all arrays have as many rows."""
    lengths = [array.shape[0] for array in arrays]
    if len(set(lengths)) > 1:
        raise ValueError(f"Found input variables with inconsistent numbers of samples: {lengths}")


def _check_column(y: Array, name: str) -> Array:
    if y.dtype.kind == "O":
        kinds = set(map(type, y))
        if all(issubclass(kind, str) for kind in kinds):
            return y
        if any(issubclass(kind, str) for kind in kinds) or np.array(list(y)).dtype.kind == "O":
            raise ValueError(
                f"Input {name} contains missing values or labels of several types. "
                "Drop rows without a label, and give all labels one type."
            )
        y = np.array(list(y))
    if y.dtype.kind == "S":
        raise TypeError("Support for labels represented as bytes is not supported. Decode them.")
    if y.ndim != 1 or y.dtype.kind not in "biufUT":
        raise ValueError(f"{name} must hold integers, booleans or text, one label per row.")
    if y.dtype.kind == "f":
        if not np.isfinite(y).all():
            problem = "NaN" if np.isnan(y).any() else "infinity"
            raise ValueError(f"Input {name} contains {problem}. Drop those rows.")
        if (y != np.rint(y)).any():
            raise ValueError(
                f"{name} must hold class labels: continuous is not supported. "
                "Threshold the scores, or use a regression metric."
            )
    return y


def check_target(y: Data, name: str) -> Data:
    """One label per row, or a two-dimensional (possibly sparse) matrix of 0s and 1s."""
    if np.ma.is_masked(y):
        raise ValueError(f"Input {name} contains masked values. Drop those rows.")
    values = y if scipy.sparse.issparse(y) else np.asarray(y)
    if values.ndim == 0:
        raise ValueError(f"Expected array-like (array or non-string sequence) {name}, got {y!r}.")
    if values.shape[0] == 0:
        raise ValueError(f"Found empty input array {name}; a minimum of 1 sample is required.")
    if values.ndim == 1 or values.shape[1:] == (1,):
        if not isinstance(values, np.ndarray):
            raise TypeError("Sparse input is only supported when targets are of multilabel type.")
        return _check_column(values.ravel(), name)
    if (kind := type_of_target(y, input_name=name)) != "multilabel-indicator":
        raise ValueError(f"{kind} is not supported: give {name} one label a row, or 0s and 1s.")
    return values


def check_scores(scores: Data, name: str) -> Array:
    """Finite numbers, one or several per row."""
    if np.ma.is_masked(scores):
        raise ValueError(f"Input {name} contains masked values. Drop those rows.")
    is_plain = type(scores) is np.ndarray and scores.dtype.kind == "f" and scores.ndim in (1, 2)
    if not (is_plain and scores.size and np.isfinite(scores).all()):
        scores = check_array(scores, ensure_2d=False, input_name=name)
    return np.asarray(scores)


def check_score_column(scores: Data, name: str) -> Array:
    """One finite number per row."""
    values = check_scores(scores, name)
    return values if values.ndim == 1 else np.asarray(column_or_1d(values, input_name=name))


def is_text(labels: Array) -> bool:
    """Whether checked labels are text."""
    return labels.dtype.kind in "OUT"


def _encode_dense_range(y: Array, low: int, high: int) -> tuple[Array, IntArray]:
    codes = y.astype(np.intp, copy=False)
    if low:
        codes = codes - low
    present = np.ones(high - low + 1, bool) if high - low < 2 else np.bincount(codes) > 0
    classes = (np.flatnonzero(present) + low).astype(y.dtype)
    return classes, codes if present.all() else np.cumsum(present, dtype=np.intp)[codes] - 1


def encode(y: Array) -> tuple[Array, IntArray]:
    """The sorted classes and each row's index in them, without sorting the rows."""
    if y.dtype.kind == "O":
        index = {label: at for at, label in enumerate(sorted(set(y)))}
        codes = np.fromiter(map(index.__getitem__, y), np.intp, len(y))
        return np.array(list(index), dtype=object), codes
    if not is_text(y):
        low, high = int(y.min()), int(y.max())
        if high - low < len(y) and max(-low, high) < 2**62:
            return _encode_dense_range(y, low, high)
    classes = np.unique(y[:: max(1, len(y) // _SAMPLE_SIZE)])
    codes = np.searchsorted(classes, y)
    if (unseen := classes.take(codes, mode="clip") != y).any():
        classes = np.union1d(classes, y[unseen])
        codes = np.searchsorted(classes, y)
    return classes, codes


def positions(labels: Data, classes: Array) -> IntArray:
    """The index of each label among the classes, or -1."""
    index = {label: at for at, label in enumerate(classes.tolist())}
    return np.array([index.get(label, -1) for label in labels], dtype=np.intp)


@dataclass(frozen=True)
class Predictions:
    """True and predicted labels of one kind and length, and the weights of their rows."""

    true: Data
    predicted: Data
    weights: FloatArray | None

    @classmethod
    def check(cls, y_true: Data, y_pred: Data, sample_weight: Data) -> "Predictions":
        """Check a metric's arguments. Indicator matrices become sparse and boolean."""
        true, predicted = check_target(y_true, "y_true"), check_target(y_pred, "y_pred")
        require_same_length(true, predicted)
        if true.ndim != predicted.ndim:
            raise ValueError(
                "Classification metrics can't handle a mix of multilabel-indicator and "
                "single-label targets."
            )
        if true.shape != predicted.shape:
            raise ValueError("y_true and y_pred have different numbers of labels (columns).")
        if true.ndim == 2:
            true, predicted = (scipy.sparse.csr_array(y != 0) for y in (true, predicted))
        elif is_text(true) != is_text(predicted):
            raise ValueError("Mix of label input types (string and number) in y_true and y_pred.")
        return cls(true, predicted, check_sample_weight(sample_weight, true.shape[0]))

    @property
    def is_multilabel(self) -> bool:
        """Whether the labels are indicator matrices."""
        return bool(self.true.ndim == 2)

    def encoded(self) -> tuple[Array, IntArray, IntArray]:
        """The classes on either side, and the true and predicted indices in them."""
        if self.is_multilabel:
            raise ValueError("multilabel-indicator is not supported by this metric.")
        sides = encode(self.true), encode(self.predicted)
        classes = np.union1d(sides[0][0], sides[1][0])
        true, predicted = (
            codes if len(own) == len(classes) else np.searchsorted(classes, own)[codes]
            for own, codes in sides
        )
        return classes, true, predicted


def class_totals(
    true: IntArray, predicted: IntArray, weights: FloatArray | None, n_classes: int
) -> Array:
    """Three rows, with a column per class: the weight found, predicted and true."""
    is_right = true == predicted
    found = np.bincount(true, is_right if weights is None else is_right * weights, n_classes)
    totals = np.array([found, *(np.bincount(y, weights, n_classes) for y in (predicted, true))])
    return totals.astype(np.int64) if weights is None else totals
