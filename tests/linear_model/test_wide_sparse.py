"""Iterative solvers must find the coefficients, not only fit the training rows."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

from fastml._solvers._convex import _huber
from fastml.linear_model import HuberRegressor, LinearRegression, Ridge

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.parametrize("alpha", [None, 0, 1e-16, 1e-6, 1e-3, 1])
@pytest.mark.parametrize("last_scale", [1, 1e5])
def test_counts_beside_a_column_of_any_size(alpha, last_scale):
    rng = np.random.default_rng(0)
    X = rng.poisson(5 / np.arange(1, 301) ** 0.8, (60, 300)).astype(float)
    X[:, -1] = rng.lognormal(size=60)
    y = X @ rng.normal(size=300) + rng.normal(size=60)
    X[:, -1] *= last_scale
    # Centring takes one direction away.
    U, values, Vt = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    exact = (y @ U[:, :-1] * values[:-1] / (values[:-1] ** 2 + (alpha or 0))) @ Vt[:-1]
    model = LinearRegression() if alpha is None else Ridge(alpha)
    model.fit(scipy.sparse.csr_array(X), y)
    assert np.linalg.norm(model.coef_ - exact) < 2e-4 * np.linalg.norm(exact)


@pytest.mark.parametrize("shape", [(300, 900), (900, 300)])
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_stacked_targets_of_any_size_each_reach_their_optimum(shape, fit_intercept):
    rng = np.random.default_rng(0)
    X = rng.poisson(2 / np.arange(1, shape[1] + 1), shape) * rng.lognormal(size=(shape[0], 1))
    X[1], X[2] = X[0], 0
    Y = rng.normal(2, size=(len(X), 11)) * 10.0 ** rng.integers(-9, 9, 11)
    Y[:, 3], weights = 0, rng.integers(0, 3, len(X))
    model = Ridge([1] * 10 + [0.01], fit_intercept=fit_intercept)
    expected = model.fit(X, Y, weights).coef_
    errors = model.fit(scipy.sparse.csr_array(X), Y, weights).coef_ - expected
    assert (np.linalg.norm(errors, axis=1) <= 5e-4 * np.linalg.norm(expected, axis=1)).all()


def one_hot_rows(n_rows, n_groups, n_levels):
    """A few common levels in each group, and many rare ones."""
    rng = np.random.default_rng(0)
    levels = np.minimum(rng.zipf(1.5, (n_rows, n_groups)), n_levels) - 1
    columns = (levels + n_levels * np.arange(n_groups)).ravel()
    starts = n_groups * np.arange(n_rows + 1)
    X = scipy.sparse.csr_array((np.ones(columns.size), columns, starts))
    return X, X @ rng.normal(size=X.shape[1]) + rng.standard_t(2, n_rows)


def test_ridge_on_tall_one_hot_rows_takes_few_steps():
    X, y = one_hot_rows(4000, 6, 50)
    exact = Ridge().fit(X.toarray(), y).coef_
    model = Ridge(max_iter=70).fit(X, y)
    assert np.linalg.norm(model.coef_ - exact) < 5e-4 * np.linalg.norm(exact)


def test_huber_stays_with_lbfgs_while_factorising_would_cost_far_more(monkeypatch):
    X, y = one_hot_rows(3000, 6, 150)
    expected = HuberRegressor(max_iter=5000).fit(X, y)
    assert expected.n_iter_ > 100
    monkeypatch.setattr(_huber, "follow", None)
    assert_allclose(HuberRegressor().fit(X, y).coef_, expected.coef_)
