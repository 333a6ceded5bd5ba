"""Judging a batch of rows as a whole, by a model that has seen none of it."""

from collections.abc import Iterator

import numpy as np

from fastml._base.types import FloatArray, IntArray

_MAX_FOLDS = 8
_ROUNDS = 10
# A shortfall counts only beyond this many standard deviations.
_DEVIATIONS = 3.0


def batch_folds(batches: IntArray, n_rows: int) -> Iterator[tuple[IntArray, IntArray]]:
    """Rows to train on, and rows to predict. Trusted rows follow the batches, and train alone."""
    if n_rows > len(batches):
        yield np.arange(len(batches), n_rows), np.arange(len(batches))
        return
    for fold in range(min(batches.max() + 1, _MAX_FOLDS)):
        is_held = batches % _MAX_FOLDS == fold
        yield np.flatnonzero(~is_held), np.flatnonzero(is_held)


def for_own_mix(chances: FloatArray, priors: FloatArray) -> FloatArray:
    """One batch's probabilities, for the mix of classes that its features show (Saerens 2002).

    A source that honestly has fewer positives also has fewer rows that look positive.
    """
    ratios, adjusted = chances / np.maximum(priors, 1e-12), chances
    for _ in range(_ROUNDS):
        adjusted = ratios * adjusted.mean(axis=0)
        adjusted /= adjusted.sum(axis=1, keepdims=True)
    return adjusted


def shortfalls(chances: FloatArray, codes: IntArray, batches: IntArray) -> FloatArray:
    """For each batch, the largest share of some class's expected rows that it surely lacks.

    Rows are counted in all, and among those predicted to have the class: labels that are swapped
    both ways leave the first count as it was.
    """
    worst, predicted = np.zeros(batches.max() + 1), chances.argmax(axis=1)
    for code, own in enumerate(chances.T):
        for counted in (np.ones(len(codes)), predicted == code):
            expected, variance, found = (
                np.bincount(batches, each * counted)
                for each in (own, own * (1 - own), codes == code)
            )
            lacking = expected - found - _DEVIATIONS * np.sqrt(variance + 1)
            worst = np.maximum(worst, lacking / np.maximum(expected, 1))
    return worst
