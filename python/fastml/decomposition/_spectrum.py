"""Ways to find the leading principal directions of a matrix."""

import functools
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse.linalg
from sklearn.utils.sparsefuncs import mean_variance_axis

from fastml._base.batches import batches
from fastml._base.blas import blas_threads_for, one_blas_thread
from fastml._base.memory import require_memory
from fastml._base.moments import Moments
from fastml._base.numeric.class_moments import ClassMoments
from fastml._base.sparse import to_dense
from fastml._base.types import FloatArray, Matrix
from fastml._base.validation import plain_array, require_finite
from fastml._core import linear
from fastml._solvers import SparseRows, Triangle, graded_svd, recentred
from fastml.decomposition._lanczos import leading_eigenpairs

_EPS = float(np.finfo(np.float64).eps)
# Up to this share of the eigenvectors, finding those alone beats finding all.
_SUBSET_SHARE = 0.2
# Sums of products give each variance to a rounding error of the largest. In float64 they are
# trusted for variances down to this share of it.
LEAST_SHARE = 1e-8
# What is left of a row or column within the span of some directions, at most, as a share of it.
_SPANNED = 1e-12
_SAMPLE_ROWS = 128
_BLOCK_VALUES = 1 << 20
# In the time that sums of products take for so many columns, iteration multiplies one vector. It is
# doubled, since the iteration may fail.
_VECTOR_COST = 16
# The eigenvectors of a square matrix take as long as so many times its own sums of products.
_EIGENVECTOR_COST = 5
_OVERFLOW = "The squares of X overflow float64. Scale the data down."


@dataclass(frozen=True)
class Spectrum:
    """Leading directions (rows), the sums of squares along them, and the sum along all others."""

    n_rows: int
    mean: FloatArray
    directions: FloatArray
    squares: FloatArray
    rest: float

    @classmethod
    def out_of(
        cls,
        total: float,
        n_rows: int,
        mean: FloatArray,
        directions: FloatArray,
        squares: FloatArray,
    ) -> "Spectrum":
        """From the sum of squares along all directions."""
        is_whole = len(squares) >= min(n_rows - 1, len(mean))
        rest = 0.0 if is_whole else max(total - squares.sum(), 0.0)
        return cls(n_rows, mean, directions, squares, rest)

    @property
    def total(self) -> float:
        """The sum of squares along all directions."""
        return float(self.squares.sum() + self.rest)

    def resolves(self, count: int, least_share: float) -> bool:
        """Whether ``count`` variances, and the others' sum, exceed this share of the first."""
        # Centring leaves n rows with n - 1 directions; the last is known to have no variance.
        most, least = min(self.n_rows - 1, len(self.mean)), least_share * self.squares[0]
        if count < most and not self.squares[count:].sum() + self.rest > least:
            return False
        return bool(self.squares[max(1, min(count, most)) - 1] > least)

    def spans(self, X: Matrix) -> bool:
        """Whether the variances that came out as zero are so, judged on a sample of the rows."""
        varies = self.squares > 0
        if not varies.any() or self.squares[varies][-1] <= LEAST_SHARE * self.squares[0]:
            return False
        sample = to_dense(X[:: 1 + X.shape[0] // _SAMPLE_ROWS]) - self.mean
        if len(self.directions) == len(self.mean):
            sample = sample @ self.directions[~varies].T
        else:
            sample -= sample @ self.directions[varies].T @ self.directions[varies]
        return bool(
            np.abs(sample).max(initial=0) <= _SPANNED * np.sqrt(self.squares[0] / self.n_rows)
        )


def _by_lapack(
    make_matrix: Callable[[], FloatArray], size: int, count: int
) -> tuple[FloatArray, FloatArray]:
    """Of a symmetric matrix, made in Fortran order so that LAPACK can work in its lower triangle.

    Those at rounding level become 0.
    """
    values, options = np.empty(0), {"overwrite_a": True, "check_finite": False}
    if count <= _SUBSET_SHARE * size:
        wanted = [size - count, size - 1]
        values, vectors = scipy.linalg.eigh(make_matrix(), subset_by_index=wanted, **options)
    # LAPACK may also find too few among equal eigenvalues.
    if len(values) < count:
        values, vectors = scipy.linalg.eigh(make_matrix(), driver="evd", **options)
    values = values[::-1][:count]
    return np.where(values > size * _EPS * values[0], values, 0.0), vectors.T[::-1][:count]


def _orthogonal_to(directions: FloatArray) -> FloatArray:
    """A unit vector orthogonal to orthonormal rows, made from the axis that they cover least."""
    axis = np.einsum("ij,ij->j", directions, directions).argmin()
    vector = -directions[:, axis] @ directions
    vector[axis] += 1
    return np.asarray(vector / np.linalg.norm(vector))


def _product(left: FloatArray, right: FloatArray) -> FloatArray:
    """``left @ right`` by SciPy's BLAS, whose threads would otherwise spin against NumPy's."""
    gemm = scipy.linalg.get_blas_funcs("gemm", (left, right))
    flip_left, flip_right = left.flags.c_contiguous, right.flags.c_contiguous
    operands = left.T if flip_left else left, right.T if flip_right else right
    return np.asarray(gemm(1, *operands, trans_a=flip_left, trans_b=flip_right))


def _projector(basis: FloatArray) -> scipy.sparse.linalg.LinearOperator:
    """Removes the span of orthonormal columns; twice, so that no rounding of a large part stays."""

    def times(vectors: FloatArray) -> FloatArray:
        for _ in range(2):
            vectors = vectors - basis @ (basis.T @ vectors)
        return vectors

    shape = len(basis), len(basis)
    return scipy.sparse.linalg.LinearOperator(shape, times, times, times, basis.dtype, times)


def from_moments(moments: Moments, count: int, dtype: Any = np.float64) -> Spectrum:
    """By the eigenvectors of the scatter matrix, to the digits that ``dtype`` can hold."""
    scatter, size = moments.xx, moments.n_features

    def multiply(vectors: FloatArray) -> FloatArray:
        return vectors @ scatter

    found = leading_eigenpairs(multiply, size, count, residual_tolerance(dtype), size)
    if found is None or not found[0][-1] > LEAST_SHARE * found[0][0]:
        with blas_threads_for(size, size):
            found = _by_lapack(lambda: scatter.copy().T, size, count)
    return Spectrum.out_of(scatter.trace(), moments.n_rows, moments.mean, found[1], found[0])


def from_passes(X: FloatArray, count: int) -> Spectrum | None:
    """A few directions of dense rows, if iterating finds them sooner than sums of products."""
    shorter = min(X.shape)
    budget = (shorter + _EIGENVECTOR_COST * shorter**3 / X.size) / _VECTOR_COST
    columns = functools.cache(lambda: ClassMoments.of_all(X))

    def multiply(vectors: FloatArray) -> FloatArray:
        if not np.isfinite(columns().squares.sum()):
            raise ValueError(_OVERFLOW)
        mean, weights = columns().means[0], np.ones(len(X))
        return linear.hessian_times(X, mean, plain_array(vectors), weights, None)

    with np.errstate(over="ignore"):
        found = leading_eigenpairs(multiply, X.shape[1], count, residual_tolerance(X.dtype), budget)
    if found is None:
        return None
    return Spectrum.out_of(columns().squares.sum(), len(X), columns().means[0], found[1], found[0])


def residual_tolerance(dtype: Any) -> float:
    """The residual of an iterated direction, as a share of its variance."""
    return 1e-7 if dtype == np.float32 else 1e-11


def from_triangle(triangle: Triangle) -> Spectrum:
    """All directions, without squaring the condition number."""
    n_rows, width = triangle.n_rows, triangle.n_features
    R = np.pad(triangle.R, ((0, max(min(n_rows, width) - len(triangle.R), 0)), (0, 0)))
    with blas_threads_for(*R.shape):
        return _by_svd(R, n_rows, triangle.mean)


def _column_moments(X: Matrix) -> tuple[FloatArray, FloatArray]:
    """The means and variances of CSR rows, in float64."""
    parts = X.data.astype(np.float64, copy=False), X.indices, X.indptr
    mean, variances = mean_variance_axis(scipy.sparse.csr_array(parts, X.shape), axis=0)
    return mean, variances


def _by_svd(rows: FloatArray, n_rows: int, mean: FloatArray) -> Spectrum:
    _, values, directions = graded_svd(rows, n_rows)
    values[n_rows - 1 :] = 0
    return Spectrum(n_rows, mean, directions, values**2, 0.0)


@dataclass(frozen=True)
class Centred:
    """Rows less their mean: a copy if they are dense, and an operator if they are sparse."""

    rows: Matrix
    mean: FloatArray
    total: float
    # For sparse rows: the matrix and the mean whose difference the operator is.
    parts: tuple[Matrix, FloatArray] | None = None

    @classmethod
    def of(cls, X: Matrix, dtype: type = np.float64) -> "Centred":
        """Centre a checked matrix, which may still hold NaN."""
        with np.errstate(all="ignore"):
            centred = cls._of_dense(X, dtype) if isinstance(X, np.ndarray) else cls._of_sparse(X)
        if not np.isfinite(centred.total):
            require_finite(X)
            raise ValueError(_OVERFLOW)
        return centred

    @classmethod
    def _of_dense(cls, X: FloatArray, dtype: type) -> "Centred":
        n_bytes = X.nbytes + X.size * np.dtype(dtype).itemsize
        require_memory(n_bytes, "A centred copy of X", "Use fewer rows or columns.")
        # Measured from one row, a constant column becomes exact zeros.
        rows = np.subtract(X, X[0], dtype=dtype)
        offset = rows.mean(axis=0, dtype=np.float64)
        rows -= offset.astype(dtype)
        return cls(rows, X[0] + offset, np.einsum("ij,ij->i", rows, rows, dtype=np.float64).sum())

    @classmethod
    def _of_sparse(cls, X: Matrix) -> "Centred":
        mean, variances = _column_moments(X)
        shifted, left = recentred(X, mean)
        shift = mean - left
        if shifted is not X:
            X, (mean, variances) = shifted, _column_moments(shifted)
        products = SparseRows(X, np.full(X.shape[0], 1 / X.shape[0]))
        times, transposed_times = products.times, products.transposed_times
        rows = scipy.sparse.linalg.LinearOperator(
            X.shape, times, transposed_times, times, X.dtype, transposed_times
        )
        # The variances leave NaN out.
        return cls(rows, shift + mean, variances.sum() * X.shape[0] + 0 * X.data.sum(), (X, mean))

    def _spectrum(self, singular_values: FloatArray, directions: FloatArray) -> Spectrum:
        noise = np.sqrt(max(self.rows.shape)) * np.finfo(singular_values.dtype).eps
        values = np.where(singular_values > noise * singular_values[0], singular_values, 0)
        squares = values.astype(np.float64) ** 2
        return Spectrum.out_of(self.total, self.rows.shape[0], self.mean, directions, squares)

    def by_svd(self) -> Spectrum:
        """All directions of dense rows, without squaring the condition number."""
        return _by_svd(self.rows, len(self.rows), self.mean)

    def by_products(self, count: int) -> Spectrum:
        """For dense rows: by the eigenvectors of the smaller of X'X and XX'."""
        syrk = scipy.linalg.get_blas_funcs("syrk", (self.rows,))
        is_wide = len(self.rows) < self.rows.shape[1]
        squares, directions = _by_lapack(
            lambda: syrk(1, self.rows.T, trans=is_wide, lower=True), min(self.rows.shape), count
        )
        if is_wide:
            # So far these are the shares of each row in the directions.
            directions = directions / np.sqrt(np.where(squares > 0, squares, 1))[:, None]
            directions = _product(self.rows.T, directions.T).T
            if count == len(self.rows):
                squares[-1], directions[-1] = 0, _orthogonal_to(directions[:-1])
        squares = squares.astype(np.float64)
        return Spectrum.out_of(self.total, len(self.rows), self.mean, directions, squares)

    def by_lanczos(self, count: int, tol: float, generator: np.random.Generator) -> Spectrum:
        """A few directions of a large matrix, to rounding error if ``tol`` is 0.

        Directions that dwarf the others are projected out, and the search is repeated without them.
        """
        n_rows, width = self.rows.shape
        if self.total == 0:
            return self._spectrum(np.zeros(count), np.eye(count, width))
        whole = operator = scipy.sparse.linalg.aslinearoperator(self.rows)
        left, right, squares = np.zeros((n_rows, 0)), np.zeros((width, 0)), np.zeros(0)
        rest = self.total
        while True:
            # ARPACK's test of convergence is absolute for small eigenvalues.
            with nullcontext() if self.parts is None else one_blas_thread:
                U, values, Vt = scipy.sparse.linalg.svds(
                    operator * (1 / np.sqrt(rest)),
                    k=count - len(squares),
                    tol=tol,
                    v0=generator.uniform(-1, 1, min(n_rows, width)),
                )
            found, U, Vt = values[::-1] ** 2 * rest, U[:, ::-1], Vt[::-1]
            directions, least = np.vstack([right.T, Vt]), LEAST_SHARE * found[0]
            if min(found[-1], rest - found.sum()) > least:
                squares = np.append(squares, found)
                return Spectrum(n_rows, self.mean, directions, squares, rest - found.sum())
            # One more product gives even the tiny entries of these directions their digits.
            resolved = found > least
            U = operator @ Vt[resolved].T / np.sqrt(found[resolved])
            left = np.hstack([left, U / np.linalg.norm(U, axis=0)])
            V = operator.H @ left[:, len(squares) :]
            right = np.hstack([right, V / np.linalg.norm(V, axis=0)])
            squares = np.append(squares, found[resolved])
            if (rest := self._squares_outside(left)) == 0 or len(squares) == count:
                directions[: len(squares)] = right.T
                squares = np.pad(squares, (0, count - len(squares)))
                return Spectrum(n_rows, self.mean, directions, squares, rest)
            operator = _projector(left) @ whole @ _projector(right)

    def _squares_outside(self, basis: FloatArray) -> float:
        """The sum of squares of the columns, less their parts in the span of ``basis``."""
        mean: FloatArray
        if self.parts is None:
            X, mean = self.rows, np.zeros(len(self.mean))
            sizes = np.einsum("ij,ij->j", X, X)
        else:
            X, mean = self.parts[0].tocsc().astype(np.float64, copy=False), self.parts[1]
            sizes = mean_variance_axis(X, axis=0)[1] * len(basis)
        squares = sizes - np.square(self.rows.T @ basis).sum(axis=1)
        cancelled, project = np.flatnonzero(squares < LEAST_SHARE * sizes), _projector(basis)
        for batch in batches(len(cancelled), 1 + _BLOCK_VALUES // len(basis)):
            at = cancelled[batch]
            squares[at] = np.square(project @ (to_dense(X[:, at]) - mean[at])).sum(axis=0)
        return float(squares[squares > _SPANNED**2 * sizes].sum())

    def by_sketch(self, width: int, rounds: int, generator: np.random.Generator) -> Spectrum:
        """Approximately, by randomised subspace iteration (Halko, Martinsson and Tropp 2011)."""
        width = min(width, *self.rows.shape)
        basis = generator.standard_normal((self.rows.shape[1], width), dtype=self.rows.dtype)
        for factor in [self.rows, *[self.rows.T, self.rows] * rounds]:
            # Left alone, every column would turn towards the first direction.
            basis = scipy.linalg.lu(_product(factor, basis), permute_l=True, check_finite=False)[0]
        basis = scipy.linalg.qr(_product(self.rows.T, basis), mode="economic", check_finite=False)[
            0
        ]
        # The best directions within the basis, so each variance is that of its own output.
        triangle = scipy.linalg.qr(_product(self.rows, basis), mode="raw", check_finite=False)[1]
        _, values, rotation = scipy.linalg.svd(triangle)
        return self._spectrum(values, _product(rotation, basis.T))
