"""Attacks on regressors."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from fastml._base import params
from fastml._base.targets import check_values
from fastml._base.types import Data, FloatArray, IntArray, RandomState
from fastml._threat import ModelView, ThreatModel
from fastml.poisoning._attack import Attack, Poison, check_options, target_bounds
from fastml.poisoning._search._ascent import Objective, ascend
from fastml.poisoning._search._defence_aware import hide_from_trim
from fastml.poisoning._search._features import Features
from fastml.poisoning._victims._least_squares import LeastSquaresVictim, problem_of
from fastml.poisoning._victims._objective import has_gradient_attack

METHODS = ("gradient", "defence_aware", "statistical", "random_flip")


def poison_regression(
    estimator: Any,
    X: Data,
    y: Data,
    *,
    rate: float = 0.1,
    X_val: Data = None,
    y_val: Data = None,
    bounds: Data = None,
    threat: ThreatModel | None = None,
    y_bounds: Data = None,
    method: str = "gradient",
    keep_valid: bool = False,
    max_iter: int = 100,
    tol: float = 1e-3,
    random_state: RandomState = None,
) -> Poison:
    """Make rows that, added to the training set, raise a regressor's squared error.

    This is a poisoning attack: the attacker cannot touch the model, but supplies some of the rows
    that it learns from.

    Parameters
    ----------
    estimator : regressor
        fastml's or scikit-learn's, fitted or not; it is never changed. ``"gradient"`` and
        ``"defence_aware"`` need least squares, ridge, lasso, elastic net or ``TRIMRegressor``,
        alone or at the end of a pipeline.
    X : array-like, frame or sparse matrix of shape (n_samples, n_features)
        The clean training rows.
    y : array-like of shape (n_samples,)
        Their targets.
    rate : float, default=0.1
        poison / (clean + poison), from 0 to below 1.
    X_val, y_val : array-like, optional
        The rows whose error to raise; by default the clean training rows.
    bounds : (low, high), optional
        Limits on the numeric columns, each a number or one per column; by default their range.
    threat : ThreatModel, optional
        The rows that an attacker can submit. Each starts as a copy of a clean row, and ``mutable``,
        the one-way columns and ``budget`` limit how it differs from that. An open end of a bound
        is the end of the column's range. ``bounds`` above is shorthand for its field.
    y_bounds : (low, high), optional
        Limits on the target; by default its range.
    method : {"gradient", "defence_aware", "statistical", "random_flip"}, default="gradient"
        Gradient ascent through the fit, on X and y; targets shifted by as much as ``TRIMRegressor``
        lets pass; draws from a normal law, pushed to the corners; or copies of random rows with
        the target at the farther bound.
    keep_valid : bool, default=False
        Keep whole-numbered columns whole, constant ones constant, and adjacent one-hot columns
        one-hot. A frame's categories and booleans always stay valid.
    max_iter : int, default=100
        The most steps of ascent.
    tol : float, default=1e-3
        Stop after three steps in a row that each raise the error by less than this share.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the choice of rows.

    Returns
    -------
    Poison
        ``.X`` and ``.y``, the poison rows alone.

    See Also
    --------
    TRIMRegressor : A regressor that resists such rows.
    poisoning_curve : Runs the attack at several rates, and measures the harm.
    poison_classifier : The same for a classifier.

    References
    ----------
    Jagielski et al. (2018). "Manipulating machine learning: poisoning attacks and countermeasures
    for regression learning".

    Examples
    --------
    With one row in ten from the attacker, a slope of 3 is nearly halved.

    >>> import numpy as np
    >>> from fastml.linear_model import LinearRegression
    >>> from fastml.poisoning import poison_regression
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 1, (200, 1))
    >>> y = 3 * X[:, 0] + rng.normal(0, 0.1, 200)
    >>> poison = poison_regression(LinearRegression(), X, y, rate=0.1, random_state=0)
    >>> model = LinearRegression().fit(np.vstack([X, poison.X]), np.append(y, poison.y))
    >>> model.coef_.round(1).tolist()
    [1.6]
    """
    check_options(
        "poison_regression",
        estimator=estimator,
        rate=rate,
        keep_valid=keep_valid,
        max_iter=max_iter,
        tol=tol,
        random_state=random_state,
    )
    params.one_of(*METHODS).check("method", method, "poison_regression")
    if is_classifier(estimator):
        raise TypeError("estimator is a classifier. Use poison_classifier.")
    if method in ("gradient", "defence_aware") and not has_gradient_attack(estimator):
        raise TypeError(
            f"method={method!r} needs least squares, ridge, lasso, elastic net or TRIMRegressor, "
            f"not {type(ModelView(estimator).learner).__name__}. Make the poison for Ridge and "
            "train this model on it, or use method='random_flip'."
        )
    attack = Attack(
        estimator,
        (X, y),
        (X_val, y_val),
        check_values,
        rate=rate,
        bounds=bounds,
        threat=threat,
        keep_valid=keep_valid,
        random_state=random_state,
    )
    low, high = target_bounds(y_bounds, attack.y)
    rows = attack.random_rows()
    flipped = _farther_bound(attack.y[rows], low, high)
    if (target := attack.threat.target) is not None:
        raise ValueError(f"Poison raises a regressor's error, and cannot aim at {target=}.")
    if method == "random_flip" or not attack.n_poison:
        return attack.poison(attack.copies(rows), flipped)
    if method == "statistical":
        return _statistical(attack, rows, low, high)

    features = attack.features()
    victim = LeastSquaresVictim(
        problem_of(features.learner, features.clean, attack.y, len(attack.y) + attack.n_poison),
        (features.clean, attack.y),
        (attack.validation_features(features), attack.y_val),
    )
    if method == "defence_aware":
        return hide_from_trim(attack, features, victim, (low, high), max_iter, tol)
    if not features.linearise():
        raise ValueError(
            "The gradient attack needs pipeline steps that are affine in each column, such as "
            "scalers, imputers, one-hot encoders and PCA. Attack the transformed rows, or use "
            "another method."
        )
    domain, settle = attack.limits.domain(rows).with_target(low, high), attack.limits.settler(rows)
    objective, starts = _objective(victim, features), [flipped]
    if settle is not None:
        # Limits may block one of the two ways in which flips pull, so each is tried alone too.
        starts += [np.full(len(rows), end) for end in (low, high)]
    found = [
        ascend(
            objective,
            np.column_stack([attack.design.values[rows], start]),
            domain,
            max_iter,
            tol,
            settle,
        )
        for start in starts
    ]
    best = found[0] if len(found) == 1 else max(found, key=lambda each: objective(each)[0])
    return attack.poison(attack.limits.restore(rows, best[:, :-1]), best[:, -1].copy())


def _farther_bound(values: FloatArray, low: float, high: float) -> FloatArray:
    return np.where(values - low > high - values, low, high)


def _objective(victim: LeastSquaresVictim, features: Features) -> Objective:
    def objective(rows: FloatArray) -> tuple[float, Callable[[], FloatArray]]:
        loss, gradients = victim.evaluate(features.of_values(rows[:, :-1]), rows[:, -1])

        def gradient() -> FloatArray:
            for_X, for_y = gradients()
            return np.column_stack([features.pull_back(for_X), for_y])

        return loss, gradient

    return objective


def _statistical(attack: Attack, rows: IntArray, low: float, high: float) -> Poison:
    """StatP of Jagielski et al. (2018), which needs only the model's predictions."""
    values, domain = attack.design.values, attack.limits.domain(rows)
    mean = values.mean(axis=0)
    # The triangular factor gives the covariance even where that is singular.
    root = np.linalg.qr(values - mean, mode="r") / np.sqrt(len(values))
    draws = mean + attack.generator.standard_normal((attack.n_poison, len(root))) @ root
    corners = np.where(draws - domain.low > domain.high - draws, domain.high, domain.low)
    for group in domain.groups:
        corners[:, group.columns] = draws[:, group.columns]
    X = attack.limits.restore(rows, attack.limits.settle(rows, domain.round(corners))[0])
    clean_model = attack.refit(Poison(None, np.empty(0)))
    return Poison(X, _farther_bound(np.ravel(clean_model.predict(X)), low, high))
