import numpy as np
import pytest
import scipy.sparse
import sklearn.metrics
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist, pdist, squareform

from fastml.metrics import pairwise, pairwise_distances, pairwise_kernels
from tests.support import assert_interruptible, assert_same_bits_on_any_threads

KERNELS = ["linear", "poly", "rbf", "laplacian", "sigmoid", "cosine"]
DISTANCES = ["euclidean", "sqeuclidean", "cityblock", "chebyshev", "cosine"]


def rows(n_rows, n_columns, density=1.0, seed=0):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(n_rows, n_columns)) * (rng.random((n_rows, n_columns)) < density)
    values[:, 0] += 1
    return values


@pytest.mark.parametrize(("n_columns", "density"), [(3, 1), (70, 1), (70, 0.1)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_formula_and_layout(simd, n_columns, density, dtype):
    X, Y = (rows(n, n_columns, density, seed=n).astype(dtype) for n in (103, 301))
    tolerance = 1e-12 if dtype == np.float64 else 2e-5
    cases = [(pairwise_distances, m, cdist(X, Y, m)) for m in DISTANCES] + [
        (pairwise_kernels, m, sklearn.metrics.pairwise_kernels(X.astype(float), Y.astype(float), m))
        for m in KERNELS
    ]
    for function, metric, expected in cases:
        for first in (X, scipy.sparse.csr_array(X)):
            values = function(first, Y, metric)
            assert values.dtype == dtype
            np.testing.assert_allclose(values, expected, tolerance, tolerance, err_msg=metric)


@given(st.integers(1, 300), st.integers(1, 90), st.sampled_from([0.1, 1]), st.booleans())
def test_distances_within_a_set_are_symmetric(n_rows, n_columns, density, sparse):
    X = rows(n_rows, n_columns, density)
    distances = pairwise_distances(scipy.sparse.csr_array(X) if sparse else X)
    np.testing.assert_array_equal(distances, distances.T)
    np.testing.assert_allclose(distances, cdist(X, X), rtol=1e-11)


@pytest.mark.parametrize("n_rows", [257, 1700])
def test_mirroring_changes_no_bit(n_rows):
    X = rows(n_rows, 60)
    np.testing.assert_array_equal(pairwise_distances(X), pairwise_distances(X, X.copy()))


@pytest.mark.parametrize(("n_columns", "density"), [(3, 1), (37, 0.1), (901, 1)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_one_column_has_the_bits_of_many(simd, n_columns, density, dtype):
    X = rows(109, n_columns, density).astype(dtype)
    for function, metrics in ((pairwise_distances, DISTANCES), (pairwise_kernels, KERNELS)):
        for metric in metrics:
            whole = function(X, X[:5], metric)
            np.testing.assert_array_equal(function(X, X[3:4], metric), whole[:, 3:4], metric)
            np.testing.assert_allclose(function(X[3:4], X, metric).T, whole[:, 3:4], 1e-5, 1e-5)


def test_long_rows_are_folded_in_parts():
    X = rows(330, 1001)
    np.testing.assert_allclose(pairwise.linear_kernel(X), X @ X.T, atol=1e-10)
    np.testing.assert_array_equal(
        pairwise_distances(X, metric="chebyshev"), cdist(X, X, "chebyshev")
    )


def test_decay_is_accurate_over_its_whole_range(simd):
    gaps = np.linspace(0, 700, 5001)
    values = pairwise.laplacian_kernel([[0]], gaps[:, None], gamma=1)[0]
    assert np.all(np.abs(values / np.exp(-gaps) - 1) < 1e-15 + 3e-16 * gaps)
    assert pairwise.rbf_kernel([[0]], [[0], [30], [1e200]], gamma=1).tolist() == [[1, 0, 0]]


@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array])
def test_far_from_the_origin(simd, layout):
    X = np.repeat(np.float32([[1e6], [1e6 + 1], [1e6 + 3], [-1e6]]), 32, axis=1)
    distances = pairwise_distances(layout(np.full((1, 32), 1e6 + 2.75, np.float32)), X)
    np.testing.assert_allclose(distances[0, :3], np.sqrt(32) * np.array([2.75, 1.75, 0.25]), 1e-6)


@pytest.mark.parametrize("scale", [1e200, 1e-200])
@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array])
def test_squares_beyond_the_range_of_floats(scale, layout):
    X = layout(np.array([[0, 0], [3, 4], [-6, 8]]) * scale)
    np.testing.assert_allclose(pairwise_distances(X)[0], np.array([0, 5, 10]) * scale)
    np.testing.assert_allclose(pairwise.cosine_similarity(X)[1], [0, 1, 0.28])


@pytest.mark.parametrize(
    ("metric", "options"),
    [
        ("minkowski", {}),
        ("minkowski", {"p": 1}),
        ("minkowski", {"p": 3}),
        ("sqeuclidean", {"w": [1, 2]}),
        ("l2", {"squared": True}),
        ("canberra", {}),
        ("seuclidean", {"V": [1, 2]}),
        ("haversine", {}),
        (lambda a, b, power: np.sum(np.abs(a - b)) ** power, {"power": 2}),
    ],
)
@pytest.mark.parametrize("Y", [None, rows(4, 2, seed=1)])
def test_other_distances_agree_with_scikit_learn(metric, options, Y):
    X = rows(7, 2)
    expected = sklearn.metrics.pairwise_distances(X, Y, metric, **options)
    np.testing.assert_allclose(pairwise_distances(X, Y, metric, **options), expected, atol=1e-12)


def test_gaps_booleans_and_text():
    X = np.array([[1, np.nan, 3], [2, 5, 7], [np.nan, 1, np.nan]])
    for values, metric in ((X, "nan_euclidean"), (X > 1, "jaccard")):
        expected = sklearn.metrics.pairwise_distances(values, metric=metric)
        np.testing.assert_allclose(pairwise_distances(values, metric=metric), expected)
    gaps = pairwise_distances(["a", "abc"], ["ab"], lambda a, b: len(a) - len(b))
    assert gaps.tolist() == [[-1], [1]]


@pytest.mark.parametrize("metric", ["chi2", "additive_chi2", "poly", "rbf", "linear"])
def test_kernel_parameters_are_filtered(metric):
    X = np.abs(rows(9, 4, 0.5))
    options = {"metric": metric, "filter_params": True, "gamma": 0.3, "degree": 2.5}
    expected = sklearn.metrics.pairwise_kernels(X, **options)
    np.testing.assert_allclose(pairwise_kernels(X, **options), expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_sparse_products_are_the_same_whichever_side_is_indexed(simd, dtype):
    rng = np.random.default_rng(0)
    dense = rng.normal(size=(2300, 60)) * (rng.random((2300, 60)) < 1 / np.arange(1, 61))
    X = scipy.sparse.csr_array(dense.astype(dtype))
    wide = pairwise.linear_kernel(X[:1200], X)
    np.testing.assert_allclose(wide, dense[:1200] @ dense.T, atol=1e-5)
    np.testing.assert_array_equal(pairwise.linear_kernel(X[:37], X), wide[:37])
    np.testing.assert_array_equal(pairwise.linear_kernel(X, X[:37]).T, wide[:37])


def test_sparse_output_and_precomputed_input():
    X = rows(5, 5, 0.3)
    products = pairwise.linear_kernel(scipy.sparse.csr_array(X), dense_output=False)
    np.testing.assert_allclose(products.toarray(), X @ X.T)
    assert pairwise_kernels(X, metric="precomputed") is X


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: pairwise_distances([[1, 2]], [[1]]), ValueError, "Incompatible dimension"),
        (lambda: pairwise_distances([[1]], [[np.nan]]), ValueError, "Y contains NaN"),
        (lambda: pairwise_distances([[1]], metric="near"), ValueError, "'metric'"),
        (lambda: pairwise_distances([[1, 2]], metric="precomputed"), ValueError, "shape"),
        (lambda: pairwise_distances([[-1]], metric="precomputed"), ValueError, "Negative"),
        (lambda: pairwise_distances([[1]], [[2]], "seuclidean"), ValueError, "'V'"),
        (lambda: pairwise_kernels([[1]], metric="rbf", gamma=-1), ValueError, "'gamma'"),
        (lambda: pairwise_kernels([[-1]], metric="chi2"), ValueError, "negative"),
        (lambda: pairwise_kernels(scipy.sparse.eye(2), metric="chi2"), TypeError, "sparse"),
        (lambda: pairwise_kernels(np.zeros((5_000_000, 1))), MemoryError, "GB"),
    ],
)
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_same_bits_on_any_threads():
    X = rows(1700, 20)
    assert_same_bits_on_any_threads(lambda: pairwise_kernels(X, X[:300], "rbf"))


def test_ctrl_c():
    X = scipy.sparse.csr_array(rows(3000, 2000, 0.3))
    assert_interruptible(lambda: pairwise_distances(X, metric="l1"))


@pytest.mark.parametrize("metric", ["canberra", "correlation", "seuclidean", "mahalanobis"])
def test_blocks_of_scipy_distances_join_up(metric):
    X, Y = rows(150, 4), rows(70, 4, seed=1)
    np.testing.assert_allclose(pairwise_distances(X, metric=metric), squareform(pdist(X, metric)))
    options = {"seuclidean": {"V": np.arange(1.0, 5)}, "mahalanobis": {"VI": np.eye(4)}}
    given = options.get(metric, {})
    np.testing.assert_allclose(
        pairwise_distances(X, Y, metric, **given), cdist(X, Y, metric, **given)
    )


@pytest.mark.parametrize("n_others", [None, 2999])
def test_ctrl_c_stops_scipy_distances(n_others):
    X = rows(3000, 2000)
    Y = n_others and X[:n_others]
    assert_interruptible(lambda: pairwise_distances(X, Y, "minkowski", p=2.5))


def test_the_other_rows_are_split_into_blocks_too(monkeypatch):
    X, Y = np.random.default_rng(0).random((2, 7, 3))
    whole = pairwise_distances(X, Y, "canberra"), pairwise_distances(X, metric="mahalanobis")
    monkeypatch.setattr("fastml._pairwise._scipy_distances._VALUES_PER_BLOCK", 10)
    split = pairwise_distances(X, Y, "canberra"), pairwise_distances(X, metric="mahalanobis")
    np.testing.assert_equal(split, whole)
