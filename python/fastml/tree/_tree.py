"""The stored form of a tree, and of several that predict together."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np

from fastml._base.sparse import kernel_rows
from fastml._base.tree_arrays import TreeArrays
from fastml._base.types import BoolArray, FloatArray, IntArray, Matrix
from fastml._core import tree as kernels

_Derived = TypeVar("_Derived")


@dataclass(frozen=True, eq=False)
class Tree:
    """The splits of a tree, and its leaves, which are one more. Split 0, if any, is the root.

    Rows are routed as ``TreeArrays`` describes. What scikit-learn keeps for inner nodes is worked
    out from the leaves when it is asked for.
    """

    criterion: str
    features: IntArray  # int32 (splits,)
    thresholds: FloatArray  # (splits,)
    children: IntArray  # int32 (splits, 2), left and right: a later split, or ~leaf
    missing_left: BoolArray  # (splits,)
    leaf_values: FloatArray  # (leaves, width): the class shares of each output in turn, or means
    leaf_weights: FloatArray  # (leaves,)
    leaf_counts: IntArray  # int32 (leaves,): training rows

    # Only with categorical splits.
    category_starts: IntArray | None = None  # int64 (splits + 1,)
    categories: IntArray | None = None  # int32

    # Only where they do not follow from the leaves' values.
    leaf_impurities: FloatArray | None = None
    split_values: FloatArray | None = None
    split_impurities: FloatArray | None = None

    # Only in a regression forest: equally weighted targets of each leaf that is not pure.
    target_starts: IntArray | None = None  # int64 (leaves + 1,)
    targets: FloatArray | None = None  # (points, outputs)

    def reading(self, columns: IntArray) -> Self:
        """The tree that reads column ``columns[j]`` where this one reads column j."""
        return replace(self, features=np.asarray(columns, np.int32)[self.features])

    def scoring(self, leaf_scores: FloatArray) -> Self:
        """The same splits with other leaf values, such as weighted votes, for prediction only."""
        scores = np.ascontiguousarray(leaf_scores, np.float64)
        return replace(self, leaf_values=scores, target_starts=None, targets=None)


@dataclass(frozen=True, eq=False)
class Grove:
    """Trees over the same columns, with leaf values of the same width. To join two, add tuples."""

    trees: tuple[Tree, ...]
    n_features: int

    def __getstate__(self) -> dict[str, Any]:
        return {"trees": self.trees, "n_features": self.n_features}

    @cached_property
    def _cached_predictor(self) -> kernels.Predictor:
        return kernels.Predictor(self.trees, self.n_features)

    def derived(self, name: str, build: Callable[[], _Derived]) -> _Derived:
        """``build()``, kept as long as these trees are, but never stored with them."""
        key = f"_cached_{name}"
        if key not in self.__dict__:
            self.__dict__[key] = build()
        result: _Derived = self.__dict__[key]
        return result

    def leaves(self, X: Matrix) -> IntArray:
        """Each checked row's leaf in each tree, as an index into the tree's leaf arrays."""
        return self._cached_predictor.leaves(kernel_rows(X))

    def sums(self, X: Matrix, skipped: IntArray | None = None) -> FloatArray:
        """The sum over the trees of each checked row's leaf values.

        ``skipped`` marks the rows that each tree leaves out: a (trees, rows) mask, packed by
        ``np.packbits(mask, axis=1, bitorder="little")``.
        """
        return self._cached_predictor.sums(kernel_rows(X), skipped, False)

    def winners(self, X: Matrix) -> IntArray:
        """``sums(X).argmax(axis=1)`` for leaf values from 0 to 1, with fewer trees consulted."""
        shares = self._cached_predictor.sums(kernel_rows(X), None, True)
        # Dividing can round two sums to one mean, and labels must agree with probabilities.
        shares /= len(self.trees)
        winners: IntArray = shares.argmax(axis=1)
        return winners

    def quantiles(self, X: Matrix, levels: FloatArray) -> FloatArray:
        """Quantiles of the targets in each checked row's leaves; shape (rows, levels, outputs)."""
        flat = self._cached_predictor.quantiles(kernel_rows(X), levels)
        return flat.reshape(len(flat), len(levels), -1)

    def permutation_losses(
        self, X: Matrix, y: FloatArray | IntArray, starts: IntArray, skipped: IntArray, seed: int
    ) -> FloatArray:
        """How much each tree's loss rises when each column is shuffled among its rows."""
        predictor = self._cached_predictor
        return predictor.permutation_importances(kernel_rows(X), y, starts, skipped, seed)

    def arrays(self, scale: float = 1.0) -> TreeArrays:
        """All nodes, with ``scale`` times the leaf values as scores."""
        # Packing checks the trees, which may have come from a file.
        _ = self._cached_predictor
        starts = np.cumsum([0, *(2 * len(tree.features) + 1 for tree in self.trees)])
        count = int(starts[-1])
        features, children = np.full(count, -1, np.int32), np.full((2, count), -1)
        thresholds, missing_left = np.zeros(count), np.zeros(count, bool)
        set_sizes, sets = np.zeros(count + 1, np.int64), [np.empty(0, np.int32)]
        scores = np.zeros((count, self.trees[0].leaf_values.shape[1]))
        for tree, root, end in zip(self.trees, starts[:-1], starts[1:], strict=True):
            first_leaf = root + len(tree.features)
            splits, own = slice(root, first_leaf), tree.children.T.astype(np.int64)
            features[splits], thresholds[splits] = tree.features, tree.thresholds
            missing_left[splits] = tree.missing_left
            children[:, splits] = np.where(own < 0, first_leaf + ~own, root + own)
            scores[first_leaf:end] = scale * tree.leaf_values
            if tree.category_starts is not None and tree.categories is not None:
                set_sizes[1:][splits] = np.diff(tree.category_starts)
                sets.append(tree.categories.astype(np.int32))
        return TreeArrays(
            self.n_features,
            starts,
            features,
            thresholds,
            children[0],
            children[1],
            missing_left,
            np.cumsum(set_sizes),
            np.concatenate(sets),
            scores,
        )
