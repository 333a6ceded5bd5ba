"""Arrays of over 2**31 cells, in which all that matters lies past that mark.

The rows before it are zeros that are never written, so the system gives them no memory.
"""

import numpy as np
import pytest

from fastml._base.memory import memory_limit
from fastml.cluster import KMeans
from fastml.decomposition import PCA
from fastml.discriminant_analysis import LinearDiscriminantAnalysis
from fastml.linear_model import Lasso, LinearRegression, LogisticRegression, SGDRegressor
from fastml.metrics import pairwise_distances
from fastml.naive_bayes import GaussianNB, MultinomialNB
from fastml.neighbors import NearestNeighbors
from fastml.tree import DecisionTreeClassifier
from tests import catalogue

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(memory_limit() < 16e9, reason="needs 16 GB"),
    pytest.mark.filterwarnings("ignore::UserWarning"),
]
WIDTH = 128
N_ZEROS = 2**31 // WIDTH
TAIL = np.random.default_rng(0).integers(1, 9, (1000, WIDTH)).astype(np.float32)
SLOPES = np.linspace(-1, 1, WIDTH)


def after_zeros(tail):
    whole = np.zeros((N_ZEROS + len(tail), *tail.shape[1:]), tail.dtype)
    whole[N_ZEROS:] = tail
    return whole


@pytest.fixture
def X():
    return after_zeros(TAIL)


@pytest.fixture
def is_tail():
    return after_zeros(np.ones(len(TAIL), np.int8))


def test_the_last_cell_is_checked(X):
    X[-1, -1] = np.nan
    with pytest.raises(ValueError, match=f"NaN.*row {len(X) - 1}, column {WIDTH - 1}"):
        KMeans(2).fit(X)


@pytest.mark.parametrize("model", [LinearRegression(), Lasso(1e-12, tol=1e-10)], ids=repr)
def test_least_squares(X, model):
    np.testing.assert_allclose(model.fit(X, after_zeros(TAIL @ SLOPES)).coef_, SLOPES, atol=1e-3)


def test_gradient_descent(X):
    # Without a penalty or an intercept, a row of zeros changes nothing.
    options = {"learning_rate": "constant", "eta0": 1e-4, "max_iter": 1, "shuffle": False}
    model = SGDRegressor(penalty=None, fit_intercept=False, **options)
    expected = model.fit(TAIL, TAIL @ SLOPES).coef_
    np.testing.assert_allclose(model.fit(X, after_zeros(TAIL @ SLOPES)).coef_, expected, atol=1e-5)


def test_logistic_regression(X):
    # Without an intercept, a row of zeros adds a constant to the loss.
    model, labels = LogisticRegression(C=0.01, fit_intercept=False, tol=1e-10), TAIL @ SLOPES > 0
    expected = model.fit(TAIL.astype(float), labels).coef_
    np.testing.assert_allclose(model.fit(X, after_zeros(labels)).coef_, expected, atol=1e-3)


def test_principal_components(X):
    rows = TAIL.astype(float)
    mean = rows.sum(axis=0) / len(X)
    scatter = rows.T @ rows - len(X) * np.outer(mean, mean)
    expected = np.linalg.eigvalsh(scatter)[:-3:-1] / (len(X) - 1)
    np.testing.assert_allclose(PCA(2).fit(X).explained_variance_, expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("model", "name", "expected"),
    [
        (GaussianNB(), "theta_", TAIL.mean(axis=0)),
        (LinearDiscriminantAnalysis(), "means_", TAIL.mean(axis=0)),
        (MultinomialNB(), "feature_count_", TAIL.sum(axis=0)),
    ],
    ids=["GaussianNB", "LDA", "MultinomialNB"],
)
def test_class_sums(X, is_tail, model, name, expected):
    np.testing.assert_allclose(getattr(model.fit(X, is_tail), name)[1], expected, rtol=1e-5)


def test_k_means(X, is_tail):
    model = KMeans(2, init=X[[0, -1]]).fit(X)
    np.testing.assert_array_equal(model.labels_, is_tail)
    np.testing.assert_allclose(model.cluster_centers_[1], TAIL.mean(axis=0), rtol=1e-5)


def test_neighbours(X):
    distances, indices = NearestNeighbors(n_neighbors=1).fit(X).kneighbors(TAIL[-3:])
    assert indices.ravel().tolist() == list(range(len(X) - 3, len(X)))
    assert not distances.any()


def test_a_tree(X, is_tail):
    tree = DecisionTreeClassifier(max_depth=1).fit(X, is_tail).tree_
    assert (tree.threshold[0], *tree.n_node_samples) == (0.5, len(X), N_ZEROS, len(TAIL))


@pytest.mark.parametrize("name", ["Ridge", "SVR", "RandomForestRegressor", "MLPRegressor"])
def test_predictions(X, name):
    model = catalogue.fit(name, TAIL[:20], TAIL[:20] @ SLOPES)
    found = model.predict(X)[N_ZEROS - 1 :]
    np.testing.assert_allclose(found, model.predict(X[N_ZEROS - 1 :]), atol=1e-3)


def test_a_matrix_of_distances():
    places = np.arange(46_400, dtype=np.float32)
    distances = pairwise_distances(places[:, None], places[:, None] + 1, metric="l1")
    assert distances.size > 2**31
    np.testing.assert_array_equal(distances[-1], np.abs(places[-1] - places - 1))
