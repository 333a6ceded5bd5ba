"""Iterative solvers must find the coefficients, not only fit the training rows."""

import numpy as np
import pytest
import scipy.sparse

from fastml.linear_model import LinearRegression, Ridge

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
