"""The one Cholesky factorisation: it scales a symmetric matrix, factorises it and judges it."""

import functools
import math
from typing import Any, Self

import numpy as np
from scipy.linalg import lapack

from fastml._base.types import FloatArray
from fastml._core import linear

_TINY = float(np.finfo(np.float64).tiny)
_NAMES = ("pocon", "potrs", "trtri")
_ROUTINES = {
    char: {name: getattr(lapack, prefix + name) for name in _NAMES}
    for char, prefix in (("d", "d"), ("f", "s"))
}


def plain_square(matrix: FloatArray) -> FloatArray:
    """A square matrix as the kernels take it: in float64, with each row contiguous."""
    is_plain = matrix.dtype == np.float64 and matrix.strides[1] == 8 and matrix.flags.aligned
    return matrix if is_plain else np.array(matrix, np.float64, order="C")


class Cholesky:
    """The factor of ``matrix + diag(ridge)``, scaled to a unit diagonal.

    Scaling makes the condition number independent of the columns' units. A column whose diagonal
    entry is zero is left out, and every solution is zero there. ``shift`` is added to the diagonal
    after scaling. With ``overwrite``, the factor takes the place of a matrix in C order and in
    ``dtype``. Solve only if ``is_definite``.
    """

    def __init__(
        self,
        matrix: FloatArray,
        ridge: FloatArray | float = 0.0,
        *,
        shift: float = 0.0,
        dtype: type = np.float64,
        overwrite: bool = False,
    ) -> None:
        diagonal = np.add(matrix.diagonal(), ridge, dtype=np.float64)
        is_kept = diagonal >= _TINY
        self.roots: FloatArray = np.sqrt(diagonal * is_kept)
        self.scales: FloatArray = is_kept / (self.roots + ~is_kept)
        upper: FloatArray = matrix if overwrite else np.empty(matrix.shape, dtype)
        self._type = upper.dtype.char
        # An upper bound on the eigenvalues of the scaled matrix.
        self.norm = linear.factorise_scaled(plain_square(matrix), self.scales, 1 + shift, upper)
        # The factor of the scaled matrix, in Fortran order.
        self.lower: FloatArray = upper.T
        self.is_definite = math.isfinite(self.norm) and math.isfinite(diagonal.max(initial=0))

    @classmethod
    def nudged(
        cls, matrix: FloatArray, ridge: FloatArray | float, shift: float, dtype: type = np.float64
    ) -> Self:
        """For a matrix that may be singular: ``shift`` grows until the factor exists."""
        if not np.isfinite(matrix.diagonal() + ridge).all():
            raise ValueError("The squares of X overflow float64. Scale the data down.")
        while not (factor := cls(matrix, ridge, shift=shift, dtype=dtype)).is_definite:
            shift *= 100
        return factor

    @property
    def _lapack(self) -> dict[str, Any]:
        # Not an attribute, since Dask pickles factors and LAPACK's routines cannot be pickled.
        return _ROUTINES[self._type]

    @functools.cached_property
    def condition(self) -> float:
        """LAPACK's estimate of the scaled matrix's condition number; infinite if not definite."""
        if not self.is_definite:
            return np.inf
        reciprocal = float(self._lapack["pocon"](self.lower, self.norm, uplo="L")[0])
        return 1 / reciprocal if reciprocal > 0 else np.inf

    def solve(self, right: FloatArray) -> FloatArray:
        """The inverse times a vector, or times each column of a matrix."""
        scales = self.scales if right.ndim == 1 else self.scales[:, None]
        solution: FloatArray = self._lapack["potrs"](self.lower, scales * right, lower=True)[0]
        return scales * solution

    def upper(self, out: FloatArray | None = None) -> FloatArray:
        """The triangle R, in the original units, for which ``R.T @ R`` is the matrix."""
        return np.asarray(np.multiply(self.lower.T, self.roots, out=out))

    def inverse_root(self) -> FloatArray:
        """The inverse of ``upper()``: its product with its transpose is the matrix's inverse."""
        root: FloatArray = self._lapack["trtri"](self.lower, lower=True)[0].T
        root *= self.scales[:, None]
        return root
