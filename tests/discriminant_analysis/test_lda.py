import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from scipy.stats import multivariate_normal
from sklearn.base import clone
from sklearn.covariance import OAS
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as Peer

from fastml.discriminant_analysis import LinearDiscriminantAnalysis as LDA
from tests.support import assert_passes_estimator_checks, assert_same_bits_on_any_threads

SOLVERS = ["svd", "lsqr", "eigen"]
PRIORS = [0.5, 0.2, 0.3]


def blobs(n_rows=900, n_features=6, n_classes=3):
    rng = np.random.default_rng(0)
    y = (np.arange(n_rows) % 7).clip(7 - n_classes) - (7 - n_classes)
    noise = rng.normal(size=(n_rows, n_features)) @ rng.normal(size=(n_features, n_features))
    return noise + rng.normal(size=(n_classes, n_features))[y] + 3, y


def assert_equals_peer(X, y, **options):
    ours, theirs = LDA(**options).fit(X, y), Peer(**options).fit(X, y)
    public = {name for name in vars(theirs) if name.endswith("_")}
    assert public == {name for name in vars(ours) if name.endswith("_")}
    for name in public - {"scalings_"}:
        assert_allclose(getattr(ours, name), getattr(theirs, name), 1e-6, 1e-9, err_msg=name)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-7)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-7)
    assert_array_equal(ours.predict(X), theirs.predict(X))
    if ours.solver != "lsqr":
        assert ours.scalings_.shape == theirs.scalings_.shape
        assert_allclose(abs(ours.transform(X)), abs(theirs.transform(X)), atol=1e-7)


@pytest.mark.parametrize("options", [{}, {"solver": "eigen", "shrinkage": "auto"}])
def test_estimator_checks(options):
    assert_passes_estimator_checks(LDA(**options))


@pytest.mark.parametrize(("n_classes", "priors"), [(2, None), (3, None), (3, PRIORS)])
@pytest.mark.parametrize(
    "options",
    [
        {"store_covariance": True},
        {"store_covariance": True, "tol": 1e-12, "n_components": 1},
        *({"solver": s, "shrinkage": by} for s in SOLVERS[1:] for by in (None, 0.3, "auto")),
        {"solver": "eigen", "covariance_estimator": OAS()},
    ],
)
def test_equals_scikit_learn(options, n_classes, priors):
    assert_equals_peer(*blobs(n_classes=n_classes), priors=priors, **options)


def test_wide_and_collinear_rows_equal_scikit_learn():
    assert_equals_peer(*blobs(20, 50))
    assert_equals_peer(*blobs(20, 50), tol=1e-9)
    X, y = blobs()
    assert_equals_peer(np.c_[X, X[:, 0] - 2 * X[:, 1], np.zeros(len(X))], y)


def test_probabilities_follow_bayes_rule():
    X, y = blobs()
    model = LDA(store_covariance=True).fit(X, y)
    logs = [multivariate_normal(mean, model.covariance_).logpdf(X) for mean in model.means_]
    assert_allclose(model.predict_proba(X), softmax(np.transpose(logs) + np.log(model.priors_), 1))


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 1e6), (np.float64, 1.7e9)])
def test_far_from_the_origin(solver, dtype, offset):
    X, y = blobs()
    X = (X * 8).round() / 8
    far = (X + offset).astype(dtype)
    expected = LDA(solver).fit(X, y).predict_proba(X)
    assert_allclose(LDA(solver).fit(far, y).predict_proba(far), expected, atol=1e-4)


def test_classes_far_apart_keep_their_covariance():
    X, y = blobs()
    near, apart = (LDA(store_covariance=True).fit(X + gap * y[:, None], y) for gap in (0, 1e8))
    assert_allclose(apart.covariance_, near.covariance_, rtol=1e-6)


@pytest.mark.parametrize("solver", SOLVERS)
def test_no_variance_is_refused(solver):
    with pytest.raises(ValueError, match="within any class"):
        LDA(solver).fit([[2], [2], [6], [6]], [0, 0, 1, 1])


@pytest.mark.parametrize("solver", ["svd", "lsqr"])
def test_a_constant_column_is_not_scaled_up(solver):
    X, y = blobs()
    model = LDA(solver).fit(np.c_[X, np.full(len(X), 0.1)], y)
    assert_array_equal(model.coef_[:, -1], 0)
    assert_allclose(model.coef_[:, :-1], LDA(solver).fit(X, y).coef_)
    with pytest.warns(UserWarning, match=r"Columns \[6\] differ"):
        LDA(solver).fit(np.c_[X, y], y)


@pytest.mark.parametrize("priors", [None, PRIORS])
@pytest.mark.parametrize("solver", SOLVERS)
def test_summaries_merge(solver, priors):
    X, y = blobs()
    whole = LDA(solver, priors=priors).fit(X, y)
    model = clone(whole)
    model.classes_ = whole.classes_
    chunks = np.split(np.argsort(y), [0, 100])
    empty, one_class, rest = (model._summarise(X[rows], y[rows], None) for rows in chunks)
    model._solve(empty.merge(one_class).merge(rest))
    assert_allclose(model.coef_, whole.coef_)
    assert_allclose(model.intercept_, whole.intercept_)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_linear_scores_are_logits(n_classes):
    X, y = blobs(n_classes=n_classes)
    model = LDA().fit(X, y)
    (weights, offsets), (scores, pullback) = model._linear_scores(), model._scores_and_pullback(X)
    assert_allclose(X @ weights.T + offsets, scores)
    assert_allclose(softmax(scores, axis=1), Peer().fit(X, y).predict_proba(X), atol=1e-9)
    assert_allclose(pullback(np.eye(n_classes)[y]), weights[y])


def test_threads_do_not_change_bits():
    X, y = blobs(8000, 60)
    assert_same_bits_on_any_threads(lambda: LDA().fit(X, y).coef_)


def test_many_small_classes_equal_scikit_learn():
    X, y = blobs(5000)[0], np.arange(5000) % 40
    assert_equals_peer(X + np.sin(np.outer(y, np.arange(1, 7))), y, store_covariance=True)


@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize("kind", ["plain", "dependent", "far apart"])
def test_float32_products_end_where_float64_ones_do(monkeypatch, n_classes, kind):
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=2000)
    X = rng.normal(size=(2000, 30)) + rng.normal(size=(2000, 1))
    X += rng.normal(size=(n_classes, 30))[y] * (1e5 if kind == "far apart" else 1)
    X[:, 0] = X[:, 1] + X[:, 2] if kind == "dependent" else 0.1
    X = X * 10.0 ** rng.integers(-3, 4, 30) + 100
    expected = LDA().fit(X, y)
    monkeypatch.setattr("fastml._solvers._refinement._FLOAT32_FROM_WIDTH", 1)
    found = LDA().fit(X, y)
    assert np.array_equal(found.coef_, expected.coef_) == (kind != "plain")
    assert_allclose(found.explained_variance_ratio_, expected.explained_variance_ratio_, 1e-9)
    assert_allclose(found.transform(X), expected.transform(X), atol=1e-8)
    assert_allclose(found.decision_function(X), expected.decision_function(X), atol=1e-8)
