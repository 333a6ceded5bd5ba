"""Training on adversarial versions of the rows (Kurakin, Goodfellow and Bengio 2017)."""

import copy
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, MetaEstimatorMixin, clone, is_classifier
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if

from fastml._base.estimator import Estimator, fit_method
from fastml._base.params import NON_NEGATIVE, RANDOM_STATE, Rule, Rules, integer, one_of, real
from fastml._base.protocols import MinibatchTrainable
from fastml._base.random import make_generator
from fastml._base.types import Array, Data, FloatArray, RandomState
from fastml._base.wrappers import inner_has, keep_inner
from fastml._threat import NORM, THREAT, ThreatModel, with_keywords
from fastml.evasion._adversary import Adversary

_DEFAULT_EPS = 0.1
_TRAINABLE = Rule(
    "one of fastml's network or SGD classifiers (put any scaler in a Pipeline around both)",
    lambda value: isinstance(value, MinibatchTrainable) and is_classifier(value),
)


class AdversarialTraining(ClassifierMixin, MetaEstimatorMixin, Estimator):
    """Trains a classifier to withstand changes up to a budget.

    In each minibatch, some rows are replaced by adversarial versions made against the current
    weights, and then the step is taken.

    Parameters
    ----------
    estimator : classifier
        One of fastml's networks or SGD linear models. It is cloned, and its own parameters set
        the epochs and the batch size.
    eps : float, default=0.1
        The largest distance by which a row may change.
    norm : {"inf", 2, 1}, default="inf"
        How the distance is measured.
    bounds, mutable, scale
        The threat model, as in `pgd`. All columns count as continuous.
    threat : ThreatModel, optional
        What the attacker can do, with any whole numbers, levels and rules. Its budget and norm
        replace the defaults of ``eps`` and ``norm``; stating one differently in both is an error.
    adversarial_fraction : float, default=0.9
        The share of each minibatch that is replaced. Less gives up robustness for clean accuracy.
    attack : {"pgd", "fgsm"}, default="pgd"
        "fgsm" takes one gradient. That is exact for a linear model of two classes, but a network
        may learn to mislead it and stay open to stronger attacks.
    steps : int, default=7
        The number of steps of "pgd", which starts at a random point.
    random_state : int, RandomState or Generator, optional
        Seeds the attack, and the estimator if that has no seed of its own.

    Attributes
    ----------
    estimator_ : classifier
        The trained model.
    classes_ : ndarray of shape (n_classes,)
        The labels.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had any.

    See Also
    --------
    RobustBoostingClassifier : The defence for boosted trees.
    robustness_curve : Measures what the defence gains.

    References
    ----------
    Madry et al. (2018). "Towards deep learning models resistant to adversarial attacks".

    Examples
    --------
    The last 50 columns each tell a little about the class, by less than the attacker can move them.
    The plain model leans on them, and the defended one learns not to.

    >>> import numpy as np
    >>> from fastml.evasion import AdversarialTraining, pgd
    >>> from fastml.linear_model import SGDClassifier
    >>> rng = np.random.default_rng(0)
    >>> y = rng.choice([-1, 1], 500)
    >>> X = rng.normal(size=(500, 51)) + np.outer(y, [2] + [0.3] * 50)
    >>> plain = SGDClassifier("log_loss", alpha=0.1, random_state=0).fit(X, y)
    >>> defended = AdversarialTraining(plain, eps=0.5, random_state=0).fit(X, y)
    >>> [round(each.score(pgd(each, X, y, eps=0.5).X, y), 1) for each in (plain, defended)]
    [0.5, 0.9]
    """

    _rules: ClassVar[Rules] = {
        "estimator": _TRAINABLE,
        "eps": NON_NEGATIVE,
        "norm": NORM,
        "threat": THREAT,
        "adversarial_fraction": real(0.0, 1.0, "[]"),
        "attack": one_of("pgd", "fgsm"),
        "steps": integer(1),
        "random_state": RANDOM_STATE,
    }

    def __init__(
        self,
        estimator: Any,
        *,
        eps: float = _DEFAULT_EPS,
        norm: str | float = "inf",
        bounds: Any = None,
        mutable: Any = None,
        scale: Any = None,
        threat: ThreatModel | None = None,
        adversarial_fraction: float = 0.9,
        attack: str = "pgd",
        steps: int = 7,
        random_state: RandomState = None,
    ) -> None:
        self.estimator = estimator
        self.eps = eps
        self.norm = norm
        self.bounds = bounds
        self.mutable = mutable
        self.scale = scale
        self.threat = threat
        self.adversarial_fraction = adversarial_fraction
        self.attack = attack
        self.steps = steps
        self.random_state = random_state

    @fit_method
    def fit(self, X: Data, y: Data) -> Self:
        """Train a clone of the estimator.

        Parameters
        ----------
        X : array-like of shape (n_samples, ...)
            The rows, within the bounds.
        y : array-like of shape (n_samples,)
            Their labels.

        Returns
        -------
        self
        """
        random, estimator = make_generator(self.random_state), clone(self.estimator)
        if estimator.random_state is None and self.random_state is not None:
            estimator.set_params(random_state=int(random.integers(2**32)))
        threat = with_keywords(
            self.threat,
            eps=None if self.eps == _DEFAULT_EPS else self.eps,
            norm=None if self.norm == "inf" else self.norm,
            bounds=self.bounds,
            mutable=self.mutable,
            scale=self.scale,
        )
        eps = self.eps if threat.budget is None else threat.budget
        steps = self.steps if self.attack == "pgd" else None
        adversary = Adversary(X, y, threat, eps, self.adversarial_fraction, steps, random)
        keep_inner(self, estimator._fit_with_hook(X, y, adversary.rewrite))
        return self

    def _predictor(self) -> Any:
        return self.estimator_

    def predict(self, X: Data) -> Array:
        """The labels that ``estimator_`` predicts for the rows X."""
        self._check_fitted()
        return np.asarray(self.estimator_.predict(X))

    @available_if(inner_has("estimator", "predict_proba"))
    def predict_proba(self, X: Data) -> FloatArray:
        """The class probabilities that ``estimator_`` gives the rows X."""
        self._check_fitted()
        return np.asarray(self.estimator_.predict_proba(X))

    @available_if(inner_has("estimator", "decision_function"))
    def decision_function(self, X: Data) -> FloatArray:
        """The class scores that ``estimator_`` gives the rows X."""
        self._check_fitted()
        return np.asarray(self.estimator_.decision_function(X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = copy.copy(get_tags(self.estimator).input_tags)
        return tags
