"""Regression by the mean of the nearest rows."""

from typing import Self

import numpy as np
from sklearn.base import RegressorMixin

from fastml._base.estimator import fit_method
from fastml._base.targets import check_values
from fastml._base.types import Data, FloatArray
from fastml.neighbors._voting import VotingEstimator


class KNeighborsRegressor(RegressorMixin, VotingEstimator):
    """Predicts the weighted mean target of the k nearest rows.

    Parameters
    ----------
    n_neighbors : int, default=5
        How many neighbours count. Of rows at the same distance, the first come first.
    weights : {"uniform", "distance"}, callable or None, default="uniform"
        Equal weights, inverse distances, or a function from an array of distances, one row per
        query, to their weights. Under ``"distance"``, exact matches share all the weight.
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
    NearestNeighbors : Finds the neighbours, without targets.

    Examples
    --------
    >>> from fastml.neighbors import KNeighborsRegressor
    >>> KNeighborsRegressor(2).fit([[0], [1], [9]], [10, 20, 90]).predict([[0.4]]).tolist()
    [15.0]
    """

    @fit_method
    def fit(self, X: Data, y: Data) -> Self:
        """Keep the training rows and their targets.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows. A float array is kept without a copy, so do not change it later.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Their targets.

        Returns
        -------
        self
        """
        self._fit_rows(X)
        self._y = check_values(y, self.n_samples_fit_, multi_output=True)
        return self

    def predict(self, X: Data) -> FloatArray:
        """Predict targets.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), or None
            The queries. With None, each training row is predicted from the others.

        Returns
        -------
        ndarray of shape (n_queries,) or (n_queries, n_outputs)
        """
        predictions: FloatArray = self._poll(X, self._vote)
        return predictions

    def _vote(self, distances: FloatArray, targets: FloatArray) -> FloatArray:
        weights = self._weights_of(distances)
        means: FloatArray = (
            targets.mean(axis=1)
            if weights is None
            else np.einsum("qk,qk...->q...", weights / weights.sum(axis=1)[:, None], targets)
        )
        return means
