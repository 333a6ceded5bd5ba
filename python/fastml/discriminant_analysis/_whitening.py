"""Matrices W, of one column per direction that varies, with ``W.T @ covariance @ W = I``.

Rank is judged on columns scaled to unit variance, and a constant column gets a row of zeros.
"""

import numpy as np
import scipy.linalg

from fastml._base.types import FloatArray

_EPS = float(np.finfo(np.float64).eps)


def finest_tolerance(n_features: int) -> float:
    """The smallest singular value of scaled rows that their covariance tells from rounding."""
    return float(np.sqrt(16 * n_features * _EPS))


def _cholesky(matrix: FloatArray, less: float = 0.0) -> FloatArray | None:
    """The upper factor of ``matrix - less * I``, if that is positive definite."""
    shifted = matrix.copy()
    shifted[np.diag_indices_from(shifted)] -= less
    factor, failed = scipy.linalg.lapack.dpotrf(shifted.T, overwrite_a=True)
    return None if failed else factor


def _in_original_units(scaled: FloatArray, spread: FloatArray) -> FloatArray:
    """Overwrites ``scaled``."""
    scaled /= spread[spread > 0, None]
    if spread.all():
        return scaled
    whitener = np.zeros((len(spread), scaled.shape[1]))
    whitener[spread > 0] = scaled
    return whitener


def whiten_covariance(covariance: FloatArray, tol: float) -> FloatArray:
    """Keep the directions whose standard deviation exceeds ``tol``."""
    spread = np.sqrt(covariance.diagonal())
    varies = spread > 0
    correlation = covariance.compress(varies, axis=0).compress(varies, axis=1)
    correlation /= spread[varies]
    correlation /= spread[varies, None]
    least = max(tol, finest_tolerance(len(correlation))) ** 2
    # If the first factor exists no direction is dropped, and eigenvectors are not needed.
    if _cholesky(correlation, least) is not None and (factor := _cholesky(correlation)) is not None:
        return _in_original_units(scipy.linalg.lapack.dtrtri(factor, overwrite_c=True)[0], spread)
    variances, directions = scipy.linalg.eigh(correlation, driver="evd", check_finite=False)
    kept = variances > least
    return _in_original_units(directions[:, kept] / np.sqrt(variances[kept]), spread)


def whiten_residuals(residuals: FloatArray, tol: float) -> FloatArray:
    """The same from the rows less their class means: for wide data, or a very fine ``tol``."""
    norms = np.sqrt(np.einsum("ij,ij->j", residuals, residuals))
    scaled = residuals.compress(norms > 0, axis=1)
    scaled /= norms[norms > 0]
    if tol >= finest_tolerance(scaled.shape[1]) and len(scaled) < len(norms):
        variances, mixtures = np.linalg.eigh(scaled @ scaled.T)
        kept = variances > tol**2
        whitener = scaled.T @ (mixtures[:, kept] / variances[kept])
    else:
        directions, spreads, _ = np.linalg.svd(scaled.T, full_matrices=False)
        kept = spreads > max(tol, max(scaled.shape) * _EPS)
        whitener = directions[:, kept] / spreads[kept]
    return _in_original_units(whitener, norms / np.sqrt(len(residuals)))


def solve_least_norm(covariance: FloatArray, rows: FloatArray) -> FloatArray:
    """``rows @ pinv(covariance)``."""
    whitener = whiten_covariance(covariance, 0.0)
    if whitener.shape[1] == np.count_nonzero(covariance.diagonal()):
        return rows @ whitener @ whitener.T
    return np.asarray(scipy.linalg.lstsq(covariance, rows.T, cond=len(covariance) * _EPS)[0].T)
