"""Boxes: up to three conditions on a row's cells, and how to fit one to some rows."""

from typing import TypeAlias

import numpy as np
from scipy.special import rel_entr

from fastml._base.types import BoolArray, FloatArray, IntArray
from fastml.poisoning._suspects._rows import Rows

MAX_CONDITIONS = 3
# The fewest rows of a pattern, and its greatest share of all rows.
MIN_ROWS, MAX_SHARE = 8, 0.15
# The shares of some rows for which the narrowest range is sought.
_COVERS = (1.0, 0.9, 0.75, 0.6, 0.45, 0.3)
_MAX_ENDS = 100

# The least and greatest cell of each column's condition; both NaN for a missing cell.
Box: TypeAlias = dict[int, tuple[float, float]]


def inside(rows: Rows, box: Box) -> BoolArray:
    """Which rows meet all conditions."""
    found = np.ones(len(rows), bool)
    for column, (low, high) in box.items():
        own = rows.columns[column]
        found &= np.isnan(own) if np.isnan(low) else (low <= own) & (own <= high)
    return found


def without(box: Box, column: int) -> Box:
    return {at: ends for at, ends in box.items() if at != column}


def condition_cost(rows: Rows) -> float:
    """The log of the number of conditions, which is the evidence that the best has by chance."""
    return float(np.log(rows.cells.shape[1] * len(rows)))


def excess(count: IntArray | int, total: IntArray | int, share: FloatArray | float) -> FloatArray:
    """The log likelihood ratio for ``count`` of ``total`` being more than ``share``; else 0."""
    expected = total * share
    ratio = rel_entr(count, expected) + rel_entr(total - count, total - expected)
    return np.where(count > expected, ratio, 0.0)


def tightened(rows: Rows, box: Box, weights: FloatArray) -> Box:
    """Each range chosen anew for the greatest total weight. Conditions that add little go."""
    box = dict(box)
    for column in list(box):
        near = inside(rows, without(box, column))
        if rows.is_ordered[column] and not np.isnan(box[column][0]):
            box[column] = _heaviest_range(rows.columns[column][near], weights[near])
        gain = weights[inside(rows, box)].sum() - weights[near].sum()
        if len(box) > 1 and gain < condition_cost(rows) / 2:
            del box[column]
    return dict(sorted(box.items()))


def _heaviest_range(cells: FloatArray, weights: FloatArray) -> tuple[float, float]:
    values, codes = np.unique(cells, return_inverse=True)
    totals = np.append(0, np.bincount(codes, np.where(np.isnan(cells), -1, weights)).cumsum())
    last = int((totals - np.minimum.accumulate(totals))[1:].argmax())
    return values[totals[: last + 1].argmin()], values[last]


def shared_values(rows: Rows, seeds: IntArray, has_label: BoolArray) -> Box:
    """The ranges in which the seeds crowd most, compared with all rows.

    Each is then chosen anew among all rows of the label that meet the others.
    """
    box: Box = {}
    for _ in range(MAX_CONDITIONS):
        box |= _next_condition(rows, seeds[inside(rows, box)[seeds]], list(box))
    for column in list(box) * (len(box) > 1):
        box = without(box, column)
        others = [at for at in range(len(rows.columns)) if at != column]
        box |= _next_condition(rows, np.flatnonzero(inside(rows, box) & has_label), others)
    return dict(sorted(box.items()))


def _next_condition(rows: Rows, members: IntArray, taken: list[int]) -> Box:
    """The most crowded condition that is not just a trait of the other classes.

    Planted rows keep the traits of the class that they were taken from. Those are the evidence
    against their label, and would be lost as a part of the box.
    """
    for _ in range(MAX_CONDITIONS):
        if not (found := _most_crowded(rows, members, taken)):
            break
        is_in, is_other = inside(rows, found), rows.codes != rows.codes[members[0]]
        evidence = excess(int(is_in[members].sum()), len(members), is_in[is_other].mean())
        if evidence > condition_cost(rows):
            return found
        taken = [*taken, *found]
    return {}


def _most_crowded(rows: Rows, members: IntArray, taken: list[int]) -> Box:
    """The new condition that holds the most members for its size, if not by chance."""
    total, is_ordered = len(members), rows.is_ordered
    members = members[:: -(-total // _MAX_ENDS)]
    below, up_to = (np.sort(each[members], axis=0) for each in rows.ranks)
    counts = np.unique(np.ceil(np.multiply(_COVERS, len(members))).astype(int))
    shares = np.empty((len(counts), len(is_ordered)))
    for share, count in zip(shares, counts, strict=True):
        first, last = slice(len(members) - count + 1), slice(count - 1, None)
        is_range = is_ordered | (below[first] == below[last])
        share[:] = np.where(is_range, up_to[last] - below[first], len(rows)).min(axis=0)
    worths = excess(counts[:, None], len(members), shares / len(rows)).max(axis=0)
    worths[taken] = -1
    column = int(worths.argmax())
    cells = np.sort(rows.columns[column][members])
    starts = np.flatnonzero(np.diff(below[:, column], prepend=-1))
    ends = np.append(starts[1:], len(members)) - 1
    is_range = (cells[starts] <= cells[ends, None]) & is_ordered[column]
    lasts, firsts = np.nonzero(is_range | np.eye(len(starts), dtype=bool))
    low, high = starts[firsts], ends[lasts]
    counts, sizes = high - low + 1, up_to[high, column] - below[low, column]
    # Of the ranges with equally many members, only the smallest can be best.
    least = np.full(len(members) + 1, len(rows), sizes.dtype)
    np.minimum.at(least, counts, sizes)
    low, high, counts, sizes = (each[sizes == least[counts]] for each in (low, high, counts, sizes))
    evidence = excess(counts, len(members), sizes / len(rows))
    if column in taken or evidence[at := evidence.argmax()] < 1.5 * condition_cost(rows):
        return {}
    return {column: (cells[low[at]], cells[high[at]])}


def is_cluster(rows: Rows, box: Box, members: IntArray) -> bool:
    """Whether the members crowd in a further column too. Rows that carry a trigger vary there."""
    is_near = inside(rows, _next_condition(rows, members, list(box)))
    return bool(is_near[members].mean() > 0.5 and is_near.mean() < MAX_SHARE)


def spike_evidence(rows: Rows, box: Box) -> float:
    """How surely the box holds more rows than the shell around it, whatever their labels.

    The shell widens each range, on both sides, by as many rows as the range holds. However closely
    honest columns follow each other, that at least doubles the rows. Pasted values stand alone.
    """
    is_in, is_near = inside(rows, box), np.ones(len(rows), bool)
    has_shell = False
    for column, ends in box.items():
        if rows.is_ordered[column] and not np.isnan(ends[0]):
            below, up_to = (each[:, column] for each in rows.ranks)
            own = inside(rows, {column: ends})
            first, last, size = below[own].min(), up_to[own].max(), own.sum()
            is_near &= (up_to > first - size) & (below < last + size)
            has_shell |= own.mean() < MAX_SHARE
        else:
            is_near &= inside(rows, {column: ends})
    return float(excess(int(is_in.sum()), int(is_near.sum()), 0.5)) if has_shell else 0.0
