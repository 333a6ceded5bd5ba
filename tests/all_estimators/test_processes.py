"""Threads, forks and workers give the answers of a plain call, and fits leave nothing behind."""

import ctypes
import gc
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


def test_every_estimator_fits_in_a_forked_child():
    expected = expected_of(catalogue.ESTIMATORS)
    found = in_forked_child(lambda: {n: refit_answers(n, *catalogue.rows_for(n)) for n in expected})
    np.testing.assert_equal(found, expected)


def test_joblib_workers_fit_on_read_only_memory_maps():
    jobs = [joblib.delayed(catalogue.make(n).fit)(*catalogue.rows_for(n)) for n in COMPILED]
    models = joblib.Parallel(n_jobs=2, max_nbytes=0)(jobs)
    found = {n: answers(m, catalogue.rows_for(n)[0]) for n, m in zip(COMPILED, models, strict=True)}
    np.testing.assert_equal(found, expected_of(COMPILED))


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
    if (mallinfo := getattr(ctypes.CDLL(None), "mallinfo2", None)) is None:
        pytest.skip("needs glibc 2.33")
    mallinfo.restype = HeapUse
    gc.collect()
    counters = mallinfo().counters
    mapped, allocated = counters[4], counters[7]
    return mapped + allocated


@pytest.mark.parametrize("name", COMPILED)
def test_the_heap_does_not_grow_with_the_fits(name):
    X, y = catalogue.rows_for(name)
    model, sizes = catalogue.make(name), []
    for _ in range(4):
        for _ in range(50):
            answers(model.fit(X, y), X)
        sizes.append(heap_bytes())
    # A leak shows in every round; a cache that fills shows in some.
    assert np.diff(sizes).min() < 50 * 200
