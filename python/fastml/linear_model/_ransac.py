"""Random sample consensus (Fischler and Bolles 1981)."""

import math
import warnings
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
import sklearn
import sklearn.linear_model
from sklearn.base import MetaEstimatorMixin, MultiOutputMixin, RegressorMixin, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.validation import has_fit_parameter

from fastml._base import params
from fastml._base.blas import blas_threads_for
from fastml._base.estimator import Estimator, fit_method
from fastml._base.numeric.projection import check_rows_to_map
from fastml._base.random import make_generator
from fastml._base.refits import seeded_clone
from fastml._base.targets import check_values
from fastml._base.types import BoolArray, Data, FloatArray, IntArray, Matrix, RandomState
from fastml._base.validation import check_features, check_fit_features
from fastml._base.weights import check_sample_weight
from fastml._base.wrappers import require_routing, routing_enabled
from fastml.linear_model._least_squares import LinearRegression

_COUNT = params.integer(0) | params.one_of(math.inf)
# Where most targets are equal their median deviation is 0, which rounding alone would exceed.
_ROUNDING = 64 * np.finfo(np.float64).eps


class RANSACRegressor(MetaEstimatorMixin, RegressorMixin, MultiOutputMixin, Estimator):
    """Fit small random subsets, and refit on the rows that agree with the best of those fits.

    Parameters
    ----------
    estimator : regressor, optional
        Needs ``fit``, ``predict`` and ``score``. By default ``LinearRegression()``.
    min_samples : int or float, optional
        The rows in a subset, or their share if below 1. For least squares the default is one more
        than the columns; other estimators need a value.
    residual_threshold : float, optional
        The largest loss of an inlier. By default the median absolute deviation of y.
    is_data_valid : callable, optional
        ``is_data_valid(X, y)`` may reject a subset before it is fitted.
    is_model_valid : callable, optional
        ``is_model_valid(model, X, y)`` may reject it afterwards.
    max_trials : int, default=100
        The most subsets to draw.
    max_skips : int, default=inf
        Stop once more subsets than this were rejected or had too few inliers.
    stop_n_inliers : int, default=inf
        Stop at this many inliers.
    stop_score : float, default=inf
        Stop at this score on the inliers.
    stop_probability : float, default=0.99
        Stop once a subset of inliers alone has been drawn with this probability.
    loss : {"absolute_error", "squared_error"} or callable, default="absolute_error"
        A callable takes the targets and the predictions, and gives each row's loss.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the subsets, and the estimator if it takes a seed.

    Attributes
    ----------
    estimator_ : regressor
        Fitted to the inliers.
    inlier_mask_ : ndarray of shape (n_samples,)
    n_trials_ : int
    n_skips_no_inliers_, n_skips_invalid_data_, n_skips_invalid_model_ : int
        Subsets with fewer inliers than the best so far, and those that each callable rejected.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X has column names.

    See Also
    --------
    HuberRegressor : Gives outliers less weight, and draws nothing at random.
    fastml.poisoning.TRIMRegressor : Also resists rows that an attacker places.

    References
    ----------
    Fischler and Bolles (1981). "Random sample consensus: a paradigm for model fitting with
    applications to image analysis and automated cartography".

    Examples
    --------
    The last two targets are wrong, and are left out.

    >>> import numpy as np
    >>> from fastml.linear_model import RANSACRegressor
    >>> X = np.arange(20.0).reshape(-1, 1)
    >>> y = 2 * X[:, 0] + np.random.default_rng(0).normal(0, 0.1, 20)
    >>> y[-2:] = 0
    >>> model = RANSACRegressor(residual_threshold=1, random_state=0).fit(X, y)
    >>> model.estimator_.coef_.round(1).tolist(), np.flatnonzero(~model.inlier_mask_).tolist()
    ([2.0], [18, 19])
    """

    _rules: ClassVar[params.Rules] = {
        "estimator": params.has_methods("fit", "score", "predict") | params.NONE,
        "min_samples": params.integer(1) | params.fraction("(]") | params.NONE,
        "residual_threshold": params.NON_NEGATIVE | params.NONE,
        "is_data_valid": params.CALLABLE | params.NONE,
        "is_model_valid": params.CALLABLE | params.NONE,
        "max_trials": _COUNT,
        "max_skips": _COUNT,
        "stop_n_inliers": _COUNT,
        "stop_score": params.real(ends="[]"),
        "stop_probability": params.real(0.0, 1.0, "[]"),
        "loss": params.one_of("absolute_error", "squared_error") | params.CALLABLE,
        "random_state": params.RANDOM_STATE,
    }

    def __init__(
        self,
        estimator: Any = None,
        *,
        min_samples: float | None = None,
        residual_threshold: float | None = None,
        is_data_valid: Callable[..., bool] | None = None,
        is_model_valid: Callable[..., bool] | None = None,
        max_trials: float = 100,
        max_skips: float = np.inf,
        stop_n_inliers: float = np.inf,
        stop_score: float = np.inf,
        stop_probability: float = 0.99,
        loss: str | Callable[..., FloatArray] = "absolute_error",
        random_state: RandomState = None,
    ) -> None:
        self.estimator = estimator
        self.min_samples = min_samples
        self.residual_threshold = residual_threshold
        self.is_data_valid = is_data_valid
        self.is_model_valid = is_model_valid
        self.max_trials = max_trials
        self.max_skips = max_skips
        self.stop_n_inliers = stop_n_inliers
        self.stop_score = stop_score
        self.stop_probability = stop_probability
        self.loss = loss
        self.random_state = random_state

    @fit_method
    def fit(self, X: Data, y: Data, sample_weight: Data = None, **fit_params: Any) -> Self:
        """Find the largest consensus, and fit it.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
        sample_weight : array-like of shape (n_samples,), optional
            For the estimator's ``fit``. Rows of zero weight are never drawn or counted.
        **fit_params
            Routed to the estimator, if scikit-learn's metadata routing is on.

        Returns
        -------
        self
        """
        # The estimator decides whether missing cells are allowed.
        X = check_fit_features(self, X, sparse=True, allow_nan=self.estimator is not None)
        y = check_values(y, X.shape[0], multi_output=True)
        model = LinearRegression() if self.estimator is None else clone(self.estimator)
        generator = make_generator(self.random_state)
        if hasattr(model, "random_state"):
            model = seeded_clone(model, int(generator.integers(2**32)))
        weights = check_sample_weight(sample_weight, len(y))
        if weights is not None and not has_fit_parameter(model, "sample_weight"):
            raise ValueError(f"{type(model).__name__} does not support sample_weight.")
        routed = self._route("fit", fit_params, weights)
        counted = np.ones(len(y), dtype=bool) if weights is None else weights > 0

        with blas_threads_for(*X.shape):
            mask = self._search(model, X, y, counted, routed, generator)
        too_many_skips = self._n_skips() > self.max_skips
        if mask is None:
            cause = (
                "RANSAC skipped more iterations than `max_skips` without finding a valid consensus "
                "set."
                if too_many_skips
                else "RANSAC could not find a valid consensus set in `max_trials` subsets."
            )
            raise ValueError(
                f"{cause} Skipped for no inliers: {self.n_skips_no_inliers_}, for invalid data: "
                f"{self.n_skips_invalid_data_}, for an invalid model: "
                f"{self.n_skips_invalid_model_}."
            )
        if too_many_skips:
            warnings.warn(
                "RANSAC found a valid consensus set but exited early due to skipping more "
                "iterations than `max_skips`.",
                ConvergenceWarning,
                stacklevel=3,
            )
        rows = np.flatnonzero(mask)
        model.fit(X[rows], y[rows], **_of_rows(routed["fit"], rows, len(y)))
        self.estimator_, self.inlier_mask_ = model, mask
        return self

    def _search(
        self,
        model: Any,
        X: Matrix,
        y: FloatArray,
        counted: BoolArray,
        routed: Any,
        generator: np.random.Generator,
    ) -> BoolArray | None:
        """The inliers of the best subset; ties in their number go to the higher score."""
        candidates = np.flatnonzero(counted)
        size = self._subset_size(model, len(candidates), X.shape[1])
        threshold = self._threshold(y[candidates])
        self.n_trials_ = self.n_skips_no_inliers_ = 0
        self.n_skips_invalid_data_ = self.n_skips_invalid_model_ = 0
        best_mask, best, n_needed = None, (1, -math.inf), self.max_trials
        while self.n_trials_ < n_needed and self._n_skips() <= self.max_skips:
            self.n_trials_ += 1
            rows = generator.choice(candidates, size, replace=False)
            subset = X[rows], y[rows]
            if self.is_data_valid is not None and not self.is_data_valid(*subset):
                self.n_skips_invalid_data_ += 1
                continue
            model.fit(*subset, **_of_rows(routed["fit"], rows, len(y)))
            if self.is_model_valid is not None and not self.is_model_valid(model, *subset):
                self.n_skips_invalid_model_ += 1
                continue
            mask = self._losses(y, np.reshape(model.predict(X), y.shape)) <= threshold
            rows = np.flatnonzero(mask & counted)
            if len(rows) < best[0]:
                self.n_skips_no_inliers_ += 1
                continue
            score = model.score(X[rows], y[rows], **_of_rows(routed["score"], rows, len(y)))
            if len(rows) == best[0] and score < best[1]:
                continue
            best_mask, best = mask, (len(rows), score)
            all_inliers = (len(rows) / len(candidates)) ** size
            n_needed = min(n_needed, _trials_needed(all_inliers, self.stop_probability))
            if len(rows) >= self.stop_n_inliers or score >= self.stop_score:
                break
        return best_mask

    def _n_skips(self) -> int:
        return self.n_skips_no_inliers_ + self.n_skips_invalid_data_ + self.n_skips_invalid_model_

    def _subset_size(self, model: Any, n_rows: int, n_columns: int) -> int:
        if self.min_samples is not None:
            size = math.ceil(self.min_samples * (n_rows if self.min_samples < 1 else 1))
        elif isinstance(model, LinearRegression | sklearn.linear_model.LinearRegression):
            size = n_columns + 1
        else:
            raise ValueError(
                "`min_samples` needs to be explicitly set when estimator is not a LinearRegression."
            )
        if size > n_rows:
            raise ValueError(
                f"`min_samples` may not be larger than number of samples: n_samples = {n_rows}."
            )
        return size

    def _threshold(self, y: FloatArray) -> float:
        if self.residual_threshold is not None:
            return self.residual_threshold
        centre = np.median(y)
        return float(np.median(np.abs(y - centre)) or _ROUNDING * abs(centre))

    def _losses(self, y: FloatArray, predicted: FloatArray) -> FloatArray:
        if callable(self.loss):
            return np.asarray(self.loss(y, predicted))
        errors = np.abs(y - predicted) if self.loss == "absolute_error" else (y - predicted) ** 2
        return errors if errors.ndim == 1 else errors.sum(axis=1)

    def _route(self, method: str, extra: dict[str, Any], weights: FloatArray | None = None) -> Any:
        """The keyword arguments for each method of the estimator."""
        given = {} if weights is None else {"sample_weight": weights}
        if routing_enabled():
            return process_routing(self, method, **extra, **given).estimator
        require_routing(self, method, extra)
        return {"fit": given, "score": {}, "predict": {}}

    def predict(self, X: Data, **params: Any) -> FloatArray:
        """Predict with ``estimator_``.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        **params
            Routed to the estimator, if scikit-learn's metadata routing is on.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
        """
        if isinstance(getattr(self, "estimator_", None), LinearRegression):
            X = check_rows_to_map(self, X)
        else:
            X = check_features(self, X, sparse=True, check_finite=False)
        predicted: FloatArray = self.estimator_.predict(
            X, **self._route("predict", params)["predict"]
        )
        return predicted

    def score(self, X: Data, y: Data, **params: Any) -> float:
        """Score with ``estimator_``.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
        **params
            Routed to the estimator, if scikit-learn's metadata routing is on.

        Returns
        -------
        float
        """
        X = check_features(self, X, sparse=True, check_finite=False)
        return float(self.estimator_.score(X, y, **self._route("score", params)["score"]))

    def get_metadata_routing(self) -> MetadataRouter:
        """Say which of the estimator's methods each of these calls."""
        mapping = MethodMapping().add(caller="fit", callee="score")
        for method in ("fit", "score", "predict"):
            mapping.add(caller=method, callee=method)
        return MetadataRouter(owner=self).add(estimator=self.estimator, method_mapping=mapping)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = (
            self.estimator is None or get_tags(self.estimator).input_tags.sparse
        )
        return tags


def _of_rows(arguments: dict[str, Any], rows: IntArray, n_rows: int) -> dict[str, Any]:
    """Cut down those arguments that have a value for each row."""
    return {
        name: np.asarray(value)[rows] if np.shape(value)[:1] == (n_rows,) else value
        for name, value in arguments.items()
    }


def _trials_needed(chance: float, confidence: float) -> float:
    """The draws after which an event of this chance has happened with this confidence."""
    if chance in (0, 1):
        return 1 if chance else math.inf
    return math.log(max(1 - confidence, np.finfo(float).eps)) / math.log1p(-chance)
