"""Inputs that break numerical code, each with an answer that is known without the estimator."""

import numpy as np
import pandas as pd
import pytest
from sklearn.utils.validation import has_fit_parameter

from tests import catalogue
from tests.all_estimators.cases import (
    CLASSIFIERS,
    REGRESSORS,
    answers,
    assert_finite,
    every_estimator,
    fitted,
    refit_answers,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

# Their fit is the same, in exact arithmetic, wherever the origin lies.
SHIFT_INVARIANT = [
    *("AgglomerativeClustering", "KMeans", "PCA", "LinearDiscriminantAnalysis", "GaussianNB"),
    *("LinearRegression", "Ridge", "RidgeCV", "RidgeClassifier", "Lasso", "LassoCV", "ElasticNet"),
    *("KNeighborsClassifier", "KNeighborsRegressor", "NearestNeighbors", "KernelDensity"),
    *("DecisionTreeClassifier", "DecisionTreeRegressor", "RandomForestClassifier"),
    *("RandomForestRegressor", "AdaBoostClassifier", "BaggingClassifier", "TRIMRegressor"),
]
# Their predictions follow the target's unit and origin.
EQUIVARIANT = ["LinearRegression", "Ridge", "RidgeCV", "KNeighborsRegressor"]
EQUIVARIANT += ["DecisionTreeRegressor"]
# Each has one right fit, which it reaches.
SOLVED_EXACTLY = [
    *("LinearRegression", "Ridge", "RidgeClassifier", "Lasso", "ElasticNet", "HuberRegressor"),
    *("LogisticRegression", "LinearDiscriminantAnalysis", "GaussianNB", "MixedNB"),
    *("DecisionTreeClassifier", "DecisionTreeRegressor", "KNeighborsRegressor"),
]
# A fixed number of gradient steps, or added noise, stops short of the optimum.
STOCHASTIC = ("SGD", "MLP", "Network", "CNN", "RNN", "Private", "Adversarial", "Perceptron")
EXACT_REGRESSORS = [name for name in REGRESSORS if not name.startswith(STOCHASTIC)]
WEIGHTED = [n for n in CLASSIFIERS if has_fit_parameter(catalogue.make(n), "sample_weight")]


def assert_same_predictions(found, expected):
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(found, expected, atol=1e-3)
    else:
        np.testing.assert_equal(found, expected)


def forms(X):
    view = np.repeat(X[::-1], 2, axis=-1)[::-1, ..., ::2]
    view.flags.writeable = False
    yield from (view, np.asfortranarray(X), X.astype(">f8"), X.astype(np.int64), X.tolist())
    if X.ndim == 2:
        yield pd.DataFrame(X, columns=list("abcd"))


@every_estimator
def test_any_form_of_the_rows_gives_the_same_bits(name):
    X, y = catalogue.rows_for(name)
    expected = answers(fitted(name), X)
    for rows in forms(X):
        np.testing.assert_equal(refit_answers(name, rows, y.tolist()), expected)


@pytest.mark.parametrize("name", SHIFT_INVARIANT)
def test_far_from_the_origin(name):
    X, y = catalogue.rows_for(name)
    # Sixty-fourths break ties, and stay exact after the shift.
    X += np.random.default_rng(0).integers(64, size=X.shape) / 64
    near, far = refit_answers(name, X, y), refit_answers(name, X + 2.0**24, y)
    for method in near.keys() - {"decision_function"}:
        if np.asarray(near[method]).dtype.kind == "f":
            np.testing.assert_allclose(far[method], near[method], atol=1e-5, err_msg=method)
        else:
            np.testing.assert_equal(far[method], near[method])


@every_estimator
def test_constant_columns_and_masses_of_duplicates(name):
    X, y = catalogue.rows_for(name)
    X[..., -1] = 0.1
    copies = np.arange(len(X)) % 6
    assert_finite(refit_answers(name, X[copies], y[copies]))


@pytest.mark.parametrize("name", EXACT_REGRESSORS)
def test_a_constant_target_is_predicted(name):
    X, y = catalogue.rows_for(name)
    model = catalogue.fit(name, X, np.full_like(y, 0.3))
    np.testing.assert_allclose(model.predict(X), 0.3, atol=1e-4)


@pytest.mark.parametrize("name", EQUIVARIANT)
@pytest.mark.parametrize(("unit", "origin"), [(2.0**-60, 0), (1, 2.0**30)])
def test_tiny_and_offset_targets(name, unit, origin):
    X, y = catalogue.rows_for(name)
    moved = catalogue.fit(name, X, y * unit + origin).predict(X)
    np.testing.assert_allclose((moved - origin) / unit, fitted(name).predict(X), atol=1e-5)


@pytest.mark.parametrize("name", WEIGHTED)
def test_a_class_without_weight_is_never_predicted_or_is_refused(name):
    X, y = catalogue.rows_for(name)
    try:
        model = catalogue.make(name).fit(X, y, sample_weight=(y != "ant").astype(float))
    except ValueError as error:
        if "weight" not in str(error):
            raise
        return
    assert_finite(answers(model, X))
    assert name.startswith(STOCHASTIC) or "ant" not in model.predict(X)


@pytest.mark.parametrize(
    ("name", "mean"), [("PCA", "mean_"), ("GaussianNB", "theta_"), ("KMeans", "cluster_centers_")]
)
def test_long_float32_sums(name, mean):
    y = np.arange(150_000) % 3
    X = (1000.1 + y[:, None] * np.ones(2)).astype(np.float32)
    found = getattr(catalogue.fit(name, X, y), mean)
    assert found.mean(dtype=float) == pytest.approx(1001.1, abs=2e-4)


@pytest.mark.parametrize("name", ["GaussianNB", "MixedNB"])
def test_a_huge_column_without_variance(name):
    model = catalogue.fit(name, [[1e200], [1e200]], [0, 1])
    np.testing.assert_allclose(model.predict_proba([[1e200]]), 0.5)


@pytest.mark.parametrize("name", [*SOLVED_EXACTLY, "TRIMRegressor", "RidgeCV", "LassoCV"])
def test_a_column_of_one_tenth_has_no_say(name):
    X, y = catalogue.rows_for(name)
    X += np.random.default_rng(0).random(X.shape)
    padded = np.column_stack([X, np.full(len(X), 0.1)])
    model = catalogue.fit(name, padded, y)
    padded[:, -1] = np.nextafter(0.1, 1)
    assert_same_predictions(model.predict(padded), catalogue.fit(name, X, y).predict(X))


@pytest.mark.parametrize(
    "name", [n for n in SOLVED_EXACTLY if has_fit_parameter(catalogue.make(n), "sample_weight")]
)
def test_wild_rows_without_weight_have_no_say(name):
    X, y = catalogue.rows_for(name)
    wild, weights = np.vstack([1e12 + X[:6], X]), np.repeat([0.0, 1.0], [6, len(X)])
    model = catalogue.make(name).fit(wild, np.concatenate([y[6:0:-1], y]), sample_weight=weights)
    assert_same_predictions(model.predict(X), fitted(name).predict(X))
