"""Routes that start from float32 products end where the float64 ones do."""

import numpy as np
import pytest
import sklearn.linear_model
from numpy.testing import assert_allclose

from fastml._core.loss import Loss
from fastml._solvers import _refinement, _regression
from fastml._solvers._convex import _directions
from fastml._solvers._convex._data_fit import RowFit
from fastml.linear_model import ElasticNet, LogisticRegression, Ridge
from tests.linear_model.test_ridge import stacked_fit
from tests.support import assert_same_bits_on_any_threads

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture
def summaries(monkeypatch):
    """Lets narrow rows take the rough route, and lists whether each summary was rough."""
    taken, summarise = [], _regression.summarise

    def recorded(*rows, float32):
        taken.append(float32)
        return summarise(*rows, float32=float32)

    monkeypatch.setattr(_refinement, "_FLOAT32_FROM_WIDTH", 1)
    monkeypatch.setattr(_regression, "summarise", recorded)
    return taken


def make_rows(own_share=0.1, noise=1.0):
    """The smaller ``own_share``, the more alike the columns."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1503, 1)) + own_share * rng.normal(size=(1503, 43))
    y = X @ rng.normal(size=43) + noise * rng.normal(size=len(X))
    return X, y, rng.integers(0, 4, len(X)) / 2


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize(("own_share", "route"), [(0.1, [True]), (1e-4, [True, False])])
def test_ridge_matches_stacked_least_squares(simd, summaries, fit_intercept, own_share, route):
    X, y, weights = make_rows(own_share, noise=own_share)
    model = Ridge(1e-3, fit_intercept=fit_intercept).fit(X + 1, y + 3, weights)
    expected = stacked_fit(X + 1, y + 3, weights, 1e-3, fit_intercept)
    assert summaries == route
    digits = 1e-9 if len(route) == 1 else 1e-5
    assert_allclose(
        np.append(model.coef_, model.intercept_), expected, atol=digits * np.ptp(expected)
    )


def test_ridge_shares_a_weight_among_dependent_columns():
    # Products of few values round the same way again and again, which can hide the dependence.
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 384))
    for share in np.linspace(0.1, 0.9, 12):
        X[:, 0] = rng.random(len(X)) < share
        X[:, 1] = 2.54 * X[:, 0]
        coef = Ridge(1e-6).fit(X, X[:, :9].sum(axis=1)).coef_
        assert_allclose(coef[:2], 3.54 / (1 + 2.54**2) * np.array([1, 2.54]), rtol=1e-3)


@pytest.mark.parametrize("scale", [1e-60, 1, 1e60])
def test_ridge_takes_offsets_constants_and_extreme_scales(summaries, scale):
    X, y, _ = make_rows()
    X[:, 0] = 0.1
    X = (X + 1e6) - 1e6
    expected = stacked_fit(X, y, np.ones(len(y)), 1, True)
    model = Ridge(scale**2).fit((X + 1e6) * scale, y)
    assert model.coef_[0] == 0
    assert_allclose(model.coef_ * scale, expected[:-1], atol=1e-7)
    assert_allclose(model.predict((X + 1e6) * scale), X @ expected[:-1] + expected[-1], atol=1e-7)


@pytest.mark.parametrize("model", [Ridge(), ElasticNet(0.01)], ids=repr)
def test_constant_targets_and_gaps_in_the_rows(summaries, model):
    X, y, _ = make_rows()
    model.fit(X, np.full(len(X), 0.1))
    assert (model.intercept_, model.coef_.any()) == (0.1, False)
    X[7, 3] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        model.fit(X, y)


@pytest.mark.parametrize("l1_ratio", [0.5, 1])
@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_the_elastic_net_reaches_the_optimum(summaries, l1_ratio, positive, fit_intercept):
    X, y, weights = make_rows(0.5)
    options = {"l1_ratio": l1_ratio, "positive": positive, "fit_intercept": fit_intercept}
    model = ElasticNet(0.02, **options).fit(X + 1, y, weights)
    peer = sklearn.linear_model.ElasticNet(0.02, tol=1e-14, max_iter=100_000, **options)
    peer.fit(X + 1, y, weights)
    assert summaries == [True]
    assert_allclose(model.coef_, peer.coef_, atol=1e-8)
    assert model.intercept_ == pytest.approx(peer.intercept_, abs=1e-8)


def test_a_close_fit_of_the_lasso_corrects_its_summary(summaries):
    X, y, _ = make_rows(1, noise=0.01)
    model = ElasticNet(1e-3, l1_ratio=1).fit(X, y)
    peer = sklearn.linear_model.Lasso(1e-3, tol=1e-14, max_iter=100_000).fit(X, y)
    assert summaries == [True]
    assert_allclose(model.coef_, peer.coef_, atol=1e-8)


def test_an_exact_fit_of_the_lasso_starts_again_in_float64(summaries):
    X, y, _ = make_rows(noise=0)
    model = ElasticNet(1e-9, l1_ratio=1).fit(X, y)
    assert summaries == [True, False]
    assert_allclose(model.predict(X), y, atol=1e-5)


@pytest.mark.parametrize("model", [Ridge(), ElasticNet(0.01)], ids=repr)
def test_the_same_bits_on_any_threads(model):
    X = np.random.default_rng(0).normal(size=(2500, 400))
    assert_same_bits_on_any_threads(lambda: model.fit(X, X[:, 0] + X[:, 1] ** 2).coef_)


@pytest.mark.parametrize("scale", [1e-25, 1, 1e25])
def test_rough_hessian_products_keep_five_digits(simd, scale):
    X, y, weights = make_rows()
    labels = np.digitize(y, np.quantile(y, [0.3, 0.6]))
    rows = (X * scale).astype(np.float32)
    fit = RowFit(rows, labels, weights, Loss.softmax, n_scores=3, fit_intercept=False)
    coef, vector = np.random.default_rng(1).normal(size=(2, 3, 43))
    fit.evaluate(coef / scale / 10)
    exact = fit.hessian_times(vector)
    assert_allclose(fit.hessian_times(vector, float32=True), exact, atol=1e-5 * np.ptp(exact))


@pytest.mark.parametrize("passes", [0, np.inf], ids=["matrix-free", "whole Hessian"])
@pytest.mark.parametrize("C", [0.1, 1e6])
@pytest.mark.parametrize("own_share", [1, 1e-3])
def test_logistic_regression_on_float32_reaches_the_optimum(monkeypatch, passes, C, own_share):
    monkeypatch.setattr(_directions, "_PASSES_PER_STEP", passes)
    X, y, _ = make_rows(own_share, noise=5)
    X, labels = X.astype(np.float32), np.digitize(y, np.quantile(y, [0.3, 0.6]))
    model = LogisticRegression(C=C, tol=1e-9).fit(X, labels)
    peer = sklearn.linear_model.LogisticRegression(C=C, solver="newton-cholesky", tol=1e-11)
    peer.fit(X.astype(float), labels)
    assert_allclose(model.coef_, peer.coef_, atol=1e-5 * np.ptp(peer.coef_))


@pytest.mark.parametrize("C", [1, np.inf])
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_huge_cells_in_float32_end_where_they_do_in_float64(monkeypatch, C, fit_intercept):
    monkeypatch.setattr(_directions, "_PASSES_PER_STEP", 0)
    X, y, _ = make_rows(1, noise=5)
    X, labels = X.astype(np.float32), np.digitize(y, np.quantile(y, [0.3, 0.6]))
    X[:3, :3] = 999_999_999
    single, double = (
        LogisticRegression(C=C, fit_intercept=fit_intercept).fit(rows, labels).coef_
        for rows in (X, X.astype(float))
    )
    assert_allclose(single, double, atol=1e-5)


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("shape", [(300, 40), (40, 300)])
@pytest.mark.parametrize(("dtype", "digits"), [("f8", 1e-10), ("f4", 1e-5)])
def test_ridge_refines_several_targets_on_either_side(
    summaries, monkeypatch, shape, fit_intercept, dtype, digits
):
    monkeypatch.setattr("fastml._solvers._ridge_solvers._solve_shifted", None)
    rng = np.random.default_rng(0)
    X, weights = rng.normal(1, size=shape).astype(dtype), rng.integers(0, 4, shape[0]) / 2
    Y = rng.normal(3, size=(len(X), 3)) * [1, 1e-9, 1e9]
    model = Ridge(0.01, fit_intercept=fit_intercept).fit(X, Y, weights)
    for found, y in zip(np.c_[model.coef_, np.zeros(3) + model.intercept_], Y.T, strict=True):
        expected = stacked_fit(X, y, weights, 0.01, fit_intercept)
        assert_allclose(found, expected, atol=digits * np.ptp(expected))
