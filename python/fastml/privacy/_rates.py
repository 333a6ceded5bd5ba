"""How many members a score finds at few false positives, and how sure that figure is."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import scipy.optimize
import scipy.special
import scipy.stats

from fastml._base.params import check_arguments, real
from fastml._base.types import BoolArray, FloatArray, IntArray
from fastml.metrics import auc, roc_curve

RATE = real(0.0, 1.0)


@dataclass(frozen=True)
class DetectionRate:
    """The share of the members that an attack finds within a false-positive rate.

    Attributes
    ----------
    fpr : float
        The largest share of the other rows that may be flagged. Guessing finds as many members.
    tpr : float
        The share of the members that are flagged.
    low, high : float
        An interval for ``tpr``, at 95% unless another confidence was asked for. It allows for the
        sampling of the members, and of the other rows that set the threshold.
    attack : str or None
        Which attack found them, where the stronger of two was taken.

    See Also
    --------
    MembershipResult : Gives one from ``at``.

    Examples
    --------
    >>> from sklearn.datasets import make_regression
    >>> from fastml.privacy import membership_inference
    >>> from fastml.tree import DecisionTreeRegressor
    >>> X, y = make_regression(400, 3, noise=20, random_state=0)
    >>> rows = X[:200], y[:200], X[200:], y[200:]
    >>> model = DecisionTreeRegressor(random_state=0).fit(*rows[:2])
    >>> result = membership_inference(model, *rows, n_shadows=4, fprs=[0.05], random_state=0)
    >>> rate = result.at(0.05)
    >>> print(f"{rate.tpr:.0%} of members are found, with {rate.fpr:.0%} of others accused")
    100% of members are found, with 5% of others accused
    """

    fpr: float
    tpr: float
    low: float
    high: float
    attack: str | None = field(default=None, compare=False)


@dataclass(frozen=True, eq=False)
class Detection:
    """How well one score tells members from other rows.

    Attributes
    ----------
    scores : ndarray of shape (n_members + n_others,)
        Members first. Higher means member.
    is_member : ndarray of bool
        The truth, in the same order.
    rates : tuple of DetectionRate
        One for each false-positive rate that was asked for and can be measured.
    fpr, tpr : ndarray
        The ROC curve. ``plot.roc(result.is_member, result.scores, log=True)`` draws it.
    auc : float
        The area under it. An area near 0.5 can hide rows that are found with certainty.

    See Also
    --------
    MembershipResult : Holds one for each attack.

    Examples
    --------
    The simplest attack takes the rows with the least loss for members.

    >>> from sklearn.datasets import make_regression
    >>> from fastml.privacy import membership_inference
    >>> from fastml.tree import DecisionTreeRegressor
    >>> X, y = make_regression(400, 3, noise=20, random_state=0)
    >>> rows = X[:200], y[:200], X[200:], y[200:]
    >>> model = DecisionTreeRegressor(random_state=0).fit(*rows[:2])
    >>> result = membership_inference(model, *rows, n_shadows=4, fprs=[0.05], random_state=0)
    >>> round(result.baseline.auc, 1), int(result.baseline.is_member.sum())
    (1.0, 200)
    """

    scores: FloatArray
    is_member: BoolArray
    rates: tuple[DetectionRate, ...]
    fpr: FloatArray
    tpr: FloatArray
    auc: float

    def at(
        self, fpr: float, *, confidence: float = 0.95, among: BoolArray | None = None
    ) -> DetectionRate:
        """The share of the members that are found at this false-positive rate.

        ``among`` is a mask like ``scores``. It limits the members and the other rows to a group,
        such as one class, which then has a threshold of its own.
        """
        check_arguments("at", fpr=(fpr, RATE), confidence=(confidence, RATE))
        rows = slice(None) if among is None else np.asarray(among, dtype=bool)
        scores, is_member = self.scores[rows], self.is_member[rows]
        if not is_member.any():
            raise ValueError("among selects no member.")
        if complaint := too_few_rows(fpr, int((~is_member).sum())):
            raise ValueError(complaint)
        return _rate(scores, is_member, fpr, confidence)


def strongest_rate(
    attacks: Mapping[str, Detection], fpr: float, confidence: float, among: BoolArray | None
) -> DetectionRate:
    """The rate of the attack that finds most, with an interval that allows for that choice.

    Each attack gets an equal part of the error rate (Bonferroni), so that a model that leaks
    nothing is accused no more often than by one attack.
    """
    each = 1 - (1 - confidence) / len(attacks)
    rates = {name: it.at(fpr, confidence=each, among=among) for name, it in attacks.items()}
    best = max(rates, key=lambda name: rates[name].tpr)
    low, high = np.max([(rate.low, rate.high) for rate in rates.values()], axis=0).tolist()
    return replace(rates[best], low=low, high=high, attack=best)


def measure(scores: FloatArray, is_member: BoolArray, fprs: Sequence[float]) -> dict[str, Any]:
    """The fields of a ``Detection``."""
    fpr, tpr, _ = roc_curve(is_member, scores)
    rates = tuple(_rate(scores, is_member, each) for each in fprs)
    curve = {"fpr": fpr, "tpr": tpr, "auc": float(auc(fpr, tpr))}
    return {"scores": scores, "is_member": is_member, "rates": rates, **curve}


def too_few_rows(fpr: float, n_others: int) -> str | None:
    """Why the rate cannot be measured, if it cannot."""
    if _allowed(fpr, n_others) >= 1:
        return None
    return (
        f"Too few rows: a false-positive rate of {100 * fpr:g}% needs at least "
        f"{math.ceil(round(1 / fpr, 6))} rows in X_others, which has {n_others}."
    )


def count_found(members: FloatArray, others: FloatArray, allowed: IntArray) -> IntArray:
    """The members that score above all but ``allowed`` of the others. Both come sorted."""
    thresholds = np.concatenate([[-np.inf], others, [np.inf]])[len(others) - allowed]
    return np.asarray(len(members) - np.searchsorted(members, thresholds, side="right"))


def _allowed(fpr: float, n_others: int) -> int:
    return math.floor(round(fpr * n_others, 9))


def _rate(
    scores: FloatArray, is_member: BoolArray, fpr: float, confidence: float = 0.95
) -> DetectionRate:
    """Clopper and Pearson's interval, mixed over where the true threshold may lie.

    A binomial number k of the others score above it, so it is between the k-th and the next.
    """
    members, others = np.sort(scores[is_member]), np.sort(scores[~is_member])
    n_members, above = len(members), scipy.stats.binom(len(others), fpr)
    k = np.arange(above.ppf(1e-9), above.isf(1e-9) + 1).astype(np.intp)
    chances, tail = above.pmf(k), (1 - confidence) / 2

    def quantile(found: IntArray, level: float) -> float:
        def excess(rate: float) -> float:
            below = scipy.special.betainc(found, n_members + 1 - found, rate)
            below = np.where(found == 0, 1.0, np.where(found > n_members, 0.0, below))
            return float(chances @ below) - level

        if excess(0.0) >= 0:
            return 0.0
        return 1.0 if excess(1.0) <= 0 else float(scipy.optimize.brentq(excess, 0.0, 1.0))

    n_found = int(count_found(members, others, np.array(_allowed(fpr, len(others)))))
    return DetectionRate(
        fpr=float(fpr),
        tpr=n_found / n_members,
        low=quantile(count_found(members, others, k - 1), tail)
        or _thinned_low(n_found, n_members, len(others), fpr, tail),
        high=quantile(count_found(members, others, k) + 1, 1 - tail),
    )


def _thinned_low(n_found: int, n_members: int, n_others: int, fpr: float, tail: float) -> float:
    """A lower bound for when the others are too few, or too tied, to place the threshold.

    If the threshold flags more than ``fpr`` of the others, the attacker can drop flags at random,
    and loses the same share of the members.
    """
    allowed = _allowed(fpr, n_others)
    if not n_found or allowed >= n_others:
        return 0.0
    least_found = scipy.stats.beta.ppf(tail / 2, n_found, n_members + 1 - n_found)
    most_flagged = scipy.stats.beta.isf(tail / 2, allowed + 1, n_others - allowed)
    return float(least_found * min(1.0, fpr / most_flagged))
