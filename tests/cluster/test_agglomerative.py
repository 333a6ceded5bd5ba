import numpy as np
import pytest
import sklearn.cluster
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.metrics.pairwise import haversine_distances

from fastml.cluster import AgglomerativeClustering
from tests import support

LINKAGES = pytest.mark.parametrize("linkage", ["ward", "single", "complete", "average"])


def normal(rows, features=5):
    return np.random.default_rng(0).normal(size=(rows, features))


def tree(X, linkage, **options):
    return AgglomerativeClustering(linkage=linkage, **options).fit(X).linkage_matrix_


@LINKAGES
def test_estimator_checks(linkage):
    support.assert_passes_estimator_checks(AgglomerativeClustering(linkage=linkage))


@LINKAGES
@pytest.mark.parametrize(
    "X",
    [normal(2), normal(700), normal(150, 300), 1.05 ** np.arange(300.0)[:, None]],
    ids=["pair", "long", "wide", "one pair at a time"],
)
def test_same_tree_as_scipy(simd, linkage, X):
    np.testing.assert_allclose(tree(X, linkage), hierarchy.linkage(X, linkage))


@pytest.mark.parametrize("linkage", ["single", "complete", "average"])
def test_metrics(linkage):
    X = normal(80)
    for metric in ("cityblock", "cosine", "correlation", "sqeuclidean", "canberra", "chebyshev"):
        expected = hierarchy.linkage(X, linkage, metric)
        square = squareform(pdist(X, metric))
        np.testing.assert_allclose(tree(X, linkage, metric=metric), expected)
        np.testing.assert_allclose(tree(square, linkage, metric="precomputed"), expected)
    np.testing.assert_allclose(
        tree(X[:, :2], linkage, metric="haversine"),
        tree(X[:, :2], linkage, metric=haversine_distances),
    )


@LINKAGES
@pytest.mark.parametrize(("count", "height"), [(1, None), (9, None), (200, None), (None, 1.2)])
def test_same_labels_as_scikit_learn(linkage, count, height):
    ours, theirs = (
        kind(count, linkage=linkage, distance_threshold=height).fit(normal(200))
        for kind in (AgglomerativeClustering, sklearn.cluster.AgglomerativeClustering)
    )
    assert ours.n_clusters_ == theirs.n_clusters_
    assert len(set(zip(ours.labels_, theirs.labels_, strict=True))) == ours.n_clusters_
    if linkage != "single":
        np.testing.assert_array_equal(ours.labels_, theirs.labels_)


@LINKAGES
@pytest.mark.parametrize("n_columns", [3, 15])
def test_among_ties_every_merge_joins_a_nearest_pair(linkage, n_columns):
    X = np.random.default_rng(0).integers(0, 3, (30, n_columns)).astype(float)

    def gap(a, b):
        if linkage == "ward":
            squared = np.square(X[a].mean(axis=0) - X[b].mean(axis=0)).sum()
            return np.sqrt(2 * squared / (1 / len(a) + 1 / len(b)))
        return {"single": np.min, "complete": np.max}.get(linkage, np.mean)(cdist(X[a], X[b]))

    clusters = {row: [row] for row in range(len(X))}
    for node, (a, b, height, _) in enumerate(tree(X, linkage), len(X)):
        least = min(gap(clusters[i], clusters[j]) for i in clusters for j in clusters if i < j)
        assert height == pytest.approx(least) == gap(clusters[a], clusters[b])
        clusters[node] = clusters.pop(a) + clusters.pop(b)


@LINKAGES
def test_masses_of_duplicates(linkage):
    X = np.repeat(normal(3), 700, axis=0)
    heights = tree(X, linkage)[:, 2]
    assert np.count_nonzero(heights) == 2
    np.testing.assert_allclose(heights, hierarchy.linkage(X, linkage)[:, 2], atol=1e-9)


@LINKAGES
@pytest.mark.parametrize(("scale", "offset"), [(1e200, 0), (1e-200, 0), (1, 1e15), (1, -1e15)])
def test_scales_and_offsets(linkage, scale, offset):
    X = np.array([[0.0], [1], [3], [8], [20]])
    expected = hierarchy.linkage(X, linkage) * [1, 1, scale, 1]
    np.testing.assert_allclose(tree(X * scale + offset, linkage), expected)


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        ([[0], [np.nan]], {}, "NaN"),
        ([[0]], {}, "minimum of 2"),
        ([[0], [1]], {"n_clusters": 3}, "more clusters than samples"),
        ([[0], [1]], {"connectivity": np.eye(2)}, "connectivity constraints are not supported"),
        ([[0], [1]], {"distance_threshold": 1}, "Exactly one"),
        ([[0], [1]], {"metric": "l1"}, "Ward can only"),
        ([[0], [1]], {"metric": "cosine", "linkage": "single"}, "zero vectors"),
        ([[0], [1]], {"metric": "precomputed", "linkage": "single"}, "square"),
        ([[-1e308], [1e308]], {}, "too large"),
    ],
)
def test_bad_input(X, options, message):
    with pytest.raises(ValueError, match=message):
        AgglomerativeClustering(**options).fit(X)


def test_a_matrix_that_cannot_fit_is_refused():
    with pytest.raises(MemoryError, match=r"4,000\.0 GB"):
        tree(np.zeros((10**6, 1)), "average")


@LINKAGES
def test_same_bits_on_any_threads(linkage):
    X = np.round(normal(4200, 128 if linkage == "single" else 4))
    support.assert_same_bits_on_any_threads(lambda: tree(X, linkage))


@pytest.mark.parametrize("linkage", ["ward", "single"])
def test_interrupt(linkage):
    X = normal(500_000)
    support.assert_interruptible(lambda: tree(X, linkage))
