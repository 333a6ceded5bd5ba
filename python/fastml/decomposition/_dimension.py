"""Minka's choice of the number of principal components (2000, equation 30)."""

import numpy as np
import scipy.special

from fastml._base.types import FloatArray

# Variances below this share of the largest are rounding error.
_NEGLIGIBLE = 1e-15


def _log_evidence(variances: FloatArray, rank: int, n_rows: int) -> float:
    size, kept = len(variances), variances[:rank]
    noise = max(variances[rank:].mean(), _NEGLIGIBLE)
    n_angles = size * rank - rank * (rank + 1) / 2

    halves = (size - np.arange(rank)) / 2
    log_prior = (scipy.special.gammaln(halves) - halves * np.log(np.pi)).sum() - rank * np.log(2)
    log_likelihood = -n_rows / 2 * (np.log(kept).sum() + (size - rank) * np.log(noise))

    precisions = 1 / np.concatenate([kept, np.full(size - rank, noise)])
    curvatures = (kept[:, None] - variances) * (precisions - precisions[:rank, None]) * n_rows
    curvatures = curvatures[np.triu_indices(rank, 1, size)]
    if curvatures.min() <= 0:
        # Equal variances leave their directions undetermined.
        return -np.inf
    log_volume = (n_angles + rank) * np.log(2 * np.pi) - np.log(curvatures).sum()
    return float(log_prior + log_likelihood + (log_volume - rank * np.log(n_rows)) / 2)


def most_likely_dimension(variances: FloatArray, n_rows: int) -> int:
    """The rank with the most evidence, given all variances in descending order."""
    relative = variances / (variances[0] or 1)
    ranks = range(1, min(len(relative) - 1, int(np.count_nonzero(relative >= _NEGLIGIBLE))) + 1)
    return max(ranks, key=lambda rank: _log_evidence(relative, rank, n_rows), default=0)
