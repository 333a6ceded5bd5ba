import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from sklearn.exceptions import ConvergenceWarning

from fastml.svm import SVC, SVR
from tests.support import assert_interruptible, assert_same_bits_on_any_threads, in_forked_child
from tests.svm.optimality import (
    assert_optimal_classifier,
    assert_optimal_regressor,
    blobs,
    waves,
    wide_sparse,
)

KERNELS = ["linear", "poly", "rbf", "sigmoid"]


def fitted_arrays(model, X):
    coefficients = scipy.sparse.csr_array(model.dual_coef_).toarray()
    return model.support_, coefficients, model.intercept_, model.n_iter_, model.predict(X[:300])


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("n_columns", [5, 37])
def test_classifier_is_optimal(simd, kernel, n_columns):
    X, y = blobs(901, n_columns, 3)
    model = SVC(kernel=kernel, C=0.5, coef0=0.5, tol=1e-6).fit(X, y)
    assert_optimal_classifier(model, X, y)


@pytest.mark.parametrize("kernel", KERNELS)
def test_regressor_is_optimal(simd, kernel):
    X, y = waves(703)
    assert_optimal_regressor(SVR(kernel=kernel, C=0.5, tol=1e-6).fit(X, y), X, y)


@given(st.integers(4, 900), st.integers(1, 40), st.floats(-2, 2), st.booleans(), st.integers(0, 99))
def test_weighted_problems_of_any_shape_are_solved(n_rows, n_columns, log_c, shrinking, seed):
    X, y = blobs(n_rows, n_columns, seed=seed)
    weights = np.random.default_rng(seed).choice([0, 0.1, 1, 5], n_rows)
    y[:2], weights[:2] = (0, 1), 1
    options = {"C": 10**log_c, "shrinking": shrinking}
    model = SVC(class_weight={0: 2}, **options).fit(X, y, weights)
    assert_optimal_classifier(model, X, y, weights)
    targets = X[:, 0] + y
    assert_optimal_regressor(SVR(**options).fit(X, targets, weights), X, targets, weights)


@pytest.mark.parametrize("tol", [1e-3, 1e-9])
def test_float32_rows_reach_the_tolerance(simd, tol):
    X, y = blobs(700, 70)
    X = (X + 1000).astype(np.float32)
    assert_optimal_classifier(SVC(C=10, tol=tol).fit(X, y), X, y)


@pytest.mark.parametrize(("C", "tol"), [(1, 1e-3), (100, 2e-4), (10, 1e-9)])
@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear"])
def test_rounded_kernel_rows_keep_the_tolerance(kernel, C, tol):
    """The cases: little rounding, nearly all that is allowed, and none."""
    X, y = waves(450, 70)
    X = X / 40 if kernel == "linear" else X
    assert_optimal_regressor(SVR(kernel=kernel, C=C, tol=tol).fit(X, y), X, y)


@pytest.mark.parametrize(("sparse", "tol"), [(False, 1e-3), (False, 1e-6), (True, 1e-3)])
@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_the_cache_changes_no_bit(simd, sparse, tol, kernel):
    X, y = blobs(1300, 70)
    X = wide_sparse(X * (np.abs(X) > 1)) if sparse else X
    none, tight, ample = (
        fitted_arrays(SVC(C=3, kernel=kernel, tol=tol, cache_size=size).fit(X, y), X)
        for size in (1e-6, 0.7, "auto")
    )
    np.testing.assert_equal(none, ample)
    np.testing.assert_equal(tight, ample)


@pytest.mark.parametrize(("n_rows", "n_classes"), [(4500, 2), (2000, 4)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_classifier_has_the_same_bits_on_any_threads(n_rows, n_classes, dtype):
    X, y = blobs(n_rows, 40, n_classes)
    X = X.astype(dtype)

    def compute():
        model = SVC().fit(X, y)
        return fitted_arrays(model, X), model.decision_function(X[:333])

    assert_same_bits_on_any_threads(compute)


def test_regressor_has_the_same_bits_on_any_threads():
    X, y = waves(5000)
    assert_same_bits_on_any_threads(lambda: fitted_arrays(SVR().fit(X, y), X))


@pytest.mark.parametrize("estimator", [SVC, SVR])
def test_running_out_of_steps_warns(estimator):
    with pytest.warns(ConvergenceWarning, match="max_iter=7"):
        model = estimator(max_iter=7).fit(*blobs(600))
    assert model.fit_status_ == 1
    assert model.n_iter_ == 7


@pytest.mark.parametrize("n_rows", [50, 600])
def test_a_tolerance_below_rounding_warns(n_rows):
    X, y = blobs(n_rows)
    with pytest.warns(ConvergenceWarning, match="Rounding"):
        model = SVC(tol=1e-300).fit(X, y)
    assert_optimal_classifier(model.set_params(tol=1e-11), X, y)


def test_huge_kernel_values_end_at_once(simd):
    X = [[30000], [30001]]
    model = SVC(kernel="poly", degree=2, gamma=1).fit(X, [0, 1])
    np.testing.assert_allclose(model.decision_function(X), [-1, 1], atol=1e-4)
    assert model.n_iter_[0] < 5


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("n_columns", [3, 32])
def test_far_from_the_origin(kernel, n_columns):
    X, y = blobs(300, n_columns)
    X = np.round(X * 64) / 64
    near, far = (
        SVC(kernel=kernel, gamma=0.1, tol=1e-7).fit(X + shift, y).decision_function(X + shift)
        for shift in (0, 1e9)
    )
    np.testing.assert_allclose(far, near, atol=1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_clusters_far_from_each_other(simd, dtype):
    X, y = blobs(200, 32)
    X[::2] += 1e6
    X = X.astype(dtype)
    assert_optimal_classifier(SVC(gamma=0.03).fit(X, y), X, y)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_scaled_one_hot_columns(simd, dtype):
    X, y = blobs(777, 4)
    levels = np.digitize(X, np.linspace(-2, 2, 17))
    X = np.hstack([X, np.eye(18)[levels].reshape(777, -1)])
    X = ((X - X.mean(axis=0)) / (X.std(axis=0) + 0.01)).astype(dtype)
    assert_optimal_classifier(SVC().fit(X, y), X, y)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_sparse_rows_are_solved(kernel):
    X, y = blobs(700, 20)
    X *= np.abs(X) > np.linspace(0, 2, 20)
    model = SVC(kernel=kernel, gamma=0.1, tol=1e-6).fit(wide_sparse(X), y)
    model.dual_coef_ = model.dual_coef_.toarray()
    assert_optimal_classifier(model, X, y)


def test_wide_rows():
    X, y = blobs(400, 500)
    assert_optimal_classifier(SVC(C=10, tol=1e-6).fit(X, y), X, y)


def test_masses_of_duplicates():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(3, 20))[rng.integers(3, size=1000)], rng.integers(2, size=1000)
    assert_optimal_classifier(SVC().fit(X, y), X, y)


def test_offset_and_constant_targets():
    X, y = waves(200)
    near, far = (SVR(tol=1e-5).fit(X, y + shift).predict(X) - shift for shift in (0, 1e9))
    np.testing.assert_allclose(far, near, atol=1e-4)
    flat = SVR().fit(X, np.full(200, 5.0))
    assert flat.support_vectors_.shape == (0, 4)
    np.testing.assert_array_equal(flat.predict(X), 5)


def test_constant_rows_do_not_inflate_gamma():
    model = SVR().fit(np.full((7, 3), 0.1), np.arange(7.0))
    assert model._kernel.gamma == 1


@pytest.mark.parametrize("options", [{}, {"kernel": "linear"}, {"kernel": "poly", "gamma": 1}])
def test_overflow_is_an_error(options):
    X, y = blobs(20)
    model = SVC(**options)
    with pytest.raises(ValueError, match="Scale the columns"):
        model.fit(X * 1e200, y)
    assert not hasattr(model, "classes_")


def test_hard_margin():
    model = SVC(kernel="linear", C=np.inf).fit([[0], [1], [3], [9]], [0, 0, 1, 1], [1, 1, 1, 0])
    np.testing.assert_allclose(model.decision_function([[1], [3]]), [-1, 1])


@pytest.mark.parametrize("n_classes", [2, 5])
def test_ctrl_c_stops_a_fit(n_classes):
    X, y = blobs(60_000, 10, n_classes)
    assert_interruptible(lambda: SVC(C=1e6).fit(X, y))


def test_fit_in_a_forked_child():
    X, y = blobs(2000, 10, 3)
    intercepts = SVC().fit(X, y).intercept_
    np.testing.assert_array_equal(in_forked_child(lambda: SVC().fit(X, y).intercept_), intercepts)
