"""What single trees and forests share: parameters, input, and prediction by the mean of trees."""

import warnings
from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils import Tags

from fastml._base import params
from fastml._base.estimator import Estimator
from fastml._base.runtime import thread_limit
from fastml._base.table import Columns
from fastml._base.types import Array, BoolArray, Data, FloatArray, Matrix
from fastml._trees._declared import (
    CATEGORICAL_FEATURES,
    check_tree_table,
    declared_in,
    fit_tree_table,
)
from fastml._trees._ensemble import TreeEnsemble
from fastml._trees._schema import Schema
from fastml._trees._targets import Targets

CLASS_CRITERIA = params.one_of("gini", "entropy", "log_loss")
VALUE_CRITERIA = params.one_of("squared_error", "absolute_error", "poisson", "friedman_mse")


class TreeLearner(MultiOutputMixin, Estimator):
    """An estimator that predicts the mean of the trees in ``_ensemble``."""

    _rules: ClassVar[params.Rules] = {
        "max_depth": params.integer(1) | params.NONE,
        "min_samples_split": params.integer(2) | params.fraction("(]"),
        "min_samples_leaf": params.integer(1) | params.fraction("()"),
        "min_weight_fraction_leaf": params.real(0.0, 0.5, "[]"),
        "max_features": (
            params.integer(1) | params.fraction("(]") | params.one_of("sqrt", "log2") | params.NONE
        ),
        "max_leaf_nodes": params.integer(2) | params.NONE,
        "min_impurity_decrease": params.NON_NEGATIVE,
        "ccp_alpha": params.NON_NEGATIVE,
        "monotonic_cst": params.ARRAY_LIKE | params.NONE,
        "categorical_features": CATEGORICAL_FEATURES,
        "id_threshold": params.integer(2) | params.NONE,
        "random_state": params.RANDOM_STATE,
    }

    _stored: ClassVar = {"_ensemble": "ensemble"}

    _ensemble: TreeEnsemble
    _columns: Columns | None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def _check_params(self) -> None:
        super()._check_params()
        if self.criterion == "friedman_mse":
            warnings.warn(
                'Value `"friedman_mse"` for `criterion` is deprecated in scikit-learn. It gives '
                'the same trees as `"squared_error"`; use that.',
                FutureWarning,
                stacklevel=3,
            )

    def _check_training_rows(self, X: Data) -> Matrix:
        return fit_tree_table(self, X, self.categorical_features)

    def _check_rows(self, X: Data) -> Matrix:
        return check_tree_table(self, X)

    def _check_targets(self, y: Data, n_rows: int, *, fitted: bool = False) -> Targets:
        """Check y; if ``fitted``, against the outputs and classes that the model has."""
        raise NotImplementedError

    def _record_schema(self, schema: Schema) -> None:
        schema.record_features(self)
        self.n_outputs_ = schema.n_outputs

    @property
    def is_categorical_(self) -> BoolArray | None:
        """Which columns ``categorical_features`` chose; None if it chose none."""
        self._check_fitted()
        return declared_in(self._columns)

    def _mean_values(self, X: Data) -> FloatArray:
        rows = self._check_rows(X)
        with thread_limit(self.__dict__.get("n_jobs")):
            return self._ensemble.raw_scores(rows)

    def _tree_ensemble(self) -> TreeEnsemble | None:
        self._check_fitted()
        return self._ensemble


class TreeClassifier(ClassifierMixin, TreeLearner):
    """A ``TreeLearner`` whose leaves hold class shares."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _check_targets(self, y: Data, n_rows: int, *, fitted: bool = False) -> Targets:
        return Targets.of_labels(y, n_rows, self._classes() if fitted else None)

    def _record_schema(self, schema: Schema) -> None:
        super()._record_schema(schema)
        classes = list(schema.classes or ())
        self.classes_: Any = classes[0] if len(classes) == 1 else classes
        self.n_classes_: Any = len(classes[0]) if len(classes) == 1 else list(map(len, classes))

    def _classes(self) -> tuple[Array, ...]:
        return (self.classes_,) if self.n_outputs_ == 1 else tuple(self.classes_)

    def _per_output(self, shares: FloatArray) -> list[FloatArray]:
        return np.split(shares, np.cumsum(self.n_classes_)[:-1], axis=1)

    def _labels(self, X: Data) -> Array:
        if self.__dict__.get("n_outputs_") == 1:
            rows = self._check_rows(X)
            with thread_limit(self.__dict__.get("n_jobs")):
                labels: Array = self.classes_[self._ensemble.largest_shares(rows)]
            return labels
        shares = self._probabilities(X)
        outputs = zip(self.classes_, shares, strict=True)
        return np.column_stack([classes[own.argmax(axis=1)] for classes, own in outputs])

    def _probabilities(self, X: Data) -> Any:
        shares = self._mean_values(X)
        return shares if self.n_outputs_ == 1 else self._per_output(shares)

    def _tree_ensemble(self) -> TreeEnsemble | None:
        self._check_fitted()
        return super()._tree_ensemble() if self.n_outputs_ == 1 else None

    def predict_log_proba(self, X: Data) -> Any:
        """The logarithm of ``predict_proba``.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes), or a list of those for several outputs
        """
        shares = self._probabilities(X)
        with np.errstate(divide="ignore"):
            return np.log(shares) if self.n_outputs_ == 1 else list(map(np.log, shares))


class TreeRegressor(RegressorMixin, TreeLearner):
    """A ``TreeLearner`` whose leaves hold one prediction per output."""

    def _check_targets(self, y: Data, n_rows: int, *, fitted: bool = False) -> Targets:
        targets = Targets.of_values(y, n_rows)
        if fitted and targets.width != self.n_outputs_:
            raise ValueError(f"y has {targets.width} outputs, and the model has {self.n_outputs_}.")
        return targets

    def _predictions_of(self, values: FloatArray) -> FloatArray:
        return values[..., 0] if self.n_outputs_ == 1 else values
