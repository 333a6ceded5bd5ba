"""What every fitted linear model does with its ``coef_`` and ``intercept_``."""

from typing import Any, Self

import numpy as np
import scipy.sparse
import scipy.special
from sklearn.base import ClassifierMixin, RegressorMixin

from fastml._base.estimator import Estimator
from fastml._base.numeric.projection import best_classes, check_rows_to_map, linear_map
from fastml._base.protocols import Pullback
from fastml._base.sparse import csr_type, to_dense
from fastml._base.types import Array, Data, FloatArray, Matrix


class WidthOfCoef:
    """``n_features_in_`` for a model whose ``coef_`` was set by hand. ``fit`` overrides it."""

    def __get__(self, model: Estimator | None, owner: type) -> Any:
        if model is None or "coef_" not in vars(model):
            raise AttributeError(f"{owner.__name__!r} object has no attribute 'n_features_in_'")
        return np.shape(model.coef_)[-1]


def class_scores(coef: Data, intercept: Data, n_classes: int) -> tuple[FloatArray, FloatArray]:
    """A row of weights and an offset for each class, also where two classes share one."""
    weights = np.atleast_2d(to_dense(coef)).astype(np.float64)
    offsets = np.zeros(len(weights)) + intercept
    if len(weights) > 1 or n_classes == 1:
        return weights, offsets
    # The softmax of (-s/2, s/2) is the logistic function of s.
    return np.concatenate([-weights, weights]) / 2, np.concatenate([-offsets, offsets]) / 2


class LinearModel(Estimator):
    """A model whose scores are ``X @ coef_.T + intercept_``; ``Linear`` and ``Differentiable``."""

    coef_: Any
    intercept_: Any
    n_features_in_: Any = WidthOfCoef()

    def _dense_coef(self) -> FloatArray:
        coef = self.coef_
        return coef if type(coef) is np.ndarray else np.asarray(to_dense(coef))

    def _decision(self, X: Matrix) -> FloatArray:
        """The scores of checked rows."""
        coef = self._dense_coef()
        scores, is_finite = linear_map(X, coef.reshape(-1, coef.shape[-1]), self.intercept_)
        if not is_finite:
            raise ValueError(f"The scores of X overflow {scores.dtype}. Scale X down.")
        return scores[:, 0] if coef.ndim == 1 else scores

    def _linear_scores(self) -> tuple[FloatArray, FloatArray]:
        weights = np.atleast_2d(self._dense_coef()).astype(np.float64)
        return weights, np.zeros(len(weights)) + self.intercept_

    def _scores_and_pullback(self, X: FloatArray) -> tuple[FloatArray, Pullback]:
        weights, offsets = self._linear_scores()
        return X @ weights.T + offsets, lambda score_weights: score_weights @ weights

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class LinearRegressor(RegressorMixin, LinearModel):
    """A regressor with ``coef_`` of shape (features,) or (targets, features)."""

    def predict(self, X: Data) -> FloatArray:
        """Predict the target.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
            The predictions.
        """
        return self._decision(check_rows_to_map(self, X))


class LinearClassifier(ClassifierMixin, LinearModel):
    """A classifier with a row of ``coef_`` per class, or one row for the second of two classes."""

    classes_: Array

    def decision_function(self, X: Data) -> FloatArray:
        """Score each class.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two classes, one score that is positive for the second.
        """
        scores = self._decision(check_rows_to_map(self, X))
        return scores[:, 0] if scores.ndim == 2 and scores.shape[1] == 1 else scores

    def predict(self, X: Data) -> Array:
        """Predict the class with the highest score.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            The labels.
        """
        scores = self.decision_function(X)
        if scores.ndim == 1:
            return np.asarray(self.classes_).take(scores > 0)
        return best_classes(self.classes_, scores)

    def _linear_scores(self) -> tuple[FloatArray, FloatArray]:
        return class_scores(self.coef_, self.intercept_, len(self.classes_))


class LogisticClassifier(LinearClassifier):
    """A linear classifier whose scores are logits."""

    def predict_proba(self, X: Data) -> FloatArray:
        """Estimate the probability of each class.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of ``classes_``.
        """
        scores = self.decision_function(X)
        if scores.ndim == 1:
            return np.asarray(scipy.special.expit(np.column_stack([-scores, scores])))
        return np.asarray(scipy.special.softmax(scores, axis=1))

    def predict_log_proba(self, X: Data) -> FloatArray:
        """Estimate the log probability of each class, without underflow.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The log probabilities, in the order of ``classes_``.
        """
        scores = self.decision_function(X)
        if scores.ndim == 1:
            return np.asarray(scipy.special.log_expit(np.column_stack([-scores, scores])))
        return np.asarray(scipy.special.log_softmax(scores, axis=1))


class SparseCoefMixin(LinearModel):
    """Lets a model whose coefficients are mostly zero store them as CSR."""

    def sparsify(self) -> Self:
        """Store ``coef_`` as a sparse matrix, and return the estimator."""
        self._check_fitted()
        self.coef_ = csr_type()(np.atleast_2d(self._dense_coef()))
        return self

    def densify(self) -> Self:
        """Store ``coef_`` as an array again, and return the estimator."""
        self._check_fitted()
        self.coef_ = self._dense_coef()
        return self
