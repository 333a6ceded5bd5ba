"""What every naive Bayes classifier shares: fitting from a summary, and Bayes' rule."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin

from fastml._base.estimator import Estimator, fit_method
from fastml._base.numeric.projection import best_classes
from fastml._base.protocols import Summary
from fastml._base.targets import check_batch_labels, check_labels, encode_labels
from fastml._base.types import Array, Data, FloatArray, Matrix
from fastml._base.weights import check_sample_weight


def log_of(values: FloatArray) -> FloatArray:
    """The logarithm, with minus infinity for 0 and no warning."""
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(values))


def class_counts(codes: Array, weights: FloatArray | None, n_classes: int) -> FloatArray:
    """The weight of each class."""
    return np.bincount(codes, weights, n_classes).astype(np.float64, copy=False)


def check_priors(priors: Data, n_classes: int, *, sum_to_one: bool) -> FloatArray:
    """One non-negative number per class."""
    values = np.array(priors, dtype=np.float64)
    if values.shape != (n_classes,):
        raise ValueError("Number of priors must match number of classes.")
    if sum_to_one and not np.isclose(values.sum(), 1.0):
        raise ValueError("The sum of the priors should be 1.")
    if not (np.isfinite(values).all() and values.min() >= 0 and values.any()):
        raise ValueError("Priors must be non-negative, finite and not all zero.")
    return values


class NaiveBayes(ClassifierMixin, Estimator, ABC):
    """A classifier that is fitted from one pass of sums."""

    classes_: Array

    @abstractmethod
    def _check_rows(self, X: Data, *, fitting: bool) -> Matrix:
        """Check X, and when ``fitting`` remember its columns."""

    @abstractmethod
    def _summarise(self, X: Matrix, y: Any, sample_weight: FloatArray | None) -> Summary:
        """Summarise checked rows, whose y indexes ``classes_``."""

    @abstractmethod
    def _solve(self, summary: Any) -> None:
        """Set the fitted attributes."""

    @abstractmethod
    def _log_prior(self) -> FloatArray:
        """The logarithm of each class's probability."""

    @abstractmethod
    def _log_likelihood(self, X: Matrix) -> FloatArray:
        """The logarithm of each checked row's probability under each class, in a new array."""

    @fit_method
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Learn the classes and their distributions.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training rows.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), optional
            What each row counts for.

        Returns
        -------
        self
        """
        X = self._check_rows(X, fitting=True)
        self.classes_, codes = encode_labels(check_labels(y, X.shape[0]), min_classes=1)
        self._solve(self._summarise(X, codes, check_sample_weight(sample_weight, X.shape[0])))
        return self

    def _check_queries(self, X: Data) -> Matrix:
        """Check rows to predict, as far as ``_log_likelihood`` does not."""
        return self._check_rows(X, fitting=False)

    def _joint_log_likelihood(self, X: Matrix) -> FloatArray:
        joint = self._log_likelihood(X)
        joint += self._log_prior()
        return joint

    def predict_joint_log_proba(self, X: Data) -> FloatArray:
        """The logarithm of P(row, class), with a column per class."""
        return self._joint_log_likelihood(self._check_queries(X))

    def _evidence(self, X: Data) -> FloatArray:
        """The joint log-probabilities. A row that every class rules out keeps the priors."""
        joint = self.predict_joint_log_proba(X)
        if joint.min() == -np.inf:
            joint[joint.max(axis=1) == -np.inf] = self._log_prior()
        return joint

    def predict(self, X: Data) -> Array:
        """The most probable class of each row."""
        evidence = self._evidence(X)
        return best_classes(self.classes_, evidence)

    def predict_log_proba(self, X: Data) -> FloatArray:
        """The logarithm of P(class | row), with a column per class."""
        logs = self._evidence(X)
        logs -= logs.max(axis=1, keepdims=True)
        logs -= np.log(np.exp(logs).sum(axis=1, keepdims=True))
        return logs

    def predict_proba(self, X: Data) -> FloatArray:
        """P(class | row), with a column per class."""
        return np.asarray(np.exp(self.predict_log_proba(X)))


class IncrementalNaiveBayes(NaiveBayes):
    """One whose fitted attributes hold its whole summary, so that it can learn more rows."""

    @abstractmethod
    def _fitted_summary(self) -> Summary:
        """The summary of the rows seen so far."""

    @fit_method
    def partial_fit(
        self, X: Data, y: Data, classes: Data = None, sample_weight: Data = None
    ) -> Self:
        """Learn from more rows. Any split into batches gives the model of ``fit``, up to rounding.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            A batch of rows.
        y : array-like of shape (n_samples,)
            Their labels.
        classes : array-like, optional
            Every label that can occur. The first call needs it.
        sample_weight : array-like of shape (n_samples,), optional
            What each row counts for.

        Returns
        -------
        self
        """
        is_first = "classes_" not in self.__dict__
        X = self._check_rows(X, fitting=is_first)
        known = None if is_first else self.classes_
        self.classes_, codes = check_batch_labels(y, X.shape[0], classes, known)
        summary = self._summarise(X, codes, check_sample_weight(sample_weight, X.shape[0]))
        self._solve(summary if is_first else self._fitted_summary().merge(summary))
        return self
