from fastml._base.sparse import Csr
from fastml._base.types import BoolArray, FloatArray, IntArray

def write(
    left: FloatArray | Csr,
    right: FloatArray | Csr,
    formula: object,
    float32_products: bool,
    out: FloatArray,
    /,
) -> None: ...
def write_termwise(terms: str, left: FloatArray, right: FloatArray, out: FloatArray, /) -> None: ...
def unit_rows(
    values: FloatArray, starts: IntArray, out: FloatArray, is_zero: BoolArray, /
) -> None: ...
