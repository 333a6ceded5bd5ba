"""Columns that are exact combinations of others, as the last of a one-hot group is.

Sums of products cannot tell an exact dependence from one that holds to seven digits. So they only
propose one, and a pass over the rows confirms it, at a fraction of the cost of a QR factorisation.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from fastml._base.batches import batches
from fastml._base.moments import Moments
from fastml._base.numeric.projection import linear_map
from fastml._base.types import FloatArray, IntArray, Matrix

# In the scaled scatter, a pivot or a term this small may be rounding alone.
_LEAST_PIVOT, _LEAST_TERM = 1e-12, 1e-7
_BLOCK_VALUES = 1 << 18
_EPS = float(np.finfo(np.float64).eps)


class Dependence(NamedTuple):
    """Once centred, ``X[:, dependent]`` is ``X @ terms``. No term is of a dependent column."""

    dependent: IntArray
    terms: FloatArray


def proposed_dependence(summary: Moments) -> Dependence | None:
    """What a pivoted Cholesky factorisation suggests, if anything. Constant columns aside."""
    roots = np.sqrt(np.maximum(summary.x_squares, 0))
    varying = np.flatnonzero(roots)
    scaled = summary.xx[np.ix_(varying, varying)] / roots[varying] / roots[varying, None]
    factor, order, rank, _ = lapack.dpstrf(scaled, tol=_LEAST_PIVOT)
    if rank in (0, len(varying)):
        return None
    independent, dependent = order[:rank] - 1, order[rank:] - 1
    rough = lapack.dtrtrs(factor[:rank, :rank], factor[:rank, rank:])[0]
    terms = np.zeros((len(roots), len(dependent)))
    for at, column in enumerate(dependent):
        # Solving again on the columns that matter leaves no trace of the others.
        used = independent[np.abs(rough[:, at]) > _LEAST_TERM]
        shares = lapack.dposv(scaled[np.ix_(used, used)], scaled[used, column])[1]
        terms[varying[used], at] = shares * roots[varying[column]] / roots[varying[used]]
    return Dependence(varying[dependent], terms)


def holds_in_rows(found: Dependence, X: Matrix, weights: FloatArray, summary: Moments) -> bool:
    """Whether the rows that count obey it, as closely as float64 arithmetic could tell."""
    relations = found.terms.T.copy()
    relations[np.arange(len(relations)), found.dependent] = -1
    centred = np.sqrt(summary.x_squares)
    noise = (summary.n_rows**0.5 + len(centred) ** 0.5) * centred
    noise += 2 * summary.weight**0.5 * np.abs(summary.x_mean)
    allowed = np.square(2 * _EPS * np.abs(relations) @ noise)
    squares, kept = np.zeros(len(relations)), np.flatnonzero(weights)
    for batch in batches(len(kept), 1 + _BLOCK_VALUES // X.shape[1]):
        misses = linear_map(X[kept[batch]], relations, centre=summary.x_mean)[0]
        squares += np.einsum("i,ij,ij->j", weights[kept[batch]], misses, misses)
        if not (squares <= allowed).all():
            return False
    return True
