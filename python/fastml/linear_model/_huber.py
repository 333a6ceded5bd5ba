"""Regression on Huber's loss, with a scale that is fitted too."""

import warnings
from typing import ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastml._base import caution, params
from fastml._base.blas import blas_threads_for, one_blas_thread
from fastml._base.estimator import fit_method
from fastml._base.targets import check_values
from fastml._base.types import Data
from fastml._base.validation import check_fit_features
from fastml._base.weights import check_sample_weight
from fastml._linear import LinearRegressor
from fastml._solvers import HuberLine, HuberSettings, minimise_huber


class HuberRegressor(LinearRegressor):
    """Linear regression whose loss is squared for small residuals and absolute for large ones.

    It resists outliers in y, but not rows that are also far out in X; for those see
    ``fastml.poisoning.TRIMRegressor``.

    Parameters
    ----------
    epsilon : float, default=1.35
        Where the loss turns linear, in units of ``scale_``. At least 1; smaller is more robust.
    max_iter : int, default=100
        The most steps of L-BFGS. From 50 up, an interior-point method takes over if they do not
        reach the optimum, with as many steps.
    alpha : float, default=0.0001
        The penalty is ``alpha * |w|^2``.
    warm_start : bool, default=False
        Start from the last fit.
    fit_intercept : bool, default=True
        Whether to fit an intercept.
    tol : float, default=1e-5
        Stop when no entry of the gradient exceeds this. It is the gradient of the mean loss on
        whitened columns, and so does not depend on the data's units.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : float
    scale_ : float
        The scale of the residuals, fitted along with the rest.
    outliers_ : ndarray of shape (n_samples,)
        True for the training rows whose residual exceeds ``epsilon * scale_``.
    n_iter_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X has column names.

    See Also
    --------
    RANSACRegressor : Leaves outliers out altogether.
    fastml.poisoning.TRIMRegressor : Also resists rows that an attacker places.

    References
    ----------
    Owen (2006). "A robust hybrid of lasso and ridge regression".

    Examples
    --------
    Two wrong targets mislead least squares about a slope of 2.

    >>> import numpy as np
    >>> from fastml.linear_model import HuberRegressor, LinearRegression
    >>> X = np.arange(20.0).reshape(-1, 1)
    >>> y = 2 * X[:, 0] + np.random.default_rng(0).normal(0, 0.1, 20)
    >>> y[-2:] = 0
    >>> LinearRegression().fit(X, y).coef_.round(1).tolist()
    [1.0]
    >>> HuberRegressor().fit(X, y).coef_.round(1).tolist()
    [2.0]
    """

    scale_: float

    _rules: ClassVar[params.Rules] = {
        "epsilon": params.real(1.0, ends="[)"),
        "max_iter": params.integer(0),
        "alpha": params.NON_NEGATIVE,
        "warm_start": params.BOOLEAN,
        "fit_intercept": params.BOOLEAN,
        "tol": params.NON_NEGATIVE,
    }

    def __init__(
        self,
        *,
        epsilon: float = 1.35,
        max_iter: int = 100,
        alpha: float = 0.0001,
        warm_start: bool = False,
        fit_intercept: bool = True,
        tol: float = 1e-5,
    ) -> None:
        self.epsilon = epsilon
        self.max_iter = max_iter
        self.alpha = alpha
        self.warm_start = warm_start
        self.fit_intercept = fit_intercept
        self.tol = tol

    @fit_method
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit the coefficients, the intercept and the scale.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        X = check_fit_features(self, X, sparse=True, dtype=np.float64)
        n_rows, width = X.shape
        y, weights = check_values(y, n_rows), check_sample_weight(sample_weight, n_rows)
        weights = np.ones(n_rows) if weights is None else weights
        settings = HuberSettings(
            epsilon=self.epsilon,
            alpha=self.alpha,
            fit_intercept=bool(self.fit_intercept),
            tol=self.tol,
            max_iter=self.max_iter,
        )
        # With sparse rows BLAS sees only vectors, and NumPy's threads would spin against SciPy's.
        with blas_threads_for(n_rows, width) if isinstance(X, np.ndarray) else one_blas_thread:
            line, self.n_iter_, converged = minimise_huber(
                X, y, weights, settings, self._start(width)
            )
            self.coef_, self.intercept_, self.scale_ = line.coef, line.intercept, line.scale
            self.outliers_ = np.abs(y - self._decision(X)) > self.epsilon * self.scale_
        if not converged:
            warnings.warn(
                f"lbfgs failed to converge after {self.n_iter_} iteration(s). Raise max_iter, or "
                "replace cells that are far too large.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return self

    def _start(self, width: int) -> HuberLine | None:
        if not (self.warm_start and hasattr(self, "coef_")):
            return None
        if len(self.coef_) != width:
            raise ValueError(
                f"X has {width} features, but the last fit had {len(self.coef_)}. "
                "Set warm_start=False."
            )
        return HuberLine(self.coef_, self.intercept_, self.scale_)

    def _cautious_settings(self, n_rows: int) -> caution.Defences:
        return caution.larger_penalty("alpha", self.alpha)
