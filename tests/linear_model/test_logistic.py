import numpy as np
import pytest
import scipy.sparse
import sklearn.linear_model
import threadpoolctl
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss

from fastml._base.protocols import Differentiable, Linear
from fastml._base.sparse import Csr
from fastml._core import moments
from fastml._core.loss import Loss
from fastml._solvers._convex import _directions
from fastml._solvers._convex._data_fit import RowFit
from fastml.linear_model import LogisticRegression
from tests.support import assert_interruptible, assert_same_bits_on_any_threads

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
LAYOUTS = [np.asarray, scipy.sparse.csr_array]


def make_rows(shape, n_classes):
    rng = np.random.default_rng(0)
    X = rng.normal(0.5, size=shape) * (rng.random(shape) < 0.6)
    scores = X[:, :5] @ rng.normal(size=(5, n_classes)) + rng.gumbel(size=(len(X), n_classes))
    return X, scores.argmax(axis=1), rng.integers(0, 4, len(X)) / 2


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("loss", "n_scores"), [(Loss.log_loss, 1), (Loss.squared_hinge, 1), (Loss.softmax, 3)]
)
def test_derivatives_match_finite_differences(simd, layout, dtype, loss, n_scores):
    X, y, weights = make_rows((450, 101), max(n_scores, 2))
    fit = RowFit(layout(X.astype(dtype)), y, weights, loss, n_scores=n_scores)
    coef, vector = np.random.default_rng(1).normal(size=(2, n_scores, 102)) / 5
    above, below = fit.evaluate(coef + 1e-6 * vector), fit.evaluate(coef - 1e-6 * vector)
    _, gradient = fit.evaluate(coef)
    assert np.vdot(gradient, vector) == pytest.approx((above[0] - below[0]) / 2e-6)
    hessian, product = fit.hessian(), fit.hessian_times(vector)
    assert_allclose(product, (above[1] - below[1]) / 2e-6, atol=1e-5)
    assert_allclose(hessian @ vector.ravel(), product.ravel(), atol=1e-9)
    assert_allclose(hessian.diagonal(), fit.hessian_diagonal().ravel())


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("passes", [0, np.inf], ids=["matrix-free", "whole Hessian"])
def test_meets_the_optimality_conditions(
    monkeypatch, layout, n_classes, l1_ratio, fit_intercept, passes
):
    monkeypatch.setattr(_directions, "_PASSES_PER_STEP", passes)
    monkeypatch.setattr(_directions, "_PASSES_PER_SPARSE_STEP", passes)
    X, y, weights = make_rows((150, 12), n_classes)
    model = LogisticRegression(C=0.5, l1_ratio=l1_ratio, fit_intercept=fit_intercept, tol=1e-10)
    coef = model.fit(layout(X), y, weights).coef_
    residuals = ((np.eye(n_classes)[y] - model.predict_proba(X)) * weights[:, None])[
        :, -len(coef) :
    ]
    pull = 0.5 * residuals.T @ X - (1 - l1_ratio) * coef
    assert_allclose(pull[coef != 0], l1_ratio * np.sign(coef[coef != 0]), atol=1e-6)
    assert (np.abs(pull[coef == 0]) <= l1_ratio + 1e-6).all()
    assert not fit_intercept or np.abs(residuals.sum(axis=0)).max() < 1e-6


@pytest.mark.parametrize(
    ("shape", "n_classes"), [((300, 8), 2), ((300, 8), 3), ((400, 90), 9), ((60, 1500), 2)]
)
def test_objective_is_as_low_as_scikit_learns(shape, n_classes):
    X, y, _ = make_rows(shape, n_classes)
    ours, theirs = (
        log_loss(y, model.fit(X, y).predict_proba(X), normalize=False) + np.sum(model.coef_**2) / 2
        for model in (LogisticRegression(), sklearn.linear_model.LogisticRegression(max_iter=1000))
    )
    assert ours <= theirs


@pytest.mark.parametrize(
    ("options", "n_classes"),
    [
        ({"class_weight": "balanced"}, 3),
        ({"C": np.inf}, 3),
        ({"solver": "liblinear", "intercept_scaling": 0.3}, 2),
    ],
)
def test_options_match_scikit_learn(options, n_classes):
    X, y, weights = make_rows((200, 6), n_classes)
    ours, theirs = (
        kind(tol=1e-10, **options).fit(X, y, weights)
        for kind in (LogisticRegression, sklearn.linear_model.LogisticRegression)
    )
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-5)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-5)


@pytest.mark.parametrize(("scale", "offset"), [(1, 1e9), (1e-12, 0), (1e30, 0)])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_no_penalty_means_no_dependence_on_units(scale, offset, n_classes):
    X, y, _ = make_rows((200, 6), n_classes)
    X[:, 5] = 0.1
    plain, moved = (LogisticRegression(C=np.inf).fit(rows, y) for rows in (X, X * scale + offset))
    assert_allclose(moved.predict_proba(X * scale + offset), plain.predict_proba(X), atol=1e-5)
    assert not moved.coef_[:, 5].any()


@pytest.mark.parametrize("n_classes", [2, 3])
def test_reused_hessians_reach_the_same_optimum(monkeypatch, n_classes):
    X, y, _ = make_rows((300, 8), n_classes)
    monkeypatch.setattr(_directions, "_PASSES_FOR_REUSE", np.inf)
    fresh = LogisticRegression(tol=1e-10).fit(X, y)
    monkeypatch.setattr(_directions, "_PASSES_FOR_REUSE", 0)
    assert_allclose(LogisticRegression(tol=1e-10).fit(X, y).coef_, fresh.coef_, atol=1e-8)


@pytest.mark.parametrize(
    "columns", [[1, 0, 0, 1], [0, 1, 1, 1], [0, 2, 0, 1], [0, 1, -1, 1]], ids=str
)
def test_kernels_refuse_bad_sparse_columns(columns):
    def guess_mean(columns):
        rows = Csr(np.ones(4), np.array(columns, np.int32), np.array([0, 2, 2, 4]), 2)
        return moments.estimate_mean(rows, None)

    assert_allclose(guess_mean([0, 1, 0, 1]), 2 / 3)
    with pytest.raises(ValueError, match="out of range or out of order"):
        guess_mean(columns)


def test_blas_threads_are_restored():
    with threadpoolctl.threadpool_limits(2, user_api="blas"):
        before = threadpoolctl.threadpool_info()
        LogisticRegression().fit(*make_rows((50, 6), 2))
        assert threadpoolctl.threadpool_info() == before


@pytest.mark.parametrize("n_classes", [2, 3])
def test_separable_rows_and_weightless_classes(n_classes):
    X, y = np.arange(12.0)[:, None], np.arange(12) * n_classes // 12
    model = LogisticRegression(C=np.inf).fit(X, y)
    assert model.score(X, y) == 1
    assert np.isfinite(model.predict_log_proba(1e3 * X)).all()
    assert LogisticRegression().fit(X, y, y > 0).predict_proba(X)[:, 0].max() < 1e-6


def test_overflow_is_an_error():
    X, y, _ = make_rows((50, 6), 2)
    with pytest.raises(ValueError, match="overflow"):
        LogisticRegression().fit(X * 1e200, y)


def test_warns_and_resumes():
    X, y, _ = make_rows((200, 6), 3)
    model = LogisticRegression(max_iter=1, warm_start=True)
    with pytest.warns(ConvergenceWarning):
        model.fit(X, y)
    assert model.set_params(max_iter=50).fit(X, y).n_iter_ > 1
    assert model.fit(X, y).n_iter_ == 1


@pytest.mark.parametrize("n_classes", [2, 3])
def test_scores_are_logits_with_a_gradient(n_classes):
    X, y, _ = make_rows((60, 6), n_classes)
    model = LogisticRegression().fit(X, y).sparsify()
    assert isinstance(model, Linear)
    assert isinstance(model, Differentiable)
    scores, pullback = model._scores_and_pullback(X)
    assert_allclose(scipy.special.softmax(scores, axis=1), model.predict_proba(X))
    moved, _ = model._scores_and_pullback(X + np.eye(6)[2])
    assert_allclose(pullback(scores)[:, 2], (scores * (moved - scores)).sum(axis=1))


@pytest.mark.parametrize("n_classes", [2, 12])
def test_same_bits_on_any_threads(n_classes):
    X, y, _ = make_rows((5000, 40), n_classes)
    assert_same_bits_on_any_threads(lambda: LogisticRegression().fit(X, y).coef_)


def test_can_be_interrupted():
    X, y, _ = make_rows((4000, 300), 40)
    assert_interruptible(lambda: LogisticRegression(C=1e9, tol=0, max_iter=10**9).fit(X, y))


@pytest.mark.slow
def test_published_fashion_mnist_accuracy(load_split):
    data = load_split("fashion_mnist", dtype=np.float32)
    accuracy = LogisticRegression().fit(data.X_train, data.y_train).score(data.X_test, data.y_test)
    print(f"accuracy {accuracy}")
    assert accuracy >= 0.841 - 0.01


def test_warns_that_no_penalty_ignores_c():
    with pytest.warns(UserWarning, match="ignore the C"):
        LogisticRegression(penalty=None, C=4).fit([[0], [1], [2], [3]], [0, 1, 0, 1])


def test_liblinear_gives_float64_coefficients():
    model = LogisticRegression(solver="liblinear").fit(np.eye(2, dtype=np.float32), [0, 1])
    assert model.coef_.dtype == np.float64
