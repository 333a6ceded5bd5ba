import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
import sklearn.linear_model
from numpy.testing import assert_allclose

from fastml.linear_model import Ridge, RidgeClassifier, RidgeCV, _ridge_cv, ridge_path

LAYOUTS = [np.asarray, scipy.sparse.csr_array]


def make_rows(shape, n_targets=2):
    rng = np.random.default_rng(0)
    X = rng.normal(1, size=shape) * (rng.random(shape) < 0.4)
    return X, rng.normal(5, size=(len(X), n_targets)), rng.integers(0, 4, len(X)) / 2


def stacked_fit(X, y, weights, alpha, fit_intercept):
    """Coefficients and then the intercept, with the penalty written as extra rows."""
    A = np.column_stack([X, np.full(len(X), float(fit_intercept))]) * np.sqrt(weights)[:, None]
    A = np.vstack([A, np.sqrt(alpha) * np.eye(X.shape[1], X.shape[1] + 1)])
    return np.linalg.lstsq(A, np.r_[y * np.sqrt(weights), np.zeros(X.shape[1])])[0]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(80, 7), (30, 90)])
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_matches_stacked_least_squares(layout, shape, fit_intercept):
    X, y, weights = make_rows(shape)
    model = Ridge([0.1, 30], fit_intercept=fit_intercept, tol=1e-11).fit(layout(X), y, weights)
    expected = [stacked_fit(X, y[:, t], weights, model.alpha[t], fit_intercept) for t in (0, 1)]
    assert_allclose(
        np.column_stack([model.coef_, model.intercept_ + np.zeros(2)]), expected, atol=1e-8
    )


@pytest.mark.parametrize("shape", [(80, 7), (30, 90)])
def test_gives_way_when_ill_conditioned(shape):
    X, y, _ = make_rows(shape)
    X[:, 1] = X[:, 0] + 1e-7 * X[:, 2] ** 2
    model = Ridge(1e-13).fit(X, y[:, 0])
    expected = stacked_fit(X, y[:, 0], np.ones(len(X)), 1e-13, True)
    assert_allclose(model.coef_, expected[:-1], rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("shape", [(80, 7), (30, 90)])
def test_positive(shape):
    X, y, _ = make_rows(shape)
    A = np.vstack([X - X.mean(axis=0), np.eye(shape[1])])
    expected, _ = scipy.optimize.nnls(A, np.r_[y[:, 0] - y[:, 0].mean(), np.zeros(shape[1])])
    assert_allclose(Ridge(positive=True).fit(X, y[:, 0]).coef_, expected, atol=1e-4)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(25, 4), (12, 30)])
@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("alphas", [[0.01, 3.0], [0.01, 0.1, 1.0, 3.0, 50.0]], ids=len)
def test_leave_one_out_matches_refitting(layout, shape, fit_intercept, alphas):
    X, y, weights = make_rows(shape)
    model = RidgeCV(alphas, fit_intercept=fit_intercept, scoring="r2", store_cv_results=True)
    model.fit(layout(X), y, weights)
    for row, target, at in np.ndindex(model.cv_results_.shape):
        others = weights * (np.arange(len(X)) != row)
        line = stacked_fit(X, y[:, target], others, alphas[at], fit_intercept)
        assert model.cv_results_[row, target, at] == pytest.approx(X[row] @ line[:-1] + line[-1])
    assert_allclose(
        model.coef_[0],
        stacked_fit(X, y[:, 0], weights, model.alpha_, fit_intercept)[:-1],
        atol=1e-9,
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"alpha_per_target": True},
        {"cv": 3},
        {"scoring": "neg_mean_absolute_error", "alpha_per_target": True},
    ],
)
def test_chooses_as_scikit_learn_does(monkeypatch, options):
    monkeypatch.setattr(_ridge_cv, "_BATCH_VALUES", 500)
    X, y, weights = make_rows((60, 6))
    y[:, 0] += 3 * X[:, 0]
    ours, theirs = (
        kind(np.logspace(-2, 3, 9), **options).fit(X, y, weights + 0.5)
        for kind in (RidgeCV, sklearn.linear_model.RidgeCV)
    )
    for name in ("alpha_", "best_score_", "coef_", "intercept_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name))


def test_leave_one_out_on_columns_of_unlike_size():
    X, y, _ = make_rows((60, 4))
    X[:, 2] *= 1e9
    assert_allclose(RidgeCV([1.0]).fit(X, y).coef_, Ridge(1.0).fit(X, y).coef_, rtol=1e-5)


def test_path():
    X, y, weights = make_rows((40, 5))
    alphas, coefs = ridge_path(X, y[:, 0], alphas=[1, 100, 10], sample_weight=weights)
    assert alphas.tolist() == [100, 10, 1]
    assert_allclose(
        coefs.T, [stacked_fit(X, y[:, 0], weights, alpha, False)[:-1] for alpha in alphas]
    )


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("class_weight", [None, "balanced", {"a": 3.0}])
def test_classifier_matches_scikit_learn(n_classes, class_weight):
    X, _, _ = make_rows((70, 5))
    y = np.array(list("abcd"))[np.random.default_rng(1).integers(n_classes, size=70)]
    ours, theirs = (
        kind(class_weight=class_weight).fit(X, y)
        for kind in (RidgeClassifier, sklearn.linear_model.RidgeClassifier)
    )
    assert_allclose(ours.decision_function(X), theirs.decision_function(X))
    assert (ours.predict(X) == theirs.predict(X)).all()


@pytest.mark.parametrize(
    ("alpha", "message"), [([1, 2, 3], "do not correspond"), ([1, -1], "negative")]
)
def test_bad_alphas(alpha, message):
    with pytest.raises(ValueError, match=message):
        Ridge(alpha).fit(*make_rows((10, 2)))


def test_a_close_sparse_fit_is_solved_beside_its_own_objective():
    X = scipy.sparse.random(120, 300, 0.05, random_state=0, format="csr")
    y = X @ np.random.default_rng(0).normal(size=300)
    iterated, direct = (
        np.sum((y - model.predict(X)) ** 2) + 1e-3 * model.coef_ @ model.coef_
        for model in (Ridge(1e-3).fit(X, y), Ridge(1e-3).fit(X.toarray(), y))
    )
    assert iterated <= direct * (1 + 1e-5)
