"""A sum of trees: the one form that prediction, attacks and conversion read."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import KW_ONLY, dataclass, fields
from functools import cached_property, partial
from typing import Any, Literal, Protocol, Self, TypeAlias, TypeVar, runtime_checkable

import numpy as np
import scipy.special

from fastml._base.batches import batches
from fastml._base.sparse import kernel_rows
from fastml._base.types import FloatArray, IntArray, Matrix
from fastml._core import tree as kernels
from fastml._trees._tree import Tree

Link: TypeAlias = Literal["identity", "logistic", "half_logistic", "softmax", "exp"]
Precision: TypeAlias = Literal["float64", "float32"]

_LINKS: dict[str, Callable[[FloatArray], FloatArray]] = {
    "identity": np.asarray,
    "logistic": scipy.special.expit,
    # The scores are half the log-odds.
    "half_logistic": lambda scores: scipy.special.expit(2 * scores),
    "softmax": partial(scipy.special.softmax, axis=1),
    "exp": np.exp,
}
_Derived = TypeVar("_Derived")


@dataclass(frozen=True, eq=False)
class TreeEnsemble:
    """Trees over the same columns, and how their leaves add up to a prediction.

    A row's *raw scores* start at ``base_score``. Each tree in turn adds the value of the row's
    leaf, and the sum is divided by ``divisor``. The *prediction* is ``link`` of the raw scores.
    Methods take rows that ``fastml._base.table.check_table`` has checked.

    Attributes
    ----------
    outputs : int32 array of shape (n_trees,), optional
        The score that each tree adds its one value to, as in a booster. By default each leaf has
        a value for every score, as in a forest.
    base_score : float64 array of shape (n_scores,), optional
        By default zeros. It is needed with ``outputs``.
    divisor : float
        Positive. The number of trees, or their total weight, makes the sum a mean.
    sum_dtype : {"float64", "float32"}
        The precision of the terms and of each addition. XGBoost's is float32.
    row_dtype : {"float64", "float32"}
        What a number is rounded to before it meets a threshold. XGBoost's is float32.
    """

    trees: tuple[Tree, ...]
    n_features: int
    _: KW_ONLY
    outputs: IntArray | None = None
    base_score: FloatArray | None = None
    divisor: float = 1.0
    link: Link = "identity"
    sum_dtype: Precision = "float64"
    row_dtype: Precision = "float64"

    def __post_init__(self) -> None:
        if self.link not in _LINKS or not {self.sum_dtype, self.row_dtype} <= {
            "float64",
            "float32",
        }:
            raise ValueError("A sum of trees has an unknown link or precision.")
        if not 0 < self.divisor < np.inf:
            raise ValueError(f"A sum of trees cannot be divided by {self.divisor}.")

    @classmethod
    def mean(cls, trees: Iterable[Tree], n_features: int) -> Self:
        """The ensemble that predicts the mean of the trees' leaf values."""
        trees = tuple(trees)
        return cls(trees, n_features, divisor=float(len(trees)))

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def derived(self, name: str, build: Callable[[], _Derived]) -> _Derived:
        """``build()``, kept as long as these trees are, but never stored with them."""
        key = f"_cached_{name}"
        if key not in self.__dict__:
            self.__dict__[key] = build()
        result: _Derived = self.__dict__[key]
        return result

    @cached_property
    def float64_trees(self) -> tuple[Tree, ...]:
        """The trees, with thresholds that route unrounded rows as the ensemble does."""
        if self.row_dtype == "float64":
            return self.trees
        return tuple(tree.rounding_rows_to_float32() for tree in self.trees)

    @cached_property
    def predictor(self) -> kernels.Predictor:
        """The compiled form. Building it checks every array, since they may come from a file."""
        return kernels.Predictor(
            self.float64_trees, self.n_features, self.outputs, self.base_score, self.sum_dtype
        )

    @property
    def n_scores(self) -> int:
        """The number of raw scores that a row has."""
        return self.predictor.n_scores

    def leaves(self, X: Matrix) -> IntArray:
        """Each row's leaf in each tree, as an index into the tree's leaf arrays."""
        return self.predictor.leaves(kernel_rows(X))

    def sums(self, X: Matrix, skipped: IntArray | None = None) -> FloatArray:
        """The raw scores before the division, of shape (rows, n_scores).

        ``skipped`` marks the rows that each tree leaves out: a (trees, rows) mask, packed by
        ``np.packbits(mask, axis=1, bitorder="little")``.
        """
        return self.predictor.sums(kernel_rows(X), skipped, until_decided=False)

    def raw_scores(self, X: Matrix) -> FloatArray:
        """The scores before the link, of shape (rows, n_scores)."""
        scores = self.sums(X)
        scores /= self.divisor
        return scores

    def staged_raw_scores(self, X: Matrix, trees_per_stage: int = 1) -> Iterator[FloatArray]:
        """The raw scores after each stage of ``trees_per_stage`` more trees."""
        sums = np.zeros((X.shape[0], self.n_scores), self.sum_dtype)
        if self.base_score is not None:
            sums[:] = self.base_score
        for stage in batches(len(self.trees), trees_per_stage):
            part = TreeEnsemble(self.float64_trees[stage], self.n_features)
            for at, (tree, leaves) in enumerate(zip(part.trees, part.leaves(X).T, strict=True)):
                sums[:, self.scores_of(stage.start + at)] += tree.leaf_values[leaves].astype(
                    self.sum_dtype
                )
            yield sums.astype(np.float64) / self.divisor

    def scores_of(self, tree: int) -> slice:
        """The scores that a tree adds to."""
        if self.outputs is None:
            return slice(None)
        return slice(self.outputs[tree], self.outputs[tree] + 1)

    def margins(self, X: Matrix) -> FloatArray:
        """For two classes: the second's raw score less the first's, or the only raw score."""
        scores = self.raw_scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores[:, 1] - scores[:, 0]

    def apply_link(self, raw_scores: FloatArray) -> FloatArray:
        """The predictions for these raw scores, in the same shape."""
        return _LINKS[self.link](raw_scores)

    def predict(self, X: Matrix) -> FloatArray:
        """``link`` of the raw scores, of shape (rows, n_scores)."""
        return self.apply_link(self.raw_scores(X))

    def largest_shares(self, X: Matrix) -> IntArray:
        """``raw_scores(X).argmax(axis=1)`` for leaves of class shares, by fewer trees."""
        if len(self.trees) == 1 and X.shape[0] > len(self.trees[0].leaf_values):
            by_leaf: IntArray = (self.trees[0].leaf_values / self.divisor).argmax(axis=1)
            return by_leaf.take(self.leaves(X)[:, 0])
        shares = self.predictor.sums(kernel_rows(X), None, until_decided=True)
        # Dividing can round two sums to one mean, and labels must agree with probabilities.
        shares /= self.divisor
        largest: IntArray = shares.argmax(axis=1)
        return largest

    def quantiles(self, X: Matrix, levels: FloatArray) -> FloatArray:
        """Quantiles of the targets in each row's leaves, of shape (rows, levels, outputs)."""
        flat = self.predictor.quantiles(kernel_rows(X), levels)
        return flat.reshape(len(flat), len(levels), -1)

    def permutation_losses(
        self, X: Matrix, y: FloatArray | IntArray, starts: IntArray, skipped: IntArray, seed: int
    ) -> FloatArray:
        """How much each tree's loss rises when each column is shuffled among its rows."""
        return self.predictor.permutation_importances(kernel_rows(X), y, starts, skipped, seed)


@runtime_checkable
class TreeModel(Protocol):
    """A fitted model that may be a sum of trees.

    A classifier predicts the class of the first largest raw score or, if there are two classes
    and one score, the second class where that is positive. A regressor predicts as its ensemble.
    """

    def _tree_ensemble(self) -> TreeEnsemble | None:
        """The model's trees, or None if it is no such sum, like a bag of other estimators."""
