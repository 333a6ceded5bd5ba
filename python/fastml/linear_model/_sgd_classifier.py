"""Linear classifiers by gradient descent, each class against the rest."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import log_expit, softmax
from sklearn.utils.metaestimators import available_if

from fastml._base import params
from fastml._base.estimator import fit_method
from fastml._base.protocols import MinibatchHook
from fastml._base.targets import check_batch_labels, check_labels, encode_labels
from fastml._base.types import Data, FloatArray, IntArray, Matrix, RandomState
from fastml._base.validation import check_features, check_fit_features
from fastml._base.weights import check_sample_weight, class_weights
from fastml._linear import LinearClassifier
from fastml._solvers import ERROR_LOSSES, MARGIN_LOSSES
from fastml.linear_model._sgd_base import ONLINE_RULES, SGD_RULES, DescentModel, Lessons

_CLASS_RULES: params.Rules = {"n_jobs": params.N_JOBS, "class_weight": params.CLASS_WEIGHT}


class _DescentClassifier(LinearClassifier, DescentModel):
    @fit_method
    def fit(
        self,
        X: Data,
        y: Data,
        coef_init: Data = None,
        intercept_init: Data = None,
        sample_weight: Data = None,
    ) -> Self:
        """Learn until the objective stops falling.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their labels.
        coef_init, intercept_init : array-like, optional
            Where to start.
        sample_weight : array-like of shape (n_samples,), optional
            What each row's loss counts for.

        Returns
        -------
        self
        """
        lessons = self._first_lessons(X, y, sample_weight)
        self._learn(lessons, self._start(len(self._positives()), coef_init, intercept_init))
        return self

    @fit_method
    def partial_fit(
        self, X: Data, y: Data, classes: Data = None, sample_weight: Data = None
    ) -> Self:
        """Learn from more rows, for one epoch.

        Parameters
        ----------
        X, y, sample_weight
            As in ``fit``.
        classes : array-like, optional
            Every label that can occur. The first call needs it.

        Returns
        -------
        self
        """
        if self.class_weight == "balanced":
            raise ValueError(
                "class_weight 'balanced' is not supported for partial_fit, which sees only some "
                "rows. Pass a dict of weights."
            )
        is_first = "coef_" not in self.__dict__
        X = (check_fit_features if is_first else check_features)(self, X, sparse=True)
        known = None if is_first else self.classes_
        self.classes_, codes = check_batch_labels(y, X.shape[0], classes, known)
        encode_labels(self.classes_)
        start = self._start(len(self._positives()), None, None) if is_first else None
        self._learn(self._lessons(X, codes, sample_weight), start, one_epoch=True)
        return self

    @fit_method
    def _fit_with_hook(self, X: Data, y: Data, hook: MinibatchHook) -> Self:
        lessons = self._first_lessons(X, y, None)
        self._learn(lessons, self._start(len(self._positives()), None, None), hook=hook)
        return self

    def _positives(self) -> IntArray:
        """The class that each learner looks for."""
        return np.arange(len(self.classes_) == 2, len(self.classes_), dtype=np.intp)

    def _first_lessons(self, X: Data, y: Data, sample_weight: Data) -> Lessons:
        X = check_fit_features(self, X, sparse=True)
        self.classes_, codes = encode_labels(check_labels(y, X.shape[0]))
        return self._lessons(X, codes, sample_weight)

    def _lessons(self, X: Matrix, codes: IntArray, sample_weight: Data) -> Lessons:
        weights = check_sample_weight(sample_weight, len(codes))
        by_class, positives = (
            class_weights(self.class_weight, self.classes_, codes),
            self._positives(),
        )
        others = np.full(len(positives), by_class[0] if len(positives) == 1 else 1.0)
        sides = np.column_stack([positives, by_class[positives], others])
        return Lessons(X, codes, np.ones(len(codes)) if weights is None else weights, sides)


def _has_probabilities(model: "SGDClassifier") -> bool:
    if model.loss not in ("log_loss", "modified_huber"):
        raise AttributeError(f"probability estimates are not available for loss={model.loss!r}")
    return True


class SGDClassifier(_DescentClassifier):
    """A linear classifier by stochastic, minibatch or full-batch gradient descent.

    With more than two classes, one model for each learns it against the rest, all in parallel.
    Scale the columns first. The parameters that are not listed are those of `SGDRegressor`.

    Parameters
    ----------
    loss : str, default="hinge"
        Or ``"log_loss"`` or ``"modified_huber"``, which give probabilities, ``"squared_hinge"``,
        ``"perceptron"``, or a loss of `SGDRegressor` on the targets -1 and 1.
    n_jobs : int, optional
        The most threads to use. By default all.
    learning_rate : str, default="optimal"
        See `SGDRegressor`.
    power_t : float, default=0.5
        The exponent of ``"invscaling"``.
    class_weight : dict or "balanced", optional
        What a row of each class counts for.
    batch_size : int or None, default=1
        The rows whose mean gradient makes one step; None means all.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    loss_curve_ : list of float
        The objective in each epoch, averaged over the classes' models.
    n_iter_ : int
        The epochs of the last call, for the model that took most.
    t_ : float
        The number of steps that it took, plus one.

    See Also
    --------
    LogisticRegression, fastml.svm.LinearSVC : Solve to the optimum, with all rows at hand.

    Examples
    --------
    It can learn from one batch at a time.

    >>> import numpy as np
    >>> from sklearn.datasets import make_blobs
    >>> from fastml.linear_model import SGDClassifier
    >>> X, y = make_blobs(400, centers=[[-3, 0], [3, 0]], random_state=0)
    >>> model = SGDClassifier(random_state=0)
    >>> for rows in np.split(np.arange(400), 4):
    ...     model = model.partial_fit(X[rows], y[rows], classes=[0, 1])
    >>> model.predict([[-3, 0], [3, 0]]).tolist()
    [0, 1]
    """

    _rules: ClassVar[params.Rules] = {
        **SGD_RULES,
        **_CLASS_RULES,
        "loss": params.one_of(*MARGIN_LOSSES, *ERROR_LOSSES),
    }

    def __init__(
        self,
        loss: str = "hinge",
        *,
        penalty: str | None = "l2",
        alpha: float = 0.0001,
        l1_ratio: float | None = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 0.001,
        shuffle: bool = True,
        verbose: int = 0,
        epsilon: float = 0.1,
        n_jobs: int | None = None,
        random_state: RandomState = None,
        learning_rate: str = "optimal",
        eta0: float = 0.01,
        power_t: float = 0.5,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        class_weight: Any = None,
        warm_start: bool = False,
        average: bool | int = False,
        batch_size: int | None = 1,
    ) -> None:
        self.loss = loss
        self.penalty = penalty
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.verbose = verbose
        self.epsilon = epsilon
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.learning_rate = learning_rate
        self.eta0 = eta0
        self.power_t = power_t
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.class_weight = class_weight
        self.warm_start = warm_start
        self.average = average
        self.batch_size = batch_size

    @available_if(_has_probabilities)
    def predict_proba(self, X: Data) -> FloatArray:
        """The probability of each class: that of its own model, scaled to a sum of 1.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        scores = self.decision_function(X)
        scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
        if self.loss == "log_loss":
            return np.asarray(softmax(log_expit(scores), axis=1))
        shares = np.clip(scores, -1, 1) + 1
        shares[~shares.any(axis=1)] = 1
        return np.asarray(shares / shares.sum(axis=1, keepdims=True))

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Data) -> FloatArray:
        """The logarithm of ``predict_proba``."""
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(self.predict_proba(X)))


class Perceptron(_DescentClassifier):
    """Rosenblatt's perceptron: each misclassified row is added to the weights, with its sign.

    It is `SGDClassifier` with ``loss="perceptron"`` and a constant learning rate, and has its
    attributes and its other parameters.

    Parameters
    ----------
    penalty : {"l2", "l1", "elasticnet"}, optional
        By default none.
    eta0 : float, default=1.0
        The multiple of a row that is added.
    random_state : int, Generator, RandomState or None, default=0
        Seeds the order of the rows and the validation split.

    See Also
    --------
    SGDClassifier : The same descent with other losses.

    Examples
    --------
    It learns the logical "and".

    >>> from fastml.linear_model import Perceptron
    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> Perceptron(tol=None, max_iter=20, random_state=0).fit(X, [0, 0, 0, 1]).predict(X).tolist()
    [0, 0, 0, 1]
    """

    _rules: ClassVar[params.Rules] = {**ONLINE_RULES, **_CLASS_RULES}
    loss, learning_rate = "perceptron", "constant"
    epsilon, power_t, average, batch_size = 0.0, 0.0, False, 1

    def __init__(
        self,
        *,
        penalty: str | None = None,
        alpha: float = 0.0001,
        l1_ratio: float | None = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 0.001,
        shuffle: bool = True,
        verbose: int = 0,
        n_jobs: int | None = None,
        random_state: RandomState = 0,
        eta0: float = 1.0,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        class_weight: Any = None,
        warm_start: bool = False,
    ) -> None:
        self.penalty = penalty
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.eta0 = eta0
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.class_weight = class_weight
        self.warm_start = warm_start
