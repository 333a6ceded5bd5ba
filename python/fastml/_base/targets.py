"""Checks of the target y: class labels and regression values."""

from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d

from fastml._base.types import Array, Data, FloatArray, IntArray
from fastml._base.validation import plain_array, require_finite, without_int128


def _as_target(y: Data, n_rows: int, dtype: Any, multi_output: bool) -> Array:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if np.ma.is_masked(y):
        raise ValueError("Input y contains masked values. Drop those rows.")
    if not (type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "biuf"):
        y = without_int128(y, keep_whole=dtype is None)
        y = check_array(y, ensure_2d=False, dtype=dtype, ensure_all_finite=False, input_name="y")
        if not multi_output:
            y = column_or_1d(y, warn=True)
    if len(y) != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: X has {n_rows} rows "
            f"and y has {len(y)}."
        )
    return plain_array(y, dtype)


def check_values(y: Data, n_rows: int, *, multi_output: bool = False) -> FloatArray:
    """A finite regression target: one-dimensional, or as it came if ``multi_output``."""
    values = _as_target(y, n_rows, np.float64, multi_output)
    require_finite(values, "y")
    return values


def check_labels(y: Data, n_rows: int, *, multi_output: bool = False) -> Array:
    """Class labels: one-dimensional, or as they came if ``multi_output``."""
    labels = _as_target(y, n_rows, None, multi_output)
    if labels.dtype.kind == "f":
        require_finite(labels.astype(np.float64), "y")
    elif labels.dtype.kind == "O":
        kinds = set(map(type, labels.flat))
        if len(kinds) > 1 and not all(issubclass(kind, str) for kind in kinds):
            names = ", ".join(sorted(kind.__name__ for kind in kinds))
            raise ValueError(
                f"Input y contains NaN or labels of several types ({names}). "
                "Drop rows without a label, and give all labels one type."
            )
    # scikit-learn would sort the objects, only to find that text is a label.
    is_text = labels.dtype.kind == "O" and isinstance(next(labels.flat, None), str)
    if labels.dtype.kind not in "biuU" and not is_text:
        check_classification_targets(labels)
    return labels


def encode_labels(labels: Array, *, min_classes: int = 2) -> tuple[Array, IntArray]:
    """The sorted classes of one column of checked labels, and each row's int32 index in them."""
    codes: Array
    if labels.dtype.kind in "iu" and labels.min() >= 0 and labels.max() < len(labels):
        # Counting needs no sort.
        present = np.bincount(labels.astype(np.intp, copy=False)) > 0
        classes = np.flatnonzero(present).astype(labels.dtype)
        codes = (np.cumsum(present, dtype=np.int32) - 1)[labels]
    elif labels.dtype == object and labels.ndim == 1:
        # Python objects are slow to compare, so only the distinct ones are sorted.
        given = labels.tolist()
        classes = np.sort(np.fromiter(dict.fromkeys(given), object))
        index = {label: at for at, label in enumerate(classes.tolist())}
        codes = np.fromiter(map(index.__getitem__, given), np.int32, len(given))
    else:
        classes, codes = np.unique(labels, return_inverse=True)
    if len(classes) < min_classes:
        raise ValueError(
            f"y must hold at least {min_classes} classes; got {len(classes)} class: "
            f"{classes.tolist()}. Add rows of another class."
        )
    return classes, codes.astype(np.int32, copy=False)


def index_labels(labels: Array, classes: Array) -> IntArray:
    """Each checked label's int32 index in ``classes``, which must hold it."""
    present, codes = encode_labels(labels, min_classes=1)
    index = {label: at for at, label in enumerate(classes.tolist())}
    if unknown := [label for label in present.tolist() if label not in index]:
        raise ValueError(
            f"The target label(s) {unknown} in y do not exist in the initial classes "
            f"{classes.tolist()}"
        )
    return np.array([index[label] for label in present.tolist()], dtype=np.int32)[codes]


def check_batch_labels(
    y: Data, n_rows: int, classes: Data, known: Array | None
) -> tuple[Array, IntArray]:
    """``encode_labels`` for ``partial_fit``: ``known`` are the classes of earlier calls, if any."""
    if known is None:
        if classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        known = np.unique(check_labels(classes, len(classes)))
    elif classes is not None and not np.array_equal(np.unique(classes), known):
        raise ValueError(
            f"`classes={classes!r}` is not the same as on last call to partial_fit, was: {known!r}"
        )
    return known, index_labels(check_labels(y, n_rows), known)
