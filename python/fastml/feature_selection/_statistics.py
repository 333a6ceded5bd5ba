"""Correlation, F and chi-squared scores of each column against the target."""

import numpy as np
import scipy.sparse
import scipy.special

from fastml._base.batches import batches
from fastml._base.numeric.class_moments import ClassMoments
from fastml._base.params import BOOLEAN, check_arguments
from fastml._base.sparse import to_dense
from fastml._base.targets import check_labels, check_values, encode_labels
from fastml._base.types import Data, FloatArray, IntArray, Matrix
from fastml._base.validation import check_matrix

# Dense rows are centred this many cells at a time, so that they stay in cache.
_BLOCK_CELLS = 2**16


def _sparse_moments(X: Matrix, codes: IntArray, n_classes: int) -> ClassMoments:
    counts = np.bincount(codes, minlength=n_classes).astype(float)
    weights = np.repeat(counts[:, None], X.shape[1], axis=1)
    cell = np.repeat(codes.astype(np.int64) * X.shape[1], np.diff(X.indptr))
    cell += X.indices

    def per_cell(values: FloatArray | None) -> FloatArray:
        return np.bincount(cell, values, weights.size).reshape(weights.shape).astype(float)

    def deviations() -> FloatArray:
        values: FloatArray = means.take(cell)
        np.subtract(X.data, values, out=values)
        return values

    means, zeros = per_cell(X.data) / weights, weights - per_cell(None)
    if not zeros.all():
        # A second pass removes the rounding of the first, so a constant column has no spread at
        # all. A single zero gives a column far more spread than rounding does.
        means += (per_cell(deviations()) - zeros * means) / weights
    squares = per_cell(deviations() ** 2) + zeros * means**2
    return ClassMoments(weights, means, squares)


def _class_moments(X: Matrix, codes: IntArray, n_classes: int) -> ClassMoments:
    if scipy.sparse.issparse(X):
        return _sparse_moments(X, codes, n_classes)
    return ClassMoments.of(X, codes, None, n_classes, allow_nan=False)


def _labelled_moments(X: Matrix, y: Data) -> ClassMoments:
    classes, codes = encode_labels(check_labels(y, X.shape[0]))
    return _class_moments(X, codes, len(classes))


def f_classif(X: Data, y: Data) -> tuple[FloatArray, FloatArray]:
    """The one-way analysis of variance of each column across the classes.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The columns to score.
    y : array-like of shape (n_samples,)
        Class labels.

    Returns
    -------
    f_statistic, p_values : ndarray of shape (n_features,)
        NaN for a constant column, which the selectors rank last.

    See Also
    --------
    chi2 : For counts.
    mutual_info_classif : Also sees classes that differ in more than their means.

    Examples
    --------
    The last two columns, the petal's length and width, tell the species apart best.

    >>> from sklearn.datasets import load_iris
    >>> from fastml.feature_selection import f_classif
    >>> X, y = load_iris(return_X_y=True)
    >>> statistics, p_values = f_classif(X, y)
    >>> statistics.round().tolist()
    [119.0, 49.0, 1180.0, 960.0]
    """
    X = check_matrix(X, sparse=True)
    moments = _labelled_moments(X, y)
    n_classes = len(moments.means)
    between = (moments.weights * (moments.means - moments.pooled().means) ** 2).sum(axis=0)
    freedom = n_classes - 1, X.shape[0] - n_classes
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = between / moments.squares.sum(axis=0) * (freedom[1] / freedom[0])
    return statistic, scipy.special.fdtrc(*freedom, statistic)


def chi2(X: Data, y: Data) -> tuple[FloatArray, FloatArray]:
    """The chi-squared test of each column of counts against the classes.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        Non-negative counts or frequencies.
    y : array-like of shape (n_samples,)
        Class labels.

    Returns
    -------
    chi2, p_values : ndarray of shape (n_features,)
        NaN for a column of zeros.

    See Also
    --------
    f_classif : For measurements.

    Examples
    --------
    The first word occurs in one class only, and the second equally in both.

    >>> from fastml.feature_selection import chi2
    >>> counts = [[4, 1], [4, 2], [0, 2], [0, 1]]
    >>> statistics, p_values = chi2(counts, ["spam", "spam", "mail", "mail"])
    >>> statistics.round(1).tolist(), p_values.round(3).tolist()
    ([8.0, 0.0], [0.005, 1.0])
    """
    X = check_matrix(X, sparse=True)
    if X.min() < 0:
        raise ValueError("Input X must be non-negative. Use f_classif for other columns.")
    classes, codes = encode_labels(check_labels(y, X.shape[0]))
    membership = scipy.sparse.csc_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)))
    observed = to_dense(membership @ X)
    expected = np.outer(np.bincount(codes) / len(codes), observed.sum(axis=0))
    with np.errstate(invalid="ignore"):
        statistic = ((observed - expected) ** 2 / expected).sum(axis=0)
    return statistic, scipy.special.chdtrc(len(classes) - 1, statistic)


def _products(X: Matrix, means: FloatArray, y: FloatArray) -> FloatArray:
    """``(X - means).T @ y`` without a copy of X."""
    if scipy.sparse.issparse(X):
        return np.asarray(X.T @ y - means * y.sum())
    blocks = batches(len(X), _BLOCK_CELLS // X.shape[1])
    return sum((y[rows] @ (X[rows] - means) for rows in blocks), np.zeros(X.shape[1]))


def _correlations(X: Matrix, y: Data, center: bool) -> FloatArray:
    y = check_values(y, X.shape[0])
    one_class = np.zeros(len(y), np.int32)
    columns = _class_moments(X, one_class, 1)
    means, squares = columns.means[0], columns.squares[0]
    if center:
        y = y - _class_moments(y[:, None], one_class, 1).means[0]
    else:
        means, squares = np.zeros_like(means), squares + len(y) * means**2
    with np.errstate(divide="ignore", invalid="ignore"):
        y = y / np.abs(y).max()
        correlations = _products(X, means, y) / np.sqrt(squares) / np.linalg.norm(y)
    return np.where(squares > 0, np.clip(correlations, -1, 1), np.nan)


def r_regression(X: Data, y: Data, *, center: bool = True, force_finite: bool = True) -> FloatArray:
    """Pearson's correlation of each column with the target.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The columns to score.
    y : array-like of shape (n_samples,)
        The target.
    center : bool, default=True
        Whether to subtract the means.
    force_finite : bool, default=True
        Whether a constant column or target gives 0 and not NaN.

    Returns
    -------
    ndarray of shape (n_features,)
        Correlations from -1 to 1.

    See Also
    --------
    f_regression : Tests it.

    Examples
    --------
    >>> from fastml.feature_selection import r_regression
    >>> r_regression([[1, 8], [2, 6], [3, 4]], [10, 20, 30]).round(2).tolist()
    [1.0, -1.0]
    """
    check_arguments("r_regression", center=(center, BOOLEAN), force_finite=(force_finite, BOOLEAN))
    correlations = _correlations(check_matrix(X, sparse=True), y, center)
    return np.nan_to_num(correlations) if force_finite else correlations


def f_regression(
    X: Data, y: Data, *, center: bool = True, force_finite: bool = True
) -> tuple[FloatArray, FloatArray]:
    """The F test of a regression of the target on each column alone.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The columns to score.
    y : array-like of shape (n_samples,)
        The target.
    center : bool, default=True
        Whether the regressions have an intercept.
    force_finite : bool, default=True
        Whether a constant column or target scores 0 and not NaN, and a perfect fit the largest
        float and not infinity.

    Returns
    -------
    f_statistic, p_values : ndarray of shape (n_features,)
        Higher statistics mean stronger linear dependence.

    See Also
    --------
    r_regression : The correlation that it tests.
    mutual_info_regression : Also sees dependence that is not linear.

    Examples
    --------
    >>> from fastml.feature_selection import f_regression
    >>> statistics, p_values = f_regression([[1, 1], [2, 0], [3, 0], [4, 1]], [1, 2, 4, 5])
    >>> p_values.round(2).tolist()
    [0.01, 1.0]
    """
    check_arguments("f_regression", center=(center, BOOLEAN), force_finite=(force_finite, BOOLEAN))
    X = check_matrix(X, sparse=True)
    explained, freedom = _correlations(X, y, center) ** 2, X.shape[0] - 1 - bool(center)
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = explained / (1 - explained) * freedom
    p_values = scipy.special.fdtrc(1, freedom, statistic)
    if force_finite:
        return np.nan_to_num(statistic), np.nan_to_num(p_values, nan=1.0)
    return statistic, p_values
