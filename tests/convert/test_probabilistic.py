import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.naive_bayes import GaussianNB

from fastml._convert._probabilistic import CONVERTERS


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "model",
    [GaussianNB(), LinearDiscriminantAnalysis(), LinearDiscriminantAnalysis("eigen", "auto")],
)
def test_converted_models_predict_the_same(model, n_classes):
    X, y = load_wine(return_X_y=True, as_frame=True)
    ours = CONVERTERS[type(model)](model.fit(X, (y % n_classes).astype(str)))
    assert_array_equal(ours.predict(X), model.predict(X))
    for method in ("predict_proba", "decision_function", "transform"):
        if hasattr(model, method):
            assert_allclose(getattr(ours, method)(X), getattr(model, method)(X), atol=1e-10)
