"""Attacks on classifiers."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import is_regressor

from fastml._base import params
from fastml._base.objectives import LogLoss
from fastml._base.targets import check_labels, encode_labels
from fastml._base.types import Array, Data, FloatArray, IntArray, RandomState
from fastml._threat import ThreatModel
from fastml.poisoning._attack import Attack, Poison, check_options
from fastml.poisoning._search._ascent import ascend
from fastml.poisoning._search._features import Features
from fastml.poisoning._search._flips import label_flips
from fastml.poisoning._victims._logistic import LogisticVictim
from fastml.poisoning._victims._objective import has_gradient_attack, objective_of
from fastml.poisoning._victims._svc import KERNELS, SVCVictim

METHODS = ("auto", "gradient", "flip", "random_flip")
# Kernel values between these rows and the support vectors are held in memory.
_MAX_VALIDATION_ROWS = 4000


def poison_classifier(
    estimator: Any,
    X: Data,
    y: Data,
    *,
    rate: float = 0.1,
    X_val: Data = None,
    y_val: Data = None,
    bounds: Data = None,
    threat: ThreatModel | None = None,
    method: str = "auto",
    keep_valid: bool = False,
    max_iter: int = 30,
    tol: float = 1e-3,
    random_state: RandomState = None,
) -> Poison:
    """Make rows that, added to the training set, raise a classifier's error.

    This is a poisoning attack: the attacker cannot touch the model, but supplies some of the rows
    that it learns from.

    Parameters
    ----------
    estimator : classifier
        fastml's or scikit-learn's, or a pipeline, fitted or not; it is never changed.
    X : array-like, frame or sparse matrix of shape (n_samples, n_features)
        The clean training rows.
    y : array-like of shape (n_samples,)
        Their labels.
    rate : float, default=0.1
        poison / (clean + poison), from 0 to below 1.
    X_val, y_val : array-like, optional
        The rows whose error to raise; by default the clean training rows.
    bounds : (low, high), optional
        Limits on the numeric columns, each a number or one per column; by default their range.
    threat : ThreatModel, optional
        The rows that an attacker can submit. Each starts as a copy of a clean row, and ``mutable``,
        the one-way columns and ``budget`` limit how it differs from that. An open end of a bound
        is the end of the column's range. ``bounds`` above is shorthand for its field. Its
        ``target`` is the label that all poison gets.
    method : {"auto", "gradient", "flip", "random_flip"}, default="auto"
        ``"random_flip"`` gives copies of random rows a wrong label. ``"flip"`` tries about ten
        ways to choose the rows and labels, and keeps the most harmful. ``"gradient"`` then moves
        those rows by gradient ascent through the fit; it needs ``LogisticRegression`` or ``SVC``,
        after affine steps at most. ``"auto"`` is that where it applies, and else ``"flip"``.
    keep_valid : bool, default=False
        Keep whole-numbered columns whole, constant ones constant, and adjacent one-hot columns
        one-hot. A frame's categories and booleans always stay valid.
    max_iter : int, default=30
        The most steps of ascent.
    tol : float, default=1e-3
        Stop after three steps in a row that each raise the loss by less than this share.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the choice of rows, and the refits of an estimator that has no seed of its own.

    Returns
    -------
    Poison
        ``.X`` and ``.y``, the poison rows alone.

    See Also
    --------
    TRIMClassifier, PartitionEnsemble : Classifiers that resist such rows.
    poison_targeted, plant_backdoor : Attacks on chosen predictions, which need far fewer rows.
    poisoning_curve : Runs the attack at several rates, and measures the harm.

    References
    ----------
    Biggio, Nelson and Laskov (2012). "Poisoning attacks against support vector machines".

    Examples
    --------
    The accuracy on the clean rows, without the poison and with it:

    >>> import numpy as np
    >>> from sklearn.datasets import make_blobs
    >>> from fastml.linear_model import LogisticRegression
    >>> from fastml.poisoning import poison_classifier
    >>> X, y = make_blobs(200, centers=[[-2, 0], [2, 0]], random_state=0)
    >>> model = LogisticRegression().fit(X, y)
    >>> round(model.score(X, y), 1)
    1.0
    >>> poison = poison_classifier(model, X, y, rate=0.2, random_state=0)
    >>> round(model.fit(np.vstack([X, poison.X]), np.append(y, poison.y)).score(X, y), 1)
    0.7
    """
    check_options(
        "poison_classifier",
        estimator=estimator,
        rate=rate,
        keep_valid=keep_valid,
        max_iter=max_iter,
        tol=tol,
        random_state=random_state,
    )
    params.one_of(*METHODS).check("method", method, "poison_classifier")
    if is_regressor(estimator):
        raise TypeError("estimator is a regressor. Use poison_regression.")
    attack = Attack(
        estimator,
        (X, y),
        (X_val, y_val),
        check_labels,
        rate=rate,
        bounds=bounds,
        threat=threat,
        keep_valid=keep_valid,
        random_state=random_state,
    )
    classes, codes = encode_labels(attack.y)
    if not np.isin(attack.y_val, classes).all():
        raise ValueError(f"y_val has labels that y lacks; y has {classes.tolist()}.")
    target = _target_index(attack, classes, codes)
    features = None
    if method in ("auto", "gradient") and has_gradient_attack(estimator):
        features = attack.features()
        if not features.linearise():
            features = None
            if method == "auto":
                attack.warn(
                    "The gradient cannot be followed through this pipeline's steps, which are not "
                    "affine. So the attack only flips labels, which is weaker."
                )
    if method == "gradient" and features is None:
        raise TypeError(
            f"method='gradient' needs LogisticRegression, or SVC with a kernel among {KERNELS}, "
            f"after affine pipeline steps at most; got {estimator!r}. Use method='flip'."
        )

    rows = attack.random_rows()
    wrong = (codes[rows] + attack.generator.integers(1, len(classes), len(rows))) % len(classes)
    labels = classes[wrong if target is None else np.full(len(rows), target)]
    if method == "random_flip" or not attack.n_poison:
        return attack.poison(attack.copies(rows), labels)

    def harm(poison: Poison) -> float:
        predicted = np.ravel(attack.refit(poison).predict(attack.X_val))
        is_wanted = True if target is None else predicted == classes[target]
        return float(np.mean((predicted != attack.y_val) & is_wanted))

    clean = attack.refit(Poison(None, np.empty(0)))
    options = {"sources": attack.sources, "target": attack.threat.target}
    flips = [
        (rows, labels),
        *label_flips(clean, attack.X, attack.y, attack.n_poison, attack.generator, **options),
    ]
    harms = [harm(Poison(attack.copies(rows), labels)) for rows, labels in flips]
    rows, labels = flips[int(np.argmax(harms))]
    if features is not None:
        moved = attack.limits.restore(rows, _move(attack, features, rows, labels, max_iter, tol))
        # The ascent raises a smooth loss, which the error need not follow.
        if harm(Poison(moved, labels)) >= max(harms):
            return attack.poison(moved, labels)
    return attack.poison(attack.copies(rows), labels)


def _target_index(attack: Attack, classes: Array, codes: IntArray) -> int | None:
    """The attacker's class. Poison is then made from rows of the others."""
    if (target := attack.threat.target) is None:
        return None
    if np.ndim(target) or target not in classes.tolist():
        raise ValueError(f"target is {target!r}, but y has the labels {classes.tolist()}.")
    index: int = classes.tolist().index(target)
    attack.sources = attack.sources[codes[attack.sources] != index]
    if not len(attack.sources):
        raise ValueError(f"Every row that keeps the threat model has the label {target!r} already.")
    return index


def _move(
    attack: Attack, features: Features, rows: IntArray, labels: Array, max_iter: int, tol: float
) -> FloatArray:
    kind = LogisticVictim if isinstance(objective_of(features.learner), LogLoss) else SVCVictim
    # With a target, only the errors on the other classes' rows are the attacker's gain.
    counted = np.arange(len(attack.y_val))
    if attack.threat.target is not None and (attack.y_val != labels[0]).any():
        counted = counted[attack.y_val != labels[0]]
    used = np.sort(attack.generator.permutation(counted)[:_MAX_VALIDATION_ROWS])
    victim = kind(
        features.learner,
        (features.clean, attack.y),
        (attack.validation_features(features)[used], attack.y_val[used]),
    )

    def objective(values: FloatArray) -> tuple[float, Callable[[], FloatArray]]:
        loss, gradient = victim.evaluate(features.of_values(values), labels)
        return loss, lambda: features.pull_back(gradient())

    start, limits = attack.design.values[rows], attack.limits
    return ascend(objective, start, limits.domain(rows), max_iter, tol, limits.settler(rows))
