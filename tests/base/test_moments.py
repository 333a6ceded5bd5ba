import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

from fastml._base.moments import summarise
from tests.support import assert_same_bits_on_any_threads


def assert_summarises(moments, X, y, weights, tolerance=1e-12):
    Z = np.column_stack([X, y]).astype(np.float64)
    origin = Z[weights.argmax()]
    offset = np.average(Z - origin, axis=0, weights=weights)
    centred = Z - origin - offset
    scatter = centred.T @ (centred * weights[:, None])
    assert moments.n_rows == np.count_nonzero(weights)
    assert moments.weight == pytest.approx(weights.sum())
    assert_allclose(moments.mean, origin + offset, rtol=1e-14, atol=tolerance)
    close = {"rtol": 0, "atol": tolerance * scatter.max()}
    assert_allclose(moments.scatter, scatter[: X.shape[1]], **close)
    assert_allclose(moments.yy, scatter.diagonal()[X.shape[1] :], **close)
    assert (moments.xx == moments.xx.T).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(1, 1), (4500, 3), (300, 94), (200, 101), (700, 390)])
@pytest.mark.parametrize("float32", [False, True])
def test_matches_two_passes(simd, dtype, shape, float32):
    rng = np.random.default_rng(0)
    X, y = (rng.normal(size=shape) + 1e6).astype(dtype), rng.normal(size=(shape[0], 2)) - 1e9
    weights = rng.integers(0, 3, len(X)) + np.eye(1, len(X))[0] / 2
    moments = summarise(X, y, weights, float32=float32)
    assert_summarises(moments, X, y, weights, 1e-5 if float32 else 1e-12)


@pytest.mark.parametrize("density", [0.005, 0.5])
@pytest.mark.parametrize("far_column", [False, True])
def test_sparse_subset(density, far_column):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 150)) * (rng.random((300, 150)) < density)
    if far_column:
        X[:, 0], X[:, 1] = 1e8 + rng.normal(size=300), 0.1
    y, weights, rows = rng.normal(size=300), rng.random(300), rng.integers(0, 300, 200)
    moments = summarise(scipy.sparse.csr_array(X), y, weights, rows=rows)
    assert_summarises(moments, X[rows], y[rows], weights[rows])
    assert not (far_column and moments.scatter[1].any())


def test_merges_uneven_and_empty_parts():
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(size=(100, 4)), rng.normal(size=100), rng.random(100)
    X[:, 0] = 0.1
    empty, one, rest = (summarise(X[s], y[s], weights[s]) for s in np.s_[:0, :1, 1:])
    merged = empty.merge(one).merge(rest).merge(empty)
    assert_summarises(merged, X, y, weights)
    assert merged.mean[0] == 0.1
    assert not merged.scatter[0].any()
    assert_allclose(merged.about_origin().xy[:, 0], X.T @ (weights * y))


def test_heavy_rows_that_the_first_guess_misses():
    X, weights = np.random.default_rng(0).normal(size=(6400, 2)), np.full(6400, 1e-30)
    X[1:9] += 1e7
    weights[1:9] = 1
    assert_summarises(summarise(X, None, weights), X, X[:, :0], weights)


@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_single_precision_gives_way_outside_its_range(scale):
    X = np.random.default_rng(0).normal(size=(50, 2)) * scale
    assert_allclose(summarise(X, float32=True).xx, 49 * np.cov(X.T))


@pytest.mark.parametrize(("value", "message"), [(np.nan, "NaN"), (1e200, "overflow")])
def test_bad_values(value, message):
    with pytest.raises(ValueError, match=message):
        summarise(np.array([[0.0], [value], [1.0]]))


@pytest.mark.parametrize("shape", [(9000, 20), (1100, 400)])
def test_same_bits_on_any_threads(shape):
    X = np.random.default_rng(0).normal(size=shape)
    assert_same_bits_on_any_threads(lambda: summarise(X).scatter)


@pytest.mark.parametrize("products", [1, 40, 10**9])
def test_sparse_products_in_blocks_of_any_size(monkeypatch, products):
    monkeypatch.setattr("fastml._base.moments._PRODUCTS_PER_BLOCK", products)
    X = scipy.sparse.random_array((200, 30), density=0.02, format="csr", rng=0)
    np.testing.assert_allclose(summarise(X).xx, 199 * np.cov(X.toarray().T), atol=1e-12)


@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(("width", "n_targets"), [(3, 95), (100, 200)])
def test_many_targets_take_a_pass_of_their_own(simd, layout, width, n_targets):
    rng = np.random.default_rng(0)
    X, y = rng.normal(1e6, size=(700, width)), rng.normal(-1e6, size=(700, n_targets))
    y[:, 1], y[0, 2] = 0.1, 0
    weights, rows = rng.integers(0, 3, 700) / 2, np.arange(1, 700)
    moments = summarise(layout(X), y, weights, rows=rows)
    assert_summarises(moments, X[rows], y[rows], weights[rows])
    assert moments.yy[1] == 0
