"""Awkwardly chunked rows, and the comparison with a fit on one machine."""

import dask.array as da
import numpy as np
from sklearn.base import clone, is_classifier, is_regressor

from fastml import distributed, linear_model, naive_bayes, neighbors
from fastml.cluster import KMeans
from fastml.decomposition import PCA
from fastml.discriminant_analysis import LinearDiscriminantAnalysis
from fastml.ensemble import RandomForestClassifier, RandomForestRegressor
from fastml.poisoning import TRIMRegressor

# Empty chunks at both ends and within, and one with fewer rows than columns or neighbours.
CHUNKS = (0, 40, 2, 0, 358, 200, 0)
_rng = np.random.default_rng(0)
X = _rng.gamma(2.0, size=(600, 4))
VALUES = X @ [1.0, -2.0, 0.0, 0.5] + 3 + 0.1 * _rng.standard_normal(600)
VALUES[::7] += 30
LABELS = np.array(["ash", "birch", "cedar"])[(X[:, :3] + _rng.normal(size=(600, 3))).argmax(axis=1)]
LABELS[:40] = "cedar"
WEIGHTS = _rng.random(600)
WEIGHTS[40:42] = 0

MODELS = [
    linear_model.LinearRegression(),
    linear_model.Ridge(),
    linear_model.Lasso(0.1, tol=1e-10),
    linear_model.ElasticNet(0.1, tol=1e-10),
    linear_model.RidgeClassifier(class_weight="balanced"),
    linear_model.LogisticRegression(class_weight="balanced", tol=1e-8),
    LinearDiscriminantAnalysis(),
    naive_bayes.GaussianNB(),
    naive_bayes.MultinomialNB(),
    naive_bayes.BernoulliNB(binarize=2.0),
    naive_bayes.CategoricalNB(),
    naive_bayes.MixedNB(),
    PCA(2),
    KMeans(3, random_state=0, tol=1e-2),
    TRIMRegressor(random_state=0, n_starts=5),
    neighbors.KNeighborsClassifier(),
    neighbors.KNeighborsRegressor(weights="distance"),
    RandomForestClassifier(3, random_state=0),
    RandomForestRegressor(3, random_state=0),
]


def name_of(model):
    return type(model).__name__


def target_of(model):
    return LABELS if is_classifier(model) else VALUES if is_regressor(model) else None


def chunked(values, chunks=CHUNKS):
    return None if values is None else da.from_array(values, (chunks, *values.shape[1:]))


def assert_close(actual, expected, name="", tol=1e-7):
    if isinstance(expected, list) and expected and isinstance(expected[0], np.ndarray):
        actual, expected = np.hstack(actual), np.hstack(expected)
    assert np.shape(actual) == np.shape(expected), name
    if np.asarray(expected).dtype.kind == "f":
        np.testing.assert_allclose(actual, expected, rtol=tol, atol=tol, err_msg=name)
    else:
        np.testing.assert_array_equal(actual, expected, err_msg=name)


def fitted_state(model):
    return {name: value for name, value in vars(model).items() if name.endswith("_")}


def assert_same_fit(model, rows, y, lazy_rows, lazy_y, weights=None, tol=1e-7):
    """Compare every fitted attribute and the lazy answers; return the model fitted over chunks."""
    options = {} if weights is None else {"sample_weight": weights}
    expected = clone(model).fit(rows, y, **options)
    actual = distributed.fit(clone(model), lazy_rows, lazy_y, **options)
    assert fitted_state(actual).keys() == fitted_state(expected).keys()
    for name, value in fitted_state(expected).items():
        if name != "solver_":
            assert_close(getattr(actual, name), value, name, tol)
    method = next(m for m in ("predict_proba", "predict", "transform") if hasattr(model, m))
    lazy = distributed.predict(actual, lazy_rows, method=method)
    assert_close(lazy.compute(), getattr(expected, method)(rows), method, tol)
    return actual
