"""Fits that are large enough to start with L-BFGS, or wide enough to be solved through the rows."""

import numpy as np
import pytest
import scipy.sparse
import scipy.special
from numpy.testing import assert_allclose

from fastml._solvers._convex import _lbfgs, _newton
from fastml.linear_model import LogisticRegression
from fastml.svm import LinearSVC
from tests.hard_designs import KINDS, hard_design
from tests.support import assert_same_bits_on_any_threads

pytestmark = pytest.mark.filterwarnings("error")


def make_rows(shape, n_classes):
    rng = np.random.default_rng(0)
    X = rng.normal(0.5, size=shape) * (rng.random(shape) < 0.6) + rng.normal(size=(shape[0], 1))
    scores = X[:, :3] @ rng.normal(size=(3, n_classes)) + rng.gumbel(size=(len(X), n_classes))
    return X, scores.argmax(axis=1), rng.integers(0, 4, len(X)) / 2


def objective_and_slope(model, X, y, weights):
    """The slope is the largest of the mean objective, as in scikit-learn's stopping rule."""
    coef, is_member = model.coef_.astype(float), y[:, None] == model.classes_
    scores = X @ coef.T + model.intercept_
    if len(coef) == 1:
        scores = np.column_stack([np.zeros(len(y)), scores])
    logs = scipy.special.log_softmax(scores, axis=1)
    errors = (weights[:, None] * (np.exp(logs) - is_member))[:, -len(coef) :]
    slopes = np.append(errors.T @ X + coef / model.C, errors.sum(axis=0) * model.fit_intercept)
    objective = np.sum(coef**2) / (2 * model.C) - weights @ logs[is_member]
    return objective, np.abs(slopes).max() / weights.sum()


def by_newton(monkeypatch, model, *rows):
    monkeypatch.setattr(_newton, "first_order_pays", lambda _: False)
    return model.fit(*rows)


@pytest.mark.parametrize("layout", [np.asarray, np.float32, scipy.sparse.csr_array])
@pytest.mark.parametrize(
    ("shape", "n_classes", "fit_intercept"),
    [((600, 131), 2, True), ((50, 701), 2, False), ((501, 19), 5, True), ((40, 300), 3, True)],
)
def test_lbfgs_alone_meets_the_stopping_rule(
    simd, monkeypatch, layout, shape, n_classes, fit_intercept
):
    monkeypatch.setattr(_newton, "_newton", None)
    X, y, weights = make_rows(shape, n_classes)
    for tol in (1e-4, 1e-6):
        model = LogisticRegression(tol=tol, fit_intercept=fit_intercept).fit(layout(X), y, weights)
        # Float32 coefficients are rounded.
        assert objective_and_slope(model, X, y, weights)[1] <= tol + 3e-7


@pytest.mark.parametrize("n_classes", [2, 3])
def test_tall_data_starts_from_a_sample(monkeypatch, n_classes):
    X, y, weights = make_rows((40_000, 3), n_classes)
    samples, sample = [], _lbfgs._sample
    monkeypatch.setattr(_lbfgs, "_sample", lambda fit: samples.append(sample(fit)) or samples[-1])
    model = LogisticRegression().fit(X, y, weights)
    assert samples[0].extent.n_rows < 5000
    assert objective_and_slope(model, X, y, weights)[1] <= 1e-4
    assert_allclose(
        model.coef_, by_newton(monkeypatch, LogisticRegression(), X, y, weights).coef_, atol=5e-3
    )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_hard_designs_end_where_newtons_method_does(monkeypatch, kind, dtype):
    design = hard_design(kind, (400, 30), dtype=dtype)
    X, y, weights = design.dense.astype(float), design.labels(4), np.ones(400)
    first = LogisticRegression().fit(design.X, y)
    second = by_newton(monkeypatch, LogisticRegression(), design.X, y)
    ours, least = (objective_and_slope(model, X, y, weights)[0] for model in (first, second))
    assert ours <= least * (1 + 2e-4)


def word_counts():
    """Short texts of a few common words and many rare ones, which a line separates."""
    rng = np.random.default_rng(0)
    rows, words = np.repeat(np.arange(1500), 12), rng.zipf(1.2, 1500 * 12) % 3000
    X = scipy.sparse.csr_array((np.ones(len(words)), (rows, words)))
    scores = X @ (rng.normal(size=X.shape[1]) * (rng.random(X.shape[1]) < 0.2))
    return X, (scores > np.quantile(scores, 0.85)).astype(int)


def test_separable_rows_without_a_penalty_stop_at_tol(monkeypatch):
    monkeypatch.setattr(_newton, "_newton", None)
    X, y = word_counts()
    model = LogisticRegression(C=np.inf).fit(X, y)
    assert model.n_iter_[0] <= 10
    objective, slope = objective_and_slope(model, X, y, np.ones(len(y)))
    assert max(objective / len(y) / 10, slope) <= model.tol


@pytest.mark.parametrize(("C", "rare_unit"), [(1, 1), (10, 1), (100, 1), (1000, 1e-3)])
def test_l1_on_word_counts_meets_liblinears_rule_in_few_steps(C, rare_unit):
    X, y = word_counts()
    X = X * np.where(X.sum(axis=0) < 10, rare_unit, 1)
    model = LogisticRegression(solver="liblinear", l1_ratio=1, C=C).fit(X, y)
    rows = scipy.sparse.hstack([X, np.ones((len(y), 1))])

    def violation(coef):
        slopes = C * (scipy.special.expit(rows @ coef) - y) @ rows
        return np.where(coef, abs(slopes + np.sign(coef)), np.maximum(abs(slopes) - 1, 0)).sum()

    coef = np.append(model.coef_, model.intercept_)
    assert violation(coef) <= model.tol * y.mean() * violation(0 * coef)
    assert model.n_iter_[0] <= 16


def test_small_columns_are_fitted_though_their_slopes_start_below_tol():
    X, y, _ = make_rows((2000, 90), 2)
    plain, small = (LogisticRegression(C=np.inf).fit(rows, y) for rows in (X, 1e-12 * X))
    assert_allclose(small.predict_proba(1e-12 * X), plain.predict_proba(X), atol=1e-2)


@pytest.mark.parametrize("layout", [np.asarray, np.float32, scipy.sparse.csr_array])
@pytest.mark.parametrize(("value", "name"), [(np.nan, "NaN"), (np.inf, "infinity")])
@pytest.mark.parametrize("weight", [0, 1])
def test_cells_that_are_not_finite_are_named(layout, value, name, weight):
    X, y, weights = make_rows((600, 131), 2)
    X[7, 3], weights[7] = value, weight
    with pytest.raises(ValueError, match=name):
        LogisticRegression().fit(layout(X), y, weights)


@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("loss", ["log", "squared_hinge"])
def test_l1_on_wide_unscaled_rows_meets_the_optimality_conditions(layout, loss):
    X, y, _ = make_rows((40, 500), 2)
    X *= np.logspace(-1, 3, 500)
    model = LogisticRegression(l1_ratio=1) if loss == "log" else LinearSVC("l1")
    coef, signs = model.set_params(tol=1e-6).fit(layout(X), y).coef_[0], 2 * y - 1
    margins = signs * model.decision_function(X)
    forces = scipy.special.expit(-margins) if loss == "log" else 2 * np.maximum(1 - margins, 0)
    pull = (signs * forces) @ X
    assert 0 < np.count_nonzero(coef) <= 40
    assert_allclose(pull[coef != 0], np.sign(coef[coef != 0]), atol=1e-3)
    assert np.abs(pull).max() <= 1 + 1e-3


@pytest.mark.parametrize(
    ("model", "shape", "n_classes"),
    [
        (LogisticRegression(), (100, 9000), 2),
        (LogisticRegression(), (40_000, 3), 3),
        (LinearSVC(loss="hinge"), (9000, 5), 2),
        (LinearSVC(), (60, 900), 4),
    ],
    ids=repr,
)
def test_same_bits_on_any_threads(model, shape, n_classes):
    X, y, _ = make_rows(shape, n_classes)
    assert_same_bits_on_any_threads(lambda: model.fit(X, y).coef_)
