import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.neural_network import MLPClassifier, MLPRegressor

from fastml._convert._networks import CONVERTERS

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=["a", "b", "c"])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("y", [X.a > 0, X.idxmax(axis=1), (X > 0).astype(int)])
def test_classifier(y, dtype):
    model = MLPClassifier((8, 4), "tanh", max_iter=5, random_state=0).fit(X.astype(dtype), y)
    ours = CONVERTERS[MLPClassifier](model)
    assert_array_equal(ours.predict(X), model.predict(X))
    assert_allclose(ours.predict_proba(X), model.predict_proba(X), rtol=1e-12)
    assert not np.shares_memory(ours.coefs_[0], model.coefs_[0])


@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
@pytest.mark.parametrize("y", [X.a.abs(), X.abs()])
def test_regressor(y, loss):
    model = MLPRegressor(loss, (8,), solver="lbfgs", max_iter=5, random_state=0).fit(X, y)
    assert_allclose(CONVERTERS[MLPRegressor](model).predict(X), model.predict(X), rtol=1e-10)
