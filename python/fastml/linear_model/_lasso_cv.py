"""The lasso that chooses its own penalty."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from fastml._base import objectives, params
from fastml._base.estimator import fit_method
from fastml._base.progress import progress
from fastml._base.types import Data, FloatArray, RandomState
from fastml._base.wrappers import require_routing, routing_enabled
from fastml._linear import LinearRegressor, check_regression, set_line
from fastml._solvers import Path, Regression, SquaredLoss
from fastml.linear_model._elastic_net import DESCENT_RULES
from fastml.linear_model._paths import ALPHAS, alpha_grid, elastic_net_penalty, lasso_path
from fastml.linear_model._ridge_cv import FOLDS


class LassoCV(LinearRegressor):
    """The lasso with ``alpha`` chosen by cross-validation along its path.

    Parameters
    ----------
    eps : float, default=1e-3
        The ratio of the last alpha to the first, in an automatic grid.
    alphas : int or array-like, default=100
        The length of an automatic grid, or the penalties to try.
    cv : int, splitter or iterable, default=None
        The folds; ``None`` means five.
    verbose : bool or int, default=False
        Whether to show a progress bar.
    n_jobs : int, default=None
        The most threads to use; ``None`` means all.
    fit_intercept : bool, default=True
        Whether to fit an intercept, which is not penalised.
    max_iter : int, default=1000
        The most rounds of coordinate descent; a round is several sweeps over a working set.
    tol : float, default=1e-4
        The largest duality gap to accept, relative to the mean square of the centred y.
    positive : bool, default=False
        Whether to keep the coefficients non-negative.
    precompute, copy_X, random_state, selection
        Ignored: they cannot change the optimum.

    Attributes
    ----------
    alpha_ : float
        The penalty with the least mean error.
    alphas_ : ndarray of shape (n_alphas,)
        The penalties tried, largest first.
    mse_path_ : ndarray of shape (n_alphas, n_folds)
        The mean squared error of each on each fold.
    coef_ : ndarray of shape (n_features,)
        The coefficients, fitted to all rows.
    intercept_ : float
        The intercept.
    dual_gap_ : float
        How far the objective may be above its minimum.
    n_iter_ : int
        The rounds of descent in the last fit.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names, if X was a frame.

    See Also
    --------
    Lasso : Takes one ``alpha``.
    lasso_path : The coefficients at each ``alpha``.

    Examples
    --------
    >>> import numpy as np
    >>> from fastml.linear_model import LassoCV
    >>> X = np.random.default_rng(0).normal(size=(100, 4))
    >>> y = 3 * X[:, 0] + X[:, 1]
    >>> model = LassoCV(alphas=[0.01, 0.1, 1]).fit(X, y)
    >>> float(model.alpha_), np.flatnonzero(model.coef_).tolist()
    (0.01, [0, 1])
    """

    _rules: ClassVar[params.Rules] = {
        **DESCENT_RULES,
        "eps": params.POSITIVE,
        "alphas": ALPHAS,
        "cv": FOLDS,
        "verbose": params.VERBOSE,
        "n_jobs": params.N_JOBS,
    }
    path = staticmethod(lasso_path)

    def __init__(
        self,
        *,
        eps: float = 1e-3,
        alphas: Any = 100,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        max_iter: int = 1000,
        tol: float = 1e-4,
        copy_X: bool = True,
        cv: Any = None,
        verbose: int = False,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: RandomState = None,
        selection: str = "cyclic",
    ) -> None:
        self.eps = eps
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.precompute = precompute
        self.max_iter = max_iter
        self.tol = tol
        self.copy_X = copy_X
        self.cv = cv
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.positive = positive
        self.random_state = random_state
        self.selection = selection

    def _training_objective(self) -> objectives.TrainingObjective:
        return objectives.SquaredError(
            alpha=getattr(self, "alpha_", None),
            l1_ratio=1.0,
            is_mean=True,
            fit_intercept=self.fit_intercept,
            positive=self.positive,
        )

    @fit_method
    def fit(self, X: Data, y: Data, sample_weight: Data = None, **metadata: Any) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,)
            The target.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row.
        **metadata
            For ``cv``, such as ``groups``; only with scikit-learn's metadata routing enabled.

        Returns
        -------
        self
            The fitted estimator.
        """
        require_routing(self, "fit", metadata)
        if routing_enabled():
            routed = process_routing(self, "fit", sample_weight=sample_weight, **metadata)
            metadata = routed.splitter.split
        problem, _ = check_regression(self, X, y, sample_weight, multi_output=False)
        loss = SquaredLoss.of_rows(problem)
        self.alphas_ = alpha_grid(loss, self.alphas, 1.0, self.eps, self.positive)
        folds = list(check_cv(self.cv).split(problem.X, problem.y[:, 0], **metadata))
        self.mse_path_ = np.column_stack(
            [
                self._fold_errors(problem.take(train), problem.take(test))
                for train, test in progress(folds, "Folds", self.verbose)
            ]
        )
        self.alpha_ = self.alphas_[self.mse_path_.mean(axis=1).argmin()]

        path = self._descend(loss, np.array([self.alpha_]))
        set_line(self, path.coefs[0], loss.means, vector_target=True, dtype=problem.X.dtype)
        self.dual_gap_, self.n_iter_ = path.gaps[0, 0], max(int(path.rounds[0, 0]), 1)
        return self

    def get_metadata_routing(self) -> MetadataRouter:
        """How scikit-learn's metadata routing reaches ``cv``."""
        splitting = MethodMapping().add(caller="fit", callee="split")
        router = MetadataRouter(owner=self).add_self_request(self)
        return router.add(splitter=self.cv, method_mapping=splitting)

    def _descend(self, loss: SquaredLoss, alphas: FloatArray) -> Path:
        penalty = elastic_net_penalty(1.0, 1.0, loss.weight)
        return loss.descend(
            penalty, alphas, positive=self.positive, tol=self.tol, max_iter=self.max_iter
        )

    def _fold_errors(self, train: Regression, test: Regression) -> FloatArray:
        if not (train.row_weights().any() and test.row_weights().any()):
            raise ValueError("A fold has no row of non-zero sample_weight. Use other folds.")
        loss = SquaredLoss.of_rows(train, len(self.alphas_))
        residuals = test.errors(self._descend(loss, self.alphas_).coefs[0], loss.means)
        return np.asarray(np.average(np.square(residuals, out=residuals), 0, test.weights))
