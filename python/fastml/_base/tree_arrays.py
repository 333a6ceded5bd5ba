"""How attacks see the nodes of any model that is a sum of trees."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from fastml._base.types import BoolArray, FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class TreeArrays:
    """The nodes of all trees, tree after tree. Children come after their parent.

    At a split, let x be the row's value in column ``features[node]``, as float64, of the matrix
    that ``fastml._base.table.check_table`` gives for the model.

    - If the node lists no categories, the row goes left when ``x <= thresholds[node]``, and NaN
      goes left when ``missing_left[node]``. An infinite threshold parts NaN from all numbers.
    - Otherwise its threshold is NaN. The categories that it lists go to the side opposite to
      ``missing_left[node]``; all others, and NaN, go to that side.

    The model's scores for a row are the sum of ``scores`` over the leaves that it reaches. A
    classifier has one column per class, also when there are two, and predicts the first largest.
    A regressor has one column per output. The model's own sum may round differently.
    """

    n_features: int
    tree_starts: IntArray  # int64 (trees + 1,): each tree's root, and then the number of nodes
    features: IntArray  # int32 (nodes,); -1 at a leaf
    thresholds: FloatArray  # float64 (nodes,)
    left: IntArray  # int64 (nodes,), counted over all trees; -1 at a leaf
    right: IntArray
    missing_left: BoolArray  # (nodes,)
    category_starts: IntArray  # int64 (nodes + 1,): each node's part of `categories`
    categories: IntArray  # int32, ascending within a node
    scores: FloatArray  # float64 (nodes, scores); 0 at a split


@runtime_checkable
class TreeModel(Protocol):
    """A fitted model that may be a sum of trees."""

    def _tree_arrays(self) -> TreeArrays | None:
        """The model's nodes, or None if it is no such sum, like a bag of other estimators."""
