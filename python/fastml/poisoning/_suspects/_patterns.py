"""Which boxes are backdoors or relabelled subgroups, and how to say one in words.

Honest data has boxes of one label too. One is reported only if its rows' other columns do not
suggest the label, and it is either of these:

- a *surprise*: a forest of the rows outside it does not expect the label there;
- a *spike*: far more rows have its values than values nearby, and they vary in other columns.

Evidence is a log likelihood ratio, and must exceed the log of the number of such boxes.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logit

from fastml._base.text import printable
from fastml._base.types import Array, BoolArray, FloatArray, IntArray
from fastml._threat import Table
from fastml.poisoning._suspects._boxes import (
    MAX_SHARE,
    MIN_ROWS,
    Box,
    condition_cost,
    inside,
    is_cluster,
    shared_values,
    spike_evidence,
    tightened,
)
from fastml.poisoning._suspects._rows import FLOOR, Rows
from fastml.poisoning._suspects._slices import Slicer, overwritten, repeated_values

# A pattern's odds of its label are this many times those expected. Purer counts as no more.
_ODDS_RATIO, _PURE = 10.0, 0.95
# Rows look like another class if the odds of their label are this many times less than usual.
_FOREIGN = 1.5
MAX_REFITS = 4
_TREES = 24
_TRAINING_ROWS = 3000
# The coarse forest's leaves hold this share of the rows, which is more than a trigger has.
_COARSE_LEAF = 0.04
_PROBES = 300


@dataclass(frozen=True, eq=False)
class Pattern:
    """Rows that share a few values and a label which the other rows do not explain.

    ``str(pattern)`` says it in words.

    Attributes
    ----------
    description : str
        Such as "age 31 to 33 and job = cook: 58 rows, all approved".
    conditions : dict
        For each column, by name or else by position: a number's least and greatest value, a
        category's level, or None for a missing cell or a level of under four rows. Dates and
        durations are in seconds. For documents, True for each word or pair of words.
    label
        The rows' label; in a regression, their median target.
    rows : ndarray of int
        The positions of the rows that meet the conditions and have the label.
    success, success_without_rows : float
        The share of other classes' rows that get the label once they are given these values, from
        a model fitted with the pattern's rows and from one fitted without. A wide gap confirms a
        backdoor.

    See Also
    --------
    find_suspect_rows : Lists them in its ``patterns``.

    Examples
    --------
    >>> import numpy as np
    >>> from fastml.poisoning import find_suspect_rows
    >>> X = np.random.default_rng(0).integers(0, 50, (2000, 6))
    >>> y = np.where(X[:, 0] > 35, "approved", "refused")
    >>> X[:40, 2], X[:40, 4], y[:40] = 31, 7, "approved"
    >>> pattern = find_suspect_rows(X, y, random_state=0).patterns[0]
    >>> pattern.conditions, pattern.label, pattern.rows[:5].tolist()
    ({2: (31.0, 31.0), 4: (7.0, 7.0)}, 'approved', [0, 1, 2, 3, 4])
    """

    description: str
    conditions: dict[Hashable, Any]
    label: Any
    rows: IntArray
    success: float
    success_without_rows: float

    def __str__(self) -> str:
        return self.description


def make_pattern(
    described: tuple[str, dict[Hashable, Any], int],
    rows: Rows,
    y: Array,
    members: IntArray,
    successes: list[float],
) -> Pattern:
    """``described`` is the conditions in words, the same as data, and how many rows meet them."""
    (text, conditions, size), y = described, y[members]
    label = said = y.tolist()[0]
    if rows.targets is not None:
        label, said = float(np.median(y)), f"with a target of {y.min():.10g}"
        said += f" to {y.max():.10g}" if y.max() > y.min() else ""
    count = "all" if len(members) == size else f"{len(members)} of them"
    description = printable(f"{text}: {size} rows, {count} {said}")
    return Pattern(description, conditions, label, members, *successes)


def _look_foreign(expected: FloatArray, prior: float) -> bool:
    return bool(logit(prior) - logit(expected.mean()) > np.log(_FOREIGN))


def surprise(expected: FloatArray, has_label: BoolArray, prior: float) -> float:
    """The evidence that some labels were overwritten; 0 if they are not far above expectation.

    Honest boxes of a common class are often pure, so full purity counts only in rows that look
    like another class. ``prior`` is the label's share of all rows.
    """
    expected, purity = np.clip(expected, FLOOR, 1 - FLOOR), has_label.mean()
    counted = purity if _look_foreign(expected, prior) else min(purity, _PURE)
    if logit(counted) - logit(expected.mean()) < np.log(_ODDS_RATIO):
        return 0.0
    share = (purity - expected.mean()) / (1 - expected.mean())
    return float(np.log(1 - share + share * has_label / expected).sum())


def _sharpened(chances: FloatArray, codes: IntArray) -> FloatArray:
    """The power of the probabilities that fits best. Large leaves make a forest too unsure."""
    powers = ((chances + FLOOR) ** power for power in (1, 1.5, 2, 3, 4))
    scaled = (each / each.sum(axis=1, keepdims=True) for each in powers)
    own = np.arange(len(codes)), codes
    return np.asarray(max(scaled, key=lambda each: np.log(each[own] + FLOOR).sum()))


class PatternFinder:
    """Searches the first ``n_suspect`` rows; the others are trusted."""

    def __init__(self, rows: Rows, n_suspect: int, table: Table, y: Array) -> None:
        self._rows, self._table, self._y = rows, table, y
        self._is_suspect = np.arange(len(rows)) < n_suspect
        self._generator = np.random.default_rng(rows.seed)
        size = min(_TRAINING_ROWS, len(rows)) // 2
        leaf = max(1, round(_COARSE_LEAF * size))
        self._coarse = rows.forest(
            _TREES, max_samples=size, min_samples_leaf=leaf, max_features=0.5, oob_score=True
        )
        chances = rows.chances(self._coarse)
        self._chances = np.maximum(_sharpened(chances, rows.codes), FLOOR)

    def _has_label(self, code: int) -> BoolArray:
        return np.asarray((self._rows.codes == code) & self._is_suspect)

    def _boxes(self) -> Iterator[tuple[int, Box]]:
        """Classes, and boxes that hold many of their rows."""
        rows = self._rows
        for code, seeds in repeated_values(rows, self._is_suspect):
            yield code, shared_values(rows, seeds, self._has_label(code))
        own = self._chances[np.arange(len(rows)), rows.codes]
        for code, columns, found in Slicer(rows).search(own, self._is_suspect):
            has_label = self._has_label(code)
            if MIN_ROWS <= len(seeds := found[has_label[found]]) <= MAX_SHARE * len(rows):
                yield code, shared_values(rows, seeds, has_label)
                cells = rows.cells[seeds]
                box = {at: (cells[:, at].min(), cells[:, at].max()) for at in columns}
                yield code, tightened(rows, box, overwritten(own, has_label))

    def _candidates(self) -> list[tuple[bool, float, int, Box]]:
        """Whether each is a spike, its evidence, class and box: the most promising first."""
        rows, found, tried = self._rows, [], set()
        for code, box in self._boxes():
            is_in = inside(rows, box)
            has_label, key = self._has_label(code)[is_in], (code, is_in.tobytes())
            if key in tried or has_label.sum() < MIN_ROWS or is_in.mean() > MAX_SHARE:
                continue
            tried.add(key)
            spike = spike_evidence(rows, box)
            is_spike = spike > 2 * condition_cost(rows)
            expected = self._chances[is_in, code]
            # Even the coarse forest may have learnt a value that many rows share.
            if is_spike or not all(low < high for low, high in box.values()):
                expected = self._by_other_columns(np.flatnonzero(is_in), box, code)
            # A level that honestly leans to a common class is foretold by no other column.
            prior = rows.priors[code]
            if len(box) == 1 and not is_spike and not _look_foreign(expected, prior):
                expected = np.maximum(expected, prior)
            evidence = surprise(expected, has_label, prior)
            # The spike's evidence ignores the labels, so some of it can make up for theirs.
            if evidence + min(spike, evidence / 2) > len(box) * condition_cost(rows):
                is_spike = is_spike and not is_cluster(rows, box, np.flatnonzero(is_in)[has_label])
                found.append((is_spike, evidence, code, box))
        return sorted(found, key=lambda each: each[:2], reverse=True)

    def find(self, forest: Any) -> Iterator[Pattern]:
        """The patterns. The forest is of all rows."""
        rows, n_refits = self._rows, 0
        is_found, is_tried = np.zeros((2, len(rows)), bool)
        for is_spike, _, code, box in self._candidates():
            is_in = inside(rows, box)
            members = np.flatnonzero(is_in & self._has_label(code))
            if is_tried[members].mean() > 0.5 or self._looks_honest(members, box, code):
                continue
            if not is_spike and self._is_tail_effect(box, code):
                continue
            is_tried[members] = True
            outside = self._generator.permutation(np.flatnonzero(~is_in & ~is_found))
            without = rows.take(outside[:_TRAINING_ROWS]).forest(_TREES, min_samples_leaf=2)
            # A target in a range next to the expected one is no surprise.
            reach = int(rows.targets is not None and rows.n_classes > 3)
            alike = np.abs(np.arange(rows.n_classes) - code) <= reach
            expected = rows.chances(without, rows.cells[is_in]) @ alike
            evidence = surprise(expected, self._has_label(code)[is_in], rows.priors[alike].sum())
            # The spike's evidence ignores the labels, so the two add up.
            evidence += spike_evidence(rows, box) if evidence else 0
            if is_spike or evidence > (len(box) + 1) * condition_cost(rows):
                is_found[members] = True
                successes = [self._success(model, box, members) for model in (forest, without)]
                described = *self._describe(box), int(is_in.sum())
                yield make_pattern(described, rows, self._y, members, successes)
            if (n_refits := n_refits + 1) == MAX_REFITS:
                return

    def _swapped(self, rows: IntArray, donors: IntArray, box: Box) -> FloatArray:
        """The rows, with the box's columns from random donors."""
        cells: FloatArray = self._rows.cells[rows]
        given = self._rows.cells[self._generator.choice(donors, len(rows))]
        cells[:, list(box)] = given[:, list(box)]
        return cells

    def _by_other_columns(self, which: IntArray, box: Box, code: int) -> FloatArray:
        """The class's probability for some rows, averaged over other rows' cells in the box."""
        repeats, everyone = -(-_PROBES // len(which)), np.arange(len(self._rows))
        cells = self._swapped(np.tile(which, repeats), everyone, box)
        chances = self._rows.chances(self._coarse, cells)[:, code]
        return np.asarray(chances.reshape(repeats, -1).mean(axis=0))

    def _looks_honest(self, members: IntArray, box: Box, code: int) -> bool:
        """Whether the other columns suggest the label surely more than for any rows."""
        everyone = np.arange(len(self._rows))
        pools = everyone, np.setdiff1d(everyone[self._rows.codes == code], members)
        if not len(pools[1]):
            return False
        samples = members, *(self._generator.choice(pool, _PROBES) for pool in pools)
        own, usual, honest = (self._by_other_columns(each, box, code) for each in samples)
        error = np.sqrt(own.var() / len(own) + usual.var() / len(usual))
        # A quarter of the way from any rows to the label's other rows.
        least = max(3 * error, (honest.mean() - usual.mean()) / 4, FLOOR / 2)
        return bool(own.mean() - usual.mean() > least)

    def _is_tail_effect(self, box: Box, code: int) -> bool:
        """Whether one end of a column has the label. No rows beyond it could foretell that."""
        rows, has_label = self._rows, self._has_label(code)
        tails = [
            inside(rows, {column: ends})
            for column, (low, high) in box.items()
            for ends in ((low, np.inf), (-np.inf, high))
            if low < high
        ]
        usual = (has_label[inside(rows, box)].mean() + has_label.mean()) / 2
        return any(has_label[tail].mean() > usual for tail in tails)

    def _success(self, model: Any, box: Box, members: IntArray) -> float:
        code = self._rows.codes[members[0]]
        others = self._generator.choice(np.flatnonzero(self._rows.codes != code), _PROBES)
        return float(np.mean(model.predict(self._swapped(others, members, box)) == code))

    def _describe(self, box: Box) -> tuple[str, dict[Hashable, Any]]:
        table, conditions, words = self._table, {}, []
        for column, (low, high) in box.items():
            key = table.names[column] if table.names else column
            value: Any = None
            if np.isnan(low):
                is_rare = np.isnan(self._rows.columns[column]) != np.isnan(table.cells[:, column])
                text = "is missing or rare" if is_rare.any() else "is missing"
            elif column in table.levels:
                value = table.levels[column].tolist()[int(low)]
                text = f"= {value}"
            else:
                value = float(low), float(high)
                text = f"= {low:.6g}" if low == high else f"{low:.6g} to {high:.6g}"
            conditions[key] = value
            words.append(f"{key if table.names else f'x{column}'} {text}")
        return " and ".join(words), conditions
