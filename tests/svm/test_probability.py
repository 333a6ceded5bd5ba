import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss

from fastml.svm import SVC
from fastml.svm._temperature import fit_temperature
from tests.svm.optimality import blobs


@pytest.mark.parametrize("break_ties", [False, True])
@pytest.mark.parametrize(("n_classes", "C"), [(2, 1), (2, 1e-18), (5, 1), (5, 1e-18)])
def test_the_largest_probability_is_the_prediction(n_classes, C, break_ties):
    X, y = blobs(80, 2, n_classes)
    test = np.random.default_rng(0).uniform(-8, 8, (3000, 2))
    plain = SVC(C=C, kernel="linear", break_ties=break_ties)
    expected = plain.fit(X, y).predict(test)
    model = plain.set_params(probability=True, random_state=0).fit(X, y)
    probabilities, logarithms = model.predict_proba(test), model.predict_log_proba(test)
    for chosen in (model.predict(test), probabilities.argmax(axis=1), logarithms.argmax(axis=1)):
        np.testing.assert_array_equal(chosen, expected)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    np.testing.assert_allclose(np.exp(logarithms), probabilities)


def test_a_row_on_the_boundary():
    model = SVC(kernel="linear", probability=True).fit([[-1], [1]], [0, 1])
    assert model.predict_proba([[0]]).argmax() == model.predict([[0]])[0] == 1


def test_two_classes_get_a_sigmoid_without_intercept():
    X, y = blobs(200)
    model = SVC(probability=True, random_state=0).fit(X, y)
    expected = -model.probA_ * model.decision_function(X) + model.probB_
    np.testing.assert_allclose(logit(model.predict_proba(X)[:, 1]), expected, atol=1e-10)


def test_a_known_temperature_is_recovered():
    rng = np.random.default_rng(0)
    decisions = rng.normal(size=20_000)
    codes = (rng.random(20_000) < expit(decisions / 0.4)).astype(int)
    scores = np.column_stack([-decisions, decisions]) / 2
    assert fit_temperature(scores, codes, np.ones(20_000)) == pytest.approx(0.4, rel=0.05)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_log_loss_matches_calibration_by_scikit_learn(n_classes):
    X, y = blobs(2600, 5, n_classes)
    ours = SVC(probability=True, random_state=0)
    theirs = CalibratedClassifierCV(SVC(), ensemble=False)
    ours_loss, their_loss = (
        log_loss(y[600:], model.fit(X[:600], y[:600]).predict_proba(X[600:]))
        for model in (ours, theirs)
    )
    assert ours_loss < their_loss + 0.02


def test_memorised_noise_gives_no_confidence():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(400, 10)), rng.integers(2, size=400)
    model = SVC(C=1000, probability=True, random_state=0).fit(X, y)
    assert model.score(X, y) == 1
    assert model.predict_proba(X).max(axis=1).mean() < 0.6


def test_precomputed_kernels_and_lone_rows():
    X, y = blobs(50)
    y[0] = 2
    options = {"probability": True, "random_state": 0, "tol": 1e-9}
    direct = SVC(kernel="linear", **options).fit(X, y).predict_proba(X)
    supplied = SVC(kernel="precomputed", **options).fit(X @ X.T, y).predict_proba(X @ X.T)
    np.testing.assert_allclose(supplied, direct, atol=1e-4)


def test_probabilities_must_be_asked_for_before_fit():
    X, y = blobs(20)
    model = SVC().fit(X, y)
    assert not hasattr(model, "predict_proba")
    with pytest.raises(NotFittedError, match="probability=False"):
        model.set_params(probability=True).predict_proba(X)
