"""Keeps BLAS on one thread for small factorisations, and in loops that also call kernels.

After a threaded call, BLAS threads spin for about a tenth of a second and take cores from the next
kernel. For work shorter than that they lose more than they gain.
"""

import contextlib
import functools
import os
import threading
from typing import Any

import scipy.linalg  # noqa: F401  (loads SciPy's BLAS before the libraries are listed)
import threadpoolctl

# Below this many multiplications BLAS wakes no threads, and above that they pay.
_THREADED_FROM = 1e4
_THREADS_PAY_FROM = 2e9


@functools.cache
def _libraries() -> Any:
    return threadpoolctl.ThreadpoolController().select(user_api="blas")


class _OneThread:
    """The limit is process-wide, so the first caller in sets it and the last one out lifts it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._callers = 0
        # A child must not inherit a lock that another thread holds.
        release = self._lock.release
        os.register_at_fork(
            before=self._lock.acquire, after_in_parent=release, after_in_child=release
        )

    def __enter__(self) -> None:
        with self._lock:
            if self._callers == 0:
                self._limit = _libraries().limit(limits=1)
            self._callers += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._callers -= 1
            if self._callers == 0:
                self._limit.restore_original_limits()


one_blas_thread = _OneThread()


def blas_threads_for(
    n_rows: int, n_columns: int, *, summarised: bool = False
) -> contextlib.AbstractContextManager[None]:
    """A context for factorising a matrix of this shape, or a kernel's summary of it."""
    shorter = min(n_rows, n_columns)
    work = shorter * n_rows * n_columns
    shared_work = shorter**2 * n_columns if summarised else work
    is_short = work >= _THREADED_FROM and shared_work < _THREADS_PAY_FROM
    return one_blas_thread if is_short else contextlib.nullcontext()
