from typing import Literal

from fastml._base.sparse import Csr
from fastml._base.types import Array, FloatArray
from fastml._core.loss import Loss

# See cpp/linear/lbfgs.hpp. It moves `coefficients`, and keeps `derivatives` up to date.
class Solver:
    def __init__(
        self,
        X: FloatArray | Csr,
        centre: FloatArray,
        loss: Loss,
        labels: Array,
        weights: FloatArray,
        derivatives: FloatArray,
        coefficients: FloatArray,
        ridge: FloatArray,
        /,
        *,
        slope: float,
        promise: float,
        relative_promise: float,
    ) -> None: ...
    def run(
        self, factors: list[FloatArray], scales: FloatArray, max_steps: int, patience: float, /
    ) -> Literal["converged", "slow", "out of steps", "stalled"]: ...
    @property
    def in_float32(self) -> bool: ...
    @property
    def steps(self) -> int: ...
    @property
    def objective(self) -> float: ...
