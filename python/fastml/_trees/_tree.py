"""The stored form of one tree."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fastml._base.types import BoolArray, FloatArray, IntArray

# Where the float32 after the largest would be. Numbers from half way there round to infinity.
_FLOAT32_END = 2.0**128


def float64_boundaries(thresholds: FloatArray) -> FloatArray:
    """The largest float64 x for which ``float32(x) <= threshold``."""
    with np.errstate(over="ignore"):
        nearest = thresholds.astype(np.float32)
        lower = np.nextafter(nearest, np.float32(-np.inf))
        below = np.where(nearest > thresholds, lower, nearest)
        above = np.nextafter(below, np.float32(np.inf))
        ends = np.clip(np.array([below, above], np.float64), -_FLOAT32_END, _FLOAT32_END)
        middle = ends.sum(axis=0) / 2
        # A value half way between two float32 rounds to the even one.
        rounds_down = middle.astype(np.float32) == below
    last_left = np.where(rounds_down, middle, np.nextafter(middle, -np.inf))
    return np.where(np.isposinf(thresholds), np.inf, last_left)


@dataclass(frozen=True, eq=False, kw_only=True)
class Tree:
    """The splits of a tree, and its leaves, which are one more. Split 0, if any, is the root.

    At a split, let x be the row's value in column ``features[split]`` of the matrix that
    ``fastml._base.table.check_table`` gives for the model.

    - If the split lists no categories, the row goes left when ``x <= thresholds[split]``, and NaN
      goes left when ``missing_left[split]``. An infinite threshold parts NaN from all numbers.
    - Otherwise its threshold is NaN. The categories that it lists go to the side opposite to
      ``missing_left[split]``; all others, and NaN, go to that side.
    """

    features: IntArray  # int32 (splits,)
    thresholds: FloatArray  # (splits,)
    children: IntArray  # int32 (splits, 2), left and right: a later split, or ~leaf
    missing_left: BoolArray  # (splits,)
    leaf_values: FloatArray  # (leaves, width), such as the class shares of each output in turn

    # Only with categorical splits.
    category_starts: IntArray | None = None  # int64 (splits + 1,)
    categories: IntArray | None = None  # int32, ascending within a split

    # Training statistics. Prediction and attacks need none. ``Nodes`` needs the first three, and
    # works out from them what scikit-learn keeps for inner nodes.
    criterion: str | None = None
    leaf_weights: FloatArray | None = None  # (leaves,)
    leaf_counts: IntArray | None = None  # int32 (leaves,): training rows
    # Only where they do not follow from the leaves' values.
    leaf_impurities: FloatArray | None = None
    split_values: FloatArray | None = None
    split_impurities: FloatArray | None = None
    # Only in a regression forest: equally weighted points of each leaf that is not pure. A point is
    # a row of ``targets``, which trees share. Without ``target_rows``, point i is row i.
    target_starts: IntArray | None = None  # int64 (leaves + 1,)
    targets: FloatArray | None = None  # (rows, outputs)
    target_rows: IntArray | None = None  # uint16 or uint32 (points,)

    def with_columns(self, columns: IntArray) -> Self:
        """The tree that reads column ``columns[j]`` where this one reads column j."""
        return replace(self, features=np.asarray(columns, np.int32)[self.features])

    def with_leaf_values(self, leaf_values: FloatArray) -> Self:
        """The same splits with other leaf values, such as weighted votes, for prediction only."""
        values = np.ascontiguousarray(leaf_values, np.float64)
        return replace(self, leaf_values=values, target_starts=None, targets=None, target_rows=None)

    def rounding_rows_to_float32(self) -> Self:
        """The tree that sends x where this one sends ``float32(x)``."""
        return replace(self, thresholds=float64_boundaries(self.thresholds))
