"""The hierarchical clustering estimator."""

import heapq
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClusterMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_memory

from fastml._base import params
from fastml._base.estimator import Estimator, fit_method
from fastml._base.types import Data, IntArray
from fastml._base.validation import check_fit_features
from fastml.cluster._linkage import METRICS, Metric, linkage_matrix


class AgglomerativeClustering(ClusterMixin, Estimator):
    """Hierarchical clustering, which merges the two nearest clusters until one is left.

    Parameters
    ----------
    n_clusters : int or None, default=2
        The number of clusters. It must be None if ``distance_threshold`` is given.
    metric : str or callable, default="euclidean"
        The distance between rows: a name such as ``"manhattan"`` or ``"cosine"``, a function from
        X to its distance matrix, or ``"precomputed"`` if X is that matrix. Ward is Euclidean only.
    memory : str, joblib.Memory or None, default=None
        Where to cache the tree.
    connectivity : None
        Constraints on which clusters may merge are not supported.
    compute_full_tree : "auto" or bool, default="auto"
        The whole tree is always built. It may not be False with ``distance_threshold``.
    linkage : {"ward", "complete", "average", "single"}, default="ward"
        The distance between clusters: from the growth in variance, or the largest, mean or
        smallest distance between their rows.
    distance_threshold : float or None, default=None
        Clusters this far apart, or farther, stay apart.
    compute_distances : bool, default=False
        Whether to set ``distances_`` also without ``distance_threshold``.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Each row's cluster.
    n_clusters_ : int
        The number of clusters.
    linkage_matrix_ : ndarray of shape (n_samples - 1, 4)
        The tree, as ``scipy.cluster.hierarchy.dendrogram`` takes it.
    children_ : ndarray of shape (n_samples - 1, 2)
        The nodes that each merge joins. Rows are the first nodes, and merges the next.
    distances_ : ndarray of shape (n_samples - 1,)
        The height of each merge, with ``distance_threshold`` or ``compute_distances``.
    n_leaves_ : int
        The number of rows.
    n_connected_components_ : int
        Always 1.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of the columns, if X had them.

    See Also
    --------
    KMeans : Faster on many rows, and can place new ones.
    fastml.plot.dendrogram : Draws the merges.

    Examples
    --------
    Merge until no two clusters are within 3 of each other.

    >>> from fastml.cluster import AgglomerativeClustering
    >>> model = AgglomerativeClustering(None, linkage="single", distance_threshold=3)
    >>> model.fit_predict([[0], [1], [2], [10], [11], [30]]).tolist()
    [2, 2, 2, 0, 0, 1]
    """

    _rules: ClassVar[params.Rules] = {
        "n_clusters": params.integer(1) | params.NONE,
        "metric": params.one_of(*METRICS) | params.CALLABLE,
        "memory": params.instance_of(str) | params.has_methods("cache") | params.NONE,
        "connectivity": params.Rule(
            "None, as connectivity constraints are not supported", params.NONE.accepts
        ),
        "compute_full_tree": params.one_of("auto") | params.BOOLEAN,
        "linkage": params.one_of("ward", "complete", "average", "single"),
        "distance_threshold": params.NON_NEGATIVE | params.NONE,
        "compute_distances": params.BOOLEAN,
    }

    def __init__(
        self,
        n_clusters: int | None = 2,
        *,
        metric: Metric = "euclidean",
        memory: Any = None,
        connectivity: None = None,
        compute_full_tree: bool | str = "auto",
        linkage: str = "ward",
        distance_threshold: float | None = None,
        compute_distances: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.memory = memory
        self.connectivity = connectivity
        self.compute_full_tree = compute_full_tree
        self.linkage = linkage
        self.distance_threshold = distance_threshold
        self.compute_distances = compute_distances

    @fit_method
    def fit(self, X: Data, y: Data = None) -> Self:
        """Build the tree and cut it.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_samples, n_samples)
            The rows, or their distances, of which those above the diagonal are read.
        y : None
            Ignored.

        Returns
        -------
        self
        """
        X = check_fit_features(self, X, min_rows=2)
        if self.n_clusters is not None and self.n_clusters > len(X):
            raise ValueError(
                f"Cannot extract more clusters than samples: n_clusters is {self.n_clusters}, "
                f"and X has {len(X)} rows."
            )
        build = linkage_matrix
        if self.memory is not None:
            build = check_memory(self.memory).cache(linkage_matrix)
        tree = self.linkage_matrix_ = build(X, self.linkage, self.metric)
        self.children_ = tree[:, :2].astype(np.intp)
        self.n_leaves_ = len(X)
        self.n_connected_components_ = 1
        self.__dict__.pop("distances_", None)
        if self.compute_distances or self.distance_threshold is not None:
            self.distances_ = tree[:, 2].copy()
        undone = 0 if self.distance_threshold is None else tree[:, 2] >= self.distance_threshold
        self.n_clusters_ = self.n_clusters or 1 + int(np.count_nonzero(undone))
        self.labels_ = _cut(self.children_, self.n_clusters_)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.metric == "precomputed"
        return tags

    def _check_params(self) -> None:
        super()._check_params()
        if (self.n_clusters is None) == (self.distance_threshold is None):
            raise ValueError(
                "Exactly one of n_clusters and distance_threshold has to be set, and the other "
                "needs to be None."
            )
        if self.distance_threshold is not None and not self.compute_full_tree:
            raise ValueError("compute_full_tree must be True if distance_threshold is set.")
        if self.linkage == "ward" and self.metric not in ("euclidean", "l2"):
            raise ValueError(
                f"{self.metric} was provided as metric. Ward can only work with euclidean "
                "distances; choose another linkage."
            )


def _cut(children: IntArray, n_clusters: int) -> IntArray:
    """Each row's cluster once the last ``n_clusters - 1`` merges are undone."""
    n_rows = len(children) + 1
    kept = n_rows - n_clusters
    # scikit-learn numbers the clusters by their place in a heap of the open nodes, newest on top.
    heap = [-(2 * n_rows - 2)]
    for first, second in children[kept:][::-1].tolist():
        heapq.heappush(heap, -first)
        heapq.heappushpop(heap, -second)
    numbers = np.empty(2 * n_rows - 1, np.intp)
    numbers[np.negative(heap)] = np.arange(n_clusters)

    tops = np.arange(n_rows + kept)
    tops[children[:kept]] = np.arange(n_rows, n_rows + kept)[:, None]
    # Each pass doubles the height that a node has climbed.
    for _ in range(n_rows.bit_length()):
        tops = tops[tops]
    return numbers[tops[:n_rows]]
