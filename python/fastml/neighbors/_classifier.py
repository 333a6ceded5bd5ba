"""Classification by the vote of the nearest rows."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import column_or_1d

from fastml._base.estimator import fit_method
from fastml._base.targets import check_labels, encode_labels
from fastml._base.types import Array, Data, FloatArray, IntArray
from fastml.neighbors._voting import VotingEstimator


class KNeighborsClassifier(ClassifierMixin, VotingEstimator):
    """Predicts the class with the most weight among the k nearest rows; on a tie, the first class.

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
    classes_ : ndarray of shape (n_classes,), or a list of them
        The sorted labels, of each output if there are several.
    outputs_2d_ : bool
        Whether there are several outputs.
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
    NearestNeighbors : Finds the neighbours, without labels.

    Examples
    --------
    >>> from fastml.neighbors import KNeighborsClassifier
    >>> model = KNeighborsClassifier(3).fit([[0], [1], [2], [9]], ["a", "a", "b", "b"])
    >>> model.predict([[1.8]]).tolist(), model.predict_proba([[1.8]]).round(2).tolist()
    (['a'], [[0.67, 0.33]])
    """

    classes_: Any

    @fit_method
    def fit(self, X: Data, y: Data) -> Self:
        """Keep the training rows and their labels.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows. A float array is kept without a copy, so do not change it later.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Their labels.

        Returns
        -------
        self
        """
        self._fit_rows(X)
        labels = check_labels(y, self.n_samples_fit_, multi_output=True)
        if labels.shape[1:] == (1,):
            labels = column_or_1d(labels, warn=True)
        self.outputs_2d_ = labels.ndim == 2
        if self.outputs_2d_:
            encoded = [encode_labels(column, min_classes=1) for column in labels.T]
            self.classes_ = [classes for classes, _ in encoded]
            self._y = np.column_stack([codes for _, codes in encoded])
        else:
            self.classes_, self._y = encode_labels(labels, min_classes=1)
        return self

    def predict(self, X: Data) -> Array:
        """Predict labels.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), or None
            The queries. With None, each training row is predicted from the others.

        Returns
        -------
        ndarray of shape (n_queries,) or (n_queries, n_outputs)
        """
        self._check_fitted()
        return self._poll(X, self._vote, sum(map(len, self._class_lists())))

    def predict_proba(self, X: Data) -> Any:
        """Give each class its share of the neighbours' weight.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), or None
            The queries. With None, each training row is predicted from the others.

        Returns
        -------
        ndarray of shape (n_queries, n_classes), or a list with one for each output
        """
        self._check_fitted()
        ends = np.cumsum([len(classes) for classes in self._class_lists()])
        shares = self._poll(X, self._vote_shares, int(ends[-1]))
        return np.split(shares, ends[:-1], axis=1) if self.outputs_2d_ else shares

    def _class_lists(self) -> list[Array]:
        return list(self.classes_) if self.outputs_2d_ else [self.classes_]

    def _vote(self, distances: FloatArray, targets: IntArray) -> Array:
        tallies = zip(self._class_lists(), self._tallies(distances, targets), strict=True)
        winners = [classes[tally.argmax(axis=1)] for classes, tally in tallies]
        return np.column_stack(winners) if self.outputs_2d_ else winners[0]

    def _vote_shares(self, distances: FloatArray, targets: IntArray) -> FloatArray:
        """The probabilities that go with ``_vote``, with the outputs side by side."""
        tallies = self._tallies(distances, targets)
        return np.hstack([tally / tally.sum(axis=1, keepdims=True) for tally in tallies])

    def _tallies(self, distances: FloatArray, targets: IntArray) -> list[Array]:
        """For each output, the weight of each class among each query's neighbours."""
        weights = self._weights_of(distances)
        flat_weights = None if weights is None else weights.ravel()
        n_queries = len(distances)
        tallies = []
        for output, classes in enumerate(self._class_lists()):
            size = n_queries * len(classes)
            cells = np.atleast_3d(targets)[:, :, output] + np.arange(0, size, len(classes))[:, None]
            tallies.append(np.bincount(cells.ravel(), flat_weights, size).reshape(n_queries, -1))
        return tallies

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
