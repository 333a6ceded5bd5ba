from fastml._base.types import BoolArray, FloatArray, IntArray

key_bits: int

def residuals(
    X: FloatArray,
    y: FloatArray,
    centre: FloatArray,
    weights: FloatArray,
    offset: float,
    squared: bool,
    /,
) -> FloatArray: ...
def squared_lengths(X: FloatArray, centre: FloatArray, basis: FloatArray, /) -> FloatArray: ...
def count_outside(X: FloatArray, low: FloatArray, high: FloatArray, /) -> FloatArray: ...
def select_smallest(losses: FloatArray, count: int, /) -> tuple[BoolArray, float]: ...
def count_digits(losses: FloatArray, prefix: int, length: int, /) -> IntArray: ...
