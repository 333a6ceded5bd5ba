"""Ridge regression that chooses its own penalty."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from fastml._base import objectives, params
from fastml._base.batches import batches
from fastml._base.estimator import fit_method
from fastml._base.types import Data, FloatArray
from fastml._base.wrappers import require_routing, routing_enabled
from fastml._linear import LinearRegressor, check_regression, set_line
from fastml._solvers import Regression, decompose
from fastml.linear_model._paths import check_alphas
from fastml.linear_model._ridge import Ridge

# Alphas are judged in batches whose residuals take this many values, or a share of the size of X.
_BATCH_VALUES = 1 << 20
FOLDS = (
    params.integer(2)
    | params.has_methods("split", "get_n_splits")
    | params.Rule(
        "an iterable of splits", lambda value: np.iterable(value) and not isinstance(value, str)
    )
    | params.NONE
)


class _Echo(RegressorMixin, BaseEstimator):
    """Predicts its input, so that a scorer can judge predictions that are already made."""

    def predict(self, X: FloatArray) -> FloatArray:
        return X


class RidgeCV(MultiOutputMixin, LinearRegressor):
    """Ridge regression with ``alpha`` chosen by cross-validation.

    Leave-one-out, the default, is computed in closed form.

    Parameters
    ----------
    alphas : array-like of shape (n_alphas,), default=(0.1, 1.0, 10.0)
        The penalties to try. They must be positive for leave-one-out.
    fit_intercept : bool, default=True
        Whether to fit an intercept, which is not penalised.
    scoring : str or callable, default=None
        A scorer. ``None`` means the negative mean squared error for leave-one-out, and else R².
    cv : int, splitter or iterable, default=None
        The folds; ``None`` means leave-one-out.
    gcv_mode : {"auto", "svd", "eigen"}, default=None
        Ignored: the decomposition follows the shape and the conditioning of X.
    store_cv_results : bool, default=False
        Whether to keep ``cv_results_``. Only for leave-one-out.
    alpha_per_target : bool, default=False
        Whether each target gets its own alpha. Only for leave-one-out.

    Attributes
    ----------
    alpha_ : float or ndarray of shape (n_targets,)
        The chosen penalty.
    best_score_ : float or ndarray of shape (n_targets,)
        Its score.
    cv_results_ : ndarray of shape (n_samples, n_alphas) or (n_samples, n_targets, n_alphas)
        Each left-out row's weighted squared error or, with ``scoring``, its prediction.
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        The coefficients.
    intercept_ : float or ndarray of shape (n_targets,)
        The intercept.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names, if X was a frame.

    See Also
    --------
    Ridge : Takes one ``alpha``.
    ridge_path : The coefficients at each ``alpha``.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from fastml.linear_model import RidgeCV
    >>> X, y = load_diabetes(return_X_y=True)
    >>> float(RidgeCV(alphas=[0.01, 1, 100]).fit(X, y).alpha_)
    0.01
    """

    _rules: ClassVar[params.Rules] = {
        "alphas": params.ARRAY_LIKE | params.POSITIVE,
        "fit_intercept": params.BOOLEAN,
        "scoring": params.instance_of(str) | params.CALLABLE | params.NONE,
        "cv": FOLDS,
        "gcv_mode": params.one_of("auto", "svd", "eigen") | params.NONE,
        "store_cv_results": params.BOOLEAN,
        "alpha_per_target": params.BOOLEAN,
    }

    def __init__(
        self,
        alphas: Any = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
        gcv_mode: str | None = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
    ) -> None:
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.scoring = scoring
        self.cv = cv
        self.gcv_mode = gcv_mode
        self.store_cv_results = store_cv_results
        self.alpha_per_target = alpha_per_target

    def _training_objective(self) -> objectives.TrainingObjective:
        return objectives.SquaredError(
            alpha=getattr(self, "alpha_", None), fit_intercept=self.fit_intercept
        )

    def _check_params(self) -> None:
        super()._check_params()
        for name in ("store_cv_results", "alpha_per_target"):
            if self.cv is not None and getattr(self, name):
                raise ValueError(f"cv!=None and {name}=True are incompatible. Leave cv at None.")

    @fit_method
    def fit(self, X: Data, y: Data, sample_weight: Data = None, **metadata: Any) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The target.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row.
        **metadata
            For ``cv`` and ``scoring``; only with scikit-learn's metadata routing enabled.

        Returns
        -------
        self
            The fitted estimator.
        """
        require_routing(self, "fit", metadata)
        alphas = check_alphas(self.alphas, allow_zero=self.cv is not None)
        problem, vector_target = check_regression(self, X, y, sample_weight)
        self.__dict__.pop("cv_results_", None)
        if problem.weights is not None:
            metadata["sample_weight"] = problem.weights
        if self.cv is None:
            if metadata and routing_enabled():
                metadata = process_routing(self, "fit", **metadata).scorer.score
            with problem.blas_threads():
                self._leave_one_out(problem, alphas, vector_target, metadata)
            return self
        ridge = Ridge(fit_intercept=self.fit_intercept)
        if routing_enabled():
            ridge.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        search = GridSearchCV(
            ridge, {"alpha": alphas}, cv=self.cv, scoring=self.scoring, error_score="raise"
        )
        best = search.fit(
            problem.X, problem.y[:, 0] if vector_target else problem.y, **metadata
        ).best_estimator_
        self.alpha_, self.best_score_ = best.alpha, search.best_score_
        self.coef_, self.intercept_ = best.coef_, best.intercept_
        return self

    def get_metadata_routing(self) -> MetadataRouter:
        """How scikit-learn's metadata routing reaches ``scoring`` and ``cv``."""
        scoring = MethodMapping().add(caller="fit", callee="score")
        splitting = MethodMapping().add(caller="fit", callee="split")
        router = MetadataRouter(owner=self).add_self_request(self)
        router.add(scorer=get_scorer(self.scoring), method_mapping=scoring)
        return router.add(splitter=self.cv, method_mapping=splitting)

    def _leave_one_out(
        self,
        problem: Regression,
        alphas: FloatArray,
        vector_target: bool,
        metadata: dict[str, Any],
    ) -> None:
        spectrum = decompose(problem, alphas)
        separately = self.alpha_per_target and problem.y.shape[1] > 1
        groups: Any = range(problem.y.shape[1]) if separately or vector_target else [slice(None)]
        batch = max(max(problem.X.size // 4, _BATCH_VALUES) // problem.y.size, 1)
        scores, stored = np.empty((len(groups), len(alphas))), []
        for some in batches(len(alphas), batch):
            # A lone row has no others to be predicted from.
            with np.errstate(divide="ignore", invalid="ignore"):
                residuals = spectrum.left_out_residuals(alphas[some])
            results, scores[:, some] = self._judge(problem, residuals, groups, metadata)
            if self.store_cv_results:
                stored.append(results[:, 0].T if vector_target else results.T)
        if self.store_cv_results:
            self.cv_results_ = np.concatenate(stored, axis=-1, dtype=problem.X.dtype)

        best = np.where(np.isnan(scores), -np.inf, scores).argmax(axis=1)
        best_scores = scores[np.arange(len(best)), best]
        self.alpha_ = alphas[best] if separately else float(alphas[best[0]])
        self.best_score_ = best_scores if separately else float(best_scores[0])
        coef = spectrum.coef(alphas[best])
        set_line(self, coef, spectrum.means, vector_target=vector_target, dtype=problem.X.dtype)

    def _judge(
        self, problem: Regression, residuals: FloatArray, groups: Any, metadata: dict[str, Any]
    ) -> tuple[FloatArray, list[Any]]:
        """``cv_results_``, transposed, and a score for each group of targets and each alpha.

        Overwrites ``residuals``.
        """
        if self.scoring is None:
            errors = np.square(residuals, out=residuals)
            if problem.weights is not None:
                errors *= problem.weights
            means = errors.mean(axis=2).T
            return errors, [-np.atleast_2d(means[group]).mean(axis=0) for group in groups]
        predictions, scorer = problem.y.T - residuals, get_scorer(self.scoring)
        return predictions, [
            [
                scorer(_Echo(), each[group].T, problem.y[:, group], **metadata)
                for each in predictions
            ]
            for group in groups
        ]
