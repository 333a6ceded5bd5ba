import numpy as np
import pytest
import scipy.sparse
import sklearn.linear_model as theirs
from sklearn.exceptions import ConvergenceWarning

import fastml.linear_model as ours
from fastml.linear_model import Perceptron, SGDClassifier, SGDRegressor
from tests import support

rng = np.random.default_rng(0)
X = rng.normal(size=(120, 7)) * (rng.random((120, 7)) < 0.6)
VALUES = X @ [1, -2, 0, 0, 0.5, 0, 3] + 1 + 0.3 * rng.normal(size=120)
LABELS = np.array(["low", "mid", "high"])[np.digitize(VALUES, [0, 2])]
WEIGHTS = rng.uniform(0.5, 1.5, 120)
IN_ORDER = {"shuffle": False, "tol": None, "max_iter": 3, "alpha": 0.01}
FORMS = [np.asarray, scipy.sparse.csr_matrix]
SHARED = [
    {"penalty": None},
    {"penalty": "l1"},
    {"penalty": "elasticnet", "fit_intercept": False},
    {"average": True},
    {"average": 150},
    {"average": 10_000},
    {"learning_rate": "constant"},
    {"learning_rate": "invscaling"},
    {"loss": "huber", "learning_rate": "optimal"},
    {"loss": "epsilon_insensitive"},
    {"loss": "squared_epsilon_insensitive", "learning_rate": "constant"},
]
CASES = [
    *(("SGDRegressor", options) for options in SHARED),
    *(("SGDClassifier", options) for options in SHARED),
    *(("SGDClassifier", {"loss": loss}) for loss in ("log_loss", "modified_huber")),
    ("SGDClassifier", {"loss": "squared_hinge", "learning_rate": "constant"}),
    ("SGDClassifier", {"class_weight": "balanced"}),
    *(("SGDClassifier", {"learning_rate": rule, "penalty": None}) for rule in ("pa1", "pa2")),
    ("SGDRegressor", {"learning_rate": "pa2", "penalty": None, "loss": "epsilon_insensitive"}),
    ("Perceptron", {}),
    ("Perceptron", {"penalty": "l2", "eta0": 0.5}),
]


def assert_same_weights(model, reference, tolerance=1e-8):
    for name in ("coef_", "intercept_"):
        found, expected = getattr(model, name), getattr(reference, name)
        np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("model", [SGDRegressor(), SGDClassifier(), Perceptron()], ids=str)
def test_estimator_checks(model):
    reason = "a row with twice the weight is one long step, not two; scikit-learn fails too"
    checks = (f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse"))
    support.assert_passes_estimator_checks(model, dict.fromkeys(checks, reason))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("name", "options"), CASES, ids=str)
def test_rows_in_order_give_scikit_learns_weights(name, options, form):
    for y in [VALUES] if name == "SGDRegressor" else [LABELS, VALUES > 0]:
        model, reference = (
            getattr(library, name)(**IN_ORDER, **options).fit(form(X), y, sample_weight=WEIGHTS)
            for library in (ours, theirs)
        )
        assert_same_weights(model, reference)
        assert (model.coef_.shape, model.t_) == (reference.coef_.shape, reference.t_)
        assert hasattr(model, "predict_proba") == hasattr(reference, "predict_proba")
        if hasattr(model, "predict_proba"):
            np.testing.assert_allclose(
                model.predict_proba(X), reference.predict_proba(X), atol=1e-7
            )


@pytest.mark.parametrize("batch_size", [7, 1100, None])
def test_minibatches_follow_the_textbook_steps(simd, batch_size):
    rows, values = np.tile(X, (20, 1)), np.tile(VALUES, 20)
    coef, intercept, history = np.zeros(7), 0.0, []
    for first in 3 * list(range(0, len(rows), size := batch_size or len(rows))):
        batch = slice(first, first + size)
        errors = rows[batch] @ coef + intercept - values[batch]
        coef = coef - 0.1 * (errors @ rows[batch] / len(errors) + 0.01 * coef)
        intercept -= 0.1 * errors.mean()
        history.append([*coef, intercept])
    for form, average in [(FORMS[0], False), (FORMS[1], False), (FORMS[1], True)]:
        options = {"learning_rate": "constant", "eta0": 0.1, "average": average}
        model = SGDRegressor(batch_size=batch_size, **options, **IN_ORDER).fit(form(rows), values)
        expected = np.mean(history, axis=0) if average else history[-1]
        np.testing.assert_allclose([*model.coef_, *model.intercept_], expected, atol=1e-10)


def test_full_batch_descent_reaches_the_elastic_nets_optimum():
    penalty = {"alpha": 0.1, "l1_ratio": 0.5}
    steps = {"learning_rate": "constant", "eta0": 0.5, "tol": None, "max_iter": 500}
    model = SGDRegressor(penalty="elasticnet", batch_size=None, **penalty, **steps).fit(X, VALUES)
    assert_same_weights(model, theirs.ElasticNet(tol=1e-14, **penalty).fit(X, VALUES))
    objective = np.mean((model.predict(X) - VALUES) ** 2) / 2
    objective += 0.05 * np.abs(model.coef_).sum() + 0.025 * model.coef_ @ model.coef_
    assert model.loss_curve_[-1] == pytest.approx(objective)
    assert len(model.loss_curve_) == 500


@pytest.mark.parametrize("average", [False, 130])
def test_partial_fits_continue_each_other(average):
    whole = SGDClassifier(average=average, **IN_ORDER).fit(X, LABELS)
    online = SGDClassifier(average=average, **IN_ORDER)
    for rows in 3 * np.array_split(np.arange(120), 4):
        online.partial_fit(X[rows], LABELS[rows], classes=np.unique(LABELS))
    assert_same_weights(online, whole)
    assert len(online.loss_curve_) == 12


def test_rows_without_weight_are_left_out():
    kept = rng.random(120) < 0.5
    weighted = SGDRegressor(**IN_ORDER).fit(
        np.where(kept[:, None], X, 1e300), VALUES, None, None, kept
    )
    assert_same_weights(weighted, SGDRegressor(**IN_ORDER).fit(X[kept], VALUES[kept]), 0)


def test_the_perceptron_separates_what_can_be_separated():
    scores = X @ np.arange(7)
    rows, labels = X[np.abs(scores) > 1], scores[np.abs(scores) > 1] > 0
    model = Perceptron(tol=None, max_iter=200).fit(rows, labels)
    assert model.score(rows, labels) == 1
    assert model.loss_curve_[-1] == 0


@pytest.mark.parametrize("options", [{}, {"early_stopping": True}, {"learning_rate": "adaptive"}])
def test_stopping_rules_stop_near_scikit_learns_score(options):
    for name, y in [("SGDRegressor", VALUES), ("SGDClassifier", VALUES > 0)]:
        model, reference = (
            getattr(library, name)(random_state=0, **options).fit(X, y)
            for library in (ours, theirs)
        )
        assert model.n_iter_ < 1000
        assert model.score(X, y) > reference.score(X, y) - 0.06


def test_warnings_and_errors():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        SGDRegressor(max_iter=2).fit(X, VALUES)
    with pytest.raises(ValueError, match="diverged"):
        (model := SGDRegressor()).fit(X * 1e200, VALUES)
    assert not hasattr(model, "coef_")
    with pytest.raises(ValueError, match="coef_init does not match"):
        SGDClassifier().fit(X, LABELS, coef_init=np.zeros(7))
    with pytest.raises(ValueError, match="only works with loss"):
        SGDRegressor(learning_rate="pa1").fit(X, VALUES)


def test_a_hook_sees_current_weights_and_rewrites_the_rows():
    seen = []

    def double(model, rows, codes):
        seen.append(model._scores_and_pullback(rows)[0])
        return 2 * rows

    hooked = SGDClassifier(batch_size=10, **IN_ORDER)._fit_with_hook(X, LABELS, double)
    assert_same_weights(hooked, SGDClassifier(batch_size=10, **IN_ORDER).fit(2 * X, LABELS))
    assert [scores.any() for scores in seen] == [False, True, True, True, True, True]


@pytest.mark.parametrize("labels", [LABELS, VALUES > 0], ids=["classes", "blocks"])
def test_same_bits_on_any_threads(labels):
    model = SGDClassifier(batch_size=None, random_state=0, tol=None, max_iter=3)
    rows, labels = np.tile(X, (200, 1)).astype(np.float32), np.tile(labels, 200)
    support.assert_same_bits_on_any_threads(lambda: model.fit(rows, labels).coef_)
