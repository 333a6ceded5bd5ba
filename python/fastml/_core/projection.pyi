from fastml._base.sparse import Csr
from fastml._base.types import FloatArray

# These two also say whether every product is finite.
def project(
    X: FloatArray, centre: FloatArray | None, directions: FloatArray, offsets: FloatArray, /
) -> tuple[FloatArray, bool]: ...
def sparse_times(
    X: FloatArray | Csr, factors: FloatArray, offsets: FloatArray, /
) -> tuple[FloatArray, bool]: ...
def sparse_transposed_times(X: FloatArray | Csr, factors: FloatArray, /) -> FloatArray: ...
