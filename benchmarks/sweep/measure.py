"""Runs a job on one library, in a process that runs no other."""

import ctypes
import gc
import importlib
import inspect
import time
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning

from benchmarks.memory import added_megabytes
from benchmarks.sweep.jobs import Job
from benchmarks.sweep.shapes import make_table

PREDICTING = ("predict", "transform", "score_samples")
REPEAT_SECONDS = 0.1
# A longer first run is not repeated: imports and caches are a small part of it.
LONG_SECONDS = 1.5


class Measured(NamedTuple):
    """Seconds and added megabytes are by step. ``excuse`` says why the fit is not exact."""

    seconds: dict[str, float]
    megabytes: dict[str, float]
    input_megabytes: float
    excuse: str


def _cost(call: Callable[[], object], clock: Callable[[], float]) -> tuple[float, float]:
    """The best seconds, and the megabytes of a run that follows the first."""
    runs: list[float] = []

    def timed() -> None:
        start = clock()
        call()
        runs.append(clock() - start)

    while len(runs) < 2 and sum(runs) < LONG_SECONDS:
        # Memory that the allocator kept would hide a peak.
        ctypes.CDLL(None).malloc_trim(0)
        megabytes = added_megabytes(timed)
    while sum(runs[1:]) < REPEAT_SECONDS and runs[0] < LONG_SECONDS and len(runs) < 200:
        timed()
    return min(runs), megabytes


def _steps(made: Any, job: Job, X: Any, y: np.ndarray, queries: Any) -> tuple[Any, dict[str, Any]]:
    if job.steps == ("call",):
        return [None], {"call": lambda: made(X, **job.settings)}
    seeded = {"random_state": 0} if "random_state" in inspect.signature(made).parameters else {}
    models, row = [made(**job.settings, **seeded)], queries[:1]
    method = next((name for name in PREDICTING if hasattr(models[0], name)), "")

    def fit() -> None:
        # A refit would reuse the memory of the model that it replaces, so the first is kept.
        models[2:] = [made(**job.settings, **seeded)]
        models[-1].fit(X, y)

    return models, {
        "fit": fit,
        "partial_fit": lambda: models[-1].partial_fit(X, y, classes=np.arange(job.shape.outputs)),
        "predict": lambda: getattr(models[-1], method)(queries),
        "one row": lambda: getattr(models[-1], method)(row),
    }


def _megabytes(X: Any) -> float:
    return (X.data.nbytes + X.indices.nbytes if sp.issparse(X) else X.nbytes) / 1e6


def measure(library: str, job: Job, clock_name: str) -> Measured:
    module, _, name = job.path.rpartition(".")
    made = getattr(importlib.import_module(f"{library}.{module}"), name)
    X, y, queries = make_table(job.shape, job.seed, has_classes=job.has_classes)
    models, steps = _steps(made, job, X, y, queries)
    seconds, megabytes = {}, {}
    gc.collect()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", ConvergenceWarning)
        if job.steps[0] in ("predict", "one row"):
            steps["fit"]()
            caught.clear()
        for step in job.steps:
            seconds[step], megabytes[step] = _cost(steps[step], getattr(time, clock_name))
    # A network's epochs are a budget that both libraries spend in full.
    excuse = "stops unconverged" if caught and "MLP" not in name else ""
    if getattr(models[-1], "_fit_svd_solver", None) == "randomized":
        excuse = "approximates"
    return Measured(seconds, megabytes, sum(map(_megabytes, (X, y, queries))), excuse)
