"""What the estimators that search their training rows share."""

import numbers
import warnings
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import scipy.sparse
from sklearn.base import MultiOutputMixin
from sklearn.metrics import DistanceMetric
from sklearn.utils import Tags

from fastml._base.estimator import Estimator
from fastml._base.params import N_JOBS, NONE, Rules, instance_of, integer, one_of
from fastml._base.runtime import thread_limit
from fastml._base.sparse import csr_type
from fastml._base.types import Array, Data, FloatArray, IntArray, Matrix
from fastml._base.validation import check_features, check_fit_features
from fastml._neighbors import METRIC, POWER, Metric, NeighborIndex, effective_metric, make_index

# Rows of these types, such as images, are kept as they are. Float32 holds them exactly.
_SHORT_INTEGERS = (np.bool_, np.int8, np.uint8, np.int16, np.uint16)


def check_graph_mode(mode: str) -> None:
    """Raise ``ValueError`` unless a graph can hold this."""
    if mode not in ("connectivity", "distance"):
        raise ValueError(
            f'Unsupported mode, must be one of "connectivity", or "distance" but got "{mode}" '
            "instead"
        )


class NeighborsEstimator(MultiOutputMixin, Estimator):
    """Keeps the training rows, and finds the k nearest of them."""

    _stored: ClassVar = {"_fit_X": "fit_X"}
    _rules: ClassVar[Rules] = {
        "n_neighbors": integer(1) | NONE,
        "algorithm": one_of("auto", "ball_tree", "kd_tree", "brute"),
        "leaf_size": integer(1),
        "p": POWER | NONE,
        "metric": METRIC,
        "metric_params": instance_of(dict) | NONE,
        "n_jobs": N_JOBS,
    }

    n_neighbors: int
    algorithm: str
    p: float
    metric: Any
    metric_params: dict[str, Any] | None
    n_jobs: int | None
    _fit_X: Matrix

    def kneighbors(
        self, X: Data = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Find the nearest training rows, ordered by distance and then by index.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), default=None
            The queries; under ``metric="precomputed"``, their distances to the training rows.
            With None, each training row looks for its neighbours among the others.
        n_neighbors : int, default=None
            How many to find; by default, the estimator's ``n_neighbors``.
        return_distance : bool, default=True
            Whether to return the distances too.

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors)
            Only if ``return_distance``.
        indices : ndarray of shape (n_queries, n_neighbors)
            The neighbours' positions in the training rows.
        """
        queries = self._check_queries(X)
        k = self._check_count(n_neighbors, queries)
        with thread_limit(self.n_jobs):
            distances, indices = self._index().nearest(queries, k, keep_distances=return_distance)
        return (distances, indices) if return_distance else indices

    def kneighbors_graph(
        self, X: Data = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Matrix:
        """Link each query to its nearest training rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), default=None
            The queries, as for ``kneighbors``.
        n_neighbors : int, default=None
            Links per query; by default, the estimator's ``n_neighbors``.
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether a link holds 1 or the distance.

        Returns
        -------
        sparse matrix of shape (n_queries, n_samples_fit_)
            In CSR format, with each row's links nearest first.
        """
        check_graph_mode(mode)
        distances, indices = self.kneighbors(X, n_neighbors)
        starts = np.arange(0, indices.size + 1, indices.shape[1])
        return self._graph(distances.ravel(), indices.ravel(), starts, mode)

    def _graph(
        self, distances: FloatArray, indices: IntArray, starts: IntArray, mode: str
    ) -> Matrix:
        if mode == "connectivity":
            distances.fill(1)
        return csr_type()((distances, indices, starts), (len(starts) - 1, self.n_samples_fit_))

    def _fit_rows(self, X: Data) -> None:
        if isinstance(X, NeighborsEstimator):
            X._check_fitted()
            X = X._kept_rows()
        elif _is_search_tree(X):
            raise TypeError(
                f"fit cannot search a {type(X).__name__}. Pass its rows, np.asarray(tree.data), "
                "and set its metric on this estimator."
            )
        self._check_graph_format(X)
        if type(X) is np.ndarray and X.dtype in _SHORT_INTEGERS:
            rows = check_fit_features(self, X, dtype=X.dtype, check_finite=False).copy()
        else:
            rows = check_fit_features(
                self, X, sparse=True, allow_nan=self.metric == "nan_euclidean"
            )
        self._record_metric(rows)
        self._fit_X = rows
        self.n_samples_fit_: int = rows.shape[0]
        self.__dict__.pop("_cached_index", None)
        if rows.dtype.kind == "f" or not self._metric().is_compiled:
            # Making an index checks the metric's arguments.
            self._index()

    def _fit_index(
        self, first_row: Matrix, make: Callable[[Metric, str], NeighborIndex], targets: Array | None
    ) -> None:
        """``fit`` on checked rows that stay elsewhere, behind ``make(metric, algorithm)``."""
        self._record_metric(first_row)
        # Making an index checks the metric's arguments.
        make_index(first_row, self._metric(), self.algorithm)
        self._cached_index = make(self._metric(), self.algorithm)
        self.n_samples_fit_ = self._cached_index.n_queries(None)

    def _record_metric(self, rows: Matrix) -> None:
        if self.p is not None and "p" in (self.metric_params or {}):
            warnings.warn(
                "Parameter p is found in metric_params. The corresponding parameter from "
                "__init__ is ignored.",
                SyntaxWarning,
                stacklevel=5,
            )
        self.effective_metric_, self.effective_metric_params_ = effective_metric(
            self.metric, self.p, self.metric_params
        )
        self._check_metric_suits(rows)

    def _training_rows(self) -> Matrix:
        """As floats."""
        rows = self._kept_rows()
        return rows if rows.dtype.kind == "f" else rows.astype(np.float64)

    def _kept_rows(self) -> Matrix:
        """``distributed.fit`` leaves them on the workers, behind its index, until this call."""
        if "_fit_X" not in self.__dict__:
            spread: Any = self._cached_index
            self._fit_X = spread.fetch_rows()
            del self._cached_index
        return self._fit_X

    def _metric(self) -> Metric:
        return Metric.of(self.effective_metric_, self.effective_metric_params_)

    def _index(self) -> NeighborIndex:
        if "_cached_index" not in self.__dict__:
            rows, metric = self._fit_X, self._metric()
            if rows.dtype.kind != "f":
                # Compiled searches compute in float64, whatever the type of the rows.
                rows = rows.astype(np.float32 if metric.is_compiled else np.float64)
            self._cached_index = make_index(rows, metric, self.algorithm)
        return self._cached_index

    def _check_metric_suits(self, rows: Matrix) -> None:
        metric = self._metric()
        is_object = isinstance(metric.name, DistanceMetric)
        if self.algorithm == "kd_tree" and not (metric.is_compiled or is_object):
            raise ValueError(
                f"Metric {self.metric!r} not valid for algorithm='kd_tree' with these "
                "metric_params. Use algorithm='auto'."
            )
        if metric.name == "minkowski" and metric.params["p"] < 1:
            if self.algorithm not in ("auto", "brute"):
                raise ValueError(
                    f'algorithm="{self.algorithm}" does not support 0 < p < 1 for the Minkowski '
                    'metric. To resolve this problem either set p >= 1 or algorithm="brute".'
                )
            warnings.warn(
                "Mind that for 0 < p < 1, Minkowski metrics are not distance metrics. Continuing "
                "the execution with `algorithm='brute'`.",
                stacklevel=6,
            )
        if metric.name == "precomputed":
            _require_non_negative(rows)
            if rows.shape[0] != rows.shape[1]:
                raise ValueError(
                    "Precomputed matrix must be square. "
                    f"Input is a {rows.shape[0]}x{rows.shape[1]} matrix."
                )
        elif not isinstance(rows, np.ndarray):
            if not metric.takes_sparse_rows:
                raise ValueError(
                    f"Metric {metric.name!r} not valid for sparse input. Pass a dense array."
                )
            if self.algorithm not in ("auto", "brute"):
                warnings.warn("cannot use tree with sparse input: using brute force", stacklevel=6)

    def _check_graph_format(self, X: Data) -> None:
        is_graph = self.metric == "precomputed" and scipy.sparse.issparse(X)
        if is_graph and X.format not in ("csr", "csc", "coo", "lil"):
            raise TypeError(
                f"Sparse matrix in {X.format!r} format is not supported due to its handling of "
                "explicit zeros. Use CSR."
            )

    def _check_queries(self, X: Data) -> Matrix | None:
        if X is None:
            self._check_fitted()
            return None
        self._check_graph_format(X)
        queries = check_features(self, X, sparse=True, allow_nan=self.metric == "nan_euclidean")
        if self.effective_metric_ == "precomputed":
            _require_non_negative(queries)
        return queries

    def _check_count(self, n_neighbors: int | None, queries: Matrix | None) -> int:
        k: object = self.n_neighbors if n_neighbors is None else n_neighbors
        if not isinstance(k, numbers.Integral):
            raise TypeError(f"n_neighbors does not take {type(k)} value, enter integer value")
        count, n_rows = int(k), self._index().n_queries(None)
        if count <= 0:
            raise ValueError(f"Expected n_neighbors > 0. Got {count}")
        if count > n_rows - (queries is None):
            raise ValueError(
                f"Expected n_neighbors {'<' if queries is None else '<='} n_samples_fit, but "
                f"n_neighbors = {count}, n_samples_fit = {n_rows}, "
                f"n_samples = {self._index().n_queries(queries)}"
            )
        return count

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if state.pop("_cached_index", None) is not None:
            state["_fit_X"] = self._kept_rows()
        return state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        return tags


def _is_search_tree(X: Data) -> bool:
    """Whether X is a k-d tree or ball tree, of scikit-learn or SciPy."""
    return hasattr(type(X), "query") and not hasattr(X, "shape")


def _require_non_negative(distances: Matrix) -> None:
    stored = distances if isinstance(distances, np.ndarray) else distances.data
    if stored.min(initial=0) < 0:
        raise ValueError("Negative values in data passed to precomputed distance matrix.")
