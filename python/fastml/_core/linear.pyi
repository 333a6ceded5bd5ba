from fastml._base.sparse import Csr
from fastml._base.types import FloatArray, IntArray
from fastml._core.loss import Loss
from fastml._solvers import ColumnHessian

def pointwise_loss_and_gradient(
    X: FloatArray | Csr,
    centre: FloatArray,
    coefficients: FloatArray,
    loss: Loss,
    targets: FloatArray,
    weights: FloatArray,
    hessians: FloatArray | None,
    /,
) -> tuple[float, FloatArray]: ...
def softmax_loss_and_gradient(
    X: FloatArray | Csr,
    centre: FloatArray,
    coefficients: FloatArray,
    labels: IntArray,
    weights: FloatArray,
    probabilities: FloatArray,
    /,
) -> tuple[float, FloatArray]: ...

# See HessianRule in cpp/linear/pass/row_rules.hpp. The diagonal reads only the shape of `vectors`.
def hessian_times(
    X: FloatArray | Csr,
    centre: FloatArray,
    vectors: FloatArray,
    weights: FloatArray,
    probabilities: FloatArray | None,
    /,
) -> FloatArray: ...
def hessian_diagonal(
    X: FloatArray | Csr,
    centre: FloatArray,
    vectors: FloatArray,
    weights: FloatArray,
    probabilities: FloatArray | None,
    /,
) -> FloatArray: ...
def hessian_times_float32(
    X: FloatArray | Csr,
    centre: FloatArray,
    vectors: FloatArray,
    weights: FloatArray,
    probabilities: FloatArray | None,
    /,
) -> FloatArray: ...
def squared_loss_and_gradient(
    X: FloatArray | Csr,
    centre: FloatArray,
    coefficients: FloatArray,
    targets: FloatArray,
    weights: FloatArray,
    /,
) -> tuple[float, FloatArray]: ...
def solve_blocks(factors: list[FloatArray], vectors: FloatArray, /) -> None: ...
def least_squares_path(
    hessian: FloatArray | ColumnHessian,
    gradient: FloatArray,
    value: float,
    start: FloatArray,
    l1: float,
    l2: float,
    positive: bool,
    levels: FloatArray,
    tolerance: float,
    max_rounds: int,
    /,
) -> tuple[FloatArray, FloatArray, IntArray]: ...
def minimise_model(
    hessian: FloatArray | ColumnHessian,
    gradient: FloatArray,
    origin: FloatArray,
    l1: FloatArray,
    l2: FloatArray,
    factor: float,
    max_rounds: int,
    /,
) -> FloatArray: ...
def robust_centre(X: FloatArray, weights: FloatArray, sample: IntArray, /) -> FloatArray: ...
def factorise_scaled(
    matrix: FloatArray, scales: FloatArray, diagonal: float, upper: FloatArray, /
) -> float: ...
