"""The optimality conditions of the dual problems, checked with kernels from NumPy alone."""

import itertools

import numpy as np
import scipy.sparse
from scipy.spatial.distance import cdist


def kernel_values(model, X, Y):
    X, Y = X.astype(float), Y.astype(float)
    gamma = 1 / (Y.shape[1] * Y.var()) if model.gamma == "scale" else model.gamma
    if model.kernel == "rbf":
        return np.exp(-gamma * cdist(X, Y, "sqeuclidean"))
    if model.kernel == "poly":
        return (gamma * X @ Y.T + model.coef0) ** model.degree
    return np.tanh(gamma * X @ Y.T + model.coef0) if model.kernel == "sigmoid" else X @ Y.T


def assert_optimal(errors, coefficients, lower, upper, epsilon, tol):
    """``errors`` are targets less decisions, intercept included."""
    assert np.all((lower <= coefficients) & (coefficients <= upper))
    assert abs(coefficients.sum()) <= 1e-11 * max(1, np.abs(coefficients).sum())
    gains = (errors + np.where(coefficients < 0, epsilon, -epsilon))[coefficients < upper]
    losses = (errors + np.where(coefficients > 0, -epsilon, epsilon))[coefficients > lower]
    slack = tol * 1.01
    assert gains.max() - losses.min() < slack
    assert gains.max() < slack
    assert losses.min() > -slack


def assert_optimal_classifier(model, X, y, weights=1.0):
    n_classes = len(model.classes_)
    codes = np.searchsorted(model.classes_, y)
    costs = model.C * model.class_weight_[codes] * weights
    sign = -1 if n_classes == 2 else 1
    by_row = np.zeros((n_classes - 1, len(X)))
    by_row[:, model.support_] = sign * model.dual_coef_
    K = kernel_values(model, X, X)
    for pair, (first, second) in enumerate(itertools.combinations(range(n_classes), 2)):
        rows = np.flatnonzero((codes == first) | (codes == second))
        positive = codes[rows] == first
        coefficients = np.where(positive, by_row[second - 1, rows], by_row[first, rows])
        decisions = K[np.ix_(rows, rows)] @ coefficients + sign * model.intercept_[pair]
        lower, upper = np.where(positive, 0, -costs[rows]), np.where(positive, costs[rows], 0)
        errors = np.where(positive, 1, -1) - decisions
        assert_optimal(errors, coefficients, lower, upper, 0, model.tol)


def assert_optimal_regressor(model, X, y, weights=1.0):
    coefficients = np.zeros(len(X))
    coefficients[model.support_] = model.dual_coef_[0]
    errors = y - kernel_values(model, X, X) @ coefficients - model.intercept_[0]
    costs = model.C * weights
    assert_optimal(errors, coefficients, -costs, costs, model.epsilon, model.tol)


def wide_sparse(X):
    """X among so many empty columns that it is trained on as sparse rows."""
    return scipy.sparse.hstack([X, scipy.sparse.csr_matrix((len(X), 2000))], format="csr")


def blobs(n_rows, n_columns=5, n_classes=2, seed=0):
    """Classes that overlap."""
    rng = np.random.default_rng(seed)
    y = rng.integers(n_classes, size=n_rows)
    centres = rng.normal(size=(n_classes, n_columns)) * 2 / np.sqrt(n_columns)
    return centres[y] + rng.normal(size=(n_rows, n_columns)), y


def waves(n_rows, n_columns=4, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] / 2 + 0.1 * rng.normal(size=n_rows)
