import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn.ensemble
import sklearn.tree
from sklearn.datasets import make_classification, make_friedman1
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier

from fastml._base.table import check_table
from fastml.ensemble import AdaBoostClassifier, AdaBoostRegressor
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor
from tests.ensemble.tables import RANDOM_WEIGHTS, mixed_table
from tests.support import (
    assert_interruptible,
    assert_passes_estimator_checks,
    assert_same_bits_on_any_threads,
)
from tests.trees.reference import scores_by_walking


def labelled(n_classes, n_rows=300):
    X, y = make_classification(n_rows, 8, n_informative=5, n_classes=n_classes, random_state=0)
    return X.astype(np.float32), np.array(["a", "b", "c", "d"])[y]


@pytest.mark.parametrize("kind", [AdaBoostClassifier, AdaBoostRegressor])
def test_estimator_checks(kind):
    assert_passes_estimator_checks(kind(n_estimators=5), RANDOM_WEIGHTS)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("member", ["stump", "weighted", "bayes"])
def test_the_same_model_as_scikit_learn(n_classes, member):
    X, y = labelled(n_classes)
    weights = np.random.default_rng(0).integers(4, size=len(y))
    options = {"max_depth": 1, "criterion": "entropy", "class_weight": {"a": 1.5}}
    own, other = {
        "stump": (None, None),
        "weighted": (
            DecisionTreeClassifier(**options),
            sklearn.tree.DecisionTreeClassifier(**options),
        ),
        "bayes": (GaussianNB(), GaussianNB()),
    }[member]
    shared = {"n_estimators": 12, "learning_rate": 0.6, "random_state": 0}
    ours = AdaBoostClassifier(own, **shared).fit(X, y, weights)
    with np.errstate(divide="ignore"):  # It takes the logarithm of zero weights.
        theirs = sklearn.ensemble.AdaBoostClassifier(other, **shared).fit(X, y, weights)
    np.testing.assert_allclose(ours.estimator_weights_, theirs.estimator_weights_, atol=1e-9)
    np.testing.assert_allclose(ours.estimator_errors_, theirs.estimator_errors_)
    np.testing.assert_equal(ours.predict(X), theirs.predict(X))
    np.testing.assert_equal(ours[-1].predict(X), theirs[-1].predict(X))
    assert list(ours.staged_score(X, y)) == list(theirs.staged_score(X, y))
    for name in ("decision_function", "predict_proba", "predict_log_proba"):
        np.testing.assert_allclose(getattr(ours, name)(X), getattr(theirs, name)(X), atol=1e-9)
    for name in ("staged_decision_function", "staged_predict_proba"):
        stages = [list(getattr(model, name)(X)) for model in (ours, theirs)]
        np.testing.assert_allclose(*stages, atol=1e-9)
    if member == "bayes":
        assert not hasattr(ours, "feature_importances_")
    else:
        np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_)


@pytest.mark.parametrize("learning_rate", [50, 1e308])
def test_extreme_weights(learning_rate):
    X, y = np.arange(6.0)[:, None], [0, 0, 1, 0, 1, 1]
    with pytest.warns(UserWarning, match="infinite values"):
        model = AdaBoostClassifier(n_estimators=200, learning_rate=learning_rate).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert np.isfinite(model.feature_importances_).all()
    regressor = AdaBoostRegressor(n_estimators=200, learning_rate=learning_rate, random_state=0)
    assert np.isfinite(regressor.fit(X, y).predict(X)).all()
    assert np.isfinite(regressor.feature_importances_).all()


def test_huge_sample_weights_are_only_shares():
    X, y = labelled(2)
    plain = AdaBoostClassifier(n_estimators=5, random_state=0)
    expected = plain.fit(X, y).decision_function(X)
    np.testing.assert_equal(plain.fit(X, y, np.full(len(y), 1e308)).decision_function(X), expected)


def test_perfect_and_useless_members():
    X = np.arange(4.0)[:, None]
    model = AdaBoostClassifier(n_estimators=3).fit(X, [0, 0, 1, 1])
    assert model.estimator_weights_.tolist() == [1, 0, 0]
    assert model.estimator_errors_.tolist() == [0, 1, 1]
    with pytest.raises(ValueError, match="worse than random"):
        model.fit(0 * X, [0, 0, 1, 1])
    assert model.predict(X).tolist() == [0, 0, 1, 1]
    assert model.fit(X, [7] * 4).predict_proba(X).tolist() == [[1]] * 4
    constant = AdaBoostRegressor(DummyRegressor(strategy="constant", constant=9))
    assert constant.fit(X, [0, 0, 1, 1]).predict(X).tolist() == [9] * 4
    with pytest.raises(ValueError, match="support sample_weight"):
        AdaBoostClassifier(KNeighborsClassifier()).fit(X, [0, 0, 1, 1])


@pytest.mark.parametrize("n_classes", [2, 3])
def test_raw_tables_and_tree_ensemble(n_classes):
    X, codes = mixed_table()
    y = codes % n_classes
    model = AdaBoostClassifier(DecisionTreeClassifier(max_depth=2), n_estimators=9, random_state=0)
    model.fit(X[:300], y[:300])
    assert model.score(X[300:], y[300:]) > 0.75
    np.testing.assert_equal(model[0].predict(X), next(model.staged_predict(X)))
    scores = scores_by_walking(model._tree_ensemble(), check_table(model, X))
    np.testing.assert_equal(scores.argmax(axis=1), model.predict(X))
    decisions = scores[:, 1] - scores[:, 0] if n_classes == 2 else scores
    np.testing.assert_allclose(decisions, model.decision_function(X), atol=1e-12)


def test_other_members_have_no_tree_ensemble():
    assert AdaBoostClassifier(GaussianNB()).fit(*labelled(2))._tree_ensemble() is None


def test_predictions_follow_edits_and_leave_no_trace():
    X, y = labelled(2)
    model = AdaBoostClassifier(n_estimators=8, random_state=0).fit(X, y)
    size, stages = len(pickle.dumps(model)), list(model.staged_decision_function(X))
    np.testing.assert_allclose(model.decision_function(X), stages[-1], atol=1e-12)
    assert len(pickle.dumps(model)) == size
    model.estimator_weights_[5:] = 0
    np.testing.assert_allclose(model.decision_function(X), stages[4], atol=1e-12)
    del model.estimators_[3:]
    np.testing.assert_allclose(model.decision_function(X), stages[2], atol=1e-12)


@pytest.mark.parametrize("kind", [AdaBoostClassifier, AdaBoostRegressor])
def test_forms_of_input_and_threads(kind):
    rng = np.random.default_rng(0)
    X = rng.poisson(0.5, (6000, 30)).astype(float)
    y = (X[:, :4].sum(axis=1) + rng.normal(size=len(X)) > 2).astype(int)

    def weights(X=X):
        return kind(n_estimators=4, random_state=0).fit(X, y).estimator_weights_

    for other in (scipy.sparse.csc_array(X), pd.DataFrame(X), np.asfortranarray(X, np.int8)):
        np.testing.assert_allclose(weights(other), weights())
    assert_same_bits_on_any_threads(weights)


@pytest.mark.parametrize("kind", [AdaBoostClassifier, AdaBoostRegressor])
def test_rounds_on_many_rows_follow_the_definition(kind):
    rng = np.random.default_rng(0)
    X = rng.integers(20, size=(40_000, 2)).astype(float)
    y = (X.sum(axis=1) + rng.normal(size=len(X)) > 20).astype(int)
    given = rng.random(len(X)) * (rng.random(len(X)) < 0.9)
    model = kind(n_estimators=3, random_state=0)
    assert_same_bits_on_any_threads(lambda: model.fit(X, y, given).estimator_errors_)
    weights = given
    assert len(model) == 3
    for member, found in zip(model, model.estimator_errors_, strict=True):
        losses = np.abs(member.predict(X) - y) * (given > 0)
        losses = losses / losses.max()
        error = np.average(losses, weights=weights)
        assert found == pytest.approx(error, rel=1e-10)
        weights = weights * ((1 - error) / error) ** losses


def test_interrupt():
    model = AdaBoostClassifier(n_estimators=10**6, learning_rate=0.01)
    assert_interruptible(lambda: model.fit(*labelled(2)))
    assert not hasattr(model, "estimators_")


@pytest.mark.parametrize("loss", ["linear", "square", "exponential"])
@pytest.mark.parametrize("member", [None, LinearRegression()])
def test_regression_follows_drucker(loss, member):
    X, y = make_friedman1(150, noise=1, random_state=0)
    model = AdaBoostRegressor(member, n_estimators=7, loss=loss, learning_rate=0.7, random_state=0)
    weights = (np.arange(150) >= 10) / 140
    model.fit(X, np.where(weights > 0, y, 1e9), weights)
    predictions = np.array([member.predict(X) for member in model])
    says = model.estimator_weights_
    assert len(model) == 7
    for predicted, say in zip(predictions, says, strict=True):
        errors = abs(predicted - y) * (weights > 0)
        errors /= errors.max()
        losses = {"linear": errors, "square": errors**2, "exponential": 1 - np.exp(-errors)}[loss]
        beta = (weights @ losses) / (1 - weights @ losses)
        assert say == pytest.approx(-0.7 * np.log(beta))
        weights = weights * beta ** (0.7 * (1 - losses))
        weights /= weights.sum()
    for end, stage in enumerate(model.staged_predict(X), 1):
        costs = [says[:end] @ abs(predictions[:end] - own) for own in (stage, *predictions)]
        np.testing.assert_allclose(costs[0], np.min(costs, axis=0))
    np.testing.assert_equal(model.predict(X), stage)


@pytest.mark.parametrize("options", [{}, {"min_samples_leaf": 30}])
def test_regression_trees_are_those_of_the_drawn_rows(options):
    class Unshared(DecisionTreeRegressor):
        pass

    X, y = make_friedman1(500, noise=1, random_state=0)
    shared, alone = (
        AdaBoostRegressor(kind(max_depth=2, **options), n_estimators=6, random_state=0).fit(X, y)
        for kind in (DecisionTreeRegressor, Unshared)
    )
    np.testing.assert_allclose(shared.predict(X), alone.predict(X))
