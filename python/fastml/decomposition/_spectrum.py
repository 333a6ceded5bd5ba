"""Ways to find the leading principal directions of a matrix."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.linalg
import scipy.sparse.linalg
from sklearn.utils.sparsefuncs import mean_variance_axis

from fastml._base.blas import blas_threads_for
from fastml._base.memory import require_memory
from fastml._base.moments import Moments
from fastml._base.types import FloatArray, Matrix
from fastml._base.validation import require_finite

_EPS = float(np.finfo(np.float64).eps)
# Up to this share of the eigenvectors, finding those alone beats finding all.
_SUBSET_SHARE = 0.2


@dataclass(frozen=True)
class Spectrum:
    """Leading directions (rows), the sums of squares along them, and the sum along all."""

    n_rows: int
    mean: FloatArray
    directions: FloatArray
    squares: FloatArray
    total: float


def _leading_eigenpairs(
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


def from_moments(moments: Moments, count: int) -> Spectrum:
    """By the eigenvectors of the scatter matrix."""
    scatter = moments.scatter
    with blas_threads_for(*scatter.shape):
        squares, directions = _leading_eigenpairs(lambda: scatter.copy().T, len(scatter), count)
    return Spectrum(moments.n_rows, moments.mean, directions, squares, scatter.trace())


@dataclass(frozen=True)
class Centred:
    """Rows less their mean: a copy if they are dense, and an operator if they are sparse."""

    rows: Matrix
    mean: FloatArray
    total: float

    @classmethod
    def of(cls, X: Matrix, dtype: type = np.float64) -> "Centred":
        """Centre a checked matrix, which may still hold NaN."""
        with np.errstate(all="ignore"):
            centred = cls._of_dense(X, dtype) if isinstance(X, np.ndarray) else cls._of_sparse(X)
        if not np.isfinite(centred.total):
            require_finite(X)
            raise ValueError("The squares of X overflow float64. Scale the data down.")
        return centred

    @classmethod
    def _of_dense(cls, X: FloatArray, dtype: type) -> "Centred":
        n_bytes = X.nbytes + X.size * np.dtype(dtype).itemsize
        require_memory(n_bytes, "A centred copy of X", "Use svd_solver='covariance_eigh'.")
        # Measured from one row, a constant column becomes exact zeros.
        rows = np.subtract(X, X[0], dtype=dtype)
        offset = rows.mean(axis=0, dtype=np.float64)
        rows -= offset.astype(dtype)
        return cls(rows, X[0] + offset, np.einsum("ij,ij->i", rows, rows, dtype=np.float64).sum())

    @classmethod
    def _of_sparse(cls, X: Matrix) -> "Centred":
        X = X.astype(np.float64, copy=False)
        mean, variances = mean_variance_axis(X, axis=0)
        transposed = X.T

        def times(vectors: FloatArray) -> FloatArray:
            return np.asarray(X @ vectors - mean @ vectors)

        def transposed_times(vectors: FloatArray) -> FloatArray:
            return np.asarray(transposed @ vectors - np.multiply.outer(mean, vectors.sum(axis=0)))

        rows = scipy.sparse.linalg.LinearOperator(
            X.shape, times, transposed_times, times, X.dtype, transposed_times
        )
        # The variances leave NaN out.
        return cls(rows, mean, variances.sum() * X.shape[0] + 0 * X.data.sum())

    def _spectrum(self, singular_values: FloatArray, directions: FloatArray) -> Spectrum:
        noise = np.sqrt(max(self.rows.shape)) * np.finfo(singular_values.dtype).eps
        values = np.where(singular_values > noise * singular_values[0], singular_values, 0)
        squares = values.astype(np.float64) ** 2
        return Spectrum(self.rows.shape[0], self.mean, directions, squares, self.total)

    def by_svd(self) -> Spectrum:
        """All directions, without squaring the condition number. Overwrites dense rows."""
        options = {"overwrite_a": True, "check_finite": False}
        n_rows, n_features = self.rows.shape
        transposed = self.rows.T
        if n_rows > 2 * n_features:
            # The triangular factor has the same spectrum, and spares the left vectors.
            transposed = scipy.linalg.qr(self.rows, mode="raw", **options)[1].T
        directions, values, _ = scipy.linalg.svd(transposed, full_matrices=False, **options)
        return self._spectrum(values, directions.T)

    def by_products(self, count: int) -> Spectrum:
        """For dense rows: by the eigenvectors of the smaller of X'X and XX'."""
        syrk = scipy.linalg.get_blas_funcs("syrk", (self.rows,))
        is_wide = len(self.rows) < self.rows.shape[1]
        squares, directions = _leading_eigenpairs(
            lambda: syrk(1, self.rows.T, trans=is_wide, lower=True), min(self.rows.shape), count
        )
        if is_wide:
            # So far these are the shares of each row in the directions.
            directions = directions / np.sqrt(np.where(squares > 0, squares, 1))[:, None]
            directions = _product(self.rows.T, directions.T).T
            if count == len(self.rows):
                squares[-1], directions[-1] = 0, _orthogonal_to(directions[:-1])
        squares = squares.astype(np.float64)
        return Spectrum(len(self.rows), self.mean, directions, squares, self.total)

    def by_lanczos(self, count: int, tol: float, generator: np.random.Generator) -> Spectrum:
        """A few directions of a large matrix, to rounding error if ``tol`` is 0."""
        if self.total == 0:
            return self._spectrum(np.zeros(count), np.eye(count, self.rows.shape[1]))
        # ARPACK's test of convergence is absolute for small eigenvalues.
        unit = np.sqrt(self.total)
        _, values, directions = scipy.sparse.linalg.svds(
            scipy.sparse.linalg.aslinearoperator(self.rows) * (1 / unit),
            k=count,
            tol=tol,
            v0=generator.uniform(-1, 1, min(self.rows.shape)),
            return_singular_vectors="vh",
        )
        return self._spectrum(values[::-1] * unit, directions[::-1])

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
