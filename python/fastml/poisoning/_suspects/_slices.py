"""Searches for rows of one label that may share a trigger.

A *slice* is a conjunction of up to three conditions, each a range of a number, a level of a
category, or a missing cell. A row's *doubt* is high if its label is unlikely to a forest whose
leaves are too large to learn a trigger.

1. Cut each column into bins. A condition is a run of bins.
2. For each class, start from the conditions that hold the most doubt for their size.
3. Add or replace one condition at a time: first for the same measure, and then for the likelihood
   that half of the slice's labels were overwritten.
"""

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from fastml._base.types import BoolArray, FloatArray, IntArray
from fastml.poisoning._suspects._boxes import MAX_CONDITIONS, MAX_SHARE, excess
from fastml.poisoning._suspects._rows import Rows

_BINS = 32
_STARTS = 20
# A label that is a little likelier than usual still has some doubt.
_MARGIN = 0.5
# What a condition must add to the sum of a slice's weights.
_CONDITION_COST = 1.5

# The first and last bin of each column's condition.
_Slice: TypeAlias = dict[int, tuple[int, int]]
# The worth of slices, from the sums of their rows' weights and their sizes.
_Measure: TypeAlias = Callable[[FloatArray, FloatArray], FloatArray]


def overwritten(chances: FloatArray, has_label: BoolArray) -> FloatArray:
    """Each row's log likelihood ratio for half of the rows like it having been given the label."""
    return np.asarray(np.log(0.5 + 0.5 * has_label / chances))


def repeated_values(rows: Rows, is_suspect: BoolArray) -> Iterator[tuple[int, IntArray]]:
    """Classes, and their rows with a value that is far more common than the values next to it."""
    found = []
    for column, below in enumerate(rows.ranks[0].T):
        values = np.cumsum(np.bincount(below) > 0)[below] - 1
        keys = (values * rows.n_classes + rows.codes)[is_suspect]
        counts = np.bincount(keys, minlength=(values.max() + 1) * rows.n_classes)
        counts = counts.reshape(-1, rows.n_classes)
        beside = np.pad(counts, ((1, 1), (0, 0)), "reflect") * rows.is_ordered[column]
        repeats = excess(counts, counts + np.maximum(beside[:-2], beside[2:]), 0.5)
        purity = excess(counts, counts.sum(axis=1, keepdims=True), rows.priors)
        worths = np.minimum(repeats, purity) * (counts < MAX_SHARE * len(rows))
        value, code = np.unravel_index(worths.argmax(), worths.shape)
        members = np.flatnonzero((values == value) & (rows.codes == code) & is_suspect)
        found.append((-worths.max(), column, int(code), members))
    return ((code, members) for worth, _, code, members in sorted(found)[: _STARTS // 2] if worth)


def _bin_column(cells: FloatArray, *, is_category: bool) -> IntArray:
    """Bin 0 holds the missing cells. A frequent value gets a bin to itself."""
    present = ~np.isnan(cells)
    _, codes, counts = np.unique(cells[present], return_inverse=True, return_counts=True)
    if not is_category and len(counts) > _BINS:
        weights = np.minimum(counts, 2 * len(codes) / _BINS)
        middles = (weights.cumsum() - weights / 2) / weights.sum()
        codes = (middles * _BINS).astype(np.intp)[codes]
    bins = np.zeros(len(cells), np.intp)
    bins[present] = codes + 1
    return bins


class Slicer:
    """The rows in bins, which are numbered through all columns, and every possible condition."""

    def __init__(self, rows: Rows) -> None:
        self._rows, self._bins = rows, np.empty(rows.columns.shape, np.intp)
        runs, self._n_bins = [], 0
        for column, is_category in enumerate(rows.is_category):
            bins = _bin_column(rows.columns[column], is_category=is_category)
            count = bins.max() + 1
            ends = np.tile(np.arange(count), (2, 1))
            if not is_category:
                ends = np.column_stack([[0, 0], np.array(np.triu_indices(count - 1)) + 1])
            runs.append(np.vstack([np.full(ends.shape[1], column), ends + self._n_bins]))
            self._bins[column] = bins + self._n_bins
            self._n_bins += count
        self._column, self._first, self._last = np.hstack(runs)
        self._column_starts = np.searchsorted(self._column, np.arange(len(runs) + 1))
        self._sizes = self._sums(self._bins)

    def members(self, conditions: _Slice) -> IntArray:
        """The rows in a slice."""
        inside = np.ones(len(self._rows), bool)
        for column, (first, last) in conditions.items():
            inside &= (first <= self._bins[column]) & (self._bins[column] <= last)
        return np.flatnonzero(inside)

    def _sums(self, bins: IntArray, weights: FloatArray | None = None) -> FloatArray:
        """For each condition, the number or the weight of those of some rows that meet it."""
        each = None if weights is None else np.tile(weights, len(bins))
        totals = np.bincount(bins.ravel(), each, self._n_bins).cumsum(dtype=np.float64)
        return np.asarray(totals[self._last] - np.append(0, totals)[self._first])

    def _condition(self, at: int) -> _Slice:
        return {int(self._column[at]): (int(self._first[at]), int(self._last[at]))}

    def _improve(
        self, found: _Slice, weights: FloatArray, measure: _Measure, cost: float
    ) -> _Slice:
        """Add a condition while there is room, and choose each of the others anew."""
        for step in range(MAX_CONDITIONS + 2):
            before = found
            if step >= MAX_CONDITIONS - 1 or len(found) == MAX_CONDITIONS:
                found = dict(list(found.items())[len(found) > 1 :])
            rows = self.members(found)
            bins = self._bins.take(rows, axis=1) if found else self._bins
            sizes = self._sums(bins) if found else self._sizes
            worths = measure(self._sums(bins, weights[rows]), sizes)
            for column in found:
                worths[self._column_starts[column] : self._column_starts[column + 1]] = -np.inf
            now = measure(weights[rows].sum(keepdims=True), np.array([len(rows)], float))[0]
            if worths[best := int(worths.argmax())] > now + cost:
                found = found | self._condition(best)
            elif found == before and len(found) == 1:
                break
        return found

    def search(
        self, chances: FloatArray, is_suspect: BoolArray
    ) -> Iterator[tuple[int, list[int], IntArray]]:
        """The class, the columns and the rows of each slice, from each label's probability."""
        codes, starts, seen = self._rows.codes, [], []
        doubt = np.maximum(np.log(self._rows.priors[codes] / chances) + _MARGIN, 0) * is_suspect
        for code in np.unique(codes).tolist():
            own = np.where(codes == code, doubt, 0)
            sums = self._sums(self._bins[:, own > 0], own[own > 0]) - own.mean() * self._sizes
            worths = _for_size(sums, self._sizes) / (own.std() + 0.2)
            for low, high in zip(self._column_starts, self._column_starts[1:], strict=False):
                at = low + int(worths[low:high].argmax())
                starts.append((-worths[at], code, at))
        for _, code, at in sorted(starts)[:_STARTS]:
            own = np.where(codes == code, doubt, 0)
            found = self._improve(self._condition(at), own - own.mean(), _for_size, cost=0.0)
            if (code, found) not in seen:
                seen.append((code, found))
                yield code, sorted(found), self.members(found)
                weights = overwritten(chances, (codes == code) & is_suspect)
                found = self._improve(found, weights, _total, cost=_CONDITION_COST)
                yield code, sorted(found), self.members(found)


def _for_size(sums: FloatArray, sizes: FloatArray) -> FloatArray:
    return np.asarray(sums / np.sqrt(sizes + 10))


def _total(sums: FloatArray, _: FloatArray) -> FloatArray:
    return sums
