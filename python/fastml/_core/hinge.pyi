from fastml._base.sparse import Csr
from fastml._base.types import FloatArray, IntArray
from fastml._core.loss import Loss

# For each of `classes` against the rest: its coefficients, its steps, and whether it converged.
def by_dual_descent(
    X: FloatArray | Csr,
    codes: IntArray,
    classes: IntArray,
    member_costs: FloatArray,
    rest_costs: FloatArray,
    loss: Loss,
    *,
    bias: float,
    tolerance: float,
    relative_gap: float,
    max_iter: int,
    l1: bool,
) -> tuple[FloatArray, IntArray, IntArray]: ...

by_newton = by_dual_descent
