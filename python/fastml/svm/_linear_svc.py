"""The linear support vector classifier."""

from typing import Any, ClassVar, Self

import numpy as np

from fastml._base import caution, params
from fastml._base.estimator import fit_method
from fastml._base.types import Data, RandomState
from fastml._core.loss import Loss
from fastml._linear import LinearClassifier, SparseCoefMixin, check_classification, spread_penalty
from fastml._solvers import OneVsRest, Penalty, warn_unconverged


class LinearSVC(LinearClassifier, SparseCoefMixin):
    """A linear support vector machine; one class against the rest for more than two.

    Minimises ``C * sum(loss) + penalty``. The intercept is penalised too.

    Parameters
    ----------
    penalty : {"l1", "l2"}, default="l2"
        ``|w|_1`` or ``|w|^2 / 2``.
    loss : {"hinge", "squared_hinge"}, default="squared_hinge"
        ``max(0, 1 - margin)``, or its square. The hinge takes only the L2 penalty.
    dual, random_state
        Ignored: they cannot change the optimum, and every fit of the same rows is the same.
    tol : float, default=1e-4
        The largest violation of the optimality conditions at which to stop.
    C : float, default=1.0
        The weight of the loss against the penalty.
    multi_class : {"ovr"}, default="ovr"
        One class against the rest. ``"crammer_singer"`` is refused.
    fit_intercept : bool, default=True
        Whether to fit an intercept.
    intercept_scaling : float, default=1
        The intercept is penalised like the coefficient of a constant column of this value.
    class_weight : dict or "balanced", default=None
        A weight for each class; ``"balanced"`` gives all classes the same total.
    verbose : int, default=0
        Whether to show a progress bar.
    max_iter : int, default=1000
        The most steps or epochs of each method, for each class.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        The coefficients; one row for two classes.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The intercepts.
    n_iter_ : int
        The most steps or epochs that a class took.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names, if X was a frame.

    See Also
    --------
    SVC : Has kernels, for curved boundaries.
    fastml.linear_model.LogisticRegression : A linear model that gives probabilities.

    Examples
    --------
    >>> from fastml.svm import LinearSVC
    >>> model = LinearSVC().fit([[-2], [-1], [1], [2]], ["no", "no", "yes", "yes"])
    >>> model.predict([[-3], [3]]).tolist(), model.decision_function([[-3], [3]]).round(1).tolist()
    (['no', 'yes'], [-2.4, 2.4])
    """

    _rules: ClassVar[params.Rules] = {
        "penalty": params.one_of("l1", "l2"),
        "loss": params.one_of("hinge", "squared_hinge"),
        "dual": params.BOOLEAN | params.one_of("auto"),
        "tol": params.POSITIVE,
        "C": params.POSITIVE,
        "multi_class": params.one_of("ovr", "crammer_singer"),
        "fit_intercept": params.BOOLEAN,
        "intercept_scaling": params.POSITIVE,
        "class_weight": params.CLASS_WEIGHT,
        "verbose": params.VERBOSE,
        "random_state": params.RANDOM_STATE,
        "max_iter": params.integer(0),
    }

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float = 1e-4,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        verbose: int = 0,
        random_state: RandomState = None,
        max_iter: int = 1000,
    ) -> None:
        self.penalty = penalty
        self.loss = loss
        self.dual = dual
        self.tol = tol
        self.C = C
        self.multi_class = multi_class
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.verbose = verbose
        self.random_state = random_state
        self.max_iter = max_iter

    def _check_params(self) -> None:
        super()._check_params()
        if self.multi_class == "crammer_singer":
            raise ValueError("multi_class='crammer_singer' is not implemented. Use 'ovr'.")
        if self.penalty == "l1" and self.loss == "hinge":
            raise ValueError(
                "Unsupported set of arguments: The combination of penalty='l1' and loss='hinge' "
                "is not supported. Use loss='squared_hinge'."
            )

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
        rows = check_classification(self, X, y, sample_weight)
        weights, n_classes = rows.weights(), len(self.classes_)
        strengths = Penalty((self.penalty == "l1") / self.C, (self.penalty == "l2") / self.C)
        bias = float(self.intercept_scaling) if self.fit_intercept else 0.0
        solutions = OneVsRest(
            rows.X,
            rows.codes,
            member_weights=weights,
            # As in LIBLINEAR, "the rest" is one class of weight 1.
            rest_weights=weights if n_classes == 2 else rows.sample_weight,
            loss=Loss[self.loss],
            penalty=spread_penalty(strengths, (1, rows.X.shape[1] + bool(bias)), bias or None),
            C=self.C,
            bias=bias,
            tol=self.tol,
            max_iter=self.max_iter,
        ).separate(range(int(n_classes == 2), n_classes), self.verbose)

        self.n_iter_ = max(solution.n_iter for solution in solutions)
        if not all(solution.converged for solution in solutions):
            warn_unconverged(self, self.n_iter_)
        coef = np.vstack([solution.coef for solution in solutions])
        if not np.isfinite(coef).all():
            raise ValueError("The squares of X overflow float64. Scale the data down.")
        self.coef_ = np.ascontiguousarray(coef[:, : self.n_features_in_])
        self.intercept_ = coef[:, -1].copy() if self.fit_intercept else 0.0
        return self

    def _cautious_settings(self, n_rows: int) -> caution.Defences:
        return caution.smaller_c(self.C)
