"""Temperature scaling (Guo et al. 2017): probabilities are softmax(scores / temperature)."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp

from fastml._base.types import FloatArray, IntArray

_N_FOLDS = 5
# The temperature stays within this factor of the scores' size, even if they predict nothing.
_SEARCH_FACTOR = 1e4


def stratified_folds(codes: IntArray, rows: IntArray, rng: np.random.Generator) -> list[IntArray]:
    """Deal the rows of each class in turn. A class's only row is never held out."""
    rows = rng.permutation(rows[np.bincount(codes[rows])[codes[rows]] > 1])
    rows = rows[np.argsort(codes[rows], kind="stable")]
    return [rows[fold::_N_FOLDS] for fold in range(min(_N_FOLDS, len(rows)))]


def fit_temperature(scores: FloatArray, codes: IntArray, weights: FloatArray) -> float:
    """The temperature of least weighted log loss."""
    scores = scores - scores.max(axis=1, keepdims=True)
    size = -scores.mean()
    if not size > np.finfo(float).tiny:
        return 1.0
    # As in Platt's method, doubting each label a little keeps separable data from giving certainty.
    doubt = 1 / (len(codes) + 2)
    expected = (1 - doubt) * scores[np.arange(len(codes)), codes] + doubt * scores.mean(axis=1)

    def loss(log_temperature: float) -> float:
        sharpness = np.exp(-log_temperature) / size
        losses = logsumexp(sharpness * scores, axis=1) - sharpness * expected
        return float(np.average(losses, weights=weights))

    reach = np.log(_SEARCH_FACTOR)
    return float(size * np.exp(minimize_scalar(loss, bounds=(-reach, reach), method="bounded").x))
