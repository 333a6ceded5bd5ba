"""Means and centred sums of products of weighted rows: all that least squares, LDA and PCA need."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import scipy.sparse

from fastml._base.batches import batches
from fastml._base.memory import require_memory
from fastml._base.sparse import kernel_rows
from fastml._base.types import Array, FloatArray, IntArray, Matrix
from fastml._base.validation import plain_array, require_finite
from fastml._core import linear, moments

# Sums are taken about a guess at the mean. They are taken again if moving to the true mean would
# cancel more than about five bits.
_MAX_CANCELLATION = 32.0
# Below this share of stored entries a sparse product beats the dense kernel.
_SPARSE_DENSITY = 0.03
# SciPy does not hear Ctrl-C. So many sparse products take a fraction of a second.
_PRODUCTS_PER_BLOCK = 5_000_000
# Up to so many targets, or as many as X has columns, their products with each other cost little.
_FEW_TARGETS = 32
# So few columns are multiplied with X faster by a pass each than by register tiles.
_FEW_COLUMNS = 3
# Products of numbers this small lose bits to underflow in float32.
_SMALLEST_FLOAT32 = 1e-12
_CACHED_VALUES = 1 << 15
_OVERFLOW = "The squares of X or y overflow float64. Scale the data down."


@dataclass(frozen=True)
class Moments:
    """A mergeable summary of the rows of ``[X, y]``, in float64.

    ``scatter`` holds the weighted sums of products of the centred columns of X with those of
    ``[X, y]``, and ``yy`` each target's sum of squares. A constant column has its exact value as
    its mean, and exact zeros in the scatter.
    """

    n_rows: int  # those of non-zero weight
    weight: float
    mean: FloatArray
    scatter: FloatArray
    yy: FloatArray

    @property
    def n_features(self) -> int:
        """The columns of X."""
        return len(self.scatter)

    @property
    def x_mean(self) -> FloatArray:
        """Shape (features,)."""
        return self.mean[: self.n_features]

    @property
    def y_mean(self) -> FloatArray:
        """Shape (targets,)."""
        return self.mean[self.n_features :]

    @property
    def xx(self) -> FloatArray:
        """Shape (features, features)."""
        return self.scatter[:, : self.n_features]

    @property
    def x_squares(self) -> FloatArray:
        """The diagonal of ``xx``."""
        return self.xx.diagonal()

    @property
    def xy(self) -> FloatArray:
        """Shape (features, targets)."""
        return self.scatter[:, self.n_features :]

    def merge(self, other: "Moments") -> "Moments":
        """The summary of the rows of both."""
        if self.weight == 0 or other.weight == 0:
            return other if self.weight == 0 else self
        weight = self.weight + other.weight
        share, step = other.weight / weight, other.mean - self.mean
        scatter, yy = _products(step, self.weight * share, self.n_features)
        scatter, yy = self.scatter + other.scatter + scatter, self.yy + other.yy + yy
        return Moments(self.n_rows + other.n_rows, weight, self.mean + share * step, scatter, yy)

    def about_origin(self) -> "Moments":
        """Zero means and uncentred sums, for a fit without an intercept. Merge before this."""
        scatter, yy = _products(self.mean, self.weight, self.n_features)
        mean = np.zeros_like(self.mean)
        return Moments(self.n_rows, self.weight, mean, self.scatter + scatter, self.yy + yy)

    def reweighted(self, by: float) -> "Moments":
        """The summary of the same rows, with every weight multiplied."""
        return Moments(self.n_rows, by * self.weight, self.mean, by * self.scatter, by * self.yy)


def summarise(
    X: Matrix,
    y: Array | None = None,
    weights: FloatArray | None = None,
    *,
    rows: IntArray | None = None,
    float32: bool = False,
) -> Moments:
    """Summarise a checked matrix, dense or CSR, in one pass and without a copy.

    ``y`` has one or two dimensions. Only ``rows`` count, if given; ``y`` and ``weights`` still
    cover all of X. Rows of zero weight are skipped. A NaN or an infinity in a row that counts
    raises ``ValueError``, so X may be checked with ``check_finite=False``. ``float32`` takes the
    products of a few hundred rows at a time in float32: twice the speed, and six correct digits.
    """
    targets = np.empty((X.shape[0], 0)) if y is None else plain_array(y, np.float64)
    targets = targets[:, None] if targets.ndim == 1 else targets
    n_features = X.shape[1]
    rows = None if rows is None else plain_array(rows, np.int64)
    weights = None if weights is None else plain_array(weights, np.float64)
    if targets.shape[1] > max(n_features, _FEW_TARGETS):
        of_x = summarise(X, None, weights, rows=rows, float32=float32)
        return _with_targets(of_x, X, targets, weights, rows)
    width = n_features + targets.shape[1]
    require_memory(24.0 * width**2, f"A matrix of {width} by {width} sums", "Use fewer columns.")
    if weights is None:
        n_rows = X.shape[0] if rows is None else len(rows)
    else:
        n_rows = int(np.count_nonzero(weights if rows is None else weights[rows]))
    if n_rows == 0:
        return Moments(0, 0.0, np.zeros(width), *_products(np.zeros(width), 0.0, n_features))

    def dense_sums(shift: FloatArray | None, *, float32: bool) -> tuple[FloatArray, FloatArray]:
        return moments.sum_products(kernel_rows(X), targets, weights, rows, shift, float32=float32)

    with np.errstate(all="ignore"):
        if scipy.sparse.issparse(X) and X.nnz < _SPARSE_DENSITY * X.shape[0] * X.shape[1]:
            shift, sums = _sparse_sums(X, targets, weights, rows)
        else:
            shift, sums = dense_sums(None, float32=float32)
            if float32 and not _fits_float32(shift, sums):
                shift, sums = dense_sums(None, float32=False)
        offset = sums[-1, :-1] / sums[-1, -1]
        cancelled = sums[-1, -1] * offset**2 > (1 - 1 / _MAX_CANCELLATION) * sums.diagonal()[:-1]
        if cancelled.any():
            # A constant column is shifted by one of its own values, which leaves exact zeros.
            guess, _ = moments.sum_products(
                kernel_rows(X), targets, weights, _first_row(rows, weights), None, float32=False
            )
            spread = np.sqrt(sums.diagonal()[:-1] / sums[-1, -1])
            is_near = np.abs(shift + offset - guess) <= 1e-9 * spread
            shift, sums = dense_sums(np.where(is_near, guess, shift + offset), float32=False)
            offset = sums[-1, :-1] / sums[-1, -1]
    if not np.isfinite(sums.diagonal()).all():
        require_finite(X)
        require_finite(targets, "y")
        raise ValueError(_OVERFLOW)

    weight = float(sums[-1, -1])
    if weights is not None:
        weight = float((weights if rows is None else weights[rows]).sum())
    scatter, scaled = sums[:n_features, :-1], np.sqrt(weight) * offset
    for some in batches(n_features, 1 + _CACHED_VALUES // width):
        scatter[some] -= scaled[:n_features][some, None] * scaled
    yy = sums.diagonal()[n_features:-1] - scaled[n_features:] ** 2
    return Moments(n_rows, weight, shift + offset, scatter, yy)


def centred_products(X: FloatArray, centre: FloatArray, columns: FloatArray) -> FloatArray:
    """``(X - centre).T @ columns`` in float64, without a copy of the dense rows X."""
    if columns.shape[1] <= _FEW_COLUMNS:
        # The gradient of a line of zeros is minus this product.
        line, ones = np.zeros((1, len(centre))), np.ones(len(X))
        passes = (linear.squared_loss_and_gradient(X, centre, line, -y, ones) for y in columns.T)
        return np.concatenate([gradient for _, gradient in passes]).T
    shift = np.concatenate([centre, np.zeros(columns.shape[1])])
    return moments.sum_cross_products(X, plain_array(columns), None, None, shift)[0][:-1, :-1]


def _products(row: FloatArray, weight: float, n_features: int) -> tuple[FloatArray, FloatArray]:
    """What one row adds to ``scatter`` and to ``yy``."""
    scaled = np.sqrt(weight) * row
    return scaled[:n_features, None] * scaled, scaled[n_features:] ** 2


def _with_targets(
    of_x: Moments,
    X: Matrix,
    targets: FloatArray,
    weights: FloatArray | None,
    rows: IntArray | None,
) -> Moments:
    """The summary of X and the targets, from that of X and a second pass."""
    # One of a target's own values leaves exact zeros if it is constant.
    y_mean = targets[_first_row(rows, weights)[0]] if of_x.n_rows else np.zeros(targets.shape[1])
    with np.errstate(all="ignore"):
        for _ in range(2):
            shift = np.concatenate([of_x.mean, y_mean])
            sums, squares = moments.sum_cross_products(
                kernel_rows(X), targets, weights, rows, shift
            )
            offset = sums[-1, :-1] / (of_x.weight or 1)
            y_mean, yy = y_mean + offset, squares - of_x.weight * offset**2
            if (_MAX_CANCELLATION * yy >= squares).all():
                break
    if not np.isfinite(squares).all():
        require_finite(targets, "y")
        raise ValueError(_OVERFLOW)
    scatter = np.hstack([of_x.xx, sums[:-1, :-1] - sums[:-1, -1:] * offset])
    return Moments(of_x.n_rows, of_x.weight, np.concatenate([of_x.mean, y_mean]), scatter, yy)


def _first_row(rows: IntArray | None, weights: FloatArray | None) -> IntArray:
    if weights is None:
        return np.zeros(1, np.int64) if rows is None else rows[:1]
    return np.array([weights.argmax() if rows is None else rows[weights[rows].argmax()]], np.int64)


def _fits_float32(shift: FloatArray, sums: FloatArray) -> bool:
    sizes = np.append(np.abs(shift), 0) * np.sqrt(sums[-1, -1]) + np.sqrt(sums.diagonal())
    is_tiny = (sizes > 0) & (sizes < _SMALLEST_FLOAT32)
    return bool(np.isfinite(sizes).all() and sizes[-1] > 0 and not is_tiny.any())


def _sparse_sums(
    X: Matrix, targets: FloatArray, weights: FloatArray | None, rows: IntArray | None
) -> tuple[FloatArray, FloatArray]:
    """What the kernel returns, by sparse products. X is not shifted, which would fill it."""
    weights = np.ones(X.shape[0]) if weights is None else weights
    if rows is not None:
        X, targets, weights = X[rows], targets[rows], weights[rows]
    anchor = targets[weights.argmax()]
    y_shift = anchor + np.average(targets - anchor, axis=0, weights=weights)
    roots = np.sqrt(weights)
    dense = np.column_stack([targets - y_shift, np.ones(len(roots))]) * roots[:, None]
    values = X.data * np.repeat(roots, np.diff(X.indptr))
    scaled = scipy.sparse.csr_array((values, X.indices, X.indptr), shape=X.shape)
    cross = scaled.T @ dense
    sums = np.block([[_sparse_gram(scaled), cross], [cross.T, dense.T @ dense]])
    return np.concatenate([np.zeros(X.shape[1]), y_shift]), sums


def _sparse_gram(X: Matrix) -> FloatArray:
    """X'X as an array, a block of its rows at a time."""
    columns, width = X.T.tocsr(), X.shape[1]
    n_products = np.square(np.diff(X.indptr), dtype=np.float64).sum()
    shares = np.linspace(0, X.nnz, 1 + int(n_products / _PRODUCTS_PER_BLOCK), endpoint=False)
    gram = np.empty((width, width))
    for start, stop in pairwise(np.unique([*np.searchsorted(columns.indptr, shares), width])):
        gram[start:stop] = (columns[start:stop] @ X).toarray()
    return gram
