import numpy as np
import pandas as pd
import pytest
import sklearn.linear_model
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_digits
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from fastml.linear_model import LogisticRegression, Ridge
from fastml.neural_network import MLPClassifier
from fastml.privacy import model_inversion
from fastml.svm import SVC
from fastml.tree import DecisionTreeClassifier
from tests import catalogue


def plane():
    X = np.random.default_rng(0).normal(size=(200, 2))
    return X, np.where(X @ [1, -2] > 0, "in", "out")


@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(C=0.1),
        make_pipeline(StandardScaler(), sklearn.linear_model.LogisticRegression(C=0.1)),
    ],
)
def test_a_linear_model_leads_to_a_corner(model):
    X, y = plane()
    model.fit(pd.DataFrame(X, columns=["a", "b"]), y)
    bounds = [-1, -2], [3, 1]
    np.testing.assert_allclose(model_inversion(model, "in", bounds=bounds, alpha=0), [3, -2])
    np.testing.assert_allclose(model_inversion(model, "out", bounds=bounds, alpha=0), [-1, 1])


def test_no_grid_point_is_better():
    X, _ = plane()
    model = SVC(gamma=1).fit(X, np.linalg.norm(X - [1, 0.5], axis=1) < 0.8)
    grid = np.mgrid[-3:3:101j, -3:3:101j].reshape(2, -1).T
    found = model_inversion(model, True, bounds=(-3, 3), alpha=0, n_starts=8, random_state=0)
    assert model.decision_function([found]) >= model.decision_function(grid).max()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_an_inverted_digit_resembles_its_class():
    X, y = load_digits(return_X_y=True)
    model = MLPClassifier((32,), max_iter=60, learning_rate_init=0.01, random_state=0)
    model.fit(X / 16, y)
    means = np.array([X[y == digit].mean(axis=0) for digit in range(10)]) - X.mean(axis=0)
    for digit in 0, 4, 7:
        found = model_inversion(model, digit, bounds=(0, 1), random_state=0)
        assert model.predict_proba([found])[0, digit] > 0.99
        assert (means @ (found - 0.5)).argmax() == digit


def test_images_keep_their_shape():
    X, y = catalogue.rows_for("CNNClassifier")
    model = catalogue.fit("CNNClassifier", X, y)
    found = model_inversion(model, "bee", bounds=(0, 9), max_iter=20, random_state=0)
    assert found.shape == (4, 4)
    assert model.predict(found[None]) == "bee"


def test_a_frame_keeps_its_categories():
    X, y = plane()
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(town=["Oslo", "Lima"] * 100)
    steps = make_column_transformer((OneHotEncoder(), ["town"]), remainder=StandardScaler())
    model = make_pipeline(steps, LogisticRegression(C=0.1)).fit(frame, y)
    bounds = {"a": (-1, 1), "b": (-1, 2)}
    found = model_inversion(model, "out", bounds=bounds, start=frame[:1], alpha=0)
    assert found.to_numpy().tolist() == [[-1, 2, "Oslo"]]


def test_bad_input_is_named():
    X, y = plane()
    model = LogisticRegression().fit(X, y)
    for each, label, options, message in [
        (model, "in", {}, "needs bounds"),
        (model, "in", {"bounds": (0, None)}, "must be finite"),
        (model, "up", {"bounds": (0, 1)}, "not among"),
        (model, "in", {"bounds": (0, 1), "start": X}, "one row"),
        (DecisionTreeClassifier().fit(X, y), "in", {"bounds": (0, 1)}, "with gradients"),
        (Ridge().fit(X, X[:, 0]), 0, {"bounds": (0, 1)}, "needs a classifier"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            model_inversion(each, label, **options)
