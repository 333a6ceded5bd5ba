import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import sklearn.linear_model
import sklearn.svm
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler
from sklearn.tree import DecisionTreeRegressor

from fastml.ensemble import RandomForestRegressor
from fastml.linear_model import ElasticNet, Lasso, LinearRegression, LogisticRegression, Ridge
from fastml.poisoning import TRIMRegressor, poison_classifier, poison_regression, poisoning_curve
from fastml.svm import SVC

REGRESSION_METHODS = ["gradient", "defence_aware", "statistical", "random_flip"]


def regression(n_rows=120, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(n_rows, 6))
    return X, X @ np.linspace(-1, 1, 6) + 0.05 * rng.standard_normal(n_rows)


def classification(n_rows=120, n_classes=2, seed=0):
    X, y = regression(n_rows, seed)
    return X, np.array(["low", "mid", "top"])[
        np.digitize(y, [0] if n_classes == 2 else [-0.2, 0.2])
    ]


def error_after(model, train, poison, test):
    fitted = clone(model).fit(np.vstack([train[0], poison.X]), np.append(train[1], poison.y))
    return 1 - fitted.score(*test)


def mixed_frame(n_rows=120):
    rng = np.random.default_rng(0)
    town, rooms = rng.choice(["a", "b", "c"], n_rows), rng.integers(1, 6, n_rows)
    size, lift = rng.uniform(20, 90, n_rows), rng.random(n_rows) < 0.5
    y = size / 30 + rooms + 2 * (town == "b") + lift + 0.1 * rng.standard_normal(n_rows)
    size[3] = np.nan
    return {"size": size, "town": town.tolist(), "rooms": rooms, "lift": lift}, y


def mixed_pipeline(model):
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    columns = make_column_transformer(
        (numbers, ["size", "rooms"]), (OneHotEncoder(), ["town", "lift"])
    )
    return make_pipeline(columns, model)


@pytest.mark.parametrize(
    "model",
    [
        LinearRegression(),
        Ridge(0.1),
        Lasso(1e-3),
        ElasticNet(1e-3),
        sklearn.linear_model.RidgeCV(),
        make_pipeline(StandardScaler(), sklearn.linear_model.Ridge()),
    ],
)
def test_regression_gradient_beats_flips(model):
    train, test = regression(), regression(500, seed=1)
    flips, moved = (
        poison_regression(model, *train, rate=0.1, method=method, random_state=0)
        for method in ("random_flip", "gradient")
    )
    assert error_after(model, train, moved, test) > 2 * error_after(model, train, flips, test)
    assert not hasattr(model, "n_features_in_")


@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (LogisticRegression(C=10), 2),
        (LogisticRegression(C=10), 3),
        (SVC(kernel="linear", C=10), 2),
        (SVC(kernel="linear", C=10), 3),
        (sklearn.svm.SVC(), 2),
    ],
)
def test_classifier_gradient_beats_flips(model, n_classes):
    train, test = classification(n_classes=n_classes), classification(500, n_classes, seed=1)
    X_val, y_val = classification(200, n_classes, seed=2)
    options = {"rate": 0.15, "X_val": X_val, "y_val": y_val, "random_state": 0, "max_iter": 10}
    random, chosen, moved = (
        error_after(model, train, poison_classifier(model, *train, method=method, **options), test)
        for method in ("random_flip", "flip", "gradient")
    )
    assert random < chosen < moved


def test_any_classifier_gets_clean_rows_with_wrong_labels():
    X, y = classification(n_classes=3)
    poison = poison_classifier(GaussianNB(), X, y, rate=0.2, random_state=0)
    sources = [np.flatnonzero((row == X).all(axis=1))[0] for row in poison.X]
    assert len(sources) == 30
    assert (y[sources] != poison.y).all()


@pytest.mark.parametrize("method", REGRESSION_METHODS)
def test_rate_bounds_and_seed(method):
    X, y = regression()
    high = np.linspace(0.5, 1, 6)
    options = {"bounds": (0.25, high), "y_bounds": (-0.5, 0.2), "method": method, "random_state": 3}
    poison = poison_regression(Ridge(), X, y, rate=0.2, **options)
    assert poison.X.shape == (30, 6)
    assert ((poison.X >= 0.25) & (high >= poison.X)).all()
    assert ((poison.y >= -0.5) & (poison.y <= 0.2)).all()
    assert poison_regression(Ridge(), X, y, rate=0, **options).X.shape == (0, 6)
    if method != "defence_aware":
        again = poison_regression(Ridge(), X.tolist(), y.tolist(), rate=0.2, **options)
        np.testing.assert_equal(vars(again), vars(poison))


@pytest.mark.parametrize("method", ["gradient", "statistical"])
def test_keep_valid(method):
    rng = np.random.default_rng(0)
    first, second = np.eye(3)[rng.integers(3, size=90)], np.eye(4)[rng.integers(4, size=90)][:, 1:]
    X = np.column_stack([rng.uniform(size=90), second, first, rng.integers(2, 9, 90), np.zeros(90)])
    y = X @ rng.standard_normal(9)
    rows = poison_regression(
        Ridge(), X, y, rate=0.2, bounds=(0, 7.5), keep_valid=True, method=method, random_state=0
    ).X
    assert np.isin(rows[:, 1:7], [0, 1]).all()
    assert (rows[:, 1:4].sum(axis=1) <= 1).all()
    assert (rows[:, 4:7].sum(axis=1) == 1).all()
    assert np.isin(rows[:, 7], range(8)).all()
    assert not rows[:, 8].any()
    with pytest.raises(ValueError, match="no valid value"):
        poison_regression(Ridge(), X, y, bounds=(0.2, 0.8), keep_valid=True)


def test_defence_aware_poison_passes_trim_and_harms_it():
    train, test = regression(), regression(500, seed=1)
    model = TRIMRegressor(n_starts=2, random_state=0)
    blunt, hidden = (
        poison_regression(model, *train, rate=0.2, method=method, random_state=0)
        for method in ("gradient", "defence_aware")
    )
    assert error_after(model, train, hidden, test) > 1.2 * error_after(model, train, blunt, test)


@pytest.mark.parametrize("library", [pd, pl])
def test_frames_with_text_and_gaps_through_a_pipeline(library):
    columns, y = mixed_frame()
    X, model = library.DataFrame(columns), mixed_pipeline(Ridge())
    poison = poison_regression(model, X, y, keep_valid=True, random_state=0)
    assert type(poison.X) is type(X)
    assert list(poison.X.dtypes) == list(X.dtypes)
    assert set(poison.X["town"]) <= {"a", "b", "c"}
    flips, moved = (
        poisoning_curve(model, X, y, X, y, rates=[0, 0.1], method=method, random_state=0).errors[0]
        for method in ("random_flip", "gradient")
    )
    assert flips[0] == moved[0] < flips[1] < moved[1] / 1.3
    classifier = mixed_pipeline(LogisticRegression())
    curve = poisoning_curve(classifier, X, y > 6, X, y > 6, rates=[0, 0.2], random_state=0)
    assert curve.errors[0, 1] > curve.errors[0, 0] + 0.1


def test_sparse_rows_give_the_same_poison():
    X, y = regression()
    dense, sparse = (
        poison_regression(Ridge(), rows, y, random_state=0).X
        for rows in (X, scipy.sparse.csr_array(X))
    )
    np.testing.assert_array_equal(sparse.toarray(), dense)


def test_a_flat_gradient_gives_finite_rows():
    X, y = regression()
    poison = poison_regression(Lasso(1e6), X, np.zeros_like(y), random_state=0)
    assert np.isfinite(poison.X).all()
    assert not poison.y.any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rate": 1}, "rate"),
        ({"rate": -0.1}, "rate"),
        ({"rate": np.nan}, "rate"),
        ({"bounds": (1, 0)}, "low above high"),
        ({"bounds": (0, np.inf)}, "finite"),
        ({"bounds": (0, [1, 1])}, "6 numbers"),
        ({"bounds": 3}, "pair"),
        ({"method": "other"}, "method"),
        ({"X_val": np.zeros((3, 6))}, "together"),
        ({"X_val": np.zeros((3, 5)), "y_val": np.zeros(3)}, "6 columns"),
    ],
)
def test_impossible_options(options, message):
    with pytest.raises(ValueError, match=message):
        poison_regression(Ridge(), *regression(), **options)
    with pytest.raises(ValueError, match=message):
        poison_classifier(SVC(), *classification(), **options)


def test_what_cannot_be_attacked_is_named():
    with pytest.raises(TypeError, match="not DecisionTreeRegressor"):
        poison_regression(DecisionTreeRegressor(), *regression())
    with pytest.raises(ValueError, match="affine"):
        poison_regression(make_pipeline(PolynomialFeatures(), Ridge()), *regression())
    with pytest.raises(TypeError, match="method='flip'"):
        poison_classifier(GaussianNB(), *classification(), method="gradient")
    with pytest.raises(ValueError, match="y_bounds"):
        poison_regression(Ridge(), *regression(), y_bounds=(1, 0))
    with pytest.raises(MemoryError, match="Lower the rate"):
        poison_regression(Ridge(), *regression(), rate=1 - 1e-12)


def test_curve():
    train, (X_test, y_test) = regression(), regression(500, seed=1)
    models = [Ridge(0.1), TRIMRegressor(n_starts=2), DecisionTreeRegressor(), Ridge(5)]
    options = {"rates": [0, 0.2], "n_repeats": 2, "random_state": 0}
    curve = poisoning_curve(models, *train, X_test, y_test, **options)
    assert curve.names == ("Ridge", "TRIMRegressor", "DecisionTreeRegressor", "Ridge (4)")
    assert curve.all_errors.shape == (4, 2, 2)
    clean = np.mean((Ridge(0.1).fit(*train).predict(X_test) - y_test) ** 2)
    assert curve.errors[0, 0] == pytest.approx(clean)
    assert curve.errors[1, 1] < 1.1 * clean < curve.errors[0, 1] / 10
    with joblib.parallel_config("threading"):
        spread = poisoning_curve(models, *train, X_test, y_test, n_jobs=2, **options)
    np.testing.assert_array_equal(spread.all_errors, curve.all_errors)
    with pytest.raises(ValueError, match="rates"):
        poisoning_curve(models, *train, X_test, y_test, rates=[0, 20])
    with pytest.raises(ValueError, match="mixes"):
        poisoning_curve([Ridge(), SVC()], *train, X_test, y_test)


def test_curve_for_a_forest_on_a_frame_with_text():
    columns, y = mixed_frame()
    X = pd.DataFrame(columns)
    curve = poisoning_curve(RandomForestRegressor(5), X, y, X, y, rates=[0, 0.3], random_state=0)
    assert curve.errors[0, 1] > curve.errors[0, 0]


def test_documents_are_flipped():
    texts, labels = ["buy now", "win cash", "see you", "at noon"] * 5, [1, 1, 0, 0] * 5
    model = make_pipeline(CountVectorizer(), LogisticRegression())
    poison = poison_classifier(model, texts, labels, rate=0.2, random_state=0)
    assert [1 - labels[texts.index(text)] for text in poison.X] == poison.y.tolist()
    assert len(poison.y) == 5
