"""What the two kinds of random forest share (Breiman 2001)."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse
from sklearn.base import clone
from sklearn.exceptions import DataConversionWarning

from fastml._base import caution, params
from fastml._base.batches import batches
from fastml._base.estimator import fit_method
from fastml._base.progress import progress
from fastml._base.random import draw_seed, make_generator
from fastml._base.runtime import thread_limit
from fastml._base.types import Array, Data, FloatArray, IntArray, Matrix, RandomState
from fastml._base.weights import check_sample_weight
from fastml._core import runtime
from fastml._core import tree as kernels
from fastml._trees import (
    DecisionTree,
    Schema,
    Targets,
    TrainingSet,
    Tree,
    TreeEnsemble,
    TreeLearner,
    check_counts,
)
from fastml.ensemble._forest_views import Members, PermutationImportances
from fastml.ensemble._sample_size import count_draws

# Under a progress bar, trees are grown in batches of this many for each thread.
_TREES_PER_STEP = 4


@dataclass(frozen=True, eq=False)
class Bag:
    """With a tree's seed, all it takes to draw its rows again. ``draws`` is None for all rows."""

    n_rows: int
    draws: int | None
    weights: FloatArray | None = None

    def bootstrap(self) -> kernels.Bootstrap | None:
        """The kernel that draws rows, if any are drawn."""
        if self.draws is None:
            return None
        return kernels.Bootstrap(self.n_rows, self.draws, self.weights)


class RandomForest(TreeLearner):
    """A ``TreeLearner`` whose trees each see a sample of rows, and whose nodes one of columns."""

    _rules: ClassVar[params.Rules] = {
        **TreeLearner._rules,
        "n_estimators": params.integer(1),
        "bootstrap": params.BOOLEAN,
        "oob_score": params.BOOLEAN | params.CALLABLE,
        "n_jobs": params.N_JOBS,
        "verbose": params.VERBOSE,
        "warm_start": params.BOOLEAN,
        "max_samples": params.integer(1) | params.POSITIVE | params.NONE,
    }
    _tree_class: ClassVar[type[DecisionTree]]
    _splitter: ClassVar[str] = "best"
    _stored: ClassVar = {"_seeds": "seeds", "_bag": "bag"}

    _seeds: IntArray
    # None if the trees were not all grown by this model on the same rows.
    _bag: Bag | None

    def _check_params(self) -> None:
        super()._check_params()
        if not self.bootstrap and self.max_samples is not None:
            raise ValueError(
                "`max_sample` cannot be set if `bootstrap=False`. Either switch to "
                "`bootstrap=True` or set `max_sample=None`."
            )
        if not self.bootstrap and self.oob_score:
            raise ValueError("Out of bag estimation only available if bootstrap=True")

    @fit_method
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Grow the trees.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_samples, n_features)
            A frame may have text, categories, booleans and dates. Dense input may have NaN.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), optional
            With ``bootstrap``, rows are drawn in proportion to these.

        Returns
        -------
        self
        """
        if scipy.sparse.issparse(y):
            raise ValueError("sparse multilabel-indicator for y is not supported.")
        resume = bool(self.warm_start) and "_ensemble" in self.__dict__
        X = self._check_rows(X) if resume else self._check_training_rows(X)
        targets = self._check_targets(y, X.shape[0], fitted=resume)
        if targets.y.shape[1] == 1 and np.asarray(y).ndim == 2:
            warnings.warn(
                "A column-vector y was passed when a 1d array was expected. Please change the "
                "shape of y to (n_samples,), for example using ravel().",
                DataConversionWarning,
                stacklevel=3,
            )
        weights = check_sample_weight(sample_weight, X.shape[0])
        kept = self._ensemble.trees if resume else ()
        if self.n_estimators < len(kept):
            raise ValueError(
                f"n_estimators={self.n_estimators} must be larger or equal to "
                f"len(estimators_)={len(kept)} when warm_start==True"
            )
        if self.n_estimators == len(kept):
            warnings.warn(
                "Warm-start fitting without increasing n_estimators does not fit new trees.",
                stacklevel=3,
            )
        else:
            trees, seeds, bag = self._grow(X, targets, weights, first=len(kept))
            self._set_fitted(
                Schema.of(self, targets),
                (*kept, *trees),
                np.concatenate([self._seeds, seeds]) if resume else seeds,
                bag=None if resume and self._bag is None else bag,
            )
        self._forget_out_of_bag()
        if self.oob_score:
            self._record_out_of_bag(targets, self._out_of_bag_values(X))
        return self

    def _set_fitted(
        self, schema: Schema, trees: Iterable[Tree], seeds: IntArray, *, bag: Bag | None = None
    ) -> Self:
        """Become the fitted model of these parts. Without ``bag``, the trees' rows are unknown."""
        self._record_schema(schema)
        self._ensemble = TreeEnsemble.mean(trees, schema.n_features)
        self._seeds, self._bag = seeds, bag
        return self

    def _weigh(
        self, targets: Targets, weights: FloatArray | None
    ) -> tuple[FloatArray | None, bool]:
        """The rows' weights, and whether each tree balances the classes of its own sample."""
        return weights, False

    def _make_bag(self, n_rows: int, weights: FloatArray | None) -> Bag:
        if not self.bootstrap:
            return Bag(n_rows, None)
        draws = count_draws(self.max_samples, n_rows, weights, stacklevel=6)
        return Bag(n_rows, draws, None if weights is None else weights.copy())

    def _grow(
        self, X: Matrix, targets: Targets, weights: FloatArray | None, *, first: int
    ) -> tuple[list[Tree], IntArray, Bag]:
        """The trees from ``first`` up to ``n_estimators``, their seeds, and how they drew rows."""
        weights, balance_each_tree = self._weigh(targets, weights)
        if weights is not None and not weights.any():
            raise ValueError("A sample of the rows has no weight. Drop the rows of weight 0.")
        if self.criterion == "poisson":
            check_counts(targets.y, wording="strictly positive")
        bag = self._make_bag(X.shape[0], weights)
        data = TrainingSet(
            X, targets, self._columns, id_threshold=self.id_threshold, weights=weights
        )
        rules = replace(data.rules(self._template()), keep_targets=targets.classes is None)
        data.require_room(rules, self.n_estimators)
        # A warm start draws the seeds of the trees that it keeps too, and so ends as one fit would.
        count = int(self.n_estimators)
        seeds = make_generator(self.random_state).integers(2**32, size=count)[first:]
        bootstrap = bag.bootstrap()
        step = _TREES_PER_STEP * runtime.max_threads() if self.verbose else len(seeds)
        trees = (
            tree
            for batch in batches(len(seeds), step)
            for tree in data.grow(
                rules,
                seeds[batch],
                weights=weights if bootstrap is None else None,
                bootstrap=bootstrap,
                balance_classes=balance_each_tree,
            )
        )
        return list(progress(trees, "Growing trees", self.verbose, len(seeds))), seeds, bag

    def _in_bag(self, n_rows: int) -> IntArray:
        """The rows that each tree drew, as packed bits."""
        if self._bag is None or (bootstrap := self._bag.bootstrap()) is None:
            raise ValueError(
                "Out-of-bag estimates need trees that this forest grew itself with bootstrap=True."
            )
        if n_rows != self._bag.n_rows:
            raise ValueError(
                f"X has {n_rows} rows, and the forest was fitted on {self._bag.n_rows}. "
                "Out-of-bag estimates need the training rows, in their order."
            )
        bits = np.empty((len(self._seeds), -(-n_rows // 8)), np.uint8)
        for own, seed in zip(bits, self._seeds.tolist(), strict=True):
            drawn = np.zeros(n_rows, bool)
            drawn[bootstrap.draw(seed)] = True
            own[:] = np.packbits(drawn, bitorder="little")
        return bits

    def _out_of_bag_values(self, X: Matrix) -> FloatArray:
        """Each row's mean value over the trees that did not draw it; 0 if all did."""
        in_bag = self._in_bag(X.shape[0])
        voters = np.zeros(X.shape[0], np.int64)
        for bits in in_bag:
            voters += np.unpackbits(~bits, count=X.shape[0], bitorder="little")
        if not voters.all():
            warnings.warn(
                "Some inputs do not have OOB scores, because every tree drew them. Use more trees.",
                stacklevel=4,
            )
        return self._ensemble.sums(X, in_bag) / np.maximum(voters, 1)[:, None]

    def _record_out_of_bag(self, targets: Targets, values: FloatArray) -> None:
        raise NotImplementedError

    def _score_out_of_bag(self, default: Callable[..., float], y: Array, predicted: Array) -> None:
        metric = self.oob_score if callable(self.oob_score) else default
        self.oob_score_ = metric(y[:, 0] if y.shape[1] == 1 else y, predicted)

    def _forget_out_of_bag(self) -> None:
        for name in ("oob_score_", "oob_prediction_", "oob_decision_function_"):
            self.__dict__.pop(name, None)

    def oob_permutation_importances(
        self, X: Data, y: Data, *, random_state: RandomState = None
    ) -> PermutationImportances:
        """How much each tree errs more, on the rows it did not draw, when a column is shuffled.

        The error is the share of wrong classes, or the mean squared error, with all rows weighted
        alike. Unlike ``feature_importances_``, it gives nothing to a column that only fits noise.

        Parameters
        ----------
        X, y
            The training data, in the order given to ``fit``. The forest keeps no copy.
        random_state : int, RandomState or Generator, optional
            Seeds the shuffles.

        Returns
        -------
        PermutationImportances
            ``importances`` of shape (n_features, n_trees), and their ``importances_mean`` and
            ``importances_std`` over the trees.
        """
        params.check_arguments(
            "oob_permutation_importances", random_state=(random_state, params.RANDOM_STATE)
        )
        X = self._check_rows(X)
        targets = self._check_targets(y, X.shape[0], fitted=True)
        with thread_limit(self.n_jobs):
            losses = self._ensemble.permutation_losses(
                X, targets.y, targets.starts, self._in_bag(X.shape[0]), draw_seed(random_state)
            )
        return PermutationImportances(losses.T, losses.mean(axis=0), losses.std(axis=0))

    @property
    def estimator(self) -> DecisionTree:
        """An unfitted tree of the kind that the forest grows, as in scikit-learn."""
        return self._tree_class(splitter=self._splitter)

    @property
    def estimator_(self) -> DecisionTree:
        """An unfitted tree with the forest's parameters."""
        self._check_fitted()
        return self._template()

    def _template(self) -> DecisionTree:
        shared = {name: getattr(self, name) for name in TreeLearner._rules}
        tree: DecisionTree = self.estimator.set_params(criterion=self.criterion, **shared)
        return tree

    def _members(self) -> list[DecisionTree]:
        template, schema = self.estimator_, Schema.of(self).for_member()
        return [
            template._as_member(schema, tree, seed)
            for tree, seed in zip(self._ensemble.trees, self._seeds.tolist(), strict=True)
        ]

    @property
    def estimators_(self) -> list[DecisionTree]:
        """The trees, as fitted estimators. Assign to it, or edit it, to drop or add trees."""
        self._check_fitted()
        return Members(self, self._ensemble.derived("members", self._members))

    @estimators_.setter
    def estimators_(self, members: Iterable[DecisionTree]) -> None:
        self._check_fitted()
        members = list(members)
        if not members or not all(map(self._can_hold, members)):
            raise ValueError(
                f"estimators_ must be one or more fitted fastml {self._tree_class.__name__} with "
                "the forest's columns, categories, outputs and classes."
            )
        own_seeds = dict(zip(self._ensemble.trees, self._seeds.tolist(), strict=True))
        trees = tuple(member._ensemble.trees[0] for member in members)
        seeds = np.array([own_seeds.get(tree, 0) for tree in trees], np.int64)
        bag = self._bag if all(tree in own_seeds for tree in trees) else None
        self._set_fitted(Schema.of(self), trees, seeds, bag=bag)

    def _can_hold(self, member: Any) -> bool:
        def meaning(model: Any) -> tuple[Any, ...]:
            levels = () if model._columns is None else model._columns.categories
            classes = model._classes() if hasattr(model, "classes_") else ()
            return (
                model.n_features_in_,
                model.n_outputs_,
                [own.tolist() for own in classes],
                {at: own.tolist() for at, own in enumerate(levels) if len(own)},
            )

        if not isinstance(member, self._tree_class) or not hasattr(member, "_ensemble"):
            return False
        return member._ensemble.trees[0] in self._ensemble.trees or meaning(member) == meaning(self)

    @property
    def estimators_samples_(self) -> list[IntArray]:
        """The rows that each tree drew, with repeats."""
        self._check_fitted()
        if self._bag is None:
            raise AttributeError("estimators_samples_ is unknown for trees grown by another model.")
        if (bootstrap := self._bag.bootstrap()) is None:
            return [np.arange(self._bag.n_rows, dtype=np.int32) for _ in self._seeds]
        return [bootstrap.draw(seed) for seed in self._seeds.tolist()]

    def __len__(self) -> int:
        return len(self.estimators_)

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Any:
        return iter(self.estimators_)

    def _nodes(self) -> Iterable[Any]:
        """Each tree's ``tree_``, kept no longer than it is needed."""
        members = self._members()
        while members:
            yield members.pop(0).tree_

    @property
    def feature_importances_(self) -> FloatArray:
        """Each column's share of the impurity that a tree's splits remove, averaged over trees."""
        self._check_fitted()

        def build() -> FloatArray:
            totals = np.zeros(self.n_features_in_)
            for nodes in self._nodes():
                totals += nodes.compute_feature_importances()
            return totals / totals.sum() if totals.any() else totals

        return self._ensemble.derived("importances", build).copy()

    def apply(self, X: Data) -> IntArray:
        """The leaf that each row reaches in each tree, as an index into that tree's ``tree_``.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_estimators)
        """
        X = self._check_rows(X)
        with thread_limit(self.n_jobs):
            leaves = self._ensemble.leaves(X)
        leaf_nodes = self._ensemble.derived(
            "leaf_nodes", lambda: [kernels.numbering(tree)[1] for tree in self._ensemble.trees]
        )
        return np.array([nodes[own] for nodes, own in zip(leaf_nodes, leaves.T, strict=True)]).T

    def decision_path(self, X: Data) -> tuple[Any, IntArray]:
        """The nodes that each row passes through in all trees.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        indicator : CSR matrix of shape (n_samples, n_nodes)
        n_nodes_ptr : ndarray of shape (n_estimators + 1,)
            Where each tree's columns start.
        """
        X = self._check_rows(X)
        with thread_limit(self.n_jobs):
            paths = [nodes.decision_path(X) for nodes in self._nodes()]
        starts = np.cumsum([0, *(path.shape[1] for path in paths)])
        return scipy.sparse.hstack(paths, format="csr"), starts

    def _with_members(self, most: int) -> Any:
        is_fewer = most < self.n_estimators
        return clone(self).set_params(n_estimators=most, oob_score=False) if is_fewer else None

    def _cautious_settings(self, n_rows: int) -> caution.Defences:
        fewer = {"max_samples": caution.fewer_samples(self.max_samples, n_rows), "bootstrap": True}
        return caution.larger_leaves(self.min_samples_leaf, n_rows) | {caution.SUBSAMPLING: fewer}
