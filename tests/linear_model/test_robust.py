import numpy as np
import pytest
import scipy.sparse
import sklearn
import sklearn.linear_model
from sklearn.exceptions import ConvergenceWarning

from fastml.linear_model import HuberRegressor, RANSACRegressor, Ridge
from tests.support import assert_passes_estimator_checks


def with_outliers(n_rows=200, n_columns=4):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_columns))
    y = X @ np.arange(1, n_columns + 1) + 5 + 0.1 * rng.standard_normal(n_rows)
    y[: n_rows // 10] += 50
    return X, y


def huber_objective(model, X, y, weights):
    z = np.abs(y - model.predict(X)) / model.scale_
    losses = np.where(z < model.epsilon, z**2, 2 * model.epsilon * z - model.epsilon**2)
    return model.scale_ * weights @ (1 + losses) + model.alpha * model.coef_ @ model.coef_


def test_huber_estimator_checks():
    assert_passes_estimator_checks(HuberRegressor())


def test_ransac_estimator_checks():
    reason = "repeated rows change the draws; scikit-learn's class fails it too"
    names = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    assert_passes_estimator_checks(RANSACRegressor(max_trials=10), dict.fromkeys(names, reason))


@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(
    "options", [{}, {"alpha": 30.0}, {"fit_intercept": False}, {"epsilon": 2.5}]
)
def test_huber_reaches_scikit_learns_optimum(options, form):
    X, y = with_outliers()
    weights = np.arange(200.0) % 3
    ours = HuberRegressor(**options).fit(form(X), y, weights)
    peer = sklearn.linear_model.HuberRegressor(**options).fit(X, y, weights)
    assert huber_objective(ours, X, y, weights) <= huber_objective(peer, X, y, weights) * (1 + 1e-9)
    np.testing.assert_allclose(ours.coef_, peer.coef_, atol=1e-3)
    np.testing.assert_array_equal(ours.outliers_, peer.outliers_)


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e9, 0), (1, 1e6)])
def test_huber_does_not_depend_on_units(scale, shift):
    X, y = with_outliers()
    moved = HuberRegressor(alpha=0).fit(X * scale + shift, y * scale + shift)
    np.testing.assert_allclose(moved.coef_, HuberRegressor(alpha=0).fit(X, y).coef_, rtol=1e-5)


def test_huber_warm_start_and_warning():
    X, y = with_outliers()
    assert HuberRegressor(warm_start=True).fit(X, y).fit(X, y).n_iter_ <= 1
    with pytest.warns(ConvergenceWarning):
        HuberRegressor(max_iter=1).fit(X, y)


@pytest.mark.filterwarnings("ignore:R.2 score")
def test_zero_spread():
    x, y = np.arange(10.0)[:, None], np.full(10, 0.3)
    y[[2, 6]] = 50
    for seed in range(5):
        assert RANSACRegressor(random_state=seed).fit(x, y).inlier_mask_.sum() == 8
    np.testing.assert_allclose(HuberRegressor().fit(x, y).predict(x), 0.3, atol=1e-6)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("loss", ["absolute_error", "squared_error", lambda y, p: np.abs(y - p)])
def test_ransac_is_least_squares_on_the_honest_rows(loss, form):
    X, y = with_outliers()
    model = RANSACRegressor(loss=loss, random_state=0).fit(form(X), y)
    np.testing.assert_array_equal(model.inlier_mask_, np.arange(200) >= 20)
    peer = sklearn.linear_model.LinearRegression().fit(X[20:], y[20:])
    np.testing.assert_allclose(model.predict(X), peer.predict(X), atol=1e-4)
    # ceil(log(0.01) / log(1 - 0.9^5))
    assert model.n_trials_ == 6


def test_ransac_with_several_targets_and_routed_weights():
    X, y = with_outliers()
    targets, weights = np.column_stack([y, -y]), 1 + np.arange(200.0) % 3
    with sklearn.config_context(enable_metadata_routing=True):
        inner = (
            Ridge(1e-3).set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        )
        model = RANSACRegressor(inner, min_samples=0.04, random_state=0)
        model.fit(X, targets, sample_weight=weights)
    peer = sklearn.linear_model.Ridge(1e-3).fit(X[20:], targets[20:], weights[20:])
    np.testing.assert_allclose(model.predict(X), peer.predict(X))


def test_ransac_stops_and_refusals():
    X, y = with_outliers()
    assert RANSACRegressor(stop_n_inliers=1, random_state=0).fit(X, y).n_trials_ == 1
    with pytest.raises(ValueError, match="for invalid data: 100"):
        RANSACRegressor(is_data_valid=lambda X, y: False).fit(X, y)
    with pytest.raises(ValueError, match=r"max_skips.*invalid model: 4"):
        RANSACRegressor(is_model_valid=lambda model, X, y: False, max_skips=3).fit(X, y)
    with pytest.raises(ValueError, match="explicitly set"):
        RANSACRegressor(Ridge()).fit(X, y)
    with pytest.raises(ValueError, match="n_samples = 200"):
        RANSACRegressor(min_samples=201).fit(X, y)


def test_huber_ignores_how_far_an_outlier_is():
    X, y = with_outliers()
    near = HuberRegressor().fit(X, y)
    y[:20] = 1e100
    np.testing.assert_allclose(HuberRegressor().fit(X, y).coef_, near.coef_, rtol=1e-5)


def test_huber_fits_few_sparse_rows_as_dense_ones():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(5, 20)), 100 * rng.normal(size=5)
    least_norm = np.linalg.pinv(X - X.mean(axis=0), rcond=1e-10) @ y
    model = HuberRegressor().fit(scipy.sparse.csr_array(X), y)
    np.testing.assert_allclose(model.coef_, least_norm, atol=1e-4)
