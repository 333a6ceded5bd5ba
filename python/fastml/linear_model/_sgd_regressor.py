"""Linear regression by gradient descent, from one row a step to all."""

from typing import ClassVar, Self

import numpy as np

from fastml._base import params
from fastml._base.estimator import fit_method
from fastml._base.protocols import MinibatchHook
from fastml._base.targets import check_values
from fastml._base.types import Data, FloatArray, Matrix, RandomState
from fastml._base.validation import check_features, check_fit_features
from fastml._base.weights import check_sample_weight
from fastml._linear import LinearRegressor
from fastml._solvers import ERROR_LOSSES
from fastml.linear_model._sgd_base import SGD_RULES, DescentModel, Lessons


class SGDRegressor(LinearRegressor, DescentModel):
    """Linear regression by stochastic, minibatch or full-batch gradient descent.

    It minimises the mean loss plus ``alpha`` times the penalty. Scale the columns first.

    Parameters
    ----------
    loss : str, default="squared_error"
        Or ``"huber"``, ``"epsilon_insensitive"`` or ``"squared_epsilon_insensitive"``.
    penalty : {"l2", "l1", "elasticnet"} or None, default="l2"
        ``|w|^2 / 2``, ``|w|_1``, or a mix of them.
    alpha : float, default=0.0001
        The strength of the penalty.
    l1_ratio : float, default=0.15
        The share of L1 in the elastic net.
    fit_intercept : bool, default=True
        Whether to learn an intercept.
    max_iter : int, default=1000
        The most epochs of ``fit``.
    tol : float or None, default=0.001
        Stop after ``n_iter_no_change`` epochs that gain less than this. None runs all epochs.
    shuffle : bool, default=True
        Whether each epoch takes the rows in a new order.
    verbose : int, default=0
        Whether to show a progress bar.
    epsilon : float, default=0.1
        The error at which the Huber loss turns linear, or below which an error costs nothing.
    random_state : int, Generator or RandomState, optional
        Seeds the order of the rows and the validation split.
    learning_rate : str, default="invscaling"
        At step t, ``"constant"`` is ``eta0``, ``"invscaling"`` is ``eta0 / t**power_t`` and
        ``"optimal"`` is ``1 / (alpha * (t + t0))``. ``"adaptive"`` divides ``eta0`` by 5 whenever
        learning stalls. ``"pa1"`` and ``"pa2"`` take passive-aggressive steps, bounded by ``eta0``.
    eta0 : float, default=0.01
        The first learning rate.
    power_t : float, default=0.25
        The exponent of ``"invscaling"``.
    early_stopping : bool, default=False
        Whether progress is judged by the score on held-out rows, and not by the objective.
    validation_fraction : float, default=0.1
        The share of the rows that is held out.
    n_iter_no_change : int, default=5
        See ``tol``.
    warm_start : bool, default=False
        Whether ``fit`` starts from the last fit's weights.
    average : bool or int, default=False
        Whether the model is the mean of the weights over all steps, or the step that it starts at.
    batch_size : int or None, default=1
        The rows whose mean gradient makes one step; None means all. Larger batches take fewer
        steps, and so want a larger ``eta0``.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : ndarray of shape (1,)
    loss_curve_ : list of float
        The objective in each epoch, with each row's loss taken just before its step.
    n_iter_ : int
        The epochs of the last call.
    t_ : float
        The number of steps taken, plus one.

    See Also
    --------
    Ridge, ElasticNet : Solve to the optimum, with all rows at hand.

    Examples
    --------
    >>> import numpy as np
    >>> from fastml.linear_model import SGDRegressor
    >>> X = np.random.default_rng(0).normal(size=(500, 2))
    >>> SGDRegressor(random_state=0).fit(X, X @ [3, -1]).coef_.round(1).tolist()
    [3.0, -1.0]
    """

    _rules: ClassVar[params.Rules] = {**SGD_RULES, "loss": params.one_of(*ERROR_LOSSES)}

    def __init__(
        self,
        loss: str = "squared_error",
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
        random_state: RandomState = None,
        learning_rate: str = "invscaling",
        eta0: float = 0.01,
        power_t: float = 0.25,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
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
        self.random_state = random_state
        self.learning_rate = learning_rate
        self.eta0 = eta0
        self.power_t = power_t
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.warm_start = warm_start
        self.average = average
        self.batch_size = batch_size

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
            The target.
        coef_init, intercept_init : array-like, optional
            Where to start.
        sample_weight : array-like of shape (n_samples,), optional
            What each row's loss counts for.

        Returns
        -------
        self
        """
        lessons = _lessons(check_fit_features(self, X, sparse=True), y, sample_weight)
        self._learn(lessons, self._start(1, coef_init, intercept_init))
        return self

    @fit_method
    def partial_fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Learn from more rows, for one epoch. The arguments are those of ``fit``."""
        is_first = "coef_" not in self.__dict__
        X = (check_fit_features if is_first else check_features)(self, X, sparse=True)
        start = self._start(1, None, None) if is_first else None
        self._learn(_lessons(X, y, sample_weight), start, one_epoch=True)
        return self

    def _dense_coef(self) -> FloatArray:
        # sparsify() turns the vector into a matrix of one row.
        return super()._dense_coef().ravel()

    @fit_method
    def _fit_with_hook(self, X: Data, y: Data, hook: MinibatchHook) -> Self:
        lessons = _lessons(check_fit_features(self, X, sparse=True), y, None)
        self._learn(lessons, self._start(1, None, None), hook=hook)
        return self


def _lessons(X: Matrix, y: Data, sample_weight: Data) -> Lessons:
    weights = check_sample_weight(sample_weight, n_rows := X.shape[0])
    return Lessons(X, check_values(y, n_rows), np.ones(n_rows) if weights is None else weights)
