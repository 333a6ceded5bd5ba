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
