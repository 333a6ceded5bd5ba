"""A triangular factor of the centred rows: a mergeable summary that keeps their conditioning."""

import functools
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from fastml._base.batches import batches
from fastml._base.moments import Moments, summarise
from fastml._base.sparse import to_dense
from fastml._base.types import FloatArray, Matrix
from fastml._base.validation import require_finite
from fastml._core import moments
from fastml._solvers._cholesky import Cholesky
from fastml._solvers._dependence import holds_in_rows, proposed_dependence

# Sums of products keep about ten digits up to this condition number of the scaled scatter.
_MAX_PRODUCT_CONDITION = 1e6
# Squares of numbers below this may have underflowed.
_TINY = 1e-140
# Rows are factorised in blocks of this many values, or of this many rows per column if more.
_BLOCK_VALUES = 1 << 19
_BLOCK_ROWS_PER_COLUMN = 16
_REFLECTORS_PER_STEP = 32
_EPS = float(np.finfo(np.float64).eps)
_LEAST_NORMAL = float(np.finfo(np.float64).tiny)


@dataclass(frozen=True)
class Triangle:
    """With Q R the centred and weighted rows of X, ``factor`` is ``[R, Q.T @ y]``."""

    n_rows: int
    weight: float
    mean: FloatArray
    factor: FloatArray  # with at most as many rows as X has columns
    unexplained: FloatArray  # the norm of each target outside the span of Q
    rounding: float  # the relative spacing of the numbers in X

    @property
    def n_features(self) -> int:
        """The columns of X."""
        return len(self.mean) - len(self.unexplained)

    @property
    def R(self) -> FloatArray:
        """``R.T @ R`` is the scatter of X."""
        return self.factor[:, : self.n_features]

    @property
    def targets(self) -> FloatArray:
        """Least squares on R and these has the same solution as on the rows."""
        return self.factor[:, self.n_features :]

    @property
    def means(self) -> tuple[FloatArray, FloatArray]:
        """Those of X and of y."""
        return self.mean[: self.n_features], self.mean[self.n_features :]

    def column_noise(self) -> FloatArray:
        """The norm of the error that rounding may have left in each column of R; never zero.

        The entries of X are rounded in proportion to their size, before they are centred.
        """
        centred = norms(self.R, axis=0)
        uncentred = np.hypot(centred, self.weight**0.5 * self.means[0])
        arithmetic = 2 * _EPS * (self.n_features**0.5 + self.n_rows**0.5)
        noise = np.maximum(max(self.rounding / 2, 4 * _EPS) * uncentred, arithmetic * centred)
        return np.asarray(np.maximum(noise, _LEAST_NORMAL))

    def merge(self, other: "Triangle") -> "Triangle":
        """The summary of the rows of both."""
        if self.weight == 0 or other.weight == 0:
            return other if self.weight == 0 else self
        weight = self.weight + other.weight
        share, step = other.weight / weight, other.mean - self.mean
        rows = np.vstack([self.factor, other.factor, np.sqrt(self.weight * share) * step])
        factor, left = eliminate(rows, self.n_features)
        return Triangle(
            self.n_rows + other.n_rows,
            weight,
            self.mean + share * step,
            factor,
            np.hypot(np.hypot(self.unexplained, other.unexplained), left),
            max(self.rounding, other.rounding),
        )

    def about_origin(self) -> "Triangle":
        """Zero means and the factor of the uncentred rows. Merge before this."""
        rows = np.vstack([np.sqrt(self.weight) * self.mean, self.factor])
        factor, left = eliminate(rows, self.n_features)
        unexplained = np.hypot(self.unexplained, left)
        return replace(self, mean=np.zeros_like(self.mean), factor=factor, unexplained=unexplained)

    def reweighted(self, by: float) -> "Triangle":
        """The summary of the same rows, with every weight multiplied."""
        factor, unexplained = np.sqrt(by) * self.factor, np.sqrt(by) * self.unexplained
        return replace(self, weight=by * self.weight, factor=factor, unexplained=unexplained)

    def of_target(self, at: int) -> "Triangle":
        """The summary of X and one target."""
        kept = np.append(np.arange(self.n_features), self.n_features + at)
        factor, unexplained = self.factor[:, kept], self.unexplained[[at]]
        return replace(self, mean=self.mean[kept], factor=factor, unexplained=unexplained)

    @classmethod
    def of_moments(cls, summary: Moments) -> "Triangle":
        """What sums of products still tell. Directions lost in their rounding are left out."""
        roots = np.sqrt(np.maximum(summary.xx.diagonal(), 0))
        divisors = np.where(roots > 0, roots, 1)
        values, vectors = np.linalg.eigh(summary.xx / divisors / divisors[:, None])
        kept = values > 8 * len(values) * _EPS
        lengths, basis = np.sqrt(values[kept])[:, None], vectors.T[kept]
        targets = basis @ (summary.xy / divisors[:, None]) / lengths
        factor = eliminate(np.hstack([lengths * basis * roots, targets]), len(roots))[0]
        unexplained = np.sqrt(np.maximum(summary.yy - (targets**2).sum(axis=0), 0))
        return cls(summary.n_rows, summary.weight, summary.mean, factor, unexplained, _EPS**0.5)


def factorise(
    X: Matrix,
    y: FloatArray | None = None,
    weights: FloatArray | None = None,
    summary: Moments | None = None,
) -> Triangle:
    """Summarise rows: from their sums of products where those are accurate, and else by QR.

    ``summary`` spares a pass if those sums are known. Raises ``ValueError`` if a row that counts is
    not finite.
    """
    n_rows, n_features = X.shape
    y = np.empty((n_rows, 0)) if y is None else y[:, None] if y.ndim == 1 else y
    width, rounding = n_features + y.shape[1], float(np.finfo(X.dtype).eps)
    summary = (summary or summarise(X, y, weights)) if n_rows > n_features + 1 else None
    if summary and (found := _by_cholesky(summary, rounding)):
        return found
    weights = np.ones(n_rows) if weights is None else weights
    if summary and (found := _by_independent_columns(X, weights, summary, rounding)):
        return found
    del summary

    kept = np.flatnonzero(weights)
    size = max(_BLOCK_VALUES // width, _BLOCK_ROWS_PER_COLUMN * n_features)
    # A slice needs no copy.
    blocks = (some if len(kept) == n_rows else kept[some] for some in batches(len(kept), size))
    empty = Triangle(0, 0.0, np.zeros(width), np.zeros((0, width)), np.zeros(y.shape[1]), rounding)
    parts = (_by_qr(X[rows], y[rows], weights[rows], rounding) for rows in blocks)
    return functools.reduce(Triangle.merge, parts, empty)


def max_product_condition(rounding: float) -> float:
    """Up to this, sums of products keep ten digits, or more than numbers with this spacing have."""
    return max(_MAX_PRODUCT_CONDITION, rounding / _EPS / 8)


def _may_have_underflowed(summary: Moments) -> bool:
    spreads = np.sqrt(np.maximum(np.concatenate([summary.x_squares, summary.yy]), 0))
    sizes = np.abs(summary.mean) + spreads
    return bool(not spreads.any() or ((sizes > 0) & (sizes < _TINY)).any())


def _by_cholesky(summary: Moments, rounding: float) -> Triangle | None:
    if _may_have_underflowed(summary):
        return None
    cholesky, limit = Cholesky(summary.xx), max_product_condition(rounding)
    if cholesky.condition > limit:
        return None
    targets = coef = cholesky.scales[:, None] * summary.xy
    if targets.size:
        targets = lapack.dtrtrs(cholesky.lower, targets, lower=True)[0]
        coef = lapack.dtrtrs(cholesky.lower, targets, lower=True, trans=1)[0]
    squares = summary.yy - (targets**2).sum(axis=0)
    # The residuals of a close fit are a difference of nearly equal sums.
    if (squares * limit < summary.yy + (coef**2).sum(axis=0)).any():
        return None
    factor = np.empty(summary.scatter.shape)
    cholesky.upper(out=factor[:, : len(factor)])
    factor[:, len(factor) :] = targets
    return Triangle(summary.n_rows, summary.weight, summary.mean, factor, squares**0.5, rounding)


def _by_independent_columns(
    X: Matrix, weights: FloatArray, summary: Moments, rounding: float
) -> Triangle | None:
    """Where only exact dependences keep the sums of products from being accurate."""
    if _may_have_underflowed(summary) or not (found := proposed_dependence(summary)):
        return None
    scatter = summary.scatter.copy()
    scatter[found.dependent] = scatter[:, found.dependent] = 0
    others = _by_cholesky(replace(summary, scatter=scatter), rounding)
    if not others or not holds_in_rows(found, X, weights, summary):
        return None
    rows = others.factor[scatter.diagonal() > 0]
    rows[:, found.dependent] = rows[:, : summary.n_features] @ found.terms
    return replace(others, factor=eliminate(rows, summary.n_features)[0])


def _by_qr(X: Matrix, y: FloatArray, weights: FloatArray, rounding: float) -> Triangle:
    require_finite(X)
    X = np.ascontiguousarray(to_dense(X))
    (n_rows, width), y = X.shape, np.ascontiguousarray(y)
    shift = np.concatenate([moments.estimate_mean(part, weights) for part in (X, y) if part.size])
    # Eliminating a first column of ones centres the others.
    stacked = np.empty((n_rows, 1 + len(shift)), order="F")
    stacked[:, 0] = 1
    np.subtract(X, shift[:width], out=stacked[:, 1 : 1 + width])
    np.subtract(y, shift[width:], out=stacked[:, 1 + width :])
    stacked *= np.sqrt(weights)[:, None]
    factor, unexplained = eliminate(stacked, 1 + width)
    mean = shift + factor[0, 1:] / factor[0, 0]
    return Triangle(n_rows, weights.sum(), mean, factor[1:, 1:], unexplained, rounding)


def eliminate(rows: FloatArray, n_columns: int) -> tuple[FloatArray, FloatArray]:
    """Rotate rows until their first ``n_columns`` are a triangle; in place, if in Fortran order.

    Returns the rows of that triangle, and the norms of what is left of the other columns.
    """
    rows, size = np.asfortranarray(rows), min(len(rows), n_columns)
    if size:
        first, others = rows[:, :n_columns], rows[:, n_columns:]
        steps = lapack.dgeqrt(min(size, _REFLECTORS_PER_STEP), first, overwrite_a=True)[1]
        if others.size:
            lapack.dgemqrt(first[:, :size], steps, others, trans="T", overwrite_c=True)
    factor: FloatArray = rows if size == len(rows) else rows[:size].copy()
    factor[:, :size][np.tri(size, k=-1, dtype=bool)] = 0
    left = rows[size:, n_columns:]
    return factor, norms(left, axis=0) if len(left) else np.zeros(left.shape[1])


def norms(matrix: FloatArray, axis: int) -> FloatArray:
    """Euclidean norms that neither overflow nor underflow."""
    plain = np.sqrt(np.einsum("ij,ij->i" if axis else "ij,ij->j", matrix, matrix))
    if plain.min(initial=1) > _TINY and plain.max(initial=1) < np.inf:
        return np.asarray(plain)
    sizes = np.abs(matrix)
    largest = sizes.max(axis=axis, keepdims=True, initial=_LEAST_NORMAL)
    sizes /= largest
    return np.asarray(np.sqrt(np.square(sizes, out=sizes).sum(axis=axis)) * largest.squeeze(axis))
