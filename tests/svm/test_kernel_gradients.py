import numpy as np
import pytest
import scipy.sparse

from fastml._base.protocols import Differentiable
from fastml.svm import SVC, SVR
from tests.svm.optimality import blobs


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid"])
@pytest.mark.parametrize(("estimator", "n_classes"), [(SVC, 2), (SVC, 4), (SVR, 3)])
@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array])
def test_pullback_equals_finite_differences(kernel, estimator, n_classes, layout):
    X, y = blobs(140, 4, n_classes)
    model = estimator(kernel=kernel, coef0=0.5).fit(layout(X[:80]), y[:80])
    assert isinstance(model, Differentiable)
    test = X[80:]
    scores, pullback = model._scores_and_pullback(test)
    assert scores.shape == (60, n_classes if estimator is SVC else 1)
    weights = np.random.default_rng(0).normal(size=scores.shape)

    def total(rows):
        return (weights * model._scores_and_pullback(rows)[0]).sum(axis=1)

    expected = [(total(test + step) - total(test - step)) / 2e-6 for step in np.eye(4) * 1e-6]
    np.testing.assert_allclose(pullback(weights), np.transpose(expected), atol=1e-6)


@pytest.mark.parametrize("break_ties", [False, True])
def test_scores_are_largest_at_the_prediction(break_ties):
    test = np.random.default_rng(0).uniform(-8, 8, (3000, 2))
    model = SVC(kernel="linear", break_ties=break_ties).fit(*blobs(80, 2, 5))
    np.testing.assert_array_equal(
        model._scores_and_pullback(test)[0].argmax(1), model.predict(test)
    )


def test_two_scores_differ_by_the_decision():
    X, y = blobs(50)
    model = SVC().fit(X, y)
    scores, _ = model._scores_and_pullback(X)
    np.testing.assert_allclose(scores[:, 1] - scores[:, 0], model.decision_function(X))


def test_a_supplied_kernel_has_no_gradient():
    X, y = blobs(20)
    with pytest.raises(ValueError, match="no gradient"):
        SVC(kernel="precomputed").fit(X @ X.T, y)._scores_and_pullback(X @ X.T)
