import warnings

import numpy as np
import pytest
import scipy.sparse
from sklearn import svm

from fastml import from_sklearn
from tests.svm.optimality import blobs, waves

KERNELS = ["linear", "poly", "rbf", "sigmoid"]
LAYOUTS = [np.asarray, scipy.sparse.csr_matrix]


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("n_classes", [2, 4])
def test_classifier(kernel, layout, n_classes):
    X, y = blobs(150, 5, n_classes)
    theirs = svm.SVC(kernel=kernel, coef0=0.3).fit(layout(X[:90]), np.array(list("abcd"))[y[:90]])
    ours = from_sklearn(theirs)
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-10)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_regressor(kernel, layout):
    X, y = waves(100)
    theirs = svm.SVR(kernel=kernel).fit(layout(X), y)
    np.testing.assert_allclose(from_sklearn(theirs).predict(X), theirs.predict(X), atol=1e-10)


def test_precomputed_kernel():
    X, y = blobs(60, 3, 3)
    theirs = svm.SVC(kernel="precomputed").fit(X @ X.T, y)
    np.testing.assert_array_equal(from_sklearn(theirs).predict(X @ X.T), theirs.predict(X @ X.T))


def test_platt_probabilities_are_left_behind():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        theirs = svm.SVC(probability=True).fit(*blobs(40))
    assert not hasattr(from_sklearn(theirs), "predict_proba")


def test_a_callable_kernel_is_refused():
    with pytest.raises(ValueError, match="callable kernel"):
        from_sklearn(svm.SVC(kernel=lambda A, B: A @ B.T).fit(*blobs(20)))
