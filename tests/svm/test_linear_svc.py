import numpy as np
import pytest
import scipy.sparse
import sklearn.svm
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

from fastml._solvers._convex import _hinge
from fastml.svm import LinearSVC

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
FORMULATIONS = [("l2", "squared_hinge"), ("l1", "squared_hinge"), ("l2", "hinge")]


def make_rows(shape, n_classes=2):
    rng = np.random.default_rng(0)
    X = rng.normal(0.3, size=shape) * (rng.random(shape) < 0.5)
    scores = X[:, :4] @ rng.normal(size=(4, n_classes)) + rng.normal(size=(len(X), n_classes))
    return X, scores.argmax(axis=1), rng.integers(1, 4, len(X)) / 2


def objective(model, X, y, weights):
    shortfalls = np.maximum(1 - (2 * y - 1) * model.decision_function(X), 0)
    coef = np.r_[model.coef_[0], model.intercept_ / model.intercept_scaling]
    penalty = np.abs(coef).sum() if model.penalty == "l1" else coef @ coef / 2
    return model.C * weights @ shortfalls ** (1 if model.loss == "hinge" else 2) + penalty


@pytest.mark.parametrize(("penalty", "loss"), FORMULATIONS)
@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_matrix])
@pytest.mark.parametrize("shape", [(200, 6), (40, 90)])
@pytest.mark.parametrize("options", [{"intercept_scaling": 3}, {"fit_intercept": False}])
def test_reaches_the_optimum_of_liblinear(penalty, loss, layout, shape, options):
    X, y, weights = make_rows(shape)
    ours = LinearSVC(penalty, loss, C=0.3, tol=1e-8, **options).fit(layout(X), y, weights)
    theirs = sklearn.svm.LinearSVC(
        penalty, loss, C=0.3, tol=1e-7, max_iter=10**6, random_state=0, **options
    )
    assert objective(ours, X, y, weights) == pytest.approx(
        objective(theirs.fit(X, y, weights), X, y, weights)
    )


@pytest.mark.parametrize("fit_intercept", [False, True])
def test_all_hinge_solvers_agree(monkeypatch, fit_intercept):
    X, y, weights = make_rows((150, 5))
    weights[::7] = 0
    model = LinearSVC(loss="hinge", tol=1e-8, max_iter=10**6, fit_intercept=fit_intercept)
    newton = model.fit(X, y, weights).decision_function(X)
    monkeypatch.setattr(_hinge, "_WIDEST_FOR_NEWTON", 0)
    monkeypatch.setattr(_hinge, "_EPOCHS_PER_PRODUCT", 0)
    interior = model.fit(X, y, weights).decision_function(X)
    assert_allclose(newton, interior, atol=1e-5)
    monkeypatch.setattr(_hinge, "MAX_FACTORISED", 0)
    assert_allclose(model.fit(X, y, weights).decision_function(X), interior, atol=1e-5)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_class_weights_match_liblinear(n_classes):
    X, y, weights = make_rows((200, 6), n_classes)
    ours, theirs = (
        kind(class_weight={0: 4.0}, tol=1e-9).fit(X, y, weights)
        for kind in (LinearSVC, sklearn.svm.LinearSVC)
    )
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-5)


@pytest.mark.parametrize(("penalty", "loss"), FORMULATIONS)
def test_converges_on_unscaled_columns(penalty, loss):
    X, y, weights = make_rows((300, 6))
    unscaled = X * [1e5, 1, 1e3, 1, 1, 1e4]
    wide, plain = LinearSVC(penalty, loss).fit(unscaled, y), LinearSVC(penalty, loss).fit(X, y)
    # Larger columns need smaller coefficients, so the optimum can only be lower.
    assert objective(wide, unscaled, y, weights**0) <= objective(plain, X, y, weights**0)


@pytest.mark.parametrize(("penalty", "loss"), FORMULATIONS)
def test_warns_when_stopped(penalty, loss):
    with pytest.warns(ConvergenceWarning):
        LinearSVC(penalty, loss, max_iter=1).fit(*make_rows((100, 6)))


def test_refuses_the_hinge_with_l1():
    with pytest.raises(ValueError, match="not supported"):
        LinearSVC("l1", "hinge").fit(*make_rows((10, 4)))


@pytest.mark.slow
def test_published_fashion_mnist_accuracy(load_split):
    data = load_split("fashion_mnist", dtype=np.float32)
    accuracy = LinearSVC().fit(data.X_train, data.y_train).score(data.X_test, data.y_test)
    print(f"accuracy {accuracy}")
    assert accuracy >= 0.836 - 0.01
