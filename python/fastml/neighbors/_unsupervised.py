"""Neighbour queries without targets."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np

from fastml._base.estimator import fit_method
from fastml._base.params import NONE, Rules, real
from fastml._base.runtime import thread_limit
from fastml._base.types import Array, Data, IntArray, Matrix
from fastml._neighbors import Hits
from fastml.neighbors._base import NeighborsEstimator, check_graph_mode


class NearestNeighbors(NeighborsEstimator):
    """Exact search for the k nearest rows, or for all rows within a radius.

    Parameters
    ----------
    n_neighbors : int, default=5
        The default for ``kneighbors``.
    radius : float, default=1.0
        The default for ``radius_neighbors``.
    algorithm : {"auto", "ball_tree", "kd_tree", "brute"}, default="auto"
        How to search; the neighbours are the same. ``"auto"`` picks the faster way for the data,
        and ``"ball_tree"`` means the k-d tree.
    leaf_size : int, default=30
        Ignored: leaves are sized for vector instructions.
    p : float, default=2
        The power of the Minkowski metric: 1 is Manhattan, 2 Euclidean and infinity Chebyshev.
    metric : str or callable, default="minkowski"
        ``"euclidean"``, ``"sqeuclidean"``, ``"manhattan"``, ``"chebyshev"``, ``"minkowski"``,
        ``"cosine"``, ``"haversine"``, ``"seuclidean"`` and ``"mahalanobis"`` are fast. Other names
        known to scikit-learn, and functions of two rows, are evaluated for all pairs. With
        ``"precomputed"``, X holds distances to the training rows.
    metric_params : dict, default=None
        Further arguments of the metric.
    n_jobs : int, default=None
        The most threads to use; all by default.

    Attributes
    ----------
    effective_metric_ : str or callable
        The metric, with Minkowski's under its own name where it has one.
    effective_metric_params_ : dict
        Its arguments.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had names.
    n_samples_fit_ : int
        The number of training rows.

    See Also
    --------
    KNeighborsClassifier, KNeighborsRegressor : Predict from the neighbours.

    Examples
    --------
    >>> from fastml.neighbors import NearestNeighbors
    >>> search = NearestNeighbors(n_neighbors=2).fit([[9, 9], [3, 4], [0, 1]])
    >>> distances, rows = search.kneighbors([[0, 0]])
    >>> distances.round(2).tolist(), rows.tolist()
    ([[1.0, 5.0]], [[2, 1]])
    """

    _rules: ClassVar[Rules] = {
        **NeighborsEstimator._rules,
        "radius": real(0.0, math.inf, "[]") | NONE,
    }

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    @fit_method
    def fit(self, X: Data, y: Data = None) -> Self:
        """Keep the rows to be searched.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows. A float array is kept without a copy, so do not change it later.
        y : None
            Ignored.

        Returns
        -------
        self
        """
        self._fit_rows(X)
        return self

    def radius_neighbors(
        self,
        X: Data = None,
        radius: Data = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """Find the training rows within a radius, those on its boundary included.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), default=None
            The queries, as for ``kneighbors``.
        radius : float or array-like of shape (n_queries,), default=None
            By default, the estimator's ``radius``.
        return_distance : bool, default=True
            Whether to return the distances too.
        sort_results : bool, default=False
            Whether to order the neighbours by distance, and not by index alone.

        Returns
        -------
        distances : ndarray of shape (n_queries,)
            An array of distances for each query; only if ``return_distance``.
        indices : ndarray of shape (n_queries,)
            An array of positions in the training rows for each query.
        """
        if sort_results and not return_distance:
            raise ValueError("return_distance must be True if sort_results is True.")
        distances, indices = [], []
        with thread_limit(self.n_jobs):
            for hits in self._within(X, radius, sort_results):
                indices.append(_ragged(hits.indices, hits.starts))
                if return_distance:
                    distances.append(_ragged(hits.distances, hits.starts))
        if not return_distance:
            return np.concatenate(indices)
        return np.concatenate(distances), np.concatenate(indices)

    def radius_neighbors_graph(
        self,
        X: Data = None,
        radius: Data = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Matrix:
        """Link each query to the training rows within a radius.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), default=None
            The queries, as for ``kneighbors``.
        radius : float or array-like of shape (n_queries,), default=None
            By default, the estimator's ``radius``.
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether a link holds 1 or the distance.
        sort_results : bool, default=False
            Whether to order each row's distances, and not its indices.

        Returns
        -------
        sparse matrix of shape (n_queries, n_samples_fit_)
            In CSR format.
        """
        check_graph_mode(mode)
        with thread_limit(self.n_jobs):
            chunks = self._within(X, radius, sort_results and mode == "distance")
            distances, indices, starts = zip(*chunks, strict=True)
        counts = np.concatenate([[0], *map(np.diff, starts)])
        return self._graph(
            np.concatenate(distances), np.concatenate(indices), counts.cumsum(), mode
        )

    def _within(self, X: Data, radius: Data, by_distance: bool) -> Iterator[Hits]:
        queries = self._check_queries(X)
        n_queries = self._index().n_queries(queries)
        radii = np.asarray(self.radius if radius is None else radius, dtype=np.float64).ravel()
        if radii.size not in (1, n_queries) or not (radii >= 0).all():
            raise ValueError("radius must be one non-negative number, or one for each query.")
        return self._index().within(queries, np.broadcast_to(radii, n_queries), by_distance)


def _ragged(values: Array, starts: IntArray) -> Array:
    pieces = (values[start:stop] for start, stop in pairwise(starts.tolist()))
    return np.fromiter(pieces, dtype=object, count=len(starts) - 1)
