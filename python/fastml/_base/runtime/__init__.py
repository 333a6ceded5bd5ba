"""Threads and instruction sets of the compiled core."""

import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import joblib
import threadpoolctl

from fastml._base.runtime.affinity import unpinned

with unpinned():
    from fastml._core import runtime


class thread_limit:
    """Narrow the kernels that this thread calls to ``n_jobs`` threads.

    ``None`` and -1 keep all that are allowed, -2 all but one, and so on.
    """

    __slots__ = ("_n_jobs", "_previous")

    def __init__(self, n_jobs: int | None) -> None:
        self._n_jobs = n_jobs

    def __enter__(self) -> None:
        if self._n_jobs is not None:
            allowed = runtime.max_threads()
            wanted = self._n_jobs if self._n_jobs > 0 else allowed + 1 + self._n_jobs
            self._previous = runtime.set_thread_limit(max(1, min(wanted, allowed)))

    def __exit__(self, *_: object) -> None:
        if self._n_jobs is not None:
            runtime.set_thread_limit(self._previous)


def _set_simd_level(name: str) -> None:
    levels = runtime.simd_levels()
    if name not in levels:
        raise ValueError(f"FASTML_SIMD must be one of {levels} on this CPU, not {name!r}.")
    runtime.set_simd_level(levels.index(name))


@contextmanager
def simd_level(name: str) -> Iterator[None]:
    """Force an instruction set for the whole process, while no other thread runs a kernel."""
    previous = runtime.simd_level()
    _set_simd_level(name)
    try:
        yield
    finally:
        runtime.set_simd_level(previous)


def show_config() -> None:
    """Print the instruction set, threads, compiler and BLAS that fastml uses here.

    Examples
    --------
    The output depends on the machine. Put it in a report of a bug or of a slow fit.

    >>> import fastml
    >>> fastml.show_config()  # doctest: +ELLIPSIS
    Python: ...
    Instruction set: ...
    Threads: ...
    Compiler: ...
    BLAS: ...
    """
    levels = runtime.simd_levels()
    blas = [
        f"{pool['internal_api']} {pool['version']} ({pool['num_threads']} threads)"
        for pool in threadpoolctl.threadpool_info()
        if pool["user_api"] == "blas"
    ]
    print(f"Python:          {platform.python_version()} on {platform.machine()}")
    print(f"Instruction set: {levels[runtime.simd_level()]} (available: {', '.join(levels)})")
    print(f"Threads:         {runtime.max_threads()}")
    print(f"Compiler:        {runtime.compiler}")
    print(f"BLAS:            {', '.join(blas) or 'not detected'}")


# joblib knows a container's CPU quota, which OpenMP does not. An explicit setting overrides both.
if not os.environ.get("OMP_NUM_THREADS"):
    runtime.set_core_count(joblib.cpu_count())
if _forced_level := os.environ.get("FASTML_SIMD"):
    _set_simd_level(_forced_level)
