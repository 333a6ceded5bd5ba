"""Threads, forks and workers give the answers of a plain call, and fits leave nothing behind."""

import ctypes
import gc
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest

from tests import catalogue
from tests.all_estimators.cases import answers, every_estimator, fitted, refit_answers
from tests.support import in_forked_child

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
COMPILED = ["SVC", "KNeighborsClassifier", "RandomForestClassifier", "KMeans", "TRIMRegressor"]


def expected_of(names):
    return {name: answers(fitted(name), catalogue.rows_for(name)[0]) for name in names}


@every_estimator
def test_one_model_answers_many_threads(name):
    X, _ = catalogue.rows_for(name)
    model, batches = fitted(name), [X[start:] for start in range(8)]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda rows: catalogue.answers(model, rows), batches))
    np.testing.assert_equal(found, [answers(model, rows) for rows in batches])


def test_all_estimators_fit_side_by_side_in_threads():
    names = [name for name in catalogue.ESTIMATORS for _ in range(2)]
    with ThreadPoolExecutor(4) as pool:
        models = pool.map(lambda name: catalogue.make(name).fit(*catalogue.rows_for(name)), names)
        models = list(models)
    for name, model in zip(names, models, strict=True):
        np.testing.assert_equal(
            answers(model, catalogue.rows_for(name)[0]), expected_of([name])[name]
        )


def test_every_estimator_fits_in_a_forked_child():
    expected = expected_of(catalogue.ESTIMATORS)
    found = in_forked_child(lambda: {n: refit_answers(n, *catalogue.rows_for(n)) for n in expected})
    np.testing.assert_equal(found, expected)


def test_joblib_workers_fit_on_read_only_memory_maps():
    expected = expected_of(catalogue.ESTIMATORS)
    jobs = [joblib.delayed(catalogue.make(n).fit)(*catalogue.rows_for(n)) for n in expected]
    models = zip(expected, joblib.Parallel(n_jobs=2, max_nbytes=0)(jobs), strict=True)
    np.testing.assert_equal({n: answers(m, catalogue.rows_for(n)[0]) for n, m in models}, expected)


@pytest.mark.parametrize("name", COMPILED)
def test_fits_keep_no_arrays_alive(name):
    X, y = catalogue.rows_for(name)
    refit_answers(name, X, y)
    tracemalloc.start()
    try:
        for _ in range(10):
            refit_answers(name, X.copy(), y)
        gc.collect()
        snapshot = tracemalloc.take_snapshot()
    finally:
        tracemalloc.stop()
    arrays = snapshot.filter_traces([tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)])
    assert not arrays.statistics("lineno")


class HeapUse(ctypes.Structure):
    """glibc's ``struct mallinfo2``."""

    _fields_ = (("counters", ctypes.c_size_t * 10),)


def heap_bytes():
    if hasattr(ctypes.CDLL(None), "__asan_init"):
        pytest.skip("AddressSanitizer replaces the heap that glibc measures")
    if (mallinfo := getattr(ctypes.CDLL(None), "mallinfo2", None)) is None:
        pytest.skip("needs glibc 2.33")
    mallinfo.restype = HeapUse
    gc.collect()
    counters = mallinfo().counters
    mapped, allocated = counters[4], counters[7]
    return mapped + allocated


def bytes_leaked_by_each(call, n_calls):
    """In the C heap, and in Python's own pools of small objects, counted at their least size."""
    sizes = []
    for _ in range(4):
        for _ in range(n_calls // 4):
            call()
        sizes.append(heap_bytes() + 16 * sys.getallocatedblocks())
    # A leak shows in every round; a cache that fills shows in some.
    return np.diff(sizes).min() / (n_calls // 4)


def test_a_leak_would_be_seen():
    malloc = ctypes.CDLL(None).malloc
    assert bytes_leaked_by_each(lambda: malloc(300), 200) > 200


@pytest.mark.parametrize(
    ("name", "n_fits", "most_bytes"),
    [
        *((name, 200, 200) for name in COMPILED),
        *(pytest.param(name, 1000, 16, marks=pytest.mark.slow) for name in catalogue.ESTIMATORS),
    ],
)
def test_memory_does_not_grow_with_the_fits(name, n_fits, most_bytes):
    model, (X, y) = catalogue.make(name), catalogue.rows_for(name)
    assert bytes_leaked_by_each(lambda: answers(model.fit(X, y), X), n_fits) < most_bytes
