import numpy as np

from fastml._base.sparse import Csr
from fastml._base.types import FloatArray, IntArray

# See cpp/sgd/descent.hpp. It writes into the arrays of `learners`, and shuffles `order` in place.
class Descent:
    def __init__(
        self,
        learners: object,
        sides: FloatArray | None,
        settings: object,
        patience: object,
        generator: np.random.Generator | None,
        /,
    ) -> None: ...
    @property
    def has_stopped(self) -> bool: ...
    @property
    def steps(self) -> IntArray: ...
    def shuffle(self, order: IntArray, /) -> None: ...
    def run_pass(
        self, X: FloatArray | Csr, order: IntArray, targets: FloatArray, weights: FloatArray, /
    ) -> None: ...
    def end_epoch(self, scores: FloatArray | None, /) -> float: ...
    def run_epochs(
        self,
        X: FloatArray | Csr,
        order: IntArray,
        targets: FloatArray,
        weights: FloatArray,
        limit: int,
        /,
    ) -> FloatArray: ...
