import numpy as np
import pytest
from sklearn import ensemble
from sklearn.base import is_classifier
from sklearn.dummy import DummyRegressor
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, ExtraTreeRegressor

import fastml

MODELS = [
    ensemble.AdaBoostClassifier(),
    ensemble.AdaBoostClassifier(DecisionTreeClassifier(max_depth=3)),
    ensemble.AdaBoostRegressor(),
    ensemble.BaggingClassifier(max_features=2, max_samples=5),
    ensemble.BaggingClassifier(GaussianNB(), max_features=2),
    ensemble.BaggingRegressor(bootstrap_features=True),
    ensemble.BaggingRegressor(ExtraTreeRegressor()),
]


@pytest.mark.parametrize("theirs", MODELS, ids=repr)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_equal_predictions(tmp_path, theirs, n_classes):
    rng = np.random.default_rng(0)
    steps = rng.integers(40, size=(200, 3))
    X, y = (
        1 + steps * 2.0**-22,
        5 + (steps.sum(axis=1) + rng.integers(20, size=200)) // 30 % n_classes,
    )
    theirs.set_params(n_estimators=7, random_state=0).fit(X, y)
    fastml.save(fastml.from_sklearn(theirs), tmp_path / "model")
    ours = fastml.load(tmp_path / "model")
    # Most of these lie between two float32 values, and some half way.
    queries = 1 + rng.integers(320, size=(2000, 3)) * 2.0**-25
    np.testing.assert_allclose(ours.predict(queries), theirs.predict(queries))
    if is_classifier(theirs):
        np.testing.assert_allclose(ours.predict_proba(queries), theirs.predict_proba(queries), 1e-6)
    assert ours._has_trees != isinstance(theirs.estimator, GaussianNB)


def test_members_without_a_counterpart():
    theirs = ensemble.BaggingRegressor(DummyRegressor()).fit(np.eye(3), [1, 2, 3])
    with pytest.raises(TypeError, match="Cannot convert DummyRegressor"):
        fastml.from_sklearn(theirs)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_members_whose_probabilities_do_not_carry_over():
    theirs = ensemble.BaggingClassifier(SVC(probability=True), 2, bootstrap=False)
    with pytest.raises(ValueError, match="averages the probabilities"):
        fastml.from_sklearn(theirs.fit(np.eye(10), np.arange(10) % 2))
