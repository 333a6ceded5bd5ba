"""Logistic and softmax regression."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np

from fastml._base import caution, objectives, params
from fastml._base.estimator import fit_method
from fastml._base.types import Data, FloatArray, IntArray, Matrix, RandomState
from fastml._core.loss import Loss
from fastml._linear import LogisticClassifier, SparseCoefMixin, check_classification, spread_penalty
from fastml._solvers import (
    DataFit,
    Penalty,
    RowFit,
    liblinear_slope,
    minimise,
    robust_centre,
    warn_unconverged,
)

_SOLVERS = (
    "auto",
    "lbfgs",
    "liblinear",
    "newton-cd",
    "newton-cd-gram",
    "newton-cg",
    "newton-cholesky",
    "sag",
    "saga",
)
# What scikit-learn 1.10's ``get_params`` gives for a retired parameter that was left alone.
_UNSET = params.one_of("deprecated")
# Coefficients keep float64 if rounding them to float32 would raise the objective by this share.
_HARMFUL_ROUNDING = 1e-6
# If the solver itself worked in float32, only an intercept beyond this size can do that.
_NEAR_INTERCEPT = 100


class LogisticRegression(LogisticClassifier, SparseCoefMixin):
    """Logistic regression; softmax regression for more than two classes.

    Minimises ``sum(log loss) + alpha * (l1_ratio * |w|_1 + (1 - l1_ratio) * |w|^2 / 2)``.

    Parameters
    ----------
    penalty : {"l1", "l2", "elasticnet", None}, default="deprecated"
        The older way to name the penalty. It overrides ``l1_ratio``; ``None`` overrides ``alpha``
        and ``C``.
    C : float, default=1.0
        ``1 / alpha``; ``numpy.inf`` for no penalty. Only one of the two may differ from 1.
    l1_ratio : float, default=0.0
        The share of the penalty that is L1.
    dual, random_state
        Ignored: they cannot change the result.
    tol : float, default=1e-4
        The largest slope of the mean objective at which to stop. The next step must also promise
        little, so that small columns are fitted too.
    fit_intercept : bool, default=True
        Whether to fit an intercept.
    intercept_scaling : float, default=1
        With ``solver="liblinear"``, the intercept is penalised like the coefficient of a constant
        column of this value. Otherwise it is not penalised.
    class_weight : dict or "balanced", default=None
        A weight for each class; ``"balanced"`` gives all classes the same total.
    solver : str, default="lbfgs"
        Any of scikit-learn's, or "auto". fastml chooses its own method, and all take every penalty.
        ``"liblinear"`` penalises the intercept and takes only two classes.
    max_iter : int, default=100
        The most iterations of each method: a Newton step, or ten of L-BFGS. From 50 up, an
        interior-point method takes over if these do not reach the optimum.
    verbose : int, default=0
        Whether to show a progress bar.
    warm_start : bool, default=False
        Whether to start from the last fit.
    n_jobs : int, default=None
        The most threads to use; ``None`` means all.
    alpha : float, default=1.0
        The weight of the penalty, as in scikit-learn 1.10; 0 for none.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        The coefficients; one row for two classes. They are float32 if X is, unless that rounding
        would spoil the fit.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The intercepts.
    n_iter_ : ndarray of shape (1,)
        The iterations of the method that gave the result.
    solver_ : str
        ``solver``, with "auto" replaced by the name that scikit-learn would choose.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names, if X was a frame.

    See Also
    --------
    SGDClassifier : Learns from batches, with ``partial_fit``.
    fastml.poisoning.TRIMClassifier : The same model, fitted to resist wrong labels.
    fastml.privacy.PrivateLogisticRegression : The same with differential privacy.

    Examples
    --------
    >>> from fastml.linear_model import LogisticRegression
    >>> hours = [[1], [2], [3], [4], [5], [6]]
    >>> result = ["fail", "fail", "pass", "fail", "pass", "pass"]
    >>> model = LogisticRegression().fit(hours, result)
    >>> model.classes_.tolist(), model.predict_proba([[6]]).round(1).tolist()
    (['fail', 'pass'], [[0.1, 0.9]])
    """

    _rules: ClassVar[params.Rules] = {
        "penalty": params.one_of("l1", "l2", "elasticnet", "deprecated") | params.NONE,
        "C": params.real(0.0, ends="(]") | _UNSET,
        "alpha": params.NON_NEGATIVE,
        "l1_ratio": params.real(0.0, 1.0, "[]") | params.NONE,
        "dual": params.BOOLEAN | _UNSET,
        "tol": params.NON_NEGATIVE,
        "fit_intercept": params.BOOLEAN,
        "intercept_scaling": params.POSITIVE | _UNSET,
        "class_weight": params.CLASS_WEIGHT,
        "random_state": params.RANDOM_STATE,
        "solver": params.one_of(*_SOLVERS),
        "max_iter": params.integer(0),
        "verbose": params.VERBOSE,
        "warm_start": params.BOOLEAN,
        "n_jobs": params.N_JOBS,
    }

    def __init__(
        self,
        penalty: str | None = "deprecated",
        *,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        random_state: RandomState = None,
        solver: str = "lbfgs",
        max_iter: int = 100,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
        alpha: float = 1.0,
    ) -> None:
        self.penalty = penalty
        self.C = C
        self.l1_ratio = l1_ratio
        self.dual = dual
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.random_state = random_state
        self.solver = solver
        self.max_iter = max_iter
        self.verbose = verbose
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.alpha = alpha

    def _training_objective(self) -> objectives.TrainingObjective:
        return objectives.log_loss_of(self)

    def _check_params(self) -> None:
        super()._check_params()
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise ValueError("l1_ratio must be specified when penalty is elasticnet.")
        if self.alpha != 1 and self.C not in (1, "deprecated"):
            raise ValueError(
                f"You must set either 'alpha' or 'C', but not both: alpha is 1 / C. Got "
                f"alpha={self.alpha} and C={self.C}; leave one at 1."
            )
        if self.l1_ratio and (self.penalty == "l2" or (self.penalty == "l1" and self.l1_ratio < 1)):
            warnings.warn(
                f"Inconsistent values: penalty={self.penalty} overrides l1_ratio={self.l1_ratio}.",
                stacklevel=3,
            )
        if self.penalty is None and self.C not in (1, np.inf, "deprecated"):
            warnings.warn(f"Setting penalty=None will ignore the C of {self.C}.", stacklevel=3)
        if self.penalty is None and self.alpha not in (0, 1):
            warnings.warn(f"Setting penalty=None will ignore alpha={self.alpha}.", stacklevel=3)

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
        rows = check_classification(self, X, y, sample_weight, check_finite=False)
        weights = rows.weights()
        centre = self._centre(rows.X, weights)
        dtype = np.float64 if self.solver == "liblinear" else rows.X.dtype
        fit = self._data_fit(rows.X, rows.codes, weights, centre)
        self._minimise(fit, centre, dtype, rows.codes)
        return self

    def _has_free_intercept(self) -> bool:
        """Whether there is an unpenalised intercept, which allows the rows to be centred."""
        return self.fit_intercept and self.solver != "liblinear"

    def _centre(self, X: Matrix, weights: FloatArray) -> FloatArray | None:
        """A point near the mean, if the rows may be centred."""
        can_centre = self._has_free_intercept() and isinstance(X, np.ndarray)
        return robust_centre(X, weights) if can_centre else None

    def _data_fit(
        self, X: Matrix, codes: IntArray, weights: FloatArray, centre: FloatArray | None
    ) -> RowFit:
        """The loss on some rows. ``classes_`` is set, and the weights include those of classes."""
        n_classes = len(self.classes_)
        if n_classes > 2 and self.solver == "liblinear":
            raise ValueError(
                "The 'liblinear' solver does not support multiclass classification. Only binary "
                "classification is supported by it: use another solver, or OneVsRestClassifier."
            )
        loss, n_scores = (Loss.log_loss, 1) if n_classes == 2 else (Loss.softmax, n_classes)
        return RowFit(
            X,
            codes,
            weights,
            loss,
            n_scores=n_scores,
            fit_intercept=self.fit_intercept,
            centre=centre,
        )

    def _minimise(
        self,
        fit: DataFit,
        centre: FloatArray | None,
        dtype: Any = np.float64,
        codes: IntArray | None = None,
    ) -> None:
        """Set the fitted attributes from the loss on all rows, whose ``codes`` may be at hand."""
        shape = (fit.extent.n_scores, fit.extent.width)
        n_features = shape[1] - bool(self.fit_intercept)
        centre = np.zeros(n_features) if centre is None else centre
        scaling = 1.0 if isinstance(self.intercept_scaling, str) else self.intercept_scaling
        scaling = np.inf if self._has_free_intercept() else scaling
        asked = objectives.log_loss_of(self)
        strengths = Penalty(asked.alpha * asked.l1_ratio, asked.alpha * (1 - asked.l1_ratio))
        penalty = spread_penalty(strengths, shape, scaling if self.fit_intercept else None)
        start = self._start(shape, centre)
        if shape[0] > 1 and not penalty.l1.any():
            # The optimum sums to zero over the classes, and steps keep that sum.
            start -= start.mean(axis=0)
        slope = None
        if self.solver == "liblinear" and codes is not None:
            slope = liblinear_slope(fit, codes, penalty, self.tol)
        solution, objective = minimise(
            fit,
            penalty,
            start,
            tol=self.tol,
            max_iter=self.max_iter,
            slope=slope,
            verbose=self.verbose,
        )
        if not solution.converged:
            warn_unconverged(self, solution.n_iter)

        coef = solution.coef
        if shape[0] > 1 and not penalty.l1.any():
            coef = coef - coef.mean(axis=0)
        self._publish(coef, centre, dtype)
        is_near = solution.in_float32 and np.abs(self.intercept_).max() < _NEAR_INTERCEPT
        if dtype == np.float32 and not is_near:
            rounded = self._centred_coef(centre)[:, : shape[1]].copy()
            value = fit.evaluate(rounded)[0] + penalty.value(rounded)
            if value > (1 + _HARMFUL_ROUNDING) * objective:
                self._publish(coef, centre, np.float64)
        self.n_iter_ = np.array([solution.n_iter], dtype=np.int32)
        self.solver_ = self._solver_name(fit, penalty)

    def _publish(self, coef: FloatArray, centre: FloatArray, dtype: Any) -> None:
        self.coef_ = np.ascontiguousarray(coef[:, : len(centre)], dtype=dtype)
        intercept = coef[:, -1] - self.coef_ @ centre if self.fit_intercept else np.zeros(len(coef))
        if len(coef) > 1:
            intercept -= intercept.mean()
        self.intercept_ = intercept.astype(dtype)

    def _centred_coef(self, centre: FloatArray) -> FloatArray:
        """The fitted coefficients, and then the intercepts for rows less ``centre``."""
        coef = self._dense_coef().astype(np.float64)
        return np.column_stack([coef, self.intercept_ + coef @ centre])

    def _solver_name(self, fit: DataFit, penalty: Penalty) -> str:
        if self.solver != "auto":
            return self.solver
        if not penalty.l1.any():
            return "lbfgs"
        return "newton-cd-gram" if fit.extent.n_rows >= self.n_features_in_ else "newton-cd"

    def _start(self, shape: tuple[int, int], centre: FloatArray) -> FloatArray:
        if not (self.warm_start and hasattr(self, "coef_")):
            return np.zeros(shape)
        if self.coef_.shape != (shape[0], len(centre)):
            raise ValueError(
                "warm_start needs the same numbers of classes and columns: coef_ has shape "
                f"{self.coef_.shape}, and the data needs {(shape[0], len(centre))}."
            )
        return self._centred_coef(centre)[:, : shape[1]]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self.solver != "liblinear"
        return tags

    def _cautious_settings(self, n_rows: int) -> caution.Defences:
        restored = {"penalty": "l2"} if self.penalty is None else {}
        if self.alpha != 1 or isinstance(self.C, str):
            return caution.larger_penalty("alpha", self.alpha, **restored)
        return caution.smaller_c(self.C, **restored)
