"""Every way to search, against distances computed one by one."""

import numpy as np
import pytest
import scipy.sparse
from scipy.spatial.distance import cdist

from fastml._base.sparse import engine_rows
from fastml._core.neighbors import NO_OWN_ROWS, Searcher

METRICS = [
    ("euclidean", 2),
    ("sqeuclidean", 2),
    ("manhattan", 2),
    ("chebyshev", 2),
    ("cosine", 2),
    ("minkowski", 0.7),
    ("minkowski", 1.3),
    ("minkowski", 3),
]
DENSE_METRICS = [*METRICS, ("braycurtis", 2), ("canberra", 2)]


def nearest(searcher, queries, k, own_rows=NO_OWN_ROWS):
    shape = (queries.shape[0], k)
    distances, indices = np.empty(shape), np.empty(shape, np.int64)
    searcher.nearest(engine_rows(queries), own_rows, distances, indices)
    return distances, indices


def fast_searchers(X, metric, p):
    # Neither orthogonal nor of unit length: the search must not rely on that.
    basis = np.random.default_rng(0).normal(size=(3, X.shape[1])).astype(np.float32)
    # Steps that clamp nearly everything, suit the data, and round everything to 0.
    step = float(np.nan_to_num(np.abs(X).max(), nan=1, posinf=1)) / 50
    steps = [0, step / 100, step, step * 1000]
    screens = [Searcher(X, "screen", metric, p, b, s) for b in (None, basis) for s in steps]
    return [*screens, Searcher(X, "tree", metric, p)]


def reference_distances(queries, X, metric, p):
    options = {"p": p} if metric == "minkowski" else {}
    distances = cdist(queries, X, metric.replace("manhattan", "cityblock"), **options)
    return np.nan_to_num(distances, nan=1.0)


def assert_all_agree(X, queries, metric, p, k=4):
    direct = Searcher(X, "direct", metric, p)
    expected = nearest(direct, queries, k)
    # Each radius is a distance, so that a row lies on every boundary.
    radii = expected[0][:, -1].copy()
    expected_within = direct.within(queries, NO_OWN_ROWS, radii, True)
    assert (np.diff(expected_within[2]) >= k).all()
    for searcher in fast_searchers(X, metric, p):
        np.testing.assert_equal(nearest(searcher, queries, k), expected)
        np.testing.assert_equal(searcher.within(queries, NO_OWN_ROWS, radii, True), expected_within)
    return expected


@pytest.mark.parametrize(("metric", "p"), DENSE_METRICS)
@pytest.mark.parametrize(
    ("n", "d", "k", "dtype"),
    [(1, 2, 1, float), (1500, 3, 5, float), (700, 17, 40, np.float32), (130, 75, 3, float)],
)
def test_searches_match_scipy(simd, metric, p, n, d, k, dtype):
    rng = np.random.default_rng(d)
    X, queries = rng.normal(size=(n, d)).astype(dtype), rng.normal(size=(23, d))
    distances, indices = assert_all_agree(X, queries, metric, p, k)
    reference = reference_distances(queries, X, metric, p)
    np.testing.assert_array_equal(indices, reference.argsort(axis=1)[:, :k])
    np.testing.assert_allclose(distances, np.sort(reference)[:, :k], rtol=1e-12, atol=1e-15)


def awkward(kind, rng, n=600, d=5):
    normal = rng.normal(size=(n, d))
    grid = rng.integers(-1, 2, (n, d)).astype(float)
    return {
        "grid": grid,
        "near ties": grid / 3 + normal * 1e-9,
        "two far clusters": normal + rng.choice([-1e7, 1e7], (n, 1)),
        "offset": normal + 1e13,
        "huge": normal * 1e300,
        "tiny": normal * 1e-300,
        "subnormal": grid * 5e-324,
        "largest": grid * 1.7e308,
        "all magnitudes": normal * 10.0 ** rng.integers(-200, 200, (n, 1)),
        "unequal columns": normal * 1e6 ** np.arange(d),
        "outliers": np.where(rng.random((n, d)) < 0.02, 1e30, normal),
        "duplicates": normal[rng.integers(0, 3, n)],
        "one direction": np.outer(rng.random(n), normal[0]),
        "zeros": np.where(rng.random((n, 1)) < 0.5, 0, normal),
    }[kind]


AWKWARD = [
    *("grid", "near ties", "two far clusters", "offset", "huge", "tiny", "subnormal", "largest"),
    *("all magnitudes", "unequal columns", "outliers", "duplicates", "one direction", "zeros"),
]


@pytest.mark.parametrize("kind", AWKWARD)
def test_screens_never_lose_a_neighbour(simd, kind):
    points = awkward(kind, np.random.default_rng(1))
    for metric, p in DENSE_METRICS:
        assert_all_agree(points[15:], points[:25], metric, p)


@pytest.mark.parametrize("kind", AWKWARD)
def test_sparse_screen_never_loses_a_neighbour(kind):
    rng = np.random.default_rng(2)
    points = awkward(kind, rng, n=200)
    points = scipy.sparse.csr_array(points * (rng.random(points.shape) < 0.7))
    for metric, p in METRICS:
        searcher = Searcher(engine_rows(points), "screen", metric, p)
        everything = nearest(searcher, points[:20], 200)
        np.testing.assert_equal(nearest(searcher, points[:20], 4), [a[:, :4] for a in everything])


@pytest.mark.parametrize(("metric", "p"), METRICS)
@pytest.mark.parametrize("spacing", [1, 2**20])
def test_sparse_search_matches_scipy(metric, p, spacing):
    rng = np.random.default_rng(3)
    dense = rng.normal(size=(150, 30)) * (rng.random((150, 30)) < 0.15)
    X = scipy.sparse.csr_array(dense)
    X = scipy.sparse.csr_array((X.data, X.indices * spacing, X.indptr), (150, 30 * spacing))
    distances, indices = nearest(Searcher(engine_rows(X), "screen", metric, p), X, 6, 0)
    reference = reference_distances(dense, dense, metric, p)
    np.fill_diagonal(reference, np.inf)
    np.testing.assert_allclose(distances, np.sort(reference)[:, :6], rtol=1e-12, atol=1e-15)
    np.testing.assert_allclose(distances, np.take_along_axis(reference, indices, 1), atol=1e-12)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
@pytest.mark.parametrize(("metric", "p"), [("euclidean", 2), ("minkowski", 3), ("cosine", 2)])
def test_distances_neither_overflow_nor_underflow(metric, p, scale):
    X = np.random.default_rng(4).normal(size=(20, 3))
    plain = nearest(Searcher(X, "direct", metric, p), X, 5, 0)
    scaled = nearest(Searcher(X * scale, "direct", metric, p), X * scale, 5, 0)
    np.testing.assert_array_equal(scaled[1], plain[1])
    np.testing.assert_allclose(scaled[0], plain[0] * (1 if metric == "cosine" else scale))


def test_more_candidates_than_may_wait():
    X = np.random.default_rng(5).normal(size=(12_000, 40))
    assert_all_agree(X, X[:3], "euclidean", 2)


@pytest.mark.parametrize(
    ("method", "basis", "step"),
    [("tree", None, 0), ("screen", None, 0), ("screen", np.eye(3, 8, dtype=np.float32), 0.04)],
)
def test_few_distances_are_computed_despite_an_offset_and_an_outlier(simd, method, basis, step):
    X = np.random.default_rng(7).normal(size=(20_000, 8)) * ([1] * 3 + [0.01] * 5) + 1e9
    X[0] = 1e100
    searcher = Searcher(X, method, "euclidean", 2, basis, step)
    work = searcher.nearest(X[1:21], NO_OWN_ROWS, np.empty((20, 3)), np.empty((20, 3), np.int64))
    assert work < 20 * 500


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_equal_queries_keep_their_own_rows_and_radii(dtype):
    rng = np.random.default_rng(0)
    X = np.round(rng.normal(size=(3000, 2)) * 4).astype(dtype)
    distances, radii = cdist(X, X), rng.integers(0, 3, len(X)).astype(float)
    np.fill_diagonal(distances, np.inf)
    tree = Searcher(X, "tree", "euclidean", 2)
    expected = distances.argsort(axis=1, kind="stable")[:, :6]
    np.testing.assert_array_equal(nearest(tree, X, 6, own_rows=0)[1], expected)
    found = tree.within(X, 0, radii, False)[1]
    np.testing.assert_array_equal(found, np.nonzero(distances <= radii[:, None])[1])


def test_tree_passes_over_masses_of_duplicates():
    X = np.repeat([[0.0, 0.0], [1.0, 0.0]], 20_000, axis=0)
    distances, indices = np.empty((1, 3)), np.empty((1, 3), np.int64)
    tree = Searcher(X, "tree", "euclidean", 2)
    assert tree.nearest(np.array([[0.75, 0.0]]), NO_OWN_ROWS, distances, indices) < 100
    assert indices.tolist() == [[20_000, 20_001, 20_002]]


@pytest.mark.parametrize(("metric", "p"), METRICS)
def test_rows_spoilt_after_the_fit_still_give_valid_indices(metric, p):
    rng = np.random.default_rng(6)
    X = rng.choice([np.nan, np.inf, -np.inf, 1.0], (300, 3))
    for searcher in fast_searchers(X, metric, p):
        _, indices = nearest(searcher, rng.normal(size=(5, 3)), 299)
        assert ((indices >= 0) & (indices < 300)).all()


def test_bindings_refuse_wrong_shapes():
    searcher = Searcher(np.zeros((4, 2)), "tree", "euclidean", 2)
    with pytest.raises(ValueError, match="X"):
        nearest(searcher, np.zeros((1, 3)), 1)
    with pytest.raises(ValueError, match="both dense or both sparse"):
        nearest(searcher, scipy.sparse.csr_array((1, 2)), 1)
    with pytest.raises(ValueError, match="no rows"):
        Searcher(np.zeros((0, 2)), "tree", "euclidean", 2)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_sparse_rows_in_several_indexes(metric):
    rng = np.random.default_rng(4)
    dense = rng.normal(size=(9000, 12)) * (rng.random((9000, 12)) < np.linspace(0.05, 1, 12))
    X = scipy.sparse.csr_array(dense)
    distances, _ = nearest(Searcher(engine_rows(X), "screen", metric, 2), X[::900], 6)
    reference = reference_distances(dense[::900], dense, metric, 2)
    np.testing.assert_allclose(distances, np.sort(reference)[:, :6], rtol=1e-12, atol=1e-15)
