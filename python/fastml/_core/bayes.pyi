from fastml._base.sparse import Csr
from fastml._base.types import FloatArray, IntArray

def class_moments(
    X: FloatArray, codes: IntArray, weights: FloatArray | None, classes: int, skip_missing: bool, /
) -> tuple[FloatArray, FloatArray, FloatArray]: ...
def class_sums(
    X: FloatArray | Csr,
    codes: IntArray,
    weights: FloatArray | None,
    classes: int,
    threshold: float | None,
    /,
) -> FloatArray: ...
def scaled_distances(X: FloatArray, means: FloatArray, scales: FloatArray, /) -> FloatArray: ...
def add_category_logs(
    X: FloatArray, tables: tuple[FloatArray, ...], total: FloatArray, /
) -> bool: ...
