"""ONNX Runtime gives our answers, but for the cases that the guide to export lists."""

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from fastml import ensemble, linear_model, to_sklearn
from fastml.svm import SVC
from tests.convert.test_export import rows
from tests.convert.test_export_rounding import MODELS, decimals

onnxruntime = pytest.importorskip("onnxruntime")
skl2onnx = pytest.importorskip("skl2onnx", exc_type=ImportError)


def run(model, X, **options):
    """The outputs of the model's graph. A frame has an input for each column."""
    if isinstance(X, pd.DataFrame):
        X = X.astype(dict.fromkeys(X.select_dtypes("number"), "float32"))
        inputs = {name: X[[name]].to_numpy() for name in X}
    else:
        inputs = {"X": (X := X.astype(np.float32))}
    graph = skl2onnx.to_onnx(to_sklearn(model), X[:1], options=options or None)
    return onnxruntime.InferenceSession(graph.SerializeToString()).run(None, inputs)


def share_that_differs(model, X):
    return np.mean(np.abs(run(model, X)[0].ravel() - model.predict(X)) > 1e-5)


@pytest.mark.parametrize(
    "model",
    [
        ensemble.RandomForestClassifier(8),
        ensemble.HistGradientBoostingClassifier(max_iter=8, min_samples_leaf=3),
        ensemble.GradientBoostingClassifier(n_estimators=8),
        SVC(),
        make_pipeline(StandardScaler(), linear_model.LogisticRegression()),
    ],
    ids=lambda model: type(model).__name__,
)
def test_labels_and_scores(model):
    X, labels, _ = rows(0, 3, n_rows=300)
    X, y = X.astype(np.float32), np.unique(labels, return_inverse=True)[1]
    found, scores = run(model.fit(X[:200], y[:200]), X, zipmap=False)
    np.testing.assert_array_equal(found, model.predict(X))
    expected = getattr(model, "predict_proba", None) or model.decision_function
    np.testing.assert_allclose(scores, expected(X), atol=1e-4)


@pytest.mark.parametrize("model", MODELS[:4], ids=repr)
def test_decimals_on_a_midpoint(model):
    X, y, new = decimals()
    assert share_that_differs(clone(model).fit(X, y), new) == 0


def test_a_booster_after_a_sparse_encoder():
    X, _, values = rows(0, n_rows=300)
    frame = pd.DataFrame({"shop": (X[:, 0] * 6).astype(int).astype(str), "age": X[:, 1].round()})
    frame.loc[::7, "shop"] = ""
    text = make_pipeline(
        SimpleImputer(missing_values="", strategy="most_frequent"), OneHotEncoder()
    )
    encoder = make_column_transformer((text, ["shop"]), remainder="passthrough")
    booster = ensemble.HistGradientBoostingRegressor(max_iter=5, min_samples_leaf=3)
    model = make_pipeline(encoder, booster).fit(frame, values)
    assert encoder.sparse_output_
    assert share_that_differs(model, frame) == 0


# These fail when skl2onnx mends a case, which should then leave the guide.
@pytest.mark.parametrize("library", [ensemble, sklearn.ensemble], ids=["ours", "theirs"])
class TestWhatSkl2onnxGetsWrong:
    def test_missing_cells_in_a_forest(self, library):
        X, y, _ = decimals()
        X[::3, 0] = np.nan
        model = library.RandomForestRegressor(3, random_state=0).fit(X, y)
        assert share_that_differs(model, X[::3]) > 0.1
        assert share_that_differs(model, X[1::3]) == 0

    @pytest.mark.parametrize("loss", ["poisson", "gamma"])
    def test_a_histogram_booster_gives_the_logarithm(self, library, loss):
        X, _, values = rows(0)
        model = library.HistGradientBoostingRegressor(loss=loss, max_iter=3).fit(X, values + 1)
        np.testing.assert_allclose(np.exp(run(model, X)[0].ravel()), model.predict(X), rtol=1e-5)

    def test_a_histogram_booster_on_a_midpoint(self, library):
        values = np.arange(201)[:, None] / 10
        model = library.HistGradientBoostingRegressor(
            max_iter=1, min_samples_leaf=1, max_leaf_nodes=None
        )
        model.fit(values[::2], np.arange(101))
        assert share_that_differs(model, values[::2]) == 0
        assert share_that_differs(model, values[1::2]) > 0

    def test_a_scaler_before_trees(self, library):
        X, y, new = (each.astype(np.float32) for each in decimals())
        forest = library.RandomForestRegressor(3, random_state=0)
        assert share_that_differs(make_pipeline(StandardScaler(), forest).fit(X, y), new) > 0
