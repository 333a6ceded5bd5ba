"""Histogram boosting: two threads against one, memory beside LightGBM's, growth with the rows.

Name some of ``threads``, ``memory`` and ``scaling`` to run only those.
"""

import sys
import timeit
from functools import partial
from typing import Any

import numpy as np

from benchmarks.datasets import load_split
from benchmarks.memory import added_megabytes, in_fresh_processes
from benchmarks.workloads import WORKLOADS
from fastml.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor


def _seconds(X: np.ndarray, y: np.ndarray, repeat: int, **settings: Any) -> float:
    kind = (
        HistGradientBoostingClassifier if len(np.unique(y)) == 2 else HistGradientBoostingRegressor
    )
    model = kind(early_stopping=False, random_state=0, **settings)
    return min(timeit.repeat(partial(model.fit, X, y), number=1, repeat=repeat))


def threads() -> None:
    housing = load_split("california_housing")
    tables = {
        "california_housing": (housing.X_train, housing.y_train > np.median(housing.y_train)),
        "spambase": load_split("spambase")[:2],
        "adult": load_split("adult")[:2],
    }
    for name, (X, y) in tables.items():
        ratios = []
        for rows in (size for size in (200, 500, 1000, 3000, 16_000) if size <= len(X)):
            fit = partial(_seconds, X[:rows], y[:rows], 3, max_iter=50)
            one, two = np.min([[fit(n_jobs=1), fit(n_jobs=2)] for _ in range(2)], axis=0)
            ratios.append(f"{rows} rows {one / two:.2f}")
        print(f"{name}, one thread over two: {', '.join(ratios)}", flush=True)


def _peak_of_fit(workload: str, library: str) -> float:
    X, y, *_ = WORKLOADS[workload].load()
    model = WORKLOADS[workload].contenders[library](X)
    return added_megabytes(lambda: model.fit(X, y))


def memory() -> None:
    for workload in ("boost-adult", "boost-flights", "boost-images"):
        ours, theirs = in_fresh_processes(_peak_of_fit, [workload] * 2, ("fastml", "lightgbm"))
        print(f"{workload} beyond its input: {ours:.0f} MB, LightGBM {theirs:.0f}", flush=True)


def scaling() -> None:
    X, y, *_ = load_split("flights")
    tenth = len(X) // 10
    tables = (X[:tenth], y[:tenth]), (X, y), (np.tile(X, (10, 1)), np.tile(y, 10))
    small, whole, large = (_seconds(*table, 2, max_iter=200) for table in tables)
    print(f"a tenth of flights, all, and each row ten times: {small:.2f} {whole:.2f} {large:.2f} s")


if __name__ == "__main__":
    studies = {study.__name__: study for study in (threads, memory, scaling)}
    for chosen in sys.argv[1:] or studies:
        studies[chosen]()
