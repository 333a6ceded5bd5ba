"""What bagging and boosting share: copies of one estimator, and a short cut for our own trees."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, Self

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.utils import Tags, _safe_indexing, get_tags
from sklearn.utils.validation import validate_data

from fastml._base import params
from fastml._base.estimator import Estimator
from fastml._base.table import Columns
from fastml._base.types import Data, FloatArray, IntArray, Matrix
from fastml._base.validation import check_feature_names, is_frame, record_features
from fastml._trees import (
    DecisionTree,
    Schema,
    Targets,
    TrainingSet,
    Tree,
    TreeEnsemble,
    TreeLearner,
    check_tree_table,
    fit_tree_table,
)


def take_columns(X: Data, columns: IntArray) -> Data:
    """These columns of checked rows; X itself if they are all of them, in order."""
    if np.array_equal(columns, np.arange(X.shape[1])):
        return X
    if not is_frame(X) or len(set(columns)) == len(columns):
        return _safe_indexing(X, columns, axis=1)
    # A frame cannot have one name twice.
    frame = nw.from_native(X, eager_only=True)
    picked = [frame[:, at] for at in np.asarray(columns).tolist()]
    names = _distinct_names([str(series.name) for series in picked])
    return frame.select(map(nw.Series.alias, picked, names)).to_native()


def _distinct_names(names: Sequence[str]) -> list[str]:
    distinct: dict[str, None] = {}
    for name in names:
        free = name
        while free in distinct:
            free += "'"
        distinct[free] = None
    return list(distinct)


def _is_mixed_frame(X: Data) -> bool:
    if not is_frame(X):
        return False
    dtypes = nw.from_native(X, eager_only=True).schema.dtypes()
    return not all(dtype.is_numeric() or dtype == nw.Boolean for dtype in dtypes)


class BaseEnsemble(MetaEstimatorMixin, Estimator):
    """An estimator whose members, ``estimators_``, are fitted copies of ``estimator``.

    If that is a fastml tree, rows are checked and coded once for all members. Any other estimator
    gets an array or a sparse matrix or, if not all columns hold numbers, the user's own frame.
    """

    _rules: ClassVar[params.Rules] = {
        "estimator": params.has_methods("fit", "predict") | params.NONE,
        "n_estimators": params.integer(1),
        "random_state": params.RANDOM_STATE,
    }
    _tree_class: ClassVar[type[DecisionTree]]
    _default_depth: ClassVar[int | None] = None

    estimator: Any
    estimators_: list[Any]
    _columns: Columns | None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        if hasattr(template := self._template(), "__sklearn_tags__"):
            inner = get_tags(template).input_tags
            tags.input_tags.sparse, tags.input_tags.allow_nan = inner.sparse, inner.allow_nan
        return tags

    def _template(self) -> Any:
        if self.estimator is None:
            return self._tree_class(max_depth=self._default_depth)
        return self.estimator

    @property
    def _has_trees(self) -> bool:
        # A subclass may fit or predict in its own way.
        return type(self.estimator_) is self._tree_class

    def _check_training_rows(self, X: Data) -> Data:
        self.estimator_ = clone(self._template())
        if self._has_trees:
            self.estimator_._check_params()
            return fit_tree_table(self, X, self.estimator_.categorical_features)
        self._columns = None
        if _is_mixed_frame(X):
            record_features(self, X, X.shape[1])
            return X
        return self._check_other_rows(X, reset=True)

    def _check_rows(self, X: Data) -> Data:
        self._check_fitted()
        if self._has_trees:
            return check_tree_table(self, X)
        if _is_mixed_frame(X):
            check_feature_names(self, X)
            return X
        return self._check_other_rows(X, reset=False)

    def _check_other_rows(self, X: Data, *, reset: bool) -> Data:
        return validate_data(
            self,
            X,
            reset=reset,
            accept_sparse=["csr", "csc"],
            dtype=None,
            ensure_all_finite=False,
            allow_nd=True,
        )

    def _training_set(
        self, X: Matrix, targets: Targets, weights: FloatArray | None = None
    ) -> TrainingSet:
        threshold = self.estimator_.id_threshold
        return TrainingSet(X, targets, self._columns, id_threshold=threshold, weights=weights)

    def _member_holding(
        self, tree: Tree, seed: int, data: TrainingSet, columns: IntArray | None = None
    ) -> DecisionTree:
        """The fitted estimator for a tree that was grown on these columns, or on all."""
        schema = Schema.of(self, data.targets).for_member(columns)
        member: DecisionTree = self.estimator_._as_member(schema, tree, seed)
        return member

    def _set_fitted(self, schema: Schema, template: Any, members: list[Any]) -> Self:
        """Take over members that were fitted elsewhere, as copies of ``template``."""
        schema.record_features(self)
        self.estimator_, self.estimators_ = template, members
        return self

    def _joined(
        self, trees: Callable[[], Iterator[Tree]], *, divisor: float = 1.0, settings: object = None
    ) -> TreeEnsemble:
        """``trees()`` as one ensemble, kept until ``estimators_`` or ``settings`` are changed."""
        members: Sequence[TreeLearner] = self.estimators_
        key = ([member._ensemble.trees for member in members], settings)
        # An ensemble's derived values are never stored, and leave the estimator's attributes alone.
        slot: dict[str, tuple[object, TreeEnsemble]] = members[0]._ensemble.derived("joined", dict)
        latest = slot.get("latest")
        if latest is None or latest[0] != key:
            latest = slot["latest"] = (
                key,
                TreeEnsemble(tuple(trees()), self.n_features_in_, divisor=float(divisor)),
            )
        return latest[1]

    def __len__(self) -> int:
        return len(self.estimators_)

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.estimators_)
