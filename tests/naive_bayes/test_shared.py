import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import naive_bayes as peer
from sklearn.base import clone

from fastml import naive_bayes
from fastml._base.protocols import Differentiable, Summarisable
from tests.support import assert_passes_estimator_checks, assert_same_bits_on_any_threads

rng = np.random.default_rng(0)
CODES = rng.integers(0, 3, 150)
Y = np.array(["x", "y", "z"])[CODES]
X = rng.poisson(rng.random((3, 19))[CODES] * 2).astype(float)
WEIGHTS = rng.integers(1, 5, 150) / 2
DROP_INS = ["GaussianNB", "MultinomialNB", "BernoulliNB", "CategoricalNB"]


def make(name, **options):
    return getattr(naive_bayes, name)(**options)


def assert_same_fit(ours, theirs):
    for name, value in vars(theirs).items():
        if isinstance(value, list):
            assert_allclose(np.hstack(getattr(ours, name)), np.hstack(value))
        elif name.endswith("_") and name != "classes_":
            assert_allclose(getattr(ours, name), value, atol=1e-8, err_msg=name)
    for method in ("predict_joint_log_proba", "predict_log_proba", "predict_proba"):
        assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-6)
    assert_array_equal(ours.predict(X), theirs.predict(X))


@pytest.mark.parametrize("name", naive_bayes.__all__)
def test_estimator_checks(name):
    assert_passes_estimator_checks(make(name))


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in DROP_INS),
        ("GaussianNB", {"priors": [0.2, 0.1, 0.7]}),
        ("MultinomialNB", {"alpha": np.arange(1, 20), "fit_prior": False}),
        ("BernoulliNB", {"binarize": 1.0, "class_prior": [0.2, 0.1, 0.7]}),
        ("CategoricalNB", {"alpha": 0.1, "min_categories": 6}),
    ],
)
def test_equals_scikit_learn(name, options, weights, simd):
    theirs = getattr(peer, name)(**options).fit(X, Y, weights)
    assert_same_fit(make(name, **options).fit(X.astype(np.float32), Y, weights), theirs)
    assert_same_fit(make(name, **options).fit(X, Y, weights), theirs)


@pytest.mark.parametrize("name", DROP_INS)
def test_batches_give_the_model_of_one_fit(name):
    model = make(name)
    for rows in np.split(np.argsort(Y), [1, 9, 80]):
        model.partial_fit(X[rows], Y[rows], classes=["z", "x", "y"])
    assert_same_fit(model, make(name).fit(X, Y))
    with pytest.raises(ValueError, match="do not exist"):
        model.partial_fit(X[:1], ["new"])
    with pytest.raises(ValueError, match="NaN"):
        model.partial_fit(X[:1] * np.nan, ["x"])
    assert model.class_count_.sum() == len(X)


@pytest.mark.parametrize("name", naive_bayes.__all__)
def test_summaries_merge(name):
    whole = make(name).fit(X, Y, WEIGHTS)
    model = clone(whole)
    model.classes_, model.n_features_in_ = whole.classes_, X.shape[1]
    assert isinstance(model, Summarisable)
    empty, one_class, rest = (
        model._summarise(X[rows], CODES[rows], WEIGHTS[rows])
        for rows in (CODES < 0, CODES == 0, CODES > 0)
    )
    model._solve(empty.merge(one_class).merge(rest))
    assert_allclose(model.predict_proba(X), whole.predict_proba(X))


@pytest.mark.parametrize("name", ["MultinomialNB", "BernoulliNB"])
@pytest.mark.parametrize("alpha", [0, 1])
def test_sparse_rows_equal_dense_ones(name, alpha):
    sparse = scipy.sparse.csc_matrix(X)
    ours = make(name, alpha=alpha).fit(sparse[:9], Y[:9]).predict_proba(sparse)
    assert_allclose(ours, make(name, alpha=alpha).fit(X[:9], Y[:9]).predict_proba(X))
    assert_allclose(ours.sum(axis=1), 1)


@pytest.mark.parametrize("name", ["GaussianNB", "MultinomialNB"])
def test_gradients_match_finite_differences(name):
    model, rows = make(name).fit(X, Y), X[:5] + 0.5
    assert isinstance(model, Differentiable)
    weights, step = np.sin(rows[:, :3]), 1e-5 * np.cos(rows)
    scores, pullback = model._scores_and_pullback(rows)
    assert_allclose(scores, model.predict_joint_log_proba(rows))
    change = model.predict_joint_log_proba(rows + step) - model.predict_joint_log_proba(rows - step)
    assert_allclose((pullback(weights) * step).sum(1), (weights * change).sum(1) / 2, rtol=1e-6)


@pytest.mark.parametrize("name", ["GaussianNB", "MultinomialNB", "MixedNB"])
def test_threads_do_not_change_bits(name):
    rows, labels = np.random.default_rng(1).random((30_000, 50)), np.arange(30_000) % 3
    assert_same_bits_on_any_threads(lambda: make(name).fit(rows, labels).predict_proba(rows))


@pytest.mark.parametrize("name", naive_bayes.__all__)
def test_a_class_without_weight_is_never_predicted(name):
    probabilities = make(name).fit(X, Y, sample_weight=Y != "y").predict_proba(X)
    assert_array_equal(probabilities[:, 1], 0)
    assert_allclose(probabilities.sum(axis=1), 1)


@pytest.mark.parametrize("name", ["GaussianNB", "MultinomialNB", "BernoulliNB", "MixedNB"])
def test_rows_without_weight_do_not_count(name):
    model = make(name).fit(np.r_[X, X[:1] + 1e9], [*Y, "x"], [*WEIGHTS, 0])
    assert_allclose(model.predict_proba(X), make(name).fit(X, Y, WEIGHTS).predict_proba(X))
