"""Kernel density estimation."""

import math
from typing import Any, ClassVar, Self

import numpy as np

from fastml._base.estimator import Estimator, fit_method
from fastml._base.params import (
    BOOLEAN,
    NON_NEGATIVE,
    NONE,
    POSITIVE,
    RANDOM_STATE,
    Rules,
    check_arguments,
    instance_of,
    integer,
    one_of,
)
from fastml._base.random import make_generator
from fastml._base.types import Data, FloatArray, RandomState
from fastml._base.validation import check_features, check_fit_features
from fastml._base.weights import check_sample_weight
from fastml._neighbors import DENSITY_METRIC, KernelSums, Metric
from fastml.neighbors._kernels import KERNELS, draw_offsets, log_integral


class KernelDensity(Estimator):
    """A density made of one kernel around each training row.

    Parameters
    ----------
    bandwidth : float or {"scott", "silverman", "scaled_scott", "scaled_silverman"}, default=1.0
        The kernel's width, or a rule for it. As in scikit-learn, ``"scott"`` and ``"silverman"``
        look at the shape of X alone, and so suit standardised columns. The scaled rules multiply
        by the root of the columns' mean variance, and allow for sample weights.
    algorithm : {"auto", "kd_tree", "ball_tree"}, default="auto"
        Ignored: a k-d tree is used when it can leave most rows out.
    kernel : {"gaussian", "tophat", "epanechnikov", "exponential", "linear", "cosine"}, \
default="gaussian"
        The kernel's shape.
    metric : str, default="euclidean"
        The distance that the kernel is applied to. Under ``"euclidean"``, ``"manhattan"``,
        ``"chebyshev"`` and ``"minkowski"`` the density integrates to 1. Others, such as
        ``"haversine"``, are evaluated for all pairs and normalised as if they were Euclidean.
    atol : float, default=0
        Ignored: no absolute error is made.
    rtol : float, default=0
        The relative error allowed in a density, for speed.
    breadth_first : bool, default=True
        Ignored.
    leaf_size : int, default=40
        Ignored.
    metric_params : dict, default=None
        Further arguments of the metric, such as ``{"p": 3}``.

    Attributes
    ----------
    bandwidth_ : float
        The bandwidth in use.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had names.

    Examples
    --------
    The density is high near the rows, and almost zero far from them.

    >>> import numpy as np
    >>> from fastml.neighbors import KernelDensity
    >>> density = KernelDensity(bandwidth=0.5).fit([[0.0], [0.2], [0.4], [5.0]])
    >>> np.exp(density.score_samples([[0.2], [2.5], [5.0]])).round(2).tolist()
    [0.57, 0.0, 0.2]
    """

    _stored: ClassVar = {"_fit_X": "fit_X", "_sample_weight": "sample_weight"}
    _rules: ClassVar[Rules] = {
        "bandwidth": POSITIVE | one_of("scott", "silverman", "scaled_scott", "scaled_silverman"),
        "algorithm": one_of("auto", "kd_tree", "ball_tree"),
        "kernel": one_of(*KERNELS),
        "metric": DENSITY_METRIC,
        "atol": NON_NEGATIVE,
        "rtol": NON_NEGATIVE,
        "breadth_first": BOOLEAN,
        "leaf_size": integer(1),
        "metric_params": instance_of(dict) | NONE,
    }

    def __init__(
        self,
        *,
        bandwidth: float | str = 1.0,
        algorithm: str = "auto",
        kernel: str = "gaussian",
        metric: str = "euclidean",
        atol: float = 0,
        rtol: float = 0,
        breadth_first: bool = True,
        leaf_size: int = 40,
        metric_params: dict[str, Any] | None = None,
    ) -> None:
        self.bandwidth = bandwidth
        self.algorithm = algorithm
        self.kernel = kernel
        self.metric = metric
        self.atol = atol
        self.rtol = rtol
        self.breadth_first = breadth_first
        self.leaf_size = leaf_size
        self.metric_params = metric_params

    @fit_method
    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Keep the rows, and settle the bandwidth.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training rows. A float64 array is kept without a copy, so do not change it later.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The mass of each row's kernel.

        Returns
        -------
        self
        """
        self._fit_X = check_fit_features(self, X, dtype=np.float64)
        weights = check_sample_weight(sample_weight, len(self._fit_X))
        self._sample_weight = None if weights is None else weights / weights.max()
        self.bandwidth_ = self._choose_bandwidth()
        self._cached_sums = self._new_sums()
        return self

    def score_samples(self, X: Data) -> FloatArray:
        """The logarithm of the density at each row.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
            Where to evaluate it.

        Returns
        -------
        ndarray of shape (n_queries,)
            Finite even where the density underflows; ``-inf`` beyond the edge of every kernel.
        """
        queries = check_features(self, X, dtype=np.float64)
        if "_cached_sums" not in self.__dict__:
            self._cached_sums = self._new_sums()
        d = queries.shape[1]
        logs = self._cached_sums.logs(queries, self.kernel, self.bandwidth_, self.rtol)
        logs -= log_integral(self.kernel, d, self._metric().p or 2) + d * math.log(self.bandwidth_)
        return logs

    def score(self, X: Data, y: Data = None) -> float:
        """The log-likelihood of the rows.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
            The rows.
        y : None
            Ignored.

        Returns
        -------
        float
            The sum of ``score_samples``.
        """
        return float(self.score_samples(X).sum())

    def sample(self, n_samples: int = 1, random_state: RandomState = None) -> FloatArray:
        """Draw rows from the density.

        Parameters
        ----------
        n_samples : int, default=1
            How many.
        random_state : int, RandomState, Generator or None, default=None
            Fixes the draws.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
        """
        self._check_fitted()
        check_arguments(
            "sample", n_samples=(n_samples, integer(0)), random_state=(random_state, RANDOM_STATE)
        )
        if (p := self._metric().p) is None:
            raise NotImplementedError(
                "sample needs an unweighted Euclidean, Manhattan, Chebyshev or Minkowski metric."
            )
        generator = make_generator(random_state)
        # Drawn this way, a weight of 2 gives the same rows as a repeated row does.
        ends = self._shares().cumsum()
        chosen = ends.searchsorted(generator.random(n_samples) * ends[-1], side="right")
        centres: FloatArray = self._fit_X[chosen]
        offsets = draw_offsets(self.kernel, n_samples, centres.shape[1], p, generator)
        return centres + self.bandwidth_ * offsets

    def _metric(self) -> Metric:
        return Metric.of(self.metric, self.metric_params)

    def _shares(self) -> FloatArray:
        weights = np.ones(len(self._fit_X)) if self._sample_weight is None else self._sample_weight
        shares: FloatArray = weights / weights.sum()
        return shares

    def _new_sums(self) -> KernelSums:
        return KernelSums(self._fit_X, self._shares(), self._metric())

    def _choose_bandwidth(self) -> float:
        if not isinstance(self.bandwidth, str):
            return self.bandwidth
        d = self._fit_X.shape[1]
        size, spread = float(len(self._fit_X)), 1.0
        if self.bandwidth.startswith("scaled_"):
            shares = self._shares()
            # Kish's effective sample size.
            size = 1 / float(np.square(shares).sum())
            spread = _pooled_deviation(self._fit_X, shares, size)
            if not 0 < spread < math.inf:
                raise ValueError(
                    f"bandwidth={self.bandwidth!r} needs rows with a positive, finite spread, and "
                    f"these {len(shares)} sample(s) have none. Give the bandwidth as a number."
                )
        if self.bandwidth.endswith("silverman"):
            size *= (d + 2) / 4
        return float(spread * size ** (-1 / (d + 4)))

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        state.pop("_cached_sums", None)
        return state


def _pooled_deviation(X: FloatArray, shares: FloatArray, effective_size: float) -> float:
    """The root of the columns' mean unbiased variance; exactly 0 if the rows are equal."""
    with np.errstate(all="ignore"):
        deviations = X - X[shares.argmax()]
        deviations[shares == 0] = 0
        deviations -= shares @ deviations
        largest = max(deviations.max(), -deviations.min())
        deviations /= largest
        variance = np.einsum("i,ij,ij->", shares, deviations, deviations) / X.shape[1]
        return float(largest and largest * np.sqrt(variance / (1 - 1 / effective_size)))
