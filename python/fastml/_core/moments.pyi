from fastml._base.sparse import Csr
from fastml._base.types import FloatArray, IntArray

def sum_products(
    X: FloatArray | Csr,
    y: FloatArray,
    weights: FloatArray | None,
    rows: IntArray | None,
    shift: FloatArray | None,
    float32: bool,
) -> tuple[FloatArray, FloatArray]: ...
def sum_cross_products(
    X: FloatArray | Csr,
    y: FloatArray,
    weights: FloatArray | None,
    rows: IntArray | None,
    shift: FloatArray,
    /,
) -> tuple[FloatArray, FloatArray]: ...
def sum_products_in_groups(
    X: FloatArray, weights: FloatArray | None, groups: IntArray, shifts: FloatArray, float32: bool
) -> FloatArray: ...
def row_products(X: FloatArray, centre: FloatArray, float32: bool) -> FloatArray: ...
def estimate_mean(X: FloatArray | Csr, weights: FloatArray | None, /) -> FloatArray: ...
