import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier, DummyRegressor

from fastml.model_selection import bias_variance
from fastml.neighbors import KNeighborsRegressor
from fastml.svm import SVC

rng = np.random.default_rng(0)
X, X_test = rng.uniform(-3, 3, (2, 100, 1))
y, y_test = np.sin(2 * X[:, 0]) + 0.3 * rng.normal(size=100), np.sin(2 * X_test[:, 0])


def test_the_mean_has_the_bootstrap_variance_of_theory():
    found = bias_variance(DummyRegressor(), X, y, X_test, y_test, n_rounds=600, random_state=0)
    assert found.variance == pytest.approx(y.var() / len(y), rel=0.15)
    assert found.bias == pytest.approx(np.mean((y.mean() - y_test) ** 2), rel=0.01)
    assert found.loss == pytest.approx(found.bias + found.variance)


def test_more_neighbours_trade_variance_for_bias():
    few, many = (
        bias_variance(KNeighborsRegressor(k), X, y, X_test, y_test, n_rounds=20, random_state=0)
        for k in (1, 70)
    )
    assert few.variance > many.variance
    assert few.bias < many.bias


@pytest.mark.parametrize(("truth", "expected"), [("a", (0.2, 0, 0.2)), ("b", (0.8, 1, -0.2))])
def test_variance_hurts_unbiased_rows_and_helps_biased_ones(truth, expected):
    labels = pd.Series(["a"] * 80 + ["b"] * 20)
    guesser = DummyClassifier(strategy="stratified")
    found = bias_variance(guesser, pd.DataFrame(X), labels, X_test, [truth] * 100, random_state=0)
    assert (found.loss, found.bias, found.net_variance) == pytest.approx(expected, abs=0.02)
    assert found.variance == pytest.approx(0.2, abs=0.02)


def test_a_rare_class_is_in_every_sample_and_jobs_change_nothing():
    labels = np.arange(100) == 0
    arguments = SVC(), X.tolist(), labels, X_test, labels
    alone = bias_variance(*arguments, n_rounds=10, random_state=0)
    assert alone.loss == pytest.approx(0.01)
    assert bias_variance(*arguments, n_rounds=10, random_state=0, n_jobs=2) == alone


def test_mismatched_rows():
    with pytest.raises(ValueError, match="inconsistent numbers of samples"):
        bias_variance(DummyRegressor(), X, y, X_test, y_test[:5])
