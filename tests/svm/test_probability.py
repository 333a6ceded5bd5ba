import numpy as np
import pytest
from scipy.special import expit, log_softmax, logit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from fastml.svm import SVC, _calibration
from fastml.svm._one_vs_one import pair_table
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


def unbalanced(n_rows, shares):
    rng = np.random.default_rng(0)
    y = rng.choice(len(shares), n_rows, p=shares)
    return rng.normal(size=(n_rows, 4)) + 1.5 * np.eye(4)[y], y


def test_two_classes_get_a_sigmoid_on_the_side_of_the_prediction():
    X, y = unbalanced(600, [0.85, 0.15])
    model = SVC(probability=True, class_weight="balanced", random_state=0).fit(X, y)
    decisions, found = model.decision_function(X), logit(model.predict_proba(X)[:, 1])
    expected = -model.probA_ * decisions + model.probB_
    overruled = expected * np.sign(decisions) < 1e-3
    assert 10 < overruled.sum() < 200
    np.testing.assert_allclose(found[~overruled], expected[~overruled], atol=1e-10)
    np.testing.assert_allclose(found[overruled], 0, atol=1e-3)
    np.testing.assert_array_equal(found.argsort(), decisions.argsort())


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-3, -1), (1e9, 0)])
def test_each_sigmoid_is_the_logistic_regression_of_its_pair(scale, shift):
    rng = np.random.default_rng(0)
    codes, weights = rng.choice(3, 300, p=[0.8, 0.15, 0.05]), rng.lognormal(size=300)
    pairs, signs = pair_table(3)
    own = rng.normal(size=(300, 2)) + signs[codes] * (1 + pairs[codes])
    sigmoids = _calibration.fit_sigmoids(scale * own + shift, codes, weights)
    doubt = 1 / (np.bincount(codes, weights) + 2)
    for pair, (slope, offset) in enumerate(sigmoids.T):
        rows, slots = np.nonzero(pairs[codes] == pair)
        x, first = own[rows, slots], signs[codes[rows], slots] > 0
        shares = np.r_[1 - doubt[codes[rows]], doubt[codes[rows]]] * np.tile(weights[rows], 2)
        peer = LogisticRegression(C=1e12, tol=1e-10)
        peer.fit(np.tile(x, 2)[:, None], np.r_[first, ~first], shares)
        expected = peer.decision_function(x[:, None])
        np.testing.assert_allclose(slope * (scale * x + shift) + offset, expected, atol=1e-3)


def test_pairs_that_agree_are_coupled_into_their_probabilities():
    expected = log_softmax(np.random.default_rng(0).normal(size=(50, 5)) * [1, 1, 3, 9, 900], 1)
    first, second = np.triu_indices(5, 1)
    decisions = (expected[:, first] - expected[:, second] - 3) / 2
    found = _calibration.coupled_scores(decisions, np.repeat([[2.0], [3.0]], 10, axis=1), 5)
    np.testing.assert_allclose(found, expected, atol=1e-10)


def test_a_sample_of_the_rows_settles_the_temperature_in_any_chunks(monkeypatch):
    X, y = blobs(3000, 3, 6)
    decisions = SVC(decision_function_shape="ovo").fit(X[:200], y[:200]).decision_function(X)
    whole = _calibration.calibrate([decisions], y, np.ones(3000), 6)
    monkeypatch.setattr(_calibration, "_DECISIONS_FOR_TEMPERATURE", 1)
    sampled = _calibration.calibrate(np.array_split(decisions, 7), y, np.ones(3000), 6)
    np.testing.assert_array_equal(sampled[0], whole[0])
    assert sampled[1] == pytest.approx(whole[1], rel=0.15)


@pytest.mark.parametrize("shares", [[0.9, 0.1], [0.7, 0.2, 0.07, 0.03]])
@pytest.mark.parametrize("options", [{}, {"C": 0.1}, {"class_weight": "balanced"}])
def test_unbalanced_classes_lose_no_more_than_agreeing_with_predict_costs(shares, options):
    X, y = unbalanced(3800, shares)
    ours = SVC(probability=True, random_state=0, **options).fit(X[:800], y[:800])
    peer = CalibratedClassifierCV(SVC(**options), ensemble=False).fit(X[:800], y[:800])
    X, y = X[800:], y[800:]
    theirs = peer.predict_proba(X)
    theirs[np.arange(len(X)), ours.predict(X)] = theirs.max(axis=1)
    theirs /= theirs.sum(axis=1, keepdims=True)
    assert log_loss(y, ours.predict_proba(X)) < log_loss(y, theirs) + 0.02


def test_a_known_temperature_is_recovered():
    rng = np.random.default_rng(0)
    decisions = rng.normal(size=20_000)
    codes = (rng.random(20_000) < expit(decisions / 0.4)).astype(int)
    scores = np.column_stack([-decisions, decisions]) / 2
    found = _calibration.fit_temperature(scores, codes, np.ones(20_000))
    assert found == pytest.approx(0.4, rel=0.05)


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
