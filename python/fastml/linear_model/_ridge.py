"""Ridge regression, and the least-squares classifier."""

from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np
from sklearn.base import MultiOutputMixin

from fastml._base import objectives, params
from fastml._base.estimator import fit_method
from fastml._base.moments import Moments, summarise
from fastml._base.protocols import InaccurateSummaryError
from fastml._base.sparse import to_dense
from fastml._base.targets import check_labels, encode_labels
from fastml._base.types import Array, Data, FloatArray, IntArray, Matrix, RandomState
from fastml._base.validation import check_fit_features
from fastml._base.weights import check_sample_weight, class_weights
from fastml._linear import (
    LinearClassifier,
    LinearModel,
    LinearRegressor,
    check_regression,
    set_line,
)
from fastml._solvers import (
    Penalty,
    Regression,
    SquaredLoss,
    Triangle,
    factorise,
    positive_ridge,
    ridge_from_moments,
    ridge_from_triangle,
    solve_ridge,
)

_SOLVERS = ("auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs")
_Part = TypeVar("_Part", Moments, Triangle)


class _BaseRidge(LinearModel):
    _rules: ClassVar[params.Rules] = {
        "alpha": params.NON_NEGATIVE | params.ARRAY_LIKE,
        "fit_intercept": params.BOOLEAN,
        "copy_X": params.BOOLEAN,
        "max_iter": params.integer(1) | params.NONE,
        "tol": params.NON_NEGATIVE,
        "solver": params.one_of(*_SOLVERS),
        "positive": params.BOOLEAN,
        "random_state": params.RANDOM_STATE,
    }

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        solver: str = "auto",
        positive: bool = False,
        random_state: RandomState = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.solver = solver
        self.positive = positive
        self.random_state = random_state

    def _alphas(self, n_targets: int) -> FloatArray:
        alphas = np.asarray(self.alpha, dtype=np.float64).ravel()
        if len(alphas) not in (1, n_targets):
            raise ValueError(
                "Number of targets and number of penalties do not correspond: alpha has "
                f"{len(alphas)} values for {n_targets} targets."
            )
        if not (alphas.min() >= 0 and alphas.max() < np.inf):
            raise ValueError(f"alpha must be finite and not negative. Got {self.alpha!r}.")
        return alphas + np.zeros(n_targets)

    def _record_solver(self, n_targets: int, steps: int, *, is_sparse: bool) -> None:
        counts_steps = self.solver in ("lsqr", "sag", "saga")
        self.n_iter_ = np.full(n_targets, steps, np.int32) if counts_steps else None
        automatic = "lbfgs" if self.positive else "sparse_cg" if is_sparse else "cholesky"
        self.solver_ = automatic if self.solver == "auto" else self.solver

    def _fit_rows(self, problem: Regression, vector_target: bool) -> None:
        alphas, steps = self._alphas(problem.y.shape[1]), 1
        if self.positive:
            loss = SquaredLoss.of_rows(problem)
            coef, means = positive_ridge(loss, alphas, self.tol, self.max_iter), loss.means
        else:
            with problem.blas_threads():
                coef, means, steps = solve_ridge(problem, alphas, self.tol, self.max_iter)
        set_line(self, coef, means, vector_target=vector_target, dtype=problem.X.dtype)
        self._record_solver(len(alphas), steps, is_sparse=problem.is_sparse)

    def _fit_summary(
        self, summary: Moments | Triangle, *, vector_target: bool, dtype: Any = np.float64
    ) -> None:
        summary = summary if self.fit_intercept else summary.about_origin()
        x_mean, y_mean = np.split(summary.mean, [summary.n_features])
        alphas = self._alphas(len(y_mean))
        coef: FloatArray | None
        if self.positive:
            coef = positive_ridge(SquaredLoss.of_chunks(summary), alphas, self.tol, self.max_iter)
        elif isinstance(summary, Triangle):
            coef = ridge_from_triangle(summary, alphas)
        elif (coef := ridge_from_moments(summary, alphas)) is None:
            raise InaccurateSummaryError
        set_line(self, coef, (x_mean, y_mean), vector_target=vector_target, dtype=dtype)
        self._record_solver(len(alphas), 1, is_sparse=False)


class Ridge(MultiOutputMixin, LinearRegressor, _BaseRidge):
    """Least squares with an L2 penalty: minimises ``|y - Xw|^2 + alpha * |w|^2``.

    Parameters
    ----------
    alpha : float or array-like of shape (n_targets,), default=1.0
        The strength of the penalty.
    fit_intercept : bool, default=True
        Whether to fit an intercept, which is not penalised.
    max_iter : int, default=None
        The most steps, for wide sparse X and for ``positive``. Other fits are direct.
    tol : float, default=1e-4
        The relative residual at which those stop.
    positive : bool, default=False
        Whether to keep the coefficients non-negative.
    copy_X, solver, random_state
        Ignored: X is never changed, and the solver follows its shape and conditioning.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        The coefficients.
    intercept_ : float or ndarray of shape (n_targets,)
        The intercept.
    n_iter_ : ndarray of shape (n_targets,) or None
        The steps taken, if ``solver`` is ``"lsqr"``, ``"sag"`` or ``"saga"``.
    solver_ : str
        ``solver``, or what scikit-learn takes ``"auto"`` to mean.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names, if X was a frame.

    See Also
    --------
    RidgeCV : Chooses ``alpha``.
    Lasso : A penalty that sets coefficients to zero.

    Examples
    --------
    A stronger penalty shrinks the slope, which is 2 without one.

    >>> from fastml.linear_model import Ridge
    >>> X, y = [[-1], [0], [1]], [-2, 0, 2]
    >>> [Ridge(alpha).fit(X, y).coef_.round(2).item() for alpha in (0.1, 2, 18)]
    [1.9, 1.0, 0.2]
    """

    def _training_objective(self) -> objectives.TrainingObjective:
        return objectives.SquaredError(
            alpha=self.alpha, fit_intercept=self.fit_intercept, positive=self.positive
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
        self._fit_rows(*check_regression(self, X, y, sample_weight))
        return self

    def _penalty(self, total_weight: float) -> Penalty:
        """What is added to half the weighted sum of squared residuals, for one target."""
        return Penalty(0.0, float(self._alphas(1)[0]))

    def _summarise(self, X: Matrix, y: Array | None, sample_weight: FloatArray | None) -> Moments:
        return summarise(X, y, sample_weight)

    def _factorise(self, X: Matrix, y: Array | None, sample_weight: FloatArray | None) -> Triangle:
        return factorise(X, np.asarray(y, dtype=np.float64), sample_weight)

    def _solve(
        self, summary: Moments | Triangle, *, vector_target: bool = True, dtype: Any = np.float64
    ) -> None:
        has_one_target = len(summary.mean) == summary.n_features + 1
        self._fit_summary(summary, vector_target=vector_target and has_one_target, dtype=dtype)


@dataclass(frozen=True)
class _ByClass(Generic[_Part]):
    """A summary for each class, because balanced weights are known only after the last merge."""

    classes: tuple[_Part, ...]

    def merge(self, other: "_ByClass[_Part]") -> "_ByClass[_Part]":
        return _ByClass(tuple(a.merge(b) for a, b in zip(self.classes, other.classes, strict=True)))


def _signs(codes: Array, n_classes: int) -> FloatArray:
    if n_classes == 1:
        return np.full((len(codes), 1), -1.0)
    return np.where(codes[:, None] == np.arange(int(n_classes == 2), n_classes), 1.0, -1.0)


class RidgeClassifier(LinearClassifier, _BaseRidge):
    """The least-squares classifier: ridge regression on targets of 1 and -1 for each class.

    Parameters
    ----------
    alpha : float or array-like of shape (n_targets,), default=1.0
        The strength of the penalty.
    fit_intercept : bool, default=True
        Whether to fit an intercept, which is not penalised.
    max_iter : int, default=None
        The most steps, for wide sparse X and for ``positive``. Other fits are direct.
    tol : float, default=1e-4
        The relative residual at which those stop.
    positive : bool, default=False
        Whether to keep the coefficients non-negative.
    copy_X, solver, random_state
        Ignored: X is never changed, and the solver follows its shape and conditioning.
    class_weight : dict or "balanced", default=None
        A weight for each class; ``"balanced"`` gives all classes the same total.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_classes, n_features)
        The coefficients; a vector for two classes.
    intercept_ : float or ndarray of shape (1,) or (n_classes,)
        The intercepts.
    classes_ : ndarray of shape (n_classes,)
        The labels.
    n_iter_ : ndarray of shape (n_targets,) or None
        The steps taken, if ``solver`` is ``"lsqr"``, ``"sag"`` or ``"saga"``.
    solver_ : str
        ``solver``, or what scikit-learn takes ``"auto"`` to mean.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names, if X was a frame.

    See Also
    --------
    LogisticRegression : A linear classifier that gives probabilities.

    Examples
    --------
    >>> from fastml.linear_model import RidgeClassifier
    >>> model = RidgeClassifier().fit([[0], [1], [4], [5]], ["low", "low", "high", "high"])
    >>> model.predict([[2], [3]]).tolist()
    ['low', 'high']
    """

    _rules: ClassVar[params.Rules] = {**_BaseRidge._rules, "class_weight": params.CLASS_WEIGHT}
    _stored: ClassVar = {"_is_multilabel": "is_multilabel"}
    _is_multilabel = False

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        class_weight: Any = None,
        solver: str = "auto",
        positive: bool = False,
        random_state: RandomState = None,
    ) -> None:
        super().__init__(
            alpha,
            fit_intercept=fit_intercept,
            copy_X=copy_X,
            max_iter=max_iter,
            tol=tol,
            solver=solver,
            positive=positive,
            random_state=random_state,
        )
        self.class_weight = class_weight

    @fit_method
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,)
            The labels.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row.

        Returns
        -------
        self
            The fitted estimator.
        """
        X = check_fit_features(self, X, sparse=True, check_finite=False)
        y = to_dense(y)
        is_multilabel = y is not None and np.asarray(y).shape[1:] not in ((), (1,))
        labels = check_labels(y, X.shape[0], multi_output=is_multilabel)
        weights = check_sample_weight(sample_weight, len(labels))
        signs: FloatArray
        if is_multilabel:
            if not np.isin(labels, (0, 1)).all() or self.class_weight is not None:
                raise ValueError(
                    "A y of several columns must hold only 0 and 1, and class_weight must be None."
                )
            classes, signs = np.arange(labels.shape[1]), 2.0 * labels - 1
        else:
            classes, codes = encode_labels(labels, min_classes=1)
            signs = _signs(codes, len(classes))
            if self.class_weight is not None:
                by_class = class_weights(self.class_weight, classes, codes, weights)
                weights = by_class[codes] * (1 if weights is None else weights)
                weights = check_sample_weight(weights, len(codes))
        self._set_classes(classes, is_multilabel=is_multilabel)
        self._fit_rows(Regression(X, signs, weights, self.fit_intercept), vector_target=False)
        return self

    def _set_classes(self, classes: Array, *, is_multilabel: bool) -> None:
        self.classes_, self._is_multilabel = classes, is_multilabel

    def predict(self, X: Data) -> Array:
        """Predict the class with the highest score or, after a multilabel fit, each label.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_labels)
            The labels.
        """
        if self._is_multilabel:
            return (self.decision_function(X) > 0).astype(np.int64)
        return super().predict(X)

    def _summarise(
        self, X: Matrix, y: Array | None, sample_weight: FloatArray | None
    ) -> _ByClass[Moments]:
        signs, members = self._signs_and_members(np.asarray(y))
        return _ByClass(tuple(summarise(X, signs, sample_weight, rows=rows) for rows in members))

    def _factorise(
        self, X: Matrix, y: Array | None, sample_weight: FloatArray | None
    ) -> _ByClass[Triangle]:
        signs, members = self._signs_and_members(np.asarray(y))
        weights = np.ones(len(signs)) if sample_weight is None else sample_weight
        return _ByClass(tuple(factorise(X[rows], signs[rows], weights[rows]) for rows in members))

    def _signs_and_members(self, codes: Array) -> tuple[FloatArray, list[IntArray]]:
        n_classes = len(self.classes_)
        return _signs(codes, n_classes), [np.flatnonzero(codes == at) for at in range(n_classes)]

    def _solve(self, summary: _ByClass[_Part]) -> None:
        totals = np.array([part.weight for part in summary.classes])
        factors = class_weights(self.class_weight, self.classes_, np.arange(len(totals)), totals)
        merged: _Part = summary.classes[0].reweighted(factors[0])
        for part, factor in zip(summary.classes[1:], factors[1:], strict=True):
            merged = merged.merge(part.reweighted(factor))
        self._is_multilabel = False
        self._fit_summary(merged, vector_target=False)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
