"""DP-SGD (Abadi et al. 2016): Poisson batches, clipped gradients, and noise on their sum."""

import copy
import functools
import warnings
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import MetaEstimatorMixin, clone, is_classifier
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if

from fastml._base.estimator import fit_method
from fastml._base.params import ARRAY_LIKE, NONE, POSITIVE, VERBOSE, Rule, Rules
from fastml._base.progress import progress
from fastml._base.protocols import GradientSteps, PrivatelyTrainable, Pullback
from fastml._base.types import Data, FloatArray, IntArray, RandomState
from fastml._base.wrappers import inner_has, keep_inner
from fastml.privacy._accounting import calibrate_steps
from fastml.privacy._mechanism import PrivateEstimator, check_classes

_NETWORK = Rule(
    "one of fastml's neural networks", lambda value: isinstance(value, PrivatelyTrainable)
)


def _bounded_sum(steps: GradientSteps, rows: IntArray, clip_norm: float) -> FloatArray:
    """A row whose gradient overflows gives none: it would spoil the fit, and so reveal itself."""
    while True:
        gradient, norms = steps.clipped_gradient(rows, clip_norm)
        if np.isfinite(norms).all():
            return gradient
        rows = rows[np.isfinite(norms)]


class PrivateTraining(MetaEstimatorMixin, PrivateEstimator):
    """Trains a network with (epsilon, delta)-differential privacy for each row.

    Each row's gradient is cut to a fixed length, and noise is added to their sum (DP-SGD). That
    limits what any attack can learn of one person.

    The number of rows and the shape of a row count as public. Scale X by constants, not by
    statistics of the rows.

    Parameters
    ----------
    network : classifier, regressor or autoencoder
        One of fastml's networks, without ``BatchNorm`` or early stopping. It is cloned. Its
        parameters set the optimiser, the mean batch size and the epochs, all of which are run.
        Its ``random_state`` is not used. If it is fitted, ``fit`` puts an unfitted copy in its
        place, so that its weights are not shared with the private model.
    epsilon : float, default=1.0
        The privacy budget of one fit. Less is more private.
    delta : float, default=1e-6
        The chance that the bound fails. Keep it well below one over the number of rows.
    classes : array-like
        Required for a classifier: every possible label.
    clip_norm : float, default=1.0
        The length to which each example's gradient is cut. X and y need no other bounds.
    random_state : int, RandomState or Generator, optional
        For tests only, since the seed gives the noise away. By default the operating system seeds.
    verbose : int, default=0
        Whether to show progress. The loss is never shown.

    Attributes
    ----------
    estimator_ : estimator
        The trained network, which has no loss curve.
    classes_, n_features_in_, feature_names_in_
        Those of the network, where it has them.
    epsilon_spent_, delta_spent_ : float
        The guarantee of this fit.
    noise_multiplier_ : float
        The standard deviation of each step's noise, over ``clip_norm``.
    sampling_rate_ : float
        The chance that a step uses a given row.
    n_steps_ : int
        The number of steps.

    See Also
    --------
    PrivateBoostingClassifier, PrivateLogisticRegression : Private models for tables.

    References
    ----------
    Abadi et al. (2016). "Deep learning with differential privacy".

    Examples
    --------
    >>> import numpy as np
    >>> from fastml.neural_network import MLPClassifier
    >>> from fastml.privacy import PrivateTraining
    >>> X = np.random.default_rng(0).uniform(-1, 1, (4000, 2))
    >>> y = X[:, 0] > X[:, 1]
    >>> network = MLPClassifier((16,), learning_rate_init=0.05, batch_size=500, max_iter=5)
    >>> model = PrivateTraining(network, epsilon=2, classes=[False, True]).fit(X, y)
    >>> model.predict([[0.8, -0.8], [-0.8, 0.8]]).tolist(), model.epsilon_spent_ <= 2
    ([True, False], True)
    """

    _rules: ClassVar[Rules] = {
        **PrivateEstimator._rules,
        "network": _NETWORK,
        "classes": ARRAY_LIKE | NONE,
        "clip_norm": POSITIVE,
        "verbose": VERBOSE,
    }

    def __init__(
        self,
        network: Any,
        *,
        epsilon: float = 1.0,
        delta: float = 1e-6,
        classes: Data = None,
        clip_norm: float = 1.0,
        random_state: RandomState = None,
        verbose: int = 0,
    ) -> None:
        self.network = network
        self.epsilon = epsilon
        self.delta = delta
        self.classes = classes
        self.clip_norm = clip_norm
        self.random_state = random_state
        self.verbose = verbose

    @fit_method
    def fit(self, X: Data, y: Data = None) -> Self:
        """Spend the budget on training a clone of the network.

        Parameters
        ----------
        X, y
            As for the network's own ``fit``.

        Returns
        -------
        self
        """
        if any(name.endswith("_") for name in vars(self.network)):
            self.network = clone(self.network)
        network, random = clone(self.network), self._noise_source()
        classes = check_classes(self.classes, "PrivateTraining") if is_classifier(network) else None
        # Dropout masks go by place in the batch, so known ones would let one row alter the rest.
        network.set_params(random_state=np.random.RandomState(random.spawn(1)[0].bit_generator))
        network._fit_with_steps(X, y, classes, functools.partial(self._train, random=random))
        keep_inner(self, network.set_params(random_state=None))
        return self

    def _train(self, steps: GradientSteps, random: np.random.Generator) -> None:
        if self.delta * steps.n_rows >= 1:
            warnings.warn(
                f"delta={self.delta} would allow one of the {steps.n_rows} rows to be published "
                "outright. Keep it well below one over their number.",
                stacklevel=6,
            )
        rate = self.sampling_rate_ = float(steps.batch_size / steps.n_rows)
        self.n_steps_ = round(steps.n_epochs / rate)
        self._record(*calibrate_steps(float(self.epsilon), float(self.delta), rate, self.n_steps_))
        for _ in progress(range(self.n_steps_), "Private steps", self.verbose):
            # The same as a coin for each row. An empty batch takes its noisy step like any other.
            rows = random.choice(steps.n_rows, random.binomial(steps.n_rows, rate), replace=False)
            gradient = _bounded_sum(steps, np.sort(rows), self.clip_norm)
            gradient += random.normal(0.0, self.noise_multiplier_ * self.clip_norm, len(gradient))
            # The batch's true size is secret, so the mean is over the expected one.
            steps.descend(gradient / steps.batch_size)

    def _trained(self) -> Any:
        self._check_fitted()
        return self.estimator_

    @available_if(inner_has("network", "predict"))
    def predict(self, X: Data) -> Any:
        """What ``estimator_`` predicts for the rows X."""
        return self._trained().predict(X)

    @available_if(inner_has("network", "predict_proba"))
    def predict_proba(self, X: Data) -> Any:
        """The class probabilities that ``estimator_`` gives the rows X."""
        return self._trained().predict_proba(X)

    @available_if(inner_has("network", "transform"))
    def transform(self, X: Data) -> Any:
        """The codes that ``estimator_`` gives the rows X."""
        return self._trained().transform(X)

    @available_if(inner_has("network", "score"))
    def score(self, X: Data, y: Data = None) -> float:
        """The score of ``estimator_``. On the training rows, it is not private."""
        return float(self._trained().score(X, y))

    def _scores_and_pullback(self, X: FloatArray) -> tuple[FloatArray, Pullback]:
        answer: tuple[FloatArray, Pullback] = self.estimator_._scores_and_pullback(X)
        return answer

    def __sklearn_tags__(self) -> Any:
        return copy.deepcopy(get_tags(self.network))
