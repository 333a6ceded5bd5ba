"""scikit-learn's trees round rows to float32: the copy answers as our model does, or warns."""

import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import sklearn.tree
from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from fastml import ensemble, from_sklearn, to_sklearn
from fastml.tree import DecisionTreeRegressor

pytestmark = pytest.mark.filterwarnings("error")

MODELS = [
    DecisionTreeRegressor(random_state=0),
    ensemble.RandomForestRegressor(4, random_state=0),
    ensemble.GradientBoostingRegressor(n_estimators=4, max_depth=5, random_state=0),
    ensemble.AdaBoostRegressor(DecisionTreeRegressor(), n_estimators=3, random_state=0),
    ensemble.BaggingRegressor(n_estimators=3, max_features=2, random_state=0),
    ensemble.BaggingRegressor(ensemble.RandomForestRegressor(2), n_estimators=2, random_state=0),
]


def decimals():
    """Training rows, their targets, and test rows of which many lie midway between them."""
    rng = np.random.default_rng(0)
    X = (rng.integers(-20, 20, (600, 3)) + np.array([0, 9970, 50])) / [10, 10_000, 100]
    return X[:200], rng.normal(size=200), X[200:]


def assert_same(found, expected):
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_decimals_get_the_same_answers(model, dtype):
    X, y, new = (each.astype(dtype) for each in decimals())
    model = clone(model).fit(X, y)
    assert_same(to_sklearn(model).predict(new), model.predict(new))


@pytest.mark.parametrize("exponent", [-12, -7, -3, -1, 0, 3])
@pytest.mark.parametrize("start", [-300, 123_456, 8_000_000])
def test_every_midpoint_of_up_to_seven_digits(start, exponent):
    values = np.array([[float(Decimal(start + i).scaleb(exponent))] for i in range(601)])
    model = DecisionTreeRegressor().fit(values[::2], np.arange(301))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*more finely")
        assert_same(to_sklearn(model).predict(values), model.predict(values))


def test_midpoints_fall_on_both_sides_of_their_decimals():
    for low, middle, high, side in (0.1, 0.2, 0.3, 0), (0.1, 0.4, 0.7, 1):
        model = DecisionTreeRegressor().fit([[low], [high]], [0, 1])
        assert model.predict([[middle]]) == to_sklearn(model).predict([[middle]]) == side


def test_neighbouring_float32_stay_apart_where_their_midpoint_is_a_short_decimal():
    X, y = 2.0**25 + 4 * np.arange(100)[:, None], np.arange(100)
    converted = from_sklearn(sklearn.tree.DecisionTreeRegressor().fit(X, y))
    for model in DecisionTreeRegressor().fit(X, y), converted:
        with pytest.warns(UserWarning, match="more finely"):
            assert_same(to_sklearn(model).predict(X), y)


def test_a_tree_from_scikit_learn_goes_back_unchanged():
    X, y, new = decimals()
    original = sklearn.tree.DecisionTreeRegressor(random_state=0).fit(X / 3, y)
    assert_same(to_sklearn(from_sklearn(original)).predict(new / 3), original.predict(new / 3))


@pytest.mark.parametrize("scaler", [StandardScaler(), MinMaxScaler()], ids=repr)
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_scaled_decimals_get_a_warning_whose_advice_works(model, scaler):
    X, y, new = decimals()
    model = clone(make_pipeline(scaler, model)).fit(X, y)
    with pytest.warns(UserWarning, match="as after a scaler.*cast it to float32"):
        theirs = to_sklearn(model)
    assert not np.allclose(theirs.predict(new), model.predict(new))
    X, new = X.astype(np.float32), new.astype(np.float32)
    assert_same(to_sklearn(model.fit(X, y)).predict(new), model.predict(new))


@pytest.mark.parametrize(
    "change", [lambda X: X / 3, lambda X: X - np.pi], ids=["thirds", "shifted"]
)
def test_other_grids_get_it_too(change):
    X, y, _ = decimals()
    with pytest.warns(UserWarning, match="evenly spaced"):
        to_sklearn(clone(MODELS[1]).fit(change(X[:, :1]), y))


@pytest.mark.parametrize("n_values", [3, 6, 40])
def test_an_imputed_mean_gets_no_warning(n_values):
    rng = np.random.default_rng(0)
    X = np.where(rng.random((800, 4)) < 0.1, np.nan, rng.integers(n_values, size=(800, 4)) / 10)
    model = make_pipeline(SimpleImputer(), ensemble.RandomForestRegressor(20, random_state=0))
    model.fit(X[:400], rng.normal(size=400))
    assert_same(to_sklearn(model).predict(X), model.predict(X))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_continuous_columns_get_no_warning(dtype):
    X = np.random.default_rng(0).normal(size=(3000, 4)).astype(dtype)
    model = ensemble.RandomForestRegressor(10, random_state=0).fit(X[:2000, :3], X[:2000, 3])
    assert_same(to_sklearn(model).predict(X[:, :3]), model.predict(X[:, :3]))


@pytest.mark.parametrize("model", MODELS[:2], ids=repr)
def test_splits_finer_than_float32_get_a_warning(model):
    seconds, y = pd.DataFrame({"time": 20.0 * np.arange(90)}), np.arange(90) // 3 % 2
    model = clone(model).fit(seconds, y)
    assert_same(to_sklearn(model).predict(seconds), model.predict(seconds))
    stamps = 1.7e9 + seconds
    with pytest.warns(UserWarning, match="'time' more finely than float32") as caught:
        theirs = to_sklearn(model.fit(stamps, y))
    assert caught[0].filename == __file__
    assert (theirs.predict(stamps) != model.predict(stamps)).mean() > 0.1
