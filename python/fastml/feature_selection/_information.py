"""Mutual information between each column and the target.

Two discrete variables are counted. Two continuous ones use the nearest-neighbour estimate of
Kraskov, Stögbauer and Grassberger (2004), and a mixed pair that of Ross (2014).
"""

from typing import Any

import numpy as np
import scipy.sparse
from scipy.special import digamma, entr

from fastml._base import params
from fastml._base.random import make_generator
from fastml._base.runtime import thread_limit
from fastml._base.targets import check_labels, check_values
from fastml._base.types import Array, BoolArray, Data, FloatArray, IntArray, RandomState
from fastml._base.validation import check_matrix
from fastml.neighbors import NearestNeighbors

# The estimates assume that no two values are equal; noise of this relative size parts them.
_JITTER = 1e-10


def _codes(values: Array) -> IntArray:
    return np.unique(values, return_inverse=True)[1]


def _jittered(values: FloatArray, generator: np.random.Generator) -> FloatArray:
    shifted = values - np.float64(values[0])
    if (size := np.abs(shifted).max()) > 0:
        shifted /= size
        shifted /= shifted.std()
    return shifted + _JITTER * generator.standard_normal(len(values))


def _entropy(counts: Array) -> float:
    return float(entr(counts / counts.sum()).sum())


def _count_closer(values: FloatArray, radii: FloatArray) -> IntArray:
    """For each value, how many lie strictly within its radius; it counts itself."""
    order = np.argsort(values)
    ordered, radii = values[order], radii[order]
    # Searching by value ± radius rounds, so the cells at both ends are settled by their distance.
    margin = 4 * np.spacing(np.abs(ordered) + radii)
    first = np.searchsorted(ordered, ordered - radii - margin)
    last = np.searchsorted(ordered, ordered + radii + margin) - 1
    own = np.arange(len(values))
    while (outside := (ordered - ordered[first] >= radii) & (first < own)).any():
        first += outside
    while (outside := (ordered[last] - ordered >= radii) & (last > own)).any():
        last -= outside
    return np.asarray(last - first + 1)


def _kth_distance(ordered: FloatArray, k: int) -> FloatArray:
    """The distance from each sorted value to its k-th nearest other one."""
    padded, count = np.pad(ordered, k, constant_values=(-np.inf, np.inf)), len(ordered)
    distances = np.full(count, np.inf)
    # The k nearest form a window that holds the value, with `shift` of them on its right.
    for shift in range(k + 1):
        left, right = padded[shift : shift + count], padded[shift + k : shift + k + count]
        distances = np.minimum(distances, np.maximum(ordered - left, right - ordered))
    return distances


def _both_discrete(a: IntArray, b: IntArray) -> float:
    joint = np.unique(a * (b.max() + 1) + b, return_counts=True)[1]
    return _entropy(np.bincount(a)) + _entropy(np.bincount(b)) - _entropy(joint)


def _both_continuous(a: FloatArray, b: FloatArray, k: int) -> float:
    search = NearestNeighbors(n_neighbors=k, metric="chebyshev").fit(np.column_stack([a, b]))
    radii = search.kneighbors()[0][:, -1]
    marginals = digamma(_count_closer(a, radii)).mean() + digamma(_count_closer(b, radii)).mean()
    return float(digamma(len(a)) + digamma(k) - marginals)


def _mixed(values: FloatArray, codes: IntArray, k: int) -> float:
    order = np.lexsort((values, codes))
    groups = np.split(values[order], np.cumsum(np.bincount(codes))[:-1])
    # A value alone in its group has no neighbour there.
    if not (groups := [group for group in groups if len(group) > 1]):
        return 0.0
    sizes = np.array(list(map(len, groups)))
    ranks = np.minimum(k, sizes - 1)
    radii = np.concatenate(list(map(_kth_distance, groups, ranks)))
    closer = _count_closer(np.concatenate(groups), radii)
    within = np.average(digamma(ranks) - digamma(sizes), weights=sizes)
    return float(digamma(len(radii)) + within - digamma(closer).mean())


def _sparse_and_discrete(values: Array, rows: IntArray, target: IntArray, totals: Array) -> float:
    """``_both_discrete`` for a sparse column, at the cost of its stored cells."""
    codes, labels = _codes(values[values != 0]), target[rows[values != 0]]
    at_zero = totals - np.bincount(labels, minlength=len(totals))
    joint = np.append(np.unique(codes * len(totals) + labels, return_counts=True)[1], at_zero)
    column = np.append(np.bincount(codes), at_zero.sum())
    return _entropy(column) + _entropy(totals) - _entropy(joint)


def _discrete_mask(discrete_features: Data, n_features: int, is_sparse: bool) -> BoolArray:
    if isinstance(discrete_features, str | bool | np.bool_):
        return np.full(n_features, is_sparse if discrete_features == "auto" else discrete_features)
    mask, chosen = np.zeros(n_features, bool), np.asarray(discrete_features)
    try:
        mask[chosen if chosen.size else []] = True
    except IndexError as error:
        raise ValueError(f"discrete_features must be a mask or column indices: {error}") from None
    return mask


def _mutual_information(
    X: Data,
    y: Data,
    discrete_features: Data,
    n_neighbors: int,
    random_state: RandomState,
    n_jobs: int | None,
    *,
    labelled: bool,
) -> FloatArray:
    choices = params.one_of("auto") | params.BOOLEAN | params.ARRAY_LIKE
    params.check_arguments(
        "mutual_info_classif" if labelled else "mutual_info_regression",
        discrete_features=(discrete_features, choices),
        n_neighbors=(n_neighbors, params.integer(1)),
        random_state=(random_state, params.RANDOM_STATE),
        n_jobs=(n_jobs, params.N_JOBS),
    )
    X = check_matrix(X, sparse=True)
    is_sparse = scipy.sparse.issparse(X)
    discrete = _discrete_mask(discrete_features, X.shape[1], is_sparse)
    if is_sparse and not discrete.all():
        raise ValueError("Sparse matrix `X` can't have continuous features. Make it dense.")
    generator = make_generator(random_state)
    target: Any
    if labelled:
        totals = np.bincount(target := _codes(check_labels(y, X.shape[0])))
    else:
        target = _jittered(check_values(y, X.shape[0]), generator)
    columns = X.tocsc() if is_sparse else X

    def score(at: int) -> float:
        if is_sparse and labelled:
            stored = slice(*columns.indptr[at : at + 2])
            values, rows = columns.data[stored], columns.indices[stored]
            return _sparse_and_discrete(values, rows, target, totals)
        column = columns[:, [at]].toarray()[:, 0] if is_sparse else columns[:, at]
        if column.min() == column.max():
            return 0.0
        if discrete[at]:
            codes = _codes(column)
            return _both_discrete(codes, target) if labelled else _mixed(target, codes, n_neighbors)
        estimate = _mixed if labelled else _both_continuous
        return estimate(_jittered(column, generator), target, n_neighbors)

    with thread_limit(n_jobs):
        return np.array([max(score(at), 0.0) for at in range(X.shape[1])])


def mutual_info_classif(
    X: Data,
    y: Data,
    *,
    discrete_features: Data = "auto",
    n_neighbors: int = 3,
    copy: bool = True,
    random_state: RandomState = None,
    n_jobs: int | None = None,
) -> FloatArray:
    """The mutual information of each column with the class, which sees any kind of dependence.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The columns to score.
    y : array-like of shape (n_samples,)
        Class labels.
    discrete_features : "auto", bool or array-like, default="auto"
        Which columns are discrete, as a mask or indices. By default all of a sparse matrix and
        none of a dense one.
    n_neighbors : int, default=3
        More neighbours give a steadier but more biased estimate.
    copy : bool, default=True
        Has no effect: X is never changed.
    random_state : int, Generator or RandomState, optional
        Seeds the tiny noise that parts equal values of a continuous column.
    n_jobs : int, optional
        The most threads to use.

    Returns
    -------
    ndarray of shape (n_features,)
        Non-negative estimates, in nats.

    See Also
    --------
    f_classif : Faster, but compares the classes' means only.

    References
    ----------
    Ross (2014). "Mutual information between discrete and continuous data sets".

    Examples
    --------
    The first column decides the class, which is worth ln 2 = 0.69 nats. The second is noise.

    >>> import numpy as np
    >>> from fastml.feature_selection import mutual_info_classif
    >>> X = np.random.default_rng(0).uniform(-1, 1, (1000, 2))
    >>> mutual_info_classif(X, abs(X[:, 0]) > 0.5, random_state=0).round(1).tolist()
    [0.7, 0.0]
    """
    options = discrete_features, n_neighbors, random_state, n_jobs
    return _mutual_information(X, y, *options, labelled=True)


def mutual_info_regression(
    X: Data,
    y: Data,
    *,
    discrete_features: Data = "auto",
    n_neighbors: int = 3,
    copy: bool = True,
    random_state: RandomState = None,
    n_jobs: int | None = None,
) -> FloatArray:
    """The mutual information of each column with a continuous target.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The columns to score.
    y : array-like of shape (n_samples,)
        The target.
    discrete_features, n_neighbors, copy, random_state, n_jobs
        As in `mutual_info_classif`.

    Returns
    -------
    ndarray of shape (n_features,)
        Non-negative estimates, in nats.

    See Also
    --------
    f_regression : Faster, but sees linear dependence only.

    References
    ----------
    Kraskov, Stögbauer and Grassberger (2004). "Estimating mutual information".

    Examples
    --------
    The target depends on the first column, though the two are not correlated.

    >>> import numpy as np
    >>> from fastml.feature_selection import mutual_info_regression
    >>> X = np.random.default_rng(0).uniform(-1, 1, (500, 2))
    >>> mutual_info_regression(X, X[:, 0] ** 2, random_state=0).round().tolist()
    [4.0, 0.0]
    """
    options = discrete_features, n_neighbors, random_state, n_jobs
    return _mutual_information(X, y, *options, labelled=False)
