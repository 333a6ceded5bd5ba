"""Gaussian naive Bayes from noisy class moments."""

from typing import Any, ClassVar, Self

from sklearn.base import ClassifierMixin

from fastml._base.estimator import fit_method
from fastml._base.params import ARRAY_LIKE, NONE, Rules
from fastml._base.protocols import Pullback
from fastml._base.targets import check_labels, index_labels
from fastml._base.types import Array, Data, FloatArray, RandomState
from fastml._base.validation import check_features, check_fit_features
from fastml.naive_bayes import GaussianNB
from fastml.privacy._box import Box, NoisyMoments
from fastml.privacy._mechanism import PrivateEstimator, check_classes

_SHARED_WITH_GAUSSIAN_NB = ("classes_", "class_prior_", "theta_", "var_", "n_features_in_")


class PrivateGaussianNB(ClassifierMixin, PrivateEstimator):
    """Gaussian naive Bayes with (epsilon, delta)-differential privacy for each row.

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
    random_state : int, RandomState or Generator, optional
        For tests only, since the seed gives the noise away. By default the operating system seeds.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted ``classes``.
    class_count_, class_prior_ : ndarray of shape (n_classes,)
        The noisy size and the probability of each class.
    theta_, var_ : ndarray of shape (n_classes, n_features)
        Noisy means and variances. A variance is raised by the standard deviation of its noise.
    epsilon_spent_, delta_spent_ : float
        The guarantee of this fit.
    noise_multiplier_ : float
        That of the one Gaussian release that the fit makes.

    See Also
    --------
    PrivateLogisticRegression : Does not assume that the columns are independent.
    fastml.naive_bayes.GaussianNB : The same model without noise.

    References
    ----------
    Dwork and Roth (2014). "The algorithmic foundations of differential privacy".

    Examples
    --------
    The bounds and classes are stated, because reading them from the data would leak.

    >>> import numpy as np
    >>> from fastml.privacy import PrivateGaussianNB
    >>> X = np.random.default_rng(0).uniform(140, 200, (5000, 1))
    >>> y = np.where(X[:, 0] > 170, "tall", "short")
    >>> model = PrivateGaussianNB(epsilon=1, bounds=(140, 200), classes=["short", "tall"])
    >>> model.fit(X, y).predict([[155], [185]]).tolist()
    ['short', 'tall']
    """

    _rules: ClassVar[Rules] = {**PrivateEstimator._rules, "classes": ARRAY_LIKE | NONE}

    def __init__(
        self,
        *,
        epsilon: float = 1.0,
        delta: float = 1e-6,
        bounds: Any = None,
        classes: Data = None,
        random_state: RandomState = None,
    ) -> None:
        self.epsilon = epsilon
        self.delta = delta
        self.bounds = bounds
        self.classes = classes
        self.random_state = random_state

    @fit_method
    def fit(self, X: Data, y: Data) -> Self:
        """Spend the budget on a fit.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their labels, all among ``classes``.

        Returns
        -------
        self
        """
        X = check_fit_features(self, X)
        box = Box.of(self.bounds, X.shape[1], self)
        self.classes_ = check_classes(self.classes, type(self).__name__)
        codes = index_labels(check_labels(y, X.shape[0]), self.classes_)
        budget = self._open_budget(self._noise_source())
        moments = NoisyMoments.release(box.to_unit(X), codes, len(self.classes_), budget, 1.0)
        self.class_count_, self.class_prior_ = moments.counts, moments.counts / moments.counts.sum()
        self.theta_ = box.middle + box.half * moments.means
        self.var_ = box.half**2 * moments.variances
        return self

    def _plain(self) -> GaussianNB:
        """The ordinary model with the same distributions."""
        self._check_fitted()
        model = GaussianNB()
        model.__dict__.update({name: getattr(self, name) for name in _SHARED_WITH_GAUSSIAN_NB})
        return model

    def predict(self, X: Data) -> Array:
        """The most probable class of each row."""
        return self._plain().predict(check_features(self, X))

    def predict_proba(self, X: Data) -> FloatArray:
        """P(class | row), with a column per class."""
        return self._plain().predict_proba(check_features(self, X))

    def predict_log_proba(self, X: Data) -> FloatArray:
        """The logarithm of P(class | row), with a column per class."""
        return self._plain().predict_log_proba(check_features(self, X))

    def _scores_and_pullback(self, X: FloatArray) -> tuple[FloatArray, Pullback]:
        return self._plain()._scores_and_pullback(X)
