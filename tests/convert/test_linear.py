import numpy as np
import pandas as pd
import pytest
import sklearn.linear_model
from numpy.testing import assert_allclose
from sklearn.base import clone, is_classifier

from fastml import from_sklearn
from fastml._convert._linear import CONVERTERS

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.parametrize("kind", CONVERTERS, ids=lambda kind: kind.__name__)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_predicts_the_same(kind, n_classes):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(60, 3)), columns=list("abc"))
    y = 5 * X["a"] + rng.normal(size=60)
    if is_classifier(kind()):
        y = np.array(list("xyz"))[np.digitize(y, [-1, 1][: n_classes - 1])]
    theirs = kind().fit(X, y)
    ours = from_sklearn(theirs)
    assert type(ours).__module__.startswith("fastml")
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y))
    for method in ("decision_function", "predict_proba") if is_classifier(ours) else ("predict",):
        if hasattr(theirs, method):
            assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X))
    assert clone(ours).fit(X, y).score(X, y) > 0.5


def test_multilabel_ridge():
    X = np.random.default_rng(0).normal(size=(40, 3))
    theirs = sklearn.linear_model.RidgeClassifier().fit(X, X > 0)
    np.testing.assert_array_equal(from_sklearn(theirs).predict(X), theirs.predict(X))
