"""A singular value decomposition that a few huge columns cannot spoil."""

import numpy as np
import scipy.linalg
from scipy.linalg import lapack

from fastml._base.types import FloatArray
from fastml._solvers._triangle import norms

# The usual algorithm errs by a rounding error of the largest column. Up to this ratio between the
# columns' norms, that leaves ten digits of the smallest.
_MAX_NORM_RATIO = 1e6
# LAPACK's option "F": pivot rows and columns, so that the scale of neither matters.
_FULL_PIVOTING = 2
_EPS = float(np.finfo(np.float64).eps)
_MAX_SQUARE_RATIO = 1e8
# Room for LAPACK's blocked reduction.
_WORK_PER_COLUMN = 40
# Eigenvalues below this may have lost digits to underflow.
_TINY = 1e-280


def is_graded(sizes: FloatArray, ratio: float = _MAX_NORM_RATIO) -> bool:
    """Whether the largest size is over ``ratio`` times the smallest that is not zero."""
    return bool(sizes.max() / ratio > sizes.min(where=sizes > 0, initial=np.inf))


def singular_values_by_products(upper: FloatArray) -> FloatArray | None:
    """Those of a triangle, which is overwritten, in half the time of an SVD.

    ``None`` if the smallest would keep under eight digits.
    """
    products = lapack.dlauum(upper.T, lower=True, overwrite_c=True)[0]
    if not np.isfinite(products.diagonal()).all():
        return None
    work = _WORK_PER_COLUMN * len(products)
    squares, _, failed = lapack.dsyev(
        products, compute_v=False, lower=True, lwork=work, overwrite_a=True
    )
    least = squares[-1] / _MAX_SQUARE_RATIO
    return np.sqrt(squares[::-1]) if not failed and squares[0] > max(least, _TINY) else None


def graded_svd(matrix: FloatArray, n_rows: int = 0) -> tuple[FloatArray, FloatArray, FloatArray]:
    """The thin ``U, values, Vt``, to a rounding error of each column's own norm.

    Columns of very unlike size go to Jacobi's method (Drmač and Veselić 2008), which is slower.
    Values at the level of rounding become 0; ``n_rows`` counts the rows that the matrix stands for.
    """
    sizes, noise = norms(matrix, axis=0), np.sqrt(max(n_rows, *matrix.shape)) * _EPS
    if not is_graded(sizes):
        # The transpose of rows in C order is in LAPACK's order.
        V, values, Ut = scipy.linalg.svd(matrix.T, full_matrices=False, check_finite=False)
        return Ut.T, np.where(values > noise * values[0], values, 0), V.T
    is_wide = len(matrix) < len(sizes)
    values, left, right, work, _, failed = lapack.dgejsv(
        matrix.T if is_wide else matrix, joba=_FULL_PIVOTING, jobp=0
    )
    if failed:
        raise np.linalg.LinAlgError("The SVD did not converge. Scale the columns of X.")
    U, Vt = (right, left.T) if is_wide else (left, right.T)
    values = values * (work[0] / work[1])
    # Even a rounding error in a huge column's entry would swamp a small value's direction.
    leaks = (matrix @ Vt.T).T @ U / np.where(values > 0, values, 1)
    Vt = Vt - np.where(values > _MAX_NORM_RATIO * values[:, None], leaks, 0) @ Vt
    values[values <= noise * norms(Vt * sizes, axis=1)] = 0
    order = np.argsort(-values, kind="stable")
    return U[:, order], values[order], Vt[order]
