"""Sample and class weights."""

import numbers

import numpy as np
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.validation import check_array

from fastml._base.types import Array, Data, FloatArray, IntArray
from fastml._base.validation import plain_array, without_int128


def check_sample_weight(sample_weight: Data, n_rows: int) -> FloatArray | None:
    """One finite, non-negative float64 weight per row, not all zero; ``None`` stays ``None``."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, numbers.Real):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_array(
        without_int128(sample_weight), ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight.shape == {weights.shape}, expected {(n_rows,)}: one weight per row."
        )
    if weights.min() < 0:
        raise ValueError(
            "Negative values in data passed to `sample_weight`. Use 0 to leave a row out."
        )
    if not weights.any():
        raise ValueError("sample_weight must contain at least one non-zero weight.")
    return plain_array(weights)


def class_weights(
    class_weight: Data, classes: Array, codes: IntArray, sample_weight: FloatArray | None = None
) -> FloatArray:
    """One weight per class. Under ``"balanced"``, a class whose rows all weigh 0 gets 0."""
    if class_weight is None:
        return np.ones(len(classes))
    weights: FloatArray
    if isinstance(class_weight, str):
        totals = np.bincount(codes, sample_weight, minlength=len(classes))
        share = totals.sum() / np.count_nonzero(totals)
        weights = np.zeros(len(classes))
        np.divide(share, totals, out=weights, where=totals > 0)
        return weights
    weights = compute_class_weight(class_weight, classes=classes, y=classes)
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise ValueError("class_weight must be finite, non-negative and not all zero.")
    return weights
