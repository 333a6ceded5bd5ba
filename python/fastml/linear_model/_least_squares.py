"""Ordinary least squares."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import MultiOutputMixin

from fastml._base import objectives, params
from fastml._base.blas import one_blas_thread
from fastml._base.estimator import fit_method
from fastml._base.types import Array, Data, FloatArray, Matrix
from fastml._linear import LinearRegressor, check_regression, set_line
from fastml._solvers import (
    Regression,
    Triangle,
    factorise,
    interpolate,
    norms,
    solve_least_norm,
    solve_non_negative,
    solve_sparse,
)

# Sparse rows are factorised only if that costs about as much as iterating on them.
_PRODUCTS_PER_ENTRY = 100
_DIRECT_ATTRIBUTES = ("rank_", "singular_", "coef_stderr_", "intercept_stderr_", "residual_std_")


class LinearRegression(MultiOutputMixin, LinearRegressor):
    """Ordinary least squares, with standard errors.

    Where columns depend on each other, up to the rounding of their entries, the fit is the one of
    least norm.

    Parameters
    ----------
    fit_intercept : bool, default=True
        Whether to fit an intercept.
    copy_X : bool, default=True
        Ignored: X is never changed.
    tol : float, default=1e-6
        The tolerance of LSQR, which solves wide sparse problems. Other fits are direct.
    n_jobs : int, default=None
        The most threads to use; ``None`` means all.
    positive : bool, default=False
        Whether to keep the coefficients non-negative.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        The coefficients.
    intercept_ : float or ndarray of shape (n_targets,)
        The intercept.
    rank_ : int
        The rank of the centred X. This and the next four are not set by LSQR or with ``positive``.
    singular_ : ndarray of shape (min(n_samples, n_features),)
        The singular values of the centred X.
    coef_stderr_ : ndarray shaped like ``coef_``
        Standard errors, for independent noise whose variance is inversely proportional to
        ``sample_weight``. They are NaN if no degree of freedom is left.
    intercept_stderr_ : float or ndarray of shape (n_targets,)
        The standard error of the intercept.
    residual_std_ : float or ndarray of shape (n_targets,)
        The estimated standard deviation of the noise in a row of weight 1.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names, if X was a frame.

    See Also
    --------
    Ridge, Lasso : Add a penalty, for many or correlated columns.
    HuberRegressor, fastml.poisoning.TRIMRegressor : Resist outliers and planted rows.

    Examples
    --------
    >>> from fastml.linear_model import LinearRegression
    >>> model = LinearRegression().fit([[0], [1], [2], [3]], [1.1, 2.9, 4.9, 7.1])
    >>> model.coef_.round(2).tolist(), model.coef_stderr_.round(2).tolist()
    ([2.0], [0.06])
    """

    _rules: ClassVar[params.Rules] = {
        "fit_intercept": params.BOOLEAN,
        "copy_X": params.BOOLEAN,
        "tol": params.NON_NEGATIVE,
        "n_jobs": params.N_JOBS,
        "positive": params.BOOLEAN,
    }

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = 1e-6,
        n_jobs: int | None = None,
        positive: bool = False,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.tol = tol
        self.n_jobs = n_jobs
        self.positive = positive

    def _training_objective(self) -> objectives.TrainingObjective:
        return objectives.SquaredError(
            alpha=0.0, fit_intercept=self.fit_intercept, positive=self.positive
        )

    @fit_method
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The target.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row.

        Returns
        -------
        self
            The fitted estimator.
        """
        problem, vector_target = check_regression(self, X, y, sample_weight)
        for name in _DIRECT_ATTRIBUTES:
            self.__dict__.pop(name, None)
        shape = {"vector_target": vector_target, "dtype": problem.X.dtype}
        if problem.is_sparse and not self._factorises_sparse(problem):
            means = problem.means()
            with one_blas_thread:
                coef = solve_sparse(problem, means, self.tol)
            set_line(self, coef, means, flatten_column=False, **shape)
        else:
            with problem.blas_threads():
                if not self.positive and (found := interpolate(problem)):
                    self._keep_exact_fit(*found, **shape)
                else:
                    self._solve(factorise(problem.X, problem.y, problem.weights), **shape)
        return self

    def _keep_exact_fit(
        self,
        coef: FloatArray,
        means: tuple[FloatArray, FloatArray],
        values: FloatArray,
        *,
        vector_target: bool,
        dtype: Any,
    ) -> None:
        self.rank_ = len(values)
        self.singular_ = np.append(values, [0] * bool(self.fit_intercept)).astype(dtype)
        # No degree of freedom is left.
        each = 0 if vector_target else slice(None)
        self.coef_stderr_ = np.full(coef.shape, np.nan)[each]
        self.intercept_stderr_, self.residual_std_ = np.full((2, len(coef)), np.nan)[:, each]
        set_line(self, coef, means, vector_target=vector_target, dtype=dtype, flatten_column=False)

    def _factorises_sparse(self, problem: Regression) -> bool:
        if self.positive or problem.suits_summary(_PRODUCTS_PER_ENTRY):
            return True
        return problem.suits_triangle() and problem.is_badly_scaled()

    def _summarise(self, X: Matrix, y: Array | None, sample_weight: FloatArray | None) -> Triangle:
        return factorise(X, np.asarray(y, dtype=np.float64), sample_weight)

    def _solve(
        self, summary: Triangle, *, vector_target: bool | None = None, dtype: Any = np.float64
    ) -> None:
        triangle = summary if self.fit_intercept else summary.about_origin()
        if vector_target is None:
            vector_target = triangle.targets.shape[1] == 1
        if self.positive:
            coef = solve_non_negative(triangle)
        else:
            solution = solve_least_norm(triangle)
            coef, self.rank_ = solution.coef, len(solution.core)
            self.singular_ = np.zeros(min(triangle.n_rows, triangle.n_features), dtype)
            values = solution.singular_values()[: len(self.singular_)]
            self.singular_[: len(values)] = values

            freedom = triangle.n_rows - self.rank_ - self.fit_intercept
            noise = solution.residual_norms / (np.sqrt(freedom) if freedom > 0 else np.nan)
            at_origin = np.hypot.reduce(triangle.means[0] @ solution.spread)
            at_origin = np.hypot(at_origin, self.fit_intercept / np.sqrt(triangle.weight))
            each = 0 if vector_target else slice(None)
            self.coef_stderr_ = np.outer(noise, norms(solution.spread, axis=1))[each]
            self.intercept_stderr_, self.residual_std_ = (noise * at_origin)[each], noise[each]
        set_line(
            self,
            coef,
            triangle.means,
            vector_target=vector_target,
            dtype=dtype,
            flatten_column=False,
        )
