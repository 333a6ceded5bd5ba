"""However a table is stored, trees are those of its plain dense copy."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from sklearn.base import clone

from fastml.ensemble import (
    AdaBoostRegressor,
    BaggingRegressor,
    ExtraTreesRegressor,
    GradientBoostingRegressor,
    RandomForestRegressor,
)
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor

MODELS = [
    DecisionTreeRegressor(min_samples_leaf=5),
    RandomForestRegressor(6, max_features=0.2, min_samples_leaf=3),
    RandomForestRegressor(3, max_samples=40),
    ExtraTreesRegressor(4, max_features=0.3, min_samples_leaf=4),
    BaggingRegressor(DecisionTreeRegressor(max_depth=4), 4, bootstrap_features=True),
    AdaBoostRegressor(n_estimators=3),
    GradientBoostingRegressor(n_estimators=12, subsample=0.7),
]


def table(dtype=np.float64):
    rng = np.random.default_rng(0)
    shares = rng.choice([0, 0, 0, 0.005, 0.03, 0.1, 0.6], 40)
    X = (rng.normal(size=(700, 40)) * (rng.random((700, 40)) < shares)).astype(dtype)
    return X, X @ rng.normal(size=40) + rng.normal(size=700)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_fortran_and_strided_arrays(model, dtype):
    X, y = table(dtype)
    X[::7, ::3] = np.nan
    model = clone(model).set_params(random_state=0)
    expected = model.fit(X, y).predict(X)
    for other in (np.asfortranarray(X), np.asfortranarray(X.repeat(2, axis=0))[::2]):
        np.testing.assert_equal(model.fit(other, y).predict(other), expected)
        np.testing.assert_equal(model.predict(np.asfortranarray(other[:5])), expected[:5])


def test_a_fortran_array_is_not_copied():
    X = np.random.default_rng(0).normal(size=(200, 2000)).T
    tracemalloc.start()
    try:
        predicted = DecisionTreeClassifier(max_depth=1).fit(X, X[:, 7] > 0).predict(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    np.testing.assert_equal(predicted, X[:, 7] > 0)
    assert peak < X.nbytes / 2


def test_the_first_bad_cell_of_a_fortran_array_is_named():
    X = np.zeros((4, 3), order="F")
    X[1, 2] = X[3, 0] = np.inf
    with pytest.raises(ValueError, match="row 1, column 2"):
        DecisionTreeRegressor().fit(X, np.arange(4))


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_sparse_rows_with_empty_columns(model):
    X, y = table()
    model = clone(model).set_params(random_state=0)
    queries = X + np.random.default_rng(1).normal(size=X.shape)
    expected = model.fit(X, y).predict(queries)
    np.testing.assert_allclose(model.fit(scipy.sparse.csr_array(X), y).predict(queries), expected)


@pytest.mark.parametrize("max_features", [None, 2])
def test_a_sparse_matrix_without_any_value(max_features):
    X = scipy.sparse.csr_array((4, 70))
    model = DecisionTreeRegressor(max_features=max_features).fit(X, [0, 1, 2, 5])
    assert model.predict(X).tolist() == [2] * 4


def test_random_thresholds_with_several_outputs():
    X, y = table()
    y = np.column_stack([y, X.sum(axis=1)])
    model = ExtraTreesRegressor(3, min_samples_leaf=4, random_state=0)
    expected = model.fit(scipy.sparse.csr_array(X), y).predict(X)
    np.testing.assert_allclose(model.fit(X, y).predict(X), expected)
    for tree in model.estimators_:
        leaves = tree.apply(X)
        means = [y[leaves == leaf].mean(axis=0) for leaf in leaves]
        np.testing.assert_allclose(tree.predict(X), means, atol=1e-12)
