"""What attacks and private training need of a network."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.base import clone, is_classifier

from fastml._base.protocols import Differentiable, MinibatchTrainable, PrivatelyTrainable
from fastml.neural_network import (
    BatchNorm,
    CNNClassifier,
    MLPClassifier,
    MLPRegressor,
    NetworkClassifier,
    NetworkRegressor,
    RNNClassifier,
)

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

IMAGES = np.random.default_rng(0).normal(size=(40, 4, 3))
ROWS = IMAGES.reshape(40, -1)
CODES = np.arange(40) % 3
LABELS = np.array(["a", "b", "c"])[CODES]
OPTIONS = {"max_iter": 2, "batch_size": 16, "random_state": 0}
CASES = {
    "binary": (MLPClassifier(9, **OPTIONS), ROWS, np.where(CODES > 0, "b", "a")),
    "classes": (MLPClassifier(9, **OPTIONS), ROWS, LABELS),
    "counts": (MLPRegressor("poisson", 9, **OPTIONS), ROWS, CODES),
    "values": (NetworkRegressor(**OPTIONS), ROWS, ROWS[:, :2]),
    "images": (CNNClassifier(3, 4, dtype="float64", **OPTIONS), IMAGES, LABELS),
    "flat images": (CNNClassifier(3, 4, input_shape=(4, 3), dtype=None, **OPTIONS), ROWS, LABELS),
    "sequences": (RNNClassifier(5, **OPTIONS), IMAGES, LABELS),
}


@pytest.fixture(params=CASES)
def case(request):
    model, X, y = CASES[request.param]
    return clone(model), X, y


def response(model, X):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X).reshape(len(X), -1)


def test_scores_and_their_gradient(case):
    model, X, y = case
    assert isinstance(model.fit(X, y), Differentiable)
    scores, pullback = model._scores_and_pullback(X)
    assert_allclose(softmax(scores, axis=1) if is_classifier(model) else scores, response(model, X))
    random = np.random.default_rng(1)
    weights, step = random.normal(size=scores.shape), 1e-7 * random.normal(size=X.shape)
    change = model._scores_and_pullback(X + step)[0] - model._scores_and_pullback(X - step)[0]
    assert pullback(weights).shape == X.shape
    assert np.vdot(pullback(weights), 2 * step) == pytest.approx(np.vdot(weights, change), rel=1e-5)


def test_a_hook_that_changes_nothing_gives_the_plain_fit(case):
    model, X, y = case
    assert isinstance(model, MinibatchTrainable)
    scores = []

    def hook(current, rows, targets):
        assert rows.shape[1:] == (
            model.input_shape if getattr(model, "input_shape", None) else X.shape[1:]
        )
        places = [np.flatnonzero(ROWS[:, 0] == row.flat[0])[0] for row in rows]
        expected = np.unique(y, return_inverse=True)[1] if is_classifier(model) else y
        assert_array_equal(targets, expected[places])
        scores.append(current._scores_and_pullback(X[:2])[0])
        return rows

    model._fit_with_hook(X, y, hook)
    assert_array_equal(response(model, X), response(clone(model).fit(X, y), X))
    assert len(scores) == 6
    assert not np.array_equal(scores[0], scores[-1])


def test_training_uses_the_rows_of_the_hook():
    model = MLPClassifier(9, **OPTIONS)
    hooked = clone(model)._fit_with_hook(ROWS, LABELS, lambda _, rows, __: -rows)
    assert_array_equal(hooked.coefs_[0], model.fit(-ROWS, LABELS).coefs_[0])


@pytest.mark.parametrize("solver", ["sgd", "adam"])
def test_steps_without_noise_give_the_plain_fit(solver):
    def train(steps):
        for _ in range(steps.n_epochs):
            for rows in np.split(np.arange(steps.n_rows), 2):
                steps.descend(steps.clipped_gradient(rows, np.inf)[0] / steps.batch_size)

    model = MLPClassifier(9, solver=solver, alpha=1, batch_size=20, max_iter=3, random_state=0)
    stepped = clone(model)._fit_with_steps(ROWS, LABELS, ["a", "b", "c"], train)
    model.set_params(shuffle=False).fit(ROWS, LABELS)
    assert_allclose(stepped.predict_proba(ROWS), model.predict_proba(ROWS))


def test_data_reaches_a_private_model_only_through_its_steps(case):
    model, X, y = case
    assert isinstance(model, PrivatelyTrainable)
    classes = [*np.unique(y), "z"] if is_classifier(model) else None

    def train(steps):
        nothing, norms = steps.clipped_gradient(np.arange(0), 1.0)
        assert not nothing.any()
        assert len(norms) == 0
        gradient, norms = steps.clipped_gradient(np.array([3]), 1e-3)
        assert np.linalg.norm(gradient) == pytest.approx(1e-3)
        assert norms[0] > 1e-3
        steps.descend(np.ones(steps.n_parameters))

    first = clone(model).fit(X, y)._fit_with_steps(X, y, classes, train)
    second = clone(model)._fit_with_steps(X[:30] * 2 + 1, y[:30][::-1], classes, train)
    np.testing.assert_equal(vars(first), vars(second))
    assert response(first, X).shape[1] == (len(classes) if classes else y[0].size)


@pytest.mark.parametrize(
    ("model", "classes", "cause"),
    [
        (NetworkClassifier([BatchNorm()]), "abc", "BatchNorm"),
        (MLPClassifier(solver="lbfgs"), "abc", "minibatches"),
        (MLPClassifier(early_stopping=True), "abc", "early_stopping"),
        (MLPClassifier(), "ab", "classes not in"),
        (MLPClassifier(), None, "needs the classes"),
    ],
)
def test_private_training_refuses(model, classes, cause):
    with pytest.raises(ValueError, match=cause):
        model._fit_with_steps(ROWS, LABELS, classes and list(classes), lambda steps: None)
