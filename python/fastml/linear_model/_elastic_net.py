"""The elastic net and the lasso."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import MultiOutputMixin
from sklearn.utils.metadata_routing import UNUSED

from fastml._base import objectives, params
from fastml._base.estimator import fit_method
from fastml._base.moments import Moments, summarise
from fastml._base.sparse import csr_type
from fastml._base.types import Array, Data, FloatArray, Matrix, RandomState
from fastml._linear import LinearRegressor, check_regression, set_line
from fastml._solvers import Path, Penalty, SquaredLoss, Triangle, factorise
from fastml.linear_model._paths import (
    L1_RATIO,
    SELECTION,
    elastic_net_penalty,
    enet_path,
    lasso_path,
)

DESCENT_RULES: params.Rules = {
    "fit_intercept": params.BOOLEAN,
    "precompute": params.BOOLEAN | params.one_of("auto") | params.ARRAY_LIKE,
    "max_iter": params.integer(1),
    "copy_X": params.BOOLEAN,
    "tol": params.NON_NEGATIVE,
    "positive": params.BOOLEAN,
    "random_state": params.RANDOM_STATE,
    "selection": SELECTION,
}


class ElasticNet(MultiOutputMixin, LinearRegressor):
    """Least squares with L1 and L2 penalties.

    Minimises ``|y - Xw|^2 / (2 n) + alpha * (l1_ratio * |w|_1 + (1 - l1_ratio) * |w|^2 / 2)``.

    Parameters
    ----------
    alpha : float, default=1.0
        The strength of the penalty.
    l1_ratio : float, default=0.5
        The share of it that is L1.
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
    warm_start : bool, default=False
        Whether to start from the last fit.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        The coefficients.
    intercept_ : float or ndarray of shape (n_targets,)
        The intercept.
    dual_gap_ : float or ndarray of shape (n_targets,)
        How far the objective may be above its minimum.
    n_iter_ : int or list of int
        The rounds of descent.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names, if X was a frame.

    See Also
    --------
    Lasso, Ridge : Each penalty alone.
    enet_path : The coefficients at each ``alpha``.

    References
    ----------
    Zou and Hastie (2005). "Regularization and variable selection via the elastic net".

    Examples
    --------
    Two equal columns share the weight, where the lasso may give it all to one.

    >>> from fastml.linear_model import ElasticNet
    >>> X, y = [[-1, -1], [0, 0], [1, 1]], [-4, 0, 4]
    >>> ElasticNet(alpha=0.5).fit(X, y).coef_.round(1).tolist()
    [1.5, 1.5]
    """

    __metadata_request__fit: ClassVar[dict[str, str]] = {"check_input": UNUSED}
    _rules: ClassVar[params.Rules] = {
        **DESCENT_RULES,
        "alpha": params.NON_NEGATIVE,
        "l1_ratio": L1_RATIO,
        "warm_start": params.BOOLEAN,
    }
    path = staticmethod(enet_path)

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        precompute: Any = False,
        max_iter: int = 1000,
        copy_X: bool = True,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: RandomState = None,
        selection: str = "cyclic",
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.precompute = precompute
        self.max_iter = max_iter
        self.copy_X = copy_X
        self.tol = tol
        self.warm_start = warm_start
        self.positive = positive
        self.random_state = random_state
        self.selection = selection

    def _training_objective(self) -> objectives.TrainingObjective:
        return objectives.SquaredError(
            alpha=self.alpha,
            l1_ratio=self.l1_ratio,
            is_mean=True,
            fit_intercept=self.fit_intercept,
            positive=self.positive,
        )

    @fit_method
    def fit(self, X: Data, y: Data, sample_weight: Data = None, check_input: bool = True) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The target.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row.
        check_input : bool, default=True
            Ignored: the checks are cheap.

        Returns
        -------
        self
            The fitted estimator.
        """
        problem, vector_target = check_regression(self, X, y, sample_weight)
        options = self._options(problem.y.shape[1], problem.X.shape[1])
        solution = None
        if self.alpha * self.l1_ratio > 0 and (
            fast := SquaredLoss.of_float32_products(problem, self.tol)
        ):
            solution = fast.descend_and_check(problem, self._penalty(fast.weight), **options)
        if solution is None:
            loss = SquaredLoss.of_rows(problem, problem.y.shape[1])
            solution = loss.descend(self._penalty(loss.weight), **options), loss.means
        self._record(*solution, vector_target, problem.X.dtype)
        return self

    @property
    def sparse_coef_(self) -> Any:
        """``coef_`` as a sparse matrix."""
        return csr_type()(np.atleast_2d(self.coef_))

    def _penalty(self, total_weight: float) -> Penalty:
        """What is added to half the weighted sum of squared residuals."""
        return elastic_net_penalty(self.alpha, self.l1_ratio, total_weight)

    def _options(self, *shape: int) -> dict[str, Any]:
        start = np.atleast_2d(self.coef_) if self.warm_start and hasattr(self, "coef_") else None
        if start is not None and start.shape != shape:
            raise ValueError(
                f"warm_start needs the same numbers of targets and columns: coef_ is for "
                f"{start.shape}, and the data has {shape}."
            )
        return {
            "start": start,
            "positive": self.positive,
            "tol": self.tol,
            "max_iter": self.max_iter,
        }

    def _record(
        self, path: Path, means: tuple[FloatArray, FloatArray], vector_target: bool, dtype: Any
    ) -> None:
        set_line(self, path.coefs[:, 0], means, vector_target=vector_target, dtype=dtype)
        each = 0 if len(path.coefs) == 1 else slice(None)
        self.dual_gap_ = path.gaps[each, 0]
        self.n_iter_ = np.maximum(path.rounds[each, 0], 1).tolist()

    def _summarise(self, X: Matrix, y: Array | None, sample_weight: FloatArray | None) -> Moments:
        return summarise(X, y, sample_weight)

    def _factorise(self, X: Matrix, y: Array | None, sample_weight: FloatArray | None) -> Triangle:
        return factorise(X, np.asarray(y, dtype=np.float64), sample_weight)

    def _solve(
        self, summary: Moments | Triangle, *, vector_target: bool = True, dtype: Any = np.float64
    ) -> None:
        loss = SquaredLoss.of_chunks(summary if self.fit_intercept else summary.about_origin())
        path = loss.descend(self._penalty(loss.weight), **self._options(*loss.xy.T.shape))
        self._record(path, loss.means, vector_target and len(loss.yy) == 1, dtype)


class Lasso(ElasticNet):
    """Least squares with an L1 penalty: minimises ``|y - Xw|^2 / (2 n) + alpha * |w|_1``.

    Parameters
    ----------
    alpha : float, default=1.0
        The strength of the penalty.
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
    warm_start : bool, default=False
        Whether to start from the last fit.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        The coefficients.
    intercept_ : float or ndarray of shape (n_targets,)
        The intercept.
    dual_gap_ : float or ndarray of shape (n_targets,)
        How far the objective may be above its minimum.
    n_iter_ : int or list of int
        The rounds of descent.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names, if X was a frame.

    See Also
    --------
    LassoCV : Chooses ``alpha``.
    ElasticNet : Adds an L2 penalty, for correlated columns.

    References
    ----------
    Tibshirani (1996). "Regression shrinkage and selection via the lasso".

    Examples
    --------
    The two columns that do not matter get a coefficient of exactly zero.

    >>> import numpy as np
    >>> from fastml.linear_model import Lasso
    >>> X = np.random.default_rng(0).normal(size=(100, 4))
    >>> y = 3 * X[:, 0] + X[:, 1]
    >>> model = Lasso(alpha=0.1).fit(X, y)
    >>> model.coef_[:2].round(1).tolist(), np.flatnonzero(model.coef_).tolist()
    ([2.9, 0.9], [0, 1])
    """

    path = staticmethod(lasso_path)

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        precompute: Any = False,
        copy_X: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: RandomState = None,
        selection: str = "cyclic",
    ) -> None:
        super().__init__(
            alpha,
            l1_ratio=1.0,
            fit_intercept=fit_intercept,
            precompute=precompute,
            copy_X=copy_X,
            max_iter=max_iter,
            tol=tol,
            warm_start=warm_start,
            positive=positive,
            random_state=random_state,
            selection=selection,
        )
