"""Least squares and ridge regression from a triangle, whose columns may depend on each other.

Rank is judged in units of each column's own rounding error, and norms are measured in the user's
units. A dependency found in the first units has a trace of every column in it. In the second, the
trace of a small column can outweigh the columns that do depend on each other. So each dependent
column is written in terms of the independent ones, and the terms at rounding level are removed.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg
from scipy.linalg import blas, lapack

from fastml._base.moments import Moments
from fastml._base.types import FloatArray, IntArray
from fastml._solvers._svd import singular_values_by_products
from fastml._solvers._triangle import Triangle, eliminate, norms

# Removing a term changes a column by at most this many rounding errors, and this share of its norm.
_MAX_TRACE = 1e3
_MAX_TRACE_SHARE = 1e-4
# The fit of least norm may suffer this many times the rounding of a fit to the independent columns
# alone, and have residuals that are larger by this share.
_MAX_AMPLIFICATION = 8
_MAX_LOSS = 1e-3
# Rows are clearly independent if rounding them moves a fit by less than this many times the root of
# their relative spacing.
MAX_ROUNDING_SHARE = 10
# Room for LAPACK's blocked QR.
_WORK_PER_COLUMN = 40
_EPS = float(np.finfo(np.float64).eps)


@dataclass(frozen=True)
class LeastNorm:
    """The least-squares solution of least norm."""

    coef: FloatArray  # (targets, features)
    # As wide as the rank, and with the singular values of X that count.
    core: FloatArray
    # The coefficients' covariance is the residual variance times ``spread @ spread.T``.
    spread: FloatArray
    residual_norms: FloatArray

    def singular_values(self) -> FloatArray:
        """Those of X that count."""
        # Where no column depends on others, the core is a triangle.
        is_triangle = len(self.core) == len(self.spread)
        values = singular_values_by_products(self.core.copy()) if is_triangle else None
        return np.linalg.svd(self.core, compute_uv=False) if values is None else values


@dataclass(frozen=True)
class _Subspace:
    """The coefficients ``span @ z``, whose norm is that of ``inv(metric.T) @ z``."""

    span: FloatArray
    metric: FloatArray  # upper triangular

    @classmethod
    def of_rows(cls, rows: FloatArray) -> "_Subspace":
        """The span of independent rows. ``span`` is their pseudo-inverse, up to column order."""
        # QR is accurate on columns of unlike size if the largest come first, and it pivots.
        order = np.argsort(-np.abs(rows).max(axis=0), kind="stable")
        order = order[np.asarray(rows.any(axis=0))[order]]
        basis, upper, _ = scipy.linalg.qr(
            rows[:, order].T, mode="economic", pivoting=True, overwrite_a=True, check_finite=False
        )
        span = np.zeros(rows.shape[::-1])
        span[order] = blas.dtrsm(1.0, upper, basis, side=1, trans_a=1, overwrite_b=True)
        return cls(span, upper)

    @classmethod
    def of_columns(cls, columns: IntArray, width: int) -> "_Subspace":
        """Zero outside these columns."""
        span = np.zeros((width, len(columns)))
        span[columns, np.arange(len(columns))] = 1
        return cls(span, np.eye(len(columns)))

    def solve(self, triangle: Triangle, alpha: float) -> LeastNorm:
        """The best fit within the subspace. Its residuals include the penalty."""
        rank = len(self.metric)
        rows = np.hstack([triangle.R @ self.span, triangle.targets])
        if alpha:
            penalty = np.sqrt(alpha) * lapack.dtrtri(self.metric)[0].T
            rows = np.vstack([rows, np.pad(penalty, ((0, 0), (0, rows.shape[1] - rank)))])
        factor, left = eliminate(rows, rank)
        upper, explained = factor[:, :rank], factor[:, rank:]
        coef = self.span @ blas.dtrsm(1.0, upper, explained)
        spread = blas.dtrsm(1.0, upper, self.span, side=1)
        residuals = np.hypot(left, triangle.unexplained)
        return LeastNorm(coef.T, upper @ self.metric.T, spread, residuals)


def solve_least_norm(triangle: Triangle) -> LeastNorm:
    """Solve, taking as zero what rounding the entries of X could have caused."""
    R, noise = triangle.R, triangle.column_noise()
    if len(R) == len(noise) and (inverse := _safe_inverse(R / noise)) is not None:
        coef = lapack.dtrtrs(R, triangle.targets)[0]
        inverse /= noise[:, None]
        return LeastNorm(coef.T, R, inverse, triangle.unexplained)
    if 0 < len(R) < len(noise) and (solution := _solve_wide(triangle, noise)):
        return solution
    return _solve_dependent(triangle, noise, _row_spaces(R, noise), 0.0)


def ridge_from_triangle(triangle: Triangle, alphas: FloatArray) -> FloatArray:
    """A row of coefficients per target, each at its own alpha."""
    coef = np.empty((len(alphas), triangle.n_features))
    if (alphas == 0).any():
        coef[:] = solve_least_norm(triangle).coef
    if alphas.any():
        # A penalty makes the optimum unique, so the rounding of float32 rows counts as data.
        exact = replace(triangle, rounding=0.0)
        noise = exact.column_noise()
        spaces = _row_spaces(exact.R, noise)
        for alpha in set(alphas[alphas > 0].tolist()):
            solution = _solve_dependent(exact, noise, spaces, alpha)
            coef[alphas == alpha] = solution.coef[alphas == alpha]
    return coef


def pseudo_inverse_root(matrix: FloatArray) -> FloatArray:
    """W with ``W @ W.T`` the pseudo-inverse of a covariance, whose rank is judged once scaled."""
    moments = Moments(1, 1.0, np.zeros(len(matrix)), matrix, np.zeros(0))
    triangle = Triangle.of_moments(moments)
    spaces = _row_spaces(triangle.R, triangle.column_noise())
    return spaces[-1].solve(triangle, 0.0).spread if spaces else np.zeros((len(matrix), 0))


def _solve_wide(triangle: Triangle, noise: FloatArray) -> LeastNorm | None:
    """The exact fit to rows that are clearly independent."""
    sizes = np.abs(triangle.R).max(axis=0)
    order = np.argsort(-sizes, kind="stable")
    basis, core = scipy.linalg.qr(
        triangle.R[:, order].T, mode="economic", overwrite_a=True, check_finite=False
    )
    spread = np.empty(basis.shape)
    spread[order] = blas.dtrsm(1.0, core, basis, side=1, trans_a=1, overwrite_b=True)
    spread[sizes == 0] = 0
    with np.errstate(all="ignore"):
        error = _rounding_share(spread, noise)
    if not (core.diagonal().all() and error < MAX_ROUNDING_SHARE * np.sqrt(triangle.rounding)):
        return None
    return LeastNorm((spread @ triangle.targets).T, core, spread, triangle.unexplained)


def _row_spaces(R: FloatArray, noise: FloatArray) -> list[_Subspace]:
    """The span of some independent columns and, if others depend on them, that of the rows."""
    scaled, width = R / noise, len(noise)
    rank = int((np.linalg.svd(scaled, compute_uv=False) > 1).sum())
    if rank in (0, width):
        return [_Subspace.of_columns(np.arange(width), width)] if rank else []
    upper, order, *_ = lapack.dgeqp3(scaled, lwork=_WORK_PER_COLUMN * (width + 1))
    independent, dependent = order[:rank] - 1, order[rank:] - 1
    inverse = lapack.dtrtri(np.triu(upper[:rank, :rank]))[0]
    terms = inverse @ upper[:rank, rank:]
    sizes = norms(scaled, axis=0)
    uncertainty = 2 * np.outer(norms(inverse, axis=1), 1 + norms(terms, axis=0))
    harmless = np.clip(_MAX_TRACE_SHARE * sizes[dependent], 1, _MAX_TRACE)
    terms[np.abs(terms) <= np.minimum(uncertainty, harmless / sizes[independent, None])] = 0
    alone = _Subspace.of_columns(independent, width)
    rows = alone.span.T.copy()
    rows[:, dependent] = terms * noise[dependent] / noise[independent, None]
    return [alone, _Subspace.of_rows(rows)]


def _solve_dependent(
    triangle: Triangle, noise: FloatArray, spaces: list[_Subspace], alpha: float
) -> LeastNorm:
    """Share the fit among dependent columns, unless rounding would then spoil it."""
    if not spaces:
        coef = np.zeros((len(triangle.unexplained), triangle.n_features))
        residuals = np.hypot(norms(triangle.targets, axis=0), triangle.unexplained)
        return LeastNorm(coef, np.zeros((0, 0)), np.zeros((triangle.n_features, 0)), residuals)
    shared = spaces[-1].solve(triangle, alpha)
    harmless = max(triangle.rounding, _EPS) ** 0.5
    if len(spaces) == 1 or _rounding_share(shared.spread, noise) <= harmless:
        return shared
    rounding, negligible = norms(shared.coef * noise, axis=1), harmless * norms(triangle.targets, 0)
    alone = spaces[0].solve(triangle, alpha)
    allowed = _MAX_AMPLIFICATION * norms(alone.coef * noise, axis=1)
    allowed += (1 + _MAX_LOSS) * alone.residual_norms + negligible
    return shared if (np.hypot(shared.residual_norms, rounding) <= allowed).all() else alone


def _rounding_share(spread: FloatArray, noise: FloatArray) -> float:
    """The share of any fit that the rounding of the columns could change."""
    scaled = spread * noise[:, None]
    return float(np.sqrt(np.einsum("ij,ij", scaled, scaled)))


def _safe_inverse(upper: FloatArray) -> FloatArray | None:
    """The inverse of a triangle, in place, if its norm proves every singular value above 1."""
    inverse, singular = lapack.dtrtri(upper.T, lower=True, overwrite_c=True)
    return inverse.T if not singular and np.einsum("ij,ij", inverse, inverse) < 1 else None
