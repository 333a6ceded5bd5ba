"""From an estimator's parameters and coded columns to trees."""

import math
import numbers
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastml._base.memory import memory_limit, require_memory
from fastml._base.runtime import thread_limit
from fastml._base.sparse import kernel_rows
from fastml._base.table import Columns
from fastml._base.types import Array, Data, FloatArray, IntArray, Matrix
from fastml._base.validation import plain_array
from fastml._core import runtime
from fastml._core import tree as kernels
from fastml._trees._ensemble import TreeEnsemble
from fastml._trees._id_columns import find_id_columns, without_lone_categories
from fastml._trees._targets import Targets
from fastml._trees._tree import Tree

_NO_LIMIT = 2**62
_EMPTY_TREE_BYTES = 2000
# What a thread needs while it grows a tree: for each row, its weight, place, code, sort keys and
# target; and for each node, its fields beside its values. Arrays of nodes double as they grow.
_GROWING_ROW_BYTES, _GROWING_NODE_BYTES = 64, 56
# What any other thread needs for each row, to rank a column or to search one.
_HELPING_ROW_BYTES = 32
# Trees that read few cells code those alone, until this share of the table has been coded so.
_MAX_PARTLY_CODED = 1.0
# Some rows or columns are copied before they are coded, which makes a cell cost this much more.
_COPYING_COST = 1.6
# The mean depth of a tree's rows, over that in a balanced tree with as many leaves.
_DEPTH_OVER_BALANCED = 1.3


@dataclass(frozen=True, eq=False)
class Rules:
    """A tree's parameters, resolved for the data's size, as in ``cpp/tree/data/problem.hpp``."""

    criterion: str
    random_thresholds: bool
    max_depth: int
    min_rows_to_split: int
    min_leaf_rows: int
    min_leaf_weight_share: float
    max_columns: int
    max_leaves: int
    min_impurity_decrease: float
    pruning_alpha: float
    monotonic: IntArray | None
    keep_targets: bool = False
    strategy: str = "automatic"


def criterion_of(model: Any) -> str:
    """The one name of a model's criterion."""
    criterion: str = model.criterion
    return {"log_loss": "entropy", "friedman_mse": "squared_error"}.get(criterion, criterion)


def resolve_max_features(max_features: Any, n_features: int) -> int:
    """The number of columns that a node draws."""
    if max_features is None:
        return n_features
    if isinstance(max_features, str):
        return max(1, int({"sqrt": math.sqrt, "log2": math.log2}[max_features](n_features)))
    if isinstance(max_features, numbers.Integral):
        return int(max_features)
    return max(1, int(max_features * n_features))


def _count(rows: Any, n_rows: int) -> int:
    return int(rows) if isinstance(rows, numbers.Integral) else math.ceil(rows * n_rows)


class TrainingSet:
    """Checked rows, coded for any number of trees, with their targets.

    It refers to X, which must not change while it lives. ``columns`` is what ``fit_table`` gave.
    ``weights`` only tells which rows count towards an id's repeats.
    """

    def __init__(
        self,
        X: Matrix,
        targets: Targets,
        columns: Columns | None = None,
        *,
        id_threshold: int | None = None,
        weights: FloatArray | None = None,
    ) -> None:
        self.targets = targets
        self._cardinalities = self._is_id = None
        if columns is not None:
            self._cardinalities = columns.cardinalities
            self._is_id = find_id_columns(columns, X.shape[0], id_threshold)
            X = without_lone_categories(X, self._is_id, weights)
        self.X = X
        self._coded: kernels.CodedColumns | None = None
        self._partly_coded = 0.0

    def rules(self, model: Any, n_features: int | None = None) -> Rules:
        """The rules of a tree whose parameters have been checked.

        Give ``n_features`` if the trees will see only that many columns each.
        """
        n_rows = self.X.shape[0]
        n_features = self.X.shape[1] if n_features is None else n_features
        if model.criterion == "poisson":
            check_counts(self.targets.y, wording="positive")
        return Rules(
            criterion=criterion_of(model),
            random_thresholds=model.splitter == "random",
            max_depth=int(model.max_depth or _NO_LIMIT),
            min_rows_to_split=_count(model.min_samples_split, n_rows),
            min_leaf_rows=_count(model.min_samples_leaf, n_rows),
            min_leaf_weight_share=float(model.min_weight_fraction_leaf),
            max_columns=resolve_max_features(model.max_features, n_features),
            max_leaves=int(model.max_leaf_nodes or 0),
            min_impurity_decrease=float(model.min_impurity_decrease),
            pruning_alpha=float(model.ccp_alpha),
            monotonic=self._check_monotonic(model.monotonic_cst, n_features),
        )

    def require_room(self, rules: Rules, n_trees: int) -> None:
        """Refuse trees that cannot fit in memory even with one leaf per class."""
        width, n_rows = self.targets.width, self.X.shape[0]
        leaves = min(max(map(len, self.targets.classes or [[0]])), self._most_leaves(rules))
        require_memory(
            n_trees * (_EMPTY_TREE_BYTES + 8.0 * leaves * width) + n_rows * _GROWING_ROW_BYTES,
            f"Growing {n_trees} tree(s) with {width} value(s) in each leaf",
            "Use fewer trees or classes, or set max_leaf_nodes.",
        )

    def _most_leaves(self, rules: Rules) -> int:
        by_rows: int = self.X.shape[0] // max(rules.min_leaf_rows, rules.min_rows_to_split // 2) + 1
        return min(1 << min(rules.max_depth, 62), rules.max_leaves or _NO_LIMIT, by_rows)

    def threads_with_room(self, rules: Rules, n_trees: int) -> int:
        """How many threads may each grow a tree at once, in half of the process's memory."""
        node_bytes = _GROWING_NODE_BYTES + 8 * self.targets.width
        per_tree = self.X.shape[0] * _GROWING_ROW_BYTES + 4 * self._most_leaves(rules) * node_bytes
        room, threads = memory_limit() // 2, runtime.max_threads()
        at_once = max(1, min(n_trees, threads, room // per_tree))
        if at_once < min(n_trees, threads):
            return int(at_once)
        # Threads that outnumber the trees share them.
        helpers = max(0, room - at_once * per_tree) // (self.X.shape[0] * _HELPING_ROW_BYTES)
        return int(min(threads, at_once + helpers))

    def _code(
        self, X: Matrix, columns: IntArray | slice = slice(None), *, numbers_too: bool = True
    ) -> kernels.CodedColumns:
        """X has these of the set's columns."""
        counts = None if self._cardinalities is None else self._cardinalities[columns]
        is_id = None if self._is_id is None else self._is_id[columns]
        return kernels.CodedColumns(kernel_rows(X), counts, is_id, numbers_too=numbers_too)

    def _searched_share(self, rules: Rules, n_drawn: int) -> float:
        """About how many cells trees with this many rows in all search, over those of the table."""
        if not isinstance(self.X, np.ndarray):
            return math.inf
        levels = min(rules.max_depth, _DEPTH_OVER_BALANCED * math.log2(self._most_leaves(rules)))
        return float(n_drawn * levels * rules.max_columns / self.X.size)

    def _codes_part(self, share: float) -> bool:
        """Whether trees that need this share of the cells should code those for themselves."""
        self._partly_coded += share
        return self._coded is None and self._partly_coded < _MAX_PARTLY_CODED

    def _all_coded(self) -> kernels.CodedColumns:
        if self._coded is None:
            self._coded = self._code(self.X)
        return self._coded

    @cached_property
    def _uncoded(self) -> kernels.CodedColumns:
        """For nodes that rank their own values."""
        return self._code(self.X, numbers_too=False)

    def _count_drawn(self, weights: FloatArray, n_trees: int) -> int:
        """The rows of all trees, given one row of weights or one for each."""
        # Once all is coded the count decides nothing, and is not worth a pass.
        counted = weights.size if self._coded is not None else np.count_nonzero(weights)
        return int(counted) * n_trees // len(weights)

    def grow(
        self,
        rules: Rules,
        seeds: Data,
        *,
        weights: FloatArray | None = None,
        columns: IntArray | None = None,
        bootstrap: kernels.Bootstrap | None = None,
        balance_classes: bool = False,
    ) -> list[Tree]:
        """One tree per seed, on all cores.

        ``weights`` has shape (rows,) or (trees, rows); rows of weight 0 take no part. Without
        them, a ``bootstrap`` draws each tree's rows from its seed. ``columns`` has shape
        (trees, k), and a tree's features then index its own row of it.
        """
        seeds, y, n_rows = plain_array(seeds, np.uint64), self.targets.y, self.X.shape[0]
        n_drawn = len(seeds) * (n_rows if bootstrap is None else bootstrap.draws)
        if weights is not None:
            weights = plain_array(np.atleast_2d(weights), np.float64)
            n_drawn = self._count_drawn(weights, len(seeds))
        # The shares of the table in the rows that the trees draw, and in their columns.
        row_share = _COPYING_COST * n_drawn / n_rows if n_drawn else math.inf
        column_share = math.inf
        if columns is not None and isinstance(self.X, np.ndarray):
            column_share = _COPYING_COST * columns.size / self.X.shape[1]
        least = min(row_share, column_share, self._searched_share(rules, n_drawn))
        with thread_limit(self.threads_with_room(rules, len(seeds))):
            if not self._codes_part(least):
                coded = self._all_coded()
            elif least == row_share:
                if weights is not None:
                    rows: IntArray = np.flatnonzero(weights.any(axis=0))
                    weights = weights.take(rows, axis=1)
                elif bootstrap is not None:
                    bootstrap, rows = bootstrap.among_drawn(seeds)
                coded, y = self._code(self.X[rows]), y[rows]
            elif least == column_share and columns is not None:
                used = np.unique(columns)
                coded, columns = self._code(self.X[:, used], used), used.searchsorted(columns)
            else:
                coded = self._uncoded
            grown = coded.grow(
                y,
                self.targets.width,
                rules,
                seeds,
                weights,
                None if columns is None else plain_array(columns, np.int32),
                bootstrap,
                balance_classes,
            )
        return [Tree(criterion=rules.criterion, **fields) for fields in grown]

    def grow_each(
        self, rules: Rules, seeds: IntArray, values: FloatArray, weights: FloatArray
    ) -> tuple[list[Tree], IntArray]:
        """A regression tree for each row of ``values``, in place of the set's own targets.

        Also returns the leaf of every row in each tree, of the same shape as ``values``.
        """
        leaves = np.empty(values.shape, np.int32)
        with thread_limit(self.threads_with_room(rules, len(seeds))):
            share = self._searched_share(rules, self._count_drawn(weights[None], len(seeds)))
            coded = self._uncoded if self._codes_part(share) else self._all_coded()
            grown = coded.grow_each(
                values, rules, plain_array(seeds, np.uint64), weights[None], leaves
            )
        trees = [Tree(criterion=rules.criterion, **fields) for fields in grown]
        if int(grown[0]["leaf_counts"].sum()) < len(weights):
            leaves[:] = TreeEnsemble(tuple(trees), self.X.shape[1]).leaves(self.X).T
        return trees, leaves

    def _check_monotonic(self, monotonic_cst: Data, n_features: int) -> IntArray | None:
        if monotonic_cst is None:
            return None
        if self.targets.y.shape[1] > 1:
            raise ValueError("Monotonicity constraints are not supported with multiple outputs.")
        directions = np.asarray(monotonic_cst)
        if directions.shape != (n_features,):
            shape = len(directions) if directions.ndim == 1 else directions.shape
            raise ValueError(
                f"monotonic_cst has shape {shape} but the input data X has {n_features} features."
            )
        if not np.isin(directions, (-1, 0, 1)).all():
            raise ValueError(
                "monotonic_cst must be None or an array-like of -1, 0 or 1, but got "
                f"{np.unique(directions)}"
            )
        if self.targets.width > 2:
            raise ValueError(
                "Monotonicity constraints are not supported with multiclass classification"
            )
        if self._cardinalities is not None and len(self._cardinalities) == n_features:
            unordered = np.flatnonzero(directions * self._cardinalities)
            if len(unordered):
                raise ValueError(
                    "Categorical features cannot have monotonic constraints: monotonic_cst must be "
                    f"0 for the columns {unordered.tolist()}, which have no order."
                )
        return directions.astype(np.int8) if directions.any() else None


def check_counts(y: Array, *, wording: str) -> None:
    """Check a Poisson target. Programs match scikit-learn's wordings for trees and forests."""
    if y.min() < 0:
        raise ValueError(
            "Some value(s) of y are negative which is not allowed for Poisson regression."
        )
    if not y.any():
        raise ValueError(f"Sum of y is not {wording} which is necessary for Poisson regression.")
