"""From the decisions between pairs of classes to votes and class scores.

``decisions`` has one column for each pair (0, 1), (0, 2) ..., positive where the first class wins.
"""

import functools

import numpy as np

from fastml._base.types import FloatArray, IntArray
from fastml._core import svm


@functools.lru_cache(maxsize=1)
def pair_table(n_classes: int) -> tuple[IntArray, FloatArray]:
    """For each class and each of its others: their column, and the sign that favours the class."""
    own, slot = np.ogrid[:n_classes, : n_classes - 1]
    other = slot + (slot >= own)
    first, second = np.minimum(own, other), np.maximum(own, other)
    columns = first * (2 * n_classes - first - 1) // 2 + second - first - 1
    return columns, np.where(own < other, 1.0, -1.0)


def _count_votes(decisions: FloatArray, n_classes: int) -> tuple[FloatArray, FloatArray]:
    votes, confidence = np.empty((2, len(decisions), n_classes))
    svm.count_votes(np.ascontiguousarray(decisions), votes, confidence)
    return votes, confidence


def one_vs_rest(decisions: FloatArray, n_classes: int) -> FloatArray:
    """The votes of each class, plus its summed decisions squashed to less than a third of one."""
    # As in scikit-learn, a draw counts for the first class here, but for the second in a vote.
    votes, confidence = _count_votes(
        np.where(decisions == 0, np.finfo(float).tiny, decisions), n_classes
    )
    scores: FloatArray = votes + confidence / (3 * (np.abs(confidence) + 1))
    return scores


def find_winners(decisions: FloatArray, n_classes: int, break_ties: bool) -> IntArray:
    """The class with most votes. A tie goes to the first, or to the most confident."""
    if n_classes == 2:
        return (decisions[:, 0] <= 0).astype(np.intp)
    scores = (
        one_vs_rest(decisions, n_classes) if break_ties else _count_votes(decisions, n_classes)[0]
    )
    winners: IntArray = scores.argmax(axis=1)
    return winners


def worst_pairs(
    decisions: FloatArray, n_classes: int, winners: IntArray | None = None
) -> tuple[IntArray, FloatArray]:
    """For each row and class: the column of its worst pair, and the factor that makes it a score.

    The factor is a half, so that two classes differ by their decision. A class that wins all its
    pairs has the only positive score. For the ``winners``, if given, only won pairs count, so
    that this holds for them in any case.
    """
    table, signs = pair_table(n_classes)
    columns = np.empty((len(decisions), n_classes), np.intp)
    factors = np.empty(columns.shape)
    for own in range(n_classes):
        margins = decisions[:, table[own]] * signs[own]
        if winners is not None:
            margins[(winners == own)[:, None] & (margins < 0)] = np.inf
        others = margins.argmin(axis=1)
        columns[:, own], factors[:, own] = table[own, others], signs[own, others] / 2
    return columns, factors


def put_winners_first(scores: FloatArray, winners: IntArray) -> FloatArray:
    """Raise each winner's score, in place, to just above the others, if it is not there yet."""
    rows = np.flatnonzero(scores.argmax(axis=1) != winners)
    scores[rows, winners[rows]] = np.nextafter(scores[rows].max(axis=1), np.inf)
    return scores


def class_margins(decisions: FloatArray, n_classes: int, winners: IntArray) -> FloatArray:
    """Each class's score in its worst pair. A winner that lost a pair is raised to the best."""
    columns, factors = worst_pairs(decisions, n_classes)
    return put_winners_first(np.take_along_axis(decisions, columns, axis=1) * factors, winners)
