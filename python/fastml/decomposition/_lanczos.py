"""The leading eigenpairs of a symmetric matrix, by block Lanczos iteration (Golub and Underwood).

A pass over the rows of X is bound by memory, so it multiplies a block of vectors in little more
time than one. The basis is kept whole and orthogonal, and is never restarted.
"""

from collections.abc import Callable

import numpy as np
import scipy.linalg

from fastml._base.blas import one_blas_thread
from fastml._base.types import FloatArray

_BLOCK = 8
# A basis is given up at this share of the matrix's size, where LAPACK would be as fast.
_MAX_BASIS_SHARE = 0.35
# Convergence is tested whenever the basis has grown by this factor.
_GROWTH = 1.15
# No residual can be told from zero below this share of the largest eigenvalue.
_ROUNDING = 1e-15
# Eigenvalues within this share of each other count as one that is repeated.
_REPEATED = 1e-4


def _orthonormal(rows: FloatArray) -> FloatArray:
    return np.asarray(scipy.linalg.qr(rows.T, mode="economic", check_finite=False)[0].T)


def leading_eigenpairs(
    multiply: Callable[[FloatArray], FloatArray], size: int, count: int, tol: float, budget: float
) -> tuple[FloatArray, FloatArray] | None:
    """Falling eigenvalues and their vectors (rows), with residuals below ``tol`` times each value.

    ``multiply`` takes and gives vectors as rows. The answer is ``None`` if ``budget`` vectors are
    not enough, or if an eigenvalue is repeated so often that a block may have missed a copy.
    """
    limit = int(min(budget, _MAX_BASIS_SHARE * size)) // _BLOCK * _BLOCK
    # Even a steep spectrum takes about so many.
    if limit < 3 * count + 8 * _BLOCK:
        return None
    basis, projected = np.empty((limit, size)), np.zeros((limit, limit))
    next_test = 2.0 * count + 2 * _BLOCK
    with one_blas_thread:
        # The result does not depend on the start, so neither should its last bits.
        block = _orthonormal(np.random.default_rng(0).uniform(-1, 1, (_BLOCK, size)))
        for end in range(_BLOCK, limit + 1, _BLOCK):
            basis[end - _BLOCK : end], known = block, basis[:end]
            product = multiply(block)
            projected[end - _BLOCK : end, :end] = parts = product @ known.T
            new = product - parts @ known
            # What is new may be mere rounding, which is not orthogonal to the basis.
            block = _orthonormal(new)
            block = _orthonormal(block - block @ known.T @ known)
            if end < min(next_test, limit):
                continue
            next_test = _GROWTH * end
            values, mixes = scipy.linalg.eigh(
                projected[:end, :end], driver="evd", check_finite=False
            )
            values, mixes = values[::-1][:count], mixes.T[::-1][:count]
            residuals = np.linalg.norm(
                mixes[:, -_BLOCK:] @ (new @ block.T / (values[0] or 1)), axis=1
            )
            if (residuals <= tol * values / (values[0] or 1) + _ROUNDING).all():
                spreads = values[: 1 - _BLOCK] - values[_BLOCK - 1 :]
                is_repeated = (spreads <= _REPEATED * values[: 1 - _BLOCK]).any()
                return None if is_repeated else (values, mixes @ known)
    return None
