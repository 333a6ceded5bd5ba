"""The queries of NearestNeighbors, which the other estimators share."""

import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse
import sklearn.neighbors
from scipy.spatial.distance import cdist
from sklearn.exceptions import NotFittedError
from sklearn.metrics.pairwise import haversine_distances

from fastml._neighbors import _index, _planner
from fastml.neighbors import NearestNeighbors
from tests.support import (
    assert_interruptible,
    assert_passes_estimator_checks,
    assert_same_bits_on_any_threads,
    in_forked_child,
)

ALGORITHMS = ["auto", "brute", "kd_tree", "ball_tree"]
X, QUERIES = np.split(np.random.default_rng(0).random((130, 4)), [100])


def low_rank(n, d=120, rank=10):
    rng = np.random.default_rng(1)
    return rng.normal(size=(n, rank)) @ rng.normal(size=(rank, d)) + 0.1 * rng.normal(size=(n, d))


def test_estimator_checks():
    assert_passes_estimator_checks(NearestNeighbors())


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("n_queries", [1, 50])
def test_far_from_the_origin(simd, algorithm, n_queries):
    rows = np.repeat(np.float32([[1e6], [1e6 + 1], [1e6 + 3], [-1e6]]), 32, axis=1)
    queries = np.full((n_queries, 32), 1e6 + 2.75, np.float32)
    distances, indices = NearestNeighbors(algorithm=algorithm).fit(rows).kneighbors(queries, 3)
    assert indices.tolist() == [[2, 1, 0]] * n_queries
    np.testing.assert_allclose(distances[-1], np.sqrt(32) * np.array([0.25, 1.75, 2.75]), 1e-15)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("n_queries", [1, 50])
def test_ties_go_to_the_lowest_index(algorithm, n_queries):
    model = NearestNeighbors(algorithm=algorithm).fit(np.vstack([np.eye(20), -np.eye(20)]))
    assert model.kneighbors(np.zeros((n_queries, 20)), 3, False).tolist() == [[0, 1, 2]] * n_queries


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_row_is_not_its_own_neighbour_but_its_copies_are(algorithm):
    indices = NearestNeighbors(algorithm=algorithm).fit(np.ones((99, 2))).kneighbors(None, 2, False)
    assert indices.tolist() == [[1, 2], [0, 2]] + [[0, 1]] * 97


@pytest.mark.parametrize(
    "options",
    [
        *({"p": p} for p in (1, 2, 3, np.inf)),
        *({"metric": name} for name in ("l1", "cosine", "sqeuclidean", "infinity", "canberra")),
        {"metric_params": {"w": np.arange(1.0, 5)}},
        {"metric": "seuclidean", "metric_params": {"V": np.arange(1.0, 5)}},
        {"p": 3, "metric_params": {"w": np.arange(4.0)}},
        {"metric": "mahalanobis", "metric_params": {"V": np.eye(4) + 1}},
        {"metric": "mahalanobis", "metric_params": {"VI": np.eye(4) + 1}},
        {"metric": lambda a, b, scale: scale * abs(a - b).sum(), "metric_params": {"scale": 0.5}},
    ],
)
@pytest.mark.parametrize("queries", [None, QUERIES])
def test_matches_scikit_learn(options, queries):
    ours = NearestNeighbors(radius=0.4, **options).fit(X)
    theirs = sklearn.neighbors.NearestNeighbors(radius=0.4, **options).fit(X)
    assert ours.effective_metric_ == theirs.effective_metric_
    np.testing.assert_equal(ours.effective_metric_params_, theirs.effective_metric_params_)
    np.testing.assert_allclose(ours.kneighbors(queries), theirs.kneighbors(queries), atol=1e-12)
    for method in ("kneighbors_graph", "radius_neighbors_graph"):
        for mode in ("connectivity", "distance"):
            graph, expected = (getattr(m, method)(queries, mode=mode) for m in (ours, theirs))
            assert type(graph) is type(expected)
            np.testing.assert_allclose(graph.toarray(), expected.toarray(), atol=1e-12)


def test_haversine():
    rows, queries = ((A[:, :2] - 0.5) * [np.pi, 2 * np.pi] for A in (X, QUERIES))
    reference = haversine_distances(queries, rows)
    model = NearestNeighbors(metric="haversine").fit(rows)
    distances, indices = model.kneighbors(queries)
    np.testing.assert_array_equal(indices, reference.argsort()[:, :5])
    np.testing.assert_allclose(distances, np.sort(reference)[:, :5], rtol=1e-12)
    for radii, count in [(distances[:, 4], 5), (np.nextafter(distances[:, 4], 0), 4), (4, 100)]:
        assert {len(found) for found in model.radius_neighbors(queries, radii, False)} == {count}


def test_weighted_metric_far_from_the_origin():
    model = NearestNeighbors(metric="seuclidean", metric_params={"V": [9]})
    distances, _ = model.fit(1e15 + np.array([[0], [1], [5]])).kneighbors([[1e15 + 2]], 3)
    np.testing.assert_allclose(distances, [[1 / 3, 2 / 3, 1]], rtol=1e-14)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "canberra", "haversine"])
def test_radius_answers_join_up_over_chunks_and_searches(metric):
    rng = np.random.default_rng(0)
    X, radii = rng.uniform(-1, 1, (1200, 2)), rng.uniform(0, 0.8, 700)
    distances = (
        haversine_distances(X[:700], X) if metric == "haversine" else cdist(X[:700], X, metric)
    )
    model = NearestNeighbors(metric=metric).fit(X)
    rows, columns = np.nonzero(distances <= radii[:, None])
    found, indices = model.radius_neighbors(X[:700], radii)
    np.testing.assert_array_equal(np.concatenate(indices), columns)
    np.testing.assert_allclose(np.concatenate(found), distances[rows, columns], atol=1e-12)
    graph = model.radius_neighbors_graph(X[:700], radii)
    np.testing.assert_array_equal(graph.nonzero(), (rows, columns))


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int16])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation"])
def test_short_integers_are_kept_short_and_answer_as_floats(dtype, metric):
    X = np.random.default_rng(0).integers(-30_000, 30_000, (200, 70)).clip(0).astype(dtype)
    queries = X[:30] + np.linspace(0, 0.1, 70)
    expected = NearestNeighbors(metric=metric).fit(X * 1.0).kneighbors(queries)
    model = NearestNeighbors(metric=metric).fit(X)
    X[:] = 0
    stored = pickle.dumps(model)
    assert len(stored) < X.nbytes + 2000
    for each in (model, pickle.loads(stored)):
        np.testing.assert_equal(each.kneighbors(queries), expected)


def test_many_neighbours_within_a_radius_come_in_order():
    rows = np.random.default_rng(2).random((70_000, 1))
    found = NearestNeighbors(algorithm="kd_tree").fit(rows).radius_neighbors([[0.0]], 0.1)
    np.testing.assert_array_equal(found[1][0], np.flatnonzero(rows <= 0.1))
    np.testing.assert_array_equal(found[0][0], rows[rows <= 0.1])


@pytest.mark.parametrize("sort_results", [False, True])
def test_radius_for_each_query(sort_results):
    radii = np.linspace(0, 0.6, len(QUERIES))
    found = NearestNeighbors().fit(X).radius_neighbors(QUERIES, radii, sort_results=sort_results)
    for row, radius, distances, indices in zip(cdist(QUERIES, X), radii, *found, strict=True):
        order = row.argsort() if sort_results else np.arange(len(row))
        np.testing.assert_array_equal(indices, order[row[order] <= radius])
        np.testing.assert_allclose(distances, row[indices])


@pytest.mark.parametrize("container", [np.array, scipy.sparse.csr_array, scipy.sparse.coo_matrix])
def test_precomputed_distances(container):
    model = NearestNeighbors(metric="precomputed").fit(container(cdist(X, X)))
    plain = NearestNeighbors().fit(X)
    np.testing.assert_allclose(model.kneighbors(), plain.kneighbors())
    found = model.kneighbors(container(cdist(QUERIES, X)))
    np.testing.assert_allclose(found, plain.kneighbors(QUERIES))


def test_precomputed_graph_keeps_zeros_and_needs_enough_links():
    graph = NearestNeighbors().fit(X).kneighbors_graph(X, 3, "distance")
    model = NearestNeighbors(metric="precomputed").fit(graph)
    assert model.kneighbors(graph, 1, False).ravel().tolist() == list(range(len(X)))
    with pytest.raises(ValueError, match="have only 3"):
        model.kneighbors(graph, 4)


@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        np.float32,
        np.uint8,
        scipy.sparse.csr_matrix,
        scipy.sparse.csc_array,
        lambda A: np.broadcast_to(np.repeat(A[::-1], 2, axis=1), (len(A), 8))[::-1, ::2],
    ],
)
def test_any_form_of_input_gives_the_same(form, monkeypatch):
    rows, queries = np.floor(X * 4), np.floor(QUERIES * 4)
    expected = NearestNeighbors().fit(rows).kneighbors(queries)
    monkeypatch.setattr(_index, "DISTANCES_PER_CHUNK", 28)
    for a, b in [(form(rows), queries), (rows, form(queries)), (form(rows), form(queries))]:
        np.testing.assert_equal(NearestNeighbors().fit(a).kneighbors(b), expected)


@pytest.fixture
def built(monkeypatch):
    """Each search that gets built, as its method and whether it has a basis."""
    searches, searcher = {}, _planner.Searcher

    def record(rows, method, metric, p, basis=None, byte_step=0):
        searches[search := searcher(rows, method, metric, p, basis, byte_step)] = (
            method,
            basis is not None,
        )
        return search

    monkeypatch.setattr(_planner, "Searcher", record)
    return searches


@pytest.mark.parametrize(
    ("d", "rank", "plan"),
    [
        (20, 2, ("tree", False)),
        (30, 300, ("screen", False)),
        (120, 10, ("screen", True)),
        (120, 2000, ("screen", False)),
    ],
)
def test_auto_follows_the_data(built, d, rank, plan):
    rows = low_rank(5000, d, rank)
    model = NearestNeighbors().fit(rows)
    assert built[model._index()._planner.searcher(rows, 5, len(rows))] == plan
    distances, indices = model.kneighbors(rows[:30] + 0.01)
    np.testing.assert_array_equal(indices, cdist(rows[:30] + 0.01, rows).argsort()[:, :5])
    assert (np.diff(distances) >= 0).all()


def test_single_queries_come_to_use_the_tree(built):
    rows = low_rank(1000, 3, 3)
    model = NearestNeighbors().fit(rows)
    answers = [model.kneighbors(rows[:1]) for _ in range(12)]
    assert [method for method, _ in built.values()] == ["direct", "screen", "tree"]
    np.testing.assert_equal(answers, answers[:1] * 12)


def test_working_memory_does_not_grow_with_the_queries():
    model = NearestNeighbors().fit(X[:10, :1])

    def extra_bytes(n_queries):
        queries = np.zeros((n_queries, 1))
        tracemalloc.start()
        indices = model.kneighbors(queries, return_distance=False)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak - indices.nbytes

    assert extra_bytes(600_000) < 1.1 * extra_bytes(200_000)


def test_own_rows_are_left_out_in_every_chunk():
    rows = np.arange(60_000.0)[:, None]
    model = NearestNeighbors().fit(rows)
    assert (model.kneighbors()[0][2:-3] == [1, 1, 2, 2, 3]).all()
    assert model.radius_neighbors_graph().nnz == 2 * (len(rows) - 1)


@pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
def test_threads_forks_and_pickles_change_nothing(algorithm):
    rows = low_rank(25_000, 6, 6)

    def compute():
        return NearestNeighbors(algorithm=algorithm).fit(rows).kneighbors(rows[:300])

    assert_same_bits_on_any_threads(compute)
    np.testing.assert_equal(in_forked_child(compute), compute())
    model = pickle.loads(pickle.dumps(NearestNeighbors(algorithm=algorithm).fit(rows)))
    with ThreadPoolExecutor(3) as pool:
        np.testing.assert_equal(list(pool.map(model.kneighbors, [rows[:300]] * 3)), [compute()] * 3)


@pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
def test_ctrl_c(algorithm):
    rows = np.random.default_rng(0).random((100_000, 30), np.float32)
    assert_interruptible(NearestNeighbors(algorithm=algorithm, p=1.5).fit(rows).kneighbors)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda m: NearestNeighbors().kneighbors(), NotFittedError, "not fitted"),
        (lambda m: m.kneighbors(X[:, :2]), ValueError, "2 features"),
        (lambda m: m.kneighbors(X * np.nan), ValueError, "NaN"),
        (lambda m: m.kneighbors(X[:0]), ValueError, "0 sample"),
        (lambda m: m.kneighbors(X, 101), ValueError, "n_neighbors <= n_samples_fit"),
        (lambda m: m.kneighbors(None, 100), ValueError, "n_neighbors < n_samples_fit"),
        (lambda m: m.kneighbors(X, 0), ValueError, "n_neighbors > 0"),
        (lambda m: m.kneighbors(X, 2.5), TypeError, "integer"),
        (lambda m: m.kneighbors_graph(mode="other"), ValueError, "Unsupported mode"),
        (lambda m: m.radius_neighbors(X, np.nan), ValueError, "radius"),
        (lambda m: m.radius_neighbors(X, [1, 2]), ValueError, "radius"),
        (lambda m: m.set_params(metric="haversine").fit(X).kneighbors(), ValueError, "2 dim"),
        (lambda m: m.set_params(metric="seuclidean").fit(X), ValueError, "'V'"),
        (lambda m: m.set_params(metric_params={"w": -X[0]}).fit(X), ValueError, "negative"),
        (lambda m: m.set_params(p=0.5, algorithm="kd_tree").fit(X), ValueError, "p >= 1"),
        (lambda m: m.set_params(metric="other").fit(X), ValueError, "'metric'"),
        (lambda m: m.set_params(metric="dice", algorithm="kd_tree").fit(X), ValueError, "kd_tree"),
        (lambda m: m.set_params(metric="precomputed").fit(X), ValueError, "square"),
        (lambda m: m.set_params(metric="precomputed").fit(-np.eye(3)), ValueError, "Negative"),
        (lambda m: m.fit(np.zeros((10**6, 1))).kneighbors(None, 999_999), MemoryError, "GB"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call(NearestNeighbors().fit(X))


def test_a_search_tree_is_refused_with_the_remedy():
    with pytest.raises(TypeError, match="Pass its rows"):
        NearestNeighbors().fit(sklearn.neighbors.BallTree(X))
