import numpy as np
import pandas as pd
import pytest
from sklearn import neighbors

from fastml._convert._neighbors import CONVERTERS

rng = np.random.default_rng(0)
X, QUERIES = (pd.DataFrame(rng.normal(size=(n, 3)), columns=list("abc")) for n in (80, 20))
LABELS = rng.choice(["no", "yes", "maybe"], (80, 2))


@pytest.mark.parametrize(
    ("model", "y", "method"),
    [
        (neighbors.KNeighborsClassifier(3, weights="distance", p=1), LABELS[:, 0], "predict"),
        (neighbors.KNeighborsClassifier(), LABELS, "predict"),
        (neighbors.KNeighborsRegressor(metric="cosine"), rng.normal(size=80), "predict"),
        (neighbors.NearestNeighbors(), None, "kneighbors"),
    ],
)
def test_equal_predictions(model, y, method):
    converted = CONVERTERS[type(model)](model.fit(X, y))
    assert converted.feature_names_in_.tolist() == list("abc")
    ours, theirs = (np.asarray(getattr(m, method)(QUERIES)) for m in (converted, model))
    compare = np.testing.assert_allclose if ours.dtype == float else np.testing.assert_array_equal
    compare(ours, theirs)


def test_equal_densities():
    model = neighbors.KernelDensity(bandwidth="scott").fit(X, sample_weight=rng.random(80))
    converted = CONVERTERS[type(model)](model)
    np.testing.assert_allclose(converted.score_samples(QUERIES), model.score_samples(QUERIES))
