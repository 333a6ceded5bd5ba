"""Times one contender on one workload: ``python -m benchmarks.measure svr fastml``.

Each contender needs a process of its own, because thread pools disturb each other. The last line
of output is JSON.
"""

import argparse
import json
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from benchmarks.datasets import Split
from benchmarks.workloads import WORKLOADS, Workload

DEFAULT_BUDGET = 10.0
MAX_RUNS = 15
WARM_UP_ROWS = 1000
ONE_ROW_CALLS = 200


def timed_step(workload: Workload, model: Any, data: Split) -> Callable[[], object]:
    def fit() -> None:
        model.fit(data.X_train, data.y_train)

    if workload.timed == "fit":
        return fit
    if workload.timed == "both":
        return lambda: (fit(), model.predict(data.X_test))
    fit()
    if workload.timed == "predict":
        return lambda: model.predict(data.X_test)
    rows = np.split(data.X_test[:ONE_ROW_CALLS], ONE_ROW_CALLS)
    return lambda: [model.predict(row) for row in rows]


def measure(workload: Workload, contender: str, budget: float) -> dict[str, Any]:
    """The seconds of each run, repeated until ``budget`` seconds are spent, and the score."""
    data, build = workload.load(), workload.contenders[contender]
    small = Split(*(array[:WARM_UP_ROWS] for array in data))
    timed_step(workload, build(small.X_train), small)()

    model = build(data.X_train)
    step = timed_step(workload, model, data)
    runs: list[float] = []
    while not runs or (len(runs) < MAX_RUNS and sum(runs) < budget):
        start = time.perf_counter()
        step()
        runs.append(time.perf_counter() - start)
    calls = ONE_ROW_CALLS if workload.timed == "one-row" else 1
    return {"seconds": [run / calls for run in runs], "score": workload.score(model, data)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("contender")
    parser.add_argument("--budget", type=float, default=DEFAULT_BUDGET)
    arguments = parser.parse_args()
    # Some workloads fix the number of iterations.
    warnings.simplefilter("ignore", ConvergenceWarning)
    print(json.dumps(measure(WORKLOADS[arguments.workload], arguments.contender, arguments.budget)))
