"""Logistic regression by noisy gradient descent (Bassily, Smith and Thakurta 2014)."""

import math
from typing import Any, ClassVar, Self

import numpy as np

from fastml._base.estimator import fit_method
from fastml._base.params import ARRAY_LIKE, NONE, Rules, integer, real
from fastml._base.targets import check_labels, index_labels
from fastml._base.types import Data, FloatArray, IntArray, RandomState
from fastml._base.validation import check_fit_features
from fastml._core.loss import Loss
from fastml._linear import LogisticClassifier
from fastml._solvers import RowFit
from fastml.privacy._box import Box
from fastml.privacy._design import MOMENTS_SHARE, NEGLIGIBLE_NOISE, Design
from fastml.privacy._mechanism import Budget, PrivateEstimator, check_classes

# A penalty keeps the noise alone from moving the standardised coefficients further than this.
_NOISE_REACH = 10.0
# The first steps are left out of the average, since they are still far from the optimum.
_WARM_UP = 0.25


class PrivateLogisticRegression(LogisticClassifier, PrivateEstimator):
    """Logistic regression with (epsilon, delta)-differential privacy for each row.

    Noise in the fit hides each row: the model would be about as likely to come out the same without
    it. That limits what any attack can learn of one person.

    Parameters
    ----------
    epsilon : float, default=1.0
        The privacy budget of one fit. Less is more private.
    delta : float, default=1e-6
        The chance that the bound fails. Keep it well below one over the number of rows.
    bounds : (low, high) or dict
        Required: numbers, one per column, or a pair for each column's name. They must not come
        from the data. Training values outside them are clipped.
    classes : array-like
        Required: every possible label.
    C : float, default=1.0
        The inverse strength of the L2 penalty, as in ``LogisticRegression``. More is added in
        proportion to the noise.
    max_iter : int, default=300
        The number of steps. All are taken, and they share the budget.
    random_state : int, RandomState or Generator, optional
        For tests only, since the seed gives the noise away. By default the operating system seeds.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        The weights, in the units of X.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The offsets.
    classes_ : ndarray of shape (n_classes,)
        The sorted ``classes``.
    n_iter_ : int
        Always ``max_iter``.
    epsilon_spent_, delta_spent_ : float
        The guarantee of this fit.
    noise_multiplier_ : float
        That of the one Gaussian release to which the whole fit is equivalent.

    See Also
    --------
    PrivateBoostingClassifier : Follows curved boundaries, but needs more rows.
    membership_inference : Measures what a model gives away.

    References
    ----------
    Dwork and Roth (2014). "The algorithmic foundations of differential privacy".

    Examples
    --------
    The bounds and classes are stated, because reading them from the data would leak.

    >>> import numpy as np
    >>> from fastml.privacy import PrivateLogisticRegression
    >>> X = np.random.default_rng(0).uniform(-1, 1, (5000, 2))
    >>> y = X[:, 0] > X[:, 1]
    >>> model = PrivateLogisticRegression(epsilon=1, bounds=(-1, 1), classes=[False, True])
    >>> model.fit(X, y).score(X, y) > 0.9, round(model.epsilon_spent_, 2)
    (True, 1.0)
    """

    _rules: ClassVar[Rules] = {
        **PrivateEstimator._rules,
        "classes": ARRAY_LIKE | NONE,
        "C": real(0.0, math.inf, "(]"),
        "max_iter": integer(1),
    }

    def __init__(
        self,
        *,
        epsilon: float = 1.0,
        delta: float = 1e-6,
        bounds: Any = None,
        classes: Data = None,
        C: float = 1.0,
        max_iter: int = 300,
        random_state: RandomState = None,
    ) -> None:
        self.epsilon = epsilon
        self.delta = delta
        self.bounds = bounds
        self.classes = classes
        self.C = C
        self.max_iter = max_iter
        self.random_state = random_state

    @fit_method
    def fit(self, X: Data, y: Data) -> Self:
        """Spend the budget on a fit.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their labels, all among ``classes``.

        Returns
        -------
        self
        """
        X = check_fit_features(self, X, sparse=True)
        box = Box.of(self.bounds, X.shape[1], self)
        self.classes_ = check_classes(self.classes, type(self).__name__)
        codes = index_labels(check_labels(y, X.shape[0]), self.classes_)
        budget = self._open_budget(self._noise_source())
        design = Design.release(X, box, budget, MOMENTS_SHARE)
        coef = self._descend(design, codes, budget, 1 - MOMENTS_SHARE)
        self.coef_, self.intercept_ = design.in_user_units(coef)
        self.n_iter_ = self.max_iter
        return self

    def _descend(self, design: Design, codes: IntArray, budget: Budget, share: float) -> FloatArray:
        """Nesterov's method on noisy gradients of the summed loss, with averaged iterates."""
        is_binary = len(self.classes_) == 2
        shape = (1 if is_binary else len(self.classes_), design.rows.shape[1] + 1)
        # A row's gradient is its error in the probabilities, at most this long, times the row.
        longest_error, curvature = (1.0, 0.25) if is_binary else (math.sqrt(2), 0.5)
        noise_per_length = budget.deviation(longest_error, share) * math.sqrt(math.prod(shape))
        radius = design.radius(NEGLIGIBLE_NOISE * design.count / noise_per_length)
        weights = np.minimum(1.0, radius / np.sqrt(design.squared_lengths))
        loss = Loss.log_loss if is_binary else Loss.softmax
        fit = RowFit(design.rows, codes, weights, loss, n_scores=shape[0])

        penalty = np.append(design.factor**2 / self.C, 0.0)
        penalty += noise_per_length * radius / _NOISE_REACH
        # The Hessian's trace bounds its eigenvalues.
        smoothness = curvature * design.count * design.typical_length**2
        root = math.sqrt(penalty.min() / (smoothness + penalty.min()))
        coef, previous, total = np.zeros(shape), np.zeros(shape), np.zeros(shape)
        skipped = int(_WARM_UP * self.max_iter)
        for step in range(self.max_iter):
            ahead = coef + min(step / (step + 3), (1 - root) / (1 + root)) * (coef - previous)
            gradient = budget.release(
                fit.evaluate(ahead)[1], longest_error * radius, share / self.max_iter
            )
            previous, coef = coef, (smoothness * ahead - gradient) / (smoothness + penalty)
            if step >= skipped:
                total += coef
        return total / (self.max_iter - skipped)
