"""How far each race could scale on more cores: ``python -m benchmarks.studies.many_cores [NAME]``.

A race is rehearsed on one thread that plays 16 or 64 (``cpp/base/rehearsal.hpp``). All shares are
of its CPU time. The speed-up is an upper bound for the kernels, since waking threads and waiting
for memory cost nothing here. It counts all time outside kernels as serial, BLAS's too.
"""

import sys
import warnings
from collections.abc import Callable

from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from benchmarks.datasets import Split
from benchmarks.measure import WARM_UP_ROWS, timed_step
from benchmarks.workloads import WORKLOADS, Workload
from fastml._core import runtime

THREADS = (16, 64)


def rehearse(step: Callable[[], object], threads: int) -> dict[str, float]:
    runtime.begin_rehearsal(threads)
    try:
        step()
    finally:
        times = runtime.end_rehearsal()
    return times


def study(workload: Workload) -> str:
    data, build = workload.load(), workload.contenders["fastml"]
    small = Split(*(array[:WARM_UP_ROWS] for array in data))
    timed_step(workload, build(small.X_train), small)()
    step = timed_step(workload, build(data.X_train), data)
    if workload.timed == "predict":
        step()
    cells = [workload.name]
    for threads in THREADS:
        times = rehearse(step, threads)
        shares = (times[name] / times["total"] for name in ("serial", "longest_task"))
        cells += [*(f"{share:.1%}" for share in shares), f"{times['total'] / times['span']:.1f}"]
    cells += [f"{times['outside_kernels'] / times['total']:.1%}", f"{times['loops']:,}"]
    return " | ".join(cells)


def main() -> None:
    # Some workloads fix the number of iterations.
    warnings.simplefilter("ignore", ConvergenceWarning)
    titles = [
        f"{title} at {n}" for n in THREADS for title in ("Serial", "Longest task", "Speed-up")
    ]
    print(f"| Workload | {' | '.join(titles)} | Outside kernels | Loops |")
    print("|---|" + "--:|" * (len(titles) + 2))
    with threadpool_limits(1, "blas"):
        for name in sys.argv[1:] or WORKLOADS:
            if WORKLOADS[name].timed != "one-row":
                print(f"| {study(WORKLOADS[name])} |", flush=True)


if __name__ == "__main__":
    main()
