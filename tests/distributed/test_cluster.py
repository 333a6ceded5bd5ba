"""On a real cluster of two worker processes."""

import gc
import os
import signal
import time
from functools import partial

import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pytest
from distributed import get_worker
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from fastml import distributed
from fastml._core import runtime
from fastml.distributed import _tasks
from fastml.linear_model import Ridge
from fastml.model_selection import bias_variance
from fastml.naive_bayes import GaussianNB
from fastml.neighbors import KNeighborsRegressor
from fastml.poisoning import poisoning_curve
from fastml.privacy import membership_inference
from tests.distributed.cases import (
    LABELS,
    MODELS,
    VALUES,
    X,
    assert_same_fit,
    chunked,
    fitted_state,
    name_of,
    target_of,
)

pytestmark = pytest.mark.usefixtures("client")


@pytest.mark.parametrize("model", MODELS, ids=name_of)
def test_the_fit_of_one_machine_from_uneven_empty_and_one_class_chunks(model):
    y = target_of(model)
    assert_same_fit(model, X, y, chunked(X), chunked(y))


def worker_ids(client):
    return set(client.run(os.getpid).values())


def fitted_where(kind, folder):
    """A subclass whose fits each leave a file named after their process."""

    class Noting(kind):
        def fit(self, X, y):
            (folder / str(os.getpid())).touch()
            # Hold this worker until the other has a fit too, if it is ever given one.
            for _ in range(500):
                if len(list(folder.iterdir())) < 2:
                    time.sleep(0.01)
            return super().fit(X, y)

    return Noting()


def search(model):
    found = GridSearchCV(model, {"alpha": [0.1, 1, 10, 100]}, refit=False).fit(X, VALUES)
    return found.cv_results_["mean_test_score"]


def decompose(model):
    return bias_variance(model, X, VALUES, X, VALUES, n_rounds=12, random_state=0).variance


def poison(model):
    rows = X[:60], VALUES[:60], X[60:], VALUES[60:]
    options = {"rates": (0, 0.05), "n_repeats": 4, "victim": Ridge(), "random_state": 0}
    return poisoning_curve({"model": model}, *rows, **options).errors


def shadow(model):
    rows = X[:300], LABELS[:300], X[300:], LABELS[300:]
    GaussianNB.fit(model, *rows[:2])
    return membership_inference(model, *rows, n_shadows=12, fprs=[0.1], random_state=0).scores


@pytest.mark.parametrize(
    ("study", "kind"), [(search, Ridge), (decompose, Ridge), (poison, Ridge), (shadow, GaussianNB)]
)
def test_joblib_spreads_refits_over_both_workers(client, tmp_path, study, kind):
    with joblib.parallel_config(backend="dask"):
        spread = study(fitted_where(kind, tmp_path))
    assert {int(path.name) for path in tmp_path.iterdir()} == worker_ids(client)
    np.testing.assert_allclose(spread, study(kind()), rtol=1e-9)


def test_persisted_rows_stay_on_the_workers(client):
    rows = da.random.default_rng(0).random((200_000, 20), chunks=(25_000, 20)).persist()
    y = rows.sum(axis=1).persist()
    (rows.sum() + y.sum()).compute()

    def bytes_sent(dask_worker):
        return dask_worker.transfer_outgoing_bytes_total

    before = sum(client.run(bytes_sent).values())
    np.testing.assert_allclose(distributed.fit(Ridge(0), rows, y).coef_, 1)
    # Dask may move a chunk to an idle worker, but the fit must not collect them.
    assert sum(client.run(bytes_sent).values()) - before < rows.nbytes / 2


def test_results_keep_persisted_rows_alive():
    model = distributed.fit(KNeighborsRegressor(), (chunked(X) + 1).persist(), VALUES)
    lazy = distributed.predict(model, dd.from_dask_array(chunked(X) + 1).persist())
    del model
    gc.collect()
    expected = KNeighborsRegressor().fit(X + 1, VALUES).predict(X + 1)
    np.testing.assert_allclose(lazy.compute(), expected)


def test_a_task_has_its_share_of_the_threads(client):
    assert _tasks.task(runtime.max_threads).compute() == 1


def read_or_die(fuse, reads, rows):
    """Kill the worker that makes the last of so many reads of a chunk, once."""
    if len(rows) == 200:
        with fuse.open("a") as file:
            file.write(f"{os.getpid()}\n")
        if len(fuse.read_text().split()) == reads:
            get_worker()  # never the test's own process
            os.kill(os.getpid(), signal.SIGKILL)
    return rows


@pytest.mark.parametrize(("name", "reads"), [("KMeans", 6), ("TRIMRegressor", 6)])
def test_a_killed_worker_changes_no_bit(client, tmp_path, name, reads):
    client.wait_for_workers(2)
    (model,) = (model for model in MODELS if name_of(model) == name)
    y, fuse = chunked(target_of(model)), tmp_path / "reads"
    expected = distributed.fit(clone(model), chunked(X), y)
    workers = worker_ids(client)
    rows = chunked(X).map_blocks(partial(read_or_die, fuse, reads), meta=X[:0])
    actual = distributed.fit(clone(model), rows, y)
    assert int(fuse.read_text().split()[reads - 1]) in workers - worker_ids(client)
    np.testing.assert_equal(fitted_state(actual), fitted_state(expected))
