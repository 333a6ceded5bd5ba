"""What the least-squares estimators share: the check of their input, and their intercept."""

from typing import Any

import numpy as np

from fastml._base.estimator import Estimator
from fastml._base.targets import check_values
from fastml._base.types import Array, Data, FloatArray
from fastml._base.validation import check_fit_features
from fastml._base.weights import check_sample_weight
from fastml._linear._models import LinearModel
from fastml._solvers import Regression


def check_regression(
    estimator: Estimator, X: Data, y: Data, sample_weight: Data, *, multi_output: bool = True
) -> tuple[Regression, bool]:
    """The checked problem, and whether y came as a vector."""
    X = check_fit_features(estimator, X, sparse=True, check_finite=False)
    y = check_values(y, X.shape[0], multi_output=multi_output)
    weights = check_sample_weight(sample_weight, len(y))
    return Regression(X, y.reshape(len(y), -1), weights, estimator.fit_intercept), y.ndim == 1


def set_line(
    model: LinearModel,
    coef: FloatArray,
    means: tuple[FloatArray, FloatArray],
    *,
    vector_target: bool,
    dtype: Any = np.float64,
    flatten_column: bool = True,
) -> None:
    """Set ``coef_`` from a row per target, and ``intercept_`` to pass through the means.

    As in scikit-learn, most models flatten ``coef_`` also for a y of one column.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        rounded: Array = np.ascontiguousarray(coef, dtype=dtype)
        # Not by BLAS, whose threads would spin against those of the next kernel.
        intercept = (means[1] - np.einsum("ij,j->i", rounded, means[0])).astype(dtype)
    if not np.isfinite(intercept).all():
        raise ValueError(f"The coefficients overflow {rounded.dtype}. Scale X and y nearer to 1.")
    model.coef_ = rounded[0] if len(coef) == 1 and (vector_target or flatten_column) else rounded
    model.intercept_ = intercept[0] if vector_target else intercept
    if not model.fit_intercept:
        model.intercept_ = 0.0
