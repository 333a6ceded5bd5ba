"""Probabilities from one-vs-one decisions.

Each pair of classes gets a sigmoid (Platt 1999), and the pairs are coupled into a score for each
class (Price et al. 1994). Coupling adds up the doubt of all pairs, which is too timid for many
classes, so the scores are divided by a temperature (Guo et al. 2017) before their softmax.

``sigmoids`` has two rows, the slopes and the offsets that turn decisions into log odds.
"""

from collections.abc import Iterable

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from fastml._base.types import FloatArray, IntArray
from fastml.svm._one_vs_one import pair_table

_N_FOLDS = 5
# The temperature is one number, so the rows of this many decisions settle it.
_DECISIONS_FOR_TEMPERATURE = 1 << 21
# It stays within this factor of 1, and slopes above its inverse, even if scores predict nothing.
_SEARCH_FACTOR = 1e4
# Decisions that differ by this share of their size differ by rounding, and earn no slope.
_RESOLUTION = 1e-6
_NEWTON_STEPS, _HALVINGS = 100, 30
# A Newton step that promises a pair less than this, in the log loss of one row, is its last.
_NEGLIGIBLE_GAIN = 1e-4
# The most log odds that a winner is given over a class that the sigmoids prefer.
_NARROW_LEAD = 1e-3


def stratified_folds(codes: IntArray, rows: IntArray, rng: np.random.Generator) -> list[IntArray]:
    """Deal the rows of each class in turn. A class's only row is never held out."""
    rows = rng.permutation(rows[np.bincount(codes[rows])[codes[rows]] > 1])
    rows = rows[np.argsort(codes[rows], kind="stable")]
    return [rows[fold::_N_FOLDS] for fold in range(min(_N_FOLDS, len(rows)))]


def calibrate(
    chunks: Iterable[FloatArray], codes: IntArray, weights: FloatArray, n_classes: int
) -> tuple[FloatArray, float]:
    """The sigmoids and the temperature, from the decisions for held-out rows, a chunk at a time."""
    pairs = pair_table(n_classes)[0][codes]
    n_decisions = pairs.size * n_classes // 2
    stride = 1 + n_decisions // max(_DECISIONS_FOR_TEMPERATURE, pairs.size)
    own, sample, start = np.empty(pairs.shape), [], 0
    for chunk in chunks:
        rows = slice(start, start + len(chunk))
        own[rows] = chunk[np.arange(len(chunk))[:, None], pairs[rows]]
        sample.append(chunk[-start % stride :: stride].copy())
        start = rows.stop
    weights = weights / weights.mean()
    sigmoids = fit_sigmoids(own, codes, weights)
    scores = coupled_scores(np.concatenate(sample), sigmoids, n_classes)
    return sigmoids, fit_temperature(scores, codes[::stride], weights[::stride])


def fit_sigmoids(own: FloatArray, codes: IntArray, weights: FloatArray) -> FloatArray:
    """Platt's rising sigmoid for all pairs, from each row's decisions in the pairs of its class."""
    n_classes = own.shape[1] + 1
    n_pairs = n_classes * (n_classes - 1) // 2
    table, sides = pair_table(n_classes)
    pairs, signs = table[codes].ravel(), sides[codes].ravel()
    # Doubting each label a little keeps separable classes from giving certainty.
    doubt = 1 / (np.bincount(codes, weights)[codes] + 2)
    targets = 0.5 + signs * np.repeat(0.5 - doubt, n_classes - 1)
    weights, decisions = np.repeat(weights, n_classes - 1), own.ravel()

    def total(values: FloatArray | float) -> FloatArray:
        return np.bincount(pairs, weights * values, n_pairs).astype(float, copy=False)

    mass = total(1.0) + np.finfo(float).tiny
    centre, size = total(decisions) / mass, total(np.abs(decisions)) / mass
    size[size < np.finfo(float).tiny * _SEARCH_FACTOR] = 1
    x = decisions - centre[pairs]
    spread = total(np.abs(x)) / mass + _RESOLUTION * size
    # The loss is convex, so where it rises with the slope at 0, the best rising sigmoid is flat.
    x *= ((total(x * targets) > 0) / spread)[pairs]

    def loss(line: FloatArray) -> tuple[FloatArray, FloatArray]:
        log_odds = line[0][pairs] * x + line[1][pairs]
        losses = total(np.logaddexp(0, log_odds) - targets * log_odds)
        return losses + _RESOLUTION / 2 * (line**2).sum(axis=0), log_odds

    line = np.zeros((2, n_pairs))
    losses, log_odds = loss(line)
    for _ in range(_NEWTON_STEPS):
        chances = expit(log_odds)
        errors, curvature = chances - targets, chances * (1 - chances)
        gradient = np.array([total(errors * x), total(errors)]) + _RESOLUTION * line
        diagonal = np.array([total(curvature * x * x), total(curvature)]) + _RESOLUTION
        cross = total(curvature * x)
        step = (diagonal[::-1] * gradient - cross * gradient[::-1]) / (diagonal.prod(0) - cross**2)
        if (step * gradient).sum(axis=0).max() < _NEGLIGIBLE_GAIN:
            line -= step
            break
        for _ in range(_HALVINGS):
            new_losses, log_odds = loss(line - step)
            if not (is_worse := new_losses > losses + _NEGLIGIBLE_GAIN).any():
                break
            step[:, is_worse] /= 2
        line, losses = line - step, new_losses
    slopes = np.maximum(line[0] / spread, 1 / (_SEARCH_FACTOR * size))
    return np.array([slopes, line[1] - slopes * centre])


def coupled_scores(decisions: FloatArray, sigmoids: FloatArray, n_classes: int) -> FloatArray:
    """``-log(1 + the odds of every other class against it)`` for each class.

    If the pairs agree with one another, that is the logarithm of its probability.
    """
    pairs, signs = pair_table(n_classes)
    # With the other classes first, sums over them run in one order for any number of rows.
    against = (decisions * sigmoids[0] + sigmoids[1]).T[pairs.T]
    against *= -signs.T[:, :, None]
    largest = against.max(axis=0, initial=0)
    against -= largest
    odds = np.exp(against, out=against).sum(axis=0) + np.exp(-largest)
    return np.ascontiguousarray(-(largest + np.log(odds)).T)


def fit_temperature(scores: FloatArray, codes: IntArray, weights: FloatArray) -> float:
    """The temperature of least weighted log loss."""
    scores = scores - scores.max(axis=1, keepdims=True)
    doubt = 1 / (len(codes) + 2)
    expected = (1 - doubt) * scores[np.arange(len(codes)), codes] + doubt * scores.mean(axis=1)

    def slope(log_sharpness: float) -> float:
        odds = np.exp(np.exp(log_sharpness) * scores)
        return float((weights * ((odds * scores).sum(axis=1) / odds.sum(axis=1) - expected)).sum())

    reach = np.log(_SEARCH_FACTOR)
    if slope(-reach) >= 0:
        return _SEARCH_FACTOR
    if slope(reach) <= 0:
        return 1 / _SEARCH_FACTOR
    return float(np.exp(-brentq(slope, -reach, reach, xtol=1e-6)))


def with_winners_ahead(scores: FloatArray, winners: IntArray) -> FloatArray:
    """Raise a winner that trails, in place, to a narrow lead that keeps the order of such rows."""
    rows = np.arange(len(scores))
    own = scores[rows, winners]
    scores[rows, winners] = -np.inf
    rival = scores.max(axis=1)
    scores[rows, winners] = np.maximum(own, rival + _NARROW_LEAD * expit(own - rival))
    return scores
