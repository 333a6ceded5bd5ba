"""Type aliases."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
FloatArray: TypeAlias = NDArray[np.floating[Any]]
IntArray: TypeAlias = NDArray[np.integer[Any]]
BoolArray: TypeAlias = NDArray[np.bool_]

# What a user passes: an array, nested lists, a frame or a sparse matrix.
Data: TypeAlias = Any
# What the input checks return: a C-contiguous float array or, where allowed, a SciPy CSR matrix.
Matrix: TypeAlias = Any

RandomState: TypeAlias = int | np.random.RandomState | np.random.Generator | None
