"""Numba set-up. Numba is slow to import, so import the modules that use it inside functions."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

_Function = TypeVar("_Function", bound=Callable[..., Any])


def jit(function: _Function) -> _Function:
    """Compile a loop on its first call; it then runs without the GIL, on one thread."""
    try:
        compiled = numba.njit(function, nogil=True, error_model="numpy", cache=True)
    except RuntimeError:
        # No folder is writable, so each process compiles for itself.
        compiled = numba.njit(function, nogil=True, error_model="numpy")
    return cast(_Function, compiled)
