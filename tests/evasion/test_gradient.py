import numpy as np
import pytest
import sklearn.neural_network
import sklearn.svm

from fastml.discriminant_analysis import LinearDiscriminantAnalysis
from fastml.evasion import fgsm, minimal_perturbation, pgd, robustness_curve, shift_prediction
from fastml.linear_model import LogisticRegression
from fastml.naive_bayes import GaussianNB
from fastml.neural_network import CNNClassifier, MLPClassifier
from fastml.svm import SVC, SVR
from tests.evasion.models import NORMS, OnlyPredict, blobs, grid, length

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

NETWORK = {"hidden_layer_sizes": (12,), "solver": "lbfgs", "max_iter": 40, "random_state": 0}
MODELS = {
    "logistic": LogisticRegression(C=30),
    "lda": LinearDiscriminantAnalysis(),
    "bayes": GaussianNB(),
    "svc": SVC(gamma=5),
    "mlp": MLPClassifier(**NETWORK),
    "their svc": sklearn.svm.SVC(gamma=5),
    "their mlp": sklearn.neural_network.MLPClassifier(**NETWORK),
}
PLANE = grid(*[np.linspace(0, 1, 151)] * 2)


@pytest.fixture(scope="module", params=MODELS)
def plane(request):
    """A model of two columns, some rows, and the model's labels for a fine grid."""
    X, y = blobs(width=2, seed=3)
    model = MODELS[request.param].fit(X, y)
    return model, X[:20], model.predict(PLANE)


def nearest_on_grid(plane, norm, target=None):
    model, X, labels = plane
    fooling = labels != model.predict(X)[:, None] if target is None else labels == target
    return np.where(fooling, length(PLANE - X[:, None], norm), np.inf).min(axis=1)


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("target", [None, 1])
def test_pgd_fools_the_rows_that_a_grid_shows_to_be_open(plane, norm, target):
    model, X, _ = plane
    result = pgd(model, X, eps=0.12, norm=norm, bounds=(0, 1), target=target, random_state=0)
    assert (length(result.X - X, norm) <= 0.12 + 1e-15).all()
    labels = model.predict(result.X)
    truth = labels != model.predict(X) if target is None else labels == target
    np.testing.assert_array_equal(result.success, truth)
    assert result.success[nearest_on_grid(plane, norm, target) <= 0.11].all()


@pytest.mark.parametrize("norm", NORMS)
def test_minimal_perturbation_is_as_close_as_a_grid(plane, norm):
    model, X, _ = plane
    result = minimal_perturbation(model, X, norm=norm, bounds=(0, 1))
    assert result.method in ("linear", "szegedy")
    assert (model.predict(result.X) != model.predict(X)).all()
    assert np.quantile(result.distance / nearest_on_grid(plane, norm), 0.9) < 1.01


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize(("method", "excess"), [("szegedy", 1.005), ("decision", 1.15)])
def test_general_searches_approach_the_linear_optimum(norm, method, excess):
    X, y = blobs(n_classes=2, width=8)
    model, options = LogisticRegression(C=30).fit(X, y), {"norm": norm, "bounds": (0, 1)}
    exact = minimal_perturbation(model, X[:12], **options)
    found = minimal_perturbation(model, X[:12], method=method, random_state=0, **options)
    assert (exact.lower_bound <= found.distance).all()
    assert (found.distance / exact.distance).mean() < excess


class Saturated:
    classes_ = np.array([0, 1])

    def __init__(self, slope):
        self.slope = slope

    def predict(self, X):
        return (X[:, 0] > 0.5).astype(int)

    def _scores_and_pullback(self, X):
        return np.eye(2)[self.predict(X)] * 1e300, lambda weights: np.full(X.shape, self.slope)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("slope", [0, np.nan, np.inf, 1e-320])
def test_a_flat_gradient_gives_finite_rows_and_a_true_verdict(norm, slope):
    model, X = Saturated(slope), blobs()[0][:30]
    for attack in (fgsm, pgd):
        result = attack(model, X, eps=0.1, norm=norm)
        assert (length(result.X - X, norm) <= 0.1 + 1e-15).all()
        np.testing.assert_array_equal(result.success, model.predict(result.X) != model.predict(X))
    result = minimal_perturbation(model, X[:4], norm=norm, random_state=0, max_queries=300)
    assert (model.predict(result.X) != model.predict(X[:4])).all()


def test_restarts_leave_a_flat_start():
    X = np.full((40, 1), 0.49)
    assert not pgd(Saturated(0), X, eps=0.1, restarts=0).success.any()
    assert pgd(Saturated(0), X, eps=0.1, restarts=20, random_state=0).success.all()


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("hide", [False, True])
def test_shift_of_a_kernel_regressor_matches_a_grid(norm, hide):
    X = blobs(width=2)[0]
    model, X = SVR(gamma=4).fit(X, np.sin(6 * X[:, 0]) + 3 * X[:, 1] ** 2), X[:10]
    rises = model.predict(PLANE) - model.predict(X)[:, None]
    expected = np.where(length(PLANE - X[:, None], norm) <= 0.1, rises, 0).max(axis=1)
    options = {"eps": 0.1, "norm": norm, "bounds": (0, 1), "random_state": 0}
    result = shift_prediction(OnlyPredict(model) if hide else model, X, direction="up", **options)
    assert result.method == ("decision" if hide else "gradient")
    assert (length(result.X - X, norm) <= 0.1 + 1e-15).all()
    np.testing.assert_allclose(result.shift, model.predict(result.X) - model.predict(X))
    assert (result.shift >= 0.98 * expected).all()


def test_images_keep_their_shape_and_precision():
    X, y = blobs(n_classes=2, n_rows=60, width=64)
    X = X.reshape(-1, 8, 8).astype(np.float32)
    model, mask = CNNClassifier(max_iter=5, random_state=0).fit(X, y), np.tri(8, dtype=bool)
    result = pgd(model, X[:6], eps=0.9, bounds=(0, 1), mutable=mask, steps=5)
    assert (result.X.shape, result.X.dtype) == ((6, 8, 8), np.float32)
    np.testing.assert_array_equal(result.X[:, ~mask], X[:6, ~mask])
    assert result.success.all()


def test_linear_curve_counts_the_margins():
    X, y = blobs(n_classes=2)
    model, budgets = LogisticRegression().fit(X, y), np.array([0.1, 0, 0.05, 0.2])
    margins = model.decision_function(X) * (2 * y - 1) / abs(model.coef_).sum()
    curve = robustness_curve(model, X, y, budgets=budgets)
    np.testing.assert_array_equal(curve.accuracy, (margins > budgets[:, None]).mean(axis=1))
    np.testing.assert_array_equal(curve.certified_accuracy, curve.accuracy)
    assert curve.clean_accuracy == model.score(X, y)


def test_curves_by_pgd_and_by_minimal_changes_agree():
    X, y = blobs(n_rows=60)
    model = SVC(gamma=3).fit(X, y)
    minimal = robustness_curve(model, X, y)
    by_pgd = robustness_curve(model, X, y, budgets=minimal.budgets[::4], random_state=0)
    assert (minimal.method, by_pgd.method) == ("szegedy", "pgd")
    assert minimal.accuracy[0] == model.score(X, y)
    assert minimal.accuracy[-1] <= 0.05
    np.testing.assert_allclose(by_pgd.accuracy, minimal.accuracy[::4], atol=0.04)


@pytest.mark.parametrize("norm", NORMS)
def test_szegedy_reaches_a_target_among_several_rivals(norm):
    X, y = blobs(n_classes=5, width=8)
    model, options = LogisticRegression(C=30).fit(X, y), {"norm": norm, "target": 2}
    exact = minimal_perturbation(model, X[:15], **options)
    found = minimal_perturbation(model, X[:15], method="szegedy", **options)
    assert exact.distance.sum() <= found.distance.sum() <= 1.05 * exact.distance.sum()
