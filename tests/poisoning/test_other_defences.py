import numpy as np
import pytest
import scipy.optimize
from sklearn.linear_model import LogisticRegression, Ridge

from fastml.poisoning import TRIMClassifier, TrimmedProductRegressor
from fastml.poisoning._label_noise import _loss
from tests.support import assert_passes_estimator_checks


def logistic_rows(n_rows, n_classes=2, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, 4))
    scores = 4 * X[:, :n_classes] + rng.gumbel(size=(n_rows, n_classes))
    return X, scores.argmax(axis=1)


@pytest.mark.parametrize(
    "model", [TRIMClassifier(n_starts=0), TrimmedProductRegressor(max_poison=0.01)]
)
def test_estimator_checks(model):
    assert_passes_estimator_checks(model)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_classifier_keeps_clean_rows(n_classes):
    X, y = logistic_rows(500, n_classes)
    assert TRIMClassifier(n_starts=2, random_state=0).fit(X, y).inlier_mask_.all()


@pytest.mark.parametrize("n_classes", [2, 3])
def test_classifier_drops_planted_labels(n_classes):
    X, y = logistic_rows(3000, n_classes)
    X_test, y_test, X, y = X[500:], y[500:], X[:500], y[:500]
    planted = X[y == 0][:90] + np.array([2, 0, 2, 0])
    rows, labels = np.vstack([X, planted]), np.append(y, np.ones(90, dtype=int))
    model = TRIMClassifier(random_state=0).fit(rows, labels)
    clean = LogisticRegression().fit(X, y).score(X_test, y_test)
    assert LogisticRegression().fit(rows, labels).score(X_test, y_test) < clean - 0.05
    assert model.score(X_test, y_test) > clean - 0.01
    assert model.inlier_mask_[500:].mean() < 0.05
    kept = model.inlier_mask_
    peer = LogisticRegression(tol=1e-8).fit(rows[kept], labels[kept])
    np.testing.assert_allclose(model.predict_proba(X), peer.predict_proba(X), atol=5e-3)


def test_textbook_classifier_trims_the_full_share_but_no_class():
    X, y = logistic_rows(200)
    labels = np.where(np.arange(200) < 6, "rare", np.array(["a", "b"])[y])
    model = TRIMClassifier(method="textbook").fit(X, labels)
    assert model.inlier_mask_.sum() == 150
    assert model.inlier_mask_[:6].sum() == 3


def test_noise_model_gradient():
    X, y = logistic_rows(50, 3)
    point = np.array([0.2, 1.5, 0.1, -0.2, 0.3])
    numeric = scipy.optimize.approx_fprime(point, lambda p: _loss(p, X[:, :3], y)[0])
    np.testing.assert_allclose(_loss(point, X[:, :3], y)[1], numeric, atol=1e-6)


def test_trimmed_products_by_hand():
    x, y = np.array([[1.0], [2], [3], [100]]), np.array([2.0, 4, 6, -100])
    model = TrimmedProductRegressor(1.0, fit_intercept=False).fit(x, y)
    assert model.coef_[0] == pytest.approx((2 + 8 + 18) / (1 + 4 + 9 + 1))


def test_untrimmed_products_are_ridge():
    X, y = logistic_rows(50)
    model = TrimmedProductRegressor(2.0, max_poison=0, fit_intercept=False).fit(X, y)
    np.testing.assert_allclose(model.coef_, Ridge(2.0, fit_intercept=False).fit(X, y).coef_)
