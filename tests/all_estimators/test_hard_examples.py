"""Tiny inputs that have broken other libraries, in every estimator that could stumble on them."""

import copy
import pickle
import warnings

import numpy as np
import pytest

import fastml
from fastml import evasion, metrics
from fastml._base.protocols import Differentiable, Linear
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor
from tests import catalogue
from tests.all_estimators.cases import (
    CLASSIFIERS,
    EXACT,
    REGRESSORS,
    answers,
    assert_finite,
    every_estimator,
    fitted,
    unless_refused,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

# With these settings each must repeat its training targets.
TREES = {
    "DecisionTreeClassifier": {},
    "DecisionTreeRegressor": {},
    "RandomForestClassifier": {"bootstrap": False, "n_estimators": 1},
    "RandomForestRegressor": {"bootstrap": False, "n_estimators": 1},
    "BaggingClassifier": {"bootstrap": False, "n_estimators": 1},
    "BaggingRegressor": {"bootstrap": False, "n_estimators": 1},
    "AdaBoostClassifier": {"estimator": DecisionTreeClassifier()},
}
MEMORISERS = TREES | {
    "KNeighborsClassifier": {"n_neighbors": 1},
    "KNeighborsRegressor": {"n_neighbors": 1},
}
ALGORITHMS = ["auto", "brute", "kd_tree", "ball_tree"]


def make(name, **settings):
    return catalogue.make(name).set_params(**settings)


def column(values):
    return np.array(values, dtype=float)[:, None]


@pytest.mark.parametrize("name", MEMORISERS)
@pytest.mark.parametrize(
    ("x", "y"),
    [
        (1.7e9 + np.arange(4), [0, 0, 1, 1]),
        (1e-9 * np.arange(4), [0, 0, 1, 1]),
        ([1 + 2.0**-52, 1 + 2.0**-51], [0, 1]),
        ([1e308, 1.5e308], [0, 1]),
        ([5e-324, 1e-323], [0, 1]),
        (np.arange(1000), 1 * (np.arange(1000) == 500)),
    ],
    ids=["offset", "tiny", "adjacent", "huge", "subnormal", "one in a thousand"],
)
def test_rows_that_differ_are_told_apart(name, x, y):
    model = make(name, **MEMORISERS[name]).fit(column(x), y)
    np.testing.assert_array_equal(model.predict(column(x)), y)


@pytest.mark.parametrize("name", TREES)
@pytest.mark.parametrize("depth", [1500, pytest.param(20_000, marks=pytest.mark.slow)])
def test_a_tree_deeper_than_the_stack_is_copied_and_saved(name, depth, tmp_path):
    X, y = column(range(depth)), np.arange(depth) % 2
    model = make(name, **TREES[name]).fit(X, y)
    fastml.save(copy.deepcopy(pickle.loads(pickle.dumps(model))), tmp_path / "model")
    np.testing.assert_array_equal(fastml.load(tmp_path / "model").predict(X), y)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("name", ["KNeighborsClassifier", "KNeighborsRegressor"])
def test_the_first_of_tied_neighbours_vote(name, algorithm):
    X, y = np.vstack([np.eye(20), -np.eye(20)]), 1 * (np.arange(40) < 3)
    assert make(name, n_neighbors=3, algorithm=algorithm).fit(X, y).predict([[0] * 20]) == 1


def test_the_first_of_tied_centres_wins():
    X = np.vstack([np.eye(20), -np.eye(20)])
    assert make("KMeans", n_clusters=40, init=X).fit(X).predict([[0] * 20]) == 0


@every_estimator
def test_rows_that_are_all_the_same(name):
    X, y = catalogue.rows_for(name)
    X[:] = 2
    if (model := unless_refused(lambda: catalogue.fit(name, X, y))) is not None:
        assert_finite(answers(model, X))


@pytest.mark.parametrize("name", [name for name in CLASSIFIERS + REGRESSORS if name in EXACT])
@pytest.mark.parametrize("copies", [6, 1000])
def test_classes_without_variance_and_masses_of_duplicates(name, copies):
    # Counts need two columns to differ in their shares.
    X, y = np.repeat([[6.0, 0], [0, 6]], copies, axis=0), np.repeat([0, 1], copies)
    if name == "LinearDiscriminantAnalysis":
        with pytest.raises(ValueError, match=r"vari|differ"):
            catalogue.fit(name, X, y)
    else:
        np.testing.assert_allclose(catalogue.fit(name, X, y).predict(X), y, atol=0.4)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("AdaBoostClassifier", {}),
        *(
            ("AdaBoostRegressor", {"loss": loss, "estimator": DecisionTreeRegressor(max_depth=1)})
            for loss in ("linear", "square", "exponential")
        ),
    ],
)
def test_boosting_at_an_extreme_rate(name, settings):
    X = column(range(6))
    model = make(name, learning_rate=50, n_estimators=200, **settings).fit(X, [0, 0, 1, 0, 1, 1])
    assert_finite(answers(model, X) | {"importances": model.feature_importances_})


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        *((name, {"kernel": "poly", "degree": 2, "gamma": 1}) for name in ("SVC", "SVR")),
        *((name, {"kernel": "linear", "C": 10}) for name in ("SVC", "SVR")),
        ("LogisticRegression", {"C": np.inf}),
        ("HuberRegressor", {}),
        ("Lasso", {"alpha": 1e-3}),
    ],
)
def test_two_rows_far_out_do_not_make_an_endless_solve(name, settings):
    X = column([30000, 30001])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model = catalogue.ESTIMATORS[name](**settings).fit(X, [0, 1])
    np.testing.assert_allclose(model.predict(X), [0, 1], atol=0.11)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("LinearRegression", {}),
        ("RANSACRegressor", {}),
        ("RidgeCV", {"alphas": [1e-9]}),
        *((name, {"alpha": 0}) for name in ("Ridge", "TRIMRegressor")),
        ("TrimmedProductRegressor", {"alpha": 0, "max_poison": 0}),
    ],
)
def test_rank_deficiency_gives_the_least_norm(name, settings):
    t = np.arange(5) / 10
    model = make(name, **settings).fit(np.column_stack([t, t + 7]), 2 * t)
    model = getattr(model, "estimator_", model)
    np.testing.assert_allclose([*model.coef_, model.intercept_], [1, 1, -7], atol=1e-5)


@pytest.mark.parametrize("name", [name for name in REGRESSORS if name in EXACT])
@pytest.mark.parametrize("value", [0, 0.3, 5])
def test_a_constant_target_is_predicted_without_a_warning(name, value):
    X, _ = catalogue.rows_for(name)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model = make(name).fit(X, np.full(len(X), value))
    np.testing.assert_allclose(model.predict(X), value, atol=1e-4)


@pytest.mark.parametrize("name", ["RANSACRegressor", "TRIMRegressor", "HuberRegressor"])
def test_residuals_without_spread(name):
    X, y = column(range(10)), np.where(np.isin(range(10), [3, 6]), 50, 0.3)
    model = catalogue.fit(name, X, y)
    np.testing.assert_allclose(model.predict(X), 0.3, atol=1e-4)
    np.testing.assert_array_equal(getattr(model, "inlier_mask_", y < 1), y < 1)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int32, np.int64])
def test_scores_of_narrow_integers_do_not_wrap(dtype):
    top = np.iinfo(dtype).max
    true, predicted = np.array([0, top, top, 0], dtype), np.array([top, 0, top, 0], dtype)
    assert metrics.mean_squared_error(true, predicted) == pytest.approx(float(top) ** 2 / 2)
    assert metrics.r2_score(true, predicted) == pytest.approx(-1)
    assert metrics.pairwise_distances([true], [predicted]) == pytest.approx(top * np.sqrt(2))
    weights = {"sample_weight": np.full(4, top // 4, dtype)}
    assert metrics.matthews_corrcoef(true, predicted, **weights) == 0
    for score in (metrics.accuracy_score, metrics.roc_auc_score):
        assert score(true, predicted, **weights) == pytest.approx(0.5)


@pytest.mark.parametrize("name", [n for n in CLASSIFIERS if isinstance(catalogue.make(n), Linear)])
@pytest.mark.parametrize("attack", [evasion.fgsm, evasion.pgd])
def test_the_whole_budget_goes_against_the_weights(name, attack):
    X, y = catalogue.rows_for(name)
    two_classes = {"classes": ["ant", "bee"]} if name.startswith("Private") else {}
    model = make(name, **two_classes).fit(X + 1, np.where(y == "ant", "ant", "bee"))
    weights = np.diff(model._linear_scores()[0], axis=0)
    row = X[model.predict(X + 1) == "bee"][:1] + 1
    found = attack(model, row, eps=0.01, norm=2).X
    np.testing.assert_allclose(found, row - 0.01 * weights / np.linalg.norm(weights), atol=1e-7)


@pytest.mark.parametrize(
    "name", [n for n in CLASSIFIERS if isinstance(catalogue.make(n), Differentiable)]
)
def test_an_attack_where_the_model_is_saturated(name):
    X, model = 1e6 * catalogue.rows_for(name, 4)[0], fitted(name)
    result = evasion.pgd(model, X, eps=0.5, steps=3)
    assert np.abs(result.X - X).max() <= 0.5
    np.testing.assert_equal(result.success, model.predict(result.X) != model.predict(X))


@pytest.mark.parametrize("name", [name for name in CLASSIFIERS if name in EXACT])
def test_densities_that_underflow(name):
    X, y = catalogue.rows_for(name, 18)
    X = np.tile(X, 300)
    # Rows of shuffled cells are unlikely in every class.
    mixed = np.random.default_rng(0).permuted(X, axis=0)
    assert_finite(answers(catalogue.fit(name, X, y), mixed))
