"""Peak memory of one call. Linux only."""

import multiprocessing
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any


def _status_megabytes(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6


def added_megabytes(call: Callable[[], object]) -> float:
    """How far ``call`` raises this process's resident memory, at its peak."""
    Path("/proc/self/clear_refs").write_text("5")
    before = _status_megabytes("VmRSS")
    call()
    return _status_megabytes("VmHWM") - before


def in_fresh_processes(function: Callable[..., Any], *arguments: Iterable[Any]) -> Iterator[Any]:
    """Like ``map``, with one process for each call: memory freed earlier would hide a peak."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        yield from pool.map(function, *arguments)
