"""Matrices W, of one column per direction that varies, with ``W.T @ covariance @ W = I``.

Rank is judged on columns scaled to unit variance, and a constant column gets a row of zeros.
"""

import numpy as np
import scipy.linalg

from fastml._base.numeric.class_moments import ClassMoments
from fastml._base.numeric.precision import fits_single
from fastml._base.types import Array, FloatArray
from fastml._base.validation import plain_array
from fastml._core import linear
from fastml._solvers import Cholesky, pseudo_inverse_root, solve_refined
from fastml.discriminant_analysis._scatter import scatter_within

_EPS = float(np.finfo(np.float64).eps)
# Refinement succeeds only if every direction varies by well over this.
_MAX_REFINED_TOL = 1e-3
# Its residuals lose the square of the classes' distance, in standard deviations, to cancellation.
_MAX_CLASS_DISTANCE = 100
# Class means that are more nearly in line than this would magnify the error that it leaves.
_MAX_CLASS_CONDITION = 1e4


def finest_tolerance(n_features: int) -> float:
    """The smallest singular value of scaled rows that their covariance tells from rounding."""
    return float(np.sqrt(16 * n_features * _EPS))


def _in_original_units(scaled: FloatArray, spread: FloatArray) -> FloatArray:
    """Overwrites ``scaled``."""
    scaled /= spread[spread > 0, None]
    if spread.all():
        return scaled
    whitener = np.zeros((len(spread), scaled.shape[1]))
    whitener[spread > 0] = scaled
    return whitener


def _whiten_regular(covariance: FloatArray, tol: float) -> FloatArray | None:
    """Without eigenvectors, if no direction has to be dropped."""
    varies = covariance.diagonal() > 0
    least = max(tol, finest_tolerance(int(varies.sum()))) ** 2
    if not Cholesky(covariance, shift=-least).is_definite:
        return None
    root = Cholesky(covariance).inverse_root()
    return root if varies.all() else root.compress(varies, axis=1)


def whiten_covariance(covariance: FloatArray, tol: float) -> FloatArray:
    """Keep the directions whose standard deviation exceeds ``tol``."""
    spread = np.sqrt(covariance.diagonal())
    varies = spread > 0
    if (whitener := _whiten_regular(covariance, tol)) is not None:
        return whitener
    correlation = covariance.compress(varies, axis=0).compress(varies, axis=1)
    correlation /= spread[varies]
    correlation /= spread[varies, None]
    least = max(tol, finest_tolerance(len(correlation))) ** 2
    variances, directions = scipy.linalg.eigh(correlation, driver="evd", check_finite=False)
    kept = variances > least
    return _in_original_units(directions[:, kept] / np.sqrt(variances[kept]), spread)


def whiten_between_classes(
    X: FloatArray, codes: Array, moments: ClassMoments, tol: float
) -> FloatArray | None:
    """Only for the directions that part the classes, which are all that a fit needs.

    They solve a system with a side for each class but one, and so can be refined from float32
    products. ``None`` if the covariance is nearly singular, or the classes are very far apart.
    """
    means, counts, within = moments.means, moments.weights[:, :1], moments.squares.sum(axis=0)
    centre = means[0] + counts[:, 0] @ (means - means[0]) / len(X)
    offsets = np.sqrt(counts) * (means - centre)
    if tol > _MAX_REFINED_TOL or not within.any() or not fits_single(within[within > 0]):
        return None
    if (np.abs(offsets) > _MAX_CLASS_DISTANCE * np.sqrt(within)).any():
        return None
    right, ones = (means[1:] - means[0]).T, np.ones(len(X))

    def residuals(solution: FloatArray) -> FloatArray:
        total = linear.hessian_times(X, centre, plain_array(solution.T), ones, None).T
        return np.asarray(right - total + offsets.T @ (offsets @ solution))

    scatter = scatter_within(X, codes, None, means, float32=True)
    if (solution := solve_refined(scatter, 0.0, right, residuals, X)) is None:
        return None
    overlaps = solution.T @ right
    factor = Cholesky((overlaps + overlaps.T) / (2 * len(X)))
    if factor.condition > _MAX_CLASS_CONDITION or not factor.roots.all():
        return None
    return solution @ factor.inverse_root()


def whiten_residuals(residuals: FloatArray, tol: float) -> FloatArray:
    """The same from the rows less their class means: for wide data, or a very fine ``tol``.

    Overwrites ``residuals``.
    """
    norms = np.sqrt(np.einsum("ij,ij->j", residuals, residuals))
    scaled = residuals if norms.all() else residuals.compress(norms > 0, axis=1)
    scaled /= norms[norms > 0]
    if tol >= finest_tolerance(scaled.shape[1]) and len(scaled) < len(norms):
        # All by SciPy's BLAS, whose threads would otherwise spin against NumPy's.
        products = scipy.linalg.blas.dsyrk(1, scaled.T, trans=True, lower=True)
        variances, mixtures = scipy.linalg.eigh(
            products, driver="evd", overwrite_a=True, check_finite=False
        )
        first = np.count_nonzero(variances <= tol**2)
        mixtures[:, first:] /= variances[first:]
        whitener = scipy.linalg.blas.dgemm(1, scaled.T, mixtures[:, first:])
    else:
        directions, spreads, _ = np.linalg.svd(scaled.T, full_matrices=False)
        kept = spreads > max(tol, max(scaled.shape) * _EPS)
        whitener = directions[:, kept] / spreads[kept]
    return _in_original_units(whitener, norms / np.sqrt(len(residuals)))


def solve_least_norm(covariance: FloatArray, rows: FloatArray) -> FloatArray:
    """``rows @ pinv(covariance)``."""
    whitener = _whiten_regular(covariance, 0.0)
    whitener = pseudo_inverse_root(covariance) if whitener is None else whitener
    return rows @ whitener @ whitener.T
