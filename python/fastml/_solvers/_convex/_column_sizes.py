"""The usual place and spread of each column, judged so that a few huge cells cannot sway them."""

import numpy as np
import scipy.sparse

from fastml._base.types import FloatArray, IntArray, Matrix
from fastml._core import linear

_CENTRE_ROWS = 15
_SPREAD_ROWS = 255
# If the smaller sample shows no ratio above this, the larger is spared.
_PLAIN_PROPORTION = 100


def _sample(weights: FloatArray, count: int) -> IntArray:
    """At least ``count`` rows that have weight, if there are as many, evenly spaced."""
    # An odd step does not fall in with rows that alternate.
    rows = np.arange(0, len(weights), max(len(weights) // count - 1, 0) | 1)
    if weights[rows].all():
        return rows
    rows = np.flatnonzero(weights)
    return rows[:: max(len(rows) // count, 1)].copy()


def _median_of_nonzero(sizes: FloatArray) -> FloatArray:
    """The lower median of each column's positive values, or 0 if it has none."""
    positions = len(sizes) - 1 - np.count_nonzero(sizes, axis=0) // 2
    return np.asarray(np.sort(sizes, axis=0)[positions, np.arange(sizes.shape[1])])


def robust_centre(X: FloatArray, weights: FloatArray) -> FloatArray:
    """About the mean of each column, or about its median where outliers have dragged the mean."""
    return linear.robust_centre(X, weights, _sample(weights, _CENTRE_ROWS))


def cell_sizes(X: Matrix, weights: FloatArray) -> FloatArray:
    """Roughly the size of each column's non-zero cells. It errs low, and is 0 where unknown."""
    if isinstance(X, np.ndarray):
        return _spreads(X[_sample(weights, _CENTRE_ROWS)].astype(np.float64, copy=False))
    # A sample would miss the rare columns. The harmonic mean is blind to huge cells.
    is_stored = X.data != 0
    columns = X.indices[is_stored]
    with np.errstate(over="ignore"):
        sums = np.bincount(columns, 1 / np.abs(X.data[is_stored], dtype=float), X.shape[1])
    return np.bincount(columns, minlength=X.shape[1]) / np.where(sums > 0, sums, 1)


def _spreads(sample: FloatArray) -> FloatArray:
    return _median_of_nonzero(np.abs(sample - np.sort(sample, axis=0)[len(sample) // 2]))


def largest_proportion(X: Matrix, weights: FloatArray, sizes: FloatArray) -> float:
    """The largest ratio of a column's given size to its usual spread."""
    if isinstance(X, np.ndarray):
        rough = float((sizes / _usual_spreads(X, weights, _CENTRE_ROWS)).max())
        if rough < _PLAIN_PROPORTION:
            return rough
    return float((sizes / _usual_spreads(X, weights, _SPREAD_ROWS)).max())


def _usual_spreads(X: Matrix, weights: FloatArray, count: int) -> FloatArray:
    """How far a cell usually lies from its column's median, among those that differ from it."""
    sample = X[_sample(weights, count)].astype(np.float64, copy=False)
    spreads, is_full = np.zeros(X.shape[1]), np.ones(X.shape[1], bool)
    if scipy.sparse.issparse(sample):
        # The sample says little of a rare column, which is taken to be like the other cells.
        stored = np.abs(sample.data[sample.data != 0])
        spreads[:] = np.median(stored) if len(stored) else 0.0
        is_full = np.bincount(sample.indices, minlength=X.shape[1]) > sample.shape[0] / 4
        sample = sample[:, is_full].toarray()
    spreads[is_full] = _spreads(sample)
    # Likewise a column that is constant in the sample.
    known = spreads[spreads > 0]
    return np.where(spreads > 0, spreads, np.median(known) if len(known) else 1.0)
