"""What each piece of a solver's work costs, counted in products of a matrix multiplication."""

import numpy as np

from fastml._solvers._convex._data_fit import Extent
from fastml._solvers._convex._systems import has_row_system

CALL_COST = 4e6
_ROW_COST = 400
_DENSE_ENTRY_COST = 12
_SPARSE_ENTRY_COST = 150
_EXTRA_SCORE_SHARE = 0.25
_FACTORISATION_COST = 0.35
_MATRIX_ENTRY_COST = 200
_PACKING_COST = 60
_INTERIOR_POINT_STEPS = 15
# A matrix of this many entries is small enough to hold, whatever the size of X.
_SMALL_MATRIX = 1 << 20


def pass_cost(extent: Extent) -> float:
    """A gradient or a product with the Hessian, without the call."""
    entries = extent.n_stored * (_DENSE_ENTRY_COST if extent.is_dense else _SPARSE_ENTRY_COST)
    shares = 1 + _EXTRA_SCORE_SHARE * (extent.n_scores - 1)
    return entries * shares + extent.n_rows * extent.n_scores * _ROW_COST


def _products_cost(extent: Extent) -> float:
    return CALL_COST / 2 + extent.n_rows * (
        extent.width * (extent.width + _PACKING_COST) + _ROW_COST
    )


def _factorisation_cost(size: int) -> float:
    return size**2 * (_FACTORISATION_COST * size + _MATRIX_ENTRY_COST)


def fits_memory(extent: Extent, n_entries: int) -> bool:
    """Whether a matrix is small, in itself or beside X."""
    return n_entries <= max(_SMALL_MATRIX, extent.n_stored // 2)


def hessian_cost(extent: Extent) -> float:
    """Forming and factorising the whole Hessian; infinite if it is too large."""
    size = extent.n_scores * extent.width
    if not fits_memory(extent, size**2):
        return np.inf
    n_pairs = max(extent.n_scores * (extent.n_scores - 1) // 2, 1)
    return n_pairs * _products_cost(extent) + _factorisation_cost(size)


def interior_point_cost(extent: Extent) -> float:
    """All the steps of the interior-point method for one score, by their factorisations."""
    if has_row_system(extent):
        return _INTERIOR_POINT_STEPS * _factorisation_cost(extent.n_rows)
    return _INTERIOR_POINT_STEPS * (_products_cost(extent) + _factorisation_cost(extent.width))


def block_cost(extent: Extent) -> float:
    """The same for an estimate of one score's block, from fewer rows and in float32."""
    if not fits_memory(extent, extent.width**2):
        return np.inf
    rows = _products_cost(extent) / 3 + 2 * extent.n_rows * _ROW_COST
    return CALL_COST + rows + _factorisation_cost(extent.width)
