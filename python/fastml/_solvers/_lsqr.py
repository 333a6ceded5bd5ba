"""Least squares on wide sparse rows, by LSQR (Paige and Saunders 1982)."""

import warnings

import numpy as np
import scipy.sparse.linalg
from sklearn.exceptions import ConvergenceWarning

from fastml._base.types import FloatArray
from fastml._solvers._conjugate_gradient import usual_and_largest
from fastml._solvers._regression import Regression
from fastml._solvers._sparse_columns import SparseRows, column_squares, recentred

# Columns are scaled down to this many times the usual norm. Their coefficients then still count
# for next to nothing in the norm of the solution.
_MAX_NORM_RATIO = 1e4
# A column of up to so many times the usual norm does not mislead the stopping rule.
_HARMLESS_NORM_RATIO = 10
_STEPS_PER_COLUMN = 4
# Residuals below this share of the target leave nothing for tiny columns to explain.
_CLOSE_FIT = 1e-4
# A few huge rows can make up all but this share of the norm of X.
_BADLY_SCALED_TOL = 1e-12


def solve_sparse(
    problem: Regression, means: tuple[FloatArray, FloatArray], tol: float
) -> FloatArray:
    """A row of coefficients per target: those of least norm, unless the columns' scales forbid."""
    X = recentred(problem.X, means[0])[0]
    rows, roots = SparseRows(X, problem.shares()), np.sqrt(problem.row_weights())
    squares = column_squares(X, roots**2)
    if not np.isfinite(squares).all():
        raise ValueError("The squares of X overflow float64. Scale the data down.")
    usual, largest = np.sqrt(usual_and_largest(squares))
    sizes = np.sqrt(np.where(squares > 0, squares, usual**2))
    tol = min(tol, _BADLY_SCALED_TOL) if problem.is_badly_scaled() else tol
    has_tiny_columns = sizes.min() * _MAX_NORM_RATIO < usual
    limit = _STEPS_PER_COLUMN * X.shape[1]

    def times(coef: FloatArray) -> FloatArray:
        return roots * rows.times(coef)

    def transposed_times(residuals: FloatArray) -> FloatArray:
        return rows.transposed_times(roots * residuals)

    def lsqr(target: FloatArray, units: FloatArray, tol: float) -> tuple[FloatArray, bool]:
        is_scaled = units.min() < units.max()
        scaled = scipy.sparse.linalg.LinearOperator(
            X.shape,
            matvec=(lambda coef: times(coef / units)) if is_scaled else times,
            rmatvec=(lambda errors: transposed_times(errors) / units)
            if is_scaled
            else transposed_times,
            dtype=np.float64,
        )
        coef, _, steps, *_ = scipy.sparse.linalg.lsqr(
            scaled, target, atol=tol, btol=tol, conlim=0, iter_lim=limit
        )
        return coef / units if is_scaled else coef, steps < limit

    # LSQR measures its error against the norm of X, which one huge column can make up alone.
    capped = np.maximum(sizes / _MAX_NORM_RATIO, usual)
    finer, coefs = tol * np.clip(_HARMLESS_NORM_RATIO * usual / largest, 1 / _MAX_NORM_RATIO, 1), []
    for target in (problem.y - means[1]).T * roots:
        coef, converged = lsqr(target, capped, finer)
        if has_tiny_columns or not converged:
            # It also overlooks tiny columns. On unit columns it finds what they explain.
            residuals = target - times(coef)
            if np.linalg.norm(residuals) > _CLOSE_FIT * np.linalg.norm(target):
                step, converged = lsqr(residuals, sizes, tol)
                coef += step
        if not converged:
            warnings.warn(
                f"LSQR did not converge in {limit} steps. Scale the columns, or make X dense.",
                ConvergenceWarning,
                stacklevel=2,
            )
        coefs.append(coef)
    return np.array(coefs)
