import pickle

import numpy as np
import pytest
import scipy.sparse
import sklearn.cluster
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize

from fastml._kmeans._chunks import Bounds, Chunk, LocalChunks
from fastml.cluster import KMeans
from tests import support

pytestmark = pytest.mark.filterwarnings("ignore:The centres were still moving")
FORMS = pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])


def blobs(rows=600, features=5, centres=12, spread=2.0):
    return make_blobs(rows, features, centers=centres, cluster_std=spread, random_state=0)[0]


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_estimator_checks(metric):
    reason = "a weight of 2 and a repeated row lead to different draws"
    excused = {
        f"check_sample_weight_equivalence_on_{form}_data": reason for form in ("dense", "sparse")
    }
    support.assert_passes_estimator_checks(KMeans(n_init=2, metric=metric), excused)


@FORMS
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_rows", [1, 8, 200])
def test_prediction_finds_the_nearest_centre_and_any_bad_value(simd, form, dtype, n_rows):
    X = blobs(200, 150).astype(dtype)
    model = KMeans(21, random_state=0).fit(X)
    expected = cdist(X[:n_rows], model.cluster_centers_).argmin(axis=1)
    for rows in (X[:n_rows], X[:n_rows].astype(float)):
        np.testing.assert_array_equal(model.predict(form(rows)), expected)
        for value, message in ((np.nan, "NaN"), (-np.inf, "infinity"), (1e150, "beyond")):
            if message != "beyond" or rows.dtype == np.float64:
                spoilt = rows.copy()
                spoilt[-1, -1] = value
                with pytest.raises(ValueError, match=message):
                    model.predict(form(spoilt))


@FORMS
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("features", "count"), [(1, 3), (3, 70), (27, 40), (101, 19), (520, 19)])
def test_bounds_never_change_the_nearest_centre(simd, form, dtype, features, count):
    rng = np.random.default_rng(0)
    # Small integers and quarter steps give many exact ties.
    X = np.round(blobs(300, features) / 3).astype(dtype)
    steps = rng.integers(-1, 2, (8, count, features)) * (rng.random((8, count, features)) < 0.1) / 4
    path = X[:count] + steps.cumsum(axis=0)
    for bounds in Bounds:
        chunk = Chunk(form(X), bounds=bounds)
        for centres in path:
            expected = cdist(X, centres, "sqeuclidean").argmin(axis=1)
            np.testing.assert_array_equal(chunk.labels(centres), expected)


@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 0), (np.float32, 1e5), (float, 1e14)])
def test_boxes_find_the_nearest_centre_among_many_equal_rows(simd, dtype, offset):
    rng = np.random.default_rng(0)
    X = (np.round(rng.normal(size=(9000, 3)) * 8) + offset).astype(dtype)
    chunk = Chunk(X, bounds=Bounds.BOXES)
    for count in (1, 7, 100):
        centres = X[:count] + rng.integers(0, 2, (count, 3)) / 2
        expected = cdist(X, centres, "sqeuclidean").argmin(axis=1)
        np.testing.assert_array_equal(chunk.labels(centres), expected)
        chunk.forget()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_sparse_row_gets_the_same_answer_alone(simd, dtype):
    X = scipy.sparse.random_array((200, 501), density=0.03, rng=0, format="csr", dtype=dtype)
    model = KMeans(7, random_state=0).fit(X)
    expected = cdist(X.toarray(), model.cluster_centers_)
    for i in range(0, 200, 10):
        np.testing.assert_array_equal(model.predict(X[i : i + 3]), model.labels_[i : i + 3])
        np.testing.assert_allclose(model.transform(X[i : i + 3]), expected[i : i + 3], atol=1e-6)


@FORMS
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("features", "count", "tol"), [(2, 30, 0), (20, 50, 1e-3), (120, 20, 0)])
def test_same_as_scikit_learn_from_the_same_centres(form, weighted, features, count, tol):
    X = blobs(1500, features)
    weights = np.random.default_rng(0).random(len(X)) if weighted else None
    ours, theirs = (
        kind(count, init=X[:count], tol=tol).fit(form(X), sample_weight=weights)
        for kind in (KMeans, sklearn.cluster.KMeans)
    )
    np.testing.assert_array_equal(ours.labels_, theirs.labels_)
    np.testing.assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-10)
    assert ours.n_iter_ == theirs.n_iter_
    assert ours.inertia_ == pytest.approx(theirs.inertia_)
    assert ours.score(form(X), None, weights) == pytest.approx(-theirs.inertia_)
    np.testing.assert_array_equal(ours.predict(form(X)), ours.labels_)
    np.testing.assert_allclose(ours.transform(form(X)), cdist(X, ours.cluster_centers_), atol=1e-9)


@FORMS
def test_seeding_is_greedy_kmeans_plus_plus(simd, form):
    X, weights = blobs(2000, 4), np.random.default_rng(0).integers(0, 4, 2000).astype(float)
    rng, seeds, nearest = np.random.default_rng(7), [], None
    for trials in [1] + [4] * 11:
        mass = np.cumsum(weights if nearest is None else weights * nearest)
        rows = X[np.searchsorted(mass, np.sort(rng.random(trials)) * mass[-1], side="right")]
        options = np.minimum(cdist(rows, X, "sqeuclidean"), np.inf if nearest is None else nearest)
        best = (options @ weights).argmin()
        nearest = options[best]
        seeds.append(rows[best])
    seeded = KMeans(12, random_state=7, max_iter=1).fit(form(X), sample_weight=weights)
    given = KMeans(12, init=np.array(seeds), max_iter=1).fit(X, sample_weight=weights)
    np.testing.assert_allclose(seeded.cluster_centers_, given.cluster_centers_)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("width", [40, 400])
def test_sparse_rows_give_the_dense_result(metric, width):
    X = np.zeros((300, width))
    X[:, :: width // 40] = scipy.sparse.random_array((300, 40), density=0.2, rng=0).toarray()
    dense, sparse = (
        KMeans(6, metric=metric, tol=0.1, random_state=0).fit(rows)
        for rows in (X, scipy.sparse.csr_array(X))
    )
    np.testing.assert_allclose(sparse.cluster_centers_, dense.cluster_centers_, atol=1e-12)
    assert sparse.n_iter_ == dense.n_iter_


@pytest.mark.parametrize(("dtype", "features"), [("f4", 100), ("f4", 10), ("f8", 10)])
def test_close_calls_are_decided_in_float64(simd, dtype, features):
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(40, features)).astype(dtype).astype(float)
    pairs = rng.integers(0, 40, (2, 2000))
    X = (centres[pairs].mean(axis=0) + 1e-9 * rng.normal(size=(2000, features))).astype(dtype)
    chunk = Chunk(X)
    chunk.labels(np.round(centres * 256) / 256)
    np.testing.assert_array_equal(chunk.labels(centres), cdist(X, centres).argmin(axis=1))


class ForgetfulChunks(LocalChunks):
    def ask_all(self, question):
        super().ask_all(Chunk.forget)
        return super().ask_all(question)


@pytest.mark.parametrize("kind", [LocalChunks, ForgetfulChunks])
@pytest.mark.parametrize("init", ["k-means++", "random", np.arange(45.0).reshape(9, 5) ** 2])
def test_chunks_give_the_result_of_the_whole(kind, init):
    X, weights = blobs(), np.random.default_rng(0).random(600)
    weights[1:40] = 0
    cuts = [(0, 1), (1, 40), (40, 450), (450, 600)]
    whole = KMeans(9, init=init, random_state=0).fit(X, sample_weight=weights)
    parts = KMeans(9, init=init, random_state=0)
    parts._fit_chunks(kind(*(Chunk(X[a:b], weights[a:b], first_row=a) for a, b in cuts)))
    np.testing.assert_allclose(parts.cluster_centers_, whole.cluster_centers_)
    assert parts.n_iter_ == whole.n_iter_


def test_restarts_keep_the_best():
    X, starts = blobs(), []

    def init(rows, count, random_state):
        starts.append(rows[random_state.choice(len(rows), count, replace=False)])
        return starts[-1]

    model = KMeans(12, init=init, random_state=0).fit(X)
    inertias = [KMeans(12, init=start).fit(X).inertia_ for start in starts]
    assert len(set(inertias)) == 10
    assert model.inertia_ == min(inertias)
    np.testing.assert_array_equal(model.labels_, model.predict(X))


@FORMS
def test_cosine_is_a_fixed_point_that_ignores_lengths(form):
    X = blobs()
    X[5] = 0
    lengths = 10.0 ** np.random.default_rng(0).integers(-200, 200, (len(X), 1))
    model = KMeans(6, metric="cosine", tol=0, random_state=0).fit(form(X * lengths))
    distances = 1 - normalize(X) @ model.cluster_centers_.T
    means = [normalize(X)[model.labels_ == label].sum(axis=0) for label in range(6)]
    np.testing.assert_allclose(model.cluster_centers_, normalize(means))
    np.testing.assert_array_equal(model.labels_, distances.argmin(axis=1))
    np.testing.assert_allclose(model.transform(form(X)), distances, atol=1e-12)
    assert model.inertia_ == pytest.approx(distances.min(axis=1).sum())


@FORMS
def test_an_empty_cluster_takes_the_farthest_row_that_has_weight(form):
    X = form(np.array([[0.0], [1], [2], [9], [50]]))
    model = KMeans(2, init=[[1], [-100]]).fit(X, sample_weight=[1, 1, 1, 1, 0])
    np.testing.assert_array_equal(model.cluster_centers_, [[1], [9]])


@FORMS
@pytest.mark.parametrize("init", ["k-means++", "random"])
@pytest.mark.parametrize(("values", "copies"), [((0, 4), 5), ((0.1, 0.7), 5000)])
def test_duplicates(form, init, values, copies):
    X = form(np.repeat(values, copies).astype(float)[:, None])
    with pytest.warns(ConvergenceWarning, match="distinct clusters"):
        model = KMeans(3, init=init, tol=0, random_state=0).fit(X)
    assert model.inertia_ <= (0 if copies == 5 else 1e-20)
    assert np.isfinite(model.cluster_centers_).all()
    assert model.n_iter_ < 10


@FORMS
@pytest.mark.parametrize(
    ("dtype", "offset", "scale"),
    [("f4", 1e6, 1), ("f8", 1e13, 1), ("f4", 0, 1e30), ("f4", 0, 1e-30), ("f8", 0, 1e-100)],
)
def test_offsets_and_scales(simd, form, dtype, offset, scale):
    X = np.repeat([0, 1, 10, 11, 30, 31], 32).reshape(6, 32) * scale + offset
    X = X.astype(dtype)
    model = KMeans(3, random_state=0).fit(form(X))
    np.testing.assert_array_equal(model.labels_[::2], model.labels_[1::2])
    assert model.inertia_ / scale**2 == pytest.approx(48, rel=1e-4)
    np.testing.assert_allclose(model.transform(form(X)).min(axis=1), 8**0.5 * scale, rtol=1e-4)


def test_an_outlier_that_leaves_a_cluster_leaves_no_error_behind():
    X = np.array([[0.1], [0.2], [0.6], [1e18]])
    model = KMeans(2, init=[[0], [-1]], tol=0).fit(X)
    np.testing.assert_allclose(np.sort(model.cluster_centers_.ravel()), [0.3, 1e18])


def test_long_float32_sums():
    X = np.full((300_000, 1), 0.1, np.float32)
    X[::2] = 0.3
    np.testing.assert_allclose(KMeans(1).fit(X).cluster_centers_, [[0.2]], rtol=1e-7)


def test_layouts_and_types():
    X = np.round(blobs(features=6))
    view = X[::-1, ::2]
    view.flags.writeable = False
    expected = KMeans(random_state=0).fit(view.copy())
    for rows in (view, view.tolist(), view.astype(int), np.asfortranarray(view)):
        model = KMeans(random_state=0).fit(rows)
        np.testing.assert_array_equal(model.cluster_centers_, expected.cluster_centers_)
    np.testing.assert_array_equal(expected.predict(view.astype("f4")), expected.labels_)


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        ([[0], [np.nan]], {}, "NaN, first at row 1"),
        ([[np.inf], [0]], {}, "infinity"),
        (scipy.sparse.csr_array([[0], [np.nan]]), {}, "NaN"),
        (np.empty((0, 2)), {}, "0 sample"),
        ([[0]], {}, "n_samples=1 should be >= n_clusters=2"),
        ([[0], [1e200]], {}, "Rescale"),
        ([[0], [1e-200]], {}, "Rescale"),
        ([[0], [1]], {"init": [[0, 1], [1, 1]]}, "number of features"),
        ([[0], [0]], {"metric": "cosine"}, "not zero"),
    ],
)
def test_bad_input_leaves_no_model(X, options, message):
    model = KMeans(2, **options)
    with pytest.raises(ValueError, match=message):
        model.fit(X)
    with pytest.raises(NotFittedError):
        model.predict([[0]])


def test_warns_when_the_rounds_run_out():
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        KMeans(max_iter=1, random_state=0).fit(blobs())


@FORMS
def test_same_bits_on_any_threads(form):
    X = form(blobs(20_000, 12))

    def fit():
        model = KMeans(40, max_iter=8, random_state=0).fit(X)
        return model.cluster_centers_, model.labels_, model.inertia_

    support.assert_same_bits_on_any_threads(fit)


def test_fork_and_interrupt():
    X = blobs(10_000, 20)
    inertia = KMeans(random_state=0).fit(X).inertia_
    assert support.in_forked_child(lambda: KMeans(random_state=0).fit(X).inertia_) == inertia
    support.assert_interruptible(lambda: KMeans(500, n_init=10**6).fit(X))


def test_search_pipeline_and_pickle():
    X = blobs()
    pipeline = make_pipeline(StandardScaler(), KMeans(random_state=0))
    search = GridSearchCV(pipeline, {"kmeans__n_clusters": [2, 12]}, cv=2, n_jobs=2).fit(X)
    assert search.best_params_ == {"kmeans__n_clusters": 12}
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))


def test_centres_that_never_move_are_not_the_users_array():
    X = np.array([[0.0], [4.0]])
    assert not np.shares_memory(KMeans(2, init=X).fit(X).cluster_centers_, X)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("density", [0.02, 0.06])
def test_wide_sparse_rows_give_the_dense_result(dtype, density):
    rng = np.random.default_rng(0)
    X = (rng.random((300, 9000)) * (rng.random((300, 9000)) < density)).astype(dtype)
    X[:, :3] = 3 * rng.normal(size=(300, 3))
    weights = rng.integers(4, size=300)

    def fit(rows):
        model = KMeans(13, tol=0, random_state=0).fit(rows, sample_weight=weights)
        return model.labels_, model.cluster_centers_, model.transform(rows)

    sparse = scipy.sparse.csr_array(X)
    for found, expected in zip(fit(sparse), fit(X), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-7)
    support.assert_same_bits_on_any_threads(lambda: fit(sparse))
