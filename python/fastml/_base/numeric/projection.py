"""Linear maps of rows: the scores of linear models, and coordinates along directions."""

import numpy as np

from fastml._base.estimator import Estimator
from fastml._base.sparse import kernel_rows
from fastml._base.types import Array, Data, FloatArray, Matrix
from fastml._base.validation import check_features, plain_array, require_finite
from fastml._core import projection

# NumPy's argmax pays for a call per row, which a row of this length repays.
_LONG_ROW = 32


def check_rows_to_map(estimator: Estimator, X: Data, *, sparse: bool = True) -> Matrix:
    """``check_features``, without the passes and copies that ``linear_map`` makes needless."""
    return check_features(estimator, X, sparse=sparse, check_finite=False, any_order=True)


def linear_map(
    X: Matrix, weights: FloatArray, offsets: Data = 0.0, *, centre: FloatArray | None = None
) -> tuple[FloatArray, bool]:
    """``(X - centre) @ weights.T + offsets``, and whether all the products are finite.

    X is read once, where it stands. A NaN or an infinity in it raises ``ValueError``.
    """
    dtype = np.promote_types(X.dtype, weights.dtype)
    added = np.empty(len(weights))
    added[:] = offsets
    if isinstance(X, np.ndarray):
        X = X if X.flags.forc and X.flags.aligned else plain_array(X)
        centre = None if centre is None else plain_array(centre, dtype)
        result, is_finite = projection.project(X, centre, plain_array(weights, dtype), added)
    else:
        if centre is not None:
            # Centring would fill the matrix, so float64 takes the cancellation.
            added -= np.einsum("ij,j->i", weights, centre, dtype=np.float64)
        factors = weights.T.astype(dtype, copy=False)
        # Many entries repay a copy in which the weights of one column lie together.
        if len(X.data) > X.shape[1] or not (factors.flags.forc and factors.flags.aligned):
            factors = plain_array(factors)
        result, is_finite = projection.sparse_times(kernel_rows(X), factors, added)
    if not (is_finite and len(weights)):
        require_finite(X)
    return result, is_finite


def project(X: Matrix, centre: FloatArray, directions: FloatArray) -> FloatArray:
    """``(X - centre) @ directions.T`` without a copy of X, and accurate far from the origin."""
    return linear_map(X, directions, centre=centre)[0]


def best_classes(classes: Data, scores: FloatArray) -> Array:
    """For each row, the first class with the highest score."""
    is_long = scores.shape[1] >= _LONG_ROW
    best = scores.argmax(axis=1) if is_long else projection.best_columns(plain_array(scores))
    return np.asarray(classes).take(best)


def with_fixed_signs(directions: FloatArray) -> FloatArray:
    """The rows, each turned so that its entry of largest size is positive."""
    largest = np.take_along_axis(directions, np.abs(directions).argmax(axis=1)[:, None], axis=1)
    return np.where(largest < 0, -directions, directions)
