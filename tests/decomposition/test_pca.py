import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA as Peer

from fastml.decomposition import PCA
from tests.support import assert_passes_estimator_checks, assert_same_bits_on_any_threads

SOLVERS = ["auto", "full", "covariance_eigh", "arpack", "randomized"]


def with_spectrum(n_rows, n_features, values):
    """Rows whose centred singular values are ``values``."""
    rng = np.random.default_rng(0)
    left = rng.normal(size=(n_rows, len(values)))
    left = np.linalg.qr(left - left.mean(axis=0))[0]
    return left * values @ np.linalg.qr(rng.normal(size=(n_features, len(values))))[0].T


def decaying(n_rows=300, n_features=20):
    return with_spectrum(n_rows, n_features, 50 * 0.7 ** np.arange(19)) + 2


def assert_same_fit(ours, theirs, tolerance=1e-7):
    for name, value in vars(theirs).items():
        if name.endswith("_"):
            assert_allclose(getattr(ours, name), value, tolerance, tolerance, err_msg=name)


@pytest.mark.parametrize("options", [{}, {"svd_solver": "randomized", "whiten": True}])
def test_estimator_checks(options):
    assert_passes_estimator_checks(PCA(**options))


@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize("shape", [(300, 20), (25, 60)])
@pytest.mark.parametrize("solver", SOLVERS)
def test_equals_scikit_learn(solver, shape, whiten):
    X = decaying(*shape)
    ours = PCA(4, whiten=whiten, svd_solver=solver, random_state=0).fit(X)
    theirs = Peer(4, whiten=whiten, svd_solver="full").fit(X)
    assert_same_fit(ours, theirs)
    for method, arguments in [
        ("transform", [X]),
        ("inverse_transform", [X[:, :4]]),
        ("score_samples", [X]),
        ("get_covariance", []),
        ("get_precision", []),
    ]:
        mine, other = (getattr(model, method)(*arguments) for model in (ours, theirs))
        assert_allclose(mine, other, atol=1e-7, err_msg=method)


@pytest.mark.parametrize("n_components", [None, 0, 0.5, 0.99, "mle"])
def test_ways_to_choose_the_dimension(n_components):
    X = with_spectrum(200, 12, [40, 30, 20]) + np.random.default_rng(1).normal(0, 0.2, (200, 12))
    ours, theirs = PCA(n_components).fit(X), Peer(n_components).fit(X)
    assert_same_fit(ours, theirs)
    assert_allclose(ours.score(X), theirs.score(X))


@pytest.mark.parametrize("solver", ["auto", "arpack", "covariance_eigh"])
@pytest.mark.parametrize("shape", [(300, 30), (300, 120), (30, 120)])
def test_sparse_rows_equal_dense_ones(solver, shape):
    X = scipy.sparse.random_array(shape, density=0.1, rng=0, format="csc")
    ours, dense = PCA(3, svd_solver=solver).fit(X), Peer(3, svd_solver="full").fit(X.toarray())
    assert_same_fit(ours, dense)
    assert_allclose(ours.transform(X), dense.transform(X.toarray()), atol=1e-7)
    X.data[0] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        ours.fit(X)


@pytest.mark.parametrize("shape", [(40, 6), (7, 40)])
@pytest.mark.parametrize("n_components", [None, 5])
def test_small_singular_values_keep_their_digits(shape, n_components):
    values = np.logspace(0, -10, 6)
    found = PCA(n_components).fit(with_spectrum(*shape, values)).singular_values_
    assert_allclose(found[:5], values[:5], rtol=1e-6)


def test_columns_of_very_different_scales():
    X = np.random.default_rng(0).normal(size=(2000, 3)) * [1, 1e10, 1e-2]
    assert_allclose(np.cov(PCA(whiten=True).fit_transform(X).T), np.eye(3), atol=1e-4)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 1e6), (np.float64, 1.7e9)])
def test_far_from_the_origin(solver, dtype, offset, simd):
    X = (decaying() * 8).round()
    far = PCA(3, svd_solver=solver, random_state=0).fit((X + offset).astype(dtype))
    assert far.components_.dtype == dtype
    assert_allclose(far.components_, Peer(3).fit(X).components_, atol=1e-4)


@pytest.mark.parametrize("solver", SOLVERS)
def test_constant_columns_are_not_scaled_up(solver):
    X = np.c_[decaying()[:, :1], np.full((300, 2), 0.1)]
    model = PCA(2, whiten=True, svd_solver=solver, random_state=0)
    assert_allclose(model.fit_transform(X).std(axis=0, ddof=1), [1, 0], atol=1e-12)
    assert_array_equal(model.fit_transform(np.full((9, 3), 0.1)), 0)


@pytest.mark.parametrize("solver", SOLVERS)
def test_the_unit_does_not_matter(solver):
    model = PCA(3, whiten=True, svd_solver=solver, random_state=0)
    assert_allclose(model.fit_transform(decaying() * 1e-40), model.fit_transform(decaying()), 1e-6)
    with pytest.raises(ValueError, match="overflow"):
        model.fit(decaying() * 1e200)


def test_all_components_of_wide_rows_are_orthonormal_and_lossless():
    X = decaying(22, 40)
    model = PCA(whiten=True).fit(X)
    assert_allclose(model.components_ @ model.components_.T, np.eye(22), atol=1e-12)
    assert_allclose(model.inverse_transform(model.transform(X)), X)


def test_summaries_merge():
    X, model = decaying(), PCA(0.9)
    empty, one, rest = (model._summarise(rows, None, None) for rows in np.split(X, [0, 1]))
    model._solve(empty.merge(one).merge(rest))
    model.n_features_in_ = X.shape[1]
    assert_same_fit(model, Peer(0.9).fit(X))


def test_threads_do_not_change_bits():
    X = decaying(8000, 60).astype(np.float32)
    assert_same_bits_on_any_threads(lambda: PCA(5).fit_transform(X))


def test_the_last_component_of_wide_rows_completes_the_basis():
    X = np.random.default_rng(0).normal(size=(12, 13))
    model = PCA().fit(X)
    assert_allclose(model.components_ @ model.components_.T, np.eye(12), atol=1e-12)
    assert_allclose(model.singular_values_, Peer().fit(X).singular_values_, atol=1e-12)


@pytest.mark.parametrize("n_components", [0, 1, 70])
@pytest.mark.parametrize("dtypes", ["ff", "fd", "df", "dd"])
def test_transform_is_the_centred_product(dtypes, n_components, simd):
    X = np.random.default_rng(0).normal(size=(101, 75))
    model, rows = PCA(n_components).fit(X.astype(dtypes[0])), X.astype(dtypes[1])
    expected = (rows - model.mean_) @ model.components_.T
    assert_allclose(model.transform(rows), expected, atol=1e-5, strict=True)


def test_few_components_of_a_large_matrix_are_exact():
    values = np.linspace(30, 20, 40)
    model = PCA(3).fit(with_spectrum(2000, 2000, values))
    assert_allclose(model.singular_values_, values[:3], rtol=1e-12)


@pytest.mark.parametrize("unit", [1e-25, 1, 1e15])
@pytest.mark.parametrize("shape", [(300, 20), (25, 60)])
@pytest.mark.parametrize("values", [[3, 2, 1], [1, 1e-2, 1e-4]])
def test_float32_products_are_used_only_where_they_suffice(values, shape, unit):
    X = (with_spectrum(*shape, values) * unit).astype(np.float32)
    expected = Peer(3, svd_solver="full").fit(X.astype(float)).singular_values_
    assert_allclose(PCA(3).fit(X).singular_values_, expected, rtol=1e-5)


@pytest.mark.parametrize("shape", [(450, 400), (400, 400), (400, 450)])
def test_near_square_float32_is_exact_in_little_memory(shape):
    X = (decaying(*shape) + 10).astype(np.float32)
    tracemalloc.start()
    model = PCA(5).fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2.3 * X.nbytes
    assert_same_fit(model, Peer(5, svd_solver="full").fit(X.astype(np.float64)), 1e-4)


@pytest.mark.parametrize("shape", [(500, 480), (5000, 300)], ids=["rows", "scatter"])
@pytest.mark.parametrize(
    "values",
    [1 / np.arange(1, 101), np.r_[[5.0] * 12, 0.5 ** np.arange(20)], np.linspace(2, 1.9, 250)],
    ids=["decaying", "repeated", "flat"],
)
def test_iteration_finds_every_leading_direction_or_hands_over(shape, values):
    X = with_spectrum(*shape, values) + 1000
    model = PCA(11).fit(X)
    assert_allclose(model.singular_values_, values[:11], rtol=1e-9)
    centred = X - model.mean_
    images = model.components_ @ centred.T @ centred
    assert_allclose(images, values[:11, None] ** 2 * model.components_, atol=1e-9)
