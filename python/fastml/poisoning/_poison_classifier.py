"""Attacks on classifiers."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from sklearn.base import is_regressor

from fastml._base import params
from fastml._base.targets import check_labels, encode_labels
from fastml._base.types import Array, Data, FloatArray, IntArray, RandomState
from fastml.poisoning._ascent import ascend
from fastml.poisoning._attack import Attack, Poison, check_options
from fastml.poisoning._design import Features
from fastml.poisoning._families import family_of, final_step
from fastml.poisoning._logistic_victim import LogisticVictim
from fastml.poisoning._svc_victim import KERNELS, SVCVictim

METHODS = ("auto", "gradient", "flip", "random_flip")
# Each class that is tried as the source of flipped rows costs three refits.
_MAX_SOURCE_CLASSES = 3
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
    method: str = "auto",
    keep_valid: bool = False,
    max_iter: int = 30,
    tol: float = 1e-3,
    random_state: RandomState = None,
) -> Poison:
    """Make rows that, added to the training set, raise a classifier's error.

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
        keep_valid=keep_valid,
        random_state=random_state,
    )
    classes, codes = encode_labels(attack.y)
    if not np.isin(attack.y_val, classes).all():
        raise ValueError(f"y_val has labels that y lacks; y has {classes.tolist()}.")
    features = _differentiable_features(attack) if method in ("auto", "gradient") else None
    if method == "gradient" and features is None:
        raise TypeError(
            f"method='gradient' needs LogisticRegression, or SVC with a kernel among {KERNELS}, "
            f"after affine pipeline steps at most; got {estimator!r}. Use method='flip'."
        )

    rows = attack.random_rows()
    shifts = attack.generator.integers(1, len(classes), len(rows))
    labels = classes[(codes[rows] + shifts) % len(classes)]
    if method == "random_flip" or not attack.n_poison:
        return attack.relabelled(rows, labels)

    def error(poison: Poison) -> float:
        return float(np.mean(attack.refit(poison).predict(attack.X_val) != attack.y_val))

    flips = [(rows, labels), *_chosen_flips(attack, classes, codes)]
    errors = [error(attack.relabelled(*flip)) for flip in flips]
    rows, labels = flips[int(np.argmax(errors))]
    if features is not None:
        moved = Poison(
            attack.design.restore(_move(attack, features, rows, labels, max_iter, tol)), labels
        )
        # The ascent raises a smooth loss, which the error need not follow.
        if error(moved) >= max(errors):
            return moved
    return attack.relabelled(rows, labels)


def _differentiable_features(attack: Attack) -> Features | None:
    family = family_of(attack.estimator, ("LogisticRegression", "LogisticRegressionCV", "SVC"))
    if family == "LogisticRegression" or (
        family == "SVC" and final_step(attack.estimator).kernel in KERNELS
    ):
        features = Features(attack.estimator, attack.design, attack.y)
        return features if features.linearise() else None
    return None


def _class_scores(model: Any, X: Data, classes: Array) -> FloatArray:
    """One column per class, higher where the model prefers it."""
    for method in ("decision_function", "predict_proba"):
        is_by_pair = getattr(final_step(model), "decision_function_shape", None) == "ovo"
        if hasattr(model, method) and not (is_by_pair and len(classes) > 2):
            scores = np.asarray(getattr(model, method)(X), dtype=np.float64)
            return np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
    return np.asarray(np.asarray(model.predict(X))[:, None] == classes, dtype=np.float64)


def _chosen_flips(
    attack: Attack, classes: Array, codes: IntArray
) -> Iterator[tuple[IntArray, Array]]:
    """Rows and labels that pull one way, where random flips cancel each other.

    From all classes, the rows that the model is surest of. From each large class, those again,
    the doubtful ones, and random ones, all labelled as that class's closest rival.
    """
    scores = _class_scores(attack.refit(Poison(None, np.empty(0))), attack.X, classes)
    own = scores[np.arange(len(codes)), codes]
    others = np.where(codes[:, None] == np.arange(len(classes)), -np.inf, scores)
    margins = own - others.max(axis=1)
    surest = attack.fill(np.argsort(-margins, kind="stable"))
    yield surest, classes[others[surest].argmax(axis=1)]
    for source in np.argsort(-np.bincount(codes), kind="stable")[:_MAX_SOURCE_CLASSES]:
        members = np.flatnonzero(codes == source)
        members = members[np.argsort(-margins[members], kind="stable")]
        rival = np.bincount(others[members].argmax(axis=1)).argmax()
        labels = classes[np.full(attack.n_poison, rival)]
        correct = members[margins[members] > 0]
        for ranked in (members, correct[::-1], attack.generator.permutation(members)):
            if len(ranked):
                yield attack.fill(ranked), labels


def _move(
    attack: Attack, features: Features, rows: IntArray, labels: Array, max_iter: int, tol: float
) -> FloatArray:
    kind = SVCVictim if family_of(features.model, ("SVC",)) else LogisticVictim
    used = np.sort(attack.generator.permutation(len(attack.y_val))[:_MAX_VALIDATION_ROWS])
    victim = kind(
        features.model,
        (features.clean, attack.y),
        (attack.validation_features(features)[used], attack.y_val[used]),
    )

    def objective(values: FloatArray) -> tuple[float, Callable[[], FloatArray]]:
        loss, gradient = victim.evaluate(features.of_values(values), labels)
        return loss, lambda: features.pull_back(gradient())

    return ascend(objective, attack.design.values[rows], attack.domain, max_iter, tol)
