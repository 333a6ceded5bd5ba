"""Input, options and refusals. Tasks run in this process, which is quicker than a cluster."""

import pickle
from types import SimpleNamespace

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn.linear_model
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PowerTransformer
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

import fastml
from fastml import distributed
from fastml.cluster import KMeans
from fastml.discriminant_analysis import LinearDiscriminantAnalysis
from fastml.distributed import _forests, _tasks, _trim
from fastml.distributed._dataset import Dataset
from fastml.distributed._trim import _SpreadRows
from fastml.ensemble import RandomForestClassifier, RandomForestRegressor
from fastml.linear_model import Lasso, LinearRegression, LogisticRegression, Ridge, RidgeClassifier
from fastml.naive_bayes import MixedNB
from fastml.neighbors import KNeighborsClassifier, NearestNeighbors
from fastml.poisoning import TRIMRegressor
from fastml.svm import SVC
from tests.distributed.cases import (
    LABELS,
    MODELS,
    VALUES,
    WEIGHTS,
    X,
    assert_close,
    assert_same_fit,
    chunked,
    name_of,
    target_of,
)


@pytest.fixture(autouse=True)
def in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def as_dask_frame(frame):
    parts = [dask.delayed(frame.iloc[a:b]) for a, b in [(0, 0), (0, 40), (40, 41), (41, 600)]]
    return dd.from_delayed(parts, meta=frame.iloc[:0])


@pytest.mark.parametrize("model", MODELS, ids=name_of)
def test_frames_give_models_that_can_be_saved(model, tmp_path):
    frame, y = pd.DataFrame(X, columns=list("abcd")), target_of(model)
    lazy_y = None if y is None else dd.from_pandas(pd.Series(y), npartitions=7)
    y = None if y is None else lazy_y.compute()
    fitted = assert_same_fit(model, frame, y, as_dask_frame(frame), lazy_y)
    method = "predict" if hasattr(model, "predict") else "transform"
    expected = getattr(fitted, method)(frame)
    fastml.save(fitted, tmp_path / "model")
    assert_close(getattr(fastml.load(tmp_path / "model"), method)(frame), expected, tol=0)


@pytest.mark.parametrize(
    "model", [model for model in MODELS if has_fit_parameter(model, "sample_weight")], ids=name_of
)
def test_weights_with_a_weightless_chunk(model):
    y = target_of(model)
    assert_same_fit(model, X, y, chunked(X), y, WEIGHTS)


@pytest.mark.parametrize(
    "model", [model for model in MODELS if get_tags(model).input_tags.sparse], ids=name_of
)
def test_sparse_chunks(model):
    rows, y = np.where(X > 1, X, 0), target_of(model)
    lazy = chunked(rows).map_blocks(scipy.sparse.csr_matrix)
    assert_same_fit(model, scipy.sparse.csr_matrix(rows), y, lazy, y, tol=1e-6)


@pytest.mark.parametrize(
    "model", [MixedNB(), RandomForestClassifier(3, random_state=0)], ids=name_of
)
def test_text_categories_dates_and_gaps(model):
    frame = pd.DataFrame(
        {
            "size": np.where(X[:, 0] > 4, np.nan, X[:, 0]),
            "town": [None] * 41 + [f"town {value:.0f}" for value in X[41:, 1]],
            "grade": pd.Categorical(X[:, 2].astype(int)),
            "paid": X[:, 3] > 2,
            "day": pd.date_range("2020-01-01", periods=600),
        }
    )
    fitted = assert_same_fit(model, frame, LABELS, as_dask_frame(frame), LABELS)
    assert fitted._columns.kinds == ("number", "category", "category", "boolean", "date")


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (LinearRegression(), VALUES[:, None]),
        (Ridge(), VALUES[:, None]),
        (Ridge([1, 10], fit_intercept=False), np.column_stack([VALUES, X[:, 0]])),
        (Lasso(0.1, positive=True, tol=1e-10), np.column_stack([VALUES, X[:, 0]])),
        (RidgeClassifier(), np.zeros(600, int)),
        (LogisticRegression(l1_ratio=1, C=0.1, tol=1e-8), LABELS == "ash"),
        (KMeans(4, init="random", n_init=2, metric="cosine", random_state=0), None),
        (TRIMRegressor(method="textbook", random_state=0), VALUES),
        (RandomForestRegressor(20, max_samples=0.5, random_state=0), X[:, :2]),
    ],
    ids=lambda value: name_of(value),
)
def test_options_with_split_columns_and_other_chunks_of_y(model, y):
    assert_same_fit(model, X, y, da.from_array(X, (50, 3)), chunked(y))


def test_float32_far_from_the_origin():
    rows = (X + 1e4).astype(np.float32)
    fitted = assert_same_fit(Ridge(), rows, VALUES, chunked(rows), VALUES, tol=1e-2)
    assert fitted.coef_.dtype == np.float32


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_logistic_regression_with_many_columns(l1_ratio):
    rows = np.random.default_rng(0).standard_normal((600, 400))
    model = LogisticRegression(C=0.05, l1_ratio=l1_ratio, tol=1e-8)
    actual = distributed.fit(clone(model), chunked(rows), LABELS)
    assert_close(actual.predict_proba(rows), model.fit(rows, LABELS).predict_proba(rows), tol=1e-5)


def test_trim_beyond_its_sample_and_with_a_rare_level():
    rng = np.random.default_rng(0)
    rows = np.column_stack([rng.random((3000, 3)), rng.random(3000) < 0.01])
    y = rows @ [1, 2, 3, 4] + 0.1 * rng.standard_normal(3000) + 20 * (rng.random(3000) < 0.15)
    assert_same_fit(TRIMRegressor(random_state=0), rows, y, da.from_array(rows, (1300, 4)), y)


@pytest.mark.parametrize("count", [1, 41, 300, 590, 600])
@pytest.mark.parametrize("few", [0, 400])
def test_the_cut_gives_ties_to_the_earliest_rows(monkeypatch, count, few):
    monkeypatch.setattr(_trim, "_FEW_LOSSES", few)
    losses = np.where(np.arange(600) % 20 == 3, np.nan, X[:, 0].round())
    rows = _SpreadRows(Dataset(Ridge(), chunked(X), VALUES, None, takes_tables=False))
    mask, total = rows.smallest(chunked(losses, (40, 2, 358, 200)), count)
    expected = np.sort(losses.argsort(kind="stable")[:count])
    np.testing.assert_array_equal(np.flatnonzero(mask.compute()), expected)
    np.testing.assert_equal(total, losses[expected].sum())


def test_tied_neighbours_go_to_the_lowest_index():
    rows = np.vstack([np.eye(20), -np.eye(20)])
    model = distributed.fit(NearestNeighbors(n_neighbors=3), da.from_array(rows, (2, 20)))
    assert model.kneighbors(np.zeros((1, 20)))[1].tolist() == [[0, 1, 2]]
    local = NearestNeighbors(n_neighbors=3).fit(rows)
    np.testing.assert_equal(model.kneighbors(), local.kneighbors())
    assert model.radius_neighbors_graph(rows[:1], 1.5).nnz == 39


def test_neighbours_stay_in_their_chunks_until_the_model_is_stored():
    model = distributed.fit(KNeighborsClassifier(), chunked(X), LABELS)
    expected = KNeighborsClassifier().fit(X, LABELS).predict(X)
    assert_close(model.predict(X), expected)
    assert_close(distributed.predict(model, chunked(X)).compute(), expected)
    assert "_fit_X" not in vars(model)
    assert_close(pickle.loads(pickle.dumps(model)).predict(X), expected)


def test_trees_draw_from_all_chunks_when_a_sample_cannot_hold_all_rows(monkeypatch):
    monkeypatch.setattr(_forests, "_SAMPLE_CELLS", 1)
    # Each chunk has a class of its own.
    rows, labels = np.arange(600.0)[:, None], np.arange(600) // 100
    model = RandomForestClassifier(20, random_state=0)
    distributed.fit(model, da.from_array(rows, (100, 1)), labels)
    assert len(model.estimators_) == 20
    for tree in model.estimators_:
        assert tree.tree_.weighted_n_node_samples[0] == 100
        assert set(tree.predict(rows)) == set(range(6))
    assert model.score(rows, labels) > 0.95


def test_a_warm_start_resumes_and_a_cold_one_forgets():
    model = distributed.fit(LogisticRegression(warm_start=True), chunked(X), LABELS)
    assert model.n_iter_[0] > 2
    assert distributed.fit(model, chunked(X), LABELS).n_iter_[0] == 1
    model = Ridge().fit(pd.DataFrame(X, columns=list("abcd")), VALUES)
    assert not hasattr(distributed.fit(model, chunked(X), VALUES), "feature_names_in_")


def test_predictions_are_lazy_and_for_any_model():
    reads = []
    rows = chunked(X).map_blocks(lambda block: reads.append(1) or block, meta=X[:0])
    model = SVC().fit(X, LABELS)
    lazy, expected = distributed.predict(model, rows), model.predict(X)
    assert (reads, lazy.shape, lazy.dtype) == ([], (600,), LABELS.dtype)
    model.fit(X, VALUES > 5)
    assert_close(lazy.compute(), expected)
    with pytest.raises(NotFittedError):
        distributed.predict(SVC(), rows)
    with pytest.raises(ValueError, match="3 features"):
        distributed.predict(model, rows[:, :3])


def test_predictions_of_models_that_refuse_a_made_up_row():
    rows = np.abs(X) + 1
    model = make_pipeline(PowerTransformer("box-cox"), Ridge()).fit(rows, VALUES)
    assert_close(distributed.predict(model, chunked(rows)).compute(), model.predict(rows))
    frame = pd.DataFrame({"label": LABELS})
    model = make_pipeline(OneHotEncoder(), Ridge()).fit(frame, VALUES)
    lazy = distributed.predict(model, dd.from_pandas(frame, 3))
    assert_close(lazy.compute(), model.predict(frame))
    with pytest.raises(TypeError, match="sparse matrix"):
        distributed.predict(model[0], dd.from_pandas(frame, 3), method="transform")


@pytest.mark.parametrize("model", [RandomForestClassifier(3), SVC(), KMeans(3)], ids=name_of)
def test_a_model_unpickled_at_odd_addresses_predicts(model):
    buffers = []
    message = pickle.dumps(model.fit(X, LABELS), protocol=5, buffer_callback=buffers.append)
    shifted = [memoryview(bytearray(1) + buffer.raw())[1:] for buffer in buffers]
    assert_close(pickle.loads(message, buffers=shifted).predict(X), model.predict(X))


@pytest.mark.parametrize(("allowed", "n_tasks", "share"), [(64, 4, 16), (8, 3, 2), (1, 4, 1)])
def test_tasks_divide_a_worker_s_threads(monkeypatch, allowed, n_tasks, share):
    worker = SimpleNamespace(state=SimpleNamespace(nthreads=n_tasks))
    monkeypatch.setattr(_tasks.distributed, "get_worker", lambda: worker)
    monkeypatch.setattr(_tasks.runtime, "max_threads", lambda: allowed)
    assert _tasks.thread_share() == share


@pytest.mark.parametrize("model", [SVC(), sklearn.linear_model.Ridge()], ids=name_of)
def test_other_estimators_are_refused_with_the_list(model):
    with pytest.raises(TypeError, match=name_of(model)) as refusal:
        distributed.fit(model, chunked(X), LABELS)
    assert all(name_of(known) in str(refusal.value) for known in MODELS)


@pytest.mark.parametrize(
    ("model", "rows", "y", "weights", "message"),
    [
        (Ridge(), X, VALUES, None, "must be a Dask array"),
        (Ridge(), chunked(VALUES), VALUES, None, "two dimensions"),
        (Ridge(), chunked(X)[:0], VALUES[:0], None, "no rows"),
        (Ridge(), chunked(X), None, None, "requires y"),
        (Ridge(), chunked(X), VALUES[1:], None, "600 rows and y has 599"),
        (Ridge(), chunked(X), VALUES, np.zeros(600), "non-zero weight"),
        (Ridge(), chunked(X), VALUES, -WEIGHTS, "Negative"),
        (Ridge(-1), chunked(X), VALUES, None, "alpha"),
        (Ridge(), chunked(np.where(X[401] == X, np.nan, X)), VALUES, None, "row 400.*NaN.*row 1,"),
        (TRIMRegressor(), chunked(X), VALUES, WEIGHTS, "no sample_weight"),
        (LogisticRegression(), chunked(X), np.ones(600), None, "at least 2 classes"),
        (LinearDiscriminantAnalysis("eigen", "auto"), chunked(X), LABELS, None, "all rows at once"),
        (KMeans(init=lambda X, k, random_state: X[:k]), chunked(X), None, None, "callable init"),
        (KNeighborsClassifier(metric="precomputed"), chunked(X), LABELS, None, "precomputed"),
        (RandomForestClassifier(oob_score=True), chunked(X), LABELS, None, "oob_score"),
    ],
)
def test_bad_input_is_named_and_leaves_the_model_unfitted(model, rows, y, weights, message):
    with pytest.raises((TypeError, ValueError), match=message):
        distributed.fit(model, rows, y, sample_weight=weights)
    assert vars(model).keys() == vars(clone(model)).keys()
