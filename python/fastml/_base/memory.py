"""How much memory the process may use, so that a job can be refused before it starts."""

import functools
import os
import resource
from pathlib import Path

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@functools.cache
def _machine_limit() -> int:
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for path in _CONTAINER_LIMITS:
        if os.access(path, os.R_OK) and (text := Path(path).read_text().strip()).isdigit():
            limits.append(int(text))
    return min(limits)


def memory_limit() -> int:
    """The least of the machine's memory, the container's limit and ``ulimit -v``, in bytes."""
    address_space, _ = resource.getrlimit(resource.RLIMIT_AS)
    if address_space == resource.RLIM_INFINITY:
        return _machine_limit()
    return min(_machine_limit(), address_space)


def require_memory(n_bytes: float, job: str, remedy: str) -> None:
    """Raise ``MemoryError`` if ``job`` needs more than the process may use."""
    if n_bytes > (limit := memory_limit()):
        raise MemoryError(
            f"{job} needs {n_bytes / 1e9:,.1f} GB, and this process may use "
            f"{limit / 1e9:,.1f} GB. {remedy}"
        )
