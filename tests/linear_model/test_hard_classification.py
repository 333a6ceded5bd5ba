"""Linear classifiers, Huber and SGD on hard matrices: the optimum, or else a warning."""

import dask.array as da
import numpy as np
import pytest
import scipy.optimize
import scipy.special
from sklearn.exceptions import ConvergenceWarning

from fastml import distributed
from fastml._solvers._convex import _directions
from fastml.linear_model import HuberRegressor, LogisticRegression, SGDClassifier, SGDRegressor
from fastml.privacy import PrivateLogisticRegression
from fastml.svm import LinearSVC
from tests.hard_designs import KINDS, hard_design
from tests.linear_model.precise_optimum import (
    excess_over_optimum,
    hinge_excess,
    huber,
    log_loss,
    squared_hinge,
)

pytestmark = pytest.mark.filterwarnings("error")

FORMS = {
    "dense": {"shape": (30, 4)},
    "sparse": {"shape": (30, 4), "sparse": True, "weighted": True},
    "float32": {"shape": (30, 4), "dtype": "f4"},
    "wide": {"shape": (6, 8)},
}
every_kind = pytest.mark.parametrize("kind", KINDS)
every_form = pytest.mark.parametrize("form", FORMS)


def coef_of(model):
    return np.column_stack([model.coef_, model.intercept_]).astype(float)


def logistic_excess(model, X, labels, weights=None):
    strength = np.append(np.full(X.shape[1], model.alpha), 0.0)
    l1, l2 = model.l1_ratio * strength, (1 - model.l1_ratio) * strength
    return excess_over_optimum(log_loss(labels), X, weights, coef_of(model), l1=l1, l2=l2)


@every_kind
@every_form
@pytest.mark.parametrize(("l1_ratio", "n_classes"), [(0, 2), (0, 3), (1, 2), (0.5, 3)])
def test_logistic_regression_reaches_the_optimum(kind, form, l1_ratio, n_classes):
    design = hard_design(kind, **FORMS[form])
    labels = design.labels(n_classes)
    model = LogisticRegression(l1_ratio=l1_ratio).fit(design.X, labels, design.weights)
    assert logistic_excess(model, design.dense, labels, design.weights) < 2e-6


@pytest.mark.parametrize("kind", ["timestamp", "offsets"])
def test_the_precise_optimum_is_found_from_a_wrong_fit(kind):
    design = hard_design(kind, **FORMS["sparse"], seed=5)
    labels, strength = design.labels(3), [0.5] * 4 + [0]
    fits = [LogisticRegression(l1_ratio=0.5, C=C) for C in (0.5, 1)]
    wrong, right = (fit.fit(design.X, labels, design.weights) for fit in fits)

    def objective(model):
        losses = -model.predict_log_proba(design.X)[np.arange(len(labels)), labels]
        return design.weights @ losses + np.sum(abs(model.coef_) / 2 + model.coef_**2 / 4)

    excess = excess_over_optimum(
        log_loss(labels), design.dense, design.weights, coef_of(wrong), l1=strength, l2=strength
    )
    assert excess == pytest.approx(objective(wrong) / objective(right) - 1, rel=1e-4)


@every_kind
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_steps_without_the_whole_hessian_reach_it_too(kind, l1_ratio, monkeypatch):
    monkeypatch.setattr(_directions, "_PASSES_PER_STEP", 0)
    monkeypatch.setattr(_directions, "_PASSES_PER_SPARSE_STEP", 0)
    design = hard_design(kind, **FORMS["sparse"], seed=1)
    model = LogisticRegression(l1_ratio=l1_ratio).fit(design.X, design.labels(), design.weights)
    assert logistic_excess(model, design.dense, design.labels(), design.weights) < 1e-5


@every_kind
@every_form
@pytest.mark.parametrize("penalty", ["l2", "l1"])
def test_the_squared_hinge_reaches_the_optimum(kind, form, penalty):
    design = hard_design(kind, **FORMS[form])
    model = LinearSVC(penalty).fit(design.X, design.labels(), design.weights)
    loss, strength = squared_hinge(design.labels()), {penalty: 1.0}
    assert (
        excess_over_optimum(loss, design.dense, design.weights, coef_of(model), **strength) < 2e-6
    )


@every_kind
@every_form
def test_the_hinge_reaches_the_optimum(kind, form):
    design = hard_design(kind, **FORMS[form])
    model = LinearSVC(loss="hinge", tol=1e-6).fit(design.X, design.labels(), design.weights)
    assert hinge_excess(design.dense, design.labels(), design.weights, coef_of(model)) < 1e-5


@every_kind
@pytest.mark.parametrize("form", ["dense", "sparse"])
def test_huber_reaches_the_optimum(kind, form):
    design = hard_design(kind, **FORMS[form] | {"weighted": False})
    model = HuberRegressor().fit(design.X, design.y, design.weights)
    coef = np.zeros((2, 5))
    coef[0], coef[1, -1] = np.append(model.coef_, model.intercept_), model.scale_
    free, l2 = np.array([[True] * 5, [False] * 4 + [True]]), np.array([2e-4] * 4 + [0])
    loss = huber(design.y, model.epsilon)
    assert excess_over_optimum(loss, design.dense, design.weights, coef, l2=l2, free=free) < 2e-6


@pytest.mark.parametrize("kind", ["plain", "mixed_scales", "outlying_rows"])
def test_huber_is_least_absolute_deviations_where_a_few_rows_hold_most_weight(kind):
    design = hard_design(kind, **FORMS["sparse"])
    model = HuberRegressor(alpha=0).fit(design.X, design.y, design.weights)
    # The dual linear programme, on columns of one size.
    columns = np.column_stack(
        [design.dense / np.median(abs(design.dense), axis=0).clip(1), np.ones(30)]
    )
    limits = np.column_stack([-design.weights, design.weights])
    least = -scipy.optimize.linprog(-design.y, A_eq=columns.T, b_eq=np.zeros(5), bounds=limits).fun
    assert model.scale_ < 1e-6
    assert design.weights @ abs(design.y - model.predict(design.X)) == pytest.approx(least, 1e-5)


def classes_of_normal_rows(n_rows, width, n_classes, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, width))
    scores = X @ rng.normal(size=(width, n_classes)) + rng.gumbel(size=(n_rows, n_classes))
    return X, scores.argmax(axis=1)


@pytest.mark.parametrize("seed", range(2))
def test_forty_rows_in_the_wrong_unit(seed):
    X, labels = classes_of_normal_rows(2000, 30, 8, seed)
    X[:40] *= 1e4
    model = LogisticRegression().fit(X, labels)
    errors = scipy.special.softmax(model.decision_function(X), axis=1) - np.eye(8)[labels]
    # The penalty's curvature is 1, so the objective is within |gradient|^2 / 2 of its least.
    assert np.square(errors.T @ X + model.coef_).sum() / 2 < 1e-3
    assert np.abs(errors.sum(axis=0)).max() < 1e-4


@pytest.mark.parametrize("size", [1e9, -1e11, 1e18])
@pytest.mark.parametrize("row", range(3))
def test_one_huge_cell(size, row):
    X, labels = classes_of_normal_rows(30, 3, 2, seed=row)
    X[row, row] = size
    model = LinearSVC(loss="hinge").fit(X, labels)
    assert hinge_excess(X, labels, None, coef_of(model)) < 1e-4
    for l1_ratio in (0, 1):
        assert (
            logistic_excess(LogisticRegression(l1_ratio=l1_ratio).fit(X, labels), X, labels) < 2e-6
        )


@pytest.mark.parametrize(("l1_ratio", "n_classes"), [(0, 3), (1, 2)])
def test_huge_rows_on_dask(l1_ratio, n_classes):
    X, labels = classes_of_normal_rows(40, 3, n_classes, seed=0)
    X[:5] *= 1e9
    model = distributed.fit(
        LogisticRegression(l1_ratio=l1_ratio), da.from_array(X, (20, 3)), da.from_array(labels, 20)
    )
    assert logistic_excess(model, X, labels) < 2e-6


def test_too_few_steps_warn():
    design = hard_design("outlying_rows")
    for model in (LogisticRegression(), LinearSVC(), LinearSVC(loss="hinge"), HuberRegressor()):
        with pytest.warns(ConvergenceWarning):
            model.set_params(max_iter=2).fit(design.X, design.labels(3))


def test_float32_coefficients_widen_only_where_rounding_would_spoil_them():
    for kind, dtype in (("plain", np.float32), ("offsets", np.float64)):
        design = hard_design(kind, dtype="f4")
        assert LogisticRegression().fit(design.X, design.labels(4)).coef_.dtype == dtype


@pytest.mark.parametrize("kind", ["outlying_rows", "huge_cell", "timestamp"])
def test_a_descent_that_huge_cells_throw_off_warns(kind):
    plain, hard = hard_design("plain", (300, 7)), hard_design(kind, (300, 7))
    for model in (SGDClassifier("log_loss", random_state=0), SGDRegressor("huber", random_state=0)):
        model.fit(plain.X, plain.labels(3))
        with pytest.warns(ConvergenceWarning, match="stalled far from the optimum|Maximum number"):
            model.fit(hard.X, hard.labels(3))


def test_a_private_fit_sees_a_huge_cell_as_its_bound():
    X, labels = classes_of_normal_rows(300, 3, 2, seed=0)
    X[0, 0], X[1] = 1e11, 1e4 * X[1]
    options = {"epsilon": 5, "bounds": (-4, 4), "classes": [0, 1], "random_state": 0}
    with pytest.warns(UserWarning, match="is seeded"):
        first, second = (
            PrivateLogisticRegression(**options).fit(rows, labels) for rows in (X, X.clip(-4, 4))
        )
    np.testing.assert_array_equal(first.coef_, second.coef_)
