import pickle
import warnings

import numpy as np
import pytest
import scipy.sparse
import sklearn.svm
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastml.svm import SVC, SVR
from tests.support import assert_passes_estimator_checks
from tests.svm.optimality import blobs, waves, wide_sparse

# As in scikit-learn, weights do not enter gamma="scale", and the solver stops at a tolerance.
WEIGHT_CHECKS = {
    f"check_sample_weight_equivalence_on_{kind}_data": "scikit-learn's class fails it too"
    for kind in ("dense", "sparse")
}


def dense(values):
    return values.toarray() if scipy.sparse.issparse(values) else values


def assert_same_model(ours, theirs):
    for name in ("support_", "support_vectors_", "dual_coef_", "intercept_", "coef_"):
        assert hasattr(ours, name) == hasattr(theirs, name)
        if hasattr(theirs, name):
            mine, expected = getattr(ours, name), getattr(theirs, name)
            assert (type(mine), mine.dtype) == (type(expected), expected.dtype)
            np.testing.assert_allclose(dense(mine), dense(expected), atol=2e-3, err_msg=name)
    assert (ours.shape_fit_, ours.fit_status_) == (theirs.shape_fit_, 0)
    assert np.shape(ours.n_iter_) == np.shape(theirs.n_iter_)


@pytest.mark.parametrize(
    "estimator",
    [SVC(), SVC(probability=True), SVC(kernel="precomputed"), SVR(), SVR(kernel="linear")],
    ids=str,
)
def test_estimator_checks(estimator):
    assert_passes_estimator_checks(estimator, WEIGHT_CHECKS)


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid"])
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_matrix, wide_sparse])
def test_classifier_agrees_with_scikit_learn(kernel, n_classes, layout):
    X, y = blobs(260, 6, n_classes)
    X = X * (np.abs(X) > 0.5)
    train, test, y = layout(X[:160]), layout(X[160:]), y[:160]
    weights = np.linspace(0.5, 2, 160)
    options = {"kernel": kernel, "tol": 1e-8, "class_weight": "balanced", "coef0": 0.2}
    options["gamma"] = 0.02 if kernel == "sigmoid" else "scale"
    ours, theirs = (kind(**options).fit(train, y, weights) for kind in (SVC, sklearn.svm.SVC))
    assert_same_model(ours, theirs)
    np.testing.assert_array_equal(ours.n_support_, theirs.n_support_, strict=True)
    np.testing.assert_allclose(ours.class_weight_, theirs.class_weight_)
    for shape, break_ties in [("ovo", False), ("ovr", False), ("ovr", True)]:
        for model in (ours, theirs):
            model.set_params(decision_function_shape=shape, break_ties=break_ties)
        expected = theirs.decision_function(test)
        np.testing.assert_allclose(ours.decision_function(test), expected, atol=1e-4)
        np.testing.assert_array_equal(ours.predict(test), theirs.predict(test))


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_matrix, wide_sparse])
def test_regressor_agrees_with_scikit_learn(kernel, layout):
    X, y = waves(150)
    X = layout(X)
    ours, theirs = (
        kind(kernel=kernel, gamma="auto", tol=1e-8).fit(X, y) for kind in (SVR, sklearn.svm.SVR)
    )
    assert_same_model(ours, theirs)
    assert ours.n_support_.tolist() == [len(theirs.support_)]
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-4)


def test_tied_votes_follow_scikit_learn():
    X, y = blobs(60, 2, 4, seed=3)
    test = np.random.default_rng(0).uniform(-8, 8, (2000, 2))
    predictions = []
    for break_ties in (False, True):
        ours, theirs = (
            kind(kernel="linear", tol=1e-8, break_ties=break_ties).fit(X, y).predict(test)
            for kind in (SVC, sklearn.svm.SVC)
        )
        np.testing.assert_array_equal(ours, theirs)
        predictions.append(ours)
    assert (predictions[0] != predictions[1]).any()
    with pytest.raises(ValueError, match="break_ties must be False"):
        SVC(break_ties=True, decision_function_shape="ovo").fit(X, y).predict(X)


@pytest.mark.parametrize("estimator", [SVC(tol=1e-9), SVR(tol=1e-9)], ids=str)
def test_supplied_kernels_equal_the_built_in_one(estimator):
    X, y = blobs(500, 4, 3)
    kernels = {
        "poly": X,
        "precomputed": (X @ X.T / 4 + 1) ** 2,
        lambda A, B: (A @ B.T / 4 + 1) ** 2: X,
    }
    built_in, *supplied = (
        cross_val_predict(
            clone(estimator).set_params(kernel=kernel, degree=2, gamma=0.25, coef0=1), rows, y, cv=2
        )
        for kernel, rows in kernels.items()
    )
    for predictions in supplied:
        np.testing.assert_allclose(predictions, built_in, atol=1e-6)


def test_a_callable_kernel_takes_any_objects():
    def shared_letters(first, second):
        return [[len(set(a) & set(b)) for b in second] for a in first]

    words, y = ["abc", "abd", "bca", "xyz", "xyw", "zyx"], list("aaaxxx")
    model = SVC(kernel=shared_letters, probability=True).fit(words, y)
    assert model.predict(["cab", "yz"]).tolist() == ["a", "x"]
    assert model.predict_proba(["cab"])[0, 0] > 0.5
    assert model.support_vectors_.size == 0


def test_malformed_kernels_are_refused():
    X, y = blobs(10)
    with pytest.raises(ValueError, match="square"):
        SVC(kernel="precomputed").fit(X, y)
    with pytest.raises(TypeError, match="Sparse precomputed"):
        SVC(kernel="precomputed").fit(scipy.sparse.csr_array(X @ X.T), y)
    with pytest.raises(ValueError, match="each pair of rows"):
        SVC(kernel=lambda A, B: A).fit(X, y)
    with pytest.raises(ValueError, match="NaN"):
        SVC(kernel=lambda A, B: A @ B.T * np.nan).fit(X, y)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_every_form_of_the_rows_gives_the_same_model(kernel):
    rng = np.random.default_rng(0)
    X = rng.integers(1, 5, (500, 20)) * (rng.random((500, 20)) < 0.3)
    y = (X[:, 0] + X[:, 1] > 1) ^ (rng.random(500) < 0.1)
    strided = np.repeat(X[::-1], 2, axis=1).astype(float)[::-1, ::2]
    strided.flags.writeable = False
    forms = [X.tolist(), X.astype(np.float32), strided, scipy.sparse.coo_array(X.astype("f4"))]
    model = SVC(kernel=kernel, tol=1e-9, C=0.3)
    expected = model.fit(X.astype(float), y).decision_function(X)
    for train in forms:
        model.fit(train, y)
        for test in forms:
            np.testing.assert_allclose(model.decision_function(test), expected, atol=1e-6)


def test_small_sparse_rows_give_the_bits_of_dense_ones():
    X, y = blobs(150, 4, 3)
    sparse = SVC().fit(scipy.sparse.csr_array(X), y)
    np.testing.assert_array_equal(sparse.dual_coef_.toarray(), SVC().fit(X, y).dual_coef_)


def test_very_wide_sparse_rows():
    columns = np.array([5, 2**31 - 2, 5, 7], np.int32)
    X = scipy.sparse.csr_array((np.ones(4), columns, np.arange(5)), shape=(4, 2**31 - 1))
    assert SVC(gamma=1).fit(X, [0, 1, 0, 1]).predict(X).tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear"])
@pytest.mark.parametrize("n_columns", [7, 45])
def test_a_decision_does_not_depend_on_the_other_rows(simd, dtype, kernel, n_columns):
    X, y = blobs(300, n_columns, 3)
    X = X.astype(dtype)
    model = SVC(kernel=kernel, decision_function_shape="ovo").fit(X, y)
    together = model.decision_function(X)
    np.testing.assert_array_equal(model.decision_function(X[261:262]), together[261:262])
    np.testing.assert_allclose(model.decision_function(X.astype(float)), together, atol=1e-5)


def test_weights_equal_repeated_rows():
    X, y = blobs(100, 3, 3)
    counts = np.arange(100) % 3
    model = SVC(gamma=0.5, tol=1e-10, decision_function_shape="ovo")
    weighted = model.fit(X, y, counts).decision_function(X)
    assert counts[model.support_].all()
    repeated = model.fit(X.repeat(counts, axis=0), y.repeat(counts)).decision_function(X)
    np.testing.assert_allclose(weighted, repeated, atol=1e-8)


def test_classes_without_weight_are_never_predicted():
    X, y = blobs(200, 3, 4)
    kept = y >= 2
    model = SVC(gamma=0.5, probability=True).fit(X, y, kept * 1.0)
    np.testing.assert_array_equal(model.predict(X), SVC(gamma=0.5).fit(X[kept], y[kept]).predict(X))
    assert model.n_support_[:2].tolist() == [0, 0]
    with pytest.raises(ValueError, match="same class"):
        SVC().fit(X, y, (y == 1) * 1.0)


def test_bad_input_is_named():
    X, y = blobs(20)
    with pytest.raises(NotFittedError):
        SVC().predict(X)
    with pytest.raises(ValueError, match="1 class"):
        SVC().fit(X, np.zeros(20))
    with pytest.raises(ValueError, match="inconsistent"):
        SVR().fit(X, y[1:])
    with pytest.raises(ValueError, match="'cache_size'"):
        SVR(cache_size=0).fit(X, y)
    with pytest.raises(ValueError, match="overflow"):
        SVC(kernel="poly").fit(X, y).predict(X * 1e200)
    with pytest.raises(MemoryError, match="classes"):
        SVC().fit(np.zeros((2_000_000, 1)), np.arange(2_000_000))


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("n_support_", lambda counts: counts * 1000),
        ("n_support_", lambda counts: counts + np.array([-999, 999, 0])),
        ("n_support_", lambda counts: counts[:2]),
        ("dual_coef_", lambda values: values[:, 1:]),
        ("support_vectors_", lambda values: values[1:]),
        ("support_vectors_", lambda values: values[:, 1:]),
        ("classes_", lambda classes: np.arange(9)),
    ],
)
def test_a_damaged_model_raises(name, damage):
    X, y = blobs(60, 3, 3)
    model = SVC().fit(X, y)
    setattr(model, name, damage(getattr(model, name)))
    with pytest.raises(ValueError, match=r"must|match"):
        model.predict(X)


def test_pipeline_search_and_pickle():
    X, y = blobs(200, 4, 3)
    pipeline = make_pipeline(StandardScaler(), SVC())
    search = GridSearchCV(pipeline, {"svc__C": [1e-4, 1]}, cv=2, n_jobs=2).fit(X, y)
    assert search.best_params_ == {"svc__C": 1}
    restored = pickle.loads(pickle.dumps(search))
    np.testing.assert_array_equal(restored.decision_function(X), search.decision_function(X))


@pytest.mark.slow
def test_published_fashion_mnist_accuracy(load_split):
    X_train, y_train, X_test, y_test = load_split("fashion_mnist", dtype=np.float32)
    accuracy = SVC(C=10).fit(X_train, y_train).score(X_test, y_test)
    print(f"Fashion-MNIST accuracy: {accuracy}")
    assert accuracy >= 0.897 - 0.01


@pytest.mark.parametrize("estimator", [SVC, SVR])
def test_an_asymmetric_kernel_is_made_symmetric(estimator):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 5))
    y, gram, noise = X[:, 0] > 0, X @ X.T, rng.normal(size=(200, 200))
    model = estimator(kernel="precomputed", tol=1e-8, max_iter=1_000_000)
    with pytest.warns(UserWarning, match="differs from its transpose"):
        model.fit(gram + noise - noise.T, y)
    assert model.fit_status_ == 0
    found = model.predict(gram).astype(float)
    np.testing.assert_allclose(found, model.fit(gram, y).predict(gram), atol=1e-5)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model.fit(gram + 1e-14 * noise, y)
