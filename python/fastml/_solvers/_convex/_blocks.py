"""The Hessian's diagonal blocks as a preconditioner: first one for all scores, then one each."""

import numpy as np

from fastml._base.numeric.precision import fits_single
from fastml._base.types import FloatArray
from fastml._core import linear
from fastml._solvers._cholesky import Cholesky
from fastml._solvers._convex._costs import block_cost, fits_memory
from fastml._solvers._convex._data_fit import DataFit

# A singular block is solved with its diagonal raised by this share: just above its rounding.
_NUDGE = 1e-6
# Float32 products serve for the Hessian if the penalty is at least this share of its diagonal.
_RIDGE_FOR_FLOAT32 = 1e-5


def drowns_float32_rounding(diagonal: FloatArray, ridge: FloatArray) -> bool:
    """Whether a Hessian with this diagonal can be handled in float32, once ``ridge`` is added."""
    is_drowned = (ridge > _RIDGE_FOR_FLOAT32 * diagonal)[ridge > 0]
    return bool(is_drowned.size and is_drowned.all() and fits_single(diagonal + ridge))


class HessianBlocks:
    """For each score, a Cholesky factor and the scales of its columns; none until ``renew``."""

    def __init__(self, fit: DataFit, ridge: FloatArray) -> None:
        self._fit, self._ridge = fit, ridge
        self.factors: list[FloatArray] = []
        self.scales: FloatArray = np.empty((0, fit.extent.width))

    def _next_groups(self) -> list[slice]:
        extent = self._fit.extent
        if self.factors and fits_memory(extent, extent.n_scores * extent.width**2 // 2):
            return [slice(score, score + 1) for score in range(extent.n_scores)]
        return [slice(None)]

    def renewal_cost(self) -> float:
        """In the unit of ``_costs``."""
        return len(self._next_groups()) * block_cost(self._fit.extent)

    def renew(self) -> None:
        """Estimate the blocks where the loss was last evaluated."""
        groups, scales = self._next_groups(), []
        self.factors = []
        for group in groups:
            block = self._fit.hessian_block(group)
            is_float32 = drowns_float32_rounding(block.diagonal(), self._ridge)
            dtype = np.float32 if is_float32 else np.float64
            factor = Cholesky.nudged(block, self._ridge, _NUDGE, dtype)
            self.factors.append(factor.lower.astype(np.float32, copy=False).T)
            scales.append(factor.scales)
        repeats = self._fit.extent.n_scores // len(groups)
        self.factors, self.scales = self.factors * repeats, np.array(scales * repeats)

    def solve(self, right: FloatArray) -> FloatArray:
        """Each block's inverse times its row of ``right``."""
        linear.solve_blocks(self.factors, solution := self.scales * right)
        return np.asarray(self.scales * solution)
