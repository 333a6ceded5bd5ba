"""How many labels have nothing to do with their rows, and which.

A model fitted to trimmed rows is too sure of itself. So its scores s are recalibrated, within

    P(label) = (1 - noise) softmax(slope * s + shifts)[label] + noise / n_classes,

by maximum likelihood. Honest errors crowd near the boundary and are explained by the slope; only
errors far from it raise ``noise``.
"""

import numpy as np
import scipy.optimize
import scipy.special

from fastml._base.types import FloatArray, IntArray

# A few parameters need no more rows than these.
_MAX_ROWS = 20_000
# Noise must raise the log likelihood by this much: a one-sided test at about the 1% level.
_EVIDENCE = 2.7


def noise_probabilities(
    scores: FloatArray, codes: IntArray, max_poison: float, generator: np.random.Generator
) -> tuple[FloatArray, FloatArray]:
    """Each row's probability of having a noise label, and its calibrated log loss."""
    n_rows, n_classes = scores.shape
    scores = scores / (scores.std() or 1.0)
    used = np.sort(generator.choice(n_rows, min(n_rows, _MAX_ROWS), replace=False))
    # Sums over a few classes are far faster by columns.
    arguments = np.asfortranarray(scores[used]), codes[used]
    # A label drawn at random is right once in n_classes times.
    max_noise = min(max_poison * n_classes / (n_classes - 1), 0.99)

    def fit(start: FloatArray, noise_bounds: tuple[float, float]) -> scipy.optimize.OptimizeResult:
        bounds = [noise_bounds, (0.0, None), *[(None, None)] * n_classes]
        return scipy.optimize.minimize(
            _loss, start, arguments, method="L-BFGS-B", jac=True, bounds=bounds
        )

    plain = fit(np.concatenate([[0.0, 1.0], np.zeros(n_classes)]), (0.0, 0.0))
    start = np.concatenate([[max_noise / 2], 2 * plain.x[1:]])
    noisy = fit(start, (0.0, max_noise))
    chosen = noisy.x if (plain.fun - noisy.fun) * len(used) > _EVIDENCE else plain.x
    logs = _log_probabilities(chosen, scores)[np.arange(n_rows), codes]
    if not chosen[0]:
        return np.zeros(n_rows), -logs
    return scipy.special.expit(scipy.special.logit(chosen[0]) - np.log(n_classes) - logs), -logs


def _log_probabilities(parameters: FloatArray, scores: FloatArray) -> FloatArray:
    logs: FloatArray = scipy.special.log_softmax(parameters[1] * scores + parameters[2:], axis=1)
    return logs


def _loss(parameters: FloatArray, scores: FloatArray, codes: IntArray) -> tuple[float, FloatArray]:
    """The mean negative log likelihood of (noise, slope, shifts), and its gradient."""
    noise, (n_rows, n_classes) = parameters[0], scores.shape
    probabilities = np.exp(_log_probabilities(parameters, scores))
    own = probabilities[np.arange(n_rows), codes] + 1e-100
    likelihoods = (1 - noise) * own + noise / n_classes
    probabilities[np.arange(n_rows), codes] -= 1
    errors = probabilities * ((1 - noise) * own / likelihoods)[:, None]
    for_noise = ((own - 1 / n_classes) / likelihoods).sum() if noise else 0.0
    gradient = np.concatenate([[for_noise, (errors * scores).sum()], errors.sum(axis=0)])
    return float(-np.log(likelihoods).mean()), gradient / n_rows
